"""Determine why each addition is required, and what could replace it."""

from typing import NamedTuple

import numpy as np

from models.core.arrays import Bools, Floats, Ints
from models.gapfilling.checks import AdditionChecker
from models.gapfilling.growth import MIN_GAIN, GrowthSolver, GrowthTestResult
from models.gapfilling.network import GrowthEnvironment

MAX_ALTERNATIVES = 3
_MAX_ATTEMPTS = 6


class RepairedEnvironment(NamedTuple):
    environment: GrowthEnvironment  # with the target that was reached
    used: Bools  # additions that suffice for it


class GrowthRequirement(NamedTuple):
    environments: list[GrowthEnvironment]  # those in which growth fails without the addition
    first_failure: GrowthTestResult  # the result in `environments[0]`


def find_requirements(
    growth: GrowthSolver, repaired: list[RepairedEnvironment], added: Bools, order: Ints, removable: set[int]
) -> tuple[Bools, dict[int, GrowthRequirement]]:
    """Knock out each candidate in `order`, and drop the `removable` ones that no environment requires.

    Return the remaining additions and the requirement for each required candidate.
    """
    network = growth.network
    added = added.copy()
    used = [item.used for item in repaired]
    requirements = {}
    for candidate in order.tolist():
        remaining = added.copy()
        network.view_by_candidate(remaining)[candidate] = False
        failures = []
        for index, (environment, _) in enumerate(repaired):
            if network.view_by_candidate(used[index])[candidate].any():
                result = growth.check_growth(environment, remaining)
                if result.grows:
                    used[index] = result.used
                else:
                    failures.append((environment, result))
        if failures:
            requirements[candidate] = GrowthRequirement([environment for environment, _ in failures], failures[0][1])
        elif candidate in removable:
            added = remaining
    return added, requirements


def find_alternatives(
    checker: AdditionChecker, added: Bools, costs: Floats, candidate: int, requirement: GrowthRequirement
) -> list[int]:
    """Return the lowest-cost columns that could each replace `candidate`.

    The duals of a failed growth test exclude every column that cannot help, and each further failure excludes more.
    """
    growth, network = checker.growth, checker.network
    assert growth is not None
    remaining = added.copy()
    network.view_by_candidate(remaining)[candidate] = False
    eligible = np.isfinite(costs) & ~added & network.find_columns_without_new_nodes(remaining)
    network.view_by_candidate(eligible)[candidate] = False
    columns = np.flatnonzero(eligible & (network.matrix.T @ requirement.first_failure.duals > MIN_GAIN))
    columns = columns[np.argsort(costs[columns], kind="stable")]
    alternatives: list[int] = []
    for _ in range(_MAX_ATTEMPTS):
        if not len(columns) or len(alternatives) == MAX_ALTERNATIVES:
            break
        tested_columns, columns = columns[:1], columns[1:]
        results = (
            growth.check_growth(environment, remaining | network.build_mask(tested_columns))
            for environment in requirement.environments
        )
        if failure := next((result for result in results if not result.grows), None):
            columns = columns[network.matrix[:, columns].T @ failure.duals > MIN_GAIN]
        elif checker.can_add(remaining, tested_columns):
            alternatives.append(int(tested_columns[0]))
    return alternatives
