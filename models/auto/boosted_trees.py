"""Gradient-boosted trees: fitted by scikit-learn, and stored and evaluated as arrays of complete binary trees."""

from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from models.core.arrays import Arrays, Bools, Floats, Ints, check_array
from models.core.kernels import kernel

DEPTH = 4
_SPLIT_COUNT = 2**DEPTH - 1


class BoostedTrees(NamedTuple):
    """Split s has the children 2s + 1, for a value up to its threshold, and 2s + 2."""

    columns: Ints  # int32 [trees, 2^DEPTH - 1]
    thresholds: Floats  # float32, of the same shape
    leaves: Floats  # float32 [trees, 2^DEPTH]; the first tree includes the intercept

    @classmethod
    def create_empty(cls, tree_count: int = 0) -> BoostedTrees:
        """Return trees whose logit is always zero."""
        columns = np.zeros((tree_count, _SPLIT_COUNT), np.int32)
        return cls(columns, columns.astype(np.float32), np.zeros((tree_count, _SPLIT_COUNT + 1), np.float32))

    @classmethod
    def from_arrays(cls, arrays: Arrays, width: int) -> BoostedTrees:
        """Validate the arrays for inputs of `width` columns, since the kernel does not check bounds."""
        trees = cls(*(arrays[name] for name in cls._fields))
        for name, array, expected in zip(cls._fields, trees, cls.create_empty(len(trees.columns)), strict=True):
            check_array(name, array, expected.dtype.type, *expected.shape)
        if not ((trees.columns >= 0) & (trees.columns < width)).all():
            raise ValueError(f"`columns` of the boosted trees must be from 0 to {width - 1}")
        return trees

    def __call__(self, features: Floats) -> Floats:
        """Return the logit of each row of `features`."""
        return _sum_leaves(*self, np.ascontiguousarray(features, np.float32))


def fit_classifier(features: Floats, labels: Bools, weights: Floats, tree_count: int, seed: int) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier  # lazy: the import takes a second

    classifier = HistGradientBoostingClassifier(
        max_iter=tree_count,
        max_depth=DEPTH,
        max_features=0.15,
        max_bins=32,
        min_samples_leaf=20,
        l2_regularization=10,
        early_stopping=False,
        random_state=seed,
    )
    with threadpool_limits(1, "openmp"):  # other training tasks use the other cores
        return classifier.fit(features, labels, sample_weight=weights)


def export_trees(classifier: Any) -> BoostedTrees:
    """Convert a fitted `HistGradientBoostingClassifier`. A leaf above the last level is repeated below it."""
    predictors = [predictor for (predictor,) in classifier._predictors]
    columns, _, leaves = BoostedTrees.create_empty(len(predictors))
    thresholds = np.zeros(columns.shape)
    for tree, predictor in enumerate(predictors):
        nodes, sources = predictor.nodes, [0]
        for split in range(_SPLIT_COUNT):
            node = nodes[sources[split]]
            columns[tree, split], thresholds[tree, split] = node["feature_idx"], node["num_threshold"]
            sources += [sources[split]] * 2 if node["is_leaf"] else [node["left"], node["right"]]
        leaves[tree] = nodes["value"][sources[_SPLIT_COUNT:]]
    leaves[0] += classifier._baseline_prediction.item()
    rounded = thresholds.astype(np.float32)
    return BoostedTrees(columns, np.where(rounded > thresholds, np.nextafter(rounded, -np.inf), rounded), leaves)


@kernel
def _sum_leaves(columns: Ints, thresholds: Floats, leaves: Floats, features: Floats) -> Floats:
    logits = np.zeros(len(features), np.float32)
    for row in range(len(features)):
        for tree in range(len(columns)):
            split = 0
            for _ in range(DEPTH):
                split = 2 * split + 1 + (features[row, columns[tree, split]] > thresholds[tree, split])
            logits[row] += leaves[tree, split - _SPLIT_COUNT]
    return logits
