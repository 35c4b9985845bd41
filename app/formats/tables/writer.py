"""Write a hypergraph as CSV."""

from collections.abc import Iterator
from typing import Any

from app.formats.decoding.json_values import simplify_number
from app.formats.notation.annotations import format_annotation_cell
from app.formats.notation.equations import parse_equation
from app.formats.notation.identifiers import reserve_unique_id
from app.formats.source import UploadSource
from app.formats.writing.records import build_edge_records, format_member_times
from hyperfill_shared.safe_csv import write_csv
from models.chemistry.equations import format_equation
from models.core.errors import InvalidInputError
from models.core.hypergraph import Hypergraph

_LABEL_COLUMNS = {"name": "hyperedge_name", "time": "time", "pseudo": "pseudo", "score": "hyperfill_score"}


def write_table(hypergraph: Hypergraph, source: UploadSource, name: str | None) -> bytes:
    """Return CSV with one row per reaction if `can_write_equations`, or else one row per membership."""
    labels = build_edge_records(hypergraph, source)
    used_ids: set[str] = set()
    for row, label in enumerate(labels):
        label["id"] = reserve_unique_id(label.get("id", f"#{row}"), used_ids)
    present_keys = {key for label in labels for key in label}
    label_keys = [key for key in _LABEL_COLUMNS if key in present_keys]
    names = [_LABEL_COLUMNS[key] for key in label_keys]
    if can_write_equations(hypergraph):
        model_columns = _build_model_columns(hypergraph, labels)
        equations = (format_equation(hypergraph.edges, row, hypergraph.nodes.ids) or "->" for row in range(len(labels)))
        rows = (
            [label["id"], equation, *map(label.get, label_keys), *cells]
            for label, equation, *cells in zip(labels, equations, *model_columns.values(), strict=True)
        )
        text = write_csv(["id", "equation", *names, *model_columns], rows)
    else:
        side_columns = ["side", "coefficient", "reversible"] if hypergraph.directed else []
        type_columns = ["node_type"] if hypergraph.nodes.types else []
        text = write_csv(
            ["hyperedge", "node", *side_columns, *names, *type_columns],
            _iter_membership_rows(hypergraph, source, labels, label_keys),
        )
    return text.encode("utf-8-sig")  # without the BOM, Excel decodes UTF-8 with the local code page


def can_write_equations(hypergraph: Hypergraph) -> bool:
    """Return whether every hyperedge is a reaction and every node id round-trips through the equation parser."""
    edges, ids = hypergraph.edges, hypergraph.nodes.ids
    if (
        not hypergraph.directed
        or (~edges.directed & (edges.sizes > 0)).any()
        or hypergraph.membership_times is not None
    ):
        return False
    try:
        return all(parse_equation(f"{node} -> 2 {node}", "").reaction[:2] == ({node: 1}, {node: 2}) for node in ids)
    except InvalidInputError:
        return False


def _build_model_columns(hypergraph: Hypergraph, labels: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Return the flux model's non-empty columns, keyed by header."""
    sense = 1 if hypergraph.maximise else -1
    bounds = [item.get("bounds", [None, None]) for item in labels]
    columns = {
        "lower_bound": [lower for lower, _ in bounds],
        "upper_bound": [upper for _, upper in bounds],
        "objective": [sense * item.get("objective", 0) or None for item in labels],
        "gene_rule": [item.get("gene_rule") for item in labels],
        "subsystem": [item.get("subsystem") for item in labels],
        "annotations": [format_annotation_cell(item.get("annotations", {})) or None for item in labels],
        "unbalanced": [item.get("unbalanced") for item in labels],
        "reversed": [item.get("reversed") for item in labels],
    }
    if hypergraph.boundary is not None:
        boundary_edges = hypergraph.edges.filter_entries(hypergraph.boundary[hypergraph.edges.nodes])
        members = (boundary_edges.nodes[boundary_edges.get_entry_slice(row)] for row in range(len(boundary_edges)))
        columns["boundary_species"] = [" + ".join(hypergraph.nodes.ids[node] for node in item) for item in members]
    return {name: cells for name, cells in columns.items() if any(cell is not None for cell in cells)}


def _iter_membership_rows(
    hypergraph: Hypergraph, source: UploadSource, labels: list[dict[str, Any]], label_keys: list[str]
) -> Iterator[list[Any]]:
    edges, ids, directed = hypergraph.edges, hypergraph.nodes.ids, hypergraph.directed
    times, types = format_member_times(hypergraph, source), hypergraph.nodes.types
    entries = zip(edges.entry_rows.tolist(), edges.nodes.tolist(), edges.coefficients.tolist(), strict=True)
    for entry, (row, node, coefficient) in enumerate(entries):
        cells = [labels[row]["id"], ids[node]]
        if coefficient:
            cells += [
                "tail" if coefficient < 0 else "head",
                simplify_number(abs(coefficient)),
                "reversible" in labels[row],
            ]
        elif directed:
            cells += [None] * 3
        entry_labels = labels[row] if times is None else labels[row] | {"time": times[entry]}
        yield [*cells, *map(entry_labels.get, label_keys), *([types[node]] if types else [])]
