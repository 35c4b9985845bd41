"""Train UGCN, UGAT, DGCN and DGAT, on the GPU where that is faster."""

import gc
import logging
from collections.abc import Callable

import numpy as np
import torch
from torch.cuda import is_available as has_gpu

from models.core.arrays import Arrays
from models.core.errors import UntrainableError
from models.core.threads import ProgressCallback, scale_progress
from models.gnn.backend import GnnBackend
from models.gnn.cpu_backend import CpuBackend
from models.gnn.paper_training import fit_paper
from models.gnn.recipe import Recipe
from models.gnn.tuned_training import fit_tuned
from models.learning.clique_expansion import MAX_NEIGHBOURS
from models.learning.dataset import Dataset
from models.learning.settings import TrainingSettings

_MIN_GPU_WORK = 1e8  # multiply-adds per forward pass, below which launching GPU kernels costs more than it saves
_OUT_OF_MEMORY_MARKERS = "out of memory", "ALLOC_FAILED"  # in errors from torch and CUDA, and from cuBLAS

log = logging.getLogger(__name__)


def fit(data: Dataset, settings: TrainingSettings, progress: ProgressCallback) -> Arrays:
    """Train on the GPU if the network is large enough, and fall back to the CPU if the GPU runs out of memory.

    Free GPU memory is not checked in advance: torch caches the memory of earlier fits and reports it as in use.
    """
    if not should_use_gpu(data, Recipe.from_settings(settings)) or not has_usable_gpu():
        return fit_on_backend(CpuBackend, data, settings, progress)
    last_fraction = 0.0

    def record_progress(fraction: float) -> None:
        nonlocal last_fraction
        last_fraction = fraction
        progress(fraction)

    try:
        return fit_on_backend(create_gpu_backend, data, settings, record_progress)
    except RuntimeError as error:
        if not any(marker in str(error) for marker in _OUT_OF_MEMORY_MARKERS):
            raise
        log.warning("The GPU ran out of memory, so %s starts again on the CPU: %s", settings.method, str(error))
    finally:
        gc.collect()
        torch.cuda.empty_cache()  # other workers may share the GPU
    return fit_on_backend(CpuBackend, data, settings, scale_progress(progress, last_fraction, 1))


def fit_on_backend(
    make_backend: Callable[[np.random.Generator], GnnBackend],
    data: Dataset,
    settings: TrainingSettings,
    progress: ProgressCallback,
) -> Arrays:
    """Train on the backend that `make_backend` creates, and return the scorer's arrays."""
    recipe, rng = Recipe.from_settings(settings), np.random.default_rng(settings.seed)
    learned = (fit_tuned if recipe.tuned else fit_paper)(data, recipe, make_backend(rng.spawn(1)[0]), rng, progress)
    if learned is None:
        raise UntrainableError(
            "No negative examples can be sampled: nearly every similar set or pair is already stored. "
            "A network needs a sparser hypergraph."
        )
    return learned


def should_use_gpu(data: Dataset, recipe: Recipe) -> bool:
    """Estimate the multiply-adds of the graph layers' forward pass, and return whether a GPU would be faster."""
    sizes = data.edges.sizes
    link_count = min(int(sizes @ sizes.clip(max=MAX_NEIGHBOURS)), data.own_node_count**2)
    width = recipe.hidden_size * (1 if recipe.tuned else recipe.heads)
    return recipe.hidden_size * (2 * link_count * recipe.heads + data.own_node_count * width) >= _MIN_GPU_WORK


def has_usable_gpu() -> bool:
    """Return whether a GPU runs a test kernel. torch also lists cards for which its build has no kernels."""
    if not has_gpu():
        return False
    try:
        run_test_kernel()
    except RuntimeError as error:
        log.warning("The GPU failed a test kernel, so training uses the CPU: %s", str(error))
        return False
    return True


def run_test_kernel() -> None:
    matrix = torch.ones(2, 2, device="cuda")
    (matrix @ matrix).sum().item()


def create_gpu_backend(rng: np.random.Generator) -> GnnBackend:
    from models.gnn.gpu_backend import GpuBackend  # PyG takes seconds to import

    return GpuBackend(torch.device("cuda"), int(rng.integers(2**31)))
