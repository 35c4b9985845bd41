"""The backend for a GPU, built on sparse products. It has no custom kernels, so tests also run it on the CPU.

Floating-point atomic additions round differently in each run. Every sum here has a fixed order or adds integers, so
that a seed determines the model.
"""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.utils import softmax

from models.gnn.backend import NEGATIVE_SLOPE, Activation, EdgeTensors, GnnBackend, MessageGraph

_FIXED_POINT_SCALE = 2.0**38  # of the largest gradient; leaves 25 bits of an int64 for sums
_MAX_MODE = 2  # of `torch.embedding_bag`

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)", UserWarning)


class GpuBackend(GnnBackend):
    keeps_batches_on_device = True

    def __init__(self, device: torch.device, seed: int) -> None:
        self.device = device
        torch.manual_seed(seed)  # `dropout` takes no generator

    def multiply_sparse(self, graph: MessageGraph, weights: Tensor, x: Tensor) -> Tensor:
        return _sum_by_target(graph, x.detach(), graph.sources, weights.detach())

    def compute_entry_dots(self, graph: MessageGraph, target_vectors: Tensor, source_vectors: Tensor) -> Tensor:
        pattern = torch.sparse_csr_tensor(
            graph.offsets, graph.sources, graph.normalised_weights, (len(graph), len(graph)), check_invariants=False
        )
        dots: Tensor = torch.sparse.sampled_addmm(pattern, target_vectors, source_vectors.T, beta=0).values()
        return dots

    def compute_attention(self, terms: Tensor, graph: MessageGraph) -> Tensor:
        alphas: Tensor = _Attention.apply(terms, graph)
        return alphas

    def apply_dropout(self, x: Tensor, rate: float, activation: Activation = None) -> Tensor:
        return functional.dropout(getattr(functional, activation)(x) if activation else x, rate)

    def pool_edges(self, vectors: Tensor, edges: EdgeTensors, use_mean: bool) -> Tensor:
        if use_mean:
            return functional.embedding_bag(edges.nodes.long(), vectors, edges.get_row_indices()[0], mode="mean")
        pooled: Tensor = _MaxMin.apply(vectors, edges)
        return pooled


def _sum_by_target(graph: MessageGraph, table: Tensor, rows: Tensor, weights: Tensor | None = None) -> Tensor:
    """Return, for each node, the sum of `weights[e] * table[rows[e]]` over its entries e."""
    first_entries, segment_indices, first_segments = graph.segments
    sums = functional.embedding_bag(rows, table, first_entries, mode="sum", per_sample_weights=weights)
    return functional.embedding_bag(segment_indices, sums, first_segments, mode="sum")


class _Attention(torch.autograd.Function):
    """α_ij = exp(e_ij) / Σ_k exp(e_ik), where e_ij = LeakyReLU(terms[0, head, j] + terms[1, head, i])."""

    @staticmethod
    def forward(ctx: Any, terms: Tensor, graph: MessageGraph) -> Tensor:
        source_terms, target_terms = terms.mT
        logits = functional.leaky_relu_(source_terms[graph.sources].add_(target_terms[graph.targets]), NEGATIVE_SLOPE)
        logits = logits.contiguous()  # [entries, heads]
        alphas = softmax(logits, ptr=graph.offsets)
        ctx.graph, ctx.alphas, ctx.is_positive = graph, alphas, logits > 0
        by_head: Tensor = alphas.T.clone(memory_format=torch.contiguous_format)
        return by_head

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor, None]:
        graph, alphas = ctx.graph, ctx.alphas
        gradient = (alphas * upstreams[0].T).contiguous()
        gradient.addcmul_(alphas, _sum_by_target(graph, gradient, graph.entry_indices)[graph.targets], value=-1)
        gradient = torch.where(ctx.is_positive, gradient, NEGATIVE_SLOPE * gradient)
        sums = [_sum_by_target(graph, gradient, rows) for rows in (graph.reverse_entries, graph.entry_indices)]
        return torch.stack(sums).mT, None


class _MaxMin(torch.autograd.Function):
    """The tail's maximum minus the head's minimum, clamped at zero. The minimum is a maximum over negated vectors."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, edges: EdgeTensors) -> Tensor:
        entries, is_head, starts = edges.get_side_indices()
        rows = torch.add(edges.nodes[entries], is_head, alpha=len(vectors))
        maxima, _, _, ctx.extreme_rows = torch.embedding_bag(
            torch.cat([vectors, -vectors]), rows, starts, mode=_MAX_MODE
        )
        pooled = torch.add(*maxima.chunk(2)).relu_()
        ctx.save_for_backward(pooled)
        ctx.node_count = len(vectors)
        return pooled

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor, None]:
        upstream = upstreams[0]
        unit = (torch.linalg.vector_norm(upstream, torch.inf) / _FIXED_POINT_SCALE).clamp_(min=1e-37)
        counts = torch.where(ctx.saved_tensors[0] > 0, upstream / unit, 0).long()
        sums = counts.new_zeros(2 * ctx.node_count, counts.shape[1])
        for rows in ctx.extreme_rows.chunk(2):
            sums.scatter_add_(0, rows, counts)
        return torch.sub(*sums.chunk(2)) * unit, None
