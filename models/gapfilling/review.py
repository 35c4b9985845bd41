"""Check whether the suggestions that a user selected are safe to add."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from models.core.arrays import Bools
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import AcceptedSuggestions
from models.core.threads import raise_if_cancelled
from models.gapfilling.conditions import DRAFT_MEDIUM, resolve_objective
from models.gapfilling.conservation import compute_mass_gains
from models.gapfilling.directions import estimate_direction_probabilities
from models.gapfilling.formatting import FillFormatter, describe_additions, format_count_with_noun
from models.gapfilling.network import FORWARDS, FluxNetwork, GrowthEnvironment
from models.gapfilling.problem import MAX_SPEEDUP, FillProblem, has_stoichiometry
from models.gapfilling.schemas import RejectedReaction, ReviewResult
from models.gapfilling.solver import SolverDeadline
from models.prediction.context import PredictionContext
from models.prediction.predictor import Predictor
from models.prediction.suggestion import Suggester

_TIMEOUT_SECONDS = 120
_SELECTED_FIELDS: dict[str, Any] = {"reason": "chosen", "why": "Chosen by hand."}
_MAX_EXPLAINED = 3


def review_suggestions(
    predictor: Predictor, ids: Sequence[str], force: bool = False
) -> tuple[AcceptedSuggestions, ReviewResult]:
    """Return the suggestions in `ids` that pass, with any violating direction closed, and the review result.

    With `force`, rejected suggestions are added too.
    """
    context, suggester = predictor.context, predictor.suggester
    ids = list(dict.fromkeys(ids))
    edges = suggester.get_oriented_edges(ids)
    accepted = suggester.build_additions(ids, edges)
    if not has_stoichiometry(context.hypergraph) or not edges.directed.all():
        return _accept_unchecked(suggester, ids, edges)

    scores = np.array(accepted.scores)
    capacity = accepted.hypergraph.flux_bounds[:, ::-1] * (1, -1)
    network = FluxNetwork(context.hypergraph, context.data.nodes, edges, capacity)
    deadline = SolverDeadline(_TIMEOUT_SECONDS, raise_if_cancelled)
    problem = FillProblem(network, resolve_objective(context.hypergraph), deadline)
    formatter = FillFormatter(network, ids, accepted.hypergraph.edge_names, scores)
    draft_environment = GrowthEnvironment(DRAFT_MEDIUM)
    if problem.growth:
        problem.checker.set_limited_environments([draft_environment])
        problem.limit_speedup(draft_environment, problem.empty_mask, MAX_SPEEDUP)

    by_score = np.argsort(-scores, kind="stable")
    is_open = _find_open_columns(context, suggester, network, ids)
    primary_columns, reverse_columns = problem.get_columns(by_score, edges.select_rows(by_score), is_open)
    added, violations = problem.checker.add_columns_with_recheck(
        problem.empty_mask, np.concatenate([primary_columns, reverse_columns])
    )
    passes = network.view_by_candidate(added)[: len(ids)].any(axis=1)
    violation_by_candidate = {int(network.get_candidate(violation.column)): violation for violation in violations}
    rejections = {
        candidate: formatter.describe_rejection(violation_by_candidate[candidate])
        for candidate in np.flatnonzero(~passes).tolist()
    }
    passing = np.flatnonzero(passes)
    columns = network.get_column(passing, FORWARDS)
    is_unbalanced = compute_mass_gains(network, context.data.formulas, passing, scores[passing], deadline)[columns] != 0
    for column in columns[is_unbalanced | _find_unbalanced(context, suggester, ids)[passing]].tolist():
        rejection = formatter.build_rejection(column, "unbalanced", "Its elements don't balance.")
        rejections[network.get_candidate(column)] = rejection
    rejected = np.isin(np.arange(len(ids)), list(rejections))
    network.view_by_candidate(added)[: len(ids)][rejected] = (capacity[rejected] > 0) & force

    kept = np.flatnonzero(~rejected | force)
    closed = np.flatnonzero((network.capacity > 0) & ~is_open).tolist()
    warnings = {network.get_candidate(column): [formatter.format_unsupported_direction(column)] for column in closed}
    warnings |= {
        candidate: [formatter.format_closed_direction(item)] for candidate, item in violation_by_candidate.items()
    }
    warnings |= {candidate: [rejection["why"]] for candidate, rejection in rejections.items()}
    accepted, additions = describe_additions(
        suggester,
        [ids[candidate] for candidate in kept],
        *formatter.build_edges_and_bounds(kept, added, primary_columns),
        [_SELECTED_FIELDS | {"warnings": warnings.get(candidate, [])} for candidate in kept.tolist()],
    )
    cycles, notes = formatter.describe_draft_cycles(problem.leak_detector.draft_leaks)
    return accepted, ReviewResult(
        safe=not rejections,
        summary=_format_summary(len(ids), list(rejections.values()), len(warnings.keys() - rejections.keys()), force),
        added=additions,
        refused=list(rejections.values()),
        growth_before=_compute_finite_rate(problem, problem.empty_mask),
        growth_after=_compute_finite_rate(problem, added),
        draft_cycles=cycles,
        notes=notes + problem.notes,
    )


def _compute_finite_rate(problem: FillProblem, added: Bools) -> float | None:
    """Return the growth rate on the draft's medium, or None if there is no objective or it is unbounded."""
    rate = problem.growth.compute_rate(GrowthEnvironment(DRAFT_MEDIUM), added) if problem.growth else np.inf
    return rate if rate < np.inf else None


def _find_open_columns(context: PredictionContext, suggester: Suggester, network: FluxNetwork, ids: list[str]) -> Bools:
    """Return a mask of the columns to check. A reversible suggestion loses a direction that has no evidence."""
    is_open = network.capacity > 0
    if context.data.pool is not None:
        rows = suggester.get_pool_rows(ids)
        has_evidence = estimate_direction_probabilities(context, suggester.get_ranked_pool(), network, rows) > 0
        pool_tails = context.data.pool.select_rows(rows).compute_side_keys()[0]
        flipped = network.candidates.compute_side_keys()[0][: len(ids)] != pool_tails
        has_evidence[flipped] = has_evidence[flipped, ::-1]
        directions = network.view_by_candidate(is_open)[: len(ids)]
        directions &= has_evidence | ~(directions & has_evidence).any(axis=1, keepdims=True)
    return is_open


def _accept_unchecked(
    suggester: Suggester, ids: list[str], edges: Hyperedges
) -> tuple[AcceptedSuggestions, ReviewResult]:
    accepted, additions = describe_additions(suggester, ids, edges, None, [_SELECTED_FIELDS] * len(ids))
    return accepted, ReviewResult(
        safe=True,
        summary=(
            f"{format_count_with_noun(len(ids), 'suggestion')} chosen. Without stoichiometry there is nothing to check."
        ),
        added=additions,
        refused=[],
        growth_before=None,
        growth_after=None,
        draft_cycles=[],
        notes=[],
    )


def _find_unbalanced(context: PredictionContext, suggester: Suggester, ids: list[str]) -> Bools:
    pool = context.model.pool
    if pool is None or pool.unbalanced is None:
        return np.zeros(len(ids), bool)
    return pool.unbalanced[suggester.get_pool_rows(ids)]


def _format_summary(selected_count: int, rejections: list[RejectedReaction], closed_count: int, force: bool) -> str:
    if not rejections:
        irreversible_note = f" {closed_count} of them had to be made one-way." if closed_count else ""
        return (
            f"With {format_count_with_noun(selected_count, 'chosen reaction')}, nothing new comes from "
            f"nothing.{irreversible_note}"
        )
    reasons = " ".join(f"{entry['id']}: {entry['why']}" for entry in rejections[:_MAX_EXPLAINED])
    advice = "Added all the same, as you insisted." if force else "Leave such reactions out, or insist."
    return (
        f"{len(rejections)} of {format_count_with_noun(selected_count, 'chosen reaction')} failed the checks. "
        f"{reasons} {advice}"
    )
