"""Lookup of nodes by id or name, and the filters that restrict which nodes a request may propose."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from models.core.arrays import Bools
from models.core.errors import InvalidInputError
from models.learning.dataset import Dataset

MAX_LISTED_NODES = 50
"""The maximum number of nodes in any unrequested list in a response."""


class NodeFinder:
    """Resolves node ids and case-insensitive node names."""

    def __init__(self, data: Dataset) -> None:
        self._data = data

    def find_nodes(self, identifier: str) -> Sequence[int]:
        """Return the node with that id or unique name, or else the compound in each of its compartments."""
        if (node := self._data.nodes.index.get(identifier, self._data.unknown_node)) != self._data.unknown_node:
            return [node]
        if len(nodes := self.find_by_name(identifier)) == 1:
            return nodes
        matches = self._data.compounds.find_matches(identifier) if self._data.compounds else []
        return matches[0].nodes if len(matches) == 1 else []

    def find_by_name(self, name: str) -> list[int]:
        """Return the nodes with `name`. Hypergraph nodes take precedence, as a pool has many more compartments."""
        nodes = self._by_name.get(name.casefold(), [])
        if nodes and nodes[0] < self._data.own_node_count <= nodes[-1]:
            return [node for node in nodes if node < self._data.own_node_count]
        return nodes

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        by_name = defaultdict(list)
        for node, name in enumerate(self._data.nodes.names):
            if name:
                by_name[name.casefold()].append(node)
        return dict(by_name)


_MAX_LISTED_NAMES = 10


class NodeFilter(NamedTuple):
    """A node may be proposed if it has one of `types` and is in `among`. An empty list does not filter."""

    types: Sequence[str] = ()
    among: Sequence[str] = ()

    def build_mask(self, data: Dataset) -> Bools:
        """Return a mask of the allowed nodes. The unknown node is never allowed."""
        allowed: Bools = np.arange(data.node_count) != data.unknown_node
        if self.types:
            allowed &= self._build_type_mask(data)
        if self.among:
            allowed &= self._build_among_mask(data)
        return allowed

    def _build_type_mask(self, data: Dataset) -> Bools:
        types = data.nodes.types or []
        present = {name for name in types if name is not None}
        if not present:
            raise InvalidInputError(
                "`types` needs nodes that have a type, and these have none. "
                "Upload the hypergraph with a `type` for its nodes, or list the nodes in `among`."
            )
        requested = set(self.types)
        if missing := requested - present:
            raise InvalidInputError(
                f"`types`: no node has type {_format_names(missing)}. The types are {_format_names(present)}."
            )
        return np.array([name in requested for name in types])

    def _build_among_mask(self, data: Dataset) -> Bools:
        finder = NodeFinder(data)
        node_indices = {name: finder.find_nodes(name) for name in self.among}
        if missing := {name for name, nodes in node_indices.items() if not nodes}:
            raise InvalidInputError(
                f"`among` has {_format_names(missing)}, which is neither a node id nor a unique node name."
            )
        mask = np.zeros(data.node_count, bool)
        mask[[node for nodes in node_indices.values() for node in nodes]] = True
        return mask


NO_NODE_FILTER = NodeFilter()


def _format_names(names: set[str]) -> str:
    shown = ", ".join(map(repr, sorted(names)[:_MAX_LISTED_NAMES]))
    return shown if len(names) <= _MAX_LISTED_NAMES else f"{shown} and {len(names) - _MAX_LISTED_NAMES:,} more"
