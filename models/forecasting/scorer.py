"""Score candidates with the stored regressions. The logits are already calibrated."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from models.core.arrays import Arrays, Floats, Ints, select_by_prefix
from models.core.hyperedges import Hyperedges
from models.core.nodes import Nodes
from models.core.results import FeatureContribution, GroupHistory
from models.core.threads import make_chunk_slices, raise_if_cancelled
from models.forecasting.features import (
    COLUMNS,
    COLUMNS_BY_FEATURE_GROUP,
    GROUP_TYPES,
    MAX_PAIRS,
    ForecastFeatures,
)
from models.forecasting.regression import ForecastRegression
from models.forecasting.subsets import minimise_over_subsets
from models.learning import scorer
from models.learning.dataset import Dataset
from models.learning.pairs import drop_oversized_edges
from models.learning.scorer import Explanation, RankingTask, Scorer
from models.learning.settings import TrainingSettings

_CHUNK_SIZE = 50_000
_MAX_LOGIT = 20.0
_MAX_CLOSEST = 3
_MAX_NEIGHBOURS = 10


class ForecastScorer(Scorer):
    def __init__(self, arrays: Arrays, data: Dataset, is_pair_model: bool) -> None:
        self._data = data
        self.features = ForecastFeatures(
            drop_oversized_edges(data) if is_pair_model else data, float(arrays["volume"][0]), arrays["vectors"]
        )
        # A pair model has only the `new_pair` regression.
        self._regressions = [
            ForecastRegression(**select_by_prefix(name, arrays) or select_by_prefix("new_pair", arrays))
            for name in GROUP_TYPES
        ]

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        """Return the lowest regression logit among each candidate's subsets, which co-occur whenever it does."""
        sets, logits = candidates.to_undirected(), np.empty(len(candidates))
        for chunk in make_chunk_slices(len(sets), _CHUNK_SIZE):
            logits[chunk] = minimise_over_subsets(sets.select_rows(chunk), self._compute_regression_logits)
        return logits

    def _compute_regression_logits(self, sets: Hyperedges) -> Floats:
        logits = np.empty(len(sets))
        for chunk in make_chunk_slices(len(sets), _CHUNK_SIZE):
            raise_if_cancelled()
            values, group_types = self.features.compute_table(sets.select_rows(chunk))
            for type_index in np.unique(group_types):
                rows = group_types == type_index
                logits[chunk][rows] = self._regressions[type_index](values if rows.all() else values[rows])
        return np.clip(logits, -_MAX_LOGIT, _MAX_LOGIT)

    def explain_scores(
        self, candidates: Hyperedges, scoring_task: scorer.ScoringTask, added_nodes: Ints | None = None
    ) -> list[Explanation]:
        sets = candidates.to_undirected()
        if not len(sets):
            return []
        values, group_types = self.features.compute_table(sets)
        counts, times = self.features.cooccurrences.get_counts_and_last_times(sets)
        subset_effects = self.score_existence(sets) - self._compute_regression_logits(sets)
        explanations = []
        for row in range(len(sets)):
            raise_if_cancelled()
            nodes = sets.nodes[sets.get_entry_slice(row)]
            pair_count = min(len(nodes) * (len(nodes) - 1) // 2, MAX_PAIRS)
            history = GroupHistory(
                meetings=round(counts[row]),
                last_meeting=float(times[row]) if np.isfinite(times[row]) else None,
                pairs=pair_count,
                pairs_that_met=round(pair_count * float(values[row, COLUMNS.index("pairs.mean.met")])),
            )
            explanations.append(
                Explanation(
                    history=history,
                    closest=self._find_closest_edges(nodes),
                    common_neighbours=self._find_common_neighbours(nodes) if len(nodes) == 2 else None,
                    contributions=_compute_contributions(
                        self._regressions[group_types[row]], values[row], subset_effects[row]
                    ),
                )
            )
        return explanations

    @cached_property
    def _edges_by_node(self) -> sp.csr_array:
        """The transposed incidence matrix [nodes, dataset edges]."""
        return self._data.edges.to_incidence_matrix(self._data.node_count).T.tocsr()

    def _find_closest_edges(self, nodes: Ints) -> list[tuple[int, float]]:
        rows, shared_counts = np.unique(self._edges_by_node[nodes].indices, return_counts=True)
        jaccards = shared_counts / (len(nodes) + self._data.edges.to_undirected().sizes[rows] - shared_counts)
        return [
            (int(rows[index]), float(jaccards[index])) for index in np.argsort(-jaccards, kind="stable")[:_MAX_CLOSEST]
        ]

    def _find_common_neighbours(self, pair: Ints) -> list[int]:
        """Return the common neighbours of `pair`, lowest degree first, since those are the most informative."""
        adjacency_lists, degrees = self.features.neighbourhood.adjacency_lists, self.features.neighbourhood.degrees
        common = np.intersect1d(
            adjacency_lists.nodes[adjacency_lists.get_entry_slice(pair[0])],
            adjacency_lists.nodes[adjacency_lists.get_entry_slice(pair[1])],
        )
        return [int(node) for node in common[np.argsort(degrees[common], kind="stable")[:_MAX_NEIGHBOURS]]]


def _compute_contributions(
    regression: ForecastRegression, values: Floats, subset_effect: float
) -> list[FeatureContribution]:
    effects = dict(zip(COLUMNS, regression.compute_effects(values).tolist(), strict=True))
    totals = {
        feature_group: round(sum(effects[name] for name in names), 4)
        for feature_group, names in COLUMNS_BY_FEATURE_GROUP.items()
    }
    totals["its least likely subset"] = round(float(subset_effect), 4)
    ranked = sorted(totals.items(), key=lambda item: -abs(item[1]))
    return [FeatureContribution(kind=feature_group, effect=effect) for feature_group, effect in ranked if effect]


def load(arrays: Arrays, data: Dataset, settings: TrainingSettings) -> ForecastScorer:
    return ForecastScorer(arrays, data, is_pair_model=settings.target == "pairs")


def warm_up() -> None:
    """Compile the prediction kernels by computing the features of one pair."""
    pair = Hyperedges.from_sets([[0, 1]])
    ForecastFeatures(Dataset(Nodes.from_ids(["a", "b", ""]), 2, pair), 2, np.ones((3, 1), np.float32)).compute_table(
        pair
    )
