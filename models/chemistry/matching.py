"""Match the nodes and hyperedges of one hypergraph to those of another."""

import zlib
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from models.chemistry.formulas import is_equal_ignoring_hydrogen, parse_formula
from models.chemistry.identifiers import CYTOSOL, MetaboliteIndex
from models.chemistry.node_compounds import NodeCompounds, is_chemical
from models.chemistry.resolver import find_stereo_variants, strip_name_suffixes
from models.core.arrays import Bools, Ints
from models.core.hyperedges import Hyperedges, Keys
from models.core.nodes import Nodes

_MIN_ISOMER_REACTIONS = 2  # isomers may share one reaction by coincidence
_MAX_LINKS_PER_KEY = 100  # a key shared by more nodes identifies none of them, and would take quadratic time


class LinkStrength(NamedTuple):
    """The support for two nodes being one metabolite. Compared lexicographically, so earlier fields dominate."""

    shared_reaction_count: int = 0  # draft reactions that equal one in the other model if the nodes match
    compatible: bool = True  # the formulae differ at most in hydrogen
    id_reference_count: int = 0  # how many of the two nodes have the other's id as a cross-reference
    same_compound: bool = False  # by the compound table
    stereo_variant: bool = False  # one only defines stereochemistry that the other leaves open
    same_formula: bool = False
    shared_database_count: int = 0  # databases in which both have the same entry

    @property
    def is_sufficient(self) -> bool:
        if self.id_reference_count or self.shared_database_count or self.same_compound:
            return self.compatible or self.shared_reaction_count > 0
        return self.shared_reaction_count >= (1 if self.stereo_variant else _MIN_ISOMER_REACTIONS)


NodeLinks = dict[tuple[int, int], LinkStrength]
"""Keyed by (draft node index, other node index)."""


def link_cross_references(draft: MetaboliteIndex, other: MetaboliteIndex, node_indices: Ints) -> NodeLinks:
    """Link by cross-reference, within each compartment, the nodes that are unmatched in `node_indices`."""
    if not (draft.nodes.annotations or other.nodes.annotations):
        return {}
    matched_nodes = set(node_indices.tolist())
    locations = {location for draft_node, location in enumerate(draft.locations) if draft_node not in matched_nodes}
    links: NodeLinks = {}
    for node in np.flatnonzero(node_indices < 0).tolist():
        if (location := other.locations[node]) not in locations:
            continue
        referring_nodes = set(_discard_if_too_many(draft.find_by_cross_reference(other.keys[node], location)))
        referenced_nodes, databases = set[int](), defaultdict[int, set[str]](set)
        for database, key in other.iter_cross_references(node):
            referenced_nodes.update(draft.find_by_id(key, location))
            for draft_node in _discard_if_too_many(draft.find_by_cross_reference(key, location)):
                databases[draft_node].add(database)
        for draft_node in (referring_nodes | referenced_nodes | databases.keys()) - matched_nodes:
            formulas = draft.nodes.formulas[draft_node], other.nodes.formulas[node]
            links[draft_node, node] = LinkStrength(
                compatible=not _has_formula_conflict(*formulas),
                id_reference_count=(draft_node in referring_nodes) + (draft_node in referenced_nodes),
                same_formula=formulas[0] is not None and formulas[0] == formulas[1],
                shared_database_count=len(databases[draft_node]),
            )
    return links


class CompoundLinker:
    """Links nodes in one compartment that resolve to the same compound, or to its stereochemical variants."""

    def __init__(self, draft: MetaboliteIndex) -> None:
        self.compounds = NodeCompounds(draft).compounds
        self._formulas = draft.nodes.formulas
        self._other: NodeCompounds | None = None
        self._draft_nodes = defaultdict[tuple[str, str | None], list[tuple[int, bool]]](list)
        self._compositions = set[tuple[tuple[float, ...] | None, str | None]]()
        for node, (compound, location) in enumerate(zip(self.compounds, draft.locations, strict=True)):
            if compound is not None:
                self._draft_nodes[compound.key, location].append((node, True))
                for variant in find_stereo_variants(compound):
                    self._draft_nodes[variant.key, location].append((node, False))
                formulas = None, compound.formula, self._formulas[node]
                self._compositions.update((_count_organic_atoms(formula), location) for formula in formulas)

    def link_nodes(self, other: MetaboliteIndex, node_indices: Ints) -> NodeLinks:
        """Link the nodes of `other` that are unmatched in `node_indices`, also to matched draft nodes."""
        if self._other is None or self._other.metabolites is not other:
            self._other = NodeCompounds(other)
        links: NodeLinks = {}
        for node in np.flatnonzero(node_indices < 0).tolist():
            formula, location = other.nodes.formulas[node], other.locations[node]
            # Comparing formulae first avoids resolving most of a universal pool.
            is_possible = (_count_organic_atoms(formula), location) in self._compositions
            if is_possible and (compound := self._other.get_compound(node)):
                for draft_node, is_same in self._draft_nodes.get((compound.key, location), ()):
                    links[draft_node, node] = LinkStrength(
                        compatible=_may_be_same_compound(self._formulas[draft_node], formula),
                        same_compound=is_same,
                        stereo_variant=not is_same,
                        same_formula=formula is not None and formula == self._formulas[draft_node],
                    )
        return links


def find_representatives(metabolites: MetaboliteIndex, node_indices: Ints, degrees: Ints) -> Ints:
    """Return, per node, the unmatched node that stands for all unmatched ids of its structure in its compartment.

    That is the id that is matched in another compartment, or else the one with the highest total of `degrees`.
    """
    representatives = np.arange(len(node_indices))
    compounds, duplicates = NodeCompounds(metabolites), defaultdict(list)
    for node in np.flatnonzero(node_indices < 0).tolist():
        if (compound := compounds.get_compound(node)) and compound.inchi_key:
            duplicates[compound.key, metabolites.locations[node]].append(node)
    stems = np.unique(metabolites.compounds, return_inverse=True)[1]
    ranks = np.bincount(stems, np.where(node_indices < 0, degrees, degrees.sum()))[stems].tolist()
    formulas, names = metabolites.nodes.formulas, metabolites.nodes.names

    def is_confirmed(node: int, other: int) -> bool:
        if formulas[node] and formulas[other]:
            return _is_exact(formulas[node]) and _may_be_same_compound(formulas[node], formulas[other])
        return len({strip_name_suffixes(names[index] or str(index)).casefold() for index in (node, other)}) == 1

    for nodes in duplicates.values():
        if len(nodes) > 1:
            best = max(nodes, key=ranks.__getitem__)
            representatives[[node for node in nodes if is_confirmed(node, best)]] = best
    return representatives


@lru_cache(maxsize=65_536)
def _count_organic_atoms(formula: str | None) -> tuple[float, ...] | None:
    """Return the counts of C, N, O, P and S, or None if `formula` is missing or has a residue.

    Metals are left out because the compound table omits them from most complexes, such as haem.
    """
    atoms, is_exact = parse_formula(formula) if formula else ({}, False)
    return tuple(atoms.get(symbol, 0) for symbol in "CNOPS") if is_exact else None


def link_isomers(draft: MetaboliteIndex, other: MetaboliteIndex, node_indices: Ints) -> NodeLinks:
    """Link unmatched nodes with equal formulae, since cross-references are incomplete. Reactions must confirm these."""
    matched_nodes, isomers = set(node_indices.tolist()), defaultdict(list)
    for draft_node, formula in enumerate(draft.nodes.formulas):
        if formula and draft_node not in matched_nodes:
            isomers[formula, draft.locations[draft_node]].append(draft_node)
    return {
        (draft_node, node): LinkStrength(same_formula=True)
        for node in np.flatnonzero(node_indices < 0).tolist()
        for draft_node in _discard_if_too_many(
            isomers.get((other.nodes.formulas[node] or "", other.locations[node]), [])
        )
    }


def link_across_compartments(draft: MetaboliteIndex, other: MetaboliteIndex, node_indices: Ints) -> NodeLinks:
    """Link the unmatched nodes of compounds that are matched in another compartment."""
    matched_nodes, matched_keys = set(node_indices.tolist()), defaultdict(set)
    for node in np.flatnonzero(node_indices >= 0).tolist():
        matched_keys[other.compounds[node]].add(draft.keys[node_indices[node]])
    return {
        (draft_node, node): LinkStrength(id_reference_count=1)
        for node in np.flatnonzero(node_indices < 0).tolist()
        for key in matched_keys.get(other.compounds[node], ())
        for draft_node in draft.find_by_id(key, other.locations[node])
        if draft_node not in matched_nodes
    }


def _discard_if_too_many(nodes: list[int]) -> list[int]:
    return nodes if len(nodes) <= _MAX_LINKS_PER_KEY else []


def _has_formula_conflict(first: str | None, second: str | None) -> bool:
    """Return whether two exact formulae differ in more than hydrogen."""
    if not first or not second or first == second:
        return False
    (first_atoms, first_exact), (second_atoms, second_exact) = parse_formula(first), parse_formula(second)
    return first_exact and second_exact and not is_equal_ignoring_hydrogen(first_atoms, second_atoms)


def _may_be_same_compound(first: str | None, second: str | None) -> bool:
    """Return False if the formulae conflict, or only one has a residue: databases link classes to their members."""
    if not first or not second:
        return True
    return _is_exact(first) == _is_exact(second) and not _has_formula_conflict(first, second)


def _is_exact(formula: str | None) -> bool:
    return _count_organic_atoms(formula) is not None


class MetaboliteNetwork(NamedTuple):
    metabolites: MetaboliteIndex
    edges: Hyperedges


def count_shared_reactions(
    links: NodeLinks, draft: MetaboliteNetwork, other: MetaboliteNetwork, node_indices: Ints
) -> NodeLinks:
    """Return `links` with `shared_reaction_count` set, given the matches of all other members in `node_indices`."""
    draft_node = np.arange(len(draft.metabolites.nodes))
    # A set's hash is the sum of its members' codes, so that one member can be subtracted.
    codes = np.random.default_rng(0).integers(1, 2**40, len(draft_node))
    draft_contexts = _hash_reaction_contexts(
        draft, codes * np.isin(draft_node, node_indices), _build_mask(len(draft_node), [node for node, _ in links])
    )
    other_codes = codes[node_indices] * (node_indices >= 0)
    other_contexts = _hash_reaction_contexts(
        other, other_codes, _build_mask(len(node_indices), [node for _, node in links])
    )
    return {
        (draft_node, node): strength._replace(
            shared_reaction_count=len(draft_contexts[draft_node] & other_contexts[node])
        )
        for (draft_node, node), strength in links.items()
    }


def _build_mask(count: int, nodes: list[int]) -> Bools:
    return np.isin(np.arange(count), nodes)


def _hash_reaction_contexts(network: MetaboliteNetwork, codes: Ints, selected: Bools) -> dict[int, set[int]]:
    """Return, per `selected` node, a hash of the other members of each of its reactions. Code 0 means unmatched.

    Protons and water are ignored, as are reactions in which another member is unmatched.
    """
    edges = network.edges
    included = ~(network.metabolites.protons | network.metabolites.water)[edges.nodes]
    member_codes = codes[edges.nodes] * included
    totals = np.zeros(len(edges), np.int64)
    np.add.at(totals, edges.entry_rows, member_codes)
    context_codes = totals[edges.entry_rows] - member_codes
    unmatched = included & (member_codes == 0)
    usable = (
        selected[edges.nodes] & (edges.count_entries(unmatched)[edges.entry_rows] == unmatched) & (context_codes != 0)
    )
    contexts = defaultdict(set)
    for node, code in zip(edges.nodes[usable].tolist(), context_codes[usable].tolist(), strict=True):
        contexts[node].add(code)
    return contexts


def resolve_links(links: NodeLinks, initial_indices: Ints) -> tuple[Ints, dict[int, list[int]]]:
    """Return `initial_indices` plus each pair whose link is the strongest for both its nodes, and the ties."""
    links = {pair: strength for pair, strength in links.items() if strength.is_sufficient}
    by_draft_node, by_other_node = defaultdict(list), defaultdict(list)
    for draft_node, node in links:
        by_draft_node[draft_node].append((draft_node, node))
        by_other_node[node].append((draft_node, node))
    node_indices, matched_nodes, ties = initial_indices.copy(), set[int](), defaultdict[int, list[int]](list)
    for draft_node, node in sorted(links, key=links.__getitem__, reverse=True):
        if draft_node in matched_nodes or node_indices[node] >= 0:
            continue
        if len(by_draft_node[draft_node]) > _MAX_LINKS_PER_KEY:
            continue
        competing_pairs = [
            pair
            for pair in by_draft_node[draft_node] + by_other_node[node]
            if pair[0] not in matched_nodes and node_indices[pair[1]] < 0
        ]
        if any(links[pair] > links[draft_node, node] for pair in competing_pairs):
            continue
        if any(links[pair] == links[draft_node, node] for pair in competing_pairs if pair != (draft_node, node)):
            ties[draft_node].append(node)
        else:
            node_indices[node] = draft_node
            matched_nodes.add(draft_node)
    return node_indices, ties


_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MATCH_ROUNDS = 2  # a match from the first round, such as phosphate, makes more reactions comparable


class NodeMatch(NamedTuple):
    indices: Ints  # draft node index for each node of the other hypergraph, or -1
    ambiguous: dict[int, list[int]]  # unmatched draft node -> its tied matches in the other hypergraph
    cross_reference_count: int

    @property
    def shared_count(self) -> int:
        """The number of matched draft nodes."""
        return len(np.unique(self.indices[self.indices >= 0]))

    def build_translations(self, other_nodes: Nodes) -> dict[str, int]:
        """Return the draft node index for each id and alias of the matched `other_nodes`."""
        node_indices = self.indices.tolist()
        return {alias: node_indices[node] for alias, node in other_nodes.index.items() if node_indices[node] >= 0}


class NodeMatcher:
    """Matches nodes one-to-one: by id, then by alias or normalised id, then by cross-reference or compound.

    If both sides' hyperedges are passed, shared reactions break ties between cross-references.
    """

    def __init__(self, nodes: Nodes | MetaboliteIndex, edges: Hyperedges | None = None) -> None:
        self._draft = nodes if isinstance(nodes, MetaboliteIndex) else MetaboliteIndex(nodes)
        self._edges = edges
        self._index_by_id = {node: index for index, node in enumerate(self._draft.nodes.ids)}
        self._translations: dict[str, int] = {}

    def add_translations(self, translations: Mapping[str, int]) -> None:
        """Cache ids resolved by an earlier match, so that hypergraphs in that scheme match quickly and consistently."""
        self._translations = {**translations, **self._translations}

    def match_nodes(
        self, other: Nodes | MetaboliteIndex, edges: Hyperedges | None = None, min_id_fraction: float = 1
    ) -> NodeMatch:
        """Match the nodes of `other`. If `min_id_fraction` of them match by id, the rest are left unmatched."""
        nodes = other.nodes if isinstance(other, MetaboliteIndex) else other
        by_id: Ints = np.array([self._index_by_id.get(node, -1) for node in nodes.ids], np.int64)
        self._match_translations(nodes, by_id)
        if (by_id >= 0).sum() < min_id_fraction * len(nodes):
            self._match_aliases(nodes, by_id)
        if (by_id >= 0).sum() >= min_id_fraction * len(nodes) or np.isin(
            np.arange(len(self._index_by_id)), by_id
        ).all():
            return NodeMatch(by_id, {}, 0)
        other_metabolites = other if isinstance(other, MetaboliteIndex) else MetaboliteIndex(other)
        by_id, id_ties = resolve_links(self._link_normalised_ids(other_metabolites, by_id), by_id)
        node_indices, ties = self._match_cross_references(other_metabolites, edges, by_id)
        matched_nodes = set(node_indices.tolist())
        ambiguous = {
            draft_node: [node for node in tied_nodes if node_indices[node] < 0]
            for draft_node, tied_nodes in (id_ties | ties).items()
        }
        ambiguous = {
            draft_node: tied_nodes
            for draft_node, tied_nodes in ambiguous.items()
            if tied_nodes and draft_node not in matched_nodes
        }
        return NodeMatch(node_indices, ambiguous, int((node_indices != by_id).sum()))

    def merge_duplicates(self, other: MetaboliteIndex, edges: Hyperedges, match: NodeMatch) -> NodeMatch:
        """Return `match` extended by the second ids that `other` has for matched compounds, such as BiGG's `f6p_B`.

        The result is many-to-one. A compound without a full structure and an exact formula may be a class or a
        protein-bound form, so a shared reaction must confirm it, as it must a stereochemical variant.
        """
        if self._edges is None or self._linker is None:
            return match
        links = count_shared_reactions(
            self._link_compounds(other, match.indices),
            MetaboliteNetwork(self._draft, self._edges),
            MetaboliteNetwork(other, edges),
            match.indices,
        )
        formulas, node_indices = other.nodes.formulas, match.indices.copy()
        matched_formulas = dict(zip(match.indices.tolist(), formulas, strict=True))
        for (draft_node, node), strength in sorted(links.items(), key=lambda link: link[1]):  # the strongest wins
            compound = self._linker.compounds[draft_node]
            has_structure = compound is not None and compound.inchi_key is not None
            is_certain = strength.same_compound and has_structure and _is_exact(formulas[node])
            is_compatible = strength.compatible and _may_be_same_compound(
                matched_formulas.get(draft_node), formulas[node]
            )
            if is_compatible and (is_certain or strength.shared_reaction_count):
                node_indices[node] = draft_node
        unresolved = {node: [tie for tie in ties if node_indices[tie] < 0] for node, ties in match.ambiguous.items()}
        ambiguous = {node: ties for node, ties in unresolved.items() if ties and node not in node_indices}
        newly_matched = np.setdiff1d(node_indices, match.indices)
        return NodeMatch(node_indices, ambiguous, match.cross_reference_count + len(newly_matched))

    @cached_property
    def _linker(self) -> CompoundLinker | None:
        is_directed = self._edges is not None and bool(self._edges.directed.any())
        return CompoundLinker(self._draft) if is_chemical(self._draft, directed=is_directed) else None

    def _link_compounds(self, other: MetaboliteIndex, node_indices: Ints) -> NodeLinks:
        if self._linker is None or not is_chemical(other, directed=True):
            return {}
        return self._linker.link_nodes(other, node_indices)

    def _match_cross_references(
        self, other: MetaboliteIndex, edges: Hyperedges | None, by_id: Ints
    ) -> tuple[Ints, dict[int, list[int]]]:
        draft = self._draft
        links, matched_nodes = link_cross_references(draft, other, by_id), set(by_id.tolist())
        for pair, strength in self._link_compounds(other, by_id).items():
            if pair[0] not in matched_nodes:
                links[pair] = links.get(pair, strength)._replace(
                    same_compound=strength.same_compound, stereo_variant=strength.stereo_variant
                )
        if not links:
            return by_id, {}
        node_indices, ties = resolve_links(links, by_id)
        if self._edges is not None and edges is not None:
            links = link_isomers(draft, other, node_indices) | links
            for _ in range(_MATCH_ROUNDS):
                links = count_shared_reactions(
                    links, MetaboliteNetwork(draft, self._edges), MetaboliteNetwork(other, edges), node_indices
                )
                node_indices, ties = resolve_links(links, by_id)
        return resolve_links(link_across_compartments(draft, other, node_indices), node_indices)[0], ties

    def _match_translations(self, other: Nodes, node_indices: Ints) -> None:
        unmatched = np.flatnonzero(node_indices < 0)
        node_indices[unmatched] = [self._translations.get(other.ids[node], -1) for node in unmatched.tolist()]

    def _match_aliases(self, other: Nodes, node_indices: Ints) -> None:
        index, matched_nodes = self._draft.nodes.index, set(node_indices.tolist())
        for aliases in self._index_by_id.keys() & other.index.keys(), index.keys() & other.index.keys():
            for alias in sorted(alias for alias in aliases if index[alias] not in matched_nodes):
                if node_indices[other.index[alias]] < 0 and index[alias] not in matched_nodes:
                    node_indices[other.index[alias]] = index[alias]
                    matched_nodes.add(index[alias])

    def _link_normalised_ids(self, other: MetaboliteIndex, node_indices: Ints) -> NodeLinks:
        matched_nodes = set(node_indices.tolist())
        return {
            (draft_node, node): LinkStrength(id_reference_count=1)
            for node in np.flatnonzero(node_indices < 0).tolist()
            if other.locations[node]
            for draft_node in self._draft.find_by_id(other.keys[node], other.locations[node])
            if draft_node not in matched_nodes
        }


class EquationKeys(NamedTuple):
    keys: Keys  # the same for a hyperedge and its reverse
    orientations: Ints  # +1 or -1, opposite for a hyperedge and its reverse; 0 where it has no direction


def hash_unordered_sides(edges: Hyperedges) -> Keys:
    """Hash each hyperedge's two sides regardless of their order, or its node set if it is undirected."""
    return _hash_sides(edges).keys


def _hash_sides(edges: Hyperedges) -> EquationKeys:
    tails, heads = edges.compute_side_keys()
    keys = np.where(edges.directed, np.minimum(tails, heads) * _HASH_MULTIPLIER + np.maximum(tails, heads), edges.keys)
    return EquationKeys(keys, (tails < heads).astype(np.int64) - (tails > heads))


@lru_cache(maxsize=256)
def _hash_location(location: str | None) -> int:
    return zlib.crc32((location or "").encode())


class NodeRoles(NamedTuple):
    """The per-node attributes that `hash_equations` needs."""

    protons: Bools
    water: Bools
    enzymes: Bools
    locations: Ints  # hash of each node's location

    @classmethod
    def from_metabolites(cls, metabolites: MetaboliteIndex) -> NodeRoles:
        locations = np.array(list(map(_hash_location, metabolites.locations)), np.int64)
        return cls(metabolites.protons, metabolites.water, metabolites.enzymes, locations)

    def append_selected(self, others: NodeRoles, selected: Bools) -> NodeRoles:
        return NodeRoles._make(
            np.concatenate([values, other_values[selected]]) for values, other_values in zip(self, others, strict=True)
        )


def hash_equations(edges: Hyperedges, roles: NodeRoles) -> EquationKeys:
    """Like `hash_unordered_sides`, but equal for copies of a reaction that differ only in protons, water or enzymes.

    Transported protons, which are those outside the cytosol, do count, with their stoichiometry.
    """
    if (enzymes := roles.enzymes[edges.nodes]).any():
        has_other_members = edges.count_entries(~enzymes) > 0
        edges = edges.filter_entries(~(enzymes & has_other_members[edges.entry_rows]))
    protons, water = roles.protons[edges.nodes], roles.water[edges.nodes]
    if not (protons.any() or water.any()):
        return _hash_sides(edges)
    locations = roles.locations[edges.nodes]
    is_transport = edges.count_entries(locations != locations[edges.offsets[edges.entry_rows]]) > 0
    is_transported_proton = protons & is_transport[edges.entry_rows] & (locations != _hash_location(CYTOSOL))
    is_core = ~(protons | water)
    has_core = edges.filter_entries(is_core).two_sided
    keys, orientations = _hash_sides(
        edges.filter_entries(is_core | is_transported_proton | ~has_core[edges.entry_rows])
    )
    amounts = np.abs(edges.coefficients)
    # Normalise by the mean core coefficient, so that a reaction with all coefficients doubled has the same key.
    scale = np.bincount(edges.entry_rows, amounts * is_core, len(edges)) / np.maximum(edges.count_entries(is_core), 1)
    coupling = np.bincount(edges.entry_rows, amounts * is_transported_proton, len(edges)) / np.where(
        scale > 0, scale, 1
    )
    return EquationKeys(
        keys + np.round(np.minimum(coupling, 1e9) * 100).astype(np.uint64) * _HASH_MULTIPLIER, orientations
    )
