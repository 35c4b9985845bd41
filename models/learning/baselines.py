"""Baselines reported with every metric: node degrees, pair weights, feature similarity and common neighbours."""

import numpy as np
import scipy.sparse as sp

from models.core.arrays import Floats
from models.core.hyperedges import Hyperedges
from models.core.threads import make_chunk_slices
from models.learning.clique_expansion import PATH_COLUMNS, NeighbourhoodGraph
from models.learning.dataset import Dataset
from models.learning.graph import PAIR_REPEATS
from models.learning.pairs import select_spaced_pairs
from models.learning.scorer import RankingTask, Scorer

_MAX_PAIRS = 500  # per candidate


class DegreeBaseline(Scorer):
    """Scores a set by its members' mean log degree, and orients from mostly consumed to mostly produced nodes."""

    def __init__(self, data: Dataset) -> None:
        self._log_degrees = np.log1p(data.observed.compute_degrees(data.node_count))
        irreversible = data.edges.select_rows(data.irreversible)
        produced = np.bincount(irreversible.nodes[irreversible.coefficients > 0], minlength=data.node_count)
        consumed = np.bincount(irreversible.nodes[irreversible.coefficients < 0], minlength=data.node_count)
        self._log_ratios = np.log((produced + 1) / (consumed + 1))

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        sets = candidates.to_undirected()
        return np.bincount(sets.entry_rows, self._log_degrees[sets.nodes], len(sets)) / sets.sizes

    def score_orientation(self, reactions: Hyperedges) -> Floats:
        member_scores = np.sign(reactions.coefficients) * self._log_ratios[reactions.nodes]
        return np.bincount(reactions.entry_rows, member_scores, len(reactions)).astype(np.float64)


class PairWeightBaseline(Scorer):
    """The geometric mean, over a set's pairs, of one plus the number of stored hyperedges that contain the pair."""

    def __init__(self, data: Dataset) -> None:
        graph = data.graph
        csr_arrays = (
            np.log1p(graph.pair_counts[:, PAIR_REPEATS], dtype=np.float32),
            graph.neighbours,
            graph.pair_offsets,
        )
        self._log_weights = sp.csr_array(csr_arrays, (data.node_count, data.node_count))

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        return np.concatenate(
            [
                self._compute_mean_log_weights(candidates.select_rows(rows))
                for rows in make_chunk_slices(len(candidates), 2000)
            ]
        )

    def _compute_mean_log_weights(self, candidates: Hyperedges) -> Floats:
        pairs, rows = select_spaced_pairs(candidates.to_undirected(), _MAX_PAIRS)
        return np.bincount(rows, self._log_weights[pairs[:, 0], pairs[:, 1]]) / np.bincount(rows)


class CosineBaseline(Scorer):
    """The mean cosine similarity, over a set's pairs, of the nodes' tf-idf weighted features."""

    def __init__(self, data: Dataset) -> None:
        self._features = data.nodes.unit_features.astype(np.float64)
        self._squared_norms = self._features.power(2).sum(axis=1)

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        incidence = candidates.to_incidence_matrix(len(self._squared_norms))
        squared_sums = np.concatenate(
            [
                (incidence[rows] @ self._features).power(2).sum(axis=1)
                for rows in make_chunk_slices(len(candidates), 2000)
            ]
        )
        sizes = candidates.to_undirected().sizes
        cosines: Floats = (squared_sums - incidence @ self._squared_norms) / (sizes * (sizes - 1))
        return cosines.round(9)  # so that rounding errors do not break the ties at zero


class CommonNeighbourBaseline(Scorer):
    """Scores a pair by its number of common neighbours. Candidates must be pairs."""

    def __init__(self, data: Dataset) -> None:
        self._neighbourhood = NeighbourhoodGraph(data)

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        return self._neighbourhood.count_paths(candidates.nodes.reshape(-1, 2))[:, PATH_COLUMNS.index("common")]
