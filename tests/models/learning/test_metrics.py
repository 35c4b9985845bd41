import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn import metrics as oracle

from models.learning import metrics
from models.learning.calibration import compute_reliability, fit_calibrator, fit_prevalence_calibrator


def sample_scores(seed, positive_count=80, negative_count=240):
    rng = np.random.default_rng(seed)
    return (rng.standard_normal(positive_count) + 1).round(1), rng.standard_normal(negative_count).round(1)  # with ties


def to_labels_and_scores(positives, negatives):
    return np.arange(len(positives) + len(negatives)) < len(positives), np.concatenate([positives, negatives])


@pytest.mark.parametrize("seed", range(5))
def test_auc_roc_and_classification_match_scikit_learn(seed):
    positives, negatives = sample_scores(seed)
    labels, values = to_labels_and_scores(positives, negatives)
    assert metrics.estimate_auc(positives, negatives).value == pytest.approx(oracle.roc_auc_score(labels, values))
    curve = np.column_stack(oracle.roc_curve(labels, values, drop_intermediate=False)[:2])
    assert all(np.isclose(curve, point).all(axis=1).any() for point in metrics.compute_roc_curve(positives, negatives))
    expected = oracle.precision_recall_fscore_support(
        labels, values > 0.5, average="binary", sample_weight=np.where(labels, 3, 1)
    )
    assert list(metrics.compute_classification_metrics(values > 0.5, labels).model_dump().values()) == pytest.approx(
        expected[:3]
    )


def test_confidence_intervals_have_nominal_coverage():
    true_auc = metrics.estimate_auc(*sample_scores(0, 100_000, 100_000)).value
    intervals = [metrics.estimate_auc(*sample_scores(seed)).interval for seed in range(1, 400)]
    assert 0.91 < np.mean([low <= true_auc <= high for low, high in intervals]) < 0.98
    wilson = binomtest(45, 60).proportion_ci(method="wilson")
    assert metrics.estimate_proportion(0.75, 60).interval == pytest.approx(tuple(wilson), abs=1e-4)


def test_recall_at_half_is_half_when_perfect_and_quarter_when_tied():
    assert metrics.compute_recall_at_half(np.ones(10), np.zeros(10)) == 0.5
    assert metrics.compute_recall_at_half(np.ones(10), np.ones(10)) == 0.25


def test_calibration_corrects_overconfidence():
    rng = np.random.default_rng(0)
    logits = 2 * rng.standard_normal(20_000)
    labels, overconfident = rng.random(len(logits)) < expit(logits), 4 * logits + 3
    assert compute_reliability(expit(overconfident), labels).error > 0.1
    assert compute_reliability(fit_calibrator(overconfident, labels)(overconfident), labels).error < 0.015
    rare_labels = rng.random(len(logits)) < expit(logits - 4)
    assert fit_prevalence_calibrator(logits, rare_labels)(logits).mean() == pytest.approx(rare_labels.mean(), rel=0.1)
