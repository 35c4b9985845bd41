import highspy
import numpy as np
import pytest
import scipy.sparse as sp

from models.gapfilling import solver
from models.gapfilling.solver import FluxProblem, SolverDeadline, SolverError


def maximise_secretion(coefficient):
    problem = FluxProblem(sp.csc_array([[1.0, -1, 0], [0, coefficient, -1]]), SolverDeadline(60))
    return problem.minimise_cost(np.zeros(3), np.array([5.0, 100, 100]), np.array([0.0, 0, -1])).flux


def test_flux_problem_raises_for_rejected_coefficient():
    with pytest.raises(SolverError, match=r"coefficient of 1e\+20"):
        maximise_secretion(1e20)


def test_flux_problem_restarts_stalled_dual_simplex(monkeypatch):
    class StallingHighs(highspy.Highs):
        def getModelStatus(self):
            is_primal = self.getOptionValue("simplex_strategy")[1] == solver._PRIMAL
            return super().getModelStatus() if is_primal else highspy.HighsModelStatus.kTimeLimit

    monkeypatch.setattr(highspy, "Highs", StallingHighs)
    monkeypatch.setattr(solver, "_MIN_STALL_CPU_SECONDS", 0)
    assert maximise_secretion(2) == pytest.approx([5, 5, 10])
