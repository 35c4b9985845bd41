"""Loads exports with cobra and libSBML, as reference implementations."""

import json

import cobra
import libsbml

from app.formats import ReadLimits, extend_hypergraph
from models.core.hypergraph import AcceptedSuggestions
from tests.app.formats.support import export_bytes, import_content


def accept_suggestions(parent, hyperedges, scores, nodes=()):
    suggestions = import_content(json.dumps({"hyperedges": hyperedges, "nodes": nodes})).hypergraph
    return extend_hypergraph(
        parent.hypergraph, parent.source, AcceptedSuggestions(suggestions, scores), [], [], ReadLimits()
    )


def load_export_in_cobra(imported, format="sbml"):
    """Export `imported` in `format` and load it with cobra. For SBML, assert that libSBML reports no errors."""
    text = export_bytes(imported, format).decode()
    if format != "sbml":
        return cobra.io.from_json(text) if format == "cobra" else cobra.io.from_yaml(text)
    document = libsbml.readSBMLFromString(text)
    document.setConsistencyChecks(libsbml.LIBSBML_CAT_UNITS_CONSISTENCY, False)
    document.checkConsistency()
    errors = map(document.getError, range(document.getNumErrors()))
    assert [error.getMessage() for error in errors if error.getSeverity() >= libsbml.LIBSBML_SEV_ERROR] == []
    return cobra.io.read_sbml_model(text)


def summarise_cobra_model(model):
    """Return the reactions, metabolites and genes of `model` as comparable dicts."""

    def get_annotations(element):
        return {key: sorted([ids] if isinstance(ids, str) else ids) for key, ids in element.annotation.items()}

    def summarise_reaction(item):
        coefficients = {species.id: coefficient for species, coefficient in item.metabolites.items()}
        rule = item.gpr.as_symbolic()
        return (
            item.name,
            coefficients,
            item.bounds,
            item.objective_coefficient,
            rule,
            item.subsystem,
            get_annotations(item),
        )

    def summarise_metabolite(item):
        return item.name, item.formula, item.charge, model.compartments[item.compartment], get_annotations(item)

    return {
        "reactions": {item.id: summarise_reaction(item) for item in model.reactions},
        "metabolites": {item.id: summarise_metabolite(item) for item in model.metabolites},
        "genes": {item.id: (item.name, get_annotations(item)) for item in model.genes},
    }
