"""Overlap between a candidate and stored hyperedges, and whether shared members are on the same sides."""

import numpy as np

from models.core.arrays import Floats, Ints
from models.core.hyperedges import find_sorted_index
from models.core.kernels import kernel
from models.core.members import MAX_MEMBERS
from models.features.feature_group import CandidateBatch, FeatureGroup, approximate_log2
from models.learning.graph import CountGraph

_MAX_EDGES = 1500  # read per member; a hub is then looked up in the hyperedges already collected
_MEMBER_MASK = (1 << MAX_MEMBERS) - 1

# Column offsets. Each describes the stored hyperedges that contain the member, unless stated otherwise. J is the
# Jaccard index with the candidate. A count n is encoded as log2(1 + n), and a sum s as log2(1 + 30 s).
(
    _MAX_JACCARD,  # maximum J
    _MAX_JACCARD_WITHOUT,  # the same, among those that lack the member
    _MAX_SHARED,  # maximum fraction of the candidate in one hyperedge
    _JACCARD_SUM,  # sum(J^3)
    _TRIPLES,  # count that share three or more members
    _SUBSETS,  # count of subsets of the candidate
    _CONTAINS_OTHERS,  # count that contain all other members but not this one
    _CONTAINS_OTHERS_SAME_SIZE,  # count of those with the candidate's size
    _SUPERSETS,  # count of supersets
    _MAX_SUBSET_JACCARD,  # maximum J of a subset
    _FORWARD,  # sum(J^3) over irreversible reactions with the shared members on the same sides
    _BACKWARD,  # on the opposite sides
    _REVERSIBLE,  # over reversible reactions that match either direction
    _CONFLICT,  # over reactions that match neither
    _COLUMN_COUNT,
) = range(15)


class OverlapFeatures(FeatureGroup):
    key = "overlap"
    name = "overlap"
    width = _COLUMN_COUNT

    def compute_features(self, graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
        _compute_overlap_features(graph, batch, features, column)


@kernel
def _count_bits(mask: int) -> int:
    mask = mask - ((mask >> 1) & 0x55555555)
    mask = (mask & 0x33333333) + ((mask >> 2) & 0x33333333)
    return ((((mask + (mask >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24) & 0xFF


@kernel
def _collect_overlapping_edges(graph: CountGraph, batch: CandidateBatch, row: int, overlapping: Ints) -> int:
    """Write the stored hyperedges that contain a member of candidate `row` to `overlapping`, and return their count.

    In `graph.edge_scratch`, bit i is set if the hyperedge contains member i, and bit 32 + i if that is in its head.
    """
    masks, offsets, edges, masked_edge = graph.edge_scratch, graph.edge_offsets, graph.edges, batch.masked_edges[row]
    start, size = batch.offsets[row], batch.offsets[row + 1] - batch.offsets[row]
    count = 0
    hub_bits = 0  # one bit per member with more than _MAX_EDGES hyperedges
    for i in range(size):
        node, read_count = batch.nodes[start + i], 0
        for index in range(np.uint64(offsets[node]), np.uint64(offsets[node + 1])):  # unsigned is faster
            edge = np.uint32(edges[index])
            if edge == masked_edge:
                continue
            if (read_count := read_count + 1) > _MAX_EDGES:
                hub_bits |= 1 << i
                break
            overlapping[np.uint64(count)] = edge
            count += masks[edge] == 0
            masks[edge] |= (1 | np.int64(graph.edge_signs[index] > 0) << MAX_MEMBERS) << i
    for i in range(size):
        if hub_bits >> i & 1:
            for edge in overlapping[:count]:
                entry = find_sorted_index(
                    graph.nodes, batch.nodes[start + i], graph.offsets[edge], graph.offsets[edge + 1]
                )
                if entry >= 0:
                    masks[edge] |= (1 | np.int64(graph.signs[entry] > 0) << MAX_MEMBERS) << i
    return count


@kernel
def _compute_overlap_features(graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
    masks, overlapping = graph.edge_scratch, np.empty(MAX_MEMBERS * _MAX_EDGES + 1, np.uint32)
    values = np.empty((MAX_MEMBERS, _COLUMN_COUNT), np.float32)
    for row in range(len(batch.sizes)):
        start, size = batch.offsets[row], batch.offsets[row + 1] - batch.offsets[row]
        head_bits = directed_bits = np.int64(0)
        for i in range(size):
            head_bits |= np.int64(batch.signs[start + i] > 0) << i
            directed_bits |= np.int64(batch.signs[start + i] != 0) << i
            for metric in range(_COLUMN_COUNT):
                values[i, metric] = 0
        for index in range(_collect_overlapping_edges(graph, batch, row, overlapping)):
            edge = overlapping[index]
            mask, stored_head_bits = masks[edge] & _MEMBER_MASK, masks[edge] >> MAX_MEMBERS & _MEMBER_MASK
            masks[edge] = 0
            if mask & (mask - 1) == 0 and size > 2:
                continue
            shared_count, stored_size = _count_bits(mask), graph.offsets[edge + 1] - graph.offsets[edge]
            jaccard = np.float32(shared_count) / np.float32(size + stored_size - shared_count)
            weight = jaccard * jaccard * jaccard
            direction_column = -1
            if mask & directed_bits:
                differing = (head_bits ^ stored_head_bits) & mask & directed_bits
                direction_column = (
                    _FORWARD if differing == 0 else _BACKWARD if differing == mask & directed_bits else _CONFLICT
                )
                if direction_column != _CONFLICT and graph.reversible[edge]:
                    direction_column = _REVERSIBLE
            for i in range(size):
                if mask >> i & 1:
                    values[i, _MAX_JACCARD] = max(values[i, _MAX_JACCARD], jaccard)
                    values[i, _MAX_SHARED] = max(values[i, _MAX_SHARED], np.float32(shared_count))
                    values[i, _JACCARD_SUM] += weight
                    values[i, _TRIPLES] += shared_count > 2
                    values[i, _SUPERSETS] += shared_count == size
                    if shared_count == stored_size:
                        values[i, _SUBSETS] += 1
                        values[i, _MAX_SUBSET_JACCARD] = max(values[i, _MAX_SUBSET_JACCARD], jaccard)
                    if direction_column >= 0:
                        values[i, direction_column] += weight
                else:
                    values[i, _MAX_JACCARD_WITHOUT] = max(values[i, _MAX_JACCARD_WITHOUT], jaccard)
                    if shared_count == size - 1:
                        values[i, _CONTAINS_OTHERS] += 1
                        values[i, _CONTAINS_OTHERS_SAME_SIZE] += stored_size == size
        for i in range(size):
            for metric in range(_COLUMN_COUNT):
                value = values[i, metric]
                if metric == _JACCARD_SUM or metric >= _FORWARD:
                    value = approximate_log2(1 + 30 * value)
                elif metric == _MAX_SHARED:
                    value /= np.float32(size)
                elif _TRIPLES <= metric <= _SUPERSETS:
                    value = approximate_log2(1 + value)
                features[start + i, column + metric] = value


@kernel
def find_overlapping_edges(graph: CountGraph, batch: CandidateBatch, row: int) -> tuple[Ints, Floats]:
    """Return the stored hyperedges that `OverlapFeatures` reads for candidate `row`, and their Jaccard indices."""
    overlapping = np.empty(MAX_MEMBERS * _MAX_EDGES + 1, np.uint32)
    overlapping = overlapping[: _collect_overlapping_edges(graph, batch, row, overlapping)]
    jaccard, size = np.empty(len(overlapping)), batch.offsets[row + 1] - batch.offsets[row]
    for index, edge in enumerate(overlapping):
        shared_count = _count_bits(graph.edge_scratch[edge] & _MEMBER_MASK)
        jaccard[index] = shared_count / (size + graph.offsets[edge + 1] - graph.offsets[edge] - shared_count)
        graph.edge_scratch[edge] = 0
    return overlapping, jaccard
