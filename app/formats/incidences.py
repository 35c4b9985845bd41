"""Converts XGI's JSON and PyG's `hyperedge_index` to HIF documents."""

from typing import Any

from app.formats.ambiguity import build_ambiguity_error
from app.formats.decoding.json_values import raise_type_mismatch, require_list, require_object


def convert_xgi_document(document: dict[str, Any]) -> dict[str, Any]:
    edges, node_data, edge_data = (
        require_object(document.get(key, {}), key) for key in ("edge-dict", "node-data", "edge-data")
    )
    return {
        "metadata": document.get("hypergraph-data", {}),
        "nodes": [{"node": id, "attrs": attributes} for id, attributes in node_data.items()],
        "edges": [{"edge": id, "attrs": edge_data.get(id, {})} for id in edges],
        "incidences": [
            {"edge": id, "node": node} for id, nodes in edges.items() for node in require_list(nodes, "edge-dict[]")
        ],
    }


def convert_hyperedge_index(document: Any) -> dict[str, Any]:
    """Convert a 2 x n array of node and hyperedge indices, or its transpose."""
    rows: Any = document.get("hyperedge_index") if type(document) is dict else document
    if not _has_index_shape(rows):
        raise_type_mismatch("hyperedge_index", "two lists of integers with equal lengths", rows)
    pairs = zip(*rows, strict=True) if len(rows) == 2 else rows
    return {"incidences": [{"edge": edge, "node": node} for node, edge in pairs]}


def check_not_hyperedge_index(document: Any) -> None:
    """Raise `AmbiguousInputError` if `document` has the shape of a `hyperedge_index`, and a row repeats a value."""
    if _has_index_shape(document) and any(len(set(row)) < len(row) for row in document):
        raise build_ambiguity_error(
            "The JSON may be PyG's hyperedge_index, or a list of hyperedges. Set `format` to hyperedge_index or json.",
            "format",
            {"hyperedge_index": "Pairs of a node and its hyperedge", "json": "Each inner list is a hyperedge"},
        )


def _has_index_shape(rows: Any) -> bool:
    return (
        type(rows) is list
        and all(type(row) is list and len(row) == len(rows[0]) for row in rows)
        and 2 in (len(rows), rows and len(rows[0]))
        and all(type(index) is int for row in rows for index in row)
    )
