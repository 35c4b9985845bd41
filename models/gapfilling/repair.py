"""Restore growth in as many conditions as possible."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from models.core.arrays import Bools, Floats
from models.core.errors import InvalidInputError
from models.gapfilling.checks import Violation
from models.gapfilling.conditions import DRAFT_MEDIUM
from models.gapfilling.diagnosis import RepairedEnvironment
from models.gapfilling.growth import MIN_GROWTH_RATE, GrowthSolver
from models.gapfilling.network import FORWARDS, GrowthEnvironment
from models.gapfilling.problem import FillProblem
from models.gapfilling.search import QUICK_LIMITS, GapfillSearch, SearchResult

DEFAULT_TARGET_RATE = 0.01
"""The target growth rate for a draft that does not grow. Slow organisms grow only slightly faster."""

_MIN_THRESHOLD = 1e-7  # a lower rate cannot be told from zero
_MAX_TARGET_RATE = 1e6  # a higher target would scale every bound to within the solver's tolerance
_NO_GROWTH_FACTOR = 1 - 1e-3  # keeps a no-growth condition clear of the threshold
_MAX_THOROUGH_CONDITIONS = 10
_MAX_LISTED_NUTRIENTS = 10
_MAX_MINERAL_COST = 4.0  # a probability of about 2%


class GrowthBlocker(NamedTuple):
    """Why a condition that requires growth is not met."""

    violation: Violation | None = None
    demands: tuple[int, ...] = ()  # what the pool cannot supply, by index in `GrowthSolver`
    nutrients: tuple[int, ...] = ()  # nodes that would supply it
    max_rate: float | None = None  # the rate with the whole pool, if the target is the obstacle


@dataclass
class GrowthRepair:
    """The conditions of a fill and their additions so far. `added` passes every check at all times."""

    problem: FillProblem
    growth: GrowthSolver
    min_growth: float | None
    build_costs: Callable[[], Floats]
    added: Bools
    environments: list[GrowthEnvironment] = field(default_factory=list)
    rates_before: list[float] = field(default_factory=list)
    repaired: list[RepairedEnvironment] = field(default_factory=list)
    blockers: dict[int, GrowthBlocker] = field(default_factory=dict)  # by index in `environments`
    violations: list[Violation] = field(default_factory=list)
    failing: list[int] = field(default_factory=list)  # conditions that require growth and may lack it
    _forbidden: list[GrowthEnvironment] = field(default_factory=list)  # no-growth conditions that are met
    _conflicts: dict[int, Bools] = field(default_factory=dict)  # additions whose only fault is unwanted growth

    @property
    def threshold(self) -> float:
        """The minimum rate that counts as growth."""
        return max(self.min_growth or MIN_GROWTH_RATE, _MIN_THRESHOLD)

    @cached_property
    def search(self) -> GapfillSearch:
        return GapfillSearch(self.growth, self.problem.checker, self.build_costs(), self.violations)

    def measure_draft(self, environments: list[GrowthEnvironment]) -> None:
        """Simulate the draft in each environment, and set its target."""
        for index, environment in enumerate(environments):
            rate = self.growth.compute_rate(environment, self.problem.empty_mask)
            if rate == np.inf:
                raise InvalidInputError(
                    f"The draft's growth on {environment.name} is unbounded. Give each uptake a finite bound, and "
                    f"check the draft for reactions that make mass from nothing.",
                    code="unbounded_growth",
                )
            if self.min_growth is not None and self.min_growth >= MIN_GROWTH_RATE:
                target = max(min(self.min_growth, _MAX_TARGET_RATE), self.growth.min_rate)
            else:
                target = self._get_default_target(environment, rate)
            self.environments.append(environment := replace(environment, target=target))
            self.rates_before.append(rate)
            if environment.grows and (rate < self.threshold or environment.secretes):
                self.failing.append(index)
            elif not environment.grows and rate < self.threshold:
                self._forbidden.append(environment)
        self._forbid_growth(self._forbidden)
        self.problem.checker.set_limited_environments([GrowthEnvironment(DRAFT_MEDIUM), *self.environments])

    def restore_growth(self, report_progress: Callable[[float], None]) -> None:
        """Repair each failing environment, lowest cost first, and then what can be repaired of the unmet ones.

        Low-cost solutions are the most certain, and the least likely to conflict with others.
        """
        order = [index for index in self.failing if not self.environments[index].has_unknown_source]
        if len(order) > 1:
            order.sort(key=self._estimate_cost)
        for count, index in enumerate(order):
            report_progress(count / len(order))
            if len(self.environments) > _MAX_THOROUGH_CONDITIONS and self._grows_somewhere:
                self.search.limits = QUICK_LIMITS
            self._restore_environment(index)
        self._resolve_conflicts()
        unmet = [index for index in order if index in self.failing and not self._is_growing(self.environments[index])]
        # A row of a growth table gets no additions that leave it unmet, unless the model would otherwise grow nowhere.
        is_table = any(environment.source or not environment.grows for environment in self.environments)
        for index in unmet[: not self._grows_somewhere] if is_table else unmet:
            self._restore_partially(index)

    @property
    def _grows_somewhere(self) -> bool:
        return len(self.failing) < sum(environment.grows for environment in self.environments)

    def _get_default_target(self, environment: GrowthEnvironment, rate: float = 0) -> float:
        # A target above what the medium can sustain would be unreachable.
        feasible_rate = max(self.growth.estimate_feasible_rate(environment), 2 * MIN_GROWTH_RATE)
        target = min(DEFAULT_TARGET_RATE, rate / 2 if rate > MIN_GROWTH_RATE else feasible_rate)
        if rate <= MIN_GROWTH_RATE and (minerals := self.growth.find_mineral_demands(environment)):
            # A draft that lacks only minerals grows at its own rate once it has them.
            relaxed = replace(environment, target=2 * MIN_GROWTH_RATE, supplied=minerals)
            target = relaxed.target if self.growth.check_growth(relaxed, self.problem.empty_mask).grows else target
        return max(min(target, self.growth.max_rate), self.growth.min_rate, MIN_GROWTH_RATE / 2)

    def _forbid_growth(self, environments: list[GrowthEnvironment]) -> None:
        self._forbidden = environments
        self.problem.checker.forbid_growth(environments, self.threshold * _NO_GROWTH_FACTOR)

    def _estimate_cost(self, index: int) -> float:
        environment = self.environments[index]
        return self.search.estimate_cost(environment, self._add_secretions(environment))

    def _add_secretions(self, environment: GrowthEnvironment) -> Bools:
        network = self.problem.network
        return self.added | network.build_mask(
            network.get_column(network.find_candidate_exchanges(environment.secretes), FORWARDS)
        )

    def _is_growing(self, environment: GrowthEnvironment) -> bool:
        return self.growth.check_growth(environment, self.added).grows

    def _search_additions(self, environment: GrowthEnvironment) -> SearchResult:
        added = self._add_secretions(environment)
        if self.growth.check_growth(environment, added).grows:
            return SearchResult(added)
        minerals = tuple(set(self.growth.find_mineral_demands(environment)).difference(environment.supplied))
        if not minerals or environment.source:
            return self.search.restore_growth(environment, added)
        # A mineral is more probably missing from the medium than made by improbable reactions, so it is repaired last.
        result = self.search.restore_growth(replace(environment, supplied=environment.supplied + minerals), added)
        if result.added is None:
            return result if result.compromise is None else self.search.restore_growth(environment, added)
        return self.search.restore_growth(environment, result.added, _MAX_MINERAL_COST)

    def _accept_additions(self, environment: GrowthEnvironment, added: Bools) -> None:
        self.repaired.append(RepairedEnvironment(environment, self.growth.check_growth(environment, added).used))
        self.added = added

    def _restore_environment(self, index: int) -> None:
        environment = self.environments[index]
        result = self._search_additions(environment)
        added = result.added
        if result.compromise is not None and not self._grows_somewhere:  # a model that grows nowhere is never preferred
            added = result.compromise
            self._give_up_negatives(self._find_violated_negatives(added))
        elif result.compromise is not None:
            self._conflicts[index] = result.compromise
        if added is None:
            self.blockers[index] = GrowthBlocker(result.violation, result.unmet_demands)
        else:
            self._accept_additions(environment, added)
            self.failing.remove(index)

    def _resolve_conflicts(self) -> None:
        """Give up each set of no-growth conditions that blocks a greater number of other conditions."""
        while conflicts := {index: self._conflicts[index] for index in self.failing if index in self._conflicts}:
            violated = {index: self._find_violated_negatives(added | self.added) for index, added in conflicts.items()}
            unblocked = {
                index: [other for other in violated if violated[other] <= violated[index]] for index in violated
            }
            best = max(violated, key=lambda index: len(unblocked[index]) - len(violated[index]))
            if len(unblocked[best]) <= len(violated[best]):
                return
            self._give_up_negatives(violated[best])
            for index in unblocked[best]:
                self._restore_environment(index)
                del self._conflicts[index]

    def _find_violated_negatives(self, added: Bools) -> set[int]:
        """Return the indices in `_forbidden` of the environments in which the draft grows with `added`."""
        rates = (self.growth.compute_rate(environment, added) for environment in self._forbidden)
        return {index for index, rate in enumerate(rates) if rate > self.threshold * _NO_GROWTH_FACTOR}

    def _give_up_negatives(self, indices: set[int]) -> None:
        self._forbid_growth([environment for index, environment in enumerate(self._forbidden) if index not in indices])

    def _restore_partially(self, index: int) -> None:
        """Restore growth at the default rate if the target is too high, or else every precursor that has a route."""
        environment, blocker = self.environments[index], self.blockers[index]
        if (default_target := self._get_default_target(environment)) < environment.target:
            environment = replace(environment, target=default_target)
            result = self._search_additions(environment)
            if result.added is not None:
                self._accept_additions(environment, result.added)
                max_rate = self.search.compute_max_rate(environment, self.added)
                is_too_fast = max_rate < self.threshold
                self.blockers[index] = GrowthBlocker(max_rate=max_rate) if is_too_fast else blocker
                return
            blocker = self.blockers[index] = GrowthBlocker(result.violation, result.unmet_demands)
        if not blocker.demands:
            return
        nutrients = self._find_missing_nutrients(environment, self.added)
        if not (nutrients and all(map(self._is_mineral, nutrients))):  # otherwise only the medium is at fault
            if 2 * len(blocker.demands) <= self.growth.precursor_count:  # more lack a nutrient, not a reaction
                relaxed = replace(environment, supplied=blocker.demands)
                if (added := self._search_additions(relaxed).added) is not None:
                    self._accept_additions(relaxed, added)
            nutrients = self._find_missing_nutrients(environment, self.added) or self._find_missing_nutrients(
                environment, self.added | self.search.get_working_columns(environment)
            )
        self.blockers[index] = blocker._replace(nutrients=nutrients)

    def _is_mineral(self, node: int) -> bool:
        network = self.problem.network
        return not (network.may_contain_carbon(node) or network.is_oxygen[node])

    def _find_missing_nutrients(self, environment: GrowthEnvironment, allowed: Bools) -> tuple[int, ...]:
        """Return the fewest atoms of further nutrients, minerals if possible, that give growth with `allowed`."""
        network = self.problem.network
        environment = replace(environment, target=max(2 * MIN_GROWTH_RATE, self.growth.min_rate))
        external = np.flatnonzero(network.external[: len(network.draft.nodes)])
        unavailable = np.setdiff1d(external, list(network.get_uptakes(environment)))
        minerals = np.array([node for node in unavailable.tolist() if self._is_mineral(node)], np.int64)
        for candidates in minerals, unavailable:
            if len(nutrients := self.growth.minimise_uptake(environment, allowed, candidates)):
                break
        for node in nutrients[:_MAX_LISTED_NUTRIENTS]:  # drop those that only save atoms
            others = nutrients[nutrients != node]
            if 0 < len(others) < len(nutrients) and len(
                used := self.growth.minimise_uptake(environment, allowed, others)
            ):
                nutrients = used
        return tuple(nutrients[:_MAX_LISTED_NUTRIENTS].tolist())
