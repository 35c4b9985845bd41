"""Formulae as element vectors, and the search for small integer coefficients that balance a reaction."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from models.core.arrays import Bools, Floats, Ints
from models.core.kernels import kernel
from models.core.members import MAX_MEMBERS
from models.core.nodes import Nodes

HYDROGEN, CHARGE, CARBON, OXYGEN, NITROGEN, PHOSPHORUS = range(6)
_FIRST_COLUMNS = ["H", "charge", "C", "O", "N", "P"]
_ELEMENTS = frozenset(
    re.findall(
        "[A-Z][a-z]?",
        "HHeLiBeBCNOFNeNaMgAlSiPSClArKCaScTiVCrMnFeCoNiCuZnGaGeAsSeBrKrRbSrYZrNbMoTcRuRhPdAgCdInSnSbTeIXeCsBaLaCePrNd"
        "PmSmEuGdTbDyHoErTmYbLuHfTaWReOsIrPtAuHgTlPbBiPoAtRnFrRaAcThPaUNpPuAmCm",
    )
)
_TERM = re.compile(r"([A-Z][a-z]*)(\d{1,9}(?:\.\d+)?)?")
_GROUP = re.compile(r"\(([^()]*)\)(\d{1,9}|[a-z])?")
_MAX_ATTEMPTS = 600
_TOLERANCE = 1e-6
UNBALANCED_COST = 1e9


class FormulaTable(NamedTuple):
    atoms: Floats  # [nodes, columns]
    known: Bools  # has a formula
    exact: Bools  # has a formula without placeholders such as R, X or (...)n, so an imbalance is meaningful
    charged: Bools  # has a charge
    masses: Floats  # total atom count


def parse_formula(formula: str) -> tuple[Counter[str], bool]:
    """Return the atom counts, with placeholders counted as elements, and whether `formula` is exact.

    Of several formulae, as in BiGG's `HPO4;HO4P`, the first is used. It is exact if the others differ only in hydrogen.
    """
    (atoms, exact), *others = map(_parse_single_formula, formula.split(";"))
    return atoms, exact and all(is_equal_ignoring_hydrogen(atoms, other) for other, _ in others)


def is_equal_ignoring_hydrogen(first: Counter[str], second: Counter[str]) -> bool:
    return all(first[symbol] == second[symbol] for symbol in (first.keys() | second.keys()) - {"H"})


def _parse_single_formula(formula: str) -> tuple[Counter[str], bool]:
    atoms, exact = Counter[str](), True

    def expand_group(group: re.Match[str]) -> str:
        nonlocal exact
        multiplier = group[2] or "1"
        exact &= multiplier.isdigit()
        factor = int(multiplier) if multiplier.isdigit() else 1
        return _TERM.sub(lambda term: f"{term[1]}{float(term[2] or 1) * factor:f}", group[1])

    for _ in range(4):
        formula = _GROUP.sub(expand_group, formula) if "(" in formula else formula
    for symbol, count in _TERM.findall(formula):
        atoms[symbol] += float(count or 1)  # type: ignore[assignment]
    return atoms, exact and atoms.keys() <= _ELEMENTS and not _TERM.sub("", formula).strip()


def tabulate_formulas(nodes: Nodes) -> tuple[FormulaTable, list[str]]:
    """Return the formula table of `nodes` and the symbol of each column."""
    parsed = {formula: parse_formula(formula) for formula in set(nodes.formulas) if formula}
    symbol_counts = Counter(symbol for atoms, _ in parsed.values() for symbol in atoms if symbol not in _FIRST_COLUMNS)
    symbols = _FIRST_COLUMNS + sorted(symbol_counts, key=lambda symbol: (-symbol_counts[symbol], symbol))[:58]
    columns = {symbol: column for column, symbol in enumerate(symbols)}
    table, exact = np.zeros((len(nodes), len(symbols))), np.zeros(len(nodes), bool)
    for node, formula in enumerate(nodes.formulas):
        if formula:
            atoms, is_exact = parsed[formula]
            exact[node] = is_exact and bool(atoms) and atoms.keys() <= columns.keys()
            for symbol in atoms.keys() & columns.keys():
                table[node, columns[symbol]] = atoms[symbol]
    masses = table.sum(axis=1)
    table[:, CHARGE] = [charge or 0 for charge in nodes.charges]
    return FormulaTable(
        table, masses > 0, exact, np.array([node_charge is not None for node_charge in nodes.charges]), masses
    ), symbols


class BalanceWorkspace(NamedTuple):
    """Scratch buffers and results of `solve_balance`."""

    matrix: Floats
    order: Ints
    pivots: Ints
    free: Ints
    coefficients: Floats
    unbalanceable: Bools  # result, per member: no non-zero coefficient can balance it
    solutions: Floats  # result: the best coefficients found, lowest cost first
    costs: Floats


@kernel
def create_balance_workspace(column_count: int, solution_count: int) -> BalanceWorkspace:
    index_buffers = np.empty((3, MAX_MEMBERS), np.int64)
    return BalanceWorkspace(
        np.empty((column_count, MAX_MEMBERS)),
        index_buffers[0],
        index_buffers[1],
        index_buffers[2],
        np.empty(MAX_MEMBERS),
        np.empty(MAX_MEMBERS, np.bool_),
        np.empty((solution_count, MAX_MEMBERS)),
        np.empty(solution_count),
    )


@kernel
def solve_balance(
    workspace: BalanceWorkspace,
    formulas: FormulaTable,
    nodes: Ints,
    signs: Ints,
    start: int,
    size: int,
    include_protons: bool,
) -> float:
    """Search for non-zero coefficients that conserve every element and agree with the non-zero `signs`.

    Return the cost of the best solution: 0 if all coefficients are 1, higher for larger ones, and UNBALANCED_COST if
    there is none. Unless `include_protons`, hydrogen and charge are ignored, as models often disagree on them.
    """
    matrix, order, pivots, free, coefficients = (
        workspace.matrix,
        workspace.order,
        workspace.pivots,
        workspace.free,
        workspace.coefficients,
    )
    atoms, masses, costs = formulas.atoms, formulas.masses, workspace.costs
    costs[:] = UNBALANCED_COST
    # Small molecules become the pivots, which leaves the large ones, whose coefficients are nearly always 1 or 2, free.
    member_count, charged = 0, True
    for i in range(size):
        node = nodes[start + i]
        workspace.unbalanceable[i], coefficients[i] = False, 0
        charged &= formulas.charged[node]
        if include_protons or masses[node] > atoms[node, HYDROGEN]:
            index = member_count
            while index and masses[nodes[start + order[index - 1]]] > masses[node]:
                order[index] = order[index - 1]
                index -= 1
            order[index] = i
            member_count += 1
    row_count = 0
    for element in range(0 if include_protons else CARBON, atoms.shape[1]):
        present = False
        for index in range(member_count):
            matrix[row_count, index] = atoms[nodes[start + order[index]], element]
            present |= matrix[row_count, index] != 0
        row_count += present and (charged or element != CHARGE)
    rank = _reduce_rows(matrix, row_count, member_count, pivots, free)
    free_count, is_feasible = member_count - rank, True
    for row in range(rank):
        weight = 0.0
        for f in range(free_count):
            weight += abs(matrix[row, free[f]])
        workspace.unbalanceable[order[pivots[row]]] = weight < _TOLERANCE
        is_feasible &= weight >= _TOLERANCE
    if not is_feasible:
        return UNBALANCED_COST
    unsigned_count = 0
    for f in range(1, free_count):
        unsigned_count += signs[start + order[free[f]]] == 0
    doubled_count = free_count if 2 ** (unsigned_count + free_count) <= _MAX_ATTEMPTS else 0
    for attempt in range(min(2 ** (unsigned_count + doubled_count), _MAX_ATTEMPTS)):
        cost, bits = 0.0, attempt >> doubled_count
        for f in range(free_count):
            sign, double = signs[start + order[free[f]]], f < doubled_count and attempt >> f & 1
            if sign == 0:
                sign, bits = (1 - 2 * (bits & 1), bits >> 1) if f else (1, bits)
            coefficients[order[free[f]]] = sign * (1 + double)
            cost += double
        for row in range(rank):
            i, value = order[pivots[row]], 0.0
            for f in range(free_count):
                value -= matrix[row, free[f]] * coefficients[order[free[f]]]
            coefficients[i], amount = value, abs(value)
            if amount < _TOLERANCE or value * signs[start + i] < 0:
                cost = UNBALANCED_COST
            cost += abs(np.log2(amount)) if abs(amount - 1) > _TOLERANCE and cost < UNBALANCED_COST else 0
            cost += 3 * (abs(2 * amount - round(2 * amount)) > _TOLERANCE)
            if cost >= costs[-1]:
                break
        if cost < costs[-1]:
            _insert_solution(workspace.solutions, costs, coefficients, size, cost)
            if costs[-1] == 0:
                break
    return float(costs[0])


@kernel
def _reduce_rows(matrix: Floats, row_count: int, column_count: int, pivots: Ints, free: Ints) -> int:
    """Run Gauss-Jordan elimination on `matrix` in place, and return its rank."""
    rank = 0
    for pivot_column in range(column_count):
        pivot_row = rank
        for row in range(rank, row_count):
            if abs(matrix[row, pivot_column]) > abs(matrix[pivot_row, pivot_column]):
                pivot_row = row
        if rank == row_count or abs(matrix[pivot_row, pivot_column]) < _TOLERANCE:
            free[pivot_column - rank] = pivot_column
            continue
        scale = 1 / matrix[pivot_row, pivot_column]
        for column in range(column_count):
            value = matrix[pivot_row, column] * scale
            matrix[pivot_row, column] = matrix[rank, column]
            matrix[rank, column] = value
        for row in range(row_count):
            factor = matrix[row, pivot_column]
            if row != rank and factor != 0:
                for column in range(pivot_column, column_count):
                    matrix[row, column] -= factor * matrix[rank, column]
        pivots[rank] = pivot_column
        rank += 1
    return rank


@kernel
def _insert_solution(solutions: Floats, costs: Floats, coefficients: Floats, size: int, cost: float) -> None:
    index = len(costs) - 1
    while index and costs[index - 1] > cost:
        costs[index] = costs[index - 1]
        for i in range(size):
            solutions[index, i] = solutions[index - 1, i]
        index -= 1
    costs[index] = cost
    for i in range(size):
        solutions[index, i] = coefficients[i]
