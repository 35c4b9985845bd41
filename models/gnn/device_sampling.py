"""Sample the paper's negatives with tensor operations, for many epochs at once, so that a GPU never waits for them."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from models.core.hyperedges import Hyperedges

_MAX_CHUNK_ENTRIES = 4_000_000
_MAX_ATTEMPTS = 16


def iterate_negative_nodes(
    edges: Hyperedges, node_count: int, epoch_count: int, device: torch.device, seed: int
) -> Iterator[Tensor]:
    """Yield, for each epoch, a copy of `edges.nodes` with the larger half of each hyperedge replaced uniformly.

    `edges` must be sorted. As on the host, a node on both sides gets one replacement.
    """
    generator = torch.Generator(device).manual_seed(seed)
    is_first = np.diff(edges.entry_rows * (edges.nodes.max() + np.int64(1)) + edges.nodes, prepend=-1) != 0
    sets = edges.filter_entries(is_first)
    member_indices = torch.as_tensor(np.cumsum(is_first) - 1, device=device)
    chunk_size = max(_MAX_CHUNK_ENTRIES // len(sets.nodes), 1)
    for start in range(0, epoch_count, chunk_size):
        yield from _sample_chunk(sets, node_count, min(chunk_size, epoch_count - start), generator)[:, member_indices]


def _sample_chunk(sets: Hyperedges, node_count: int, epoch_count: int, generator: torch.Generator) -> Tensor:
    """Return int32 [epoch_count, entries].

    A replacement is drawn again if it is already a member, or if the result is one of `sets`. After `_MAX_ATTEMPTS` it
    is kept, which takes a hyperedge with most of the nodes or a nearly complete hypergraph.
    """
    device = generator.device
    original, rows, offsets = (
        torch.as_tensor(array, device=device).long() for array in (sets.nodes, sets.entry_rows, sets.offsets)
    )

    def draw_integers(upper_bound: int, *shape: int) -> Tensor:
        return torch.randint(upper_bound, shape, generator=generator, device=device)

    def hash_sets(nodes: Tensor) -> Tensor:
        totals = torch.nn.functional.pad(node_keys[nodes].cumsum(-1), (1, 0))  # overflow wraps around
        return totals[..., offsets].diff()

    node_keys = draw_integers(2**62, max(node_count, int(sets.nodes.max()) + 1))
    stored_keys = hash_sets(original).sort().values
    row_codes = rows * len(node_keys)
    stored_codes = row_codes + original
    shuffled_entries = ((rows << 32) + draw_integers(2**32, epoch_count, len(rows))).argsort(stable=True)
    is_replaced = shuffled_entries - offsets[rows] >= (offsets.diff() // 2)[rows]
    nodes, is_pending = original.expand(epoch_count, -1), is_replaced
    for _ in range(_MAX_ATTEMPTS):
        nodes = torch.where(is_pending, draw_integers(node_count, *nodes.shape), nodes)
        codes = row_codes + nodes
        sorted_codes, order = codes.sort(stable=True)
        is_repeat = torch.zeros_like(is_replaced).scatter_(1, order[:, 1:], sorted_codes.diff() == 0)
        is_stored = _is_in_sorted(hash_sets(nodes), stored_keys)[:, rows]
        is_pending = is_replaced & (is_repeat | is_stored | _is_in_sorted(codes, stored_codes))
        if not is_pending.any():
            break
    return nodes.int()


def _is_in_sorted(values: Tensor, sorted_values: Tensor) -> Tensor:
    return sorted_values[torch.searchsorted(sorted_values, values).clamp_(max=len(sorted_values) - 1)] == values
