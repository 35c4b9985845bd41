"""Flux model fields in native JSON. HIF uses the same fields in its attributes and metadata."""

import math
from typing import Any

from app.formats.building.builder import HypergraphBuilder
from app.formats.building.flux_model import ReactionAttributes
from app.formats.decoding.json_values import (
    NUMBER_TYPES,
    raise_type_mismatch,
    require_bool,
    require_list,
    require_number,
    require_object,
    require_text,
    simplify_number,
)
from app.formats.messages import quote_value
from app.formats.notation.annotations import parse_annotation_json
from models.core.hypergraph import SECONDS_PER_UNIT, Hypergraph, infer_time_unit

REACTION_FIELDS = {"bounds", "objective", "gene_rule", "subsystem", "annotations", "unbalanced", "reversed"}
MODEL_FIELDS = {"maximise", "genes", "compartments", "time_unit", "unsupported_constraints"}
_EXPECTED_BOUNDS = 'a lower and an upper bound: each a number, "-inf", "inf" or null'


def read_reaction_fields(fields: dict[str, Any], path: str) -> tuple[ReactionAttributes, bool]:
    """Return the reaction's attributes, and whether other formats write it from right to left."""
    bounds = [None, None] if fields.get("bounds") is None else fields["bounds"]
    if type(bounds) is not list or len(bounds) != 2:
        raise_type_mismatch(f"{path}.bounds", _EXPECTED_BOUNDS, bounds)
    attributes = ReactionAttributes(
        _read_bound(bounds[0], f"{path}.bounds"),
        _read_bound(bounds[1], f"{path}.bounds"),
        require_number(fields.get("objective") or 0, f"{path}.objective"),
        require_text(fields.get("gene_rule"), f"{path}.gene_rule"),
        require_text(fields.get("subsystem"), f"{path}.subsystem"),
        parse_annotation_json(require_object(fields.get("annotations") or {}, f"{path}.annotations")),
        require_bool(fields.get("unbalanced"), f"{path}.unbalanced"),
    )
    return attributes, require_bool(fields.get("reversed"), f"{path}.reversed")


def write_reaction_fields(attributes: ReactionAttributes, reversed: bool) -> dict[str, Any]:
    bounds = [_write_bound(attributes.lower), _write_bound(attributes.upper)]
    fields = {
        "bounds": None if bounds == [None, None] else bounds,
        "objective": simplify_number(attributes.objective),
        "gene_rule": attributes.gene_rule,
        "subsystem": attributes.subsystem,
        "annotations": attributes.annotations,
        "unbalanced": attributes.unbalanced,
        "reversed": reversed,
    }
    return {key: value for key, value in fields.items() if value}


def read_model_fields(fields: dict[str, Any], builder: HypergraphBuilder) -> None:
    model = builder.flux_model
    model.maximise = fields.get("maximise") is None or require_bool(fields["maximise"], "maximise")
    if (time_unit := fields.get("time_unit")) is not None:
        if time_unit not in list(SECONDS_PER_UNIT):
            raise_type_mismatch("time_unit", f"one of {', '.join(SECONDS_PER_UNIT)}", time_unit)
        builder.time_unit = time_unit
    constraints = require_list(fields.get("unsupported_constraints") or [], "unsupported_constraints")
    for index, constraint in enumerate(constraints):
        if text := require_text(constraint, f"unsupported_constraints[{index}]"):
            model.unsupported_constraints.append(text)
    for id, name in require_object(fields.get("compartments") or {}, "compartments").items():
        if text := require_text(name, f"compartments[{quote_value(id)}]"):
            model.compartment_names[id] = text
    for id, gene in require_object(fields.get("genes") or {}, "genes").items():
        path = f"genes[{quote_value(id)}]"
        model.set_gene_attributes(
            id,
            require_text(require_object(gene, path).get("name"), path),
            parse_annotation_json(gene.get("annotations")),
        )


def write_model_fields(hypergraph: Hypergraph) -> dict[str, Any]:
    genes: dict[str, dict[str, Any]] = {
        id: {"name": name} if name else {} for id, name in hypergraph.gene_names.items()
    }
    for id, annotations in hypergraph.gene_annotations.items():
        genes.setdefault(id, {})["annotations"] = annotations
    fields: dict[str, Any] = {} if hypergraph.maximise else {"maximise": False}
    optional_fields = {
        "genes": genes,
        "compartments": hypergraph.compartment_names,
        "time_unit": None if hypergraph.time_unit == infer_time_unit(hypergraph.times) else hypergraph.time_unit,
        "unsupported_constraints": hypergraph.unsupported_constraints,
    }
    return fields | {key: value for key, value in optional_fields.items() if value}


def _read_bound(value: Any, path: str) -> float:
    if value in ("inf", "-inf") or type(value) is float:
        return float(value)
    if value is not None and type(value) not in NUMBER_TYPES:
        raise_type_mismatch(path, _EXPECTED_BOUNDS, value)
    return math.nan if value is None else require_number(value, path)


def _write_bound(bound: float) -> float | str | None:
    return None if math.isnan(bound) else str(bound) if math.isinf(bound) else simplify_number(bound)
