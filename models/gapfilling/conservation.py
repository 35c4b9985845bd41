"""Find the reactions that do not conserve matter, including those whose metabolites lack formulae.

Each element gets an arbitrary weight, and each metabolite the mass m_i of its atoms. Hydrogen weighs nothing, because
models disagree on protonation. The masses of metabolites without an exact formula are fitted:

    min Σ_j trust_j |Σ_i S_ij m_i|   subject to m >= 0

A reaction whose sum is not zero is inconsistent. All other reactions conserve one mass vector, so no combination of
them gains an element, whatever energy is supplied. The L1 norm attributes each conflict to the least trusted reactions.
"""

import numpy as np
import scipy.sparse as sp

from models.chemistry.formulas import CARBON, FormulaTable
from models.core.arrays import Bools, Floats, Ints
from models.gapfilling.cofactors import mask_massless
from models.gapfilling.network import FORWARDS, FluxNetwork
from models.gapfilling.solver import FluxProblem, SolverDeadline

_ELEMENT_WEIGHTS = np.random.default_rng(0).uniform(1, 10, 128)  # generic, so that no two formulae have equal mass
_DRAFT_TRUST = 10.0  # a candidate's trust is at most about 1
_FORMULA_TRUST = 15.0  # a formula is overruled if two reactions of the draft contradict it
_MIN_TRUST = 0.05
_TOLERANCE = 0.01
_ROUNDING_TOLERANCE = 5e-3  # of the mass turned over, for a reaction with rounded coefficients


def compute_mass_gains(
    network: FluxNetwork, formulas: FormulaTable, candidates: Ints, scores: Floats, deadline: SolverDeadline
) -> Floats:
    """Return the mass that each column gains per unit of flux: zero if it is consistent.

    Only the draft's internal reactions and `candidates`, whose probabilities are `scores`, are fitted and judged.
    """
    draft_columns = np.flatnonzero(network.is_internal[: network.draft_column_count])
    columns = np.concatenate([draft_columns, network.get_column(candidates, FORWARDS)])
    matrix = network.matrix[:, columns]
    magnitudes = abs(matrix)
    masses, is_known = _get_known_masses(network, formulas)

    is_rounded = np.zeros(len(columns), bool)
    is_rounded[matrix.tocoo().col[abs(2 * matrix.data - np.round(2 * matrix.data)) > 1e-9]] = True

    def compute_gains(masses: Floats) -> Floats:
        gains = matrix.T @ masses
        return np.where(abs(gains) > _TOLERANCE + _ROUNDING_TOLERANCE * is_rounded * (magnitudes.T @ masses), gains, 0)

    # A reaction that is unbalanced by exact formulae casts doubt on them: a draft and a pool may disagree.
    is_exact = magnitudes.T @ ~is_known == 0
    gains = np.where(is_exact, compute_gains(masses), matrix.T @ masses)
    is_doubtful = is_known & (masses > 0) & (magnitudes @ (is_exact & (gains != 0)) > 0)
    is_new = (np.arange(len(masses)) >= len(network.draft.nodes)) & ~network.external
    formula_trust = np.where(is_doubtful, np.where(is_new, _MIN_TRUST, _FORMULA_TRUST), 0)
    trust = np.concatenate([np.full(len(draft_columns), _DRAFT_TRUST), _MIN_TRUST + scores])
    fitted = np.flatnonzero((~is_known | is_doubtful) & (magnitudes.sum(axis=1) > 0))
    if len(fitted):
        masses[fitted] += _fit_corrections(matrix[fitted], gains, trust, formula_trust[fitted], deadline)

    column_gains = np.zeros(network.column_count)
    column_gains[columns] = compute_gains(masses)
    by_candidate = network.view_by_candidate(column_gains)
    by_candidate[:, 1] = -by_candidate[:, 0]
    return column_gains


def _get_known_masses(network: FluxNetwork, formulas: FormulaTable) -> tuple[Floats, Bools]:
    """Return each node's mass, or its lower bound if it is unknown, and a mask of the known ones."""
    atoms = formulas.atoms[:, CARBON:]
    is_massless = mask_massless(network.metabolites) & ~formulas.exact
    # Without formulae all masses could be zero, so each is required to be positive.
    min_mass = 0.0 if 2 * formulas.exact[: len(network.draft.nodes)].sum() > len(network.draft.nodes) else 1.0
    masses = np.where(formulas.exact, atoms @ _ELEMENT_WEIGHTS[: atoms.shape[1]], min_mass * ~is_massless)
    return masses, formulas.exact | is_massless


def _fit_corrections(
    matrix: sp.csc_array, gains: Floats, trust: Floats, formula_trust: Floats, deadline: SolverDeadline
) -> Floats:
    """Return the x that minimises trust·|gains + matrix' x| + formula_trust·|x|, with x >= 0 where the latter is 0.

    It solves the dual, which has one row per metabolite: max gains·v subject to matrix v = s and |v| <= trust.
    """
    row_count = matrix.shape[0]
    trust = trust * (np.diff(matrix.indptr) > 0)
    problem = FluxProblem(sp.csc_array(sp.hstack([matrix, -sp.eye_array(row_count)], format="csc")), deadline)
    solution = problem.solve_to_optimality(
        np.concatenate([-trust, -formula_trust]),
        np.concatenate([trust, np.where(formula_trust > 0, formula_trust, np.inf)]),
        np.concatenate([-gains, np.zeros(row_count)]),
    )
    return solution.duals
