"""Weighted logistic regression, L2-regularised towards prior coefficients."""

import numpy as np
from scipy.special import expit

from models.core.arrays import Bools, Floats

FeatureWeights = dict[str, float]

BIAS = "bias"
_PENALTY, _BIAS_PENALTY = 1.0, 0.02
_MAX_NEWTON_STEPS = 25
_RELATIVE_TOLERANCE = 1e-10  # of the loss decrease that a Newton step predicts


def minimise_log_loss(
    inputs: Floats, targets: Floats | Bools, sample_weights: Floats, penalties: Floats, prior: Floats
) -> Floats:
    """Return the b that minimises Σ sample_weights * log loss(inputs @ b) + Σ penalties * (b - prior)² / 2.

    Newton's method with step halving, starting at `prior`. `targets` are labels, or probabilities in [0, 1].
    """

    def compute_loss(coefficients: Floats) -> float:
        logits = inputs @ coefficients
        log_losses = np.logaddexp(0, logits) - targets * logits
        return float(sample_weights @ log_losses + penalties @ (coefficients - prior) ** 2 / 2)

    coefficients, loss = prior, compute_loss(prior)
    for _ in range(_MAX_NEWTON_STEPS):
        predicted = expit(inputs @ coefficients)
        scaled = inputs * np.sqrt(sample_weights * predicted * (1 - predicted))[:, None]
        gradient = inputs.T @ (sample_weights * (predicted - targets)) + penalties * (coefficients - prior)
        step = np.linalg.solve(scaled.T @ scaled + np.diag(penalties + 1e-9), gradient)
        if gradient @ step < _RELATIVE_TOLERANCE * loss:
            break
        while (next_loss := compute_loss(coefficients - step)) > loss:
            step /= 2
        coefficients, loss = coefficients - step, next_loss
    return coefficients


def fit_logistic(
    features: dict[str, Floats], labels: Bools, sample_weights: Floats, prior: FeatureWeights
) -> FeatureWeights:
    """Fit a weight for each feature that `prior` names, regularised towards its value in `prior`."""
    inputs = np.column_stack([np.ones(len(labels)) if name == BIAS else features[name] for name in prior])
    penalties = np.array([_BIAS_PENALTY if name == BIAS else _PENALTY for name in prior])
    weights = minimise_log_loss(inputs, labels, sample_weights, penalties, np.array([*prior.values()], float))
    return dict(zip(prior, weights.tolist(), strict=True))


def compute_logit_terms(weights: FeatureWeights, features: dict[str, Floats]) -> dict[str, Floats]:
    """Return each feature's contribution to the logit."""
    return {name: weight * features[name] for name, weight in weights.items() if name != BIAS}
