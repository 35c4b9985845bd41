"""The reference prior for the existence, direction and reversibility of a single hyperedge."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from models.core.arrays import Arrays, Bools, Floats, Ints, add_key_prefix, select_by_prefix
from models.core.errors import UnanswerableError
from models.core.hyperedges import Hyperedges
from models.core.results import FeatureContribution, ReferenceSupport
from models.learning.dataset import Dataset
from models.learning.dataset_extension import ExtendedDataset
from models.learning.logistic_regression import fit_logistic
from models.learning.negative_sampling import sample_negatives
from models.learning.scorer import Explanation, RankingTask, Scorer, ScoringTask
from models.pools.references import BACKWARDS, FORWARDS, ReferenceTable, build_flag_indicator

_MAX_NAMES = 10
_MAX_EXAMPLES = 5000
_MIN_UNREFERENCED_FRACTION = 0.25  # of positives: missing hyperedges are rarer in the references than stored ones
_DEFAULT_COEFFICIENT, _DEFAULT_BIAS = 3.0, -1.0  # one reference decides; with none, a reaction is irreversible


class ReferenceCounts(NamedTuple):
    """Reference counts per hyperedge, relative to its written direction."""

    reference_count: Ints  # references that contain it
    weighted_fraction: Floats  # the fraction of references that contain it, weighted by similarity
    forwards: Ints  # references that allow forward flux
    backwards: Ints
    directed_count: Ints  # references that allow flux in at least one direction

    @property
    def level(self) -> Ints:
        """0 if no reference contains it, 2 if `weighted_fraction` is at least 0.5, and otherwise 1."""
        level: Ints = (self.reference_count > 0).astype(np.int64) + (self.weighted_fraction >= 0.5)
        return level

    @property
    def direction(self) -> Floats:
        """The consensus, from -1 (backwards only in all references) to 1 (forwards only)."""
        consensus: Floats = (self.forwards - self.backwards) / (self.directed_count + 0.5)
        return consensus

    @property
    def reversibility(self) -> Floats:
        """The consensus, from -1 (irreversible in all references) to 1 (reversible in all)."""
        both_ways = self.forwards + self.backwards - self.directed_count
        consensus: Floats = (2 * both_ways - self.directed_count) / (self.directed_count + 0.5)
        return consensus


@dataclass(frozen=True)
class ReferencePrior:
    """The reference table and fitted prior that a model stores."""

    table: ReferenceTable
    weights: Floats  # [references]: by similarity, summing to one. References of weight 0 are ignored.
    log_likelihood_ratios: Floats  # [3]: log P(level | positive) / P(level | negative)
    coefficients: Floats  # [2]: logit offset of a unanimous consensus, for direction and for reversibility

    def fit_offsets(self, data: Dataset, rng: np.random.Generator) -> Self:
        """Return the prior fitted to the agreement between the references and the stored hyperedges."""
        edges = data.edges.select_rows(rng.permutation(len(data.edges))[:_MAX_EXAMPLES])
        positives, negatives = (
            self.count_references(edges, data),
            self.count_references(sample_negatives(edges, "swap", data, rng)[0], data),
        )
        # Both get the same smoothing, so that a level with no examples has a log ratio of 0.
        positive_fractions, negative_fractions = (
            np.bincount(counts.level, minlength=3) / max(len(counts.reference_count), 1) + 1 / len(edges)
            for counts in (positives, negatives)
        )
        positive_fractions[0] = max(positive_fractions[0], _MIN_UNREFERENCED_FRACTION)
        irreversible = edges.two_sided & ~edges.reversible
        coefficients = [
            _fit_coefficient(positives.direction[irreversible], np.ones(irreversible.sum(), bool)),
            _fit_coefficient(positives.reversibility[edges.two_sided], edges.reversible[edges.two_sided]),
        ]
        log_likelihood_ratios = np.maximum.accumulate(np.log(positive_fractions / negative_fractions))
        return replace(self, log_likelihood_ratios=log_likelihood_ratios, coefficients=np.array(coefficients))

    @cached_property
    def has_reversible(self) -> bool:
        return bool((self.table.flags.data & (FORWARDS | BACKWARDS) == FORWARDS | BACKWARDS).any())

    def to_arrays(self) -> Arrays:
        arrays = {"weights": self.weights, "bonuses": self.log_likelihood_ratios, "trust": self.coefficients}
        return arrays | add_key_prefix("table", self.table.to_arrays())

    @classmethod
    def from_arrays(cls, arrays: Arrays, names: list[str]) -> Self:
        table = ReferenceTable.from_arrays(select_by_prefix("table", arrays), names)
        return cls(table, arrays["weights"], arrays["bonuses"], arrays["trust"])

    def count_references(self, edges: Hyperedges, data: Dataset) -> ReferenceCounts:
        rows, orientations = self.table.find_rows(edges, data.roles)
        distinct, inverse = np.unique(rows, return_inverse=True)
        flags, has_weight = self.table.get_flags(distinct), self.weights > 0

        def count_flag(flag: int) -> Ints:
            counts: Ints = (build_flag_indicator(flags, flag) @ has_weight).astype(np.int64)[inverse] * (
                orientations != 0
            )
            return counts

        forward_counts, backward_counts = count_flag(FORWARDS), count_flag(BACKWARDS)
        return ReferenceCounts(
            (build_flag_indicator(flags) @ has_weight).astype(np.int64)[inverse],
            (build_flag_indicator(flags) @ self.weights)[inverse],
            np.where(orientations > 0, forward_counts, backward_counts),
            np.where(orientations > 0, backward_counts, forward_counts),
            count_flag(FORWARDS | BACKWARDS),
        )

    def describe_references(self, edges: Hyperedges, data: Dataset) -> list[ReferenceSupport]:
        """Describe the references that contain each of `edges`, including references of weight 0."""
        counts, flags = (
            self.count_references(edges, data),
            self.table.get_flags(self.table.find_rows(edges, data.roles)[0]),
        )
        results = []
        for row, references in enumerate(np.split(flags.indices, flags.indptr[1:])[:-1]):
            most_similar = references[np.argsort(-self.weights[references], kind="stable")[:_MAX_NAMES]]
            names = [self.table.names[reference] for reference in most_similar]
            fraction = round(float(counts.weighted_fraction[row]), 4)
            evidence = ReferenceSupport(names=names, count=len(references), of=len(self.weights), share=fraction)
            if counts.directed_count[row]:
                evidence["forwards"] = int(counts.forwards[row])
                evidence["backwards"] = int(counts.backwards[row])
            results.append(evidence)
        return results


def _fit_coefficient(consensus: Floats, labels: Bools) -> float:
    return max(fit_logistic({"vote": consensus}, labels, np.ones(len(labels)), {"vote": 2.0})["vote"], 0)


class RankingOnlyScorer(Scorer):
    """The scorer of a model that has a ranking of the catalogue and no networks."""

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        raise UnanswerableError(
            "This model only ranks the catalogue, for /suggest and fills, because it was trained with `suggest_only`. "
            "Train one without `suggest_only` for other predictions.",
            code="suggest_only_model",
        )

    def score_orientation(self, reactions: Hyperedges) -> Floats:
        return self.score_existence(reactions)

    def explain_scores(
        self, candidates: Hyperedges, scoring_task: ScoringTask, added_nodes: Ints | None = None
    ) -> list[Explanation]:
        return [Explanation(contributions=[]) for _ in range(len(candidates))]


def add_reference_prior(method: Scorer, prior: ReferencePrior | None, data: Dataset) -> Scorer:
    return method if prior is None else _ReferencePriorScorer(method, prior, data)


class _ReferencePriorScorer(Scorer):
    """Adds the reference prior to a method's logits, except for the pool, which `rank_pool` ranks."""

    def __init__(self, method: Scorer, prior: ReferencePrior, data: Dataset) -> None:
        self._method = method
        self._prior = prior
        self._data = data
        self.masks_stored_edges = method.masks_stored_edges
        self.uses_structures = method.uses_structures
        self.distinguishes_added_nodes = method.distinguishes_added_nodes

    def extend_nodes(self, data: ExtendedDataset) -> Scorer:
        return _ReferencePriorScorer(self._method.extend_nodes(data), self._prior, data)

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        logits = self._method.score_existence(candidates, task)
        return logits if task == "pool" else logits + self._compute_existence_offset(candidates)

    def score_completion(self, candidates: Hyperedges, added_nodes: Ints) -> Floats:
        return self._method.score_completion(candidates, added_nodes)

    def score_orientation(self, reactions: Hyperedges) -> Floats:
        return self._method.score_orientation(reactions) + self._compute_direction_offset(reactions)

    def score_arrangement(self, reactions: Hyperedges) -> Floats:
        return self._method.score_arrangement(reactions) + self._compute_existence_offset(reactions)

    def score_reversibility(self, reactions: Hyperedges) -> Floats | None:
        logits = self._method.score_reversibility(reactions)
        consensus = self._prior.count_references(reactions, self._data).reversibility
        if logits is None:  # the hypergraph has no reversible reaction to learn from
            return _DEFAULT_COEFFICIENT * consensus + _DEFAULT_BIAS if self._prior.has_reversible else None
        adjusted: Floats = logits + self._prior.coefficients[1] * consensus
        return adjusted

    def explain_scores(
        self, candidates: Hyperedges, scoring_task: ScoringTask, added_nodes: Ints | None = None
    ) -> list[Explanation]:
        explanations = self._method.explain_scores(candidates, scoring_task, added_nodes)
        effects = (
            self._compute_direction_offset(candidates)
            if scoring_task == "direction"
            else self._compute_existence_offset(candidates)
        )
        for explanation, evidence, effect in zip(
            explanations, self._prior.describe_references(candidates, self._data), effects, strict=True
        ):
            explanation.references = evidence
            if scoring_task != "pool" and explanation.contributions is not None:
                explanation.contributions.append(FeatureContribution(kind="references", effect=round(float(effect), 3)))
                explanation.contributions.sort(key=lambda contribution: -abs(contribution["effect"]))
        return explanations

    def find_structured(self, candidates: Hyperedges) -> Bools:
        return self._method.find_structured(candidates)

    def estimate_feasibility(self, candidates: Hyperedges) -> Floats:
        return self._method.estimate_feasibility(candidates)

    def get_embeddings(self) -> Floats | None:
        return self._method.get_embeddings()

    def _compute_existence_offset(self, candidates: Hyperedges) -> Floats:
        return self._prior.log_likelihood_ratios[self._prior.count_references(candidates, self._data).level]

    def _compute_direction_offset(self, reactions: Hyperedges) -> Floats:
        """Scale the references' consensus by the feasibility of its direction, so that it cannot outvote the energy."""
        consensus = self._prior.count_references(reactions, self._data).direction
        favoured = replace(reactions, reversible=np.zeros(len(reactions), bool)).swap_sides(consensus < 0).to_sorted()
        feasibility = np.minimum(self._method.estimate_feasibility(favoured), 1)
        offset: Floats = self._prior.coefficients[0] * consensus * feasibility
        return offset
