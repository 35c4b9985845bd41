"""Suggest missing hyperedges by ranking the model's pool, or generated candidates if it has none."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, cast

import numpy as np

from models.chemistry.equations import format_equation
from models.core.arrays import Bools, Floats, Ints, select_rows
from models.core.errors import InvalidInputError
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import DEFAULT_BOUND, AcceptedSuggestions, Hypergraph
from models.core.results import Suggestion
from models.features.roles import find_closed_dead_ends
from models.learning.candidate_generation import generate_candidates
from models.prediction.context import PredictionContext
from models.prediction.direction import orient_edges
from models.prediction.evidence import describe_energies
from models.prediction.node_lookup import NO_NODE_FILTER, NodeFilter
from models.prediction.ranked_pool import RankedPool
from models.prediction.resolution import CandidateLookup, resolve_candidates
from models.prediction.scoring import SCORE_DIGITS

_GENERATED_ID_PATTERN = re.compile(r"new(_[0-9]{1,9}){2,}")  # accepting an id needs no stored ranking
_MAX_LISTED_NAMES = 10


class CandidateRanking(NamedTuple):
    candidates: Hyperedges
    scores: Floats
    order: Ints


class CandidateSource:
    """Generates and scores candidates for a model without a pool."""

    def __init__(self, context: PredictionContext) -> None:
        self.context = context

    def generate_edges(self, containing: Ints, node_filter: NodeFilter) -> Hyperedges:
        """Return new sets that include all of `containing`. The caller applies `node_filter` to the result."""
        rng = np.random.default_rng(self.context.model.settings.seed)
        sample_count = 40_000 if len(containing) else 200_000
        candidates, _ = generate_candidates(self.context.data, sample_count, rng, containing.astype(np.int32))
        return candidates.select_rows(~self.context.is_known(candidates))

    def get_search_filter(self, node_filter: NodeFilter) -> NodeFilter:
        """Return the part of `node_filter` that `generate_edges` uses. It is part of the ranking's cache key."""
        return NO_NODE_FILTER

    def score_edges(self, candidates: Hyperedges) -> Floats:
        return self.context.calibrate_logits(
            "inventions", self.context.scorer.score_existence(candidates, "inventions")
        )

    def can_generate(self, nodes: list[int]) -> bool:
        """Return whether the sorted node indices `nodes` form a possible candidate."""
        return len(nodes) >= 2 and nodes[-1] < self.context.data.own_node_count

    def rank_edges(self, containing: tuple[int, ...], node_filter: NodeFilter) -> CandidateRanking:
        candidates = self.generate_edges(np.array(containing, np.int64), node_filter)
        scores = self.score_edges(candidates)
        return CandidateRanking(candidates, scores, np.argsort(-scores, kind="stable"))


def format_generated_ids(sets: Hyperedges) -> list[str]:
    return ["_".join(["new", *map(str, sets.nodes[sets.get_entry_slice(row)])]) for row in range(len(sets))]


class _OrientedEdges(NamedTuple):
    edges: Hyperedges
    probability: Floats | None  # that the tail and head of `edges` are correct
    reversible: Floats | None


class Suggester:
    def __init__(self, source: CandidateSource) -> None:
        self._source = source
        self._context = context = source.context
        self._pool = context.model.pool
        self._ranked_pool = None if self._pool is None else RankedPool(context)
        self._rank_generated = lru_cache(maxsize=4)(source.rank_edges)

    def get_ranked_pool(self) -> RankedPool:
        assert self._ranked_pool is not None
        return self._ranked_pool

    def suggest_edges(
        self, limit: int, offset: int, containing: Sequence[str], explain: bool, node_filter: NodeFilter
    ) -> tuple[list[Suggestion], int]:
        """Return one page of suggestions and the total number that match the filters."""
        resolved = resolve_candidates(self._context, [list(containing)], balance=False)
        if resolved.lookups and resolved.lookups[0].unknown:
            raise _build_unknown_node_error(resolved.lookups[0])
        required = resolved.edges
        if self._pool is None and len(required.nodes) > self._context.data.edges.sizes.max():
            return [], 0
        candidates, scores, order = self._get_ranking(required.nodes, node_filter)
        if len(required.nodes):
            sets = candidates.to_undirected()
            order = order[sets.count_entries(np.isin(sets.nodes, required.nodes))[order] == len(required.nodes)]
        if node_filter.types or node_filter.among:
            allowed = node_filter.build_mask(self._context.data)
            allowed[required.nodes] = True
            order = order[candidates.count_entries(~allowed[candidates.nodes])[order] == 0]
        rows = order[offset : offset + limit]
        selected = candidates.select_rows(rows)
        oriented = self._orient_edges(selected, rows)
        ranks = offset + 1 + np.arange(len(rows)) if self._pool is None else self.get_ranked_pool().rank[rows]
        results = self._build_suggestions(oriented, rows, scores[rows], ranks)
        if explain:
            self._add_evidence(results, oriented.edges, rows)
        return results, len(order)

    def get_oriented_edges(self, ids: Sequence[str]) -> Hyperedges:
        """Return the hyperedge of each distinct id, with the direction and reversibility of `suggest_edges`."""
        return self._orient_edges(*self._resolve_ids(ids)).edges

    def describe_suggestions(self, ids: Sequence[str], edges: Hyperedges, explain: bool = False) -> list[Suggestion]:
        """Return the suggestions for `ids`, oriented as in `edges`. A generated candidate has rank 0."""
        original_edges, rows = self._resolve_ids(ids)
        ranks = np.zeros(len(original_edges), int) if self._pool is None else self.get_ranked_pool().rank[rows]
        oriented = _reorient_prediction(self._predict_orientation(original_edges, rows), edges)
        results = self._build_suggestions(oriented, rows, self._get_scores(original_edges, rows), ranks)
        if explain:
            self._add_evidence(results, edges, rows)
        return results

    def build_additions(self, ids: Sequence[str], edges: Hyperedges) -> AcceptedSuggestions:
        """Return the additions for `ids`, oriented as in `edges`, with their metadata from the pool."""
        original_edges, rows = self._resolve_ids(ids)
        hypergraph = replace(self._build_hypergraph(edges), edge_ids=[*dict.fromkeys(ids)])
        if (pool := self._pool) is not None:
            hypergraph = replace(
                hypergraph,
                edge_names=select_rows(pool.edge_names, rows),
                edge_annotations=select_rows(pool.edge_annotations, rows),
                subsystems=select_rows(pool.subsystems, rows),
                compartment_names=pool.compartment_names,
                bounds=self._build_bounds(rows, edges) if edges.directed.any() else None,
            )
        return AcceptedSuggestions(hypergraph, self._get_scores(original_edges, rows).round(SCORE_DIGITS).tolist())

    def get_pool_rows(self, ids: Sequence[str]) -> Ints:
        """Return the pool row of each distinct id."""
        for suggestion_id in ids:
            if suggestion_id not in self._pool_rows:
                raise _build_unknown_id_error(suggestion_id)
        return np.array([self._pool_rows[suggestion_id] for suggestion_id in dict.fromkeys(ids)], int)

    def _build_bounds(self, rows: Ints, edges: Hyperedges) -> Floats:
        """Return bounds [rows, 2]: curated or else default, with no reverse flux where `edges` is irreversible."""
        assert self._pool is not None
        bounds = self._pool.flux_bounds[rows]
        bounds[~self.get_ranked_pool().curated[rows]] = -DEFAULT_BOUND, DEFAULT_BOUND
        flipped = _is_flipped(edges, self._candidates.select_rows(rows))
        bounds[flipped] = -bounds[flipped, ::-1]
        bounds[~edges.reversible] = np.maximum(bounds[~edges.reversible], 0)
        return bounds + 0.0  # which turns -0.0 into 0.0

    @property
    def _candidates(self) -> Hyperedges:
        assert self._context.data.pool is not None
        return self._context.data.pool

    def _resolve_ids(self, ids: Sequence[str]) -> tuple[Hyperedges, Ints]:
        """Return the candidates for `ids` in their original orientation, and their pool rows if there is a pool."""
        if self._pool is None:
            sets = [self._parse_generated_id(suggestion_id) for suggestion_id in dict.fromkeys(ids)]
            return Hyperedges.from_sets(sets).to_sorted(), np.empty(0, int)
        rows = self.get_pool_rows(ids)
        return self._candidates.select_rows(rows), rows

    def _get_scores(self, original_edges: Hyperedges, rows: Ints) -> Floats:
        return self._source.score_edges(original_edges) if self._pool is None else self.get_ranked_pool().score[rows]

    def _get_ranking(self, containing: Ints, node_filter: NodeFilter) -> CandidateRanking:
        if self._ranked_pool is None:
            return self._rank_generated(tuple(containing.tolist()), self._source.get_search_filter(node_filter))
        return CandidateRanking(self._candidates, self._ranked_pool.score, self._ranked_pool.order)

    def _predict_orientation(self, selected: Hyperedges, rows: Ints) -> _OrientedEdges:
        """Predict the orientation of `selected`. An undirected model leaves it unchanged."""
        if not self._context.model.directed:
            return _OrientedEdges(selected, None, None)
        edges, probability, reversible = (
            orient_edges(self._context, selected)
            if self._pool is None
            else self.get_ranked_pool().orient_candidates(rows)
        )
        is_reversible = np.zeros(len(edges), bool)
        if reversible is not None:
            is_reversible = 1 - (1 - reversible) * np.where(selected.directed, probability, 1) > 0.5
        return _OrientedEdges(replace(edges, reversible=is_reversible), probability, reversible)

    def _orient_edges(self, selected: Hyperedges, rows: Ints) -> _OrientedEdges:
        """Orient `selected` by prediction, overridden by curated pool bounds or by the references' directions."""
        predicted = self._predict_orientation(selected, rows)
        if self._pool is None:
            return predicted
        directions = self.get_ranked_pool().predict_directions(rows)
        is_overridden = directions.curated | (directions.reference_counts > 0)
        forwards, backwards = directions.probability.T
        is_reversible = (forwards > 0.5) & (backwards > 0.5)
        should_flip = (
            is_overridden & ~is_reversible & (_is_flipped(predicted.edges, selected) != (backwards > forwards))
        )
        reversible = np.where(is_overridden, is_reversible, predicted.edges.reversible)
        return _reorient_prediction(
            predicted, replace(predicted.edges.swap_sides(should_flip), reversible=reversible).to_sorted()
        )

    def _build_suggestions(self, oriented: _OrientedEdges, rows: Ints, scores: Floats, ranks: Ints) -> list[Suggestion]:
        edges, probability, reversible = oriented
        metadata, energies = self._get_metadata(edges, rows), describe_energies(self._context.data, edges)
        known = self._context.is_known(edges) if self._pool is None else np.zeros(len(edges), bool)
        return [
            self._build_suggestion(
                edges,
                index,
                **metadata[index],
                rank=int(ranks[index]),
                score=round(float(scores[index]), SCORE_DIGITS),
                known=bool(known[index]),
                delta_g=energies[index],
                direction_probability=None if probability is None else round(float(probability[index]), 6),
                reversible=None if reversible is None else round(float(reversible[index]), 6),
            )
            for index in range(len(edges))
        ]

    def _add_evidence(self, results: list[Suggestion], edges: Hyperedges, rows: Ints) -> None:
        explanations = self._context.build_evidence(edges.to_sorted(), "inventions" if self._pool is None else "pool")
        for index, (result, evidence) in enumerate(zip(results, explanations, strict=True)):
            if self._pool is not None and "contributions" in evidence:
                evidence["contributions"] = self.get_ranked_pool().combine_contributions(
                    rows[index], evidence["contributions"]
                )
            result["evidence"] = evidence

    def _get_metadata(self, edges: Hyperedges, rows: Ints) -> list[dict[str, Any]]:
        """Return each suggestion's id and pool metadata. The metadata is None without a pool."""
        pool = self._pool
        if pool is None:
            empty_metadata = dict.fromkeys(("name", "subsystem", "pathway", "references"))
            return [
                {"id": suggestion_id} | empty_metadata for suggestion_id in format_generated_ids(edges.to_undirected())
            ]
        ranked = self.get_ranked_pool()
        return [
            {
                "id": pool.get_edge_id(row),
                "name": pool.edge_names[row] if pool.edge_names else None,
                "subsystem": pool.subsystems[row] if pool.subsystems else None,
                "pathway": ranked.get_pathway(row),
                "references": None
                if ranked.reference_counts is None
                else int(ranked.reference_counts.reference_count[row]),
            }
            for row in rows
        ]

    def _build_suggestion(self, edges: Hyperedges, row: int, **fields: Any) -> Suggestion:
        data, ids = self._context.data, self._context.ids
        nodes = edges.nodes[edges.get_entry_slice(row)]
        coefficients = edges.coefficients[edges.get_entry_slice(row)]
        members = list(dict.fromkeys(nodes.tolist()))
        is_directed = bool(edges.directed[row])
        closed = (
            find_closed_dead_ends(data.graph, nodes, np.sign(coefficients), edges.reversible[row])
            if is_directed
            else []
        )
        fields |= {
            "nodes": [ids[node] for node in members],
            "equation": format_equation(edges, row, ids),
            "named_equation": format_equation(edges, row, self._node_labels),
            "dead_ends": [{"node": ids[node], "lacks": lack} for node, lack in closed],
            "new_nodes": [ids[node] for node in members if node >= data.own_node_count],
        }
        for side, entries in (("tail", coefficients < 0), ("head", coefficients > 0)):
            fields[side] = [ids[node] for node in nodes[entries]] if is_directed else None
            fields[f"{side}_coefficients"] = abs(coefficients[entries]).tolist() if is_directed else None
        return cast(Suggestion, fields)

    def _build_hypergraph(self, edges: Hyperedges) -> Hypergraph:
        """Return a hypergraph of `edges` and only their member nodes."""
        used, nodes = np.unique(edges.nodes, return_inverse=True)
        return Hypergraph.from_edges(
            self._context.data.nodes.select_rows(used.tolist()), replace(edges, nodes=nodes.astype(np.int32))
        )

    def _parse_generated_id(self, suggestion_id: str) -> list[int]:
        is_valid = _GENERATED_ID_PATTERN.fullmatch(suggestion_id)
        nodes = sorted({int(part) for part in suggestion_id.split("_")[1:]}) if is_valid else []
        if not self._source.can_generate(nodes):
            raise _build_unknown_id_error(suggestion_id)
        return nodes

    @cached_property
    def _pool_rows(self) -> dict[str, int]:
        assert self._pool is not None
        return {self._pool.get_edge_id(row): row for row in range(len(self._pool.edges))}

    @cached_property
    def _node_labels(self) -> list[str]:
        nodes = self._context.data.nodes
        return [
            f"{name} [{node}]" if name and name != node else node
            for node, name in zip(nodes.ids, nodes.names, strict=True)
        ]


def _is_flipped(edges: Hyperedges, original: Hyperedges) -> Bools:
    flipped: Bools = original.directed & (edges.compute_side_keys()[0] != original.compute_side_keys()[0])
    return flipped


def _reorient_prediction(predicted: _OrientedEdges, edges: Hyperedges) -> _OrientedEdges:
    """Express `predicted` for the same reactions in the orientation of `edges`."""
    probability = predicted.probability
    if probability is not None:
        probability = np.where(_is_flipped(edges, predicted.edges), 1 - probability, probability)
    return _OrientedEdges(edges, probability, predicted.reversible)


def _format_names(names: list[str]) -> str:
    return ", ".join(names[:_MAX_LISTED_NAMES]) + ", ..." * (len(names) > _MAX_LISTED_NAMES)


def _build_unknown_node_error(lookup: CandidateLookup) -> InvalidInputError:
    for name, ids in lookup.choices.items():
        return InvalidInputError(
            f"Name {name!r} in `containing` is ambiguous: it matches {_format_names(ids)}. Pass one of these ids.",
            code="ambiguous_node",
        )
    return InvalidInputError(
        f"`containing` has nodes that are unknown to the model: {_format_names(lookup.unknown)}.", code="unknown_node"
    )


def _build_unknown_id_error(suggestion_id: str) -> InvalidInputError:
    return InvalidInputError(f"{suggestion_id!r} is not among this model's suggestions. Use an id from /suggest.")
