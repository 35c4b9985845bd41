from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.utils.class_weight import compute_sample_weight

from models.core.arrays import pack_arrays, unpack_arrays
from models.learning.baselines import CosineBaseline, PairWeightBaseline
from models.learning.evaluation_split import EvaluationSplit
from models.learning.evaluator import evaluate_hyperedges
from models.learning.holdout import make_holdout
from models.learning.settings import TrainingSettings
from tests.models.synthetic_data import (
    NODE_COUNT,
    make_dataset_from_edges,
    make_synthetic_dataset,
    make_synthetic_edges,
)


def evaluate_baseline(data):
    holdout = make_holdout(data, TrainingSettings())
    return evaluate_hyperedges(PairWeightBaseline(holdout.training), holdout)


@pytest.mark.parametrize("directed", [False, True])
def test_stored_split_reproduces_reported_metrics(directed):
    data = make_synthetic_dataset(directed=directed)
    assessment = evaluate_baseline(data)
    split = EvaluationSplit.from_arrays(unpack_arrays(pack_arrays(assessment.split.to_arrays(), {}))[0])
    split.check_arrays(data.node_count)
    records = list(split.iterate_records(data.nodes.ids))
    labels, scores = zip(*((record["label"], record["score"]) for record in records if record["primary"]), strict=True)
    assert assessment.evaluation.auc.value == pytest.approx(roc_auc_score(labels, scores))
    assert assessment.evaluation.average_precision.value == pytest.approx(
        average_precision_score(labels, scores, sample_weight=compute_sample_weight("balanced", labels))
    )
    members = [frozenset([*record["tail"], *record["head"]] if directed else record["nodes"]) for record in records]
    training, test = (
        {nodes for nodes, record in zip(members, records, strict=True) if record["part"] == part and record["label"]}
        for part in ("train", "test")
    )
    assert len(training) + len(test) == len(training | test) == len(data.edges)
    swaps = [(row, record["source"]) for row, record in enumerate(records) if record["kind"] == "swap"]
    assert {len(members[row] - members[source]) for row, source in swaps} == {1}


def test_split_check_rejects_inconsistent_arrays():
    data = make_synthetic_dataset()
    split = evaluate_baseline(data).split
    with pytest.raises(ValueError, match="out of range"):
        split.check_arrays(10)
    with pytest.raises(ValueError, match="logits"):
        replace(split, logits=split.logits[1:]).check_arrays(data.node_count)


def test_cosine_baseline_is_reported_only_with_features():
    assert evaluate_baseline(make_synthetic_dataset(features=True)).evaluation.baselines["tf-idf cosine"] > 0.6
    assert "tf-idf cosine" not in evaluate_baseline(make_synthetic_dataset()).evaluation.baselines


def test_cosine_baseline_equals_mean_pair_cosine():
    features = np.random.default_rng(0).random((NODE_COUNT, 6)) < 0.3
    data = make_dataset_from_edges(make_synthetic_edges(30), features=features)
    vectors = data.nodes.unit_features.toarray()
    expected = [
        np.mean([left @ right for left, right in combinations(vectors[nodes], 2)])
        for nodes in np.split(data.edges.nodes, data.edges.offsets[1:-1])
    ]
    np.testing.assert_allclose(CosineBaseline(data).score_existence(data.edges), expected, atol=1e-6)
