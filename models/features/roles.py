"""Features for each member's usual side, and for the dead ends that the candidate would close."""

from typing import Literal

import numpy as np

from models.core.arrays import Floats, Ints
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
from models.learning.graph import (
    BACKWARD_FLOW,
    CONSUMED,
    DRAINED,
    FORWARD_FLOW,
    OPPOSITE_SIDES,
    PRODUCED,
    REVERSIBLE,
    SAME_SIDE,
    SUPPLIED,
    CountGraph,
    mask_edge,
)

# Column offsets. A count n is encoded as log2(1 + n).
(
    _PRODUCERS,  # irreversible reactions that produce it
    _CONSUMERS,
    _REVERSIBLE_COUNT,  # reversible reactions that contain it
    _IS_SUPPLIED,  # by an exchange
    _IS_DRAINED,
    _LACKS_PRODUCER,
    _LACKS_CONSUMER,
    _SIDE,  # -1 in the tail and 1 in the head
    _HAS_SIDE,
    _SIDE_AGREEMENT,  # side * (producers - consumers)
    _CLOSED_FORWARD,  # the candidate, as written, closes a dead end at this member
    _CLOSED_BACKWARD,
    _TAIL_SIZE,
    _HEAD_SIZE,
    _ON_LARGER_SIDE,
    _MAX_CLOSED,  # dead ends that the candidate closes, in the better of its two directions
    _MIN_CLOSED,
    _PAIR_START,  # first column of the pair metric summaries
) = range(18)
# Pair metrics: log ratios of how often the pair has these sides and this direction, then its opposite-side count.
_AGREEMENT, _FLOW, _OPPOSITE_COUNT, _METRIC_COUNT = range(4)


class RoleFeatures(FeatureGroup):
    key = "roles"
    name = "roles and dead ends"
    width = _PAIR_START + _METRIC_COUNT * SUMMARY_WIDTH

    @staticmethod
    def is_applicable(data: Dataset) -> bool:
        return data.is_directed

    def compute_features(self, graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
        _compute_role_features(graph, batch, features, column)


def find_closed_dead_ends(
    graph: CountGraph, nodes: Ints, signs: Ints, bidirectional: bool
) -> list[tuple[int, Literal["producer", "consumer"]]]:
    """Return (node, role) for each member whose missing producer or consumer the candidate supplies.

    An undirected set or a `bidirectional` reaction can supply either role.
    """
    closed: list[tuple[int, Literal["producer", "consumer"]]] = []
    bidirectional = bidirectional or not signs.any()
    for node, sign in zip(nodes.tolist(), signs.tolist(), strict=True):
        lacks_producer, lacks_consumer = classify_dead_end(graph.node_counts, node)
        if lacks_producer and (sign > 0 or (bidirectional and not (lacks_consumer and sign < 0))):
            closed.append((node, "producer"))
        elif lacks_consumer and (sign < 0 or bidirectional):
            closed.append((node, "consumer"))
    return closed


@kernel
def classify_dead_end(counts: Ints, node: int) -> tuple[bool, bool]:
    """Return whether `node` lacks a producer, and whether it lacks a consumer. One reversible reaction
    cannot be both.
    """
    produced, consumed = counts[node, PRODUCED] + counts[node, SUPPLIED], counts[node, CONSUMED] + counts[node, DRAINED]
    reversible = counts[node, REVERSIBLE]
    if produced + consumed == 0:
        return reversible == 1, reversible == 1
    return produced + reversible == 0, consumed + reversible == 0


@kernel
def _compute_role_features(graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
    counts, nodes, signs = graph.node_counts, batch.nodes, batch.signs
    pair_metrics, inverse_degrees = (
        np.empty((MAX_MEMBERS, MAX_MEMBERS, _METRIC_COUNT), np.float32),
        np.empty(MAX_MEMBERS, np.float32),
    )
    for row in range(len(batch.sizes)):
        if batch.masked_edges[row] != graph.masked_edge[0]:
            mask_edge(graph, batch.masked_edges[row])
        start, size = batch.offsets[row], batch.offsets[row + 1] - batch.offsets[row]
        tail_size = head_size = closed_forward = closed_backward = 0
        for i in range(size):
            entry = start + i
            node, sign = nodes[entry], signs[entry]
            lacks_producer, lacks_consumer = classify_dead_end(counts, node)
            forward = (lacks_producer and sign > 0) or (lacks_consumer and sign < 0)
            backward = (lacks_producer and sign < 0) or (lacks_consumer and sign > 0)
            tail_size += sign < 0
            head_size += sign > 0
            closed_forward += forward
            closed_backward += backward
            produced, consumed = (
                approximate_log2(1 + counts[node, PRODUCED]),
                approximate_log2(1 + counts[node, CONSUMED]),
            )
            features[entry, column + _PRODUCERS] = produced
            features[entry, column + _CONSUMERS] = consumed
            features[entry, column + _REVERSIBLE_COUNT] = approximate_log2(1 + counts[node, REVERSIBLE])
            features[entry, column + _IS_SUPPLIED] = counts[node, SUPPLIED] > 0
            features[entry, column + _IS_DRAINED] = counts[node, DRAINED] > 0
            features[entry, column + _LACKS_PRODUCER] = lacks_producer
            features[entry, column + _LACKS_CONSUMER] = lacks_consumer
            features[entry, column + _SIDE] = sign
            features[entry, column + _HAS_SIDE] = abs(sign)
            features[entry, column + _SIDE_AGREEMENT] = sign * (produced - consumed)
            features[entry, column + _CLOSED_FORWARD] = forward
            features[entry, column + _CLOSED_BACKWARD] = backward
            for j in range(i):
                slot = find_sorted_index(
                    graph.neighbours, nodes[start + j], graph.pair_offsets[node], graph.pair_offsets[node + 1]
                )
                agreement = flow = opposite = 0.0
                if slot >= 0:
                    opposite = approximate_log2(1 + 2 * graph.pair_counts[slot, OPPOSITE_SIDES])
                    agreement = approximate_log2(1 + 2 * graph.pair_counts[slot, SAME_SIDE]) - opposite
                    flow = approximate_log2(1 + 2 * graph.pair_counts[slot, FORWARD_FLOW])
                    flow -= approximate_log2(1 + 2 * graph.pair_counts[slot, BACKWARD_FLOW])
                pair_metrics[i, j, _AGREEMENT] = pair_metrics[j, i, _AGREEMENT] = agreement * sign * signs[start + j]
                pair_metrics[i, j, _FLOW] = pair_metrics[j, i, _FLOW] = flow * (signs[start + j] - sign) / 2
                pair_metrics[i, j, _OPPOSITE_COUNT] = pair_metrics[j, i, _OPPOSITE_COUNT] = opposite
        for entry in range(start, start + size):
            features[entry, column + _TAIL_SIZE] = approximate_log2(1 + tail_size)
            features[entry, column + _HEAD_SIZE] = approximate_log2(1 + head_size)
            features[entry, column + _ON_LARGER_SIDE] = signs[entry] * (
                approximate_log2(1 + head_size) - approximate_log2(1 + tail_size)
            )
            features[entry, column + _MAX_CLOSED] = approximate_log2(1 + max(closed_forward, closed_backward))
            features[entry, column + _MIN_CLOSED] = approximate_log2(1 + min(closed_forward, closed_backward))
        fill_inverse_degrees(counts, nodes, start, size, inverse_degrees)
        summarise_pair_metrics(
            pair_metrics, _METRIC_COUNT, size, inverse_degrees, features, start, column + _PAIR_START
        )
