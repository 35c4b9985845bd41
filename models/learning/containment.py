"""Superset queries over hyperedges. The index stores memberships, not pairs, so hyperedge size is unbounded."""

from typing import NamedTuple

import numpy as np

from models.core.arrays import Bools, Floats, Ints, compute_offsets
from models.core.hyperedges import Hyperedges, find_sorted_index
from models.core.kernels import kernel
from models.core.threads import make_chunk_slices, map_in_parallel

_CHUNK_SIZE = 20_000
_NO_WEIGHTS = np.empty((0, 0))


class _InvertedIndex(NamedTuple):
    offsets: Ints  # of the hyperedges
    nodes: Ints
    slots: Ints  # per entry
    starts: Ints  # offsets of each node's range in `rows` and `masks`
    rows: Ints  # each node's hyperedges, in ascending order
    masks: Ints  # per element of `rows`: bit `node % 64` is set for each member


class ContainmentIndex:
    """An inverted index of sorted undirected sets.

    Each entry has a slot, by default the row of its hyperedge. A hyperedge contains a set at the maximum slot among the
    entries of the set's nodes. If slots are in time order, that is when the last of those nodes joined.
    """

    def __init__(self, sets: Hyperedges, node_count: int, slots: Ints | None = None) -> None:
        self._sets = sets
        self.degrees: Ints = np.bincount(sets.nodes, minlength=node_count)
        rows = sets.entry_rows[np.argsort(sets.nodes, kind="stable")]
        masks = np.zeros(len(sets), np.int64)
        np.bitwise_or.at(masks, sets.entry_rows, 1 << (sets.nodes.astype(np.int64) & 63))
        slots = sets.entry_rows if slots is None else slots.astype(np.int64)
        self._index = _InvertedIndex(sets.offsets, sets.nodes, slots, compute_offsets(self.degrees), rows, masks[rows])

    def contains(self, sets: Hyperedges) -> Bools:
        """Return whether each of `sets` is a subset of an indexed hyperedge."""
        return self.find_first_slots(sets) >= 0

    def get_neighbours(self, node: int) -> Ints:
        """Return the members of the hyperedges that contain `node`, with duplicates."""
        starts = self._index.starts
        return self._sets.select_rows(self._index.rows[starts[node] : starts[node + 1]]).nodes

    def find_first_slots(self, sets: Hyperedges) -> Ints:
        """Return for each of `sets` its slot in the first hyperedge that contains it, or -1."""
        return self.sum_slot_weights(sets, _NO_WEIGHTS)[1]

    def sum_slot_weights(self, sets: Hyperedges, weights: Floats) -> tuple[Floats, Ints]:
        """Return for each of `sets` the sum of `weights` [slots, columns] over the slots that contain it, and the last
        such slot.
        """

        def process_chunk(chunk: slice) -> tuple[Floats, Ints]:
            return _sum_slot_weights(self._index, weights, sets.offsets[chunk.start : chunk.stop + 1], sets.nodes)

        sums, last_slots = zip(
            *map_in_parallel(process_chunk, make_chunk_slices(max(len(sets), 1), _CHUNK_SIZE)), strict=True
        )
        return np.concatenate(sums), np.concatenate(last_slots)


@kernel
def _sum_slot_weights(index: _InvertedIndex, weights: Floats, offsets: Ints, nodes: Ints) -> tuple[Floats, Ints]:
    """Scan the hyperedges of each set's lowest-degree node. Their bit masks reject most without reading the members.

    If `weights` has no columns, stop at the first hyperedge that contains the set.
    """
    stored_offsets, stored_nodes, slots, starts, rows, masks = index
    query_count, column_count = len(offsets) - 1, weights.shape[1]
    sums, last_slots = np.zeros((query_count, column_count)), np.full(query_count, -1)
    for query_index in range(query_count):
        start, end = offsets[query_index], offsets[query_index + 1]
        if start == end:
            continue
        min_degree_node, mask = nodes[start], 0
        for member in range(start, end):
            node = nodes[member]
            mask |= 1 << (node & 63)
            if starts[node + 1] - starts[node] < starts[min_degree_node + 1] - starts[min_degree_node]:
                min_degree_node = node
        for entry in range(starts[min_degree_node], starts[min_degree_node + 1]):
            if masks[entry] & mask != mask:
                continue
            row, slot = rows[entry], -1
            for member in range(start, end):
                stored_entry = find_sorted_index(
                    stored_nodes, nodes[member], stored_offsets[row], stored_offsets[row + 1]
                )
                if stored_entry < 0:
                    slot = -1
                    break
                slot = max(slot, slots[stored_entry])
            if slot < 0:
                continue
            last_slots[query_index] = max(last_slots[query_index], slot)
            if not column_count:
                break
            for column in range(column_count):
                sums[query_index, column] += weights[slot, column]
    return sums, last_slots
