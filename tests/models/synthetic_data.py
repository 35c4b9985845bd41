"""Small synthetic hypergraphs with a pattern that any working method learns: each hyperedge is within
one node group.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import roc_auc_score

from models.core.hyperedges import Hyperedges
from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes
from models.learning.dataset import Dataset
from models.learning.negative_sampling import sample_negatives

GROUP_COUNT, GROUP_SIZE = 8, 12
NODE_COUNT = GROUP_COUNT * GROUP_SIZE


def make_synthetic_edges(count, seed=0, directed=False):
    """Sample `count` hyperedges. If `directed`, the tail is in the first half of its group and the head
    in the second.
    """
    rng, half, rows = np.random.default_rng(seed), GROUP_SIZE // 2, []
    for group in rng.integers(GROUP_COUNT, size=count):
        tail, head = (rng.choice(half, rng.integers(1, 3), replace=False) for _ in range(2))
        rows.append(group * GROUP_SIZE + np.concatenate([tail, half + head]))
    edges = Hyperedges.from_sets(rows)
    signs = np.where(edges.nodes % GROUP_SIZE < half, -1.0, 1.0)
    return replace(edges, coefficients=signs * directed).to_sorted()


def make_dataset_from_edges(edges, node_count=NODE_COUNT, features=None):
    nodes = Nodes.from_ids([str(node) for node in range(node_count)])
    nodes = replace(nodes, features=None if features is None else sp.csr_array(np.float32(features)))
    return Dataset.from_hypergraph(Hypergraph.from_edges(nodes, edges))


def make_synthetic_dataset(count=300, directed=False, features=False):
    """Build a synthetic dataset. If `features`, node features one-hot encode each node's group and half."""
    one_hot = np.eye(2 * GROUP_COUNT).repeat(GROUP_SIZE // 2, axis=0)
    return make_dataset_from_edges(
        make_synthetic_edges(count, directed=directed), features=one_hot if features else None
    )


def sample_unseen_examples(data, directed=False):
    """Return synthetic hyperedges absent from `data`, and one negative for each."""
    positives = make_synthetic_edges(200, seed=1, directed=directed)
    positives = positives.select_rows(data.index.find_rows(positives.keys) < 0)
    return positives, sample_negatives(positives, "half", data, np.random.default_rng(2))[0]


def compute_scorer_auc(scorer, positives, negatives, *task):
    scores = np.concatenate([scorer.score_existence(edges, *task) for edges in (positives, negatives)])
    return roc_auc_score(np.arange(len(scores)) < len(positives), scores)


def ignore_progress(fraction):
    pass
