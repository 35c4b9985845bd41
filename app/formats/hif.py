"""Reader and writer of the Hypergraph Interchange Format (HIF)."""

import json
from collections import defaultdict
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np
from pydantic_core import from_json

from app.formats.building.builder import HypergraphBuilder
from app.formats.building.flux_model import ReactionAttributes
from app.formats.decoding.json_values import (
    is_number,
    parse_time,
    raise_type_mismatch,
    require_id,
    require_list,
    require_number,
    require_object,
    simplify_number,
)
from app.formats.messages import quote_values
from app.formats.native.model_fields import (
    REACTION_FIELDS,
    read_model_fields,
    read_reaction_fields,
    write_model_fields,
)
from app.formats.native.reader import declare_node, report_mixed_ids
from app.formats.notation.identifiers import reserve_unique_id
from app.formats.source import UploadSource
from app.formats.writing.records import build_edge_records, format_member_times, iter_node_records
from models.core.arrays import Floats
from models.core.errors import InvalidInputError
from models.core.hyperedges import Reaction
from models.core.hypergraph import Hypergraph

_ALLOWED_FIELDS = {
    "The HIF document": {"network-type", "metadata", "incidences", "nodes", "edges"},
    "incidences": {"edge", "node", "weight", "direction", "attrs"},
    "nodes": {"node", "weight", "attrs"},
    "edges": {"edge", "weight", "attrs"},
}
_SIGNS = {"tail": -1.0, "head": 1.0}
_TIME_KEYS = ("time", "timestamp", "date", "year")
# HIF attributes are free-form, so an attribute is used only if its value has the expected type.
_NODE_ATTRIBUTES: dict[str, list[type]] = {
    "name": [str],
    "formula": [str],
    "smiles": [str],
    "inchi_key": [str],
    "charge": [int, float],
    "compartment": [str],
    "boundary": [bool],
    "type": [str],
    "annotations": [dict],
    "features": [list, dict],
    "aliases": [list],
}


def read_hif(document: Any, text: str, builder: HypergraphBuilder) -> None:
    _check_fields(require_object(document, "The HIF document"), "The HIF document", "The HIF document")
    network_type = document.get("network-type", "directed")
    if network_type not in ("undirected", "directed", "asc"):
        raise_type_mismatch("network-type", "undirected, directed or asc", network_type)
    metadata = require_object(document.get("metadata", {}), "metadata")
    builder.name = metadata["name"] if type(metadata.get("name")) is str else None
    with suppress(InvalidInputError):  # fields with the same names may have a different meaning
        read_model_fields(metadata, builder)
    builder.source.store_document("hif", text.encode())
    incidences = _read_records(document.get("incidences"), "incidences", builder)
    for index, record in enumerate(_read_records(document.get("nodes", []), "nodes", builder)):
        _declare_node_record(record, index, builder)
    rows: defaultdict[str, int] = defaultdict(count().__next__)
    attributes: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    for index, record in enumerate(_read_records(document.get("edges", []), "edges", builder)):
        attributes[rows[_read_id(record, "edge", "edges", index)]] |= record.get("attrs", {})
    entry_row_list, members, coefficients = [], [], []
    for index, record in enumerate(incidences):
        entry_row_list.append(rows[_read_id(record, "edge", "incidences", index)])
        members.append(_read_id(record, "node", "incidences", index))
        coefficients.append(
            _read_coefficient(record, index, attributes.get(entry_row_list[-1])) if "direction" in record else 0.0
        )
    ids = list(rows)
    entry_rows = np.array(entry_row_list, np.int64)
    signed_coefficients = np.array(coefficients)
    undirected = np.isin(entry_rows, entry_rows[signed_coefficients == 0]) | (network_type != "directed")
    builder.findings.add_note(
        "ignored_directions", *(ids[row] for row in np.unique(entry_rows[undirected & (signed_coefficients != 0)]))
    )
    signed_coefficients[undirected] = 0
    reversible = np.zeros(len(ids), bool)
    reversible[[row for row, edge_attributes in attributes.items() if edge_attributes.get("reversible") is True]] = True
    reaction_attributes = _read_reaction_attributes(attributes, set(entry_rows[undirected].tolist()))
    backward = np.zeros(len(ids), bool)
    for row, (flux_attributes, reversed) in reaction_attributes.items():
        oriented, backward[row] = flux_attributes.orient_reaction(Reaction({}, {}, bool(reversible[row])))
        reversible[row] = oriented.reversible
        builder.set_reaction_attributes(
            row, flux_attributes.reverse_direction() if backward[row] else flux_attributes, reversed != backward[row]
        )
    reversible &= np.isin(np.arange(len(ids)), entry_rows[~undirected])
    builder.findings.add_note("reversed", *(ids[row] for row in np.flatnonzero(backward)))
    signed_coefficients[backward[entry_rows]] *= -1
    report_mixed_ids([record["node"] for record in incidences], builder)
    times = _read_incidence_times(incidences, builder)
    builder.add_memberships(
        ids, entry_rows, builder.nodes.get_or_add_indices(members), signed_coefficients, reversible, times
    )
    for row, edge_attributes in attributes.items():
        _apply_edge_attributes(row, edge_attributes, builder, row in reaction_attributes)


def _read_reaction_attributes(
    attributes: dict[int, dict[str, Any]], undirected_rows: set[int]
) -> dict[int, tuple[ReactionAttributes, bool]]:
    reaction_attributes = {}
    for row, edge_attributes in attributes.items():
        if not REACTION_FIELDS.isdisjoint(edge_attributes) and row not in undirected_rows:
            with suppress(InvalidInputError):
                reaction_attributes[row] = read_reaction_fields(edge_attributes, "attrs")
    return reaction_attributes


def _read_incidence_times(incidences: list[dict[str, Any]], builder: HypergraphBuilder) -> Floats | None:
    times = {}
    for index, record in enumerate(incidences):
        if attributes := record.get("attrs"):
            key, times[index] = _find_time_attribute(attributes, builder)
            builder.findings.add_note(
                "unused", *(f"incidences[].attrs.{other}" for other in attributes if other != key)
            )
    return np.array([times.get(index, np.nan) for index in range(len(incidences))]) if times else None


def _find_time_attribute(attributes: dict[str, Any], builder: HypergraphBuilder) -> tuple[str | None, float]:
    """Return the key of the first attribute that contains a time, and that time, or `(None, nan)`."""
    for key in _TIME_KEYS:
        if time := parse_time(attributes.get(key)):
            builder.source.has_dates |= time[1]
            if key == "year":
                builder.time_unit = "years"
            return key, time[0]
    return None, np.nan


def _check_fields(record: dict[str, Any], section: str, path: str) -> None:
    if extra := [key for key in record if key not in _ALLOWED_FIELDS[section]]:
        raise InvalidInputError(
            f"{path} has fields that HIF does not allow: {quote_values(extra)}. Put them in `attrs` or `metadata`."
        )


def _read_records(records: Any, section: str, builder: HypergraphBuilder) -> list[dict[str, Any]]:
    allowed, unused = _ALLOWED_FIELDS[section], {}
    for index, record in enumerate(require_list(records, section)):
        if type(record) is not dict or not record.keys() <= allowed:
            _check_fields(require_object(record, f"{section}[{index}]"), section, f"{section}[{index}]")
        if "weight" in record:
            require_number(record["weight"], f"{section}[{index}].weight")
            if "direction" not in record:
                unused["weight"] = True
        if "attrs" in record:
            require_object(record["attrs"], f"{section}[{index}].attrs")
    builder.findings.add_note("unused", *(f"{section}[].{key}" for key in unused))
    return list(records)


def _read_id(record: dict[str, Any], key: str, section: str, index: int) -> str:
    value = record.get(key)
    if type(value) is str and value:
        return value
    if type(value) is float and not value.is_integer():
        raise_type_mismatch(f"{section}[{index}].{key}", "text or an integer", value)
    return require_id(value, f"{section}[{index}].{key}")


def _read_coefficient(record: dict[str, Any], index: int, edge_attributes: dict[str, Any] | None) -> float:
    direction, weight = record["direction"], record.get("weight")
    if direction not in ("tail", "head"):
        raise_type_mismatch(f"incidences[{index}].direction", "head or tail", direction)
    if (
        weight is None
        and edge_attributes
        and type(side_weights := edge_attributes.get(f"{direction}_coefficients")) is dict
    ):
        weight = side_weights.get(str(record["node"]))
    return _SIGNS[direction] * (abs(weight) if weight and is_number(weight) else 1)


def _declare_node_record(record: dict[str, Any], index: int, builder: HypergraphBuilder) -> None:
    node = _read_id(record, "node", "nodes", index)
    attributes = record.get("attrs", {})
    path = f"nodes[{index}]"
    if node in builder.nodes.index_by_id:
        builder.findings.add_note("repeated_nodes", node)
    recognised = {
        key: value
        for key, value in attributes.items()
        if type(value) in _NODE_ATTRIBUTES.get(key, ()) and value == value
    }
    try:
        declare_node(node, recognised, f"{path}.attrs", builder)
    except InvalidInputError:  # `features` or `aliases` has a different meaning in this file
        recognised = {key: value for key, value in recognised.items() if type(value) is str}
        declare_node(node, recognised, f"{path}.attrs", builder)
    builder.findings.add_note("unused", *(f"nodes[].attrs.{key}" for key in attributes if key not in recognised))


def _apply_edge_attributes(
    row: int, attributes: dict[str, Any], builder: HypergraphBuilder, has_reaction_attributes: bool
) -> None:
    used_keys = {
        "reversible",
        "tail_coefficients",
        "head_coefficients",
        *(REACTION_FIELDS if has_reaction_attributes else ()),
    }
    if type(attributes.get("name")) is str:
        builder.names[row] = attributes["name"]
        used_keys.add("name")
    if type(attributes.get("pseudo")) is bool:
        builder.mark_pseudo(row, attributes["pseudo"])
        used_keys.add("pseudo")
    if is_number(attributes.get("hyperfill_score")):
        builder.source.scores[row] = attributes["hyperfill_score"]
        used_keys.add("hyperfill_score")
    time_key, time = _find_time_attribute(attributes, builder)
    if time_key:
        builder.times[row] = time
        used_keys.add(time_key)
    builder.findings.add_note("unused", *(f"edges[].attrs.{key}" for key in attributes if key not in used_keys))


def write_hif(hypergraph: Hypergraph, source: UploadSource, name: str | None) -> bytes:
    """Return the uploaded HIF document, or an empty one, with the missing parts of `hypergraph` added."""
    document: dict[str, Any] = {
        "network-type": "undirected",
        "metadata": ({"name": name} if name else {}) | write_model_fields(hypergraph),
        "incidences": [],
    }
    if source.document_format == "hif":
        document = from_json(source.get_document())
    incidences = document["incidences"]
    original_ids = {
        require_id(record["node"], "node"): record["node"] for record in document.get("nodes", []) + incidences
    }
    used_ids = {require_id(record["edge"], "edge") for record in document.get("edges", []) + incidences}
    for record in iter_node_records(hypergraph):
        if (node := record.pop("id")) not in original_ids:
            document.setdefault("nodes", []).append({"node": node} | ({"attrs": record} if record else {}))
    edges = hypergraph.edges
    labels = [original_ids.get(node, node) for node in hypergraph.nodes.ids]
    offsets, members, coefficients = edges.offsets.tolist(), edges.nodes.tolist(), edges.coefficients.tolist()
    times = format_member_times(hypergraph, source)
    for row, attributes in enumerate(build_edge_records(hypergraph, source)[len(used_ids) :], len(used_ids)):
        id = reserve_unique_id(attributes.pop("id", f"#{row}"), used_ids)
        if "score" in attributes:
            attributes["hyperfill_score"] = attributes.pop("score")
        for entry in range(offsets[row], offsets[row + 1]):
            incidence, coefficient = {"edge": id, "node": labels[members[entry]]}, coefficients[entry]
            if coefficient:
                document["network-type"] = "directed"
                incidence["direction"] = "tail" if coefficient < 0 else "head"
                if abs(coefficient) != 1:
                    incidence["weight"] = simplify_number(abs(coefficient))
                    # Repeat the weight on the hyperedge, since xgi drops incidence weights.
                    side_coefficients = attributes.setdefault(f"{incidence['direction']}_coefficients", {})
                    side_coefficients[str(incidence["node"])] = incidence["weight"]
            if times is not None and times[entry] is not None:
                incidence["attrs"] = {"time": times[entry]}
            incidences.append(incidence)
        document.setdefault("edges", []).append({"edge": id} | ({"attrs": attributes} if attributes else {}))
    return json.dumps(document, ensure_ascii=False).encode()
