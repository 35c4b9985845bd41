"""Finds out whether a candidate is a stored hyperedge, and in which direction."""

from functools import cached_property

import numpy as np

from models.core.arrays import Bools, Ints
from models.core.hyperedges import HyperedgeIndex, Hyperedges, Keys, hash_rows

_PRECISION = 1e5  # of the log of a ratio of coefficients


class StoredEdgeIndex:
    """A membership index of the stored hyperedges.

    An undirected set is stored if a hyperedge has the same nodes. A reaction must also match its sides, and its
    coefficients up to a common factor. Coefficients that are all 1 may have been omitted, so they match any.
    """

    def __init__(self, edges: Hyperedges) -> None:
        self._edges = edges
        self._sets = HyperedgeIndex(edges.keys)

    def contains_edges(self, candidates: Hyperedges) -> Bools:
        rows = self._sets.find_rows(candidates.keys)
        is_stored = rows >= 0
        if candidates.coefficients.any() and is_stored.any():
            is_directed = is_stored & candidates.directed & self._edges.directed[rows]
            reactions = candidates.select_rows(is_directed)
            forwards, backwards = self.rank_directions(reactions) >= 0
            is_stored[is_directed] = forwards | (backwards & reactions.reversible)
        return is_stored

    def replace_stored_sets(self, candidates: Hyperedges) -> Hyperedges:
        """Replace each undirected candidate by the stored two-sided reaction on its nodes, if there is one."""
        rows = self._sets.find_rows(candidates.keys)
        is_replaced = (rows >= 0) & ~candidates.directed & self._edges.two_sided[rows]
        replacements = self._edges.select_rows(rows[is_replaced]).to_sorted()
        return replace_rows(candidates, np.flatnonzero(is_replaced), replacements)

    def rank_directions(self, reactions: Hyperedges) -> Ints:
        """Return [2, reactions] for running as written and in reverse: -1 if no stored reaction allows it.

        If both are allowed, the direction in which the reaction is stored has the lower rank.
        """
        by_sides, by_coefficients = (
            [self._reactions[use_coefficients].find_rows(keys) for keys in _hash_reactions(reactions, use_coefficients)]
            for use_coefficients in (False, True)
        )
        return np.where(reactions.count_entries(abs(reactions.coefficients) != 1) > 0, by_coefficients, by_sides)

    @cached_property
    def _reactions(self) -> dict[bool, HyperedgeIndex]:
        reactions = self._edges.select_rows(self._edges.directed).to_sorted()
        indexes = {}
        for use_coefficients in (False, True):
            forwards, backwards = _hash_reactions(reactions, use_coefficients)
            indexes[use_coefficients] = HyperedgeIndex(np.concatenate([forwards, backwards[reactions.reversible]]))
        return indexes


def replace_rows(edges: Hyperedges, rows: Ints, replacements: Hyperedges) -> Hyperedges:
    """Return a copy of `edges` in which hyperedge `rows[i]` is `replacements[i]`."""
    order = np.arange(len(edges))
    order[rows] = len(edges) + np.arange(len(rows))
    return Hyperedges.concatenate([edges, replacements]).select_rows(order)


def _hash_reactions(reactions: Hyperedges, use_coefficients: bool) -> tuple[Keys, Keys]:
    """Return forward and reverse keys: the set key ± the sum of each node's key times a signed odd integer."""
    starts = reactions.offsets[:-1]
    factors = np.sign(reactions.coefficients).astype(np.int64)
    if use_coefficients:
        logs = np.log(abs(reactions.coefficients))
        logs -= np.minimum.reduceat(logs, starts)[reactions.entry_rows]
        factors *= 1 + 2 * np.round(_PRECISION * logs).astype(np.int64)
    node_keys = hash_rows(np.arange(len(factors) + 1), reactions.nodes)
    sides = np.add.reduceat(node_keys * factors.astype(np.uint64), starts)
    return reactions.keys + 2 * sides, reactions.keys - 2 * sides
