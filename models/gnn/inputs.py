"""Network inputs derived from a dataset: the adjacency matrix A and the input matrix X."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.preprocessing import maxabs_scale

from models.core.arrays import Bools, Floats, Ints
from models.core.threads import ProgressCallback
from models.gnn.attributes import FEATURE_WIDTH, encode_attributes, fit_attribute_encoding
from models.gnn.backend import MessageGraph
from models.learning.clique_expansion import build_clique_expansion
from models.learning.dataset import Dataset
from models.learning.deepwalk import train_deepwalk

_MAX_PAPER_INPUT_CELLS = 32_000_000
_HUB_COUNT = 16


@dataclass(frozen=True)
class GraphView:
    adjacency: sp.csr_array
    inputs: Floats  # float32 [nodes, width]; the attributes are the last columns
    device: torch.device

    @cached_property
    def tensors(self) -> tuple[torch.Tensor, MessageGraph]:
        """The inputs and the graph, which are copied to the device once."""
        return torch.as_tensor(self.inputs, device=self.device), MessageGraph(self.adjacency, self.device)

    def extract_subgraph(self, nodes: Ints) -> tuple[GraphView, Ints]:
        """Return the subgraph needed to embed `nodes`, and each node's index in it.

        In sparse data most nodes are isolated. They are kept only if listed in `nodes`, and those with no inputs share
        one representative.
        """
        node_indices = np.arange(len(self.inputs), dtype=np.int32)
        needed = self._is_linked.copy()
        representatives = np.where(self._is_empty, self._is_empty.argmax(), node_indices)
        needed[representatives[nodes]] = True
        if needed.mean() > 0.85:
            return self, node_indices
        subgraph = replace(self, adjacency=self.adjacency[needed][:, needed], inputs=self.inputs[needed])
        return subgraph, (np.cumsum(needed, dtype=np.int32) - 1)[representatives]

    @cached_property
    def _is_linked(self) -> Bools:
        linked: Bools = np.diff(self.adjacency.indptr) > 0
        return linked

    @cached_property
    def _is_empty(self) -> Bools:
        is_empty: Bools = ~self._is_linked & ~self.inputs.any(axis=1)
        return is_empty


class PaperInputs:
    """The paper's inputs: the node features or, without any, DeepWalk embeddings."""

    def __init__(
        self, data: Dataset, device: torch.device, rng: np.random.Generator, progress: ProgressCallback
    ) -> None:
        adjacency = build_clique_expansion(data.observed, data.node_count)
        max_width = max(FEATURE_WIDTH, _MAX_PAPER_INPUT_CELLS // data.node_count)
        self.encoding = fit_attribute_encoding(data, max_width, use_fingerprints=False, rng=rng)
        if self.encoding:
            inputs = encode_attributes(self.encoding, data)
        else:
            inputs = maxabs_scale(train_deepwalk(adjacency, rng, progress))
        self.view = GraphView(adjacency, inputs, device)


class TunedInputs:
    """Inputs that are comparable across subsets of a dataset, so that training can mask its target hyperedges.

    They are degrees, relations to the hubs, and attributes. None identifies a node other than a hub: a network would
    memorise its hyperedges through a learned or random vector.
    """

    def __init__(self, data: Dataset, directed: bool, device: torch.device, rng: np.random.Generator) -> None:
        self._directed, self._device = directed, device
        self._hubs = data.nodes_by_degree[:_HUB_COUNT]
        self.encoding = fit_attribute_encoding(data, FEATURE_WIDTH, use_fingerprints=True, rng=rng)
        self._attributes = encode_attributes(self.encoding, data)

    def build_view(self, subset: Dataset) -> GraphView:
        adjacency = build_clique_expansion(subset.observed, subset.node_count)
        degree_inputs = self._compute_degree_inputs(subset, np.diff(adjacency.indptr))
        inputs = np.hstack([degree_inputs, self._compute_hub_inputs(subset), self._attributes], dtype=np.float32)
        return GraphView(adjacency, inputs, self._device)

    def _compute_hub_inputs(self, subset: Dataset) -> Floats:
        """Return two columns per hub: the fraction of a node's hyperedges that contain it, and a one-hot."""
        incidence = subset.edges.to_incidence_matrix(subset.node_count)
        fractions = (incidence.T @ incidence[:, self._hubs]).toarray() / (1 + subset.degrees[:, None])
        one_hot = np.zeros_like(fractions)
        one_hot[self._hubs, np.arange(len(self._hubs))] = subset.degrees[self._hubs] > 0
        return np.hstack([2 * fractions, 2 * one_hot])

    def _compute_degree_inputs(self, subset: Dataset, neighbour_counts: Ints) -> Floats:
        """Return three columns for each type of degree d: log(1 + d) / 2, d > 0 and d > 1."""
        counts = [subset.degrees, neighbour_counts, subset.observed.compute_degrees(subset.node_count)]
        if self._directed:
            edges, irreversible = subset.edges, subset.irreversible[subset.edges.entry_rows]
            for entries in (
                irreversible & (edges.coefficients < 0),
                irreversible & (edges.coefficients > 0),
                ~irreversible,
            ):
                counts.append(np.bincount(edges.nodes[entries], minlength=subset.node_count))
        table = np.column_stack(counts)
        return np.hstack([np.log1p(table) / 2, table > 0, table > 1])
