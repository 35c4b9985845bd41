"""Requests that are within the limits but would take minutes or gigabytes, sent to a memory-limited service."""

import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import psutil
import pytest

from tests import harness
from tests.client import FAST_SETTINGS, SHARED_CPU_ENV, ApiTestClient
from tests.harness import wait_until

MEGABYTE = 2**20
NODE_COUNT = 3000
RANDOM_HYPERGRAPH = {"hyperedges": np.random.default_rng(0).integers(NODE_COUNT, size=(2 * NODE_COUNT, 4)).tolist()}


@pytest.fixture(scope="module")
def service():
    with harness.run_service(SHARED_CPU_ENV) as service:
        if hasattr(psutil, "RLIMIT_DATA"):
            process = psutil.Process(service.process.pid)
            process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 1000 * MEGABYTE, psutil.RLIM_INFINITY))
        yield service


@pytest.fixture(scope="module")
def api(service):
    with closing(ApiTestClient(service.url)) as client:
        yield client


@pytest.fixture(scope="module")
def model_bytes(api):
    model = api.wait_for_status(
        api.start_training(api.upload_hypergraph(RANDOM_HYPERGRAPH)["id"], epochs=1, hidden_size=4, evaluate=False),
        "ready",
    )
    return api.get(f"/models/{model['id']}/file").content


@pytest.fixture
def slow_request(api, model_bytes):
    """The body of a /complete request that takes minutes."""
    model = api.request_json("POST", "/models", 201, content=model_bytes)
    queries = np.random.default_rng(1).integers(NODE_COUNT, size=(100_000, 2)).tolist()
    return {"model": model["id"], "queries": queries, "limit": 1}


def get_cpu_seconds(service):
    return sum(psutil.Process(service.process.pid).cpu_times()[:2])


def wait_until_busy(service, seconds=1.5):
    start = get_cpu_seconds(service)
    wait_until(lambda: get_cpu_seconds(service) > start + seconds)


def wait_until_idle(service):
    def is_idle():
        start = get_cpu_seconds(service)
        time.sleep(0.5)
        return get_cpu_seconds(service) - start < 0.02

    wait_until(is_idle, 30)


def test_large_requests_do_not_block_small_ones_and_stop_on_disconnect(service, api, slow_request):
    body = json.dumps(slow_request).encode()
    request = b"POST /complete HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
    with ExitStack() as clients:
        for _ in range(8):
            clients.enter_context(socket.create_connection((api.base_url.host, api.base_url.port))).sendall(request)
        wait_until_busy(service, 4)
        assert api.request_json("POST", "/complete", json=slow_request | {"queries": [["1"]]})["results"][0]
    wait_until_idle(service)
    assert service.log.read_text().count('"status":499') == 8


def test_delete_model_cancels_running_predictions(service, api, slow_request):
    with ThreadPoolExecutor() as executor:
        future = executor.submit(api.request_error, "POST", "/complete", 404, json=slow_request)
        wait_until_busy(service)
        api.request_json("DELETE", f"/models/{slow_request['model']}", 204)
        assert slow_request["model"] in future.result()
    wait_until_idle(service)


@pytest.mark.parametrize("item", [b'["a"],', b"1,"])
def test_json_element_limit_is_checked_before_parsing(api, item):
    content = b'{"model": "m", "queries": [' + item * (30 * MEGABYTE // len(item)) + b"[]]}"
    assert "too many JSON elements" in api.request_error("POST", "/complete", 413, content=content)


def test_json_element_limit_ignores_string_contents(api):
    api.request_error("POST", "/score", 404, json={"model": "m", "candidates": [["\\", '"' + "[," * 600_000]]})


def test_streamed_embeddings_are_complete(api):
    model = api.wait_for_status(
        api.start_training(api.upload_hypergraph(RANDOM_HYPERGRAPH)["id"], **FAST_SETTINGS | {"hidden_size": 40}),
        "ready",
    )
    body = api.request_json("GET", f"/models/{model['id']}/embeddings")
    header, *rows = api.get(f"/models/{model['id']}/embeddings?format=csv").text.splitlines()
    assert np.size(body["vectors"]) > 100_000
    assert header.startswith("node,x0,")
    assert [[float(cell) for cell in row.split(",")[1:]] for row in rows] == body["vectors"]


def test_sigterm_ends_running_prediction_with_503(service, api, slow_request):
    """Must be the last test in this module, because it stops the service."""
    with ThreadPoolExecutor() as executor:
        future = executor.submit(api.request_error, "POST", "/complete", 503, json=slow_request)
        wait_until_busy(service)
        service.process.send_signal(signal.SIGTERM)
        assert service.process.wait(30) == 0
        assert "stopping" in future.result()
