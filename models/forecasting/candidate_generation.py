"""Candidate generation for the targets `pairs` and `future`: groups of nodes that may co-occur next."""

from functools import cached_property

import numpy as np

from models.core.arrays import Bools, Ints
from models.core.hyperedges import Hyperedges
from models.learning.clique_expansion import NeighbourhoodGraph, sample_members
from models.learning.containment import ContainmentIndex
from models.learning.dataset import Dataset
from models.learning.pairs import compute_pair_offsets, deduplicate_sets, drop_oversized_edges, unrank_pairs
from models.learning.timeline import filter_entries

_MAX_STORED = 100_000
_MAX_WEDGES = 500_000
_MAX_SAMPLES = 50_000
_SAMPLES_PER_MEMBERSHIP = 5
_MAX_EXTENDED_SIZE = 10  # of a stored hyperedge that is extended by one node


class GroupSampler:
    """Samples distinct sorted sets using only `edges`. `scale` multiplies the sample counts."""

    def __init__(
        self, edges: Hyperedges, neighbourhood: NeighbourhoodGraph, rng: np.random.Generator, scale: float = 1
    ) -> None:
        self._sets, self._neighbourhood, self._rng, self._scale = deduplicate_sets(edges), neighbourhood, rng, scale
        self._index = ContainmentIndex(self._sets, len(neighbourhood.degrees))
        self._active_nodes = np.flatnonzero(self._index.degrees)
        self._sample_count = round(scale * min(_MAX_SAMPLES, _SAMPLES_PER_MEMBERSHIP * len(self._sets.nodes)))

    def sample_stored(self) -> Hyperedges:
        """Sample up to `_MAX_STORED` stored sets with at least two nodes."""
        rows = np.flatnonzero(self._sets.sizes >= 2)
        return self._sets.select_rows(np.sort(self._rng.permutation(rows)[:_MAX_STORED]))

    def sample_subsets(self) -> Hyperedges:
        """Sample subsets of two to four members from hyperedges with more than two."""
        rows = np.flatnonzero(self._sets.sizes > 2)
        rows = self._rng.choice(rows, min(len(rows), self._sample_count))
        sizes = self._rng.integers(2, 5, len(rows))
        return _deduplicate_groups(
            Hyperedges.from_sizes(sizes, sample_members(self._sets, np.repeat(rows, sizes), self._rng))
        )

    def sample_open_triangles(self) -> Hyperedges:
        """Uniformly sample triples whose nodes co-occur pairwise but never in one hyperedge."""
        adjacency_lists = self._neighbourhood.adjacency_lists
        offsets = compute_pair_offsets(adjacency_lists)
        count = min(int(offsets[-1]), round(self._scale * _MAX_WEDGES))
        endpoints, middles = unrank_pairs(
            adjacency_lists, offsets, np.sort(self._rng.choice(offsets[-1], count, replace=False))
        )
        closed = self._neighbourhood.has_links(endpoints)
        return self._filter_unseen(Hyperedges.from_rows(np.column_stack([endpoints, middles])[closed]))

    def sample_new_pairs(self) -> Hyperedges:
        """Sample pairs that never co-occur: two or three steps apart, degree-weighted, or uniform."""
        walks = self._sample_walks(3)
        degree_weighted = self._rng.choice(self._sets.nodes, (self._sample_count, 2))
        uniform = self._rng.choice(self._active_nodes, (self._sample_count, 2))
        return self._filter_unseen(
            Hyperedges.from_rows(np.vstack([walks[:, [0, 2]], walks[:, [0, 3]], degree_weighted, uniform]))
        )

    def sample_new_groups(self) -> Hyperedges:
        """Sample unseen sets of three or more nodes: a hyperedge plus a neighbour, a short walk, or a
        uniform triple.
        """
        rows = np.flatnonzero((self._sets.sizes >= 2) & (self._sets.sizes <= _MAX_EXTENDED_SIZE))
        rows = self._rng.choice(rows, self._sample_count if len(rows) else 0)
        base_sets = self._sets.select_rows(rows)
        added = self._neighbourhood.sample_neighbours(sample_members(self._sets, rows, self._rng), self._rng)
        extended = Hyperedges.from_sizes(base_sets.sizes + 1, np.insert(base_sets.nodes, base_sets.offsets[1:], added))
        uniform = self._rng.choice(self._active_nodes, (self._sample_count // 10, 3))
        sets = self._filter_unseen(
            Hyperedges.concatenate([extended, Hyperedges.from_rows(np.vstack([self._sample_walks(2), uniform]))])
        )
        return sets.select_rows(sets.sizes > 2)

    def _sample_walks(self, step_count: int) -> Ints:
        """Return random walks as an array [walks, step_count + 1]."""
        starts = np.flatnonzero(self._neighbourhood.degrees)
        visited: list[Ints] = [self._rng.choice(starts, self._sample_count if len(starts) else 0)]
        for _ in range(step_count):
            visited.append(self._neighbourhood.sample_neighbours(visited[-1], self._rng))
        return np.column_stack(visited)

    def _filter_unseen(self, sampled: Hyperedges) -> Hyperedges:
        sets = _deduplicate_groups(sampled)
        return sets.select_rows(~self._index.contains(sets))


def _deduplicate_groups(sampled: Hyperedges) -> Hyperedges:
    sets = deduplicate_sets(sampled)
    return sets.select_rows(sets.sizes >= 2)


MAX_MEMBER_CANDIDATES = 5000  # per query
_MAX_ENTRIES = 2_000_000  # total over one query's candidates
_TOP_DEGREE_COUNT = 200  # all pairs of this many nodes are candidates
_SAMPLE_SCALE = 0.4  # relative to the sample counts in training


class CooccurrenceGenerator:
    """With `new_pairs_only`, generates only pairs that have not co-occurred; otherwise sets of any
    size, seen or not.
    """

    def __init__(self, data: Dataset, new_pairs_only: bool) -> None:
        self._data, self._new_pairs_only = data, new_pairs_only
        self._filtered_data = drop_oversized_edges(data) if new_pairs_only else data

    @cached_property
    def neighbourhood(self) -> NeighbourhoodGraph:
        return NeighbourhoodGraph(self._filtered_data)

    def has_cooccurred(self, sets: Hyperedges) -> Bools:
        """Return whether each of the undirected `sets` has at least two nodes and is a subset of a stored hyperedge."""
        cooccurred: Bools = self._stored_index.contains(sets) & (sets.sizes >= 2)
        return cooccurred

    def generate_completions(
        self, nodes: Ints, allowed: Bools, max_count: int = MAX_MEMBER_CANDIDATES
    ) -> tuple[Ints, Hyperedges]:
        """Return up to `max_count` `allowed` nodes that could join `nodes`, and the resulting sets."""
        max_count = min(max_count, 1 + _MAX_ENTRIES // len(nodes))
        added_nodes = self.neighbourhood.find_nearest_nodes(nodes, self._get_eligible_mask(nodes, allowed), max_count)
        return added_nodes, _extend_with_each(nodes, added_nodes)

    def generate_popular_pairs(self, node: int, count: int) -> Hyperedges:
        """Pair `node` with the `count` highest-degree eligible nodes, preferring types that its type links to."""
        nodes, degrees = np.array([node]), self.neighbourhood.degrees
        candidates = np.flatnonzero(self._get_eligible_mask(nodes, self._stored_index.degrees > 0))
        type_matches = self.neighbourhood.has_type_links(np.column_stack([np.full(len(candidates), node), candidates]))
        return _extend_with_each(
            nodes, candidates[np.argsort(-degrees[candidates] * type_matches, kind="stable")[:count]]
        )

    def generate_groups(self, required_nodes: Ints, allowed: Bools, rng: np.random.Generator) -> Hyperedges:
        """Return distinct sets that contain `required_nodes` and otherwise only `allowed` nodes."""
        allowed = allowed.copy()
        allowed[required_nodes] = True
        sampled = (
            self._generate_supersets(required_nodes, allowed)
            if len(required_nodes)
            else self._generate_unconstrained(allowed, rng)
        )
        sets = deduplicate_sets(Hyperedges.concatenate(sampled))
        sets = sets.select_rows((sets.sizes >= 2) & (sets.count_entries(~allowed[sets.nodes]) == 0))
        return sets.select_rows((sets.sizes == 2) & ~self._link_index.contains(sets)) if self._new_pairs_only else sets

    def _get_eligible_mask(self, nodes: Ints, allowed: Bools) -> Bools:
        eligible = allowed.copy()
        eligible[self._data.own_node_count :] = False
        eligible[nodes] = False
        if self._new_pairs_only:
            eligible[self._link_index.get_neighbours(nodes[0])] = False
        return eligible

    def _generate_supersets(self, nodes: Ints, allowed: Bools) -> list[Hyperedges]:
        stored = self._data.edges.to_undirected()
        supersets = stored.select_rows(stored.count_entries(np.isin(stored.nodes, nodes)) == len(nodes))
        return [Hyperedges.from_rows(nodes[None]), supersets, self.generate_completions(nodes, allowed)[1]]

    def _generate_unconstrained(self, allowed: Bools, rng: np.random.Generator) -> list[Hyperedges]:
        keep_mask = allowed[self._filtered_data.observed.nodes]
        if not keep_mask.any():
            return [Hyperedges.from_sets([])]
        data = self._filtered_data if keep_mask.all() else filter_entries(self._filtered_data, keep_mask)
        sampler = GroupSampler(
            data.observed, self.neighbourhood if keep_mask.all() else NeighbourhoodGraph(data), rng, _SAMPLE_SCALE
        )
        candidates = np.flatnonzero(allowed[: data.own_node_count])
        candidates = candidates[np.argsort(-self.neighbourhood.degrees[candidates], kind="stable")[:_TOP_DEGREE_COUNT]]
        top_degree_set = Hyperedges.from_rows(candidates[None])
        offsets = compute_pair_offsets(top_degree_set)
        pairs = [
            Hyperedges.from_rows(unrank_pairs(top_degree_set, offsets, np.arange(offsets[-1]))[0]),
            sampler.sample_new_pairs(),
        ]
        if self._new_pairs_only:
            return pairs
        return [
            sampler.sample_stored(),
            sampler.sample_subsets(),
            sampler.sample_open_triangles(),
            sampler.sample_new_groups(),
            *pairs,
        ]

    @cached_property
    def _stored_index(self) -> ContainmentIndex:
        return ContainmentIndex(deduplicate_sets(self._data.observed), self._data.node_count)

    @cached_property
    def _link_index(self) -> ContainmentIndex:
        """The containment index without oversized hyperedges."""
        if self._filtered_data is self._data:
            return self._stored_index
        return ContainmentIndex(deduplicate_sets(self._filtered_data.observed), self._data.node_count)


def _extend_with_each(nodes: Ints, added_nodes: Ints) -> Hyperedges:
    return Hyperedges.from_rows(np.column_stack([np.tile(nodes, (len(added_nodes), 1)), added_nodes])).to_undirected()
