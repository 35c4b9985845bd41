"""Logistic regression per group type, L2-regularised towards the best single-feature baseline."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from models.core.arrays import Floats
from models.forecasting.examples import ForecastExamples
from models.forecasting.features import COLUMNS, COLUMNS_BY_FEATURE_GROUP, GroupType
from models.learning.logistic_regression import minimise_log_loss

_PAIR_BASELINES = {
    "the geometric mean of pair weights": "pairs.mean.count",
    "the geometric mean of slowly decayed pair weights": "pairs.mean.slow",
    "the geometric mean of decayed pair weights": "pairs.mean.medium",
    "the geometric mean of quickly decayed pair weights": "pairs.mean.fast",
}
_COOCCURRENCE_BASELINES = {
    "counting meetings": "group.count",
    "counting decayed meetings": "group.medium",
    "counting quickly decayed meetings": "group.fast",
    "ranking by the last meeting": "group.recency",
}
FORECAST_BASELINES: dict[GroupType, dict[str, str]] = {
    "again": _COOCCURRENCE_BASELINES,
    "closing": _PAIR_BASELINES,
    "new_pair": {
        "counting common neighbours": "pairs.mean.common",
        "counting paths of three steps": "pairs.mean.three_paths",
        "popularity": "nodes.mean.partners",
        "recent activity": "nodes.mean.medium",
    },
    "new_group": _PAIR_BASELINES,
}
"""For each group type, the name of each baseline and the feature column that it ranks by."""

_PENALTIES: dict[GroupType, float] = {
    "again": 0.01,
    "closing": 0.05,
    "new_pair": 0.0002,
    "new_group": 0.02,
}
_SMALL_SAMPLE_PENALTY = 2.0  # divided by the minority class size, then added
# Node activity and neighbourhood features vary more between periods than a group's own co-occurrence features do.
_IS_NONSTATIONARY = np.isin(
    COLUMNS,
    COLUMNS_BY_FEATURE_GROUP["activity of its members"]
    + COLUMNS_BY_FEATURE_GROUP["shared neighbours"]
    + COLUMNS_BY_FEATURE_GROUP["likeness of tastes"],
)
_NONSTATIONARY_PENALTY_FACTORS: dict[GroupType, float] = {"closing": 10}
_AUC_TOLERANCE = 0.01  # sampling noise in the AUC of one period
_MIN_PENALTY = 1e-4  # for the baseline's weight and the intercepts; it only keeps them finite
_SLOPE_PENALTY, _MIN_SLOPE = 4.0, 0.01


class ForecastRegression(NamedTuple):
    """logit = Σ weights * (value - centre) + shift"""

    centres: Floats
    weights: Floats
    shift: Floats  # [1]

    def compute_effects(self, values: Floats) -> Floats:
        return (values - self.centres) * self.weights

    def __call__(self, values: Floats) -> Floats:
        logits = np.full(len(values), self.shift[0])
        for column in np.flatnonzero(self.weights):  # a matrix product would round differently in each batch
            logits += (values[:, column] - self.centres[column]) * self.weights[column]
        return logits


def fit_ranking_regression(
    group_type: GroupType, periods: Sequence[ForecastExamples], decay: float
) -> ForecastRegression:
    """Fit a ranking on `periods`, ordered latest first. Each period has `decay` times the weight of the next later one.

    Return the best baseline unchanged if a fit on the earlier periods is clearly worse than it on the latest period.
    """
    usable_periods = [examples for examples in periods if examples.has_both_outcomes]
    all_values = np.vstack([examples.values for examples in periods]).astype(np.float64)
    centres, scales = all_values.mean(axis=0), np.maximum(all_values.std(axis=0), 0.01)

    def compute_weighted_auc(column: int) -> float:
        return sum(
            decay**age * period_examples.compute_auc(period_examples.values[:, column])
            for age, period_examples in enumerate(usable_periods)
        )

    baseline_column = max(map(COLUMNS.index, FORECAST_BASELINES[group_type].values()), key=compute_weighted_auc)
    baseline = ForecastRegression(centres, (np.arange(len(COLUMNS)) == baseline_column) / scales, np.zeros(1))
    if not usable_periods:
        return baseline
    if len(usable_periods) > 1:
        latest, validation_model = (
            usable_periods[0],
            _fit_from_baseline(group_type, baseline, scales, usable_periods[1:], decay),
        )
        if (
            latest.compute_auc(validation_model(latest.values))
            < latest.compute_auc(baseline(latest.values)) - _AUC_TOLERANCE
        ):
            return baseline
    return _fit_from_baseline(group_type, baseline, scales, usable_periods, decay)


def calibrate_regression(ranking: ForecastRegression, examples: ForecastExamples) -> ForecastRegression:
    """Apply Platt scaling at the observed class prevalence. If one class is rare, the slope stays near 1."""
    logits, observed_labels = ranking(examples.values), examples.labels
    centre = np.average(logits, weights=examples.weights)
    # Half a pseudo-example per class (Jeffreys' prior) prevents probabilities of 0 or 1 when a class is absent.
    inputs = np.column_stack([np.append(logits - centre, [0, 0]), np.ones(len(observed_labels) + 2)])
    labels, weights = np.append(observed_labels, [True, False]), np.append(examples.weights, [0.5, 0.5])
    initial_parameters = np.array([1, logit(np.average(labels, weights=weights))])
    slope, shift = minimise_log_loss(inputs, labels, weights, np.array([_SLOPE_PENALTY, 0]), initial_parameters)
    if slope < _MIN_SLOPE:  # the ranking failed in this period: keep the order, with near-constant scores
        slope, shift = _MIN_SLOPE, initial_parameters[1]
    return ForecastRegression(ranking.centres, slope * ranking.weights, slope * (ranking.shift - centre) + shift)


def _fit_from_baseline(
    group_type: GroupType,
    baseline: ForecastRegression,
    scales: Floats,
    periods: Sequence[ForecastExamples],
    decay: float,
) -> ForecastRegression:
    """Fit a regression regularised towards `baseline`.

    Classes are balanced within a period and each period has its own intercept, so only the ranking is learned.
    """
    weights = np.concatenate([decay**age * _balance_weights(examples) for age, examples in enumerate(periods)])
    labels = np.concatenate([examples.labels for examples in periods])
    values = (np.vstack([examples.values for examples in periods]) - baseline.centres) / scales
    varying_columns = np.flatnonzero((values.min(axis=0) < values.max(axis=0)) | (baseline.weights != 0))
    intercepts = np.repeat(np.eye(len(periods)), [len(examples.labels) for examples in periods], axis=0)
    penalties = _PENALTIES[group_type] * np.where(
        _IS_NONSTATIONARY, _NONSTATIONARY_PENALTY_FACTORS.get(group_type, 1), 1
    )
    penalties += _SMALL_SAMPLE_PENALTY / min(labels.sum(), (~labels).sum())
    penalties[baseline.weights != 0] = _MIN_PENALTY
    fitted = minimise_log_loss(
        np.hstack([values[:, varying_columns], intercepts]),
        labels,
        weights / weights.sum(),
        np.append(penalties[varying_columns], np.full(len(periods), _MIN_PENALTY)),
        np.append((baseline.weights * scales)[varying_columns], np.zeros(len(periods))),
    )
    coefficients = np.zeros(len(COLUMNS))
    coefficients[varying_columns] = fitted[: len(varying_columns)]
    return ForecastRegression(baseline.centres, coefficients / scales, np.zeros(1))


def _balance_weights(examples: ForecastExamples) -> Floats:
    labels, weights = examples.labels, examples.weights
    balanced: Floats = weights / np.where(labels, weights[labels].sum(), weights[~labels].sum())
    return balanced
