"""Converts durations and dates to the unit of a hypergraph's times, and formats times for display."""

import re
from datetime import UTC, datetime, timedelta

from models.core.errors import UntrainableError
from models.core.hypergraph import SECONDS_PER_UNIT, TimeUnit

_DAY = 86_400
_SECONDS_PER_DURATION_UNIT = {
    "second": 1,
    "minute": 60,
    "hour": 3_600,
    "day": _DAY,
    "week": 7 * _DAY,
    "month": 365.25 / 12 * _DAY,
    "year": 365.25 * _DAY,
}
_NUMBER_PATTERN = re.compile(r"\s*-?[0-9]{1,20}(\.[0-9]+)?\s*")
_DURATION_PATTERN = re.compile(
    rf"\s*([0-9]{{1,12}}(?:\.[0-9]{{1,12}})?)\s*({'|'.join(_SECONDS_PER_DURATION_UNIT)})s?\s*", re.IGNORECASE
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DATE_RANGE = -6e10, 2.5e11  # seconds since 1970, within the years that `datetime` supports


def convert_horizon(horizon: float | str, unit: TimeUnit | None) -> float:
    """Return `horizon`, a number or a duration such as "90 days", as a positive number of `unit`."""
    if not isinstance(horizon, str) or _NUMBER_PATTERN.fullmatch(horizon):
        length = float(horizon)
    elif not (match := _DURATION_PATTERN.fullmatch(horizon)):
        raise UntrainableError(
            f'horizon: expected a number, or a duration such as "90 days", but got {horizon[:80]!r}. '
            f"The units are {', '.join(_SECONDS_PER_DURATION_UNIT)}.",
            path="horizon",
        )
    elif unit is None:
        raise UntrainableError(
            f"horizon: {horizon!r} has a unit, but the unit of the hypergraph's times is unknown. "
            "Pass a number on the scale of the times, or upload the data again with `time_unit`.",
            code="unknown_time_unit",
            path="horizon",
        )
    else:
        length = float(match[1]) * _SECONDS_PER_DURATION_UNIT[match[2].lower()] / SECONDS_PER_UNIT[unit]
    if length <= 0:
        raise UntrainableError(f"horizon: must be greater than 0, but is {horizon!r}.", path="horizon")
    return length


def convert_cut_off(cut_off: float | str, unit: TimeUnit | None) -> float:
    """Return `cut_off`, a number or an ISO date, on the scale of times in `unit`. A date without a zone is in UTC."""
    if not isinstance(cut_off, str) or _NUMBER_PATTERN.fullmatch(cut_off):
        return float(cut_off)
    try:
        parsed = datetime.fromisoformat(cut_off.strip())
    except ValueError:
        raise UntrainableError(
            f'cut_off: expected a number, or a date such as "2021-03-01", but got {cut_off[:80]!r}.', path="cut_off"
        ) from None
    if unit is None or not unit.startswith("unix_"):
        raise UntrainableError(
            f"cut_off: {cut_off!r} is a date, but the hypergraph's times are not dates. "
            "Pass a number on the scale of the times, or upload the data again with `time_unit`.",
            code="unknown_time_unit",
            path="cut_off",
        )
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp() / SECONDS_PER_UNIT[unit]


def format_period(start: float, end: float, unit: TimeUnit | None) -> str:
    """Return "from START to END": as UTC dates if `unit` counts from 1970, otherwise as numbers with the duration."""
    if unit is not None and unit.startswith("unix_"):
        first, last = start * SECONDS_PER_UNIT[unit], end * SECONDS_PER_UNIT[unit]
        if _DATE_RANGE[0] < first and last < _DATE_RANGE[1]:
            pattern = "%Y-%m-%d" if last - first >= 7 * _DAY else "%Y-%m-%d %H:%M:%S UTC"
            return f"from {_EPOCH + timedelta(seconds=first):{pattern}} to {_EPOCH + timedelta(seconds=last):{pattern}}"
    duration = "" if unit is None else f" ({format_duration(end - start, unit)})"
    return f"from time {start:.15g} to {end:.15g}{duration}"


def format_duration(length: float, unit: TimeUnit | None) -> str:
    """Return `length` in seconds, minutes, hours, days or years, or as a plain number if `unit` is None."""
    if unit is None:
        return f"{length:,.12g}"
    seconds = length * SECONDS_PER_UNIT[unit]
    names = (name for name in ("year", "day", "hour", "minute") if seconds >= _SECONDS_PER_DURATION_UNIT[name])
    name = next(names, "second")
    count = f"{seconds / _SECONDS_PER_DURATION_UNIT[name]:.3g}"
    return f"{count} {name}{'s' * (count != '1')}"
