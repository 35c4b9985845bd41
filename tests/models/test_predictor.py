import weakref
from dataclasses import replace

import numpy as np
import pytest

from models.core.errors import InvalidInputError, UnanswerableError
from models.core.garbage_collection import pause_garbage_collection
from models.core.hyperedges import Hyperedges, Reaction
from models.gapfilling.review import review_suggestions
from models.learning.settings import TrainingSettings
from models.predictor import load_predictor
from models.training import train_model
from tests.models.synthetic_data import GROUP_SIZE, NODE_COUNT, make_synthetic_edges
from tests.models.synthetic_metabolism import make_metabolic_hypergraph

OUTLIER_EDGE = Hyperedges.from_sizes(np.array([3]), np.array([0, 7, 90]), np.array([-1.0, 1.0, 1.0]))


def to_node_id_lists(edges):
    return [[str(node) for node in edges.nodes[edges.get_entry_slice(row)]] for row in range(len(edges))]


def make_reaction(tail, head):
    return Reaction(dict.fromkeys(tail, 1), dict.fromkeys(head, 1))


def is_in_one_group(nodes):
    return len({int(node) // GROUP_SIZE for node in nodes}) == 1


@pytest.fixture(scope="module")
def hypergraph():
    base = make_metabolic_hypergraph(500)
    return replace(base, edges=Hyperedges.concatenate([OUTLIER_EDGE, base.edges]), pseudo=np.zeros(501, bool))


@pytest.fixture(scope="module")
def stored_sets(hypergraph):
    return set(map(frozenset, to_node_id_lists(hypergraph.edges)))


@pytest.fixture(scope="module")
def predictor(hypergraph):
    return load_predictor(train_model(hypergraph, TrainingSettings()), hypergraph)


def get_scores(predictor, candidates):
    return [result["score"] for result in predictor.score_candidates(candidates)]


def test_predictions_ignore_batch_and_node_order(predictor):
    candidates = [
        *to_node_id_lists(make_synthetic_edges(1500, seed=7)),
        make_reaction(["0"], ["7", "8"]),
        ["0", "nobody", "7"],
    ]
    batch_results, indices = predictor.score_candidates(candidates), [*range(0, 1500, 50), 1500, 1501]
    reversed_candidates = [item[::-1] if isinstance(item, list) else item for item in candidates]
    assert [batch_results[index] for index in indices] == [
        predictor.score_candidates([reversed_candidates[index]])[0] for index in indices
    ]
    assert [predictor.predict_directions(candidates[-20:])[index] for index in range(20)] == [
        predictor.predict_directions([item])[0] for item in candidates[-20:]
    ]


def test_score_is_unbiased_for_stored_edges_and_low_for_outlier(predictor, hypergraph, stored_sets):
    new = [
        nodes for nodes in to_node_id_lists(make_synthetic_edges(400, seed=7)) if frozenset(nodes) not in stored_sets
    ]
    outlier, *others = results = predictor.score_candidates(to_node_id_lists(hypergraph.edges))
    assert all(result["known"] for result in results)
    typical = np.array([result["score"] for result in others])
    assert typical.mean() == pytest.approx(np.mean(get_scores(predictor, new)), abs=0.05)
    assert outlier["score"] < min(0.2, np.quantile(typical, 0.01))


def test_predictor_frees_model_without_garbage_collection():
    hypergraph = make_metabolic_hypergraph(50)
    model = train_model(hypergraph, TrainingSettings(epochs=1))
    with pause_garbage_collection():
        predictor, model_ref = load_predictor(model, hypergraph), weakref.ref(model)
        predictor.suggest_edges(limit=1, containing=["0"], explain=True)
        del model, predictor
        assert model_ref() is None


def test_score_lists_unknown_nodes_and_returns_none(predictor):
    one_unknown, two_unknown = predictor.score_candidates([["0", "7", "new"], ["0", "new", "newer"]])
    assert (one_unknown["unknown_nodes"], two_unknown["unknown_nodes"]) == (["new"], ["new", "newer"])
    assert (one_unknown["score"], two_unknown["score"]) == (None, None)  # these nodes have formulae
    assert predictor.complete_queries([["new"]]) == [[]]


def test_direction_ignores_input_order_and_finds_sides(predictor):
    original, swapped, undirected = predictor.predict_directions(
        [make_reaction(["1", "2"], ["8"]), make_reaction(["8"], ["2", "1"]), ["8", "2", "1"]]
    )
    assert original == swapped
    assert (original["tail"], original["head"]) == (undirected["tail"], undirected["head"]) == (["1", "2"], ["8"])
    assert original["probability"] > 0.9
    assert 0.05 < original["reversible"] < 0.5
    [large] = predictor.predict_directions([[str(node) for node in range(60)]])
    assert sorted(map(int, large["tail"] + large["head"])) == list(range(60))
    assert min(len(large["tail"]), len(large["head"])) > 10
    with pytest.raises(InvalidInputError, match=r"reactions\[0\] has an empty side"):
        predictor.predict_directions([make_reaction(["1"], [])])


def test_evidence_matches_stored_hyperedges(predictor, stored_sets):
    [result] = predictor.score_candidates([make_reaction(["1", "2"], ["8", "50"])], explain=True)
    evidence, query_nodes = result["evidence"], {"1", "2", "8", "50"}
    assert evidence["weakest_member"]["node"] == "50"
    assert evidence["balance"]["difference"] == {"C": 1, "H": 2}
    best = max(len(query_nodes & edge) / len(query_nodes | edge) for edge in stored_sets)
    assert evidence["closest"][0]["jaccard"] == pytest.approx(best, abs=1e-4)
    assert all(frozenset(neighbour["nodes"]) in stored_sets for neighbour in evidence["closest"])
    assert evidence["contributions"][0]["effect"] < 0
    [stored_result] = predictor.score_candidates([["0", "7", "90"]], explain=True)
    assert stored_result["evidence"]["closest"][0]["jaccard"] < 1


def test_completions_and_suggestions_are_new_and_within_groups(predictor, stored_sets):
    queries = [sorted(edge)[1:] for edge in sorted(stored_sets, key=sorted) if len(edge) > 2 and is_in_one_group(edge)][
        :30
    ]
    responses = zip(queries, predictor.complete_queries(queries, limit=3), strict=True)
    completed = [[*query, item["node"]] for query, completions in responses for item in completions]
    generated = [item["nodes"] for item in predictor.suggest_edges(limit=90)[0]]
    for proposed in completed, generated:
        assert len(proposed) == 90
        assert stored_sets.isdisjoint(map(frozenset, proposed))
        assert np.mean([is_in_one_group(nodes) for nodes in proposed]) > 0.9


def test_suggestions_support_paging_filtering_and_review(predictor):
    first, total = predictor.suggest_edges(limit=10)
    assert predictor.suggest_edges(limit=5, offset=5) == (first[5:], total)
    assert all({"3", "9"} <= set(item["nodes"]) for item in predictor.suggest_edges(containing=["3", "9"])[0])
    assert review_suggestions(predictor, [first[2]["id"]], force=True)[0].scores == [first[2]["score"]]
    with pytest.raises(InvalidInputError, match="not among"):
        review_suggestions(predictor, ["new_1_999"])
    with pytest.raises(UnanswerableError, match="no node embeddings"):
        predictor.get_embeddings()


@pytest.mark.parametrize("method", ["auto", "ugcn", "dgcn"])
def test_suggest_ranks_pool_and_ignores_its_written_direction(hypergraph, method):
    rng = np.random.default_rng(0)
    hypergraph = replace(hypergraph, nodes=replace(hypergraph.nodes, formulas=[None] * NODE_COUNT))  # few would balance
    noise = Hyperedges.from_sets([rng.choice(NODE_COUNT, 3, replace=False) for _ in range(600)])
    entries = Hyperedges.concatenate(
        [make_synthetic_edges(60, 7, True), replace(noise, coefficients=np.tile([-1.0, 1, 1], 600))]
    )
    entries = replace(entries.swap_sides(), reversible=np.ones(660, bool))
    pool = replace(hypergraph, edges=entries, pseudo=np.zeros(660, bool))
    model = train_model(hypergraph, TrainingSettings(method=method, epochs=None if method == "auto" else 5), pool)
    top = load_predictor(model, hypergraph).suggest_edges(limit=25)[0]
    assert np.mean([is_in_one_group(item["nodes"]) for item in top]) > 0.85
    recovery = model.evaluation.recovery.top100
    assert recovery.found > 2 * max(recovery.chance, 1)
    if method != "ugcn":
        assert np.mean([int(node) % GROUP_SIZE < GROUP_SIZE // 2 for item in top for node in item["tail"]]) > 0.85
