"""The networks of UGCN, UGAT, DGCN and DGAT: two graph layers, and the head of the paper or the tuned recipe."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from models.core.arrays import Arrays, Floats, add_key_prefix
from models.gnn.backend import EdgeTensors, GnnBackend
from models.gnn.inputs import GraphView
from models.gnn.layers import GAT, GCN
from models.gnn.recipe import OUTPUT_COUNT, Objective, Recipe

_HEAD_UNITS = 64


class GraphNetwork(nn.Module):
    """Two graph layers.

    The tuned recipe adds a linear skip connection from input to output, since two rounds of averaging preserve little
    of a node's own input.
    """

    def __init__(self, recipe: Recipe, backend: GnnBackend, in_channels: int) -> None:
        super().__init__()
        self.recipe, self.backend = recipe, backend
        hidden_size = recipe.hidden_size
        self.first: GAT | GCN
        self.second: GAT | GCN
        if recipe.attention:
            head_channels = math.ceil(hidden_size / recipe.heads) if recipe.tuned else hidden_size
            self.first = GAT(backend, in_channels, head_channels, recipe.heads, recipe.dropout)
            self.second = GAT(backend, recipe.heads * head_channels, hidden_size, 1, recipe.dropout, hidden=True)
        else:
            self.first = GCN(backend, in_channels, hidden_size)
            self.second = GCN(backend, hidden_size, hidden_size, hidden=True)
        self.skip = nn.Linear(in_channels, hidden_size, bias=False) if recipe.tuned else None

    @torch.no_grad()
    def initialise_parameters(self, rng: np.random.Generator) -> None:
        """Set Glorot uniform weights and zero biases, identically on every device, and move to the backend's."""
        self.to(self.backend.device)
        for _, parameter in sorted(self.named_parameters(), key=lambda item: item[0]):
            parameter.zero_()
            if parameter.dim() > 1:
                bound = math.sqrt(6 / sum(parameter.shape[-2:]))
                parameter.copy_(torch.from_numpy(rng.uniform(-bound, bound, tuple(parameter.shape))))

    @property
    def dropout_rate(self) -> float:
        return self.recipe.dropout if self.training else 0

    def embed_nodes(self, view: GraphView) -> Tensor:
        """X [nodes, in] → Z [nodes, hidden].

        GCN, equation 3: Z = Â ReLU(ÂXW₀) W₁. GAT, equations 15 and 16: Z = ELU(GAT(ELU(GAT(X)))).
        """
        (x, graph), apply_dropout, rate = view.tensors, self.backend.apply_dropout, self.dropout_rate
        if self.recipe.attention:
            hidden_activations = apply_dropout(self.first(apply_dropout(x, rate), graph), rate, "elu")
            vectors = apply_dropout(self.second(hidden_activations, graph), 0, "elu")
        else:
            vectors = self.second(apply_dropout(self.first(x, graph), rate, "relu"), graph)
        return vectors if self.skip is None else vectors + self.skip(x)

    @torch.no_grad()
    def export_arrays(self, view: GraphView, encoding: Arrays) -> Arrays:
        """Return the node embeddings and, if nodes have attributes, the weights that embed a new node."""
        arrays = {"vectors": _to_cpu_array(self.eval().embed_nodes(view))}
        if not encoding:
            return arrays
        layers = {"first": _export_layer(self.first.lin.weight, self.first.bias)}
        layers["second"] = _export_layer(self.second.lin.weight, self.second.bias)
        if self.skip is not None:
            layers["skip"] = _export_layer(self.skip.weight, torch.zeros_like(self.second.bias))
        return arrays | encoding | add_key_prefix("layers", layers)


class PaperNetwork(GraphNetwork):
    """Pooling, one linear existence head per objective and, if directed, a bilinear direction head."""

    def __init__(self, recipe: Recipe, backend: GnnBackend, in_channels: int, objectives: Iterable[Objective]) -> None:
        super().__init__(recipe, backend, in_channels)
        self.heads = nn.ModuleDict({objective: nn.Linear(recipe.hidden_size, 1) for objective in objectives})
        if recipe.directed:
            self.direction = nn.Parameter(torch.zeros(recipe.hidden_size, recipe.hidden_size))
            self.direction_bias = nn.Parameter(torch.zeros(1))
            self.direction_log_variance = nn.Parameter(torch.zeros(()))

    def compute_existence_logits(self, vectors: Tensor, edges: EdgeTensors, objective: Objective) -> Tensor:
        """Return equations 7, 8 and 17 before the sigmoid."""
        weight, bias = self.heads[objective].parameters()
        return self.backend.pool_and_project(vectors, edges, self.recipe.use_mean, weight.view(-1)) + bias

    def compute_direction_logits(self, vectors: Tensor, sides: EdgeTensors) -> Tensor:
        """Return equations 18 and 19 before the sigmoid: mean(tail)ᵀ W mean(head) + b. `sides` has the tails first."""
        tails, heads = self.backend.pool_edges(vectors, sides, use_mean=True).chunk(2)
        return ((tails @ self.direction) * heads).sum(dim=1) + self.direction_bias

    def scale_direction_loss(self, loss: Tensor) -> Tensor:
        """Return λ·L_D of equation 21. An unconstrained λ would decrease forever, so λ = exp(−s) and s is added."""
        return (-self.direction_log_variance).exp() * loss + self.direction_log_variance

    def export_arrays(self, view: GraphView, encoding: Arrays) -> Arrays:
        """Add the heads, each as one unit of `PooledScorer` with no effective floor."""
        arrays = super().export_arrays(view, encoding)
        constants = {"by_size": 0, "floor": np.finfo(np.float32).min, "output": 1}
        for objective, head in self.heads.items():
            head_arrays = {name: _to_cpu_array(parameter) for name, parameter in head.named_parameters()}
            head_arrays |= {name: np.full(1, value, np.float32) for name, value in constants.items()}
            arrays |= add_key_prefix(objective, head_arrays)
        if self.recipe.directed:
            arrays |= {"direction": _to_cpu_array(self.direction), "direction_by_size": np.zeros(1, np.float32)}
        return arrays


class MemberTensors(NamedTuple):
    """The input of the tuned recipe's head, for a batch of candidates."""

    edges: EdgeTensors  # of nodes, with the sides that pooling uses
    member_rows: EdgeTensors  # the same hyperedges, undirected, whose members are the rows of `features`
    features: Tensor  # standardised [members, width]
    inverse_sizes: Tensor  # [members, 1]: of each member's candidate


class TunedNetwork(GraphNetwork):
    """A head that sees each member in the context of its candidate. `MemberScorer` computes the same without torch.

    member    = two layers on [pair features, z, z ⊙ the other members' sum of z / size]
    candidate = one layer on [pooled z, mean and maxmin of the members]
    """

    def __init__(self, recipe: Recipe, backend: GnnBackend, in_channels: int, feature_width: int) -> None:
        super().__init__(recipe, backend, in_channels)
        self.head = nn.ModuleDict(
            {
                "features": nn.Linear(feature_width, _HEAD_UNITS),
                "vectors": nn.Linear(2 * recipe.hidden_size, _HEAD_UNITS),
                "member": nn.Linear(_HEAD_UNITS, _HEAD_UNITS),
                "replaced": nn.Linear(_HEAD_UNITS, 1),
                "candidate": nn.Linear(recipe.hidden_size + 2 * _HEAD_UNITS, _HEAD_UNITS),
                "output": nn.Linear(_HEAD_UNITS, OUTPUT_COUNT),
            }
        )

    def forward(self, view: GraphView, members: MemberTensors) -> tuple[Tensor, Tensor]:
        """Return the logits [candidates, OUTPUT_COUNT], and the logit [members] that each member is a replacement."""
        head, pool_edges, apply_dropout = self.head, self.backend.pool_edges, self.backend.apply_dropout
        edges, member_rows, features, inverse_sizes = members
        vectors = apply_dropout(self.embed_nodes(view), self.dropout_rate)
        own = nn.functional.embedding(edges.nodes, vectors)
        means = nn.functional.embedding(edges.get_row_indices()[1], pool_edges(vectors, edges, True))
        interactions = own * (means - own * inverse_sizes)
        hidden = head["features"](features)
        hidden = apply_dropout(hidden + head["vectors"](torch.cat([own, interactions], dim=1)), 0, "relu")
        hidden = apply_dropout(head["member"](hidden), 0, "relu")
        pooled = [pool_edges(hidden, member_rows, use_mean) for use_mean in (True, False)]
        candidates = head["candidate"](torch.cat([pool_edges(vectors, edges, self.recipe.use_mean), *pooled], dim=1))
        return head["output"](candidates.relu()), head["replaced"](hidden).view(-1)

    def export_arrays(self, view: GraphView, encoding: Arrays) -> Arrays:
        layers = {name: _export_layer(*layer.parameters()) for name, layer in self.head.items()}
        return super().export_arrays(view, encoding) | add_key_prefix("head", layers)


def _export_layer(weight: Tensor, bias: Tensor) -> Floats:
    """Return the matrix [inputs + 1, outputs] whose last row is the bias."""
    return _to_cpu_array(torch.cat([weight.T, bias[None]]))


def _to_cpu_array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().contiguous().numpy()
