"""Device selection, with the GPU's backend on the CPU as a fake GPU."""

import numpy as np
import pytest
import torch

from models.gnn import training
from models.gnn.cpu_backend import CpuBackend
from models.gnn.gpu_backend import GpuBackend
from models.gnn.recipe import Recipe
from models.learning.settings import TrainingSettings
from models.training import train_model
from tests.models.synthetic_data import ignore_progress, make_synthetic_dataset
from tests.models.synthetic_metabolism import make_metabolic_hypergraph

SETTINGS = TrainingSettings(method="ugcn", epochs=1, hidden_size=8)


class FakeGpu(GpuBackend):
    def __init__(self):
        super().__init__(torch.device("cpu"), 0)
        self.fit_count = self.step_count = self.release_count = 0
        self.error = None

    def create_backend(self, rng):
        self.fit_count += 1
        return self

    def release_memory(self):
        self.release_count += 1

    def pool_edges(self, vectors, edges, use_mean):
        self.step_count += 1
        if self.error and self.step_count == 5:
            raise self.error
        return super().pool_edges(vectors, edges, use_mean)


@pytest.fixture
def gpu(monkeypatch):
    """A fake GPU that, like torch, reports no free memory after its first use."""
    fake = FakeGpu()
    monkeypatch.setattr(training, "has_gpu", lambda: True)
    monkeypatch.setattr(training, "run_test_kernel", lambda: None)
    monkeypatch.setattr(training, "should_use_gpu", lambda data, recipe: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (0 if fake.fit_count else 2**34, 2**34))
    monkeypatch.setattr(torch.cuda, "empty_cache", fake.release_memory)
    monkeypatch.setattr(training, "create_gpu_backend", fake.create_backend)
    return fake


def test_final_fit_uses_gpu_after_validation(gpu):
    train_model(make_metabolic_hypergraph(), SETTINGS)
    assert (gpu.fit_count, gpu.release_count) == (2, 2)


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")],
)
def test_fit_warns_and_falls_back_to_cpu_when_out_of_memory(gpu, error, caplog):
    gpu.error, fractions = error, []
    arrays = training.fit(make_synthetic_dataset(), SETTINGS, fractions.append)
    np.testing.assert_equal(
        arrays, training.fit_on_backend(CpuBackend, make_synthetic_dataset(), SETTINGS, ignore_progress)
    )
    assert "The GPU ran out of memory, so ugcn starts again on the CPU" in caplog.text
    assert fractions == sorted(fractions)
    assert gpu.release_count == 1


def test_fit_uses_cpu_when_gpu_is_unsupported(gpu, monkeypatch, caplog):
    def raise_missing_kernel():
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(training, "run_test_kernel", raise_missing_kernel)
    assert training.fit(make_synthetic_dataset(), SETTINGS, ignore_progress)
    assert gpu.fit_count == 0
    assert "no kernel image" in caplog.text


def test_gpu_is_chosen_only_for_large_networks():
    data = make_synthetic_dataset()
    small, large = (Recipe.from_settings(TrainingSettings(method="ugat", hidden_size=size)) for size in (64, 8192))
    assert (training.should_use_gpu(data, small), training.should_use_gpu(data, large)) == (False, True)


def test_fit_propagates_other_gpu_errors(gpu):
    gpu.error = RuntimeError("CUDA error: an illegal memory access was encountered")
    with pytest.raises(RuntimeError, match="illegal"):
        training.fit(make_synthetic_dataset(), SETTINGS, ignore_progress)
    assert gpu.release_count == 1
