"""Score candidates with HNE's embeddings and random forest, both stored as plain arrays."""

import numpy as np

from models.core.arrays import Arrays, Floats, Ints
from models.core.hyperedges import Hyperedges
from models.core.kernels import kernel
from models.core.threads import make_chunk_slices, map_in_parallel
from models.learning.dataset import Dataset
from models.learning.pairs import select_spaced_pairs
from models.learning.scorer import RankingTask, Scorer
from models.learning.settings import TrainingSettings

MAX_PAIRS = 200  # per set; a larger set is scored on this many evenly spaced pairs
_CHUNK_SIZE = 20_000
_EPSILON = 1e-3  # a probability of 0 or 1 would give an infinite logit


class ForestScorer(Scorer):
    def __init__(self, arrays: Arrays) -> None:
        self._vectors = arrays["vectors"]
        self._forest = arrays["roots"], arrays["children"], arrays["features"], arrays["values"]

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        """Return the logit of the mean link probability over each set's pairs."""
        sets = candidates.to_undirected()
        pairs, rows = select_spaced_pairs(sets, MAX_PAIRS)
        pair_counts = np.bincount(rows, minlength=len(sets))
        means = np.bincount(rows, self.predict_link_probabilities(pairs), len(sets)) / np.maximum(pair_counts, 1)
        probabilities = _EPSILON + (1 - 2 * _EPSILON) * means
        logits: Floats = np.log(probabilities / (1 - probabilities)).astype(np.float32)
        return logits

    def predict_link_probabilities(self, pairs: Ints) -> Floats:
        """Return the forest's link probability for `pairs` [pairs, 2], averaged over both node orders."""
        pairs = np.ascontiguousarray(pairs, np.int32)
        chunk_results = map_in_parallel(
            lambda chunk: _evaluate_forest(self._vectors, pairs[chunk], *self._forest),
            make_chunk_slices(len(pairs), _CHUNK_SIZE),
        )
        return np.concatenate([np.empty(0), *chunk_results])

    def get_embeddings(self) -> Floats:
        return self._vectors


def load(arrays: Arrays, data: Dataset, settings: TrainingSettings) -> ForestScorer:
    return ForestScorer(arrays)


def warm_up() -> None:
    """Compile the prediction kernel on a single-leaf forest."""
    leaf: Arrays = {"children": np.zeros((1, 2), np.int32), "features": np.full(1, -1, np.int32), "values": np.ones(1)}
    scorer = ForestScorer({"vectors": np.zeros((2, 1), np.float32), "roots": np.zeros(1, np.int64), **leaf})
    scorer.score_existence(Hyperedges.from_sets([[0, 1]]))


@kernel
def _evaluate_forest(
    vectors: Floats, pairs: Ints, roots: Ints, children: Ints, features: Ints, values: Floats
) -> Floats:
    """Return, for each pair (u, v), the mean over the trees of (tree([z_u, z_v]) + tree([z_v, z_u])) / 2.

    The outer loop is over trees, so that each tree stays in the CPU cache for all pairs.
    """
    totals = np.zeros(len(pairs))
    width = vectors.shape[1]
    for root in roots:
        for row in range(len(pairs)):
            pair_total = 0.0
            for first_member in range(2):
                tree_node = root
                while features[tree_node] >= 0:
                    second_half = np.int64(features[tree_node] >= width)
                    value = vectors[pairs[row, first_member ^ second_half], features[tree_node] - second_half * width]
                    tree_node = children[tree_node, np.int64(value > values[tree_node])]
                pair_total += values[tree_node]
            totals[row] += pair_total
    return totals / (2 * len(roots))
