"""Supplies the protons and the water that a typed reaction omits.

With Δ for products minus reactants, a reaction lacks only w water molecules and p protons among its reactants if

    ΔO = w,   ΔH − Δcharge = 2 w,   Δcharge = p,   and Δ = 0 for every other element.

One that lacks electrons or another element is left as typed, unless a stored reaction differs from it only in
protons.
"""

from collections import Counter
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from models.chemistry.compound_table import PROTON_KEY, WATER_KEY
from models.chemistry.formulas import (
    CHARGE,
    HYDROGEN,
    OXYGEN,
    UNBALANCED_COST,
    FormulaTable,
    create_balance_workspace,
    parse_formula,
    solve_balance,
    tabulate_formulas,
)
from models.chemistry.identifiers import CYTOSOL, normalise_location
from models.core.arrays import Bools, Floats, Ints
from models.core.hyperedges import HyperedgeIndex, Hyperedges
from models.core.kernels import kernel
from models.core.members import MAX_MEMBERS
from models.core.nodes import Nodes
from models.learning.composition import compute_compartment_indices, has_formulas
from models.learning.dataset import Dataset
from models.learning.partitions import solve_balancing_coefficients
from models.prediction.stored_edges import replace_rows

_TOLERANCE = 1e-6
_MIN_BALANCED_FRACTION = 0.8  # of stored reactions; with fewer, the hypergraph does not balance protons itself

_Entries = list[tuple[int, float]]  # a hyperedge's nodes, each with its signed coefficient


class ReactionBalancer:
    """Create it only if `data.is_chemical`. Thread-safe."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._has_formulas = has_formulas(data)

    def balance_edges(self, data: Dataset, edges: Hyperedges, eligible: Bools) -> Hyperedges:
        """Return `edges` with the missing protons and water of each `eligible` row, after its typed members.

        `data` is this balancer's dataset or an extension of it. An undirected set gets only a proton.
        """
        changed: dict[int, _Entries] = {}
        if not edges.coefficients.all() and self._has_formulas:
            changed |= self._balance_sets(data, edges, eligible)
        if edges.coefficients.any() and len(rows := np.flatnonzero(eligible & edges.two_sided)):
            changed |= self._balance_reactions(data, edges, rows) | self._copy_stored_protons(edges, rows)
        if not changed:
            return edges
        rows = np.fromiter(changed, int)
        nodes, coefficients = np.array([entry for entries in changed.values() for entry in entries]).T
        sizes = np.fromiter(map(len, changed.values()), int)
        return replace_rows(edges, rows, Hyperedges.from_sizes(sizes, nodes, coefficients, edges.reversible[rows]))

    def _balance_reactions(self, data: Dataset, edges: Hyperedges, rows: Ints) -> dict[int, _Entries]:
        water_counts, proton_counts = self._count_missing(data, edges.select_rows(rows))
        changed = {}
        for index in np.flatnonzero(abs(water_counts) + abs(proton_counts) > 0).tolist():
            entries: _Entries | None = _list_entries(edges, rows[index])
            location = _find_main_location(data, edges.nodes[edges.get_entry_slice(rows[index])])
            if entries and water_counts[index]:
                entries = _add_amount(entries, self._water.get(location), -water_counts[index], may_cancel=False)
            if entries and proton_counts[index] and self._balances_protons:
                entries = _add_amount(entries, self._protons.get(location), -proton_counts[index], may_cancel=True)
            if entries and min(amount for _, amount in entries) < 0 < max(amount for _, amount in entries):
                changed[int(rows[index])] = entries
        return changed

    def _copy_stored_protons(self, edges: Hyperedges, rows: Ints) -> dict[int, _Entries]:
        """Give a reaction the protons of a stored one that it otherwise equals, even if that does not balance."""
        stored, index = self._single_location_reactions
        stored_rows = index.find_rows(self._remove_protons(edges).keys[rows])
        changed = {}
        for row, stored_row in zip(rows.tolist(), stored_rows.tolist(), strict=True):
            if stored_row < 0:
                continue
            stored_entries = _list_entries(stored, stored_row)
            proton = self._protons.get(_get_location(self._data, stored_entries[0][0]))
            typed = [entry for entry in _list_entries(edges, row) if entry[0] != proton]
            for sign in 1, -1:
                oriented = [(node, sign * amount) for node, amount in stored_entries]
                if sorted(typed) == [entry for entry in oriented if entry[0] != proton]:
                    changed[row] = typed + [entry for entry in oriented if entry[0] == proton]
        return changed

    def _remove_protons(self, edges: Hyperedges) -> Hyperedges:
        return edges.filter_entries(~np.isin(edges.nodes, list(self._protons.values())))

    @cached_property
    def _single_location_reactions(self) -> tuple[Hyperedges, HyperedgeIndex]:
        """The stored reactions that transport nothing, and an index of their node sets without protons."""
        edges = self._data.observed
        compartments = compute_compartment_indices(self._data)[edges.nodes]
        is_local = edges.count_entries(compartments != compartments[edges.offsets[edges.entry_rows]]) == 0
        reactions = edges.select_rows(is_local & self._remove_protons(edges).two_sided)
        return reactions, HyperedgeIndex(self._remove_protons(reactions).keys)

    def _balance_sets(self, data: Dataset, edges: Hyperedges, eligible: Bools) -> dict[int, _Entries]:
        sets, changed = edges.to_undirected(), {}
        lacks_hydrogen = _find_hydrogen_imbalances(data.formulas, sets.offsets, sets.nodes, eligible)
        for row in lacks_hydrogen.nonzero()[0].tolist():
            members = sets.nodes[sets.get_entry_slice(row)]
            proton = self._protons.get(_find_main_location(data, members))
            if proton is None or edges.directed[row] or proton in members:
                continue
            members = np.append(members, np.int32(proton))
            if solve_balancing_coefficients(data, members, np.zeros(len(members))) is not None:
                changed[row] = [*_list_entries(edges, row), (proton, 0)]
        return changed

    def _count_missing(self, data: Dataset, reactions: Hyperedges) -> tuple[Floats, Floats]:
        """Return w and p for each reaction. Both are NaN if water and protons cannot balance it."""
        nodes, columns = np.unique(reactions.nodes, return_inverse=True)
        formulas = self._tabulate_members(data, nodes)
        stoichiometry = sp.csr_array((reactions.coefficients, columns, reactions.offsets), (len(reactions), len(nodes)))
        change = (stoichiometry @ formulas.atoms).round(6)
        water_counts = change[:, OXYGEN].copy()
        proton_counts = change[:, HYDROGEN] - 2 * water_counts
        # Without charges, two hydrogens may be a missing redox partner, so only a single proton is supplied.
        has_charges = reactions.count_entries(~formulas.charged[columns]) == 0
        is_balanceable = np.where(
            has_charges, abs(change[:, CHARGE] - proton_counts) < _TOLERANCE, abs(proton_counts) <= 1
        )
        change[:, [HYDROGEN, CHARGE, OXYGEN]] = 0
        is_balanceable &= ~change.any(axis=1) & (reactions.count_entries(~formulas.known[columns]) == 0)
        return np.where(is_balanceable, water_counts, np.nan), np.where(is_balanceable, proton_counts, np.nan)

    def _tabulate_members(self, data: Dataset, nodes: Ints) -> FormulaTable:
        """Return the formulas of `nodes`. The compound table provides any formula or charge that a node lacks."""
        formulas = FormulaTable._make(column[nodes] for column in data.formulas)
        if self._has_charges and formulas.known.all() and formulas.charged.all():
            return formulas
        members = Nodes.from_ids([""] * len(nodes))
        for index, node in enumerate(nodes.tolist()):
            formula, charge = data.nodes.formulas[node], data.nodes.charges[node] if self._has_charges else None
            compound = None if formula and charge is not None else data.get_compound(node)
            if compound and compound.formula and compound.charge is not None:
                formula = formula or compound.formula
                charge = compound.charge + parse_formula(formula)[0]["H"] - parse_formula(compound.formula)[0]["H"]
            members.formulas[index], members.charges[index] = formula, charge
        return tabulate_formulas(members)[0]

    @cached_property
    def _has_charges(self) -> bool:
        """Some tools write a charge of 0 for every metabolite."""
        return any(self._data.nodes.charges[: self._data.own_node_count])

    @cached_property
    def _balances_protons(self) -> bool:
        """Whether the stored reactions have the protons that this class would supply."""
        edges = self._data.edges
        proton_counts = self._count_missing(self._data, edges.select_rows(edges.two_sided))[1]
        return bool((proton_counts == 0).sum() >= _MIN_BALANCED_FRACTION * np.isfinite(proton_counts).sum())

    @cached_property
    def _protons(self) -> dict[str | None, int]:
        return self._find_nodes(self._data.metabolites.protons, PROTON_KEY)

    @cached_property
    def _water(self) -> dict[str | None, int]:
        return self._find_nodes(self._data.metabolites.water, WATER_KEY)

    def _find_nodes(self, mask: Bools, key: str) -> dict[str | None, int]:
        """Return the compound's most used node in each location, from `mask` or else by its `key`."""
        data = self._data
        nodes = np.flatnonzero(mask).tolist()
        if not nodes and not self._has_formulas and data.compounds is not None:
            nodes = [node for match in data.compounds.find_matches(key) for node in match.nodes]
        return {_get_location(data, node): node for node in sorted(nodes, key=lambda node: (data.degrees[node], -node))}


def _list_entries(edges: Hyperedges, row: int) -> _Entries:
    span = edges.get_entry_slice(row)
    return list(zip(edges.nodes[span].tolist(), edges.coefficients[span].tolist(), strict=True))


def _get_location(data: Dataset, node: int) -> str | None:
    compartment = data.nodes.compartments[node]
    return compartment and normalise_location(compartment)


def _find_main_location(data: Dataset, members: Ints) -> str | None:
    """Return the location of most members other than protons, preferring the cytosol."""
    counts = Counter(_get_location(data, node) for node in members.tolist() if data.nodes.formulas[node] != "H")
    return max(counts, key=lambda location: (counts[location], location == CYTOSOL, location or ""), default=None)


def _add_amount(entries: _Entries, node: int | None, amount: float, may_cancel: bool) -> _Entries | None:
    """Add the signed `amount` to `node`'s coefficient. None if there is no node, or if it may not cancel typed ones."""
    typed_amounts = [typed for member, typed in entries if member == node]
    if node is None or (not may_cancel and any(typed * amount < 0 for typed in typed_amounts)):
        return None
    total = round(sum(typed_amounts) + amount, 6)
    return [entry for entry in entries if entry[0] != node] + [(node, total)] * bool(total)


@kernel
def _find_hydrogen_imbalances(formulas: FormulaTable, offsets: Ints, nodes: Ints, eligible: Bools) -> Bools:
    """Mask the `eligible` sets that can be balanced in every element but hydrogen."""
    workspace, signs = create_balance_workspace(formulas.atoms.shape[1], 1), np.zeros(len(nodes), np.int8)
    is_imbalanced = np.zeros(len(eligible), np.bool_)
    for row in range(len(eligible)):
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        is_solvable = eligible[row] and 2 <= size < MAX_MEMBERS
        for node in nodes[start : start + size]:
            is_proton = formulas.masses[node] == formulas.atoms[node, HYDROGEN] == 1
            is_solvable = is_solvable and formulas.known[node] and not is_proton
        is_imbalanced[row] = (
            is_solvable
            and solve_balance(workspace, formulas, nodes, signs, start, size, False) < UNBALANCED_COST
            and solve_balance(workspace, formulas, nodes, signs, start, size, True) >= UNBALANCED_COST
        )
    return is_imbalanced
