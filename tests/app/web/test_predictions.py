"""Prediction views of the web page."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.app.web.samples import MARKUP, SCRIPT, build_page_url

STEPS = ["fill", "data", "train", "evaluation", "suggestions", "score", "complete"]


def parse_displayed_number(locator):
    return float(locator.inner_text().lstrip("<>").rstrip("%"))


def test_typed_reaction_matches_api_and_survives_reload(page, client, model):
    page.goto(build_page_url(model, "score"))
    page.get_by_label("Type a reaction").focus()
    page.keyboard.type("adp + 2 pyruv")
    expect(page.get_by_role("option")).to_have_text([re.compile("^pyrpyruvate")])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    page.keyboard.type(" -> atp + pep")
    page.keyboard.press("Enter")

    equation = "adp + 2 pyr -> atp + pep"
    (score,) = client.get_predictions("/score", model, candidates=[equation], explain=True)
    (direction,) = client.get_predictions("/direction", model, reactions=[equation])
    for _ in ("as typed", "from the URL"):
        expect(page.get_by_label("Type a reaction")).to_have_value(equation)
        assert parse_displayed_number(page.locator(".headline .value").first) == pytest.approx(score["score"], abs=1e-3)
        expect(page.locator(".equation")).to_have_text(direction["equation"].replace("->", "→").replace("<=>", "⇌"))
        closest = score["evidence"]["closest"]
        expect(page.locator(".neighbours strong")).to_have_text([edge["id"] for edge in closest])
        expect(page.locator(".neighbourhood .member")).to_have_count(4)
        expect(page.locator(".neighbourhood .stored .link:not(.faint)")).to_have_count(
            sum(len(edge["shared"]) for edge in closest)
        )
        page.reload()


def test_selected_nodes_are_scored_and_back_undoes_selection(page, model):
    page.goto(build_page_url(model, "score"))
    page.get_by_label("Or pick its metabolites").fill("glucose")
    page.get_by_role("option").click()
    expect(page.get_by_text("Nothing to score yet")).to_be_visible()
    page.keyboard.type("g6p")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Evidence")).to_be_visible()
    page.go_back()
    expect(page.locator(".chip code")).to_have_text(["glc"])


def test_score_view_explains_invalid_equation_and_unknown_nodes(page, model):
    page.goto(build_page_url(model, "score", "&q=" + quote("glc -> pyr -> ac")))
    expect(page.get_by_role("alert")).to_contain_text("2 arrows")
    expect(page.get_by_role("alert")).not_to_contain_text(re.compile("candidate", re.IGNORECASE))
    page.get_by_label("Type a reaction").fill("glc -> unobtainium")
    page.get_by_role("button", name="Score").click()
    expect(page.get_by_text("does not know unobtainium")).to_be_visible()
    expect(page.locator(".headline")).to_have_count(0)


def test_markup_in_names_is_escaped(page, model):
    def assert_no_injected_elements():
        expect(page.locator("main :is(script, img):not(.drawing img)")).to_have_count(0)

    page.goto(build_page_url(model, "suggestions"))
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Draft {MARKUP}")
    page.get_by_role("combobox", name="Only those with").fill("<scr")
    expect(page.get_by_role("option", name=SCRIPT)).to_contain_text(MARKUP)
    assert_no_injected_elements()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator(".ranking .what strong")).to_have_text([MARKUP])
    page.get_by_role("button", name="Why").click()
    expect(page.locator(".neighbourhood .member", has_text=SCRIPT)).to_be_visible()
    expect(page.locator(".neighbours strong", has_text=MARKUP)).to_be_visible()
    assert_no_injected_elements()


def test_score_view_resolves_aliases_and_prompts_on_ambiguous_name(page, client, chain_model):
    page.goto(build_page_url(chain_model, "score", "&q=" + quote("Sugar -> First acid")))
    expect(page.get_by_text("Which “Sugar” do you mean?")).to_be_visible()
    expect(page.locator(".headline")).to_have_count(0)
    page.get_by_role("link", name="m0_c").click()
    expect(page.get_by_text("Already in your data")).to_be_visible()

    (direction,) = client.get_predictions("/direction", chain_model, reactions=["m1_c -> m2_c"])
    (tail,), (head,) = direction["tail"], direction["head"]
    for equation, warning_count in ((f"M_{tail} -> M_{head}", 0), (f"M_{head} -> M_{tail}", 1)):
        page.goto(build_page_url(chain_model, "score", "&q=" + quote(equation)))
        expect(page.get_by_text(f"For {equation.replace('M_', '').replace('->', '→')}")).to_be_visible()
        expect(page.locator(".neighbourhood .arrow")).to_have_count(2)
        expect(page.get_by_text("the reverse of what you typed")).to_have_count(warning_count)


def test_node_picker_matches_whole_id_in_any_case_shows_names_and_ignores_backspace_repeat(page, model):
    page.goto(build_page_url(model, "complete", "&node=glc&node=atp"))
    selected_nodes, field = page.locator(".picker .chip code"), page.get_by_role("combobox", name="The members")
    expect(page.locator(".picker .chip .name")).to_have_text(["glucose"])
    field.fill("6p")
    page.keyboard.press("Enter")
    expect(page.get_by_text("“6p” does not identify one")).to_be_visible()
    field.fill("ADP")
    page.keyboard.press("Enter")
    expect(selected_nodes).to_have_text(["glc", "atp", "adp"])
    expect(page.get_by_text("Your data has these together with g6p")).to_be_visible()
    expect(page.get_by_text("is not a probability")).to_be_visible()
    for _ in range(4):
        page.keyboard.down("Backspace")
    expect(selected_nodes).to_have_text(["glc", "atp"])


def test_views_fit_mobile_viewport_and_label_controls(page, model):
    page.set_viewport_size({"width": 360, "height": 700})
    for step in STEPS:
        page.goto(build_page_url(model, step, "&node=glc&node=atp"))
        expect(page.locator("[aria-current=page]")).to_have_text(step.capitalize())
        expect(page.locator(".plot svg, .ranking, .choice, h3").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, step
        assert page.locator(".brand").bounding_box()["height"] < 35
        unlabelled_controls = re.findall(
            r"- (?:button|link|combobox|checkbox|radio)\b(?! \")", page.locator("main").aria_snapshot()
        )
        assert unlabelled_controls == [], step
