"""Compute all feature groups that apply to a dataset, as one matrix with a row per member of each candidate."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from models.core.arrays import Arrays, Floats, Ints, add_key_prefix, select_by_prefix
from models.core.errors import HyperfillError
from models.core.hyperedges import Hyperedges
from models.core.members import MAX_MEMBERS, build_member_arrays
from models.core.threads import raise_if_cancelled
from models.features.analogy import AnalogyFeatures
from models.features.balance import BalanceFeatures
from models.features.degrees import DegreeFeatures
from models.features.feature_group import CandidateBatch, FeatureGroup
from models.features.history import HistoryFeatures
from models.features.hub_features import HubFeatures, TemplateFeatures
from models.features.neighbourhoods import NeighbourhoodFeatures
from models.features.node_features import NodeAttributeFeatures, NodeSimilarityFeatures
from models.features.overlap import OverlapFeatures
from models.features.pool import PoolOverlapFeatures
from models.features.roles import RoleFeatures
from models.features.structure import PoolStructureFeatures
from models.learning.dataset import Dataset
from models.learning.dataset_extension import ExtendedDataset

FEATURE_GROUPS: tuple[type[FeatureGroup], ...] = (
    DegreeFeatures,
    NeighbourhoodFeatures,
    OverlapFeatures,
    HubFeatures,
    TemplateFeatures,
    HistoryFeatures,
    NodeSimilarityFeatures,
    NodeAttributeFeatures,
    RoleFeatures,
    BalanceFeatures,
    AnalogyFeatures,
    PoolOverlapFeatures,
    PoolStructureFeatures,
)
_COLUMNS_KEY = "columns"


def precompute_feature_arrays(data: Dataset, groups: Sequence[type[FeatureGroup]] = FEATURE_GROUPS) -> Arrays:
    """Select the `groups` that apply to `data` and assign their columns.

    The result is stored with a model, and passed to `FeatureExtractor`.
    """
    precomputed: Arrays = {}
    start = 0
    for group in FEATURE_GROUPS:
        raise_if_cancelled()
        if group in groups and group.is_applicable(data):
            precomputed |= add_key_prefix(
                group.key, group.precompute_arrays(data) | {_COLUMNS_KEY: np.array([start, start + group.width])}
            )
            start += group.width
    return precomputed


def recompute_feature_arrays(precomputed: Arrays, data: Dataset) -> Arrays:
    """Return `precomputed` updated for a subset or superset of the data, with the same groups in the same columns."""
    for group in FEATURE_GROUPS:
        if group.recompute_per_dataset and select_by_prefix(group.key, precomputed):
            precomputed = precomputed | add_key_prefix(group.key, group.precompute_arrays(data))
    return precomputed


def _get_stored_groups(precomputed: Arrays) -> list[type[FeatureGroup]]:
    """Return the groups in `precomputed`, validating their column layout because kernels do not check bounds."""
    keys = {name.partition(".")[0] for name in precomputed}
    if unknown_keys := keys - {group.key for group in FEATURE_GROUPS}:
        raise HyperfillError(f"The model uses the unknown feature group {min(unknown_keys)!r}. Train it again.")
    groups = [group for group in FEATURE_GROUPS if group.key in keys]
    start = 0
    for group in groups:
        if not np.array_equal(precomputed.get(f"{group.key}.{_COLUMNS_KEY}", ()), [start, start + group.width]):
            raise HyperfillError(
                f"The model's feature group {group.key!r} has an incompatible column layout. Train it again."
            )
        start += group.width
    return groups


class FeatureExtractor:
    """Computes a model's feature groups for batches of candidates. Thread-safe."""

    def __init__(self, data: Dataset, precomputed: Arrays) -> None:
        self.data = data
        self.groups = [
            group(data, select_by_prefix(group.key, precomputed)) for group in _get_stored_groups(precomputed)
        ]
        self.column_offsets = np.cumsum([0] + [group.width for group in self.groups]).tolist()
        self.width: int = self.column_offsets[-1]

    def extend_nodes(self, data: ExtendedDataset) -> FeatureExtractor:
        """Return an extractor that also accepts the added nodes of `data`, except for pool features."""
        extended = copy(self)
        extended.data, extended.groups = data, list(map(copy, self.groups))
        for group in extended.groups:
            group.add_nodes(data)
        return extended

    def has_group(self, group_type: type[FeatureGroup]) -> bool:
        return any(isinstance(group, group_type) for group in self.groups)

    def compute_balance_penalty(self, features: Floats, offsets: Ints) -> Floats:
        """Return `BalanceFeatures.compute_log_likelihood` per candidate, or zeros if the data has no formulae."""
        for group, start in zip(self.groups, self.column_offsets, strict=False):
            if isinstance(group, BalanceFeatures):
                return group.compute_log_likelihood(features, offsets, start)
        return np.zeros(len(offsets) - 1, np.float32)

    def build_batch(
        self, candidates: Hyperedges, masked_edges: Ints | None = None, added_nodes: Ints | None = None
    ) -> CandidateBatch:
        """Build a batch of `candidates`. If `masked_edges` is None, each stored candidate masks itself."""
        members = build_member_arrays(candidates, MAX_MEMBERS)
        if masked_edges is None:
            masked_edges = self.data.index.find_rows(candidates.keys)
        return CandidateBatch(
            *members,
            masked_edges,
            np.full(len(masked_edges), -1) if added_nodes is None else added_nodes.astype(np.int64),
        )

    def extract_features(
        self, batch: CandidateBatch, include_pool: bool = False, features: Floats | None = None
    ) -> Floats:
        """Return the feature matrix [members, width]. If `features` is given, it must be zeroed, and is filled in
        place.
        """
        if features is None:
            features = np.zeros((len(batch.nodes), self.width), np.float32)
        if len(features):
            with self.data.borrow_graph() as graph:
                for group, start in zip(self.groups, self.column_offsets, strict=False):
                    if include_pool or not group.pool_only:
                        group.compute_features(graph, batch, features, start)
        return features
