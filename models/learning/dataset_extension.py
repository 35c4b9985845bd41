"""A dataset with nodes that exist for one request only. It shares everything that it can with its base."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from models.chemistry.formulas import FormulaTable
from models.chemistry.matching import NodeRoles
from models.chemistry.molecules import Fingerprint
from models.chemistry.resolver import Compound
from models.core.nodes import Nodes
from models.learning.dataset import Dataset, NodeCache
from models.learning.graph import CountGraph

# The cached properties of `Dataset` that do not depend on the number of nodes.
_SHARED_PROPERTIES = ("first_observed_rows", "index", "edge_indices", "edges", "is_directed", "is_chemical")


def pad_rows(array: NDArray[Any], row_count: int, value: float = 0) -> NDArray[Any]:
    """Return `array` with rows of `value` appended, up to `row_count`."""
    return np.concatenate([array, np.full((row_count - len(array), *array.shape[1:]), value, array.dtype)])


@dataclass(frozen=True, kw_only=True)
class ExtendedDataset(Dataset):
    """The nodes of `base` at the same indices, including its unknown node, and then `added.nodes`.

    An added node is in no hyperedge. Its values never depend on the other added nodes.
    """

    base: Dataset
    added: NodeCache

    @property
    def unknown_node(self) -> int:
        return self.base.unknown_node

    @cached_property
    def symbols(self) -> list[str]:
        return list(dict.fromkeys(self.base.symbols + self.added.chemistry[1]))

    @cached_property
    def formulas(self) -> FormulaTable:
        base, (added, added_symbols) = self.base.formulas, self.added.chemistry
        atoms = np.zeros((self.node_count, len(self.symbols)))
        atoms[: len(base.atoms), : base.atoms.shape[1]] = base.atoms
        atoms[len(base.atoms) :, list(map(self.symbols.index, added_symbols))] = added.atoms
        return FormulaTable._make([atoms, *map(np.concatenate, zip(base[1:], added[1:], strict=True))])

    @cached_property
    def roles(self) -> NodeRoles:
        return self.base.roles.append_selected(self.added.roles, np.ones(len(self.added.nodes), bool))

    def get_compound(self, node: int) -> Compound | None:
        if node < self.base.node_count:
            return self.base.get_compound(node)
        return self.added.compounds.get_compound(node - self.base.node_count) if self.is_chemical else None

    def get_fingerprint(self, node: int) -> Fingerprint | None:
        if node < self.base.node_count:
            return self.base.get_fingerprint(node)
        return self.added.compounds.get_fingerprint(node - self.base.node_count) if self.is_chemical else None

    @cached_property
    def added_unit_features(self) -> sp.csr_array:
        """[added nodes, width]: like `Nodes.unit_features`, with the column weights of the base's nodes."""
        return self.nodes.unit_features[self.base.node_count :]

    @cached_property
    def graph(self) -> CountGraph:
        return self._pad_graph(self.base.graph)

    @contextmanager
    def borrow_graph(self) -> Iterator[CountGraph]:
        with self.base.borrow_graph() as base_graph:
            graph = self._pad_graph(base_graph)
            yield graph
            base_graph.node_counts[:] = graph.node_counts[: self.base.node_count]  # a hyperedge may still be masked

    def _pad_graph(self, graph: CountGraph) -> CountGraph:
        return graph._replace(
            edge_offsets=pad_rows(graph.edge_offsets, self.node_count + 1, graph.edge_offsets[-1]),
            pair_offsets=pad_rows(graph.pair_offsets, self.node_count + 1, graph.pair_offsets[-1]),
            node_counts=pad_rows(graph.node_counts, self.node_count),
            node_scratch=pad_rows(graph.node_scratch, self.node_count, -1),
        )


def extend_dataset(data: Dataset, added_nodes: Nodes) -> ExtendedDataset:
    """Append `added_nodes`, from index `data.node_count` on.

    Their `features` must be None or have the columns of `data.nodes.features`.
    """
    nodes = data.nodes.append_unseen(added_nodes)
    values: dict[str, Any] = {field.name: getattr(data, field.name) for field in fields(Dataset)} | {"nodes": nodes}
    extended = ExtendedDataset(**values, base=data, added=NodeCache(added_nodes))
    vars(extended).update({name: getattr(data, name) for name in _SHARED_PROPERTIES})
    return extended
