"""The part of `auto` that judges a reaction by its molecules and its Gibbs energy.

Each of its logits is added to a network's as a separate expert. One network with both kinds of features would rely on
the graph, which says nothing about a compound that training never saw. Gibbs energy enters as a fixed term, because one
organism has too few uphill reactions to learn it from.
"""

from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from models.auto.boosted_trees import BoostedTrees
from models.core.arrays import Arrays, Bools, Floats, Ints, check_array, select_by_prefix
from models.core.hyperedges import Hyperedges
from models.features.structure import (
    DIRECTION_WIDTH,
    EXISTENCE_WIDTH,
    REVERSIBILITY_WIDTH,
    StructureFeatures,
    find_transport,
    select_structured,
)
from models.learning.dataset import Dataset
from models.learning.scorer import SimilarTransformation

STRUCTURE_FOLDS = 3
"""A stored reaction is scored by the trees that did not train on its fold, and any other by the mean of all."""

# The weights of the network's logit and of the structure logit, rounded from fits on held-out reactions of three
# metabolic models. They keep the sum on the scale of the network's logit alone.
_EXISTENCE_WEIGHTS = 0.8, 2.0
_DIRECTION_WEIGHTS = 0.6, 0.55
_REVERSIBILITY_WEIGHTS = 0.65, 0.75
_RANKING_WEIGHT = 0.7  # of the structure logit, among alternative completions or splits into sides

_NETWORK_LIMIT = 4.0
"""Bounds the network's logit beside structure. It rejects real reactions between hubs as firmly as nonsense."""

_DIRECTION_SLOPE = 0.45  # logits per unit of ln Γ. Curated reactions with |ln Γ| > 10 run downhill 99 times in 100.
_REVERSIBILITY_SLOPE, _NEUTRAL_LN_GAMMA = 0.2, 3.0
_MAX_LN_GAMMA = 40.0
# The uphill ln Γ at which a score is halved, for a reaction that is certainly irreversible and certainly reversible.
_IRREVERSIBLE_LIMIT, _REVERSIBLE_LIMIT = 4.0, 11.0
_UPHILL_EXPONENT = 4  # a power law, and not an exponential: 8% of curated reversible reactions have |ln Γ| > 10
_NEUTRAL_TERMS = np.array([[1], [np.inf], [0], [0]], np.float32)


class LogitTerms(NamedTuple):
    """Per candidate: logit = network_weight * the network's logit, softly clipped + structure + energy."""

    network_weight: Floats
    network_limit: Floats  # infinite for no clipping
    structure: Floats
    energy: Floats

    @classmethod
    def create_neutral(cls, count: int) -> LogitTerms:
        return cls(*_NEUTRAL_TERMS.repeat(count, axis=1))

    def combine_logits(self, network_logits: Floats) -> Floats:
        clipped = network_logits / np.sqrt(1 + np.square(network_logits / self.network_limit))
        logits: Floats = self.network_weight * clipped + self.structure + self.energy
        return logits


def compute_feasibility(ln_gamma: Floats, reversibility: Floats) -> Floats:
    """Return the factor of `Scorer.estimate_feasibility` for reactions that are claimed to run at `ln_gamma`.

    Uphill, it is the probability that concentrations can drive the reaction. That depends on `reversibility`, the
    probability that it is reversible: malate dehydrogenase runs uphill, and a kinase with the same ln Γ does not.
    Downhill, it approaches 2: a real reaction is written that way, and a wrong one only half of the time.
    """
    limits = _IRREVERSIBLE_LIMIT + (_REVERSIBLE_LIMIT - _IRREVERSIBLE_LIMIT) * reversibility
    uphill, downhill = 1 / (1 + (ln_gamma / limits) ** _UPHILL_EXPONENT), 2 * expit(-_DIRECTION_SLOPE * ln_gamma)
    factors: Floats = np.where(ln_gamma > 0, uphill, downhill)
    return factors


class StructureModel:
    """Thread-safe. A part that had too few reactions to train on leaves the network's logit as it is."""

    def __init__(self, arrays: Arrays, data: Dataset) -> None:
        def load_trees(name: str, width: int) -> BoostedTrees | None:
            trees = select_by_prefix(name, arrays)
            return BoostedTrees.from_arrays(trees, width) if trees else None

        self._features = StructureFeatures(data, select_by_prefix("differences", arrays))
        fold_trees = [load_trees(f"existence{fold}", EXISTENCE_WIDTH) for fold in range(STRUCTURE_FOLDS)]
        self._existence = [trees for trees in fold_trees if trees is not None]
        self._direction = arrays.get("direction")
        check_array("direction", self._direction, np.float32, DIRECTION_WIDTH)
        self._reversibility = load_trees("reversibility", REVERSIBILITY_WIDTH)
        self._last_selection: tuple[Hyperedges, tuple[Ints, Hyperedges]] | None = None
        # The graph is evidence only as far as nodes recur. In patent reactions few do, and its logit is mostly noise.
        self._recurrence = float((data.degrees[data.edges.nodes] > 1).mean()) ** 2

    def extend_nodes(self, data: Dataset) -> StructureModel:
        extended = copy(self)
        extended._features, extended._last_selection = self._features.extend_nodes(data), None
        return extended

    def _select_structured(self, candidates: Hyperedges) -> tuple[Ints, Hyperedges]:
        """Remember the last batch, which scoring, calibration and feasibility each pass in turn."""
        last = self._last_selection
        if last is None or last[0] is not candidates:
            last = self._last_selection = candidates, select_structured(self._features.data, candidates)
        return last[1]

    def find_structured(self, candidates: Hyperedges) -> Bools:
        is_structured = np.zeros(len(candidates), bool)
        rows, reactions = self._select_structured(candidates)
        if self._existence and len(rows):
            is_structured[rows] = ~find_transport(self._features.data, reactions)
        return is_structured

    def compute_existence_terms(self, candidates: Hyperedges, *, is_ranking: bool = False) -> LogitTerms:
        """If `is_ranking`, the network ranks alternatives, and its logit keeps the weight 1."""
        terms = LogitTerms.create_neutral(len(candidates))
        rows, reactions = self._select_structured(candidates)
        if self._existence and len(rows):
            features = self._features.compute_features(reactions).existence_features
            fold_logits = np.array([trees(features) for trees in self._existence])
            folds = (reactions.keys % np.uint64(len(fold_logits))).astype(np.int64)
            is_stored = self._features.data.index.find_rows(reactions.keys) >= 0
            logits = np.where(is_stored, fold_logits[folds, np.arange(len(rows))], fold_logits.mean(axis=0))
            if is_ranking:
                terms.structure[rows] = _RANKING_WEIGHT / max(self._recurrence, 0.25) * logits
            else:
                terms.network_weight[rows] = _EXISTENCE_WEIGHTS[0] * self._recurrence
                terms.network_limit[rows] = _NETWORK_LIMIT
                terms.structure[rows] = _EXISTENCE_WEIGHTS[1] * logits
        return terms

    def compute_direction_terms(self, reactions: Hyperedges) -> tuple[LogitTerms, LogitTerms]:
        """Return the terms of the orientation logit and of the reversibility logit."""
        direction, reversibility = (LogitTerms.create_neutral(len(reactions)) for _ in range(2))
        rows, structured = self._select_structured(reactions)
        if not len(rows):
            return direction, reversibility
        table = self._features.compute_features(structured)
        changed = table.is_transformation  # structure says nothing about the direction of transport
        if self._direction is not None:
            logits = (table.direction_features[changed] * self._direction).sum(axis=1)
            direction.network_weight[rows[changed]] = _DIRECTION_WEIGHTS[0]
            direction.structure[rows[changed]] = _DIRECTION_WEIGHTS[1] * logits
        if self._reversibility is not None:
            logits = self._reversibility(table.reversibility_features[changed])
            reversibility.network_weight[rows[changed]] = _REVERSIBILITY_WEIGHTS[0]
            reversibility.structure[rows[changed]] = _REVERSIBILITY_WEIGHTS[1] * logits
        energies = self._features.data.estimate_energies(structured)
        ln_gamma = energies.shrink_ln_gamma().clip(-_MAX_LN_GAMMA, _MAX_LN_GAMMA)
        direction.energy[rows] = -_DIRECTION_SLOPE * ln_gamma
        is_informative = changed & (energies.ln_gamma_uncertainty < _NEUTRAL_LN_GAMMA)
        excess = np.abs(ln_gamma) - _NEUTRAL_LN_GAMMA
        reversibility.energy[rows] = -_REVERSIBILITY_SLOPE * np.where(is_informative, excess, np.maximum(excess, 0))
        return direction, reversibility

    def compute_claimed_ln_gamma(self, candidates: Hyperedges) -> Floats:
        """Return ln Γ of the worst direction that each candidate claims. An undirected set claims none."""
        rows, reactions = self._select_structured(candidates)
        ln_gamma = self._features.data.estimate_energies(reactions).shrink_ln_gamma()
        claimed = np.zeros(len(candidates))
        claimed[rows] = np.where(reactions.reversible, np.abs(ln_gamma), ln_gamma) * candidates.two_sided[rows]
        return claimed

    def find_similar_transformation(self, candidate: Hyperedges) -> SimilarTransformation | None:
        rows, reaction = self._select_structured(candidate)
        return self._features.find_similar_transformation(reaction) if len(rows) else None
