"""Hyper-SAGNN (Zhang, Zou and Ma, 2020): scores the distance between each member's static and dynamic embedding."""

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.baselines.neural import NeuralBaseline, gather_members, sum_by_hyperedge
from models.core.arrays import Floats
from models.core.hyperedges import Hyperedges

WIDTH, HEAD_COUNT = 64, 8


class HyperSAGNN(NeuralBaseline):
    def __init__(self, inputs: Floats) -> None:
        super().__init__(inputs)
        self.static, self.projections = nn.Linear(inputs.shape[1], WIDTH), nn.Linear(inputs.shape[1], 3 * WIDTH)
        self.dynamic, self.head = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 1)
        self.norms = nn.ModuleList([nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)])

    def forward(self, edges: Hyperedges) -> Tensor:
        x = gather_members(self.inputs, edges)
        static = self.norms[0](self.static(x).tanh())
        dynamic = self.norms[1](self.dynamic(self._apply_attention(self.projections(x), edges)).tanh())
        member_probabilities = self.head((dynamic - static) ** 2).sigmoid()[:, 0]
        return (sum_by_hyperedge(member_probabilities, edges) / torch.from_numpy(edges.sizes)).logit(eps=1e-6)

    def compute_loss(self, positives: Hyperedges, negatives: Hyperedges, tuned: bool) -> Tensor:
        """Return the logistic loss regardless of `tuned`, as in the Hyper-SAGNN paper."""
        return super().compute_loss(positives, negatives, tuned=True)

    @staticmethod
    def _apply_attention(projected: Tensor, edges: Hyperedges) -> Tensor:
        """Apply self-attention within each hyperedge, with the diagonal masked. Hyperedges are batched by size."""
        entry_sizes = edges.sizes[edges.entry_rows]
        order = np.argsort(entry_sizes, kind="stable")
        sizes, counts = np.unique(entry_sizes, return_counts=True)
        groups, results = torch.split(projected.index_select(0, torch.from_numpy(order)), counts.tolist()), []
        for size, group in zip(sizes.tolist(), groups, strict=True):
            queries, keys, values = group.view(-1, size, 3, HEAD_COUNT, WIDTH // HEAD_COUNT).permute(2, 0, 3, 1, 4)
            attention_mask = ~torch.eye(size, dtype=torch.bool)
            attended = nn.functional.scaled_dot_product_attention(queries, keys, values, attention_mask)
            results.append(attended.transpose(1, 2).reshape(-1, WIDTH))
        return torch.cat(results).index_select(0, torch.from_numpy(np.argsort(order)))
