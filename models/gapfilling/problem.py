"""A model's draft and candidates as flux problems, with the checks that apply to them."""

from functools import cached_property

import numpy as np

from models.chemistry.identifiers import MetaboliteIndex
from models.core.arrays import Bools, Floats, Ints
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import Hypergraph
from models.gapfilling.checks import AdditionChecker, GrowthUpperBound
from models.gapfilling.cofactors import build_dissipations
from models.gapfilling.growth import MIN_GROWTH_RATE, GrowthSolver
from models.gapfilling.leaks import LeakDetector
from models.gapfilling.network import FluxNetwork, GrowthEnvironment
from models.gapfilling.solver import SolverDeadline

MAX_SPEEDUP = 2
"""The maximum factor by which additions that growth does not require may raise the growth rate."""

MAX_SPEEDUP_AFTER_REPAIR = 10
"""The same for a draft that did not grow: a minimal solution is often far below the true rate."""


def has_stoichiometry(hypergraph: Hypergraph) -> bool:
    """Return whether the hyperedges are reactions, as opposed to, say, senders and recipients."""
    if not hypergraph.directed:
        return False
    if hypergraph.bounds is not None or any(hypergraph.nodes.formulas):
        return True
    if not np.isin(hypergraph.edges.coefficients, (-1, 0, 1)).all():
        return True
    metabolites = MetaboliteIndex(hypergraph.nodes)
    return bool(build_dissipations(metabolites, metabolites))


class FillProblem:
    def __init__(self, network: FluxNetwork, objective: Floats | None, deadline: SolverDeadline) -> None:
        self.network = network
        self.growth = None if objective is None else GrowthSolver(network, objective, deadline)
        self.leak_detector = LeakDetector(network, deadline)
        self.checker = AdditionChecker(network, self.leak_detector, self.growth)
        self.empty_mask = network.build_mask([])

    def limit_speedup(self, environment: GrowthEnvironment, added: Bools, factor: float) -> None:
        """Bound growth in `environment` at `factor` times its rate with `added`, if that rate is non-zero."""
        assert self.growth is not None
        rate = self.growth.compute_rate(environment, added)
        if MIN_GROWTH_RATE < rate < np.inf:
            self.checker.growth_bounds.append(GrowthUpperBound([environment], rate * factor * (1 - 1e-6)))

    def get_columns(self, candidates: Ints, edges: Hyperedges, is_open: Bools) -> tuple[Ints, Ints]:
        """Return each candidate's column in the direction of `edges`, and the reverse columns of reversible ones.

        Only columns in the mask `is_open` are returned. If the direction of `edges` is closed, the other one is used.
        """
        network = self.network
        flipped = edges.compute_side_keys()[0] != network.candidates.select_rows(candidates).compute_side_keys()[0]
        flipped ^= ~is_open[network.get_column(candidates, flipped)]
        primary, reverse = network.get_column(candidates, flipped), network.get_column(candidates, ~flipped)
        return primary[is_open[primary]], reverse[edges.reversible & is_open[reverse]]

    @cached_property
    def notes(self) -> list[str]:
        if self.leak_detector.carriers:
            return []
        return [
            "No energy carrier, such as ATP or NADH, was recognised by BiGG's or ModelSEED's ids or by annotation. So "
            "additions were checked for mass from nothing, but not for energy."
        ]
