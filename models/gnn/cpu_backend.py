"""The backend for the CPU, built on compiled kernels."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from models.core.hyperedges import Hyperedges
from models.gnn import functions
from models.gnn.backend import Activation, EdgeTensors, GnnBackend, MessageGraph
from models.gnn.dropout import apply_fused_dropout
from models.gnn.sparse_linear import apply_narrow_linear, apply_sparse_linear, is_narrow, is_sparse_product_faster

_MIN_ONEDNN_WIDTH = 256  # input width from which oneDNN's speed outweighs its copies


class CpuBackend(GnnBackend):
    device = torch.device("cpu")

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        # Freeing a block this large raises glibc's mmap threshold, so smaller blocks are reused without page faults at
        # every step.
        np.empty(31 * 2**20, np.uint8)

    def multiply_sparse(self, graph: MessageGraph, weights: Tensor, x: Tensor) -> Tensor:
        """Use `embedding_bag`, which is vectorised and multithreaded."""
        return nn.functional.embedding_bag(
            graph.sources, x.detach(), graph.offsets[:-1], mode="sum", per_sample_weights=weights.detach()
        )

    def compute_entry_dots(self, graph: MessageGraph, target_vectors: Tensor, source_vectors: Tensor) -> Tensor:
        return functions.compute_entry_dots(graph, target_vectors, source_vectors)

    def compute_attention(self, terms: Tensor, graph: MessageGraph) -> Tensor:
        return functions.compute_attention(terms, graph)

    def apply_dropout(self, x: Tensor, rate: float, activation: Activation = None) -> Tensor:
        return apply_fused_dropout(x, rate, self._rng, activation)

    def pool_edges(self, vectors: Tensor, edges: EdgeTensors, use_mean: bool) -> Tensor:
        return functions.pool_tensor(vectors, _to_hyperedges(edges), use_mean)

    def pool_and_project(self, vectors: Tensor, edges: EdgeTensors, use_mean: bool, weight: Tensor) -> Tensor:
        return functions.pool_and_project_tensor(vectors, _to_hyperedges(edges), use_mean, weight)

    def should_skip_zeros(self, x: Tensor, out_channels: int) -> bool:
        return is_sparse_product_faster(x, out_channels)

    def apply_linear(self, x: Tensor, weight: Tensor, skip_zeros: bool) -> Tensor:
        return apply_sparse_linear(x[None], weight.T[None]) if skip_zeros else _apply_dense_linear(x, weight)

    def apply_linear_per_head(self, head_inputs: list[Tensor], weight: Tensor, bias: Tensor) -> Tensor:
        weights, biases = torch.unflatten(weight, 0, (len(head_inputs), -1)), bias.view(len(head_inputs), -1)
        if is_narrow(weight.shape[1], biases.shape[1]):
            return apply_narrow_linear(torch.stack(head_inputs), weights, biases)
        if len(head_inputs) == 1:
            return _apply_dense_linear(head_inputs[0], weight, bias)
        return torch.cat(list(map(_apply_dense_linear, head_inputs, weights, biases, strict=False)), dim=1)


def _to_hyperedges(edges: EdgeTensors) -> Hyperedges:
    return replace(edges.layout, nodes=edges.nodes.int().numpy())


def _apply_dense_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return XWᵀ + b. Wide inputs use oneDNN, because torch's default, MKL, takes twice as long on AMD."""
    if x.shape[1] >= _MIN_ONEDNN_WIDTH and torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return nn.functional.linear(x.to_mkldnn(), weight, bias).to_dense()
    return nn.functional.linear(x, weight, bias)
