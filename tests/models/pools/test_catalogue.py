"""The real catalogue, with cobra's E. coli core model as the draft."""

from dataclasses import replace

import numpy as np
import pytest

from app import catalogue
from app.catalogue import CATALOGUE
from models.core.errors import UnanswerableError
from models.core.hyperedges import Reaction
from models.core.hypergraph import Hypergraph
from models.integrity import check_model
from models.learning.settings import TrainingSettings
from models.model import Model
from models.pools.matching import build_dataset
from models.pools.references import tabulate_references
from models.predictor import load_predictor
from models.training import train_model
from tests.models.textbook import load_textbook

pytestmark = pytest.mark.skipif(not catalogue.is_installed(), reason="the bigg extra is not installed")


def get_reference(model_id):
    return next(reference.hypergraph for reference in CATALOGUE if model_id in reference.name)


def train_predictor(**settings):
    model = train_model(load_textbook(), TrainingSettings(**settings), CATALOGUE, references=CATALOGUE)
    return load_predictor(Model.from_bytes(model.to_bytes()), load_textbook())


@pytest.fixture(scope="module")
def predictor():
    return train_predictor(suggest_only=True, evaluate=False)


def test_suggest_only_model_has_no_networks(predictor):
    assert predictor.context.model.learned == {}
    check_model(predictor.context.model, load_textbook())
    with pytest.raises(UnanswerableError) as error:
        predictor.score_candidates([Reaction({"g6p_c": 1}, {"f6p_c": 1})])
    assert error.value.code == "suggest_only_model"


def test_suggestions_do_not_depend_on_settings(predictor):
    trained = train_predictor(seed=5, epochs=1, hidden_size=4)
    assert trained.context.model.evaluation.recovery.hidden > 0
    assert trained.suggest_edges(200) == predictor.suggest_edges(200)


def test_prokaryote_gets_no_eukaryotic_or_lumped_reactions(predictor):
    candidate_ids = set(predictor.context.model.pool.edge_ids)
    excluded_ids = {"CSm", "SQLEr", "FAS160", "FASC181ACP", "FAO1"}
    assert excluded_ids <= set(catalogue.load_pool().edge_ids)
    assert not excluded_ids & candidate_ids
    assert {"3OAS160", "SULR_1", "NIT1b", "MCR"} <= candidate_ids


def test_lumped_reaction_is_kept_for_draft_of_its_reference():
    whole = get_reference("iYO844")
    rows = np.flatnonzero(np.array(whole.edge_ids) != "KAS1")
    draft = Hypergraph.from_edges(whole.nodes, whole.edges.select_rows(rows))
    candidate_ids = CATALOGUE.match_draft(draft)[1].candidates.edge_ids
    assert ("KAS1" in candidate_ids, "FAS160" in candidate_ids) == (True, False)


def test_eukaryote_without_organelles_gets_whole_pool():
    mouse = get_reference("iMM1415")
    in_organelle = np.array([not node.endswith(("_c", "_e")) for node in mouse.nodes.ids])
    edges = mouse.edges.select_rows(mouse.edges.count_entries(in_organelle[mouse.edges.nodes]) == 0)
    used_nodes, nodes = np.unique(edges.nodes, return_inverse=True)
    cell = Hypergraph.from_edges(mouse.nodes.select_rows(used_nodes.tolist()), replace(edges, nodes=nodes.astype("i4")))
    assert CATALOGUE.match_draft(cell)[0] == "eukaryote"


def test_curated_directions_follow_written_direction(predictor):
    ranked, ids = predictor.suggester.get_ranked_pool(), predictor.context.model.pool.edge_ids
    assert ranked.curated_directions[[ids.index("HEX1"), ids.index("PGMT")]].tolist() == [[True, False], [True, True]]
    forwards, backwards = ranked.predict_directions(np.array([ids.index("HEX1")])).probability[0]
    assert (forwards, backwards) == pytest.approx((1, 0), abs=0.15)


def test_reference_table_equals_that_of_separately_matched_references():
    draft, pool = load_textbook(), CATALOGUE.load_pool("prokaryote")
    matched = pool.match_draft(draft)
    data = build_dataset(draft, matched.candidates)
    actual = pool.build_sources(draft, data, matched).table
    column = actual.names.index("Helicobacter pylori (iIT341)")
    expected = tabulate_references([catalogue.load_references()[column]], data, matched.translations)
    actual_flags, expected_flags = (
        table.get_flags(table.find_rows(data.pool, data.roles)[0]).toarray() for table in (actual, expected)
    )
    assert np.count_nonzero(expected_flags) > 300
    assert (actual_flags[:, column] == expected_flags[:, 0]).all()
