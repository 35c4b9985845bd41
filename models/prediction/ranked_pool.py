"""Scores and direction probabilities for the candidates in a model's pool."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from models.core.arrays import Bools, Floats, Ints
from models.core.hyperedges import Hyperedges
from models.core.results import FeatureContribution, Pathway
from models.pools.ranking import EFFECT_GROUPS, compute_energy_penalty
from models.pools.reference_prior import ReferenceCounts
from models.prediction.context import PredictionContext
from models.prediction.direction import orient_edges

_MIN_SCORE_RATIO = 0.3  # a candidate is competitive at a node if it has this fraction of the best score there
_MAX_CANDIDATES_PER_NODE = 4  # a node with more competitive candidates is a carrier or branch point, and links none


def find_pathways(candidates: Hyperedges, scores: Floats, order: Ints, degrees: Ints) -> Ints:
    """Return a label per candidate, shared by candidates that are connected through nodes of degree 0.

    Only the candidates in `order`, which is sorted by descending score, are linked.
    """
    sets = candidates.select_rows(order).to_undirected()
    is_new = degrees[sets.nodes] == 0
    rows, nodes = order[sets.entry_rows[is_new]], sets.nodes[is_new]
    max_scores = np.zeros(len(degrees))
    np.maximum.at(max_scores, nodes, scores[rows])
    is_competitive = scores[rows] >= _MIN_SCORE_RATIO * max_scores[nodes]
    linking = (
        is_competitive & (np.bincount(nodes[is_competitive], minlength=len(degrees)) <= _MAX_CANDIDATES_PER_NODE)[nodes]
    )
    vertex_count = len(candidates) + len(degrees)
    links = sp.coo_array(
        (np.ones(linking.sum()), (rows[linking], len(candidates) + nodes[linking])), (vertex_count, vertex_count)
    )
    labels: Ints = connected_components(links, directed=False)[1][: len(candidates)]
    return labels


_MAX_PATHWAY_IDS = 50
_CURATED_LOGIT = 3.0
_WRITTEN_DIRECTION_LOGITS = 3.0, -0.5  # BiGG writes nearly every irreversible reaction forwards
_LN_GAMMA_SCALE = 5.0  # an uphill direction loses one logit per this much ln Γ


class PoolDirections(NamedTuple):
    """Column 0 is forwards, as the reaction is written in the pool, and column 1 is backwards."""

    probability: Floats  # [rows, 2]: that the reaction can carry flux in that direction
    curated: Bools  # [rows]: the pool's own bounds decide, so the probabilities are 0 or 1
    allowing_counts: Ints  # [rows, 2]: references whose bounds allow that direction
    reference_counts: Ints  # [rows]: references that contain the reaction, with bounds


class RankedPool:
    """Every array covers all candidates of `model.pool`, including unbalanced ones."""

    def __init__(self, context: PredictionContext) -> None:
        assert context.model.pool is not None
        assert context.data.pool is not None
        self._context = context
        self._pool = context.model.pool
        self._candidates = context.data.pool

    @cached_property
    def score(self) -> Floats:
        """The calibrated probability that each candidate is missing from the hypergraph."""
        context = self._context
        if context.model.ranking is not None:
            return context.calibrate_logits("pool", context.model.ranking.logits)
        return context.score_pool(self._candidates)

    @cached_property
    def reference_counts(self) -> ReferenceCounts | None:
        prior = self._context.model.reference_prior
        return prior.count_references(self._candidates, self._context.data) if prior else None

    @cached_property
    def order(self) -> Ints:
        """The rows that may be suggested, best first."""
        order = np.argsort(-self.score, kind="stable")
        return order if self._pool.unbalanced is None else order[~self._pool.unbalanced[order]]

    @cached_property
    def rank(self) -> Ints:
        """The 1-based index in `order`, or 0 for a row that is never suggested."""
        rank = np.zeros(len(self._candidates), int)
        rank[self.order] = 1 + np.arange(len(self.order))
        return rank

    @cached_property
    def curated(self) -> Bools:
        """Mask of the candidates with curated bounds."""
        bounds = self._pool.bounds
        return np.zeros(len(self._candidates), bool) if bounds is None else np.isnan(bounds).sum(axis=1) < 2

    @cached_property
    def curated_directions(self) -> Bools:
        """[rows, 2]: whether the catalogue's curated universes allow each direction. Neither means no evidence."""
        ranking = self._context.model.ranking
        if ranking is None or not len(ranking.curated_directions):
            return np.zeros((len(self._candidates), 2), bool)
        return ranking.curated_directions

    def predict_directions(self, rows: Ints) -> PoolDirections:
        bounds = self._pool.flux_bounds[rows]
        probability = np.column_stack([bounds[:, 1] > 0, bounds[:, 0] < 0]).astype(float)
        predicted = ~self.curated[rows] & self._candidates.two_sided[rows]
        if not self._uses_method:
            probability[predicted] = self._estimate_direction_probabilities(rows[predicted])
        elif self._context.model.directed and predicted.any():
            probability[predicted] = self._predict_direction_probabilities(rows[predicted])
        allowing_counts, reference_counts = np.zeros((len(rows), 2), int), np.zeros(len(rows), int)
        if self.reference_counts is not None:
            allowing_counts = np.column_stack(
                [self.reference_counts.forwards[rows], self.reference_counts.backwards[rows]]
            )
            reference_counts = self.reference_counts.directed_count[rows]
            # The prediction counts as one more reference.
            probability[predicted] = ((allowing_counts + probability) / (reference_counts[:, None] + 1))[predicted]
        return PoolDirections(probability, self.curated[rows], allowing_counts, reference_counts)

    def orient_candidates(self, rows: Ints) -> tuple[Hyperedges, Floats, Floats | None]:
        """Return what `orient_edges` does for the candidates in `rows`."""
        reactions = self._candidates.select_rows(rows)
        if self._uses_method:
            return orient_edges(self._context, reactions)
        forwards, backwards = self.predict_directions(rows).probability.T
        one_way = np.maximum(2 - forwards - backwards, 1e-9)
        probability = np.maximum((1 - np.minimum(forwards, backwards)) / one_way, 0.5)
        return reactions.swap_sides(backwards > forwards).to_sorted(), probability, np.clip(1 - one_way, 0, 1)

    def get_pathway(self, row: int) -> Pathway | None:
        labels, grouped, grouped_labels = self._pathways
        start, stop = np.searchsorted(grouped_labels, [labels[row], labels[row] + 1])
        if stop - start < 2:
            return None
        ids = [self._pool.get_edge_id(member) for member in grouped[start:stop][:_MAX_PATHWAY_IDS]]
        return Pathway(id=ids[0], size=int(stop - start), suggestions=ids)

    def combine_contributions(
        self, row: int, method_contributions: list[FeatureContribution]
    ) -> list[FeatureContribution]:
        """Scale `method_contributions` by the method's weight, and add the gap model's effects for `row`."""
        ranking = self._context.model.ranking
        if ranking is None:
            return method_contributions
        effects = {
            contribution["kind"]: contribution["effect"] * ranking.method_weight[row]
            for contribution in method_contributions
            if self._uses_method
        }
        effects |= dict(zip(EFFECT_GROUPS, ranking.effects[row], strict=True))
        if self._uses_method:
            candidate = self._candidates.select_rows(slice(row, row + 1))
            if penalty := compute_energy_penalty(candidate, self._context.scorer)[0]:
                effects["Gibbs energy"] = penalty
        if self.reference_counts is None:
            del effects["references"]
        ordered = sorted(effects.items(), key=lambda effect: -abs(effect[1]))
        return [FeatureContribution(kind=kind, effect=round(float(effect), 3)) for kind, effect in ordered]

    @cached_property
    def _uses_method(self) -> bool:
        """False for the catalogue, whose scores and directions do not depend on the model's networks."""
        ranking = self._context.model.ranking
        return ranking is None or bool(ranking.method_weight.any())

    @cached_property
    def _pathways(self) -> tuple[Ints, Ints, Ints]:
        """Each row's label, and the rows of `order` sorted by label, with their labels."""
        labels = find_pathways(self._candidates, self.score, self.order, self._context.data.degrees)
        grouped = self.order[np.argsort(labels[self.order], kind="stable")]
        return labels, grouped, labels[grouped]

    def _predict_direction_probabilities(self, rows: Ints) -> Floats:
        """Return P(direction allowed) = P(reversible) + P(irreversible) * P(direction), with shape [rows, 2]."""
        context = self._context
        reactions = self._candidates.select_rows(rows)
        forwards = context.calibrate_logits("direction", context.scorer.score_orientation(reactions))
        logits = context.scorer.score_reversibility(reactions)
        reversible = np.zeros(len(rows)) if logits is None else context.calibrate_logits("reversibility", logits)
        direction_probability = np.column_stack([forwards, 1 - forwards])
        probability: Floats = reversible[:, None] + (1 - reversible[:, None]) * direction_probability
        return probability

    def _estimate_direction_probabilities(self, rows: Ints) -> Floats:
        """Return P(direction allowed) [rows, 2] from the curated directions and the energies, without a network."""
        curated = self.curated_directions[rows]
        logits = np.where(curated.any(axis=1)[:, None], _CURATED_LOGIT * (2 * curated - 1), _WRITTEN_DIRECTION_LOGITS)
        ln_gamma = self._context.data.estimate_energies(self._candidates.select_rows(rows)).shrink_ln_gamma()
        allowed: Floats = expit(logits - np.maximum(ln_gamma[:, None] * (1, -1), 0) / _LN_GAMMA_SCALE)
        # A reaction runs in at least one direction.
        probability: Floats = allowed / (1 - (1 - allowed).prod(axis=1, keepdims=True))
        return probability
