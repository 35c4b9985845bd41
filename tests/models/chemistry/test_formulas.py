from dataclasses import replace

import numpy as np
import pytest
from cobra.core.formula import Formula

from models.chemistry.formulas import (
    UNBALANCED_COST,
    create_balance_workspace,
    parse_formula,
    solve_balance,
    tabulate_formulas,
)
from models.core.nodes import Nodes


@pytest.mark.parametrize("formula", ["H2O", "C10H12N5O13P3", "C34H30FeN4O4", "Co", "CO", "C2.5H3"])
@pytest.mark.filterwarnings("ignore:.*not an integer")
def test_parse_formula_matches_cobra(formula):
    assert parse_formula(formula) == (Formula(formula).elements, True)


def test_parse_formula_expands_groups_and_flags_placeholders():
    assert parse_formula("Ca(OH)2") == ({"Ca": 1, "O": 2, "H": 2}, True)
    assert not any(parse_formula(formula)[1] for formula in ("C5H8O2R", "C6X", "(C6H10O5)n", "C2*"))


def balance_formulas(formulas, signs):
    table, symbols = tabulate_formulas(replace(Nodes.from_ids(formulas), formulas=formulas))
    workspace, count = create_balance_workspace(len(symbols), 1), len(formulas)
    cost = solve_balance(workspace, table, np.arange(count, dtype=np.int32), np.int8(signs), 0, count, True)
    return workspace.solutions[0, :count] / workspace.solutions[0, 0] if cost < UNBALANCED_COST else None


def test_solve_balance_finds_coefficients_and_sides():
    np.testing.assert_allclose(balance_formulas(["O2", "H2O2", "H2O"], [0, 0, 0]), [1, -2, 2])
    np.testing.assert_allclose(balance_formulas(["C6H12O6", "O2", "CO2", "H2O"], [-1, -1, 1, 1]), [1, 6, -6, -6])


def test_solve_balance_fails_for_unbalanceable_reaction():
    assert balance_formulas(["O2", "H2O2", "H2O"], [-1, -1, 1]) is None
    assert balance_formulas(["CH4", "NH3"], [0, 0]) is None
