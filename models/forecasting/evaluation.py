"""Evaluation of the targets `pairs` and `future`: partner rankings, and predictions for the period after a cut-off."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from models.core.arrays import Arrays, Bools, Floats, compute_offsets
from models.core.hyperedges import Hyperedges
from models.core.threads import ProgressCallback, scale_progress
from models.forecasting.candidate_generation import CooccurrenceGenerator, GroupSampler
from models.forecasting.examples import ForecastExamples, build_forecast_examples
from models.forecasting.features import COLUMNS, GroupType
from models.forecasting.periods import Period, PeriodCooccurrences, Timeline
from models.forecasting.regression import FORECAST_BASELINES
from models.forecasting.scorer import ForecastScorer
from models.learning import metrics
from models.learning.calibration import Calibrator, compute_reliability, fit_prevalence_calibrator
from models.learning.dataset import Dataset
from models.learning.evaluation_report import (
    Calibration,
    Classification,
    Evaluation,
    ForecastQuestion,
    ForecastReport,
    MetricEstimate,
    PartnerReport,
    Roc,
)
from models.learning.evaluator import Assessment, evaluate_pairs
from models.learning.pairs import LinkSampler, drop_oversized_edges, split_pairs
from models.learning.scorer import Scorer
from models.learning.settings import TrainingSettings
from models.learning.time_units import format_period
from models.learning.timeline import get_entry_times, has_distinct_times
from models.registry import get_method

_MASKED_MEMBERSHIP_FRACTION = 0.3
_QUERY_NODE_COUNT = 500
_CANDIDATES_PER_NODE = 500
_TOP_K = 10
_CALIBRATION_TOP_K = 50
_Z_95 = 1.96


class PartnerEvaluation(NamedTuple):
    report: PartnerReport
    summary: str
    calibrator: Calibrator
    calibration: Calibration  # of `calibrator`, out of fold


def validate_pair_model(
    data: Dataset, settings: TrainingSettings, progress: ProgressCallback
) -> tuple[Arrays, Assessment]:
    """Fit with some memberships masked, and evaluate on the links that those memberships create."""
    method, rng = get_method(settings), settings.create_split_rng()
    split = split_pairs(data, settings.test_share or _MASKED_MEMBERSHIP_FRACTION, rng, cut_off=settings.cut_off)
    learned = method.fit(split.training, settings, scale_progress(progress, 0, 0.8))
    scorer = method.load(learned, split.training, settings)
    assessment = evaluate_pairs(scorer, split, has_distinct_times(get_entry_times(data)))
    evaluation = assessment.evaluation
    links = LinkSampler(drop_oversized_edges(data).observed, data.node_count)
    partners = evaluate_partners(scorer, split.training, lambda pairs: links.contains(pairs.nodes.reshape(-1, 2)), rng)
    if evaluation is not None and partners is not None:
        evaluation.partners = partners.report
        evaluation.summary = f"{partners.summary} {evaluation.summary}"
        evaluation.calibration = partners.calibration
        assessment.calibrators["partners"] = partners.calibrator
    return learned, assessment


def evaluate_partners(
    scorer: Scorer, training: Dataset, cooccurs: Callable[[Hyperedges], Bools], rng: np.random.Generator
) -> PartnerEvaluation | None:
    """Evaluate partner rankings for random query nodes, chosen regardless of whether they gain a partner.

    Return None if no query node has candidates.
    """
    proposer, present = (
        CooccurrenceGenerator(training, new_pairs_only=True),
        training.observed.compute_degrees(training.node_count) > 0,
    )
    query_nodes = rng.permutation(np.flatnonzero(present))[:_QUERY_NODE_COUNT].tolist()
    candidates_by_node = {
        node: pairs
        for node in query_nodes
        if len(pairs := proposer.generate_completions(np.array([node]), present, _CANDIDATES_PER_NODE)[1])
    }
    if not candidates_by_node:
        return None
    pairs, sizes = (
        Hyperedges.concatenate([*candidates_by_node.values()]),
        np.array([*map(len, candidates_by_node.values())]),
    )
    query_indices = np.repeat(np.arange(len(candidates_by_node)), sizes)
    logits, labels = scorer.score_existence(pairs), cooccurs(pairs)
    order = np.lexsort((-logits, query_indices))
    ranks = np.arange(len(pairs)) - compute_offsets(sizes)[query_indices]  # within each query's segment of `order`
    model_precisions = np.bincount(query_indices, labels[order] & (ranks < _TOP_K)) / _TOP_K
    baseline_precisions = (
        np.array([cooccurs(proposer.generate_popular_pairs(node, _TOP_K)).sum() for node in candidates_by_node])
        / _TOP_K
    )
    value, margin = _compute_mean_and_margin(model_precisions)
    measure = MetricEstimate(
        value=value,
        interval=(max(value - margin, 0), min(value + margin, 1)),
        baseline=float(baseline_precisions.mean()),
    )
    gain, gain_margin = _compute_mean_and_margin(model_precisions - baseline_precisions)
    summary = (
        f"Of the ten new partners proposed for a node, {value:.1%} came true (precision at 10); "
        f"of the ten most popular nodes, {measure.baseline:.1%}."
    )
    if gain <= gain_margin:
        summary += " So these lists are not clearly better than popularity."
    top_rows = order[ranks < _CALIBRATION_TOP_K]
    logits, labels, folds = logits[top_rows], labels[top_rows], query_indices[top_rows] % 2
    probabilities = np.empty(len(logits))
    for is_held_out in folds == 0, folds == 1:
        calibrator = fit_prevalence_calibrator(logits[~is_held_out], labels[~is_held_out])
        probabilities[is_held_out] = calibrator(logits[is_held_out])
    return PartnerEvaluation(
        PartnerReport(nodes=len(candidates_by_node), precision_at_10=measure),
        summary,
        fit_prevalence_calibrator(logits, labels),
        compute_reliability(probabilities, labels, np.ones(len(labels))),
    )


def _compute_mean_and_margin(values: Floats) -> tuple[float, float]:
    return float(values.mean()), float(_Z_95 * values.std() / np.sqrt(len(values)))


_DESCRIPTIONS: dict[GroupType, tuple[str, str]] = {
    "again": ("Will a group that has met meet again?", "groups that had met"),
    "closing": ("Will three nodes that have met only in pairs meet all at once?", "open triangles"),
    "new_pair": ("Will two nodes meet for the first time?", "pairs that had not met"),
    "new_group": ("Will a larger group meet, although two of its nodes never have?", "other new groups"),
}
_MAX_PER_OUTCOME = 20_000
_MIN_RELIABLE_COUNT = 10
_MIN_TESTED_FRACTION = 0.99  # of the horizon
_MAX_COUNT_RATIO = 1.25  # between the expected and the observed number of co-occurrences
_MAX_CALIBRATION_ERROR = 0.05


class _GroupTypeResult(NamedTuple):
    report: ForecastQuestion
    examples: ForecastExamples
    logits: Floats
    baseline_scores: Floats


def validate_forecast(
    data: Dataset, settings: TrainingSettings, progress: ProgressCallback
) -> tuple[Arrays, Assessment]:
    """Fit on the data before the test period and evaluate on that period.

    The evaluation is None if the data has only two distinct times, or if no group type has both outcomes.
    """
    timeline, rng = Timeline(data), settings.create_split_rng()
    horizon = timeline.resolve_horizon(settings.horizon)
    if len(timeline.unique_times) < 3:
        return {}, Assessment(None, {})
    if settings.cut_off is None:
        period = Period(
            max(timeline.get_latest_period(horizon).start, float(timeline.unique_times[1])), timeline.span.end
        )
    else:
        period = Period(settings.cut_off, min(settings.cut_off + horizon, timeline.span.end))
    past = timeline.get_snapshot(period.start)
    period_settings = settings.model_copy(update={"horizon": period.length})
    learned = get_method(settings).fit(past, period_settings, scale_progress(progress, 0, 0.7))
    scorer, outcome = ForecastScorer(learned, past, is_pair_model=False), PeriodCooccurrences(data, period)
    groups = GroupSampler(past.observed, scorer.features.neighbourhood, rng)
    sampled_groups = (
        groups.sample_stored(),
        groups.sample_open_triangles(),
        groups.sample_new_pairs(),
        groups.sample_new_groups(),
    )
    results: dict[GroupType, _GroupTypeResult] = {}
    for group_type, sets in zip(_DESCRIPTIONS, sampled_groups, strict=True):
        examples = build_forecast_examples(
            [sets], scorer.features, outcome.contains, rng, _MAX_PER_OUTCOME
        ).select_group_type(group_type)
        if examples.has_both_outcomes:
            results[group_type] = _evaluate_group_type(group_type, scorer, examples)
    if not results:
        return learned, Assessment(None, {})
    evaluation = _build_evaluation(min(results.values(), key=lambda result: _has_few_examples(result.report)))
    reports: dict[str, ForecastQuestion] = {group_type: result.report for group_type, result in results.items()}
    evaluation.forecast = ForecastReport(cut_off=period.start, horizon=period.length, questions=reports)
    sentences = [
        f"A model of the earlier data predicted the period {format_period(*period, data.time_unit)}.",
        *(_describe_result(result.report, _DESCRIPTIONS[group_type][1]) for group_type, result in results.items()),
    ]
    if partners := evaluate_partners(scorer, past, outcome.contains, rng):
        evaluation.partners = partners.report
        sentences.append(partners.summary)
    if period.length < _MIN_TESTED_FRACTION * horizon:
        sentences.append(
            f"That period is only {period.length / horizon:.0%} of the horizon, so the probabilities for the whole "
            "horizon are extrapolated. A shorter `horizon` gives probabilities that can be checked."
        )
    elif not is_forecast_calibrated(evaluation, horizon):
        sentences.append("The test did not confirm its probabilities, so use the scores only as a ranking.")
    evaluation.summary = " ".join(sentences)
    return learned, Assessment(evaluation, {})


def is_forecast_calibrated(evaluation: Evaluation | None, horizon: float) -> bool:
    """Return whether `evaluation` confirmed the probabilities of every group type over a whole `horizon`.

    A type's expected count must be within `_MAX_COUNT_RATIO` of the observed one, or within its Poisson noise.
    """
    if evaluation is None or evaluation.forecast is None:
        return False
    reports = evaluation.forecast.questions.values()
    return (
        evaluation.forecast.horizon >= _MIN_TESTED_FRACTION * horizon
        and evaluation.calibration.error <= _MAX_CALIBRATION_ERROR
        and not all(map(_has_few_examples, reports))
        and all(
            1 / _MAX_COUNT_RATIO <= report.promised / max(report.happened, 1) <= _MAX_COUNT_RATIO
            or abs(report.promised - report.happened) <= _Z_95 * np.sqrt(report.happened)
            for report in reports
        )
    )


def is_pair_model_calibrated(evaluation: Evaluation | None) -> bool:
    """Return whether `evaluation` fitted the probabilities of new pairs, and confirmed them out of fold."""
    return (
        evaluation is not None
        and evaluation.partners is not None
        and evaluation.calibration.error <= _MAX_CALIBRATION_ERROR
    )


def compute_lift(scores: Floats, examples: ForecastExamples) -> float:
    """Return the weighted average precision of `scores` divided by the positive rate."""
    _, ranks = np.unique(-scores, return_inverse=True)
    positive_weights, total_weights = (
        np.bincount(ranks, examples.weights * examples.labels),
        np.bincount(ranks, examples.weights),
    )
    return float(
        positive_weights
        @ (np.cumsum(positive_weights) / np.cumsum(total_weights))
        * total_weights.sum()
        / positive_weights.sum() ** 2
    )


def _evaluate_group_type(group_type: GroupType, scorer: ForecastScorer, examples: ForecastExamples) -> _GroupTypeResult:
    """Evaluate one group type. The baseline is selected on the test data, which favours the baselines."""
    logits, labels = scorer.score_existence(examples.sets), examples.labels
    baseline_scores = {
        name: examples.values[:, COLUMNS.index(column)] for name, column in FORECAST_BASELINES[group_type].items()
    }
    best_baseline = max(baseline_scores, key=lambda name: examples.compute_auc(baseline_scores[name]))
    report = ForecastQuestion(
        question=_DESCRIPTIONS[group_type][0],
        candidates=round(examples.weights.sum()),
        happened=round(examples.weights[labels].sum()),
        promised=float(examples.weights @ expit(logits)),
        rule=best_baseline,
        auc=metrics.estimate_auc(
            logits[labels],
            logits[~labels],
            (baseline_scores[best_baseline][labels], baseline_scores[best_baseline][~labels]),
        ),
        lift=compute_lift(logits, examples),
        rule_lift=max(compute_lift(scores, examples) for scores in baseline_scores.values()),
    )
    return _GroupTypeResult(report, examples, logits, baseline_scores[best_baseline])


def _build_evaluation(primary_result: _GroupTypeResult) -> Evaluation:
    """Build the metrics common to all evaluations from the result for one group type."""
    report, (*_, labels, weights), logits, baseline_scores = primary_result
    probabilities = expit(logits)
    true_positives, predicted_positives = (
        float(weights @ (labels & (probabilities >= 0.5))),
        float(weights @ (probabilities >= 0.5)),
    )
    return Evaluation(
        summary="",
        question=report.question,
        baseline=report.rule,
        better_than_counting=_is_significantly_better(report),
        split="latest",
        held_out=report.happened,
        auc=report.auc,
        auc_by_fake={},
        recall_at_k=metrics.estimate_recall_at_k(
            logits[labels], logits[~labels], (baseline_scores[labels], baseline_scores[~labels])
        ),
        roc=Roc(
            model=metrics.compute_roc_curve(logits[labels], logits[~labels]),
            baseline=metrics.compute_roc_curve(baseline_scores[labels], baseline_scores[~labels]),
        ),
        calibration=compute_reliability(probabilities, labels, weights),
        classification=Classification(
            precision=true_positives / predicted_positives if predicted_positives else 0,
            recall=true_positives / float(weights[labels].sum()),
            f1=2 * true_positives / (predicted_positives + float(weights[labels].sum())),
        ),
    )


def _describe_result(report: ForecastQuestion, plural_noun: str) -> str:
    caveat = "" if _is_significantly_better(report) else ", so the model is not clearly better"
    return (
        f"{report.question} Of {report.candidates:,} {plural_noun}, {report.happened:,} did, where the model expected "
        f"{report.promised:,.0f}. Its AUC is {report.auc.value:.2f}, against {report.auc.baseline:.2f} for "
        f"{report.rule}{caveat}.{' With so few cases, that is rough.' * _has_few_examples(report)}"
    )


def _is_significantly_better(report: ForecastQuestion) -> bool:
    return report.auc.interval[0] > max(report.auc.baseline or 0, 0.5)


def _has_few_examples(report: ForecastQuestion) -> bool:
    return min(report.happened, report.candidates - report.happened) < _MIN_RELIABLE_COUNT
