"""Collects the nodes of a file: indices, attributes, features and aliases."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, count
from typing import Any

import numpy as np
import scipy.sparse as sp

from app.formats.building.report import ImportFindings
from app.formats.messages import quote_value
from app.formats.notation.equations import are_smiles
from app.formats.notation.identifiers import normalise_compartment
from app.formats.options import ReadLimits
from models.chemistry.equations import Smiles
from models.chemistry.id_normalisation import generate_id_variants, split_compartment
from models.core.arrays import Ints, compute_offsets
from models.core.errors import InvalidInputError
from models.core.nodes import ATTRIBUTES, OPTIONAL_ATTRIBUTES, Annotations, Nodes

NodeFeatureValues = list[float] | dict[str, float]


class NodeBuilder:
    def __init__(self, limits: ReadLimits, findings: ImportFindings) -> None:
        self.limits, self.findings = limits, findings
        self.index_by_id: defaultdict[str, int] = defaultdict(
            count().__next__
        )  # looking up a new id assigns the next index
        self._alias_keys: set[str] = set()  # keys of `index_by_id` that are aliases
        self.attributes: dict[str, dict[int, Any]] = {name: {} for name in ATTRIBUTES + OPTIONAL_ATTRIBUTES}
        self.features: dict[int, NodeFeatureValues] = {}
        self.aliases: dict[str, int] = {}  # aliases declared in the file
        self.boundary: set[int] = set()

    def get_or_add_indices(self, ids: Iterable[str]) -> Ints:
        """Return the index of each of `ids`, adding a node for each new id."""
        return np.fromiter(map(self.index_by_id.__getitem__, ids), np.int32)

    def register_aliases(self, aliases: dict[str, int]) -> None:
        """Make later lookups of `aliases` return the mapped node index instead of adding a node."""
        new_aliases = {alias: node_index for alias, node_index in aliases.items() if alias not in self.index_by_id}
        self.index_by_id |= new_aliases
        self.aliases |= new_aliases
        self._alias_keys |= new_aliases.keys()

    def declare_node(
        self,
        node: str,
        name: str | None = None,
        formula: str | None = None,
        charge: float | None = None,
        compartment: str | None = None,
        *,
        features: NodeFeatureValues | None = None,
        aliases: Iterable[str] = (),
        boundary: bool = False,
        annotations: Annotations | None = None,
        type: str | None = None,
    ) -> None:
        node_index = self.index_by_id[node]
        values = name, formula, charge, compartment and normalise_compartment(compartment), annotations or None, type
        for column, value in zip(self.attributes.values(), values, strict=True):
            if value is not None and value != "":
                column[node_index] = value
        if features is not None:
            self.features[node_index] = features
        if boundary:
            self.boundary.add(node_index)
        for alias in aliases:
            self.aliases.setdefault(alias, node_index)

    def set_type(self, node_indices: Iterable[int], type: str) -> None:
        self.attributes["types"] |= dict.fromkeys(node_indices, type)

    def merge_nodes(self, target_by_id: dict[str, str]) -> Ints:
        """Merge each key of `target_by_id` into its target, and return the new index of each old node.

        A merged node's attributes fill in those that the target lacks.
        """
        old_index_by_id = self.index_by_id
        self.index_by_id = defaultdict(count().__next__)
        new_indices = self.get_or_add_indices(target_by_id.get(node, node) for node in old_index_by_id)
        order = sorted(
            old_index_by_id.values(), key={old_index_by_id[node] for node in target_by_id}.__contains__, reverse=True
        )
        for column in (*self.attributes.values(), self.features):
            values = {int(new_indices[node_index]): column[node_index] for node_index in order if node_index in column}
            column.clear()
            column |= values
        self.boundary = {int(new_indices[node_index]) for node_index in self.boundary}
        self.aliases = {alias: int(new_indices[node_index]) for alias, node_index in self.aliases.items()}
        self.aliases |= {alias: self.index_by_id[node] for alias, node in target_by_id.items()}
        return new_indices

    def build_nodes(self, metabolic: bool) -> Nodes:
        for alias in self._alias_keys:
            del self.index_by_id[alias]
        ids = list(self.index_by_id)
        aliases = self.aliases
        if metabolic:
            self._annotate_smiles_ids(ids)
            ids = list(map(str, ids))
            aliases = self._derive_aliases(ids) | aliases
            self._infer_compartments(ids)
        columns: dict[str, Any] = {
            name: list(map(column.get, range(len(ids)))) if column else [None] * len(ids)
            for name, column in self.attributes.items()
            if column or name in ATTRIBUTES
        }
        features, feature_names = self._build_feature_matrix(ids) if self.features else (None, None)
        aliases = {
            alias: node_index for alias, node_index in aliases.items() if alias and alias not in self.index_by_id
        }
        return Nodes(ids, **columns, features=features, feature_names=feature_names, aliases=aliases)

    def _annotate_smiles_ids(self, ids: list[str]) -> None:
        """Record each id that is a SMILES string as its node's structure."""
        annotations, are_all_smiles = self.attributes["annotations"], are_smiles(ids)
        for node_index, node in enumerate(ids):
            if are_all_smiles or isinstance(node, Smiles):
                annotations[node_index] = {"smiles": [str(node)]} | annotations.get(node_index, {})

    def _derive_aliases(self, ids: list[str]) -> dict[str, int]:
        """Return the conventional id variants of each metabolite, except those that match more than one."""
        index_by_alias: dict[str, int] = {}
        ambiguous: set[str] = set()
        for node_index, node in enumerate(ids):
            if node.isdigit():
                continue
            variants = generate_id_variants(node)
            if (earlier_index := index_by_alias.get(variants[0], node_index)) != node_index:
                self.findings.add_note("id_collisions", f"{ids[earlier_index]} | {node}")
            ambiguous.update(alias for alias in variants if index_by_alias.setdefault(alias, node_index) != node_index)
        return {alias: node_index for alias, node_index in index_by_alias.items() if alias not in ambiguous}

    def _infer_compartments(self, ids: list[str]) -> None:
        """Infer compartments from id suffixes, if at least 90% of the nodes then have a compartment."""
        known = self.attributes["compartments"]
        inferred = {
            node_index: split_compartment(node)[1] for node_index, node in enumerate(ids) if node_index not in known
        }
        inferred = {node_index: compartment for node_index, compartment in inferred.items() if compartment}
        if len(known) + len(inferred) >= 0.9 * len(ids):
            known |= inferred

    def _build_feature_matrix(self, ids: list[str]) -> tuple[sp.csr_array | None, list[str] | None]:
        node_indices = sorted(self.features)
        rows: list[Any] = [self.features[node_index] for node_index in node_indices]
        has_names = isinstance(rows[0], dict)
        for node_index, row in zip(node_indices, rows, strict=True):
            if isinstance(row, dict) != has_names or (not has_names and len(row) != len(rows[0])):
                shapes = [
                    "a map" if isinstance(values_row, dict) else f"a list of {len(values_row)}"
                    for values_row in (row, rows[0])
                ]
                raise InvalidInputError(
                    f"The features of node {quote_value(ids[node_index])} are {shapes[0]}, but those of "
                    f"{quote_value(ids[node_indices[0]])} are {shapes[1]}. "
                    f"Use lists of equal length for all nodes, or maps for all nodes."
                )
        column_by_name: defaultdict[str, int] = defaultdict(count().__next__)
        if has_names:
            columns = np.fromiter(map(column_by_name.__getitem__, chain.from_iterable(rows)), np.int64)
        else:
            columns = np.tile(np.arange(len(rows[0])), len(rows))
        width = len(column_by_name) if has_names else len(rows[0])
        self.limits.check_limit("feature_width", width, f"The nodes have {width:,} features")
        sizes = np.zeros(len(ids), np.int64)
        sizes[node_indices] = list(map(len, rows))
        offsets = compute_offsets(sizes)
        values = np.fromiter(chain.from_iterable(map(dict.values, rows) if has_names else rows), np.float64)
        if len(invalid_indices := np.flatnonzero(~(np.abs(values) <= np.finfo(np.float32).max))):
            node = ids[offsets.searchsorted(invalid_indices[0], "right") - 1]
            raise InvalidInputError(
                f"Node {quote_value(node)} has the feature value {values[invalid_indices[0]]}: NaN, infinite or too "
                f"large."
            )
        matrix = sp.csr_array((values.astype(np.float32), columns, offsets), (len(ids), width))
        matrix.eliminate_zeros()
        matrix.sort_indices()
        return (matrix, list(column_by_name) if has_names else None) if width else (None, None)


def get_node_features(nodes: Nodes, node_index: int) -> NodeFeatureValues | None:
    """Return the features of node `node_index` as a list or a dict, matching the input format."""
    if nodes.features is None:
        return None
    span = slice(*nodes.features.indptr[node_index : node_index + 2])
    # Convert through str, so that the float32 nearest to 0.1 is written as 0.1.
    values = dict(
        zip(nodes.features.indices[span].tolist(), map(float, nodes.features.data[span].astype(str)), strict=True)
    )
    if nodes.feature_names is None:
        return [values.get(column, 0.0) for column in range(nodes.features.shape[1])]
    return {nodes.feature_names[column]: value for column, value in values.items()}
