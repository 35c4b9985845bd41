"""Differentiable CPU operations with custom backward passes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.core.arrays import Floats, Ints
from models.core.hyperedges import Hyperedges
from models.core.kernels import kernel
from models.gnn import pooling, simd
from models.gnn.backend import NEGATIVE_SLOPE, MessageGraph
from models.gnn.simd import LANES

NONZERO_EPSILON = 1e-12  # replaces a zero that needs a gradient, in kernels that skip zeros


def to_numpy(tensor: Tensor) -> Floats:
    return tensor.detach().contiguous().numpy()


class _Attention(torch.autograd.Function):
    """Equation 12: source and target terms [2, heads, nodes] → attention coefficients [heads, entries]."""

    @staticmethod
    def forward(ctx: Any, terms: Tensor, graph: MessageGraph) -> Tensor:
        ctx.offsets, ctx.sources, ctx.terms = graph.offsets.numpy(), graph.sources.numpy(), to_numpy(terms)
        ctx.alphas = _compute_softmax(ctx.offsets, ctx.sources, ctx.terms)
        return torch.from_numpy(ctx.alphas)

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor, None]:
        gradient = _compute_softmax_gradient(ctx.offsets, ctx.sources, ctx.terms, ctx.alphas, to_numpy(upstreams[0]))
        return torch.from_numpy(gradient), None


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, edges: Hyperedges, use_mean: bool) -> Tensor:
        ctx.arguments = to_numpy(vectors), edges, use_mean
        return torch.from_numpy(pooling.pool_vectors(*ctx.arguments))

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor, None, None]:
        vectors, edges, use_mean = ctx.arguments
        scales = np.ones(len(edges), np.float32)
        gradient, _ = pooling.compute_pool_gradients(vectors, edges, use_mean, scales, to_numpy(upstreams[0]))
        return torch.from_numpy(gradient), None, None


class _PoolDot(torch.autograd.Function):
    """Fused pooling and dot product. Neither the pooled vectors nor their gradient is materialised."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, edges: Hyperedges, use_mean: bool, weight: Tensor) -> Tensor:
        ctx.arguments = to_numpy(vectors), edges, use_mean
        ctx.weight = to_numpy(weight)
        return torch.from_numpy(pooling.pool_and_project_vectors(ctx.arguments[0], edges, use_mean, ctx.weight))

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor, None, None, Tensor]:
        vectors, edges, use_mean = ctx.arguments
        vectors_gradient, weight_gradient = pooling.compute_pool_gradients(
            vectors, edges, use_mean, to_numpy(upstreams[0]), ctx.weight[None]
        )
        return torch.from_numpy(vectors_gradient), None, None, torch.from_numpy(weight_gradient.copy())


compute_attention: Callable[[Tensor, MessageGraph], Tensor] = _Attention.apply
pool_tensor: Callable[[Tensor, Hyperedges, bool], Tensor] = _Pool.apply
pool_and_project_tensor: Callable[[Tensor, Hyperedges, bool, Tensor], Tensor] = _PoolDot.apply


def compute_entry_dots(graph: MessageGraph, target_vectors: Tensor, source_vectors: Tensor) -> Tensor:
    rows = simd.pad_columns(to_numpy(target_vectors)), simd.pad_columns(to_numpy(source_vectors))
    return torch.from_numpy(_compute_entry_dots(graph.offsets.numpy(), graph.sources.numpy(), *rows))


@kernel
def _compute_entry_dots(offsets: Ints, sources: Ints, target_vectors: Floats, source_vectors: Floats) -> Floats:
    """Return `target_vectors[i] · source_vectors[j]` for each graph entry (i, j)."""
    dots = np.empty(len(sources), np.float32)
    for target in range(len(offsets) - 1):
        for entry in range(offsets[target], offsets[target + 1]):
            terms, source = simd.broadcast_scalar(0), sources[entry]
            for column in range(0, target_vectors.shape[1], LANES):
                target_lanes, source_lanes = (
                    simd.load_vector(target_vectors, target, column),
                    simd.load_vector(source_vectors, source, column),
                )
                terms = simd.multiply_add(target_lanes, source_lanes, terms)
            dots[entry] = simd.sum_lanes(terms)
    return dots


@kernel
def _compute_softmax(offsets: Ints, sources: Ints, terms: Floats) -> Floats:
    """α_ij = exp(e_ij) / Σ_k exp(e_ik), where e_ij = LeakyReLU(terms[0, head, j] + terms[1, head, i])."""
    alphas = np.empty((terms.shape[1], len(sources)), np.float32)
    for head in range(len(alphas)):
        for target in range(len(offsets) - 1):
            largest, total = np.float32(-np.inf), np.float32(0)
            for entry in range(offsets[target], offsets[target + 1]):
                term = terms[0, head, sources[entry]] + terms[1, head, target]
                alphas[head, entry] = max(term, np.float32(NEGATIVE_SLOPE) * term)
                largest = max(largest, alphas[head, entry])
            for entry in range(offsets[target], offsets[target + 1]):
                alphas[head, entry] = np.exp(alphas[head, entry] - largest)
                total += alphas[head, entry]
            for entry in range(offsets[target], offsets[target + 1]):
                alphas[head, entry] /= total
    return alphas


@kernel
def _compute_softmax_gradient(offsets: Ints, sources: Ints, terms: Floats, alphas: Floats, upstream: Floats) -> Floats:
    """∂/∂e_ij = α_ij (g_ij − Σ_k α_ik g_ik), where g is `upstream`, backpropagated through LeakyReLU to both terms."""
    gradient = np.zeros(terms.shape, np.float32)
    for head in range(len(alphas)):
        for target in range(len(offsets) - 1):
            weighted_mean = np.float32(0)
            for entry in range(offsets[target], offsets[target + 1]):
                weighted_mean += alphas[head, entry] * upstream[head, entry]
            for entry in range(offsets[target], offsets[target + 1]):
                slope = np.float32(1 if terms[0, head, sources[entry]] + terms[1, head, target] > 0 else NEGATIVE_SLOPE)
                term_gradient = slope * alphas[head, entry] * (upstream[head, entry] - weighted_mean)
                gradient[0, head, sources[entry]] += term_gradient
                gradient[1, head, target] += term_gradient
    return gradient
