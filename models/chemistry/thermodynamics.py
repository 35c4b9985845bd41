"""Gibbs energies of reactions, by component contribution (Noor et al. 2013), from the compound table.

    ΔG'm = Σ ν_i ΔfG'_i     at 1 mM, pH 7.5, pMg 3, ionic strength 0.25 M and 25 °C, as in eQuilibrator
    ln Γ = 2 ΔG'm / (N RT)  the reversibility index, where N = Σ |ν_i| without water and protons

Γ is the factor by which each concentration must change to reverse the reaction.
"""

from typing import NamedTuple

import numpy as np

from models.chemistry.compound_table import PROTON_KEY, load_compound_table
from models.core.arrays import Bools, Floats, Ints
from models.core.kernels import kernel

RT = 0.00831 * 298.15  # kJ/mol, with eQuilibrator's gas constant
PROTON_GRADIENT_ENERGY = 20.0
"""kJ/mol for each proton that crosses a membrane: a motive force of about 200 mV, of unknown sign."""

_TOLERANCE = 1e-4


class ReactionEnergies(NamedTuple):
    """One value per reaction, for its written direction. All are NaN for a reaction without an estimate."""

    delta_g: Floats  # kJ/mol
    uncertainty: Floats  # one standard deviation, in kJ/mol
    ln_gamma: Floats  # positive if the reaction is uphill
    ln_gamma_uncertainty: Floats

    @property
    def is_known(self) -> Bools:
        return ~np.isnan(self.delta_g)

    def shrink_ln_gamma(self, deviation_count: float = 1.0) -> Floats:
        """Return ln Γ moved towards zero by `deviation_count` standard deviations, and zero where it is unknown."""
        magnitudes = np.maximum(np.abs(self.ln_gamma) - deviation_count * self.ln_gamma_uncertainty, 0)
        shrunk: Floats = np.nan_to_num(np.copysign(magnitudes, self.ln_gamma))
        return shrunk


class _SparseRows(NamedTuple):
    offsets: Ints
    columns: Ints
    values: Floats


class _EnergyTable(NamedTuple):
    """The arrays of `table_builder._build_energies` and `_build_compositions`."""

    energies: Floats
    is_solvent: Bools
    covariance: Floats
    null_space: Floats
    components: _SparseRows
    compositions: _SparseRows


def _load_energy_table() -> _EnergyTable:
    arrays = load_compound_table().arrays
    components, compositions = (
        _SparseRows(*(arrays[f"{name}_{part}"] for part in _SparseRows._fields))
        for name in ("component", "composition")
    )
    return _EnergyTable(
        arrays["energies"], arrays["is_solvent"], arrays["covariance"], arrays["null_space"], components, compositions
    )


def estimate_member_energies(
    offsets: Ints, energy_rows: Ints, coefficients: Floats, compartments: Ints
) -> ReactionEnergies:
    """Estimate each reaction's energy. Protons need not balance, since the pH is fixed.

    A reaction has no estimate if a member has none, if it does not conserve electrons and every element but hydrogen,
    or if it changes a group that no measurement covers. A compound that is only transported contributes nothing.
    Membrane potentials are unknown, so each proton that crosses a membrane adds `PROTON_GRADIENT_ENERGY` to the
    uncertainty: ATP synthase is not reported as certainly uphill.

    Args:
        offsets: Reaction r has the members `offsets[r]:offsets[r + 1]`.
        energy_rows: [members], from `get_energy_rows`.
        coefficients: [members], negative for reactants.
        compartments: [members], an integer per compartment.
    """
    results = np.full((4, len(offsets) - 1), np.nan)
    if (energy_rows >= 0).any():
        _estimate_energies(
            _load_energy_table(),
            offsets.astype(np.int64),
            energy_rows.astype(np.int32),
            coefficients.astype(np.float64),
            compartments.astype(np.int32),
            load_compound_table().find_rows("inchi_key", PROTON_KEY)[0],
            results,
        )
    return ReactionEnergies(*results)


@kernel
def _add_row(rows: _SparseRows, row: int, factor: float, totals: Floats) -> None:
    for entry in range(rows.offsets[row], rows.offsets[row + 1]):
        totals[rows.columns[entry]] += factor * rows.values[entry]


@kernel
def _count_crossing_protons(rows: Ints, coefficients: Floats, compartments: Ints, proton_row: int) -> float:
    """Count the protons outside the compartment of the chemical change, taken as that of most members."""
    main_compartment, main_count = 0, 0
    for member in range(len(rows)):
        count = 0
        for other in range(len(rows)):
            count += compartments[other] == compartments[member]
        if count > main_count:
            main_compartment, main_count = compartments[member], count
    proton_count = 0.0
    for member in range(len(rows)):
        if compartments[member] != main_compartment and rows[member] == proton_row:
            proton_count += abs(coefficients[member])
    return proton_count


@kernel
def _compute_variance(table: _EnergyTable, vector: Floats, columns: Ints) -> float:
    """Return x' C x, or NaN if x has a component that the measurements leave undetermined. `columns` is workspace."""
    count = 0
    for column in range(len(vector)):
        if abs(vector[column]) > 1e-9:
            columns[count] = column
            count += 1
    for dimension in range(table.null_space.shape[1]):
        projection = 0.0
        for i in range(count):
            projection += vector[columns[i]] * table.null_space[columns[i], dimension]
        if abs(projection) > _TOLERANCE:
            return np.nan
    variance = 0.0
    for i in range(count):
        for j in range(count):
            variance += vector[columns[i]] * vector[columns[j]] * table.covariance[columns[i], columns[j]]
    return max(variance, 0.0)


@kernel
def _estimate_energies(
    table: _EnergyTable,
    offsets: Ints,
    rows: Ints,
    coefficients: Floats,
    compartments: Ints,
    proton_row: int,
    results: Floats,
) -> None:
    """Fill `results`, which is [4, reactions] in the order of `ReactionEnergies` and starts as NaN."""
    vector, columns = np.empty(len(table.covariance)), np.empty(len(table.covariance), np.int64)
    imbalance = np.empty(128)  # more than there are elements
    for reaction in range(len(offsets) - 1):
        start, end = offsets[reaction], offsets[reaction + 1]
        is_known = end > start
        for member in range(start, end):
            is_known &= rows[member] >= 0 and coefficients[member] != 0
        if not is_known:
            continue
        vector[:], imbalance[:] = 0, 0
        energy = coefficient_sum = 0.0
        for member in range(start, end):
            row, net_coefficient, is_first = rows[member], 0.0, True
            for other in range(start, end):
                if rows[other] == row:
                    net_coefficient += coefficients[other]
                    is_first &= other >= member
            if is_first and abs(net_coefficient) > 1e-9:
                energy += net_coefficient * table.energies[row]
                coefficient_sum += 0 if table.is_solvent[row] else abs(net_coefficient)
                _add_row(table.components, row, net_coefficient, vector)
                _add_row(table.compositions, row, net_coefficient, imbalance)
        for element in range(len(imbalance)):
            is_known &= abs(imbalance[element]) < 10 * _TOLERANCE
        variance = _compute_variance(table, vector, columns) if is_known else np.nan
        if np.isnan(variance) or np.isnan(energy):
            continue
        proton_count = _count_crossing_protons(
            rows[start:end], coefficients[start:end], compartments[start:end], proton_row
        )
        uncertainty = np.sqrt(variance + (PROTON_GRADIENT_ENERGY * proton_count) ** 2)
        scale = 2 / (coefficient_sum * RT) if coefficient_sum else 0.0
        results[0, reaction], results[1, reaction] = energy, uncertainty
        results[2, reaction], results[3, reaction] = scale * energy, scale * uncertainty
