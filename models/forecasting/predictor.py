"""The predictor for the targets `pairs` and `future`, whose scores are probabilities of co-occurrence."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import get_args

import numpy as np

from models.core.arrays import Bools, Ints
from models.core.errors import UnanswerableError
from models.core.hyperedges import Candidate, Hyperedges, Reaction
from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes
from models.core.results import Completion, ForecastPeriod, Score, ScoreSemantics
from models.forecasting.candidate_generation import CooccurrenceGenerator
from models.forecasting.evaluation import is_forecast_calibrated, is_pair_model_calibrated
from models.forecasting.periods import Timeline
from models.learning.calibration import Calibrator
from models.learning.methods import TARGETS
from models.learning.scorer import RankingTask
from models.learning.time_units import format_period
from models.model import Model
from models.prediction.completion import complete_queries
from models.prediction.context import PredictionContext
from models.prediction.node_lookup import NO_NODE_FILTER, NodeFilter
from models.prediction.predictor import Predictor
from models.prediction.scoring import SCORE_DIGITS, PredictionRoute
from models.prediction.suggestion import CandidateSource


class _ForecastContext(PredictionContext):
    def __init__(self, model: Model, hypergraph: Hypergraph) -> None:
        # One calibrator serves every task, so that a group has the same score on every route. The one for `partners` is
        # fitted at the observed prevalence. A forecast's logits need none.
        calibrator = model.calibrators.get("partners") or model.calibrators.get("fakes", Calibrator())
        super().__init__(replace(model, calibrators=dict.fromkeys(get_args(RankingTask), calibrator)), hypergraph)
        self.is_pair_model = model.settings.target == "pairs"
        self.generator = CooccurrenceGenerator(self.data, new_pairs_only=self.is_pair_model)

    def is_known(self, edges: Hyperedges) -> Bools:
        """Return a mask of the `edges` whose nodes co-occur in any stored hyperedge."""
        return self.generator.has_cooccurred(edges.to_undirected())

    def find_stored_completions(self, queries: Hyperedges, row: int) -> Ints:
        """Return no nodes: a forecast's completions include those that co-occurred before."""
        return np.empty(0, int)


class _GroupSource(CandidateSource):
    """Generates groups that may co-occur next."""

    context: _ForecastContext

    def generate_edges(self, containing: Ints, node_filter: NodeFilter) -> Hyperedges:
        rng = np.random.default_rng(self.context.model.settings.seed)
        return self.context.generator.generate_groups(containing, node_filter.build_mask(self.context.data), rng)

    def get_search_filter(self, node_filter: NodeFilter) -> NodeFilter:
        """The filter guides the search, since few groups from an unguided search would pass it."""
        return NodeFilter(tuple(node_filter.types), tuple(node_filter.among))

    def can_generate(self, nodes: list[int]) -> bool:
        return super().can_generate(nodes) and not (self.context.is_pair_model and len(nodes) > 2)


class ForecastPredictor(Predictor):
    context: _ForecastContext

    def __init__(self, model: Model, hypergraph: Hypergraph) -> None:
        self._source = _GroupSource(_ForecastContext(model, hypergraph))
        super().__init__(self._source)

    def score_candidates(
        self, candidates: Sequence[Candidate], explain: bool = False, nodes: Nodes | None = None
    ) -> list[Score]:
        for row, candidate in enumerate(candidates if self.context.is_pair_model else ()):
            size = len({*candidate.tail, *candidate.head} if isinstance(candidate, Reaction) else set(candidate))
            if size > 2:
                raise UnanswerableError(
                    f"candidates[{row}] has {size} nodes, and this model predicts pairs. "
                    'For larger sets, train a model with method "auto" and target "hyperedges".',
                    path=f"candidates[{row}]",
                )
        return super().score_candidates(candidates, explain, nodes)

    def complete_queries(
        self,
        queries: Sequence[list[str]],
        limit: int = 10,
        explain: bool = False,
        node_filter: NodeFilter = NO_NODE_FILTER,
    ) -> list[list[Completion]]:
        for row, query in enumerate(queries if self.context.is_pair_model else ()):
            if len(set(query)) > 1:
                raise UnanswerableError(
                    f"queries[{row}] has {len(set(query))} nodes, and this model predicts pairs: pass exactly one "
                    f"node. "
                    'To complete larger sets, train a model with method "auto" and target "hyperedges".',
                    path=f"queries[{row}]",
                )
        allowed = node_filter.build_mask(self.context.data)
        return complete_queries(self.context, queries, partial(self._complete_query, limit, explain, allowed))

    def describe_scores(self, route: PredictionRoute) -> ScoreSemantics:
        return self._semantics

    @cached_property
    def _semantics(self) -> ScoreSemantics:
        model, data, masks_stored_edges = self.context.model, self.context.data, self.context.scorer.masks_stored_edges
        if self.context.is_pair_model:
            is_calibrated = is_pair_model_calibrated(model.evaluation)
            return ScoreSemantics(
                question=TARGETS["pairs"], calibrated=is_calibrated, as_if_not_stored=masks_stored_edges
            )
        timeline = Timeline(data)
        start, horizon = timeline.span.end, timeline.resolve_horizon(model.settings.horizon)
        description = format_period(start, start + horizon, data.time_unit)
        return ScoreSemantics(
            question=f"Will these nodes share a hyperedge {description}, anew or again?",
            calibrated=is_forecast_calibrated(model.evaluation, horizon),
            as_if_not_stored=masks_stored_edges,
            period=ForecastPeriod(start=start, end=start + horizon, description=description),
        )

    def _complete_query(self, limit: int, explain: bool, allowed: Bools, query: Hyperedges) -> list[Completion]:
        """Each score is the probability of co-occurring with all of `query`, so scores need not sum to one."""
        context = self.context
        nodes, sets = context.generator.generate_completions(query.nodes, allowed)
        if not len(nodes):
            return []
        probabilities = self._source.score_edges(sets)
        best = np.argsort(-probabilities, kind="stable")[:limit]
        selected, names = sets.select_rows(best), context.data.nodes.names
        scores, known = probabilities[best].round(SCORE_DIGITS).tolist(), context.is_known(selected).tolist()
        results = [
            Completion(node=context.ids[node], name=names[node], score=scores[index], known=known[index])
            for index, node in enumerate(nodes[best].tolist())
        ]
        if explain:
            for result, evidence in zip(results, context.build_evidence(selected, "fakes"), strict=True):
                result["evidence"] = evidence
        return results
