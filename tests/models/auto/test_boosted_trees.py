import numpy as np
import pytest

from models.auto.boosted_trees import BoostedTrees, export_trees, fit_classifier


def test_exported_trees_match_scikit_learn():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(300, 8)).astype(np.float32)
    features[:, 0] = features[:, 0].round()
    labels = features[:, 0] * features[:, 1] + features[:, 2] > 0.5
    classifier = fit_classifier(features, labels, rng.random(300), tree_count=20, seed=0)
    np.testing.assert_allclose(export_trees(classifier)(features), classifier.decision_function(features), atol=1e-5)


def test_from_arrays_rejects_a_column_out_of_range():
    trees = BoostedTrees.create_empty(2)
    trees.columns[1, 3] = 8
    with pytest.raises(ValueError, match="from 0 to 7"):
        BoostedTrees.from_arrays(trees._asdict(), 8)
