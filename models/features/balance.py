"""Features for element and charge balance, and for the members' chemical composition."""

import numpy as np

from models.chemistry.formulas import (
    CARBON,
    CHARGE,
    HYDROGEN,
    NITROGEN,
    OXYGEN,
    PHOSPHORUS,
    UNBALANCED_COST,
    FormulaTable,
    create_balance_workspace,
    solve_balance,
)
from models.core.arrays import Arrays, Floats, Ints
from models.core.hyperedges import Hyperedges
from models.core.kernels import kernel
from models.core.members import MAX_MEMBERS, build_member_arrays
from models.features.feature_group import CandidateBatch, FeatureGroup, approximate_log2
from models.learning.composition import has_formulas
from models.learning.dataset import Dataset
from models.learning.dataset_extension import ExtendedDataset
from models.learning.graph import CountGraph

# Column offsets. A count n is encoded as log2(1 + n).
(
    _UNBALANCEABLE_MEMBER,  # no coefficients can balance this member
    _LACKS_FORMULA,  # some member has no formula
    _INEXACT,  # some formula has a placeholder
    _UNBALANCED_LOOSELY,  # no coefficients conserve the elements other than hydrogen
    _UNBALANCED_STRICTLY,  # no coefficients conserve all elements and the charge
    _LOOSE_FIT,  # 1 / (1 + cost / 2), where cost is that of the solver's best coefficients
    _STRICT_FIT,
    _MASS,  # total atom count
    _RELATIVE_MASS,  # relative to the largest member
    _MASS_CHANGE,  # the head's squared masses minus the tail's: positive for a synthesis
    _CARBON,
    _OXIDATION,  # O / (1 + C + H)
    _NITROGEN,
    _PHOSPHORUS,
    _CHARGE,
    _WRONG_COEFFICIENTS,  # has coefficients other than 1, which don't conserve the non-hydrogen elements
    _WRONG_COEFFICIENTS_STRICT,
    _HIGH_COST,  # balances only with large or fractional coefficients that were not given
    _COLUMN_COUNT,
) = range(19)

_VIOLATIONS = (
    _HIGH_COST,
    _WRONG_COEFFICIENTS_STRICT,
    _UNBALANCED_STRICTLY,
    _WRONG_COEFFICIENTS,
    _UNBALANCED_LOOSELY,
)  # mildest first
_HIGH_COST_THRESHOLD = 4.0
_MAX_COST_AS_WRITTEN = 2.0  # cost cap if the given coefficients balance, however large they are


class BalanceFeatures(FeatureGroup):
    key = "balance"
    name = "element balance"
    width = _COLUMN_COUNT

    def __init__(self, data: Dataset, precomputed: Arrays) -> None:
        self._formulas = data.formulas
        self._log_fractions = precomputed["log_shares"]

    @staticmethod
    def is_applicable(data: Dataset) -> bool:
        return has_formulas(data)

    @staticmethod
    def precompute_arrays(data: Dataset) -> Arrays:
        """Compute [inexact, severity]: the log fraction of stored hyperedges with a violation at least this severe."""
        edges = Hyperedges.concatenate(
            [data.edges, data.edges.to_undirected()]
        )  # queries may be directed or undirected
        no_indices = np.full(len(edges), -1)
        batch = CandidateBatch(*build_member_arrays(edges, MAX_MEMBERS), no_indices, no_indices)
        features = np.zeros((len(batch.nodes), _COLUMN_COUNT), np.float32)
        _compute_balance_features(batch, features, 0, data.formulas)
        counts = np.zeros((2, len(_VIOLATIONS) + 1))
        np.add.at(
            counts, _classify_violations(features, batch.offsets, 0), 1 - features[batch.offsets[:-1], _LACKS_FORMULA]
        )
        tail_counts = counts[:, ::-1].cumsum(axis=1)[:, ::-1] + 0.5
        return {"log_shares": np.log(tail_counts / tail_counts[:, :1]).astype(np.float32)}

    def compute_log_likelihood(self, features: Floats, offsets: Ints, column: int) -> Floats:
        """Return the log frequency of each candidate's balance violation among stored hyperedges, or 0 if it has none.

        A network trained on few hyperedges is too strongly regularised to give a violation enough weight.
        """
        log_fractions: Floats = self._log_fractions[_classify_violations(features, offsets, column)]
        return log_fractions

    def add_nodes(self, data: ExtendedDataset) -> None:
        self._formulas = data.formulas

    def compute_features(self, graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
        _compute_balance_features(batch, features, column, self._formulas)


@kernel
def _classify_violations(features: Floats, offsets: Ints, column: int) -> tuple[Ints, Ints]:
    """Return per candidate whether any formula is inexact, and the 1-based index of its worst `_VIOLATIONS` entry."""
    inexact, severity = np.zeros(len(offsets) - 1, np.int64), np.zeros(len(offsets) - 1, np.int64)
    for row in range(len(severity)):
        inexact[row] = features[offsets[row], column + _INEXACT] > 0
        for index in range(len(_VIOLATIONS)):
            if features[offsets[row], column + _VIOLATIONS[index]]:
                severity[row] = index + 1
    return inexact, severity


@kernel
def is_balanced_as_written(
    formulas: FormulaTable, batch: CandidateBatch, start: int, stop: int, include_protons: bool
) -> bool:
    """Return whether sum(amount * atoms) = 0 for each element, ignoring hydrogen and charge unless
    `include_protons`.
    """
    charged, has_coefficients = True, False
    for entry in range(start, stop):
        charged &= formulas.charged[batch.nodes[entry]]
        has_coefficients |= batch.amounts[entry] != 0
    if not has_coefficients:
        return False
    for element in range(0 if include_protons else CARBON, formulas.atoms.shape[1]):
        total = 0.0
        for entry in range(start, stop):
            total += batch.amounts[entry] * formulas.atoms[batch.nodes[entry], element]
        if abs(total) > 1e-6 and (charged or element != CHARGE):
            return False
    return True


@kernel
def _compute_balance_features(batch: CandidateBatch, features: Floats, column: int, formulas: FormulaTable) -> None:
    atoms, nodes = formulas.atoms, batch.nodes
    solver = create_balance_workspace(atoms.shape[1], 1)
    for row in range(len(batch.sizes)):
        start, stop = batch.offsets[row], batch.offsets[row + 1]
        known = stop - start == batch.sizes[row]  # balance is undefined for subsampled members
        exact, has_coefficients = True, False
        max_mass, mass_change = 1.0, 0.0
        for entry in range(start, stop):
            node = nodes[entry]
            known &= formulas.known[node]
            exact &= formulas.exact[node]
            has_coefficients |= batch.amounts[entry] != batch.signs[entry]  # unspecified coefficients are ±1
            max_mass = max(max_mass, formulas.masses[node])
            mass_change += batch.signs[entry] * formulas.masses[node] ** 2
        loose_cost = strict_cost = UNBALANCED_COST
        wrong_coefficients = wrong_coefficients_strict = False
        if known:
            loose_cost = solve_balance(solver, formulas, nodes, batch.signs, start, stop - start, False)
            for entry in range(start, stop):
                features[entry, column + _UNBALANCEABLE_MEMBER] = solver.unbalanceable[entry - start]
            if loose_cost < UNBALANCED_COST:
                strict_cost = solve_balance(solver, formulas, nodes, batch.signs, start, stop - start, True)
            if (has_coefficients or strict_cost > _MAX_COST_AS_WRITTEN) and is_balanced_as_written(
                formulas, batch, start, stop, True
            ):
                strict_cost = min(strict_cost, _MAX_COST_AS_WRITTEN)
                loose_cost = min(loose_cost, _MAX_COST_AS_WRITTEN)
            elif has_coefficients:
                wrong_coefficients_strict = True
                wrong_coefficients = not is_balanced_as_written(formulas, batch, start, stop, False)
        for entry in range(start, stop):
            node, carbon = nodes[entry], atoms[nodes[entry], CARBON]
            features[entry, column + _LACKS_FORMULA] = not known
            features[entry, column + _INEXACT] = not exact
            features[entry, column + _UNBALANCED_LOOSELY] = known and loose_cost == UNBALANCED_COST
            features[entry, column + _UNBALANCED_STRICTLY] = known and strict_cost == UNBALANCED_COST
            features[entry, column + _LOOSE_FIT] = 1 / (1 + loose_cost / 2)
            features[entry, column + _STRICT_FIT] = 1 / (1 + strict_cost / 2)
            features[entry, column + _MASS] = approximate_log2(1 + formulas.masses[node])
            features[entry, column + _RELATIVE_MASS] = formulas.masses[node] / max_mass
            features[entry, column + _MASS_CHANGE] = np.sign(mass_change) * approximate_log2(1 + abs(mass_change)) / 8
            features[entry, column + _CARBON] = approximate_log2(1 + carbon)
            features[entry, column + _OXIDATION] = atoms[node, OXYGEN] / (1 + carbon + atoms[node, HYDROGEN])
            features[entry, column + _NITROGEN] = approximate_log2(1 + atoms[node, NITROGEN])
            features[entry, column + _PHOSPHORUS] = approximate_log2(1 + atoms[node, PHOSPHORUS])
            features[entry, column + _CHARGE] = max(-4.0, min(4.0, atoms[node, CHARGE]))
            features[entry, column + _WRONG_COEFFICIENTS] = wrong_coefficients
            features[entry, column + _WRONG_COEFFICIENTS_STRICT] = wrong_coefficients_strict
            features[entry, column + _HIGH_COST] = _HIGH_COST_THRESHOLD < strict_cost < UNBALANCED_COST
