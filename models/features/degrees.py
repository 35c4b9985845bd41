"""Features for each member's degree, absolute and relative to the other members."""

import numpy as np

from models.core.arrays import Floats
from models.core.kernels import kernel
from models.features.feature_group import CandidateBatch, FeatureGroup, approximate_log2
from models.learning.graph import CO_MEMBERS, DEGREE, NEIGHBOURS, SINGLETONS, CountGraph, mask_edge

# Column offsets. A count n is encoded as log2(1 + n).
(
    _DEGREE,
    _IS_ISOLATED,
    _IS_LEAF,  # degree 1
    _NEIGHBOURS,
    _RELATIVE_EDGE_SIZE,  # log2(mean co-member count in its hyperedges / co-member count in the candidate)
    _SINGLETONS,  # hyperedges that contain only this node
    _RANK,  # fraction of the other members with a lower degree
    _OTHERS_MIN,  # of the other members' log degrees
    _OTHERS_MEAN,
    _SIZE,
    _IS_PAIR,
    _IS_ADDED,  # this member was added to complete the query
    _ADDED_DEGREE,
    _COLUMN_COUNT,
) = range(14)


class DegreeFeatures(FeatureGroup):
    key = "degrees"
    name = "degrees"
    width = _COLUMN_COUNT

    def compute_features(self, graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
        _compute_degree_features(graph, batch, features, column)


@kernel
def _compute_degree_features(graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
    counts, nodes = graph.node_counts, batch.nodes
    for row in range(len(batch.sizes)):
        if batch.masked_edges[row] != graph.masked_edge[0]:
            mask_edge(graph, batch.masked_edges[row])
        start, stop, size = batch.offsets[row], batch.offsets[row + 1], batch.sizes[row]
        for entry in range(start, stop):
            node = nodes[entry]
            degree = counts[node, DEGREE]
            lower_degree_count, min_log_degree, total = 0, np.inf, 0.0
            for other_entry in range(start, stop):
                if other_entry != entry:
                    other_degree = counts[nodes[other_entry], DEGREE]
                    lower_degree_count += other_degree < degree
                    min_log_degree = min(min_log_degree, approximate_log2(1 + other_degree))
                    total += approximate_log2(1 + other_degree)
            features[entry, column + _DEGREE] = approximate_log2(1 + degree)
            features[entry, column + _IS_ISOLATED] = degree == 0
            features[entry, column + _IS_LEAF] = degree == 1
            features[entry, column + _NEIGHBOURS] = approximate_log2(1 + counts[node, NEIGHBOURS])
            mean_co_members = (counts[node, CO_MEMBERS] + size - 1) / (degree + 1)
            features[entry, column + _RELATIVE_EDGE_SIZE] = approximate_log2(mean_co_members / (size - 1))
            features[entry, column + _SINGLETONS] = approximate_log2(1 + counts[node, SINGLETONS])
            features[entry, column + _RANK] = lower_degree_count / (stop - start - 1)
            features[entry, column + _OTHERS_MIN] = min_log_degree
            features[entry, column + _OTHERS_MEAN] = total / (stop - start - 1)
            features[entry, column + _SIZE] = approximate_log2(size)
            features[entry, column + _IS_PAIR] = size == 2
            features[entry, column + _IS_ADDED] = node == batch.added_nodes[row]
            features[entry, column + _ADDED_DEGREE] = (node == batch.added_nodes[row]) * approximate_log2(1 + degree)
