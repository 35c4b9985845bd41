"""Feature groups from hubs, the highest-degree nodes: the hubs of each member, and the frequency of a hub combination.

In a metabolic network a template is a reaction type, such as ATP + X -> ADP + H + Y.
"""

import numpy as np

from models.core.arrays import Arrays, Bools, Floats, Ints
from models.core.hyperedges import Keys, find_sorted_index, hash_integer
from models.core.kernels import kernel
from models.core.members import build_member_arrays
from models.features.feature_group import CandidateBatch, FeatureGroup, approximate_log2
from models.learning.dataset import Dataset
from models.learning.dataset_extension import ExtendedDataset, pad_rows
from models.learning.graph import COOCCURRENCES, DEGREE, CountGraph, mask_edge

_HUB_COUNT = 16
_MIN_HUB_FRACTION = 0.05  # of the hyperedges must contain the highest-degree node

# Per hub: the fraction of the member's hyperedges that contain it; then whether the member is that hub.
_WITH_HUB, _IS_HUB = 0, _HUB_COUNT


class HubFeatures(FeatureGroup):
    key = "landmarks"
    name = "place among the hubs"
    width = 2 * _HUB_COUNT

    def __init__(self, data: Dataset, precomputed: Arrays) -> None:
        self._hubs = precomputed["hubs"].astype(np.int32)
        self._slots = np.full((data.node_count, _HUB_COUNT), -1, np.int32)  # pair slot per node and hub
        for hub_index, hub in enumerate(self._hubs):
            slots = np.arange(*data.graph.pair_offsets[hub : hub + 2])
            self._slots[data.graph.neighbours[slots], hub_index] = slots

    @staticmethod
    def is_applicable(data: Dataset) -> bool:
        return bool(data.degrees.max() >= _MIN_HUB_FRACTION * len(data.edges))

    @staticmethod
    def precompute_arrays(data: Dataset) -> Arrays:
        return {"hubs": data.nodes_by_degree[:_HUB_COUNT]}

    def add_nodes(self, data: ExtendedDataset) -> None:
        self._slots = pad_rows(self._slots, data.node_count, -1)

    def compute_features(self, graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
        _compute_hub_features(graph, batch, features, column, self._hubs, self._slots)


@kernel
def _compute_hub_features(
    graph: CountGraph, batch: CandidateBatch, features: Floats, column: int, hubs: Ints, slots: Ints
) -> None:
    counts, pair_counts = graph.node_counts, graph.pair_counts
    for row in range(len(batch.sizes)):
        if batch.masked_edges[row] != graph.masked_edge[0]:
            mask_edge(graph, batch.masked_edges[row])
        for entry in range(batch.offsets[row], batch.offsets[row + 1]):
            node = batch.nodes[entry]
            for hub_index, hub in enumerate(hubs):
                if slots[node, hub_index] >= 0:
                    fraction = pair_counts[slots[node, hub_index], COOCCURRENCES] / (1 + counts[node, DEGREE])
                    features[entry, column + _WITH_HUB + hub_index] = fraction
                features[entry, column + _IS_HUB + hub_index] = node == hub


_HUB_COUNTS = (10, 40)  # two views, since no single degree threshold separates hubs

# Column offsets within a view. Each value is log2(1 + 2 n), where n stored hyperedges have that template.
(
    _UNDIRECTED,  # the same hubs, and the same number of other nodes
    _HUBS_ONLY,  # the same hubs
    _FORWARD,  # as _UNDIRECTED, with the same sides
    _BACKWARD,  # with the sides exchanged
    _WITHOUT_MEMBER,  # as _UNDIRECTED, without this member
    _AS_NON_HUB,  # as _UNDIRECTED, with this member treated as a non-hub
    _COLUMN_COUNT,
) = range(7)
_STORED_KEY_COUNT = _BACKWARD + 1  # template keys per stored hyperedge
_NON_HUB = -1  # the label of every non-hub node


class TemplateFeatures(FeatureGroup):
    key = "templates"
    name = "usual sets of hubs"
    width = _COLUMN_COUNT * len(_HUB_COUNTS)

    def __init__(self, data: Dataset, precomputed: Arrays) -> None:
        stored = build_member_arrays(data.edges)
        self._views = []
        for count in _HUB_COUNTS:
            labels = np.full(data.node_count, _NON_HUB)
            labels[precomputed["hubs"][:count]] = np.arange(len(precomputed["hubs"][:count]))
            keys = _compute_stored_keys(*stored[:3], data.edges.reversible, labels)
            self._views.append((labels, keys, *np.unique(keys, return_counts=True)))

    @staticmethod
    def is_applicable(data: Dataset) -> bool:
        return HubFeatures.is_applicable(data)

    @staticmethod
    def precompute_arrays(data: Dataset) -> Arrays:
        return {"hubs": data.nodes_by_degree[: max(_HUB_COUNTS)]}

    def add_nodes(self, data: ExtendedDataset) -> None:
        self._views = [(pad_rows(view[0], data.node_count, _NON_HUB), *view[1:]) for view in self._views]

    def compute_features(self, graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
        for view_index, view in enumerate(self._views):
            _compute_template_features(batch, features, column + view_index * _COLUMN_COUNT, *view)


@kernel
def _hash_label(label: int, variant: int) -> np.uint64:
    return hash_integer(8 * label + variant)


@kernel
def _fill_keys(keys: Keys, nodes: Ints, signs: Ints, start: int, stop: int, labels: Ints) -> None:
    """Write each template's key: the sum of its members' label hashes, so that one member can be subtracted."""
    keys[:] = 0
    for entry in range(start, stop):
        label = labels[nodes[entry]]
        keys[_UNDIRECTED] += _hash_label(label, 0)
        keys[_HUBS_ONLY] += _hash_label(label, 1) * np.uint64(label != _NON_HUB)
        keys[_FORWARD] += _hash_label(label, 3 + signs[entry])
        keys[_BACKWARD] += _hash_label(label, 3 - signs[entry])


@kernel
def _compute_stored_keys(offsets: Ints, nodes: Ints, signs: Ints, reversible: Bools, labels: Ints) -> Keys:
    keys = np.empty((len(reversible), _STORED_KEY_COUNT), np.uint64)
    for edge in range(len(keys)):
        _fill_keys(keys[edge], nodes, signs, offsets[edge], offsets[edge + 1], labels)
        if not reversible[edge] or keys[edge, _BACKWARD] == keys[edge, _FORWARD]:
            keys[edge, _BACKWARD] = 1  # sentinel that matches no template
    return keys


@kernel
def _get_log_count(key: np.uint64, masked_edge: int, stored: Keys, unique_keys: Keys, counts: Ints) -> float:
    index = find_sorted_index(unique_keys, key, 0, len(unique_keys))
    count = counts[index] if index >= 0 else 0
    for key_index in range(_STORED_KEY_COUNT * (masked_edge >= 0)):
        count -= stored[masked_edge, key_index] == key
    return approximate_log2(1 + 2 * count)


@kernel
def _compute_template_features(
    batch: CandidateBatch, features: Floats, column: int, labels: Ints, stored: Keys, unique_keys: Keys, counts: Ints
) -> None:
    keys = np.empty(_STORED_KEY_COUNT, np.uint64)
    for row, masked_edge in enumerate(batch.masked_edges):
        start, stop = batch.offsets[row], batch.offsets[row + 1]
        _fill_keys(keys, batch.nodes, batch.signs, start, stop, labels)
        for key_index in range(_STORED_KEY_COUNT if batch.signs[start] else _FORWARD):
            log_count = _get_log_count(keys[key_index], masked_edge, stored, unique_keys, counts)
            for entry in range(start, stop):
                features[entry, column + key_index] = log_count
        without_non_hub = _get_log_count(
            keys[_UNDIRECTED] - _hash_label(_NON_HUB, 0), masked_edge, stored, unique_keys, counts
        )
        for entry in range(start, stop):
            label = labels[batch.nodes[entry]]
            without_member = without_non_hub
            as_non_hub = features[entry, column + _UNDIRECTED]
            if label != _NON_HUB:
                remaining_key = keys[_UNDIRECTED] - _hash_label(label, 0)
                without_member = _get_log_count(remaining_key, masked_edge, stored, unique_keys, counts)
                as_non_hub = _get_log_count(
                    remaining_key + _hash_label(_NON_HUB, 0), masked_edge, stored, unique_keys, counts
                )
            features[entry, column + _WITHOUT_MEMBER] = without_member
            features[entry, column + _AS_NON_HUB] = as_non_hub
