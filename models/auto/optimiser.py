"""Train a network on examples: the loss gradients and AdamW."""

from typing import NamedTuple

import numpy as np

from models.auto.examples import GroupedExamples
from models.auto.network import MemberLayers, MemberNetwork, backward, forward
from models.core.arrays import Floats, Ints
from models.core.kernels import kernel
from models.core.threads import ProgressCallback, make_chunk_slices


class OptimiserSchedule(NamedTuple):
    epochs: int
    learning_rate: float
    weight_decay: float
    dropout: float  # of whole feature columns
    batch_size: int = 128  # candidates


def optimise_network(
    initial_network: MemberNetwork,
    examples: GroupedExamples,
    features: Floats,
    offsets: Ints,
    schedule: OptimiserSchedule,
    rng: np.random.Generator,
    progress: ProgressCallback,
) -> MemberNetwork:
    """Return a trained copy of `initial_network`. `features` and `offsets` are the candidates' standardised features.

    The learning rate warms up over the first 5% of the steps, then decays linearly to zero.
    """
    group_starts = np.flatnonzero(np.diff(examples.groups, prepend=-1))
    batch_offsets = np.append(
        group_starts[np.unique(group_starts // schedule.batch_size, return_index=True)[1]], len(examples.groups)
    )
    order = np.concatenate([rng.permutation(len(batch_offsets) - 1) for _ in range(schedule.epochs)])
    progress_fractions = (np.arange(len(order)) + 0.5) / len(order)
    learning_rates = schedule.learning_rate * np.minimum(progress_fractions / 0.05, (1 - progress_fractions) / 0.95)
    dropout_scales = (rng.random((len(order), features.shape[1]), np.float32) >= schedule.dropout) / np.float32(
        1 - schedule.dropout
    )
    layers = MemberLayers(*(layer.copy() for layer in initial_network.layers))
    moments = np.zeros((2, sum(layer.size for layer in layers)), np.float32)
    loss_options = examples.softmax, examples.none_weight
    targets = examples.groups, examples.labels, examples.weights, *loss_options, examples.replaced
    for steps in make_chunk_slices(len(order), 100):
        batches = (
            batch_offsets[order[steps]],
            batch_offsets[order[steps] + 1],
            learning_rates[steps],
            dropout_scales[steps],
        )
        _run_steps(layers, moments, features, offsets, *targets, *batches, schedule.weight_decay, steps.start)
        progress(progress_fractions[steps][-1])
    layers.output[-1, 0] += examples.prior
    return initial_network._replace(layers=layers)


@kernel
def _run_steps(
    layers: MemberLayers,
    moments: Floats,
    features: Floats,
    offsets: Ints,
    groups: Ints,
    labels: Floats,
    weights: Floats,
    softmax: bool,
    none_weight: float,
    replaced: Floats,
    starts: Ints,
    stops: Ints,
    learning_rates: Floats,
    dropout_scales: Floats,
    weight_decay: float,
    completed_steps: int,
) -> None:
    """Run one AdamW step for each batch `starts[step]:stops[step]`. Dropout scales the rows of the first layer."""
    for step in range(len(starts)):
        rows, members = slice(starts[step], stops[step]), slice(offsets[starts[step]], offsets[stops[step]])
        local_offsets = offsets[starts[step] : stops[step] + 1] - offsets[starts[step]]
        dropped_out = MemberLayers(
            _scale_rows(layers.first.copy(), dropout_scales[step]),
            layers.second,
            layers.member_head,
            layers.third,
            layers.output,
        )
        activations = forward(dropped_out, features[members], local_offsets, False)
        if softmax:
            grad_logits = compute_softmax_gradient(
                activations.logits, labels[rows], weights[rows], groups[rows], none_weight
            )
        else:
            grad_logits = compute_binary_gradient(activations.logits, labels[rows], weights[rows])
        grad_member_logits = np.zeros_like(activations.member_logits)
        if len(replaced):
            grad_member_logits = compute_binary_gradient(
                activations.member_logits, replaced[members], np.ones_like(activations.member_logits)
            )
        gradients = backward(
            dropped_out, features[members], local_offsets, activations, grad_logits, grad_member_logits
        )
        _scale_rows(gradients.first, dropout_scales[step])
        end = 0
        for layer_index in range(len(layers)):
            values = layers[layer_index].ravel()
            end += len(values)
            means, squares = moments[0, end - len(values) : end], moments[1, end - len(values) : end]
            _apply_adamw(
                values,
                gradients[layer_index].ravel(),
                means,
                squares,
                learning_rates[step],
                weight_decay,
                completed_steps + step + 1,
            )


@kernel
def compute_binary_gradient(logits: Floats, labels: Floats, weights: Floats) -> Floats:
    """Return the gradient of the weighted cross-entropy, summed over outputs and averaged over rows."""
    gradient = np.empty_like(logits)
    for row in range(len(logits)):
        for output in range(logits.shape[1]):
            logit = max(-20.0, min(20.0, logits[row, output]))  # clamp to avoid denormal gradients
            probability = 1 / (1 + np.exp(-logit))
            gradient[row, output] = weights[row, output] * (probability - labels[row, output]) / len(logits)
    return gradient


@kernel
def compute_softmax_gradient(
    logits: Floats, labels: Floats, weights: Floats, groups: Ints, none_weight: float
) -> Floats:
    """Return the gradient of the mean over groups of -log p(target).

    p[i] = w[i] exp(z[i]) / (none_weight + sum(w exp(z))), where `w` is a sampled negative's importance weight. In a
    group without a positive, the target is "none of these".
    """
    gradient = np.zeros_like(logits)
    group_count = groups[-1] - groups[0] + 1
    start = 0
    for stop in range(1, len(groups) + 1):
        if stop == len(groups) or groups[stop] != groups[start]:
            max_logit = -20.0
            for row in range(start, stop):
                max_logit = max(max_logit, logits[row, 0])
            total = none_weight * np.exp(-max_logit)
            for row in range(start, stop):
                gradient[row, 0] = weights[row, 0] * np.exp(max(-20.0, logits[row, 0] - max_logit))
                total += gradient[row, 0]
            for row in range(start, stop):
                gradient[row, 0] = (gradient[row, 0] / total - labels[row, 0]) / group_count
            start = stop
    return gradient


@kernel
def _scale_rows(layer: Floats, factors: Floats) -> Floats:
    for row in range(len(factors)):
        for unit in range(layer.shape[1]):
            layer[row, unit] *= factors[row]
    return layer


@kernel
def _apply_adamw(
    values: Floats,
    gradient: Floats,
    means: Floats,
    squares: Floats,
    learning_rate: float,
    weight_decay: float,
    step: int,
) -> None:
    """m += 0.1 (g - m);  v += 0.02 (g^2 - v);  w = w exp(-rate decay) - rate m / sqrt(v), with m and v unbiased."""
    step_size = np.float32(learning_rate * np.sqrt(1 - 0.98**step) / (1 - 0.9**step))
    decay_factor = np.float32(np.exp(-learning_rate * weight_decay))
    epsilon = np.float32(1e-16)  # avoids denormals in inactive units
    for index in range(len(values)):
        means[index] += np.float32(0.1) * (gradient[index] + epsilon - means[index])
        squares[index] += np.float32(0.02) * (gradient[index] * gradient[index] + epsilon - squares[index])
        values[index] = decay_factor * values[index] - step_size * means[index] / np.sqrt(squares[index])
