"""DGCN's AUC under four readings of the paper's graph: `python -m benchmarks.comparisons.graph_readings DATA`.

The paper does not say which hyperedges form the adjacency matrix. All but the first reading use test hyperedges.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import torch
from sklearn.preprocessing import maxabs_scale

from benchmarks.comparisons.trials import TRAINING_FRACTION, read_dataset
from benchmarks.measurement import print_table
from models.core.arrays import Floats
from models.core.hyperedges import Hyperedges
from models.gnn.backend import EdgeTensors
from models.gnn.cpu_backend import CpuBackend
from models.gnn.inputs import GraphView
from models.gnn.network import PaperNetwork
from models.gnn.paper_examples import PaperBatch, RankedExamples
from models.gnn.paper_training import compute_batch_loss
from models.gnn.pooling import prepare_for_pooling, split_tails_and_heads
from models.gnn.recipe import Recipe
from models.learning.clique_expansion import build_clique_expansion
from models.learning.dataset import Dataset
from models.learning.deepwalk import train_deepwalk
from models.learning.metrics import compute_placements
from models.learning.negative_sampling import sample_negatives
from models.learning.settings import TrainingSettings

Reading = Literal["training hyperedges", "all hyperedges", "a clique per candidate", "one graph per label"]
_POOLINGS: tuple[Literal["mean", "maxmin"], ...] = ("mean", "maxmin")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = read_dataset(parser.parse_args().data, "iJO1366", "directed")
    rows = [[reading, *(f"{auc:.3f}" for auc in measure_aucs(data, reading))] for reading in get_args(Reading)]
    print_table(["Graph", *_POOLINGS], rows)


def measure_aucs(data: Dataset, reading: Reading) -> list[float]:
    """Return the test AUC for each pooling, with fixed negatives, and DeepWalk on the graph as input."""
    rng, node_count = np.random.default_rng(0), data.node_count
    is_training = rng.random(len(data.edges)) < TRAINING_FRACTION
    positives = [data.edges.select_rows(rows) for rows in (is_training, ~is_training)]
    negatives = [sample_negatives(edges, "half", data, rng)[0] for edges in positives]
    linked = data.edges if reading == "all hyperedges" else positives[0]
    if reading == "one graph per label":  # the negatives link a second copy of the nodes
        negatives = [replace(edges, nodes=edges.nodes + node_count) for edges in negatives]
        linked, node_count = Hyperedges.concatenate([data.edges, *negatives]), 2 * node_count
    inputs = maxabs_scale(train_deepwalk(build_clique_expansion(linked, node_count), rng, lambda fraction: None))
    aucs = []
    for pooling in _POOLINGS:
        recipe = Recipe.from_settings(TrainingSettings(method="dgcn", recipe="paper", pooling=pooling))
        training, test = (
            _build_batch(*pair, linked, inputs, recipe, reading) for pair in zip(positives, negatives, strict=True)
        )
        aucs.append(_train_and_test(recipe, training, test, rng))
    return aucs


def _train_and_test(recipe: Recipe, training: PaperBatch, test: PaperBatch, rng: np.random.Generator) -> float:
    network = PaperNetwork(recipe, CpuBackend(rng), training.view.inputs.shape[1], ["sets"])
    network.initialise_parameters(rng)
    optimiser = torch.optim.Adam(network.parameters(), recipe.learning_rate)
    for _ in range(recipe.epochs):
        optimiser.zero_grad()
        torch.autograd.backward(compute_batch_loss(network, training))
        optimiser.step()
    edges, positive_count = test.existence["sets"]
    with torch.no_grad():
        logits = network.compute_existence_logits(network.eval().embed_nodes(test.view), edges, "sets").numpy()
    return float(compute_placements(logits[:positive_count], logits[positive_count:]).mean())


def _build_batch(
    positives: Hyperedges, negatives: Hyperedges, linked: Hyperedges, inputs: Floats, recipe: Recipe, reading: Reading
) -> PaperBatch:
    candidates = Hyperedges.concatenate([positives, negatives])
    if reading == "a clique per candidate":
        inputs = inputs[candidates.nodes]
        linked = candidates = replace(candidates, nodes=np.arange(len(inputs), dtype=np.int32))
    view = GraphView(build_clique_expansion(linked, len(inputs)), inputs, CpuBackend.device)
    existence, direction = (
        RankedExamples(EdgeTensors(edges, view.device), len(positives))
        for edges in (
            prepare_for_pooling(candidates, recipe.uses_sides),
            Hyperedges.concatenate(split_tails_and_heads(candidates)),
        )
    )
    return PaperBatch(view, {"sets": existence}, direction)


if __name__ == "__main__":
    main()
