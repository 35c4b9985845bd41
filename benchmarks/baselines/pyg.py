"""Reference implementation of UGCN and UGAT (paper recipe) with stock PyG layers, for the CPU and a GPU."""

from itertools import permutations
from random import Random

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, elu, softplus
from torch_geometric.nn import GATConv, GCNConv
from torch_geometric.utils import scatter, to_torch_csr_tensor

from models.gnn.recipe import Recipe


class PygBaselineNetwork(nn.Module):
    def __init__(self, recipe: Recipe, edges: list[list[int]], x: Tensor) -> None:
        super().__init__()
        self.recipe = recipe
        self.edges = edges
        self.x = x
        self.nodes = torch.tensor([node for edge in edges for node in edge])
        self.rows = torch.tensor([row for row, edge in enumerate(edges) for _ in edge])
        self.edge_index = torch.tensor(sorted({pair for edge in edges for pair in permutations(edge, 2)})).T
        self.adjacency = to_torch_csr_tensor(self.edge_index, size=len(x))
        hidden_size = recipe.hidden_size
        if recipe.attention:
            self.first_layer = GATConv(x.shape[1], hidden_size, heads=recipe.heads, dropout=recipe.dropout)
            self.second_layer = GATConv(recipe.heads * hidden_size, hidden_size, dropout=recipe.dropout)
        else:
            self.first_layer = GCNConv(x.shape[1], hidden_size, cached=True)
            self.second_layer = GCNConv(hidden_size, hidden_size, cached=True)
        self.head = nn.Linear(hidden_size, 1)

    def forward(self) -> Tensor:
        """Return the node embeddings."""
        dropout_rate = self.recipe.dropout if self.training else 0
        if self.recipe.attention:
            hidden = elu(self.first_layer(dropout(self.x, dropout_rate), self.adjacency))
            return elu(self.second_layer(dropout(hidden, dropout_rate), self.adjacency))
        vectors: Tensor = self.second_layer(
            dropout(self.first_layer(self.x, self.adjacency).relu(), dropout_rate), self.adjacency
        )
        return vectors

    def score_hyperedges(self, vectors: Tensor, nodes: Tensor, rows: Tensor) -> Tensor:
        members = vectors[nodes]
        maxima, minima = (
            scatter(members, rows, dim_size=len(self.edges), reduce=reduction) for reduction in ("max", "min")
        )
        return torch.sigmoid(self.head(maxima - minima))

    def sample_negatives(self, rng: Random) -> Tensor:
        """Return the concatenated members of one negative per hyperedge."""
        nodes = range(len(self.x))
        halves = (rng.sample(edge, len(edge) // 2) + rng.sample(nodes, (len(edge) + 1) // 2) for edge in self.edges)
        return torch.tensor([node for negative in halves for node in negative])

    def fit(self) -> Tensor:
        rng = Random(0)
        optimiser = torch.optim.Adam(self.parameters(), self.recipe.learning_rate)
        for _ in range(self.recipe.epochs):
            vectors = self.forward()
            negatives, positives = (
                self.score_hyperedges(vectors, nodes, self.rows) for nodes in (self.sample_negatives(rng), self.nodes)
            )
            optimiser.zero_grad()
            torch.autograd.backward(softplus(negatives.mean() - positives).mean())
            optimiser.step()
        with torch.no_grad():
            return self.eval().forward()


class GpuPygBaselineNetwork(PygBaselineNetwork):
    """Keeps its graph on the GPU, as CSR for GCN and as an edge list for GAT, and samples its negatives there."""

    def __init__(self, recipe: Recipe, edges: list[list[int]], x: Tensor) -> None:
        super().__init__(recipe, edges, x)
        self.cuda()
        self.adjacency = (self.edge_index if recipe.attention else self.adjacency).cuda()
        self.x, self.nodes, self.rows = x.cuda(), self.nodes.cuda(), self.rows.cuda()

    def sample_negatives(self, rng: Random) -> Tensor:
        is_replaced = torch.rand(len(self.nodes), device="cuda") < 0.5
        return torch.where(is_replaced, torch.randint_like(self.nodes, len(self.x)), self.nodes)
