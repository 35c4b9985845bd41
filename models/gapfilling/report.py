"""The state of a fill, and the report built from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from models.core.arrays import Bools, Ints
from models.core.hypergraph import DEFAULT_BOUND, AcceptedSuggestions
from models.core.results import Suggestion
from models.gapfilling.candidates import FillPool
from models.gapfilling.checks import Violation
from models.gapfilling.diagnosis import GrowthRequirement
from models.gapfilling.formatting import (
    FillFormatter,
    build_added_reaction,
    describe_additions,
    format_count_with_noun,
    format_name_list,
)
from models.gapfilling.growth import GrowthSolver
from models.gapfilling.problem import FillProblem
from models.gapfilling.repair import GrowthBlocker, GrowthRepair
from models.gapfilling.schemas import ConditionResult, FillReport
from models.prediction.suggestion import Suggester

_NEXT_SUGGESTION_COUNT = 25
_MAX_REJECTED = 200


@dataclass
class FillState:
    problem: FillProblem
    added: Bools
    repair: GrowthRepair | None = None  # None if the draft has no objective
    rates_after: list[float] = field(default_factory=list)
    added_for_growth: list[int] = field(default_factory=list)  # candidate indices
    added_by_rank: list[int] = field(default_factory=list)
    primary_columns: Ints = field(default_factory=lambda: np.empty(0, int))  # the reported direction of each
    violations: list[Violation] = field(default_factory=list)
    requirements: dict[int, GrowthRequirement] = field(default_factory=dict)  # by candidate
    alternatives: dict[int, list[int]] = field(default_factory=dict)
    timed_out: bool = False


def build_fill_report(
    suggester: Suggester, pool: FillPool, state: FillState, explain: bool
) -> tuple[AcceptedSuggestions, FillReport]:
    """Return the additions and the report of a finished fill."""
    network = state.problem.network
    formatter = FillFormatter(network, pool.ids, pool.pool.edge_names, pool.ranked.score)
    candidates = np.array(state.added_for_growth + state.added_by_rank, int)
    rows = candidates[candidates < network.first_exchange]
    exchanges = candidates[candidates >= network.first_exchange]
    violations_by_row = {
        int(network.get_candidate(item.column)): item for item in state.violations if not state.added[item.column]
    }

    fields = [
        (_describe_required_addition(formatter, state, row) if row in state.requirements else _describe_rank(pool, row))
        | {"warnings": [formatter.format_closed_direction(violations_by_row[row])] if row in violations_by_row else []}
        for row in rows.tolist()
    ]
    edges, bounds = formatter.build_edges_and_bounds(rows, state.added, state.primary_columns)
    accepted, additions = describe_additions(suggester, pool.get_ids(rows), edges, bounds, fields, explain)
    for candidate in exchanges.tolist():
        exchange_fields = _describe_required_addition(formatter, state, candidate) | {"reason": "exchange"}
        additions.append(
            build_added_reaction(
                formatter.describe_exchange(candidate), np.array([0, DEFAULT_BOUND]), **exchange_fields
            )
        )

    rejected = [violation for row, violation in violations_by_row.items() if row not in candidates]
    results = _build_condition_results(formatter, pool, state, state.repair) if state.repair else []
    cycles, notes = formatter.describe_draft_cycles(state.problem.leak_detector.draft_leaks)
    if unknown := list(dict.fromkeys(name for result in results for name in result["unknown_compounds"])):
        notes.append(
            f"Neither the draft nor the pool has these compounds of the media: {format_name_list(unknown, 10)}."
        )
    tried = np.array([row for row in [*rows, *violations_by_row] if row < network.first_exchange], int)
    report = FillReport(
        summary=_format_summary(results, state, len(rejected)),
        min_growth=state.repair.threshold if state.repair else None,
        conditions=results,
        added=additions,
        passed_over=[formatter.describe_rejection(violation) for violation in rejected[:_MAX_REJECTED]],
        leads=_get_next_suggestions(suggester, pool, tried),
        draft_cycles=cycles,
        notes=notes + state.problem.notes + pool.notes,
        timed_out=state.timed_out,
    )
    return formatter.append_exchanges(accepted, exchanges), report


def build_unchecked_report(
    suggester: Suggester, pool: FillPool, explain: bool
) -> tuple[AcceptedSuggestions, FillReport]:
    """Return the top-ranked additions and their report, for data without stoichiometry."""
    rows = pool.get_rows_to_add(np.empty(0, int))[: pool.top]
    fields = [_describe_rank(pool, row) for row in rows.tolist()]
    accepted, additions = describe_additions(
        suggester, pool.get_ids(rows), pool.orient_rows(rows), None, fields, explain
    )
    return accepted, FillReport(
        summary=f"Added {format_count_with_noun(len(rows), 'suggestion')} by rank.",
        min_growth=None,
        conditions=[],
        added=additions,
        passed_over=[],
        leads=_get_next_suggestions(suggester, pool, rows),
        draft_cycles=[],
        notes=pool.notes,
        timed_out=False,
    )


def _get_next_suggestions(suggester: Suggester, pool: FillPool, tried: Ints) -> list[Suggestion]:
    rows = pool.get_ranked_rows(tried)[:_NEXT_SUGGESTION_COUNT]
    return suggester.describe_suggestions(pool.get_ids(rows), pool.orient_rows(rows))


def _describe_rank(pool: FillPool, row: int) -> dict[str, Any]:
    return {"reason": "rank", "why": f"It is suggestion {pool.ranked.rank[row]}, and growth does not need it."}


def _describe_required_addition(formatter: FillFormatter, state: FillState, candidate: int) -> dict[str, Any]:
    growth, requirement = state.problem.growth, state.requirements[candidate]
    assert growth is not None
    names = [environment.name for environment in requirement.environments]
    demands = requirement.first_failure.unmet_demands
    labels = _format_demands(growth, demands, 3)
    return {
        "reason": "growth",
        "why": f"Without it, growth on {format_name_list(names, 3)} fails for lack of {labels}.",
        "needed_for": names,
        "blocked_without": list(map(growth.get_demand_id, demands)),
        "alternatives": [formatter.describe_column(column) for column in state.alternatives.get(candidate, [])],
    }


def _format_demands(growth: GrowthSolver, demands: Sequence[int], max_count: int = 4) -> str:
    labels = [
        growth.get_demand_id(demand)
        if (node := growth.get_demand_node(demand)) is None
        else growth.network.format_node(node)
        for demand in demands
    ]
    return format_name_list(labels, max_count)


def _build_condition_results(
    formatter: FillFormatter, pool: FillPool, state: FillState, repair: GrowthRepair
) -> list[ConditionResult]:
    growing = [rate >= repair.threshold * (1 - 1e-6) for rate in state.rates_after]
    # The absence of growth says nothing if the medium lacks a compound that could have supported it.
    dispensable = {
        name
        for item, grows in zip(repair.environments, growing, strict=True)
        if grows
        for name in item.unknown_compounds
    }
    results = []
    for index, environment in enumerate(repair.environments):
        unmatched = [
            name
            for name in environment.unknown_compounds
            if name == environment.source or not (environment.grows or environment.source or name in dispensable)
        ]
        lacks_secretion = bool(environment.secretes) and environment.grows and index in repair.failing
        met = growing[index] == environment.grows and not unmatched and not lacks_secretion
        blocker = GrowthBlocker() if met else repair.blockers.get(index, GrowthBlocker())
        if met:
            explanation = None
        elif unmatched:
            explanation = (
                f"It was not tested: neither the draft nor the pool has {format_name_list(unmatched)} outside the cell."
            )
        elif not environment.grows and repair.rates_before[index] >= repair.threshold * (1 - 1e-6):
            explanation = "The draft grows here already, and a fill takes nothing out."
        elif not environment.grows:
            explanation = "It grows here through the additions that other conditions need."
        else:
            explanation = _explain_blocker(formatter, pool, repair, blocker, state.rates_after[index])
            if environment.unknown_compounds:
                explanation += f" Neither the draft nor the pool has {format_name_list(environment.unknown_compounds)}."
        results.append(
            ConditionResult(
                name=environment.name,
                grows=environment.grows,
                before=_round_rate(repair.rates_before[index]),
                after=_round_rate(state.rates_after[index]),
                met=bool(met),
                why=explanation,
                medium=formatter.build_medium(environment, state.added),
                blocked_precursors=list(map(repair.growth.get_demand_id, blocker.demands)),
                missing_nutrients=[repair.growth.network.nodes.ids[node] for node in blocker.nutrients],
                unknown_compounds=environment.unknown_compounds,
                max_growth=None if blocker.max_rate is None else _round_rate(blocker.max_rate),
            )
        )
    return results


def _explain_blocker(
    formatter: FillFormatter, pool: FillPool, repair: GrowthRepair, blocker: GrowthBlocker, rate: float
) -> str:
    network = repair.growth.network
    if blocker.max_rate is not None:
        return (
            f"`min_growth` is {repair.threshold:g}, but the medium and the flux bounds allow at most "
            f"{blocker.max_rate:.3g}, even with the whole pool. The filled model reaches {rate:.3g}."
        )
    nutrients = format_name_list(list(map(network.format_node, blocker.nutrients)))
    advice = f" It could grow if the medium also had {nutrients}." if nutrients else ""
    if blocker.violation is not None:
        violating_id = formatter.describe_column(blocker.violation.column)["id"]
        effect = formatter.format_violation(blocker.violation)
        return f"No safe way was found. The likeliest needs {violating_id}, which {effect}.{advice}"
    if not blocker.demands:
        return "The search reached `time_limit` before this condition was repaired."
    if pool.lacks_modelseed_reactions:
        advice += " The draft uses ModelSEED's ids and the pool does not: use ModelSEED's reactions.tsv as the pool."
    return f"The pool has no plausible route to {_format_demands(repair.growth, blocker.demands)}.{advice}"


def _round_rate(rate: float) -> float:
    return round(float(rate), 9)


def _format_summary(results: list[ConditionResult], state: FillState, rejected_count: int) -> str:
    rank_count = sum(row not in state.requirements for row in state.added_by_rank)
    if not results:
        sentences = [
            f"Added {format_count_with_noun(rank_count, 'reaction')} by rank. "
            f"The draft has no objective, so growth was not simulated."
        ]
    else:
        first, met_count = results[0], sum(result["met"] for result in results)
        if len(results) > 1:
            sentences = [f"{met_count} of {len(results)} conditions are met."]
        elif first["met"]:
            sentences = [f"Growth on {first['name']} was {first['before']:.3g} and is now {first['after']:.3g}."]
        else:
            sentences = [f"The condition {first['name']!r} is not met. {first['why']}"]
        suffix = f", and {rank_count} more by rank" if rank_count else ""
        sentences.append(
            f"Added {format_count_with_noun(len(state.requirements), 'reaction')} that growth needs{suffix}."
        )
    if rejected_count:
        sentences.append(f"Passed over {rejected_count} that failed the checks.")
    if state.timed_out:
        sentences.append("The search stopped at `time_limit`, so this is the best valid result found so far.")
    return " ".join(sentences)
