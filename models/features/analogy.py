"""Features for analogous stored chemistry: the same change of elements between two members, the same compounds in other
compartments, or the same transport between compartments.

Each pattern is hashed to a bucket, which counts its occurrences in the stored hyperedges.
"""

import numpy as np

from models.core.arrays import Arrays, Bools, Floats, Ints
from models.core.hyperedges import hash_integer
from models.core.kernels import kernel
from models.core.members import MAX_MEMBERS, build_member_arrays
from models.features.feature_group import (
    SUMMARY_WIDTH,
    CandidateBatch,
    FeatureGroup,
    approximate_log2,
    fill_inverse_degrees,
    summarise_pair_metrics,
)
from models.learning.composition import compute_compartment_indices, compute_formula_codes, has_formulas
from models.learning.dataset import Dataset
from models.learning.dataset_extension import ExtendedDataset
from models.learning.graph import DEGREE, CountGraph, mask_edge

_BUCKET_COUNT = 1 << 18
_MAX_EDGE_SIZE = 12  # larger hyperedges are lumped reactions, whose pairs are uninformative
_FORMULA_CHANGE, _COMPOUNDS, _TRANSPORT, _PATTERN_COUNT = range(4)  # pair patterns
_OPPOSITE_SIDES, _SAME_SIDE, _FORWARD, _BACKWARD = range(4)  # a bucket's counts
_METRIC_COUNT = 2 * _PATTERN_COUNT  # per pattern: its count, and the log2 ratio of the two directions

# Column offsets. A count n is encoded as log2(1 + n).
(
    _SAME_COMPOUNDS,  # stored hyperedges with the same compounds, in any compartments
    _OTHER_COMPARTMENTS,  # log2(the compound's degree in all compartments / this node's degree)
    _IS_TRANSPORTED,  # another member is the same compound
    _SAME_COMPARTMENT,  # fraction of the members in this member's compartment
    _COMPARTMENT_SIZE,  # fraction of all nodes in this member's compartment
    _TRANSPORTED_FRACTION,  # fraction of the members whose compound occurs twice
    _PAIR_START,  # first column of the pair metric summaries
) = range(7)


class AnalogyFeatures(FeatureGroup):
    key = "analogy"
    name = "analogous chemistry"
    width = _PAIR_START + _METRIC_COUNT * SUMMARY_WIDTH

    def __init__(self, data: Dataset, precomputed: Arrays) -> None:
        self._index_nodes(data)
        stored = build_member_arrays(data.edges)
        self._bucket_counts = np.zeros((_BUCKET_COUNT, _BACKWARD + 1), np.int32)
        _update_bucket_counts(
            self._bucket_counts,
            *stored[:3],
            data.edges.reversible,
            self._compounds,
            self._compartments,
            0,
            len(data.edges),
            1,
        )

    def _index_nodes(self, data: Dataset) -> None:
        self._compounds = compute_formula_codes(data)
        self._compartments = compute_compartment_indices(data)
        sizes = np.bincount(self._compartments[: data.own_node_count], minlength=self._compartments.max() + 1)
        self._compartment_sizes = sizes[self._compartments] / data.own_node_count

    @staticmethod
    def is_applicable(data: Dataset) -> bool:
        return has_formulas(data) or len(set(data.nodes.compartments[: data.own_node_count])) > 1

    def add_nodes(self, data: ExtendedDataset) -> None:
        self._index_nodes(data)

    def compute_features(self, graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
        _compute_analogy_features(
            graph,
            batch,
            features,
            column,
            self._bucket_counts,
            self._compounds,
            self._compartments,
            self._compartment_sizes,
        )


@kernel
def _hash_pair_pattern(pattern: int, node: int, other_node: int, compounds: Ints, compartments: Ints) -> int:
    if pattern == _FORMULA_CHANGE:
        code = compounds[other_node] - compounds[node] + (compartments[node] == compartments[other_node])
    elif pattern == _COMPOUNDS:
        code = compounds[other_node] * 31 + compounds[node] * 17 + 2
    else:
        code = (
            (compartments[other_node] * 4099 + compartments[node]) * 8 + 4 + (compounds[node] == compounds[other_node])
        )
    return np.int64(hash_integer(code) % np.uint64(_BUCKET_COUNT))  # type: ignore[return-value]


@kernel
def _hash_compound_set(nodes: Ints, start: int, stop: int, compounds: Ints) -> int:
    code = np.uint64(0)
    for entry in range(start, stop):
        code += hash_integer(compounds[nodes[entry]])
    return np.int64(code % np.uint64(_BUCKET_COUNT))  # type: ignore[return-value]


@kernel
def _update_bucket_counts(
    bucket_counts: Ints,
    offsets: Ints,
    nodes: Ints,
    signs: Ints,
    reversible: Bools,
    compounds: Ints,
    compartments: Ints,
    first: int,
    last: int,
    delta: int,
) -> None:
    """Add `delta` to the buckets of the stored hyperedges in `range(first, last)`."""
    for edge in range(first, last):
        start, stop = offsets[edge], offsets[edge + 1]
        bucket_counts[_hash_compound_set(nodes, start, stop, compounds), _SAME_SIDE] += delta
        for i in range(start, stop if stop - start <= _MAX_EDGE_SIZE else start):
            bucket_counts[_hash_compound_set(nodes, i, i + 1, compounds), _OPPOSITE_SIDES] += delta
            for j in range(start, stop):
                for pattern in range(_PATTERN_COUNT if i != j else 0):
                    bucket = _hash_pair_pattern(pattern, nodes[i], nodes[j], compounds, compartments)
                    bucket_counts[bucket, _SAME_SIDE if signs[i] * signs[j] > 0 else _OPPOSITE_SIDES] += delta
                    if not reversible[edge] and signs[i] * signs[j] < 0:
                        bucket_counts[bucket, _FORWARD if signs[i] < 0 else _BACKWARD] += delta


@kernel
def _compute_analogy_features(
    graph: CountGraph,
    batch: CandidateBatch,
    features: Floats,
    column: int,
    bucket_counts: Ints,
    compounds: Ints,
    compartments: Ints,
    compartment_sizes: Floats,
) -> None:
    nodes, signs, counts = batch.nodes, batch.signs, graph.node_counts
    pair_metrics, inverse_degrees = (
        np.empty((MAX_MEMBERS, MAX_MEMBERS, _METRIC_COUNT), np.float32),
        np.empty(MAX_MEMBERS, np.float32),
    )
    masked_edge = -1
    stored = (graph.offsets, graph.nodes, graph.signs, graph.reversible, compounds, compartments)
    if batch.masked_edges.max() >= 0:
        bucket_counts = bucket_counts.copy()  # threads share the original
    for row in range(len(batch.sizes)):
        if batch.masked_edges[row] != masked_edge:
            _update_bucket_counts(bucket_counts, *stored, max(masked_edge, 0), masked_edge + 1, 1)
            masked_edge = batch.masked_edges[row]
            _update_bucket_counts(bucket_counts, *stored, max(masked_edge, 0), masked_edge + 1, -1)
        if masked_edge != graph.masked_edge[0]:
            mask_edge(graph, masked_edge)
        start, size = batch.offsets[row], batch.offsets[row + 1] - batch.offsets[row]
        same_compounds_count = bucket_counts[_hash_compound_set(nodes, start, start + size, compounds), _SAME_SIDE]
        transported_count = 0
        for i in range(size):
            node, sign = nodes[start + i], signs[start + i]
            copy_count = same_compartment_count = 0
            for j in range(size):
                other_node = nodes[start + j]
                sign_product = sign * signs[start + j]
                copy_count += j != i and compounds[node] == compounds[other_node]
                same_compartment_count += compartments[node] == compartments[other_node]
                for pattern in range(_PATTERN_COUNT if j < i else 0):
                    bucket = _hash_pair_pattern(pattern, node, other_node, compounds, compartments)
                    log_opposite, log_same = (
                        approximate_log2(1 + bucket_counts[bucket, _OPPOSITE_SIDES]),
                        approximate_log2(1 + bucket_counts[bucket, _SAME_SIDE]),
                    )
                    log_count = (
                        log_same
                        if sign_product > 0
                        else log_opposite
                        if sign_product < 0
                        else max(log_opposite, log_same)
                    )
                    flow = approximate_log2(1 + bucket_counts[bucket, _FORWARD]) - approximate_log2(
                        1 + bucket_counts[bucket, _BACKWARD]
                    )
                    pair_metrics[i, j, 2 * pattern] = pair_metrics[j, i, 2 * pattern] = log_count
                    pair_metrics[i, j, 2 * pattern + 1] = pair_metrics[j, i, 2 * pattern + 1] = (
                        flow * (signs[start + j] - sign) / 2
                    )
            compound_degree = bucket_counts[
                _hash_compound_set(nodes, start + i, start + i + 1, compounds), _OPPOSITE_SIDES
            ]
            node_degree = counts[node, DEGREE]
            features[start + i, column + _SAME_COMPOUNDS] = approximate_log2(1 + same_compounds_count)
            features[start + i, column + _OTHER_COMPARTMENTS] = approximate_log2(
                1 + compound_degree
            ) - approximate_log2(1 + node_degree)
            features[start + i, column + _IS_TRANSPORTED] = copy_count > 0
            features[start + i, column + _SAME_COMPARTMENT] = same_compartment_count / size
            features[start + i, column + _COMPARTMENT_SIZE] = compartment_sizes[node]
            transported_count += copy_count > 0
        for i in range(size):
            features[start + i, column + _TRANSPORTED_FRACTION] = transported_count / size
        fill_inverse_degrees(counts, nodes, start, size, inverse_degrees)
        summarise_pair_metrics(
            pair_metrics, _METRIC_COUNT, size, inverse_degrees, features, start, column + _PAIR_START
        )
