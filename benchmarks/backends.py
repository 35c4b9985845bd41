"""Training time of the paper recipe against stock PyG on a CSR adjacency: `python -m benchmarks.backends DATA`."""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch

from benchmarks.baselines.pyg import PygBaselineNetwork
from benchmarks.datasets import read_hypergraph
from benchmarks.measurement import format_duration, measure_median_seconds, print_table
from models.gnn.cpu_backend import CpuBackend
from models.gnn.recipe import Recipe
from models.gnn.training import fit_on_backend
from models.learning.dataset import Dataset
from models.learning.settings import TrainingSettings

_FEATURE_COUNT = 26  # random features, so that the timing excludes DeepWalk


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--hypergraphs", nargs="+", default=["iJO1366", "iMM904", "cora-cocitation"])
    parser.add_argument("--epochs", type=int, help="instead of the recipe's 50")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse")  # torch warns that CSR tensors are in beta
    rows = []
    for name in arguments.hypergraphs:
        data = read_with_random_features(arguments.data, name)
        for method in ("ugcn", "ugat"):
            _time_backends(data, method, epochs=1)  # warm-up: compile the kernels and import the libraries
            pyg_seconds, hyperfill_seconds = _time_backends(data, method, arguments.epochs)
            rows.append(
                [
                    name,
                    method.upper(),
                    format_duration(pyg_seconds),
                    format_duration(hyperfill_seconds),
                    f"{pyg_seconds / hyperfill_seconds:.1f} times",
                ]
            )
    print_table(["Data", "Network", "Stock PyG", "hyperfill", "Speed-up"], rows)


def read_with_random_features(data_directory: Path, name: str) -> Dataset:
    data = Dataset.from_hypergraph(read_hypergraph(data_directory, name))
    features = np.random.default_rng(0).random((data.node_count, _FEATURE_COUNT), np.float32)
    return replace(data, nodes=replace(data.nodes, features=sp.csr_array(features)))


def build_pyg_network(
    network_class: type[PygBaselineNetwork], data: Dataset, settings: TrainingSettings
) -> PygBaselineNetwork:
    node_sets = data.edges.to_undirected()
    assert data.nodes.features is not None
    edges = [node_sets.nodes[node_sets.get_entry_slice(row)].tolist() for row in range(len(node_sets))]
    return network_class(Recipe.from_settings(settings), edges, torch.from_numpy(data.nodes.features.toarray()))


def _time_backends(data: Dataset, method: str, epochs: int | None) -> tuple[float, float]:
    """Return the training seconds of `(PyG, hyperfill)`. PyG's time excludes building its graph."""
    settings = TrainingSettings(method=method, recipe="paper", epochs=epochs)
    pyg_network = build_pyg_network(PygBaselineNetwork, data, settings)
    return measure_median_seconds(pyg_network.fit), measure_median_seconds(
        lambda: fit_on_backend(CpuBackend, data, settings, lambda fraction: None)
    )


if __name__ == "__main__":
    main()
