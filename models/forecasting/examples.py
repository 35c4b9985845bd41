"""Training examples: groups sampled from past data only, labelled by whether they co-occur later."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from models.core.arrays import Bools, Floats, Ints
from models.core.hyperedges import Hyperedges
from models.forecasting.candidate_generation import GroupSampler
from models.forecasting.features import GROUP_TYPES, ForecastFeatures, GroupType

_MAX_PER_OUTCOME = 5000  # per group sampler


class ForecastExamples(NamedTuple):
    sets: Hyperedges
    values: Floats  # [examples, COLUMNS]
    group_types: Ints
    labels: Bools
    weights: Floats  # the number of sampled groups that each example represents

    def select_group_type(self, group_type: GroupType) -> ForecastExamples:
        rows = self.group_types == GROUP_TYPES.index(group_type)
        return ForecastExamples(
            self.sets.select_rows(rows),
            self.values[rows],
            self.group_types[rows],
            self.labels[rows],
            self.weights[rows],
        )

    def compute_auc(self, scores: Floats) -> float:
        """Return the weighted AUC of `scores` against `labels`. Ties count as half."""
        _, ranks = np.unique(scores, return_inverse=True)
        positive_weights, negative_weights = (
            np.bincount(ranks, self.weights * mask) for mask in (self.labels, ~self.labels)
        )
        return float(
            positive_weights
            @ (np.cumsum(negative_weights) - negative_weights / 2)
            / (positive_weights.sum() * negative_weights.sum())
        )

    @property
    def has_both_outcomes(self) -> bool:
        return bool(self.labels.any() and not self.labels.all())


def concatenate_examples(parts: Sequence[ForecastExamples], factors: Sequence[float]) -> ForecastExamples:
    """Concatenate `parts`, multiplying the weights of each by its entry in `factors`."""
    return ForecastExamples(
        Hyperedges.concatenate([part.sets for part in parts]),
        np.vstack([part.values for part in parts]),
        np.concatenate([part.group_types for part in parts]),
        np.concatenate([part.labels for part in parts]),
        np.concatenate([factor * part.weights for part, factor in zip(parts, factors, strict=True)]),
    )


def sample_all_group_types(groups: GroupSampler) -> list[Hyperedges]:
    return [
        groups.sample_stored(),
        groups.sample_subsets(),
        groups.sample_open_triangles(),
        groups.sample_new_pairs(),
        groups.sample_new_groups(),
    ]


def build_forecast_examples(
    sampled_groups: Sequence[Hyperedges],
    features: ForecastFeatures,
    cooccurs: Callable[[Hyperedges], Bools],
    rng: np.random.Generator,
    max_per_outcome: int = _MAX_PER_OUTCOME,
) -> ForecastExamples:
    """Label all `sampled_groups`, then compute features for at most `max_per_outcome` groups of each label.

    Positives are rare, so many more groups are labelled than kept. The weights correct for the subsampling.
    """
    selected_groups, labels, weights = [], [], []
    for sets in sampled_groups:
        outcomes = cooccurs(sets)
        for outcome in (True, False):
            rows = np.flatnonzero(outcomes == outcome)
            sample = np.sort(rng.permutation(rows)[:max_per_outcome])
            selected_groups.append(sets.select_rows(sample))
            labels.append(outcomes[sample])
            weights.append(np.full(len(sample), len(rows) / max(len(sample), 1)))
    sets = Hyperedges.concatenate(selected_groups)
    return ForecastExamples(sets, *features.compute_table(sets), np.concatenate(labels), np.concatenate(weights))
