from datetime import UTC, datetime

import pytest

from models.core.hypergraph import Hypergraph
from tests.app.formats.support import export_bytes, get_import_error, get_listings, import_content


def build_loan_table(*dates):
    return "hyperedge,node,date\n" + "".join(f'book,reader {index},"{date}"\n' for index, date in enumerate(dates))


def to_timestamp(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("date_text", "time_of_day"),
    [
        *(
            (day, ())
            for day in ["15/04/21", "15-04-2021", "15-Apr-21", "April 15, 2021", "20210415", "2021/4/15", "44301"]
        ),
        ("4/15/2021 9:30 PM", (21, 30)),
        ("15.04.2021 09:30", (9, 30)),
        ("Thu, 15 Apr 2021 09:30:00 +0200", (7, 30)),
    ],
)
def test_parse_dates_accepts_common_formats(date_text, time_of_day):
    assert import_content(build_loan_table(date_text, date_text)).hypergraph.times.tolist() == [
        to_timestamp(2021, 4, 15, *time_of_day)
    ]


def test_parse_dates_infers_column_order_and_keeps_membership_times():
    hypergraph = import_content(build_loan_table("4/15/21", "3/4/21")).hypergraph
    assert hypergraph.membership_times.tolist() == [to_timestamp(2021, 4, 15), to_timestamp(2021, 3, 4)]
    assert hypergraph.times.tolist() == [to_timestamp(2021, 3, 4)]


def test_parse_dates_requires_day_first_when_ambiguous():
    text = build_loan_table("04/03/2021", "04/04/2021")
    preview_times = {
        interpretation.options["day_first"]: interpretation.preview[0].time
        for interpretation in get_import_error(text).readings
    }
    assert preview_times == {"true": "2021-03-04", "false": "2021-04-03"}
    assert import_content(text, day_first=False).hypergraph.times.tolist() == [to_timestamp(2021, 4, 3)]
    assert import_content(text, time_column="none").hypergraph.times is None


def test_parse_dates_rejects_mixed_day_month_order():
    assert "15/04/21, and with the month first, such as 04/16/21" in str(
        get_import_error(build_loan_table("15/04/21", "04/16/21"))
    )


def test_unparsable_dates_are_reported():
    imported = import_content(build_loan_table("15/04/21", "soon", "31/02/21", "May"))
    assert get_listings(imported)["ignored_values"] == [f"column date: {cell}" for cell in ("soon", "31/02/21", "May")]


def test_time_column_option_selects_column():
    text = "hyperedge,node,due,out\ne,a,2021-05-01,2021-04-01\ne,b,2021-05-01,2021-04-01\n"
    assert import_content(text, time_column="out").hypergraph.times.tolist() == [to_timestamp(2021, 4, 1)]


@pytest.mark.parametrize(
    ("date_text", "hour"),
    [
        ("2021/04/15 10:00:00 AM GMT+1", 9),
        ("2021-04-15 10:00 UTC-02:00", 12),
        ("Thu Apr 15 2021 10:00:00 GMT+0200 (Central European Summer Time)", 8),
        ("2021-04-15 10:00:00 PST", 18),
        ("Thu Apr 15 10:00:00 CET 2021", 9),
        ("15 April 2021 10am EDT", 14),
    ],
)
def test_parse_dates_applies_time_zone(date_text, hour):
    hypergraph = import_content(build_loan_table(date_text, date_text)).hypergraph
    assert hypergraph.times.tolist() == [to_timestamp(2021, 4, 15, hour)]


def test_parse_dates_rejects_ambiguous_time_zone():
    assert "zone IST" in str(get_import_error(build_loan_table("2021-04-15 10:00 IST", "2021-04-15")))


def test_parse_dates_expands_two_digit_year_into_past():
    hypergraph = import_content(build_loan_table("15/04/68", "15/04/05")).hypergraph
    assert hypergraph.membership_times.tolist() == [to_timestamp(1968, 4, 15), to_timestamp(2005, 4, 15)]


@pytest.mark.parametrize(("header", "date"), [("date", "2021-03-01"), ("Sent on", "1 March 2021")])
def test_clock_column_is_joined_to_date_column(header, date):
    imported = import_content(f"source,target,time,{header}\na,b,11:30 PM,{date}\nb,c,,2021-03-02\n")
    assert imported.hypergraph.times.tolist() == [to_timestamp(2021, 3, 1, 23, 30), to_timestamp(2021, 3, 2)]


@pytest.mark.parametrize(
    ("header", "time", "option", "expected"),
    [
        ("date", "1950-01-01", None, "unix_seconds"),
        ("time", 1_600_000_000, None, "unix_seconds"),
        ("time", 1_600_000_000_000, None, "unix_milliseconds"),
        ("time", 63_046_642_020_000, None, None),
        ("time", 63_046_642_020_000, "milliseconds", "milliseconds"),
        ("time", 2020, None, None),
        ("year", 2020, None, "years"),
    ],
)
def test_time_unit_survives_storage_and_export(header, time, option, expected):
    imported = import_content(f"source,target,{header}\na,b,{time}\n", time_unit=option)
    assert Hypergraph.from_bytes(imported.hypergraph.to_bytes()).time_unit == expected
    assert import_content(export_bytes(imported, "json")).hypergraph.time_unit == expected
