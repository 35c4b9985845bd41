"""Read the optional time, pseudo and score columns of any hyperedge table."""

import re
from collections.abc import Sequence

import numpy as np

from app.formats.building.builder import HypergraphBuilder
from app.formats.decoding.json_values import is_number
from app.formats.tables.columns import EncodedColumn
from app.formats.tables.dates import CLOCK_PATTERN, DATE_PATTERN, parse_dates
from app.formats.tables.headers import HEADERS_BY_ROLE, normalise_header
from app.formats.tables.table import MISSING_VALUES, SheetTable, parse_boolean
from models.core.arrays import Floats


def read_row_times(table: SheetTable, builder: HypergraphBuilder) -> Floats | None:
    """Return each row's time (NaN if missing), or None if there is no time column to read."""
    if table.options.time_column == "none" or "time" in table.columns_by_role:
        return None
    column, clock_column = _find_time_columns(table)
    if column is None:
        return None
    values, codes = table.assign_column("time", column)
    if clock_column is not None:
        values, codes = _join_columns(table.columns[column], table.assign_column("clock", clock_column))
    name = table.header[column]
    occurrence_counts = np.bincount(codes, minlength=len(values)).tolist()
    cells = dict.fromkeys(
        cell
        for cell, count in zip(values, occurrence_counts, strict=True)
        if count and cell.lower() not in MISSING_VALUES
    )
    times, has_dates, day_first = parse_dates(cells, table.options.day_first, name)
    if day_first is not None:
        builder.source.options["day_first"] = day_first
    if normalise_header(name).endswith("year"):
        builder.time_unit = "years"
    builder.source.has_dates |= has_dates
    builder.findings.add_note("ignored_values", *(f"column {name}: {cell}" for cell in cells if cell not in times))
    return np.array([times.get(cell, np.nan) for cell in values])[codes]


def _find_time_columns(table: SheetTable) -> tuple[int | None, int | None]:
    """Return the column of times, preferring one of dates, and a column with the time of day that those dates lack."""

    def has_cells(column: int, pattern: re.Pattern[str]) -> bool:
        cells = table.sample_column(column)[:50]
        return 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) > len(cells)

    keys = list(map(normalise_header, table.header))
    unused = [column for column in range(len(keys)) if column not in table.columns_by_role.values()]
    named = [column for name in HEADERS_BY_ROLE["time"] for column in unused if keys[column] == name]
    clocks = [column for column in named if has_cells(column, CLOCK_PATTERN)]
    # Beside a clock column, a column of dates may have any header.
    dated = [
        column
        for column in named + (unused if clocks else [])
        if has_cells(column, DATE_PATTERN) and not has_cells(column, CLOCK_PATTERN)
    ]
    candidates = dated + [column for column in named if column not in clocks] + clocks
    column = table.resolve_option_column("time_column") if table.options.time_column else next(iter(candidates), None)
    if column is None or not clocks or column not in dated or ":" in "".join(table.sample_column(column)):
        return column, None
    return column, clocks[0]


def _join_columns(dates: EncodedColumn, clocks: EncodedColumn) -> EncodedColumn:
    pairs, codes = np.unique(dates.codes.astype(np.int64) << 32 | clocks.codes, return_inverse=True)
    cells = ((dates.values[pair >> 32], clocks.values[pair & 0xFFFFFFFF]) for pair in pairs.tolist())
    return EncodedColumn([f"{date} {clock}" if date and ":" in clock else date for date, clock in cells], codes)


def add_hyperedge_labels(table: SheetTable, rows: Sequence[int], builder: HypergraphBuilder) -> None:
    """Set the time, pseudo flag and score of the last `len(rows)` hyperedges. `rows` contains their
    table row indices.
    """
    first_edge = len(builder) - len(rows)
    if (times := read_row_times(table, builder)) is not None:
        builder.times |= enumerate(times[list(rows)].tolist(), first_edge)
    if table.find_column("pseudo") is not None:
        cells = table.read_cells("pseudo")
        for edge, row in enumerate(rows, first_edge):
            if (pseudo := parse_boolean(cells[row])) is not None:
                builder.mark_pseudo(edge, pseudo)
    if table.find_column("score") is not None:
        scores = table.read_numbers("score")
        builder.source.scores |= {
            edge: scores[row] or 0.0 for edge, row in enumerate(rows, first_edge) if is_number(scores[row])
        }
