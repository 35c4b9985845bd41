"""Changes the objective or bounds of a hypergraph, and of its uploaded document.

A document that cannot represent the change is discarded, so that exports are generated from the hypergraph.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic_core import from_json

from app.formats.sbml.writer import replace_sbml_bounds, replace_sbml_objective
from app.formats.source import UploadSource
from models.chemistry.identifiers import MetaboliteIndex
from models.core.hypergraph import Hypergraph


def set_objective(hypergraph: Hypergraph, source: UploadSource, row: int) -> Hypergraph:
    """Return `hypergraph` with reaction `row` as its objective, and update `source` in place."""
    coefficient = -1 if row in source.reversed_rows else 1
    if source.document_format == "sbml":
        source.replace_document(replace_sbml_objective(source.get_document(), row, coefficient))
    else:
        _update_cobra_reactions(source, {row: {"objective_coefficient": coefficient}})
    return replace(hypergraph, objective=np.eye(1, len(hypergraph.edges), row).ravel(), maximise=True)


def apply_medium(hypergraph: Hypergraph, source: UploadSource, medium: Mapping[str, float]) -> Hypergraph:
    """Set the maximum uptake of each exchange id in `medium` and close the other uptakes, as cobra's `model.medium`."""
    edges, metabolites = hypergraph.internal_edges, MetaboliteIndex(hypergraph.nodes, hypergraph.compartment_names)
    bounds = {}
    for row in np.flatnonzero(edges.sizes == 1).tolist():
        entry, uptake = edges.offsets[row], medium.get(hypergraph.get_edge_id(row))
        if uptake is None and metabolites.external not in (None, metabolites.compartments[edges.nodes[entry]]):
            continue  # a sink or a demand
        lower, upper = old_bounds = hypergraph.flux_bounds[row].tolist()
        if edges.coefficients[entry] < 0:
            lower = max(lower, 0.0) if uptake is None else 0.0 - uptake
            upper = max(lower, upper)
        else:
            upper = min(upper, 0.0) if uptake is None else uptake
            lower = min(lower, upper)
        if [lower, upper] != old_bounds:
            bounds[row] = lower, upper
    return _set_bounds(hypergraph, source, bounds) if bounds or hypergraph.boundary is not None else hypergraph


def _set_bounds(hypergraph: Hypergraph, source: UploadSource, bounds: dict[int, tuple[float, float]]) -> Hypergraph:
    written_bounds = {
        row: (0.0 - upper, 0.0 - lower) if row in source.reversed_rows else (lower, upper)
        for row, (lower, upper) in bounds.items()
    }
    if hypergraph.boundary is not None:  # the document may not mark its boundary species, which blocks its exchanges
        source.discard_document()
    elif source.document_format == "sbml":
        source.replace_document(replace_sbml_bounds(source.get_document(), written_bounds))
    else:
        keys = "lower_bound", "upper_bound"
        _update_cobra_reactions(
            source,
            {
                row: {key: value if math.isfinite(value) else str(value) for key, value in zip(keys, pair, strict=True)}
                for row, pair in written_bounds.items()
            },
        )
    new_bounds = (hypergraph.flux_bounds if hypergraph.bounds is None else hypergraph.bounds).copy()
    new_bounds[list(bounds)] = np.reshape(list(bounds.values()), (-1, 2))
    return replace(hypergraph, bounds=new_bounds)


def _update_cobra_reactions(source: UploadSource, fields_by_row: dict[int, dict[str, Any]]) -> None:
    if source.document_format != "cobra":
        source.discard_document()
        return
    document = from_json(source.get_document())
    for row, reaction in enumerate(document["reactions"]):
        reaction |= fields_by_row.get(row, {})
    source.replace_document(json.dumps(document, ensure_ascii=False, indent=1).encode())
