"""Parse the small tables and mappings that accompany a fill, from text, a workbook or JSON."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from app.formats.ambiguity import AmbiguousInputError
from app.formats.decoding.archives import decompress_upload
from app.formats.decoding.json_values import parse_json
from app.formats.decoding.text import decode_text
from app.formats.decoding.unsupported import reject_unsupported_binary
from app.formats.messages import quote_value, quote_values
from app.formats.options import ReadLimits, ReadOptions, Upload
from app.formats.tables.delimited import split_text
from app.formats.tables.headers import normalise_header
from app.formats.tables.sheet import Sheet, get_nonempty_cells
from app.formats.tables.workbook import is_workbook, read_workbook
from models.core.errors import InvalidInputError, LimitError

MAX_ROWS = 200_000
_MAX_HEADER_ROWS = 30
_JSON_START = re.compile(r'\s*(?:\{|\[\s*["{\]])')
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,[0-9]+")
_NON_DATA_CELL = re.compile(r"```\w*|total:?", re.IGNORECASE)

ColumnRoles = Mapping[str, Sequence[str]]
"""The accepted headers of each column role, normalised by `normalise_header`, in order of preference."""


class FillInputRow(NamedTuple):
    location: str
    cells: list[str]

    def get_cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def get_first_nonempty(self, columns: Sequence[int]) -> str:
        """Return the first non-empty cell among `columns`."""
        return next(filter(None, map(self.get_cell, columns)), "")

    def parse_number(self, column: int, description: str) -> float:
        """Parse the cell in `column` as a number. `description` names the value in errors."""
        text = self.get_cell(column)
        if _THOUSANDS.fullmatch(text):
            raise InvalidInputError(
                f"{self.location}: {quote_value(text)} may be {text.replace(',', '')} or {text.replace(',', '.')}. "
                "Write it without the comma."
            )
        if (number := parse_decimal(text)) is None:
            actual = quote_value(text) if text else "empty"
            raise InvalidInputError(f"{self.location}: {description} must be a number, but is {actual}.")
        return number


def parse_decimal(text: str) -> float | None:
    """Parse `text` as a float with a decimal point or comma. Return None for NaN or non-numeric text."""
    try:
        number = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return None if math.isnan(number) else number


@dataclass(frozen=True)
class FillInputTable:
    header: list[str]  # empty if the table has no header
    columns: dict[str, list[int]]  # column indices by role, in order of preference
    records: list[FillInputRow]

    def get_column(self, role: str) -> int | None:
        return next(iter(self.columns[role]), None)


@dataclass(frozen=True)
class FillInputDocument:
    """A file's JSON value, or else the rows of each of its sheets."""

    json: Any
    sheets: list[list[FillInputRow]]

    def find_table(self, roles: ColumnRoles) -> FillInputTable:
        """Return the table whose header row matches the most `roles`. Skip preceding titles and repeated headers."""
        best, max_role_count = None, 0
        for records in self.sheets:
            for row_index, record in enumerate(records[:_MAX_HEADER_ROWS]):
                role_count = sum(map(bool, _find_columns(record.cells, roles).values()))
                if role_count > max_role_count:
                    best, max_role_count = (records, row_index), role_count
        if best is None:
            records = _drop_comments(self.sheets[0])
            return FillInputTable([], {role: [] for role in roles}, records)
        records, row_index = best
        header = records[row_index].cells
        body = [record for record in _drop_comments(records[row_index + 1 :]) if record.cells != header]
        for record in body:
            if any(record.cells[len(header) :]) and len(get_nonempty_cells(header)) > 1:
                raise InvalidInputError(
                    f"{record.location} has more cells than the header: {quote_values(record.cells)}. "
                    "Put quotes around a cell that contains the delimiter."
                )
        return FillInputTable(header, _find_columns(header, roles), body)


def _find_columns(header: list[str], roles: ColumnRoles) -> dict[str, list[int]]:
    keys = [normalise_header(cell) for cell in header]
    return {role: [keys.index(name) for name in names if name in keys] for role, names in roles.items()}


def _drop_comments(records: list[FillInputRow]) -> list[FillInputRow]:
    return [record for record in records if not re.match(r"#(?![0-9]+$)", record.cells[0])]


def read_fill_document(file: Upload, limits: ReadLimits) -> FillInputDocument:
    """Decompress and parse `file` as a workbook, JSON or delimited text."""
    content = decompress_upload(file, limits).content
    reject_unsupported_binary(content)
    if is_workbook(content):
        sheets = read_workbook(content, limits)
    else:
        text = _decode_without_option(content)
        if _JSON_START.match(text):
            return FillInputDocument(parse_json(text, limits), [])
        if text.lstrip().startswith("<"):
            raise InvalidInputError("The file is XML, but should be a table or JSON. Is it the model?")
        sheets = [_split_delimited(text)]
    nonempty_sheets = [records for records in map(_extract_rows, sheets) if records]
    if not nonempty_sheets:
        raise InvalidInputError("The file is empty.")
    return FillInputDocument(None, nonempty_sheets)


def _decode_without_option(content: bytes) -> str:
    """Decode `content`. These files have no `encoding` option, so an ambiguity offers no choices."""
    try:
        return decode_text(content, None)
    except AmbiguousInputError:
        raise InvalidInputError(
            "The file's encoding is ambiguous. Save it as UTF-8.", code="ambiguous_encoding"
        ) from None


def _split_delimited(text: str) -> Sheet:
    """Split `text` as any table, except that spaces separate cells only where most lines end in a number."""
    sheet = split_text(text, ReadOptions())
    rows = sheet.sample.values()
    is_name_list = sheet.delimiter == " " and 2 * sum(
        parse_decimal(get_nonempty_cells(row)[-1]) is None for row in rows
    ) > len(rows)
    return split_text(text, ReadOptions(delimiter="\t")) if is_name_list else sheet


def _check_decimal_separators(records: list[FillInputRow]) -> None:
    """Reject numbers such as `1.000` in a table with decimal commas: the point is probably a thousands separator."""
    if any(_DECIMAL_COMMA.fullmatch(cell) for record in records for cell in record.cells):
        for record in records:
            for cell in record.cells:
                if "." in cell and _THOUSANDS.fullmatch(cell.replace(".", ",")):
                    raise InvalidInputError(
                        f"{record.location} has {quote_value(cell)}, but other numbers have a decimal comma. "
                        "Use one decimal separator and no thousands separator."
                    )


def _extract_rows(sheet: Sheet) -> list[FillInputRow]:
    records = []
    for row_index, row in enumerate(chain(sheet.rows, sheet.remaining_rows)):
        if row_index == MAX_ROWS:
            raise LimitError(f"The table has too many rows: the limit is {MAX_ROWS:,}.")
        if get_nonempty_cells(row):
            records.append(FillInputRow(sheet.format_location(row_index), [cell.strip() for cell in row]))
    records = [record for record in records if not _NON_DATA_CELL.fullmatch(get_nonempty_cells(record.cells)[0])]
    _check_decimal_separators(records)
    first_column = min((record.cells.index(get_nonempty_cells(record.cells)[0]) for record in records), default=0)
    return [FillInputRow(location, cells[first_column:]) for location, cells in records]
