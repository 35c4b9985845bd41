"""Rows of text cells, with detection of header, title and comment rows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from app.formats.building.report import ImportFindings
from app.formats.messages import quote_value
from app.formats.options import ReadOptions
from app.formats.tables.dates import DATE_PATTERN
from app.formats.tables.headers import HEADERS_BY_ROLE, find_column_index, is_known_header, normalise_header

SheetRow = list[str]
SAMPLE_ROW_COUNT = 300  # rows used for layout detection
_MAX_HEADER_ROWS = 30
_COMMENT = re.compile(r"\s*#(?![0-9]+\s*$)")  # `#17` is a hyperedge without an id
_HASHTAG = re.compile(r"\s*#\w\S*\s*")
_DIGITS = re.compile(r"[0-9]+")
LIST_HEADERS = (*HEADERS_BY_ROLE["nodes"], "hyperedge", "hyperedges")


@dataclass
class Sheet:
    rows: list[SheetRow]
    name: str | None = None  # workbooks only
    delimiter: str | None = None  # delimited text only
    content: bytes = b""  # the whole text as UTF-8
    remaining_rows: Iterable[SheetRow] = ()  # single-pass iterator over the rows after `rows`, to save time and memory

    def format_location(self, row: int) -> str:
        return f"Line {row + 1}" if self.name is None else f"Sheet {quote_value(self.name)}, row {row + 1}"

    def report_skipped_row(self, row_index: int, row: SheetRow, findings: ImportFindings) -> None:
        if cells := get_nonempty_cells(row):
            findings.add_note("skipped_rows", f"{self.format_location(row_index)}: {' | '.join(cells)}")

    def is_comment(self, first_cell: str) -> bool:
        return bool(_COMMENT.match(first_cell)) and not (self._has_hashtag_nodes and _HASHTAG.fullmatch(first_cell))

    @cached_property
    def _first_content_row(self) -> int:
        """The index of the first row after the leading comments. A database's licence may span hundreds of them."""
        return next((row_index for row_index, row in enumerate(self.rows) if row and not _COMMENT.match(row[0])), 0)

    @cached_property
    def _header_rows(self) -> range:
        return range(
            max(self._first_content_row - 3, 0), min(self._first_content_row + _MAX_HEADER_ROWS, len(self.rows))
        )

    @cached_property
    def _has_hashtag_nodes(self) -> bool:
        rows = list(filter(None, map(get_nonempty_cells, self.rows[: self._first_content_row + SAMPLE_ROW_COUNT])))
        return 2 * sum(bool(_HASHTAG.fullmatch(row[0])) for row in rows) > len(rows) or any(
            _HASHTAG.fullmatch(cell) and not _COMMENT.match(row[0]) and cell[1].isalpha()
            for row in rows
            for cell in row[1:]
        )

    @cached_property
    def sample(self) -> dict[int, SheetRow]:
        """The first rows that are neither empty nor comments, keyed by row index."""
        return {
            row_index: row
            for row_index, row in enumerate(self.rows[: self._first_content_row + SAMPLE_ROW_COUNT])
            if get_nonempty_cells(row) and not self.is_comment(row[0])
        }

    def resolve_header_row(self, options: ReadOptions) -> int | None:
        """Return the header row index: the one set in `options`, or else the one with recognised names.

        Fall back to the first widest row, or to None if that row resembles the data below it.
        """
        if options.header_row or options.header is False:
            return options.header_row and options.header_row - 1
        if (header_row := self.find_header_row(options.get_column_names())) is not None or not self.sample:
            return header_row
        rows = {row_index: get_nonempty_cells(row) for row_index, row in self.sample.items()}
        widest_row = max(
            list(rows)[:_MAX_HEADER_ROWS], key=lambda row_index: len(rows[row_index]) - _is_title(rows[row_index]) / 2
        )
        body_cells = {cell for row_index, row in rows.items() if row_index > widest_row for cell in row}
        is_data = any(cell in body_cells or re.search(r"^[0-9]|[;|]", cell) for cell in rows[widest_row])
        is_named = options.header or not all(name.replace(",", "").isdigit() for name in options.get_column_names())
        return widest_row if is_named or not is_data else None

    def find_header_row(self, names: Sequence[str] = ()) -> int | None:
        """Return the index of the row that contains `names`, or else of the most header-like row, or None."""
        named_row = self.find_row_with_names(names)
        return self._known_header_row if named_row is None else named_row

    @cached_property
    def _known_header_row(self) -> int | None:
        if self.has_membership_header():
            return min(self.sample)
        scores = {row_index: self.score_header_row(row_index) for row_index in self._header_rows}
        best = max(scores, key=scores.__getitem__, default=None)
        return best if best is not None and scores[best] else None

    def find_row_with_names(self, names: Sequence[str]) -> int | None:
        """Return the index of the first possible header row that contains all `names`, or None."""
        names = [name for name in names if not name.isdigit()]  # digits are column numbers
        for row_index in self._header_rows if names else ():
            row = self.rows[row_index]
            if all(find_column_index(name, row) is not None for name in names) and not self._is_title_above_header(
                row_index
            ):
                return row_index
        return None

    def score_header_row(self, row_index: int) -> int:
        """Return the number of recognised column names in the row, or 0 if the row could be data."""
        cells = get_nonempty_cells(self.rows[row_index])
        known_count = sum(map(is_known_header, cells))
        if not known_count or _is_title(cells) or self._is_title_above_header(row_index):
            return 0
        if len(cells) == 1:
            return int(normalise_header(cells[0]) in LIST_HEADERS + HEADERS_BY_ROLE["equation"])
        own_row = {"".join(cells)}
        recurring_count = sum(not self._rows_by_cell[_DIGITS.sub("0", cell[:100])] <= own_row for cell in cells)
        widths = [len(row) for other_index, row in self.sample.items() if other_index != row_index]
        rectangular = widths.count(len(self.rows[row_index])) >= 0.8 * len(widths)
        return known_count if 2 * recurring_count < len(cells) and (rectangular or 2 * known_count > len(cells)) else 0

    @cached_property
    def _rows_by_cell(self) -> defaultdict[str, set[str]]:
        """The multi-cell sample rows that contain each cell, with digit sequences normalised to 0."""
        rows = defaultdict(set)
        for cells in map(get_nonempty_cells, self.sample.values()):
            row = "".join(cells)
            for cell in cells if len(cells) > 1 else ():
                rows[_DIGITS.sub("0", cell[:100])].add(row)
        return rows

    def has_membership_header(self) -> bool:
        """Return whether the header starts with `hyperedge,node`, as in our CSV export. This overrides other
        heuristics.
        """
        return next(iter(self.sample.values()), [])[:2] == ["hyperedge", "node"]

    def _is_title_above_header(self, row_index: int) -> bool:
        """Return whether the row is a title or comment above the header, whose words it may share."""
        row = self.rows[row_index]
        is_comment = bool(row) and row[0].strip() != "#" and bool(_COMMENT.match(row[0]))
        next_rows = [other_row for other_index, other_row in self.sample.items() if other_index > row_index][:1]
        return (
            bool(next_rows)
            and (is_comment or len(get_nonempty_cells(row)) == 1)
            and any(map(is_known_header, next_rows[0]))
        )


def _is_title(cells: SheetRow) -> bool:
    """Return whether `cells` contain a date, as in `Loans report;Date: 03/01/2025`. Column names do not."""
    return any(map(DATE_PATTERN.search, cells))


def get_nonempty_cells(row: SheetRow) -> list[str]:
    """Return the non-empty cells of `row`, stripped of whitespace."""
    return [cell.strip() for cell in row if cell.strip()]
