"""Frequency and recency features of members and member pairs.

A hyperedge's recency is 64 * 2^(-10 age), where age is the fraction of the history after its last occurrence. That
fraction comes from time quantiles stored with the model, so no hyperedge affects another's recency.
"""

import numpy as np

from models.core.arrays import Arrays, Floats, Ints
from models.core.hyperedges import find_sorted_index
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
from models.learning.dataset_extension import ExtendedDataset, pad_rows
from models.learning.graph import DEGREE, PAIR_REPEATS, REPEATS, CountGraph, mask_edge

_MAX_RECENCY = 64
_QUANTILE_COUNT = 1000

(
    _MEAN_REPEATS,  # log2 of the mean repeat count of the member's hyperedges
    _RECENCY,  # log2(1 + the sum of their recencies)
    _PAIR_START,  # first column of the pair metric summaries
) = range(3)
_PAIR_REPEATS, _PAIR_RECENCY, _METRIC_COUNT = range(3)  # log2(1 + sum over the pair's hyperedges)


class HistoryFeatures(FeatureGroup):
    key = "history"
    name = "repeats and time"
    width = _PAIR_START + _METRIC_COUNT * SUMMARY_WIDTH
    recompute_per_dataset = True

    def __init__(self, data: Dataset, precomputed: Arrays) -> None:
        recency = np.zeros(len(data.edges), np.int64)
        if data.times is not None and len(quantiles := precomputed["scale"]):
            dated = (data.edge_indices >= 0) & ~np.isnan(data.times)
            age = 1 - quantiles.searchsorted(data.times[dated], side="right") / len(quantiles)
            np.maximum.at(
                recency, data.edge_indices[dated], np.round(_MAX_RECENCY * 0.5 ** (10 * age)).astype(np.int64)
            )
        self._recencies = recency, *_sum_recencies(data.graph, recency)

    @staticmethod
    def is_applicable(data: Dataset) -> bool:
        return data.times is not None or bool((data.repeat_counts > 1).mean() > 0.05)

    @staticmethod
    def precompute_arrays(data: Dataset) -> Arrays:
        """Compute evenly spaced quantiles of the times."""
        times = (
            np.empty(0) if data.times is None else np.sort(data.times[(data.edge_indices >= 0) & ~np.isnan(data.times)])
        )
        return {"scale": times[:: 1 + len(times) // _QUANTILE_COUNT].copy()}

    def add_nodes(self, data: ExtendedDataset) -> None:
        recency, by_node, by_slot = self._recencies
        self._recencies = recency, pad_rows(by_node, data.node_count), by_slot

    def compute_features(self, graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
        _compute_history_features(graph, batch, features, column, *self._recencies)


@kernel
def _sum_recencies(graph: CountGraph, recency: Ints) -> tuple[Ints, Ints]:
    """Return the sums of `recency` per node and per pair slot."""
    by_node, by_slot = np.zeros(len(graph.node_counts), np.int64), np.zeros(len(graph.neighbours), np.int32)
    for edge in range(len(recency)):
        if recency[edge] == 0:
            continue
        members = graph.nodes[graph.offsets[edge] : graph.offsets[edge + 1]]
        for node in members:
            by_node[node] += recency[edge]
            for other_node in members[: len(members) if len(members) <= graph.max_clique_size else 0]:
                if other_node != node:
                    slot = find_sorted_index(
                        graph.neighbours, other_node, graph.pair_offsets[node], graph.pair_offsets[node + 1]
                    )
                    by_slot[slot] += recency[edge]
    return by_node, by_slot


@kernel
def _compute_history_features(
    graph: CountGraph, batch: CandidateBatch, features: Floats, column: int, recency: Ints, by_node: Ints, by_slot: Ints
) -> None:
    counts, nodes = graph.node_counts, batch.nodes
    pair_metrics, inverse_degrees = (
        np.empty((MAX_MEMBERS, MAX_MEMBERS, _METRIC_COUNT), np.float32),
        np.empty(MAX_MEMBERS, np.float32),
    )
    masked_recency = np.empty(MAX_MEMBERS, np.int64)  # the masked hyperedge's term in each member's sum
    for row, masked_edge in enumerate(batch.masked_edges):
        if masked_edge != graph.masked_edge[0]:
            mask_edge(graph, masked_edge)
        start, size = batch.offsets[row], batch.offsets[row + 1] - batch.offsets[row]
        first, last = (graph.offsets[masked_edge], graph.offsets[masked_edge + 1]) if masked_edge >= 0 else (0, 0)
        for i in range(size):
            node = nodes[start + i]
            masked_recency[i] = recency[masked_edge] if find_sorted_index(graph.nodes, node, first, last) >= 0 else 0
            mean_repeats = (1 + counts[node, REPEATS]) / (1 + counts[node, DEGREE])
            features[start + i, column + _MEAN_REPEATS] = approximate_log2(mean_repeats)
            features[start + i, column + _RECENCY] = approximate_log2(1 + by_node[node] - masked_recency[i])
            for j in range(i):
                slot = find_sorted_index(
                    graph.neighbours, nodes[start + j], graph.pair_offsets[node], graph.pair_offsets[node + 1]
                )
                repeats = pair_recency = 0
                if slot >= 0:
                    repeats = graph.pair_counts[slot, PAIR_REPEATS]
                    pair_recency = by_slot[slot] - (
                        min(masked_recency[i], masked_recency[j]) if last - first <= graph.max_clique_size else 0
                    )
                pair_metrics[i, j, _PAIR_REPEATS] = pair_metrics[j, i, _PAIR_REPEATS] = approximate_log2(1 + repeats)
                pair_metrics[i, j, _PAIR_RECENCY] = pair_metrics[j, i, _PAIR_RECENCY] = approximate_log2(
                    1 + pair_recency
                )
        fill_inverse_degrees(counts, nodes, start, size, inverse_degrees)
        summarise_pair_metrics(
            pair_metrics, _METRIC_COUNT, size, inverse_degrees, features, start, column + _PAIR_START
        )
