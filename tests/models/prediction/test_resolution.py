"""Resolution of candidates on hypergraphs without formulas: new nodes, reaction SMILES and protons."""

import json

import numpy as np
import pytest

from app.formats import ReadLimits, to_candidates
from app.formats.native.reader import to_nodes
from models.chemistry.equations import format_equation
from models.core.errors import InvalidInputError
from models.learning.dataset import Dataset
from models.learning.settings import TrainingSettings
from models.prediction.balancing import ReactionBalancer
from models.predictor import load_predictor
from models.training import train_model
from tests.app.formats.support import import_content

TOPIC_COUNT, TOPIC_SIZE = 8, 20


def train_predictor(content, **settings):
    hypergraph = import_content(content).hypergraph
    return load_predictor(train_model(hypergraph, TrainingSettings(evaluate=False, **settings)), hypergraph)


def score_candidates(predictor, candidates, nodes=()):
    limits = ReadLimits()
    return predictor.score_candidates(to_candidates(candidates, "candidates", limits), nodes=to_nodes(nodes, limits))


@pytest.fixture(scope="module")
def topic_predictor():
    """Each hyperedge joins papers of one topic, and each paper has its topic as a feature."""
    rng = np.random.default_rng(0)
    topics = [[f"p{topic}_{paper}" for paper in range(TOPIC_SIZE)] for topic in range(TOPIC_COUNT)]
    nodes = [{"id": id, "features": {f"word{topic}": 1}} for topic, ids in enumerate(topics) for id in ids]
    hyperedges = [rng.choice(ids, 3, replace=False).tolist() for ids in topics for _ in range(8)]
    return train_predictor(json.dumps({"hyperedges": hyperedges, "nodes": nodes}))


def test_declared_features_decide_score(topic_predictor):
    nodes = [{"id": f"new{topic}", "features": {"unseen word": 5, f"word{topic}": 1}} for topic in range(TOPIC_COUNT)]
    candidates = [["p3_0", node["id"]] for node in nodes]
    results = score_candidates(topic_predictor, candidates, nodes)
    assert np.argmax([result["score"] for result in results]) == 3
    assert results[3]["unknown_nodes"] == ["new3"]
    assert (
        score_candidates(topic_predictor, candidates[3:4], [{"id": "new3", "features": {"word3": 1}}]) == results[3:4]
    )
    assert score_candidates(topic_predictor, candidates[3:4])[0]["score"] is None


def test_declaration_does_not_override_stored_node(topic_predictor):
    candidates = [["p3_0", "p3_1", "new"]]
    redeclared = score_candidates(topic_predictor, candidates, [{"id": "p3_1", "features": {"word5": 1}}])
    assert redeclared == score_candidates(topic_predictor, candidates)


@pytest.mark.parametrize("features", [[1, 0], {"wrod1": 1}])
def test_mismatched_features_are_rejected(topic_predictor, features):
    with pytest.raises(InvalidInputError, match="word0") as error:
        score_candidates(topic_predictor, [["p3_0", "new"]], [{"id": "new", "features": features}])
    assert error.value.code == "feature_mismatch"


def test_new_molecules_are_scored_from_smiles_or_names():
    acyls, amines = ["C" * length for length in range(2, 9)], ["C" * length for length in range(1, 8)]
    lines = [f"{acyl}C(=O)Cl.N{amine}>>{acyl}C(=O)N{amine}" for acyl in acyls for amine in amines]
    smiles, named, xenon = score_candidates(
        train_predictor("\n".join(lines)),
        [
            "Nc1ccccc1.CC(=O)Cl>>CC(=O)Nc1ccccc1",
            "aniline + ClC(C)=O -> O=C(C)Nc1ccccc1",
            "Nc1ccccc1.CC(=O)Cl>>[Xe]",
        ],
    )
    assert (named["score"], named["resolved_equation"]) == (smiles["score"], smiles["resolved_equation"])
    assert smiles["score"] > 2 * xenon["score"]


def test_protons_follow_stored_reaction_and_compound_table():
    """This hypergraph has no formulas, and its last reaction has one proton too many."""
    lines = [
        "atp_c + glc__D_c -> adp_c + g6p_c + h_c",
        "atp_c + f6p_c -> adp_c + fdp_c + h_c",
        "g6p_c <=> f6p_c",
        "fdp_c + h2o_c -> f6p_c + pi_c",
        "etoh_c + nad_c <=> acald_c + nadh_c + h_c",
        "glc__D_e + h_e -> glc__D_c + h_c",
        "pep_c + adp_c + 2 h_c -> pyr_c + atp_c",
    ]
    hypergraph = import_content("\n".join(lines)).hypergraph
    data = Dataset.from_hypergraph(hypergraph)
    typed = ["pyr_c + atp_c -> pep_c + adp_c", "atp_c -> adp_c + pi_c", "glc__D_e -> glc__D_c"]
    edges = import_content("\n".join(lines + typed)).hypergraph.edges.select_rows(slice(len(lines), None))
    balanced = ReactionBalancer(data).balance_edges(data, edges, np.ones(len(typed), bool))
    assert [format_equation(balanced, row, data.nodes.ids) for row in range(len(typed))] == [
        "pyr_c + atp_c -> pep_c + adp_c + 2 h_c",
        "atp_c + h2o_c -> adp_c + pi_c + h_c",
        "glc__D_e -> glc__D_c",
    ]
