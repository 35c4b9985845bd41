"""The data that a method may train on. A hyperedge is held out by building a dataset without it."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from models.chemistry.fingerprints import NodeFingerprints
from models.chemistry.formulas import FormulaTable, tabulate_formulas
from models.chemistry.identifiers import MetaboliteIndex
from models.chemistry.matching import NodeRoles
from models.chemistry.molecules import Fingerprint
from models.chemistry.node_compounds import NodeCompounds, get_energy_rows, is_chemical
from models.chemistry.resolver import Compound
from models.chemistry.thermodynamics import ReactionEnergies, estimate_member_energies
from models.core.arrays import Bools, Floats, Ints
from models.core.hyperedges import HyperedgeIndex, Hyperedges
from models.core.hypergraph import Hypergraph, TimeUnit
from models.core.nodes import Nodes
from models.learning.graph import CountGraph, CountGraphPool, build_count_graph


def is_learnable(edges: Hyperedges) -> Bools:
    """Return a mask of the hyperedges usable as examples: at least two nodes, and both sides if directed."""
    return (edges.to_undirected().sizes >= 2) & (edges.two_sided | ~edges.directed)


class NodeCache:
    """Values derived from the nodes alone. They are slow to compute for a universal pool, so all subsets of a dataset
    share them.
    """

    def __init__(self, nodes: Nodes) -> None:
        self.nodes = nodes

    @cached_property
    def chemistry(self) -> tuple[FormulaTable, list[str]]:
        return tabulate_formulas(self.nodes)

    @cached_property
    def metabolites(self) -> MetaboliteIndex:
        return MetaboliteIndex(self.nodes)

    @cached_property
    def roles(self) -> NodeRoles:
        return NodeRoles.from_metabolites(self.metabolites)

    @cached_property
    def compounds(self) -> NodeCompounds:
        return NodeCompounds(self.metabolites)


@dataclass(frozen=True)
class Dataset:
    nodes: Nodes  # the hypergraph's nodes, then pool-only nodes, then the unknown node
    own_node_count: int
    observed: Hyperedges  # includes duplicates, singletons and one-sided reactions, but no pseudo-reactions
    times: Floats | None = None  # per row of `observed`
    pool: Hyperedges | None = None  # unstored candidates; their written direction is arbitrary
    membership_times: Floats | None = None  # per entry of `observed`, if members joined at different times
    learns_pool_ranking: bool = True  # false if a ranker fitted elsewhere ranks the pool
    time_unit: TimeUnit | None = None
    _node_cache: NodeCache = field(default=NodeCache(Nodes.from_ids([])), repr=False, compare=False)

    def __post_init__(self) -> None:
        if self._node_cache.nodes is not self.nodes:
            object.__setattr__(self, "_node_cache", NodeCache(self.nodes))

    @classmethod
    def from_hypergraph(
        cls, hypergraph: Hypergraph, pool: Hyperedges | None = None, pool_nodes: Nodes | None = None
    ) -> Self:
        non_pseudo = ~hypergraph.pseudo
        nodes = hypergraph.nodes if pool_nodes is None else hypergraph.nodes.concatenate_with(pool_nodes)
        times = None if hypergraph.times is None else hypergraph.times[non_pseudo]
        observed = _clear_blocked_sides(hypergraph).select_rows(non_pseudo).to_sorted()
        nodes = nodes.concatenate_with(Nodes.from_ids([""]))
        return cls(
            nodes,
            len(hypergraph.nodes),
            observed,
            times,
            pool,
            _align_membership_times(hypergraph, observed),
            time_unit=hypergraph.time_unit,
        )

    @property
    def node_count(self) -> int:
        return len(self.nodes)

    @property
    def unknown_node(self) -> int:
        """The placeholder for any node unseen in training. It has no hyperedges, features or formula."""
        return self.node_count - 1

    @cached_property
    def first_observed_rows(self) -> Ints:
        """The row of `observed` at which each of `edges` first appears."""
        rows = np.flatnonzero(is_learnable(self.observed))
        return np.sort(rows[np.unique(self.observed.keys[rows], return_index=True)[1]])

    @cached_property
    def index(self) -> HyperedgeIndex:
        """Maps a node set's key to its row of `edges`."""
        return HyperedgeIndex(self.observed.keys[self.first_observed_rows])

    @cached_property
    def edge_indices(self) -> Ints:
        """For each row of `observed`, the row of `edges` with the same node set, or -1."""
        return self.index.find_rows(self.observed.keys)

    @cached_property
    def edges(self) -> Hyperedges:
        """One sorted hyperedge per learnable node set. A set stored in both directions is marked reversible."""
        unique_edges = self.observed.select_rows(self.first_observed_rows)
        if not self.observed.coefficients.any():
            return unique_edges
        rows = np.flatnonzero(self.edge_indices >= 0)
        tails, heads = self.observed.compute_side_keys()
        is_reversed = self.observed.two_sided[rows] & (
            tails[rows] == heads[self.first_observed_rows][self.edge_indices[rows]]
        )
        reversible = np.zeros(len(unique_edges), bool)
        reversible[self.edge_indices[rows[is_reversed | self.observed.reversible[rows]]]] = True
        return replace(unique_edges, reversible=reversible)

    @cached_property
    def repeat_counts(self) -> Ints:
        return np.bincount(self.edge_indices[self.edge_indices >= 0], minlength=len(self.edges))

    @cached_property
    def degrees(self) -> Ints:
        return self.edges.compute_degrees(self.node_count)

    @cached_property
    def nodes_by_degree(self) -> Ints:
        """The hypergraph's own nodes, by descending degree."""
        return np.argsort(-self.degrees[: self.own_node_count], kind="stable")

    @cached_property
    def is_directed(self) -> bool:
        return bool(self.edges.two_sided.any())

    @cached_property
    def irreversible(self) -> Bools:
        """A mask of the rows of `edges` that are usable as direction labels."""
        return self.edges.two_sided & ~self.edges.reversible

    @property
    def formulas(self) -> FormulaTable:
        return self._node_cache.chemistry[0]

    @property
    def symbols(self) -> list[str]:
        """The element of each column of `formulas.atoms`."""
        return self._node_cache.chemistry[1]

    @property
    def metabolites(self) -> MetaboliteIndex:
        return self._node_cache.metabolites

    @property
    def roles(self) -> NodeRoles:
        return self._node_cache.roles

    @cached_property
    def is_chemical(self) -> bool:
        """Whether the nodes are compounds. If not, nothing opens the compound table."""
        directed = bool(self.observed.coefficients.any())
        may_be_chemical = directed or bool(self.nodes.annotations) or any(self.nodes.formulas)
        return may_be_chemical and is_chemical(self.metabolites, directed=directed)

    @property
    def compounds(self) -> NodeCompounds | None:
        return self._node_cache.compounds if self.is_chemical else None

    def get_compound(self, node: int) -> Compound | None:
        return self._node_cache.compounds.get_compound(node) if self.is_chemical else None

    def get_fingerprint(self, node: int) -> Fingerprint | None:
        return self._node_cache.compounds.get_fingerprint(node) if self.is_chemical else None

    def collect_fingerprints(self, nodes: Ints) -> NodeFingerprints:
        """Return one fingerprint per element of `nodes`. Each node's is computed once, on first use."""
        return NodeFingerprints.from_list(list(map(self.get_fingerprint, nodes.tolist())))

    def estimate_energies(self, reactions: Hyperedges) -> ReactionEnergies:
        """Return each reaction's Gibbs energy as written. It is NaN for an undirected set."""
        nodes, indices = np.unique(reactions.nodes, return_inverse=True)
        energy_rows = get_energy_rows(map(self.get_compound, nodes.tolist()))
        compartments = self.get_compartment_indices(reactions.nodes)
        return estimate_member_energies(reactions.offsets, energy_rows[indices], reactions.coefficients, compartments)

    def get_compartment_indices(self, nodes: Ints) -> Ints:
        """Return one integer per element of `nodes`, equal for equal compartments within this call."""
        index_by_name: dict[str | None, int] = {}
        names = map(self.nodes.compartments.__getitem__, nodes.tolist())
        return np.array([index_by_name.setdefault(name, len(index_by_name)) for name in names], np.int64)

    @cached_property
    def has_times(self) -> bool:
        return self.times is not None and len(np.unique(self.times[~np.isnan(self.times)])) > 1

    @cached_property
    def first_times(self) -> Floats:
        """The earliest time of each row of `edges`. A missing time counts as -inf."""
        times, rows = np.full(len(self.edges), np.inf), self.edge_indices >= 0
        if self.times is not None:
            np.minimum.at(times, self.edge_indices[rows], np.nan_to_num(self.times[rows], nan=-np.inf))
        return times

    @cached_property
    def graph(self) -> CountGraph:
        """The shared, read-only count graph. To mask hyperedges or use the scratch arrays, call `borrow_graph`."""
        return build_count_graph(self.edges, self.observed, self.edge_indices, self.node_count)

    def borrow_graph(self) -> AbstractContextManager[CountGraph]:
        """Return a context manager that yields a copy of `graph` for this thread's exclusive use."""
        return self.graph_pool.borrow_graph()

    @cached_property
    def graph_pool(self) -> CountGraphPool:
        return CountGraphPool(self.graph)

    def drop_edges(self, rows: Ints) -> Dataset:
        """Return the dataset without `rows` of `edges`, including all their duplicates and orientations."""
        return self.filter_observed(~np.isin(self.edge_indices, rows))

    def filter_observed(self, keep_mask: Bools) -> Dataset:
        """Return the dataset with only the rows of `observed` where `keep_mask` is true."""
        membership_times = self.membership_times
        return replace(
            self,
            observed=self.observed.select_rows(keep_mask),
            times=None if self.times is None else self.times[keep_mask],
            membership_times=None
            if membership_times is None
            else membership_times[keep_mask[self.observed.entry_rows]],
        )


def _clear_blocked_sides(hypergraph: Hypergraph) -> Hyperedges:
    """Return the hyperedges with blocked reactions made undirected: they exist, but produce and consume nothing."""
    edges = hypergraph.internal_edges
    if hypergraph.bounds is None:
        return edges
    blocked = hypergraph.blocked & (edges.two_sided | (edges.sizes == 1))
    return replace(edges, coefficients=np.where(blocked[edges.entry_rows], 0, edges.coefficients))


def _align_membership_times(hypergraph: Hypergraph, observed: Hyperedges) -> Floats | None:
    """Return `hypergraph.membership_times` in the order of the entries of `observed`."""
    if hypergraph.membership_times is None:
        return None
    node_count = len(hypergraph.nodes)
    stored_codes = hypergraph.edges.entry_rows * node_count + hypergraph.edges.nodes
    observed_codes = np.flatnonzero(~hypergraph.pseudo)[observed.entry_rows] * node_count + observed.nodes
    order = np.argsort(stored_codes, kind="stable")
    return hypergraph.membership_times[order[np.searchsorted(stored_codes[order], observed_codes)]]
