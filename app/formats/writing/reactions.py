"""Prepares reactions for the flux model writers: in their original direction, and with both bounds set."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from app.formats.building.flux_model import ReactionAttributes, get_reaction_attributes
from app.formats.building.pseudo_reactions import ORDINARY_TERM, PSEUDO_TERM, infer_pseudo_reactions
from app.formats.messages import quote_value
from app.formats.source import UploadSource
from models.chemistry.id_normalisation import split_compartment
from models.core.errors import InvalidInputError
from models.core.hypergraph import DEFAULT_BOUND, Hypergraph
from models.core.nodes import Nodes


class ExportReaction(NamedTuple):
    id: str
    name: str | None
    terms: list[tuple[int, float]]  # node index and coefficient, which is negative for reactants
    attributes: ReactionAttributes
    score: float | None


def iter_export_reactions(hypergraph: Hypergraph, source: UploadSource, first_row: int) -> Iterator[ExportReaction]:
    """Yield the reactions from `first_row` onwards. A missing bound takes the model's value for unlimited, such as
    999999.
    """
    edges, all_attributes = hypergraph.edges, get_reaction_attributes(hypergraph)
    upper_bound_counts = Counter(attributes.upper for attributes in all_attributes if attributes.upper > 0)
    unlimited = max(DEFAULT_BOUND, max(upper_bound_counts, key=upper_bound_counts.__getitem__, default=0))
    inferred_pseudo = infer_pseudo_reactions(hypergraph)
    for row in range(first_row, len(edges)):
        attributes = all_attributes[row]
        if math.isnan(attributes.lower):
            attributes = attributes._replace(lower=-unlimited if edges.reversible[row] else 0.0)
        if math.isnan(attributes.upper):
            attributes = attributes._replace(upper=max(unlimited, attributes.lower))
        if hypergraph.pseudo[row] != (row in inferred_pseudo):  # only an SBO term can override the inference on import
            term = PSEUDO_TERM if hypergraph.pseudo[row] else ORDINARY_TERM
            attributes = attributes._replace(annotations=(attributes.annotations or {}) | {"sbo": [term]})
        coefficients = edges.coefficients[edges.get_entry_slice(row)]
        if row in source.reversed_rows:
            attributes, coefficients = attributes.reverse_direction(), -coefficients
        yield ExportReaction(
            (hypergraph.edge_ids and hypergraph.edge_ids[row]) or f"hyperedge_{row}",
            hypergraph.edge_names[row] if hypergraph.edge_names else None,
            list(zip(edges.nodes[edges.get_entry_slice(row)].tolist(), coefficients.tolist(), strict=True)),
            attributes,
            source.scores.get(row),
        )


def compute_node_scores(hypergraph: Hypergraph, source: UploadSource) -> dict[int, float]:
    """Return the highest suggestion score of each node that occurs only in accepted suggestions."""
    edges = hypergraph.edges
    scores: dict[int, float] = {}
    for row in sorted(source.scores, key=source.scores.__getitem__):
        scores |= dict.fromkeys(edges.nodes[edges.get_entry_slice(row)].tolist(), source.scores[row])
    existing_nodes = set(edges.nodes[~np.isin(edges.entry_rows, list(source.scores))].tolist())
    return {node: score for node, score in scores.items() if node not in existing_nodes}


def resolve_compartments(nodes: Nodes) -> list[str]:
    """Return a compartment for every node, as SBML and cobra require. The fallback is `c`, or else the
    most common one.
    """
    counts = Counter(filter(None, nodes.compartments))
    default = "c" if "c" in counts else max(counts, key=counts.__getitem__, default="c")
    return [
        compartment or split_compartment(id)[1] or default
        for id, compartment in zip(nodes.ids, nodes.compartments, strict=True)
    ]


def require_reactions(hypergraph: Hypergraph, format: str) -> None:
    """Raise InvalidInputError if `hypergraph` has a non-empty undirected hyperedge, which `format` cannot represent."""
    edges = hypergraph.edges
    if len(undirected_rows := np.flatnonzero(~edges.directed & (edges.sizes > 0))):
        raise InvalidInputError(
            f"{format} supports only reactions, and hyperedge "
            f"{quote_value(hypergraph.get_edge_id(undirected_rows[0]))} has no tail and head. "
            "Export as json, hif or csv."
        )
