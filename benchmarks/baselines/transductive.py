"""CMM and SHC: transductive methods, which score a fixed candidate list in one pass."""

import numpy as np
import scipy.sparse as sp

from benchmarks.baselines.hgnn import propagate_values
from models.core.arrays import Floats
from models.core.hyperedges import HyperedgeIndex, Hyperedges
from models.core.threads import ProgressCallback
from models.learning.dataset import Dataset
from models.learning.pairs import compute_pair_offsets, unrank_pairs
from models.learning.scorer import RankingTask, Scorer

FACTOR_COUNT, ROUND_COUNT, UPDATES_PER_ROUND = 30, 20, 15
SHC_ALPHA = 0.9  # label propagation weight


class PrecomputedScorer(Scorer):
    def __init__(self, candidates: Hyperedges, scores: Floats) -> None:
        self._index, self._scores = HyperedgeIndex(candidates.keys), scores

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        rows = self._index.find_rows(candidates.keys)
        if (rows < 0).any():
            raise KeyError("A candidate is not in the candidate list that this transductive method was fitted on.")
        return self._scores[rows]


def fit_shc(data: Dataset, candidates: Hyperedges) -> PrecomputedScorer:
    """Run spectral hypergraph clustering (Zhou, Huang and Schölkopf, 2006) on the dual hypergraph.

    The dual's vertices are hyperedges. The training hyperedges are labelled, and f = (1 − α)(I − αΘ)⁻¹y propagates the
    labels to `candidates`.
    """
    dual = sp.csr_array(Hyperedges.concatenate([data.edges, candidates]).to_incidence_matrix(data.node_count).T)
    labels = (np.arange(dual.shape[1]) < len(data.edges)).astype(np.float64)[:, None]
    scores: Floats = labels
    for _ in range(150):
        scores = SHC_ALPHA * propagate_values(dual, scores) + (1 - SHC_ALPHA) * labels
    return PrecomputedScorer(candidates, scores[len(data.edges) :, 0])


def fit_cmm(
    data: Dataset, candidates: Hyperedges, rng: np.random.Generator, progress: ProgressCallback
) -> PrecomputedScorer:
    """Run coordinated matrix minimisation (Zhang, Cui, Jiang and Chen, 2018) of ‖A + UΛUᵀ − WWᵀ‖².

    Alternate between a non-negative factorisation W and the weights Λ in [0, 1] with which the candidates U best match
    WWᵀ − A. Only entries covered by a candidate depend on Λ, so all matrices are sparse.
    """
    training_incidence, candidate_incidence = (
        data.edges.to_incidence_matrix(data.node_count),
        candidates.to_incidence_matrix(data.node_count),
    )
    node_sets = candidates.to_undirected()
    offsets = compute_pair_offsets(node_sets)
    pairs, edge_indices = unrank_pairs(node_sets, offsets, np.arange(offsets[-1]))
    cells = np.concatenate([pairs, pairs[:, ::-1], np.column_stack([node_sets.nodes, node_sets.nodes])])
    codes, rows = np.unique(cells @ [data.node_count, 1], return_inverse=True)
    first, second = np.divmod(codes, data.node_count)
    coverage = sp.csr_array(
        (np.ones(len(rows)), (rows, np.concatenate([edge_indices, edge_indices, node_sets.entry_rows])))
    )
    observed = sp.csr_array(training_incidence.T @ training_incidence)[first, second]
    step_sizes = 1 / np.maximum(
        coverage.T @ coverage.sum(axis=1), 1
    )  # below the inverse curvature, which guarantees descent
    factors, weights = 0.1 * rng.random((data.node_count, FACTOR_COUNT)), np.zeros(len(node_sets))
    for round_index in range(ROUND_COUNT):
        progress(round_index / ROUND_COUNT)
        for _ in range(UPDATES_PER_ROUND):
            numerator = training_incidence.T @ (training_incidence @ factors) + candidate_incidence.T @ (
                weights[:, None] * (candidate_incidence @ factors)
            )
            factors *= 0.5 + numerator / (2 * factors @ (factors.T @ factors) + 1e-12)
            factors.clip(1e-6, out=factors)  # zero is a fixed point of the multiplicative update
        residual = np.einsum("pf,pf->p", factors[first], factors[second]) - observed
        for _ in range(UPDATES_PER_ROUND):
            unbounded = weights - step_sizes * (coverage.T @ (coverage @ weights - residual))
            weights = unbounded.clip(0, 1)
    return PrecomputedScorer(candidates, unbounded)  # most clipped weights are zero, so rank by the unclipped ones
