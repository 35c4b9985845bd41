"""The validation run of a hyperedge model: fit on a training split and evaluate on the held-out data."""

from functools import partial

import numpy as np

from models.core.arrays import Arrays
from models.core.hyperedges import Hyperedges
from models.core.threads import ProgressCallback, scale_progress
from models.learning.baselines import DegreeBaseline
from models.learning.calibration import Calibrator
from models.learning.dataset import Dataset
from models.learning.evaluation_report import MaskingStrategy
from models.learning.evaluator import Assessment, evaluate_hyperedges, summarise_evaluation
from models.learning.holdout import UserTestSet, make_holdout
from models.learning.settings import TrainingSettings
from models.pools.ranking import GapLearner, has_gap_model
from models.pools.recovery import Ranker, RecoveryBaseline, evaluate_recovery
from models.pools.reference_prior import add_reference_prior
from models.pools.sources import PoolSources, sample_patches
from models.registry import get_method

_GAP_LEARNER_EFFORT = 0.5  # relative to the final model
_MIN_DIRECTION_CALIBRATION_COUNT = 10  # held-out irreversible reactions; fewer would flatten the reference prior too


def can_orient(data: Dataset, settings: TrainingSettings) -> bool:
    supports_direction = settings.target == "hyperedges" and (settings.method == "auto" or settings.needs_direction)
    return supports_direction and bool(data.irreversible.any())


def validate_hyperedge_model(
    data: Dataset,
    settings: TrainingSettings,
    progress: ProgressCallback,
    user_test_set: UserTestSet,
    sources: PoolSources | None,
) -> tuple[Arrays, Assessment]:
    """Fit on a training split and evaluate. With pool `sources`, also evaluate recovery from the pool."""
    held_out: dict[MaskingStrategy, Hyperedges] = {}
    if sources is not None and _is_default_split(data, settings, user_test_set):
        seed = settings.seed if settings.split_seed is None else settings.split_seed
        rows = sample_patches(data, np.random.default_rng([seed, 3]))
        held_out["patches"] = data.edges.select_rows(rows)
        data = data.drop_edges(rows)
    holdout = make_holdout(data, settings, user_test_set)
    held_out[holdout.split] = holdout.positives
    training, method = holdout.training, get_method(settings)
    learned = method.fit(training, settings, progress if sources is None else scale_progress(progress, 0, 0.8))
    scorer = method.load(learned, training, settings)
    if sources is None:
        return learned, evaluate_hyperedges(scorer, holdout, can_orient(training, settings))

    gap_learner = GapLearner(training, sources, settings.seed, _GAP_LEARNER_EFFORT) if has_gap_model(settings) else None
    scorer_with_prior = add_reference_prior(
        scorer, gap_learner.fit_validation_prior() if gap_learner else None, training
    )
    assessment = evaluate_hyperedges(scorer_with_prior, holdout, can_orient(training, settings))
    evaluation, calibrators = assessment.evaluation, assessment.calibrators
    if (
        scorer_with_prior is not scorer
        and (holdout.positives.two_sided & ~holdout.positives.reversible).sum() < _MIN_DIRECTION_CALIBRATION_COUNT
    ):
        for task in "direction", "reversibility":
            calibrators.pop(task, None)
    ranker: Ranker = (
        partial(scorer.score_existence, task="pool")
        if gap_learner is None
        else partial(gap_learner.predict_validation_logits, scorer)
    )
    baseline = RecoveryBaseline("counting degrees", DegreeBaseline(training).score_existence)
    if sources.independent.any():
        baseline = RecoveryBaseline("counting references", partial(sources.count_references, training))
    recovery, calibrator = evaluate_recovery(
        ranker, baseline, training, sources.suggestible, held_out, sources.coverage
    )
    recovery.near_copies = int((~sources.independent).sum())
    calibrators["pool"] = Calibrator() if gap_learner and gap_learner.is_calibrated else calibrator
    if evaluation is not None:
        evaluation.recovery = recovery
        evaluation.summary = summarise_evaluation(evaluation, "reactions" if training.is_directed else "hyperedges")
    return learned, assessment


def _is_default_split(data: Dataset, settings: TrainingSettings, user_test_set: UserTestSet) -> bool:
    """Return whether the split is unconstrained. Times or a user-specified test already define realistic gaps."""
    return not data.has_times and user_test_set.hyperedges is None and settings.test_share is None
