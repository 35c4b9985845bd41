"""Converts a request's candidates to hyperedges: identifiers to nodes, then compartments, protons and water."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, repeat
from typing import cast

import numpy as np
import scipy.sparse as sp

from models.chemistry.equations import Smiles
from models.core.arrays import Bools
from models.core.errors import InvalidInputError, UnanswerableError
from models.core.hyperedges import Candidate, Hyperedges, Reaction
from models.core.nodes import Nodes
from models.core.threads import raise_if_cancelled
from models.prediction.compound_lookup import MemberMeaning, NewNode
from models.prediction.context import PredictionContext
from models.prediction.node_lookup import MAX_LISTED_NODES

_OMITTED = -1
_BLANK = NewNode("")

_Member = int | NewNode


@dataclass
class CandidateLookup:
    """How one candidate's identifiers were resolved, if any was not a node id."""

    nodes: dict[str, int] = field(default_factory=dict)  # by identifier; an implicit proton has none
    unknown: list[str] = field(default_factory=list)  # the identifiers that are not nodes of the model
    choices: dict[str, list[str]] = field(default_factory=dict)
    blank: list[str] = field(default_factory=list)  # those of `unknown` that the model cannot describe


@dataclass
class ResolvedCandidates:
    base: PredictionContext
    context: PredictionContext  # `base`, extended by the nodes that the candidates bring
    written: Hyperedges  # members in typed order, then the supplied ones
    lookups: dict[int, CandidateLookup]  # by row

    @cached_property
    def edges(self) -> Hyperedges:
        return self.written.to_sorted() if self.written.coefficients.any() else self.written.to_undirected()

    @cached_property
    def known(self) -> Bools:
        """Mask of the stored candidates."""
        edges = self.edges
        if self.context is not self.base:
            edges = replace(edges, nodes=np.minimum(edges.nodes, self.base.data.unknown_node)).to_sorted()
        return self.base.is_known(edges)

    @cached_property
    def scorable(self) -> Bools:
        """Mask of the candidates with no ambiguous name, and at least two members that the model can describe.

        In a reaction between compounds, it must describe every member.
        """
        sizes = self.edges.to_undirected().sizes
        scorable: Bools = sizes >= 2
        max_blank_count = 0 if self.base.needs_every_member else np.inf
        if not self.context.scorer.distinguishes_added_nodes:
            max_blank_count = min(max_blank_count, 1)
        for row, lookup in self.lookups.items():
            scorable[row] = len(lookup.blank) <= min(max_blank_count, sizes[row] - 2) and not lookup.choices
        return scorable

    def get_node(self, row: int, identifier: str) -> int | None:
        lookup = self.lookups.get(row)
        return self.base.data.nodes.index[identifier] if lookup is None else lookup.nodes.get(identifier)

    def list_terms(self, row: int, edges: Hyperedges, edge_row: int) -> list[tuple[str, float]]:
        """Return the labels and coefficients of `edges[edge_row]`, a form of candidate `row`.

        A label is the node's id, or the typed identifier if the node has none.
        """
        span, ids = edges.get_entry_slice(edge_row), self.context.ids
        lookup = self.lookups.get(row)
        typed = {lookup.nodes[identifier]: identifier for identifier in lookup.blank} if lookup else {}
        labels = [typed.get(node) or ids[node] for node in edges.nodes[span].tolist()]
        return list(zip(labels, edges.coefficients[span].tolist(), strict=True))


def resolve_candidates(
    context: PredictionContext, candidates: Sequence[Candidate], declared: Nodes | None = None, balance: bool = True
) -> ResolvedCandidates:
    """Resolve `candidates`, each independently of the others.

    Args:
        context: The loaded model.
        candidates: Node sets or reactions.
        declared: Nodes that the model has not seen. One whose id the model has is ignored.
        balance: Whether to supply missing protons and water. An incomplete set must not get them.
    """
    identifiers, edges = _index_members(context, candidates)
    resolved = ResolvedCandidates(context, context, edges, {})
    if len(entries := (edges.nodes == context.data.unknown_node).nonzero()[0]):
        rows = np.unique(edges.entry_rows[entries]).tolist()
        resolved = _MemberResolver(context, declared).resolve_rows(identifiers, edges, rows)
    if not balance or context.balancer is None:
        return resolved
    # A stored reaction is taken as it is, even if it does not balance.
    written = context.balancer.balance_edges(resolved.context.data, resolved.written, ~resolved.known)
    return resolved if written is resolved.written else replace(resolved, written=written)


def list_identifiers(candidate: Candidate) -> list[str]:
    return candidate if isinstance(candidate, list) else [*candidate.tail, *candidate.head]


def _index_members(context: PredictionContext, candidates: Sequence[Candidate]) -> tuple[list[str], Hyperedges]:
    """Return all identifiers and their hyperedges, with the unknown node wherever an identifier is not a node id."""
    data = context.data
    names, coefficients, reversible = cast(Sequence[list[str]], candidates), None, None
    if Reaction in set(map(type, candidates)):
        names = list(map(list_identifiers, candidates))
        coefficients = np.fromiter(chain.from_iterable(map(_get_coefficients, candidates)), np.float64)
        reversible = np.array([isinstance(candidate, Reaction) and candidate.reversible for candidate in candidates])
    identifiers = list(chain.from_iterable(names))
    nodes = np.fromiter(map(data.nodes.index.get, identifiers, repeat(data.unknown_node)), np.int32)
    if coefficients is not None and context.compound_lookup and not context.compound_lookup.has_smiles_ids:
        nodes[np.fromiter(map(isinstance, identifiers, repeat(Smiles)), bool)] = data.unknown_node
    sizes = np.fromiter(map(len, names), np.int64)
    return identifiers, Hyperedges.from_sizes(sizes, nodes, coefficients, reversible)


def _get_coefficients(candidate: Candidate) -> list[float]:
    if isinstance(candidate, list):
        return [0.0] * len(candidate)
    return [*(-amount for amount in candidate.tail.values()), *candidate.head.values()]


class _MemberResolver:
    """Resolves the identifiers of one request that are not node ids."""

    def __init__(self, context: PredictionContext, declared: Nodes | None) -> None:
        self._context, self._data, self._lookup = context, context.data, context.compound_lookup
        self._declared = declared or Nodes.from_ids([])
        self._features = _align_features(self._declared, context.data.nodes)
        self._meanings: dict[str, MemberMeaning] = {}

    def resolve_rows(self, identifiers: list[str], edges: Hyperedges, rows: list[int]) -> ResolvedCandidates:
        lookups, members = {row: CandidateLookup() for row in rows}, {}
        for row in rows:
            raise_if_cancelled()
            span = edges.get_entry_slice(row)
            members[row] = self._resolve_members(
                dict(zip(identifiers[span], edges.nodes[span].tolist(), strict=True)), lookups[row]
            )
        # New nodes are numbered in an order that the other candidates cannot change. Blank nodes are interchangeable,
        # so candidates share them, starting with the dataset's own unknown node.
        new_nodes = {
            _get_key(member): member
            for row_members in members.values()
            for member in row_members.values()
            if isinstance(member, NewNode)
        }
        blank_count = max(1, *(len(lookup.blank) for lookup in lookups.values()))
        first_new_node = self._data.unknown_node + blank_count
        indices = {key: index for index, key in enumerate(sorted(new_nodes), first_new_node)}
        nodes = edges.nodes.copy()
        for row, lookup in lookups.items():
            lookup.nodes = {
                identifier: indices[_get_key(member)] if isinstance(member, NewNode) else member
                for identifier, member in members[row].items()
            } | {identifier: index for index, identifier in enumerate(sorted(lookup.blank), self._data.unknown_node)}
            span = edges.get_entry_slice(row)
            nodes[span] = [lookup.nodes.get(identifier, _OMITTED) for identifier in identifiers[span]]
        context = self._extend_context([_BLANK] * (blank_count - 1) + [new_nodes[key] for key in indices])
        written = replace(edges, nodes=nodes).filter_entries(nodes != _OMITTED)
        return ResolvedCandidates(self._context, context, written, lookups)

    def _resolve_members(self, nodes: dict[str, int], lookup: CandidateLookup) -> dict[str, _Member]:
        """Return one candidate's members by identifier, and list the unresolved identifiers in `lookup`."""
        meanings = {identifier: self._find_meaning(identifier, node) for identifier, node in nodes.items()}
        located_nodes = {meaning.nodes.get(meaning.location) for meaning in meanings.values() if meaning.location}
        main_location = self._lookup.choose_location(list(meanings.values()), located_nodes) if self._lookup else None
        members: dict[str, _Member] = {}
        for identifier, meaning in meanings.items():
            if meaning.is_implicit:
                continue
            choices = meaning.choices
            member = self._locate_member(meaning, meaning.location or main_location)
            if isinstance(member, int) and member in located_nodes and not meaning.location and len(meaning.nodes) > 1:
                # In `glc -> glc_c`, the first member is in another compartment.
                others = sorted(set(meaning.nodes.values()) - located_nodes) or [member]
                member, choices = (
                    (others[0], []) if len(others) == 1 else (None, [self._context.ids[n] for n in others])
                )
            if not isinstance(member, int):
                lookup.unknown.append(identifier)
            if choices:
                lookup.choices[identifier] = list(choices[:MAX_LISTED_NODES])
            if member is None:
                lookup.blank.append(identifier)
            else:
                members[identifier] = member
        return members

    def _locate_member(self, meaning: MemberMeaning, location: str | None) -> _Member | None:
        for key in location, None:
            if key in meaning.nodes:
                return meaning.nodes[key]
        if meaning.template and self._can_describe(meaning.template):
            return self._lookup.locate_template(meaning.template, location) if self._lookup else meaning.template
        return next(iter(meaning.nodes.values())) if len(meaning.nodes) == 1 and not meaning.location else None

    def _can_describe(self, node: NewNode) -> bool:
        """Return whether the model uses any attribute of `node`. Otherwise its novelty alone would set the score."""
        if self._context.scorer.uses_structures and (node.annotations or node.formula):
            return True
        if (row := node.declared_row) is None:
            return False
        return bool(node.formula if self._context.has_formulas else self._has_features(row))

    def _has_description(self, row: int) -> bool:
        node = NewNode.from_declaration(self._declared, row)
        return bool(node.name or node.formula or node.annotations) or self._has_features(row)

    def _has_features(self, row: int) -> bool:
        return self._features is not None and bool(self._features.indptr[row + 1] > self._features.indptr[row])

    def _find_meaning(self, identifier: str, node: int) -> MemberMeaning:
        if node != self._data.unknown_node:
            return self._describe_node(node)
        if (row := self._declared.index.get(identifier)) is not None and self._has_description(row):
            if identifier not in self._meanings:
                template = NewNode.from_declaration(self._declared, row)
                self._meanings[identifier] = (
                    self._lookup.describe_declaration(template) if self._lookup else MemberMeaning({}, template)
                )
            return self._meanings[identifier]
        meaning = self._lookup.find_meaning(identifier) if self._lookup else MemberMeaning()
        if meaning != MemberMeaning():
            return meaning
        matches = self._context.finder.find_by_name(identifier)
        if len(matches) == 1:
            return self._describe_node(matches[0])
        return MemberMeaning(choices=[self._context.ids[match] for match in matches[:MAX_LISTED_NODES]])

    def _describe_node(self, node: int) -> MemberMeaning:
        return self._lookup.describe_node(node) if self._lookup else MemberMeaning({None: node})

    def _extend_context(self, new_nodes: list[NewNode]) -> PredictionContext:
        if not new_nodes:
            return self._context
        ids, names, formulas, charges, annotations, compartments, rows = map(list, zip(*new_nodes, strict=True))
        features = self._features
        if features is not None:
            features = features[[len(self._declared) if row is None else row for row in rows]]
        context = self._context.extend_nodes(
            Nodes(ids, names, formulas, charges, compartments, features, annotations=annotations)
        )
        if any(ids) and not context.scorer.distinguishes_added_nodes:
            raise UnanswerableError(
                "This model cannot score the new nodes in `nodes`. Train one with method auto, or a network with "
                'recipe tuned, and target "hyperedges".',
                code="new_nodes_unsupported",
            )
        return context


def _get_key(node: NewNode) -> tuple[str, str, str]:
    """Return a sort key that is equal for equal nodes. It starts with the structure, which spellings share."""
    return str(node.annotations), node.compartment or "", node.id


def _align_features(declared: Nodes, stored: Nodes) -> sp.csr_array | None:
    """Return the features of `declared` in the columns of `stored`, and a last row of zeros.

    A feature name that no stored node has is dropped, like a word that is new to a vocabulary.
    """
    if (features := declared.features) is None:
        return None
    width = 0 if stored.features is None else stored.features.shape[1]
    if declared.feature_names is None:
        columns = np.arange(features.shape[1])
        is_compatible = stored.feature_names is None and features.shape[1] == width
    else:
        column_by_name = {name: column for column, name in enumerate(stored.feature_names or ())}
        columns = np.array([column_by_name.get(name, -1) for name in declared.feature_names])
        is_compatible = bool((columns >= 0).any())
    if not is_compatible:
        expected = f"a list of {width} numbers" if width else "no features"
        if stored.feature_names:
            expected = f"a map with names such as {', '.join(map(repr, stored.feature_names[:5]))}"
        raise InvalidInputError(
            f"The features in nodes do not match the hypergraph's, whose nodes have {expected}.",
            code="feature_mismatch",
            path="nodes",
        )
    entries = features.tocoo()
    kept = columns[entries.col] >= 0
    return sp.csr_array(
        (entries.data[kept], (entries.row[kept], columns[entries.col[kept]])), (len(declared) + 1, width)
    )
