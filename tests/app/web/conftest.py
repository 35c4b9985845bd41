"""Fixtures that run Chromium against a real service."""

import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.app.web import samples
from tests.client import ApiTestClient
from tests.harness import CHROMIUM_OFFLINE_FLAGS

TIMEOUT_MS = 120_000  # training shares the cores with the browser


@pytest.fixture(scope="module")
def browser():
    """Module-scoped, because Playwright occupies this thread's event loop while it runs."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("The page's tests need `chromium` on the PATH.")
    expect.set_options(timeout=TIMEOUT_MS)
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_OFFLINE_FLAGS)) as browser,
    ):
        yield browser


@pytest.fixture
def page(browser, service_url):
    """A page that fails the test on a script error, a content security policy violation or a missing asset."""
    errors = []

    def check_asset_response(response):
        if response.request.resource_type != "fetch" and response.status >= 400:
            errors.append(f"{response.status} {response.url}")

    with browser.new_context(base_url=service_url, viewport={"width": 1200, "height": 800}) as context:
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("response", check_asset_response)
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        yield page
    assert errors == []


@pytest.fixture(scope="session")
def client(service_url):
    with ApiTestClient(service_url) as client:
        yield client


@pytest.fixture(scope="session")
def model(client):
    """A ready model of the draft, trained against the pool. Tests must not delete it."""
    draft, pool = client.upload_hypergraph(samples.DRAFT), client.upload_hypergraph(samples.POOL)
    return client.wait_for_status(client.start_training(draft["id"], pool=pool["id"]), "ready")


@pytest.fixture(scope="session")
def chain_model(client):
    """A ready model of a draft with an objective, whose pool has a mass-generating reaction. Tests must
    not delete it.
    """
    draft, pool = client.upload_hypergraph(samples.CHAIN), client.upload_hypergraph(samples.CHAIN_POOL)
    return client.wait_for_status(
        client.start_training(draft["id"], pool=pool["id"], epochs=1, evaluate=False), "ready"
    )
