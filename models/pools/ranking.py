"""Compute one logit per candidate by combining the gap model with the method's own logit."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from models.core.arrays import Bools, Floats
from models.core.hyperedges import Hyperedges
from models.learning.dataset import Dataset
from models.learning.logistic_regression import BIAS, compute_logit_terms
from models.learning.scorer import Scorer
from models.learning.settings import TrainingSettings
from models.pools.reference_prior import ReferencePrior
from models.pools.sources import PoolCoverage, PoolSources
from models.pools.training import GapWeights, fit_gap_model
from models.pools.universe import CandidateUniverse

EFFECT_GROUPS = "references", "surroundings"
"""The columns of `PoolRanking.effects`."""

_REFERENCE_FEATURES = "regression", "close_share", "similar_share", "plain_share"
_SHORTLIST_SIZE = 3000
_ODDS_DISCOUNT, _MAX_DISAGREEMENT = 0.7, 0.26  # the odds factor, and the disagreement from which it applies in full
_MAX_UNREFERENCED_PROBABILITY = 0.5  # under half of even the best unreferenced candidates are in later, curated models
_MIN_FEASIBILITY = 0.02  # about this fraction of curated directions contradict a confident energy estimate
_NEW_NODE_BONUS = 1.0  # the method is trained on single gaps, and over-penalises new nodes
_VARIANT_PENALTY = -4.0  # for a different reaction on the nodes of a stored one, whose features are identical

# The method's weight in the logit. It rises to the maximum as the references cover less of the hypergraph.
_METHOD_WEIGHT_REFERENCED, _METHOD_WEIGHT_UNREFERENCED, _MAX_METHOD_WEIGHT = 0.1, 0.4, 0.75


class PoolRanking(NamedTuple):
    """The ranking of a pool. The field names are keys in stored models."""

    logits: Floats  # [candidates]
    effects: Floats  # [candidates, EFFECT_GROUPS]: contribution to the logit, relative to the mean candidate
    method_weight: Floats  # [candidates]: the method's weight in the logit
    # [candidates, 2]: whether the catalogue's curated universes allow forward and backward flux; [0, 2] without them
    curated_directions: Bools = np.zeros((0, 2), bool)


def rank_pool(
    universe: CandidateUniverse, weights: GapWeights, coverage: PoolCoverage, scorer: Scorer | None
) -> PoolRanking:
    """Rank the candidates by logit = (1 - w) * gap logit + w * method logit + shift. Without `scorer`, w is 0."""
    gap_logits, reference_terms, referenced = _compute_gap_logits(universe, weights)
    if weights.from_references:
        gap_logits[~referenced] = _discount_logits(gap_logits[~referenced], universe, coverage)
    logits, weight = gap_logits.copy(), np.zeros_like(gap_logits)
    if scorer is not None:
        logits, weight = _blend_method_logits(universe, gap_logits, referenced, scorer)
    if weights.from_references:  # saturate the odds, which leaves small probabilities as they are
        logits[~referenced] = -np.logaddexp(-logits[~referenced], -logit(_MAX_UNREFERENCED_PROBABILITY))
    if scorer is not None:
        shortlist = np.argsort(-logits, kind="stable")[:_SHORTLIST_SIZE]
        logits[shortlist] += compute_energy_penalty(universe.edges.select_rows(universe.candidates[shortlist]), scorer)
    keys = universe.edges.keys
    variant_penalty = _VARIANT_PENALTY * np.isin(keys[universe.candidates], keys[universe.draft])
    effects = np.column_stack([reference_terms, gap_logits - reference_terms])
    effects = (1 - weight[:, None]) * (effects - effects.mean(axis=0))
    effects[:, 1] += variant_penalty
    return PoolRanking((logits + variant_penalty).astype("f4"), effects.astype("f4"), weight.astype("f4"))


def compute_energy_penalty(candidates: Hyperedges, scorer: Scorer) -> Floats:
    """Return the log feasibility of each irreversible candidate. A reversible one can run downhill, and gets 0."""
    is_irreversible = candidates.two_sided & ~candidates.reversible
    penalty = np.zeros(len(candidates))
    if is_irreversible.any():
        feasibility = scorer.estimate_feasibility(candidates.select_rows(is_irreversible))
        penalty[is_irreversible] = np.log(np.clip(feasibility, _MIN_FEASIBILITY, 1))
    return penalty


def _blend_method_logits(
    universe: CandidateUniverse, gap_logits: Floats, referenced: Bools, scorer: Scorer
) -> tuple[Floats, Floats]:
    """Return the blended logits and the method's weights.

    A shift preserves the expected number of gaps, which the method cannot estimate: it only reorders candidates.
    """
    structure = universe.structure
    new_nodes = (structure.incidence @ (structure.compute_degrees(universe.draft) == 0))[universe.candidates]
    method_logits = _compute_method_logits(universe, gap_logits, new_nodes >= 2, scorer)
    method_logits += _NEW_NODE_BONUS * np.minimum(new_nodes, 3) * referenced
    uncovered = float((universe.count_references(universe.allowed)[universe.draft] == 0).mean())
    weight = np.where(referenced, _METHOD_WEIGHT_REFERENCED, _METHOD_WEIGHT_UNREFERENCED)
    weight += (_MAX_METHOD_WEIGHT - weight) * uncovered**2
    logits = (1 - weight) * gap_logits + weight * method_logits
    for rows in referenced, ~referenced:
        if rows.any():
            logits[rows] += _solve_logit_shift(logits[rows], float(expit(gap_logits[rows]).mean()))
    return logits, weight


def _compute_gap_logits(universe: CandidateUniverse, weights: GapWeights) -> tuple[Floats, Floats, Bools]:
    """Return the gap logits, their part due to reference membership, and a mask of the referenced candidates."""
    referenced, referenced_features, unreferenced_features = universe.compute_features(
        universe.draft, universe.candidates, universe.allowed
    )
    logits, reference_terms = np.zeros((2, len(referenced)))
    referenced_features = compute_logit_terms(weights.with_references, referenced_features)
    logits[referenced] = weights.with_references[BIAS] + sum(referenced_features.values())
    reference_terms[referenced] = sum(referenced_features[name] for name in _REFERENCE_FEATURES)
    logits[~referenced] = weights.without_references[BIAS] + sum(
        compute_logit_terms(weights.without_references, unreferenced_features).values()
    )
    return logits, reference_terms, referenced


def _discount_logits(logits: Floats, universe: CandidateUniverse, coverage: PoolCoverage) -> Floats:
    """Discount the `logits` of unreferenced candidates, which training on gaps in the references overestimates.

    A pool is collected from finished hypergraphs, so it contains every hyperedge unique to a reference. For the draft,
    it contains only the fraction that it has of the draft's own unreferenced hyperedges. Such gaps are also rarer when
    the references are more similar to the draft.
    """
    is_unreferenced = universe.draft & (universe.count_references(universe.allowed) == 0)
    in_pool = coverage.can_propose(
        universe.edges.select_rows(is_unreferenced), universe.structure.compute_degrees(universe.draft)
    )
    pool_fraction = (in_pool.sum() + coverage.coverage) / (len(in_pool) + 1)
    similarity = universe.reference_features.compute_similarity(universe.draft, universe.allowed)
    disagreement = 1.02 - float(similarity.overlap_weights @ similarity.precision)
    probabilities = pool_fraction * expit(logits + np.log(_ODDS_DISCOUNT * min(disagreement / _MAX_DISAGREEMENT, 1)))
    discounted: Floats = logit(np.clip(probabilities, 1e-12, 1 - 1e-12))
    return discounted


def _compute_method_logits(
    universe: CandidateUniverse, gap_logits: Floats, is_distant: Bools, scorer: Scorer
) -> Floats:
    """Return the method's logit for each candidate.

    Most of a universal pool `is_distant`: it has several new nodes and no support. Scoring all of those would take most
    of the time, so they get a low logit estimated from a sample.
    """
    is_scored = ~is_distant
    is_scored[np.argsort(-gap_logits, kind="stable")[:_SHORTLIST_SIZE]] = True
    is_scored[np.flatnonzero(is_distant)[:: 1 + is_distant.sum() // 100]] = True
    logits = np.zeros(len(is_distant))
    logits[is_scored] = scorer.score_existence(universe.edges.select_rows(universe.candidates[is_scored]), "pool")
    if not is_scored.all():
        logits[~is_scored] = np.quantile(logits[is_scored & is_distant], 0.25)
    return logits


def _solve_logit_shift(logits: Floats, mean: float) -> float:
    """Return the shift of `logits` after which the mean probability is `mean`."""
    from scipy.optimize import brentq  # slow to import, and a catalogue fill does not need it

    target = float(logit(np.clip(mean, 1e-12, 1 - 1e-12)))
    low, high = target - logits.max() - 1, target - logits.min() + 1
    return float(brentq(lambda shift: expit(logits + shift).mean() - expit(target), low, high, xtol=1e-6))


def has_gap_model(settings: TrainingSettings) -> bool:
    """Return whether `settings` train a gap model. The published methods stay as published, without one."""
    return settings.method == "auto" and settings.target == "hyperedges"


class GapLearner:
    """Learns from `data` and the independent references only, since a near copy would leak the labels."""

    def __init__(
        self, data: Dataset, sources: PoolSources, seed: int, effort: float = 1.0, weights: GapWeights | None = None
    ) -> None:
        """`effort` is that of `fit_gap_model`, which is not called if `weights` are given."""
        assert data.pool is not None
        self._data = data
        self._pool = data.pool
        self._sources = sources
        self._table = sources.table
        self._rng = np.random.default_rng([seed, 2])
        self._weights = weights or fit_gap_model(self._independent_universe, sources.coverage, self._rng, effort)

    @property
    def is_calibrated(self) -> bool:
        """Whether the logits need no calibration, because they were learned on other hypergraphs' gaps."""
        return self._weights.from_references or not self._sources.uses_method

    def fit_validation_prior(self) -> ReferencePrior | None:
        return self._fit_prior(self._independent_universe)

    def predict_validation_logits(self, scorer: Scorer, candidates: Hyperedges) -> Floats:
        universe = CandidateUniverse(self._data, candidates, self._table, self._sources.independent)
        return self._rank(universe, scorer).logits

    def finalise_ranking(self, scorer: Scorer | None) -> tuple[PoolRanking, ReferencePrior | None]:
        """Return the final pool ranking and reference prior. Near copies are included, as they predict real gaps best.

        A redundant reference would outweigh all others and predict that nothing is missing, so it can only raise the
        logits of the few candidates that it contains. If the model has no `scorer`, the prior's offsets stay 0.
        """
        if self._table is None or self._sources.independent.all():
            universe = self._independent_universe
            return self._rank(universe, scorer), self._fit_prior(universe, scorer is not None)
        redundant = self._table.redundant
        universe = CandidateUniverse(self._data, self._pool, self._table, ~redundant)
        ranking = self._rank(universe, scorer)
        in_redundant_reference = universe.count_references(redundant)[universe.candidates] > 0
        if in_redundant_reference.any():
            full_universe = CandidateUniverse(self._data, self._pool, self._table, np.ones(len(redundant), bool))
            full_ranking = self._rank(full_universe, scorer)
            rows = in_redundant_reference & (full_ranking.logits > ranking.logits)
            for values, full_values in zip(ranking[:3], full_ranking[:3], strict=True):
                values[rows] = full_values[rows]
        return ranking, self._fit_prior(universe, scorer is not None)

    @cached_property
    def _independent_universe(self) -> CandidateUniverse:
        return CandidateUniverse(self._data, self._pool, self._table, self._sources.independent)

    def _rank(self, universe: CandidateUniverse, scorer: Scorer | None) -> PoolRanking:
        sources = self._sources
        return rank_pool(universe, self._weights, sources.coverage, scorer if sources.uses_method else None)

    def _fit_prior(self, universe: CandidateUniverse, fit_offsets: bool = True) -> ReferencePrior | None:
        if self._table is None:
            return None
        weights = universe.reference_features.compute_similarity(universe.draft, universe.allowed).weights
        prior = ReferencePrior(self._table, weights, np.zeros(3), np.zeros(2))
        return prior.fit_offsets(self._data, self._rng) if fit_offsets else prior
