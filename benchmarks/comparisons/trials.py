"""One train/test split of a data set, with the embeddings that its methods share."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import maxabs_scale

from benchmarks.baselines.node2vec import fit_node2vec
from benchmarks.datasets import read_hypergraph
from models.core.arrays import Floats, Ints
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes
from models.learning.clique_expansion import build_clique_expansion
from models.learning.dataset import Dataset
from models.learning.deepwalk import train_deepwalk
from models.learning.evaluation_report import Evaluation
from models.learning.evaluator import evaluate_hyperedges, evaluate_pairs
from models.learning.holdout import Holdout, HoldoutNegatives, sample_holdout_negatives
from models.learning.negative_sampling import sample_negatives
from models.learning.pairs import PairSplit, split_pairs
from models.learning.scorer import Scorer

ComparisonTask = Literal["undirected", "directed", "pairs"]
ComparisonTest = Literal["paper", "hard"]
"""paper: the experiment's published negatives. hard: hyperfill's three kinds of negatives."""

TRAINING_FRACTION = 0.2
HELD_OUT_MEMBERSHIP_FRACTION = 0.3


@cache
def read_dataset(data_directory: Path, name: str, task: ComparisonTask) -> Dataset:
    """Read only the inputs of the papers' methods: structure and node features, without formulae, times or repeats."""
    full_dataset = Dataset.from_hypergraph(read_hypergraph(data_directory, name))
    edges = {
        "undirected": full_dataset.edges.to_undirected(),
        "directed": full_dataset.edges,
        "pairs": full_dataset.observed,
    }[task]
    used_nodes, node_indices = np.unique(edges.nodes, return_inverse=True)
    features = None if full_dataset.nodes.features is None else full_dataset.nodes.features[used_nodes]
    opaque_ids = [f"n{node}" for node in used_nodes]  # a compound's id would give a method its molecular structure
    nodes = replace(Nodes.from_ids(opaque_ids), features=features)
    return Dataset.from_hypergraph(Hypergraph.from_edges(nodes, replace(edges, nodes=node_indices.astype(np.int32))))


@dataclass
class ComparisonSplit:
    full_dataset: Dataset
    task: ComparisonTask
    test: ComparisonTest
    split_index: int
    cache_prefix: Path  # path prefix of the cached embeddings
    cached_cpu_seconds: float = 0  # original CPU cost of the embeddings that were loaded from the cache

    @cached_property
    def training(self) -> Dataset:
        return self._pair_split.training if self.task == "pairs" else self.full_dataset.drop_edges(self._held_out_rows)

    def evaluate_scorer(self, scorer: Scorer) -> Evaluation:
        """Evaluate `scorer`. All methods get the same held-out hyperedges and negatives."""
        if self.task == "pairs":
            evaluation = evaluate_pairs(scorer, self._pair_split).evaluation
        else:
            evaluation = evaluate_hyperedges(scorer, self._holdout).evaluation
        assert evaluation is not None
        return evaluation

    def list_candidates(self) -> Hyperedges:
        """Return the unlabelled candidates that `evaluate_scorer` scores, for the transductive methods."""
        candidates = Hyperedges.concatenate(
            [self._holdout.positives, *(negatives.edges for negatives in self._holdout.negatives.values())]
        ).to_undirected()
        return candidates.select_rows(np.unique(candidates.keys, return_index=True)[1])

    def get_deepwalk_embeddings(self) -> Floats:
        adjacency = build_clique_expansion(self.training.observed, self.training.node_count)
        return self._load_or_compute_embeddings(
            "deepwalk", lambda: train_deepwalk(adjacency, self.make_rng(2), lambda fraction: None)
        )

    def get_node2vec_embeddings(self) -> Floats:
        return self._load_or_compute_embeddings(
            "node2vec", lambda: fit_node2vec(self.training, self.make_rng(3), lambda fraction: None)
        )

    def get_input_features(self) -> Floats:
        """Return X as in the paper recipe: the node features, or else DeepWalk on the training hyperedges."""
        features = self.training.nodes.features
        return np.asarray(
            maxabs_scale(self.get_deepwalk_embeddings() if features is None else features.toarray()), np.float32
        )

    def get_training_with_inputs(self) -> Dataset:
        return replace(
            self.training, nodes=replace(self.training.nodes, features=sp.csr_array(self.get_input_features()))
        )

    def make_rng(self, stream_index: int) -> np.random.Generator:
        return np.random.default_rng([self.split_index, stream_index])

    @cached_property
    def _held_out_rows(self) -> Ints:
        count = len(self.full_dataset.edges)
        return self.make_rng(0).permutation(count)[round(TRAINING_FRACTION * count) :]

    @cached_property
    def _holdout(self) -> Holdout:
        positives = self.full_dataset.edges.select_rows(self._held_out_rows)
        if self.test == "paper":
            negatives = {
                "half": HoldoutNegatives(*sample_negatives(positives, "half", self.full_dataset, self.make_rng(1)))
            }
        else:
            negatives = sample_holdout_negatives(self.training, self.full_dataset, positives, self.make_rng(1))
        return Holdout(self.training, positives, negatives, "random")

    @cached_property
    def _pair_split(self) -> PairSplit:
        return split_pairs(self.full_dataset, HELD_OUT_MEMBERSHIP_FRACTION, self.make_rng(0))

    def _load_or_compute_embeddings(self, name: str, compute_embeddings: Callable[[], Floats]) -> Floats:
        path = self.cache_prefix.with_name(f"{self.cache_prefix.name}.{name}.npz")
        if path.exists():
            with np.load(path) as cached:
                self.cached_cpu_seconds += float(cached["seconds"])
                return np.asarray(cached["vectors"])
        start, vectors = time.process_time(), compute_embeddings()
        np.savez(path, vectors=vectors, seconds=time.process_time() - start)
        return vectors
