from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from models.core.errors import InvalidInputError, UntrainableError
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes
from models.forecasting.evaluation import compute_lift
from models.forecasting.examples import ForecastExamples
from models.learning.dataset import Dataset
from models.learning.settings import TrainingSettings
from models.model import Model
from models.prediction.node_lookup import NodeFilter
from models.predictor import load_predictor
from models.training import check_trainable, run_validation, train_model
from tests.models.synthetic_data import GROUP_SIZE, NODE_COUNT, ignore_progress, make_synthetic_edges

ACTIVE_TEAM, INACTIVE_TEAM = ["0", "13", "26"], ["1", "14", "27"]


def build_hypergraph(sets, times=None, node_count=NODE_COUNT):
    edges = sets if isinstance(sets, Hyperedges) else Hyperedges.from_sets(sets)
    plain = Hypergraph.from_edges(Nodes.from_ids([str(node) for node in range(node_count)]), edges)
    return replace(plain, times=None if times is None else np.asarray(times, float))


def train_predictor(hypergraph, **settings):
    model = train_model(hypergraph, TrainingSettings(**settings))
    return load_predictor(Model.from_bytes(model.to_bytes()), hypergraph), model.evaluation


def build_team_hypergraph():
    """Build teams that co-occur often for a limited period.

    ACTIVE_TEAM co-occurs throughout. INACTIVE_TEAM co-occurs equally often, but only early on.
    """
    rng, planted = np.random.default_rng(0), make_synthetic_edges(200)
    times = (rng.uniform(-40, 100, 200)[:, None] + rng.uniform(0, 40, (200, 10))).ravel()
    in_range = (times > 0) & (times < 100)
    fixed_teams = Hyperedges.from_sets([[*map(int, ACTIVE_TEAM)]] * 20 + [[*map(int, INACTIVE_TEAM)]] * 20)
    edges = Hyperedges.concatenate([planted.select_rows(np.repeat(np.arange(200), 10)[in_range]), fixed_teams])
    return build_hypergraph(edges, np.concatenate([times[in_range], np.linspace(0, 100, 20), np.linspace(0, 20, 20)]))


def build_loan_hypergraph(dated):
    """Build loans in which each of the readers 0 to 59 borrows from one of four categories of the books 60 to 159."""
    rng = np.random.default_rng(0)
    readers = rng.integers(60, size=600)
    books = 60 + readers % 4 + 4 * rng.integers(25, size=600)
    plain = build_hypergraph(np.column_stack([readers, books]).tolist(), np.arange(600) if dated else None, 160)
    return replace(plain, nodes=replace(plain.nodes, types=["reader"] * 60 + ["book"] * 100))


@pytest.fixture(scope="module")
def forecast():
    return train_predictor(build_team_hypergraph(), target="future", horizon=10)


def test_forecast_ranks_active_groups_first_and_explains_scores(forecast):
    active, inactive, unrelated = forecast[0].score_candidates(
        [ACTIVE_TEAM, INACTIVE_TEAM, ["2", "50", "90"]], explain=True
    )
    assert active["score"] > 0.5 > inactive["score"] > unrelated["score"]
    assert [result["known"] for result in (active, inactive, unrelated)] == [True, True, False]
    assert inactive["evidence"]["history"] == {"meetings": 20, "last_meeting": 20, "pairs": 3, "pairs_that_met": 3}
    assert unrelated["evidence"]["history"] == {"meetings": 0, "last_meeting": None, "pairs": 3, "pairs_that_met": 0}
    assert active["evidence"]["closest"][0]["nodes"] == ACTIVE_TEAM
    effects = [
        {contribution["kind"]: contribution["effect"] for contribution in scored["evidence"]["contributions"]}
        for scored in (active, inactive)
    ]
    assert effects[0]["meetings of the group"] > effects[1]["meetings of the group"]


def test_forecast_is_calibrated_and_matches_baseline_auc(forecast):
    evaluation = forecast[1]
    again = evaluation.forecast.questions["again"]
    assert (evaluation.forecast.cut_off, evaluation.forecast.horizon) == (90, 10)
    assert again.promised == pytest.approx(again.happened, rel=0.3)
    assert again.auc.value > again.auc.baseline - 0.02 > 0.8
    assert evaluation.question == again.question
    assert again.question in evaluation.summary


def test_forecast_proposes_recurring_groups_and_marks_them_known(forecast):
    predictor = forecast[0]
    [members] = predictor.complete_queries([ACTIVE_TEAM[:2]], limit=NODE_COUNT, explain=True)
    assert (members[0]["node"], members[0]["known"], members[-1]["known"]) == (ACTIVE_TEAM[2], True, False)
    assert members[0]["score"] == predictor.score_candidates([ACTIVE_TEAM])[0]["score"]
    assert [query["known"] for query in predictor.describe_queries([ACTIVE_TEAM[:1], ACTIVE_TEAM[:2]])] == [False, True]
    suggestions, _ = predictor.suggest_edges(limit=20)
    assert all(suggestion["known"] for suggestion in suggestions)
    assert [s["score"] for s in suggestions] == [
        predictor.score_candidates([s["nodes"]])[0]["score"] for s in suggestions
    ]
    node_limits = NodeFilter(among=["13", "26", "90"])
    suggested_sets = [
        suggestion["nodes"] for suggestion in predictor.suggest_edges(containing=["0"], node_filter=node_limits)[0]
    ]
    assert sorted(suggested_sets) == [["0", "13"], ACTIVE_TEAM, ["0", "26"], ["0", "90"]]


def test_forecast_never_scores_group_above_its_subsets(forecast):
    rng = np.random.default_rng(0)
    groups = [[*ACTIVE_TEAM, "5"], *([*map(str, rng.choice(GROUP_SIZE, size, replace=False))] for size in range(3, 9))]
    for group in groups:
        subsets = [[*subset] for size in range(2, len(group)) for subset in combinations(group, size)]
        whole, *parts = (result["score"] for result in forecast[0].score_candidates([group, *subsets]))
        assert whole <= min(parts)


def test_forecast_scores_large_groups_low_when_only_pairs_were_seen_once():
    pairs = np.random.default_rng(0).permutation([*combinations(range(40), 2)])[:300]
    predictor, _ = train_predictor(build_hypergraph(pairs.tolist(), np.arange(300), 40), target="future")
    for size in 3, 20:
        group = [*map(str, range(size))]
        whole, *parts = (r["score"] for r in predictor.score_candidates([group, *map(list, combinations(group, 2))]))
        assert whole <= min(parts) < 0.5


@pytest.mark.parametrize(("late_repeats", "expected"), [(True, True), (False, False)])
def test_forecast_claims_calibration_only_if_evaluation_confirms_it(late_repeats, expected):
    """Fixed pairs co-occur at constant rates. Without `late_repeats`, they all stop in the last period."""
    rng, times = np.random.default_rng(0), np.arange(12_000)
    rates = rng.lognormal(0, 2, 1500)
    pairs = rng.choice(1500, len(times), p=rates / rates.sum())
    if not late_repeats:
        pairs[-1200:] = np.where(np.arange(1200) < 30, pairs[-1200:], 1500)
    hypergraph = build_hypergraph((2 * pairs[:, None] + [0, 1]).tolist(), times, 3002)
    predictor, evaluation = train_predictor(hypergraph, target="future", horizon=1200)
    assert predictor.describe_scores("score")["calibrated"] is expected
    assert ("only as a ranking" in evaluation.summary) is not expected


def test_forecast_names_its_period_in_dates():
    hypergraph = build_team_hypergraph()
    dated = replace(hypergraph, times=1.6e12 + 86_400_000 * hypergraph.times, time_unit="unix_milliseconds")
    predictor, evaluation = train_predictor(dated, target="future", horizon=10 * 86_400_000)
    assert "from 2020-12-12 to 2020-12-22" in evaluation.summary
    meaning = predictor.describe_scores("complete")
    assert meaning["period"]["description"] == "from 2020-12-22 to 2021-01-01"
    assert meaning["period"]["description"] in meaning["question"]


def test_pair_model_gives_one_score_on_every_route():
    predictor, _ = train_predictor(build_loan_hypergraph(dated=False), target="pairs")
    [[completion]] = predictor.complete_queries([["7"]], limit=1)
    [suggestion], _ = predictor.suggest_edges(limit=1, containing=["7", completion["node"]])
    [scored] = predictor.score_candidates([["7", completion["node"]]])
    assert scored["score"] == completion["score"] == suggestion["score"]


def test_forecast_probabilities_increase_with_horizon():
    rng = np.random.default_rng(0)
    hypergraph = build_hypergraph(make_synthetic_edges(150).select_rows(rng.integers(150, size=400)), np.arange(400))
    candidates = [
        [str(node) for node in hypergraph.edges.nodes[hypergraph.edges.get_entry_slice(row)]] for row in range(100)
    ]
    means = []
    for horizon in (20, 100, 399):  # 399 exceeds every training period
        predictor, _ = train_predictor(hypergraph, target="future", horizon=horizon, evaluate=False)
        means.append(np.mean([result["score"] for result in predictor.score_candidates(candidates)]))
    assert means[0] + 0.15 < means[1] < means[2] - 0.15


def test_validation_model_ignores_data_after_cut_off():
    hypergraph, settings = build_team_hypergraph(), TrainingSettings(target="future", cut_off=70, horizon=20)
    edges = hypergraph.edges
    moved = np.where(hypergraph.times[edges.entry_rows] > 70, (edges.nodes + 5) % NODE_COUNT, edges.nodes).astype(
        np.int32
    )
    first, second = (
        run_validation(Dataset.from_hypergraph(version), settings, ignore_progress)
        for version in (hypergraph, replace(hypergraph, edges=replace(edges, nodes=moved)))
    )
    assert all(np.array_equal(first[0][name], second[0][name]) for name in first[0])
    assert first[1].evaluation.auc.value > second[1].evaluation.auc.value + 0.1


def test_forecast_does_not_beat_baseline_on_random_data():
    rng = np.random.default_rng(0)
    noise = build_hypergraph([rng.choice(NODE_COUNT, 2, replace=False) for _ in range(2000)], np.arange(2000))
    evaluation = train_model(noise, TrainingSettings(target="future")).evaluation
    assert not evaluation.better_than_counting
    assert evaluation.auc.value == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("target", ["pairs", "future"])
def test_complete_suggests_books_from_readers_category(target):
    predictor, evaluation = train_predictor(build_loan_hypergraph(dated=target == "future"), target=target)
    [completions] = predictor.complete_queries([["7"]], limit=5, node_filter=NodeFilter(types=["book"]))
    assert [(int(book["node"]) >= 60, int(book["node"]) % 4) for book in completions] == [(True, 3)] * 5
    assert target == "future" or not any(book["known"] for book in completions)
    precision = evaluation.partners.precision_at_10
    assert precision.interval[0] > precision.baseline > 0
    assert "precision at 10" in evaluation.summary
    with pytest.raises(InvalidInputError, match="The types are 'book', 'reader'"):
        predictor.complete_queries([["7"]], node_filter=NodeFilter(types=["film"]))


def test_forecast_uses_membership_times():
    """Every hyperedge has time 0, so only the membership times can split the data."""
    rng = np.random.default_rng(0)
    books = [category * GROUP_SIZE + rng.choice(GROUP_SIZE, 5, replace=False) for category in rng.integers(8, size=80)]
    membership_times = np.column_stack([np.zeros(80), rng.uniform(0, 100, (80, 4))]).ravel()
    evaluation = train_predictor(
        replace(build_hypergraph(books, np.zeros(80)), membership_times=membership_times), target="future"
    )[1]
    assert evaluation.forecast.questions["new_pair"].auc.value > 0.7


@pytest.mark.parametrize(("extra", "method"), [("repeats", "auto"), ("oversized", "auto"), ("oversized", "hne")])
def test_pair_model_tolerates_repeats_and_oversized_hyperedges(extra, method):
    planted = make_synthetic_edges(120)
    parts = [planted] * 20 if extra == "repeats" else [planted, Hyperedges.from_sets([range(NODE_COUNT)])]
    predictor, evaluation = train_predictor(
        build_hypergraph(Hyperedges.concatenate(parts)), target="pairs", method=method
    )
    assert evaluation.auc.value > 0.85
    pairs = [
        [int(node) // GROUP_SIZE for node in suggestion["nodes"]] for suggestion in predictor.suggest_edges(limit=20)[0]
    ]
    assert [first == second for first, second in pairs] == [True] * 20


@pytest.mark.parametrize(
    ("times", "settings", "expected_message"),
    [
        (None, {"target": "future"}, "no hyperedge has one"),
        (np.ones(50), {"target": "future"}, "all hyperedges have the same time"),
        (np.arange(50), {"target": "future", "horizon": 50}, "span only 49"),
        (86_400.0 * np.arange(50), {"target": "future", "horizon": 90}, "between times is 86,400.*longer `horizon`"),
        (np.arange(50), {"target": "future", "cut_off": 49}, "range from time 0 to 49"),
        (None, {"target": "pairs", "cut_off": 3}, "`cut_off` needs times"),
    ],
)
def test_check_trainable_rejects_invalid_times(times, settings, expected_message):
    with pytest.raises(UntrainableError, match=expected_message):
        check_trainable(build_hypergraph(make_synthetic_edges(50), times), TrainingSettings(**settings))


def test_check_trainable_rejects_pairs_on_complete_graph():
    sets = [[first, second] for first in range(6) for second in range(first)]
    with pytest.raises(UntrainableError, match="already share a hyperedge"):
        check_trainable(build_hypergraph(sets, node_count=6), TrainingSettings(target="pairs"))


def test_weighted_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    scores, labels, weights = rng.integers(9, size=200), rng.random(200) < 0.3, rng.uniform(1, 9, 200)
    examples = ForecastExamples(None, None, None, labels, weights)
    assert examples.compute_auc(scores) == pytest.approx(roc_auc_score(labels, scores, sample_weight=weights))
    precision = average_precision_score(labels, scores, sample_weight=weights)
    assert compute_lift(scores, examples) == pytest.approx(precision / np.average(labels, weights=weights))
