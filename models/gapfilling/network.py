"""A draft and all its candidate additions, as one stoichiometric matrix."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from models.chemistry.formulas import parse_formula
from models.chemistry.identifiers import MetaboliteIndex
from models.core.arrays import Bools, Floats, Ints
from models.core.hyperedges import Hyperedges, Keys
from models.core.hypergraph import DEFAULT_BOUND, Hypergraph
from models.core.nodes import Nodes
from models.gapfilling.cofactors import Dissipation, build_dissipations, list_cofactor_nodes, mask_light, mask_oxygen

FORWARDS, BACKWARDS = 0, 1
MIN_FLUX = 1e-7
_MAX_DEGREE = 25  # a metabolite with a higher degree is treated as a cofactor
_MAX_PSEUDO_SIZE = 6  # ATP maintenance takes part in cycles; a biomass or a lumped macromolecule is not balanced


@dataclass(frozen=True)
class GrowthEnvironment:
    """A growth condition, with compounds resolved to node indices."""

    name: str
    grows: bool = True
    target: float = 0.0  # the growth rate to reach or, if `grows` is false, to stay below
    uptakes: dict[int, float] | None = None  # None keeps the draft's bounds
    secretes: list[int] = field(default_factory=list)
    unknown_compounds: list[str] = field(default_factory=list)  # compounds of the medium that no node matches
    source: str | None = None  # the compound under test, as the user wrote it
    supplied: tuple[int, ...] = ()  # the demands that a partial repair treats as met, by index in `GrowthSolver`

    @property
    def has_unknown_source(self) -> bool:
        return self.source in self.unknown_compounds


class DraftExchanges:
    """The external metabolites among `nodes`, and the draft's exchange reactions for them."""

    def __init__(self, draft: Hypergraph, nodes: Nodes) -> None:
        self.draft = draft
        self.nodes = nodes
        self.metabolites = MetaboliteIndex(nodes, draft.compartment_names)
        self.external = self._find_external_nodes()
        edges = draft.internal_edges
        single_node_rows = np.flatnonzero(edges.sizes == 1)
        entries = edges.offsets[single_node_rows]
        is_exchange = self.external[edges.nodes[entries]] & (edges.coefficients[entries] != 0)
        self.exchanges = single_node_rows[is_exchange]  # the draft's exchange columns
        self.exchanged_nodes = edges.nodes[entries[is_exchange]]
        self._exchange_coefficients = edges.coefficients[entries[is_exchange]]
        supply_rates = draft.flux_bounds[self.exchanges] * self._exchange_coefficients[:, None]
        self._draft_uptakes = np.maximum(supply_rates.max(axis=1), 0)
        # A metabolite may have several exchanges, such as `x ->` and `-> x`. A medium applies to only one of them.
        order = np.lexsort((self._exchange_coefficients < 0, self._draft_uptakes == 0))
        self._is_uptake_exchange = np.zeros(len(order), bool)
        self._is_uptake_exchange[order[np.unique(self.exchanged_nodes[order], return_index=True)[1]]] = True

    def format_node(self, node: int) -> str:
        """Format a node for a message: `Sulfate [so4_c]`, or only its id if it has no name."""
        id, name = self.nodes.ids[node], self.nodes.names[node]
        return f"{name} [{id}]" if name and name != id else id

    def get_uptakes(self, environment: GrowthEnvironment) -> dict[int, float]:
        """Return the maximum uptake of each metabolite that can be taken up, by node index."""
        if environment.uptakes is not None:
            return {node: amount for node, amount in environment.uptakes.items() if amount > 0}
        amounts = np.bincount(self.exchanged_nodes, self._draft_uptakes)
        return {node: float(amounts[node]) for node in np.flatnonzero(amounts).tolist()}

    def get_carbon_uptakes(self, environment: GrowthEnvironment) -> dict[int, float]:
        """Like `get_uptakes`, for metabolites that contain carbon or have no formula."""
        return {node: amount for node, amount in self.get_uptakes(environment).items() if self.may_contain_carbon(node)}

    def may_contain_carbon(self, node: int) -> bool:
        return not (formula := self.nodes.formulas[node]) or "C" in parse_formula(formula)[0]

    def compute_uptake_fluxes(self, environment: GrowthEnvironment) -> Floats:
        """Return the maximum flux of each of `exchanges` in its direction of uptake."""
        amounts = self._draft_uptakes
        if environment.uptakes is not None:
            amounts = self._tabulate_uptakes(environment)[self.exchanged_nodes] * self._is_uptake_exchange
        fluxes: Floats = amounts / abs(self._exchange_coefficients)
        return fluxes

    def _tabulate_uptakes(self, environment: GrowthEnvironment) -> Floats:
        amounts = np.zeros(len(self.nodes))
        uptakes = environment.uptakes or {}
        amounts[list(uptakes)] = list(uptakes.values())
        return amounts

    def _find_external_nodes(self) -> Bools:
        """Return a mask of external nodes. Without an external compartment, these are the nodes the draft exchanges."""
        if self.metabolites.external is None:
            edges = self.draft.internal_edges
            return np.isin(np.arange(len(self.nodes)), edges.select_rows(edges.sizes == 1).nodes)
        return np.array([compartment == self.metabolites.external for compartment in self.metabolites.compartments])


class FluxNetwork(DraftExchanges):
    """A matrix with a column per draft reaction, then two irreversible columns (forwards, backwards) per candidate.

    The candidates are `reactions`, followed by an exchange `x ->` for each external metabolite that has none. A set of
    additions is a mask over the columns, called `added` throughout. In it, an exchange's forward column represents both
    directions, since the medium determines uptake.
    """

    def __init__(self, draft: Hypergraph, nodes: Nodes, reactions: Hyperedges, capacity: Floats) -> None:
        """`nodes` starts with the draft's nodes. `capacity` [reactions, 2] is the maximum flux in each direction."""
        super().__init__(draft, nodes)
        self.draft_column_count = len(draft.edges)
        self.unexchanged_nodes = np.setdiff1d(np.flatnonzero(self.external), self.exchanged_nodes)
        exchange_count = len(self.unexchanged_nodes)
        exchanges = Hyperedges.from_sizes(
            np.ones(exchange_count, int), self.unexchanged_nodes, -np.ones(exchange_count)
        )
        self.candidates = Hyperedges.concatenate([reactions, exchanges])
        self.first_exchange = len(reactions)  # a candidate index

        forwards = self._build_stoichiometry(self.candidates)
        split_columns = sp.kron(forwards, np.array([[1.0, -1.0]]), format="csc")
        self.matrix = sp.csc_array(
            sp.hstack([self._build_stoichiometry(draft.internal_edges), split_columns], format="csc")
        )
        self.capacity = np.concatenate(
            [np.zeros(self.draft_column_count), capacity.ravel(), np.tile([DEFAULT_BOUND, 0.0], exchange_count)]
        )

        self._incidence = abs(self.matrix).T
        self.draft_degrees = draft.internal_edges.compute_degrees(len(nodes))

        self.is_biomass = draft.pseudo & (draft.internal_edges.sizes > _MAX_PSEUDO_SIZE)  # by draft column
        if draft.objective is not None:
            self.is_biomass |= (draft.objective != 0) & draft.internal_edges.two_sided
        self.is_internal = np.zeros(self.column_count, bool)  # neither a boundary nor a biomass reaction
        self.is_internal[: self.draft_column_count] = draft.internal_edges.two_sided & ~self.is_biomass
        self.view_by_candidate(self.is_internal)[: self.first_exchange] = True

    @property
    def column_count(self) -> int:
        return int(self.matrix.shape[1])

    @cached_property
    def dissipations(self) -> list[Dissipation]:
        return build_dissipations(MetaboliteIndex(self.draft.nodes, self.draft.compartment_names), self.metabolites)

    @cached_property
    def is_oxygen(self) -> Bools:
        """A mask of the nodes that are O2, superoxide or hydrogen peroxide."""
        return mask_oxygen(self.metabolites)

    @cached_property
    def oxygen_columns(self) -> Bools:
        return self.find_columns_with_nodes(self.is_oxygen)

    @cached_property
    def step_keys(self) -> Keys:
        """A hash of each column's substrates and products without cofactors. Versions of one step have equal keys."""
        is_cofactor = self.is_solvent | (self.draft_degrees > _MAX_DEGREE)
        is_cofactor[list_cofactor_nodes(self.dissipations)] = True
        return self._hash_sides(self.matrix, is_cofactor, self.is_solvent)

    def find_variants_of_draft(self) -> Bools:
        """Return a mask of the columns that differ from an open direction in the draft only in protons or water."""
        lower, upper = self.draft.flux_bounds.T
        directions = sp.hstack(
            [self.matrix[:, np.flatnonzero(upper > 0)], -self.matrix[:, np.flatnonzero(lower < 0)]], "csc"
        )
        return np.isin(self._hash_sides(self.matrix, self.is_solvent), self._hash_sides(directions, self.is_solvent))

    @cached_property
    def is_solvent(self) -> Bools:
        """A mask of the nodes that are water or protons."""
        return self.metabolites.protons | self.metabolites.water

    @staticmethod
    def _hash_sides(matrix: sp.csc_array, *ignored_nodes: Bools) -> Keys:
        """Hash each column's two sides, without the nodes of the first mask in `ignored_nodes` that leaves it both."""
        columns = Hyperedges.from_sizes(np.diff(matrix.indptr), matrix.indices, matrix.data)
        is_kept = np.ones(len(columns.nodes), bool)
        for is_ignored in reversed(ignored_nodes):
            is_core = ~is_ignored[columns.nodes]
            is_kept &= is_core | ~columns.filter_entries(is_core).two_sided[columns.entry_rows]
        tails, heads = columns.filter_entries(is_kept).compute_side_keys()
        keys: Keys = tails * np.uint64(3) + heads
        return keys

    @cached_property
    def _is_oxygen_source(self) -> Bools:
        return self.is_oxygen | mask_light(self.metabolites)

    def is_anoxic(self, environment: GrowthEnvironment) -> bool:
        """Return whether neither oxygen nor light is available, from the medium or from a source in the draft."""
        edges = self.draft.internal_edges
        rows = np.setdiff1d(np.flatnonzero(edges.sizes == 1), self.exchanges)
        entries = edges.offsets[rows]
        is_source = (self.draft.flux_bounds[rows] * np.sign(edges.coefficients[entries, None]) > 0).any(axis=1)
        return not self._is_oxygen_source[[*self.get_uptakes(environment), *edges.nodes[entries[is_source]]]].any()

    def find_columns_with_nodes(self, nodes: Bools) -> Bools:
        has_node: Bools = self._incidence @ nodes.astype(float) > 0
        return has_node

    def build_mask(self, columns: Ints | list[int]) -> Bools:
        added = np.zeros(self.column_count, bool)
        added[columns] = True
        return added

    def get_column(self, candidates: Ints, direction: Ints | Bools | int) -> Ints:
        return self.draft_column_count + 2 * candidates + direction

    def get_candidate[Numbers: (int, Ints)](self, columns: Numbers) -> Numbers:
        return (columns - self.draft_column_count) // 2

    def view_by_candidate[Value: np.generic](self, values: NDArray[Value]) -> NDArray[Value]:
        """Return a writable view [candidates, 2] of the per-column array `values`."""
        return values[self.draft_column_count :].reshape(-1, 2)

    def find_candidate_exchanges(self, nodes: Ints | list[int]) -> Ints:
        """Return the candidate exchanges for those `nodes` that have no exchange in the draft."""
        return self.first_exchange + np.flatnonzero(np.isin(self.unexchanged_nodes, nodes))

    def get_exchange_id(self, candidate: int) -> str:
        return f"EX_{self.nodes.ids[self.unexchanged_nodes[candidate - self.first_exchange]]}"

    def find_columns_without_new_nodes(self, added: Bools) -> Bools:
        """Return a mask of the candidate columns whose metabolites are all in the draft or in `added`."""
        absent = np.arange(len(self.nodes)) >= len(self.draft.nodes)
        absent[self.matrix[:, np.flatnonzero(added)].indices] = False
        return self.build_mask(
            self.get_column(
                np.flatnonzero(self.candidates.count_entries(absent[self.candidates.nodes]) == 0)[:, None], np.arange(2)
            )
        )

    def find_neighbours(self, columns: Bools) -> Bools:
        """Return a mask of the columns that share a non-cofactor metabolite with `columns`."""
        return self.find_columns_with_nodes(self.find_specific_members(columns))

    def find_specific_members(self, columns: Bools) -> Bools:
        """Return a mask of the metabolites of `columns` that are not cofactors."""
        is_member = np.zeros(len(self.nodes), bool)
        is_member[self.matrix[:, np.flatnonzero(columns)].indices] = True
        return is_member & (self.draft_degrees <= _MAX_DEGREE)

    def find_consumers(self, nodes: Bools) -> Bools:
        """Return a mask of the columns that consume any of `nodes`."""
        consumes: Bools = self._incidence @ nodes - self.matrix.T @ nodes > 1e-9
        return consumes

    def find_active_additions(self, flux: Floats) -> Bools:
        """Return a mask of the additions that carry `flux`."""
        used = flux[: self.column_count] > MIN_FLUX
        used[: self.draft_column_count] = False
        exchanges = self.view_by_candidate(used)[self.first_exchange :]
        exchanges[:, FORWARDS] |= exchanges[:, BACKWARDS]
        exchanges[:, BACKWARDS] = False
        return used

    def build_bounds(self, environment: GrowthEnvironment, added: Bools) -> tuple[Floats, Floats]:
        """Return the lower and upper bound of each column."""
        lower = np.zeros(self.column_count)
        upper = self.capacity * added
        lower[: self.draft_column_count], upper[: self.draft_column_count] = self.draft.flux_bounds.T
        if environment.uptakes is not None:
            exchanges = self.view_by_candidate(upper)[self.first_exchange :]
            amounts = self._tabulate_uptakes(environment)[self.unexchanged_nodes]
            exchanges[:, BACKWARDS] = amounts * (exchanges[:, FORWARDS] > 0)
            self._set_uptakes(lower, upper, self.compute_uptake_fluxes(environment))
        return lower, upper

    def require_secretion(self, lower: Floats, upper: Floats, nodes: list[int], amount: float) -> None:
        """Modify `lower` and `upper` in place so that each of `nodes` is secreted at rate `amount` or more."""
        for node in set(nodes).intersection(self.exchanged_nodes.tolist()):
            indices = np.flatnonzero(self.exchanged_nodes == node)
            index = indices[np.argmin(self._exchange_coefficients[indices])]
            copies = self.exchanges[indices[indices != index]]
            lower[copies] = upper[copies] = 0  # the other half of a split exchange must not supply the compound
            column = self.exchanges[index]
            flux = -amount / self._exchange_coefficients[index]
            if flux > 0:
                lower[column], upper[column] = flux, max(upper[column], flux)
            else:
                lower[column], upper[column] = min(lower[column], flux), flux
        candidates = self.find_candidate_exchanges(nodes)
        lower[self.get_column(candidates, FORWARDS)] = amount
        upper[self.get_column(candidates, FORWARDS)] = DEFAULT_BOUND
        upper[self.get_column(candidates, BACKWARDS)] = 0

    def _set_uptakes(self, lower: Floats, upper: Floats, fluxes: Floats) -> None:
        """Apply a medium as cobra's `model.medium` does: forced secretion stays unless the medium has the compound."""
        outwards = self._exchange_coefficients < 0  # `x ->`, as opposed to `-> x`
        draft_lower, draft_upper = lower[self.exchanges], upper[self.exchanges]
        min_secretion = np.where(fluxes > 0, -fluxes, np.maximum(np.where(outwards, draft_lower, -draft_upper), 0))
        max_secretion = np.maximum(np.where(outwards, draft_upper, -draft_lower), 0)
        lower[self.exchanges] = np.where(outwards, min_secretion, -max_secretion)
        upper[self.exchanges] = np.where(outwards, max_secretion, -min_secretion)

    def _build_stoichiometry(self, edges: Hyperedges) -> sp.csc_array:
        matrix = sp.csc_array((edges.coefficients, (edges.nodes, edges.entry_rows)), (len(self.nodes), len(edges)))
        matrix.eliminate_zeros()
        return matrix
