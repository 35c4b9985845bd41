"""Read tables of node sets, with one row per membership or one row per hyperedge."""

from collections import Counter, defaultdict
from itertools import chain, compress, count

import numpy as np

from app.formats.ambiguity import build_ambiguity_error
from app.formats.building.builder import HypergraphBuilder
from app.formats.messages import quote_value
from app.formats.notation.equations import are_smiles
from app.formats.reaction_tables.reactions import add_equations
from app.formats.tables.columns import EncodedColumn
from app.formats.tables.headers import normalise_header
from app.formats.tables.labels import add_hyperedge_labels, read_row_times
from app.formats.tables.node_columns import find_column_series, find_separator, select_table_layout, split_cells
from app.formats.tables.sheet import get_nonempty_cells
from app.formats.tables.table import SheetTable, parse_boolean
from models.core.arrays import Floats, Ints
from models.core.errors import InvalidInputError
from models.core.hyperedges import Hyperedges

_SIGNS_BY_SIDE = dict.fromkeys(("tail", "reactant", "substrate"), -1.0) | dict.fromkeys(("head", "product"), 1.0)


def read_set_table(table: SheetTable, builder: HypergraphBuilder) -> None:
    """Detect the layout of `table` and add its hyperedges to `builder`."""
    if not table.options.get_column_names() and None not in (table.find_column("tail"), table.find_column("head")):
        add_equations(table, _format_equations(table.read_cells("tail"), table.read_cells("head")), builder)
        return
    node_columns, edge_column, row_per_hyperedge = select_table_layout(table)
    if row_per_hyperedge:
        builder.check_capacity(int(table.columns[node_columns[0]].get_nonempty_mask().sum()))
        _add_hyperedge_rows(
            table,
            _join_node_columns(table, node_columns, builder)
            if node_columns[1:]
            else _read_node_lists(table, node_columns[0]),
            edge_column,
            builder,
        )
    elif table.options.separator:
        node_lists = _read_node_lists(table, node_columns[0])
        rows = np.repeat(np.arange(len(node_lists)), list(map(len, node_lists)))
        _add_memberships(
            table, EncodedColumn(list(chain(*node_lists)), np.arange(len(rows))), edge_column or 0, rows, builder
        )
    else:
        _add_memberships(
            table, table.assign_column("node", node_columns[0]), edge_column or 0, np.arange(len(table)), builder
        )
    table.report_columns()


def _format_equations(tails: list[str], heads: list[str]) -> list[str]:
    text = "\n".join(tails + heads)
    sample = [f"{tail}.{head}" for tail, head in zip(tails[:50], heads[:50], strict=True) if tail and head]
    if 3 * sum(are_smiles([molecules]) for molecules in sample) > len(sample):
        return [f"{tail}>>{head}" if tail or head else "" for tail, head in zip(tails, heads, strict=True)]
    separator = ";" if ";" in text or " + " in text else ", " if ", " in text else ","
    sides = (
        [" + ".join(get_nonempty_cells(cell.split(separator))) for cell in pair]
        for pair in zip(tails, heads, strict=True)
    )
    return [" -> ".join(pair) if any(pair) else "" for pair in sides]


def _read_node_lists(table: SheetTable, column: int) -> list[list[str]]:
    name = table.header[column]
    separator = table.options.separator or find_separator(table.sample_column(column), name)
    return split_cells(table.read_cells("node", column), separator, name)


def _join_node_columns(table: SheetTable, columns: list[int], builder: HypergraphBuilder) -> list[list[str]]:
    """Return each row's nodes, one from each of `columns`. Columns such as `reader` and `book` set
    their nodes' type.
    """
    cells = [table.read_cells(f"node {column_number}", column) for column_number, column in enumerate(columns, 1)]
    shared_ids = {id for id, column_count in Counter(chain(*map(set, cells))).items() if column_count > 1 and id}
    typed = table.options.typed
    if typed is None and table.has_header and columns not in find_column_series(table):
        if shared_ids:
            message = (
                f"{quote_value(min(shared_ids))} is in several of the node columns. Are those one node? Set `typed`."
            )
            raise build_ambiguity_error(
                message, "typed", {"true": "Each column has its own nodes", "false": "They are one node"}
            )
        typed = True
    for column, ids in zip(columns, cells, strict=True) if typed else ():
        ids[:] = [f"{table.header[column]}:{id}" if id and shared_ids else id for id in ids]
        builder.nodes.set_type(builder.nodes.get_or_add_indices(filter(None, ids)).tolist(), table.header[column])
    return [list(filter(None, row)) for row in zip(*cells, strict=True)]


def _add_hyperedge_rows(
    table: SheetTable, node_lists: list[list[str]], edge_column: int | None, builder: HypergraphBuilder
) -> None:
    if edge_column is None:
        edge_column = next(
            (column for column in (table.find_column("id"), table.find_column("hyperedge")) if column is not None), None
        )
    ids = [""] * len(node_lists) if edge_column is None else table.read_cells("hyperedge", edge_column)
    names = table.read_cells("name")
    rows = [row for row, members in enumerate(node_lists) if members]
    for row in set(range(len(node_lists))) - set(rows):
        table.skip_row(row)
    builder.names |= {edge_index: names[row] for edge_index, row in enumerate(rows, len(builder)) if names[row]}
    members = builder.nodes.get_or_add_indices(member for row in rows for member in node_lists[row])
    sizes = np.array([len(node_lists[row]) for row in rows], np.int64)
    builder.add_hyperedges(Hyperedges.from_sizes(sizes, members), [ids[row] or None for row in rows])
    _add_node_types(table, members, np.repeat(np.array(rows, np.int64), sizes), builder)
    add_hyperedge_labels(table, rows, builder)


def _add_memberships(
    table: SheetTable, members: EncodedColumn, edge_column: int, rows: Ints, builder: HypergraphBuilder
) -> None:
    """Add one membership for each of `members`. `rows` contains their table row indices."""
    edge_cells = table.assign_column("hyperedge", edge_column)
    has_member, has_edge = members.get_nonempty_mask(), edge_cells.get_nonempty_mask()
    # Forward-fill the hyperedge column if each id occurs once and many members have none.
    if (
        4 * (has_member & ~has_edge[rows]).sum() > len(rows)
        and has_edge.any()
        and edge_cells.compute_distinct_fraction() == 1
    ):
        last_nonempty_rows = np.maximum.accumulate(np.where(has_edge, np.arange(len(table)), 0))
        edge_cells, has_edge = (
            EncodedColumn(edge_cells.values, edge_cells.codes[last_nonempty_rows]),
            has_edge[last_nonempty_rows],
        )
        table.findings.add_note("filled_down", table.header[edge_column])
    is_complete = has_member & has_edge[rows]
    for row in rows[~is_complete].tolist():
        table.skip_row(row)
    rows = rows[is_complete]
    indices_by_edge_id: defaultdict[str, int] = defaultdict(count().__next__)
    edge_indices = _reindex_codes(edge_cells.values, edge_cells.codes[rows], indices_by_edge_id)
    builder.check_capacity(len(indices_by_edge_id))
    first_rows = np.full(len(indices_by_edge_id), len(table))
    np.minimum.at(first_rows, edge_indices, rows)
    first_row_list = first_rows.tolist()
    coefficients, reversible = _read_coefficients(table, rows), None
    if coefficients is not None:
        signed_counts = np.bincount(edge_indices, coefficients != 0, len(indices_by_edge_id))
        if len(
            partly_signed_edges := np.flatnonzero((signed_counts > 0) & (signed_counts < np.bincount(edge_indices)))
        ):
            raise InvalidInputError(
                f"{table.format_location(first_row_list[partly_signed_edges[0]])}: only some members of this "
                f"hyperedge have a side."
            )
        flags = table.read_cells("reversible")
        reversible = np.array([bool(parse_boolean(flags[row])) for row in first_row_list], bool) & (signed_counts > 0)
    if "hyperedgename" in map(normalise_header, table.header):
        names = table.read_cells("name", [normalise_header(name) for name in table.header].index("hyperedgename"))
        builder.names |= {
            edge_index: names[row] for edge_index, row in enumerate(first_row_list, len(builder)) if names[row]
        }
    nodes = _reindex_codes(members.values, members.codes[is_complete], builder.nodes.index_by_id)
    times = read_row_times(table, builder)
    builder.add_memberships(
        list(indices_by_edge_id), edge_indices, nodes, coefficients, reversible, None if times is None else times[rows]
    )
    _add_node_types(table, nodes, rows, builder)
    add_hyperedge_labels(table, first_row_list, builder)


def _add_node_types(table: SheetTable, nodes: Ints, rows: Ints, builder: HypergraphBuilder) -> None:
    """Read node types from `type_column` or a `node_type` column. A plain `type` column may describe the hyperedge."""
    column, keys = table.resolve_option_column("type_column"), list(map(normalise_header, table.header))
    if column is not None or "nodetype" in keys:
        types, codes = table.assign_column("node_type", keys.index("nodetype") if column is None else column)
        for pair in np.unique(nodes.astype(np.int64) << 32 | codes[rows]).tolist():
            if type := types[pair & 0xFFFFFFFF]:
                builder.nodes.set_type([pair >> 32], type)


def _reindex_codes(values: list[str], codes: Ints, indices_by_value: defaultdict[str, int]) -> Ints:
    """Map `codes` to indices through `indices_by_value`, assigning indices only to the `values` that occur."""
    occurs = np.bincount(codes, minlength=len(values)) > 0
    lookup = np.zeros(len(values), np.int32)
    lookup[occurs] = np.fromiter(map(indices_by_value.__getitem__, compress(values, occurs.tolist())), np.int32)
    return lookup[codes]


def _read_coefficients(table: SheetTable, rows: Ints) -> Floats | None:
    """Return signed coefficients for `rows`, from a side column or a signed coefficient column, or else None."""
    side_column = table.find_column("side")
    has_sides = (
        side_column is not None and {cell.lower() for cell in table.sample_column(side_column)} <= _SIGNS_BY_SIDE.keys()
    )
    if not has_sides and table.find_column("coefficient") is None:
        return None
    numbers = table.read_numbers("coefficient")
    amounts = np.array([numbers[row] or 0.0 for row in rows.tolist()])
    if has_sides:
        sides = table.read_cells("side")
        signs = [_SIGNS_BY_SIDE.get(sides[row].lower(), 0.0) for row in rows.tolist()]
        return np.where(amounts, np.abs(amounts) * signs, signs)
    if (amounts < 0).any():
        return amounts
    del table.columns_by_role["coefficient"]
    return None
