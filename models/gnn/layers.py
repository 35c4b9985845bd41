"""GCN and GAT layers, with PyG's parameter names. They store one scalar per link, where PyG stores one vector."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from models.gnn.backend import GnnBackend, MessageGraph


class _Aggregate(torch.autograd.Function):
    """For each node, the weighted sum of its neighbours' rows of `x`. `weights` has one value per graph entry."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor | None, graph: MessageGraph, backend: GnnBackend) -> Tensor:
        """If `weights` is None, use the graph's normalised weights, which are symmetric."""
        x = x.contiguous()
        ctx.save_for_backward(None if weights is None else x, weights)
        ctx.graph, ctx.backend = graph, backend
        return backend.multiply_sparse(graph, graph.normalised_weights if weights is None else weights, x)

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor | None, Tensor | None, None, None]:
        (x, weights), graph, upstream = ctx.saved_tensors, ctx.graph, upstreams[0].contiguous()
        x_gradient = weights_gradient = None
        if ctx.needs_input_grad[0]:
            transposed = graph.normalised_weights if weights is None else weights.index_select(0, graph.reverse_entries)
            x_gradient = ctx.backend.multiply_sparse(graph, transposed, upstream)
        if ctx.needs_input_grad[1]:
            weights_gradient = ctx.backend.compute_entry_dots(graph, upstream, x)
        return x_gradient, weights_gradient, None, None


_aggregate_neighbours: Callable[[Tensor, Tensor | None, MessageGraph, GnnBackend], Tensor] = _Aggregate.apply


class _Linear(nn.Module):
    """The input of a `hidden` layer comes from `apply_dropout` with an activation, so its zeros need no gradient."""

    def __init__(self, backend: GnnBackend, in_channels: int, out_channels: int, hidden: bool) -> None:
        super().__init__()
        self._backend, self._is_hidden = backend, hidden
        # The shape is [out, in] as in torch. A hidden layer's weight is stored transposed, for `apply_sparse_linear`.
        self.weight = nn.Parameter(
            torch.zeros(in_channels, out_channels).T if hidden else torch.zeros(out_channels, in_channels)
        )

    def should_skip_zeros(self, x: Tensor) -> bool:
        return self._is_hidden and self._backend.should_skip_zeros(x, len(self.weight))

    def forward(self, x: Tensor) -> Tensor:
        return self._backend.apply_linear(x, self.weight, self.should_skip_zeros(x))


class GCN(nn.Module):
    """Equation 1 before its activation: ÂXWᵀ + b, where Â is `MessageGraph.normalised_weights`."""

    def __init__(self, backend: GnnBackend, in_channels: int, out_channels: int, hidden: bool = False) -> None:
        super().__init__()
        self._backend = backend
        self.lin = _Linear(backend, in_channels, out_channels, hidden)
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, x: Tensor, graph: MessageGraph) -> Tensor:
        backend = self._backend
        if x.shape[1] <= len(self.bias) and not self.lin.should_skip_zeros(x):  # aggregate on the narrower side
            sums = _aggregate_neighbours(x, None, graph, backend)
            return backend.apply_linear_per_head([sums], self.lin.weight, self.bias)
        return _aggregate_neighbours(self.lin(x), None, graph, backend).add_(self.bias)


class GAT(nn.Module):
    """Equations 10 to 14 before the activation: for each head, Σ_j α_ij W x_j + b over the neighbours j of node i.

    The heads' outputs are concatenated to [nodes, heads × out_channels].
    """

    def __init__(
        self, backend: GnnBackend, in_channels: int, out_channels: int, heads: int, dropout: float, hidden: bool = False
    ) -> None:
        super().__init__()
        self._backend, self._heads, self._dropout = backend, heads, dropout
        self.lin = _Linear(backend, in_channels, heads * out_channels, hidden)
        self.att_src = nn.Parameter(torch.zeros(1, heads, out_channels))
        self.att_dst = nn.Parameter(torch.zeros(1, heads, out_channels))
        self.bias = nn.Parameter(torch.zeros(heads * out_channels))

    def forward(self, x: Tensor, graph: MessageGraph) -> Tensor:
        backend = self._backend
        attention_vectors = torch.cat([self.att_src, self.att_dst])  # a of equation 11, [2, heads, out]
        if x.shape[1] < attention_vectors.shape[2]:  # aggregate on the narrower side
            matrices = torch.unflatten(self.lin.weight, 0, (self._heads, -1))  # [heads, out, in]
            alphas = self._compute_attention(torch.einsum("aho,hoi->ahi", attention_vectors, matrices) @ x.T, graph)
            sums = [_aggregate_neighbours(x, alpha, graph, backend) for alpha in alphas]
            return backend.apply_linear_per_head(sums, self.lin.weight, self.bias)
        messages = self.lin(x)
        if self._heads == 1:  # avoids the copies made by splitting and concatenating heads
            alphas = self._compute_attention((messages @ attention_vectors[:, 0].T).T[:, None], graph)
            return _aggregate_neighbours(messages, alphas.view(-1), graph, backend).add_(self.bias)
        messages = torch.unflatten(messages, 1, (self._heads, -1))
        alphas = self._compute_attention(torch.einsum("aho,nho->ahn", attention_vectors, messages), graph)
        sums = [
            _aggregate_neighbours(head, alpha, graph, backend)
            for head, alpha in zip(messages.unbind(1), alphas, strict=True)
        ]
        return torch.cat(sums, dim=1).add_(self.bias)

    def _compute_attention(self, terms: Tensor, graph: MessageGraph) -> Tensor:
        alphas = self._backend.compute_attention(terms, graph)
        return self._backend.apply_dropout(alphas, self._dropout if self.training else 0)
