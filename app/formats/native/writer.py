"""Writes native JSON."""

from typing import Any

from pydantic_core import to_json

from app.formats.decoding.json_values import simplify_number
from app.formats.native.model_fields import write_model_fields
from app.formats.source import UploadSource
from app.formats.writing.records import build_edge_records, format_member_times, iter_node_records
from models.core.hypergraph import Hypergraph


def write_native_json(hypergraph: Hypergraph, source: UploadSource, name: str | None) -> bytes:
    edges = hypergraph.edges
    offsets, coefficients = edges.offsets.tolist(), edges.coefficients.tolist()
    members = list(map(hypergraph.nodes.ids.__getitem__, edges.nodes.tolist()))
    times = format_member_times(hypergraph, source)
    hyperedges: list[Any] = []
    for row, (directed, record) in enumerate(
        zip(edges.directed.tolist(), build_edge_records(hypergraph, source), strict=True)
    ):
        span = slice(offsets[row], offsets[row + 1])
        if times is not None:
            node_times = zip(members[span], times[span], strict=True)
            record["member_times"] = {node: time for node, time in node_times if time is not None}
        if directed:
            for side, sign in ("tail", -1), ("head", 1):
                entries = zip(members[span], coefficients[span], strict=True)
                record[side] = {
                    node: simplify_number(coefficient * sign) for node, coefficient in entries if coefficient * sign > 0
                }
            hyperedges.append(record)
        else:
            hyperedges.append(record | {"nodes": members[span]} if record else members[span])
    return to_json(
        {"name": name, "hyperedges": hyperedges, "nodes": list(iter_node_records(hypergraph))}
        | write_model_fields(hypergraph)
    )
