"""Detect whether plain text or a workbook contains a list, a table, equations or a database export, and read it."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from app.formats.ambiguity import AmbiguousInputError, FileInterpretation, PreviewHyperedge
from app.formats.bibliographies.exports import detect_export_schema, read_export_records
from app.formats.bibliographies.records import add_bibliography_records
from app.formats.building.builder import HypergraphBuilder
from app.formats.building.report import build_hyperedge_preview
from app.formats.lists import (
    check_is_list,
    find_title_rows,
    is_possible_table,
    read_lines,
    reject_matrix,
    strip_tuple_syntax,
)
from app.formats.messages import quote_value, quote_values
from app.formats.notation.equations import has_arrow
from app.formats.options import ReadLimits, ReadOptions
from app.formats.reaction_tables.reactions import (
    find_equation_column,
    has_reactions,
    is_equation_list,
    read_reaction_table,
    to_single_column_sheet,
)
from app.formats.tables.columns import count_hyperedges
from app.formats.tables.delimited import iter_lines, split_text
from app.formats.tables.memberships import read_set_table
from app.formats.tables.node_columns import select_table_layout
from app.formats.tables.node_table import read_metadata_sheets
from app.formats.tables.sheet import Sheet, get_nonempty_cells
from app.formats.tables.table import SheetTable
from models.core.errors import InvalidInputError

PREVIEW_ROWS = 3000
_PREVIEW_HYPEREDGE_COUNT = 3
HeadReader = Callable[[ReadOptions, HypergraphBuilder], None]


@contextmanager
def attach_previews(read_head: HeadReader, options: ReadOptions, builder: HypergraphBuilder) -> Iterator[None]:
    """Catch `AmbiguousInputError`, add a preview to each interpretation and re-raise.

    Each preview comes from calling `read_head` with the interpretation's options, so it matches the real result.
    """
    try:
        yield
    except AmbiguousInputError as error:
        for interpretation in error.readings:
            interpretation.preview = _build_preview(
                read_head, options.apply_overrides(interpretation.options), builder.limits
            )
        error.readings = [
            interpretation for interpretation in error.readings if interpretation.preview
        ] or error.readings
        raise


def _build_preview(read_head: HeadReader, options: ReadOptions, limits: ReadLimits) -> list[PreviewHyperedge]:
    builder = HypergraphBuilder(limits, "table")
    try:
        read_head(options, builder)
        hypergraph = builder.build_result().hypergraph
    except AmbiguousInputError as error:  # a further ambiguity: assume its most likely interpretation
        resolved_options = options.apply_overrides(error.readings[0].options) if error.readings else options
        return [] if resolved_options == options else _build_preview(read_head, resolved_options, limits)
    except InvalidInputError:
        return []
    rows = np.argsort(hypergraph.edges.sizes < 2, kind="stable")[
        :_PREVIEW_HYPEREDGE_COUNT
    ]  # prefer hyperedges with several nodes
    return [build_hyperedge_preview(hypergraph, row, builder.source.has_dates) for row in rows.tolist()]


def select_sheets(sheets: list[Sheet], options: ReadOptions) -> list[Sheet]:
    """Return the sheets to read. Raise `AmbiguousInputError` if `options.sheet` is unknown, or needed and unset."""
    return _get_named_sheets(sheets, options.sheet) if options.sheet else _detect_data_sheets(sheets, options)


def _get_named_sheets(sheets: list[Sheet], requested: str) -> list[Sheet]:
    by_name = {(sheet.name or "").strip().casefold(): sheet for sheet in sheets}
    names = [requested] if requested.strip().casefold() in by_name else requested.split(",")
    for name in names:
        if name.strip().casefold() not in by_name:
            raise _build_sheet_error(f"There is no sheet {quote_value(name)}.", sheets)
    return [by_name[name] for name in dict.fromkeys(name.strip().casefold() for name in names)]


def _detect_data_sheets(sheets: list[Sheet], options: ReadOptions) -> list[Sheet]:
    """Return the main reaction sheet and any exchange sheets, or else the only sheet that contains a table."""
    columns = [find_equation_column(sheet) if has_reactions(sheet, options) else None for sheet in sheets]
    reaction_sheets = [(sheet, column) for sheet, column in zip(sheets, columns, strict=True) if column is not None]
    if reaction_sheets:
        exchange_sheets = [sheet for sheet, column in reaction_sheets if _is_exchange_sheet(sheet, column)]
        main_sheets = sorted(
            (sheet for sheet, column in reaction_sheets if not _is_exchange_sheet(sheet, column)),
            key=lambda sheet: -len(sheet.rows),
        )
        if len(main_sheets) > 1 and 4 * len(main_sheets[1].rows) > len(main_sheets[0].rows):
            raise _build_sheet_error("Several sheets contain reactions.", main_sheets + exchange_sheets)
        return main_sheets[:1] + exchange_sheets
    candidates = [sheet for sheet in sheets if sheet.sample]
    names = options.get_column_names()
    for filtered in (
        [sheet for sheet in candidates if any(len(get_nonempty_cells(row)) > 1 for row in sheet.sample.values())],
        [sheet for sheet in candidates if sheet.find_header_row(names) is not None],
        [sheet for sheet in candidates if names and sheet.find_row_with_names(names) is not None],
    ):
        candidates = filtered or candidates
    if len(candidates) > 1:
        raise _build_sheet_error("Several sheets contain a table.", candidates)
    return candidates


def _is_exchange_sheet(sheet: Sheet, column: int) -> bool:
    cells = [row[column].split() for row in sheet.sample.values() if has_arrow(row[column])]
    return 2 * sum(has_arrow(tokens[0]) or has_arrow(tokens[-1]) for tokens in cells if len(tokens) > 1) > len(cells)


def _build_sheet_error(cause: str, sheets: list[Sheet]) -> AmbiguousInputError:
    names = [sheet.name or "" for sheet in sheets]
    interpretations = [
        FileInterpretation(label=f"The sheet {quote_value(name)}", options={"sheet": name}) for name in names[:10]
    ]
    return AmbiguousInputError(
        f"{cause} Set `sheet` to one or more of: {quote_values(names)}.", {"sheet": names}, interpretations
    )


_SOURCE_CODE = re.compile(r'^-[a-z]|[\[({]$|^[^\[]*\]|^[^"]*"[^"]*$')
_BLANK_OR_COMMENT_LINE = re.compile(r"\n(?=[ \t,;\r]*(?:\n|$)|#[ #])")


def read_text_layout(text: str, options: ReadOptions, builder: HypergraphBuilder) -> None:
    """Detect the layout of `text` and add its hyperedges to `builder`."""
    if text.startswith("```"):  # a Markdown code fence
        text = re.sub(r"(?m)^```\w*", "", text)
    text = strip_tuple_syntax(text)
    with attach_previews(partial(_read_text_rows, text, PREVIEW_ROWS), options, builder):
        _check_line_limit(text, options, builder)
        _read_text_rows(text, None, options, builder)


def read_sheets(sheets: list[Sheet], options: ReadOptions, builder: HypergraphBuilder) -> None:
    """Select among a workbook's `sheets` and add their hyperedges to `builder`."""
    with attach_previews(partial(_read_selected_sheets, list(map(_truncate_sheet, sheets))), options, builder):
        _read_selected_sheets(sheets, options, builder)


def _truncate_sheet(sheet: Sheet) -> Sheet:
    return replace(sheet, rows=sheet.rows[:PREVIEW_ROWS])


def _check_line_limit(text: str, options: ReadOptions, builder: HypergraphBuilder) -> None:
    """Check the hyperedge limit before the lines are split into rows, which take 40 times the memory.

    A membership table may have more rows than the limit, so its distinct hyperedges are counted instead.
    """
    line_count = max(text.count("\n"), text.count("\r")) + 1
    if line_count <= builder.limits.hyperedges:
        return
    head = split_text(text, options, PREVIEW_ROWS)
    header = head.find_header_row(options.get_column_names())
    if (header is not None or options.get_column_names()) and not has_reactions(head, options):
        table = SheetTable(head, head.resolve_header_row(options), HypergraphBuilder(builder.limits), options=options)
        if any("\n" in cell for row in head.rows for cell in row):
            return
        node_columns, edge_column, row_per_hyperedge = select_table_layout(table)
        if not row_per_hyperedge:
            delimiter, width = head.delimiter or ",", len(table.header)
            builder.check_capacity(
                count_hyperedges(text.encode(), delimiter, table.start_row, width, edge_column or 0, node_columns[0])
            )
            return
    ignored_line_count = sum(1 for _ in _BLANK_OR_COMMENT_LINE.finditer(f"\n{text}"))
    builder.check_capacity(
        line_count - ignored_line_count - (len(find_title_rows(head)) if header is None else header + 1)
    )


def _read_text_rows(text: str, max_rows: int | None, options: ReadOptions, builder: HypergraphBuilder) -> None:
    head = split_text(text, options, PREVIEW_ROWS)
    if options.format == "equations" or is_equation_list(text, head, options):
        builder.findings.format = "equations"
        text = text if max_rows is None else "".join(islice(iter_lines(text), max_rows))
        read_reaction_table(to_single_column_sheet(text), options, builder)
    else:
        sheet = head if max_rows else split_text(text, options.model_copy(update={"delimiter": head.delimiter}))
        _read_sheet(sheet, head, options, builder)


def _read_selected_sheets(sheets: list[Sheet], options: ReadOptions, builder: HypergraphBuilder) -> None:
    for sheet in select_sheets(sheets, options):
        _read_sheet(sheet, _truncate_sheet(sheet), options, builder)
    if builder.directed:
        read_metadata_sheets([sheet for sheet in sheets if sheet.name not in builder.findings.sheets], builder)
    unread = [sheet for sheet in sheets if sheet.name not in builder.findings.sheets and sheet.sample]
    builder.findings.add_note("unused", *(f"sheet {sheet.name}" for sheet in unread))


def _read_sheet(sheet: Sheet, head: Sheet, options: ReadOptions, builder: HypergraphBuilder) -> None:
    """Read `sheet`. Its layout is detected from `head`, which contains its first rows."""
    builder.findings.format = "table"
    if detected := detect_export_schema(sheet, options):
        schema, header = detected
        builder.findings.format = schema.format
        table = SheetTable(sheet, header, builder)
        add_bibliography_records(read_export_records(table, schema), builder)
        table.report_columns()
    elif options.equation_column or options.format == "equations" or has_reactions(sheet, options):
        read_reaction_table(sheet, options, builder)
    elif _is_list(head, options):
        builder.findings.format = "lines"
        read_lines(sheet, options, builder)
    else:
        first_row = min(sheet.sample.keys() - find_title_rows(sheet), default=0)
        read_set_table(SheetTable(sheet, sheet.resolve_header_row(options), builder, first_row, options), builder)


def _is_list(head: Sheet, options: ReadOptions) -> bool:
    """Return whether each line is a hyperedge. Raise `AmbiguousInputError` if it is clearly neither a
    list nor a table.
    """
    if options.format == "lines" or not head.sample:
        return True
    if options.get_column_names():
        return False
    header = None if options.header is False else head.find_header_row()
    if header is None or head.score_header_row(header) < 2:
        reject_matrix(head)
    if options.format == "table" or options.header or options.header_row:
        return False
    if header is not None or is_possible_table(head):
        header = head.resolve_header_row(options)
        if header is not None and any(map(_SOURCE_CODE.search, head.rows[header])):
            check_is_list(head, options)  # a word such as `set` or `nodes` does not make a script a table
        return False
    check_is_list(head, options)
    return True
