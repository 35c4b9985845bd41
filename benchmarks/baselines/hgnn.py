"""HGNN (Feng et al., 2019): a convolution with the normalised hypergraph operator, then maxmin and a linear layer."""

import numpy as np
import scipy.sparse as sp
from torch import Tensor, nn

from benchmarks.baselines.neural import HIDDEN_SIZE, NeuralBaseline
from models.core.arrays import Floats
from models.core.hyperedges import Hyperedges
from models.gnn.functions import pool_tensor
from models.learning.dataset import Dataset


def propagate_values(incidence: sp.csr_array, values: Floats) -> Floats:
    """Apply Dv^-½ H De^-1 Hᵀ Dv^-½ to `values` [nodes, width], where `incidence` is Hᵀ."""
    node_scales = np.maximum(incidence.sum(axis=0), 1)[:, None] ** -0.5
    edge_values = incidence @ (node_scales * values) / np.maximum(incidence.sum(axis=1), 1)[:, None]
    propagated: Floats = node_scales * (incidence.T @ edge_values)
    return propagated


class HGNN(NeuralBaseline):
    def __init__(self, inputs: Floats, data: Dataset) -> None:
        # Add a self-loop hyperedge per node. Otherwise a node in no training hyperedge would lose its features.
        self_loops = sp.eye_array(data.node_count, dtype=np.float32)
        super().__init__(
            propagate_values(
                sp.vstack([data.edges.to_incidence_matrix(data.node_count), self_loops], format="csr"), inputs
            )
        )
        self.layer, self.head = nn.Linear(inputs.shape[1], HIDDEN_SIZE), nn.Linear(HIDDEN_SIZE, 1)

    def forward(self, edges: Hyperedges) -> Tensor:
        nodes, inverse_indices = np.unique(edges.nodes, return_inverse=True)
        vectors = self.layer(self.inputs[nodes]).relu()
        logits: Tensor = self.head(pool_tensor(vectors, Hyperedges.from_sizes(edges.sizes, inverse_indices), False))[
            :, 0
        ]
        return logits
