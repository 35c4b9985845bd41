"""Evaluate and calibrate a fitted method on held-out data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from models.core.arrays import Floats, Ints
from models.core.hyperedges import Hyperedges
from models.learning import metrics
from models.learning.baselines import CommonNeighbourBaseline, CosineBaseline, DegreeBaseline, PairWeightBaseline
from models.learning.calibration import (
    Calibrator,
    compute_reliability,
    cross_calibrate_logits,
    fit_calibrator,
    fit_prevalence_calibrator,
)
from models.learning.dataset import Dataset
from models.learning.evaluation_report import DirectionReport, Evaluation, MetricEstimate, Roc, describe_recovery
from models.learning.evaluation_split import EvaluationSplit, get_kind_index
from models.learning.holdout import USER_NEGATIVE_KIND, Holdout, HoldoutNegatives
from models.learning.negative_sampling import BALANCED_STRATEGIES, NEGATIVE_STRATEGIES
from models.learning.pairs import PairSplit
from models.learning.partitions import find_sides
from models.learning.scorer import Scorer
from models.learning.scorer_calibration import calibrate_existence, fit_existence_calibrators

_MIN_RELIABLE_COUNT = 30
_BALANCED_QUESTION = "Is it a real reaction, or a negative that also balances?"
_USER_NEGATIVES_QUESTION = "Is it a real hyperedge, or like your own negatives?"
_PAIRS_QUESTION = "Will these two share a hyperedge, or stay apart?"
_NEGATIVE_DESCRIPTIONS = {
    _BALANCED_QUESTION: "a negative that also balances",
    _USER_NEGATIVES_QUESTION: "one of your negatives",
    _PAIRS_QUESTION: "a pair that stays apart",
}


def get_question_text(kinds: Sequence[str]) -> str:
    """Return the `Evaluation.question` text for a test against negatives of `kinds`."""
    questions = dict.fromkeys(BALANCED_STRATEGIES, _BALANCED_QUESTION) | {
        USER_NEGATIVE_KIND: _USER_NEGATIVES_QUESTION,
        "apart": _PAIRS_QUESTION,
    }
    return questions.get(kinds[0], "Is it a real hyperedge, or a real one with members replaced?")


def summarise_evaluation(evaluation: Evaluation, plural_noun: str) -> str:
    """Return the summary text. If the model has a pool, it starts with recovery, which is the user's main task."""
    sentences = []
    if recovery := evaluation.recovery:
        sentences.append(describe_recovery(recovery, plural_noun))
    if not evaluation.better_than_counting:
        advice = "don't rely on its scores" + (" of your own candidates" if recovery else "")
        sentences.append(f"Against negatives, this model is not clearly better than {evaluation.baseline}: {advice}.")
    sentences += _describe_auc(evaluation, plural_noun)
    if direction := evaluation.direction:
        accuracy = direction.accuracy
        sentences.append(f"It orients {accuracy.value:.0%} of reactions correctly (baseline: {accuracy.baseline:.0%}).")
    if evaluation.held_out < _MIN_RELIABLE_COUNT:
        sentences.append("So few were held out that these figures are rough.")
    return " ".join(sentences)


def _describe_auc(evaluation: Evaluation, plural_noun: str) -> list[str]:
    auc = evaluation.auc
    low, high = map(_format_percent, auc.interval)
    interval = "" if low == high else f" ({low} to {high})"
    split_template = {"latest": "the latest {:,}", "random": "{:,} held-out", "given": "your {:,} test"}[
        evaluation.split
    ]
    negative = _NEGATIVE_DESCRIPTIONS.get(evaluation.question, "a negative")
    sentences = [
        f"On {split_template.format(evaluation.held_out)} {plural_noun}, the model ranks a real one above {negative} "
        f"{_format_percent(auc.value)} of the time{interval}; {evaluation.baseline} does so {auc.baseline:.1%} of the "
        f"time."
    ]
    random_negative_aucs = [
        measure.value for kind, measure in evaluation.auc_by_fake.items() if kind in NEGATIVE_STRATEGIES
    ]
    if random_negative_aucs and evaluation.question == _BALANCED_QUESTION:
        sentences.append(
            f"Against random negatives, which seldom balance, it does so "
            f"{_format_percent(sum(random_negative_aucs) / len(random_negative_aucs))} of the time."
        )
    return sentences


def _format_percent(fraction: float) -> str:
    return "over 99.9%" if fraction >= 0.9995 else f"{fraction:.1%}"


_MAX_UNDIRECTED_SETS = 150  # each requires scoring about 50 candidates
_MIN_BALANCED = 15  # held-out reactions with a balanced negative needed to make those the primary test


@dataclass(frozen=True)
class Assessment:
    evaluation: Evaluation | None  # None if no negative can be sampled: all sets near the held-out ones are stored
    calibrators: dict[str, Calibrator]
    split: EvaluationSplit | None = None


class _HoldoutScores(NamedTuple):
    """One scorer's scores for the positives, and for the negatives of each kind."""

    positives: Floats
    negatives: dict[str, Floats]

    def select_scores(self, kinds: Sequence[str], rows: Ints) -> tuple[Floats, Floats]:
        return self.positives[rows], np.concatenate([self.negatives[kind] for kind in kinds])


def evaluate_hyperedges(scorer: Scorer, holdout: Holdout, directed: bool | None = None) -> Assessment:
    """Evaluate `scorer` on `holdout` against the baselines, and fit its calibrators.

    If `directed` is None, it is true when `scorer` overrides `score_orientation` and the data has irreversible
    reactions.
    """
    training, held_out = holdout.training, holdout.positives
    if directed is None:
        directed = type(scorer).score_orientation is not Scorer.score_orientation and bool(training.irreversible.any())
    degree_baseline = DegreeBaseline(training)
    baseline_scorers = {"counting degrees": degree_baseline, "counting pairs": PairWeightBaseline(training)}
    assessment = _evaluate_existence(scorer, baseline_scorers, holdout, directed)
    if (evaluation := assessment.evaluation) is not None:
        if directed and (held_out.two_sided & ~held_out.reversible).any():
            evaluation.direction = _evaluate_direction(
                scorer, degree_baseline, training, held_out.select_rows(held_out.two_sided), assessment.calibrators
            )
        evaluation.summary = summarise_evaluation(evaluation, "reactions" if training.is_directed else "hyperedges")
    return assessment


def evaluate_pairs(scorer: Scorer, split: PairSplit, dated: bool = False) -> Assessment:
    """Evaluate `scorer` on `split` against the degree and common neighbour baselines, and fit its calibrator."""
    negatives = {"apart": HoldoutNegatives(split.negatives, None)} if len(split.negatives) else {}
    holdout = Holdout(split.training, split.positives, negatives, "latest" if dated else "random")
    baseline_scorers = {
        "counting degrees": DegreeBaseline(split.training),
        "counting common neighbours": CommonNeighbourBaseline(split.training),
    }
    assessment = _evaluate_existence(scorer, baseline_scorers, holdout, directed=False)
    if assessment.evaluation is not None:
        assessment.evaluation.summary = summarise_evaluation(assessment.evaluation, "links")
    return assessment


def _evaluate_existence(
    scorer: Scorer, baseline_scorers: Mapping[str, Scorer], holdout: Holdout, directed: bool
) -> Assessment:
    if not holdout.negatives:
        return Assessment(None, {})
    if holdout.training.nodes.unit_features.nnz:
        baseline_scorers = {**baseline_scorers, "tf-idf cosine": CosineBaseline(holdout.training)}
    model_scores = _score_holdout(scorer, holdout, directed)
    baseline_scores = {name: _score_holdout(baseline, holdout, directed) for name, baseline in baseline_scorers.items()}

    def compare_auc(kinds: Sequence[str]) -> tuple[MetricEstimate, dict[str, tuple[Floats, Floats]]]:
        """Return the AUC with that of the best baseline, and each baseline's scores, negated if its AUC
        is below 0.5.
        """
        rows = _find_source_rows(holdout, kinds)
        oriented_scores = {
            name: _negate_if_below_random(*scores.select_scores(kinds, rows))
            for name, scores in baseline_scores.items()
        }
        best_scores = max(oriented_scores.values(), key=lambda scores: metrics.compute_placements(*scores).mean())
        return metrics.estimate_auc(*model_scores.select_scores(kinds, rows), best_scores), oriented_scores

    kinds = _select_primary_kinds(holdout)
    rows = _find_source_rows(holdout, kinds)
    primary_auc, oriented_scores = compare_auc(kinds)
    baseline_aucs = {
        name: float(metrics.compute_placements(*scores).mean()) for name, scores in oriented_scores.items()
    }
    best_baseline = max(baseline_aucs, key=baseline_aucs.__getitem__)
    positives, negatives = model_scores.select_scores(kinds, rows)
    logits = np.concatenate([positives, negatives])
    labels = np.arange(len(logits)) < len(positives)
    sources = [
        np.arange(len(edges)) if source_rows is None else source_rows
        for edges, source_rows in map(holdout.negatives.__getitem__, kinds)
    ]
    probabilities = cross_calibrate_logits(logits, labels, np.concatenate([rows, *sources]))
    evaluation = Evaluation(
        summary="",
        question=get_question_text(kinds),
        better_than_counting=primary_auc.interval[0] > baseline_aucs[best_baseline],
        baseline=best_baseline,
        baselines=baseline_aucs,
        split=holdout.split,
        split_id=holdout.compute_fingerprint(),
        held_out=len(holdout.positives),
        auc=primary_auc,
        average_precision=metrics.estimate_proportion(
            metrics.compute_average_precision(positives, negatives),
            len(positives),
            max(metrics.compute_average_precision(*scores) for scores in oriented_scores.values()),
        ),
        auc_by_fake={kind: compare_auc([kind])[0] for kind in holdout.negatives},
        recall_at_k=_evaluate_recall_at_k(model_scores, baseline_scores.values()),
        roc=Roc(
            model=metrics.compute_roc_curve(positives, negatives),
            baseline=metrics.compute_roc_curve(*oriented_scores[best_baseline]),
        ),
        calibration=compute_reliability(probabilities, labels),
        classification=metrics.compute_classification_metrics(probabilities >= 0.5, labels),
    )
    primary_edges = [holdout.positives.select_rows(rows), *(holdout.negatives[kind].edges for kind in kinds)]
    calibrators = fit_existence_calibrators(
        logits, labels, scorer.find_structured(Hyperedges.concatenate(primary_edges))
    )
    return Assessment(evaluation, calibrators, _record_split(scorer, holdout, model_scores, calibrators))


def _record_split(
    scorer: Scorer, holdout: Holdout, scores: _HoldoutScores, calibrators: dict[str, Calibrator]
) -> EvaluationSplit:
    parts = {"positive": HoldoutNegatives(holdout.positives, None), **holdout.negatives}
    counts = [len(edges) for edges, _ in parts.values()]
    primary_kinds = _select_primary_kinds(holdout)
    is_primary = np.repeat([kind in primary_kinds for kind in parts], counts)
    is_primary[_find_source_rows(holdout, primary_kinds)] = True
    logits = np.concatenate([scores.positives, *scores.negatives.values()], dtype=np.float64)
    test = Hyperedges.concatenate([edges for edges, _ in parts.values()])
    return EvaluationSplit(
        training=holdout.training.observed,
        test=test,
        kinds=np.repeat([get_kind_index(kind) for kind in parts], counts).astype(np.int8),
        source_rows=np.concatenate(
            [np.full(len(edges), -1) if rows is None else rows for edges, rows in parts.values()]
        ),
        is_primary=is_primary,
        logits=logits,
        scores=calibrate_existence(calibrators, logits, scorer.find_structured(test)),
    )


def _score_holdout(scorer: Scorer, holdout: Holdout, directed: bool) -> _HoldoutScores:
    def score_edges(edges: Hyperedges) -> Floats:
        return scorer.score_existence(
            replace(edges, reversible=np.zeros(len(edges), bool)) if directed else edges.to_undirected()
        )

    return _HoldoutScores(
        score_edges(holdout.positives),
        {kind: score_edges(negatives.edges) for kind, negatives in holdout.negatives.items()},
    )


def _select_primary_kinds(holdout: Holdout) -> list[str]:
    """Return the kinds of negative for the primary metrics.

    Balanced negatives are preferred if there are enough, since formulas make most others trivial to reject.
    """
    balanced: list[str] = [kind for kind in holdout.negatives if kind in BALANCED_STRATEGIES]
    if balanced and len(_find_source_rows(holdout, balanced)) >= _MIN_BALANCED:
        return balanced
    return [kind for kind in holdout.negatives if kind not in balanced] or balanced


def _find_source_rows(holdout: Holdout, kinds: Sequence[str]) -> Ints:
    """Return the rows of the positives that have a negative of `kinds`.

    Compared with other positives, a negative could be identified by its shape alone.
    """
    source_rows = (holdout.negatives[kind].source_rows for kind in kinds)
    return np.unique(
        np.concatenate([np.arange(len(holdout.positives)) if rows is None else rows for rows in source_rows])
    )


def _negate_if_below_random(positives: Floats, negatives: Floats) -> tuple[Floats, Floats]:
    """Negate both score arrays if the baseline's AUC is below 0.5."""
    return (
        (positives, negatives)
        if metrics.compute_placements(positives, negatives).mean() >= 0.5
        else (-positives, -negatives)
    )


def _evaluate_recall_at_k(model_scores: _HoldoutScores, baseline_scores: Iterable[_HoldoutScores]) -> MetricEstimate:
    """Return recall at k against the first kind of negative, with that of the best baseline."""
    model, *baselines = (
        (scores.positives, next(iter(scores.negatives.values()))) for scores in (model_scores, *baseline_scores)
    )
    measures = (metrics.estimate_recall_at_k(*model, _negate_if_below_random(*baseline)) for baseline in baselines)
    return max(measures, key=lambda measure: measure.baseline or 0)


def _evaluate_direction(
    scorer: Scorer,
    degree_baseline: Scorer,
    training: Dataset,
    reactions: Hyperedges,
    calibrators: dict[str, Calibrator],
) -> DirectionReport:
    irreversible = reactions.select_rows(~reactions.reversible)
    model_scores, count = scorer.score_orientation(irreversible), len(irreversible)
    accuracies = [
        float(np.sign(logits).mean() + 1) / 2
        for logits in (model_scores, degree_baseline.score_orientation(irreversible))
    ]
    logits, labels = np.concatenate([model_scores, -model_scores]), np.arange(2 * count) < count
    calibrators["direction"] = fit_calibrator(logits, labels, fit_intercept=False)
    report = DirectionReport(
        held_out=count,
        accuracy=metrics.estimate_proportion(accuracies[0], count, accuracies[1]),
        calibration=compute_reliability(
            cross_calibrate_logits(logits, labels, np.tile(np.arange(count), 2), fit_intercept=False), labels
        ),
    )
    is_reversible = reactions.reversible
    if is_reversible.any() and (reversibility := scorer.score_reversibility(reactions)) is not None:
        report.reversibility_auc = metrics.estimate_auc(reversibility[is_reversible], reversibility[~is_reversible])
        calibrators["reversibility"] = fit_prevalence_calibrator(reversibility, is_reversible)
    without_repeated_nodes = irreversible.select_rows(
        np.flatnonzero(irreversible.sizes == irreversible.to_undirected().sizes)[:_MAX_UNDIRECTED_SETS]
    )
    if len(without_repeated_nodes):
        predicted, logits = find_sides(scorer, training, without_repeated_nodes.to_undirected())
        is_correct = predicted.compute_side_keys()[0] == without_repeated_nodes.compute_side_keys()[0]
        report.sides_accuracy = metrics.estimate_proportion(float(is_correct.mean()), len(is_correct))
        calibrators["sides"] = fit_prevalence_calibrator(logits, is_correct)
    return report
