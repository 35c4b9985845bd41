"""Manual selection of suggestions in the web page."""

import csv
import io
import re

import cobra
from playwright.sync_api import expect

from tests.app.web.samples import CHAIN, DRAFT, build_page_url, download_file
from tests.client import FAST_SETTINGS


def test_unsafe_selection_shows_cycle_and_requires_override(page, client, chain_model):
    counts_before = client.count_resources()
    page.goto(build_page_url(chain_model, "suggestions"))
    page.get_by_label("Add STEP5").check()
    page.get_by_label("Add DOUBLES").check()
    page.get_by_role("button", name="Review and download").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("alert")).to_have_text("1 of 2 reactions failed the checks.")
    assert {"DOUBLES", "STEP1", "STEP2"} <= set(dialog.locator("td:first-child code").all_inner_texts())
    expect(dialog.get_by_role("button", name="Download")).to_be_disabled()

    def download_added_ids():
        filled = cobra.io.from_json(download_file(page, "Download")[1])
        return {reaction.id for reaction in filled.reactions} - {reaction["id"] for reaction in CHAIN["reactions"]}

    dialog.get_by_label("Add them all the same").check()
    assert download_added_ids() == {"STEP5", "DOUBLES"}
    dialog.get_by_role("button", name="Untick those that failed").click()
    expect(dialog).to_contain_text("0 before, 1 after")
    assert download_added_ids() == {"STEP5"}
    dialog.get_by_label("File format").select_option("csv")
    expect(dialog).to_contain_text("This format can't hold everything")
    download_file(page, "Download")
    expect(dialog).to_contain_text(re.compile("Saved.*This format can't hold everything"))
    assert client.count_resources() == counts_before

    dialog.get_by_role("button", name="Keep as new data").click()
    expect(page.get_by_text("with 1 reaction added")).to_be_visible()


def test_filter_keeps_ranks_and_selection_survives_undo_and_model_switch(page, client, chain_model):
    ranks = [
        str(suggestion["rank"])
        for suggestion in client.get_predictions("/suggest", chain_model)
        if "pime_c" in suggestion["nodes"]
    ]
    page.goto(build_page_url(chain_model, "suggestions"))
    page.get_by_role("combobox", name="Only those with").fill("pime_c")
    page.keyboard.press("Enter")
    expect(page.locator(".rank")).to_have_text(ranks)
    page.get_by_role("button", name="Tick all 2").first.click()
    page.get_by_role("button", name="Clear").click()
    expect(page.get_by_label("Add SIDE1")).not_to_be_checked()
    page.get_by_role("button", name="Undo").click()

    newer = client.wait_for_status(
        client.start_training(chain_model["hypergraph"], pool=chain_model["pool"], epochs=1, evaluate=False), "ready"
    )
    page.goto(build_page_url(newer, "suggestions"))
    expect(page.get_by_label("Add SIDE1")).to_be_checked()
    expect(page.get_by_text("2 ticked")).to_be_visible()


def test_undirected_suggestions_download_in_compatible_format(page, client):
    model = client.wait_for_status(
        client.start_training(client.upload_hypergraph(DRAFT)["id"], **FAST_SETTINGS), "ready"
    )
    page.goto(build_page_url(model, "suggestions"))
    page.get_by_role("checkbox").first.check()
    page.get_by_role("link", name="Next", exact=True).click()
    expect(page.locator(".rank").first).to_have_text("26")
    page.get_by_role("checkbox").first.check()
    page.get_by_role("button", name="Review and download").click()
    rows = list(csv.DictReader(io.StringIO(download_file(page, "Download")[1])))
    assert len({row["hyperedge"] for row in rows}) == len(DRAFT["hyperedges"]) + 2
