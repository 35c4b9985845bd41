"""Read tables with one equation per row, and plain lists of equations."""

import math
import re
from collections import Counter
from itertools import compress

from app.formats.ambiguity import build_ambiguity_error
from app.formats.building.builder import HypergraphBuilder
from app.formats.building.flux_model import ReactionAttributes
from app.formats.messages import quote_value
from app.formats.notation.annotations import parse_annotation_cell
from app.formats.notation.equations import ParsedEquation, has_arrow, parse_equation
from app.formats.options import ReadOptions
from app.formats.reaction_tables import modelseed
from app.formats.tables.delimited import iter_lines
from app.formats.tables.headers import (
    HEADERS_BY_ROLE,
    is_known_header,
    is_member_list_header,
    is_transaction_header,
    normalise_header,
)
from app.formats.tables.labels import add_hyperedge_labels
from app.formats.tables.sheet import Sheet, get_nonempty_cells
from app.formats.tables.table import MISSING_VALUES, SheetTable, parse_boolean
from models.core.hyperedges import Reaction

_ID = re.compile(r"[A-Za-z][\w.()-]+:?|[0-9]+")
_REACTION_SYNTAX = re.compile(r" \+ |<[-=?]+>|[⇌↔]|>>")
_NON_ASSIGNMENT_SYNTAX = re.compile(r" \+ |[<>]|[^\x00-\x7f]")


def find_equation_column(sheet: Sheet) -> int | None:
    """Return the column in which most cells are equations, or None.

    Among several, prefer the one named `equation`, then more arrows, then shorter text (ids rather than names).
    """
    if sheet.has_membership_header():
        return None
    cell_counts: Counter[int] = Counter()
    arrow_counts: Counter[int] = Counter()
    total_lengths: Counter[int] = Counter()
    for row in sheet.sample.values():
        for column, cell in enumerate(row[:100]):
            if arrow := has_arrow(cell[:5000]):
                arrow_counts[column] += arrow
                total_lengths[column] += len(cell)
            cell_counts[column] += bool(
                arrow
                or (cell.strip() and not is_known_header(cell) and (arrow_counts or len(get_nonempty_cells(row)) > 1))
            )
    columns = [
        column
        for column in arrow_counts
        if 2 * arrow_counts[column] >= cell_counts[column] and 10 * arrow_counts[column] >= len(sheet.sample)
    ]
    named_columns = {
        column
        for row in sheet.sample.values()
        for column in columns
        if row[column : column + 1] and normalise_header(row[column]) == "equation"
    }
    return max(
        columns,
        key=lambda column: (column in named_columns, arrow_counts[column], -total_lengths[column]),
        default=None,
    )


def to_single_column_sheet(text: str) -> Sheet:
    """Return each line as one cell, since names may contain commas. Strip a spreadsheet's quotes and empty cells."""
    lines = (re.split(r"\s#\s", line, maxsplit=1)[0].strip().rstrip(",;\t ") for line in iter_lines(text))
    return Sheet([[line[1:-1].replace('""', '"') if line[:1] == line[-1:] == '"' else line] for line in lines])


def is_tabular(sheet: Sheet) -> bool:
    """Return whether the delimiter separates columns, unlike the comma in `2,3-bisphosphoglycerate`."""
    column = find_equation_column(sheet)
    if column is None:
        return False
    rows = [row for row in sheet.sample.values() if any(map(has_arrow, row))]
    header = find_equation_header_row(sheet, column)
    if sheet.delimiter == " " or 2 * sum(len(row) > 1 for row in rows) < len(rows):
        return False
    if (
        header is not None
        and len(get_nonempty_cells(sheet.rows[header])) > 1
        and any(map(is_known_header, sheet.rows[header]))
    ):
        return True
    aligned = all(len(row) > column and has_arrow(row[column]) for row in rows)
    labelled = column > 0 and len({row[0] for row in rows if _ID.fullmatch(row[0].strip())}) == len(rows) > 1
    numeric = all(row[0].strip().isdigit() for row in rows)
    return aligned and (sheet.delimiter == "\t" or (labelled and (not numeric or header is not None)))


def find_first_equation_row(sheet: Sheet, column: int) -> int:
    """Return the index of the first equation row. A line without an arrow is a title unless it
    resembles an equation.
    """
    cells = {row_index: row[column] for row_index, row in sheet.sample.items() if len(row) > column}
    is_single_column = all(len(row) == 1 for row in sheet.sample.values())
    matching_rows = (
        row_index for row_index, cell in cells.items() if has_arrow(cell) or (is_single_column and " + " in cell)
    )
    return next(matching_rows, min(sheet.sample, default=0))


def find_equation_header_row(sheet: Sheet, column: int) -> int | None:
    """Return the index of the header row above the first equation in `column`, or None."""
    preceding_rows = [
        row_index
        for row_index, row in enumerate(sheet.rows[: find_first_equation_row(sheet, column)])
        if row[column : column + 1]
    ]
    preceding_rows = [row_index for row_index in preceding_rows if sheet.rows[row_index][column].strip()]
    named_rows = [
        row_index
        for row_index in preceding_rows
        if normalise_header(sheet.rows[row_index][column]) in HEADERS_BY_ROLE["equation"]
    ]
    multi_cell_rows = [
        row_index
        for row_index in preceding_rows
        if row_index in sheet.sample and len(get_nonempty_cells(sheet.rows[row_index])) > 1
    ]
    return max(named_rows or multi_cell_rows, default=None)


def _can_contain_reactions(options: ReadOptions) -> bool:
    return options.format != "lines" and not (options.node_column or options.hyperedge_column)


def has_reactions(sheet: Sheet, options: ReadOptions) -> bool:
    """Return whether `sheet` is a reaction table. Arrows alone do not suffice: they also occur in free-text columns."""
    column = find_equation_column(sheet) if _can_contain_reactions(options) else None
    if column is None:
        return False
    header = sheet.find_header_row()
    names = [] if header is None else sheet.rows[header]
    if not any(
        is_member_list_header(name) or is_transaction_header(name) or normalise_header(name) in HEADERS_BY_ROLE["node"]
        for name in names
    ):
        return True
    cells = [row[column] for row in sheet.sample.values() if len(row) > column]
    return any(normalise_header(cell) in HEADERS_BY_ROLE["equation"] or _REACTION_SYNTAX.search(cell) for cell in cells)


def is_equation_list(text: str, head: Sheet, options: ReadOptions) -> bool:
    """Return whether `text` has one equation per line, without other columns. `head` contains its first rows."""
    if options.equation_column or options.delimiter or options.header_row or not _can_contain_reactions(options):
        return False
    header = head.find_header_row()
    if is_tabular(head) or (
        header is not None and len(get_nonempty_cells(head.rows[header])) > 1 and head.delimiter != " "
    ):
        return False
    sheet = to_single_column_sheet(text[:100_000])
    lines = [row[0] for row in sheet.sample.values()]
    # Sums without an arrow are malformed equations, not hyperedges that all contain a node named `+`.
    equation_count = sum(has_arrow(line) or " + " in line for line in lines)
    if not 0 < len(lines) <= 2 * equation_count and find_equation_column(sheet) != 0:
        return False
    if len(lines) > 1 and not any(map(_NON_ASSIGNMENT_SYNTAX.search, lines)):
        message = (
            f"Is {quote_value(lines[-1])} a reaction, or a setting? If these are reactions, set `format` to equations."
        )
        raise build_ambiguity_error(message, "format", {"equations": "Each line is a reversible reaction"})
    return True


_BOTH, _FORWARD, _BACKWARD = (True, True), (False, True), (True, False)  # (can run leftwards, can run rightwards)
_DIRECTIONS = dict.fromkeys(("=", "<=>", "bidirectional"), _BOTH)
_DIRECTIONS |= dict.fromkeys((">", "=>", "forward", "forward only"), _FORWARD)
_DIRECTIONS |= dict.fromkeys(("<", "<=", "backward", "backward only", "reverse", "reverse only"), _BACKWARD)
_EC_NUMBER = re.compile(r"(?<![\w.])[0-9]+(?:\.(?:n?[0-9]+|-)){3}")
_UNSPACED_PLUS = re.compile(r"[\w\]]\+\w| \+[^\W\d]|\]\+ ")


def read_reaction_table(sheet: Sheet, options: ReadOptions, builder: HypergraphBuilder) -> None:
    column = find_equation_column(sheet) or 0
    header = (
        sheet.find_header_row([options.equation_column])
        if options.equation_column
        else find_equation_header_row(sheet, column)
    )
    if options.header is False or max(map(len, sheet.sample.values()), default=0) == 1:
        header = None
    if options.header_row:
        header = options.header_row - 1
    table = SheetTable(sheet, header, builder, find_first_equation_row(sheet, column), options, skip_hash_rows=True)
    if not table.header:
        return
    if modelseed.is_reaction_header(table.header) and not options.equation_column:
        modelseed.add_modelseed_reactions(table, builder)
        return
    requested_column = table.resolve_option_column("equation_column")
    add_equations(
        table, table.read_cells("equation", column if requested_column is None else requested_column), builder
    )


def add_equations(table: SheetTable, texts: list[str], builder: HypergraphBuilder) -> None:
    """Add a reaction for each equation in `texts`, with attributes from the same row of `table`."""
    builder.check_capacity(len(texts) - texts.count(""))
    ids, names = table.read_cells("id", _find_id_column(table, texts)), table.read_cells("name")
    directions, reversals, boundary_species = map(table.read_cells, ("reversible", "reversed", "boundary_species"))
    attributes = _read_reaction_attributes(table)
    is_multi_column = sum(len(get_nonempty_cells(table.get_row(row))) > 1 for row in range(min(50, len(table)))) > 1
    rows = []
    for row, text in enumerate(texts):
        if not text or (
            is_multi_column
            and " + " not in text
            and not has_arrow(text)
            and len(get_nonempty_cells(table.get_row(row))) == 1
        ):
            table.skip_row(row)  # a heading or a footnote
            continue
        equation = parse_equation(text, table.format_location(row))
        id = ids[row].removesuffix(":") or equation.id
        label = id or f"#{len(builder)}"
        if _add_reaction(equation, directions[row], attributes[row], id, names[row], builder):
            builder.findings.add_note("contradicted_arrows", f"{label}: {text}")
        if parse_boolean(reversals[row]):
            builder.source.reversed_rows ^= {len(builder) - 1}
        members = [*equation.reaction.tail, *equation.reaction.head]
        for node in set(boundary_species[row].split(" + ")).intersection(members):
            builder.nodes.declare_node(node, boundary=True)
        if equation.symbolic:
            builder.findings.add_note("assumed_coefficients", label)
        if _UNSPACED_PLUS.search(text) and ">>" not in text:
            builder.findings.add_note("unspaced_plus", *filter(_UNSPACED_PLUS.search, members))
        rows.append(row)
    add_hyperedge_labels(table, rows, builder)
    table.report_columns()


def _read_reaction_attributes(table: SheetTable) -> list[ReactionAttributes]:
    numbers = (table.read_numbers(role) for role in ("lower", "upper", "objective"))
    texts = (table.read_cells(role) for role in ("genes", "subsystem", "annotations", "ec", "unbalanced"))
    attributes = []
    for lower, upper, objective, genes, subsystem, annotation_cell, ec_cell, unbalanced in zip(
        *numbers, *texts, strict=True
    ):
        annotations = parse_annotation_cell(annotation_cell) if annotation_cell else {}
        if codes := _EC_NUMBER.findall(ec_cell):
            annotations["ec-code"] = codes
        attributes.append(
            ReactionAttributes(
                math.nan if lower is None else lower,
                math.nan if upper is None else upper,
                objective if objective and math.isfinite(objective) else 0.0,
                None if genes.lower() in MISSING_VALUES else genes,
                subsystem,
                annotations,
                bool(parse_boolean(unbalanced)),
            )
        )
    return attributes


def _add_reaction(
    equation: ParsedEquation,
    direction: str,
    attributes: ReactionAttributes,
    id: str | None,
    name: str,
    builder: HypergraphBuilder,
) -> bool:
    """Add the reaction, and return whether its arrow was overridden.

    The bounds take precedence, then the `direction` cell, then the arrow. Bounds and words such as `forward` refer to
    the equation from left to right, regardless of its arrow.
    """
    tail, head, reversible = equation.reaction
    left, right = (head, tail) if equation.backward else (tail, head)
    arrow_direction = _BACKWARD if equation.backward else _BOTH if reversible else _FORWARD
    stated_direction = _parse_direction(direction, arrow_direction)
    if math.isnan(attributes.lower) and math.isnan(attributes.upper):
        actual_direction = stated_direction
        reaction = (
            Reaction(right, left) if stated_direction == _BACKWARD else Reaction(left, right, stated_direction == _BOTH)
        )
    else:
        if stated_direction == _BACKWARD and math.isnan(attributes.upper):
            attributes = attributes._replace(upper=0.0)
        reaction = Reaction(left, right, stated_direction != _FORWARD)
        actual_direction = attributes.get_allowed_directions(reaction.reversible)
    builder.add_reaction(reaction, attributes, id, name)
    closed_exchange = reversible and not (tail and head)  # its bounds encode the medium
    return actual_direction != arrow_direction and any(actual_direction) and not closed_exchange


def _parse_direction(cell: str, arrow_direction: tuple[bool, bool]) -> tuple[bool, bool]:
    """Return the direction that `cell` specifies. An irreversible reaction follows `arrow_direction`."""
    reversible = {"reversible": True, "irreversible": False}.get(cell.lower(), parse_boolean(cell))
    if reversible is None:
        return _DIRECTIONS.get(cell.lower(), arrow_direction)
    return _BOTH if reversible else _BACKWARD if arrow_direction == _BACKWARD else _FORWARD


def _find_id_column(table: SheetTable, texts: list[str]) -> int | None:
    """Return the column with an id header, or else the first column before the equations whose cells resemble ids."""
    if (column := table.find_column("id")) is not None:
        return column
    for column in range(min(table.columns_by_role.values())):
        cells = list(compress(table.columns[column].decode_cells(), texts))
        unique = len(set(filter(None, cells))) >= 0.9 * len(cells) and not any(" " in cell for cell in cells[:20])
        if unique and not (table.has_header and all(map(str.isdigit, cells))):
            return column
    return None
