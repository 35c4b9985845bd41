"""Ranking metrics. A tie counts as half in AUC and recall, and as one threshold in average precision."""

import numpy as np

from models.core.arrays import Bools, Floats
from models.learning.evaluation_report import Classification, MetricEstimate

_Z_95 = 1.96
_ROC_POINTS = 60


def compute_placements(scores: Floats, other_scores: Floats) -> Floats:
    """Return, for each of `scores`, the fraction of `other_scores` below it (DeLong's placement values)."""
    sorted_scores = np.sort(other_scores)
    return (sorted_scores.searchsorted(scores, "left") + sorted_scores.searchsorted(scores, "right")) / (
        2 * len(sorted_scores)
    )


def estimate_auc(positives: Floats, negatives: Floats, baseline: tuple[Floats, Floats] | None = None) -> MetricEstimate:
    """Return the AUC with DeLong's 95% interval, or Wilson's if DeLong's has zero width, as for a perfect ranking."""
    positive_placements, negative_placements = (
        compute_placements(positives, negatives),
        compute_placements(negatives, positives),
    )
    value, margin = (
        float(positive_placements.mean()),
        _Z_95 * np.sqrt(positive_placements.var() / len(positives) + negative_placements.var() / len(negatives)),
    )
    interval = (
        (max(value - margin, 0), min(value + margin, 1))
        if margin
        else _compute_wilson_interval(value, min(len(positives), len(negatives)))
    )
    return MetricEstimate(
        value=value, interval=interval, baseline=float(compute_placements(*baseline).mean()) if baseline else None
    )


def compute_average_precision(positives: Floats, negatives: Floats) -> float:
    """Return the mean precision at each positive's score, with balanced class weights."""
    recalls, false_positive_rates = (
        1 - np.sort(scores).searchsorted(positives) / len(scores) for scores in (positives, negatives)
    )
    return float((recalls / (recalls + false_positive_rates)).mean())


def estimate_proportion(value: float, count: int, baseline: float | None = None) -> MetricEstimate:
    """Return the proportion `value` of `count` trials with Wilson's 95% interval."""
    return MetricEstimate(value=value, interval=_compute_wilson_interval(value, count), baseline=baseline)


def compute_top_k_probabilities(scores: Floats, k: int) -> Floats:
    """Return the probability that each score is in the top `k` when ties are broken at random."""
    if k >= len(scores):
        return np.ones(len(scores))
    threshold = np.sort(scores)[-k]
    above, tied = scores > threshold, scores == threshold
    probabilities: Floats = np.where(tied, (k - above.sum()) / tied.sum(), above)
    return probabilities


def compute_recall_at_half(positives: Floats, negatives: Floats) -> float:
    """Return the fraction of `positives` in the top k, where k is half their count."""
    return float(
        compute_top_k_probabilities(np.concatenate([positives, negatives]), max(len(positives) // 2, 1))[
            : len(positives)
        ].mean()
    )


def estimate_recall_at_k(positives: Floats, negatives: Floats, baseline: tuple[Floats, Floats]) -> MetricEstimate:
    """Return recall at k against as many negatives as positives.

    It equals half the precision at k, which has a binomial interval.
    """
    recall, baseline_recall = (
        min(compute_recall_at_half(positive_scores, negative_scores[: len(positive_scores)]), 0.5)
        for positive_scores, negative_scores in ((positives, negatives), baseline)
    )
    low, high = _compute_wilson_interval(2 * recall, max(len(positives) // 2, 1))
    return MetricEstimate(value=recall, interval=(low / 2, high / 2), baseline=baseline_recall)


def compute_roc_curve(positives: Floats, negatives: Floats) -> list[tuple[float, float]]:
    """Return (false positive rate, true positive rate) points at up to `_ROC_POINTS` score quantiles."""
    thresholds = np.unique(
        np.quantile(np.concatenate([positives, negatives]), np.linspace(0, 1, _ROC_POINTS), method="nearest")
    )
    return [(0.0, 0.0)] + [
        (float((negatives >= threshold).mean()), float((positives >= threshold).mean()))
        for threshold in thresholds[::-1]
    ]


def compute_classification_metrics(predictions: Bools, labels: Bools) -> Classification:
    """Return precision, recall and F1 with balanced class weights."""
    recall, false_positive_rate = predictions[labels].mean(), predictions[~labels].mean()
    precision = recall / (recall + false_positive_rate) if recall else 0.0
    return Classification(precision=precision, recall=recall, f1=2 * recall / (1 + recall + false_positive_rate))


def _compute_wilson_interval(value: float, count: int) -> tuple[float, float]:
    shrinkage = _Z_95**2 / count
    margin = np.sqrt(shrinkage * value * (1 - value) + shrinkage**2 / 4)
    return max((value + shrinkage / 2 - margin) / (1 + shrinkage), 0), min(
        (value + shrinkage / 2 + margin) / (1 + shrinkage), 1
    )
