"""Sample links: pairs of nodes that share a hyperedge. Pairs are never enumerated, so hyperedge size is unbounded."""

from typing import NamedTuple

import numpy as np

from models.core.arrays import Bools, Ints, compute_offsets
from models.core.hyperedges import Hyperedges
from models.learning.containment import ContainmentIndex
from models.learning.dataset import Dataset
from models.learning.timeline import filter_entries, get_entry_times, get_membership_mask, has_distinct_times

MAX_PAIRS = 10_000
_OVERSAMPLING_FACTORS = (8, 128)  # the second round runs only if the first yields too few pairs
_OVERSIZED_FACTOR = 5  # times the median size


class PairSplit(NamedTuple):
    """`positives` and `negatives` are equally many sorted pairs whose nodes both have a membership in `training`.

    Both are empty if no link is held out, or if every pair of nodes shares a hyperedge.
    """

    training: Dataset
    positives: Hyperedges  # co-occur in the full data but not in `training`
    negatives: Hyperedges  # never co-occur in the full data


class LinkSampler:
    """Samples links and non-links of `edges`. Pairs are arrays [pairs, 2] with the lower node index first."""

    def __init__(self, edges: Hyperedges, node_count: int) -> None:
        self._sets = deduplicate_sets(edges)
        self._index = ContainmentIndex(self._sets, node_count)
        self.active_mask: Bools = self._index.degrees > 0
        self._pair_offsets = compute_pair_offsets(self._sets)

    def contains(self, pairs: Ints) -> Bools:
        return self._index.contains(Hyperedges.from_rows(pairs))

    def sample_links(self, count: int, rng: np.random.Generator, absent_from: LinkSampler | None = None) -> Ints:
        """Uniformly sample up to `count` distinct links. If `absent_from` is given, keep only links that it lacks."""
        total = int(self._pair_offsets[-1])
        for oversampling in _OVERSAMPLING_FACTORS:
            pairs, rows = unrank_pairs(
                self._sets, self._pair_offsets, rng.choice(total, min(total, oversampling * count), False)
            )
            first_rows = self._index.find_first_slots(Hyperedges.from_rows(pairs))
            pairs = pairs[first_rows == rows]  # count a link once, however many hyperedges contain it
            if absent_from is not None:
                pairs = pairs[absent_from.active_mask[pairs].all(axis=1) & ~absent_from.contains(pairs)]
            if len(pairs) >= count or oversampling * count >= total:
                break
        return pairs[:count]

    def sample_non_links(self, count: int, rng: np.random.Generator, node_mask: Bools) -> Ints:
        """Sample up to `count` distinct unlinked pairs of the nodes in `node_mask`."""
        all_nodes = Hyperedges.from_rows(np.flatnonzero(node_mask)[None])
        offsets = compute_pair_offsets(all_nodes)
        total = int(offsets[-1])
        for oversampling in (2, *_OVERSAMPLING_FACTORS):
            pairs, _ = unrank_pairs(all_nodes, offsets, rng.choice(total, min(total, oversampling * count), False))
            pairs = pairs[~self.contains(pairs)]
            if len(pairs) >= count or oversampling * count >= total:
                break
        return pairs[:count]


def split_pairs(
    data: Dataset, fraction: float, rng: np.random.Generator, max_count: int = MAX_PAIRS, cut_off: float | None = None
) -> PairSplit:
    """Hold out `fraction` of the memberships (the latest, if there are times), or those after `cut_off` if given."""
    data = drop_oversized_edges(data)
    if cut_off is None:
        training = hold_out_memberships(data, fraction, rng)
    else:
        training = filter_entries(data, get_entry_times(data) <= cut_off)
    training_links, all_links = (
        LinkSampler(training.observed, data.node_count),
        LinkSampler(data.observed, data.node_count),
    )
    positives = all_links.sample_links(max_count, rng, absent_from=training_links)
    negatives = all_links.sample_non_links(len(positives), rng, training_links.active_mask)
    return PairSplit(training, Hyperedges.from_rows(positives[: len(negatives)]), Hyperedges.from_rows(negatives))


def sample_labelled_pairs(data: Dataset, max_count: int, rng: np.random.Generator) -> tuple[Hyperedges, Hyperedges]:
    """Return up to `max_count` observed links and as many non-links: the training examples of the HNE paper."""
    links = LinkSampler(drop_oversized_edges(data).observed, data.node_count)
    positives = links.sample_links(max_count, rng)
    negatives = links.sample_non_links(len(positives), rng, np.arange(data.node_count) < data.own_node_count)
    return Hyperedges.from_rows(positives), Hyperedges.from_rows(negatives)


def compute_pair_offsets(sets: Hyperedges) -> Ints:
    """Return offsets that index all within-set pairs: those of set `i` are `offsets[i]:offsets[i + 1]`."""
    return compute_offsets(sets.sizes * (sets.sizes - 1) // 2)


def unrank_pairs(sets: Hyperedges, offsets: Ints, pair_indices: Ints) -> tuple[Ints, Ints]:
    """Return the node pairs at `pair_indices`, and the row of `sets` that each belongs to."""
    rows = np.searchsorted(offsets, pair_indices, side="right") - 1
    local_indices = pair_indices - offsets[rows]
    second = ((1 + np.sqrt(1 + 8 * local_indices)) // 2).astype(np.int64)
    first = local_indices - second * (second - 1) // 2
    return sets.nodes[sets.offsets[rows, None] + np.column_stack([first, second])], rows


def select_spaced_pairs(sets: Hyperedges, max_count: int) -> tuple[Ints, Ints]:
    """Return up to `max_count` evenly spaced pairs per set, and the row of `sets` that each belongs to."""
    offsets = compute_pair_offsets(sets)
    totals = np.diff(offsets)
    counts = np.minimum(totals, max_count)
    rows = np.repeat(np.arange(len(sets)), counts)
    local_indices = np.arange(len(rows)) - compute_offsets(counts)[rows]
    return unrank_pairs(sets, offsets, offsets[rows] + local_indices * totals[rows] // counts[rows])


def deduplicate_sets(edges: Hyperedges) -> Hyperedges:
    """Return the distinct undirected sets of `edges`, in order of first appearance."""
    return edges.to_undirected().select_rows(np.sort(np.unique(edges.keys, return_index=True)[1]))


def drop_oversized_edges(data: Dataset) -> Dataset:
    """Drop hyperedges that contain most nodes and far exceed the median size, such as an email to all users.

    They are uninformative about co-occurrence, and would leave almost no unlinked pair to predict.
    """
    sets = data.observed.to_undirected()
    oversized = sets.sizes > np.count_nonzero(sets.compute_degrees(data.node_count)) / 2
    if oversized.any():
        oversized &= sets.sizes > _OVERSIZED_FACTOR * np.median(deduplicate_sets(sets).sizes)
    return filter_entries(data, ~oversized[data.observed.entry_rows]) if oversized.any() else data


def hold_out_memberships(data: Dataset, fraction: float, rng: np.random.Generator) -> Dataset:
    """Remove `fraction` of the distinct memberships from every duplicate of their hyperedge, so that links are lost.

    If there are times, return the data as of the time when the remaining memberships had appeared.
    """
    observed, sets = data.observed, data.observed.to_undirected()
    _, first_rows, set_indices = np.unique(sets.keys, return_index=True, return_inverse=True)
    offsets = compute_offsets(sets.sizes[first_rows])
    local_indices = np.cumsum(get_membership_mask(data)) - 1 - sets.offsets[observed.entry_rows]
    membership_indices = offsets[set_indices[observed.entry_rows]] + local_indices  # each entry's distinct membership
    membership_count = int(offsets[-1])
    keep_count = membership_count - round(fraction * membership_count)
    times = get_entry_times(data)
    if not has_distinct_times(times):
        return filter_entries(data, rng.permutation(membership_count)[membership_indices] < keep_count)
    tie_breakers = rng.permutation(len(first_rows))[set_indices[observed.entry_rows]]
    order = np.lexsort((tie_breakers, times))
    appearances = np.sort(np.unique(membership_indices[order], return_index=True)[1])
    cut_off_entry = order[appearances[min(keep_count, membership_count - 1)]]
    return filter_entries(
        data,
        (times < times[cut_off_entry])
        | ((times == times[cut_off_entry]) & (tie_breakers < tie_breakers[cut_off_entry])),
    )
