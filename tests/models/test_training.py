from dataclasses import replace

import numpy as np
import pytest

from models import model as model_file
from models import training
from models.core.errors import HyperfillError, UntrainableError
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes
from models.learning.dataset import Dataset
from models.learning.holdout import hold_out_edges
from models.learning.settings import TrainingSettings
from models.model import Model
from models.predictor import load_predictor
from models.training import run_validation, train_model
from tests.models.synthetic_data import NODE_COUNT, ignore_progress, make_synthetic_edges
from tests.models.synthetic_metabolism import make_metabolic_hypergraph


def build_plain_hypergraph(edges, node_count=NODE_COUNT):
    return Hypergraph.from_edges(Nodes.from_ids([str(node) for node in range(node_count)]), edges)


def are_arrays_equal(actual, expected):
    return actual.keys() == expected.keys() and all(np.array_equal(actual[name], expected[name]) for name in actual)


@pytest.mark.parametrize(
    "settings",
    [{}, {"method": "dgcn"}, {"method": "ugat"}, {"method": "dgat", "recipe": "paper", "hidden_size": 8}],
    ids=str,
)
def test_validation_fit_ignores_held_out_hyperedges(settings):
    """Replacing the held-out hyperedges leaves the learned arrays unchanged. Replacing as many others changes them."""
    settings, data = TrainingSettings(epochs=2, **settings), Dataset.from_hypergraph(make_metabolic_hypergraph(150))
    data = replace(data, observed=data.edges)
    held_out = hold_out_edges(data, np.random.default_rng([settings.seed, 1]))[1]
    training_rows = np.setdiff1d(np.arange(len(data.edges)), held_out)[: len(held_out)]

    def fit_with_replaced_rows(rows):
        edges, changed = data.edges, np.isin(data.edges.entry_rows, rows)
        changed[edges.offsets[:-1]] = False
        nodes = np.where(changed, (edges.nodes + 36) % NODE_COUNT, edges.nodes).astype(np.int32)
        altered = replace(data, observed=replace(edges, nodes=nodes).to_sorted())
        assert len(altered.edges) == len(edges)
        return run_validation(altered, settings, ignore_progress)[0]

    original_arrays = fit_with_replaced_rows([])
    assert are_arrays_equal(fit_with_replaced_rows(held_out), original_arrays)
    assert not are_arrays_equal(fit_with_replaced_rows(training_rows), original_arrays)


def test_hold_out_removes_repeats_and_reversals():
    edges = make_synthetic_edges(100, directed=True)
    data = Dataset.from_hypergraph(
        build_plain_hypergraph(Hyperedges.concatenate([edges, edges.swap_sides(), edges.to_undirected()]))
    )
    remaining, rows = hold_out_edges(data, np.random.default_rng(0))
    assert len(rows) >= 15
    assert not np.isin(remaining.observed.keys, data.edges.keys[rows]).any()


def test_hold_out_selects_latest_hyperedges_when_dated():
    data = Dataset.from_hypergraph(make_metabolic_hypergraph(dated=True))
    remaining, rows = hold_out_edges(data, np.random.default_rng(0))
    assert remaining.times.max() < data.first_times[rows].min()
    assert train_model(make_metabolic_hypergraph(dated=True), TrainingSettings()).evaluation.split == "latest"


def test_auto_learns_synthetic_pattern_and_is_calibrated():
    evaluation = train_model(
        build_plain_hypergraph(make_synthetic_edges(600, directed=True)), TrainingSettings()
    ).evaluation
    assert evaluation.auc.value > 0.98 > 0.6 > evaluation.baselines["counting degrees"]
    assert evaluation.better_than_counting
    assert evaluation.calibration.error < 0.05
    assert evaluation.direction.accuracy.value > 0.97
    assert evaluation.direction.sides_accuracy.value > 0.9


def test_evaluation_reports_no_gain_on_random_data():
    rng = np.random.default_rng(0)
    noise = Hyperedges.from_sets([rng.choice(NODE_COUNT, 3, replace=False) for _ in range(300)])
    evaluation = train_model(build_plain_hypergraph(noise), TrainingSettings()).evaluation
    assert not evaluation.better_than_counting
    assert "not clearly better than counting" in evaluation.summary


def test_training_is_determined_by_seed_for_any_thread_count(monkeypatch):
    first = train_model(make_metabolic_hypergraph(100), TrainingSettings(seed=3)).to_bytes()
    assert not are_arrays_equal(
        train_model(make_metabolic_hypergraph(100), TrainingSettings(seed=4)).learned, Model.from_bytes(first).learned
    )
    monkeypatch.setattr("models.core.threads.get_thread_count", lambda: 1)
    assert train_model(make_metabolic_hypergraph(100), TrainingSettings(seed=3)).to_bytes() == first


def test_model_round_trips_and_rejects_newer_format(monkeypatch):
    hypergraph = make_metabolic_hypergraph(100)
    model = train_model(hypergraph, TrainingSettings(), make_metabolic_hypergraph(100, seed=5))
    stored = load_predictor(Model.from_bytes(model.to_bytes()), Hypergraph.from_bytes(hypergraph.to_bytes()))
    assert stored.suggest_edges(explain=True) == load_predictor(model, hypergraph).suggest_edges(explain=True)
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", model_file.FORMAT_VERSION + 1)
        blob = model.to_bytes()
    with pytest.raises(HyperfillError, match=f"format {model_file.FORMAT_VERSION + 1}"):
        Model.from_bytes(blob)


@pytest.mark.parametrize("count", [training.MIN_HYPEREDGES, 30])
def test_train_accepts_tiny_hypergraph(count):
    evaluation = train_model(
        build_plain_hypergraph(make_synthetic_edges(count, directed=True)), TrainingSettings()
    ).evaluation
    assert "rough" in evaluation.summary


def test_train_accepts_oversized_hyperedge_and_hub():
    edges = Hyperedges.from_sets([list(range(5000)), *([0, node, node + 1] for node in range(1, 600))])
    hypergraph = build_plain_hypergraph(edges, 5000)
    predictor = load_predictor(train_model(hypergraph, TrainingSettings(epochs=1)), hypergraph)
    [result] = predictor.score_candidates([hypergraph.nodes.ids])
    assert result["known"]
    assert 0 <= result["score"] <= 1


@pytest.mark.parametrize(
    ("count", "settings", "expected_message"),
    [(9, {}, "too small"), (50, {"method": "dgcn"}, "is undirected")],
)
def test_train_errors_name_the_cause(count, settings, expected_message):
    with pytest.raises(UntrainableError, match=expected_message):
        train_model(build_plain_hypergraph(make_synthetic_edges(count)), TrainingSettings(**settings))
