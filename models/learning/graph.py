"""Node and pair counts over the stored hyperedges, with leave-one-out masking.

A stored hyperedge's features must equal what they would be if it were not stored; otherwise a model learns that its
members are already adjacent. `mask_edge` makes this exact: all counts are integers, so subtraction has no rounding
error.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import BoundedSemaphore
from typing import NamedTuple

import numpy as np

from models.core.arrays import Bools, Ints, compute_offsets
from models.core.hyperedges import Hyperedges, find_sorted_index
from models.core.kernels import kernel
from models.core.members import build_member_arrays
from models.core.threads import get_thread_count

# Columns of `node_counts`. SUPPLIED and DRAINED count one-sided reactions, and SINGLETONS single-node hyperedges.
DEGREE, NEIGHBOURS, CO_MEMBERS, REPEATS, PRODUCED, CONSUMED, REVERSIBLE, SUPPLIED, DRAINED, SINGLETONS = range(10)
# Columns of `pair_counts`. FORWARD_FLOW counts irreversible reactions that consume the row's node and produce its
# neighbour; BACKWARD_FLOW counts the converse.
COOCCURRENCES, PAIR_REPEATS, SAME_SIDE, OPPOSITE_SIDES, FORWARD_FLOW, BACKWARD_FLOW = range(6)

WEIGHT_SCALE = 840  # weight per membership, divided among the other members
_MAX_CLIQUE_SIZE = 256
_MIN_PAIRS, _PAIRS_PER_MEMBERSHIP, _MAX_PAIRS = 2_000_000, 16, 12_000_000  # the budget, at 32 bytes a pair
_MAX_COPY_BYTES = 32 << 20  # beyond the first two copies


class CountGraph(NamedTuple):
    """Kernels mutate the counts and scratch arrays, so each thread needs its own copy: see `CountGraphPool`."""

    offsets: Ints  # `Members` of the dataset's edges
    nodes: Ints
    signs: Ints
    reversible: Bools
    repeat_counts: Ints
    max_clique_size: int  # larger hyperedges update node counts only: they have too many pairs
    edge_offsets: Ints  # each node's hyperedges, and its side in each
    edges: Ints
    edge_signs: Ints
    pair_offsets: Ints  # each node's sorted neighbours; a slot is an index into `neighbours`
    neighbours: Ints
    node_counts: Ints
    pair_counts: Ints
    weights: Ints  # per slot; zero while the only hyperedge that contains the pair is masked
    masked_edge: Ints  # one element: the masked hyperedge, or -1
    node_scratch: Ints  # all -1 between uses
    edge_scratch: Ints  # all 0 between uses


def build_count_graph(edges: Hyperedges, observed: Hyperedges, edge_indices: Ints, node_count: int) -> CountGraph:
    """Build the counts of the distinct `edges`. `edge_indices` maps each row of `observed` to a row of
    `edges`, or -1.
    """
    members = build_member_arrays(edges)
    sizes, frequencies = np.unique(members.sizes, return_counts=True)
    budget = np.clip(_PAIRS_PER_MEMBERSHIP * len(members.nodes), _MIN_PAIRS, _MAX_PAIRS)
    sizes_in_budget = sizes[(np.cumsum(sizes**2 * frequencies) <= budget) & (sizes <= _MAX_CLIQUE_SIZE)]
    max_clique_size = int(sizes_in_budget.max(initial=4))
    cliques = edges.select_rows(members.sizes <= max_clique_size).to_incidence_matrix(node_count)
    adjacency = (cliques.T @ cliques).tocsr()
    adjacency.setdiag(0)
    adjacency.eliminate_zeros()
    adjacency.sort_indices()
    by_node = np.argsort(members.nodes, kind="stable")
    graph = CountGraph(
        *members[:3],
        edges.reversible,
        np.bincount(edge_indices[edge_indices >= 0], minlength=len(edges)),
        max_clique_size,
        compute_offsets(edges.compute_degrees(node_count)),
        np.repeat(np.arange(len(edges), dtype=np.int32), members.sizes)[by_node],
        members.signs[by_node],
        adjacency.indptr.astype(np.int64),
        adjacency.indices.astype(np.int32),
        _count_non_examples(observed.select_rows((edge_indices < 0) & ~observed.two_sided), node_count),
        np.zeros((adjacency.nnz, BACKWARD_FLOW + 1), np.int32),
        np.zeros(adjacency.nnz, np.int32),
        np.full(1, -1),
        np.full(node_count, -1, np.int32),
        np.zeros(len(edges), np.int64),
    )
    _count_all_edges(graph)
    return graph


class CountGraphPool:
    """A bounded pool of copies of a graph's mutable arrays. A thread blocks until a copy is available."""

    _MUTABLE_FIELDS = ("node_counts", "pair_counts", "weights", "masked_edge", "node_scratch", "edge_scratch")

    def __init__(self, graph: CountGraph) -> None:
        self._graph = graph
        self._available: list[CountGraph] = []
        copy_bytes = sum(getattr(graph, name).nbytes for name in self._MUTABLE_FIELDS)
        max_copies = min(get_thread_count(), 2 + _MAX_COPY_BYTES // copy_bytes)
        self._semaphore = BoundedSemaphore(max_copies)
        self.nbytes: int = sum(getattr(array, "nbytes", 0) for array in graph) + max_copies * copy_bytes  # upper bound

    @contextmanager
    def borrow_graph(self) -> Iterator[CountGraph]:
        """Yield a copy for exclusive use. Not reentrant: a nested call can deadlock."""
        with self._semaphore:
            try:
                graph_copy = self._available.pop()
            except IndexError:
                graph_copy = self._graph._replace(
                    **{name: getattr(self._graph, name).copy() for name in self._MUTABLE_FIELDS}
                )
            yield graph_copy
            self._available.append(graph_copy)  # skipped after an exception, which may leave the scratch arrays dirty


def _count_non_examples(non_examples: Hyperedges, node_count: int) -> Ints:
    """Return node counts for stored hyperedges that are not examples: exchanges and singletons."""
    counts = np.zeros((node_count, SINGLETONS + 1), np.int64)
    reversible = non_examples.reversible[non_examples.entry_rows]
    masks = {
        SUPPLIED: reversible | (non_examples.coefficients > 0),
        DRAINED: reversible | (non_examples.coefficients < 0),
    }
    for column, mask in (masks | {SINGLETONS: non_examples.coefficients == 0}).items():
        counts[:, column] = np.bincount(non_examples.nodes[mask], minlength=node_count)
    return counts


@kernel
def mask_edge(graph: CountGraph, edge: int) -> None:
    """Restore the currently masked hyperedge, then subtract `edge` from the counts unless it is -1."""
    if graph.masked_edge[0] >= 0:
        _update_counts(graph, graph.masked_edge[0], 1)
    if edge >= 0:
        _update_counts(graph, edge, -1)
    graph.masked_edge[0] = edge


@kernel
def _count_all_edges(graph: CountGraph) -> None:
    for edge in range(len(graph.reversible)):
        _update_counts(graph, edge, 1)


@kernel
def _update_counts(graph: CountGraph, edge: int, delta: int) -> None:
    """Add `edge` to the counts if `delta` is 1, or subtract it if `delta` is -1."""
    nodes, signs, counts, pairs = graph.nodes, graph.signs, graph.node_counts, graph.pair_counts
    start, stop = graph.offsets[edge], graph.offsets[edge + 1]
    irreversible = not graph.reversible[edge]
    repeats = graph.repeat_counts[edge]
    weight = WEIGHT_SCALE // (stop - start - 1)
    for entry in range(start, stop):
        node, sign = nodes[entry], signs[entry]
        counts[node, DEGREE] += delta
        counts[node, CO_MEMBERS] += delta * (stop - start - 1)
        counts[node, REPEATS] += delta * repeats
        if sign:
            counts[node, (PRODUCED if sign > 0 else CONSUMED) if irreversible else REVERSIBLE] += delta
        if stop - start > graph.max_clique_size:
            continue
        for other_entry in range(start, stop):
            if other_entry == entry:
                continue
            slot = find_sorted_index(
                graph.neighbours, nodes[other_entry], graph.pair_offsets[node], graph.pair_offsets[node + 1]
            )
            counts[node, NEIGHBOURS] += delta * (pairs[slot, COOCCURRENCES] == (delta < 0))
            graph.weights[slot] += delta * weight
            pairs[slot, COOCCURRENCES] += delta
            pairs[slot, PAIR_REPEATS] += delta * repeats
            if sign * signs[other_entry] > 0:
                pairs[slot, SAME_SIDE] += delta
            elif sign * signs[other_entry] < 0:
                pairs[slot, OPPOSITE_SIDES] += delta
                pairs[slot, FORWARD_FLOW if sign < 0 else BACKWARD_FLOW] += delta * irreversible
