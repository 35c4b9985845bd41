"""Fill a draft from its model's pool: first what growth requires, then the top suggestions that pass the checks."""

from contextlib import suppress

import numpy as np

from models.core.arrays import Floats, Ints
from models.core.errors import UnanswerableError
from models.core.hypergraph import AcceptedSuggestions, Hypergraph
from models.core.threads import ProgressCallback
from models.gapfilling.candidates import FillPool
from models.gapfilling.checks import Violation
from models.gapfilling.conditions import DRAFT_MEDIUM, build_environments, resolve_required_objective
from models.gapfilling.diagnosis import find_alternatives, find_requirements
from models.gapfilling.network import FORWARDS, DraftExchanges, FluxNetwork, GrowthEnvironment
from models.gapfilling.problem import MAX_SPEEDUP, MAX_SPEEDUP_AFTER_REPAIR, FillProblem, has_stoichiometry
from models.gapfilling.repair import GrowthRepair
from models.gapfilling.report import FillState, build_fill_report, build_unchecked_report
from models.gapfilling.schemas import FillReport, FillSettings
from models.gapfilling.solver import SolverDeadline, SolverTimeoutError
from models.prediction.context import PredictionContext
from models.prediction.predictor import Predictor

_MAX_MONITORED_CONDITIONS = 4  # conditions in which each addition's effect on the growth rate is checked
_ATTEMPTS_PER_ADDITION = 5
_REPORT_TIMEOUT_SECONDS = 120  # beyond `time_limit`, to simulate the draft and the result


def validate_draft(draft: Hypergraph, settings: FillSettings) -> None:
    """Raise InvalidInputError for any problem with `settings` that can be detected without a model."""
    resolve_required_objective(draft, settings)


def validate_fill(predictor: Predictor, settings: FillSettings) -> None:
    """Raise InvalidInputError for any problem with `settings` that can be detected without solving."""
    context = predictor.context
    if _prepare_fill(predictor, settings)[1] is not None and settings.conditions:
        exchanges = DraftExchanges(context.hypergraph, context.data.nodes)
        build_environments(exchanges, context.data.compounds, settings.conditions)


def fill_draft(
    predictor: Predictor, settings: FillSettings, progress: ProgressCallback = lambda fraction: None
) -> tuple[AcceptedSuggestions, FillReport]:
    """Run a fill. Return the additions and the report."""
    context, suggester = predictor.context, predictor.suggester
    pool, objective = _prepare_fill(predictor, settings)
    if not has_stoichiometry(context.hypergraph) and objective is None:
        return build_unchecked_report(suggester, pool, settings.explain)
    state = _FillRunner(context, pool, settings, objective, progress).run_fill()
    accepted, report = build_fill_report(suggester, pool, state, settings.explain)
    draft_objective = context.hypergraph.objective
    if objective is not None and (draft_objective is None or not draft_objective.any()):
        accepted = accepted._replace(objective=int(objective.argmax()))
    return accepted, report


def _prepare_fill(predictor: Predictor, settings: FillSettings) -> tuple[FillPool, Floats | None]:
    """Return the pool and the objective."""
    context = predictor.context
    if context.model.pool is None:
        raise UnanswerableError(
            "This model has no pool to fill from. Train one with a pool or with references.", code="no_pool"
        )
    objective = resolve_required_objective(context.hypergraph, settings)
    pool = FillPool(context, predictor.suggester, settings, objective is not None)
    if has_stoichiometry(context.hypergraph) and not pool.edges.directed.any():
        raise UnanswerableError("The pool contains node sets, not reactions. Use a pool whose entries have two sides.")
    return pool, objective


class _FillRunner:
    def __init__(
        self,
        context: PredictionContext,
        pool: FillPool,
        settings: FillSettings,
        objective: Floats | None,
        progress: ProgressCallback,
    ) -> None:
        self._pool = pool
        self._progress_fraction = 0.0
        self._network = network = FluxNetwork(context.hypergraph, context.data.nodes, pool.edges, pool.capacity)
        self._deadline = deadline = SolverDeadline(
            _REPORT_TIMEOUT_SECONDS + settings.time_limit, lambda: progress(self._progress_fraction)
        )
        self._problem = problem = FillProblem(network, objective, deadline)
        self._state = FillState(problem, problem.empty_mask)
        if problem.growth:
            self._state.repair = GrowthRepair(
                problem,
                problem.growth,
                settings.min_growth,
                lambda: pool.build_growth_costs(network, deadline),
                problem.empty_mask,
            )
            self._state.repair.measure_draft(build_environments(network, context.data.compounds, settings.conditions))

    def run_fill(self) -> FillState:
        """Search until the time limit. The report's own solves get additional time."""
        state, repair = self._state, self._state.repair
        self._deadline.shift_timeout(-_REPORT_TIMEOUT_SECONDS)
        try:
            if repair:
                self._restore_growth(repair)
            self._progress_fraction = 0.7
            self._add_top_ranked()
            self._deadline.get_remaining_seconds()
        except SolverTimeoutError:
            state.timed_out = True
        self._progress_fraction = 0.85
        self._deadline.shift_timeout(_REPORT_TIMEOUT_SECONDS)
        if repair:
            self._explain_additions(repair)
        return state

    def _restore_growth(self, repair: GrowthRepair) -> None:
        state = self._state
        try:
            repair.restore_growth(lambda fraction: setattr(self, "_progress_fraction", 0.1 + 0.6 * fraction))
        finally:
            state.added, state.violations = repair.added, repair.violations
            state.added_for_growth = np.flatnonzero(self._network.view_by_candidate(state.added).any(axis=1)).tolist()
        if not (state.added_for_growth or self._pool.top):
            return
        growing = [item for item in repair.environments if item.grows and item.uptakes is not None]
        for environment in [GrowthEnvironment(DRAFT_MEDIUM), *growing[:_MAX_MONITORED_CONDITIONS]]:
            draft_grows = repair.growth.compute_rate(environment, self._problem.empty_mask) >= repair.threshold
            factor = MAX_SPEEDUP if draft_grows else MAX_SPEEDUP_AFTER_REPAIR
            self._problem.limit_speedup(environment, state.added, factor)

    def _add_top_ranked(self) -> None:
        """Add the top-ranked candidates, and open the other direction of reversible reactions added for growth."""
        network, pool, state = self._network, self._pool, self._state
        for_growth = np.array([row for row in state.added_for_growth if row < network.first_exchange], int)
        self._add_rows(for_growth)
        if not pool.top:
            return
        queue = pool.get_rows_to_add(for_growth)
        growing = [item for item in state.repair.environments if item.grows] if state.repair else []
        if growing and all(map(network.is_anoxic, growing)):
            queue = queue[~network.oxygen_columns[network.get_column(queue, FORWARDS)]]
        queue = queue[: _ATTEMPTS_PER_ADDITION * pool.top + 100]
        conserving_rows = pool.select_conserving_rows(network, queue, for_growth, self._deadline)
        while len(state.added_by_rank) < pool.top and len(queue):
            rows, queue = np.split(queue, [pool.top - len(state.added_by_rank)])
            is_conserving = np.isin(rows, conserving_rows)
            unbalanced_columns = network.get_column(rows[~is_conserving], FORWARDS).tolist()
            state.violations += [Violation("unbalanced", column) for column in unbalanced_columns]
            self._add_rows(rows[is_conserving])
            state.added_by_rank += rows[network.view_by_candidate(state.added)[rows].any(axis=1)].tolist()

    def _add_rows(self, rows: Ints) -> None:
        if not len(rows):
            return
        network, state = self._network, self._state
        is_open = self._problem.empty_mask.copy()
        network.view_by_candidate(is_open)[rows] = self._pool.find_open_directions(network, rows)
        primary_columns, reverse_columns = self._problem.get_columns(rows, self._pool.orient_rows(rows), is_open)
        columns = np.concatenate([primary_columns, reverse_columns])
        state.added, violations = self._problem.checker.add_columns_with_recheck(
            state.added, columns[~state.added[columns]]
        )
        state.primary_columns = np.concatenate([state.primary_columns, primary_columns])
        state.violations += violations

    def _explain_additions(self, repair: GrowthRepair) -> None:
        state = self._state
        if state.added_for_growth:
            costs = repair.search.costs
            cost = self._network.view_by_candidate(costs).min(axis=1)
            by_descending_cost = sorted(state.added_for_growth, key=lambda row: -cost[row])
            order = np.array(by_descending_cost + state.added_by_rank, int)
            state.added, state.requirements = find_requirements(
                repair.growth, repair.repaired, state.added, order, set(by_descending_cost)
            )
            state.added_for_growth = [row for row in state.added_for_growth if row in state.requirements]
        state.rates_after = (
            [repair.growth.compute_rate(environment, state.added) for environment in repair.environments]
            if state.added.any()
            else repair.rates_before
        )
        self._deadline.shift_timeout(-_REPORT_TIMEOUT_SECONDS)
        with suppress(SolverTimeoutError):  # the alternatives are optional
            for candidate, requirement in state.requirements.items():
                exclusions = sum(map(repair.search.get_exclusions, requirement.environments))
                state.alternatives[candidate] = find_alternatives(
                    self._problem.checker, state.added, repair.search.costs + exclusions, candidate, requirement
                )
