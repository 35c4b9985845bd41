"""Predictions from a model trained on E. coli core."""

import json

import numpy as np
import pytest

from app.formats import ReadLimits, to_candidates
from app.formats.native.reader import to_nodes
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes
from models.learning import candidate_generation
from models.learning.dataset import Dataset
from models.learning.settings import TrainingSettings
from models.prediction.node_lookup import NodeFilter
from models.prediction.resolution import resolve_candidates
from models.predictor import load_predictor
from models.training import train_model
from tests.models.synthetic_data import make_synthetic_edges
from tests.models.textbook import load_textbook

PFK = "atp_c + f6p_c -> adp_c + fdp_c + h_c"


@pytest.fixture(scope="module")
def predictor():
    return load_predictor(train_model(load_textbook(), TrainingSettings(test_share=0.35)), load_textbook())


@pytest.fixture(scope="module")
def predictor_without_formulae():
    """An unevaluated model with one oversized hyperedge and one isolated node."""
    edges = Hyperedges.concatenate([make_synthetic_edges(100), Hyperedges.from_sets([range(20_000)])])
    hypergraph = Hypergraph.from_edges(Nodes.from_ids([*map(str, range(20_000)), "isolated"]), edges)
    return load_predictor(train_model(hypergraph, TrainingSettings(evaluate=False, epochs=1)), hypergraph)


def parse_candidates(*candidates):
    return to_candidates(list(candidates), "candidates", ReadLimits())


def test_score_depends_on_sides_and_coefficients(predictor):
    original, doubled, miscounted, backwards = predictor.score_candidates(
        parse_candidates(
            PFK,
            "2 atp_c + 2 f6p_c -> 2 adp_c + 2 fdp_c + 2 h_c",
            "atp_c + f6p_c -> 5 adp_c + 3 fdp_c + h_c",
            "adp_c + fdp_c + h_c -> atp_c + f6p_c",
        )
    )
    assert [item["known"] for item in (original, doubled, miscounted, backwards)] == [True, True, False, False]
    assert miscounted["score"] < original["score"] / 2
    [without_coefficients] = predictor.score_candidates(
        parse_candidates({"tail": ["h_c", "o2_c", "q8h2_c"], "head": ["h2o_c", "h_e", "q8_c"]})
    )
    assert without_coefficients["known"]


def test_score_uses_balanced_negatives_with_formulae(predictor):
    evaluation = predictor.context.model.evaluation
    assert "also balances" in evaluation.question
    assert evaluation.auc.value < evaluation.auc_by_fake["half"].value
    assert predictor.describe_scores("score") == {
        "question": evaluation.question,
        "calibrated": True,
        "as_if_not_stored": True,
    }
    [implausible] = predictor.score_candidates(parse_candidates("f6p_c + fum_c -> g6p_c + fum_e"))
    assert implausible["score"] < 0.8


def test_describe_scores_flags_uncalibrated_scores(predictor, predictor_without_formulae):
    assert not predictor_without_formulae.describe_scores("score")["calibrated"]
    assert not predictor.describe_scores("suggest")["calibrated"]


def score_candidates(predictor, *candidates, nodes=(), explain=False):
    return predictor.score_candidates(parse_candidates(*candidates), explain, to_nodes(nodes, ReadLimits()))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("atp_c + f6p_c -> adp_c + fdp_c", PFK),
        ("atp + f6p -> adp + fdp + h", PFK),
        ("ATP + cpd00072 -> ADP + fdp", PFK),
        ("Atp[c] + kegg:C00085 -> ADP (cytosol) + D-fructose 1,6-BISPHOSPHATE + 2 H+", PFK),
        ("ATP -> AMP + 2 phosphate", "atp_c + 2 h2o_c -> amp_c + 2 pi_c + 2 h_c"),
        ("CC(=O)C(=O)O>>CC=O.O=C=O", "pyr_c + h_c -> acald_c + co2_c"),
        ("pyr_e + h_e -> pyruvate + H+", "pyr_e + h_e -> pyr_c + h_c"),
        ("ADP + Pi + 4 h_e <=> ATP + water", "adp_c + pi_c + 4 h_e <=> atp_c + h2o_c + 3 h_c"),
        ("ATP + D-glucose -> ADP + g6p", "atp_c + glc__D_c -> adp_c + g6p_c + h_c"),
        ("L-histidine -> histamine + CO2", "his__L_c + h_c -> hista_c + co2_c"),
        ("ethanol -> acetaldehyde", "etoh_c -> acald_c"),  # it lacks electrons, which nothing supplies
        ("ATP -> ADP + Pi + H2O", "atp_c -> adp_c + pi_c + h2o_c"),  # typed water is never moved
    ],
)
def test_score_is_independent_of_notation(predictor, typed, expected):
    actual, reference = score_candidates(predictor, typed, expected)
    assert actual["resolved_equation"] == reference["resolved_equation"] == expected
    assert 0 <= actual["score"] == reference["score"]
    assert (actual["known"], actual["delta_g"]) == (reference["known"], reference["delta_g"])


def test_score_supplies_proton_to_node_set(predictor):
    typed, full = score_candidates(predictor, ["ATP", "f6p", "ADP", "fdp"], ["atp_c", "f6p_c", "adp_c", "fdp_c", "h_c"])
    assert (typed["score"], typed["known"]) == (full["score"], True)
    assert typed["resolved_equation"] == "adp_c, atp_c, f6p_c, fdp_c, h_c"


def test_score_reads_smiles_as_structure_and_text_as_name(predictor):
    smiles, name = score_candidates(predictor, "CO.O=O>>C=O.OO", "CO + H2O -> CO2 + H2")
    assert smiles["resolved_equation"] == "meoh_c + o2_c -> fald_c + h2o2_c"
    assert name["resolved_equation"] == "co_c + h2o_c -> co2_c + h2_c"
    assert name["unknown_nodes"] == ["CO", "H2"]


def test_ambiguous_name_returns_choices(predictor):
    [result] = score_candidates(predictor, "ATP + glucose + xylulose -> ADP")
    assert result["score"] is None
    assert list(result["choices"]) == ["xylulose"]
    assert predictor.complete_queries([["xylulose", "h_c"]]) == [[]]


def test_single_letters_are_not_looked_up_as_synonyms(predictor):
    [result] = score_candidates(predictor, "X + ATP + O2 -> Y + ADP + H")
    assert (result["score"], result["resolved_equation"]) == (None, "X + atp_c + o2_c -> Y + adp_c + h_c")


def test_declared_structure_is_scored_and_batch_independent(predictor):
    nodes = [
        {"id": "X", "smiles": "OCCCCCCF"},
        {"id": "XP", "smiles": "FCCCCCCOP(=O)([O-])[O-]"},
        {"id": "keto acid", "smiles": "CC(=O)C(=O)O"},
    ]
    kinase, alias = "X + ATP -> XP + ADP", "PEP + ADP -> keto acid + ATP"
    results = score_candidates(predictor, "urea -> 2 NH3 + CO2", kinase, alias, nodes=nodes)
    assert results[1] == score_candidates(predictor, kinase, nodes=nodes[1::-1])[0]
    assert (results[1]["resolved_equation"], results[1]["unknown_nodes"]) == (
        "X + atp_c -> XP + adp_c + h_c",
        ["X", "XP"],
    )
    assert results[1]["score"] > 0
    assert results[2]["known"]
    assert score_candidates(predictor, kinase)[0]["score"] is None  # the nodes lasted for one request


def test_model_without_structures_rejects_new_compound(predictor, monkeypatch):
    monkeypatch.setattr(predictor.context.scorer, "uses_structures", False)
    [result] = score_candidates(predictor, "L-histidine -> histamine + CO2")
    assert (result["score"], result["unknown_nodes"]) == (None, ["L-histidine", "histamine"])


def test_delta_g_follows_direction_shown(predictor):
    forward, backward, unbalanced = score_candidates(
        predictor, "ATP -> ADP + Pi", "ADP + Pi -> ATP", "atp_c -> adp_c", explain=True
    )
    assert forward["delta_g"]["value"] == -backward["delta_g"]["value"] == pytest.approx(-46, abs=2)  # eQuilibrator's
    assert unbalanced["delta_g"] is None
    assert forward["evidence"]["delta_g"] == forward["delta_g"]
    assert forward["evidence"]["smiles"]["h2o_c"] == "O"
    assert forward["evidence"]["similar_transformation"]["id"] != "ATPM"
    [direction] = predictor.predict_directions(parse_candidates("ADP + Pi -> ATP"))
    assert direction["delta_g"] == forward["delta_g"]


def test_direction_follows_stored_reaction(predictor):
    kinase, kinase_set, isomerase, new = predictor.predict_directions(
        parse_candidates(
            "ATP + pyruvate -> PEP + ADP", ["pyruvate", "ATP", "PEP", "ADP"], "f6p -> g6p", "pep -> pyr + pi"
        )
    )
    assert kinase == kinase_set
    assert (kinase["equation"], kinase["resolved_equation"]) == (
        "ADP + PEP -> ATP + pyruvate",
        "adp_c + h_c + pep_c -> atp_c + pyr_c",
    )
    assert (kinase["known"], kinase["probability"], kinase["reversible"]) == (True, 1, 0)
    context = predictor.context
    stored = resolve_candidates(context, parse_candidates(kinase["resolved_equation"])).edges
    [expected] = context.calibrate_logits("direction", context.scorer.score_orientation(stored))
    assert kinase["predicted_probability"] == pytest.approx(expected, abs=1e-5)
    assert (isomerase["equation"], isomerase["reversible"]) == ("g6p <=> f6p", 1)
    assert (new["known"], new["predicted_probability"]) == (False, new["probability"])


def test_direction_keeps_order_of_input_that_it_cannot_judge(predictor):
    equations = ["zoo1 + atp_c -> qux1 + adp_c", "zoo1 + foo1 <=> 2 qux1"]
    *results, node_set = predictor.predict_directions(parse_candidates(*equations, ["zoo1", "foo1", "qux1"]))
    assert [(r["equation"], r["resolved_equation"], r["probability"]) for r in results] == [
        (equation, equation, None) for equation in equations
    ]
    assert node_set["tail"] + node_set["head"] == ["zoo1", "foo1", "qux1"]


def test_complete_accepts_names_and_new_compounds(predictor):
    [by_name, with_new_compound] = predictor.complete_queries(
        [["ATP", "f6p", "H+"], ["acetyl-CoA", "butanol"]], limit=3
    )
    assert by_name == predictor.complete_queries([["atp_c", "f6p_c", "h_c"]], limit=3)[0]
    assert with_new_compound != predictor.complete_queries([["acetyl-CoA", "foo1"]], limit=3)[0]
    [among] = predictor.complete_queries([["atp_c", "h_c"]], node_filter=NodeFilter(among=["pyruvic acid"]))
    assert {item["node"] for item in among} == {"pyr_c", "pyr_e"}


def test_score_distinguishes_unknown_nodes(predictor_without_formulae):
    candidates = [["0", "7", *(f"new{index}" for index in range(count))] for count in (1, 2, 20)]
    results = score_candidates(predictor_without_formulae, *candidates, explain=True)
    assert len({result["score"] for result in results} - {None}) == 3
    assert results[1] == score_candidates(predictor_without_formulae, candidates[1], explain=True)[0]
    assert results[2]["evidence"]["nodes"] == ["0", "7"]


def test_non_chemical_hypergraph_ignores_compound_names(predictor_without_formulae):
    named, unnamed = score_candidates(predictor_without_formulae, ["0", "7", "water"], ["0", "7", "new"])
    assert named == unnamed | {"unknown_nodes": ["water"]}
    assert "resolved_equation" not in named


def test_score_allows_unknown_node_only_without_formulae(predictor, predictor_without_formulae):
    [reaction] = predictor.score_candidates(parse_candidates("atp_c + new -> adp_c + fdp_c + h_c"))
    assert (reaction["score"], reaction["unknown_nodes"]) == (None, ["new"])
    with_unknown, isolated = predictor_without_formulae.score_candidates([["0", "7", "new"], ["0", "7", "isolated"]])
    assert 0 < with_unknown["score"] < 1
    assert (with_unknown.get("isolated_nodes"), isolated["isolated_nodes"]) == (None, ["isolated"])


def test_complete_scores_all_nodes_independently_of_limit(predictor):
    query = ["atp_c", "glu__L_c", "pi_c"]
    [top_results], [all_results] = (
        predictor.complete_queries([query], limit=3),
        predictor.complete_queries([query], limit=1000),
    )
    assert top_results == all_results[:3]
    assert len(all_results) == len(load_textbook().nodes) - len(query)
    assert sum(item["score"] for item in all_results) < 0.99
    [among] = predictor.complete_queries([query], node_filter=NodeFilter(among=["adp_c", "o2_e"]))
    assert {item["node"] for item in among} == {"adp_c", "o2_e"}
    unlimited = {item["node"]: item["score"] for item in all_results}
    assert among[0]["score"] / among[1]["score"] == pytest.approx(
        unlimited[among[0]["node"]] / unlimited[among[1]["node"]], rel=1e-3
    )


def test_member_proposer_uses_balance_when_node_count_is_limited(monkeypatch):
    monkeypatch.setattr(candidate_generation, "MAX_COMPLETION_CANDIDATES", 3)
    data = Dataset.from_hypergraph(load_textbook())
    query = np.sort([data.nodes.index[node] for node in ("cit_c", "h2o_c")]).astype(np.int32)
    missing = data.nodes.index["acon_C_c"]
    [held_out] = data.index.find_rows(Hyperedges.from_sets([[*query, missing]]).keys)
    assert missing in candidate_generation.CompletionGenerator(data)(query, held_out)[0]


def test_describe_queries_reports_stored_and_unknown_nodes(predictor):
    stored, incomplete, unknown = predictor.describe_queries(
        [["g6p_c", "f6p_c"], ["atp_c", "f6p_c", "adp_c", "h_c"], ["g6p_c", "new"]]
    )
    assert (stored["known"], incomplete["known"]) == (True, False)
    assert (incomplete["stored_with"], unknown["unknown_nodes"]) == (["fdp_c"], ["new"])


def test_direction_keeps_coefficients_and_orients_evidence(predictor):
    directed, undirected, unbalanceable = predictor.predict_directions(
        parse_candidates(
            "5 adp_c + fdp_c + h_c -> atp_c + f6p_c", ["q8h2_c", "o2_c", "h2o_c", "q8_c"], ["g6p_c", "nh4_c"]
        ),
        explain=True,
    )
    amounts = dict(
        zip(
            directed["tail"] + directed["head"],
            directed["tail_coefficients"] + directed["head_coefficients"],
            strict=True,
        )
    )
    assert amounts["adp_c"] == 5
    assert directed["evidence"]["balance"]["difference"]["C"] == (40 if "adp_c" in directed["head"] else -40)
    assert ("adp_c" in directed["evidence"]["equation"].partition("->")[2]) == ("adp_c" in directed["head"])
    assert undirected["evidence"]["balance"]["status"] == "balanced"
    assert len({*undirected["tail_coefficients"], *undirected["head_coefficients"]}) == 2
    assert (unbalanceable["tail_coefficients"], unbalanceable["evidence"]["balance"]["written"]) == (None, False)


def test_evidence_reports_undirected_set_as_balanceable(predictor):
    [result] = predictor.score_candidates([["g6p_c", "f6p_c"]], explain=True)
    assert result["evidence"]["balance"] == {
        "status": "balanceable",
        "written": False,
        "difference": {},
        "without_formula": [],
    }


def test_suggest_only_model_returns_same_suggestions(predictor):
    suggest_only = load_predictor(
        train_model(load_textbook(), TrainingSettings(test_share=0.35, suggest_only=True)), load_textbook()
    )
    assert suggest_only.suggest_edges(limit=5, containing=["pyr_c"]) == predictor.suggest_edges(
        limit=5, containing=["pyr_c"]
    )
    assert not suggest_only.describe_scores("score")["as_if_not_stored"]


def test_evidence_truncates_oversized_hyperedge(predictor_without_formulae):
    [result] = predictor_without_formulae.score_candidates([["15000", "15001"]], explain=True)
    [oversized] = result["evidence"]["closest"]
    assert (oversized["size"], oversized["shared"]) == (20_000, ["15000", "15001"])
    assert len(json.dumps(result)) < 2000
