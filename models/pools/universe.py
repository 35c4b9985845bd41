"""A hypergraph's hyperedges and its candidates in one index space, with the references that contain each."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from models.core.arrays import Bools, Ints
from models.core.hyperedges import Hyperedges
from models.learning.dataset import Dataset
from models.pools.features import GapFeatures, ReferenceFeatureExtractor, StructureFeatureExtractor
from models.pools.references import ReferenceTable, build_flag_indicator

_MIN_REFERENCED_FRACTION = 0.9  # of the candidates


class PartitionedFeatures(NamedTuple):
    """Candidate features, partitioned by whether any reference contains the candidate. The feature sets differ."""

    referenced: Bools
    with_references: GapFeatures  # for the referenced candidates
    without_references: GapFeatures  # for the other candidates


class CandidateUniverse:
    """The stored hyperedges come first, then the candidates. Only the `allowed` references count."""

    def __init__(self, data: Dataset, candidates: Hyperedges, table: ReferenceTable | None, allowed: Bools) -> None:
        self.edges = Hyperedges.concatenate([data.edges, candidates])
        self.draft = np.arange(len(self.edges)) < len(data.edges)
        self.candidates = np.flatnonzero(~self.draft)
        self.allowed = allowed
        self.structure = StructureFeatureExtractor(self.edges.to_incidence_matrix(data.node_count))
        self.reference_features = ReferenceFeatureExtractor(
            self.structure, self._build_reference_matrix(data, table), self.draft, allowed
        )
        is_referenced = np.diff(self.reference_features.references_by_edge.indptr)[self.candidates] > 0
        self.is_reference_union = bool(is_referenced.sum() >= _MIN_REFERENCED_FRACTION * len(is_referenced))

    def count_references(self, allowed: Bools) -> Ints:
        counts: Ints = (self.reference_features.references_by_edge @ allowed.astype(np.float32)).astype(np.int64)
        return counts

    def compute_features(self, draft: Bools, rows: Ints, allowed: Bools) -> PartitionedFeatures:
        referenced = self.reference_features.references_by_edge[rows] @ allowed.astype(np.float32) > 0
        structure = self.structure.compute_features(draft, rows)
        referenced_features = {name: values[referenced] for name, values in structure.items()}
        unreferenced_features = {name: values[~referenced] for name, values in structure.items()}
        return PartitionedFeatures(
            referenced,
            self.reference_features.compute_features(draft, rows[referenced], allowed, referenced_features),
            unreferenced_features,
        )

    def _build_reference_matrix(self, data: Dataset, table: ReferenceTable | None) -> sp.csr_array:
        if table is None:
            return sp.csr_array((len(self.edges), 0), dtype=np.float32)
        rows = table.find_rows(self.edges, data.roles)[0]
        rows[
            ~self.draft & np.isin(rows, rows[self.draft])
        ] = -1  # references do not support the reverse of a stored reaction
        return build_flag_indicator(table.get_flags(rows))
