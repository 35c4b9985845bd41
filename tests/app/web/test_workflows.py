"""End-to-end browser tests, from file upload to result."""

import csv
import io
import json
import re
from datetime import UTC, datetime
from pathlib import Path

import cobra
import pytest
from playwright.sync_api import expect

from app import catalogue
from tests.app.web.samples import (
    CHAIN,
    CHAIN_POOL,
    choose_file,
    download_file,
    generate_loans,
    make_file_payload,
    run_cobra_example,
)

DROP_FILE_SCRIPT = """(zone, text) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], "draft.json"));
    zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
MAX_TAB_PRESSES = 60


def focus_by_tabbing(page, control):
    expect(control).to_be_attached()
    for _ in range(MAX_TAB_PRESSES):
        if control.evaluate("control => control === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab does not reach {control}")


@pytest.mark.skipif(not catalogue.is_installed(), reason="The bigg extra is not installed.")
def test_fill_with_catalogue_restores_growth_by_keyboard(page):
    draft = cobra.io.load_model("textbook")
    draft.remove_reactions(["CS"])
    assert draft.slim_optimize() == pytest.approx(0, abs=1e-9)
    page.goto("/")
    focus_by_tabbing(page, page.get_by_label("Choose a file"))
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Space")
    chooser.value.set_files(make_file_payload("core.json", cobra.io.to_json(draft)))

    expect(page.get_by_text("Commercial use needs a licence")).to_be_visible()
    focus_by_tabbing(page, page.get_by_role("checkbox", name=re.compile("^M9 M9")))
    page.keyboard.press("Space")
    focus_by_tabbing(page, page.get_by_role("button", name="Fill the gaps"))
    page.keyboard.press("Enter")

    expect(page.get_by_role("heading", name="It grows on M9")).to_be_visible()
    growth_section = page.locator("section", has=page.get_by_role("heading", name="Added for growth"))
    expect(growth_section.locator(".line", has_text="Citrate synthase")).to_contain_text(
        re.compile(r"In \d+ references")
    )
    focus_by_tabbing(page, page.get_by_role("button", name="Download filled model"))
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    filled = cobra.io.from_json(Path(download.value.path()).read_text())
    assert filled.reactions.CS.metabolites[filled.metabolites.cit_c] == 1
    assert filled.slim_optimize() > 0.5

    page.get_by_role("link", name="Score", exact=True).click()
    page.get_by_role("link", name="Train a full model").click()
    expect(page.get_by_label("Pool", exact=True)).to_have_value("bigg")
    expect(page.get_by_label("Evaluate on held-out data")).to_be_checked()


@pytest.mark.parametrize("with_catalogue", [True, False])
def test_example_grows_after_fill(page, with_catalogue):
    if not with_catalogue:
        uninstalled_catalogue = {
            "id": "bigg",
            "installed": False,
            "terms": "",
            "install": "",
            "references": [],
            "media": [],
        }
        page.route("**/catalogue", lambda route: route.fulfill(json=uninstalled_catalogue))
    elif not catalogue.is_installed():
        pytest.skip("The bigg extra is not installed.")
    page.goto("/")
    page.get_by_role("button", name="Try a small example").click()
    page.get_by_role("checkbox", name=re.compile("^M9 M9" if with_catalogue else "^Its own medium")).check()
    if not with_catalogue:
        page.get_by_label("Pool", exact=True).select_option(label="Example pool (3 reactions)")
    page.get_by_role("button", name="Fill the gaps").click()

    expect(page.get_by_role("heading", name="It grows on")).to_be_visible()
    growth_section = page.locator("section", has=page.get_by_role("heading", name="Added for growth"))
    expect(growth_section.locator(".line")).to_have_text([re.compile("ENO")])


def test_fill_with_pool_matches_growth_results_on_postgres(page, postgres_service, tmp_path):
    page.goto(postgres_service.url)
    page.locator(".dropzone").evaluate(DROP_FILE_SCRIPT, json.dumps(CHAIN))
    choose_file(page, "pool.json", CHAIN_POOL, "Choose a pool")
    expect(page.get_by_label("Pool", exact=True).locator(":checked")).to_contain_text("chain_pool")
    expect(page.get_by_text("Commercial use needs a licence")).to_be_hidden()
    page.get_by_label("Besides what growth needs").select_option("10")
    page.get_by_role("button", name="Fill the gaps").click()
    expect(page.get_by_role("alert")).to_contain_text("Tick a medium")

    choose_file(page, "plates.tsv", "source\tgrowth\nglc__D\t+\nac\t+\ncit\t-\n")
    page.get_by_text("Other ways to read it").click()
    choose_file(page, "medium.csv", "compound,uptake\nglc__D,5\n", "File of the media")
    expect(page.get_by_role("dialog")).to_contain_text("it has 3 conditions")
    page.get_by_role("button", name="Use").click()
    expect(page.get_by_role("checkbox", name="plates.tsv")).to_be_checked()
    page.get_by_role("button", name="Fill the gaps").click()

    expect(page.get_by_role("heading", name="It grows as you asked")).to_be_visible()
    expect(page.locator(".tiles .value").first).to_have_text("1 → 3")
    expect(page.get_by_role("row", name="glc__D").get_by_role("cell")).to_have_text(
        ["glc__D", "Growth", "no growth", "0.5"]
    )
    expect(page.locator(".pathway")).to_have_text(["Completes the way to Building block m12_c", "Lets it grow on ac"])
    expect(page.locator(".entries > li", has_text="DOUBLES")).to_contain_text("Unbalanced")
    ranked_section = page.locator("section", has=page.get_by_role("heading", name="Added as likely missing"))
    assert set(ranked_section.locator(".line strong").all_inner_texts()) == {"SIDE1", "SIDE2"}

    alternative_row = page.locator(".ranking > li", has_text="alternative").first
    alternative_id = alternative_row.locator("strong").first.inner_text()
    alternative_row.get_by_role("button", name="Why").click()
    expect(alternative_row.locator(".entries strong")).to_have_text(
        [{"STEP5": "SHORTCUT", "SHORTCUT": "STEP5"}[alternative_id]]
    )
    alternative_row.get_by_role("button", name="Fill again without it").click()
    expect(alternative_row).to_have_count(0)

    page.get_by_label("File format").select_option("sbml")
    filled = cobra.io.read_sbml_model(download_file(page, "Download filled model")[1])
    assert not {alternative_id, "DOUBLES"} & {reaction.id for reaction in filled.reactions}
    growth = {name: float(rate) for name, rate in map(str.split, run_cobra_example(page, tmp_path).splitlines())}
    assert growth == pytest.approx({"glc__D": 0.5, "ac": 0.25, "cit": 0})
    page.get_by_label("Medium to apply").select_option("ac")
    on_acetate = cobra.io.read_sbml_model(download_file(page, "Download with this medium:")[1])
    assert on_acetate.slim_optimize() == pytest.approx(0.25)

    page.get_by_role("link", name="Change and fill again").click()
    expect(page.get_by_role("checkbox", name="As before")).to_be_checked()
    expect(page.get_by_label("Never add")).to_have_value(alternative_id)
    expect(page.get_by_role("row", name="3 of 3 conditions")).to_have_count(2)


def test_loans_table_predicts_co_readers(page):
    page.goto("/")
    choose_file(page, "loans.csv", "Reader,Book\n" + "".join(f"{reader},{book}\n" for reader, book in generate_loans()))
    page.get_by_role("radio", name="Each 'Book' joins").check()
    expect(page.get_by_role("dialog")).to_contain_text("it has 120 books")
    page.get_by_role("button", name="Import").click()
    page.get_by_role("link", name="Next: train a model").click()
    expect(page.get_by_label("New pairs")).to_be_visible()
    expect(page.get_by_label("A forecast")).to_have_count(0)
    page.get_by_label("New pairs").check()
    page.get_by_role("button", name="Start training").click()
    page.get_by_role("link", name="Next: see who is next").click()
    page.get_by_role("combobox", name="Reader").fill("c7")
    page.keyboard.press("Enter")

    expect(page.locator(".ranking strong").first).to_have_text(re.compile(r"^c\d+$"))
    expect(page.locator("main")).not_to_contain_text(re.compile("hyperedge|node"))
    ranked_nodes = page.locator(".ranking strong").all_inner_texts()
    books = {book for reader, book in generate_loans() if reader == "c7"}
    assert not set(ranked_nodes) & {reader for reader, book in generate_loans() if book in books}
    rows = csv.DictReader(io.StringIO(download_file(page, "Download as CSV")[1]))
    assert [row["node"] for row in rows] == ranked_nodes
    top_score, sentence = (
        page.locator(".ranking .score").first.inner_text(),
        page.get_by_text("The score answers").inner_text(),
    )

    page.get_by_role("button", name="Why").first.click()
    expect(page.locator(".reasons .chip").first).to_have_text(re.compile(r"^c\d+$"))

    page.goto(f"{page.url.replace('/complete', '/score')}&node={ranked_nodes[0]}")
    expect(page.locator(".headline .value")).to_have_text(top_score)
    expect(page.get_by_text("The score answers")).to_contain_text(sentence)

    page.get_by_role("link", name="Data", exact=True).click()
    choose_file(page, "later.csv", "Reader,Book\nc7,novel\nc1,novel\n", "Choose more")
    expect(page.get_by_role("dialog")).to_contain_text("it has 121 books")
    page.get_by_role("button", name="Import").click()
    expect(page.locator(".heading")).to_contain_text(re.compile("121 books.*auto, pairs"))


def test_forecast_of_loans_timed_in_milliseconds_shows_dates_and_recommends_books(page, client):
    rows = [(reader, f"book-{reader[0]}{int(book[4:]) % 7}") for reader, book in generate_loans()]
    hyperedges = [
        {"nodes": row, "time": 1000 * datetime(2021, 1 + index // 30, 1 + index % 28, tzinfo=UTC).timestamp()}
        for index, row in enumerate(rows)
    ]
    types = {node: node_type for row in rows for node, node_type in zip(row, ("reader", "book"), strict=True)}
    stored = client.upload_hypergraph(
        {"hyperedges": hyperedges, "nodes": [{"id": id, "type": types[id]} for id in types]}
    )
    page.goto(f"/#/{stored['id']}/train")
    page.get_by_label("A forecast").check()
    page.get_by_label("Forecast horizon").fill("60 days")
    page.get_by_role("button", name="Start training").click()
    expect(
        page.get_by_text(re.compile(r"up to \d+ \w+ 2021, and tested on the next 60 days, up to \d+ Dec 2021"))
    ).to_be_visible()

    page.get_by_role("link", name="Next: see who is next").click()
    page.get_by_label("Propose only").select_option("book")
    page.get_by_role("combobox", name="One node or several").fill("c7")
    page.keyboard.press("Enter")
    expect(page.get_by_text(re.compile(r"from 2021-12-\d\d to 2022-02-\d\d"))).to_be_visible()
    assert {types[node] for node in page.locator(".ranking strong").all_inner_texts()} == {"book"}
    repeat_books = page.locator(".line", has_text="Co-occurred before").locator("strong").all_inner_texts()
    assert repeat_books
    assert set(repeat_books) <= {book for reader, book in rows if reader == "c7"}

    page.get_by_role("link", name="Train", exact=True).click()
    expect(page.get_by_label("Forecast horizon")).to_have_value("60 days")
