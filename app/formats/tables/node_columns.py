"""Select a table's node and hyperedge columns: those requested, or else the only plausible ones."""

import re
from collections import Counter, defaultdict
from itertools import chain, combinations, permutations
from typing import NamedTuple

import numpy as np

from app.formats.ambiguity import AmbiguousInputError, FileInterpretation, build_ambiguity_error
from app.formats.bibliographies.records import rejoin_initials, split_authors
from app.formats.messages import quote_value, quote_values
from app.formats.tables.dates import DATE_PATTERN
from app.formats.tables.delimited import DELIMITER_ALIASES
from app.formats.tables.headers import (
    HEADERS_BY_ROLE,
    is_known_header,
    is_member_list_header,
    is_transaction_header,
    normalise_header,
)
from app.formats.tables.sheet import get_nonempty_cells
from app.formats.tables.table import SheetTable
from models.core.errors import InvalidInputError

_SINGLE_NAME = re.compile(r"[^,]*|[^, ]+, [^,]+|[^,]+, [^, ]+")  # `Surname, Ann` has a comma, but is not a list


def detect_separators(cells: list[str], header: str) -> list[str]:
    """Return the possible node separators in `cells`: one if unambiguous, and none if the cells are not lists."""
    is_list_column, is_author_column = is_member_list_header(header), _is_author_header(header)
    if cells and all(cell[0] + cell[-1] in ("[]", "{}") for cell in cells):
        return [","]
    for separator in ";|\n" if is_list_column else ";|":
        split_count = sum(separator in cell for cell in cells)
        if split_count and (
            is_list_column
            or is_author_column
            or (5 * split_count >= len(cells) and _has_recurring_items(cells, separator))
        ):
            unsplit_cells = [
                ", ".join(rejoin_initials(get_nonempty_cells(cell.split(","))))
                for cell in cells
                if separator not in cell
            ]
            return (
                [separator]
                if 2 * sum(not _SINGLE_NAME.fullmatch(cell) for cell in unsplit_cells) <= split_count
                else [",", separator]
            )
    if is_author_column and any(" and " in cell for cell in cells):
        names = chain.from_iterable(cell.split(" and ") for cell in cells)
        if all(map(_SINGLE_NAME.fullmatch, names)):
            return [" and "]  # as in BibTeX
    sizes = Counter(map(len, split_cells(cells, ",", header)))
    if is_list_column and max(sizes, default=0) > 1:
        return [",", "none"] if is_author_column and all(map(_SINGLE_NAME.fullmatch, cells)) else [","]
    if 5 * max(sizes.values(), default=0) <= 4 * len(cells) and _has_recurring_items(cells, ","):
        return [","] if max(sizes, default=0) > 2 else []
    return ["space", "none"] if is_list_column and not is_author_column and any(" " in cell for cell in cells) else []


def find_separator(cells: list[str], header: str) -> str:
    """Return the node separator in `cells`, or "none". Raise `AmbiguousInputError` if there are several candidates."""
    candidates = detect_separators(cells, header) or ["none"]
    if len(candidates) == 1:
        return candidates[0]
    message = (
        f"What separates the nodes in a cell of {quote_value(header)}, such as {quote_value(cells[0])}? Set "
        f"`separator`."
    )
    labels = {"none": "Each cell is one node", "space": "Spaces separate the nodes"}
    raise build_ambiguity_error(
        message,
        "separator",
        {separator: labels.get(separator, f"{quote_value(separator)} separates the nodes") for separator in candidates},
    )


def split_cells(cells: list[str], separator: str, header: str) -> list[list[str]]:
    """Split each of `cells` at `separator` into node ids. `header` determines whether they are author names."""
    separator = "\0" if separator == "none" else DELIMITER_ALIASES.get(separator, separator)
    if separator == "," and all(cell[:1] + cell[-1:] in ("[]", "{}", "") for cell in cells):  # from pandas or Postgres
        items = (re.findall(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,]+))""", cell[1:-1]) for cell in cells)
        return [get_nonempty_cells(list(map("".join, matches))) for matches in items]
    if _is_author_header(header):
        return split_authors(cells, separator)
    lists = [get_nonempty_cells(cell.split(separator)) for cell in cells]
    return list(map(rejoin_initials, lists)) if separator == "," else lists


def _is_author_header(header: str) -> bool:
    return normalise_header(header) in ("author", "authors", "authornames", "authorlist", "coauthors", "au")


def _has_recurring_items(cells: list[str], separator: str) -> bool:
    """Return whether items repeat across `cells`. Nodes do, whereas the clauses of titles and abstracts do not."""
    counts = Counter(item for cell in set(cells) for item in set(get_nonempty_cells(cell.split(separator))))
    return len(cells) < 5 or 20 * (counts.total() - len(counts)) > counts.total()


_NODE_HEADERS = ("node", "nodeid", "vertex", "vertexid")
_HYPEREDGE_HEADERS = ("hyperedge", "hyperedgeid", "edge", "edgeid")
_ENDPOINT_HEADERS = {"source", "target"}, {"from", "to"}, {"src", "dst"}, {"u", "v"}
_MAX_COLUMNS, _MAX_ROWS = 40, 20_000  # inspected for layout detection
_MIN_DISTINCT_FRACTION = 0.8  # a column with at least this fraction of distinct cells describes its own row


class TableLayout(NamedTuple):
    node_columns: list[int]
    edge_column: int | None = None
    row_per_hyperedge: bool = True  # False if each row is one membership


def select_table_layout(table: SheetTable) -> TableLayout:
    """Return the layout of `table`, using the columns named in its options or headers.

    Without named columns, accept only a table whose rows are clearly hyperedges; raise `AmbiguousInputError` otherwise.
    """
    node_columns, edge_column = _resolve_named_columns(table)
    if edge_column in node_columns:
        raise InvalidInputError("`node_column` and `hyperedge_column` must name two different columns.")
    columns = _find_candidate_columns(table)
    if len(node_columns) > 1 or (node_columns and edge_column is None and table.options.separator):
        return TableLayout(node_columns, edge_column)
    other_columns = [column for column in columns if column != edge_column and column not in node_columns]
    if edge_column is not None and not node_columns and len(other_columns) == 1:
        node_columns = other_columns
    if node_columns and edge_column is not None:
        return TableLayout(
            node_columns,
            edge_column,
            not table.options.separator and _has_row_per_hyperedge(table, node_columns[0], edge_column),
        )
    row_layouts = [
        TableLayout([column], edge_column) for column in node_columns or other_columns if _is_list_column(table, column)
    ]
    row_layouts += (
        []
        if node_columns
        else [
            TableLayout(column_series, edge_column)
            for column_series in find_column_series(table)
            if edge_column not in column_series
        ]
    )
    row_layouts.sort(key=lambda layout: not is_member_list_header(table.header[layout.node_columns[0]]))
    if len(row_layouts) == 1 and (node_columns or _is_unambiguous_layout(table, row_layouts[0], columns)):
        return row_layouts[0]
    if len(columns) < 2 and not (node_columns and other_columns):
        return TableLayout(node_columns or columns or [0])
    if node_columns and len(other_columns) == 1:
        return TableLayout(node_columns, other_columns[0], False)
    raise _build_layout_error(table, row_layouts, columns, node_columns, edge_column)


def _resolve_named_columns(table: SheetTable) -> tuple[list[int], int | None]:
    options, keys = table.options, list(map(normalise_header, table.header))
    names = [options.node_column] if options.node_column else []
    if names and names[0].strip().casefold() not in map(str.casefold, table.header):
        names = get_nonempty_cells(names[0].split(",")) or names
    node_columns = [table.resolve_option_column("node_column", name) or 0 for name in dict.fromkeys(names)]
    edge_column = table.resolve_option_column("hyperedge_column")
    # Headers such as `group` and `member` are decisive only if the table has no other candidate columns.
    node_names, edge_names = (
        (HEADERS_BY_ROLE["node"], HEADERS_BY_ROLE["hyperedge"])
        if len(_find_candidate_columns(table)) == 2
        else (_NODE_HEADERS, _HYPEREDGE_HEADERS)
    )
    if edge_column is None:
        edge_column = next(
            (column for column, name in enumerate(keys) if name in edge_names and column not in node_columns), None
        )
    return node_columns or [column for column, name in enumerate(keys) if name in node_names and column != edge_column][
        :1
    ], edge_column


def _find_candidate_columns(table: SheetTable) -> list[int]:
    """Return the columns that could contain node or hyperedge ids: all except empty and date columns."""
    cells = {column: table.columns[column].decode_cells(50) for column in range(min(len(table.header), _MAX_COLUMNS))}
    return [
        column
        for column, sample in cells.items()
        if table.columns[column].codes.any()
        and normalise_header(table.header[column]) not in HEADERS_BY_ROLE["time"]
        and not (any(sample) and all(map(DATE_PATTERN.fullmatch, filter(None, sample))))
    ]


def _has_row_per_hyperedge(table: SheetTable, node_column: int, edge_column: int) -> bool:
    """Return whether each row is a hyperedge with a list of nodes.

    If rows share hyperedge ids, each row is one membership instead, and its node cell is not split.
    """
    name, edge_cells = table.header[node_column], table.columns[edge_column]
    separator_candidates = (
        [] if normalise_header(name) in _NODE_HEADERS else detect_separators(table.sample_column(node_column), name)
    )
    if separator_candidates and edge_cells.compute_distinct_fraction() >= (
        _MIN_DISTINCT_FRACTION if is_member_list_header(name) else 1
    ):
        return True
    if separator_candidates in ([";"], ["|"]):
        table.findings.add_note("unsplit_lists", name)
    return False


def _is_list_column(table: SheetTable, column: int) -> bool:
    return bool(detect_separators(table.sample_column(column), table.header[column]))


def find_column_series(table: SheetTable) -> list[list[int]]:
    """Return groups of columns with overlapping values, such as `Author 1`, `Author 2` or `source`, `target`."""
    keys = {column: normalise_header(table.header[column]) for column in _find_candidate_columns(table)}
    stems = defaultdict(list)
    for column, name in enumerate(map(normalise_header, table.header)):
        if numbered := re.fullmatch(r"(\D*?)(?:no)?[0-9]+", name):
            stems[numbered[1]].append(column)
    column_series = [
        [column for column in keys if keys[column] in endpoints]
        for endpoints in _ENDPOINT_HEADERS
        if endpoints <= set(keys.values())
    ]
    for stem, columns in stems.items():
        cells = {column: set(table.sample_column(column)) for column in columns[:_MAX_COLUMNS]}
        min_overlap = 0 if stem else 0.2  # unnamed columns may share a few numbers by coincidence
        overlapping_columns = {
            a for a, b in permutations(cells, 2) if len(cells[a] & cells[b]) > min_overlap * len(cells[a] | cells[b])
        }
        if len(columns) > 1 and f"{stem}s" in HEADERS_BY_ROLE["nodes"]:
            column_series.append(columns)
        elif overlapping_columns:
            column_series.append(columns if stem else sorted(overlapping_columns))
    return column_series


def _is_unambiguous_layout(table: SheetTable, layout: TableLayout, columns: list[int]) -> bool:
    """Return whether each row can only be a hyperedge. A table of loans may also list each book's authors."""
    other_columns = [column for column in columns if column not in layout.node_columns]
    if not table.has_header and len(layout.node_columns) > 1:
        return False
    if any(is_transaction_header(table.header[column]) for column in other_columns) and len(other_columns) > 1:
        return False
    if (
        layout.edge_column is not None
        and table.columns[layout.edge_column].compute_distinct_fraction() < _MIN_DISTINCT_FRACTION
    ):
        return False
    first = layout.node_columns[0]
    is_varied = table.columns[first].compute_distinct_fraction() >= _MIN_DISTINCT_FRACTION
    if is_varied and is_member_list_header(table.header[first]):
        return True
    return not _find_many_to_many_pairs(table, other_columns if is_varied or layout.node_columns[1:] else columns)


def _find_many_to_many_pairs(table: SheetTable, columns: list[int]) -> list[tuple[int, int]]:
    """Return the pairs of `columns` that both have duplicates but jointly distinguish the rows, like
    reader and book.
    """
    repeating = [column for column in columns if table.columns[column].compute_distinct_fraction() <= 0.9]
    codes = {column: table.columns[column].codes[:_MAX_ROWS].astype(np.int64) for column in repeating[:12]}
    pairs = []
    for a, b in combinations(codes, 2):
        distinct_pair_count = len(np.unique(codes[a] << 32 | codes[b]))
        if distinct_pair_count >= len(codes[a]) / 2 and distinct_pair_count > max(
            len(np.unique(codes[column])) for column in (a, b)
        ):
            pairs.append((a, b))
    return pairs


def _build_layout_error(
    table: SheetTable,
    row_layouts: list[TableLayout],
    columns: list[int],
    node_columns: list[int],
    edge_column: int | None,
) -> Exception:
    """Build an `AmbiguousInputError` that offers membership tables, `row_layouts` and pairs of typed nodes."""
    header = table.header
    pairs = _find_many_to_many_pairs(table, columns) or list(combinations(columns[:3], 2))
    pairs.sort(key=lambda pair: -sum(is_known_header(header[column]) for column in pair))
    if fixed_columns := node_columns or ([] if edge_column is None else [edge_column]):
        pairs = [(fixed_columns[0], column) for column in columns if column != fixed_columns[0]]
    ordered_pairs = [
        ordered_pair
        for a, b in pairs
        for ordered_pair in ((a, b), (b, a))
        if node_columns in ([], [ordered_pair[0]]) and edge_column in (None, ordered_pair[1])
    ]
    header_options = {} if table.has_header else {"header": "false"}

    def build_row_interpretation(columns: list[int], **extra_options: str) -> FileInterpretation:
        names = [header[column] for column in columns]
        options = {"node_column": ",".join(names), **extra_options, **header_options}
        return FileInterpretation(label=f"Each row joins its nodes in {quote_values(names)}", options=options)

    interpretations = [
        FileInterpretation(
            label=f"Each {quote_value(header[group_column])} joins its nodes in {quote_value(header[node_column])}",
            options={"node_column": header[node_column], "hyperedge_column": header[group_column], **header_options},
        )
        for node_column, group_column in ordered_pairs[:4]
    ]
    is_ambiguous = bool(row_layouts) and table.has_header and not _is_unambiguous_layout(table, row_layouts[0], columns)
    insert_index = 2 if is_ambiguous else 0  # after both orientations of the most likely membership table
    interpretations[insert_index:insert_index] = [
        build_row_interpretation(layout.node_columns) for layout in row_layouts[:3]
    ]
    if not fixed_columns and table.has_header:
        interpretations.append(build_row_interpretation(list(pairs[0]), typed="true"))
    if not table.options.get_column_names() and not any(map(is_known_header, header)):
        interpretations.append(
            FileInterpretation(label="There is no header, and each line is a hyperedge", options={"format": "lines"})
        )
    return AmbiguousInputError(
        f"Specify the column that contains the nodes (`node_column`) and the one that identifies each row's hyperedge "
        f"(`hyperedge_column`). The columns are: {quote_values(header)}. If those are not their names, set "
        f"`header_row`, or `header=false`. If each line is a whole hyperedge, set `format` to lines.",
        {"node_column": header, "hyperedge_column": header},
        interpretations,
    )
