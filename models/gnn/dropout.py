"""CPU dropout, fused with the preceding activation."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.core.arrays import Floats, Ints
from models.core.kernels import kernel
from models.core.threads import make_chunk_slices, map_in_parallel
from models.gnn.backend import Activation
from models.gnn.functions import NONZERO_EPSILON, to_numpy

_CHUNK_SIZE = 2**20  # values per parallel task


class _Dropout(torch.autograd.Function):
    """Fused activation and dropout in one pass, with one random byte per value. torch needs four passes.

    After an activation, the gradient is zero wherever the output is zero.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, rng: np.random.Generator, activation: Activation) -> Tensor:
        threshold = min(round(rate * 256), 255)
        word_count = x.numel() // 8 + 1
        ctx.draws = (rng.bit_generator.random_raw(word_count) if threshold else np.zeros(word_count)).view(np.uint8)
        ctx.threshold, ctx.scale = np.uint8(threshold), np.float32(256 / (256 - threshold))
        ctx.activation = activation
        output = _map_elementwise(_KERNEL_BY_ACTIVATION[activation], x, ctx.draws, ctx.threshold, ctx.scale)
        ctx.save_for_backward(output)
        return output

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor, None, None, None]:
        if ctx.activation is None:
            gradient = _map_elementwise(_drop_values, upstreams[0], ctx.draws, ctx.threshold, ctx.scale)
        else:
            output = to_numpy(ctx.saved_tensors[0]).ravel()
            gradient = _map_elementwise(_compute_activation_gradient, upstreams[0], output, ctx.scale)
        return gradient, None, None, None


_dropout_function: Callable[[Tensor, float, np.random.Generator, Activation], Tensor] = _Dropout.apply


def apply_fused_dropout(x: Tensor, rate: float, rng: np.random.Generator, activation: Activation = None) -> Tensor:
    """Apply `activation` and then dropout. `rate` is rounded to a multiple of 1/256."""
    return _dropout_function(x, rate, rng, activation) if rate or activation else x


def _map_elementwise(
    kernel_function: Callable[..., None], x: Tensor, operand: Floats | Ints, *constants: Any
) -> Tensor:
    """Run `kernel_function` in parallel on the flattened `x` and `operand`. The result has the shape of `x`."""
    output = torch.empty(x.shape)
    values, flat_output = to_numpy(x).ravel(), output.numpy().ravel()
    map_in_parallel(
        lambda chunk: kernel_function(values[chunk], operand[chunk], *constants, flat_output[chunk]),
        make_chunk_slices(len(values), _CHUNK_SIZE),
    )
    return output


@kernel
def _drop_values(values: Floats, random_bytes: Ints, threshold: np.uint8, scale: np.float32, output: Floats) -> None:
    for i in range(len(values)):
        output[i] = values[i] * (scale if random_bytes[i] >= threshold else np.float32(0))


@kernel
def _apply_relu_dropout(
    values: Floats, random_bytes: Ints, threshold: np.uint8, scale: np.float32, output: Floats
) -> None:
    for i in range(len(values)):
        output[i] = max(values[i], np.float32(0)) * (scale if random_bytes[i] >= threshold else np.float32(0))


@kernel
def _apply_elu_dropout(
    values: Floats, random_bytes: Ints, threshold: np.uint8, scale: np.float32, output: Floats
) -> None:
    """Apply ELU and dropout.

    A call to `expm1` cannot be vectorised, so this evaluates its Taylor series at x / 32 and doubles x five times with
    expm1(2x) = expm1(x) (expm1(x) + 2). Below −17, the result is −1 in float32.
    """
    for i in range(len(values)):
        x = min(max(values[i], np.float32(-17)), np.float32(-NONZERO_EPSILON)) * np.float32(1 / 32)
        series = np.float32(1)
        for power in range(6, 1, -1):
            series = np.float32(1) + x * np.float32(1 / power) * series
        expm1 = x * series
        for _ in range(5):
            expm1 *= expm1 + np.float32(2)
        elu = expm1 if values[i] <= 0 else values[i]
        output[i] = elu * (scale if random_bytes[i] >= threshold else np.float32(0))


@kernel
def _compute_activation_gradient(upstream: Floats, output: Floats, scale: np.float32, gradient: Floats) -> None:
    """Fill `gradient`. The slope is `scale` for a positive output and `scale · eˣ = output + scale` for
    a negative one.
    """
    for i in range(len(upstream)):
        gradient[i] = upstream[i] * (min(output[i], np.float32(0)) + scale if output[i] != 0 else np.float32(0))


_KERNEL_BY_ACTIVATION = {None: _drop_values, "relu": _apply_relu_dropout, "elu": _apply_elu_dropout}
