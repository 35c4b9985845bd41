"""Reads native JSON, in uploads and in requests."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from app.formats.building.builder import HypergraphBuilder
from app.formats.building.nodes import NodeFeatureValues
from app.formats.decoding.json_values import (
    NUMBER_TYPES,
    is_number,
    parse_time,
    raise_type_mismatch,
    require_bool,
    require_id,
    require_list,
    require_number,
    require_object,
    require_text,
)
from app.formats.messages import quote_value, quote_values
from app.formats.native.model_fields import MODEL_FIELDS, REACTION_FIELDS, read_model_fields, read_reaction_fields
from app.formats.notation.annotations import parse_annotation_json
from app.formats.notation.equations import ParsedEquation, parse_equation
from app.formats.options import ReadLimits
from models.chemistry.molecules import describe_molecule
from models.core.errors import InvalidInputError
from models.core.hyperedges import Candidate, Hyperedges, Reaction
from models.core.nodes import Nodes

_MEMBER_KEYS = ("nodes",), ("tail", "head"), ("left", "right"), ("equation",)
_EDGE_FIELDS = {
    "id",
    "name",
    "time",
    "pseudo",
    "score",
    "reversible",
    "member_times",
    *REACTION_FIELDS,
    *chain.from_iterable(_MEMBER_KEYS),
}
STRUCTURE_FIELDS = ("smiles", "inchi_key")
"""Node fields that are stored as annotations of the same name."""
_NODE_FIELDS = {
    "id",
    "name",
    "formula",
    "charge",
    "compartment",
    "boundary",
    "aliases",
    "features",
    "type",
    "annotations",
    *STRUCTURE_FIELDS,
}


def read_native_json(document: Any, builder: HypergraphBuilder) -> None:
    document = {"hyperedges": document} if type(document) is list else require_object(document, "The JSON")
    if "hyperedges" not in document:
        raise InvalidInputError(
            "The JSON has no `hyperedges`, nor HIF's `incidences`, nor a COBRA model's `reactions`. "
            f"Its fields are: {quote_values(list(document)) or 'none'}.",
            code="missing_hyperedges",
        )
    builder.name = require_text(document.get("name"), "name")
    builder.findings.add_note(
        "unused", *(key for key in document if key not in ("name", "hyperedges", "nodes", *MODEL_FIELDS))
    )
    read_model_fields(document, builder)
    declare_nodes(document.get("nodes"), builder)
    add_hyperedges(document["hyperedges"], builder)


def to_candidates(items: Sequence[Any], path: str, limits: ReadLimits) -> list[Candidate]:
    """Validate and convert the hyperedges of a request. `path` is the JSON path of `items`, for error messages."""
    candidates: list[Candidate]
    if _flatten_id_lists(items) is not None:
        candidates, sizes = list(items), list(map(len, items))
    else:
        candidates = [_read_hyperedge(item, f"{path}[{row}]") for row, item in enumerate(items)]
        sizes = [
            len(candidate.tail) + len(candidate.head) if isinstance(candidate, Reaction) else len(candidate)
            for candidate in candidates
        ]
    if 0 in sizes:
        item_path = f"{path}[{sizes.index(0)}]"
        raise InvalidInputError(f"{item_path} is empty. Include at least one node.", path=item_path)
    if largest := max(sizes, default=0):
        limits.check_limit("hyperedge_size", largest, f"{path}[{sizes.index(largest)}] has {largest:,} nodes")
    return candidates


def to_nodes(items: Sequence[Any], limits: ReadLimits) -> Nodes | None:
    """Validate and convert the `nodes` of a request. Unlike an upload, a request has no report for what is ignored."""
    if not items:
        return None
    builder = HypergraphBuilder(limits)
    for index, item in enumerate(items):
        path = f"nodes[{index}]"
        fields = require_object(item, path)
        node = require_id(fields.get("id"), f"{path}.id")
        if node in builder.nodes.index_by_id:
            raise InvalidInputError(f"{path} repeats the id {quote_value(node)}.", path=path)
        if unknown_fields := sorted(fields.keys() - _NODE_FIELDS):
            raise InvalidInputError(f"{path} has unknown fields: {quote_values(unknown_fields)}.", path=path)
        declare_node(node, fields, path, builder)
        if fields.get("smiles") and describe_molecule(str(fields["smiles"]).strip()) is None:
            raise_type_mismatch(f"{path}.smiles", "the SMILES of a valid molecule", fields["smiles"])
    return builder.nodes.build_nodes(metabolic=False)


def add_hyperedges(items: Any, builder: HypergraphBuilder) -> None:
    builder.check_capacity(len(require_list(items, "hyperedges")))
    if (members := _flatten_id_lists(items, builder)) is not None:
        sizes = np.fromiter(map(len, items), np.int64, len(items))
        builder.add_hyperedges(Hyperedges.from_sizes(sizes, builder.nodes.get_or_add_indices(members)))
        return
    report_mixed_ids(list(chain.from_iterable(map(_get_raw_members, items))), builder)
    for index, item in enumerate(items):
        path = f"hyperedges[{index}]"
        if type(item) is str:
            equation = parse_equation(item, path, is_path=True)
            builder.add_hyperedge(equation.reaction, equation.id)
            _report_symbolic_coefficient(equation, builder)
        elif type(item) is dict:
            _add_hyperedge_object(item, path, builder)
        else:
            builder.add_hyperedge(_read_hyperedge(item, path))


def report_mixed_ids(members: list[Any], builder: HypergraphBuilder) -> None:
    """Report ids that occur both as a number and as a string."""
    if {int, str} <= set(map(type, members)):
        numeric_ids = {str(member) for member in members if type(member) is int}
        builder.findings.add_note(
            "mixed_ids", *(member for member in members if type(member) is str and member in numeric_ids)
        )


def _get_raw_members(item: Any) -> list[Any]:
    if type(item) is not dict:
        return item if type(item) is list else []
    return [member for key in ("nodes", "tail", "head") if type(item.get(key)) is list for member in item[key]]


def _flatten_id_lists(items: Sequence[Any], builder: HypergraphBuilder | None = None) -> list[str] | None:
    """Return all members if every item is a list of valid ids, or else None. Avoids a Python-level loop.

    If `builder` is given, integers are also valid and are converted to strings.
    """
    if not set(map(type, items)) <= {list}:
        return None
    members = list(chain.from_iterable(items))
    member_types = set(map(type, members))
    if builder is not None and int in member_types and member_types <= {int, str}:
        if str in member_types:
            report_mixed_ids(members, builder)
        members, member_types = list(map(str, members)), {str}
    return members if member_types <= {str} and all(members) else None


def _add_hyperedge_object(item: dict[str, Any], path: str, builder: HypergraphBuilder) -> None:
    id = None if item.get("id") in (None, "") else require_id(item["id"], f"{path}.id")
    name = require_text(item["name"], f"{path}.name") if "name" in item else None
    equation = _read_equation_field(item, path)
    edge = equation.reaction if equation else _read_hyperedge(item, path)
    id = id or (equation.id if equation else None)
    if (isinstance(edge, Reaction) or not edge) and not REACTION_FIELDS.isdisjoint(item):
        attributes, reversed = read_reaction_fields(item, path)
        row = builder.add_reaction(edge if isinstance(edge, Reaction) else Reaction({}, {}), attributes, id, name)
        if reversed:
            builder.source.reversed_rows ^= {row}
    else:
        row = builder.add_hyperedge(edge, id, name)
        builder.findings.add_note("unused", *(f"hyperedges[].{key}" for key in item if key in REACTION_FIELDS))
    if equation:
        _report_symbolic_coefficient(equation, builder)
    if item.get("time") is not None:
        builder.times[row] = _read_time_field(item["time"], f"{path}.time", builder)
    if item.get("member_times") is not None:
        _add_member_times(require_object(item["member_times"], f"{path}.member_times"), f"{path}.member_times", builder)
    if item.get("pseudo") is not None:
        builder.mark_pseudo(row, require_bool(item["pseudo"], f"{path}.pseudo"))
    if item.get("score") is not None:
        builder.source.scores[row] = require_number(item["score"], f"{path}.score")
    if not item.keys() <= _EDGE_FIELDS:
        builder.findings.add_note("unused", *(f"hyperedges[].{key}" for key in item if key not in _EDGE_FIELDS))


def _read_equation_field(item: dict[str, Any], path: str) -> ParsedEquation | None:
    """Parse `item["equation"]`. Return None if it is absent or `item` has member fields, which take precedence."""
    has_members = "nodes" in item or any(item.get(side) is not None for side in ("tail", "head", "left", "right"))
    if has_members or type(item.get("equation")) is not str:
        return None
    return parse_equation(item["equation"], f"{path}.equation", is_path=True)


def _report_symbolic_coefficient(equation: ParsedEquation, builder: HypergraphBuilder) -> None:
    """Report the last added hyperedge if `equation` has a symbolic coefficient."""
    if equation.symbolic:
        builder.findings.add_note("assumed_coefficients", builder.ids[-1] or f"#{len(builder) - 1}")


def _add_member_times(raw_times: dict[str, Any], path: str, builder: HypergraphBuilder) -> None:
    members, index_by_id = builder.get_last_members(), builder.nodes.index_by_id
    member_set, times = set(members), {}
    for node, value in raw_times.items():
        if index_by_id.get(node) not in member_set:
            raise InvalidInputError(
                f"{path} refers to {quote_value(node)}, which is not a member of that hyperedge.", path=path
            )
        times[index_by_id[node]] = _read_time_field(value, f"{path}[{quote_value(node)}]", builder)
    builder.set_membership_times(np.array([times.get(member, np.nan) for member in members]))


def _read_time_field(value: Any, path: str, builder: HypergraphBuilder) -> float:
    time, is_date = parse_time(value) or raise_type_mismatch(path, "a number or a date such as 2021-03-01", value)
    builder.source.has_dates |= is_date
    return time


def _read_hyperedge(item: Any, path: str) -> Candidate:
    if type(item) is list:
        return _read_ids(item, path)
    if type(item) is str:
        return parse_equation(item, path, is_path=True).reaction
    if type(item) is not dict:
        raise_type_mismatch(path, "a list of nodes, an equation or an object", item)
    for tail, head in _MEMBER_KEYS[1:3]:
        if item.get(tail) is not None or item.get(head) is not None:
            reversible = require_bool(item.get("reversible"), f"{path}.reversible")
            return Reaction(
                _read_side(item.get(tail), f"{path}.{tail}"), _read_side(item.get(head), f"{path}.{head}"), reversible
            )
    if "nodes" in item:
        return _read_ids(require_list(item["nodes"], f"{path}.nodes"), f"{path}.nodes")
    if equation := _read_equation_field(item, path):
        return equation.reaction
    fields = quote_values(list(item)) or "none"
    raise InvalidInputError(
        f"{path} needs `nodes`, or `tail` and `head`, or `equation`. Its fields are: {fields}.", path=path
    )


def _read_ids(values: list[Any], path: str) -> list[str]:
    for value in values:
        if type(value) is not str or not value:
            return [require_id(value, f"{path}[{index}]") for index, value in enumerate(values)]
    return values


def _read_side(value: Any, path: str) -> dict[str, float]:
    if type(value) is list:
        side: dict[str, float] = {}
        for node in _read_ids(value, path):
            side[node] = side.get(node, 0) + 1.0
        return side
    if type(value) is not dict:
        raise_type_mismatch(path, "a list of nodes, or a map from node to coefficient", value)
    for node, coefficient in value.items():
        if not (node and is_number(coefficient) and coefficient > 0):
            require_id(node, f"Each key of {path}")
            raise_type_mismatch(f"{path}[{quote_value(node)}]", "a positive, finite coefficient", coefficient)
    return value


def declare_nodes(items: Any, builder: HypergraphBuilder) -> None:
    seen = set()
    for index, item in enumerate([] if items is None else require_list(items, "nodes")):
        path = f"nodes[{index}]"
        fields = item if type(item) is dict else {"id": require_id(item, path)}
        node = require_id(fields.get("id"), f"{path}.id")
        if node in seen:
            builder.findings.add_note("repeated_nodes", node)
        seen.add(node)
        declare_node(node, fields, path, builder)
        if not fields.keys() <= _NODE_FIELDS:
            builder.findings.add_note("unused", *(f"nodes[].{key}" for key in fields if key not in _NODE_FIELDS))


def declare_node(node: str, fields: dict[str, Any], path: str, builder: HypergraphBuilder) -> None:
    charge, features, aliases = fields.get("charge"), fields.get("features"), fields.get("aliases")
    annotations = parse_annotation_json(fields.get("annotations"))
    for key in STRUCTURE_FIELDS:
        if structure := require_text(fields.get(key), f"{path}.{key}"):
            annotations[key] = [structure.strip()]
    builder.nodes.declare_node(
        node,
        require_text(fields.get("name"), f"{path}.name"),
        require_text(fields.get("formula"), f"{path}.formula"),
        None if charge is None else require_number(charge, f"{path}.charge"),
        require_text(fields.get("compartment"), f"{path}.compartment"),
        features=None if features is None else _read_features(features, f"{path}.features"),
        aliases=() if aliases is None else _read_ids(require_list(aliases, f"{path}.aliases"), f"{path}.aliases"),
        boundary=require_bool(fields.get("boundary"), f"{path}.boundary"),
        annotations=annotations,
        type=require_text(fields.get("type"), f"{path}.type"),
    )


def _read_features(features: Any, path: str) -> NodeFeatureValues:
    if type(features) is not list and type(features) is not dict:
        raise_type_mismatch(path, "a list of numbers, or a map from name to number", features)
    values = features.values() if type(features) is dict else features
    if not (set(map(type, values)) <= NUMBER_TYPES and is_number(max(map(abs, values), default=0))):
        for key, value in features.items() if type(features) is dict else enumerate(features):
            require_number(value, f"{path}[{quote_value(key)}]")
    return features
