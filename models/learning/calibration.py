"""Calibrate logits to probabilities on held-out data."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from models.core.arrays import Bools, Floats, Ints
from models.learning.evaluation_report import Calibration, ReliabilityPoint
from models.learning.logistic_regression import minimise_log_loss

_BIN_COUNT = 10


class Calibrator(NamedTuple):
    """Platt scaling. It preserves the order of the scores."""

    slope: float = 1.0
    shift: float = 0.0

    def __call__(self, logits: Floats) -> Floats:
        probabilities: Floats = expit(self.slope * logits.astype(np.float64) + self.shift)
        return probabilities


def fit_calibrator(logits: Floats, labels: Bools, fit_intercept: bool = True) -> Calibrator:
    """Fit Platt scaling with balanced class weights.

    Labels are smoothed as in Platt's method, so that a few separable examples do not give probabilities of 0 or 1.
    """
    positive_count, negative_count = int(labels.sum()), int((~labels).sum())
    if not positive_count or not negative_count:
        return Calibrator()
    smoothing, weights = 1 / (min(positive_count, negative_count) + 2), _compute_balanced_weights(labels)
    targets = np.where(labels, 1 - smoothing, smoothing)
    standard_deviation, centre = float(logits.std()) + 1e-12, float(logits.mean()) * fit_intercept
    inputs = np.column_stack([(logits - centre) / standard_deviation, np.full(len(logits), float(fit_intercept))])
    parameters = minimise_log_loss(inputs, targets, weights, np.zeros(2), np.zeros(2))
    if parameters[0] < 1e-3:  # no better than random: stay near 0.5, but preserve the order
        parameters[:] = 1e-3, 0
    slope = float(parameters[0] / standard_deviation)
    return Calibrator(slope, float(parameters[1]) - slope * centre)


def fit_prevalence_calibrator(logits: Floats, labels: Bools) -> Calibrator:
    """Fit Platt scaling at the observed class prevalence."""
    slope, shift = fit_calibrator(logits, labels)
    return (
        Calibrator(slope, shift + float(np.log((labels.sum() + 1) / ((~labels).sum() + 1))))
        if 0 < labels.mean() < 1
        else Calibrator()
    )


def cross_calibrate_logits(logits: Floats, labels: Bools, source_rows: Ints, fit_intercept: bool = True) -> Floats:
    """Return out-of-fold probabilities. Examples with the same value in `source_rows` share a fold."""
    probabilities = np.empty(len(logits))
    for fold in range(4):
        rows = source_rows % 4 == fold
        probabilities[rows] = fit_calibrator(logits[~rows], labels[~rows], fit_intercept)(logits[rows])
    return probabilities


def compute_reliability(probabilities: Floats, labels: Bools, weights: Floats | None = None) -> Calibration:
    """Return the reliability diagram and expected calibration error. Without `weights`, the classes are balanced."""
    bins = np.minimum((probabilities * _BIN_COUNT).astype(int), _BIN_COUNT - 1)
    weights = _compute_balanced_weights(labels) if weights is None else weights / weights.sum()
    bin_weights, predicted, observed = (
        np.bincount(bins, weights * value, _BIN_COUNT) for value in (1, probabilities, labels)
    )
    points = [
        ReliabilityPoint(
            predicted=predicted[bin_index] / bin_weights[bin_index],
            observed=observed[bin_index] / bin_weights[bin_index],
            count=(bins == bin_index).sum(),
        )
        for bin_index in np.flatnonzero(bin_weights)
    ]
    return Calibration(error=np.abs(predicted - observed).sum(), points=points)


def _compute_balanced_weights(labels: Bools) -> Floats:
    return np.where(labels, 0.5 / max(int(labels.sum()), 1), 0.5 / max(int((~labels).sum()), 1))
