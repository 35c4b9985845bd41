"""The rows below a header, stored as encoded columns."""

import math
import re
from array import array
from collections import defaultdict
from functools import cached_property
from itertools import chain, count, islice

import numpy as np

from app.formats.ambiguity import AmbiguousInputError
from app.formats.building.builder import HypergraphBuilder
from app.formats.messages import quote_value, quote_values
from app.formats.options import ReadOptions
from app.formats.tables.columns import EncodedColumn, parse_regular_csv
from app.formats.tables.headers import HEADERS_BY_ROLE, find_column_index, normalise_header
from app.formats.tables.sheet import LIST_HEADERS, SAMPLE_ROW_COUNT, Sheet, SheetRow, get_nonempty_cells
from hyperfill_shared.safe_csv import unescape_cell
from models.core.arrays import Bools
from models.core.errors import InvalidInputError

_CHUNK_ROWS = 512  # small enough to stay in the CPU cache between parsing and encoding
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?")
_POINT_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}(\.[0-9]{3})+")
_DECIMAL_COMMA = re.compile(r"-?(0,[0-9]+|[0-9.]+,([0-9]{1,2}|[0-9]{4,}))")
_HASH_VALUE = re.compile(r"#[^\s#]")
_TOTAL_LABEL = re.compile(r"(?i:(?:grand |sub-?)?totals?|sum|summe|gesamt|count)(?: [a-z]+)* ?(?:[: ] ?[0-9].*|:)?")
_TOTAL_VALUE = re.compile(r"[-$€£]?[0-9][0-9.,%]*(?: [a-z]+)*|(?i:totals?)")
_BOOLEAN_VALUES = dict.fromkeys(("true", "yes", "y", "1", "x"), True) | dict.fromkeys(("false", "no", "n", "0"), False)
MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "?"}  # for numbers and dates; valid as ids


class SheetTable:
    """A sheet's body as columns. Title and comment rows are blanked, and used columns are tracked for the report."""

    def __init__(
        self,
        sheet: Sheet,
        header_row: int | None,
        builder: HypergraphBuilder,
        start_row: int = 0,
        options: ReadOptions | None = None,
        *,
        skip_hash_rows: bool = False,
    ) -> None:
        """Read the rows after `header_row`, or from `start_row` if `header_row` is None.

        Below a header, a row such as `#Tag,Ann` is data, unless `skip_hash_rows` is true.
        """
        if header_row is not None and not any(map(get_nonempty_cells, sheet.rows[header_row : header_row + 1])):
            raise InvalidInputError(
                f"`header_row` is {header_row + 1}, but that row is empty or beyond the sampled rows."
            )
        self.options = options or ReadOptions()
        self.sheet, self.findings, self.limits = sheet, builder.findings, builder.limits
        self.columns_by_role: dict[str, int] = {}
        self.feature_columns: set[int] = set()
        self._long_rows: dict[int, int] = {}  # the width of each row that has more cells than the header
        self.start_row = start_row if header_row is None else header_row + 1
        for index, row in enumerate(sheet.rows[: start_row if header_row is None else header_row]):
            sheet.report_skipped_row(index, row, self.findings)
        body = [row for index, row in sheet.sample.items() if index >= self.start_row]
        header_cells = [] if header_row is None else sheet.rows[header_row]
        if (
            header_cells
            and normalise_header(header_cells[-1]) not in LIST_HEADERS
            and _has_row_names(body, len(header_cells))
        ):
            header_cells = ["", *header_cells]
        self.has_header = bool(header_cells)
        names = [" ".join(cell.split()) for cell in header_cells] or [""] * max(map(len, body), default=0)
        self.header = [name or str(index) for index, name in enumerate(names, 1)]
        self.columns = self._read_columns()
        for values, _ in self.columns:
            values[:] = map(str.strip, values)
        if self.columns:
            is_comment = self._find_comments(skip_hash_rows or not self.has_header)
            for index in np.flatnonzero(is_comment | self._find_repeated_headers(header_cells)).tolist():
                self.skip_row(index)
            self._skip_footer()
        for values, _ in self.columns:
            if "'" in "".join(values):
                values[:] = map(unescape_cell, values)

    def __len__(self) -> int:
        return len(self.columns[0].codes) if self.columns else 0

    def _read_columns(self) -> list[EncodedColumn]:
        width, rows_read = len(self.header), 0
        self.limits.check_limit("upload_bytes", width * SAMPLE_ROW_COUNT, "The table has too many columns")
        if self.sheet.delimiter and (
            parsed_columns := parse_regular_csv(self.sheet.content, self.sheet.delimiter, self.start_row, width)
        ):
            return parsed_columns
        rows = chain(self.sheet.rows[self.start_row :], self.sheet.remaining_rows)
        columns = [(defaultdict(count(1).__next__, {"": 0}), array("i")) for _ in range(width)]
        while width and (chunk := list(islice(rows, _CHUNK_ROWS))):
            if set(map(len, chunk)) != {width}:
                self.limits.check_limit(
                    "upload_bytes", width * rows_read, "With its short rows filled in, the table has too many cells"
                )
                chunk = [
                    row if len(row) == width else self._fit_row_to_width(row_index, row)
                    for row_index, row in enumerate(chunk, rows_read)
                ]
            for (codes_by_value, codes), cells in zip(columns, zip(*chunk, strict=True), strict=True):
                codes.fromlist(list(map(codes_by_value.__getitem__, cells)))
            rows_read += len(chunk)
        return [EncodedColumn(list(codes_by_value), np.asarray(codes)) for codes_by_value, codes in columns]

    def _fit_row_to_width(self, row_index: int, row: SheetRow) -> SheetRow:
        width = len(self.header)
        if not get_nonempty_cells(row[width:]):
            return row[:width] + [""] * (width - len(row))
        if normalise_header(self.header[-1]) in LIST_HEADERS:  # an unquoted list
            return [*row[: width - 1], (", " if self.sheet.delimiter == "," else ";").join(row[width - 1 :])]
        if self.sheet.is_comment(row[0]):
            return [", ".join(row)] + [""] * (width - 1)
        self._long_rows[row_index] = len(row)
        return row[:width]

    def _check_long_rows(self) -> None:
        """Report rows with extra cells. Reject them if an unquoted delimiter may have split a used column."""
        next_column = max(self.columns_by_role.values(), default=-1) + 1
        sample = [] if next_column == len(self.header) else self.sample_column(next_column)
        has_numbers = 2 * sum(cell[0].isdigit() for cell in sample) > len(sample)
        for row_index, width in self._long_rows.items():
            is_shifted = has_numbers and self.get_row(row_index)[next_column][:1].isalpha()
            if next_column == len(self.header) or is_shifted or "equation" in self.columns_by_role:
                raise InvalidInputError(
                    f"{self.format_location(row_index)} has {width} cells, but the table has {len(self.header)} "
                    f"columns. "
                    f"Put quotes around a cell that contains {quote_value(self.sheet.delimiter)}, or set `delimiter`."
                )
            self.findings.add_note("extra_cells", self.format_location(row_index))

    def _find_comments(self, skip_hash_rows: bool) -> Bools:
        values, codes = self.columns[0]
        comments = {code: cell for code, cell in enumerate(values) if "#" in cell and self.sheet.is_comment(cell)}
        is_comment = np.isin(codes, list(comments))
        if comments and not skip_hash_rows:
            is_hash_value = np.isin(codes, [code for code, cell in comments.items() if _HASH_VALUE.match(cell)])
            is_comment &= ~(is_hash_value & np.any([column.get_nonempty_mask() for column in self.columns[1:]], axis=0))
        return is_comment

    def _skip_footer(self) -> None:
        """Skip the last rows that have a label such as `Total`, and otherwise only numbers."""
        for row in reversed(range(len(self))):
            if cells := get_nonempty_cells(self.get_row(row)):
                if not _TOTAL_LABEL.fullmatch(cells[0]) or not all(map(_TOTAL_VALUE.fullmatch, cells[1:])):
                    return
                self.skip_row(row)

    def _find_repeated_headers(self, header: SheetRow) -> Bools:
        """Return a mask of the rows equal to `header`, which occur in concatenated files."""
        equal = np.full(len(self), bool(header))
        for cell, (values, codes) in zip(header, self.columns, strict=False):
            if equal.any():
                equal &= np.fromiter(map(cell.strip().__eq__, values), bool)[codes]
        return equal

    def get_row(self, row_index: int) -> SheetRow:
        return [values[codes[row_index]] for values, codes in self.columns]

    def format_location(self, row: int) -> str:
        return self.sheet.format_location(self.start_row + row)

    def skip_row(self, row: int) -> None:
        """Report `row` as skipped and blank its cells."""
        self.sheet.report_skipped_row(self.start_row + row, self.get_row(row), self.findings)
        for column in self.columns:
            column.codes[row] = 0

    def find_column(self, role: str) -> int | None:
        """Return the unassigned column whose header matches `role`, or None."""
        keys = [
            normalise_header(name) if column not in self.columns_by_role.values() else ""
            for column, name in enumerate(self.header)
        ]
        return next((keys.index(name) for name in HEADERS_BY_ROLE[role] if name in keys), None)

    def resolve_option_column(self, option: str, name: str | None = None) -> int | None:
        """Return the index of the column that `option` specifies by name or 1-based number, or None if it is unset.

        If the option lists several columns, `name` is the one to resolve.
        """
        name = name or getattr(self.options, option)
        if name is None:
            return None
        if (column := find_column_index(name, self.header)) is not None:
            return column
        if name in map(str, range(1, len(self.header) + 1)):
            return int(name) - 1
        message = (
            f"There is no column {quote_value(name)} for `{option}`. The columns are: {quote_values(self.header)}."
        )
        raise AmbiguousInputError(message, {option: self.header})

    def sample_column(self, column: int) -> list[str]:
        """Return the first non-empty cells of `column`."""
        return get_nonempty_cells(self.columns[column].decode_cells(10 * SAMPLE_ROW_COUNT))

    def assign_column(self, role: str, column: int) -> EncodedColumn:
        """Assign `role` to `column` and return the encoded column."""
        if column >= len(self.header):
            raise InvalidInputError(f"The header has no cell above column {column + 1}. Check `header_row`.")
        self.columns_by_role[role] = column
        return self.columns[column]

    def read_cells(self, role: str, column: int | None = None) -> list[str]:
        """Assign `role` to `column` (found by header by default) and return its cells, which are empty if it is
        missing.
        """
        column = self.find_column(role) if column is None else column
        return [""] * len(self) if column is None else self.assign_column(role, column).decode_cells()

    def parse_number(self, cell: str) -> float | None:
        """Parse `cell` as a number, or return None. The delimiter and the other numbers disambiguate `1,200`."""
        text = "".join(cell.replace("−", "-").replace("∞", "inf").split())
        if _POINT_THOUSANDS.fullmatch(text) and self._has_decimal_commas:
            text = text.replace(".", "")
        elif "," in text:
            grouped = _THOUSANDS.fullmatch(text) and (
                "." in text or not (self.sheet.delimiter == ";" or self._has_decimal_commas)
            )
            text = text.replace(",", "") if grouped else text.replace(".", "").replace(",", ".")
        try:
            number = float(text)
        except ValueError:
            return None
        return None if math.isnan(number) or "_" in text else number

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return any(
            _DECIMAL_COMMA.fullmatch(cell) for column in self.columns for cell in column.values[:SAMPLE_ROW_COUNT]
        )

    def read_numbers(self, role: str) -> list[float | None]:
        """Parse the column of `role` as numbers. Report unparsable cells, which become None."""
        cells = self.read_cells(role)
        numbers = [self.parse_number(cell) if cell else None for cell in cells]
        for row, cell in enumerate(cells):
            if numbers[row] is None and cell.lower() not in MISSING_VALUES:
                self.findings.add_note(
                    "ignored_values", f"{self.format_location(row)}, {self.header[self.columns_by_role[role]]}: {cell}"
                )
        return numbers

    def report_columns(self, prefix: str = "") -> None:
        """Add the used columns and the non-empty unused columns to the import report."""
        self._check_long_rows()
        if self.sheet.name is not None:
            self.findings.sheets.append(self.sheet.name)
        for role, column in self.columns_by_role.items() if self.has_header or len(self.header) > 1 else ():
            self.findings.columns.setdefault(prefix + role.removeprefix(prefix), self.header[column])
        sheet_suffix = "" if self.sheet.name is None else f" of sheet {self.sheet.name}"
        for column, name in enumerate(self.header):
            if (
                column not in self.feature_columns
                and column not in self.columns_by_role.values()
                and self.columns[column].codes.any()
            ):
                self.findings.add_note("unused", f"column {name}{sheet_suffix}")


def parse_boolean(cell: str) -> bool | None:
    return _BOOLEAN_VALUES.get(cell.lower())


def _has_row_names(rows: list[SheetRow], width: int) -> bool:
    """Return whether `rows` start with R-style row numbers, for which the header has no cell."""
    numbered = {row[0] for row in rows if len(row) == width + 1 and row[0].isdigit() and row[-1]}
    return len(numbered) == len(rows) > 0
