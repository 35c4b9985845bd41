"""The part of a node's input that does not depend on the graph: its features and its molecular fingerprint.

The encoding is stored with the model, so that nodes described in a request get the same one.
"""

import numpy as np
import scipy.sparse as sp

from models.core.arrays import Arrays, Floats, Ints, add_key_prefix, select_by_prefix
from models.learning.dataset import Dataset
from models.learning.dataset_extension import ExtendedDataset

FEATURE_WIDTH = 64  # after SVD reduction
FINGERPRINT_BITS, _FINGERPRINT_WIDTH = 1024, 32  # before and after SVD reduction
_TYPICAL_NORM = 3  # of a projected row; similar to the norm of the degree inputs
_MAX_SCALED_VALUE = 3  # a new node's feature is clipped to this multiple of the largest one in training


def fit_attribute_encoding(data: Dataset, max_width: int, use_fingerprints: bool, rng: np.random.Generator) -> Arrays:
    """Return the arrays that `encode_attributes` needs. They are empty if the nodes have no attributes.

    Up to `max_width` feature columns are scaled to [−1, 1]. More are tf-idf weighted and reduced by SVD.
    """
    encoding: Arrays = {}
    if (features := data.nodes.features) is not None and features.count_nonzero():
        columns = np.unique(features.indices[features.data != 0]).astype(np.int64)
        if len(columns) <= max_width:
            magnitudes = abs(features[:, columns]).max(axis=0).toarray().astype(np.float32)
            encoding = {"columns": columns, "magnitudes": magnitudes}
        else:
            components = _fit_components(data.nodes.unit_features[:, columns], FEATURE_WIDTH, rng)
            encoding = {"columns": columns, "components": components}
    if use_fingerprints and data.is_chemical:
        fingerprints = _fold_fingerprints(data, np.arange(data.own_node_count))
        if fingerprints.nnz:
            encoding["fingerprint_components"] = _fit_components(fingerprints, _FINGERPRINT_WIDTH, rng)
    return add_key_prefix("attributes", encoding)


def encode_attributes(learned: Arrays, data: Dataset) -> Floats:
    """Return float32 [nodes, width], for all nodes or, if `data` is extended, for its added nodes."""
    encoding = select_by_prefix("attributes", learned)
    is_extended = isinstance(data, ExtendedDataset)
    nodes = np.arange(data.base.node_count if isinstance(data, ExtendedDataset) else 0, data.node_count)
    blocks = [np.empty((len(nodes), 0))]
    if "magnitudes" in encoding:
        assert data.nodes.features is not None
        features = data.nodes.features[nodes] if is_extended else data.nodes.features
        scaled = features[:, encoding["columns"]].toarray().astype(np.float64) / encoding["magnitudes"]
        blocks.append(scaled.clip(-_MAX_SCALED_VALUE, _MAX_SCALED_VALUE))
    if "components" in encoding:
        features = data.added_unit_features if isinstance(data, ExtendedDataset) else data.nodes.unit_features
        blocks.append(features[:, encoding["columns"]] @ encoding["components"])
    if "fingerprint_components" in encoding:
        blocks.append(_fold_fingerprints(data, nodes) @ encoding["fingerprint_components"])
    return np.hstack(blocks, dtype=np.float32)


def _fold_fingerprints(data: Dataset, nodes: Ints) -> sp.csr_array:
    return data.collect_fingerprints(nodes).fold_to_width(FINGERPRINT_BITS)


def _fit_components(matrix: sp.csr_array, width: int, rng: np.random.Generator) -> Floats:
    """Return [columns, at most `width`]: the top right singular vectors, scaled to give rows of `_TYPICAL_NORM`."""
    from sklearn.utils.extmath import randomized_svd  # lazy: the API process must not import scikit-learn

    _, singular_values, components = randomized_svd(matrix, width, n_iter=3, random_state=int(rng.integers(2**31)))
    typical_norm = np.sqrt(np.square(singular_values).sum() / np.count_nonzero(np.diff(matrix.indptr)))
    return np.ascontiguousarray(components.T * (_TYPICAL_NORM / typical_norm), np.float32)
