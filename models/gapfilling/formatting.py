"""Format additions, rejections and cycles with the user's ids."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from models.chemistry.equations import format_equation
from models.core.arrays import Bools, Floats, Ints
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import DEFAULT_BOUND, AcceptedSuggestions, Hypergraph
from models.core.results import Suggestion
from models.gapfilling.checks import Violation
from models.gapfilling.leaks import Leak
from models.gapfilling.network import BACKWARDS, FORWARDS, FluxNetwork, GrowthEnvironment
from models.gapfilling.schemas import (
    AddedReaction,
    AlternativeReaction,
    CycleStep,
    LeakCycle,
    RejectedReaction,
    RejectionReason,
)
from models.prediction.suggestion import Suggester

_MAX_LISTED_PRODUCTS = 20


def format_name_list(names: Sequence[str], max_count: int = 4) -> str:
    """Format `names` as `a`, `a and b`, or `a, b, c, d and 3 more`."""
    shown = [*names[:max_count], f"{len(names) - max_count} more"] if len(names) > max_count + 1 else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def format_count_with_noun(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def build_added_reaction(suggestion: Suggestion, bounds: Floats, **fields: Any) -> AddedReaction:
    defaults: dict[str, Any] = {"needed_for": [], "blocked_without": [], "alternatives": [], "warnings": []}
    lower, upper = bounds.tolist()
    return cast(AddedReaction, suggestion | defaults | {"lower_bound": lower, "upper_bound": upper} | fields)


def describe_additions(
    suggester: Suggester,
    ids: list[str],
    edges: Hyperedges,
    bounds: Floats | None,
    fields: Sequence[dict[str, Any]],
    explain: bool = False,
) -> tuple[AcceptedSuggestions, list[AddedReaction]]:
    """Return the suggestions `ids`, oriented as in `edges`, both to store and to report.

    `bounds` replaces the pool's bounds unless it is None. `fields` has each one's `reason`, `why` and other details.
    """
    accepted = suggester.build_additions(ids, edges)
    if bounds is not None:
        accepted = accepted._replace(hypergraph=replace(accepted.hypergraph, bounds=bounds))
    rows = zip(
        suggester.describe_suggestions(ids, edges, explain), accepted.hypergraph.flux_bounds, fields, strict=True
    )
    return accepted, [build_added_reaction(suggestion, row_bounds, **item) for suggestion, row_bounds, item in rows]


class FillFormatter:
    """Formats network columns for reports. `ids`, `names` and `scores` are indexed by candidate,
    excluding exchanges.
    """

    def __init__(
        self, network: FluxNetwork, ids: Sequence[str], names: Sequence[str | None] | None, scores: Floats
    ) -> None:
        self._network = network
        self._ids = ids
        self._names = names
        self._scores = scores

    def build_edges_and_bounds(
        self, candidates: Ints, added: Bools, primary_columns: Ints
    ) -> tuple[Hyperedges, Floats]:
        """Return the hyperedges and bounds of `candidates` under `added`, with `primary_columns` written forwards."""
        network = self._network
        capacity = network.view_by_candidate(network.capacity * added)[candidates]
        preferred = network.view_by_candidate(network.build_mask(primary_columns))[candidates, BACKWARDS]
        flipped = (capacity[:, BACKWARDS] > 0) & (preferred | (capacity[:, FORWARDS] == 0))
        capacity[flipped] = capacity[flipped, ::-1]
        edges = replace(
            network.candidates.select_rows(candidates).swap_sides(flipped), reversible=capacity[:, BACKWARDS] > 0
        )
        return edges.to_sorted(), np.column_stack([0 - capacity[:, BACKWARDS], capacity[:, FORWARDS]])

    def describe_column(self, column: int) -> AlternativeReaction:
        candidate = int(self._network.get_candidate(column))
        if candidate >= self._network.first_exchange:
            return AlternativeReaction(
                id=self._get_column_id(column), name=None, equation=self._format_equation(column), score=None
            )
        name = self._names[candidate] if self._names else None
        score = round(float(self._scores[candidate]), 6)
        return AlternativeReaction(
            id=self._get_column_id(column), name=name, equation=self._format_equation(column), score=score
        )

    def build_rejection(self, column: int, reason: RejectionReason, explanation: str) -> RejectedReaction:
        return cast(RejectedReaction, self.describe_column(column) | {"reason": reason, "why": explanation})

    def describe_rejection(self, violation: Violation) -> RejectedReaction:
        entry = self.build_rejection(violation.column, violation.reason, f"It {self.format_violation(violation)}.")
        if violation.leak:
            entry["cycle"] = self.describe_cycle(violation.leak)
        return entry

    def format_closed_direction(self, violation: Violation) -> str:
        return (
            f"It was added one-way: as {self._format_equation(violation.column)} it {self.format_violation(violation)}."
        )

    def format_unsupported_direction(self, column: int) -> str:
        return f"It was added one-way: there is no evidence that it can run as {self._format_equation(column)}."

    def format_violation(self, violation: Violation) -> str:
        """Describe the effect of the violating column, as a verb phrase that follows its id."""
        if violation.reason == "unbalanced":
            return "does not conserve mass, given the other reactions"
        if violation.reason == "duplicate":
            return f"would be a second version of {self._get_column_id(violation.duplicate_column)}, which was added"
        if violation.leak is None:
            assert violation.environment is not None
            if violation.reason == "unwanted_growth":
                return f"would make the model grow on {violation.environment.name}, where it must not"
            return f"would raise growth on {violation.environment.name} to {violation.rate:.3g}, which is implausible"
        product = self._network.format_node(violation.leak.products[0])
        other_ids = [
            step["id"]
            for step in self.describe_cycle(violation.leak)["steps"]
            if step["id"] != self._get_column_id(violation.column)
        ]
        suffix = f", together with {format_name_list(other_ids)}" if other_ids else ""
        if violation.reason == "runaway":
            return f"would make {product} from nutrients that have no limit, so that growth runs away{suffix}"
        return (
            f"would make {'energy (' + product + ')' if violation.reason == 'energy' else product} from nothing{suffix}"
        )

    def describe_cycle(self, leak: Leak) -> LeakCycle:
        columns = np.flatnonzero(leak.flux)
        steps = [
            CycleStep(
                id=self._get_column_id(column),
                equation=self._format_equation(column, backwards=leak.flux[column] < 0),
                flux=float(f"{abs(leak.flux[column]):.4g}"),
                added=column >= self._network.draft_column_count,
            )
            for column in columns[np.argsort(columns < self._network.draft_column_count, kind="stable")].tolist()
        ]
        return LeakCycle(
            kind=leak.kind,
            makes=[self._network.nodes.ids[node] for node in leak.products[:_MAX_LISTED_PRODUCTS]],
            steps=steps,
        )

    def describe_draft_cycles(self, leaks: list[Leak]) -> tuple[list[LeakCycle], list[str]]:
        """Return the cycles of the draft's `leaks`, and a note for each."""
        cycles = [self.describe_cycle(leak) for leak in leaks]
        notes = [
            f"The draft itself makes {leak.kind} from nothing "
            f"({format_name_list(list(map(self._network.format_node, leak.products)), 3)}), for instance through "
            f"{format_name_list([step['id'] for step in cycle['steps']], 8)}. Correct that before you trust its growth."
            for leak, cycle in zip(leaks, cycles, strict=True)
        ]
        return cycles, notes

    def build_medium(self, environment: GrowthEnvironment, added: Bools) -> dict[str, float]:
        """Return the medium as cobra's `model.medium` takes it for the filled model."""
        network = self._network
        fluxes = network.compute_uptake_fluxes(environment)
        medium = {}
        for column, flux in zip(network.exchanges[fluxes > 0].tolist(), fluxes[fluxes > 0].tolist(), strict=True):
            medium[network.draft.get_edge_id(column)] = flux
        uptakes = network.get_uptakes(environment)
        for candidate in network.find_candidate_exchanges(list(uptakes)).tolist():
            if network.view_by_candidate(added)[candidate, FORWARDS]:
                node = int(network.unexchanged_nodes[candidate - network.first_exchange])
                medium[network.get_exchange_id(candidate)] = float(uptakes[node])
        return medium

    def describe_exchange(self, candidate: int) -> Suggestion:
        network = self._network
        node_index = int(network.unexchanged_nodes[candidate - network.first_exchange])
        node, name = network.nodes.ids[node_index], network.nodes.names[node_index]
        return Suggestion(
            id=network.get_exchange_id(candidate),
            rank=0,
            name=f"{name or node} exchange",
            score=0,
            known=False,
            nodes=[node],
            tail=[node],
            head=[],
            tail_coefficients=[1.0],
            head_coefficients=[],
            equation=f"{node} ->",
            named_equation=f"{network.format_node(node_index)} ->",
            direction_probability=None,
            reversible=None,
            dead_ends=[],
            subsystem=None,
            pathway=None,
            references=None,
            delta_g=None,
            new_nodes=[node] if node_index >= len(network.draft.nodes) else [],
        )

    def append_exchanges(self, accepted: AcceptedSuggestions, exchanges: Ints) -> AcceptedSuggestions:
        """Append `exchanges` to the `accepted` reactions. They allow only secretion until a medium opens them."""
        if not len(exchanges):
            return accepted
        network, reactions = self._network, accepted.hypergraph
        node_indices = np.array([network.nodes.index[node] for node in reactions.nodes.ids], int)
        edges = replace(reactions.edges, nodes=node_indices[reactions.edges.nodes])
        edges = Hyperedges.concatenate([edges, network.candidates.select_rows(exchanges)])
        used, nodes = np.unique(edges.nodes, return_inverse=True)
        described = [self.describe_exchange(candidate) for candidate in exchanges]
        padding = [None] * len(reactions.edges)
        hypergraph = replace(
            Hypergraph.from_edges(
                network.nodes.select_rows(used.tolist()), replace(edges, nodes=nodes.astype(np.int32))
            ),
            edge_ids=[*(reactions.edge_ids or padding), *(suggestion["id"] for suggestion in described)],
            edge_names=[*(reactions.edge_names or padding), *(suggestion["name"] for suggestion in described)],
            edge_annotations=[*(reactions.edge_annotations or padding), *({"sbo": ["SBO:0000627"]} for _ in exchanges)],
            subsystems=[*(reactions.subsystems or padding), *(None for _ in exchanges)],
            compartment_names=reactions.compartment_names,
            bounds=np.vstack([reactions.flux_bounds, np.tile([0, DEFAULT_BOUND], (len(exchanges), 1))]),
        )
        return AcceptedSuggestions(hypergraph, accepted.scores)

    def _get_column_id(self, column: int) -> str:
        network = self._network
        if column < network.draft_column_count:
            return network.draft.get_edge_id(column)
        candidate = int(network.get_candidate(column))
        return self._ids[candidate] if candidate < network.first_exchange else network.get_exchange_id(candidate)

    def _format_equation(self, column: int, backwards: bool = False) -> str:
        network = self._network
        if column < network.draft_column_count:
            edges = network.draft.internal_edges.select_rows(np.array([column]))
        else:
            edges = network.candidates.select_rows(network.get_candidate(np.array([column])))
            backwards = (column - network.draft_column_count) % 2 == BACKWARDS
        return format_equation(edges.swap_sides() if backwards else edges, 0, network.nodes.ids, reversible=False)
