import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from app.api.openapi import GLYCOLYSIS
from tests.harness import wait_until

MEGABYTE = 2**20


@pytest.fixture(scope="module", autouse=True)
def memory_limit(restricted_service, restricted_client):
    """Limit the memory growth of each service process to 200 MB."""
    restricted_client.request_json(
        "GET", f"/hypergraphs/{restricted_client.upload_hypergraph()['id']}/nodes"
    )  # completes the warm-up
    api_process = psutil.Process(restricted_service.process.pid)
    processes = [api_process, *api_process.children()] if hasattr(psutil, "RLIMIT_DATA") else []
    for process in processes:
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 200 * MEGABYTE, psutil.RLIM_INFINITY))
    yield
    for process in filter(psutil.Process.is_running, processes):
        process.rlimit(psutil.RLIMIT_DATA, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))


def stream_body(megabytes):
    """Yield a body in chunks, so that the request has no Content-Length header."""
    yield from [b" " * MEGABYTE] * megabytes


OVER_LIMIT_CASES = [
    ("UPLOAD_MB", "/hypergraphs", lambda: {"files": {"file": ("big.txt", b"a b\n" * MEGABYTE)}}),
    ("UPLOAD_MB", "/hypergraphs", lambda: {"content": stream_body(4)}),
    ("UPLOAD_MB", "/hypergraphs", lambda: {"content": gzip.compress(b"a b\n" * MEGABYTE) * 100}),
    ("HYPEREDGES", "/hypergraphs", lambda: {"json": {"hyperedges": [[i, i + 1] for i in range(101)]}}),
    ("HYPEREDGE_SIZE", "/hypergraphs", lambda: {"json": {"hyperedges": [list(range(11))]}}),
    ("FEATURE_WIDTH", "/hypergraphs", lambda: {"json": GLYCOLYSIS | {"nodes": [{"id": "a", "features": [1] * 6}]}}),
    ("JSON_DEPTH", "/hypergraphs", lambda: {"content": '{"hyperedges":' + "[" * 100_000 + "]" * 100_000 + "}"}),
    ("REQUEST_MB", "/score", lambda: {"content": stream_body(1)}),
    ("CANDIDATES", "/score", lambda: {"json": {"model": "m", "candidates": [["a", "b"]] * 21}}),
    ("CANDIDATES", "/score", lambda: {"json": {"model": "m", "candidates": [["a", "b"]] * 3, "explain": True}}),
    ("CANDIDATES", "/direction", lambda: {"json": {"model": "m", "reactions": ["a -> b"] * 21}}),
    ("CANDIDATES", "/complete", lambda: {"json": {"model": "m", "queries": [["a"]] * 3, "limit": 7}}),
    ("CANDIDATES", "/suggest", lambda: {"json": {"model": "m", "limit": 10**12}}),
    ("HYPEREDGE_SIZE", "/complete", lambda: {"json": {"model": "m", "queries": [list("abcdefghijk")]}}),
]


@pytest.mark.parametrize(("limit", "path", "request_parts"), OVER_LIMIT_CASES)
def test_input_over_limit_is_rejected_with_setting_name(restricted_client, limit, path, request_parts):
    counts_before = restricted_client.count_resources()
    assert f"HYPERFILL_MAX_{limit}" in restricted_client.request_error("POST", path, 413, **request_parts())
    assert restricted_client.count_resources() == counts_before


def test_score_rejects_deeply_nested_json(restricted_client):
    assert "recursion limit" in restricted_client.request_error(
        "POST", "/score", 422, content='{"candidates":' + "[" * 5000
    )


@pytest.mark.parametrize("setting", ["hidden_size", "heads", "epochs"])
def test_train_rejects_settings_over_limit(restricted_client, setting):
    detail = restricted_client.request_error(
        "POST",
        f"/hypergraphs/{restricted_client.upload_hypergraph()['id']}/models",
        422,
        json={"method": "ugat", setting: 10**9},
    )
    assert f"HYPERFILL_MAX_{setting.upper()}" in detail


def test_full_queue_rejects_jobs_until_one_is_cancelled(restricted_client):
    hypergraph = restricted_client.upload_hypergraph()["id"]
    with ThreadPoolExecutor(6) as executor:
        responses = list(executor.map(restricted_client.post, [f"/hypergraphs/{hypergraph}/models"] * 6))
    assert sorted(response.status_code for response in responses) == [202, 202, 429, 429, 429, 429]
    counts_before = restricted_client.count_resources()
    assert "HYPERFILL_MAX_QUEUED_JOBS" in restricted_client.request_error("POST", "/hypergraphs", 429, json=GLYCOLYSIS)
    assert restricted_client.count_resources() == counts_before
    restricted_client.request_json(
        "POST", next(a for a in responses if a.status_code == 202).headers["location"] + "/cancel"
    )
    restricted_client.start_training(hypergraph)
    restricted_client.request_json("DELETE", f"/hypergraphs/{hypergraph}", 204)


def test_reader_process_restarts_after_crash(restricted_service, restricted_client):
    readers = [
        child
        for child in psutil.Process(restricted_service.process.pid).children()
        if "spawn_main" in str(child.cmdline())
    ]
    assert readers
    for reader in readers:
        reader.kill()
    wait_until(
        lambda: all((process.status(), process.num_threads()) == (psutil.STATUS_ZOMBIE, 1) for process in readers)
    )
    assert restricted_client.request_json("POST", "/hypergraphs?dry_run=true", content=json.dumps(GLYCOLYSIS))[
        "directed"
    ]
