"""The checks that every addition must pass."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from models.core.arrays import Bools, Ints
from models.core.hypergraph import DEFAULT_BOUND
from models.gapfilling.growth import DualCertificate, GrowthSolver
from models.gapfilling.leaks import Leak, LeakDetector
from models.gapfilling.network import FluxNetwork, GrowthEnvironment
from models.gapfilling.schemas import RejectionReason

_MIN_SUBSTRATE_UPTAKE = 0.1  # below this uptake, a limited nutrient is a vitamin and not the substrate


@dataclass
class GrowthUpperBound:
    """Growth must not exceed `rate` in any of `environments`.

    Growth on the union of their media bounds growth on each, so one LP usually checks them all.
    """

    environments: list[GrowthEnvironment]
    rate: float
    certificate: DualCertificate | None = None  # of the last check that passed

    def merge_environments(self) -> GrowthEnvironment:
        uptakes: dict[int, float] = {}
        for environment in self.environments:
            uptakes |= {node: max(amount, uptakes.get(node, 0)) for node, amount in (environment.uptakes or {}).items()}
        return self.environments[0] if len(self.environments) == 1 else GrowthEnvironment("union", uptakes=uptakes)


class Violation(NamedTuple):
    reason: RejectionReason
    column: int  # the violating column, which is closed
    leak: Leak | None = None
    environment: GrowthEnvironment | None = None
    rate: float = 0.0  # the growth rate with that column open
    duplicate_column: int = -1  # the other version of the same step


@dataclass
class AdditionChecker:
    """Checks additions for leaks and excess growth. Each check is monotone: closing a column never makes it fail."""

    network: FluxNetwork
    leak_detector: LeakDetector
    growth: GrowthSolver | None
    limited_environments: list[GrowthEnvironment] = field(default_factory=list)  # ATP must depend on a limited nutrient
    growth_bounds: list[GrowthUpperBound] = field(default_factory=list)

    def set_limited_environments(self, environments: list[GrowthEnvironment]) -> None:
        """Set `limited_environments`. Environments with the same unlimited nutrients share one check."""
        distinct = {}
        for environment in environments:
            uptakes = self.network.get_uptakes(environment)
            unlimited = frozenset(node for node, amount in uptakes.items() if amount >= DEFAULT_BOUND)
            carbon_uptakes = self.network.get_carbon_uptakes(environment).values()
            if unlimited and any(_MIN_SUBSTRATE_UPTAKE <= amount < DEFAULT_BOUND for amount in carbon_uptakes):
                distinct[unlimited] = environment
        empty_mask = self.network.build_mask([])
        self.limited_environments = [
            unique_environment
            for unique_environment in distinct.values()
            if self.leak_detector.find_unlimited_atp(unique_environment, empty_mask) is None
        ]

    def forbid_growth(self, environments: list[GrowthEnvironment], rate: float) -> None:
        """Replace all growth bounds: no later addition may raise growth in `environments` above `rate`."""
        groups = [[environment for environment in environments if environment.uptakes is not None]]
        groups += [[environment] for environment in environments if environment.uptakes is None]
        self.growth_bounds = [GrowthUpperBound(group, rate) for group in groups if group]

    def add_columns(self, base: Bools, columns: Ints) -> tuple[Bools, list[Violation]]:
        """Return `base` plus the `columns` that pass, and the violations.

        If several columns cause a violation, the last one is closed.
        """
        added = base | self.network.build_mask(columns)
        violations = []
        while violation := self._find_violation(added, columns[added[columns]]):
            added[violation.column] = False
            violations.append(violation)
        return added, violations

    def add_columns_with_recheck(self, base: Bools, columns: Ints) -> tuple[Bools, list[Violation]]:
        """Like `add_columns`, but a column stays closed only if it fails with the final set of additions."""
        added, violations = self.add_columns(base, columns)
        final_violations = violations[-1:]
        closed_earlier = [violation.column for violation in violations[:-1]]
        for column in columns[np.isin(columns, closed_earlier)]:
            added, recheck_violations = self.add_columns(added, np.array([column]))
            final_violations += recheck_violations
        return added, final_violations

    def can_add(self, base: Bools, columns: Ints) -> bool:
        """Return whether `base` plus all of `columns` passes every check."""
        return self._find_violation(base | self.network.build_mask(columns), columns) is None

    def _find_violation(self, added: Bools, new_columns: Ints) -> Violation | None:
        if not len(new_columns):
            return None
        if violation := self._find_duplicate(added, new_columns):
            return violation
        if leak := self.leak_detector.find_leak(added):
            return Violation(leak.kind, self._find_violating_column(leak, new_columns), leak)
        for environment in self.limited_environments:
            if leak := self.leak_detector.find_unlimited_atp(environment, added):
                return Violation("runaway", self._find_violating_column(leak, new_columns), leak, environment)
        return self._find_excess_growth(added, new_columns)

    def _find_duplicate(self, added: Bools, new_columns: Ints) -> Violation | None:
        """Find a new column that converts the same compounds as another addition, with other cofactors."""
        earlier_columns = np.setdiff1d(np.flatnonzero(added), new_columns)
        column_by_key: dict[int, int] = {}
        for column in [*earlier_columns.tolist(), *new_columns.tolist()]:
            first_column = column_by_key.setdefault(int(self.network.step_keys[column]), column)
            if self.network.get_candidate(first_column) != self.network.get_candidate(column) and column in new_columns:
                return Violation("duplicate", column, duplicate_column=first_column)
        return None

    def _find_excess_growth(self, added: Bools, new_columns: Ints) -> Violation | None:
        """Check each growth bound. A group whose union exceeds its bound is split for this and all later checks."""
        index = 0
        while index < len(self.growth_bounds):
            assert self.growth is not None
            growth_bound = self.growth_bounds[index]
            if growth_bound.certificate and growth_bound.certificate.covers(self.network, added):
                index += 1
                continue
            environments, max_rate = growth_bound.environments, growth_bound.rate
            rate, used, certificate = self.growth.maximise_growth(growth_bound.merge_environments(), added)
            if rate <= max_rate:
                growth_bound.certificate = certificate
                index += 1
            elif half := len(environments) // 2:
                halves = environments[:half], environments[half:]
                self.growth_bounds[index : index + 1] = [GrowthUpperBound(part, max_rate) for part in halves]
            else:
                self.growth_bounds.insert(0, self.growth_bounds.pop(index))  # it is the likeliest to fail next
                return self._attribute_excess_growth(growth_bound, added, new_columns, rate, used)
        return None

    def _attribute_excess_growth(
        self, growth_bound: GrowthUpperBound, added: Bools, new_columns: Ints, rate: float, used: Bools
    ) -> Violation:
        assert self.growth is not None
        [environment] = growth_bound.environments
        compute_rate = partial(self.growth.compute_rate, environment)
        active = _select_active_columns(new_columns, used)
        base = added & ~self.network.build_mask(new_columns)
        violating_column = _bisect_failing_column(
            active, lambda prefix: compute_rate(base | self.network.build_mask(prefix)) > growth_bound.rate
        )
        return Violation(
            "runaway" if environment.grows else "unwanted_growth", violating_column, None, environment, rate
        )

    def _find_violating_column(self, leak: Leak, new_columns: Ints) -> int:
        return int(_select_active_columns(new_columns, self.network.find_active_additions(leak.flux))[-1])


def _select_active_columns(new_columns: Ints, used: Bools) -> Ints:
    """Return the `new_columns` that carry flux, or all of them if none does: a failed check must never pass."""
    return new_columns[used[new_columns]] if used[new_columns].any() else new_columns


def _bisect_failing_column(columns: Ints, is_failing: Callable[[Ints], bool]) -> int:
    """Return the last column of the shortest failing prefix of `columns`. The whole array must fail."""
    return int(columns[bisect_left(range(1, len(columns)), True, key=lambda count: is_failing(columns[:count]))])
