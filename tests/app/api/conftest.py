from contextlib import closing

import pytest

from tests import harness
from tests.client import ApiTestClient

API_KEY = "a-key-for-tests-only"
RESTRICTED_ENV = {
    "HYPERFILL_API_KEY": API_KEY,
    "HYPERFILL_WORKERS": "0",
    "HYPERFILL_WORKER_NICE": "0",
    "HYPERFILL_LOG_LEVEL": "debug",
    "HYPERFILL_MAX_UPLOAD_MB": "1",
    "HYPERFILL_MAX_REQUEST_MB": "0.1",
    "HYPERFILL_MAX_HYPEREDGES": "100",
    "HYPERFILL_MAX_HYPEREDGE_SIZE": "10",
    "HYPERFILL_MAX_FEATURE_WIDTH": "5",
    "HYPERFILL_MAX_JSON_DEPTH": "8",
    "HYPERFILL_MAX_CANDIDATES": "20",
    "HYPERFILL_MAX_QUEUED_JOBS": "2",
    "HYPERFILL_MAX_CACHE_MB": "0.001",
}


@pytest.fixture(scope="session")
def restricted_service():
    """A service with an API key, low limits and no worker."""
    with harness.run_service(RESTRICTED_ENV, ready_path="/health") as service:
        yield service


@pytest.fixture(scope="session")
def restricted_client(restricted_service):
    with closing(ApiTestClient(restricted_service.url, headers={"Authorization": f"Bearer {API_KEY}"})) as client:
        # Wait for warm-up: on a first start it spawns subprocesses and uses memory that tests would attribute to a
        # request.
        harness.wait_until(lambda: client.get("/ready").json()["code"] == "no_worker", harness.START_TIMEOUT_SECONDS)
        yield client
