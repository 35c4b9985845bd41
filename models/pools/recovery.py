"""Rank held-out hyperedges among a pool's entries, and count how many are recovered in the top k."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from models.core.arrays import Bools, Floats
from models.core.hyperedges import Hyperedges
from models.learning.calibration import Calibrator, fit_prevalence_calibrator
from models.learning.dataset import Dataset
from models.learning.evaluation_report import MaskingStrategy, Recovery, RecoveryPoint
from models.learning.metrics import compute_top_k_probabilities
from models.pools.sources import PoolCoverage

Ranker = Callable[[Hyperedges], Floats]

_CURVE_CUTOFFS = (5, 10, 25, 50, 75, 100, 150, 200, 300, 500)


class RecoveryBaseline(NamedTuple):
    name: str
    rank: Ranker


class _ScoredCandidates(NamedTuple):
    """Columns with one row per candidate."""

    logits: Floats
    baseline_scores: Floats
    has_new_nodes: Bools
    is_held_out: Bools

    def select_rows(self, rows: Bools) -> _ScoredCandidates:
        return _ScoredCandidates._make(column[rows] for column in self)


def evaluate_recovery(
    ranker: Ranker,
    baseline: RecoveryBaseline,
    training: Dataset,
    pool: Hyperedges,
    held_out: Mapping[MaskingStrategy, Hyperedges],
    reach: PoolCoverage,
) -> tuple[Recovery, Calibrator]:
    """Return the recovery report and a calibrator for the logits of `ranker`.

    `pool` contains the entries that may be suggested. The first masking strategy in `held_out` is the primary test, and
    a second is reported as `at_random`. All candidates are ranked together, then each strategy is counted without the
    other's hyperedges.
    """
    degrees = training.observed.compute_degrees(training.node_count)
    suggestible = [edges.select_rows(reach.can_propose(edges, degrees)) for edges in held_out.values()]
    if not pool.directed.any():
        suggestible = [edges.to_undirected() for edges in suggestible]
    pool_only = pool.select_rows(~np.isin(pool.keys, np.concatenate([edges.keys for edges in suggestible])))
    parts = [pool_only, *suggestible]
    candidates, sources = Hyperedges.concatenate(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    has_new_nodes = candidates.count_entries(degrees[candidates.nodes] == 0) > 0
    all_candidates = _ScoredCandidates(ranker(candidates), baseline.rank(candidates), has_new_nodes, sources > 0)
    subsets = [all_candidates.select_rows((sources == 0) | (sources == source)) for source in range(1, len(parts))]
    primary_report, *secondary_reports = (
        _build_recovery_report(subset, strategy, len(edges), baseline.name)
        for subset, (strategy, edges) in zip(subsets, held_out.items(), strict=True)
    )
    primary_report.at_random = secondary_reports[0] if secondary_reports else None
    subset = subsets[0]
    if secondary_reports and 2 * len(suggestible[0]) < len(suggestible[1]):
        subset = subsets[1]  # a pool with few pathways is used to fill scattered gaps
    return primary_report, fit_prevalence_calibrator(subset.logits, subset.is_held_out)


def _build_recovery_report(
    candidates: _ScoredCandidates, strategy: MaskingStrategy, held_out_count: int, baseline_name: str
) -> Recovery:
    candidate_count = len(candidates.logits)

    def compute_point(k: int) -> RecoveryPoint:
        model_probabilities, baseline_probabilities = (
            compute_top_k_probabilities(candidates.logits, k),
            compute_top_k_probabilities(candidates.baseline_scores, k),
        )
        return RecoveryPoint(
            top=k,
            found=round(float(model_probabilities[candidates.is_held_out].sum())),
            baseline=round(float(baseline_probabilities[candidates.is_held_out].sum())),
            chance=min(k, candidate_count) * candidates.is_held_out.sum() / max(candidate_count, 1),
            with_new_nodes=round(float(model_probabilities[candidates.has_new_nodes].sum())),
        )

    return Recovery(
        hiding=strategy,
        hidden=held_out_count,
        offered=int(candidates.is_held_out.sum()),
        candidates=candidate_count,
        candidates_with_new_nodes=int(candidates.has_new_nodes.sum()),
        baseline=baseline_name,
        top25=compute_point(25),
        top100=compute_point(100),
        curve=[compute_point(k) for k in _CURVE_CUTOFFS if k < candidate_count] or [compute_point(candidate_count)],
    )
