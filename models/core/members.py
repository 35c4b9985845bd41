"""Hyperedges in the layout that kernels read: one entry per distinct node."""

from typing import NamedTuple

import numpy as np

from models.core.arrays import Floats, Ints
from models.core.hyperedges import Hyperedges, hash_integer
from models.core.kernels import kernel

MAX_MEMBERS = 32
"""A larger candidate is scored on a deterministic sample of this many members, which bounds the pairwise work."""


class MemberArrays(NamedTuple):
    offsets: Ints
    nodes: Ints
    signs: Ints  # int8: -1 in the tail, 1 in the head, 0 if undirected or on both sides
    net_coefficients: Floats  # head minus tail
    sizes: Ints  # before any sampling


def build_member_arrays(edges: Hyperedges, max_members: int = 2**31) -> MemberArrays:
    """Merge each node's entries and sample at most `max_members` nodes per hyperedge. `edges` must be sorted."""
    return MemberArrays(*_merge_and_sample_entries(edges.offsets, edges.nodes, edges.coefficients, max_members))


@kernel
def _merge_and_sample_entries(
    offsets: Ints, nodes: Ints, coefficients: Floats, max_members: int
) -> tuple[Ints, Ints, Ints, Floats, Ints]:
    new_offsets, sizes = np.zeros_like(offsets), np.empty(len(offsets) - 1, np.int64)
    new_nodes, signs, net_coefficients = np.empty_like(nodes), np.empty(len(nodes), np.int8), np.empty(len(nodes))
    end = 0
    for row in range(len(sizes)):
        start = end
        for entry in range(offsets[row], offsets[row + 1]):
            if end > start and new_nodes[end - 1] == nodes[entry]:
                signs[end - 1] = 0
                net_coefficients[end - 1] += coefficients[entry]
            else:
                new_nodes[end], signs[end], net_coefficients[end] = (
                    nodes[entry],
                    np.sign(coefficients[entry]),
                    coefficients[entry],
                )
                end += 1
        sizes[row] = end - start
        if end - start > max_members:
            hashes = np.empty(end - start, np.uint64)
            for index in range(start, end):
                hashes[index - start] = hash_integer(new_nodes[index])
            max_hash, stop, end = np.sort(hashes)[max_members - 1], end, start
            for index in range(start, stop):
                if hashes[index - start] <= max_hash:
                    new_nodes[end], signs[end], net_coefficients[end] = (
                        new_nodes[index],
                        signs[index],
                        net_coefficients[index],
                    )
                    end += 1
        new_offsets[row + 1] = end
    return new_offsets, new_nodes[:end], signs[:end], net_coefficients[:end], sizes
