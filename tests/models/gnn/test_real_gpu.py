"""Tests that require a physical GPU. They are skipped without one."""

import numpy as np
import pytest
import torch

from models.gnn import training
from models.gnn.cpu_backend import CpuBackend
from models.gnn.gpu_backend import GpuBackend
from models.gnn.scorer import load
from models.gnn.training import fit, fit_on_backend
from models.learning.settings import TrainingSettings
from tests.models.synthetic_data import NODE_COUNT, ignore_progress, make_dataset_from_edges, make_synthetic_edges

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")
PARAMETRIZE_METHODS = pytest.mark.parametrize("method", ["ugcn", "ugat", "dgcn", "dgat"])
PARAMETRIZE_RECIPES = pytest.mark.parametrize("recipe", ["tuned", "paper"])


@pytest.fixture(autouse=True)
def force_gpu(monkeypatch):
    monkeypatch.setattr(training, "should_use_gpu", lambda data, recipe: True)


@pytest.fixture(scope="module")
def data():
    return make_dataset_from_edges(
        make_synthetic_edges(300, directed=True), features=np.random.default_rng(0).normal(size=(NODE_COUNT, 5))
    )


@PARAMETRIZE_METHODS
@PARAMETRIZE_RECIPES
def test_gpu_fit_matches_cpu_without_dropout(data, method, recipe, monkeypatch):
    monkeypatch.setattr(GpuBackend, "keeps_batches_on_device", False)  # so that the negatives are the same
    settings = TrainingSettings(method=method, recipe=recipe, epochs=1, hidden_size=8, dropout=0, learning_rate=1e-3)
    torch.cuda.reset_peak_memory_stats()
    allocated_before = torch.cuda.memory_allocated()
    gpu_scorer = load(fit(data, settings, ignore_progress), data, settings)
    assert torch.cuda.max_memory_allocated() > allocated_before
    cpu_scorer = load(fit_on_backend(CpuBackend, data, settings, ignore_progress), data, settings)
    np.testing.assert_allclose(
        gpu_scorer.score_existence(data.edges), cpu_scorer.score_existence(data.edges), atol=5e-3
    )


@PARAMETRIZE_METHODS
@PARAMETRIZE_RECIPES
def test_gpu_fit_is_deterministic(data, method, recipe):
    settings = TrainingSettings(method=method, recipe=recipe, epochs=3, hidden_size=16)
    np.testing.assert_equal(fit(data, settings, ignore_progress), fit(data, settings, ignore_progress))


def test_fit_falls_back_to_cpu_when_out_of_memory(data, caplog, monkeypatch):
    monkeypatch.setattr(training, "run_test_kernel", lambda: None)
    settings = TrainingSettings(method="ugat", recipe="paper", epochs=1)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        learned = fit(data, settings, ignore_progress)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "The GPU ran out of memory" in caplog.text
    np.testing.assert_equal(learned, fit_on_backend(CpuBackend, data, settings, ignore_progress))
