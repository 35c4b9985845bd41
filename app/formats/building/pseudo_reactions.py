"""Detects biomass and other pseudo-reactions. Precedence: user options, then SBO term and objective, then name."""

import re

import numpy as np

from app.formats.messages import quote_values
from app.formats.notation.annotations import get_sbo_term
from app.formats.options import ReadOptions
from models.core.errors import InvalidInputError
from models.core.hypergraph import Hypergraph

ORDINARY_TERM, PSEUDO_TERM = "SBO:0000176", "SBO:0000631"
_MAX_ORDINARY_SIZE = 12  # up to this node count, an ordinary SBO term overrides the reaction's name
_PSEUDO_TERM_LABELS = {
    "629": "biomass",
    "630": "ATP maintenance",
    "631": "pseudo-reaction",
    "395": "encapsulating process",
}
_PSEUDO_NAME = re.compile(r"biomass|pseudo[- ]?reaction|^(?:growth|bio[0-9]+)$", re.IGNORECASE)
_BIOMASS_ID = re.compile(r"biomass(?:_\w{1,3}|\[\w+\])?", re.IGNORECASE)


def find_pseudo_reactions(
    hypergraph: Hypergraph, explicit_reasons: dict[int, str | None], options: ReadOptions
) -> dict[int, str]:
    """Return the reason for each pseudo-reaction, by row. None in `explicit_reasons` marks an ordinary reaction."""
    reasons = infer_pseudo_reactions(hypergraph) | explicit_reasons
    reasons |= dict.fromkeys(_resolve_option_rows(hypergraph, "pseudo", options.pseudo), "as asked")
    reasons |= dict.fromkeys(_resolve_option_rows(hypergraph, "not_pseudo", options.not_pseudo))
    return {row: reason for row, reason in reasons.items() if reason}


def infer_pseudo_reactions(hypergraph: Hypergraph) -> dict[int, str]:
    """Return the reason for each reaction that is a pseudo-reaction by default, by row.

    An exchange is never included, even if it is the objective, because it still imports or exports its metabolite.
    """
    two_sided = hypergraph.internal_edges.two_sided
    if not two_sided.any():
        return {}
    reasons = _find_by_name(hypergraph)
    terms = {
        row: term
        for row, annotations in enumerate(hypergraph.edge_annotations or ())
        if (term := get_sbo_term(annotations))
    }
    for row in reasons.keys() & terms.keys():
        if hypergraph.edges.sizes[row] <= _MAX_ORDINARY_SIZE:
            del reasons[row]
    if hypergraph.objective is not None:
        reasons |= dict.fromkeys(np.flatnonzero(hypergraph.objective).tolist(), "the objective")
    for row, term in terms.items():
        if label := _PSEUDO_TERM_LABELS.get(term.rpartition(":")[2].lstrip("0")):
            reasons[row] = f"{term}, {label}"
    return {row: reason for row, reason in reasons.items() if two_sided[row]}


def _find_by_name(hypergraph: Hypergraph) -> dict[int, str]:
    edges = hypergraph.internal_edges
    biomass = np.array([bool(_BIOMASS_ID.fullmatch(node)) for node in hypergraph.nodes.ids])
    reasons = dict.fromkeys(
        np.flatnonzero(edges.count_entries(biomass[edges.nodes])).tolist(), "it makes or uses biomass"
    )
    for labels in hypergraph.edge_ids or [], hypergraph.edge_names or []:
        reasons |= {row: "by its name" for row, label in enumerate(labels) if label and _PSEUDO_NAME.search(label)}
    return reasons


def _resolve_option_rows(hypergraph: Hypergraph, option: str, value: str | None) -> list[int]:
    if not value:
        return []
    ids = [hypergraph.get_edge_id(row) for row in range(len(hypergraph.edges))]
    known_ids = set(ids)
    requested_ids = [value] if value in known_ids else [id.strip() for id in value.split(",") if id.strip()]
    resolved_ids = {id if id in known_ids else id.removeprefix("R_") for id in requested_ids}
    if missing := sorted(resolved_ids - known_ids):
        raise InvalidInputError(
            f"The option `{option}` lists hyperedges that are not in the file: {quote_values(missing)}."
        )
    return [row for row, id in enumerate(ids) if id in resolved_ids]
