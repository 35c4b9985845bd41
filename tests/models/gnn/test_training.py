from dataclasses import replace

import numpy as np
import pytest
import torch

from models.core.errors import UntrainableError
from models.core.hyperedges import Hyperedges
from models.gnn.cpu_backend import CpuBackend
from models.gnn.gpu_backend import GpuBackend
from models.gnn.paper_training import compute_ranking_loss
from models.gnn.scorer import load
from models.gnn.training import fit, fit_on_backend
from models.gnn.tuned_training import MAX_EPOCHS_WITHOUT_IMPROVEMENT
from models.learning.loss_history import read_loss_history
from models.learning.pairs import split_pairs
from models.learning.settings import TrainingSettings
from tests.models.synthetic_data import (
    GROUP_SIZE,
    NODE_COUNT,
    compute_scorer_auc,
    ignore_progress,
    make_dataset_from_edges,
    make_synthetic_dataset,
    make_synthetic_edges,
    sample_unseen_examples,
)

FAST_SETTINGS = {
    "tuned": {"epochs": 6, "hidden_size": 16},
    "paper": {"hidden_size": 32, "learning_rate": 0.01, "dropout": 0.1},
}


def create_host_sampling_gpu_backend(rng):
    """Return the GPU's backend on the CPU, with the same negatives as `CpuBackend`."""
    backend = GpuBackend(torch.device("cpu"), 0)
    backend.keeps_batches_on_device = False
    return backend


def train_scorer(data, recipe="tuned", **options):
    settings = TrainingSettings(recipe=recipe, **FAST_SETTINGS[recipe] | options)
    return load(fit(data, settings, ignore_progress), data, settings)


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
@pytest.mark.parametrize("method", ["ugcn", "ugat"])
def test_gnn_ranks_unseen_hyperedges_above_negatives(method, recipe):
    data = make_synthetic_dataset()
    assert compute_scorer_auc(train_scorer(data, recipe, method=method), *sample_unseen_examples(data)) > 0.9


@pytest.mark.parametrize("method", ["dgcn", "dgat"])
def test_directed_gnn_predicts_existence_direction_and_sides(method):
    data = make_synthetic_dataset(directed=True)
    scorer, (positives, negatives) = train_scorer(data, method=method), sample_unseen_examples(data, directed=True)
    assert compute_scorer_auc(scorer, positives, negatives) > 0.9
    assert compute_scorer_auc(scorer, positives.to_undirected(), negatives.to_undirected()) > 0.9
    assert (scorer.score_orientation(positives) > 0).mean() > 0.9
    assert compute_scorer_auc(scorer, positives, positives.swap_sides()) > 0.9
    full = positives.select_rows(positives.sizes == 4)
    mixed = replace(full, coefficients=np.tile([-1.0, 1, -1, 1], len(full)))
    assert (scorer.score_arrangement(full) > scorer.score_arrangement(mixed)).mean() > 0.9


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_gnn_separates_hyperedges_from_pool(recipe):
    edges, others = make_synthetic_edges(400), make_synthetic_edges(300, seed=3)
    low, others_low = (edge_set.nodes[edge_set.offsets[:-1]] < NODE_COUNT // 2 for edge_set in (edges, others))
    data = replace(
        make_dataset_from_edges(edges.select_rows(low | (np.arange(400) % 8 == 0))),
        pool=others.select_rows(~others_low),
    )
    scorer = train_scorer(data, recipe, method="ugcn")
    assert compute_scorer_auc(scorer, others.select_rows(others_low), data.pool, "pool") > 0.85
    assert (scorer.score_existence(others, "pool") != scorer.score_existence(others)).all()


def test_fit_ignores_direction_of_pool_entries():
    pool, settings = make_synthetic_edges(50, seed=3, directed=True), TrainingSettings(method="dgcn", epochs=1)
    data = make_synthetic_dataset(directed=True)
    first, second = (
        fit(replace(data, pool=pool_variant), settings, ignore_progress) for pool_variant in (pool, pool.swap_sides())
    )
    np.testing.assert_equal(first, second)


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_gnn_predicts_held_out_pairs(recipe):
    training, positive_pairs, negative_pairs = split_pairs(make_synthetic_dataset(200), 0.3, np.random.default_rng(0))
    assert (
        compute_scorer_auc(
            train_scorer(training, recipe, method="ugcn", target="pairs"), positive_pairs, negative_pairs
        )
        > 0.85
    )


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_fit_is_determined_by_seed(recipe):
    data = make_synthetic_dataset(60, directed=True, features=True)
    options = {"method": "dgat", "recipe": recipe, "epochs": 1, "hidden_size": 8}
    first, repeated, other = (fit(data, TrainingSettings(seed=seed, **options), ignore_progress) for seed in (1, 1, 2))
    np.testing.assert_equal(first, repeated)
    assert (first["vectors"] != other["vectors"]).any()


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
@pytest.mark.parametrize("method", ["dgcn", "dgat"])
def test_gpu_backend_trains_same_model_as_cpu_backend(method, recipe):
    features = np.random.default_rng(0).normal(size=(NODE_COUNT, 5))
    data = make_dataset_from_edges(make_synthetic_edges(300, directed=True), features=features)
    settings = TrainingSettings(method=method, recipe=recipe, epochs=1, hidden_size=8, dropout=0, learning_rate=1e-3)
    backends = CpuBackend, create_host_sampling_gpu_backend
    cpu_scorer, gpu_scorer = (
        load(fit_on_backend(backend, data, settings, ignore_progress), data, settings) for backend in backends
    )
    np.testing.assert_allclose(
        cpu_scorer.score_existence(data.edges), gpu_scorer.score_existence(data.edges), atol=5e-3
    )
    np.testing.assert_allclose(
        cpu_scorer.score_orientation(data.edges), gpu_scorer.score_orientation(data.edges), atol=5e-3
    )


def test_sparse_layers_train_same_model_as_dense_layers():
    data = make_dataset_from_edges(
        make_synthetic_edges(300), features=np.random.default_rng(0).normal(size=(NODE_COUNT, 5))
    )
    settings = TrainingSettings(method="ugcn", recipe="paper", epochs=5, hidden_size=256, dropout=0, learning_rate=1e-3)
    cpu_arrays = fit_on_backend(CpuBackend, data, settings, ignore_progress)
    gpu_arrays = fit_on_backend(create_host_sampling_gpu_backend, data, settings, ignore_progress)
    np.testing.assert_allclose(
        *(load(arrays, data, settings).score_existence(data.edges) for arrays in (cpu_arrays, gpu_arrays)), atol=1e-3
    )


def test_ranking_loss_matches_equation_9():
    positives, negatives = np.array([0.9, 0.4]), np.array([0.2, 0.3, 0.7])
    loss = compute_ranking_loss(torch.tensor([*positives, *negatives]).logit(), len(positives))
    assert loss.item() == pytest.approx(np.log(1 + np.exp(negatives.mean() - positives)).mean())


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_fit_accepts_wide_features_of_any_scale(recipe):
    features = np.random.default_rng(0).random((NODE_COUNT, 100)) * np.logspace(-30, 30, 100)
    scorer = train_scorer(
        make_dataset_from_edges(make_synthetic_edges(60), features=features), recipe, method="ugat", epochs=1
    )
    assert 0 < np.abs(scorer.get_embeddings()).max() < 100


def test_fit_accepts_fewer_hyperedges_than_folds():
    data = make_synthetic_dataset(4, directed=True)
    assert np.isfinite(train_scorer(data, method="dgat", epochs=1).score_existence(data.edges)).all()


def test_fit_rejects_data_without_negatives():
    data = make_dataset_from_edges(Hyperedges.from_sets([range(GROUP_SIZE)]), GROUP_SIZE)
    with pytest.raises(UntrainableError, match="No negative examples"):
        train_scorer(data, method="ugcn", target="pairs")


def test_tuned_fit_stops_early_and_keeps_best_epoch():
    rng = np.random.default_rng(0)
    edges = Hyperedges.from_sets([rng.choice(NODE_COUNT, 3, replace=False) for _ in range(100)])
    data = make_dataset_from_edges(edges, features=rng.normal(size=(NODE_COUNT, 20)))  # it can only be memorised

    def fit_epochs(epochs):
        return fit(data, TrainingSettings(method="ugcn", hidden_size=16, epochs=epochs), ignore_progress)

    learned = fit_epochs(1000)
    history = read_loss_history(learned)
    assert len(history.validation) == history.best_epoch + MAX_EPOCHS_WITHOUT_IMPROVEMENT < 20
    assert history.training[-1] < history.training[0]
    np.testing.assert_equal(learned["head.output"], fit_epochs(history.best_epoch)["head.output"])


def test_paper_fit_learns_from_device_negatives_and_records_losses():
    data = make_synthetic_dataset(directed=True, features=True)
    settings = TrainingSettings(method="dgcn", recipe="paper", **FAST_SETTINGS["paper"])
    learned = fit_on_backend(lambda rng: GpuBackend(torch.device("cpu"), 0), data, settings, ignore_progress)
    assert compute_scorer_auc(load(learned, data, settings), *sample_unseen_examples(data, directed=True)) > 0.9
    history = read_loss_history(learned)
    assert (len(history.training), history.validation, history.best_epoch) == (50, None, 50)


def test_progress_is_monotonic_and_can_cancel():
    fractions = []

    def record_progress(fraction):
        fractions.append(fraction)
        if fraction > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(make_synthetic_dataset(), TrainingSettings(method="ugcn", epochs=2), record_progress)
    assert fractions == sorted(fractions)
    assert 0.5 < fractions[-1] < 0.6
