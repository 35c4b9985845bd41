"""Plain lists with one hyperedge per line: the reader, and the checks that text is such a list."""

import re
from array import array
from collections import Counter
from itertools import chain

import numpy as np

from app.formats.ambiguity import AmbiguousInputError, FileInterpretation
from app.formats.bibliographies.records import INITIALS, clean_author_names, rejoin_initials
from app.formats.building.builder import HypergraphBuilder
from app.formats.decoding.unsupported import MEMBERSHIP_TABLE_HINT
from app.formats.messages import quote_value
from app.formats.options import ReadOptions
from app.formats.tables.dates import DATE_PATTERN
from app.formats.tables.sheet import Sheet, SheetRow, get_nonempty_cells
from models.core.errors import InvalidInputError
from models.core.hyperedges import Hyperedges

_LABEL = re.compile(r"([^:]+):(?:\s+|$)")
_MAX_TITLE_LINES = 5
_TUPLE = re.compile(r"^[ \t]*(?:frozenset\()?[(\[{]([^()\[\]{}\n]*+)[)\]}]{1,2}[ \t,]*$", re.MULTILINE)
_SINGLE_QUOTED = re.compile(r"""(?<![^\s,])'([^'"\n]*)'(?![^\s,])""")


def read_lines(sheet: Sheet, options: ReadOptions, builder: HypergraphBuilder) -> None:
    """Add a hyperedge for each line of `sheet`. If `hyperedge_column` is 1, the first cell is the hyperedge id."""
    if options.hyperedge_column not in (None, "1"):
        raise InvalidInputError("With `format` lines, `hyperedge_column` can only be 1: the first cell of each line.")
    skipped_rows = {
        *find_title_rows(sheet),
        sheet.resolve_header_row(options) if options.header or options.header_row else None,
    }
    sample = [get_nonempty_cells(row) for row_index, row in sheet.sample.items() if row_index not in skipped_rows]
    is_labelled = has_labels(sample)
    has_initials = sheet.delimiter == "," and any(INITIALS.fullmatch(cell) for row in sample for cell in row[1:])
    get_node_index = builder.nodes.index_by_id.__getitem__
    sizes, members = array("q"), array("i")
    ids: list[str | None] = []
    for row_index, row in enumerate(chain(sheet.rows, sheet.remaining_rows)):
        if row_index in skipped_rows or (row and "#" in row[0] and sheet.is_comment(row[0])):
            sheet.report_skipped_row(row_index, row, builder.findings)
        elif cells := list(filter(None, map(str.strip, row))):
            if options.hyperedge_column:
                ids.append(cells.pop(0))
            elif is_labelled:
                label = _LABEL.match(cells[0])
                ids.append(label[1].strip() if label else None)
                cells = get_nonempty_cells([cells[0][label.end() :], *cells[1:]]) if label else cells
            if has_initials or cells[-1:] == ["et al."]:
                cells = rejoin_initials(clean_author_names(cells))
            sizes.append(len(cells))
            members.extend(map(get_node_index, cells))
    builder.add_hyperedges(Hyperedges.from_sizes(np.array(sizes), np.array(members)), ids)
    if sheet.name is not None:
        builder.findings.sheets.append(sheet.name)


def strip_tuple_syntax(text: str) -> str:
    """Remove the brackets and single quotes from `text` if its lines are tuples or sets, as Python prints them."""
    lines = [line for line in text[:10_000].splitlines()[:20] if line.strip() and not line.startswith("#")]
    if not lines or not all(map(_TUPLE.fullmatch, lines)):
        return text
    return _SINGLE_QUOTED.sub(r'"\1"', _TUPLE.sub(r"\1", re.sub(r"\r\n?", "\n", text)))


def has_labels(rows: list[SheetRow]) -> bool:
    """Return whether every row starts with a label, as in `e1: a b c`."""
    return bool(rows) and all(_LABEL.match(row[0]) for row in rows)


def find_title_rows(sheet: Sheet) -> list[int]:
    """Return the indices of leading title rows.

    Title rows share no cell with the rows below, and either precede a blank line or differ from them in form.
    """
    row_indices, rows = list(sheet.sample), [get_nonempty_cells(row) for row in sheet.sample.values()]
    rows_after_blank = [row_index for row_index in row_indices[1:] if not get_nonempty_cells(sheet.rows[row_index - 1])]
    for title_count in range(min(_MAX_TITLE_LINES, len(rows) - 2), 0, -1):
        above, below = set(chain(*rows[:title_count])), set(chain(*rows[title_count:]))
        if all(map(str.isdigit, below)) and not any(all(map(str.isdigit, row)) for row in rows[:title_count]):
            return row_indices[:title_count]
        are_phrases = all(" " in row[0] and len(row) == 1 for row in rows[:title_count])
        is_separated = rows_after_blank == [row_indices[title_count]] and title_count < len(rows) - title_count
        if below.isdisjoint(above) and (is_separated or (are_phrases and not any(" " in cell for cell in below))):
            return row_indices[:title_count]
    return []


_NUMBER = re.compile(r"[-+]?[0-9]+(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]+)?|TRUE|FALSE|True|False")
_ZERO = re.compile(r"0(?:[.,]0+)?|FALSE|False")
# Matches a sentence ending, a common function word or source code syntax.
_PROSE = re.compile(
    r"[^\W\d_A-Z]{2}[.?!](?:\s|$)|[。、，]|\b(?:is|are|was|be|you|we|it|this|that|with|have|ist|und|est|les|que)\s"
    r"|[={}]|^[-*>] |\w\(\)"
)
_PROSE_WORD = re.compile(r"(?i:the|and|of|to|for|in)|.*[,;:]|[-*+=/|]+")


# Not part of an id: operators, unmatched brackets, a leading symbol, or being a decimal number or a `KEY:value` field.
_NON_ID = re.compile(
    r"""[={}<>\\`]|^[^\w#@(\["'‘“¿¡]|^[^(]*\)|\([^)]*$|^[^\[]*\]|\[[^\]]*$|^[0-9]+\.[0-9]+$|^[A-Z-]+:[^0-9 ]|:$"""
)


def _find_missing_evidence(rows: list[SheetRow], delimiter: str | None, options: ReadOptions) -> str | None:
    """Return the first property of a list that `rows` lack, or None if they have all of them."""
    groups = [row for row in rows if len(row) > 1]
    if _is_possible_prose(rows, delimiter):
        return "it resembles prose"
    if not options.delimiter and _find_stray_delimiter(rows):
        return "it mixes delimiters"
    if not groups or options.single_nodes:  # the builder rejects a file of single nodes, unless they are allowed
        return None
    non_ids = [
        next((cell for cell in row if _NON_ID.search(cell[:300]) or DATE_PATTERN.match(cell)), "") for row in rows
    ]
    if 20 * sum(map(bool, non_ids)) > len(rows):
        return f"{quote_value(next(filter(None, non_ids)))} does not resemble a node id"
    if 2 * len(groups) < len(rows):
        return "most lines have only one value"
    if sum(len(set(row)) < len(row) for row in groups) > max(len(groups) / 5, len(groups) > 2):
        return "many lines repeat a value"
    line_counts = Counter(chain.from_iterable(map(set, rows)))
    if len(rows) > 2 and 5 * sum(any(line_counts[cell] > 1 for cell in row) for row in groups) < len(groups):
        return "few lines share a value"
    return None


def check_is_list(sheet: Sheet, options: ReadOptions) -> None:
    """Raise `AmbiguousInputError` unless the lines are overlapping sets of ids, with no id or time in front."""
    rows = [get_nonempty_cells(row) for row in _get_body_rows(sheet)]
    if has_labels(rows):
        rows = [get_nonempty_cells([row[0].partition(":")[2], *row[1:]]) for row in rows]
    if reason := _find_missing_evidence(rows, sheet.delimiter, options):
        text = "".join(chain(*rows[:50]))
        delimiters = dict.fromkeys(
            [sheet.delimiter or ",", *(delimiter for delimiter in "\t;|, " if delimiter in text)]
        )
        raise AmbiguousInputError(
            f"The text may not be a list of hyperedges: {reason}. It starts {quote_value(' '.join(rows[0]))}. If each "
            f"line is a hyperedge, set `format` to lines, and `delimiter` to the character between its nodes.",
            readings=[
                FileInterpretation(
                    label=f"Each line is a hyperedge, split at {quote_value(delimiter)}",
                    options={"format": "lines", "delimiter": {" ": "space", "\t": "tab"}.get(delimiter, delimiter)},
                )
                for delimiter in delimiters
            ],
        )
    first_cells, other_cell_counts = {row[0] for row in rows if row}, Counter(cell for row in rows for cell in row[1:])
    if (
        len(first_cells) > 4
        and first_cells.isdisjoint(other_cell_counts)
        and 2 * len(other_cell_counts) <= other_cell_counts.total()
    ):
        raise AmbiguousInputError(
            f"The first cell of a line, such as {quote_value(min(first_cells))}, occurs in no other column. "
            f"Is it a node? "
            "Set `format` to lines, and if it is the line's id, `hyperedge_column` to 1.",
            readings=[
                FileInterpretation(
                    label="The first cell is the line's id", options={"format": "lines", "hyperedge_column": "1"}
                ),
                FileInterpretation(label="The first cell is a node", options={"format": "lines"}),
            ],
        )


def _get_body_rows(sheet: Sheet) -> list[SheetRow]:
    return _get_data_rows(sheet)[len(find_title_rows(sheet)) :]


def _get_data_rows(sheet: Sheet) -> list[SheetRow]:
    return [
        [cell.strip() for cell in row] for row in sheet.rows if get_nonempty_cells(row) and not sheet.is_comment(row[0])
    ]


def _is_possible_prose(rows: list[SheetRow], delimiter: str | None) -> bool:
    """Return whether `rows` resemble prose, mainly by whether over 20% of them look like sentences."""
    counts, single_cell_rows = Counter(chain(*rows)), [row for row in rows if len(row) == 1]
    if delimiter == " ":
        if len(rows) > 2 and len(counts) == counts.total() and all(word[1:].isalpha() for word in counts):
            return True  # no word repeats, as in a list of full names
        is_prose = [any(map(_PROSE_WORD.fullmatch, row)) or bool(_PROSE.search(" ".join(row))) for row in rows]
    elif delimiter != "," and 5 * len(single_cell_rows) <= len(rows):
        return False  # prose does not have a tab, semicolon or pipe in nearly every line
    else:  # book titles are phrases too, but they repeat in other lines
        unique_cells = ([cell for cell in row if counts[cell] == 1] for row in rows)
        is_prose = [any(_PROSE.search(cell) or cell.count(" ") > 7 for cell in cells) for cells in unique_cells]
    return 5 * sum(is_prose) > len(rows) or 3 * sum(" " in row[0] for row in single_cell_rows) > 2 * len(rows)


def _find_stray_delimiter(rows: list[SheetRow]) -> str | None:
    """Return a delimiter that occurs in a single-cell row but in no cell of the other rows, or None."""
    names = "".join(chain.from_iterable(row for row in rows if len(row) > 1))
    return next(
        (
            delimiter
            for row in rows
            if len(row) == 1
            for delimiter in "\t;|,"
            if delimiter in row[0] and delimiter not in names
        ),
        None,
    )


def is_possible_table(sheet: Sheet) -> bool:
    """Return whether the rows of `sheet` have the column structure of a table."""
    rows = _get_body_rows(sheet)
    if has_labels(list(map(get_nonempty_cells, rows))) or (sheet.delimiter == " " and _is_possible_prose(rows, " ")):
        return False
    return _has_columns(rows) or _has_columns(_get_data_rows(sheet))  # a text header above numbers looks like a title


def _has_columns(rows: list[SheetRow]) -> bool:
    """Return whether each column has its own values, as in a table. In a list, any node may occur at any index."""
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    full_width_rows = [row for row in rows if len(row) == width]
    if width < 2 or len(full_width_rows) < max(2, 0.9 * len(rows) - 1):
        return False
    first, *body = full_width_rows
    if width == 2 and all(map(str.isdecimal, chain(*full_width_rows))):
        return True  # edges, or pairs of a node and a hyperedge
    if 4 * sum(row[: len(get_nonempty_cells(row))] != get_nonempty_cells(row) for row in body) > len(body):
        return True  # empty cells precede non-empty ones
    columns = [set(column) - {""} for column in zip(*body, strict=True)]
    if any(column and all(map(DATE_PATTERN.fullmatch, column)) for column in columns):
        return True
    if len(body) < 2 or not all(map(all, body)):  # a spreadsheet pads the short lines of a list
        return len(body) > 1 and _has_header(first, body)
    columns = [column | {cell} for column, cell in zip(columns, first, strict=True)]
    counts = Counter(chain(*columns))
    is_disjoint = [all(counts[cell] == 1 for cell in column) for column in columns]
    column_types = [(all(map(str.isdecimal, column)), all(map(_NUMBER.fullmatch, column))) for column in columns]
    is_distinctive = [
        len(column) > 3 or column_types.count(column_type) == 1
        for column, column_type in zip(columns, column_types, strict=True)
    ]
    return (
        _has_header(first, body)
        or any(disjoint and distinctive for disjoint, distinctive in zip(is_disjoint, is_distinctive, strict=True))
        or (all(is_disjoint) and width < counts.total() < width * len(full_width_rows))
        or (width > 2 and all(is_integer for is_integer, _ in column_types) and _has_time_column(full_width_rows))
    )


def _has_time_column(rows: list[SheetRow]) -> bool:
    """Return whether the first column is non-decreasing and far exceeds the numeric node ids."""
    first_values = [float(row[0]) for row in rows]
    return first_values == sorted(first_values) and first_values[-1] > 3 * max(
        float(cell) for row in rows for cell in row[1:]
    )


def _has_header(first: SheetRow, body: list[SheetRow]) -> bool:
    """Return whether `first` is text above a numeric column, a column of lists, or many rows that all share nodes."""
    counts = Counter(chain(*body))
    if any(cell in counts or _NUMBER.fullmatch(cell) for cell in get_nonempty_cells(first)):
        return False
    columns = list(zip(*body, strict=True))
    return (
        any(all(map(_NUMBER.fullmatch, column)) for column in columns)
        or any(2 * sum(bool(re.search("[;|,]", cell)) for cell in column) > len(body) for column in columns)
        or (
            len(body) >= 10
            and all(first)
            and all(any(counts[cell] > 1 for cell in get_nonempty_cells(row)) for row in body)
        )
    )


def reject_matrix(sheet: Sheet) -> None:
    """Raise `InvalidInputError` if `sheet` is a numeric matrix."""
    if _is_matrix(_get_data_rows(sheet)) or _is_matrix(_get_body_rows(sheet)):
        raise InvalidInputError(
            f"The table is a matrix of numbers, which hyperfill does not read. "
            f"{MEMBERSHIP_TABLE_HINT} If it is not a matrix, set `node_column`, or set `format` to lines."
        )


def _is_matrix(rows: list[SheetRow]) -> bool:
    """Return whether `rows` are numeric, and either have row and column labels or are sparse."""
    body = [row[1:] for row in rows[1:]]
    if len(body) < 2 or len(body[0]) < 2 or any(len(row) != len(body[0]) for row in body):
        return False
    cells = get_nonempty_cells(list(chain(*body)))
    if not all(_NUMBER.fullmatch(cell) or cell in "xX" for cell in cells):
        return False
    zero_count = sum(bool(_ZERO.fullmatch(cell)) for cell in cells) + sum(row.count("") for row in body)
    rows_with_duplicates = sum(len(set(get_nonempty_cells(row))) < len(get_nonempty_cells(row)) for row in rows[1:])
    is_labelled = not any(_NUMBER.fullmatch(cell) for cell in chain(rows[0], (row[0] for row in rows)))
    is_sparse = 4 * zero_count >= len(body) * len(body[0])
    if is_labelled:
        return is_sparse or (len(body[0]) > 2 and len({row[0] for row in rows}) == len(rows))
    return is_sparse and 2 * rows_with_duplicates >= len(body)
