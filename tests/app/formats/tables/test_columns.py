import csv
import io

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from app.formats.tables.columns import parse_regular_csv


def to_rows(columns):
    return [list(row) for row in zip(*(column.decode_cells() for column in columns), strict=True)]


def test_parse_regular_csv_round_trips_large_table():
    rng, output = np.random.default_rng(0), io.StringIO()
    rows = [[f"é{a}", f'say "{b}",\nthen', ""] for a, b in rng.integers(0, 2000, (5000, 2))]
    csv.writer(output).writerows([["A title"], *rows])
    assert to_rows(parse_regular_csv(output.getvalue().encode(), ",", 1, 3)) == rows


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(["a,b\n", 'a,"b"\r\n', "a", "é", ",", '"', '""', "\n", "\r"]), max_size=8).map("".join))
def test_parse_regular_csv_matches_csv_reader_or_returns_none(text):
    if columns := parse_regular_csv(text.encode(), ",", 0, 2):
        assert to_rows(columns) == [row or ["", ""] for row in csv.reader(io.StringIO(text, newline=""))]
