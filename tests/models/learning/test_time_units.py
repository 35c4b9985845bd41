import pytest

from models.core.errors import UntrainableError
from models.learning.settings import RequestedSettings
from models.learning.time_units import convert_cut_off, convert_horizon, format_period


@pytest.mark.parametrize(
    ("horizon", "unit", "expected"),
    [
        (2.5, None, 2.5),
        ("7", None, 7),
        ("90 days", "unix_seconds", 7_776_000),
        ("90 days", "unix_milliseconds", 7_776_000_000),
        ("1 Week", "days", 7),
        ("6 months", "years", 0.5),
    ],
)
def test_horizon_is_converted_to_unit_of_times(horizon, unit, expected):
    assert RequestedSettings(target="future", horizon=horizon).to_settings(unit).horizon == expected


@pytest.mark.parametrize("horizon", [0, -1, "0 days", "soon", "3 fortnights"])
def test_convert_horizon_rejects_invalid_values(horizon):
    with pytest.raises(UntrainableError, match="horizon"):
        convert_horizon(horizon, "unix_seconds")


@pytest.mark.parametrize(
    ("cut_off", "unit", "expected"),
    [
        (2.5, None, 2.5),
        ("2019", "years", 2019),
        ("1970-01-02", "unix_milliseconds", 86_400_000),
        ("1970-01-01T02:00+01:00", "unix_seconds", 3_600),
    ],
)
def test_cut_off_is_converted_to_unit_of_times(cut_off, unit, expected):
    assert RequestedSettings(cut_off=cut_off).to_settings(unit).cut_off == expected


@pytest.mark.parametrize(
    ("convert", "value", "unit"),
    [
        (convert_horizon, "90 days", None),
        (convert_cut_off, "2021-03-01", None),
        (convert_cut_off, "2021-03-01", "days"),
    ],
)
def test_calendar_values_are_rejected_without_matching_unit(convert, value, unit):
    with pytest.raises(UntrainableError, match="time_unit") as raised:
        convert(value, unit)
    assert raised.value.code == "unknown_time_unit"


@pytest.mark.parametrize(
    ("start", "end", "unit", "expected"),
    [
        (0, 864_000, "unix_seconds", "from 1970-01-01 to 1970-01-11"),
        (0, 90_000, "unix_milliseconds", "from 1970-01-01 00:00:00 UTC to 1970-01-01 00:01:30 UTC"),
        (2020, 2021, "years", "from time 2020 to 2021 (1 year)"),
        (3, 5.5, None, "from time 3 to 5.5"),
    ],
)
def test_format_period_uses_dates_where_possible(start, end, unit, expected):
    assert format_period(start, end, unit) == expected
