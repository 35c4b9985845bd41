import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from models.core.arrays import pack_arrays, select_by_prefix, unpack_arrays
from models.core.hyperedges import Hyperedges
from models.core.nodes import Nodes
from models.features.roles import RoleFeatures
from models.features.table import FeatureExtractor
from models.gnn.backend import EdgeTensors
from models.gnn.cpu_backend import CpuBackend
from models.gnn.inputs import PaperInputs, TunedInputs
from models.gnn.integrity import check_network_arrays
from models.gnn.network import PaperNetwork, TunedNetwork
from models.gnn.pooling import prepare_for_pooling, split_tails_and_heads
from models.gnn.recipe import EXISTENCE, Recipe
from models.gnn.scorer import load
from models.gnn.training import fit
from models.gnn.tuned_examples import TunedSampler
from models.learning.dataset_extension import extend_dataset
from models.learning.settings import TrainingSettings
from tests.models.synthetic_data import NODE_COUNT, ignore_progress, make_dataset_from_edges, make_synthetic_edges

CPU = torch.device("cpu")
REACTIONS = make_synthetic_edges(70, seed=5, directed=True)
ONE_SIDED = Hyperedges.from_sizes(np.array([2]), np.array([3, 9]), np.array([-1.0, -1.0]))
ISOLATED_NODE = NODE_COUNT
PARAMETRIZE_RECIPES = pytest.mark.parametrize("recipe", ["tuned", "paper"])


@cache
def make_dataset(feature_count=5):
    features = np.random.default_rng(0).normal(size=(NODE_COUNT + 1, feature_count))
    return make_dataset_from_edges(make_synthetic_edges(60, directed=True), NODE_COUNT + 1, features)


@cache
def train_model(method, recipe, feature_count=5):
    """Return the arguments of `load`."""
    data, settings = (
        make_dataset(feature_count),
        TrainingSettings(method=method, recipe=recipe, epochs=1, hidden_size=9),
    )
    return unpack_arrays(pack_arrays(fit(data, settings, ignore_progress), {}))[0], data, settings


def randomise_parameters(network):
    for parameter in network.eval().requires_grad_(False).parameters():
        parameter.normal_(0, 0.1)
    return network


@pytest.mark.parametrize("pooling", ["mean", "maxmin"])
def test_pooled_scorer_matches_network_logits(pooling):
    settings = TrainingSettings(method="dgcn", recipe="paper", pooling=pooling, hidden_size=71)
    data, recipe, rng = make_dataset(), Recipe.from_settings(settings), np.random.default_rng(0)
    view = PaperInputs(data, CPU, rng, ignore_progress).view
    network = randomise_parameters(PaperNetwork(recipe, CpuBackend(rng), 5, ["sets", "pool"]))
    scorer, vectors = load(network.export_arrays(view, {}), data, settings), network.embed_nodes(view)
    forward_logits, reverse_logits = (
        network.compute_direction_logits(
            vectors, EdgeTensors(Hyperedges.concatenate(split_tails_and_heads(edges)), CPU)
        )
        for edges in (REACTIONS, REACTIONS.swap_sides())
    )
    reactions, sets = (EdgeTensors(prepare_for_pooling(REACTIONS, sides), CPU) for sides in (recipe.uses_sides, False))
    for actual, expected in (
        (scorer.score_existence(REACTIONS), network.compute_existence_logits(vectors, reactions, "sets")),
        (scorer.score_existence(REACTIONS, "pool"), network.compute_existence_logits(vectors, sets, "pool")),
        (scorer.score_orientation(REACTIONS), forward_logits - reverse_logits),
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(("method", "pooling"), [("ugcn", "mean"), ("dgat", "maxmin")])
def test_member_scorer_matches_network_logits(method, pooling, monkeypatch):
    settings = TrainingSettings(method=method, pooling=pooling, hidden_size=71)
    data, recipe, rng = make_dataset(), Recipe.from_settings(settings), np.random.default_rng(0)
    inputs = TunedInputs(data, recipe.directed, CPU, rng)
    subsets, build_view = [], inputs.build_view
    monkeypatch.setattr(inputs, "build_view", lambda subset: subsets.append(subset) or build_view(subset))
    sampler = TunedSampler(data, recipe, inputs, rng, ignore_progress)
    arrays, (view, members, *_) = sampler.standardise_features(), sampler.validation_batch
    assert len(view.inputs) == data.node_count
    network = randomise_parameters(TunedNetwork(recipe, CpuBackend(rng), view.inputs.shape[1], len(arrays["centre"])))
    scorer = load(network.export_arrays(view, {}) | arrays, subsets[0], settings)
    expected = network(view, members)[0][:, EXISTENCE]
    np.testing.assert_allclose(scorer.score_existence(members.edges.layout), expected, atol=1e-5)


@PARAMETRIZE_RECIPES
def test_scores_are_bitwise_independent_of_batch(recipe):
    scorer = load(*train_model("dgat", recipe))
    mixed = Hyperedges.concatenate([REACTIONS, ONE_SIDED, REACTIONS.to_undirected()])
    for score_function, edges in ((scorer.score_existence, mixed), (scorer.score_orientation, REACTIONS)):
        assert score_function(edges).tolist() == [
            score_function(edges.select_rows(np.array([row])))[0] for row in range(len(edges))
        ]
        assert len(score_function(edges.select_rows(np.arange(0)))) == 0


@PARAMETRIZE_RECIPES
def test_orientation_is_negated_by_flipping(recipe):
    scorer = load(*train_model("dgat", recipe))
    assert scorer.score_orientation(REACTIONS).tolist() == (-scorer.score_orientation(REACTIONS.swap_sides())).tolist()


@PARAMETRIZE_RECIPES
@pytest.mark.parametrize(("method", "edges"), [("ugcn", REACTIONS), ("dgat", ONE_SIDED)])
def test_scorer_ignores_unusable_sides(method, edges, recipe):
    scorer = load(*train_model(method, recipe))
    assert scorer.score_existence(edges).tolist() == scorer.score_existence(edges.to_undirected()).tolist()


@PARAMETRIZE_RECIPES
@pytest.mark.parametrize(("method", "feature_count"), [("dgat", 5), ("dgcn", 70)])
def test_added_node_scores_like_isolated_node_with_same_features(method, feature_count, recipe):
    learned, data, settings = train_model(method, recipe, feature_count)
    features = sp.csr_array(data.nodes.features[[ISOLATED_NODE, 0]])
    scorer = load(learned, data, settings)
    extended = scorer.extend_nodes(extend_dataset(data, replace(Nodes.from_ids(["same", "other"]), features=features)))
    vectors = extended.get_embeddings()
    np.testing.assert_allclose(vectors[-2], vectors[ISOLATED_NODE], atol=1e-4)
    members = np.array([[1, 7, node] for node in (ISOLATED_NODE, data.node_count, data.node_count + 1)])
    reactions = replace(Hyperedges.from_rows(members), coefficients=np.tile([-1.0, 1, -1], 3))
    for isolated, same, other in extended.score_existence(reactions), extended.score_orientation(reactions):
        assert abs(same - isolated) <= 0.1 * abs(other - isolated) + 1e-6
    assert len(scorer.get_embeddings()) == data.node_count


@PARAMETRIZE_RECIPES
def test_explanation_lists_closest_hyperedge(recipe):
    learned, data, settings = train_model("dgat", recipe)
    row = int(data.edges.sizes.argmax())
    candidate = Hyperedges.from_sets([[*data.edges.nodes[data.edges.get_entry_slice(row)], ISOLATED_NODE]])
    [explanation] = load(learned, data, settings).explain_scores(candidate, "fakes")
    assert explanation.closest[0] == (row, pytest.approx(4 / 5))
    assert (explanation.contributions is not None) == (recipe == "tuned")


def test_contribution_is_the_change_without_that_feature_group():
    learned, data, settings = train_model("dgat", "tuned")
    scale = learned["scale"].copy()
    scale[slice(*learned["evidence.roles.columns"])] = 0
    scorer, ablated = load(learned, data, settings), load(learned | {"scale": scale}, data, settings)
    for task, name in ("fakes", "score_existence"), ("direction", "score_orientation"):
        effects = [
            next(item["effect"] for item in explanation.contributions if item["kind"] == RoleFeatures.name)
            for explanation in scorer.explain_scores(REACTIONS, task)
        ]
        np.testing.assert_allclose(
            effects, getattr(scorer, name)(REACTIONS) - getattr(ablated, name)(REACTIONS), atol=1e-3
        )


@pytest.mark.parametrize("model", [("dgat", "tuned"), ("dgat", "paper"), ("dgcn", "tuned", 70)])
def test_integrity_check_rejects_every_truncated_array(model):
    learned, data, settings = train_model(*model)
    width = FeatureExtractor(data, select_by_prefix("evidence", learned)).width
    check_network_arrays(learned, data, settings, width)
    for name in learned.keys() - {"losses"}:
        if not name.startswith("evidence."):
            with pytest.raises((ValueError, KeyError)):
                check_network_arrays(learned | {name: learned[name][1:]}, data, settings, width)


def test_scorers_import_no_training_library():
    program = """
import sys
import models.hne.scorer, models.gnn.scorer
models.hne.scorer.warm_up(), models.gnn.scorer.warm_up()
print(sorted({"torch", "torch_geometric", "gensim", "sklearn"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
