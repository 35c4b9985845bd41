"""The part of a trained network's scorer that both recipes share: stored node embeddings, and those of new nodes."""

from copy import copy
from typing import Self

import numpy as np

from models.core.arrays import Arrays, Floats, Ints, select_by_prefix
from models.core.hyperedges import Hyperedges
from models.core.kernels import kernel
from models.core.threads import map_in_parallel
from models.features.evidence import describe_candidate
from models.features.table import FeatureExtractor
from models.gnn import simd
from models.gnn.attributes import encode_attributes
from models.gnn.recipe import Recipe
from models.gnn.simd import LANES
from models.learning.dataset import Dataset
from models.learning.dataset_extension import ExtendedDataset
from models.learning.scorer import Explanation, Scorer, ScoringTask


class DenseLayer:
    """XW + b, from a stored matrix [inputs + 1, outputs] whose last row is the bias."""

    def __init__(self, matrix: Floats) -> None:
        self.input_count, self._output_count = len(matrix) - 1, matrix.shape[1]
        self._matrix = simd.pad_columns(matrix)

    def __call__(self, x: Floats) -> Floats:
        if x.shape[1] != self.input_count:  # the kernel does not check bounds
            raise ValueError(f"a layer with {self.input_count} inputs received {x.shape[1]}")
        return _apply_dense_layer(np.ascontiguousarray(x, np.float32), self._matrix)[:, : self._output_count]


class EmbeddingScorer(Scorer):
    """Node embeddings are stored, so scoring needs no message passing."""

    def __init__(self, learned: Arrays, data: Dataset, recipe: Recipe) -> None:
        self._learned, self._data, self._recipe = learned, data, recipe
        self._vectors = learned["vectors"]
        self._layers = {name: DenseLayer(matrix) for name, matrix in select_by_prefix("layers", learned).items()}
        self.distinguishes_added_nodes = bool(self._layers)
        self.uses_structures = "attributes.fingerprint_components" in learned

    def get_embeddings(self) -> Floats:
        return self._vectors

    def extend_nodes(self, data: ExtendedDataset) -> Self:
        extended = copy(self)
        extended._data, extended._vectors = data, np.concatenate([self._vectors, self._embed_added_nodes(data)])
        return extended

    def explain_scores(
        self, candidates: Hyperedges, scoring_task: ScoringTask, added_nodes: Ints | None = None
    ) -> list[Explanation]:
        return map_in_parallel(
            lambda row: self._explain_candidate(candidates.select_rows(slice(row, row + 1)), scoring_task),
            range(len(candidates)),
        )

    def _explain_candidate(self, candidate: Hyperedges, scoring_task: ScoringTask) -> Explanation:
        batch = FeatureExtractor(self._data, {}).build_batch(candidate)
        return describe_candidate(self._data, batch, bool(candidate.reversible[0]))

    def _embed_added_nodes(self, data: ExtendedDataset) -> Floats:
        """A new node's only neighbour is itself, so both graph layers reduce to dense layers on its attributes."""
        if not (layers := self._layers):
            return np.tile(self._vectors[data.unknown_node], (len(data.added.nodes), 1))
        attributes = encode_attributes(self._learned, data)
        x = np.pad(attributes, ((0, 0), (layers["first"].input_count - attributes.shape[1], 0)))
        if self._recipe.attention:
            vectors = _apply_elu(layers["second"](_apply_elu(layers["first"](x))))
        else:
            vectors = layers["second"](layers["first"](x).clip(min=0))
        return vectors + layers["skip"](x) if "skip" in layers else vectors


def _apply_elu(x: Floats) -> Floats:
    return np.where(x > 0, x, np.expm1(x.clip(max=0)))


@kernel
def _apply_dense_layer(x: Floats, matrix: Floats) -> Floats:
    """Compute rows one by one, because a matrix product's rounding depends on the position in the batch."""
    outputs = np.empty((len(x), matrix.shape[1]), np.float32)
    for row in range(len(x)):
        for column in range(0, matrix.shape[1], LANES):
            total = simd.load_vector(matrix, x.shape[1], column)
            for index in range(x.shape[1]):
                value = simd.broadcast_scalar(x[row, index])
                total = simd.multiply_add(value, simd.load_vector(matrix, index, column), total)
            simd.store_vector(outputs, row, column, total)
    return outputs
