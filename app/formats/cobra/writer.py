"""Writes COBRA JSON and YAML by adding the missing parts of a hypergraph to the uploaded or an empty document."""

import json
import math
import re
from collections import defaultdict
from typing import Any

from pydantic_core import from_json

from app.formats.decoding.json_values import require_id, simplify_number
from app.formats.notation.annotations import format_annotation_json
from app.formats.notation.gene_rules import extract_gene_ids
from app.formats.notation.identifiers import MAX_ID_LENGTH, normalise_compartment, reserve_unique_id
from app.formats.source import UNLIMITED, UploadSource
from app.formats.writing.reactions import (
    ExportReaction,
    compute_node_scores,
    iter_export_reactions,
    require_reactions,
    resolve_compartments,
)
from models.core.hypergraph import Hypergraph

CobraRecord = dict[str, Any]


def write_cobra_json(hypergraph: Hypergraph, source: UploadSource, name: str | None) -> bytes:
    document = from_json(source.get_document()) if source.document_format == "cobra" else _make_empty_document(name)
    additions = _build_additions(document, hypergraph, source)
    if source.document_format == "cobra" and not any(additions.values()):
        return source.get_document()
    for reaction in additions["reactions"]:
        for key in "lower_bound", "upper_bound":
            if math.isinf(reaction[key]):  # JSON has no infinity, so cobra writes it as a string
                reaction[key] = str(reaction[key])
    return json.dumps(_merge_additions(document, additions), ensure_ascii=False, indent=1).encode()


def write_cobra_yaml(hypergraph: Hypergraph, source: UploadSource, name: str | None) -> bytes:
    from app.formats.cobra.yaml_text import append_yaml, parse_yaml, write_yaml  # PyYAML is slow to import

    if source.document_format == "yaml":
        text = source.get_document().decode()
        return append_yaml(text, _build_additions(parse_yaml(text, UNLIMITED), hypergraph, source)).encode()
    document = _make_empty_document(name)
    return write_yaml(_merge_additions(document, _build_additions(document, hypergraph, source))).encode()


def to_solver_id(id: str) -> str:
    """Escape whitespace in `id` and truncate it, since cobra's solver rejects long names and names with spaces."""
    return re.sub(r"\s", "_SPACE_", id)[:MAX_ID_LENGTH]


def _make_empty_document(name: str | None) -> CobraRecord:
    return {"metabolites": [], "reactions": [], "genes": [], "id": name or "model", "compartments": {}, "version": "1"}


def _merge_additions(document: CobraRecord, additions: CobraRecord) -> CobraRecord:
    for key, new in additions.items():
        if new:
            old: Any = document.get(key) if type(document.get(key)) is type(new) else type(new)()
            document[key] = old | new if type(new) is dict else old + new
    return document


def _build_additions(document: CobraRecord, hypergraph: Hypergraph, source: UploadSource) -> CobraRecord:
    require_reactions(hypergraph, "A COBRA model")
    metabolites, ids = _build_metabolites(document, hypergraph, source)
    used_ids = {require_id(reaction["id"], "id") for reaction in document["reactions"]}
    reactions = [
        _build_reaction(reaction, reserve_unique_id(to_solver_id(reaction.id), used_ids), ids, hypergraph.maximise)
        for reaction in iter_export_reactions(hypergraph, source, len(document["reactions"]))
    ]
    genes = [gene for reaction in reactions for gene in extract_gene_ids(reaction["gene_reaction_rule"])]
    compartments = [metabolite["compartment"] for metabolite in metabolites]
    if not document["reactions"]:
        genes = [*hypergraph.gene_names, *genes, *hypergraph.gene_annotations]
        compartments = [*hypergraph.compartment_names, *compartments]
    additions: CobraRecord = {
        "metabolites": metabolites,
        "reactions": reactions,
        "genes": _build_genes(document, genes, hypergraph),
    }
    if type(known := document.get("compartments") or {}) is dict:
        names = hypergraph.compartment_names
        additions["compartments"] = {id: names.get(id, "") for id in compartments if id not in known}
    return additions


def _build_metabolites(
    document: CobraRecord, hypergraph: Hypergraph, source: UploadSource
) -> tuple[list[CobraRecord], dict[int, str]]:
    """Return the metabolite records missing from `document`, and each node's id in it. Boundary species are omitted."""
    nodes, boundary = hypergraph.nodes, hypergraph.boundary
    declared = document.get("metabolites") or []
    declared_ids = {require_id(record["id"], "id") for record in declared}
    declared_compartments = [record["compartment"] for record in declared if type(record.get("compartment")) is str]
    original_compartments = {
        normalise_compartment(compartment): compartment for compartment in set(declared_compartments)
    }
    scores, compartments = compute_node_scores(hypergraph, source), resolve_compartments(nodes)
    used_ids = set(nodes.ids)
    records, ids = [], {}
    for node, id in enumerate(nodes.ids):
        if id in declared_ids:
            ids[node] = id
        elif boundary is None or not boundary[node]:
            ids[node] = id if to_solver_id(id) == id else reserve_unique_id(to_solver_id(id), used_ids)
            charge = nodes.charges[node]
            record = {
                "id": ids[node],
                "name": nodes.names[node] or ("" if ids[node] == id else id),
                "compartment": original_compartments.get(compartments[node], compartments[node]),
                "charge": None if charge is None else simplify_number(charge),
                "formula": nodes.formulas[node],
                "notes": {"hyperfill_score": scores[node]} if node in scores else None,
                "annotation": format_annotation_json(nodes.annotations[node]) if nodes.annotations else None,
            }
            records.append(_drop_none_values(record))
    return records, ids


def _build_reaction(reaction: ExportReaction, id: str, ids: dict[int, str], maximise: bool) -> CobraRecord:
    attributes = reaction.attributes
    coefficients: defaultdict[str, float] = defaultdict(float)
    for node, coefficient in reaction.terms:
        if node in ids:
            coefficients[ids[node]] += coefficient
    bounds = [("lower_bound", simplify_number(attributes.lower)), ("upper_bound", simplify_number(attributes.upper))]
    record = {
        "id": id,
        "name": reaction.name or "",
        "metabolites": {
            node: simplify_number(coefficient) for node, coefficient in coefficients.items() if coefficient
        },
        **dict(bounds[::-1] if attributes.lower > 1000 else bounds),  # cobra validates each against the other's default
        "gene_reaction_rule": attributes.gene_rule or "",
        "objective_coefficient": simplify_number(attributes.objective if maximise else -attributes.objective) or None,
        "subsystem": attributes.subsystem,
        "notes": None if reaction.score is None else {"hyperfill_score": reaction.score},
        "annotation": format_annotation_json(attributes.annotations),
    }
    return _drop_none_values(record)


def _build_genes(document: CobraRecord, gene_ids: list[str], hypergraph: Hypergraph) -> list[CobraRecord]:
    declared = document.get("genes") or []
    if type(declared) is not list:
        return []
    declared_ids = {str(gene.get("id")) for gene in declared if type(gene) is dict}
    names, annotations = hypergraph.gene_names, hypergraph.gene_annotations
    return [
        _drop_none_values(
            {"id": gene, "name": names.get(gene, ""), "annotation": format_annotation_json(annotations.get(gene))}
        )
        for gene in dict.fromkeys(gene_ids)
        if gene not in declared_ids
    ]


def _drop_none_values(record: CobraRecord) -> CobraRecord:
    return {key: value for key, value in record.items() if value is not None}
