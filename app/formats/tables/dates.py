"""Parse dates in common human and spreadsheet formats. The day-month order is inferred once per column."""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from dateutil import parser

from app.formats.ambiguity import build_ambiguity_error
from app.formats.decoding.json_values import parse_time
from app.formats.messages import quote_value
from models.core.errors import InvalidInputError

DATE_PATTERN = re.compile(
    r"[0-9]{1,4}([/.-])(?:[0-9]{1,2}|[A-Z][a-z]{2})\1[0-9]{2,4}(?:[T ,].*)?|[0-9]{1,2}:[0-9]{2}\b.*"
    r"|(?:[0-9]{1,2} )?(?:Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec)[a-z]*+\.?"
    r"(?: [0-9]{1,2},?)? [0-9]{4}\b(?: [0-9].*)?"
)
_NUMERIC_DAY = re.compile(r"(?<![0-9:./-])([0-9]{1,2})([/.-])([0-9]{1,2})\2(?:[0-9]{4}|[0-9]{2})(?![0-9])")
CLOCK_PATTERN = re.compile(r"[0-9]{1,2}:[0-9]{2}[0-9:.]* ?[A-Za-z. ]*(?:[+-][0-9:]+)?")
_DATE_AND_CLOCK = re.compile(r"(.*?)(?:[,T ]+([0-9]{1,2}:[0-9]{2}.*?)( [0-9]{4})?)?", re.DOTALL)  # the year may be last
# dateutil inverts the sign in `GMT+1`, as POSIX does. JavaScript appends the zone's name in parentheses.
_OFFSET_LABEL = re.compile(r"(?:GMT|UTC) ?(?=[+-][0-9])|(?<=[+-][0-9]{4}) \(.*\)")
_ZONES_BY_OFFSET = {
    -10: "HST", -9: "AKST", -8: "PST AKDT", -7: "MST PDT", -6: "CST MDT", -5: "EST CDT", -4: "EDT", -3: "BRT",
    0: "UT WET", 1: "CET MEZ BST WEST", 2: "CEST MESZ EET SAST", 3: "EEST MSK", 8: "HKT SGT AWST", 9: "JST KST",
    10: "AEST", 11: "AEDT", 12: "NZST", 13: "NZDT",
}  # fmt: skip
_OFFSETS_BY_ZONE = {zone: hours * 3600 for hours, zones in _ZONES_BY_OFFSET.items() for zone in zones.split()}
_COMPACT_DAY = re.compile(r"(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])")
_SERIAL_DAY = re.compile(r"[34][0-9]{4}(?:\.[0-9]+)?")  # an unformatted spreadsheet date between 1982 and 2036
_SERIAL_EPOCH = 25_569  # 1970-01-01
_YEAR_FIRST = re.compile(r"[0-9]{4}")
_DEFAULT_DATE = datetime(4, 1, 1)  # supplies missing fields; its year is a sentinel
_EPOCH = datetime(1970, 1, 1)
_MAX_LENGTH = 100
_MAX_FUTURE_YEARS = 10


class ParsedTimes(NamedTuple):
    times: dict[str, float]  # of each parsable cell
    has_dates: bool  # the times are Unix timestamps
    day_first: bool | None  # None if no date shows or needs the order


class _ParserInfo(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Expand a two-digit `year` into the past, or at most `_MAX_FUTURE_YEARS` into the future."""
        latest_year = datetime.now(UTC).year + _MAX_FUTURE_YEARS
        return year if century_specified or year > 99 else latest_year - (latest_year - year) % 100


_PARSER = parser.parser(_ParserInfo())


def parse_dates(cells: Collection[str], day_first: bool | None, column: str) -> ParsedTimes:
    if cells and all(map(_COMPACT_DAY.fullmatch, cells)):
        iso_times = {cell: time for cell in cells if (time := parse_time(f"{cell[:4]}-{cell[4:6]}-{cell[6:]}"))}
    elif "date" in column.lower() and cells and all(map(_SERIAL_DAY.fullmatch, cells)):
        iso_times = {cell: (round((float(cell) - _SERIAL_EPOCH) * 86_400), True) for cell in cells}
    else:
        iso_times = {cell: time for cell in cells if (time := parse_time(cell))}
    times = {cell: time for cell, (time, _) in iso_times.items()}
    unparsed_cells = (cell for cell in cells if cell not in iso_times and len(cell) <= _MAX_LENGTH)
    parts = {cell: _split_date_and_clock(cell) for cell in unparsed_cells}
    day_texts = dict.fromkeys(day for day, _ in parts.values())
    day_first = _resolve_day_first(day_texts, day_first, column)
    # A million timestamps have few distinct days and times of day, so parse each of those once.
    days = {day: _parse_day(day, day_first is not False) for day in day_texts}
    parse_time_of_day = cache(_parse_time_of_day)
    for cell, (day, time_of_day) in parts.items():
        if (midnight := days[day]) is not None and (seconds := parse_time_of_day(time_of_day)) is not None:
            times[cell] = midnight + seconds
    has_dates = len(times) > len(iso_times) or any(is_date for _, is_date in iso_times.values())
    if has_dates:  # among dates, 2021 is a year and other numbers are not times
        for cell in (cell for cell, (_, is_date) in iso_times.items() if not is_date):
            del times[cell]
            if year := parse_time(f"{cell}-01-01"):
                times[cell] = year[0]
    return ParsedTimes(times, has_dates, day_first)


def _split_date_and_clock(cell: str) -> tuple[str, str]:
    match = _DATE_AND_CLOCK.fullmatch(cell)
    return (match[1] + (match[3] or ""), match[2] or "") if match else (cell, "")


def _resolve_day_first(days: Collection[str], option: bool | None, column: str) -> bool | None:
    """Return the order that `days` show, or else `option`. Raise if the order matters and is unknown."""
    matches = [match for day in days if (match := _NUMERIC_DAY.search(day))]
    day_first = next((match[0] for match in matches if int(match[1]) > 12 >= int(match[3])), None)
    month_first = next((match[0] for match in matches if int(match[3]) > 12 >= int(match[1])), None)
    if bool(day_first) != bool(month_first):
        return bool(day_first)
    if option is not None:
        return option
    if day_first:
        raise InvalidInputError(
            f"The column {quote_value(column)} has dates with the day first, such as {day_first}, and with the month "
            f"first, such as {month_first}. Use one date format, or set `time_column` to none."
        )
    # The dotted format 04.03.2021 is used only with the day first.
    ambiguous_date = next((match[0] for match in matches if int(match[1]) != int(match[3]) and match[2] != "."), None)
    if ambiguous_date is None:
        return None
    raise build_ambiguity_error(
        f"In the column {quote_value(column)}, does {ambiguous_date} start with the day or the month? Set `day_first`.",
        "day_first",
        {"true": f"{ambiguous_date} starts with the day", "false": f"{ambiguous_date} starts with the month"},
    )


def _parse_day(text: str, day_first: bool) -> float | None:
    numeric = _NUMERIC_DAY.search(text)
    day = _parse_datetime(text, _DEFAULT_DATE, day_first and not _YEAR_FIRST.match(text))
    if day is None or day.year == _DEFAULT_DATE.year:
        return None
    swapped = numeric and day.day != int(numeric[1 if day_first else 3])  # dateutil swaps day and month if invalid
    return None if swapped else day.timestamp()


def _parse_time_of_day(text: str) -> float | None:
    """Return the seconds since midnight UTC."""
    parsed = _parse_datetime(text or "0:00", _EPOCH)
    return parsed.timestamp() if parsed else None


def _parse_datetime(text: str, default: datetime, day_first: bool = False) -> datetime | None:
    def get_offset(zone: str | None, offset: int | None) -> int:
        if offset is None and zone and zone not in _OFFSETS_BY_ZONE:
            raise InvalidInputError(
                f"The time zone {zone} in {quote_value(text)} is unknown or ambiguous. "
                f"Replace it with an offset such as +05:30, or set `time_column` to none."
            )
        return _OFFSETS_BY_ZONE.get(zone or "", 0) if offset is None else offset

    try:
        parsed = _PARSER.parse(
            _OFFSET_LABEL.sub(" ", text.replace("−", "-")), default, tzinfos=get_offset, dayfirst=day_first
        )
        parsed.utcoffset()  # raises ValueError if it exceeds a day
    except ValueError, ArithmeticError:
        return None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC)
