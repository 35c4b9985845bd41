"""The clique expansion, which links every two nodes of a hyperedge, and short paths in it."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from models.core.arrays import Bools, Floats, Ints
from models.core.hyperedges import Hyperedges
from models.core.kernels import kernel
from models.core.threads import make_chunk_slices, map_in_parallel
from models.learning.dataset import Dataset

MAX_NEIGHBOURS = 256  # per member, from one hyperedge
MAX_ENTRIES = 8_000_000


def build_clique_expansion(edges: Hyperedges, node_count: int) -> sp.csr_array:
    """Return the symmetric binary adjacency matrix, with sorted rows and an empty diagonal.

    A hyperedge too large to expand links each member to a fixed number of the others, so memory stays linear.
    """
    sets = edges.to_undirected()
    sets = sets.select_rows(np.unique(sets.keys, return_index=True)[1])
    max_neighbours = MAX_NEIGHBOURS
    while max_neighbours > 2 and sets.sizes @ np.minimum(sets.sizes - 1, max_neighbours) > MAX_ENTRIES:
        max_neighbours //= 2
    large = sets.sizes - 1 > max_neighbours
    incidence = sets.select_rows(~large).to_incidence_matrix(node_count)
    circulant_links = _build_circulant_links(sets.select_rows(large), max_neighbours // 2, node_count)
    links = sp.triu(incidence.T @ incidence + circulant_links + circulant_links.T, k=1, format="csr")
    adjacency = sp.csr_array(links + links.T, dtype=np.float32)
    adjacency.sort_indices()
    adjacency.data[:] = 1
    return adjacency


def _build_circulant_links(sets: Hyperedges, distance_count: int, node_count: int) -> sp.csr_array:
    """Return a circulant graph per set: member i links to member (i + d) % size for `distance_count` distances d."""
    distance_fractions = np.random.default_rng(0).random(distance_count)  # irregular distances keep the diameter small
    sizes, starts = sets.sizes[sets.entry_rows, None], sets.offsets[sets.entry_rows, None]
    positions = np.arange(len(sets.nodes))[:, None] - starts
    distances = np.concatenate(
        [np.ones_like(sizes), 1 + (distance_fractions[1:] * (sizes - 1)).astype(np.int64)], axis=1
    )
    neighbours = sets.nodes[np.ravel(starts + (positions + distances) % sizes).astype(np.int64)]
    ones = np.ones(len(neighbours), np.float32)
    return sp.csr_array((ones, (np.repeat(sets.nodes, distance_count), neighbours)), (node_count, node_count))


PATH_COLUMNS = ("common", "two_steps", "three_paths", "three_steps")
_MAX_PATH_DEGREE = 2000  # paths through higher-degree nodes are uninformative and costly
_CHUNK_SIZE = 10_000


class NeighbourhoodGraph:
    def __init__(self, data: Dataset) -> None:
        self._types = data.nodes.types
        self.adjacency = build_clique_expansion(data.observed, data.node_count)
        self.degrees: Ints = np.diff(self.adjacency.indptr).astype(np.int64)
        self.adjacency_lists = Hyperedges.from_sizes(
            self.degrees, self.adjacency.indices
        )  # row `i` has the neighbours of node `i`
        self._inverse_degrees: Floats = np.where(self.degrees <= _MAX_PATH_DEGREE, 1 / np.maximum(self.degrees, 1), 0.0)

    def has_links(self, pairs: Ints) -> Bools:
        if not len(pairs):
            return np.zeros(0, bool)
        is_linked: Bools = self.adjacency[pairs[:, 0], pairs[:, 1]] > 0
        return is_linked

    def has_type_links(self, pairs: Ints) -> Bools:
        """Return whether any link joins the same two node types as each of `pairs`. All true if nodes have no types."""
        if not self._types or not len(pairs):
            return np.ones(len(pairs), bool)
        types, links = self._type_adjacency
        is_linked: Bools = links[types[pairs[:, 0]], types[pairs[:, 1]]] > 0
        return is_linked

    @cached_property
    def _type_adjacency(self) -> tuple[Ints, sp.csr_array]:
        """Each node's type index, and the adjacency matrix of the types."""
        index_by_name = {name: index for index, name in enumerate(dict.fromkeys(self._types or []))}
        types = np.array([index_by_name[name] for name in self._types or []])
        endpoints = types[self.adjacency_lists.entry_rows], types[self.adjacency_lists.nodes]
        return types, sp.csr_array((self.adjacency.data, endpoints), (len(index_by_name), len(index_by_name)))

    def count_paths(self, pairs: Ints) -> Floats:
        """Return `PATH_COLUMNS` for each pair (u, v). With k the number of a node's neighbours:

        common       Σ 1            over the paths u, x, v
        two_steps    Σ 1 / k(x)     over the same: the resource allocation index
        three_paths  Σ 1            over the walks u, x, y, v
        three_steps  Σ 1 / k(x)k(y) over the same, which connects the two sides of a bipartite graph
        """
        # The counts are symmetric, so start from the node that occurs in more pairs and reuse its walks.
        pair_counts = np.bincount(pairs.ravel(), minlength=1)[pairs]
        pairs = np.where(pair_counts[:, :1] >= pair_counts[:, 1:], pairs, pairs[:, ::-1])
        order = np.argsort(pairs[:, 0], kind="stable")
        ordered, sums = np.ascontiguousarray(pairs[order], np.int32), np.empty((len(pairs), len(PATH_COLUMNS)))

        def process_chunk(chunk: slice) -> None:
            sums[order[chunk]] = _count_paths(
                self.adjacency_lists.offsets, self.adjacency_lists.nodes, self._inverse_degrees, ordered[chunk]
            )

        map_in_parallel(process_chunk, make_chunk_slices(len(pairs), _CHUNK_SIZE))
        return sums.astype(np.float32)  # removes rounding differences between the two directions

    def find_nearest_nodes(self, nodes: Ints, allowed: Bools, max_count: int) -> Ints:
        """Return the `allowed` nodes, limited to the `max_count` with the most three-step random-walk mass from
        `nodes`.
        """
        candidates = np.flatnonzero(allowed)
        if len(candidates) <= max_count:
            return candidates
        mass = np.zeros(len(allowed), np.float32)
        mass[nodes] = 1 / len(nodes)
        scores = self.degrees / (1 + self.degrees.sum())  # stationary distribution: high-degree nodes pad the result
        for _ in range(3):
            mass = self.adjacency @ (mass / np.maximum(self.degrees, 1)).astype(np.float32)
            scores = scores + mass
        return np.sort(candidates[np.argpartition(-scores[candidates], max_count)[:max_count]])

    def sample_neighbours(self, nodes: Ints, rng: np.random.Generator) -> Ints:
        """Sample one neighbour of each of `nodes`, which must all have one."""
        return sample_members(self.adjacency_lists, nodes, rng)


def sample_members(sets: Hyperedges, rows: Ints, rng: np.random.Generator) -> Ints:
    """Sample one member uniformly from each of `rows` of `sets`."""
    members: Ints = sets.nodes[sets.offsets[rows] + rng.integers(sets.sizes[rows])]
    return members


@kernel
def _count_paths(offsets: Ints, neighbours: Ints, inverse_degrees: Floats, pairs: Ints) -> Floats:
    """Count two-step walks from each pair's first node to all nodes, reusing them while that node is unchanged."""
    sums = np.zeros((len(pairs), 4))
    walks = np.zeros((len(inverse_degrees), 2))  # unweighted, and weighted by inverse degree
    reached, reached_count = np.empty(len(inverse_degrees), np.int32), 0
    for row in range(len(pairs)):
        source, target = pairs[row, 0], pairs[row, 1]
        if row == 0 or source != pairs[row - 1, 0]:
            for index in range(reached_count):
                walks[reached[index], 0] = 0
                walks[reached[index], 1] = 0
            reached_count = 0
            for entry in range(offsets[source], offsets[source + 1]):
                middle = neighbours[entry]
                if inverse_degrees[middle] == 0:
                    continue
                for next_entry in range(offsets[middle], offsets[middle + 1]):
                    node = neighbours[next_entry]
                    if walks[node, 0] == 0:
                        reached[reached_count] = node
                        reached_count += 1
                    walks[node, 0] += 1
                    walks[node, 1] += inverse_degrees[middle]
        unweighted, weighted = 0.0, 0.0
        for entry in range(offsets[target], offsets[target + 1]):
            middle = neighbours[entry]
            unweighted += walks[middle, 0] * (inverse_degrees[middle] > 0)
            weighted += walks[middle, 1] * inverse_degrees[middle]
        sums[row, 0] = walks[target, 0]
        sums[row, 1] = walks[target, 1]
        sums[row, 2] = unweighted
        sums[row, 3] = weighted
    return sums
