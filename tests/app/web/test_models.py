"""Training, renaming, comparing, downloading and uploading models in the web page."""

import csv
import io
import re

from playwright.sync_api import expect

from tests.app.web.samples import DRAFT, POOL, build_page_url, choose_file, download_file, make_file_payload
from tests.client import FAST_SETTINGS


def test_training_settings_are_validated_displayed_and_restored(page, client):
    page.goto(f"/#/{client.upload_hypergraph(DRAFT)['id']}/train")
    advanced_toggle, start_button = (
        page.get_by_text("Advanced settings"),
        page.get_by_role("button", name="Start training"),
    )
    page.get_by_label("from a pool").check()
    page.get_by_label("Pool", exact=True).select_option("")
    start_button.click()
    expect(page.get_by_role("alert")).to_contain_text("add a pool first")
    page.get_by_label("Choose references").set_input_files(
        [make_file_payload("one.json", POOL), make_file_payload("two.json", POOL)]
    )
    expect(page.locator("[name=references]:checked")).to_have_count(2)

    advanced_toggle.click()
    method = page.get_by_label("Method", exact=True)
    method.select_option("hne")
    assert "HNE does not support" in method.evaluate("select => select.validationMessage")
    method.select_option("auto")
    page.get_by_label("Epochs").fill("0")
    advanced_toggle.click()
    start_button.click()
    expect(page.get_by_label("Epochs")).to_be_focused()
    page.get_by_label("Epochs").fill("3")
    start_button.click()

    expect(page.get_by_role("img", name=re.compile("^(ROC|Reliability|Recovery)"))).to_have_count(3)
    expect(page.locator(".model")).to_have_text("Model 1: auto, references Pool and Pool, epochs 3")
    expect(page.get_by_role("heading", name="The references")).to_be_visible()
    page.get_by_role("link", name="Train again").click()
    expect(page.get_by_label("Epochs")).to_be_visible()
    expect(page.get_by_label("Epochs")).to_have_value("3")
    expect(page.get_by_label("Hidden size")).to_have_value("")
    expect(page.locator("[name=references]:checked")).to_have_count(2)
    page.get_by_role("button", name="Reset to the defaults").click()
    expect(page.get_by_label("Epochs")).to_have_value("")


def test_network_evaluation_shows_losses_settings_split_and_evidence(page, client):
    draft = client.upload_hypergraph(DRAFT)["id"]
    model = client.wait_for_status(client.start_training(draft, method="ugcn", epochs=3), "ready")
    history, evaluation = model["loss_history"], model["evaluation"]
    page.goto(build_page_url(model, "evaluation"))

    loss_plot = page.get_by_role("img", name=f"The model keeps epoch {history['best_epoch']}.")
    expect(loss_plot.locator("polyline")).to_have_count(2)
    assert len(loss_plot.locator("polyline").first.get_attribute("points").split()) == len(history["validation"])
    expect(page.locator(".tiles > div", has_text="Average precision")).to_contain_text(
        f"{evaluation['average_precision']['value']:.3f}"
    )
    expect(page.locator(".facts > div", has_text="Hidden size").locator("dd")).to_have_text(
        str(model["settings"]["hidden_size"])
    )
    rows = list(csv.DictReader(io.StringIO(download_file(page, "Download the test split")[1])))
    assert len(rows) > evaluation["held_out"]

    page.goto(build_page_url(model, "score", "&node=glc&node=atp&node=adp"))
    expect(page.locator(".neighbours li").first).to_be_visible()


def test_models_are_compared_sorted_pinned_and_deleted(page, client):
    draft = client.upload_hypergraph(DRAFT)["id"]
    settings = [FAST_SETTINGS | {"evaluate": True, "seed": seed} for seed in range(3)]
    models = [
        client.wait_for_status(client.start_training(draft, **model_settings), "ready") for model_settings in settings
    ]
    models.sort(key=lambda model: -model["evaluation"]["auc"]["value"])
    best, _, worst = names = [f"Model {model['id'][:4]}" for model in models]
    page.goto(build_page_url(models[-1], "evaluation"))
    page.get_by_role("button", name="AUC").click()
    expect(page.locator("td a.name")).to_have_text(names)
    expect(page.get_by_role("row", name="Best")).to_contain_text(best)
    combined_plot = page.get_by_role("img", name=re.compile(f"^ROC.*{worst}.*{best}"))
    expect(combined_plot).to_be_visible()
    expect(page.locator(".legend").last).to_contain_text(f"{best} (UGCN, paper's recipe)")
    page.get_by_label(f"Plot {best}").uncheck()
    expect(combined_plot).to_have_count(0)

    oldest = min(models, key=lambda model: model["created_at"])
    page.goto(build_page_url(oldest, "evaluation"))
    expect(page.get_by_role("combobox", name="Model")).to_have_value(oldest["id"])
    page.get_by_role("button", name="Pin as the default model").click()
    expect(page.get_by_role("button", name="Unpin this model")).to_be_visible()
    assert client.request_json("GET", f"/hypergraphs/{draft}")["default_model"] == oldest["id"]
    page.goto(f"/#/{draft}/evaluation")
    page.reload()
    expect(page.get_by_role("combobox", name="Model")).to_have_value(oldest["id"])

    page.get_by_role("combobox", name="Model").select_option(models[0]["id"])
    expect(page.locator(".tiles")).to_contain_text(f"{models[0]['evaluation']['auc']['value']:.3f}")
    page.get_by_role("row", name=best).get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.locator("td a.name")).to_have_count(2)
    assert set(page.locator("td a.name").all_inner_texts()) == set(names[1:])


def test_uploaded_model_can_be_renamed_and_fills_without_pool(page, client, chain_model):
    page.goto(build_page_url(chain_model, "evaluation"))
    with page.expect_download() as download:
        page.get_by_role("button", name="Download this model").click()
    page.get_by_role("link", name="Your data").click()
    choose_file(page, download.value.suggested_filename, download.value.path().read_bytes())
    for button, name in (("Rename this model", "Moved"), ("Rename", "Its draft")):
        page.get_by_role("button", name=button, exact=True).click()
        page.get_by_label("Name", exact=True).fill(name)
        page.keyboard.press("Enter")
        expect(page.locator(".heading")).to_contain_text(name)
    copy = client.request_json("GET", f"/models/{page.url.partition('model=')[2]}")
    assert (copy["name"], client.request_json("GET", f"/hypergraphs/{copy['hypergraph']}")["name"]) == (
        "Moved",
        "Its draft",
    )
    assert copy["id"] != chain_model["id"]

    page.get_by_role("link", name="Fill", exact=True).click()
    page.get_by_label("Its own medium").check()
    page.get_by_role("button", name="Fill the gaps").click()
    expect(page.locator(".tiles .value").first).to_have_text("0 → 1")
    assert client.request_json("GET", f"/fills/{page.url.partition('fill=')[2]}")["model"] == copy["id"]
