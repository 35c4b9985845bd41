"""Resolve a user's objective and conditions to column and node indices."""

import re

import numpy as np

from models.chemistry.identifiers import strip_sbml_encoding
from models.chemistry.node_compounds import NodeCompounds
from models.core.arrays import Floats
from models.core.errors import InvalidInputError
from models.core.hypergraph import Hypergraph
from models.gapfilling.network import DraftExchanges, GrowthEnvironment
from models.gapfilling.schemas import FillSettings, GrowthCondition

DRAFT_MEDIUM = "the draft's own medium"
COMPLETE_UPTAKE = 10.0
_MICOM_ID = re.compile(r"(?:EX_)?(.+?)(?:_m|\(m\))")  # MICOM's medium is the compartment `m`


def resolve_objective(draft: Hypergraph, reaction_id: str | None = None) -> Floats | None:
    """Return the coefficients to maximise, or None if there are none. `reaction_id` overrides the draft's objective."""
    if reaction_id is not None:
        ids = [draft.get_edge_id(row) for row in range(len(draft.edges))]
        for id_variant in reaction_id, reaction_id.removeprefix("R_"):
            if id_variant in ids:
                return np.eye(1, len(ids), ids.index(id_variant)).ravel()
        raise InvalidInputError(
            f"The objective {reaction_id!r} is not a reaction of the draft.{_format_objective_hint(draft)}",
            code="unknown_objective",
        )
    if draft.objective is None:
        return None
    objective = draft.objective if draft.maximise else -draft.objective
    return objective if (objective > 0).any() else None


def resolve_required_objective(draft: Hypergraph, settings: FillSettings) -> Floats | None:
    """Like `resolve_objective`, but raise InvalidInputError if growth cannot be simulated as `settings` require."""
    if draft.unsupported_constraints:
        raise InvalidInputError(
            f"A fill simulates only flux bounds and a linear objective, but the draft also has: "
            f"{'; '.join(draft.unsupported_constraints[:3])}. Remove these from the file, and restore them afterwards.",
            code="unsupported_constraints",
        )
    objective = resolve_objective(draft, settings.objective)
    advice = f"Set `objective` to the id of its biomass reaction.{_format_objective_hint(draft)}"
    if objective is None and draft.objective is not None and draft.objective.any():
        reaction_id = draft.get_edge_id(int(abs(draft.objective).argmax()))
        raise InvalidInputError(
            f"The draft's objective minimises the flux through {reaction_id}, but a fill maximises growth. {advice}",
            code="minimised_objective",
        )
    if objective is None and (settings.conditions or settings.min_growth):
        raise InvalidInputError(
            f"Growth was requested, but the draft has no objective to maximise. {advice}", code="no_objective"
        )
    if objective is not None and not draft.directed:
        raise InvalidInputError("Growth was requested, but this hypergraph has no reactions.", code="no_objective")
    return objective


def build_environments(
    exchanges: DraftExchanges, compounds: NodeCompounds | None, conditions: list[GrowthCondition]
) -> list[GrowthEnvironment]:
    if not conditions:
        return [GrowthEnvironment(DRAFT_MEDIUM)]
    resolver = _CompoundResolver(exchanges, compounds)
    return [resolver.build_environment(condition, ordinal) for ordinal, condition in enumerate(conditions, 1)]


class _CompoundResolver:
    def __init__(self, exchanges: DraftExchanges, compounds: NodeCompounds | None) -> None:
        self._exchanges = exchanges
        self._compounds = compounds
        ids = map(exchanges.draft.get_edge_id, exchanges.exchanges.tolist())
        self._nodes_by_text = {id: [node] for id, node in zip(ids, exchanges.exchanged_nodes.tolist(), strict=True)}

    def build_environment(self, condition: GrowthCondition, ordinal: int) -> GrowthEnvironment:
        name = condition.name or f"condition {ordinal}"
        secretes = []
        for compound in condition.secretes:
            if not (nodes := self._find_nodes(compound, name)):
                raise InvalidInputError(
                    f"In {name!r}, {compound!r} is to be secreted, but neither the draft nor the pool has it outside "
                    "the cell.",
                    code="unknown_compound",
                )
            secretes.append(nodes[0])
        if condition.medium is None:
            return GrowthEnvironment(name, condition.grows, secretes=secretes)
        if condition.medium == "complete":
            draft_external_nodes = np.flatnonzero(self._exchanges.external[: len(self._exchanges.draft.nodes)])
            complete = dict.fromkeys(draft_external_nodes.tolist(), COMPLETE_UPTAKE)
            return GrowthEnvironment(name, condition.grows, uptakes=complete, secretes=secretes)
        uptakes: dict[int, float] = {}
        unknown = []
        for compound, amount in condition.medium.items():
            nodes = self._find_nodes(compound, name)
            uptakes |= {node: max(amount, uptakes.get(node, 0)) for node in nodes}
            if amount and not nodes:
                unknown.append(compound)
        if not uptakes:
            raise self._build_unmatched_medium_error(name, unknown)
        return GrowthEnvironment(
            name, condition.grows, 0, uptakes, secretes, unknown_compounds=unknown, source=condition.source
        )

    def _find_nodes(self, compound: str, condition: str) -> list[int]:
        """Return the draft's node for `compound`, or else the pool's nodes: a pool may list one compound twice."""
        if compound not in self._nodes_by_text:
            matches = self._find_matches(compound)
            draft_matches = [node for node in matches if node < len(self._exchanges.draft.nodes)]
            if len(draft_matches) > 1:
                labels = ", ".join(map(self._exchanges.format_node, draft_matches[:10]))
                raise InvalidInputError(
                    f"In {condition!r}, compound {compound!r} is ambiguous: it matches {labels}. Use one of these ids.",
                    code="ambiguous_compound",
                )
            self._nodes_by_text[compound] = draft_matches or matches
        return self._nodes_by_text[compound]

    def _find_matches(self, text: str) -> list[int]:
        """Return the external nodes that have `text` as their id, cross-reference or name, or else as a synonym."""
        is_external = self._exchanges.external
        micom_match = _MICOM_ID.fullmatch(strip_sbml_encoding(text))
        for identifier in (text, micom_match[1]) if micom_match else (text,):
            if nodes := [node for node in self._exchanges.metabolites.find_external(identifier) if is_external[node]]:
                return nodes
        matches = self._compounds.find_matches(text) if self._compounds else []
        return [node for match in matches for node in match.nodes if is_external[node]]

    def _build_unmatched_medium_error(self, name: str, compounds: list[str]) -> InvalidInputError:
        compound_list = ", ".join(repr(compound[:60]) for compound in compounds[:4]) or "no compound"
        examples = ", ".join(self._exchanges.nodes.ids[node] for node in np.flatnonzero(self._exchanges.external)[:4])
        hint = f"External metabolites here have ids such as {examples}" if examples else "The draft has no exchanges"
        return InvalidInputError(
            f"The medium of {name!r} matches nothing in the draft or the pool: it has {compound_list}. {hint}.",
            code="unmatched_medium",
        )


def _format_objective_hint(draft: Hypergraph) -> str:
    rows = np.flatnonzero(draft.pseudo)
    rows = rows[np.argsort(-draft.edges.sizes[rows], kind="stable")[:3]]
    return f" It may be {' or '.join(map(draft.get_edge_id, rows.tolist()))}." if len(rows) else ""
