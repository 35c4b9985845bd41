"""Detect leaks: energy or mass that a network produces with no uptake."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from models.core.arrays import Bools, Floats, Ints
from models.core.hypergraph import DEFAULT_BOUND
from models.gapfilling.cofactors import mask_massless
from models.gapfilling.network import FluxNetwork, GrowthEnvironment
from models.gapfilling.solver import FluxProblem, SolverDeadline

_OUTPUT_REWARD = 1e4  # per unit of output
_FLUX_COST = 1e-2  # per unit of flux through any reaction, to keep cycles short
_MIN_OUTPUT = 1e-4
_MIN_FLUX = 1e-7


class Leak(NamedTuple):
    kind: Literal["energy", "mass"]
    products: list[int]  # node indices; `flux` produces the first
    flux: Floats  # by column of the network


class LeakDetector:
    """max Σ outputs subject to S v = 0, with every exchange closed and only the signs of the other bounds kept.

    The outputs, each at most 1, are a dissipation per energy carrier and a sink per metabolite. Those that the draft
    can drive alone are in `draft_leaks`, and are not attributed to any addition. A second LP supplies energy,
    by running the dissipations backwards, and finds mass leaks that consume ATP or NADH.
    """

    def __init__(self, network: FluxNetwork, deadline: SolverDeadline) -> None:
        self._network = network
        draft = network.draft
        self.carriers = network.dissipations
        node_count, carrier_count = len(network.nodes), len(self.carriers)
        dissipation_matrix = sp.lil_array((node_count, carrier_count))
        for column, carrier in enumerate(self.carriers):
            dissipation_matrix[list(carrier.stoichiometry), column] = list(carrier.stoichiometry.values())
        # Draft reactions get a second column for reverse flux, so that both directions have a cost.
        blocks = [
            network.matrix,
            -network.matrix[:, : network.draft_column_count],
            dissipation_matrix,
            -sp.eye_array(node_count),
        ]
        self._matrix = sp.csc_array(sp.hstack(blocks, format="csc"))
        self._output_nodes = np.array(
            [*(carrier.carrier for carrier in self.carriers), *range(node_count)]
        )  # by output
        self._is_sink = np.arange(len(self._output_nodes)) >= carrier_count
        self._is_atp = np.isin(
            np.arange(len(self._output_nodes)),
            np.flatnonzero([dissipation.name == "atp" for dissipation in self.carriers]),
        )
        self._is_draft_output = ~self._is_sink | (self._output_nodes < len(draft.nodes))
        self._closed_problem = FluxProblem(self._matrix, deadline)
        self._uptake_problem = FluxProblem(self._matrix, deadline)
        self._supplied_problem = FluxProblem(self._matrix, deadline)
        self._cycle_problem = FluxProblem(self._matrix, deadline)  # for one output, so that the others stay warm

        self._not_biomass = ~network.is_biomass
        self._internal = network.is_internal

        self.draft_leaks: list[Leak] = []
        self._is_monitored = np.ones(len(self._output_nodes), bool)
        self._find_draft_leaks()

    def find_leak(self, added: Bools) -> Leak | None:
        """Return a leak that exists only with the `added` columns, or None."""
        lower, upper = self._build_closed_bounds(added)
        present = self._find_present_outputs(added)
        sinks = present & self._is_sink
        leak = self._search_outputs(self._closed_problem, lower, upper, present & self._is_monitored, sinks)
        return leak or (self._find_supplied_leak(added) if self._is_draft_conserving else None)

    @cached_property
    def _is_draft_conserving(self) -> bool:
        """Whether the draft makes no mass even with energy. If it does, any addition could spread that mass."""
        return bool(self.carriers) and self._find_supplied_leak(self._network.build_mask([])) is None

    @cached_property
    def _is_supply(self) -> Bools:
        """A mask of the outputs that run backwards when energy is supplied: cofactors, protons and hydrogen."""
        is_cofactor = np.array([carrier.is_cofactor for carrier in self.carriers], bool)
        return np.concatenate([is_cofactor, mask_massless(self._network.metabolites)])

    def _find_supplied_leak(self, added: Bools) -> Leak | None:
        sinks = self._find_present_outputs(added) & self._is_sink
        lower, upper = self._build_closed_bounds(added)
        return self._search_outputs(self._supplied_problem, lower, upper, sinks & ~self._is_supply, sinks)

    def find_unlimited_atp(self, environment: GrowthEnvironment, added: Bools) -> Leak | None:
        """Return a flux that produces ATP from unlimited nutrients alone, or None.

        With such a flux, the limited nutrients no longer limit growth.
        """
        lower, upper = self._network.build_bounds(environment, added)
        lower[: self._network.draft_column_count] *= self._not_biomass
        upper[: self._network.draft_column_count] *= self._not_biomass
        is_open = self._internal | self._find_secretion_columns()
        lower = np.where((lower <= -DEFAULT_BOUND) | (self._internal & (lower < 0)), -np.inf, 0)
        upper = np.where((upper >= DEFAULT_BOUND) | (is_open & (upper > 0)), np.inf, 0)
        return self._search_outputs(
            self._uptake_problem, lower, upper, self._is_atp & self._is_monitored, np.zeros_like(self._is_atp)
        )

    def _find_secretion_columns(self) -> Bools:
        """Return a mask of the columns whose forward flux removes a metabolite from the network."""
        matrix = self._network.matrix
        secretes: Bools = (np.diff(matrix.indptr) == 1) & (matrix.sum(axis=0) < 0)
        return secretes

    def _build_closed_bounds(self, added: Bools) -> tuple[Floats, Floats]:
        lower, upper = self._network.build_bounds(GrowthEnvironment("closed"), added)
        return np.where(self._internal & (lower < 0), -np.inf, 0), np.where(self._internal & (upper > 0), np.inf, 0)

    def _find_present_outputs(self, added: Bools) -> Bools:
        """Return a mask of the outputs whose nodes are in the draft or in an addition."""
        present = self._is_draft_output.copy()
        present[len(self.carriers) + self._network.matrix[:, np.flatnonzero(added)].indices] = True
        return present

    def _find_draft_leaks(self) -> None:
        lower, upper = self._build_closed_bounds(self._network.build_mask([]))
        sinks = self._is_draft_output & self._is_sink
        for outputs in sinks, ~self._is_sink:
            leaks = []
            while leak := self._search_outputs(self._closed_problem, lower, upper, outputs & self._is_monitored, sinks):
                leaks.append(leak)
                self._is_monitored[outputs & np.isin(self._output_nodes, leak.products)] = False
            if leaks:
                self.draft_leaks.append(leaks[0]._replace(products=[node for leak in leaks for node in leak.products]))
        if not self._is_monitored[sinks].all():  # products of a leaked metabolite would leak too
            self._is_monitored &= self._is_draft_output

    def _search_outputs(
        self, problem: FluxProblem, lower: Floats, upper: Floats, monitored: Bools, sinks: Bools
    ) -> Leak | None:
        """Find the `monitored` outputs that can carry flux, and a flux for the first. `sinks` absorb by-products."""
        supplies = self._is_supply & self._is_draft_output & (problem is self._supplied_problem)
        flux, active_outputs = self._maximise_outputs(problem, lower, upper, monitored, sinks, supplies)
        if not len(active_outputs):
            return None
        is_in_addition = np.isin(
            self._output_nodes[active_outputs],
            self._matrix[:, np.flatnonzero(self._network.find_active_additions(flux))].indices,
        )
        active_outputs = active_outputs[
            np.argsort(self._is_sink[active_outputs] * (2 - is_in_addition), kind="stable")
        ]  # carriers, then additions' members
        # A single output gives a shorter cycle, but some outputs are coupled. If all are, keep the joint flux.
        for output in active_outputs if len(active_outputs) > 1 else ():
            single_flux, single_outputs = self._maximise_outputs(
                self._cycle_problem, lower, upper, np.arange(len(monitored)) == output, sinks, supplies
            )
            if len(single_outputs):
                flux, active_outputs = single_flux, np.append(output, active_outputs[active_outputs != output])
                break
        kind: Literal["energy", "mass"] = "mass" if self._is_sink[active_outputs[0]] else "energy"
        same_kind = active_outputs[self._is_sink[active_outputs] == self._is_sink[active_outputs[0]]]
        return Leak(kind, self._output_nodes[same_kind].tolist(), np.where(abs(flux) > _MIN_FLUX, flux, 0))

    def _maximise_outputs(
        self, problem: FluxProblem, lower: Floats, upper: Floats, monitored: Bools, sinks: Bools, supplies: Bools
    ) -> tuple[Floats, Ints]:
        column_count, draft_column_count = self._network.column_count, self._network.draft_column_count
        upper_bounds = np.concatenate(
            [upper, -lower[:draft_column_count], np.where(monitored, 1, np.where(sinks, np.inf, 0))]
        )
        cost = np.concatenate([np.full(column_count + draft_column_count, _FLUX_COST), -_OUTPUT_REWARD * monitored])
        lower_bounds = np.concatenate([np.zeros(column_count + draft_column_count), np.where(supplies, -np.inf, 0)])
        solution = problem.solve_to_optimality(lower_bounds, upper_bounds, cost)
        flux, backwards, outputs = np.split(solution.flux, [column_count, column_count + draft_column_count])
        flux[:draft_column_count] -= backwards
        return flux, np.flatnonzero(monitored & (outputs > _MIN_OUTPUT))
