"""Membership start times, and filtering a dataset by entry."""

from dataclasses import replace

import numpy as np

from models.core.arrays import Bools, Floats
from models.learning.dataset import Dataset


def get_entry_times(data: Dataset) -> Floats:
    """Return per entry of `data.observed` the membership's time, else its hyperedge's time, else -inf."""
    times = np.full(len(data.observed.nodes), np.nan) if data.times is None else data.times[data.observed.entry_rows]
    if data.membership_times is not None:
        times = np.where(np.isnan(data.membership_times), times, data.membership_times)
    return np.where(np.isnan(times), -np.inf, times)


def has_distinct_times(times: Floats) -> bool:
    """Return whether `times` has at least two distinct finite values."""
    known = times[np.isfinite(times)]
    return bool(len(known) and known.min() < known.max())


def filter_entries(data: Dataset, keep_mask: Bools) -> Dataset:
    """Return `data` with only the entries of `observed` in `keep_mask`. Empty hyperedges are dropped."""
    remaining = data.observed.filter_entries(keep_mask)
    rows = remaining.sizes > 0
    return replace(
        data,
        observed=remaining.select_rows(rows),
        times=None if data.times is None else data.times[rows],
        membership_times=None if data.membership_times is None else data.membership_times[keep_mask],
    )


def get_membership_mask(data: Dataset) -> Bools:
    """Return a mask of one entry of `data.observed` per membership. A node on both sides has two entries."""
    observed = data.observed
    is_first: Bools = (np.diff(observed.nodes, prepend=-1) != 0) | (np.diff(observed.entry_rows, prepend=-1) != 0)
    return is_first
