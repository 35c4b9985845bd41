"""The feature group interface, and helpers shared by its kernels.

A feature group fills a range of columns in a matrix with one row per member of each candidate. A candidate-level
feature is repeated in each of that candidate's rows.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from models.core.arrays import Arrays, Floats, Ints
from models.core.kernels import kernel
from models.learning.dataset import Dataset
from models.learning.dataset_extension import ExtendedDataset
from models.learning.graph import DEGREE, CountGraph

# Offsets of the columns that `summarise_pair_metrics` writes per metric, then their count.
_MIN, _MEAN, _MAX, _WEIGHTED_MEAN, SUMMARY_WIDTH = range(5)


class CandidateBatch(NamedTuple):
    """The candidates' `Members` arrays, and per candidate the stored hyperedge to mask during extraction, or -1."""

    offsets: Ints
    nodes: Ints
    signs: Ints
    amounts: Floats
    sizes: Ints
    masked_edges: Ints
    added_nodes: Ints  # the member added to complete the query, or -1


class FeatureGroup(ABC):
    key: ClassVar[str]  # identifies the group in stored models, so it must never change
    name: ClassVar[str]  # shown to users
    width: ClassVar[int]
    pool_only: ClassVar[bool] = False  # computed only for pool ranking
    recompute_per_dataset: ClassVar[bool] = False  # precompute for every training dataset, not only the first

    def __init__(self, data: Dataset, precomputed: Arrays) -> None:  # noqa: B027  # most groups need only the graph
        pass

    @staticmethod
    def is_applicable(data: Dataset) -> bool:
        """Return whether `data` has the inputs that this group reads."""
        return True

    @staticmethod
    def precompute_arrays(data: Dataset) -> Arrays:
        """Return arrays that are too slow to compute on every load. They are stored with the model."""
        return {}

    def add_nodes(self, data: ExtendedDataset) -> None:  # noqa: B027
        """Replace each per-node array with one that covers the added nodes. Called on a shallow copy of the group."""

    @abstractmethod
    def compute_features(self, graph: CountGraph, batch: CandidateBatch, features: Floats, column: int) -> None:
        """Fill `width` columns of `features`.

        Args:
            graph: A copy of the dataset's count graph for this thread's exclusive use.
            batch: The candidates.
            features: The zero-initialised output matrix [members, columns].
            column: The first column to fill.
        """


@kernel
def approximate_log2(value: float | np.float32) -> float:
    """Return a piecewise linear log2 from the float's bits: accurate enough for a network, at a tenth of the cost."""
    bits = np.float32(value).view(np.int32)
    return np.float32(bits) * np.float32(2.0**-23) - np.float32(127)  # type: ignore[return-value]


@kernel
def fill_inverse_degrees(node_counts: Ints, nodes: Ints, start: int, size: int, inverse_degrees: Floats) -> None:
    """Set `inverse_degrees[i]` to 1 / (2 + degree) for each member i."""
    for i in range(size):
        inverse_degrees[i] = 1 / (2 + node_counts[nodes[start + i], DEGREE])


@kernel
def summarise_pair_metrics(
    pair_metrics: Floats,
    metric_count: int,
    size: int,
    inverse_degrees: Floats,
    features: Floats,
    start: int,
    column: int,
) -> None:
    """Summarise `pair_metrics[member, other, metric]` over the other members, for each member and metric.

    Writes the minimum, mean, maximum, and the mean weighted by `inverse_degrees`, which down-weights hubs.
    """
    for i in range(size):
        for metric in range(metric_count):
            minimum, maximum = np.inf, -np.inf
            total = weighted_sum = weight_sum = 0.0
            for j in range(size):
                if j != i:
                    value = pair_metrics[i, j, metric]
                    minimum, maximum = min(minimum, value), max(maximum, value)
                    total += value
                    weighted_sum += value * inverse_degrees[j]
                    weight_sum += inverse_degrees[j]
            first_column = column + SUMMARY_WIDTH * metric
            features[start + i, first_column + _MIN] = minimum
            features[start + i, first_column + _MEAN] = total / (size - 1)
            features[start + i, first_column + _MAX] = maximum
            features[start + i, first_column + _WEIGHTED_MEAN] = weighted_sum / weight_sum
