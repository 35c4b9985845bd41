from dataclasses import replace

import numpy as np
import pytest
import torch

from models.core.hyperedges import Hyperedges
from models.gnn import tuned_examples
from models.gnn.cpu_backend import CpuBackend
from models.gnn.device_sampling import iterate_negative_nodes
from models.gnn.inputs import GraphView, PaperInputs, TunedInputs
from models.gnn.network import PaperNetwork
from models.gnn.paper_examples import PaperSampler
from models.gnn.recipe import DIRECTION, EXISTENCE, Recipe
from models.learning.settings import TrainingSettings
from tests.models.synthetic_data import (
    NODE_COUNT,
    ignore_progress,
    make_dataset_from_edges,
    make_synthetic_dataset,
    make_synthetic_edges,
)

CPU = torch.device("cpu")
ON_BOTH_SIDES = Hyperedges.from_sizes(np.array([4]), np.array([4, 4, 7, 50]), np.array([-1.0, 1, 1, -1]))


def create_recipe(**options):
    return Recipe.from_settings(TrainingSettings(**options))


@pytest.fixture
def create_tuned_sampler(monkeypatch):
    """Return a factory of samplers whose batches keep the dataset's node indices."""
    monkeypatch.setattr(GraphView, "extract_subgraph", lambda view, nodes: (view, np.arange(len(view.inputs))))

    def create_sampler(data, **options):
        recipe, rng = create_recipe(**options), np.random.default_rng(0)
        inputs = TunedInputs(data, recipe.directed, CPU, rng)
        return tuned_examples.TunedSampler(data, recipe, inputs, rng, ignore_progress)

    return create_sampler


def select_examples(batch, output, label):
    is_selected = (batch.labels[:, output] == label) & (batch.weights[:, output] > 0)
    return batch.members.edges.layout.select_rows(is_selected.numpy())


@pytest.mark.parametrize("target", ["hyperedges", "pairs"])
def test_tuned_positives_are_masked_and_disjoint_from_validation(create_tuned_sampler, target):
    links = np.random.default_rng(0).integers(NODE_COUNT // 2, size=(300, 2)) + np.array([0, NODE_COUNT // 2])
    data = make_dataset_from_edges(Hyperedges.from_rows(links), features=np.eye(NODE_COUNT, 5))
    sampler = create_tuned_sampler(data, method="ugcn", target=target)
    keys = []
    for batch in sampler.validation_batch, *sampler.batches:
        positives = select_examples(batch, EXISTENCE, 1)
        assert not batch.view.adjacency[positives.nodes[::2], positives.nodes[1::2]].any()
        assert (data.index.find_rows(select_examples(batch, EXISTENCE, 0).keys) < 0).all()
        keys.append(set(positives.keys))
    assert keys[0]
    assert not keys[0] & set.union(*keys[1:])


def test_tuned_direction_negatives_are_reversed_irreversible_reactions(create_tuned_sampler):
    data = make_dataset_from_edges(
        replace(make_synthetic_edges(200, directed=True), reversible=np.arange(200) % 2 == 0)
    )
    batch = create_tuned_sampler(data, method="dgcn").batches[0]
    positives, negatives = (select_examples(batch, DIRECTION, label) for label in (1, 0))
    assert len(positives) > 0
    assert data.irreversible[data.index.find_rows(positives.keys)].all()
    np.testing.assert_equal(negatives.to_arrays(), positives.swap_sides().to_arrays())


def test_paper_recipe_has_published_settings():
    recipe = create_recipe(method="ugat", recipe="paper")
    assert (recipe.hidden_size, recipe.heads, recipe.epochs, recipe.learning_rate) == (512, 4, 50, 1e-4)
    network = PaperNetwork(recipe, CpuBackend(np.random.default_rng(0)), 26, ["sets"])
    shapes = {name: tuple(value.shape) for name, value in network.named_parameters() if name.endswith("weight")}
    assert list(shapes.values()) == [(2048, 26), (512, 2048), (1, 512)]


def test_subgraph_preserves_embeddings():
    features = np.random.default_rng(0).random((4 * NODE_COUNT, 3)) * (np.arange(4 * NODE_COUNT) % 2)[:, None]
    data, rng = make_dataset_from_edges(make_synthetic_edges(40), 4 * NODE_COUNT, features), np.random.default_rng(0)
    view, nodes = PaperInputs(data, CPU, rng, ignore_progress).view, np.arange(0, 4 * NODE_COUNT, 7)
    network = PaperNetwork(create_recipe(method="ugat", recipe="paper", hidden_size=8), CpuBackend(rng), 3, []).eval()
    network.initialise_parameters(rng)
    subgraph, node_indices = view.extract_subgraph(nodes)
    assert len(subgraph.inputs) < len(view.inputs) / 2
    torch.testing.assert_close(network.embed_nodes(subgraph)[node_indices[nodes]], network.embed_nodes(view)[nodes])


def test_device_negatives_replace_larger_half_uniformly():
    data = make_dataset_from_edges(Hyperedges.concatenate([make_synthetic_dataset(directed=True).edges, ON_BOTH_SIDES]))
    edges, device = data.edges, torch.device("cuda" if torch.cuda.is_available() else "cpu")
    epochs = np.stack([nodes.cpu() for nodes in iterate_negative_nodes(edges, NODE_COUNT, 100, device, 0)])
    sizes, incidence = edges.to_undirected().sizes, edges.to_incidence_matrix(NODE_COUNT)
    for nodes in epochs:
        negatives = replace(edges, nodes=nodes)
        assert (negatives.to_undirected().sizes == sizes).all()
        assert ((negatives.to_incidence_matrix(NODE_COUNT) * incidence).sum(axis=1) == sizes // 2).all()
        assert (data.index.find_rows(negatives.keys) < 0).all()
    is_replaced = epochs != edges.nodes
    assert 0.3 < is_replaced.mean(axis=0).min() < is_replaced.mean(axis=0).max() < 0.85
    counts = np.bincount(epochs[is_replaced], minlength=NODE_COUNT)
    assert counts.min() > 0.75 * counts.mean()


@pytest.mark.parametrize("pooling", ["mean", "maxmin"])
def test_device_batch_has_same_layout_and_positives_as_host_batch(pooling):
    edges = Hyperedges.concatenate([make_synthetic_edges(40, directed=True), ON_BOTH_SIDES])
    data = make_dataset_from_edges(replace(edges, reversible=np.arange(41) % 3 == 0), features=np.eye(NODE_COUNT))
    rng = np.random.default_rng(0)
    recipe = create_recipe(method="dgcn", recipe="paper", pooling=pooling, epochs=1)
    sampler = PaperSampler(data, recipe, PaperInputs(data, CPU, rng, ignore_progress).view, rng)
    (host,), (device,) = map(sampler.iterate_batches, (False, True))
    for (expected, count), (actual, actual_count) in [
        (host.existence["sets"], device.existence["sets"]),
        (host.direction, device.direction),
    ]:
        assert (actual_count, len(actual.nodes), len(actual.layout)) == (
            count,
            len(expected.nodes),
            len(expected.layout),
        )
        positive_entries = slice(expected.layout.offsets[count])
        assert actual.nodes[positive_entries].tolist() == expected.nodes[positive_entries].tolist()
