"""Pooling: compute one vector per hyperedge from its members' vectors (equations 5, 6, 17 and 18).

Maxmin is the tail's maximum minus the head's minimum, clamped at zero. The members of an undirected set count on both
sides, so undirected maxmin is a special case of directed maxmin.
"""

from dataclasses import replace
from functools import reduce
from operator import iadd

import numpy as np

from models.core.arrays import Floats, Ints
from models.core.hyperedges import Hyperedges
from models.core.kernels import kernel
from models.core.threads import map_in_parallel
from models.gnn import simd
from models.gnn.simd import LANES, Vector

_PARALLEL_THRESHOLD = 8_000_000  # number of pooled values above which a second thread is used


def prepare_for_pooling(edges: Hyperedges, uses_sides: bool) -> Hyperedges:
    """Make hyperedges undirected, except two-sided ones when `uses_sides` is true."""
    if not edges.coefficients.any():
        return edges
    if not uses_sides:
        return edges.to_undirected()
    return replace(edges, coefficients=edges.coefficients * edges.two_sided[edges.entry_rows])


def split_tails_and_heads(reactions: Hyperedges) -> tuple[Hyperedges, Hyperedges]:
    return reactions.filter_entries(reactions.coefficients < 0), reactions.filter_entries(reactions.coefficients > 0)


def compute_size_imbalance(tails: Hyperedges, heads: Hyperedges) -> Floats:
    """Return the log size ratio of each tail to its head, scaled so that its single weight converges quickly."""
    log_ratios: Floats = (4 * (np.log1p(tails.sizes) - np.log1p(heads.sizes))).astype(np.float32)
    return log_ratios


def pool_vectors(vectors: Floats, edges: Hyperedges, use_mean: bool) -> Floats:
    """Pool `vectors` [nodes, width] into [hyperedges, width]."""
    padded = simd.pad_columns(vectors)
    pooled = simd.allocate_aligned(len(edges), padded.shape[1])

    def process_rows(rows: slice) -> None:
        _pool_rows(padded, edges.offsets[rows.start :], edges.nodes, edges.coefficients, use_mean, pooled[rows])

    map_in_parallel(process_rows, _partition_rows(vectors, edges))
    return pooled[:, : vectors.shape[1]]


def pool_and_project_vectors(vectors: Floats, edges: Hyperedges, use_mean: bool, weight: Floats) -> Floats:
    """Return `pool_vectors(...) @ weight` without materialising the pooled vectors."""
    padded, weights = simd.pad_columns(vectors), simd.pad_columns(weight[None])
    dots = np.empty(len(edges), np.float32)

    def process_rows(rows: slice) -> None:
        _pool_and_project_rows(
            padded, edges.offsets[rows.start :], edges.nodes, edges.coefficients, use_mean, weights, dots[rows]
        )

    map_in_parallel(process_rows, _partition_rows(vectors, edges))
    return dots


def compute_pool_gradients(
    vectors: Floats, edges: Hyperedges, use_mean: bool, scales: Floats, upstream: Floats
) -> tuple[Floats, Floats]:
    """Return the gradient for `vectors`, and `scales @ pooled`. Pooled row i has gradient `scales[i] * upstream[i]`.

    A single `upstream` row is broadcast. If members tie for an extreme, the first receives the whole gradient.
    """
    padded, upstream = simd.pad_columns(vectors), simd.pad_columns(upstream)

    def compute_gradients(rows: slice) -> Floats:
        gradients = simd.allocate_aligned(len(padded) + 1, padded.shape[1])
        gradients.fill(0)
        offsets = edges.offsets[rows.start :]
        row_gradient = upstream[rows] if len(upstream) > 1 else upstream
        _add_gradients(
            padded, offsets, edges.nodes, edges.coefficients, use_mean, scales[rows], row_gradient, gradients
        )
        return gradients

    gradients = reduce(iadd, map_in_parallel(compute_gradients, _partition_rows(vectors, edges)))[:, : vectors.shape[1]]
    return gradients[:-1], gradients[-1]


def _partition_rows(vectors: Floats, edges: Hyperedges) -> list[slice]:
    """Split a large job into two halves regardless of the thread count, so that rounding does not depend on it."""
    half = len(edges) // 2
    return (
        [slice(0, half), slice(half, None)]
        if len(edges.nodes) * vectors.shape[1] > _PARALLEL_THRESHOLD
        else [slice(0, None)]
    )


@simd.force_inline
def pool_lanes(
    vectors: Floats, nodes: Ints, coefficients: Floats, start: int, stop: int, use_mean: bool, column: int
) -> Vector:
    """Return `LANES` columns of the pooled vector of the hyperedge with entries `start:stop`."""
    if use_mean:
        return average_lanes(vectors, nodes, start, stop, column)
    tail_max, head_min = _compute_extremes(vectors, nodes, coefficients, start, stop, column)
    return simd.select_maximum(simd.broadcast_scalar(0), simd.subtract_vectors(tail_max, head_min))


@simd.force_inline
def average_lanes(vectors: Floats, nodes: Ints, start: int, stop: int, column: int) -> Vector:
    mean, member_weight = simd.broadcast_scalar(0), simd.broadcast_scalar(1 / (stop - start))
    for entry in range(start, stop):
        mean = simd.multiply_add(member_weight, simd.load_vector(vectors, nodes[entry], column), mean)
    return mean


@simd.force_inline
def _compute_extremes(
    vectors: Floats, nodes: Ints, coefficients: Floats, start: int, stop: int, column: int
) -> tuple[Vector, Vector]:
    """Return the tail's maximum and the head's minimum."""
    tail_max, head_min = simd.broadcast_scalar(-np.inf), simd.broadcast_scalar(np.inf)
    for entry in range(start, stop):
        member = simd.load_vector(vectors, nodes[entry], column)
        if coefficients[entry] <= 0:
            tail_max = simd.select_maximum(tail_max, member)
        if coefficients[entry] >= 0:
            head_min = simd.select_minimum(head_min, member)
    return tail_max, head_min


@kernel
def _pool_rows(
    vectors: Floats, offsets: Ints, nodes: Ints, coefficients: Floats, use_mean: bool, pooled: Floats
) -> None:
    for row in range(len(pooled)):
        start, stop = offsets[row], offsets[row + 1]
        for column in range(0, vectors.shape[1], LANES):
            simd.store_vector(
                pooled, row, column, pool_lanes(vectors, nodes, coefficients, start, stop, use_mean, column)
            )


@kernel
def _pool_and_project_rows(
    vectors: Floats, offsets: Ints, nodes: Ints, coefficients: Floats, use_mean: bool, weight: Floats, dots: Floats
) -> None:
    for row in range(len(dots)):
        start, stop = offsets[row], offsets[row + 1]
        terms = simd.broadcast_scalar(0)
        for column in range(0, vectors.shape[1], LANES):
            pooled = pool_lanes(vectors, nodes, coefficients, start, stop, use_mean, column)
            terms = simd.multiply_add(pooled, simd.load_vector(weight, 0, column), terms)
        dots[row] = simd.sum_lanes(terms)


@kernel
def _add_gradients(
    vectors: Floats,
    offsets: Ints,
    nodes: Ints,
    coefficients: Floats,
    use_mean: bool,
    scales: Floats,
    upstream: Floats,
    gradients: Floats,
) -> None:
    """Accumulate into `gradients`, which has one row per node and a last row for `scales @ pooled`.

    Mean pooling divides the gradient equally among the members. Maxmin passes it to the tail's maximum and its negation
    to the head's minimum, in the columns where maxmin is positive.
    """
    for row, scale in enumerate(scales):
        start, stop = offsets[row], offsets[row + 1]
        factor = simd.broadcast_scalar(scale / (stop - start) if use_mean else scale)
        for column in range(0, vectors.shape[1], LANES):
            row_gradient = simd.multiply_vectors(
                factor, simd.load_vector(upstream, min(row, len(upstream) - 1), column)
            )
            if use_mean:
                pooled = average_lanes(vectors, nodes, start, stop, column)
                for entry in range(start, stop):
                    simd.accumulate_vector(gradients, nodes[entry], column, row_gradient)
            else:
                tail_max, head_min = _compute_extremes(vectors, nodes, coefficients, start, stop, column)
                pooled = simd.select_maximum(simd.broadcast_scalar(0), simd.subtract_vectors(tail_max, head_min))
                max_gradient = min_gradient = simd.subtract_vectors(
                    row_gradient, simd.select_where_at_least(head_min, tail_max, row_gradient)
                )
                for entry in range(start, stop):
                    member = simd.load_vector(vectors, nodes[entry], column)
                    tail_gradient = (
                        simd.select_where_at_least(member, tail_max, max_gradient)
                        if coefficients[entry] <= 0
                        else simd.broadcast_scalar(0)
                    )
                    head_gradient = (
                        simd.select_where_at_least(head_min, member, min_gradient)
                        if coefficients[entry] >= 0
                        else simd.broadcast_scalar(0)
                    )
                    simd.accumulate_vector(
                        gradients, nodes[entry], column, simd.subtract_vectors(tail_gradient, head_gradient)
                    )
                    max_gradient = simd.subtract_vectors(max_gradient, tail_gradient)
                    min_gradient = simd.subtract_vectors(min_gradient, head_gradient)
            simd.accumulate_vector(
                gradients, len(vectors), column, simd.multiply_vectors(simd.broadcast_scalar(scale), pooled)
            )
