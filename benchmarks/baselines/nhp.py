"""NHP (Yadati et al., 2020): one graph convolution inside each candidate, which is treated as a clique."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from benchmarks.baselines.neural import (
    HIDDEN_SIZE,
    NeuralBaseline,
    compute_existence_loss,
    gather_members,
    sum_by_hyperedge,
)
from models.core.arrays import Floats
from models.core.hyperedges import Hyperedges
from models.gnn.functions import pool_tensor
from models.gnn.pooling import split_tails_and_heads


class NHP(NeuralBaseline):
    """NHP-U. On reactions it uses directed maxmin pooling."""

    def __init__(self, inputs: Floats, use_mean_pooling: bool) -> None:
        super().__init__(inputs)
        self.use_mean_pooling = use_mean_pooling
        self.layer, self.head = nn.Linear(2 * inputs.shape[1], HIDDEN_SIZE), nn.Linear(HIDDEN_SIZE, 1)

    def embed_members(self, edges: Hyperedges) -> tuple[Tensor, Hyperedges]:
        """Embed each incidence entry from its node's input and the mean input of the other members.

        Return `(embeddings, entries)`, where `entries` is `edges` re-indexed to the rows of `embeddings`.
        """
        member_inputs = gather_members(self.inputs, edges)
        other_count = torch.from_numpy(edges.sizes[edges.entry_rows, None] - 1)
        other_means = (sum_by_hyperedge(member_inputs, edges)[edges.entry_rows] - member_inputs) / other_count
        entries = replace(edges, nodes=np.arange(len(edges.nodes), dtype=np.int32))
        return self.layer(torch.cat([member_inputs, other_means], dim=1)).relu(), entries

    def forward(self, edges: Hyperedges) -> Tensor:
        return self.compute_existence_logits(*self.embed_members(edges))

    def compute_existence_logits(self, members: Tensor, entries: Hyperedges) -> Tensor:
        logits: Tensor = self.head(pool_tensor(members, entries, self.use_mean_pooling))[:, 0]
        return logits


class DirectedNHP(NHP):
    """NHP-D adds a bilinear score between the means of the two sides."""

    def __init__(self, inputs: Floats, use_mean_pooling: bool) -> None:
        super().__init__(inputs, use_mean_pooling)
        self.direction = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE, bias=False)

    def compute_direction_logits(self, members: Tensor, entries: Hyperedges) -> Tensor:
        tails, heads = (pool_tensor(members, side, True) for side in split_tails_and_heads(entries))
        logits: Tensor = (self.direction(tails) * heads).sum(dim=1)
        return logits

    def compute_loss(self, positives: Hyperedges, negatives: Hyperedges, tuned: bool) -> Tensor:
        """Add a direction loss, as in the directed networks: against reversals if `tuned`, else against negatives."""
        members, entries = self.embed_members(Hyperedges.concatenate([positives, negatives]))
        loss = compute_existence_loss(self.compute_existence_logits(members, entries), len(positives), tuned)
        irreversible = ~entries.reversible
        labelled = entries.select_rows(irreversible & (np.arange(len(entries)) < len(positives)))
        direction_negatives = (
            labelled.swap_sides()
            if tuned
            else entries.select_rows(irreversible & (np.arange(len(entries)) >= len(positives)))
        )
        direction_logits = (
            self.compute_direction_logits(members, labelled),
            self.compute_direction_logits(members, direction_negatives),
        )
        if tuned:
            return loss + softplus(direction_logits[1] - direction_logits[0]).mean() / 2
        return loss + compute_existence_loss(torch.cat(direction_logits), len(labelled), tuned)

    @torch.no_grad()
    def score_orientation(self, reactions: Hyperedges) -> Floats:
        members, entries = self.embed_members(reactions)
        return (
            self.compute_direction_logits(members, entries)
            - self.compute_direction_logits(members, entries.swap_sides())
        ).numpy()
