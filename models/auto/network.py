"""The network over member features, and its gradient.

    features [members, width] -> two layers per member -> mean and max over members -> one layer -> 2 logits
                                                       -> one logit per member: whether it was replaced

It is so small that torch would spend two thirds of each step on overhead while holding the GIL, so both passes are
kernels. A test checks them against torch's autograd.
"""

from typing import NamedTuple

import numpy as np

from models.core.arrays import Arrays, Floats, Ints
from models.core.kernels import kernel

_MIN_STD = np.float32(0.2)  # stops standardisation from amplifying rare binary features


class MemberLayers(NamedTuple):
    """Each is a matrix [inputs + 1, outputs] whose last row is the bias. The field names are stored array keys."""

    first: Floats
    second: Floats
    member_head: Floats
    third: Floats
    output: Floats


class MemberActivations(NamedTuple):
    inner: Floats
    members: Floats
    member_logits: Floats
    pooled: Floats
    outer: Floats
    logits: Floats


class MemberNetwork(NamedTuple):
    centre: Floats  # the mean of each feature column
    scale: Floats
    layers: MemberLayers

    @classmethod
    def create_random(cls, features: Floats, hidden_size: int, rng: np.random.Generator) -> MemberNetwork:
        centre, std = _compute_mean_and_std(features)
        shapes = [
            (features.shape[1], hidden_size),
            (hidden_size, hidden_size),
            (hidden_size, 1),
            (2 * hidden_size, hidden_size),
            (hidden_size, 2),
        ]
        layers = MemberLayers(
            *((rng.uniform(-1, 1, (rows + 1, width)) / np.sqrt(rows)).astype("f4") for rows, width in shapes)
        )
        layers.first[:-1][std < 1e-4] = 0  # ignore features that are constant in training
        return cls(centre, 1 / np.maximum(std, _MIN_STD), layers)

    def adapt_scaling(self, features: Floats) -> MemberNetwork:
        """Return the network with the scaling of its unused columns refitted to `features`, so that it can learn from
        them.
        """
        centre, std = _compute_mean_and_std(features)
        unused = np.abs(self.layers.first[:-1]).max(axis=1) < 1e-5
        scale = np.where(unused, 1 / np.maximum(std, _MIN_STD), self.scale)
        return MemberNetwork(np.where(unused, centre, self.centre), scale, self.layers)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> MemberNetwork:
        return cls(arrays["centre"], arrays["scale"], MemberLayers(*(arrays[name] for name in MemberLayers._fields)))

    def to_arrays(self) -> Arrays:
        return {"centre": self.centre, "scale": self.scale} | self.layers._asdict()

    def standardise_features(self, features: Floats) -> Floats:
        """Standardise `features` in place, and return it."""
        return _standardise_features(features, self.centre, self.scale)

    def __call__(self, standardised: Floats, offsets: Ints) -> MemberActivations:
        return forward(self.layers, standardised, offsets, True)


def _compute_mean_and_std(features: Floats) -> tuple[Floats, Floats]:
    sample = features[:: 1 + len(features) // 4000].astype(np.float64)
    return sample.mean(axis=0).astype(np.float32), sample.std(axis=0).astype(np.float32)


@kernel
def forward(layers: MemberLayers, features: Floats, offsets: Ints, row_by_row: bool) -> MemberActivations:
    """Run the forward pass. BLAS is faster, but only `row_by_row` makes logits bitwise independent of the batch."""
    inner = _apply_dense_relu(features, layers.first, row_by_row)
    members = _apply_dense_relu(inner, layers.second, row_by_row)
    hidden_size = members.shape[1]
    pooled = np.zeros((len(offsets) - 1, 2 * hidden_size), np.float32)
    for row in range(len(pooled)):
        inverse_size = np.float32(1 / (offsets[row + 1] - offsets[row]))
        means, maxima = pooled[row, :hidden_size], pooled[row, hidden_size:]
        for entry in range(offsets[row], offsets[row + 1]):
            for unit in range(hidden_size):
                means[unit] += inverse_size * members[entry, unit]
            for unit in range(hidden_size):
                maxima[unit] = max(maxima[unit], members[entry, unit])
    outer = _apply_dense_relu(pooled, layers.third, row_by_row)
    member_logits = _apply_linear(members, layers.member_head, row_by_row)
    return MemberActivations(
        inner, members, member_logits, pooled, outer, _apply_linear(outer, layers.output, row_by_row)
    )


@kernel
def backward(
    layers: MemberLayers,
    features: Floats,
    offsets: Ints,
    activations: MemberActivations,
    grad_logits: Floats,
    grad_member_logits: Floats,
) -> MemberLayers:
    """Return each layer's gradient, given the loss's gradients `grad_logits` and `grad_member_logits`."""
    hidden_size, members, pooled = activations.members.shape[1], activations.members, activations.pooled
    grad_outer = _backpropagate_relu(grad_logits @ layers.output[:-1].T, activations.outer)
    grad_pooled = grad_outer @ layers.third[:-1].T
    grad_members = np.empty_like(members)
    member_head = layers.member_head.ravel()
    for row in range(len(pooled)):
        inverse_size = np.float32(1 / (offsets[row + 1] - offsets[row]))
        maxima = pooled[row, hidden_size:]
        grad_means, grad_maxima = grad_pooled[row, :hidden_size], grad_pooled[row, hidden_size:]
        for entry in range(offsets[row], offsets[row + 1]):
            grad_member_logit = grad_member_logits[entry, 0]
            for unit in range(hidden_size):
                is_max = np.float32(members[entry, unit] == maxima[unit])
                grad_pooling = inverse_size * grad_means[unit] + is_max * grad_maxima[unit]
                grad_members[entry, unit] = grad_pooling + grad_member_logit * member_head[unit]
    grad_members = _backpropagate_relu(grad_members, members)
    grad_inner = _backpropagate_relu(grad_members @ layers.second[:-1].T, activations.inner)
    return MemberLayers(
        _compute_layer_gradient(features, grad_inner),
        _compute_layer_gradient(activations.inner, grad_members),
        _compute_layer_gradient(members, grad_member_logits),
        _compute_layer_gradient(pooled, grad_outer),
        _compute_layer_gradient(activations.outer, grad_logits),
    )


@kernel
def _apply_dense_relu(inputs: Floats, layer: Floats, row_by_row: bool) -> Floats:
    """Apply a linear layer and ReLU."""
    outputs = _multiply_in_order(inputs, layer) if row_by_row else inputs @ layer[:-1]
    bias = layer[-1]
    for row in range(len(inputs)):
        for unit in range(len(bias)):
            outputs[row, unit] = max(outputs[row, unit] + bias[unit], np.float32(0))
    return outputs


@kernel
def _apply_linear(inputs: Floats, layer: Floats, row_by_row: bool) -> Floats:
    """Apply a linear layer with one or two outputs."""
    outputs = np.zeros((len(inputs), layer.shape[1]), np.float32) if row_by_row else inputs @ layer[:-1]
    for row in range(len(inputs)):
        for unit in range(layer.shape[1]):
            total = outputs[row, unit] + layer[-1, unit]
            for i in range(inputs.shape[1] if row_by_row else 0):
                total += inputs[row, i] * layer[i, unit]
            outputs[row, unit] = total
    return outputs


@kernel
def _multiply_in_order(inputs: Floats, layer: Floats) -> Floats:
    """Return `inputs @ layer[:-1]`, accumulating every sum in input order.

    The inner loop runs over the units, whose sums are independent, so it vectorises without reordering. It processes
    eight inputs at a time, to reduce loads and stores of the sums.
    """
    input_count, output_count = inputs.shape[1], layer.shape[1]
    outputs = np.zeros((len(inputs), output_count), np.float32)
    blocked_count = input_count - input_count % 8
    for row in range(len(inputs)):
        for block in range(blocked_count // 8):
            for unit in range(output_count):
                total = outputs[row, unit]
                for step in range(8):
                    total += inputs[row, 8 * block + step] * layer[8 * block + step, unit]
                outputs[row, unit] = total
        for i in range(blocked_count, input_count):
            for unit in range(output_count):
                outputs[row, unit] += inputs[row, i] * layer[i, unit]
    return outputs


@kernel
def _backpropagate_relu(gradient: Floats, outputs: Floats) -> Floats:
    values, gates = gradient.ravel(), outputs.ravel()
    for index in range(len(values)):
        values[index] *= np.float32(gates[index] > 0)
    return gradient


@kernel
def _compute_layer_gradient(inputs: Floats, grad_outputs: Floats) -> Floats:
    gradient = np.zeros((inputs.shape[1] + 1, grad_outputs.shape[1]), np.float32)
    np.dot(inputs.T, grad_outputs, gradient[:-1])
    bias = gradient[-1]
    for row in range(len(grad_outputs)):
        for unit in range(len(bias)):
            bias[unit] += grad_outputs[row, unit]
    return gradient


@kernel
def _standardise_features(features: Floats, centre: Floats, scale: Floats) -> Floats:
    for row in range(len(features)):
        for column in range(len(centre)):
            features[row, column] = (features[row, column] - centre[column]) * scale[column]
    return features
