"""Train the gap model: mask hyperedges in each reference, and recover them with the other references.

With too few references, hyperedges of the hypergraph itself are masked. That is less accurate, because the hypergraph's
real gaps are then labelled as negatives.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from models.core.arrays import Bools, Floats, Ints
from models.core.threads import raise_if_cancelled
from models.learning.logistic_regression import BIAS, FeatureWeights, fit_logistic
from models.pools.features import GapFeatures
from models.pools.sources import PoolCoverage, generate_patch_noise
from models.pools.universe import CandidateUniverse, PartitionedFeatures

Rng = np.random.Generator

# Prior weights, rounded from a fit on a few dozen references. They matter only when there are few examples.
_REFERENCED_PRIOR = {
    BIAS: -5.5,
    "regression": 3.0,
    "close_share": 3.0,
    "similar_share": 4.0,
    "plain_share": 0.2,
    "recall": 0.0,
    "neighbours_there": 1.5,
    "neighbours_if_damaged": 3.0,
    "dead_ends": 0.5,
    "fullest_member": 0.5,
}
_UNREFERENCED_PRIOR = {
    BIAS: -6.0,
    "neighbours": 1.0,
    "fullest_member": 3.0,
    "emptiest_member": 0.0,
    "dead_ends": 0.5,
    "any_new_node": 0.0,
    "rare_members_known": 1.0,
    "least_degree": 0.0,
}

_MIN_SOURCE_REFERENCES = 4
_DRAFT_COUNT, _MIN_DRAFT_COUNT = 48, 8
_SHARED_DRAFT_COUNT, _HYPERGRAPH_DRAFT_COUNT = 96, 12
_MAX_ENTRIES = 30_000_000  # members of all hyperedges, summed over the drafts
_REFERENCE_MASK_RANGE, _HYPERGRAPH_MASK_RANGE = (0.08, 0.75), (0.05, 0.2)
_MAX_SCATTERED_FRACTION = 0.5  # of the masked hyperedges; the rest are in patches
_R2_SEQUENCE_STEPS = np.array([0.7549, 0.5698])  # from the plastic number: a low-discrepancy sequence in 2D
_MAX_SPURIOUS_FRACTION = 0.3  # hyperedges in a draft but not in its finished form, as a fraction of the draft
_NEW_NODE_ODDS = 0.15  # factor on the odds of a spurious hyperedge per new node
_POSITIVE_COUNT, _NEGATIVE_COUNT = 300, 1500  # examples per draft


class GapWeights(NamedTuple):
    with_references: FeatureWeights
    without_references: FeatureWeights
    from_references: bool  # whether the gaps were simulated in references


class _SimulatedDraft(NamedTuple):
    complete: Bools
    kept: Bools
    allowed: Bools  # the references from which it may be filled


class _GapExamples(NamedTuple):
    features: PartitionedFeatures
    labels: Bools
    sample_weights: Floats  # the number of candidates that each example represents


def fit_gap_model(universe: CandidateUniverse, coverage: PoolCoverage, rng: Rng, effort: float = 1.0) -> GapWeights:
    """Fit the gap model on simulated drafts. `effort` scales the number of drafts made from references."""
    max_draft_count = _MAX_ENTRIES // len(universe.edges.nodes)
    source_references = _select_source_references(
        universe, int(np.clip(max_draft_count, _MIN_DRAFT_COUNT, effort * _DRAFT_COUNT))
    )
    if len(source_references):
        return _fit_on_drafts(
            universe, _simulate_reference_drafts(universe, source_references, rng), coverage, rng, True
        )
    fractions = _sample_mask_fractions(
        _HYPERGRAPH_MASK_RANGE, int(np.clip(max_draft_count, _MIN_DRAFT_COUNT, _HYPERGRAPH_DRAFT_COUNT)), rng
    )
    drafts = (_simulate_hypergraph_draft(universe, draft_fractions, rng) for draft_fractions in fractions)
    return _fit_on_drafts(universe, drafts, coverage, rng, False)


def fit_shared_gap_model(universe: CandidateUniverse, coverage: PoolCoverage, references: Ints) -> GapWeights:
    """Fit a gap model for any draft, on drafts simulated from `references`. Near duplicates share one quota."""
    features, rng = universe.reference_features, np.random.default_rng(0)
    copy_counts = [features.find_near_duplicates(features.get_edge_mask(reference)).sum() for reference in references]
    source_references = _sample_systematically(references, 1 / np.maximum(copy_counts, 1), _SHARED_DRAFT_COUNT)
    return _fit_on_drafts(universe, _simulate_reference_drafts(universe, source_references, rng), coverage, rng, True)


def _fit_on_drafts(
    universe: CandidateUniverse,
    drafts: Iterable[_SimulatedDraft],
    coverage: PoolCoverage,
    rng: Rng,
    from_references: bool,
) -> GapWeights:
    examples = [_sample_examples(universe, draft, coverage, rng) for draft in drafts]
    with_references = _fit_weights(examples, True, _REFERENCED_PRIOR)
    return GapWeights(with_references, _fit_weights(examples, False, _UNREFERENCED_PRIOR), from_references)


def _simulate_reference_drafts(
    universe: CandidateUniverse, source_references: Ints, rng: Rng
) -> Iterator[_SimulatedDraft]:
    fractions = _sample_mask_fractions(_REFERENCE_MASK_RANGE, len(source_references), rng)
    for source_reference, draft_fractions in zip(source_references, fractions, strict=True):
        yield _simulate_reference_draft(universe, source_reference, draft_fractions, rng)


def _select_source_references(universe: CandidateUniverse, count: int) -> Ints:
    """Select `count` references to simulate gaps in, with replacement, favouring those similar to the hypergraph."""
    nearest = universe.reference_features.nearest
    recall = universe.reference_features.compute_similarity(universe.draft, universe.allowed).recall[nearest]
    if np.count_nonzero(recall) < _MIN_SOURCE_REFERENCES:
        return np.empty(0, int)
    return _sample_systematically(nearest, recall.astype(np.float64) ** 2, count)


def _sample_systematically(references: Ints, weights: Floats, count: int) -> Ints:
    cumulative = np.cumsum(weights)
    sampled: Ints = references[np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])]
    return sampled


def _sample_mask_fractions(bounds: tuple[float, float], count: int, rng: Rng) -> Floats:
    """Return [count, 2] fractions to mask, in patches and scattered. They are quasi-random, for even coverage."""
    total, scattered = ((rng.random(2) + np.arange(count)[:, None] * _R2_SEQUENCE_STEPS) % 1).T
    total = bounds[0] * (bounds[1] / bounds[0]) ** total
    scattered = total * scattered * _MAX_SCATTERED_FRACTION
    return np.column_stack([total - scattered, scattered])


def _simulate_reference_draft(
    universe: CandidateUniverse, source_reference: int, fractions: Floats, rng: Rng
) -> _SimulatedDraft:
    """Simulate a realistic draft: it keeps the core that most organisms share, and gains spurious hyperedges."""
    raise_if_cancelled()
    reference_features = universe.reference_features
    complete = reference_features.get_edge_mask(source_reference)
    allowed = universe.allowed & ~reference_features.find_near_duplicates(complete)
    counts = universe.count_references(allowed)
    kept = _mask_edges(universe, complete, fractions, np.log1p(counts), rng)
    shared = allowed * (reference_features.edges_by_reference @ kept.astype(np.float32))
    new_nodes = universe.structure.incidence @ (universe.structure.compute_degrees(kept) == 0)
    odds = (
        (reference_features.references_by_edge @ (shared / max(shared.max(), 1)) ** 3)
        * _NEW_NODE_ODDS**new_nodes
        * ~complete
    )
    spurious = rng.random(len(complete)) * odds.sum() < odds * rng.uniform(0, _MAX_SPURIOUS_FRACTION) * kept.sum()
    return _SimulatedDraft(complete, kept | spurious, allowed)


def _simulate_hypergraph_draft(universe: CandidateUniverse, fractions: Floats, rng: Rng) -> _SimulatedDraft:
    kept = _mask_edges(universe, universe.draft, fractions, np.zeros(len(universe.draft)), rng)
    return _SimulatedDraft(universe.draft, kept, universe.allowed)


def _mask_edges(universe: CandidateUniverse, complete: Bools, fractions: Floats, frequency: Floats, rng: Rng) -> Bools:
    """Return `complete` without connected patches of random size, favouring low `frequency`, and
    scattered hyperedges.
    """
    rows = np.flatnonzero(complete)
    patch_fraction, scattered_fraction = fractions
    noise = generate_patch_noise(universe.structure.incidence[rows], rng, 2 ** int(rng.integers(1, 5)))
    noise = noise - rng.random() * frequency[rows] / (frequency[rows].std() + 1e-9)
    masked = (noise > np.quantile(noise, 1 - patch_fraction)) | (rng.random(len(rows)) < scattered_fraction)
    kept = complete.copy()
    kept[rows[masked]] = False
    return kept


def _sample_examples(
    universe: CandidateUniverse, draft: _SimulatedDraft, coverage: PoolCoverage, rng: Rng
) -> _GapExamples:
    """Sample positives from the masked hyperedges, and negatives from the other candidates by importance."""
    raise_if_cancelled()
    degrees = universe.structure.compute_degrees(draft.kept)
    proposed = ~universe.draft
    stored = np.flatnonzero(universe.draft & ~draft.kept)
    proposed[stored] = coverage.can_propose(universe.edges.select_rows(stored), degrees)
    counts = universe.count_references(draft.allowed)
    if universe.is_reference_union:
        proposed &= counts > 0  # the pool would lack hyperedges unique to the source reference

    incidence = universe.structure.incidence
    reference_fraction = counts / max(int(draft.allowed.sum()), 1)
    importance = (
        0.02 + 0.2 * (incidence @ (degrees == 0) == 0) + (incidence @ (degrees == 1) > 0) + 5 * reference_fraction
    )
    probabilities = _compute_sampling_probabilities(proposed & draft.complete & ~draft.kept, _POSITIVE_COUNT)
    probabilities += _compute_sampling_probabilities(
        importance * (proposed & ~draft.complete & ~draft.kept), _NEGATIVE_COUNT
    )
    rows = np.flatnonzero(rng.random(len(probabilities)) < probabilities)
    return _GapExamples(
        universe.compute_features(draft.kept, rows, draft.allowed), draft.complete[rows], 1 / probabilities[rows]
    )


def _compute_sampling_probabilities(importance: Floats | Bools, count: int) -> Floats:
    probabilities: Floats = np.minimum(1, importance * count / max(importance.sum(), 1e-9))
    return probabilities


def _fit_weights(examples: list[_GapExamples], referenced: bool, prior: FeatureWeights) -> FeatureWeights:
    parts = [batch.features.with_references if referenced else batch.features.without_references for batch in examples]
    features: GapFeatures = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    selected = np.concatenate([batch.features.referenced for batch in examples]) == referenced
    labels = np.concatenate([batch.labels for batch in examples])[selected]
    sample_weights = np.concatenate([batch.sample_weights for batch in examples])[selected]
    return fit_logistic(features, labels, sample_weights, prior)
