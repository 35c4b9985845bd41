"""Temporal splits, and validation that the data supports the targets `pairs` and `future`."""

from typing import NamedTuple

import numpy as np

from models.core.arrays import Bools, Floats
from models.core.errors import UntrainableError
from models.core.hyperedges import Hyperedges
from models.learning.containment import ContainmentIndex
from models.learning.dataset import Dataset
from models.learning.pairs import LinkSampler, deduplicate_sets, drop_oversized_edges
from models.learning.settings import TrainingSettings
from models.learning.time_units import format_duration, format_period
from models.learning.timeline import filter_entries, get_entry_times, get_membership_mask, has_distinct_times

_DEFAULT_HORIZON_FRACTION = 0.25  # of the time span
_MIN_HISTORY_FRACTION = 0.5  # of the dated memberships, before the latest period
_MIN_PERIOD_FRACTION, _MAX_PERIOD_FRACTION = 0.03, 0.2  # of the dated memberships, per training period
_MIN_STRIDE = 0.05
_IN_PERIOD_SLOT = 1  # a membership that began before the period has slot 0


class Period(NamedTuple):
    """The times after `start`, up to and including `end`."""

    start: float
    end: float

    @property
    def length(self) -> float:
        return self.end - self.start


class PeriodCooccurrences:
    """The sets that co-occur in a period. A set co-occurs when the last of its nodes joins a hyperedge that contains
    it.
    """

    def __init__(self, data: Dataset, period: Period) -> None:
        times = get_entry_times(data)
        in_period = (times > period.start) & (times <= period.end)
        keep_mask = (
            (data.observed.count_entries(in_period) > 0)[data.observed.entry_rows]
            & (times <= period.end)
            & get_membership_mask(data)
        )
        sets, slots = filter_entries(data, keep_mask).observed, in_period[keep_mask].astype(np.int64)
        if data.membership_times is None:
            sets = deduplicate_sets(sets)
            slots = np.full(len(sets.nodes), _IN_PERIOD_SLOT)
        self._index = ContainmentIndex(sets, data.node_count, slots)

    def contains(self, sets: Hyperedges) -> Bools:
        cooccurs: Bools = self._index.sum_slot_weights(sets, np.ones((2, 1)))[1] == _IN_PERIOD_SLOT
        return cooccurs


class Timeline:
    """The membership times of a dataset that has at least two distinct times."""

    def __init__(self, data: Dataset) -> None:
        self._data, self._entry_times = data, get_entry_times(data)
        self._times: Floats = np.sort(self._entry_times[np.isfinite(self._entry_times)])
        self.unique_times: Floats = np.unique(self._times)
        self.span = Period(float(self.unique_times[0]), float(self.unique_times[-1]))

    def resolve_horizon(self, requested: float | None) -> float:
        return requested or _DEFAULT_HORIZON_FRACTION * self.span.length

    def get_snapshot(self, time: float) -> Dataset:
        """Return the dataset with only the memberships that began at or before `time`."""
        return filter_entries(self._data, self._entry_times <= time)

    def get_latest_period(self, horizon: float) -> Period:
        """Return the last `horizon` of the data, shortened if it would contain more than half of the memberships."""
        start = max(
            self.span.end - horizon, min(self._get_quantile(_MIN_HISTORY_FRACTION), float(self.unique_times[-2]))
        )
        return Period(min(start, float(np.nextafter(self.span.end, -np.inf))), self.span.end)

    def count_memberships(self, period: Period) -> int:
        return int(np.diff(np.searchsorted(self._times, period, side="right"))[0])

    def get_training_periods(self, horizon: float, count: int) -> list[Period]:
        """Return up to `count` overlapping training periods, latest first.

        Each contains about as many memberships as the last `horizon`. Periods of equal duration could be nearly empty:
        they may fall in a night, a holiday or the early life of a growing collection.
        """
        fraction = float(
            np.clip(np.mean(self._times > self.span.end - horizon), _MIN_PERIOD_FRACTION, _MAX_PERIOD_FRACTION)
        )
        ends = 1 - max(fraction / 2, _MIN_STRIDE) * np.arange(count)
        periods = []
        for end in ends:
            end_time = max(self._get_quantile(end), float(self.unique_times[1]))
            previous_time = float(self.unique_times[np.searchsorted(self.unique_times, end_time) - 1])
            periods.append(Period(min(self._get_quantile(end - fraction), previous_time), end_time))
        return list(dict.fromkeys(periods))

    def _get_quantile(self, fraction: float) -> float:
        return float(self._times[round(fraction * (len(self._times) - 1))])


_NEGATIVE_PAIR_SAMPLE_SIZE = 100
_MISSING_TIMES_ADVICE = "Upload the hyperedges with a `time` each, or name a table's `time_column`."


def check_target(data: Dataset, settings: TrainingSettings) -> None:
    """Raise `UntrainableError` if `data` cannot support `settings.target`, `horizon` or `cut_off`."""
    if settings.target == "future":
        _check_times(data, settings, 'Target "future"', 'Without times, use target "hyperedges" or "pairs".')
    elif settings.target == "pairs":
        if settings.cut_off is not None:
            _check_times(data, settings, "`cut_off`", "Or omit `cut_off`.")
        links = LinkSampler(drop_oversized_edges(data).observed, data.node_count)
        if not len(links.sample_non_links(_NEGATIVE_PAIR_SAMPLE_SIZE, np.random.default_rng(0), links.active_mask)):
            raise UntrainableError(
                "Every two nodes, or all but a few, already share a hyperedge, so no new pair is left to predict. "
                'Use target "hyperedges", or with times "future".'
            )


def _check_times(data: Dataset, settings: TrainingSettings, setting_label: str, alternative_advice: str) -> None:
    times = get_entry_times(data)
    if not has_distinct_times(times):
        reason = "all hyperedges have the same time" if np.isfinite(times).any() else "no hyperedge has one"
        raise UntrainableError(
            f"{setting_label} needs times, and {reason}. {_MISSING_TIMES_ADVICE} {alternative_advice}"
        )
    timeline = Timeline(data)
    span = timeline.span
    if settings.horizon is not None:
        median_interval = float(np.median(np.diff(timeline.unique_times)))
        horizon, length, interval = (
            format_duration(value, data.time_unit) for value in (settings.horizon, span.length, median_interval)
        )
        if settings.horizon > span.length:
            raise UntrainableError(
                f"`horizon` is {horizon}, but the times span only {length}. Set a shorter `horizon`."
            )
        if settings.horizon < median_interval:
            advice = "Set a longer `horizon`." if data.time_unit is None else 'Add a unit, as in "90 days".'
            raise UntrainableError(
                f"`horizon` is {horizon}, but the median interval between times is {interval}, so such a period "
                f"contains no events. {advice}"
            )
    if settings.cut_off is not None and not timeline.unique_times[1] <= settings.cut_off < span.end:
        raise UntrainableError(
            f"`cut_off` is {settings.cut_off:.15g}. It requires two distinct times at or before it and one after it, "
            f"and the times range {format_period(*span, data.time_unit)}."
        )
