"""The training pipeline: hold out, fit, evaluate and calibrate, then refit on all data."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from models.core.arrays import Arrays
from models.core.errors import UntrainableError
from models.core.hypergraph import Hypergraph
from models.core.threads import ProgressCallback, scale_progress
from models.forecasting.evaluation import validate_forecast, validate_pair_model
from models.forecasting.periods import check_target
from models.learning.dataset import Dataset
from models.learning.evaluator import Assessment
from models.learning.holdout import NO_USER_TEST_SET, UserTestSet, check_holdout
from models.learning.pairs import drop_oversized_edges
from models.learning.settings import TrainingSettings
from models.model import Model
from models.pools.catalogue import Catalogue, Domain
from models.pools.matching import MatchedPool, PoolReport, build_dataset, match_pool
from models.pools.ranking import GapLearner, has_gap_model
from models.pools.references import Reference, ReferenceReport, tabulate_references
from models.pools.sources import PoolSources
from models.pools.union import build_union_pool
from models.registry import get_method
from models.validation import can_orient, validate_hyperedge_model

MIN_HYPEREDGES = 10
_MIN_IRREVERSIBLE = 3


class _TrainingInputs(NamedTuple):
    data: Dataset
    pool: MatchedPool | None
    domain: Domain | None  # set if the pool is the catalogue


def check_trainable(
    hypergraph: Hypergraph,
    settings: TrainingSettings,
    pool: Hypergraph | Catalogue | None = None,
    references: Iterable[Reference] = (),
    user_test_set: UserTestSet = NO_USER_TEST_SET,
) -> PoolReport | None:
    """Raise `UntrainableError` for every problem detectable without training. Return the pool's report, if any.

    `references` are read only to build a pool.
    """
    matched_pool = _prepare_inputs(hypergraph, settings, pool, references, user_test_set).pool
    return matched_pool.report if matched_pool else None


def train_model(
    hypergraph: Hypergraph,
    settings: TrainingSettings,
    pool: Hypergraph | Catalogue | None = None,
    progress: ProgressCallback = lambda share: None,
    references: Iterable[Reference] = (),
    user_test_set: UserTestSet = NO_USER_TEST_SET,
) -> Model:
    """Train a model of `hypergraph`.

    `references` are iterated once, and a second time if their union is the pool. If one `Catalogue` is both `pool`
    and `references`, its cached gap model ranks the pool alone, so no setting changes the ranking.
    """
    data, matched_pool, domain = _prepare_inputs(hypergraph, settings, pool, references, user_test_set)
    catalogue_pool = pool.load_pool(domain) if isinstance(pool, Catalogue) and domain else None
    sources, gap_weights = None, None
    if matched_pool is not None and settings.target == "hyperedges":
        if isinstance(pool, Catalogue) and domain and references is pool and has_gap_model(settings):
            sources = pool.load_pool(domain).build_sources(hypergraph, data, matched_pool)
            data, gap_weights = replace(data, learns_pool_ranking=False), pool.load_weights(domain)
        else:
            used_references = references if has_gap_model(settings) or pool is None else ()
            table = tabulate_references(used_references, data, matched_pool.translations)
            sources = PoolSources.from_pool(hypergraph, data, matched_pool, table, is_union=pool is None)
    ranks_gaps = sources is not None and has_gap_model(settings)

    if gap_weights is not None and settings.suggest_only and not settings.evaluate:
        model = Model(settings, {}, can_orient(data, settings), {})
    else:
        fit_progress = scale_progress(progress, 0, 0.9) if ranks_gaps else progress
        model = _fit_method(data, settings, fit_progress, user_test_set, sources)
    if matched_pool is None:
        return model
    model = replace(model, pool=matched_pool.candidates, pool_report=matched_pool.report)
    if sources is None or not ranks_gaps:
        return replace(model, reference_report=_report_unused_references(references, settings, is_union=pool is None))
    gap_learner = GapLearner(data, sources, settings.seed, weights=gap_weights)
    ranking, prior = gap_learner.finalise_ranking(model.load_scorer(data) if model.learned else None)
    if catalogue_pool is not None:
        ranking = ranking._replace(curated_directions=catalogue_pool.curated_directions[matched_pool.rows])
    progress(1.0)
    report = ReferenceReport.from_table(prior.table, prior.weights, len(data.edges)) if prior else None
    return replace(model, ranking=ranking, reference_prior=prior, reference_report=report)


def _fit_method(
    data: Dataset,
    settings: TrainingSettings,
    progress: ProgressCallback,
    user_test_set: UserTestSet,
    sources: PoolSources | None,
) -> Model:
    """Return the model without its pool."""
    validation_arrays, assessment = None, Assessment(None, {})
    if settings.evaluate:
        validation_arrays, assessment = run_validation(
            data, settings, scale_progress(progress, 0, 0.5), user_test_set, sources
        )
        progress = scale_progress(progress, 0.5, 1)
    learned = _fit_final_model(validation_arrays, data, settings, progress)
    directed = can_orient(data, settings)
    return Model(
        settings, learned, directed, assessment.calibrators, assessment.evaluation, evaluation_split=assessment.split
    )


def run_validation(
    data: Dataset,
    settings: TrainingSettings,
    progress: ProgressCallback,
    user_test_set: UserTestSet = NO_USER_TEST_SET,
    sources: PoolSources | None = None,
) -> tuple[Arrays, Assessment]:
    """Fit on a training split and evaluate on the held-out data. Return the learned arrays and the assessment."""
    if settings.target == "future":
        return validate_forecast(data, settings, progress)
    if settings.target == "pairs":
        return validate_pair_model(data, settings, progress)
    return validate_hyperedge_model(data, settings, progress, user_test_set, sources)


def _fit_final_model(
    validation_arrays: Arrays | None, data: Dataset, settings: TrainingSettings, progress: ProgressCallback
) -> Arrays:
    if settings.target == "pairs":
        data = drop_oversized_edges(data)  # as in the evaluation's split
    method = get_method(settings)
    learned = (
        method.refit(validation_arrays, data, settings, progress)
        if method.refit
        else method.fit(data, settings, progress)
    )
    if not all(np.isfinite(array).all() for array in learned.values() if array.dtype.kind == "f"):
        raise UntrainableError("Training diverged. Lower `learning_rate`, or scale the node features down.")
    return learned


def _report_unused_references(
    references: Iterable[Reference], settings: TrainingSettings, is_union: bool
) -> ReferenceReport | None:
    if not _has_references(references):
        return None
    usage = "The references are only the pool" if is_union else "The references were not used"
    method_description = f'method {settings.method} with target "{settings.target}"'
    return ReferenceReport(
        summary=f'{usage}: method auto with target "hyperedges" learns from them, {method_description} does not.'
    )


def _has_references(references: Iterable[Reference]) -> bool:
    return next(iter(references), None) is not None


def _prepare_inputs(
    hypergraph: Hypergraph,
    settings: TrainingSettings,
    pool: Hypergraph | Catalogue | None,
    references: Iterable[Reference],
    user_test_set: UserTestSet,
) -> _TrainingInputs:
    if pool is None and settings.target != "hyperedges" and _has_references(references):
        raise UntrainableError(
            f'References help to find missing hyperedges, and this model has target "{settings.target}". '
            'Leave them out, or train method auto with target "hyperedges".'
        )
    domain, matched_pool = None, None
    if isinstance(pool, Catalogue):
        domain, matched_pool = pool.match_draft(hypergraph)
    elif pool := pool or build_union_pool(references, hypergraph):
        matched_pool = match_pool(hypergraph, pool)
    data = build_dataset(hypergraph, matched_pool.candidates if matched_pool else None)
    if len(data.edges) < MIN_HYPEREDGES:
        raise UntrainableError(
            f"The hypergraph is too small to learn from: it has {len(data.edges)} distinct hyperedges of two or more "
            f"nodes (reactions need both sides), and a model needs {MIN_HYPEREDGES}."
        )
    if settings.needs_direction and data.irreversible.sum() < _MIN_IRREVERSIBLE:
        reason = f"has only {data.irreversible.sum()} irreversible reactions" if data.is_directed else "is undirected"
        raise UntrainableError(
            f"Method {settings.method} learns direction, but the hypergraph {reason}. "
            f"Use u{settings.method[1:]} or auto, or provide at least {_MIN_IRREVERSIBLE} hyperedges with a tail and "
            f"a head."
        )
    check_target(data, settings)
    check_holdout(data, settings, user_test_set)
    return _TrainingInputs(data, matched_pool, domain)
