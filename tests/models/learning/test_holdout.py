from dataclasses import replace

import numpy as np
import pytest

from models.core.errors import UntrainableError
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes
from models.learning.baselines import DegreeBaseline, PairWeightBaseline
from models.learning.dataset import Dataset
from models.learning.evaluator import evaluate_hyperedges
from models.learning.holdout import UserTestSet, check_holdout, make_holdout
from models.learning.scorer import Scorer
from models.learning.settings import TrainingSettings
from models.training import train_model
from tests.models.synthetic_data import (
    NODE_COUNT,
    make_dataset_from_edges,
    make_synthetic_dataset,
    make_synthetic_edges,
)
from tests.models.synthetic_metabolism import make_metabolic_hypergraph


class LowDegreeScorer(Scorer):
    def __init__(self, data):
        self.degree_baseline = DegreeBaseline(data)

    def score_existence(self, candidates, task="fakes"):
        return -self.degree_baseline.score_existence(candidates)


def build_hypergraph(edges, ids=None):
    return Hypergraph.from_edges(Nodes.from_ids(ids or [str(node) for node in range(NODE_COUNT)]), edges)


def test_degree_scorer_has_random_auc_on_random_triples():
    rng = np.random.default_rng(0)
    used, nodes = np.unique([rng.choice(9000, 3, replace=False) for _ in range(6000)], return_inverse=True)
    holdout = make_holdout(
        make_dataset_from_edges(Hyperedges.from_rows(nodes.reshape(-1, 3)), len(used)), TrainingSettings()
    )
    evaluation = evaluate_hyperedges(LowDegreeScorer(holdout.training), holdout).evaluation
    assert [measure.value for measure in evaluation.auc_by_fake.values()] == pytest.approx([0.5] * 3, abs=0.03)
    assert not evaluation.better_than_counting


def test_baseline_with_auc_below_half_is_negated():
    rng = np.random.default_rng(0)
    data = make_dataset_from_edges(Hyperedges.from_sets([rng.choice(40, 3, replace=False) for _ in range(200)]))
    zero_degree, high_degree = (
        build_hypergraph(Hyperedges.from_rows(first + np.arange(40).reshape(-1, 4))) for first in (50, 0)
    )
    holdout = make_holdout(data, TrainingSettings(), UserTestSet(zero_degree, high_degree))
    evaluation = evaluate_hyperedges(LowDegreeScorer(holdout.training), holdout).evaluation
    assert evaluation.auc.value == evaluation.auc.baseline == evaluation.baselines["counting degrees"] == 1
    assert not evaluation.better_than_counting


def test_pair_weight_baseline_is_geometric_mean_with_repeats():
    data = make_dataset_from_edges(Hyperedges.from_sets([[0, 1], [0, 1], [0, 1, 2], [3, 4]]))
    scores = PairWeightBaseline(data).score_existence(Hyperedges.from_sets([[0, 1, 2], [0, 3]]))
    assert np.exp(scores) == pytest.approx([(4 * 2 * 2) ** (1 / 3), 1])


def test_holdout_depends_only_on_split_seed():
    data = make_synthetic_dataset(directed=True)
    first, second, other = (
        make_holdout(data, TrainingSettings(**settings)).compute_fingerprint()
        for settings in ({"split_seed": 5}, {"split_seed": 5, "seed": 1, "method": "ugcn"}, {"split_seed": 6})
    )
    assert first == second != other


def test_holdout_excludes_data_after_cut_off_from_training():
    hypergraph = make_metabolic_hypergraph(200, dated=True)
    membership_times = hypergraph.times[hypergraph.edges.entry_rows]
    membership_times[0] = 199  # a member that joins the oldest hyperedge late
    data = Dataset.from_hypergraph(replace(hypergraph, membership_times=membership_times))
    holdout = make_holdout(data, TrainingSettings(cut_off=149.5))
    assert holdout.training.times.max() == holdout.training.membership_times.max() == 149
    assert np.array_equal(holdout.positives.keys, data.edges.keys[data.first_times > 149.5])


def test_user_test_set_is_held_out_and_evaluated_against_its_negatives():
    stored, rng = make_synthetic_edges(300), np.random.default_rng(0)
    positives = Hyperedges.concatenate([stored.select_rows(slice(0, 30)), make_synthetic_edges(30, seed=9)])
    negatives = Hyperedges.from_sets([rng.choice(NODE_COUNT, 3, replace=False) for _ in range(80)])
    reversed_ids = [str(node) for node in reversed(range(NODE_COUNT))]  # test nodes are matched by id, not by index
    user_test_set = UserTestSet(
        build_hypergraph(replace(positives, nodes=NODE_COUNT - 1 - positives.nodes), reversed_ids),
        build_hypergraph(negatives),
    )
    holdout = make_holdout(make_dataset_from_edges(stored), TrainingSettings(), user_test_set)
    assert set(holdout.positives.keys) == set(positives.keys)
    assert set(holdout.training.observed.keys) == set(stored.keys) - set(positives.keys)
    evaluation = train_model(build_hypergraph(stored), TrainingSettings(), user_test_set=user_test_set).evaluation
    assert (evaluation.split, list(evaluation.auc_by_fake)) == ("given", ["given"])
    assert evaluation.auc.value > 0.95
    assert "above one of your negatives" in evaluation.summary


@pytest.mark.parametrize(
    ("dated", "settings", "user_test_set", "expected_message"),
    [
        (False, {"cut_off": 5}, UserTestSet(), "needs hyperedges with different times"),
        (True, {"cut_off": 1000}, UserTestSet(), "and 0 to test on"),
        (True, {"cut_off": 1}, UserTestSet(), "leaves 2 distinct hyperedges"),
        (False, {}, UserTestSet(build_hypergraph(Hyperedges.from_sets([[0, 1]]), ["a", "b"])), "look like 'a'"),
        (
            False,
            {"evaluate": False},
            UserTestSet(negatives=build_hypergraph(make_synthetic_edges(5))),
            "`evaluate` set to true",
        ),
    ],
)
def test_check_holdout_rejects_invalid_split(dated, settings, user_test_set, expected_message):
    with pytest.raises(UntrainableError, match=expected_message):
        check_holdout(
            Dataset.from_hypergraph(make_metabolic_hypergraph(50, dated=dated)),
            TrainingSettings(**settings),
            user_test_set,
        )
