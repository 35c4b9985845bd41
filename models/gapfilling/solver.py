"""Linear programs over a stoichiometric matrix, on HiGHS."""

import time
from collections.abc import Callable
from typing import NamedTuple

import highspy
import numpy as np
import scipy.sparse as sp

from models.core.arrays import Floats, Ints
from models.core.errors import HyperfillError

_STATUS = highspy.HighsModelStatus
_UNSOLVABLE = (_STATUS.kInfeasible, _STATUS.kUnbounded, _STATUS.kUnboundedOrInfeasible)
_CHOOSE, _PRIMAL = 0, 4  # simplex strategies. The first is primal after a change of costs, and otherwise dual.
_OPTIONS = {
    "output_flag": False,
    "threads": 1,
    "presolve": "off",  # it reports some feasible problems as infeasible, and a warm start skips it anyway
    "simplex_dual_edge_weight_strategy": 1,  # Devex: exact weights take longer to set up than a warm solve takes
}
# If a free column's reduced cost is just above the tolerance, the dual simplex of HiGHS 1.16 can alternate between
# its two phases forever. That counts no iteration and calls no callback, so only a time limit detects it.
_STALL_SECONDS = 2.5
_MIN_ITERATIONS = 100  # per `_STALL_SECONDS`
_MIN_STALL_CPU_SECONDS = 0.3  # with less, the process was only waiting for a CPU
_ITERATIONS_PER_ROW = 20  # more indicate cycling
_MIN_ITERATION_LIMIT = 2000
_ATTEMPTS = (("simplex", _CHOOSE), ("simplex", _PRIMAL), ("ipm", _PRIMAL))  # only the first is warm-started


class SolverError(HyperfillError):
    """The solver could not solve a problem."""

    code = "solver_failed"


class SolverTimeoutError(SolverError):
    code = "solver_timeout"


class SolverDeadline:
    """A timeout shared by all problems of one job. `poll` is called before each solve, and cancels by raising."""

    def __init__(self, timeout_seconds: float, poll: Callable[[], None] = lambda: None) -> None:
        self._timeout_seconds = timeout_seconds
        self._end_time = time.monotonic() + timeout_seconds
        self._poll = poll

    def get_remaining_seconds(self) -> float:
        self._poll()
        remaining_seconds = self._end_time - time.monotonic()
        if remaining_seconds <= 0:
            raise SolverTimeoutError(
                f"The solver timed out after {self._timeout_seconds:g} s. "
                f"Raise `time_limit`, or use fewer conditions or a smaller pool."
            )
        return remaining_seconds

    def shift_timeout(self, seconds: float) -> None:
        """Move the deadline later by `seconds`, or earlier if that is negative."""
        self._end_time += seconds


class FluxSolution(NamedTuple):
    flux: Floats  # by column
    duals: Floats  # by row; a column a is worth adding only if duals·a exceeds its cost
    cost: float


class FluxProblem:
    """min cost·v subject to S v = 0 and lower <= v <= upper.

    Each solve is warm-started from the previous basis. A column and its rows are loaded into HiGHS only once one of its
    bounds is non-zero, so a problem on a draft and a few additions stays small for any pool size.
    """

    def __init__(self, matrix: sp.csc_array, deadline: SolverDeadline) -> None:
        self._matrix = matrix
        self._deadline = deadline
        self._highs = highspy.Highs()
        for option, value in _OPTIONS.items():
            self._highs.setOptionValue(option, value)
        self._rows = np.empty(0, np.int64)  # of the matrix, in HiGHS's order
        self._columns = np.empty(0, np.int64)
        self._is_unloaded = np.ones(matrix.shape[1], bool)
        self._lower: Floats = np.empty(0)
        self._upper: Floats = np.empty(0)
        self._cost: Floats = np.empty(0)

    def minimise_cost(self, lower: Floats, upper: Floats, cost: Floats) -> FluxSolution | None:
        """Return the optimal solution, or None if the problem is infeasible or unbounded."""
        status = self._solve_with_retry(lower, upper, cost, (_STATUS.kOptimal, *_UNSOLVABLE))
        return self._read_solution() if status == _STATUS.kOptimal else None

    def solve_to_optimality(self, lower: Floats, upper: Floats, cost: Floats) -> FluxSolution:
        """Solve a problem that is known to have an optimum. Raise SolverError for any other status."""
        self._solve_with_retry(lower, upper, cost, (_STATUS.kOptimal,))
        return self._read_solution()

    def _solve_with_retry(
        self, lower: Floats, upper: Floats, cost: Floats, expected: tuple[highspy.HighsModelStatus, ...]
    ) -> highspy.HighsModelStatus:
        self._load_columns(np.flatnonzero(self._is_unloaded & ((lower != 0) | (upper != 0))))
        self._update_columns(lower[self._columns], upper[self._columns], cost[self._columns])
        self._highs.setOptionValue(
            "simplex_iteration_limit", _MIN_ITERATION_LIMIT + _ITERATIONS_PER_ROW * len(self._rows)
        )
        for solver, strategy in _ATTEMPTS:
            self._highs.setOptionValue("solver", solver)
            self._highs.setOptionValue("simplex_strategy", strategy)
            if (status := self._run_solver(_STALL_SECONDS if strategy == _CHOOSE else np.inf)) in expected:
                return status
            self._highs.clearSolver()
        raise _build_solver_error(self._highs.modelStatusToString(status))

    def _read_solution(self) -> FluxSolution:
        solution = self._highs.getSolution()
        flux = np.zeros(self._matrix.shape[1])
        flux[self._columns] = solution.col_value
        duals = np.zeros(self._matrix.shape[0])
        duals[self._rows] = solution.row_dual
        return FluxSolution(flux, duals, self._highs.getObjectiveValue())

    def _run_solver(self, stall_seconds: float) -> highspy.HighsModelStatus:
        """Solve. The status is kTimeLimit if almost no iteration was made in `stall_seconds`."""
        progress_time = time.thread_time()
        while True:
            seconds = min(self._deadline.get_remaining_seconds(), stall_seconds)
            self._highs.setOptionValue("time_limit", self._highs.getRunTime() + seconds)
            self._highs.run()
            status: highspy.HighsModelStatus = self._highs.getModelStatus()
            if status != _STATUS.kTimeLimit:
                return status
            if self._highs.getInfo().simplex_iteration_count >= _MIN_ITERATIONS:
                progress_time = time.thread_time()
            elif time.thread_time() - progress_time >= _MIN_STALL_CPU_SECONDS:
                return status

    def _load_columns(self, columns: Ints) -> None:
        if not len(columns):
            return
        submatrix = self._matrix[:, columns]
        rows = np.setdiff1d(submatrix.indices, self._rows)
        empty_indices = np.empty(0, np.int32)
        row_bounds = np.zeros(len(rows))
        _check_status(
            self._highs.addRows(len(rows), row_bounds, row_bounds, 0, empty_indices, empty_indices, np.empty(0)),
            "it rejected a row",
        )
        self._rows = np.concatenate([self._rows, rows])
        row_indices = np.empty(self._matrix.shape[0], np.int32)
        row_indices[self._rows] = np.arange(len(self._rows))
        zeros = np.zeros(len(columns))
        starts = submatrix.indptr[:-1].astype(np.int32)
        indices = row_indices[submatrix.indices]
        _check_status(
            self._highs.addCols(len(columns), zeros, zeros, zeros, submatrix.nnz, starts, indices, submatrix.data),
            f"it rejected a coefficient of {abs(submatrix.data).max(initial=0):g}",
        )
        self._columns = np.concatenate([self._columns, columns])
        self._is_unloaded[columns] = False
        self._lower = np.concatenate([self._lower, zeros])
        self._upper = np.concatenate([self._upper, zeros])
        self._cost = np.concatenate([self._cost, zeros])

    def _update_columns(self, lower: Floats, upper: Floats, cost: Floats) -> None:
        changed = np.flatnonzero((lower != self._lower) | (upper != self._upper)).astype(np.int32)
        if len(changed):
            status = self._highs.changeColsBounds(len(changed), changed, lower[changed], upper[changed])
            _check_status(status, "it rejected a flux bound")
        changed = np.flatnonzero(cost != self._cost).astype(np.int32)
        if len(changed):
            _check_status(self._highs.changeColsCost(len(changed), changed, cost[changed]), "it rejected a cost")
        self._lower, self._upper, self._cost = lower, upper, cost


def _check_status(status: highspy.HighsStatus, cause: str) -> None:
    if status == highspy.HighsStatus.kError:
        raise _build_solver_error(cause)


def _build_solver_error(cause: str) -> SolverError:
    return SolverError(
        f"The solver failed: {cause}. Look for coefficients or bounds in the draft or the pool that are many orders of "
        f"magnitude from the rest."
    )
