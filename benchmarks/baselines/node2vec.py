"""node2vec (Grover and Leskovec, 2016) with its default p = q = 1, and a logistic regression on pooled vectors."""

from typing import Literal

import numpy as np
from sklearn.linear_model import LogisticRegression

from models.core.arrays import Floats
from models.core.hyperedges import Hyperedges
from models.core.threads import ProgressCallback
from models.gnn.pooling import pool_vectors
from models.learning.clique_expansion import build_clique_expansion
from models.learning.dataset import Dataset
from models.learning.deepwalk import train_deepwalk
from models.learning.scorer import RankingTask, Scorer


def fit_node2vec(data: Dataset, rng: np.random.Generator, progress: ProgressCallback) -> Floats:
    """Return node2vec embeddings. With p = q = 1 this is DeepWalk with negative sampling."""
    return train_deepwalk(build_clique_expansion(data.observed, data.node_count), rng, progress, negative_count=5)


class PooledRegression(Scorer):
    """Logistic regression on pooled node embeddings.

    `pooling="product"` is for pairs. It is the Hadamard operator, which performed best in the node2vec paper.
    """

    def __init__(
        self,
        vectors: Floats,
        pooling: Literal["mean", "maxmin", "product"],
        positives: Hyperedges,
        negatives: Hyperedges,
    ) -> None:
        self._vectors, self._pooling = vectors, pooling
        examples = Hyperedges.concatenate([positives, negatives])
        labels = np.arange(len(examples)) < len(positives)
        self._regression = LogisticRegression(max_iter=500, class_weight="balanced").fit(
            self._pool_vectors(examples), labels
        )

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        return np.asarray(self._regression.decision_function(self._pool_vectors(candidates)))

    def _pool_vectors(self, edges: Hyperedges) -> Floats:
        node_sets = edges.to_undirected()
        if self._pooling == "product":
            return np.multiply.reduceat(self._vectors[node_sets.nodes], node_sets.offsets[:-1])
        return pool_vectors(self._vectors, node_sets, self._pooling == "mean")
