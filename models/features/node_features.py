"""Feature groups from the user's node features: similarity among the members, and the highest-variance columns.

With more of them the network could identify individual nodes and memorise its examples.
"""

import numpy as np
import scipy.sparse as sp

from models.core.arrays import Arrays, Floats, Ints, get_csr_arrays
from models.core.kernels import kernel
from models.core.members import MAX_MEMBERS
from models.core.threads import raise_if_cancelled
from models.features.feature_group import (
    SUMMARY_WIDTH,
    CandidateBatch,
    FeatureGroup,
    approximate_log2,
    fill_inverse_degrees,
    summarise_pair_metrics,
)
from models.learning.dataset import Dataset
from models.learning.dataset_extension import ExtendedDataset, pad_rows
from models.learning.graph import DEGREE, WEIGHT_SCALE, CountGraph, mask_edge

_COMPONENT_COUNT = 48
_DENSITY_THRESHOLD = 0.25  # fraction of non-zero features above which dense products are faster
_MAX_NEIGHBOURS = 24
_RAW, _EMBEDDED, _CONVOLVED, _METRIC_COUNT = range(4)  # a pair's cosine similarities

# Column offsets. A count n is encoded as log2(1 + n).
(
    _FEATURE_COUNT,
    _SHARED_MASS,  # squared norm of its node features that another member also has
    _OPPOSITE_MASS,  # the same, for members on the other side
    _UNSHARED,  # count of its node features that no other member has
    _NOT_OPPOSITE,  # count of those that the other side lacks
    _SIGNED_OPPOSITE_MASS,
    _PAIR_START,  # first column of the pair metric summaries
) = range(7)


class NodeSimilarityFeatures(FeatureGroup):
    key = "features"
    name = "node features"
    width = _PAIR_START + _METRIC_COUNT * SUMMARY_WIDTH

    def __init__(self, data: Dataset, precomputed: Arrays) -> None:
        self._arrays = *data.nodes.feature_lists[0], precomputed["embedding"]
        self._embedding_norms = precomputed.get("norms", np.ones((1, 1), np.float32))
        self._node_feature_count = data.nodes.unit_features.shape[1]

    @staticmethod
    def is_applicable(data: Dataset) -> bool:
        return bool(data.nodes.unit_features.nnz)

    @staticmethod
    def precompute_arrays(data: Dataset) -> Arrays:
        """Compute each node's unit-length truncated SVD embedding, in which correlated node features are close."""
        node_features = data.nodes.unit_features
        raise_if_cancelled()
        if node_features.shape[1] <= _COMPONENT_COUNT:
            components = node_features.toarray()
        else:
            from sklearn.utils.extmath import randomized_svd  # lazy: the import takes a second

            is_dense = node_features.nnz > _DENSITY_THRESHOLD * node_features.shape[0] * node_features.shape[1]
            left_vectors, singular_values, _ = randomized_svd(
                node_features.toarray() if is_dense else node_features, _COMPONENT_COUNT, n_iter=3, random_state=0
            )
            components = left_vectors * singular_values * (np.diff(node_features.indptr) > 0)[:, None]
        return _normalise_components(components)

    def add_nodes(self, data: ExtendedDataset) -> None:
        """Project the added nodes onto the SVD components, which the stored nodes' embeddings determine."""
        offsets, indices, values, embedding = self._arrays
        stored, added = data.base.nodes.unit_features, data.added_unit_features
        if stored.shape[1] <= _COMPONENT_COUNT:
            components = added.toarray()
        else:
            scores = embedding * self._embedding_norms  # U S, so that V = X' U S / S^2
            components = (added @ stored.T) @ scores / (np.square(scores).sum(axis=0) + 1e-9)
        added_offsets, added_indices, added_values = get_csr_arrays(added)
        self._arrays = (
            np.concatenate([offsets, offsets[-1] + added_offsets[1:]]),
            np.concatenate([indices, added_indices]),
            np.concatenate([values, added_values]),
            np.concatenate([embedding, _normalise_components(components)["embedding"]]),
        )

    def compute_features(self, graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
        _compute_similarity_features(graph, batch, features, column, *self._arrays, self._node_feature_count)


def _normalise_components(components: Floats) -> Arrays:
    """Pad the rows to `_COMPONENT_COUNT` columns, and split them into unit vectors and norms."""
    embedding = np.zeros((len(components), _COMPONENT_COUNT), np.float32)
    embedding[:, : components.shape[1]] = components
    norms = np.linalg.norm(embedding, axis=1, keepdims=True)
    return {"embedding": embedding / (norms + np.float32(1e-9)), "norms": norms}


@kernel
def _compute_similarity_features(
    graph: CountGraph,
    batch: CandidateBatch,
    features: Floats,
    column: int,
    offsets: Ints,
    indices: Ints,
    values: Floats,
    embedding: Floats,
    node_feature_count: int,
) -> None:
    nodes, signs = batch.nodes, batch.signs
    pair_metrics, inverse_degrees = (
        np.empty((MAX_MEMBERS, MAX_MEMBERS, _METRIC_COUNT), np.float32),
        np.empty(MAX_MEMBERS, np.float32),
    )
    dense, convolved = np.zeros(node_feature_count, np.float32), np.empty((MAX_MEMBERS, _COMPONENT_COUNT), np.float32)
    side_counts = np.zeros((3, node_feature_count), np.int8)  # members with each node feature, by side
    for row in range(len(batch.sizes)):
        if batch.masked_edges[row] != graph.masked_edge[0]:
            mask_edge(graph, batch.masked_edges[row])
        start, size = batch.offsets[row], batch.offsets[row + 1] - batch.offsets[row]
        for i in range(size):
            node = nodes[start + i]
            _convolve_embedding(
                graph.pair_offsets, graph.neighbours, graph.weights, graph.node_counts, embedding, node, convolved, i
            )
            for position in range(offsets[node], offsets[node + 1]):
                dense[indices[position]] = values[position]
                side_counts[signs[start + i] + 1, indices[position]] += 1
            for j in range(i):
                other_node = nodes[start + j]
                raw = np.float32(0)
                for position in range(offsets[other_node], offsets[other_node + 1]):
                    raw += dense[indices[position]] * values[position]
                pair_metrics[i, j, _RAW] = pair_metrics[j, i, _RAW] = raw
                pair_metrics[i, j, _EMBEDDED] = pair_metrics[j, i, _EMBEDDED] = _compute_dot_product(
                    embedding, node, other_node
                )
                pair_metrics[i, j, _CONVOLVED] = pair_metrics[j, i, _CONVOLVED] = _compute_dot_product(convolved, i, j)
            for position in range(offsets[node], offsets[node + 1]):
                dense[indices[position]] = 0
        for entry in range(start, start + size):
            node, sign = nodes[entry], signs[entry]
            shared_mass = opposite_mass = unshared_count = not_opposite_count = 0.0
            for position in range(offsets[node], offsets[node + 1]):
                feature, mass = indices[position], values[position] * values[position]
                shared = side_counts[0, feature] + side_counts[1, feature] + side_counts[2, feature] > 1
                on_opposite_side = sign != 0 and side_counts[1 - sign, feature] > 0
                shared_mass += mass * shared
                opposite_mass += mass * on_opposite_side
                unshared_count += not shared
                not_opposite_count += sign != 0 and not on_opposite_side
            features[entry, column + _FEATURE_COUNT] = approximate_log2(1 + offsets[node + 1] - offsets[node])
            features[entry, column + _SHARED_MASS] = shared_mass
            features[entry, column + _OPPOSITE_MASS] = opposite_mass
            features[entry, column + _UNSHARED] = approximate_log2(1 + unshared_count)
            features[entry, column + _NOT_OPPOSITE] = approximate_log2(1 + not_opposite_count)
            features[entry, column + _SIGNED_OPPOSITE_MASS] = sign * opposite_mass
        for entry in range(start, start + size):
            for position in range(offsets[nodes[entry]], offsets[nodes[entry] + 1]):
                side_counts[signs[entry] + 1, indices[position]] = 0
        fill_inverse_degrees(graph.node_counts, nodes, start, size, inverse_degrees)
        summarise_pair_metrics(
            pair_metrics, _METRIC_COUNT, size, inverse_degrees, features, start, column + _PAIR_START
        )


@kernel
def _convolve_embedding(
    offsets: Ints,
    neighbours: Ints,
    weights: Ints,
    counts: Ints,
    embedding: Floats,
    node: int,
    convolved: Floats,
    i: int,
) -> None:
    """Set `convolved[i]` to the unit vector along x[node] + 3 * sum(weight * x[neighbour]) / (1 + degree)."""
    for component in range(_COMPONENT_COUNT):
        convolved[i, component] = embedding[node, component]
    read_count = 0
    for slot in range(offsets[node], offsets[node + 1]):
        if weights[slot]:
            if (read_count := read_count + 1) > _MAX_NEIGHBOURS:
                break
            neighbour = neighbours[slot]
            neighbour_weight = np.float32(3 * weights[slot] / (WEIGHT_SCALE * (1 + counts[node, DEGREE])))
            for component in range(_COMPONENT_COUNT):
                convolved[i, component] += neighbour_weight * embedding[neighbour, component]
    scale = np.float32(1 / np.sqrt(_compute_dot_product(convolved, i, i) + 1e-12))
    for component in range(_COMPONENT_COUNT):
        convolved[i, component] *= scale


@kernel
def _compute_dot_product(vectors: Floats, i: int, j: int) -> np.float32:
    """Use four accumulators. The compiler may not split the sum itself, because that changes the rounding."""
    a = b = c = d = np.float32(0)
    for position in range(0, _COMPONENT_COUNT, 4):
        a += vectors[i, position] * vectors[j, position]
        b += vectors[i, position + 1] * vectors[j, position + 1]
        c += vectors[i, position + 2] * vectors[j, position + 2]
        d += vectors[i, position + 3] * vectors[j, position + 3]
    return (a + b) + (c + d)


_ATTRIBUTE_COUNT = 8
_VALUE, _SIGNED, _WITH_OTHERS, _COLUMN_COUNT = range(4)  # per attribute: x, x * side, x * others' mean / 2


class NodeAttributeFeatures(FeatureGroup):
    key = "traits"
    name = "sorts of node"
    width = _COLUMN_COUNT * _ATTRIBUTE_COUNT

    def __init__(self, data: Dataset, precomputed: Arrays) -> None:
        self._attributes = precomputed["traits"]

    @staticmethod
    def is_applicable(data: Dataset) -> bool:
        return NodeSimilarityFeatures.is_applicable(data)

    @staticmethod
    def precompute_arrays(data: Dataset) -> Arrays:
        return {"traits": _extract_attributes(data.nodes.features, data.nodes.features)}

    def add_nodes(self, data: ExtendedDataset) -> None:
        if data.added.nodes.features is None:
            self._attributes = pad_rows(self._attributes, data.node_count)
        else:
            added = _extract_attributes(data.added.nodes.features, data.base.nodes.features)
            self._attributes = np.concatenate([self._attributes, added.clip(-2, 2)])

    def compute_features(self, graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
        _compute_attribute_features(batch, features, column, self._attributes)


def _extract_attributes(node_features: sp.csr_array, reference: sp.csr_array) -> Floats:
    """Select the columns with the highest variance in `reference`, after scaling each to a maximum magnitude of 1."""
    node_count, feature_count = reference.shape
    magnitudes = np.full(feature_count, np.finfo(np.float32).tiny)
    np.maximum.at(magnitudes, reference.indices, abs(reference.data))
    scaled = reference.data / magnitudes[reference.indices]
    means, squares = (
        np.bincount(reference.indices, values, feature_count) / node_count for values in (scaled, scaled**2)
    )
    selected = np.argsort(means**2 - squares, kind="stable")[:_ATTRIBUTE_COUNT]
    attributes = np.zeros((node_features.shape[0], _ATTRIBUTE_COUNT), np.float32)
    with np.errstate(over="ignore"):  # a column that is zero in `reference`
        attributes[:, : len(selected)] = 2 * (node_features[:, selected].toarray() / magnitudes[selected])
    return attributes


@kernel
def _compute_attribute_features(batch: CandidateBatch, features: Floats, column: int, attributes: Floats) -> None:
    for row in range(len(batch.sizes)):
        start, stop = batch.offsets[row], batch.offsets[row + 1]
        for attribute in range(_ATTRIBUTE_COUNT):
            first_column = column + _COLUMN_COUNT * attribute
            total = 0.0
            for entry in range(start, stop):
                total += attributes[batch.nodes[entry], attribute]
            for entry in range(start, stop):
                value = attributes[batch.nodes[entry], attribute]
                features[entry, first_column + _VALUE] = value
                features[entry, first_column + _SIGNED] = value * batch.signs[entry]
                features[entry, first_column + _WITH_OTHERS] = value * (total - value) / (2 * (stop - start - 1))
