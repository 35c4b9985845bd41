"""Reference hypergraphs, such as other organisms' models, and the table of them that a model stores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from pydantic import BaseModel, Field

from models.chemistry.matching import NodeMatcher, NodeRoles, hash_equations
from models.core.arrays import Arrays, Bools, Floats, Ints, compute_offsets
from models.core.hyperedges import HyperedgeIndex, Hyperedges, Keys
from models.core.hypergraph import Hypergraph
from models.core.threads import raise_if_cancelled
from models.learning.dataset import Dataset, is_learnable

NEAR_COPY_THRESHOLD = 0.9
"""Two hypergraphs are near copies if either contains this fraction of the other's hyperedges."""

_REDUNDANCY_THRESHOLD = 0.95

PRESENT, FORWARDS, BACKWARDS = 1, 2, 4
"""Flags of a hyperedge in a reference. FORWARDS is orientation +1 of `hash_equations`."""

_STORED_FIELDS = ("keys", "set_keys", "set_rows", "undirected", "sizes", "shared")

_MIN_ID_MATCH_FRACTION = 0.98  # if this fraction of a reference's ids match, skip matching by cross-reference


class Reference(NamedTuple):
    name: str
    hypergraph: Hypergraph


@dataclass(frozen=True)
class ReferenceTable:
    """Which references contain each hyperedge, and in which directions. Keys use the dataset's node indices.

    The field names in `_STORED_FIELDS` are keys in stored models.
    """

    names: list[str]
    sizes: Ints  # [references]: count of distinct hyperedges, including those with unmatched nodes
    shared: Ints  # [references]: count of hyperedges shared with the dataset
    flags: sp.csr_array  # int8 [hyperedges, references]
    keys: Keys  # [hyperedges]: from `hash_equations`
    undirected: Bools  # [hyperedges]
    set_keys: Keys  # node-set keys; `set_rows` has the row of the most frequent hyperedge of each
    set_rows: Ints

    def find_near_copies(self, edge_count: int) -> Bools:
        """Return a mask of the references that nearly contain, or are nearly contained in, the dataset.

        `edge_count` is the number of hyperedges in the dataset.
        """
        copies: Bools = (self.shared > 0) & (self.shared >= NEAR_COPY_THRESHOLD * np.minimum(self.sizes, edge_count))
        return copies

    @property
    def redundant(self) -> Bools:
        """Mask of the near copies with almost no hyperedges of their own, which cannot indicate gaps."""
        redundant: Bools = (self.shared > 0) & (self.shared >= _REDUNDANCY_THRESHOLD * self.sizes)
        return redundant

    def to_arrays(self) -> Arrays:
        flags = {"flags": self.flags.data, "holders": self.flags.indices, "offsets": self.flags.indptr}
        return flags | {name: getattr(self, name) for name in _STORED_FIELDS}

    @classmethod
    def from_arrays(cls, arrays: Arrays, names: list[str]) -> Self:
        shape = len(arrays["keys"]), len(names)
        flags = sp.csr_array((arrays["flags"], arrays["holders"], arrays["offsets"]), shape)
        fields: dict[str, Any] = {name: arrays[name] for name in _STORED_FIELDS}
        return cls(names, flags=flags, **fields)

    def find_rows(self, edges: Hyperedges, roles: NodeRoles) -> tuple[Ints, Ints]:
        """Return the row (or -1) and the orientation of each of `edges`.

        If either hyperedge is undirected, node sets are compared.
        """
        keys, orientations = hash_equations(edges, roles)
        rows = self._index.find_rows(keys)
        by_set = np.append(self.set_rows, -1)[self._set_index.find_rows(edges.keys)]
        comparable = ~edges.directed | np.append(self.undirected, False)[by_set]
        return np.where((rows < 0) & comparable, by_set, rows), orientations

    def get_flags(self, rows: Ints) -> sp.csr_array:
        """Return the flags of `rows`, with shape [rows, references]. Row -1 is empty."""
        selected = self.flags[rows[rows >= 0]]
        counts = np.zeros(len(rows), np.int64)
        counts[rows >= 0] = np.diff(selected.indptr)
        return sp.csr_array((selected.data, selected.indices, compute_offsets(counts)), (len(rows), len(self.names)))

    @cached_property
    def _index(self) -> HyperedgeIndex:
        return HyperedgeIndex(self.keys)

    @cached_property
    def _set_index(self) -> HyperedgeIndex:
        return HyperedgeIndex(self.set_keys)


def build_flag_indicator(flags: sp.csr_array, flag: int = PRESENT) -> sp.csr_array:
    """Return a matrix that is 1 where `flags` has `flag` set, and 0 elsewhere."""
    return sp.csr_array(((flags.data & flag > 0).astype(np.float32), flags.indices, flags.indptr), flags.shape)


def find_regular_edges(hypergraph: Hypergraph) -> Bools:
    """Return a mask that excludes exchanges, single-node hyperedges and pseudo-reactions."""
    return is_learnable(hypergraph.internal_edges) & ~hypergraph.pseudo


class _ReferenceEntries(NamedTuple):
    """One reference's distinct hyperedges among the dataset's nodes."""

    keys: Keys
    set_keys: Keys
    flags: Ints
    undirected: Bools


def tabulate_references(
    references: Iterable[Reference], data: Dataset, translations: Mapping[str, int]
) -> ReferenceTable | None:
    """Build the table, reading one reference at a time and keeping 18 bytes per hyperedge.

    `translations` maps the pool's node ids to node indices. Return None if there are no references.
    """
    names, sizes, entries = [], [], []
    matcher = None
    for name, hypergraph in references:
        raise_if_cancelled()
        if matcher is None:
            matcher = NodeMatcher(data.metabolites, data.observed)
            matcher.add_translations(translations)
        node_indices = matcher.match_nodes(hypergraph.nodes, hypergraph.internal_edges, _MIN_ID_MATCH_FRACTION).indices
        reference_entries, unmatched_count = _extract_entries(hypergraph, node_indices, data.roles)
        names.append(name)
        sizes.append(len(reference_entries.keys) + unmatched_count)
        entries.append(reference_entries)
    return _build_table(names, sizes, entries, data) if names else None


def tabulate_pool_references(
    names: list[str], sizes: Ints, flags: Ints, entries: Hyperedges, data: Dataset
) -> ReferenceTable:
    """Build the table of references that are subsets of one pool, without matching each of them.

    Args:
        names: The references' names.
        sizes: Their hyperedge counts.
        flags: [entries, references], with FORWARDS meaning an entry's written direction.
        entries: The pool's entries, with the node indices of `data` and -1 for other nodes.
        data: The dataset.
    """
    is_matched = entries.count_entries(entries.nodes < 0) == 0
    edges, flags = entries.select_rows(is_matched), flags[is_matched]
    keys, orientations = hash_equations(edges, data.roles)
    swapped = flags & PRESENT | (flags & FORWARDS) << 1 | (flags & BACKWARDS) >> 1
    flags = np.where(orientations[:, None] > 0, flags, swapped)
    columns = [
        _merge_duplicates(_ReferenceEntries(keys[rows], edges.keys[rows], column[rows], ~edges.directed[rows]))
        for column in flags.T
        for rows in [np.flatnonzero(column)]
    ]
    duplicate_counts = np.count_nonzero(flags, axis=0) - [len(column.keys) for column in columns]
    return _build_table(names, (sizes - duplicate_counts).tolist(), columns, data)


def _build_table(names: list[str], sizes: list[int], entries: list[_ReferenceEntries], data: Dataset) -> ReferenceTable:
    reference_indices = np.repeat(
        np.arange(len(names), dtype=np.int32), [len(reference_entries.keys) for reference_entries in entries]
    )
    joined = _ReferenceEntries(*map(np.concatenate, zip(*entries, strict=True)))
    keys, first_indices, rows, counts = np.unique(
        joined.keys, return_index=True, return_inverse=True, return_counts=True
    )
    flags = sp.csr_array((joined.flags, (rows.astype(np.int32), reference_indices)), (len(keys), len(names)))
    by_frequency = np.argsort(-counts[rows], kind="stable")
    set_keys, set_indices = np.unique(joined.set_keys[by_frequency], return_index=True)
    set_rows = rows[by_frequency[set_indices]].astype(np.int32)
    table = ReferenceTable(
        names,
        np.array(sizes),
        np.zeros(len(names), int),
        flags,
        keys,
        joined.undirected[first_indices],
        set_keys,
        set_rows,
    )
    stored = np.unique(table.find_rows(data.edges, data.roles)[0])
    return replace(table, shared=np.bincount(table.get_flags(stored).indices, minlength=len(names)))


def _extract_entries(hypergraph: Hypergraph, node_indices: Ints, roles: NodeRoles) -> tuple[_ReferenceEntries, int]:
    """Return the reference's entries, and the count of distinct hyperedges dropped for an unmatched node."""
    is_regular, inner = find_regular_edges(hypergraph), hypergraph.internal_edges
    matched = inner.count_entries(node_indices[inner.nodes] < 0) == 0
    edges = inner.select_rows(is_regular & matched)
    edges = replace(edges, nodes=node_indices[edges.nodes].astype(np.int32))
    keys, orientations = hash_equations(edges, roles)
    flags = np.full(len(edges), PRESENT, np.int8)
    has_direction = is_regular & inner.directed & ~hypergraph.blocked
    if not inner.reversible[has_direction].all():  # if all reactions are reversible, directions are uncurated
        direction_flags = np.where(
            edges.reversible, FORWARDS | BACKWARDS, np.where(orientations > 0, FORWARDS, BACKWARDS)
        )
        flags |= (direction_flags * has_direction[is_regular & matched]).astype(np.int8)
    entries = _merge_duplicates(_ReferenceEntries(keys, edges.keys, flags, ~edges.directed))
    return entries, len(np.unique(inner.keys[is_regular & ~matched]))


def _merge_duplicates(entries: _ReferenceEntries) -> _ReferenceEntries:
    keys, first_indices, groups = np.unique(entries.keys, return_index=True, return_inverse=True)
    merged = np.zeros(len(keys), np.int8)
    np.bitwise_or.at(merged, groups, entries.flags)
    return _ReferenceEntries(keys, entries.set_keys[first_indices], merged, entries.undirected[first_indices])


_MAX_LISTED, _MAX_SUMMARY_NAMES = 50, 3


class ReferenceUsage(BaseModel):
    name: str
    hyperedges: int
    shared: int = Field(description="How many of the hypergraph's hyperedges it has.")
    weight: float = Field(description="By its similarity to the hypergraph. The weights sum to one.")
    near_copy: bool = Field(description="It is left out of the evaluation and the calibration.")


class ReferenceReport(BaseModel):
    summary: str
    count: int = Field(default=0, description="How many the model learned from.")
    closest: list[ReferenceUsage] = Field(default=[], description="Up to 50: near copies, then the most similar.")

    @classmethod
    def from_table(cls, table: ReferenceTable, weights: Floats, edge_count: int) -> Self:
        """Build the report for a hypergraph with `edge_count` distinct hyperedges."""
        copies = table.find_near_copies(edge_count)
        closest = [
            ReferenceUsage(
                name=table.names[row],
                hyperedges=int(table.sizes[row]),
                shared=int(table.shared[row]),
                weight=round(float(weights[row]), 4),
                near_copy=bool(copies[row]),
            )
            for row in np.lexsort((-weights, ~copies))[:_MAX_LISTED]
        ]
        return cls(summary=_format_summary(table, weights, edge_count), count=len(weights), closest=closest)


def _format_summary(table: ReferenceTable, weights: Floats, edge_count: int) -> str:
    reference_count = len(weights)
    text = f"The model learned from {reference_count:,} reference{'s' * (reference_count > 1)}."
    if not table.shared.any():
        return f"{text} None has any of the hypergraph's hyperedges: check that they use the same ids."
    if weights.any():
        best = int(weights.argmax())
        text += (
            f" The most similar, {table.names[best]}, has {table.shared[best] / edge_count:.0%} of the hypergraph's "
            f"hyperedges."
        )
    if copies := [table.names[row] for row in np.flatnonzero(table.find_near_copies(edge_count))]:
        suffix = f" and {len(copies) - _MAX_SUMMARY_NAMES:,} more" * (len(copies) > _MAX_SUMMARY_NAMES)
        text += f" Left out of the evaluation as near copies: {', '.join(copies[:_MAX_SUMMARY_NAMES])}{suffix}."
    return text
