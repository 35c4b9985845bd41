"""A linear layer that skips the zeros of its input.

After dropout, half of a hidden layer's values are nonzero, or a quarter with a ReLU. That is too dense for CSR, so the
kernels are tiled for the L1 cache like a dense product, and locate a row's nonzeros with a 64-bit mask.
"""

from collections.abc import Callable
from functools import partial
from operator import call
from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.core.arrays import Floats
from models.core.kernels import kernel
from models.core.threads import map_in_parallel
from models.gnn import simd
from models.gnn.functions import NONZERO_EPSILON, to_numpy
from models.gnn.simd import LANES

_ROWS_PER_JOB = 256  # result rows per kernel call
_MAX_TILE_COLUMNS = 4 * LANES
_HALF_LANES = LANES // 2
_COLUMN_STEP = 2 * LANES if simd.HAS_AVX512 else LANES  # columns accumulated per pass
_MAX_DENSITY = 0.6  # above which a dense product is faster


def is_sparse_product_faster(x: Tensor, out_channels: int) -> bool:
    """Return whether the widths are multiples of the tile size and a sample of the rows of `x` is sparse enough."""
    if x.shape[1] % LANES or out_channels % _MAX_TILE_COLUMNS:
        return False
    sample = x.detach()[:: max(len(x) // 16, 1)]
    return bool(sample.count_nonzero() < _MAX_DENSITY * sample.numel())


def is_narrow(in_channels: int, out_channels: int) -> bool:
    """Return whether `apply_narrow_linear` supports these widths and is faster than torch for them."""
    return in_channels < 2 * LANES and out_channels % _MAX_TILE_COLUMNS == 0


def apply_narrow_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Concatenate XWᵀ + b over the heads: X [heads, nodes, in], W [heads, out, in], b [heads, out].

    An appended column of ones applies the bias, and the kernels skip the zero padding.
    """
    padding = -(x.shape[2] + 1) % LANES
    if x.requires_grad:
        x = x + NONZERO_EPSILON  # a zero would get no gradient
    x = torch.cat([x, x.new_ones(*x.shape[:2], 1), x.new_zeros(*x.shape[:2], padding)], dim=2)
    weight = torch.cat([weight.mT, bias[:, None], bias.new_zeros(len(bias), padding, bias.shape[1])], dim=1)
    return apply_sparse_linear(x, weight)


class _SparseLinear(torch.autograd.Function):
    """XW concatenated over the heads: X [heads, nodes, in] and W [heads, in, out] → [nodes, heads × out].

    The gradient for X is computed only where X is nonzero.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.x, ctx.weight = to_numpy(x), to_numpy(weight)
        output = simd.allocate_aligned(x.shape[1], len(weight) * weight.shape[2])
        jobs = []
        for head, columns in enumerate(np.hsplit(output, len(weight))):
            jobs += _create_jobs(_compute_product, columns, ctx.x[head], False, ctx.weight[head])
        map_in_parallel(call, jobs)
        return torch.from_numpy(output)

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor | None, Tensor]:
        x_gradient, weight_gradient = simd.allocate_aligned(*ctx.x.shape), simd.allocate_aligned(*ctx.weight.shape)
        jobs = []
        for head, upstream in enumerate(np.hsplit(to_numpy(upstreams[0]), len(ctx.weight))):
            jobs += _create_jobs(_compute_product, weight_gradient[head], ctx.x[head], True, upstream)
            if ctx.needs_input_grad[0]:
                jobs += _create_jobs(
                    _compute_sampled_product, x_gradient[head], ctx.x[head], upstream, ctx.weight[head]
                )
        map_in_parallel(call, jobs)
        return torch.from_numpy(x_gradient) if ctx.needs_input_grad[0] else None, torch.from_numpy(weight_gradient)


apply_sparse_linear: Callable[[Tensor, Tensor], Tensor] = _SparseLinear.apply


def _create_jobs(kernel_function: Callable[..., None], result: Floats, *operands: Any) -> list[Callable[[], None]]:
    """Split `result` into jobs of whole rows, so that rounding does not depend on the thread count."""
    return [
        partial(kernel_function, *operands, first_row, result[first_row : first_row + _ROWS_PER_JOB])
        for first_row in range(0, len(result), _ROWS_PER_JOB)
    ]


@kernel
def _compute_product(x: Floats, transpose: bool, dense: Floats, first_row: int, result: Floats) -> None:
    """Compute XD, or XᵀD if `transpose`, starting at `first_row`. Each nonzero of X adds a multiple of a row of D."""
    block = _allocate_scratch(len(result), LANES)
    tile = _allocate_scratch(LANES, _COLUMN_STEP)
    masks = np.empty(len(result), np.int64)
    for inner in range(0, len(dense), LANES):
        if transpose:
            _copy_transposed(x[inner : inner + LANES], first_row, len(result), block)
        else:
            for row in range(len(result)):
                simd.store_vector(block, row, 0, simd.load_vector(x, first_row + row, inner))
        for row in range(len(result)):
            masks[row] = simd.compute_nonzero_mask(simd.load_vector(block, row, 0))
        for column in range(0, dense.shape[1], _COLUMN_STEP):
            _copy_tile(dense[inner : inner + LANES], column, tile)
            for row in range(len(result)):
                left = simd.load_vector(result, row, column) if inner else simd.broadcast_scalar(0)
                right = (
                    simd.load_vector(result, row, column + LANES)
                    if inner and _COLUMN_STEP > LANES
                    else simd.broadcast_scalar(0)
                )
                mask = masks[row]
                while mask:
                    lane = simd.count_trailing_zeros(mask)
                    mask &= mask - 1
                    value = simd.broadcast_scalar(block[row, lane])
                    left = simd.multiply_add(value, simd.load_vector(tile, lane, 0), left)
                    if _COLUMN_STEP > LANES:
                        right = simd.multiply_add(value, simd.load_vector(tile, lane, LANES), right)
                simd.store_vector(result, row, column, left)
                if _COLUMN_STEP > LANES:
                    simd.store_vector(result, row, column + LANES, right)


@kernel
def _compute_sampled_product(x: Floats, upstream: Floats, weight: Floats, first_row: int, result: Floats) -> None:
    """Compute GWᵀ where X is nonzero, and zero elsewhere, starting at `first_row`. G is `upstream` [nodes, out].

    Each value is the dot product of a row of G and a row of W. Summing lanes is slow, so the tile is wide and has half
    as many rows.
    """
    block = _allocate_scratch(len(result), LANES)
    tile = _allocate_scratch(_HALF_LANES, 4 * LANES)
    masks = np.empty(len(result), np.int64)
    for inner in range(0, len(weight), LANES):
        for row in range(len(result)):
            masks[row] = simd.compute_nonzero_mask(simd.load_vector(x, first_row + row, inner))
            simd.store_vector(block, row, 0, simd.broadcast_scalar(0))
        for column in range(0, weight.shape[1], 4 * LANES):
            for half in (0, _HALF_LANES):
                _copy_tile(weight[inner + half : inner + half + _HALF_LANES], column, tile)
                for row in range(len(result)):
                    mask = (masks[row] >> half) & (2**_HALF_LANES - 1)
                    if not mask:
                        continue
                    g0 = simd.load_vector(upstream, first_row + row, column)
                    g1 = simd.load_vector(upstream, first_row + row, column + LANES)
                    g2 = simd.load_vector(upstream, first_row + row, column + 2 * LANES)
                    g3 = simd.load_vector(upstream, first_row + row, column + 3 * LANES)
                    while mask:
                        lane = simd.count_trailing_zeros(mask)
                        mask &= mask - 1
                        terms = simd.multiply_vectors(g0, simd.load_vector(tile, lane, 0))
                        terms = simd.multiply_add(g1, simd.load_vector(tile, lane, LANES), terms)
                        terms = simd.multiply_add(g2, simd.load_vector(tile, lane, 2 * LANES), terms)
                        terms = simd.multiply_add(g3, simd.load_vector(tile, lane, 3 * LANES), terms)
                        block[row, half + lane] += simd.sum_lanes(terms)
        for row in range(len(result)):
            simd.store_vector(result, row, inner, simd.load_vector(block, row, 0))


@kernel
def _allocate_scratch(row_count: int, column_count: int) -> Floats:
    """The equivalent of `simd.allocate_aligned` inside kernels."""
    buffer = np.empty(row_count * column_count + LANES, np.float32)
    start = -np.int64(buffer.ctypes.data) % simd.CACHE_LINE_BYTES // 4
    return buffer[start : start + row_count * column_count].reshape(row_count, column_count)


@kernel
def _copy_tile(rows: Floats, column: int, tile: Floats) -> None:
    for row in range(len(rows)):
        for step in range(0, tile.shape[1], LANES):
            simd.store_vector(tile, row, step, simd.load_vector(rows, row, column + step))


@kernel
def _copy_transposed(rows: Floats, first_row: int, row_count: int, block: Floats) -> None:
    """Set block[i, j] = rows[j, first_row + i], or zero past the last row. Reads one cache line at a time."""
    if len(rows) < LANES:
        for row in range(row_count):
            simd.store_vector(block, row, 0, simd.broadcast_scalar(0))
    for start in range(0, row_count, 16):
        for lane in range(len(rows)):
            for step in range(16):
                block[np.uintp(start + step), lane] = rows[lane, np.uintp(first_row + start + step)]
