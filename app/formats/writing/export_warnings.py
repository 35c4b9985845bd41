"""Warnings about hypergraph data that an export format cannot represent."""

import numpy as np

from app.formats.cobra.writer import to_solver_id
from app.formats.sbml.writer import FBC_FORMULA
from app.formats.source import UploadSource
from app.formats.tables.writer import can_write_equations
from models.chemistry.id_normalisation import split_compartment
from models.core.hypergraph import Hypergraph

_FORMAT_NAMES = {"sbml": "SBML", "hif": "HIF", "cobra": "COBRA JSON", "yaml": "COBRA YAML"}


def build_export_warnings(hypergraph: Hypergraph, source: UploadSource, format: str) -> list[str]:
    """Return one warning per kind of data loss, or an empty list. They are ASCII, so that they are valid in an HTTP
    header.
    """
    warnings = []
    if format not in ("json", "hif") and (unsupported := _find_unsupported_data(hypergraph, format)):
        warnings.append(f"This format cannot represent {', '.join(unsupported)}. Export as json to keep everything.")
    if format in ("cobra", "yaml", "csv") and not hypergraph.maximise and hypergraph.objective is not None:
        warnings.append("This format can only maximise, so the objective, which is to be minimised, is negated.")
    if format in ("cobra", "yaml") and format != source.document_format:
        warnings += _describe_cobra_changes(hypergraph)
    if format == "sbml" and format != source.document_format:
        formulas = [formula for formula in hypergraph.nodes.formulas if formula and not FBC_FORMULA.fullmatch(formula)]
        if formulas:
            warnings.append(
                f"Formulae that SBML does not allow are in the notes of their species ({len(formulas):,}). "
                f"If * was the only invalid character, the formula attribute has R instead."
            )
    if source.document_format not in (None, format):
        warnings.append(
            f"Content of the uploaded {_FORMAT_NAMES[source.document_format or '']} that hyperfill does not parse, "
            f"such as notes, is preserved only in an export as {source.document_format}."
        )
    if source.discarded_format:
        warnings.append(
            f"The uploaded {_FORMAT_NAMES[source.discarded_format]} could not be edited in place, so this is a new "
            f"document, without the content that hyperfill does not parse, such as notes."
        )
    if hypergraph.unsupported_constraints and format not in ("json", "hif", source.document_format):
        warnings.append(
            f"Constraints and objective terms that hyperfill cannot represent are left out "
            f"({len(hypergraph.unsupported_constraints):,}), so fluxes may differ."
        )
    return warnings


def _find_unsupported_data(hypergraph: Hypergraph, format: str) -> list[str]:
    nodes, edges = hypergraph.nodes, hypergraph.edges
    by_membership = format == "csv" and not can_write_equations(hypergraph)
    present = {"node features": nodes.features is not None, "node types": bool(nodes.types) and not by_membership}
    if format != "csv":
        present["times"] = hypergraph.times is not None
        present["marks of unbalanced reactions"] = hypergraph.unbalanced is not None
        return [name for name, is_present in present.items() if is_present]
    present["node names"] = any(nodes.names)
    present["formulae"] = any(nodes.formulas)
    present["charges"] = any(charge is not None for charge in nodes.charges)
    node_compartments = zip(nodes.ids, nodes.compartments, strict=True)
    present["compartments"] = any(
        compartment != split_compartment(id)[1] for id, compartment in node_compartments if compartment
    )
    present["names of compartments"] = bool(hypergraph.compartment_names)
    present["cross-references of nodes"] = bool(nodes.annotations)
    present["names and cross-references of genes"] = bool(hypergraph.gene_names or hypergraph.gene_annotations)
    present["nodes that are in no hyperedge"] = not np.bincount(edges.nodes, minlength=len(nodes)).all()
    if by_membership:
        present["empty hyperedges"] = not edges.sizes.all()
        present["bounds"] = hypergraph.bounds is not None
        present["the objective"] = hypergraph.objective is not None
        present["boundary species"] = hypergraph.boundary is not None
        present["gene rules"] = bool(hypergraph.gene_rules)
        present["subsystems"] = bool(hypergraph.subsystems)
        present["cross-references of reactions"] = bool(hypergraph.edge_annotations)
    return [name for name, is_present in present.items() if is_present]


def _describe_cobra_changes(hypergraph: Hypergraph) -> list[str]:
    edges, changes = hypergraph.edges, []
    if hypergraph.boundary is not None:
        count = int(hypergraph.boundary.sum())
        changes.append(f"Boundary species are left out ({count:,}), which makes their exchanges one-sided.")
    if count := int((edges.to_undirected().sizes < edges.sizes).sum()):
        changes.append(f"Reactions with a metabolite on both sides have only its net coefficient ({count:,}).")
    if count := sum(to_solver_id(id) != id for id in [*hypergraph.nodes.ids, *filter(None, hypergraph.edge_ids or ())]):
        changes.append(
            f"Ids that cobra's solver would reject are truncated, or have spaces replaced by _SPACE_ ({count:,})."
        )
    return changes
