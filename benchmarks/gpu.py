"""Training time on a GPU against stock PyG and against the CPU: `python -m benchmarks.gpu DATA`."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import torch

from benchmarks.backends import build_pyg_network, read_with_random_features
from benchmarks.baselines.pyg import GpuPygBaselineNetwork
from benchmarks.measurement import print_table
from models.gnn.cpu_backend import CpuBackend
from models.gnn.recipe import Recipe
from models.gnn.training import create_gpu_backend, fit_on_backend, should_use_gpu
from models.learning.dataset import Dataset
from models.learning.settings import TrainingSettings

_COLUMNS = ["Data", "Network", "Stock PyG s", "GB", "Paper recipe s", "GB", "Speed-up", "Tuned: GPU s", "CPU s", "Uses"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--hypergraphs", nargs="+", default=["iJO1366", "Recon3D", "dblp"])
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse")  # torch warns that CSR tensors are in beta
    print(torch.cuda.get_device_name())
    rows = []
    for name in arguments.hypergraphs:
        data = read_with_random_features(arguments.data, name)
        rows += [[name, method.upper(), *_compare_times(data, method)] for method in ("ugcn", "ugat")]
    print_table(_COLUMNS, rows)


def _compare_times(data: Dataset, method: str) -> list[str]:
    """PyG's time excludes building its graph and its network. hyperfill's includes both."""
    paper, tuned = TrainingSettings(method=method, recipe="paper"), TrainingSettings(method=method)
    pyg_seconds, pyg_gigabytes = _measure_fit(lambda: build_pyg_network(GpuPygBaselineNetwork, data, paper).train().fit)
    (seconds, gigabytes), (gpu_seconds, _), (cpu_seconds, _) = (
        _measure_fit(partial(partial, fit_on_backend, backend, data, settings, lambda fraction: None))
        for backend, settings in ((create_gpu_backend, paper), (create_gpu_backend, tuned), (CpuBackend, tuned))
    )
    values = pyg_seconds, pyg_gigabytes, seconds, gigabytes, pyg_seconds / seconds, gpu_seconds, cpu_seconds
    return [
        *(f"{value:.2f}" for value in values),
        "GPU" if should_use_gpu(data, Recipe.from_settings(tuned)) else "CPU",
    ]


def _measure_fit(prepare_fit: Callable[[], Callable[[], object]]) -> tuple[float, float]:
    """Return the median seconds of three runs after a warm-up, and the peak gigabytes allocated on the GPU."""
    durations = []
    torch.cuda.reset_peak_memory_stats()
    for _ in range(4):
        fit = prepare_fit()
        torch.cuda.synchronize()
        start = perf_counter()
        fit()
        torch.cuda.synchronize()
        durations.append(perf_counter() - start)
    return median(durations[1:]), torch.cuda.max_memory_allocated() / 1e9


if __name__ == "__main__":
    main()
