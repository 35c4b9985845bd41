"""The interface of a method. The training pipeline, the evaluator and the predictor use methods only through it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from models.core.arrays import Arrays, Bools, Floats, Ints
from models.core.hyperedges import Hyperedges
from models.core.results import FeatureContribution, GroupHistory, MassBalance, ReferenceSupport
from models.core.threads import ProgressCallback
from models.learning.dataset import Dataset
from models.learning.dataset_extension import ExtendedDataset
from models.learning.settings import TrainingSettings

RankingTask = Literal["fakes", "pool", "completions", "inventions"]
"""The negatives that a candidate is ranked against. A method may train per task, or return one score for all."""

ScoringTask = RankingTask | Literal["direction"]


class SimilarTransformation(NamedTuple):
    """The known reaction whose difference fingerprint is nearest to a candidate's."""

    similarity: float  # Tanimoto, from 0 to 1
    edge: int | None  # a row of the dataset's edges, or None for a measured reaction from the compound table
    equation: str | None  # of the measured reaction, in compound names


@dataclass
class Explanation:
    """The explanation of one score, in terms of edge rows and node indices. Fields that the method did not use are
    None.
    """

    closest: list[tuple[int, float]] | None = None  # rows of the dataset's edges, with Jaccard indices
    common_neighbours: list[int] | None = None
    balance: MassBalance | None = None
    dead_ends: list[tuple[int, Literal["producer", "consumer"]]] | None = None
    weakest_member: tuple[int, float] | None = None
    contributions: list[FeatureContribution] | None = None
    history: GroupHistory | None = None
    references: ReferenceSupport | None = None
    similar_transformation: SimilarTransformation | None = None


class Scorer(ABC):
    """A fitted method. Scores are logits and are independent of the rest of the batch. Thread-safe.

    Candidates must be sorted and have at least two nodes. A batch may mix undirected sets and reactions.
    """

    masks_stored_edges = False
    """Whether a stored hyperedge is scored as if it were not stored."""

    distinguishes_added_nodes = True
    """False if `extend_nodes` scores every added node as the unknown node."""

    uses_structures = False
    """Whether a compound that training never saw is scored from its molecular structure."""

    @abstractmethod
    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        """Return the logit that each candidate is a true hyperedge, with shape [candidates].

        Args:
            candidates: The hyperedges to score.
            task: The type of negatives that the candidates are ranked against.
        """

    def score_completion(self, candidates: Hyperedges, added_nodes: Ints) -> Floats:
        """Return the log odds of each completion against "none of these", with shape [candidates].

        Args:
            candidates: Undirected sets. Those that differ only in their added member are alternatives.
            added_nodes: The node index of each candidate's added member, with shape [candidates].
        """
        return self.score_existence(candidates)

    def score_orientation(self, reactions: Hyperedges) -> Floats:
        """Return the logit that each reaction runs as written rather than in reverse, with shape [reactions].

        Args:
            reactions: Directed hyperedges. Swapping tail and head negates the logit.
        """
        raise NotImplementedError

    def score_arrangement(self, reactions: Hyperedges) -> Floats:
        """Return a score for each reaction's split into tail and head, with shape [reactions].

        Args:
            reactions: Directed hyperedges. Scores are comparable among reactions with the same node set.
        """
        return self.score_existence(reactions) - np.logaddexp(0, -self.score_orientation(reactions))

    def score_reversibility(self, reactions: Hyperedges) -> Floats | None:
        """Return the logit that each reaction is reversible, with shape [reactions], or None if not learned.

        Args:
            reactions: Directed hyperedges.
        """
        return None

    def find_structured(self, candidates: Hyperedges) -> Bools:
        """Return which candidates are scored from structures, other than transport. They have their own calibrator."""
        return np.zeros(len(candidates), bool)

    def estimate_feasibility(self, candidates: Hyperedges) -> Floats:
        """Return the evidence of Gibbs energy for the directions that each candidate claims, as a factor from 0 to 2.

        Below 1 it multiplies the calibrated score, so no other evidence can outweigh it. Above 1, the odds.
        """
        return np.ones(len(candidates))

    def explain_scores(
        self, candidates: Hyperedges, scoring_task: ScoringTask, added_nodes: Ints | None = None
    ) -> list[Explanation]:
        """Return one `Explanation` per candidate.

        Args:
            candidates: The hyperedges whose scores to explain.
            scoring_task: The ranking task that produced the scores, or "direction".
            added_nodes: For completions, the node index of each candidate's added member, with shape [candidates].
        """
        return [Explanation() for _ in range(len(candidates))]

    def get_embeddings(self) -> Floats | None:
        """Return the node embeddings, with shape [nodes, width], or None if the method has none."""
        return None

    def extend_nodes(self, data: ExtendedDataset) -> Scorer:
        """Return a scorer that also accepts the added nodes of `data`, whose base is this scorer's dataset.

        It is built for each request, so it must be cheap. By default every added node is scored as the unknown node.
        """
        return _UnknownNodeScorer(self, data.unknown_node)


class _UnknownNodeScorer(Scorer):
    """Replaces every node after `unknown_node` with it, for methods that cannot describe a new node."""

    distinguishes_added_nodes = False

    def __init__(self, scorer: Scorer, unknown_node: int) -> None:
        self._scorer, self._unknown_node = scorer, unknown_node
        self.masks_stored_edges = scorer.masks_stored_edges

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        return self._scorer.score_existence(self._replace_added_nodes(candidates), task)

    def score_completion(self, candidates: Hyperedges, added_nodes: Ints) -> Floats:
        return self._scorer.score_completion(self._replace_added_nodes(candidates), added_nodes)

    def score_orientation(self, reactions: Hyperedges) -> Floats:
        return self._scorer.score_orientation(self._replace_added_nodes(reactions))

    def score_arrangement(self, reactions: Hyperedges) -> Floats:
        return self._scorer.score_arrangement(self._replace_added_nodes(reactions))

    def score_reversibility(self, reactions: Hyperedges) -> Floats | None:
        return self._scorer.score_reversibility(self._replace_added_nodes(reactions))

    def explain_scores(
        self, candidates: Hyperedges, scoring_task: ScoringTask, added_nodes: Ints | None = None
    ) -> list[Explanation]:
        return self._scorer.explain_scores(self._replace_added_nodes(candidates), scoring_task, added_nodes)

    def _replace_added_nodes(self, candidates: Hyperedges) -> Hyperedges:
        return replace(candidates, nodes=np.minimum(candidates.nodes, self._unknown_node)).to_sorted()


FitFunction = Callable[[Dataset, TrainingSettings, ProgressCallback], Arrays]
"""A method's `fit`: returns all learned arrays. If `dataset.pool` is set, it also learns to rank the pool."""

LoadFunction = Callable[[Arrays, Dataset, TrainingSettings], Scorer]
"""A method's `load`: receives the dataset passed to `fit`. It runs in the API process, so it must not import PyG or
gensim.
"""

RefitFunction = Callable[[Arrays | None, Dataset, TrainingSettings, ProgressCallback], Arrays]
"""A method's optional `refit`, for the final model. It may warm-start from the arrays of the validation run."""
