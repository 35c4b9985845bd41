"""Read the optional table of node attributes and features."""

import math
import re
from collections import Counter, defaultdict
from itertools import islice

from app.formats.building.builder import HypergraphBuilder
from app.formats.messages import quote_value, quote_values
from app.formats.notation.annotations import parse_annotation_cell
from app.formats.reaction_tables import modelseed
from app.formats.reaction_tables.model_sheets import read_model_sheets
from app.formats.tables.headers import HEADERS_BY_ROLE, normalise_header
from app.formats.tables.sheet import Sheet, get_nonempty_cells
from app.formats.tables.table import MISSING_VALUES, SheetTable, parse_boolean
from models.chemistry.id_normalisation import generate_id_variants, split_compartment
from models.core.errors import InvalidInputError

_ALIAS_SEPARATOR = re.compile(r"\s*[;|]\s*")


class _NodeMatcher:
    """Matches nodes by any form of their id. A compound without a compartment matches it in every compartment."""

    def __init__(self, builder: HypergraphBuilder) -> None:
        self.ids = list(builder.nodes.index_by_id)
        self.node_indices = builder.nodes.aliases | builder.nodes.index_by_id
        self.directed = builder.directed
        self.nodes_by_normalised_id = defaultdict(list)
        for node in self.ids if self.directed else ():
            self.nodes_by_normalised_id[generate_id_variants(node)[0]].append(node)
            if (parts := split_compartment(node))[1]:
                self.nodes_by_normalised_id[generate_id_variants(parts[0])[0]].append(node)

    def __call__(self, cell: str) -> list[str]:
        if cell in self.node_indices:
            return [self.ids[self.node_indices[cell]]]
        return (
            self.nodes_by_normalised_id.get(generate_id_variants(cell)[0], [])
            if cell and self.nodes_by_normalised_id
            else []
        )


def read_node_table(sheets: list[Sheet], builder: HypergraphBuilder) -> None:
    """Read the sheet that matches the most nodes. Its remaining numeric columns become node features."""
    for sheet in sheets:
        for row_index, row in islice(sheet.sample.items(), 10):
            if modelseed.is_compound_header(row):
                modelseed.annotate_compounds(SheetTable(sheet, row_index, builder), builder)
                return
    matcher = _NodeMatcher(builder)
    sheet = max(sheets, key=lambda sheet: _find_id_column(sheet, matcher)[1])
    column, match_count = _find_id_column(sheet, matcher)
    if not match_count:
        cells = [cell for row in list(sheet.sample.values())[:4] for cell in get_nonempty_cells(row)[:1]]
        raise InvalidInputError(
            f"No column of the node table contains ids of the hypergraph. The table starts with {quote_values(cells)}; "
            f"the hypergraph has {quote_values(matcher.ids[:4])}."
        )
    _read_node_rows(sheet, column, matcher, builder, with_features=True)


def read_metadata_sheets(sheets: list[Sheet], builder: HypergraphBuilder) -> None:
    """Read the workbook sheets that describe the reactions' metabolites, genes and compartments."""
    read_model_sheets(sheets, builder)
    matcher = _NodeMatcher(builder)
    for sheet in sheets:
        column, match_count = _find_id_column(sheet, matcher)
        header = _find_header_row(sheet, column, matcher)
        keys = set() if header is None else set(map(normalise_header, sheet.rows[header]))
        has_attributes = not keys.isdisjoint(HEADERS_BY_ROLE["formula"] + HEADERS_BY_ROLE["node_name"])
        if has_attributes and 2 * match_count > len(sheet.sample):
            _read_node_rows(sheet, column, matcher, builder, with_features=False)
            return


def _find_id_column(sheet: Sheet, matcher: _NodeMatcher) -> tuple[int, int]:
    """Return the index of the node id column and its match count in the sample rows."""
    rows = list(sheet.sample.values())
    match_counts = [
        len({row[column] for row in rows if len(row) > column and matcher(row[column].strip())}) for column in range(10)
    ]
    header = sheet.find_header_row()
    keys = [] if header is None else [normalise_header(cell) for cell in sheet.rows[header][:10]]
    alias_columns = [column for column, name in enumerate(keys) if name in HEADERS_BY_ROLE["alias"]]
    alias_match_count = sum(
        bool(matcher(alias))
        for row in rows
        for column in alias_columns
        for alias in _split_aliases("".join(row[column : column + 1]), matcher)
    )
    # Numeric node ids also match a column of counts, so prefer a column with an id header.
    named_columns = [
        column
        for column, name in enumerate(keys)
        if name in HEADERS_BY_ROLE["id"] + HEADERS_BY_ROLE["node"] and match_counts[column] + alias_match_count
    ]
    named_columns = named_columns or (
        [0] if alias_match_count and alias_columns[0] else []
    )  # all ids may be new, with only their aliases matching
    column = max(named_columns or range(10), key=match_counts.__getitem__)
    return column, match_counts[column] + alias_match_count


def _find_header_row(sheet: Sheet, column: int, matcher: _NodeMatcher) -> int | None:
    """Return the recognised header row, or else the widest row above the first that matches a node."""
    matching_rows = (
        row_index for row_index, row in sheet.sample.items() if matcher("".join(row[column : column + 1]).strip())
    )
    first_match = next(matching_rows, None)
    known_header_row = sheet.find_header_row()
    if first_match is None or (known_header_row is not None and known_header_row < first_match):
        return known_header_row
    preceding_rows = [
        row_index
        for row_index in sheet.sample
        if row_index < first_match and len(get_nonempty_cells(sheet.rows[row_index])) > 1
    ]
    return max(preceding_rows, key=lambda row_index: len(get_nonempty_cells(sheet.rows[row_index])), default=None)


def _read_node_rows(
    sheet: Sheet, column: int, matcher: _NodeMatcher, builder: HypergraphBuilder, with_features: bool
) -> None:
    findings = builder.findings
    table = SheetTable(sheet, _find_header_row(sheet, column, matcher), builder)
    ids = table.read_cells("id", column)
    roles = "node_name", "formula", "compartment", "boundary", "type", "annotations", "replacement"
    names, formulas, compartments, boundaries, types, annotation_cells, replacements = map(table.read_cells, roles)
    charges = table.read_numbers("charge")
    structures = {role: table.read_cells(role) for role in ("smiles", "inchi_key", "inchi")}
    aliases = [_split_aliases(cell, matcher) for cell in table.read_cells("alias")]
    if with_features and _merge_aliases(table, ids, aliases, matcher, builder):
        matcher = _NodeMatcher(builder)
    features = _read_features(table, ids, builder) if with_features else {}
    compartment_name_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)  # compartment names by id suffix
    seen = set()
    for row, id in enumerate(ids):
        nodes = matcher(id)
        if not nodes and (id.lower() in ("", "total", "sum") or len(get_nonempty_cells(table.get_row(row))) == 1):
            table.skip_row(row)
            continue
        if not nodes:
            findings.add_note("unmatched_nodes", id)
        if id in seen and id in matcher.node_indices and not aliases[row]:
            findings.add_note("repeated_nodes", id)
        seen.add(id)
        for node in nodes or ([id] if with_features or split_compartment(id)[1] else []):
            charge, suffix = charges[row], split_compartment(node)[1] if matcher.directed else None
            builder.nodes.declare_node(
                node,
                names[row],
                formulas[row],
                charge if charge is not None and math.isfinite(charge) else None,
                compartments[row] and (suffix or compartments[row]),  # `c` rather than `Cytosol`, as in the ids
                features={name: values[row] for name, values in features.items() if values[row]} if features else None,
                aliases=[replacements[row], *aliases[row]] if len(nodes) < 2 else (),
                boundary=bool(parse_boolean(boundaries[row])),
                annotations=parse_annotation_cell(annotation_cells[row])
                | {
                    role: [cells[row]] for role, cells in structures.items() if cells[row].lower() not in MISSING_VALUES
                },
                type=types[row],
            )
            if suffix and compartments[row] and len(nodes) < 2:
                compartment_name_counts[suffix][compartments[row]] += 1
    for suffix, name_counts in compartment_name_counts.items():
        if (name := name_counts.most_common(1)[0][0]) != suffix:
            builder.flux_model.compartment_names.setdefault(suffix, name)
    table.report_columns("node_")


def _split_aliases(cell: str, matcher: _NodeMatcher) -> list[str]:
    """Split `cell` at semicolons and pipes, unless the whole cell is a known node id."""
    cell = cell.strip()
    return [cell] if cell in matcher.node_indices else list(filter(None, _ALIAS_SEPARATOR.split(cell)))


def _merge_aliases(
    table: SheetTable, ids: list[str], aliases: list[list[str]], matcher: _NodeMatcher, builder: HypergraphBuilder
) -> bool:
    """Merge the nodes that each row's `aliases` match into the row's id. Return whether any were merged."""
    parents: dict[str, str] = {}

    def find_root(node: str) -> str:
        while node in parents:
            node = parents[node]
        return node

    for row, id in enumerate(ids):
        target_nodes = matcher(id) or [id]
        aliased_nodes = [
            matcher.ids[matcher.node_indices[alias]] for alias in aliases[row] if alias in matcher.node_indices
        ]
        for node in aliased_nodes if id and len(target_nodes) == 1 else ():
            if find_root(node) == find_root(target_nodes[0]):
                continue
            if node in parents:
                raise InvalidInputError(
                    f"The node table, {table.format_location(row).lower()}: {quote_value(node)} is an alias of both "
                    f"{quote_value(parents[node])} and {quote_value(id)}. Assign it to one of them."
                )
            parents[node] = find_root(target_nodes[0])
    if parents:
        merge_targets = {node: find_root(node) for node in parents}
        builder.findings.add_note(
            "merged_aliases", *(f"{node} into {target}" for node, target in merge_targets.items())
        )
        builder.merge_nodes(merge_targets)
    return bool(parents)


def _read_features(table: SheetTable, ids: list[str], builder: HypergraphBuilder) -> dict[str, list[float]]:
    """Return each unused numeric column, keyed by name. An empty cell is 0."""
    builder.limits.check_limit(
        "feature_width", len(table.header) - len(table.columns_by_role), "The node table has too many columns"
    )
    features = {}
    for column, name in enumerate(table.header):
        is_pandas_index = column == 0 and table.has_header and name == "1"
        if column in table.columns_by_role.values() or is_pandas_index:
            continue
        cells = [cell if id else "" for cell, id in zip(table.columns[column].decode_cells(), ids, strict=True)]
        values = {cell: _parse_feature(table, cell) for cell in set(cells) if cell.lower() not in MISSING_VALUES}
        invalid_rows = [row for row, cell in enumerate(cells) if values.get(cell, 0) is None]
        if not values or 2 * len(invalid_rows) >= sum(cell in values for cell in cells):
            continue
        if invalid_rows:
            raise InvalidInputError(
                f"The node table, {table.format_location(invalid_rows[0]).lower()}: "
                f"{quote_value(cells[invalid_rows[0]])} in the column "
                f"{quote_value(name)} is not a number. Correct it or leave it empty."
            )
        features[name if name not in features else f"{name} {column + 1}"] = [values.get(cell) or 0.0 for cell in cells]
        table.feature_columns.add(column)
    return features


def _parse_feature(table: SheetTable, cell: str) -> float | None:
    if cell.lower() in ("true", "false"):
        return float(cell.lower() == "true")
    number = table.parse_number(cell.removesuffix("%"))
    return number / 100 if number and cell.endswith("%") else number
