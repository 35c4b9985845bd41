"""Build a pool from the union of the references, for a model that has references and no pool."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from models.chemistry.identifiers import MetaboliteIndex
from models.chemistry.matching import NodeMatcher, hash_unordered_sides
from models.core.errors import UntrainableError
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import Hypergraph
from models.core.nodes import ATTRIBUTES, OPTIONAL_ATTRIBUTES, Nodes
from models.core.threads import raise_if_cancelled
from models.pools.references import Reference, find_regular_edges
from models.pools.renaming import get_new_compartment_names, rename_new_nodes

_EDGE_ATTRIBUTES = ("edge_ids", "edge_names", "edge_annotations", "subsystems")


def build_union_pool(references: Iterable[Reference], hypergraph: Hypergraph) -> Hypergraph | None:
    """Return the distinct hyperedges of `references`, each as first encountered, with the ids of `hypergraph`.

    All reactions are reversible, so that the reference prior decides direction and reference order does not.
    """
    builder = None
    for reference in references:
        raise_if_cancelled()
        builder = builder or _UnionBuilder(hypergraph)
        builder.add_reference(reference)
    return builder.build_hypergraph() if builder else None


class _UnionBuilder:
    def __init__(self, hypergraph: Hypergraph) -> None:
        self._draft = MetaboliteIndex(hypergraph.nodes, hypergraph.compartment_names)
        self._matcher = NodeMatcher(self._draft, hypergraph.internal_edges)
        self._node_indices: dict[str, int] = {}
        self._node_attributes: dict[str, list[Any]] = {name: [] for name in ("ids", *ATTRIBUTES, *OPTIONAL_ATTRIBUTES)}
        self._aliases: dict[str, int] = {}
        self._compartment_names: dict[str, str] = {}
        self._seen_keys: set[int] = set()
        self._edges: list[Hyperedges] = []
        self._edge_attributes: dict[str, list[Any]] = {name: [] for name in (*_EDGE_ATTRIBUTES, "unbalanced")}

    def add_reference(self, reference: Reference) -> None:
        source = reference.hypergraph
        metabolites = MetaboliteIndex(source.nodes, source.compartment_names)
        match = self._matcher.match_nodes(metabolites, source.internal_edges)
        matches = match.indices
        if not (matches >= 0).any():
            return
        node_indices = np.empty(len(matches), np.int32)
        node_indices[matches >= 0] = self._add_nodes(self._draft.nodes.select_rows(matches[matches >= 0].tolist()))
        node_indices[matches < 0] = self._add_nodes(rename_new_nodes(self._draft, metabolites, matches, matches < 0))
        self._matcher.add_translations(match.build_translations(source.nodes))
        self._aliases = dict(zip(source.nodes.ids, node_indices.tolist(), strict=True)) | self._aliases
        self._compartment_names |= get_new_compartment_names(self._draft, metabolites)

        edges = replace(
            source.internal_edges,
            nodes=node_indices[source.internal_edges.nodes],
            reversible=source.internal_edges.directed,
        )
        keys = hash_unordered_sides(edges).tolist()
        rows = []
        for row in np.flatnonzero(find_regular_edges(source)).tolist():
            if keys[row] not in self._seen_keys:
                self._seen_keys.add(keys[row])
                rows.append(row)
        self._edges.append(edges.select_rows(np.array(rows, int)))
        for name, values in self._edge_attributes.items():
            column = getattr(source, name)
            values.extend([None] * len(rows) if column is None else [column[row] for row in rows])
        ids = self._edge_attributes["edge_ids"]
        for index, row in enumerate(rows, len(ids) - len(rows)):
            ids[index] = ids[index] or f"{reference.name}#{row}"

    def build_hypergraph(self) -> Hypergraph:
        if not self._seen_keys:
            raise UntrainableError(
                "No reference shares a node with the hypergraph, so they seem to use different naming schemes. "
                "Use references with the hypergraph's ids, or annotate the nodes with cross-references."
            )
        columns: dict[str, Any] = {
            name: values
            for name, values in self._node_attributes.items()
            if name not in OPTIONAL_ATTRIBUTES or any(values)
        }
        edge_attributes: dict[str, Any] = {
            name: self._edge_attributes[name] for name in _EDGE_ATTRIBUTES if any(self._edge_attributes[name])
        }
        aliases = {alias: node for alias, node in self._aliases.items() if alias not in self._node_indices}
        union = Hypergraph.from_edges(Nodes(**columns, aliases=aliases), Hyperedges.concatenate(self._edges))
        unbalanced = np.array(self._edge_attributes["unbalanced"], bool)
        return replace(union, unbalanced=unbalanced, compartment_names=self._compartment_names, **edge_attributes)

    def _add_nodes(self, nodes: Nodes) -> list[int]:
        """Add the nodes whose ids are new, and return the union's index for each of `nodes`."""
        for row, node in enumerate(nodes.ids):
            if node not in self._node_indices:
                self._node_indices[node] = len(self._node_indices)
                for name, values in self._node_attributes.items():
                    column = getattr(nodes, name)
                    values.append(column[row] if column else None)
        node_indices = [self._node_indices[node] for node in nodes.ids]
        for alias, row in nodes.aliases.items():
            self._aliases.setdefault(alias, node_indices[row])
        return node_indices
