"""Translate a medium between a hypergraph's exchange ids and the ids that cobra reads from its SBML document.

cobra keeps escapes such as `_LPAREN_`, which the reader here decodes. It also gives each boundary species an exchange
of its own, which `model.medium` closes unless the medium lists it.
"""

import re
from collections.abc import Mapping

import numpy as np

from app.formats.sbml.document import SbmlDocument
from app.formats.source import UploadSource
from models.core.hypergraph import Hypergraph

_NUMERIC_ESCAPE = re.compile(r"__([0-9]{1,6})__")


def map_cobra_ids(hypergraph: Hypergraph, source: UploadSource) -> dict[str, list[str]]:
    """Return, for exchanges that cobra reads differently, their id there and then those of their boundary species."""
    ids = {row: hypergraph.get_edge_id(row) for row in np.flatnonzero(hypergraph.internal_edges.sizes == 1).tolist()}
    if source.document_format != "sbml" or (hypergraph.boundary is None and all(map(str.isidentifier, ids.values()))):
        return {}
    document = SbmlDocument(source.get_document())
    species = (item.attributes for item in document.species)
    boundary_ids = {item.get("id") for item in species if item.get("boundaryCondition") in ("true", "1")}
    cobra_ids = {}
    for row, reaction in enumerate(document.reactions):
        if row in ids and "id" in reaction.attributes:
            members = (member.get("species", "") for member in reaction.reactants + reaction.products)
            cobra_ids[ids[row]] = [
                _decode_id(reaction.attributes["id"], "R_"),
                *(f"EX_{_decode_id(member, 'M_')}" for member in members if member in boundary_ids),
            ]
    return cobra_ids


def to_cobra_medium(medium: Mapping[str, float], cobra_ids: Mapping[str, list[str]]) -> dict[str, float]:
    return {cobra_id: uptake for id, uptake in medium.items() for cobra_id in cobra_ids.get(id, [id])}


def from_cobra_medium(medium: Mapping[str, float], cobra_ids: Mapping[str, list[str]]) -> dict[str, float]:
    """Return `medium` with the hypergraph's ids added. It may have either kind."""
    return {**medium} | {id: medium[names[0]] for id, names in cobra_ids.items() if names[0] in medium}


def _decode_id(sbml_id: str, prefix: str) -> str:
    return _NUMERIC_ESCAPE.sub(lambda match: chr(int(match[1])), sbml_id).removeprefix(prefix)
