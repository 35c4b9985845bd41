"""Error states, pending jobs, authentication and themes in the web page."""

import re

import pytest
from playwright.sync_api import expect

from tests import harness
from tests.app.web.samples import DRAFT, POOL, build_page_url, download_file
from tests.client import FAST_SETTINGS, ApiTestClient

API_KEY = "a-key-for-tests-only"


@pytest.fixture(scope="module")
def authenticated_url():
    """The URL of an empty service with an API key. It has no worker, so jobs stay queued."""
    with harness.run_service({"HYPERFILL_API_KEY": API_KEY, "HYPERFILL_WORKERS": "0"}, ready_path="/health") as service:
        yield service.url


def test_api_key_is_prompted_once_and_queued_job_can_be_cancelled(page, authenticated_url):
    page.goto(authenticated_url)
    page.get_by_label("Key", exact=True).fill("a guess")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not accepted")
    page.get_by_label("Key", exact=True).fill(API_KEY)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Try a small example").click()
    page.get_by_role("link", name="Data", exact=True).click()
    assert "<sbml" in download_file(page, "Download")[1]

    page.reload()
    page.get_by_role("link", name="Suggestions").click()
    expect(page.get_by_role("heading", name="No model yet")).to_be_visible()
    page.get_by_role("link", name="Train a model").click()
    page.get_by_role("button", name="Start training").click()
    expect(page.get_by_text("No worker is running")).to_be_visible()
    page.get_by_role("button", name="Cancel training").click()
    expect(page.get_by_role("heading", name="Training was cancelled")).to_be_visible()


def test_deleting_pool_of_queued_model_requires_confirmation(page, authenticated_url):
    with ApiTestClient(authenticated_url, headers={"Authorization": f"Bearer {API_KEY}"}) as client:
        pool = client.upload_hypergraph(POOL)
        model = client.start_training(client.upload_hypergraph(DRAFT)["id"], pool=pool["id"])
        page.add_init_script(f"sessionStorage.setItem('key', '{API_KEY}')")
        page.goto(f"{authenticated_url}/#/{pool['id']}/data")
        page.get_by_role("button", name="Delete this data").click()
        page.get_by_role("dialog").get_by_role("button", name="Delete").click()
        expect(page.get_by_role("dialog")).to_contain_text("1 unfinished job would fail")
        assert client.get_model(model)["status"] == "queued"
        page.get_by_role("button", name="Delete all the same").click()
        client.wait_for_status(model, "failed")


def test_running_training_shows_progress_and_can_be_cancelled(page, client):
    model = client.start_training(client.upload_hypergraph(DRAFT)["id"], **FAST_SETTINGS | {"epochs": 100_000})
    try:
        page.goto(build_page_url(model, "evaluation"))
        expect(page.get_by_text(re.compile(r"\d+% after"))).to_be_visible()
        bar = page.get_by_role("progressbar")
        expect(bar).not_to_have_attribute("value", bar.get_attribute("value"))
        page.get_by_role("button", name="Cancel training").click()
        expect(page.get_by_role("heading", name="Training was cancelled")).to_be_visible()
    finally:
        client.request_json(
            "DELETE", f"/models/{model['id']}", 204
        )  # otherwise a failure here would block all later jobs


def test_untrainable_data_shows_reason_and_can_be_deleted(page, client):
    stored = client.upload_hypergraph({"name": "Tiny", "hyperedges": [["a", "b"]]})
    page.goto(f"/#/{stored['id']}/data")
    expect(page.get_by_text("too small to learn from")).to_be_visible()
    page.get_by_role("button", name="Delete this data").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("Drop a file here")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("alert")).to_contain_text(stored["id"])
    expect(page.get_by_role("alert")).not_to_contain_text("GET")
    expect(page.get_by_role("link", name="Back to your data")).to_be_visible()


def test_connection_error_is_shown_until_reconnected(page, client):
    page.goto(f"/#/{client.upload_hypergraph(DRAFT)['id']}/data")
    expect(page.get_by_role("heading", name="Import report")).to_be_visible()
    page.context.set_offline(True)
    page.get_by_role("link", name="Train", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("can't be reached")
    page.context.set_offline(False)
    expect(page.get_by_role("button", name="Start training")).to_be_visible()

    page.context.set_offline(True)
    page.get_by_role("button", name="Start training").click()
    expect(page.get_by_role("alert")).to_contain_text("can't be reached")
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_theme_follows_system_until_overridden(page):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0]) < 128

    page.emulate_media(color_scheme="dark")
    page.goto("/")
    assert is_dark()
    page.get_by_role("button", name="Light theme").click()
    page.reload()
    assert not is_dark()
