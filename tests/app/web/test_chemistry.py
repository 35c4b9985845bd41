"""Structures, Gibbs energies and directions in the web page."""

import json
from urllib.parse import quote

import cobra
import pytest
from playwright.sync_api import expect

from tests.app.web.samples import build_page_url


@pytest.fixture(scope="module")
def core_model(client):
    """A ready model of the E. coli core network."""
    stored = client.upload_hypergraph(json.loads(cobra.io.to_json(cobra.io.load_model("textbook"))))
    return client.wait_for_status(client.start_training(stored["id"], epochs=2), "ready")


def score_equation(page, model, equation):
    """Open the score view for `equation`, and return the direction card."""
    page.goto(build_page_url(model, "score", "&q=" + quote(equation)))
    expect(page.get_by_label("Type a reaction")).to_have_value(equation)
    expect(page.get_by_role("heading", name="Evidence")).to_be_visible()
    return page.locator(".card", has=page.get_by_role("heading", name="Direction"))


def test_import_report_counts_structures_and_energies(page, client, core_model):
    report = client.request_json("GET", f"/hypergraphs/{core_model['hypergraph']}")["report"]
    page.goto(build_page_url(core_model, "data"))
    for label, field in (("with a structure", "structure_count"), ("with a Gibbs energy", "energy_count")):
        expect(page.locator(".facts > div", has_text=label).locator("dd")).to_have_text(f"{report[field]} of 72")


def test_score_view_draws_resolved_reaction_with_its_energy(page, client, core_model):
    equation = "ATP + f6p -> ADP + fdp"
    (result,) = client.get_predictions("/score", core_model, candidates=[equation], explain=True)
    direction_card = score_equation(page, core_model, equation)

    expect(page.get_by_text("Interpreted as")).to_contain_text("atp_c + f6p_c → adp_c + fdp_c + h_c")
    expect(direction_card).to_contain_text("As stored")
    expect(direction_card).to_contain_text(f"ΔG′ −{-result['delta_g']['value']:.1f}")
    drawing = page.get_by_role("img", name="Structure of D-Fructose 6-phosphate").first
    expect(drawing).to_have_js_property("complete", True)
    assert drawing.evaluate("image => image.naturalWidth") > 0
    expect(page.locator("section.wide", has_text="most similar known transformation")).to_contain_text(
        result["evidence"]["similar_transformation"]["equation"].replace("->", "→").replace("<=>", "⇌")
    )


def test_direction_card_reports_opposite_only_between_irreversible_equations(page, core_model):
    for equation, arrow, is_opposite in (
        ("adp_c + fdp_c + h_c -> atp_c + f6p_c", "→", True),
        ("adp_c + fdp_c + h_c <=> atp_c + f6p_c", "→", False),
        ("f6p_c -> g6p_c", "⇌", False),
        ("g6p_c -> f6p_c", "⇌", False),
    ):
        direction_card = score_equation(page, core_model, equation)
        expect(direction_card.locator(".equation")).to_contain_text(arrow)
        expect(direction_card.get_by_text("Opposite")).to_have_count(int(is_opposite))


def test_direction_card_gives_no_probability_for_unbalanced_reaction(page, core_model):
    direction_card = score_equation(page, core_model, "co2_c -> nh4_c")
    expect(direction_card).to_contain_text("can't run in either direction")
    expect(direction_card).not_to_contain_text("%")


def test_score_view_reports_new_compound_as_scored_from_structure(page, core_model):
    score_equation(page, core_model, "propanal + nadh_c + h_c -> propan-1-ol + nad_c")
    expect(page.get_by_text("scored from the molecular structure")).to_contain_text("propanal")
    expect(page.get_by_text("Check the spelling")).to_have_count(0)
