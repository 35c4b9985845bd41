"""Hyperedges as flat arrays: the representation of stored hyperedges, negatives and request candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from models.core.arrays import Arrays, Bools, Floats, Ints, compute_offsets
from models.core.kernels import kernel

Keys = NDArray[np.uint64]


class Reaction(NamedTuple):
    """One directed hyperedge. Each side maps a node id to its positive coefficient."""

    tail: Mapping[str, float]
    head: Mapping[str, float]
    reversible: bool = False


Candidate = list[str] | Reaction


@dataclass(frozen=True)
class Hyperedges:
    """Hyperedges in CSR layout: row `i` has the entries `offsets[i]:offsets[i + 1]` of `nodes` and `coefficients`.

    A coefficient is negative in the tail, positive in the head and zero in an undirected hyperedge. A node on both
    sides has two entries; no other node repeats within a hyperedge.
    """

    offsets: Ints  # int64 [hyperedges + 1]
    nodes: Ints  # int32 [entries]
    coefficients: Floats  # float64 [entries]
    reversible: Bools  # [hyperedges]

    @classmethod
    def from_sizes(
        cls, sizes: Ints, nodes: Ints, coefficients: Floats | None = None, reversible: Bools | None = None
    ) -> Self:
        """Build from hyperedge `sizes` and concatenated `nodes`. The default is undirected and irreversible."""
        return cls(
            compute_offsets(sizes),
            np.ascontiguousarray(nodes, np.int32),
            np.zeros(len(nodes)) if coefficients is None else np.ascontiguousarray(coefficients, np.float64),
            np.zeros(len(sizes), bool) if reversible is None else np.ascontiguousarray(reversible, bool),
        )

    @classmethod
    def from_sets(cls, sets: Sequence[Sequence[int]]) -> Self:
        sizes = np.fromiter(map(len, sets), np.int64, len(sets))
        return cls.from_sizes(sizes, np.fromiter(chain.from_iterable(sets), np.int32))

    @classmethod
    def from_rows(cls, rows: Ints) -> Self:
        """Build undirected hyperedges of equal size from a matrix [hyperedges, size]."""
        return cls.from_sizes(np.full(len(rows), rows.shape[1]), rows.ravel())

    @classmethod
    def concatenate(cls, parts: Sequence[Hyperedges]) -> Self:
        columns = zip(*((part.sizes, part.nodes, part.coefficients, part.reversible) for part in parts), strict=True)
        return cls.from_sizes(*map(np.concatenate, columns))

    def to_arrays(self) -> Arrays:
        """Return the fields by name. `Hyperedges(**arrays)` is the inverse."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def __len__(self) -> int:
        return len(self.reversible)

    def get_entry_slice(self, row: int) -> slice:
        """Return the slice of `nodes` and `coefficients` that belongs to hyperedge `row`."""
        return slice(self.offsets[row], self.offsets[row + 1])

    @cached_property
    def sizes(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def entry_rows(self) -> Ints:
        """The hyperedge row of each entry."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def count_entries(self, entry_mask: Bools) -> Ints:
        """Return the number of entries in each hyperedge for which `entry_mask` is true."""
        return np.bincount(self.entry_rows[entry_mask], minlength=len(self))

    @cached_property
    def directed(self) -> Bools:
        return self.count_entries(self.coefficients != 0) > 0

    @cached_property
    def two_sided(self) -> Bools:
        return (self.count_entries(self.coefficients < 0) > 0) & (self.count_entries(self.coefficients > 0) > 0)

    def select_rows(self, rows: Ints | Bools | slice) -> Hyperedges:
        """Return the hyperedges selected by `rows`: indices, a boolean mask or a slice."""
        sizes = self.sizes[rows]
        offsets = compute_offsets(sizes)
        entries = np.repeat(self.offsets[:-1][rows] - offsets[:-1], sizes) + np.arange(offsets[-1])
        return Hyperedges(offsets, self.nodes[entries], self.coefficients[entries], self.reversible[rows])

    def filter_entries(self, entry_mask: Bools) -> Hyperedges:
        """Return the same hyperedges with only the entries for which `entry_mask` is true."""
        return Hyperedges.from_sizes(
            self.count_entries(entry_mask), self.nodes[entry_mask], self.coefficients[entry_mask], self.reversible
        )

    def to_sorted(self) -> Hyperedges:
        """Return a copy with entries sorted by node, then side. Duplicates of a node on one side are merged."""
        return Hyperedges(*_sort_rows(self.offsets, self.nodes, self.coefficients), self.reversible)

    def to_undirected(self) -> Hyperedges:
        """Return the sorted node sets, without direction."""
        return self if self._undirected is None else self._undirected

    @cached_property
    def _undirected(self) -> Hyperedges | None:
        """The cached result of `to_undirected`, or None if this object is itself such a result."""
        sets = Hyperedges(*_sort_rows(self.offsets, self.nodes, np.zeros(len(self.nodes))), np.zeros(len(self), bool))
        vars(sets)["_undirected"] = None
        return sets

    def swap_sides(self, rows: Bools | None = None) -> Hyperedges:
        """Return a copy with tail and head swapped where the mask `rows` is true, or everywhere if it is None."""
        signs = -1.0 if rows is None else np.where(rows, -1.0, 1.0)[self.entry_rows]
        return Hyperedges(self.offsets, self.nodes, self.coefficients * signs, self.reversible)

    @cached_property
    def keys(self) -> Keys:
        """A 64-bit hash of each node set, independent of order, sides and coefficients."""
        sets = self.to_undirected()
        return hash_rows(sets.offsets, sets.nodes)

    def compute_side_keys(self) -> tuple[Keys, Keys]:
        """Return the node set hashes of the tails and of the heads."""
        return self.filter_entries(self.coefficients < 0).keys, self.filter_entries(self.coefficients > 0).keys

    def to_incidence_matrix(self, node_count: int) -> sp.csr_array:
        """Return the binary incidence matrix [hyperedges, node_count]."""
        sets = self.to_undirected()
        return sp.csr_array((np.ones(len(sets.nodes), np.float32), sets.nodes, sets.offsets), (len(self), node_count))

    def compute_degrees(self, node_count: int) -> Ints:
        """Return the number of hyperedges that contain each node."""
        return np.bincount(self.to_undirected().nodes, minlength=node_count)


class HyperedgeIndex:
    """Looks up hyperedge rows by node set hash."""

    def __init__(self, keys: Keys) -> None:
        self._keys, self._rows = np.unique(keys, return_index=True)

    def find_rows(self, keys: Keys) -> Ints:
        """Return the first row with each of `keys`, or -1 if there is none."""
        return _find_rows(self._keys, self._rows, keys)


@kernel
def find_sorted_index(sorted_values: Ints, key: int | np.uint64, start: int, stop: int) -> int:
    """Return the index of `key` within `sorted_values[start:stop]`, or -1, by branchless binary search."""
    low, length = start, stop - start
    while length > 1:
        half = length >> 1
        low += half * (sorted_values[low + half] <= key)
        length -= half
    return low if length and sorted_values[low] == key else -1


@kernel
def _find_rows(sorted_keys: Keys, rows: Ints, keys: Keys) -> Ints:
    result = np.full(len(keys), -1)
    for index, key in enumerate(keys):
        position = find_sorted_index(sorted_keys, key, 0, len(sorted_keys))
        if position >= 0:
            result[index] = rows[position]
    return result


@kernel
def hash_integer(value: int) -> np.uint64:
    """Apply the SplitMix64 finaliser. The key of a node set is the sum of its nodes' hashes."""
    x = np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@kernel
def hash_rows(offsets: Ints, nodes: Ints) -> Keys:
    """Return the order-independent hash of each row's nodes."""
    keys = np.zeros(len(offsets) - 1, np.uint64)
    for row in range(len(keys)):
        for entry in range(offsets[row], offsets[row + 1]):
            keys[row] += hash_integer(nodes[entry])
    return keys


@kernel
def _sort_rows(offsets: Ints, nodes: Ints, coefficients: Floats) -> tuple[Ints, Ints, Floats]:
    new_offsets, new_nodes, new_coefficients = np.zeros_like(offsets), np.empty_like(nodes), np.empty_like(coefficients)
    codes = np.empty(len(nodes), np.int64)  # packs node, side and index in the row into one sort key
    end = 0
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        for entry in range(start, stop):
            code = (np.int64(nodes[entry]) * 2 + (coefficients[entry] > 0)) << 31 | (entry - start)
            position = entry
            while (
                stop - start <= 32 and position > start and codes[position - 1] > code
            ):  # insertion sort allocates nothing
                codes[position] = codes[position - 1]
                position -= 1
            codes[position] = code
        if stop - start > 32:
            codes[start:stop].sort()
        for position in range(start, stop):
            entry = start + (codes[position] & 0x7FFFFFFF)
            if position > start and codes[position] >> 31 == codes[position - 1] >> 31:
                new_coefficients[end - 1] += coefficients[entry]
            else:
                new_nodes[end], new_coefficients[end] = nodes[entry], coefficients[entry]
                end += 1
        new_offsets[row + 1] = end
    return new_offsets, new_nodes[:end], new_coefficients[:end]
