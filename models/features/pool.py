"""Counts of the other pool entries that contain the same members."""

import numpy as np

from models.core.arrays import Arrays, Bools, Floats, Ints, get_csr_arrays
from models.core.hyperedges import HyperedgeIndex, find_sorted_index, hash_rows
from models.core.kernels import kernel
from models.core.members import MAX_MEMBERS
from models.features.feature_group import (
    SUMMARY_WIDTH,
    CandidateBatch,
    FeatureGroup,
    approximate_log2,
    fill_inverse_degrees,
    summarise_pair_metrics,
)
from models.learning.dataset import Dataset
from models.learning.graph import DEGREE, CountGraph, mask_edge

(
    _POOL_DEGREE,  # log2(1 + count of other entries that contain the member)
    _RELATIVE_POOL_DEGREE,  # the same, minus log2(1 + its stored degree)
    _PAIR_START,  # first column of the summary of the same count for pairs
) = range(3)


class PoolOverlapFeatures(FeatureGroup):
    key = "competition"
    name = "competition in the pool"
    width = _PAIR_START + SUMMARY_WIDTH
    pool_only = True

    def __init__(self, data: Dataset, precomputed: Arrays) -> None:
        assert data.pool is not None
        small_entries = data.pool.select_rows(data.pool.to_undirected().sizes <= MAX_MEMBERS)
        incidence = small_entries.to_incidence_matrix(data.node_count)
        cooccurrences = (incidence.T @ incidence).tocsr().sorted_indices()
        self._entries = HyperedgeIndex(small_entries.keys)
        self._counts = get_csr_arrays(cooccurrences)
        self._degrees = small_entries.compute_degrees(data.node_count)

    @staticmethod
    def is_applicable(data: Dataset) -> bool:
        return data.pool is not None

    def compute_features(self, graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
        in_pool = self._entries.find_rows(hash_rows(batch.offsets, batch.nodes)) >= 0
        _compute_pool_features(graph, batch, features, column, in_pool, self._degrees, *self._counts)


@kernel
def _compute_pool_features(
    graph: CountGraph,
    batch: CandidateBatch,
    features: Floats,
    column: int,
    in_pool: Bools,
    degrees: Ints,
    offsets: Ints,
    neighbours: Ints,
    cooccurrences: Floats,
) -> None:
    nodes = batch.nodes
    pair_metrics, inverse_degrees = (
        np.empty((MAX_MEMBERS, MAX_MEMBERS, 1), np.float32),
        np.empty(MAX_MEMBERS, np.float32),
    )
    for row in range(len(batch.sizes)):
        if batch.masked_edges[row] != graph.masked_edge[0]:
            mask_edge(graph, batch.masked_edges[row])
        start, size = batch.offsets[row], batch.offsets[row + 1] - batch.offsets[row]
        for i in range(size):
            node = nodes[start + i]
            log_pool_degree = approximate_log2(1 + degrees[node] - in_pool[row])  # excludes the entry itself
            features[start + i, column + _POOL_DEGREE] = log_pool_degree
            features[start + i, column + _RELATIVE_POOL_DEGREE] = log_pool_degree - approximate_log2(
                1 + graph.node_counts[node, DEGREE]
            )
            for j in range(i):
                slot = find_sorted_index(neighbours, nodes[start + j], offsets[node], offsets[node + 1])
                pair_metrics[i, j, 0] = pair_metrics[j, i, 0] = (
                    approximate_log2(1 + cooccurrences[slot] - in_pool[row]) if slot >= 0 else 0
                )
        fill_inverse_degrees(graph.node_counts, nodes, start, size, inverse_degrees)
        summarise_pair_metrics(pair_metrics, 1, size, inverse_degrees, features, start, column + _PAIR_START)
