"""Graphs and hyperedges as tensors on a device, and the interface of the operations from which a network is built."""

from abc import ABC, abstractmethod
from copy import copy
from functools import cached_property
from typing import Literal, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from models.core.arrays import Ints, compute_offsets
from models.core.hyperedges import Hyperedges

NEGATIVE_SLOPE = 0.2  # of equation 11's LeakyReLU
_MAX_SEGMENT_LENGTH = 64  # on a GPU one thread sums a segment, so a hub's whole row would delay every other


class MessageGraph:
    """Ã = A + I in sorted CSR form. Entry `e` of row `i` sends a message from `sources[e]` to node `i`."""

    def __init__(self, adjacency: sp.csr_array, device: torch.device) -> None:
        self._matrix = adjacency + sp.eye_array(adjacency.shape[0], dtype=np.float32, format="csr")
        self._matrix.sort_indices()
        self.device = device
        self.offsets, self.sources = map(self._to_tensor, (self._matrix.indptr, self._matrix.indices))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def entry_indices(self) -> Tensor:
        return torch.arange(len(self.sources), dtype=torch.int32, device=self.device)

    @cached_property
    def targets(self) -> Tensor:
        return torch.repeat_interleave(self.offsets.diff().long(), output_size=len(self.sources))

    @cached_property
    def normalised_weights(self) -> Tensor:
        """The entries of D̃^-½ Ã D̃^-½ (equation 1)."""
        scales = self.offsets.diff().float().rsqrt()
        return scales[self.targets] * scales[self.sources]

    @cached_property
    def reverse_entries(self) -> Tensor:
        """The index of entry (j, i) for each entry (i, j). Ã is symmetric, so this permutation transposes values."""
        matrix = self._matrix
        entries = np.arange(matrix.nnz, dtype=np.int32)
        return self._to_tensor(sp.csr_array((entries, matrix.indices, matrix.indptr), matrix.shape).tocsc().data)

    @cached_property
    def segments(self) -> tuple[Tensor, Tensor, Tensor]:
        """The rows split into short segments: each segment's first entry, all segment indices, and each row's first."""
        starts = self._matrix.indptr[:-1]
        counts = -(-np.diff(self._matrix.indptr) // _MAX_SEGMENT_LENGTH)
        offsets = compute_offsets(counts)
        indices = np.arange(offsets[-1])
        first_entries = np.repeat(starts - _MAX_SEGMENT_LENGTH * offsets[:-1], counts) + _MAX_SEGMENT_LENGTH * indices
        return self._to_tensor(first_entries), self._to_tensor(indices), self._to_tensor(offsets[:-1])

    def _to_tensor(self, indices: Ints) -> Tensor:
        return torch.as_tensor(indices.astype(np.int32), device=self.device)


class EdgeTensors:
    """Hyperedges on a device. `layout` has their sizes and sides, and `nodes` their members."""

    def __init__(self, edges: Hyperedges, device: torch.device) -> None:
        self.layout = edges
        self.nodes = torch.as_tensor(edges.nodes, device=device)
        self._cache: dict[str, tuple[Tensor, ...]] = {}  # shared with the copies from `replace_nodes`

    def replace_nodes(self, nodes: Tensor) -> Self:
        """Return hyperedges with the same layout and other members, without a transfer from the host."""
        replaced = copy(self)
        replaced.nodes = nodes
        return replaced

    def get_row_indices(self) -> tuple[Tensor, ...]:
        """Return each hyperedge's first entry, and each entry's hyperedge."""
        if "rows" not in self._cache:
            self._cache["rows"] = self._to_tensors(self.layout.offsets[:-1], self.layout.entry_rows)
        return self._cache["rows"]

    def get_side_indices(self) -> tuple[Tensor, ...]:
        """Return the entries of all tails and then of all heads, whether each is in a head, and each side's start.

        The members of an undirected set are on both sides.
        """
        if "sides" not in self._cache:
            masks = self.layout.coefficients <= 0, self.layout.coefficients >= 0
            is_head, entries = np.divmod(np.flatnonzero(masks), len(self.nodes))
            starts = compute_offsets(np.concatenate([self.layout.count_entries(mask) for mask in masks]))[:-1]
            self._cache["sides"] = self._to_tensors(entries, is_head, starts)
        return self._cache["sides"]

    def _to_tensors(self, *arrays: Ints) -> tuple[Tensor, ...]:
        return tuple(torch.as_tensor(array.astype(np.int64), device=self.nodes.device) for array in arrays)


Activation = Literal["relu", "elu"] | None


class GnnBackend(ABC):
    """The operations whose fastest implementation depends on the device."""

    device: torch.device
    keeps_batches_on_device = False  # true where a transfer from the host costs more than computing on all nodes

    @abstractmethod
    def multiply_sparse(self, graph: MessageGraph, weights: Tensor, x: Tensor) -> Tensor:
        """Multiply the matrix whose entries are `weights` by `x` [nodes, width]. Not differentiable."""

    @abstractmethod
    def compute_entry_dots(self, graph: MessageGraph, target_vectors: Tensor, source_vectors: Tensor) -> Tensor:
        """Return `target_vectors[i] · source_vectors[j]` for each graph entry (i, j). Not differentiable."""

    @abstractmethod
    def compute_attention(self, terms: Tensor, graph: MessageGraph) -> Tensor:
        """Equation 12: source and target terms [2, heads, nodes] → attention coefficients [heads, entries]."""

    @abstractmethod
    def apply_dropout(self, x: Tensor, rate: float, activation: Activation = None) -> Tensor:
        """Apply `activation`, if any, and then dropout with probability `rate`."""

    @abstractmethod
    def pool_edges(self, vectors: Tensor, edges: EdgeTensors, use_mean: bool) -> Tensor:
        """Apply mean pooling if `use_mean`, else maxmin pooling: [nodes, width] → [hyperedges, width]."""

    def pool_and_project(self, vectors: Tensor, edges: EdgeTensors, use_mean: bool, weight: Tensor) -> Tensor:
        """Pool, then apply the paper's linear head `weight` [width]. Return [hyperedges]."""
        return self.pool_edges(vectors, edges, use_mean) @ weight

    def should_skip_zeros(self, x: Tensor, out_channels: int) -> bool:
        """Return whether `apply_linear` is faster for `x` with `skip_zeros`."""
        return False

    def apply_linear(self, x: Tensor, weight: Tensor, skip_zeros: bool) -> Tensor:
        """Return XWᵀ. If `skip_zeros`, the zeros of `x` need no gradient."""
        return nn.functional.linear(x, weight)

    def apply_linear_per_head(self, head_inputs: list[Tensor], weight: Tensor, bias: Tensor) -> Tensor:
        """Concatenate XWᵀ + b over the heads. `weight` is [heads × out, in] and `bias` is [heads × out]."""
        if len(head_inputs) == 1:
            return nn.functional.linear(head_inputs[0], weight, bias)
        weights = torch.unflatten(weight, 0, (len(head_inputs), -1))
        outputs = torch.baddbmm(bias.view(len(head_inputs), 1, -1), torch.stack(head_inputs), weights.mT)
        return outputs.transpose(0, 1).flatten(1)
