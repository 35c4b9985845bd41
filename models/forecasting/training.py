"""Train the forecast on earlier time periods or, for target `pairs`, on masked memberships."""

import numpy as np
import scipy.sparse as sp
from scipy.special import logit
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from models.core.arrays import Arrays, Floats, add_key_prefix
from models.core.errors import UntrainableError
from models.core.threads import ProgressCallback
from models.forecasting.candidate_generation import GroupSampler
from models.forecasting.examples import (
    ForecastExamples,
    build_forecast_examples,
    concatenate_examples,
    sample_all_group_types,
)
from models.forecasting.features import DIMENSIONS, ForecastFeatures, GroupType
from models.forecasting.periods import Period, PeriodCooccurrences, Timeline
from models.forecasting.regression import ForecastRegression, calibrate_regression, fit_ranking_regression
from models.learning.containment import ContainmentIndex
from models.learning.dataset import Dataset
from models.learning.pairs import deduplicate_sets, hold_out_memberships
from models.learning.settings import TrainingSettings
from models.learning.timeline import get_entry_times, has_distinct_times

_DEGREE_SMOOTHING, _SIZE_SMOOTHING = 5, 2  # keeps the leading vectors from each describing one small component


def compute_svd_embeddings(data: Dataset, rng: np.random.Generator) -> Floats:
    """Return the truncated SVD of the incidence matrix, with each entry divided by √(degree * size).

    The shape is [nodes, at most max(DIMENSIONS)].
    """
    sets = deduplicate_sets(data.observed)
    size_scaling = sp.diags_array((sets.sizes + _SIZE_SMOOTHING) ** -0.5)
    degree_scaling = sp.diags_array((sets.compute_degrees(data.node_count) + _DEGREE_SMOOTHING) ** -0.5)
    matrix = (size_scaling @ sets.to_incidence_matrix(data.node_count) @ degree_scaling).astype(np.float32)
    _, singular_values, vectors = randomized_svd(
        matrix, min(max(DIMENSIONS), *matrix.shape), n_iter=7, random_state=int(rng.integers(2**31))
    )
    has_degree = sets.compute_degrees(data.node_count) > 0  # zero-degree nodes' vectors are rounding noise
    return np.ascontiguousarray(vectors.T * singular_values * has_degree[:, None], np.float32)


# The group types that each regression serves, with the weights of their examples. Stored hyperedges and their subsets
# share one: with two, a subset would often score below a hyperedge that has the same history.
_REGRESSION_TYPE_WEIGHTS: tuple[dict[GroupType, float], ...] = (
    {"again": 1, "part_again": 0.1},
    {"closing": 1},
    {"new_pair": 1},
    {"new_group": 1},
)
_SPLIT_COUNT = 4
_PERIOD_DECAY = 0.5  # weight of a period relative to the next later one
_MASKED_MEMBERSHIP_FRACTION = 0.2
_MAX_VOLUME_RATIO = 2  # between the membership counts of the latest period and of an earlier calibration period
_EARLIER_CALIBRATION_WEIGHT = 1 / (_SPLIT_COUNT - 1)  # together, the earlier periods weigh as much as the latest
_MAX_PAIRS_PER_OUTCOME = 15_000


def fit(data: Dataset, settings: TrainingSettings, progress: ProgressCallback) -> Arrays:
    rng, volume = np.random.default_rng(settings.seed), float(len(data.observed.nodes))
    with threadpool_limits(1, "blas"):  # more threads give no speed-up on matrices this narrow
        if settings.target == "pairs":
            learned = add_key_prefix("new_pair", _fit_pairs(data, volume, rng, progress)._asdict())
        else:
            learned = _fit_future(data, settings.horizon, volume, rng, progress)
        return learned | {"volume": np.array([volume]), "vectors": compute_svd_embeddings(data, rng)}


def _build_period_examples(data: Dataset, period: Period, volume: float, rng: np.random.Generator) -> ForecastExamples:
    """Sample groups of every type from the data before `period`, labelled by co-occurrence within it."""
    past = Timeline(data).get_snapshot(period.start)
    features = ForecastFeatures(past, volume, compute_svd_embeddings(past, rng))
    sampled_groups = sample_all_group_types(GroupSampler(past.observed, features.neighbourhood, rng))
    return build_forecast_examples(sampled_groups, features, PeriodCooccurrences(data, period).contains, rng)


def _fit_future(
    data: Dataset, requested_horizon: float | None, volume: float, rng: np.random.Generator, progress: ProgressCallback
) -> Arrays:
    timeline = Timeline(data)
    horizon = timeline.resolve_horizon(requested_horizon)
    latest, periods = timeline.get_latest_period(horizon), timeline.get_training_periods(horizon, _SPLIT_COUNT)
    examples: dict[Period, ForecastExamples] = {}
    for period in dict.fromkeys([latest, *periods]):
        progress(len(examples) / (len(periods) + 2))
        examples[period] = _build_period_examples(data, period, volume, rng)
    if not len(examples[latest].labels):
        raise UntrainableError(
            "The data has only one node before its latest period, so there are no training examples."
        )
    first_half = PeriodCooccurrences(data, Period(latest.start, latest.start + latest.length / 2))
    # One period alone can be atypical. Earlier ones give rates for the same horizon only if their volume is similar.
    calibration_periods = [
        period
        for period in periods
        if period.end < latest.end
        and abs(np.log((1 + timeline.count_memberships(period)) / (1 + timeline.count_memberships(latest))))
        < np.log(_MAX_VOLUME_RATIO)
    ]
    learned: Arrays = {}
    for type_weights in _REGRESSION_TYPE_WEIGHTS:
        selected = {period: _select_examples(examples[period], type_weights) for period in examples}
        period_examples = [selected[period] for period in periods if len(selected[period].labels)]
        group_type, latest_examples = next(iter(type_weights)), selected[latest]
        if not len(latest_examples.labels):  # no group of this type existed yet: fall back to all groups
            latest_examples = examples[latest]
        model = calibrate_regression(
            fit_ranking_regression(group_type, period_examples or [latest_examples], _PERIOD_DECAY),
            concatenate_examples(
                [latest_examples, *(selected[period] for period in calibration_periods)],
                [1, *[_EARLIER_CALIBRATION_WEIGHT] * len(calibration_periods)],
            ),
        )
        log_odds_shift = _estimate_growth_exponent(latest_examples, first_half) * np.log(
            max(horizon / latest.length, 1)
        )
        for group_type in type_weights:
            learned |= add_key_prefix(group_type, model._replace(shift=model.shift + log_odds_shift)._asdict())
    return learned


def _select_examples(examples: ForecastExamples, type_weights: dict[GroupType, float]) -> ForecastExamples:
    return concatenate_examples([*map(examples.select_group_type, type_weights)], [*type_weights.values()])


def _estimate_growth_exponent(examples: ForecastExamples, first_half: PeriodCooccurrences) -> float:
    """Estimate k in odds ∝ (period length)^k from the first half of the period and the whole period."""
    first_half_labels = examples.labels.copy()
    first_half_labels[first_half_labels] = first_half.contains(examples.sets.select_rows(first_half_labels))
    half_log_odds, whole_log_odds = (
        logit((examples.weights @ labels + 0.5) / (examples.weights.sum() + 1))
        for labels in (first_half_labels, examples.labels)
    )
    return float(np.clip((whole_log_odds - half_log_odds) / np.log(2), 0, 1))


def _fit_pairs(
    data: Dataset, volume: float, rng: np.random.Generator, progress: ProgressCallback
) -> ForecastRegression:
    """Fit the `new_pair` regression.

    Dated data is truncated at successively earlier times. Undated data masks a new random fraction of its memberships
    in each split.
    """
    dated, unmasked, splits = has_distinct_times(get_entry_times(data)), data, []
    for split_index in range(_SPLIT_COUNT):
        progress(split_index / (_SPLIT_COUNT + 1))
        past = hold_out_memberships(unmasked, _MASKED_MEMBERSHIP_FRACTION, rng)
        if not len(past.observed):
            break
        features = ForecastFeatures(past, volume, compute_svd_embeddings(past, rng))
        containment = ContainmentIndex(deduplicate_sets(unmasked.observed), data.node_count)
        sampled_groups = GroupSampler(past.observed, features.neighbourhood, rng, scale=2).sample_new_pairs()
        if len(sampled_groups):
            splits.append(
                build_forecast_examples([sampled_groups], features, containment.contains, rng, _MAX_PAIRS_PER_OUTCOME)
            )
        if dated:
            unmasked = past
    if not splits:
        raise UntrainableError(
            "After masking 20% of the memberships, all remaining node pairs share a hyperedge, so there is no new "
            'pair to learn from. Add data, or use target "hyperedges".'
        )
    return calibrate_regression(fit_ranking_regression("new_pair", splits, _PERIOD_DECAY if dated else 1), splits[0])
