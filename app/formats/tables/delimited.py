"""Split delimited text into rows and cells."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from itertools import count, islice, takewhile

from app.formats.messages import quote_value
from app.formats.options import ReadOptions
from app.formats.tables.sheet import SAMPLE_ROW_COUNT, Sheet, SheetRow, get_nonempty_cells
from models.core.errors import InvalidInputError

_DELIMITERS = "\t;|,"  # ordered from rarest to most common within names
DELIMITER_ALIASES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_QUOTED_CELL = re.compile(r'(?<![^\t;|, \r\n])"[^"]*+"')
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[\r\n]')
csv.field_size_limit(2**31 - 1)  # the upload limit bounds the cell size


def iter_lines(text: str) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")  # StringIO uses 4 bytes per character


def split_text(text: str, options: ReadOptions, max_rows: int | None = None) -> Sheet:
    """Split `text` into a sheet, detecting the delimiter if `options` has none. With `max_rows`, read
    only the start.
    """
    text = (text if max_rows is None else text[:1_000_000]).replace("\xa0", " ")  # treat no-break spaces as spaces
    sample_row_count = SAMPLE_ROW_COUNT + sum(
        1 for _ in takewhile(lambda line: line.startswith("#"), islice(iter_lines(text[:100_000]), 2000))
    )
    prefix = "".join(islice(iter_lines(text[:1_000_000]), sample_row_count))
    delimiter = (
        DELIMITER_ALIASES.get(options.delimiter, options.delimiter)
        if options.delimiter
        else _detect_delimiter(prefix, options)
    )
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InvalidInputError(
            f"`delimiter` must be one character, `tab` or `space`, but is {quote_value(delimiter)}."
        )
    if max_rows is None:
        rows = _iter_checked_rows(text, delimiter)
        sheet = Sheet(
            list(islice(rows, sample_row_count)), delimiter=delimiter, content=text.encode(), remaining_rows=rows
        )
    else:
        sheet = Sheet(
            list(islice(_iter_lenient_rows(text, delimiter), sample_row_count + max_rows)), delimiter=delimiter
        )
    if _EXCEL_HINT.match(text):
        sheet.rows[0] = []
    return sheet


def _detect_delimiter(prefix: str, options: ReadOptions) -> str:
    """Return the delimiter that yields a header, or else rows of equal width, or else splits the most lines."""
    if hint := _EXCEL_HINT.match(prefix):
        return hint[1]
    sheets = {delimiter: Sheet(list(_iter_lenient_rows(prefix, delimiter))) for delimiter in _DELIMITERS}
    headers = {delimiter: sheets[delimiter].find_header_row(options.get_column_names()) for delimiter in _DELIMITERS}
    scores = {
        delimiter: (sheets[delimiter].has_membership_header(), sheets[delimiter].score_header_row(row))
        for delimiter, row in headers.items()
        if row is not None and len(get_nonempty_cells(sheets[delimiter].rows[row])) > 1
    }
    if scores and options.format != "lines":
        return max(scores, key=scores.__getitem__)
    masked_text = _QUOTED_CELL.sub("x", prefix)  # ignore delimiters within quotes
    widths = {
        delimiter: [len(row) for row in Sheet(list(_iter_lenient_rows(masked_text, delimiter))).sample.values()]
        for delimiter in _DELIMITERS + " "
    }
    for delimiter in _DELIMITERS:
        # Some programs end every row except the header with a delimiter.
        if len(widths[delimiter]) > 2 and min(widths[delimiter]) > 1 and len(set(widths[delimiter][1:])) == 1:
            return delimiter
    # Skip the first line, which may be a title that contains a comma.
    split_counts = {
        delimiter: sum(width > 1 for width in row_widths[len(row_widths) > 2 :])
        for delimiter, row_widths in widths.items()
    }
    max_split_count = max(split_counts[delimiter] for delimiter in _DELIMITERS)
    if split_counts[" "] > 4 * max_split_count:
        return " "
    frequent_delimiters = [delimiter for delimiter in _DELIMITERS if 2 * split_counts[delimiter] >= max_split_count > 0]
    return next(
        iter(frequent_delimiters + [delimiter for delimiter in widths if max(widths[delimiter], default=0) > 1]), ","
    )


def _iter_lenient_rows(text: str, delimiter: str) -> Iterator[SheetRow]:
    return csv.reader(iter_lines(text), delimiter=delimiter, skipinitialspace=True)


def _iter_checked_rows(text: str, delimiter: str) -> Iterator[SheetRow]:
    strict_reader = csv.reader(
        iter_lines(text if '"' in text else ""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    valid_row_counter = count()
    try:
        deque(zip(strict_reader, valid_row_counter, strict=False), maxlen=0)
    except csv.Error as error:
        if delimiter == "\t":  # most programs write TSV without quoting, so treat quotes as text
            return csv.reader(iter_lines(text), delimiter=delimiter, quoting=csv.QUOTE_NONE)
        # Text after a closing quote is harmless, but an unclosed quote consumes the following rows.
        invalid_row_index = next(valid_row_counter)
        if "end of data" in str(error) or any(
            "\n" in "".join(row) for row in islice(_iter_lenient_rows(text, delimiter), invalid_row_index, None)
        ):
            message = (
                f"Line {invalid_row_index + 1} has a quote that is not closed properly. The file may be truncated."
            )
            raise InvalidInputError(message) from None
    return _iter_lenient_rows(text, delimiter)
