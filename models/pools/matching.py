"""Match a pool of candidates to a hypergraph: nodes by id or cross-reference, hyperedges by their sides."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from models.chemistry.identifiers import MetaboliteIndex
from models.chemistry.matching import (
    EquationKeys,
    NodeMatch,
    NodeMatcher,
    NodeRoles,
    find_representatives,
    hash_equations,
)
from models.chemistry.node_compounds import is_chemical
from models.core.arrays import Bools, Floats, Ints, select_rows
from models.core.errors import UntrainableError
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes
from models.learning.dataset import Dataset, is_learnable
from models.pools.renaming import get_new_compartment_names, rename_new_nodes
from models.pools.screening import classify_balance, find_pseudo_reactions

_MIN_OVERLAP = 0.1  # of the smaller of the two node sets
_POOR_OVERLAP = 0.5  # of the hypergraph's nodes


class PoolReport(BaseModel):
    """The result of matching a pool to the hypergraph."""

    entries: int
    already_stored: int = Field(description="With the sides of a stored hyperedge, but for protons or water.")
    unusable: int = Field(
        description=(
            "One-sided, single-node or pseudo-reactions, duplicates within the pool, entries that contain an "
            "ambiguous node, and the catalogue's lumped reactions."
        )
    )
    candidates: int
    unbalanced: int = Field(default=0, description="Candidates that are never suggested or added.")
    with_new_nodes: int
    shared_nodes: int
    by_cross_reference: int = Field(default=0, description="Shared nodes that have other ids in the pool.")
    ambiguous: dict[str, list[str]] = Field(
        default={}, description="Nodes of the hypergraph that stay unmatched, with those of the pool that each may be."
    )
    hypergraph_nodes: int
    pool_nodes: int
    coverage: float | None = Field(default=None, description="The fraction of the stored hyperedges in the pool.")
    summary: str | None = Field(default=None, description="How much of the hypergraph the pool covers, in words.")


class MatchedPool(NamedTuple):
    """The pool's candidates. Node indices cover the hypergraph's nodes first, then the new nodes."""

    candidates: Hypergraph  # `nodes` has only the new nodes, and `bounds` only the curated bounds
    report: PoolReport
    in_pool: Bools  # per hyperedge of the hypergraph: whether the pool also contains it
    translations: dict[str, int]  # `node_indices` by id and alias, without -1
    rows: Ints  # per candidate: its row in the pool
    is_stored: Bools  # per pool entry: whether the hypergraph has it
    node_indices: Ints  # per pool node: its node index here, or -1 if it is unmatched and in no candidate


class PoolIndex:
    """A pool and what matching derives from it alone, which can be reused for many hypergraphs."""

    def __init__(self, pool: Hypergraph) -> None:
        self.pool = pool
        self.metabolites = MetaboliteIndex(pool.nodes, pool.compartment_names)
        self.roles = NodeRoles.from_metabolites(self.metabolites)
        self.is_pseudo = find_pseudo_reactions(pool, self.metabolites)


def build_dataset(hypergraph: Hypergraph, candidates: Hypergraph | None) -> Dataset:
    """Build the dataset of `hypergraph`, with `candidates` as its pool if given."""
    if candidates is None:
        return Dataset.from_hypergraph(hypergraph)
    return Dataset.from_hypergraph(hypergraph, candidates.edges.to_sorted(), candidates.nodes)


def match_pool(
    hypergraph: Hypergraph,
    source: Hypergraph | PoolIndex,
    find_excluded: Callable[[Bools, int], Bools] | None = None,
    priorities: Ints | None = None,
) -> MatchedPool:
    """Match a pool to `hypergraph`, and drop entries that are stored, duplicated or unusable.

    Args:
        hypergraph: The draft.
        source: The pool.
        find_excluded: Returns a mask of further entries to drop, given the mask of the stored entries and the number
            of the draft's learnable hyperedges.
        priorities: Per entry. Of otherwise equal duplicates, the highest is kept.
    """
    index = source if isinstance(source, PoolIndex) else PoolIndex(source)
    pool, pool_metabolites = index.pool, index.metabolites
    draft_node_count = len(hypergraph.nodes)
    draft_metabolites = MetaboliteIndex(hypergraph.nodes, hypergraph.compartment_names)
    matcher = NodeMatcher(draft_metabolites, hypergraph.internal_edges)
    one_to_one = matcher.match_nodes(pool_metabolites, pool.internal_edges)
    match = matcher.merge_duplicates(pool_metabolites, pool.internal_edges, one_to_one)
    _check_overlap(hypergraph.nodes, pool.nodes, match)
    representatives: Ints = np.arange(len(pool.nodes))
    if is_chemical(pool_metabolites, directed=pool.directed):
        degrees = pool.internal_edges.compute_degrees(len(pool.nodes))
        representatives = find_representatives(pool_metabolites, match.indices, degrees)
    is_representative = representatives == np.arange(len(pool.nodes))
    is_new = (match.indices < 0) & is_representative
    new_nodes = rename_new_nodes(draft_metabolites, pool_metabolites, match.indices, is_new)
    node_indices = np.where(is_new, draft_node_count + np.cumsum(is_new) - 1, match.indices)[representatives]
    edges = replace(pool.internal_edges, nodes=node_indices[pool.internal_edges.nodes].astype(np.int32))

    roles = NodeRoles.from_metabolites(draft_metabolites).append_selected(index.roles, is_new)
    pool_equations, stored_equations = hash_equations(edges, roles), hash_equations(hypergraph.internal_edges, roles)
    ambiguous = np.isin(
        pool.internal_edges.nodes, [node for pool_nodes in match.ambiguous.values() for node in pool_nodes]
    )
    is_example = is_learnable(hypergraph.internal_edges) & ~hypergraph.pseudo
    usable = is_learnable(edges) & ~index.is_pseudo & (edges.count_entries(ambiguous) == 0)
    # An entry that interconverts two ids of one compound has lost its meaning.
    usable &= edges.to_undirected().sizes == pool.internal_edges.to_undirected().sizes
    stored = usable & _find_stored_entries(hypergraph, stored_equations, edges, pool_equations)
    if find_excluded is not None:
        usable &= ~find_excluded(stored, int(is_example.sum()))
    unbalanced, balanced = classify_balance(hypergraph.nodes, new_nodes, pool, node_indices)
    is_second_id = (match.indices != one_to_one.indices) | ~is_representative
    is_merged = edges.count_entries(is_second_id[pool.internal_edges.nodes]) > 0
    penalties = 4 * unbalanced + 2 * ~balanced + is_merged
    rows = _deduplicate_rows(np.flatnonzero(usable & ~stored), edges, pool_equations, penalties, priorities)
    if not len(rows):
        raise UntrainableError("The pool has no hyperedge that the hypergraph lacks, so there is nothing to rank.")

    selected = edges.select_rows(rows)
    is_used = np.arange(draft_node_count + len(new_nodes)) < draft_node_count
    is_used[selected.nodes] = True
    final_indices = np.where(is_used, np.cumsum(is_used) - 1, -1).astype(np.int32)
    candidates = _build_candidates(
        pool,
        rows,
        replace(selected, nodes=final_indices[selected.nodes]),
        new_nodes.select_rows(np.flatnonzero(is_used[draft_node_count:]).tolist()),
    )
    in_pool = np.isin(stored_equations.keys, pool_equations.keys) | np.isin(hypergraph.internal_edges.keys, edges.keys)
    coverage = float(in_pool[is_example].sum() / max(int(is_example.sum()), 1))
    report = PoolReport(
        entries=len(pool.edges),
        already_stored=int(stored.sum()),
        unusable=len(pool.edges) - int(stored.sum()) - len(rows),
        candidates=len(rows),
        unbalanced=int(unbalanced[rows].sum()),
        with_new_nodes=int((candidates.edges.count_entries(candidates.edges.nodes >= draft_node_count) > 0).sum()),
        shared_nodes=match.shared_count,
        by_cross_reference=match.cross_reference_count,
        ambiguous={
            hypergraph.nodes.ids[node]: sorted(pool.nodes.ids[pool_node] for pool_node in pool_nodes)
            for node, pool_nodes in sorted(match.ambiguous.items())
        },
        hypergraph_nodes=draft_node_count,
        pool_nodes=len(pool.nodes),
        coverage=coverage,
        summary=_format_summary(hypergraph, match, coverage),
    )
    compartment_names = get_new_compartment_names(draft_metabolites, pool_metabolites)
    candidates = replace(candidates, unbalanced=unbalanced[rows], compartment_names=compartment_names)
    translations = match._replace(indices=final_indices[node_indices]).build_translations(pool.nodes)
    return MatchedPool(candidates, report, in_pool, translations, rows, stored, final_indices[node_indices])


def _check_overlap(draft_nodes: Nodes, pool_nodes: Nodes, match: NodeMatch) -> None:
    shared_count = match.shared_count
    if shared_count < max(2, _MIN_OVERLAP * min(len(draft_nodes), len(pool_nodes))):
        raise UntrainableError(
            f"Only {shared_count} of the pool's {len(pool_nodes)} node ids are among the hypergraph's "
            f"{len(draft_nodes)}, so they seem to use different naming schemes. The hypergraph has "
            f"{_format_example_ids(draft_nodes)}; the pool has {_format_example_ids(pool_nodes)}. Use a pool with the "
            f"hypergraph's ids, or annotate the nodes of either with cross-references to the other."
        )


def _find_stored_entries(
    hypergraph: Hypergraph, stored_equations: EquationKeys, edges: Hyperedges, pool_equations: EquationKeys
) -> Bools:
    """Return a mask of the pool entries that are stored. The reverse of a stored irreversible reaction is not."""
    stored = hypergraph.internal_edges
    is_stored = np.isin(pool_equations.keys, stored_equations.keys[stored.reversible | hypergraph.blocked])
    is_stored |= np.isin(pool_equations.keys, stored_equations.keys) & edges.reversible
    for orientation in -1, 0, 1:
        is_stored |= np.isin(
            pool_equations.keys, stored_equations.keys[stored_equations.orientations == orientation]
        ) & (pool_equations.orientations == orientation)
    # If either hyperedge is undirected, only the node sets can be compared.
    is_stored |= np.isin(edges.keys, stored.keys[~stored.directed])
    return is_stored | (np.isin(edges.keys, stored.keys) & ~edges.directed)


def _deduplicate_rows(
    rows: Ints, edges: Hyperedges, pool_equations: EquationKeys, penalties: Ints, priorities: Ints | None
) -> Ints:
    """Keep one row per group of duplicates: by lowest penalty, then reversibility, priority and order."""
    keys = pool_equations.keys[rows]
    has_reversible_copy = np.isin(keys, keys[edges.reversible[rows]])
    groups = keys + ((pool_equations.orientations[rows] < 0) & ~has_reversible_copy).astype(np.uint64)
    order = np.lexsort((rows if priorities is None else -priorities[rows], ~edges.reversible[rows], penalties[rows]))
    return np.sort(rows[order[np.unique(groups[order], return_index=True)[1]]])


def _build_candidates(pool: Hypergraph, rows: Ints, edges: Hyperedges, new_nodes: Nodes) -> Hypergraph:
    """Build the hypergraph of candidates. Gene rules are dropped, because they name another organism's genes."""
    row_list = rows.tolist()
    bounds = _get_curated_bounds(pool)
    return Hypergraph(
        new_nodes,
        edges,
        np.zeros(len(rows), bool),
        _make_ids_unique([pool.get_edge_id(row) for row in row_list]),
        select_rows(pool.edge_names, row_list),
        bounds=None if bounds is None else bounds[rows],
        edge_annotations=select_rows(pool.edge_annotations, row_list),
        subsystems=select_rows(pool.subsystems, row_list),
    )


def _get_curated_bounds(pool: Hypergraph) -> Floats | None:
    """Return the pool's flux bounds, widened to include 0, or None if all reactions are reversible (uncurated)."""
    reactions = pool.internal_edges.two_sided & ~pool.pseudo & ~pool.blocked
    if pool.edges.reversible[reactions].all():
        return None
    bounds = np.column_stack([np.minimum(pool.flux_bounds[:, 0], 0), np.maximum(pool.flux_bounds[:, 1], 0)])
    bounds[~pool.edges.directed] = np.nan
    if pool.bounds is not None:
        bounds[np.isnan(pool.bounds).all(axis=1) & pool.edges.reversible] = np.nan
    return bounds


def _format_summary(hypergraph: Hypergraph, match: NodeMatch, coverage: float) -> str:
    shared_count = match.shared_count
    inner_node_count = len(hypergraph.nodes) - (0 if hypergraph.boundary is None else int(hypergraph.boundary.sum()))
    shared_count = min(shared_count, inner_node_count)
    text = (
        f"The pool has {shared_count:,} of the hypergraph's {inner_node_count:,} nodes, and {coverage:.0%} of its "
        f"hyperedges."
    )
    if match.ambiguous:
        text += f" Nodes left unmatched because several fit equally well: {len(match.ambiguous):,}."
    if shared_count < _POOR_OVERLAP * inner_node_count:
        text += " That is a poor match: the pool can fill no gap around the other nodes."
    return text


def _make_ids_unique(ids: list[str]) -> list[str | None]:
    """Append the index to each duplicate id, because suggestions are accepted by id."""
    used = dict[str, None]()
    for index, edge_id in enumerate(ids):
        while edge_id in used:
            edge_id = f"{edge_id}#{index}"
        used[edge_id] = None
    return list(used)


def _format_example_ids(nodes: Nodes) -> str:
    return ", ".join(map(repr, islice(nodes.ids[:: max(1, len(nodes) // 4)], 4)))
