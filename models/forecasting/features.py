"""Log-scaled features of a node group at one point in time."""

from typing import Literal, NamedTuple, get_args

import numpy as np
import scipy.sparse as sp

from models.core.arrays import Floats, Ints, compute_offsets
from models.core.hyperedges import HyperedgeIndex, Hyperedges
from models.learning.clique_expansion import PATH_COLUMNS, NeighbourhoodGraph
from models.learning.containment import ContainmentIndex
from models.learning.dataset import Dataset
from models.learning.pairs import select_spaced_pairs
from models.learning.timeline import get_entry_times, get_membership_mask

HALF_LIVES = {"slow": 1 / 2, "medium": 1 / 8, "fast": 1 / 32, "fastest": 1 / 128}
_COOCCURRENCE_COLUMNS = (
    "count",
    *HALF_LIVES,
    "intimate",
    "in_groups",
    "lately_in_groups",
    "distinct",
    "novel",
    "spells",
    "recency",
)
_TIME_BUCKET_COUNT = 32
_UNSEEN_AGE = 1.5  # the age assigned to a set that never co-occurred
_SMOOTHING = 0.1  # added to a sum before its logarithm is taken
_AGE_SMOOTHING = 0.002  # added to an age before its logarithm is taken


class CooccurrenceIndex:
    """Weighted sums over the hyperedges that contain a node set.

    The age of a co-occurrence is the number of later memberships divided by `volume`. Unlike elapsed time, it does
    not grow during inactive periods, and it stays comparable when the event rate increases.

    count             1 for each co-occurrence
    slow ... fastest  2 ^ -(age / half-life)
    intimate          1 / (size - 1)
    in_groups         1 if the hyperedge has more than two nodes; `lately_in_groups` decays as `medium` does
    distinct          1 for each distinct hyperedge
    novel             the same, decayed as `medium` is from its first appearance
    spells            1 for each distinct hyperedge and each 32nd of `volume` in which it appeared
    recency           not a sum: 1 / the age of the last co-occurrence
    """

    def __init__(self, data: Dataset, volume: float) -> None:
        sets, times = data.observed.to_undirected(), get_entry_times(data)[get_membership_mask(data)]
        ages = (len(times) - np.searchsorted(np.sort(times), times, side="right")) / volume
        _, first_rows, distinct_indices = np.unique(sets.keys, return_index=True, return_inverse=True)
        if data.membership_times is None:  # the repeats of a hyperedge share a slot
            entries = sets.offsets[:-1][sets.sizes > 0]
            slots, indexed_sets = distinct_indices[sets.sizes > 0], sets.select_rows(first_rows)
            entry_slots = indexed_sets.entry_rows
        else:  # one slot per membership
            entries = slots = entry_slots = np.arange(len(times))
            indexed_sets = sets
        slot_count = len(first_rows) if data.membership_times is None else len(times)
        slot_times, slot_ages = np.full(slot_count, -np.inf), np.full(slot_count, np.inf)
        np.maximum.at(slot_times, slots, times[entries])
        np.minimum.at(slot_ages, slots, ages[entries])
        order = np.argsort(slot_times, kind="stable")
        ranks = np.argsort(order)
        self._weights = _compute_slot_weights(
            ranks[slots], ages[entries], sets.sizes[sets.entry_rows[entries]], slot_count
        )
        self._ages, self._times = np.append(slot_ages[order], _UNSEEN_AGE), np.append(slot_times[order], -np.inf)
        self._index = ContainmentIndex(indexed_sets, data.node_count, ranks[entry_slots])
        self._stored_index = HyperedgeIndex(sets.keys[first_rows])
        self._repeat_counts = np.append(np.bincount(distinct_indices), 0)

    def compute_columns(self, sets: Hyperedges) -> tuple[dict[str, Floats], Floats]:
        """Return the logarithm of each of `_COOCCURRENCE_COLUMNS` by name, and the raw co-occurrence
        count of each set.
        """
        sums, last_slots = self._index.sum_slot_weights(sets, self._weights)
        logs = [*np.log(sums + _SMOOTHING).T, -np.log(self._ages[last_slots] + _AGE_SMOOTHING)]
        return dict(zip(_COOCCURRENCE_COLUMNS, logs, strict=True)), sums[:, 0]

    def count_exact_repeats(self, sets: Hyperedges) -> Ints:
        """Return the number of hyperedges that equal each set exactly."""
        return self._repeat_counts[self._stored_index.find_rows(sets.keys)]

    def get_counts_and_last_times(self, sets: Hyperedges) -> tuple[Floats, Floats]:
        """Return each set's co-occurrence count and last time. The time is -inf if there is none or it is unknown."""
        sums, last_slots = self._index.sum_slot_weights(sets, self._weights)
        return sums[:, 0], self._times[last_slots]


def _compute_slot_weights(slots: Ints, ages: Floats, sizes: Ints, slot_count: int) -> Floats:
    """Return weights [slots, summed `_COOCCURRENCE_COLUMNS`] from the slot, age and size of each co-occurrence."""
    decayed = {name: 0.5 ** (ages / half_life) for name, half_life in HALF_LIVES.items()}
    terms = [np.ones(len(ages)), *decayed.values(), 1 / np.maximum(sizes - 1, 1), sizes > 2]
    terms.append((sizes > 2) * decayed["medium"])
    sums = [np.bincount(slots, term, slot_count) for term in terms]
    bucket_slots = (
        np.unique(
            slots * _TIME_BUCKET_COUNT + np.minimum(ages * _TIME_BUCKET_COUNT, _TIME_BUCKET_COUNT - 1).astype(np.int64)
        )
        // _TIME_BUCKET_COUNT
    )
    max_ages = np.zeros(slot_count)
    np.maximum.at(max_ages, slots, ages)
    novel = 0.5 ** (max_ages / HALF_LIVES["medium"])
    return np.column_stack([*sums, np.ones(slot_count), novel, np.bincount(bucket_slots, minlength=slot_count)])


GroupType = Literal["again", "part_again", "closing", "new_pair", "new_group"]
GROUP_TYPES: tuple[GroupType, ...] = get_args(GroupType)
"""A group has the first type that applies: a stored hyperedge; a subset of one; all its pairs have co-occurred; a pair;
a larger group.
"""

MAX_PAIRS = 28  # per group; a larger group is represented by this many evenly spaced pairs
DIMENSIONS = (4, 12, 48)  # embedding prefix lengths at which cosines are computed

_NORM_EPSILON = 1e-4
_DECAYS = ("count", *HALF_LIVES)
_NODE_FEATURES = (
    "count",
    "medium",
    "fast",
    "fastest",
    "recency",
    "in_groups",
    "intimate",
    "novel",
    "partners",
    "reach",
)
_SQUARED_FEATURES = ("count", "partners", "reach")  # squared terms let the regression fit curvature
COLUMNS_BY_FEATURE_GROUP: dict[str, list[str]] = {
    "meetings of the group": [
        f"group.{name}" for name in (*_DECAYS, "intimate", "distinct", "novel", "spells", "recency", "exact")
    ],
    "meetings of its pairs": [
        *(f"pairs.mean.{name}" for name in (*_DECAYS, "intimate", "in_groups", "lately_in_groups")),
        *(f"pairs.mean.{name}" for name in ("distinct", "spells", "recency", "met")),
        *(f"pairs.min.{name}" for name in ("count", "medium", "fast", "distinct", "recency")),
    ],
    "activity of its members": [
        *(f"nodes.{how}.{name}" for how in ("mean", "min") for name in _NODE_FEATURES),
        *(f"nodes.mean.{name}_squared" for name in _SQUARED_FEATURES),
    ],
    "shared neighbours": [
        *(f"pairs.mean.{name}" for name in (*PATH_COLUMNS, "common_squared", "jaccard")),
        "pairs.min.jaccard",
    ],
    "likeness of tastes": [f"pairs.mean.cosine{width}" for width in DIMENSIONS],
    "node features and types": ["pairs.mean.similarity", "pairs.min.types"],
    "size": ["group.size"],
}
COLUMNS = [name for names in COLUMNS_BY_FEATURE_GROUP.values() for name in names]


class ForecastFeatureTable(NamedTuple):
    values: Floats  # [groups, COLUMNS]
    group_types: Ints  # indices into `GROUP_TYPES`


class ForecastFeatures:
    def __init__(self, data: Dataset, volume: float, vectors: Floats) -> None:
        self._data, self._vectors = data, vectors
        self._prefix_norms = (
            np.sqrt(np.cumsum(vectors**2, axis=1)) + _NORM_EPSILON
        )  # norm of each prefix of each vector
        self.cooccurrences = CooccurrenceIndex(data, volume)
        self.neighbourhood = NeighbourhoodGraph(data)
        degrees, sets = self.neighbourhood.degrees, data.observed.to_undirected()
        self._node_columns = self.cooccurrences.compute_columns(
            Hyperedges.from_rows(np.arange(data.node_count)[:, None])
        )[0]
        self._node_columns["partners"] = np.log1p(degrees)
        self._node_columns["reach"] = np.log1p(
            np.bincount(sets.nodes, sets.sizes[sets.entry_rows] - 1, data.node_count)
        )
        self._node_columns |= {f"{name}_squared": self._node_columns[name] ** 2 for name in _SQUARED_FEATURES}
        self._mean_neighbour_degree = float(degrees @ degrees + 1) / float(degrees.sum() + 1)  # of a path's inner node

    def compute_table(self, sets: Hyperedges) -> ForecastFeatureTable:
        """Return the features and group type of each set. `sets` must be sorted, undirected and of size ≥ 2."""
        pairs, rows = select_spaced_pairs(sets, MAX_PAIRS)
        pair_keys, pair_indices = np.unique(pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1], return_inverse=True)
        pair_columns = self._compute_pair_columns(np.column_stack([pair_keys >> 32, pair_keys & 0xFFFFFFFF]))
        group_columns, cooccurrence_counts = self.cooccurrences.compute_columns(sets)
        repeat_counts = self.cooccurrences.count_exact_repeats(sets)
        group_columns |= {"exact": np.log(repeat_counts + 0.1), "size": np.log(sets.sizes)}
        levels = {
            "pairs": (pair_columns, pair_indices, compute_offsets(np.bincount(rows, minlength=len(sets)))),
            "nodes": (self._node_columns, sets.nodes, sets.offsets),
        }
        values = np.empty((len(sets), len(COLUMNS)), np.float32, order="F")
        for column, name in enumerate(COLUMNS):
            match name.split("."):
                case ["group", feature_name]:
                    values[:, column] = group_columns[feature_name]
                case [level, reduction, feature_name]:
                    level_columns, members, offsets = levels[level]
                    values[:, column] = _reduce_segments(level_columns[feature_name][members], offsets, reduction)
        all_pairs_cooccurred = values[:, COLUMNS.index("pairs.mean.met")] == 1
        return ForecastFeatureTable(
            values,
            np.select([repeat_counts > 0, cooccurrence_counts > 0, all_pairs_cooccurred, sets.sizes == 2], range(4), 4),
        )

    def _compute_pair_columns(self, pairs: Ints) -> dict[str, Floats]:
        table, cooccurrence_counts = self.cooccurrences.compute_columns(Hyperedges.from_rows(pairs))
        table["met"] = (cooccurrence_counts > 0).astype(np.float64)
        path_counts = self.neighbourhood.count_paths(pairs).astype(np.float64)
        scales = np.array(
            [1, self._mean_neighbour_degree, 1, self._mean_neighbour_degree**2]
        )  # so that a typical path counts as 1
        table |= dict(zip(PATH_COLUMNS, np.log(path_counts * scales + 0.5).T, strict=True))
        table["common_squared"] = table["common"] ** 2
        table["jaccard"] = table["common"] - np.log1p(self.neighbourhood.degrees[pairs].sum(axis=1) - path_counts[:, 0])
        table |= self._compute_cosines(pairs)
        table["similarity"] = self._compute_similarity(pairs)
        table["types"] = self.neighbourhood.has_type_links(pairs).astype(np.float64)
        return table

    def _compute_cosines(self, pairs: Ints) -> dict[str, Floats]:
        cosines = {}
        for width in DIMENSIONS:
            vectors, norms = self._vectors[:, :width], self._prefix_norms[:, :width][:, -1]
            products = np.einsum("pd,pd->p", vectors[pairs[:, 0]], vectors[pairs[:, 1]])
            cosines[f"cosine{width}"] = products / (norms[pairs[:, 0]] * norms[pairs[:, 1]])
        return cosines

    def _compute_similarity(self, pairs: Ints) -> Floats:
        """Return the cosine similarity of the node features of each pair."""
        if self._data.nodes.features is None:
            return np.zeros(len(pairs))
        features: sp.csr_array = self._data.nodes.unit_features
        cosines: Floats = (features[pairs[:, 0]] * features[pairs[:, 1]]).sum(axis=1)
        return cosines


def _reduce_segments(values: Floats, offsets: Ints, reduction: str) -> Floats:
    """Return the mean or minimum of each segment of `values`. A mean of logarithms is the log geometric mean."""
    if len(values) == len(offsets) - 1:
        return values
    if reduction == "min":
        return np.minimum.reduceat(values, offsets[:-1])
    means: Floats = np.add.reduceat(values, offsets[:-1]) / np.diff(offsets)
    return means
