"""Compute whether, and how fast, a draft grows with a set of additions."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from models.chemistry.formulas import parse_formula
from models.core.arrays import Bools, Floats, Ints
from models.core.hypergraph import DEFAULT_BOUND
from models.gapfilling.network import FORWARDS, MIN_FLUX, FluxNetwork, GrowthEnvironment
from models.gapfilling.solver import FluxProblem, FluxSolution, SolverDeadline

MIN_GROWTH_RATE = 1e-4
"""A lower rate, with a doubling time of most of a year, is solver noise and not growth."""

SCALED_GROWTH = 100.0
"""Fluxes are scaled up because biomass coefficients near 1e-6 would fall within the solver's tolerance."""

MIN_GAIN = 1e-9
"""A column improves a solution only if the duals value it above its cost by this much."""

_RATE_SCALE = 1000.0
_DEFAULT_ATOM_COUNT = 30
_INORGANIC_CARBON = ("CO2", "CHO3", "HCO3")  # yields no energy
_MIN_SHORTFALL = 1e-7
_MAX_FLUX = 1e3 * DEFAULT_BOUND  # replaces infinite bounds


class GrowthTestResult(NamedTuple):
    """The result of testing whether the draft reaches the target growth rate."""

    used: Bools  # the additions that carry flux
    unmet_demands: list[int]  # the biomass members and forced fluxes that need slack, largest shortfall first
    duals: Floats  # per node; a column a lowers the objective only if duals·a exceeds its cost

    @property
    def grows(self) -> bool:
        return not self.unmet_demands


class DualCertificate(NamedTuple):
    """The duals of an optimal solution with the additions `tested`. They show which further ones cannot improve it."""

    tested: Bools
    duals: Floats

    def covers(self, network: FluxNetwork, added: Bools) -> bool:
        """Return whether the optimum with `added` is certainly no better."""
        columns = np.flatnonzero(added & ~self.tested)
        gains = network.matrix[:, columns].T @ self.duals
        return not np.where(network.is_internal[columns], gains, abs(gains)).max(initial=0) > MIN_GAIN


class MaximumGrowth(NamedTuple):
    rate: float  # 0 if the problem is infeasible, and infinite if it is unbounded
    used: Bools  # the additions that carry flux
    certificate: DualCertificate | None = None


class GrowthSolver:
    """Growth LPs on the network's matrix, extended by one row and one column that set g = objective·v."""

    def __init__(self, network: FluxNetwork, objective: Floats, deadline: SolverDeadline) -> None:
        self.network = network
        self._deadline = deadline
        objective_row = np.zeros((1, network.column_count))
        objective_row[0, : network.draft_column_count] = objective
        self._matrix = sp.csc_array(sp.bmat([[network.matrix, None], [objective_row, -np.ones((1, 1))]], format="csc"))
        self._fba_problem = FluxProblem(self._matrix, deadline)

        self._biomass_column = int(objective.argmax())
        self._biomass_weight = float(objective[self._biomass_column])
        biomass = network.matrix[:, [self._biomass_column]]
        self._biomass_nodes = biomass.indices
        self._biomass_amounts = -biomass.data  # positive for a precursor
        lower, upper = network.draft.flux_bounds.T
        secretions = network.get_column(network.find_candidate_exchanges(network.unexchanged_nodes), 0)
        is_forced = (lower > 0) | (upper < 0)
        is_forced[[*network.exchanges, self._biomass_column]] = True
        self._forced_columns = np.concatenate([np.flatnonzero(is_forced), secretions])
        self._biomass_demand = len(self._biomass_nodes) + int(is_forced[: self._biomass_column].sum())
        terms = np.flatnonzero(objective)
        extremes = np.sort(network.draft.flux_bounds[terms] * objective[terms, None], axis=1).sum(axis=0)
        self.min_rate, self.max_rate = extremes.tolist()  # by the bounds of the objective's own reactions
        supplies = sp.eye_array(self._matrix.shape[0], format="csc")[:, self._biomass_nodes] * np.sign(
            self._biomass_amounts
        )
        flux_slacks = sp.vstack(
            [-network.matrix[:, self._forced_columns], sp.csc_array((1, len(self._forced_columns)))]
        )
        self._elastic_matrix = sp.csc_array(sp.hstack([self._matrix, supplies, flux_slacks], format="csc"))
        self._elastic_problem = self.create_problem()

    @property
    def precursor_count(self) -> int:
        return int((self._biomass_amounts > 0).sum())

    def create_problem(self) -> FluxProblem:
        """Create a problem for `minimise_cost`. Warm starts are fastest when successive solves are similar."""
        return FluxProblem(self._elastic_matrix, self._deadline)

    def maximise_growth(
        self, environment: GrowthEnvironment, added: Bools, problem: FluxProblem | None = None
    ) -> MaximumGrowth:
        """Run flux balance analysis."""
        lower, upper = self.network.build_bounds(environment, added)
        lower = np.append(lower * _RATE_SCALE, -np.inf)
        upper = np.append(upper * _RATE_SCALE, np.inf)
        cost = np.append(np.zeros(self.network.column_count), -1.0)
        problem = problem or self._fba_problem
        solution = problem.minimise_cost(*_relax_bounds(lower, upper, DEFAULT_BOUND * _RATE_SCALE), cost)
        if solution is None or not _is_within_bounds(solution, lower, upper):
            limit = _MAX_FLUX * _RATE_SCALE
            solution = problem.minimise_cost(np.maximum(lower, -limit), np.minimum(upper, limit), cost)
            if solution and abs(solution.flux).max() > limit / 2:
                bounded_solution, solution = solution, problem.minimise_cost(lower, upper, cost)
                if solution is None:
                    return MaximumGrowth(np.inf, self.network.find_active_additions(bounded_solution.flux))
        if solution is None:
            return MaximumGrowth(0.0, np.zeros_like(added))
        return MaximumGrowth(
            max(0.0, float(solution.flux[-1]) / _RATE_SCALE),
            self.network.find_active_additions(solution.flux),
            DualCertificate(added.copy(), solution.duals[:-1]),
        )

    def compute_rate(self, environment: GrowthEnvironment, added: Bools) -> float:
        return self.maximise_growth(environment, added).rate

    def compute_rate_once(self, environment: GrowthEnvironment, added: Bools) -> float:
        """Like `compute_rate`, but keep a large set of additions out of the problem that later calls reuse."""
        return self.maximise_growth(environment, added, FluxProblem(self._matrix, self._deadline)).rate

    def estimate_feasible_rate(self, environment: GrowthEnvironment) -> float:
        """Estimate a rate that the medium can sustain, at one substrate molecule per ATP, the largest
        biomass demand.
        """
        uptakes, formulas = self.network.get_carbon_uptakes(environment), self.network.nodes.formulas
        substrate_uptake = sum(amount for node, amount in uptakes.items() if formulas[node] not in _INORGANIC_CARBON)
        max_demand = self._biomass_amounts.max(initial=0) / self._biomass_weight
        return float(substrate_uptake / max_demand) if substrate_uptake and max_demand else np.inf

    def check_growth(
        self, environment: GrowthEnvironment, added: Bools, problem: FluxProblem | None = None
    ) -> GrowthTestResult:
        """Solve for growth at `environment.target` with minimal slack.

        Each biomass member i may be supplied up to its demand d_i, and each forced flux relaxed up to its bound d_i.
        The LP minimises the sum of slack_i / d_i, which is 0 if and only if the draft grows. Pass a `problem` to keep a
        large set of additions out of the one that other calls reuse.
        """
        return self._solve_elastic(problem or self._elastic_problem, environment, added, None, None)

    def minimise_cost(
        self, problem: FluxProblem, environment: GrowthEnvironment, allowed: Bools, cost: Floats, slack_cost: float
    ) -> GrowthTestResult:
        """Like `check_growth`, but minimise cost·v plus `slack_cost` per unit of slack. Infinity forbids slack."""
        return self._solve_elastic(problem, environment, allowed, cost, slack_cost)

    def find_mineral_demands(self, environment: GrowthEnvironment) -> tuple[int, ...]:
        """Return the demands for inorganic precursors that the draft can take up, but the medium lacks."""
        network, compounds = self.network, self.network.metabolites.compounds
        absent = {compounds[node] for node in network.exchanged_nodes.tolist()}
        absent -= {compounds[node] for node in network.get_uptakes(environment)}
        return tuple(
            demand
            for demand, node in enumerate(self._biomass_nodes.tolist())
            if self._biomass_amounts[demand] > 0
            and compounds[node] in absent
            and not (network.is_solvent[node] or network.may_contain_carbon(node))
        )

    def get_demand_node(self, demand: int) -> int | None:
        """Return the biomass member of an index in `unmet_demands`, or None if it is a forced flux."""
        return int(self._biomass_nodes[demand]) if demand < len(self._biomass_nodes) else None

    def get_demand_id(self, demand: int) -> str:
        network = self.network
        if (node := self.get_demand_node(demand)) is not None:
            return network.nodes.ids[node]
        column = int(self._forced_columns[demand - len(self._biomass_nodes)])
        if column < network.draft_column_count:
            return network.draft.get_edge_id(column)
        return network.get_exchange_id(network.get_candidate(column))

    def _solve_elastic(
        self,
        problem: FluxProblem,
        environment: GrowthEnvironment,
        added: Bools,
        cost: Floats | None,
        slack_cost: float | None,
    ) -> GrowthTestResult:
        network = self.network
        for column in network.get_column(network.find_candidate_exchanges(environment.secretes), FORWARDS).tolist():
            if not added[column]:
                return self._build_failure(len(self._biomass_nodes) + self._forced_columns.tolist().index(column))
        lower, upper = self._build_bounds(environment, added)
        forced = np.maximum(lower[self._forced_columns], 0) + np.minimum(upper[self._forced_columns], 0)
        demands = np.concatenate([abs(self._biomass_amounts) * SCALED_GROWTH / self._biomass_weight, forced])
        demands[self._biomass_demand] = 0
        is_counted = demands != 0
        is_counted[list(environment.supplied)] = False
        weights = np.divide(1, demands, out=np.zeros(len(demands)), where=is_counted)
        slack_costs = weights if slack_cost is None else np.sign(weights) * min(slack_cost, _MAX_FLUX)
        if slack_cost == np.inf:
            demands[is_counted] = 0
        solution = problem.minimise_cost(
            np.concatenate([lower, np.minimum(demands, 0)]),
            np.concatenate([upper, np.maximum(demands, 0)]),
            np.concatenate([np.zeros(network.column_count) if cost is None else cost, [0], slack_costs]),
        )
        if solution is None:  # the objective's own bounds forbid the target
            return self._build_failure(self._biomass_demand)
        shortfall = solution.flux[len(lower) :] * weights
        unmet = np.flatnonzero(shortfall > _MIN_SHORTFALL)
        unmet = unmet[np.argsort(-shortfall[unmet].round(6), kind="stable")]
        return GrowthTestResult(network.find_active_additions(solution.flux), unmet.tolist(), solution.duals[:-1])

    def minimise_uptake(self, environment: GrowthEnvironment, added: Bools, nutrients: Ints) -> Ints:
        """Return the subset of extra `nutrients` that is consumed when the uptake of their atoms is minimised."""
        network = self.network
        lower, upper = self._build_bounds(environment, added)
        supplies = sp.eye_array(self._matrix.shape[0], format="csc")[:, nutrients]
        formulae = (network.nodes.formulas[node] for node in nutrients)
        atoms = [parse_formula(formula)[0].total() if formula else _DEFAULT_ATOM_COUNT for formula in formulae]
        solution = FluxProblem(
            sp.csc_array(sp.hstack([self._matrix, supplies], format="csc")), self._deadline
        ).minimise_cost(
            np.append(lower, np.zeros(len(nutrients))),
            np.append(upper, np.full(len(nutrients), np.inf)),
            np.append(np.zeros(len(lower)), np.maximum(atoms, 1)),
        )
        return nutrients[:0] if solution is None else nutrients[solution.flux[len(lower) :] > MIN_FLUX]

    def _build_bounds(self, environment: GrowthEnvironment, added: Bools) -> tuple[Floats, Floats]:
        target = environment.target
        lower, upper = self.network.build_bounds(environment, added)
        if environment.secretes:
            self.network.require_secretion(lower, upper, environment.secretes, target)
        lower, upper = _relax_bounds(lower, upper, DEFAULT_BOUND * max(target, 1))
        scale = SCALED_GROWTH / target
        return np.append(lower * scale, SCALED_GROWTH), np.append(upper * scale, SCALED_GROWTH)

    def _build_failure(self, demand: int) -> GrowthTestResult:
        return GrowthTestResult(self.network.build_mask([]), [demand], np.zeros(len(self.network.nodes)))


def _relax_bounds(lower: Floats, upper: Floats, limit: float) -> tuple[Floats, Floats]:
    """Replace bounds at or beyond `limit` with infinity, so the simplex starts from zero flux and not at the bounds."""
    return np.where(lower <= -limit, -np.inf, lower), np.where(upper >= limit, np.inf, upper)


def _is_within_bounds(solution: FluxSolution, lower: Floats, upper: Floats) -> bool:
    return bool((solution.flux >= lower - 1e-6).all() and (solution.flux <= upper + 1e-6).all())
