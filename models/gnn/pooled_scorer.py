"""Score candidates with heads on the pooled node embeddings.

A head has one hidden layer with a floor. The paper's linear head is the case of one unit and no floor, and the tuned
models of format 2 have 64 units.
"""

from functools import cached_property
from typing import Self

import numpy as np

from models.core.arrays import Arrays, Floats, Ints, select_by_prefix
from models.core.hyperedges import Hyperedges
from models.core.kernels import kernel
from models.gnn import simd
from models.gnn.embeddings import DenseLayer, EmbeddingScorer
from models.gnn.pooling import (
    average_lanes,
    compute_size_imbalance,
    pool_lanes,
    prepare_for_pooling,
    split_tails_and_heads,
)
from models.gnn.recipe import Objective, Recipe
from models.gnn.simd import LANES
from models.learning.dataset import Dataset
from models.learning.dataset_extension import ExtendedDataset
from models.learning.scorer import RankingTask


class PooledScorer(EmbeddingScorer):
    def __init__(self, learned: Arrays, data: Dataset, recipe: Recipe, uses_mean_for_pool: bool) -> None:
        super().__init__(learned, data, recipe)
        self._uses_mean_for_pool = uses_mean_for_pool
        self._padded_vectors = simd.pad_columns(self._vectors)

    def extend_nodes(self, data: ExtendedDataset) -> Self:
        extended = super().extend_nodes(data)
        extended._padded_vectors = simd.pad_columns(extended._vectors)
        if self._recipe.directed:
            added = simd.pad_columns(self._project_tails(extended._vectors[len(self._vectors) :]))
            extended._tail_projections = np.concatenate([self._tail_projections, added])
        return extended

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        if task == "pool" and self._has_head("pool"):
            return self._compute_logits("pool", prepare_for_pooling(candidates, uses_sides=False))
        edges = prepare_for_pooling(candidates, self._recipe.uses_sides)
        if not self._has_head("reactions") or not edges.coefficients.any():
            return self._compute_logits("sets", edges)
        logits = np.empty(len(edges), np.float32)
        logits[edges.directed] = self._compute_logits("reactions", edges.select_rows(edges.directed))
        logits[~edges.directed] = self._compute_logits("sets", edges.select_rows(~edges.directed))
        return logits

    def score_orientation(self, reactions: Hyperedges) -> Floats:
        """Return the logit of equation 19 for the written direction minus that for the reverse direction."""
        tails, heads = split_tails_and_heads(reactions)
        return self._compute_direction_logits(tails, heads) - self._compute_direction_logits(heads, tails)

    def score_arrangement(self, reactions: Hyperedges) -> Floats:
        if not self._has_head("sides"):
            return super().score_arrangement(reactions)
        return self._compute_logits("sides", prepare_for_pooling(reactions, uses_sides=True)) - np.logaddexp(
            0, -self.score_orientation(reactions)
        )

    def _has_head(self, objective: Objective) -> bool:
        return f"{objective}.weight" in self._learned

    def _compute_logits(self, objective: Objective, edges: Hyperedges) -> Floats:
        head = select_by_prefix(objective, self._learned)
        layers = simd.pad_columns(head["weight"]), head["bias"], head["by_size"], head["floor"], head["output"]
        use_mean = self._recipe.use_mean or (objective == "pool" and self._uses_mean_for_pool)
        return _compute_head_logits(
            self._padded_vectors, edges.offsets, edges.nodes, edges.coefficients, use_mean, *layers
        )

    @cached_property
    def _tail_projections(self) -> Floats:
        """Embeddings times W. Their mean over a tail is oᵀW, so scoring a reaction needs no matrix product."""
        return simd.pad_columns(self._project_tails(self._vectors))

    def _project_tails(self, vectors: Floats) -> Floats:
        return DenseLayer(np.pad(self._learned["direction"], ((0, 1), (0, 0))))(vectors)

    def _compute_direction_logits(self, tails: Hyperedges, heads: Hyperedges) -> Floats:
        bilinear = _compute_mean_dots(
            self._tail_projections, tails.offsets, tails.nodes, self._padded_vectors, heads.offsets, heads.nodes
        )
        return bilinear + self._learned["direction_by_size"] * compute_size_imbalance(tails, heads)


@kernel
def _compute_head_logits(
    vectors: Floats,
    offsets: Ints,
    nodes: Ints,
    coefficients: Floats,
    use_mean: bool,
    weight: Floats,
    bias: Floats,
    by_size: Floats,
    floor: Floats,
    output: Floats,
) -> Floats:
    """Return output · max(weight p + bias + by_size log(size), floor) for each candidate's pooled vector p.

    Candidates are computed one by one, because a matrix product's rounding depends on the position in the batch.
    """
    logits = np.empty(len(offsets) - 1, np.float32)
    pooled = np.empty((1, vectors.shape[1]), np.float32)
    for row in range(len(logits)):
        start, stop = offsets[row], offsets[row + 1]
        for column in range(0, vectors.shape[1], LANES):
            simd.store_vector(
                pooled, 0, column, pool_lanes(vectors, nodes, coefficients, start, stop, use_mean, column)
            )
        log_size = np.float32(np.log(stop - start))
        logit = np.float32(0)
        for unit in range(len(output)):
            terms = simd.broadcast_scalar(0)
            for column in range(0, vectors.shape[1], LANES):
                terms = simd.multiply_add(
                    simd.load_vector(weight, unit, column), simd.load_vector(pooled, 0, column), terms
                )
            logit += output[unit] * max(simd.sum_lanes(terms) + bias[unit] + by_size[unit] * log_size, floor[unit])
        logits[row] = logit
    return logits


@kernel
def _compute_mean_dots(
    left: Floats, left_offsets: Ints, left_nodes: Ints, right: Floats, right_offsets: Ints, right_nodes: Ints
) -> Floats:
    """Return, per row, the dot product of the mean `left` vector and the mean `right` vector of its nodes."""
    products = np.empty(len(left_offsets) - 1, np.float32)
    for row in range(len(products)):
        terms = simd.broadcast_scalar(0)
        for column in range(0, left.shape[1], LANES):
            left_mean = average_lanes(left, left_nodes, left_offsets[row], left_offsets[row + 1], column)
            right_mean = average_lanes(right, right_nodes, right_offsets[row], right_offsets[row + 1], column)
            terms = simd.multiply_add(left_mean, right_mean, terms)
        products[row] = simd.sum_lanes(terms)
    return products
