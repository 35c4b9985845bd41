"""Search for a low-cost set of additions with which a draft grows.

The exact problem is a MILP: min Σ cost_j y_j such that the columns with y_j = 1 allow growth and pass the checks. It is
approximated by linear programs. The first minimises Σ cost_j³ v_j, and columns that growth does not require are then
pruned. If the rest fail a check, the violating column is penalised and the search repeats. Finally, each high-cost
addition is excluded in turn, to test whether an alternative costs less.

The LPs are solved by column generation: they start with the cheapest columns, and load others by reduced cost.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from models.core.arrays import Bools, Floats, Ints
from models.gapfilling.checks import AdditionChecker, Violation
from models.gapfilling.growth import MIN_GAIN, DualCertificate, GrowthSolver, GrowthTestResult
from models.gapfilling.network import BACKWARDS, FORWARDS, GrowthEnvironment
from models.gapfilling.solver import FluxProblem, SolverTimeoutError

# An LP weights each cost by its flux, so it would accept one improbable reaction to save flux through probable ones.
# Raising the costs to a power makes the probable ones nearly free.
_COST_EXPONENT = 3
_SLACK_COST = 30.0  # raised to the same power, and multiplied by _SLACK_PATH_LENGTH
_SLACK_PATH_LENGTH = 10
_PENALTIES = np.array([0, 15, 60, np.inf])  # indexed by a column's violation count
_INITIAL_COLUMN_COUNT = 1500
_MIN_PRICED_COLUMN_COUNT = 200
_MIN_PRICING_GAIN = 1e-7
_MAX_REPLACEMENTS = 20
_MIN_REPLACEMENT_COST = 1.0
_COST_MARGIN = 1.0  # an alternative may contain a reaction that costs this much more, since it may replace several
_MAX_UNWANTED_GROWTH_ROUNDS = 6
_AVOIDANCE_MARGIN = 4.0
_ROUTE_LENGTH = 8
_ROUTE_WIDTH = 15


class SearchLimits(NamedTuple):
    round_count: int  # sets that are checked for one condition
    column_count: int | None  # the cheapest columns that may be used, besides those on routes from the carbon sources


THOROUGH_LIMITS = SearchLimits(40, None)
QUICK_LIMITS = SearchLimits(8, 4000)


class SearchResult(NamedTuple):
    added: Bools | None = None  # None if no set passes the checks
    violation: Violation | None = None  # what the best set fails
    compromise: Bools | None = None  # the best set whose only fault is unwanted growth
    unmet_demands: tuple[int, ...] = ()  # what the whole pool cannot supply


class GapfillSearch:
    def __init__(
        self, growth: GrowthSolver, checker: AdditionChecker, costs: Floats, violations: list[Violation]
    ) -> None:
        """`costs` is infinite for a column that must not be added. Each violation is appended to `violations`."""
        self._growth = growth
        self._network = network = growth.network
        self._checker = checker
        self.costs = costs
        self.limits = THOROUGH_LIMITS
        self._violations = violations
        self._problem = growth.create_problem()
        self._replacement_problem = growth.create_problem()
        self._columns_by_cost = np.argsort(np.where(network.is_internal, costs, np.inf), kind="stable")
        self._working_set = network.build_mask(self._columns_by_cost[:_INITIAL_COLUMN_COUNT])
        self._violation_counts = np.zeros(network.column_count, int)  # carried over between conditions
        self._cycle_counts = np.zeros(network.column_count, int)  # number of leak cycles containing each column
        self._certificates: dict[int, DualCertificate] = {}  # by column: the last failure of growth without it

    def get_exclusions(self, environment: GrowthEnvironment) -> Floats:
        """Return a penalty that is infinite for the columns that `environment` rules out, and otherwise 0."""
        return np.where(self._network.oxygen_columns & self._network.is_anoxic(environment), np.inf, 0)

    def get_working_columns(self, environment: GrowthEnvironment) -> Bools:
        """Return a mask of the allowed columns that are cheap, or that an earlier search has needed."""
        return self._working_set & np.isfinite(self.costs + self.get_exclusions(environment))

    def compute_max_rate(self, environment: GrowthEnvironment, added: Bools) -> float:
        """Return the growth rate with every allowed column: an upper bound for any set of additions."""
        allowed = added | np.isfinite(self.costs + self.get_exclusions(environment))
        return self._growth.compute_rate_once(environment, allowed)

    def estimate_cost(self, environment: GrowthEnvironment, added: Bools) -> float:
        """Return the cost of restoring growth in `environment`, from the working set, without pruning or checks."""
        self._load_nutrient_routes(environment)
        result = self._minimise_cost(
            self._problem,
            environment,
            added,
            np.where(self._working_set, self.get_exclusions(environment), np.inf),
            _COST_EXPONENT,
        )
        return float(self.costs[result.used & ~added].sum()) if result.grows else np.inf

    def restore_growth(self, environment: GrowthEnvironment, added: Bools, max_cost: float = np.inf) -> SearchResult:
        """Search for `added` plus the columns, each costing at most `max_cost`, that growth requires."""
        exclusions = np.where(self.costs > max_cost, np.inf, self.get_exclusions(environment))
        is_candidate = self._load_nutrient_routes(environment)
        is_candidate[self._columns_by_cost[: self.limits.column_count]] = True
        exclusions[~is_candidate & self._network.is_internal] = np.inf
        violation_counts = self._violation_counts.copy()
        self._certificates.clear()
        failure, unwanted_growth_rounds = SearchResult(), 0
        for _ in range(self.limits.round_count):
            penalty = _PENALTIES[violation_counts] + exclusions
            result = self._find_flux(environment, added, penalty)
            if not result.grows:
                return failure._replace(unmet_demands=tuple(result.unmet_demands))
            required = self._prune_additions(
                environment, added | result.used, result.used & ~added, self.costs + penalty
            )
            # A violation is attributed to the last column of a cycle. A column that is selected again despite its
            # penalty is hard to replace, so it is sorted first.
            columns = np.flatnonzero(required & ~added)
            risk = self.costs[columns] * (1 + self._cycle_counts[columns])
            _, violations = self._checker.add_columns(added, columns[np.lexsort((risk, -violation_counts[columns]))])
            if not violations:
                return SearchResult(self._replace_costly_additions(environment, added, required, penalty))
            if violations[0].reason == "unwanted_growth":  # which is checked last, so the other checks passed
                unwanted_growth_rounds += 1
                if failure.compromise is None:
                    failure = SearchResult(None, violations[0], required)
                    # Avoiding unwanted growth does not justify far less probable reactions.
                    exclusions[self.costs > self.costs[columns].max() + _AVOIDANCE_MARGIN] = np.inf
            elif failure.violation is None:
                failure = SearchResult(None, violations[0])
            for violation in violations:
                self._record_violation(violation, added, violation_counts)
            if unwanted_growth_rounds > _MAX_UNWANTED_GROWTH_ROUNDS:
                break
        return failure

    def _record_violation(self, violation: Violation, added: Bools, violation_counts: Ints) -> None:
        self._violations.append(violation)
        column = violation.column
        violation_counts[column] += 1
        if not self._checker.can_add(added, np.array([column])):
            violation_counts[column] = len(_PENALTIES) - 1
            if violation.reason != "unwanted_growth":  # a negative condition may be given up later
                self._violation_counts[column] = len(_PENALTIES) - 1
        elif violation.leak:
            self._violation_counts[column] = max(self._violation_counts[column], 1)
            self._cycle_counts += self._network.find_active_additions(violation.leak.flux)

    def _find_flux(self, environment: GrowthEnvironment, added: Bools, penalty: Floats) -> GrowthTestResult:
        """Return the lowest-cost flux to growth, or else the demands that no allowed column can supply."""
        result = self._minimise_cost(self._problem, environment, added, penalty, _COST_EXPONENT)
        if result.grows:
            return result
        # The slack may only have been cheaper than the route, so test feasibility without costs.
        allowed = added | np.isfinite(self.costs + penalty)
        while True:
            result = self._growth.check_growth(environment, allowed & self._working_set, self._problem)
            if result.grows:
                return self._minimise_cost(self._problem, environment, added, penalty, _COST_EXPONENT, np.inf)
            if not self._load_columns(allowed & (self._network.matrix.T @ result.duals > MIN_GAIN)):
                return result

    def _replace_costly_additions(
        self, environment: GrowthEnvironment, base: Bools, selected: Bools, penalty: Floats
    ) -> Bools:
        """Exclude each high-cost addition in turn, and keep the best alternative if it lowers the total cost."""
        network, cost = self._network, self.costs
        tried = base.copy()
        with suppress(SolverTimeoutError):  # `selected` is valid throughout
            for _ in range(_MAX_REPLACEMENTS):
                replaceable = np.flatnonzero(selected & ~tried & (cost > _MIN_REPLACEMENT_COST))
                if not len(replaceable):
                    break
                column = replaceable[cost[replaceable].argmax()]
                tried[column] = True
                remaining = selected.copy()
                remaining[column] = False
                replacement_penalty = np.where(cost < cost[column] + _COST_MARGIN, penalty, np.inf)
                replacement_penalty[column] = np.inf
                result = self._minimise_cost(self._replacement_problem, environment, remaining, replacement_penalty, 1)
                if not result.grows:
                    continue
                alternative = base | result.used
                new_columns = alternative & ~selected
                neighbours = alternative & ~base & ~new_columns & network.find_neighbours(new_columns)
                alternative = self._prune_additions(environment, alternative, neighbours | new_columns, cost)
                if cost[alternative & ~base].sum() < cost[selected & ~base].sum() and self._checker.can_add(
                    alternative & selected, np.flatnonzero(alternative & new_columns)
                ):
                    selected = alternative
        return selected

    def _minimise_cost(
        self,
        problem: FluxProblem,
        environment: GrowthEnvironment,
        free: Bools,
        penalty: Floats,
        power: float,
        slack_cost: float = _SLACK_COST,
    ) -> GrowthTestResult:
        """Minimise Σ (cost_j + penalty_j)^power v_j, where the `free` columns cost nothing."""
        network = self._network
        cost = np.where(free, 0, self.costs + penalty)
        allowed = np.isfinite(cost)
        cost[~allowed] = 0
        exchanges = network.view_by_candidate(cost)[network.first_exchange :]
        exchanges[:, BACKWARDS] = exchanges[:, FORWARDS]
        flux_cost = cost**power
        self._working_set |= free
        while True:
            result = self._growth.minimise_cost(
                problem, environment, allowed & self._working_set, flux_cost, _SLACK_PATH_LENGTH * slack_cost**power
            )
            improves = allowed & (network.matrix.T @ result.duals > flux_cost + _MIN_PRICING_GAIN)
            if result.grows:
                improves &= cost < cost[result.used].max(initial=0) + _COST_MARGIN
            if not self._load_columns(improves):
                return result

    def _load_nutrient_routes(self, environment: GrowthEnvironment) -> Bools:
        """Find the cheapest columns on routes from the medium's carbon sources. Load them and return their mask."""
        network = self._network
        is_reached = np.zeros(len(network.nodes), bool)
        is_reached[list(network.get_carbon_uptakes(environment))] = True
        self._working_set[
            network.get_column(network.find_candidate_exchanges(list(network.get_uptakes(environment))), FORWARDS)
        ] = True
        is_route, is_draft = network.build_mask([]), np.arange(network.column_count) < network.draft_column_count
        frontier = is_reached.copy()
        for _ in range(_ROUTE_LENGTH):
            consumers = network.find_consumers(frontier)
            columns = np.flatnonzero(consumers & np.isfinite(self.costs))
            is_route[columns[np.argsort(self.costs[columns], kind="stable")[:_ROUTE_WIDTH]]] = True
            frontier = network.find_specific_members(is_route | (consumers & is_draft)) & ~is_reached
            is_reached |= frontier
        self._working_set |= is_route
        return is_route

    def _load_columns(self, improves: Bools) -> bool:
        """Add the cheapest of the columns in `improves` to the working set. Return False if it has them all."""
        columns = np.flatnonzero(improves & ~self._working_set)
        count = max(_MIN_PRICED_COLUMN_COUNT, int(self._working_set.sum()) // 5)
        self._working_set[columns[np.argsort(self.costs[columns], kind="stable")[:count]]] = True
        return bool(len(columns))

    def _prune_additions(
        self, environment: GrowthEnvironment, selected: Bools, removable: Bools, cost: Floats
    ) -> Bools:
        """Drop the `removable` columns that growth does not require, highest cost first."""
        selected = selected.copy()
        used = selected.copy()
        columns = np.flatnonzero(removable)
        for column in columns[np.argsort(-cost[columns], kind="stable")].tolist():
            selected[column] = False
            if not used[column]:
                continue
            certificate = self._certificates.get(column)
            if not (certificate and certificate.covers(self._network, selected)):
                result = self._growth.check_growth(environment, selected)
                if result.grows:
                    used = result.used
                    continue
                self._certificates[column] = DualCertificate(selected.copy(), result.duals)
            selected[column] = True
        return selected
