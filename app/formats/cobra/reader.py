"""Reads COBRA models in JSON and YAML, as written by cobra and RAVEN."""

import math
from typing import Any

from app.formats.building.builder import HypergraphBuilder
from app.formats.building.flux_model import ReactionAttributes
from app.formats.decoding.json_values import (
    NUMBER_TYPES,
    raise_type_mismatch,
    require_id,
    require_list,
    require_number,
    require_object,
    require_text,
)
from app.formats.messages import quote_value
from app.formats.notation.annotations import parse_annotation_json
from app.formats.notation.identifiers import normalise_compartment
from models.core.errors import InvalidInputError
from models.core.hyperedges import Reaction

_MODEL_FIELDS = {"id", "name", "metaData", "metabolites", "reactions", "genes", "compartments", "version"}


def read_cobra_json(document: Any, text: str, builder: HypergraphBuilder) -> None:
    read_cobra_document(document, builder)
    builder.source.store_document("cobra", text.encode())


def read_cobra_yaml(text: str, builder: HypergraphBuilder) -> None:
    from app.formats.cobra.yaml_text import parse_yaml  # PyYAML is slow to import

    document = require_object(parse_yaml(text, builder.limits), "The model")
    _check_not_truncated(document, text)
    read_cobra_document(document, builder)
    builder.source.store_document("yaml", text.encode())


def _check_not_truncated(model: dict[str, Any], text: str) -> None:
    """Raise `InvalidInputError` if `model` ends early. YAML remains well-formed when it is truncated."""
    last_section = next(reversed(model), None)
    if "!!omap" in text[:1000]:  # cobra and RAVEN write an ordered map, with these keys after the lists
        is_truncated = last_section in ("metabolites", "reactions", "genes") and not model.keys() & {
            "compartments",
            "version",
        }
    else:
        reactions = model["reactions"] if last_section == "reactions" and type(model["reactions"]) is list else []
        has_bounds = [
            type(item) is dict and bool(item.get("lower_bound") and item.get("upper_bound")) for item in reactions
        ]
        is_truncated = len(has_bounds) > 2 and all(has_bounds[:-1]) and not has_bounds[-1]
    if is_truncated:
        raise InvalidInputError(
            f"The YAML seems to be truncated: it ends within `{last_section}`. A complete model has bounds for its "
            f"last reaction, followed by `genes` and `compartments`."
        )


def read_cobra_document(document: Any, builder: HypergraphBuilder) -> None:
    model = require_object(document, "The model")
    metadata = model["metaData"] if type(model.get("metaData")) is dict else model
    builder.name = require_text(metadata.get("id") or metadata.get("name"), "id")
    builder.findings.add_note("unused", *(key for key in model if key not in _MODEL_FIELDS))
    for index, item in enumerate(require_list(model.get("metabolites") or [], "metabolites")):
        path = f"metabolites[{index}]"
        node = require_id(require_object(item, path).get("id"), f"{path}.id")
        if node in builder.nodes.index_by_id:
            builder.findings.add_note("repeated_nodes", node)
        name, formula, compartment = (_read_text(item.get(key)) for key in ("name", "formula", "compartment"))
        charge = _read_number(item.get("charge"), f"{path}.charge", math.nan)
        known_charge = charge if math.isfinite(charge) else None
        builder.nodes.declare_node(
            node, name, formula, known_charge, compartment, annotations=parse_annotation_json(item.get("annotation"))
        )
    if type(compartments := model.get("compartments")) is dict:
        names = {normalise_compartment(id): _read_text(name) for id, name in compartments.items()}
        builder.flux_model.compartment_names = {id: name for id, name in names.items() if name}
    _read_genes(model.get("genes"), builder)
    declared = set(builder.nodes.index_by_id)
    for index, item in enumerate(require_list(model.get("reactions"), "reactions")):
        _add_reaction(require_object(item, f"reactions[{index}]"), f"reactions[{index}]", declared, builder)


def _add_reaction(item: dict[str, Any], path: str, declared: set[str], builder: HypergraphBuilder) -> None:
    id = require_id(item.get("id"), f"{path}.id")
    tail, head = {}, {}
    if "metabolites" not in item:
        raise InvalidInputError(f"{path} has no `metabolites`, which every reaction of a COBRA model has.", path=path)
    for node, value in require_object(item["metabolites"] or {}, f"{path}.metabolites").items():
        value_path = f"{path}.metabolites[{quote_value(node)}]"
        if (coefficient := require_number(_read_number(value, value_path, math.nan), value_path)) < 0:
            tail[require_id(node, value_path)] = -coefficient
        elif coefficient > 0:
            head[require_id(node, value_path)] = coefficient
        if node not in declared:
            builder.findings.add_note("undeclared_nodes", f"{node} in {id}")
    attributes = ReactionAttributes(
        _read_number(item.get("lower_bound"), f"{path}.lower_bound", math.nan),
        _read_number(item.get("upper_bound"), f"{path}.upper_bound", math.nan),
        _read_number(item.get("objective_coefficient"), f"{path}.objective_coefficient", 0),
        _read_text(item.get("gene_reaction_rule")),
        _read_text(item.get("subsystem")),
        parse_annotation_json(item.get("annotation")),
    )
    row = builder.add_reaction(Reaction(tail, head), attributes, id, _read_text(item.get("name")))
    if type(notes := item.get("notes")) is dict and "hyperfill_score" in notes:
        value_path = f"{path}.notes.hyperfill_score"
        builder.source.scores[row] = require_number(
            _read_number(notes["hyperfill_score"], value_path, math.nan), value_path
        )


def _read_genes(genes: Any, builder: HypergraphBuilder) -> None:
    for gene in genes if type(genes) is list else ():
        if type(gene) is dict and (id := _read_text(gene.get("id"))):
            builder.flux_model.set_gene_attributes(
                id, _read_text(gene.get("name")), parse_annotation_json(gene.get("annotation"))
            )


def _read_text(value: Any) -> str | None:
    """Return `value` if it is a string, or else None. Some tools wrap a single value in a list, or
    write NaN for none.
    """
    value = value[0] if type(value) is list and value else value
    return value if type(value) is str else None


def _read_number(value: Any, path: str, default: float) -> float:
    """Parse `value`, which may be a string: infinite bounds are written as strings, and YAML scalars are read as
    strings.
    """
    if value is None or value in ("", "null", "~"):
        return default
    try:
        index = float(
            value if type(value) in NUMBER_TYPES else value.lower().replace(".inf", "inf").replace(".nan", "nan")
        )
    except ValueError, AttributeError, OverflowError:
        raise_type_mismatch(path, "a number", value)
    return default if math.isnan(index) else index
