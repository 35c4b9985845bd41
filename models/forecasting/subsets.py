"""Enforces that a group is at most as likely to co-occur as any of its subsets."""

from collections.abc import Callable

import numpy as np

from models.core.arrays import Floats, Ints
from models.core.hyperedges import Hyperedges
from models.learning.pairs import select_spaced_pairs

MAX_EXHAUSTIVE_SIZE = 8  # a group of this size has 247 subsets of two or more nodes
_MAX_PAIRS = 500  # of a larger group

ScoreSets = Callable[[Hyperedges], Floats]


def minimise_over_subsets(sets: Hyperedges, score_sets: ScoreSets) -> Floats:
    """Return for each of the sorted, undirected `sets` the minimum of `score_sets` over its subsets of size ≥ 2.

    The search is exhaustive up to `MAX_EXHAUSTIVE_SIZE` nodes. Of a larger set's subsets, only pairs are scored. No
    result depends on the other `sets`.
    """
    minima, is_large = score_sets(sets), sets.sizes > MAX_EXHAUSTIVE_SIZE
    for size in np.unique(sets.sizes[(sets.sizes > 2) & ~is_large]).tolist():
        rows = np.flatnonzero(sets.sizes == size)
        groups = sets.select_rows(rows).nodes.reshape(-1, size)
        minima[rows] = np.minimum(minima[rows], _minimise_over_proper_subsets(groups, score_sets))
    if is_large.any():
        pairs, pair_rows = select_spaced_pairs(sets.select_rows(is_large), _MAX_PAIRS)
        pairs, indices = _deduplicate_rows(pairs)
        np.minimum.at(minima, np.flatnonzero(is_large)[pair_rows], score_sets(Hyperedges.from_rows(pairs))[indices])
    return minima


def _minimise_over_proper_subsets(groups: Ints, score_sets: ScoreSets) -> Floats:
    """`groups` is [groups, size] with size ≥ 3. Subsets that several groups share are scored once."""
    count, size = groups.shape
    columns = np.nonzero(~np.eye(size, dtype=bool))[1]  # for each node, all the others
    subsets, indices = _deduplicate_rows(groups[:, columns].reshape(-1, size - 1))
    scores = score_sets(Hyperedges.from_rows(subsets))
    if size > 3:
        scores = np.minimum(scores, _minimise_over_proper_subsets(subsets, score_sets))
    minima: Floats = scores[indices].reshape(count, size).min(axis=1)
    return minima


def _deduplicate_rows(groups: Ints) -> tuple[Ints, Ints]:
    """Return the distinct rows of `groups`, and the index among them of each original row."""
    _, first_rows, indices = np.unique(Hyperedges.from_rows(groups).keys, return_index=True, return_inverse=True)
    return groups[first_rows], indices
