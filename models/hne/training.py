"""Train HNE."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from models.core.arrays import Arrays, Floats, compute_offsets
from models.core.errors import UntrainableError
from models.core.hyperedges import Hyperedges
from models.core.threads import ProgressCallback, get_thread_count, scale_progress
from models.learning.clique_expansion import build_clique_expansion
from models.learning.dataset import Dataset
from models.learning.deepwalk import train_deepwalk
from models.learning.pairs import sample_labelled_pairs
from models.learning.settings import TrainingSettings

TREE_COUNT = 80
MAX_LINKS = 200_000  # positive training pairs; as many negative pairs are sampled
MAX_SAMPLES = 80_000
MAX_FEATURES = 4  # at equal training time, deep trees with few features outscored shallow ones with many
MIN_SAMPLES_LEAF = 3
_TREES_PER_REPORT = 8


def fit(data: Dataset, settings: TrainingSettings, progress: ProgressCallback) -> Arrays:
    rng = np.random.default_rng(settings.seed)
    adjacency = build_clique_expansion(data.observed, data.node_count)
    dimensions = settings.resolve_defaults().hidden_size
    assert dimensions is not None
    vectors = train_deepwalk(adjacency, rng, scale_progress(progress, 0, 0.4), dimensions)
    return fit_forest(vectors, data, rng, scale_progress(progress, 0.4, 1))


def fit_forest(vectors: Floats, data: Dataset, rng: np.random.Generator, progress: ProgressCallback) -> Arrays:
    """Fit a random forest that classifies pairs as links from their concatenated embeddings, in random node order."""
    positive_pairs, negative_pairs = sample_labelled_pairs(data, MAX_LINKS, rng)
    if not len(positive_pairs) or not len(negative_pairs):
        raise UntrainableError("HNE needs both pairs of nodes that share a hyperedge and pairs that don't.")
    pairs = rng.permuted(Hyperedges.concatenate([positive_pairs, negative_pairs]).nodes.reshape(-1, 2), axis=1)
    rows = np.asfortranarray(vectors[pairs].reshape(len(pairs), -1))  # a split reads one column at a time
    labels = np.arange(len(pairs)) < len(positive_pairs)
    forest = RandomForestClassifier(
        max_features=min(rows.shape[1], MAX_FEATURES),
        min_samples_leaf=MIN_SAMPLES_LEAF,
        max_samples=min(len(rows), MAX_SAMPLES),
        warm_start=True,
        n_jobs=get_thread_count(),
        random_state=int(rng.integers(2**31)),
    )
    for fitted_tree_count in range(0, TREE_COUNT, _TREES_PER_REPORT):
        progress(fitted_tree_count / TREE_COUNT)
        forest.set_params(n_estimators=fitted_tree_count + _TREES_PER_REPORT).fit(rows, labels)
    return {"vectors": vectors} | serialise_forest(forest)


def serialise_forest(forest: RandomForestClassifier) -> Arrays:
    """Flatten all trees into one node table. A leaf has a negative feature index, and its positive
    fraction as value.
    """
    trees = [estimator.tree_ for estimator in forest.estimators_]
    roots = compute_offsets(np.array([tree.node_count for tree in trees]))[:-1]
    children = [
        root + np.column_stack([tree.children_left, tree.children_right])
        for root, tree in zip(roots, trees, strict=True)
    ]
    return {
        "roots": roots,
        "children": np.concatenate(children).astype(np.int32),
        "features": np.concatenate([tree.feature for tree in trees]).astype(np.int32),
        "values": np.concatenate([np.where(tree.feature < 0, tree.value[:, 0, 1], tree.threshold) for tree in trees]),
    }
