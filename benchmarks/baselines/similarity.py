"""The linked-pair fraction of a node set, and the HNE paper's similarity indices.

The indices are dense matrices, so they suit graphs of up to a few thousand nodes.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import eigsh

from models.core.arrays import Floats
from models.core.hyperedges import Hyperedges
from models.learning.clique_expansion import build_clique_expansion
from models.learning.dataset import Dataset
from models.learning.pairs import select_spaced_pairs
from models.learning.scorer import RankingTask, Scorer

_MAX_PAIRS = 500  # per node set
CONTINUE_PROBABILITY = 0.2  # c: the probability that a walk continues instead of restarting


class LinkedPairFraction(Scorer):
    def __init__(self, data: Dataset) -> None:
        self._adjacency = build_clique_expansion(data.observed, data.node_count)

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        pairs, rows = select_spaced_pairs(candidates.to_undirected(), _MAX_PAIRS)
        return np.bincount(rows, self._adjacency[pairs[:, 0], pairs[:, 1]]) / np.bincount(rows)


def count_common_neighbours(adjacency: Floats) -> Floats:
    return adjacency @ adjacency


def compute_jaccard(adjacency: Floats) -> Floats:
    common, degrees = count_common_neighbours(adjacency), adjacency.sum(axis=1)
    similarities: Floats = common / np.maximum(degrees[:, None] + degrees - common, 1)
    return similarities


def compute_katz(adjacency: Floats) -> Floats:
    """Return the Katz index, with an attenuation factor of half the convergence bound 1 / λ_max."""
    identity = np.eye(len(adjacency))
    max_eigenvalue = eigsh(adjacency, k=1, which="LA", v0=np.ones(len(adjacency)), return_eigenvectors=False)[0]
    paths: Floats = np.linalg.inv(identity - adjacency / (2 * max_eigenvalue)) - identity
    return paths


def compute_random_walk_with_restart(adjacency: Floats) -> Floats:
    """Return the stationary visit probabilities between each pair of nodes, summed over both directions."""
    transitions = adjacency / np.maximum(adjacency.sum(axis=1, keepdims=True), 1)
    visits: Floats = (1 - CONTINUE_PROBABILITY) * np.linalg.inv(
        np.eye(len(adjacency)) - CONTINUE_PROBABILITY * transitions
    )
    return visits + visits.T


class SimilarityScorer(Scorer):
    def __init__(self, data: Dataset, compute_similarity: Callable[[Floats], Floats]) -> None:
        self._matrix = compute_similarity(
            build_clique_expansion(data.observed, data.node_count).toarray().astype(np.float64)
        )
        self._min_similarity = self._matrix[self._matrix > 1e-12].min()

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        """Return log similarities, so that the evaluator can calibrate a threshold."""
        first, second = candidates.nodes.reshape(-1, 2).T
        logits: Floats = np.log(np.maximum(self._matrix[first, second], self._min_similarity / 2))
        return logits
