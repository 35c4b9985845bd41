"""The nodes of a hypergraph and their attributes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from models.core.arrays import Arrays, Floats, Ints, check_array, check_list, get_csr_arrays

ATTRIBUTES = ("names", "formulas", "charges", "compartments")
OPTIONAL_ATTRIBUTES = ("annotations", "types")
_MAX_FEATURES = 256

Annotations = dict[str, list[str]]
"""Cross-references by identifiers.org namespace, in cobra's format: `{"seed.compound": ["cpd00001"]}`."""


@dataclass(frozen=True)
class Nodes:
    """Node columns. Each attribute is a list of `len(ids)` values, with None where unknown.

    Field names are keys in the storage format.
    """

    ids: list[str]
    names: list[str | None]
    formulas: list[str | None]
    charges: list[float | None]
    compartments: list[str | None]
    features: sp.csr_array | None = None  # float32 [nodes, width]
    feature_names: list[str] | None = None  # None if features were given as lists
    aliases: dict[str, int] = field(default_factory=dict)  # alternative ids, such as M_atp_c for atp_c
    annotations: list[Annotations | None] | None = None
    types: list[str | None] | None = None  # such as reader or book
    seen: Nodes | None = field(default=None, repr=False, compare=False)  # set by `append_unseen`, and never stored

    @classmethod
    def from_ids(cls, ids: Sequence[str]) -> Self:
        return cls(list(ids), [None] * len(ids), [None] * len(ids), [None] * len(ids), [None] * len(ids))

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def index(self) -> dict[str, int]:
        """The node index of every id and alias. An id takes precedence over an alias."""
        return self.aliases | {node: node_index for node_index, node in enumerate(self.ids)}

    @cached_property
    def unit_features(self) -> sp.csr_array:
        """Features as unit-norm rows, independent of each feature's scale, in which rare features have more weight."""
        if self.seen is None:
            return self._normalise_features(self.features, len(self))
        return sp.vstack([self.seen.unit_features, self._unseen_unit_features], format="csr")

    @cached_property
    def feature_lists(self) -> tuple[tuple[Ints, Ints, Floats], tuple[Ints, Ints, Floats]]:
        """`unit_features` as CSR arrays for kernels, indexed by node and by feature. The second omits unseen nodes.

        Each node keeps only its `_MAX_FEATURES` largest features, which bounds the work per pair.
        """
        if self.seen is None:
            rows = _keep_largest_features(self.unit_features)
            return get_csr_arrays(rows), get_csr_arrays(rows.T.tocsr())
        (offsets, columns, values), by_feature = self.seen.feature_lists
        new_offsets, new_columns, new_values = get_csr_arrays(_keep_largest_features(self._unseen_unit_features))
        by_node = (
            np.concatenate([offsets, offsets[-1] + new_offsets[1:]]),
            np.concatenate([columns, new_columns]),
            np.concatenate([values, new_values]),
        )
        return by_node, by_feature

    @cached_property
    def _unseen_unit_features(self) -> sp.csr_array:
        assert self.seen is not None
        features = None if self.features is None else self.features[len(self.seen) :]
        return self.seen._normalise_features(features, len(self) - len(self.seen))

    @cached_property
    def _feature_weights(self) -> Floats:
        """Each column's inverse document frequency over the RMS of its nonzero values, or 0 if it has none."""
        features = _copy_features(self.features, len(self))
        nonzero_counts = np.maximum(np.bincount(features.indices, minlength=features.shape[1]), 1)
        scales = np.sqrt(np.bincount(features.indices, features.data**2, features.shape[1]) / nonzero_counts)
        weights: Floats = np.log1p(len(self) / nonzero_counts) / np.where(scales > 0, scales, np.inf)
        return weights

    def _normalise_features(self, features: sp.csr_array | None, row_count: int) -> sp.csr_array:
        rows = _copy_features(features, row_count)
        rows.data *= self._feature_weights[rows.indices]
        rows.eliminate_zeros()
        rows.data /= np.repeat(np.sqrt((rows * rows).sum(axis=1)), np.diff(rows.indptr))
        return rows.astype(np.float32)

    def append_unseen(self, others: Nodes) -> Nodes:
        """Return these nodes followed by `others`, which training never saw and whose features have the same columns.

        Only these nodes determine how features are weighted, so no node's `unit_features` depend on `others`.
        """
        nodes = self.concatenate_with(others)
        features = nodes.features
        if self.features is not None and others.features is not None:
            features = sp.vstack([self.features, others.features], format="csr")
        return replace(nodes, features=features, seen=self)

    def select_rows(self, rows: Sequence[int]) -> Nodes:
        """Return the nodes at `rows` with their aliases, without features."""
        new_index_by_old = {old: new for new, old in enumerate(rows)}
        aliases = {alias: new_index_by_old[old] for alias, old in self.aliases.items() if old in new_index_by_old}
        columns: dict[str, Any] = {name: [getattr(self, name)[row] for row in rows] for name in ("ids", *ATTRIBUTES)}
        for name in OPTIONAL_ATTRIBUTES:
            if values := getattr(self, name):
                columns[name] = [values[row] for row in rows]
        return Nodes(**columns, aliases=aliases)

    def concatenate_with(self, others: Nodes) -> Nodes:
        """Return these nodes followed by `others`, whose features are set to zero."""
        features = self.features
        if features is not None:
            features = sp.vstack([features, sp.csr_array((len(others), features.shape[1]), dtype="f4")], format="csr")
        aliases = {alias: len(self) + row for alias, row in others.aliases.items() if alias not in self.index}
        columns: dict[str, Any] = {name: getattr(self, name) + getattr(others, name) for name in ("ids", *ATTRIBUTES)}
        for name in OPTIONAL_ATTRIBUTES:
            own_values, other_values = getattr(self, name), getattr(others, name)
            if own_values or other_values:
                columns[name] = (own_values or [None] * len(self)) + (other_values or [None] * len(others))
        return Nodes(**columns, features=features, feature_names=self.feature_names, aliases=aliases | self.aliases)

    def to_arrays(self) -> tuple[Arrays, dict[str, Any]]:
        """Return `(arrays, metadata)` for storage. `from_arrays` is the inverse."""
        metadata = {
            name: getattr(self, name) for name in ("ids", *ATTRIBUTES, *OPTIONAL_ATTRIBUTES, "feature_names", "aliases")
        }
        if self.features is None:
            return {}, metadata
        arrays = {name: getattr(self.features, name) for name in ("data", "indices", "indptr")}
        return arrays, metadata | {"feature_width": int(self.features.shape[1])}

    @classmethod
    def from_arrays(cls, arrays: Arrays, metadata: dict[str, Any]) -> Self:
        columns = dict(metadata)
        if arrays:
            shape = len(columns["ids"]), columns.pop("feature_width")
            columns["features"] = sp.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape)
        nodes = cls(**columns, seen=None)
        nodes._validate_fields()
        return nodes

    def _validate_fields(self) -> None:
        for name in "ids", "names", "formulas", "compartments", "types":
            check_list(name, getattr(self, name), len(self), str)
        check_list("charges", self.charges, len(self), int, float)
        check_list("annotations", self.annotations, len(self), dict)
        if None in self.ids or any(getattr(self, name) is None for name in ATTRIBUTES):
            raise ValueError("a node id or a required node attribute is missing")
        alias_targets = self.aliases.values()
        if alias_targets and not (
            set(map(type, alias_targets)) == {int} and 0 <= min(alias_targets) <= max(alias_targets) < len(self)
        ):
            raise ValueError("an alias refers to a node index that does not exist")
        if self.features is not None:
            self.features.check_format()
            check_array("features", self.features.data, np.float32, self.features.nnz)
            check_list("feature_names", self.feature_names, self.features.shape[1], str)


def _copy_features(features: sp.csr_array | None, row_count: int) -> sp.csr_array:
    """Return a float64 copy without explicit zeros. Missing features become one empty column."""
    rows = sp.csr_array((row_count, 1) if features is None else features, dtype=np.float64, copy=True)
    rows.eliminate_zeros()
    return rows


def _keep_largest_features(unit_features: sp.csr_array) -> sp.csr_array:
    rows = unit_features.copy()
    for node in np.flatnonzero(np.diff(rows.indptr) > _MAX_FEATURES):
        values = rows.data[rows.indptr[node] : rows.indptr[node + 1]]
        values[np.argpartition(-abs(values), _MAX_FEATURES)[_MAX_FEATURES:]] = 0
        values /= np.linalg.norm(values)
    rows.eliminate_zeros()
    return rows
