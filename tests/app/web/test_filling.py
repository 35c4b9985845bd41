"""The fill form and the fill result in the web page."""

import json
import re

import cobra
import pytest
from playwright.sync_api import expect

from tests.app.web.samples import CHAIN, choose_file, click_slowly, download_file, run_cobra_example


def open_fill(page, client, model, **settings):
    fill = client.request_json("POST", "/fills?wait=120", 202, json={"model": model["id"], **settings})
    page.goto(f"/#/{model['hypergraph']}/fill?fill={fill['id']}")


def test_fill_is_one_request_and_lists_leads_without_adding_them(page, client, chain_model, tmp_path):
    draft = client.upload_hypergraph(CHAIN)["id"]
    page.goto(f"/#/{draft}/fill")
    page.get_by_label("Pool", exact=True).select_option(chain_model["pool"])
    choose_file(page, "medium.csv", "compound,uptake\nglc__D,5\n", "Or drop your own media")
    page.get_by_role("button", name="Use").click()
    expect(page.get_by_role("checkbox", name="medium.csv")).to_be_checked()
    with page.expect_request(lambda request: request.method == "POST") as request:
        page.get_by_role("button", name="Fill the gaps").click()
    assert request.value.url.endswith("/fills")
    assert request.value.post_data_json["hypergraph"] == draft
    page.wait_for_url("**fill=*")
    page.reload()

    expect(page.get_by_role("heading", name="It grows on medium.csv")).to_be_visible()
    expect(page.locator("section", has=page.get_by_role("heading", name="Leads"))).to_contain_text("SIDE1")
    filled = cobra.io.from_json(download_file(page, "Download filled model")[1])
    assert len(filled.reactions) == len(CHAIN["reactions"]) + 1
    assert filled.slim_optimize() == pytest.approx(1)
    with_medium = cobra.io.from_json(download_file(page, "Download with the medium applied")[1])
    assert with_medium.slim_optimize() == pytest.approx(0.5)
    assert float(run_cobra_example(page, tmp_path)) == pytest.approx(0.5)


def test_unmet_fill_is_shown_as_failure(page, client, chain_model):
    open_fill(page, client, chain_model, conditions=[{"name": "sugar", "medium": {"glc__D": 10}}], min_growth=50)
    expect(page.get_by_role("alert")).to_contain_text("The fill failed")
    expect(page.get_by_role("alert")).to_contain_text("“Minimum growth rate” is 50")
    expect(page.get_by_role("button", name="Download partial result")).to_be_visible()
    expect(page.get_by_role("button", name="Download filled model")).to_have_count(0)


def test_refill_form_shows_secretion_and_can_remove_it(page, client, chain_model):
    open_fill(page, client, chain_model, conditions=[{"medium": {"glc__D": 10}, "secretes": ["glc__D_e"]}])
    page.get_by_role("link", name="Change and fill again").click()
    secretion_field = page.get_by_label("It must secrete")
    expect(secretion_field).to_be_visible()
    expect(secretion_field).to_have_value("glc__D_e")
    secretion_field.fill("")
    with page.expect_request("**/fills") as request:
        page.get_by_role("button", name="Fill the gaps").click()
    assert request.value.post_data_json["conditions"][0]["secretes"] == []


def test_submit_button_takes_first_click_after_rejection(page, chain_model):
    page.set_viewport_size({"width": 1200, "height": 2000})
    page.goto(f"/#/{chain_model['hypergraph']}/fill")
    page.get_by_label("Its own medium").check()
    page.get_by_text("More options").click()
    page.get_by_label("Biomass reaction").fill("NO_SUCH_REACTION")
    button = page.get_by_role("button", name="Fill the gaps")
    button.click()
    expect(page.get_by_role("alert")).to_contain_text("NO_SUCH_REACTION")
    page.get_by_label("Biomass reaction").fill("BIOMASS")
    click_slowly(page, button)
    expect(page.get_by_role("heading", name="It grows on")).to_be_visible()


def test_cobra_example_runs_for_sbml_with_escaped_ids_and_boundary_species(page, client, chain_model, tmp_path):
    draft = cobra.io.from_json(json.dumps(CHAIN))
    draft.reactions.EX_glc__D_e.add_metabolites({cobra.Metabolite("glc__D_b", compartment="e"): 1})
    draft.reactions.EX_glc__D_e.id = "EX_glc_LPAREN_e_RPAREN_"
    cobra.io.write_sbml_model(draft, path := tmp_path / "draft.xml")
    sbml = re.sub(r'(id="M_glc__D_b"[^>]*boundaryCondition=)"false"', r'\1"true"', path.read_text())
    stored = client.request_json("POST", "/hypergraphs?train=false", 201, files={"file": ("draft.xml", sbml)})
    conditions = [{"name": f"uptake{rate}", "medium": {"glc__D": rate}} for rate in (2, 5)]
    request = {"hypergraph": stored["id"], "pool": chain_model["pool"], "conditions": conditions}
    fill = client.request_json("POST", "/fills", 202, json=request | {"training": {"epochs": 1, "evaluate": False}})
    page.goto(f"/#/{stored['id']}/fill?fill={fill['id']}")
    assert [float(rate) for rate in run_cobra_example(page, tmp_path).split()[1::2]] == pytest.approx([0.2, 0.5])
