from itertools import combinations

import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier

from models.core.errors import UntrainableError
from models.core.hyperedges import Hyperedges
from models.hne.scorer import ForestScorer, load
from models.hne.training import fit, serialise_forest
from models.learning.pairs import split_pairs
from models.learning.settings import TrainingSettings
from tests.models.synthetic_data import (
    NODE_COUNT,
    compute_scorer_auc,
    ignore_progress,
    make_dataset_from_edges,
    make_synthetic_dataset,
)

SETTINGS = TrainingSettings(method="hne")


@pytest.fixture(scope="module")
def split():
    return split_pairs(make_synthetic_dataset(), 0.3, np.random.default_rng(0))


@pytest.fixture(scope="module")
def arrays(split):
    return fit(split.training, SETTINGS, ignore_progress)


def test_hne_predicts_held_out_links(split, arrays):
    scorer = load(arrays, split.training, SETTINGS)
    assert compute_scorer_auc(scorer, split.positives, split.negatives) > 0.85
    assert scorer.get_embeddings().shape == (NODE_COUNT + 1, 64)


def test_fit_is_determined_by_seed(split, arrays):
    np.testing.assert_equal(fit(split.training, SETTINGS, ignore_progress), arrays)


def test_stored_forest_matches_scikit_learn_in_both_orders():
    rng = np.random.default_rng(0)
    vectors, pairs = rng.standard_normal((40, 5), np.float32), rng.integers(40, size=(600, 2))
    forest = RandomForestClassifier(7, min_samples_leaf=3, random_state=0)
    forest.fit(vectors[pairs[:300]].reshape(300, -1), rng.random(300) < 0.4)
    expected = [forest.predict_proba(vectors[order].reshape(600, -1))[:, 1] for order in (pairs, pairs[:, ::-1])]
    scorer = ForestScorer(serialise_forest(forest) | {"vectors": vectors})
    np.testing.assert_allclose(scorer.predict_link_probabilities(pairs), np.mean(expected, axis=0))
    assert (
        scorer.predict_link_probabilities(pairs).tolist() == scorer.predict_link_probabilities(pairs[:, ::-1]).tolist()
    )


def test_set_score_is_mean_of_pairs_in_any_batch(arrays):
    scorer, sets = ForestScorer(arrays), [[0, 1, 7, 30], range(NODE_COUNT), [2, 9]]
    batch_logits = scorer.score_existence(Hyperedges.from_sets(sets))
    assert batch_logits.tolist() == [scorer.score_existence(Hyperedges.from_sets([nodes]))[0] for nodes in sets]
    means = [scorer.predict_link_probabilities(np.array(list(combinations(nodes, 2)))).mean() for nodes in sets]
    assert expit(batch_logits[0]) == pytest.approx(means[0], abs=2e-3)
    assert expit(batch_logits[1]) == pytest.approx(means[1], abs=0.05)  # from a sample of its pairs


def test_fit_rejects_complete_graph():
    with pytest.raises(UntrainableError, match="pairs that don't"):
        fit(make_dataset_from_edges(Hyperedges.from_sets([range(6)]), 6), SETTINGS, ignore_progress)
