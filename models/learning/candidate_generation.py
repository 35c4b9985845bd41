"""Candidate generation when the user supplies no pool: completions of a partial set, and new hyperedges."""

from functools import cache

import numpy as np

from models.core.arrays import Bools, Floats, Ints
from models.core.hyperedges import Hyperedges
from models.core.kernels import kernel
from models.learning.composition import compute_formula_codes
from models.learning.dataset import Dataset
from models.learning.graph import DEGREE, NEIGHBOURS, WEIGHT_SCALE, CountGraph, mask_edge

MAX_COMPLETION_CANDIDATES = 2500
"""Nodes scored per partial set. If the hypergraph has no more nodes than this, all are scored."""

_MAX_NEIGHBOURS = 2000
_MAX_WALK_DEGREE = 200
_MAX_ENTRIES = 1_000_000  # total over one query's completions
_MAX_SAMPLED_ENTRIES = 4_000_000  # total over all samples of `generate_candidates`
_MAX_BALANCED_MEMBERS = 8
_MAX_GENERATED_SIZE = 10
_SAMPLES_PER_CANDIDATE = 8  # less frequently sampled sets are not scored
_SIMILARITY_MASS = 0.03  # added to the walk mass of a node with identical features
_BALANCE_MASS = 1.0  # added to the walk mass of a node that balances the query
_PRIOR_EXPONENT = 0.5
_CsrArrays = tuple[Ints, Ints, Floats]


class CompletionGenerator:
    """Ranks the nodes that could complete a partial set, by a cheap heuristic. Thread-safe.

    A node's mass comes from walks of up to three steps from the query, plus terms for its degree, its feature
    similarity to the query, and element balance.
    """

    def __init__(self, data: Dataset, allowed: Bools | None = None) -> None:
        self._data = data
        self._allowed = np.arange(data.node_count) < data.own_node_count
        if allowed is not None:
            self._allowed &= allowed
        self._top_degree_nodes = data.nodes_by_degree[:MAX_COMPLETION_CANDIDATES].astype(np.int32)
        if allowed is not None:
            top_degree_allowed = data.nodes_by_degree[self._allowed[data.nodes_by_degree]][:MAX_COMPLETION_CANDIDATES]
            self._top_degree_nodes = np.union1d(self._top_degree_nodes, top_degree_allowed).astype(np.int32)
        self._codes = compute_formula_codes(data, include_protons=False)
        # The query's residual formula code is looked up here. The missing member's coefficient is ±1 or ±2.
        known = np.flatnonzero(data.formulas.known[: data.own_node_count])
        residual_codes = np.concatenate([multiplier * self._codes[known] for multiplier in (1, -1, 2, -2)])
        order = np.argsort(residual_codes, kind="stable")
        self._residual_codes, self._residual_nodes = residual_codes[order], np.tile(known, 4)[order].astype(np.int32)

    def __call__(self, query: Ints, masked_edge: int = -1) -> tuple[Ints, Ints]:
        """Return the candidate nodes, best first, and their ranks among all nodes, allowed or not.

        `masked_edge` is a stored hyperedge to exclude from the walks, or -1.
        """
        extra_nodes = self._top_degree_nodes, self._find_balancing_nodes(query)
        with self._data.borrow_graph() as graph:
            nodes, mass = _propagate_mass(graph, query, masked_edge, *extra_nodes, *self._data.nodes.feature_lists)
        nodes = nodes[np.argsort(-mass)]
        ranks = np.flatnonzero(self._allowed[nodes])[: min(MAX_COMPLETION_CANDIDATES, 1 + _MAX_ENTRIES // len(query))]
        return nodes[ranks], ranks

    def _find_balancing_nodes(self, query: Ints) -> Ints:
        """Return the nodes that balance the non-hydrogen elements of `query`, with at most one coefficient of 2."""
        if len(query) > _MAX_BALANCED_MEMBERS or not self._data.formulas.known[query].all():
            return self._residual_nodes[:0]
        sums = _enumerate_coefficients(len(query)) @ self._codes[query]
        first, last = self._residual_codes.searchsorted(sums, "left"), self._residual_codes.searchsorted(sums, "right")
        spans = set(zip(first[last > first].tolist(), last[last > first].tolist(), strict=True))
        return np.unique(
            np.concatenate([self._residual_nodes[:0], *(self._residual_nodes[slice(*span)] for span in spans)])
        )


@cache
def _enumerate_coefficients(size: int) -> Ints:
    """Return every side assignment with the first member in the head, each with at most one coefficient doubled."""
    signs = 1 - 2 * (2 * np.arange(2 ** (size - 1))[:, None] >> np.arange(size) & 1)
    doubled: Ints = signs[:, None] * (1 + np.eye(size + 1, size, dtype=np.int64))
    return doubled.reshape(-1, size)


def compute_rank_log_prior(ranks: Ints) -> Floats:
    """Return the log prior of candidates with these `ranks`. A model adds its own logit to it."""
    prior: Floats = -_PRIOR_EXPONENT * np.log(2 + ranks)
    return prior


def append_members(queries: Hyperedges, rows: Ints, added_nodes: Ints) -> Hyperedges:
    """Return `rows` of `queries`, each extended by the corresponding element of `added_nodes`."""
    selected = queries.select_rows(rows)
    return Hyperedges.from_sizes(
        selected.sizes + 1, np.insert(selected.nodes, selected.offsets[1:], added_nodes)
    ).to_sorted()


@kernel
def _propagate_mass(
    graph: CountGraph,
    query: Ints,
    masked_edge: int,
    top_degree_nodes: Ints,
    balancing_nodes: Ints,
    node_features: _CsrArrays,
    nodes_by_feature: _CsrArrays,
) -> tuple[Ints, Floats]:
    """Return the nodes outside `query` that receive mass, and their mass.

    At each step a node passes half of its mass to its neighbours, in proportion to their weights. Only the first step
    may start at a hub.
    """
    counts, index_by_node, weights, neighbours = graph.node_counts, graph.node_scratch, graph.weights, graph.neighbours
    reached, mass = np.empty(len(index_by_node), np.int32), np.empty(len(index_by_node))
    mask_edge(graph, masked_edge)
    first = end = 0
    for node in query:
        end = _add_mass(index_by_node, reached, mass, end, node, 1.0)
    for step in range(3):
        frontier_mass = mass[first:end].copy()
        for index in range(len(frontier_mass)):
            node = reached[first + index]
            if step and (counts[node, NEIGHBOURS] > _MAX_WALK_DEGREE or frontier_mass[index] < 1e-3):
                continue
            mass_fraction = frontier_mass[index] * 0.5 / (WEIGHT_SCALE * (1 + counts[node, DEGREE]))
            begin = graph.pair_offsets[node]
            for slot in range(begin, min(graph.pair_offsets[node + 1], begin + _MAX_NEIGHBOURS)):
                if weights[slot]:
                    end = _add_mass(index_by_node, reached, mass, end, neighbours[slot], mass_fraction * weights[slot])
        first += len(frontier_mass)
    for node in query:
        read_count = 0
        for position in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
            begin, stop = graph.offsets[graph.edges[position]], graph.offsets[graph.edges[position] + 1]
            if (
                stop - begin > graph.max_clique_size and graph.edges[position] != masked_edge
            ):  # too large to have pair counts
                mass_fraction = 0.5 / ((stop - begin - 1) * (1 + counts[node, DEGREE]))
                for entry in range(begin, min(stop, begin + _MAX_NEIGHBOURS - read_count)):
                    end = _add_mass(index_by_node, reached, mass, end, graph.nodes[entry], mass_fraction)
                    read_count += 1
        for position in range(node_features[0][node], node_features[0][node + 1]):
            begin, stop = (
                nodes_by_feature[0][node_features[1][position]],
                nodes_by_feature[0][node_features[1][position] + 1],
            )
            for node_entry in range(begin, stop if stop - begin <= _MAX_NEIGHBOURS else begin):
                similarity = _SIMILARITY_MASS * node_features[2][position] * nodes_by_feature[2][node_entry]
                end = _add_mass(index_by_node, reached, mass, end, nodes_by_feature[1][node_entry], similarity)
    for node in top_degree_nodes:
        end = _add_mass(index_by_node, reached, mass, end, node, 0.5 * counts[node, DEGREE] / len(graph.nodes))
    for node in balancing_nodes:
        end = _add_mass(index_by_node, reached, mass, end, node, _BALANCE_MASS)
    for index in range(end):
        index_by_node[reached[index]] = -1
    return reached[len(query) : end], mass[len(query) : end]


@kernel
def _add_mass(index_by_node: Ints, reached: Ints, mass: Floats, end: int, node: int, amount: float) -> int:
    if index_by_node[node] < 0:
        index_by_node[node], reached[end], mass[end] = end, node, 0.0
        end += 1
    mass[index_by_node[node]] += amount
    return end


def generate_candidates(
    data: Dataset, sample_count: int, rng: np.random.Generator, required_nodes: Ints
) -> tuple[Hyperedges, Ints]:
    """Return new node sets that contain `required_nodes`, and how often each was sampled.

    Each set is a stored hyperedge with members dropped and nearby nodes added.
    """
    sample_count = min(sample_count, _MAX_SAMPLED_ENTRIES // (_MAX_GENERATED_SIZE + len(required_nodes)))
    seeds = np.flatnonzero(data.edges.sizes <= _MAX_GENERATED_SIZE + 1)
    if len(required_nodes):
        seeds = np.flatnonzero(data.edges.count_entries(np.isin(data.edges.nodes, required_nodes)))
    if not len(seeds):
        seeds = np.arange(len(data.edges))
    sampled = Hyperedges.from_sizes(
        *_mutate_edges(data.graph, rng.choice(seeds, sample_count), required_nodes.astype(np.int32), rng)
    ).to_sorted()
    _, first_rows, frequencies = np.unique(sampled.keys, return_index=True, return_counts=True)
    new_rows = np.flatnonzero((data.index.find_rows(sampled.keys[first_rows]) < 0) & (sampled.sizes[first_rows] >= 2))
    new_rows = new_rows[np.argsort(-frequencies[new_rows], kind="stable")[: sample_count // _SAMPLES_PER_CANDIDATE]]
    return sampled.select_rows(first_rows[new_rows]), frequencies[new_rows]


@kernel
def _mutate_edges(graph: CountGraph, seeds: Ints, required_nodes: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Return the sizes and nodes of one variant per seed hyperedge.

    A variant drops some members and adds up to two nodes, each reached by a random walk of one or two steps from a
    member.
    """
    sizes = np.empty(len(seeds), np.int64)
    nodes = np.empty(len(seeds) * (_MAX_GENERATED_SIZE + 3 + len(required_nodes)), np.int32)
    end = 0
    for row, seed in enumerate(seeds):
        start, remaining = end, graph.offsets[seed + 1] - graph.offsets[seed]
        drop_count = 0 if rng.random() < 0.3 else 1 if rng.random() < 0.6 else 1 + int(rng.random() * (remaining - 1))
        keep_count = min(remaining - drop_count, _MAX_GENERATED_SIZE)
        add_count = 0 if drop_count and keep_count > 1 and rng.random() < 0.3 else 1 if rng.random() < 0.85 else 2
        for entry in range(graph.offsets[seed], graph.offsets[seed + 1]):
            if rng.random() * remaining < keep_count:
                nodes[end] = graph.nodes[entry]
                end, keep_count = end + 1, keep_count - 1
            remaining -= 1
        for _ in range(add_count):
            node = nodes[start + int(rng.random() * (end - start))]
            for _ in range(1 if rng.random() < 0.7 else 2):
                first, last = graph.edge_offsets[node], graph.edge_offsets[node + 1]
                edge = graph.edges[first + int(rng.random() * (last - first))]
                node = graph.nodes[
                    graph.offsets[edge] + int(rng.random() * (graph.offsets[edge + 1] - graph.offsets[edge]))
                ]
            nodes[end] = node
            end += 1
        for node in required_nodes:
            nodes[end] = node
            end += 1
        sizes[row] = end - start
    return sizes, nodes[:end]
