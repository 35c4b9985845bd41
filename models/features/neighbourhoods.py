"""Path-based proximity of the members, and whether a frequent neighbour is missing from the candidate.

With w[i, k] the weight from member i to node k, and d[k] the degree of k:

    one[i, k] = w[i, k]
    two[i, k] = sum(w[i, m] * w[m, k] / d[m] for each neighbour m of i), where neither i nor m is a hub

Both are indexed by the few nodes that the members reach, so every pair metric is a short dot product. Walks are cached
across candidates, since candidates share hubs and completions share the query.
"""

from typing import NamedTuple

import numpy as np

from models.core.arrays import Bools, Floats, Ints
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
from models.learning.graph import COOCCURRENCES, DEGREE, NEIGHBOURS, WEIGHT_SCALE, CountGraph, mask_edge

_CACHE_ROWS = 48  # members whose walks are cached
_MAX_NEIGHBOURS = 1024  # read per member, which bounds the cost of a hub
_MAX_WALK_DEGREE = 48  # two-step walks skip nodes with more neighbours, which are uninformative
_MAX_SUPPORT = max(_MAX_NEIGHBOURS, _MAX_WALK_DEGREE * (_MAX_WALK_DEGREE + 1))  # per member

(
    _ABSENT_NEIGHBOUR,  # maximum fraction of its hyperedges that contain one node absent from the candidate
    _WITHOUT_NEIGHBOUR,  # log fraction of its hyperedges that lack that node
    _INTERNAL_WEIGHT,  # log fraction of its weight that goes to the other members
    _IS_NON_HUB,
    _PAIR_START,  # first column of the pair metric summaries
) = range(5)
_COMMON, _ALLOCATION, _TWO_STEPS, _THREE_STEPS, _FOUR_STEPS, _METRIC_COUNT = range(6)  # pair metrics
_ONE_HOP, _TWO_HOP = range(2)
_ONE_HOP_NORM, _MASS_NORM = range(2)


class _WalkCache(NamedTuple):
    """One row per cached source member. A node's local index is its position in `reached`."""

    members: Ints  # per row
    reached: Ints
    inverse_degrees: Floats  # per local index: 1 / (1 + d)
    steps: Floats  # [rows, local indices, 2]: `one` and `two`
    support: Ints  # [rows, _MAX_SUPPORT]: the local indices at which `steps` is non-zero
    lengths: Ints  # of each row's `support`
    norms: Floats  # [rows, 2]: sqrt(<one, one>) and sqrt(1 + sum(one))
    top_neighbours: Ints  # [rows, max candidate size]: slots of the most frequent neighbours, padded with -1
    compared: Bools  # [rows, rows]
    metrics: Floats  # [rows, rows, _METRIC_COUNT]


class NeighbourhoodFeatures(FeatureGroup):
    key = "neighbourhoods"
    name = "neighbourhoods"
    width = _PAIR_START + _METRIC_COUNT * SUMMARY_WIDTH

    def compute_features(self, graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
        _compute_neighbourhood_features(graph, batch, features, column)


def find_common_neighbours(graph: CountGraph, node: int, other_node: int) -> Ints:
    """Return the common neighbours by ascending degree, since low-degree ones have the most weight."""
    spans = (slice(*graph.pair_offsets[endpoint : endpoint + 2]) for endpoint in (node, other_node))
    node_neighbours, other_neighbours = (graph.neighbours[span][graph.weights[span] > 0] for span in spans)
    common = np.intersect1d(node_neighbours, other_neighbours)
    by_degree: Ints = common[np.argsort(graph.node_counts[common, DEGREE], kind="stable")]
    return by_degree


@kernel
def _allocate_walk_cache(batch: CandidateBatch, node_count: int) -> _WalkCache:
    max_size = 0
    for size in batch.sizes:
        max_size = max(max_size, min(size, MAX_MEMBERS))
    row_count = min(_CACHE_ROWS, len(batch.nodes))
    capacity = min(node_count, 2 * max_size * _MAX_SUPPORT) + 1
    return _WalkCache(
        np.empty(row_count, np.int32),
        np.empty(capacity, np.uint32),
        np.empty(capacity, np.float32),
        np.zeros((row_count, capacity, 2), np.float32),
        np.empty((row_count, _MAX_SUPPORT + 1), np.uint32),
        np.empty(row_count, np.int64),
        np.empty((row_count, 2)),
        np.empty((row_count, max_size), np.int64),
        np.empty((row_count, row_count), np.bool_),
        np.empty((row_count, row_count, _METRIC_COUNT), np.float32),
    )


@kernel
def _compute_neighbourhood_features(graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
    walks = _allocate_walk_cache(batch, len(graph.node_counts))
    counts, nodes, members = graph.node_counts, batch.nodes, walks.members
    pair_metrics, inverse_degrees = (
        np.empty((MAX_MEMBERS, MAX_MEMBERS, _METRIC_COUNT), np.float32),
        np.empty(MAX_MEMBERS, np.float32),
    )
    rows = np.empty(MAX_MEMBERS, np.int64)
    used_rows = end = 0  # rows and local indices in use
    for candidate, masked_edge in enumerate(batch.masked_edges):
        start, size = batch.offsets[candidate], batch.offsets[candidate + 1] - batch.offsets[candidate]
        is_full = used_rows + size > len(members) or min(end + size * _MAX_SUPPORT, len(counts)) >= len(walks.reached)
        if is_full or masked_edge != graph.masked_edge[0]:
            _clear_walk_cache(walks, graph.node_scratch, used_rows, end)
            used_rows = end = 0
            mask_edge(graph, masked_edge)
        first_new = used_rows
        for i in range(size):
            rows[i] = 0
            while rows[i] < used_rows and members[rows[i]] != nodes[start + i]:
                rows[i] += 1
            if rows[i] == used_rows:
                members[used_rows] = nodes[start + i]
                used_rows += 1
        end = _compute_walks(graph, walks, first_new, used_rows, end)
        _compute_pair_metrics(walks, rows, size, pair_metrics)
        _compute_member_features(graph, walks, rows, size, features, start, column)
        fill_inverse_degrees(counts, nodes, start, size, inverse_degrees)
        summarise_pair_metrics(
            pair_metrics, _METRIC_COUNT, size, inverse_degrees, features, start, column + _PAIR_START
        )
    _clear_walk_cache(walks, graph.node_scratch, used_rows, end)


@kernel
def _clear_walk_cache(walks: _WalkCache, index_by_node: Ints, used_rows: int, end: int) -> None:
    reached, steps, support = walks.reached, walks.steps, walks.support
    for index in range(end):
        index_by_node[reached[index]] = -1
    for row in range(used_rows):
        for position in range(walks.lengths[row]):
            steps[row, support[row, position], _ONE_HOP] = steps[row, support[row, position], _TWO_HOP] = 0


@kernel
def _compute_walks(graph: CountGraph, walks: _WalkCache, first: int, last: int, end: int) -> int:
    """Fill rows `first:last` of `walks`, and return the number of local indices in use.

    Unsigned indices avoid the negative-index check, and appending by `length += is_new` avoids a branch.
    """
    counts, index_by_node, weights = graph.node_counts, graph.node_scratch, graph.weights
    offsets, neighbours, pair_counts = graph.pair_offsets, graph.neighbours, graph.pair_counts
    members, reached, inverse_degrees, steps, support, lengths, norms, top_neighbours, compared, _ = walks
    for row in range(first, last):
        node, first_new = members[row], end
        is_non_hub = counts[node, NEIGHBOURS] <= _MAX_WALK_DEGREE
        read_count = length = top_count = threshold = 0
        for slot in range(np.uint64(offsets[node]), np.uint64(offsets[node + 1])):
            if weights[slot] == 0:
                continue
            if (read_count := read_count + 1) > _MAX_NEIGHBOURS:
                break
            neighbour = reached[end] = np.uint32(neighbours[slot])
            is_new = index_by_node[neighbour] < 0
            index_by_node[neighbour] += is_new * (end + 1)
            end += is_new
            index = support[row, length] = np.uint32(index_by_node[neighbour])
            length += steps[row, index, _TWO_HOP] == 0
            steps[row, index, _ONE_HOP] = weight = np.float32(weights[slot]) * np.float32(1 / WEIGHT_SCALE)
            cooccurrences = pair_counts[slot, COOCCURRENCES]
            if cooccurrences > threshold:  # top-k insertion sort
                top_count = min(top_count + 1, top_neighbours.shape[1])
                rank = top_count - 1
                while rank and pair_counts[top_neighbours[row, rank - 1], COOCCURRENCES] < cooccurrences:
                    top_neighbours[row, rank] = top_neighbours[row, rank - 1]
                    rank -= 1
                top_neighbours[row, rank] = slot
                threshold = (
                    pair_counts[top_neighbours[row, -1], COOCCURRENCES] if top_count == top_neighbours.shape[1] else 0
                )
            if is_non_hub and counts[neighbour, NEIGHBOURS] <= _MAX_WALK_DEGREE:
                step_weight = weight / np.float32(WEIGHT_SCALE * counts[neighbour, DEGREE])
                for second_slot in range(np.uint64(offsets[neighbour]), np.uint64(offsets[neighbour + 1])):
                    if weights[second_slot] == 0:
                        continue
                    second_neighbour = reached[end] = np.uint32(neighbours[second_slot])
                    is_new = index_by_node[second_neighbour] < 0
                    index_by_node[second_neighbour] += is_new * (end + 1)
                    end += is_new
                    second_index = support[row, length] = np.uint32(index_by_node[second_neighbour])
                    length += steps[row, second_index, _ONE_HOP] + steps[row, second_index, _TWO_HOP] == 0
                    steps[row, second_index, _TWO_HOP] += step_weight * np.float32(weights[second_slot])
        for rank in range(top_count, top_neighbours.shape[1]):
            top_neighbours[row, rank] = -1
        for new_index in range(np.uint64(first_new), np.uint64(end)):
            inverse_degrees[new_index] = np.float32(1) / np.float32(1 + counts[reached[new_index], DEGREE])
        squared_norm = mass = np.float32(0)
        for position in range(length):
            one_hop = steps[row, support[row, position], _ONE_HOP]
            squared_norm += one_hop * one_hop * inverse_degrees[support[row, position]]
            mass += one_hop
        lengths[row] = length
        norms[row, _ONE_HOP_NORM] = np.sqrt(squared_norm) + 1e-6
        norms[row, _MASS_NORM] = np.sqrt(mass + 1)
        for other in range(row):
            compared[row, other] = compared[other, row] = False
    return end


@kernel
def _compute_pair_metrics(walks: _WalkCache, rows: Ints, size: int, pair_metrics: Floats) -> None:
    """Write the log of each metric for each member pair. With <x, y> = sum(x[k] * y[k] / (1 + d[k])):

    common      = the number of common neighbours
    allocation  = sum(1 / (1 + d[k])) over the common neighbours
    two steps   = <one[i], one[j]> / sqrt(<one[i], one[i]> * <one[j], one[j]>)
    three steps = (<two[i], one[j]> + <one[i], two[j]>) / sqrt((1 + sum(one[i])) * (1 + sum(one[j])))
    four steps  = <two[i], two[j]>, over the same denominator
    """
    _, _, inverse_degrees, steps, support, lengths, norms, _, compared, metrics = walks
    for member in range(size):
        for other in range(member):
            i, j = rows[member], rows[other]
            if not compared[i, j]:
                shorter = i if lengths[i] < lengths[j] else j
                common = allocation = steps2 = steps3 = steps4 = np.float32(0)
                for position in range(lengths[shorter]):
                    index = support[shorter, position]
                    weight = inverse_degrees[index]
                    one_i, two_i = steps[i, index, _ONE_HOP], steps[i, index, _TWO_HOP]
                    one_j, two_j = steps[j, index, _ONE_HOP], steps[j, index, _TWO_HOP]
                    shared = np.float32(one_i * one_j > 0)
                    common += shared
                    allocation += shared * weight
                    steps2 += one_i * one_j * weight
                    steps3 += (two_i * one_j + one_i * two_j) * weight
                    steps4 += two_i * two_j * weight
                cosine = steps2 / (norms[i, _ONE_HOP_NORM] * norms[j, _ONE_HOP_NORM])
                scale = 1000 / (norms[i, _MASS_NORM] * norms[j, _MASS_NORM])
                metrics[i, j, _COMMON] = approximate_log2(1 + common)
                metrics[i, j, _ALLOCATION] = approximate_log2(1 + 50 * allocation)
                metrics[i, j, _TWO_STEPS] = approximate_log2(1 + 100 * cosine)
                metrics[i, j, _THREE_STEPS] = approximate_log2(1 + scale * steps3)
                metrics[i, j, _FOUR_STEPS] = approximate_log2(1 + scale * steps4)
                compared[i, j] = True
            for metric in range(_METRIC_COUNT):
                pair_metrics[member, other, metric] = pair_metrics[other, member, metric] = metrics[i, j, metric]


@kernel
def _compute_member_features(
    graph: CountGraph, walks: _WalkCache, rows: Ints, size: int, features: Floats, start: int, column: int
) -> None:
    counts, index_by_node, members, top_neighbours = (
        graph.node_counts,
        graph.node_scratch,
        walks.members,
        walks.top_neighbours,
    )
    for i in range(size):
        row = rows[i]
        internal_weight = 0.0
        for j in range(size):
            index = index_by_node[members[rows[j]]]
            internal_weight += walks.steps[row, index, _ONE_HOP] if index >= 0 else 0
        absent_count = 0
        for rank in range(size):  # at most size - 1 neighbours are members
            slot = top_neighbours[row, rank]
            is_member = False
            for j in range(size if slot >= 0 else 0):
                is_member |= members[rows[j]] == graph.neighbours[slot]
            if not is_member:
                absent_count = graph.pair_counts[slot, COOCCURRENCES] if slot >= 0 else 0
                break
        degree = counts[members[row], DEGREE]
        features[start + i, column + _ABSENT_NEIGHBOUR] = absent_count / (degree + 1)
        features[start + i, column + _WITHOUT_NEIGHBOUR] = approximate_log2(
            1 + 16 * (degree - absent_count) / (degree + 1)
        )
        features[start + i, column + _INTERNAL_WEIGHT] = approximate_log2(1 + 32 * internal_weight / (degree + 1))
        features[start + i, column + _IS_NON_HUB] = counts[members[row], NEIGHBOURS] <= _MAX_WALK_DEGREE
