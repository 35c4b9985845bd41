"""Score candidates with the tuned recipe's head. `TunedNetwork` defines it."""

from itertools import pairwise
from typing import Self

import numpy as np
from scipy.special import expit

from models.core.arrays import Arrays, Floats, select_by_prefix
from models.core.hyperedges import Hyperedges
from models.core.threads import make_chunk_slices, map_in_parallel
from models.features.evidence import rank_contributions
from models.features.feature_group import CandidateBatch
from models.features.table import FeatureExtractor
from models.gnn.embeddings import DenseLayer, EmbeddingScorer
from models.gnn.pooling import pool_vectors, prepare_for_pooling
from models.gnn.recipe import DIRECTION, EXISTENCE, OUTPUT_COUNT, POOL, SIDES, Recipe
from models.learning.dataset import Dataset
from models.learning.dataset_extension import ExtendedDataset
from models.learning.scorer import Explanation, RankingTask, ScoringTask

_CHUNK_SIZE = 500  # candidates whose features are in memory at once, per thread


def get_member_edges(batch: CandidateBatch, uses_sides: bool) -> Hyperedges:
    """Return the candidates of `batch` with one entry per row of their features, and the sides that pooling uses."""
    edges = Hyperedges.from_sizes(np.diff(batch.offsets), batch.nodes, batch.signs.astype(np.float64))
    return prepare_for_pooling(edges, uses_sides)


class MemberScorer(EmbeddingScorer):
    def __init__(self, learned: Arrays, data: Dataset, recipe: Recipe) -> None:
        super().__init__(learned, data, recipe)
        self.distinguishes_added_nodes = True
        self._extractor = FeatureExtractor(data, select_by_prefix("evidence", learned))
        self._mean_vector = np.average(self._vectors, axis=0, weights=data.degrees + 1e-6)  # of a typical member
        self._head = {name: DenseLayer(matrix) for name, matrix in select_by_prefix("head", learned).items()}

    def extend_nodes(self, data: ExtendedDataset) -> Self:
        extended = super().extend_nodes(data)
        extended._extractor = self._extractor.extend_nodes(data)
        return extended

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        if self._is_pool_task(task):
            return self._compute_logits(candidates.to_undirected())[:, POOL]
        logits = self._compute_logits(candidates)[:, EXISTENCE]
        if self._recipe.directed and (rows := candidates.reversible).any():
            logits[rows] += self._compute_logits(_reverse_reactions(candidates.select_rows(rows)))[:, EXISTENCE]
            logits[rows] /= 2
        return logits

    def score_orientation(self, reactions: Hyperedges) -> Floats:
        forwards, backwards = map(self._compute_logits, (reactions, _reverse_reactions(reactions)))
        logits: Floats = (forwards - backwards)[:, DIRECTION] / 2
        return logits

    def score_arrangement(self, reactions: Hyperedges) -> Floats:
        forwards, backwards = map(self._compute_logits, (reactions, _reverse_reactions(reactions)))
        logits: Floats = forwards[:, SIDES] - np.logaddexp(0, (backwards - forwards)[:, DIRECTION] / 2)
        return logits

    def _explain_candidate(self, candidate: Hyperedges, scoring_task: ScoringTask) -> Explanation:
        explanation = super()._explain_candidate(candidate, scoring_task)
        output, views = EXISTENCE, [(candidate, 1.0)]  # the variants that were scored, with their weights in the logit
        if scoring_task == "direction":
            output, views = DIRECTION, [(candidate, 0.5), (_reverse_reactions(candidate), -0.5)]
        elif self._is_pool_task(scoring_task):
            output, views = POOL, [(candidate.to_undirected(), 1.0)]
        elif scoring_task == "inventions":  # generated candidates are ranked before they have sides
            views = [(candidate.to_undirected(), 1.0)]
        elif candidate.reversible[0]:
            views = [(candidate, 0.5), (_reverse_reactions(candidate), 0.5)]
        effects = np.sum([weight * self._compute_ablation_effects(view)[:, output] for view, weight in views], axis=0)
        names = [*(group.name for group in self._extractor.groups), "node embeddings"]
        explanation.contributions = rank_contributions(dict(zip(names, effects.tolist(), strict=True)))
        batch = self._build_batch(candidate)
        activations = self._run_head(batch, self._extract_features(batch), self._vectors[batch.nodes])[1]
        member_logits = self._head["replaced"](activations)
        explanation.weakest_member = int(batch.nodes[member_logits.argmax()]), float(expit(member_logits.max()))
        return explanation

    def _compute_ablation_effects(self, candidate: Hyperedges) -> Floats:
        """Return the drop in each logit when each feature group, and lastly the embeddings, is set to its mean."""
        spans = list(pairwise(self._extractor.column_offsets))
        batch = self._build_batch(Hyperedges.concatenate([candidate] * (len(spans) + 2)))
        features, own, offsets = self._extract_features(batch), self._vectors[batch.nodes], batch.offsets
        for row, (start, stop) in enumerate(spans):
            features[offsets[row] : offsets[row + 1], start:stop] = 0
        own[offsets[-3] : offsets[-2]] = self._mean_vector
        logits = self._run_head(batch, features, own)[0]
        effects: Floats = logits[-1] - logits[:-1]
        return effects

    def _is_pool_task(self, task: str) -> bool:
        return task == "pool" and self._data.pool is not None and len(self._data.pool) > 0

    def _build_batch(self, candidates: Hyperedges) -> CandidateBatch:
        return self._extractor.build_batch(prepare_for_pooling(candidates, self._recipe.directed))

    def _extract_features(self, batch: CandidateBatch) -> Floats:
        features = self._extractor.extract_features(batch)
        features -= self._learned["centre"]
        features *= self._learned["scale"]
        return features

    def _compute_logits(self, candidates: Hyperedges) -> Floats:
        def score_chunk(rows: slice) -> Floats:
            batch = self._build_batch(candidates.select_rows(rows))
            return self._run_head(batch, self._extract_features(batch), self._vectors[batch.nodes])[0]

        chunks = map_in_parallel(score_chunk, make_chunk_slices(len(candidates), _CHUNK_SIZE))
        return np.concatenate([np.empty((0, OUTPUT_COUNT), np.float32), *chunks])

    def _run_head(self, batch: CandidateBatch, features: Floats, own: Floats) -> tuple[Floats, Floats]:
        """Return the logits [candidates, OUTPUT_COUNT] and the members' activations. `own` is their embeddings."""
        head, edges = self._head, get_member_edges(batch, self._recipe.uses_sides)
        member_rows = Hyperedges.from_sizes(edges.sizes, np.arange(len(own)))
        inverse_sizes = (1 / edges.sizes).astype(np.float32)[edges.entry_rows, None]
        interactions = own * (pool_vectors(own, member_rows, True)[edges.entry_rows] - own * inverse_sizes)
        hidden = head["features"](features) + head["vectors"](np.hstack([own, interactions]))
        hidden = head["member"](hidden.clip(min=0)).clip(min=0)
        with_sides = Hyperedges.from_sizes(edges.sizes, member_rows.nodes, edges.coefficients)
        pooled = [pool_vectors(hidden, member_rows, use_mean) for use_mean in (True, False)]
        candidates = head["candidate"](np.hstack([pool_vectors(own, with_sides, self._recipe.use_mean), *pooled]))
        return head["output"](candidates.clip(min=0)), hidden


def _reverse_reactions(reactions: Hyperedges) -> Hyperedges:
    return reactions.swap_sides().to_sorted()
