"""Fault injection into the API, `hyperfill serve` and the database, under real requests."""

import json
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
import pytest

from app.api.openapi import GLYCOLYSIS
from tests import harness
from tests.app.jobs.conftest import WORKER_TIMEOUT_SECONDS
from tests.app.jobs.scripted_worker import LARGE_MODEL_SEED
from tests.client import FAST_SETTINGS
from tests.harness import wait_until

LARGE_HYPERGRAPH = {
    "hyperedges": [[os.urandom(100).hex(), str(i), str(i + 1)] for i in range(5000)]
}  # 1 MB, incompressible
SCORE_BODY = {"candidates": ["g6p <=> f6p"]}


def is_export_complete(api, hypergraph):
    exported = api.request_json("GET", f"/hypergraphs/{hypergraph['id']}/export")
    return len(exported["hyperedges"]) == hypergraph["hyperedge_count"]


def have_exited(processes):
    def has_exited(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(has_exited, processes))


def test_serve_survives_load_worker_crash_and_sigkill(deployment_factory, new_database):
    """Uses real training. The scenarios share one test because each real worker takes seconds to start."""
    with deployment_factory(new_database()) as deployment:
        service, api = deployment.start_service("/ready", HYPERFILL_WORKERS="1")
        hypergraph = api.upload_hypergraph()
        ready_model = api.wait_for_status(api.start_training(hypergraph["id"], **FAST_SETTINGS), "ready")
        scores = api.get_predictions("/score", ready_model, **SCORE_BODY)
        slow_model = api.start_training(hypergraph["id"], **FAST_SETTINGS | {"epochs": 100_000, "hidden_size": 512})
        wait_until(lambda: api.get_model(slow_model)["progress"] > 0)

        # A long job under load is not taken over by an idle worker.
        claim, idle_worker = deployment.get_model_row(slow_model)["claim"], deployment.start_worker()
        idle_worker.wait_until_logged("is ready")
        deadline = time.monotonic() + 2 * WORKER_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            api.get_predictions("/score", ready_model, candidates=SCORE_BODY["candidates"] * 500)
        assert (deployment.get_model_row(slow_model)["claim"], deployment.get_model_row(slow_model)["status"]) == (
            claim,
            "running",
        )
        idle_worker.process.terminate()
        idle_worker.process.wait()

        # The supervisor replaces a worker that dies.
        serve_process = psutil.Process(service.process.pid)
        next(child for child in serve_process.children() if "app.worker" in child.cmdline()).kill()
        wait_until(lambda: deployment.get_model_row(slow_model)["crashes"] == 1)

        # SIGKILL during concurrent uploads leaves no orphan processes.
        acknowledged, children = [hypergraph], serve_process.children(recursive=True)

        def upload_until_disconnected():
            with suppress(httpx.TransportError):
                while True:
                    acknowledged.append(api.upload_hypergraph(LARGE_HYPERGRAPH))

        with ThreadPoolExecutor() as executor:
            uploads = [executor.submit(upload_until_disconnected) for _ in range(2)]
            wait_until(lambda: len(acknowledged) > 3)
            service.process.kill()
        assert [upload.result() for upload in uploads] == [None, None]
        wait_until(lambda: have_exited(children), 30)

        # After a restart all acknowledged uploads exist, and the job resumes.
        service, api = deployment.start_service()
        deployment.start_worker().send_command("may-finish")
        stored = api.request_json("GET", "/hypergraphs")["items"]
        assert {item["id"] for item in acknowledged} <= {item["id"] for item in stored}
        assert all(is_export_complete(api, item) for item in stored)
        assert api.get_predictions("/score", ready_model, **SCORE_BODY) == scores
        api.wait_for_status(slow_model, "ready")


def test_sigterm_stops_serve_cleanly_and_completes_waiting_requests(deployment_factory, tmp_path):
    with deployment_factory(f"sqlite:///{tmp_path}/hyperfill.db") as deployment, ThreadPoolExecutor() as executor:
        service, api = deployment.start_service("/ready", HYPERFILL_WORKERS="2", HYPERFILL_WORKER_TIMEOUT_SECONDS="20")
        model = api.start_training(
            api.upload_hypergraph()["id"], **FAST_SETTINGS | {"epochs": 100_000, "hidden_size": 512}
        )
        future = executor.submit(api.request_json, "GET", f"/models/{model['id']}?wait=600")
        wait_until(lambda: api.get_model(model)["progress"] > 0 and api.request_json("GET", "/ready")["workers"] == 2)
        children = psutil.Process(service.process.pid).children(recursive=True)
        service.process.send_signal(signal.SIGTERM)
        assert service.process.wait(30) == 0
        assert future.result()["status"] == "running"
        wait_until(lambda: have_exited(children), 30)
        assert (deployment.get_model_row(model)["status"], deployment.get_model_row(model)["crashes"]) == ("queued", 0)
        assert {json.loads(line)["level"] for line in service.log.read_text().splitlines()} == {"info"}


@pytest.mark.storage
def test_deleted_model_is_not_served_by_other_api_processes(api, deployment, hypergraph):
    deployment.start_worker().send_command("may-finish")
    _, other_client = deployment.start_service()
    first, second = (api.wait_for_status(api.start_training(hypergraph), "ready") for _ in range(2))
    for model, path in ((first, f"/models/{first['id']}"), (second, f"/hypergraphs/{hypergraph}")):
        body = {"model": model["id"], **SCORE_BODY}
        other_client.request_json("POST", "/score", json=body)
        with ThreadPoolExecutor() as executor:
            deletion = executor.submit(api.request_json, "DELETE", path, 204)
            while not deletion.done():
                assert other_client.post("/score", json=body).status_code in (200, 404)
            other_client.request_error("POST", "/score", 404, json=body)
            deletion.result()


def test_model_over_cache_limit_is_rejected_with_setting_name(api, deployment, hypergraph):
    deployment.start_worker().send_command("may-finish")
    _, small_cache_client = deployment.start_service(HYPERFILL_MAX_CACHE_MB="0.0001")
    body = {"model": api.wait_for_status(api.start_training(hypergraph), "ready")["id"], **SCORE_BODY}
    assert "HYPERFILL_MAX_CACHE_MB" in small_cache_client.request_error("POST", "/score", 413, json=body)


@pytest.mark.usefixtures("postgres")
def test_api_and_workers_survive_postgres_restart(deployment_factory):
    with harness.run_postgres() as cluster, deployment_factory(cluster.create_database()) as deployment:
        workers = [deployment.start_worker(), deployment.start_worker()]
        _, api = deployment.start_service()
        hypergraph = api.upload_hypergraph()
        wait_until(lambda: api.get("/ready").json().get("workers") == 2)
        model = api.start_training(hypergraph["id"])
        wait_until(lambda: api.get_model(model)["progress"] > 0)

        cluster.stop("immediate")
        for response in (api.get("/hypergraphs"), api.post("/hypergraphs", json=GLYCOLYSIS), api.get("/ready")):
            assert (response.status_code, response.headers["retry-after"]) == (503, "2")
        api.request_json("GET", "/health")
        assert "hyperfill_database_up 0" in api.get("/metrics").text
        time.sleep(WORKER_TIMEOUT_SECONDS)  # let every heartbeat expire
        for worker in workers:
            worker.send_command("may-finish")
        cluster.start()

        assert api.get_predictions("/score", api.wait_for_status(model, "ready"), **SCORE_BODY)[0]["known"]
        assert deployment.get_model_row(model)["crashes"] == 0
        assert is_export_complete(api, hypergraph)
        api.wait_for_status(api.start_training(hypergraph["id"]), "ready")


@contextmanager
def mount_small_disk():
    with TemporaryDirectory() as directory:
        if subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", directory], capture_output=True
        ).returncode:
            pytest.skip("This test needs permission to mount a tmpfs.")
        try:
            yield Path(directory)
        finally:
            subprocess.run(["umount", "--lazy", directory], check=True)


@pytest.mark.storage
def test_full_disk_fails_writes_until_space_is_freed(deployment_factory, backend, request):
    with mount_small_disk() as disk:
        url = f"sqlite:///{disk}/hyperfill.db"
        if backend == "postgres":
            postgres = request.getfixturevalue("postgres")
            shutil.chown(disk, "nobody")
            postgres.execute_statement(f"CREATE TABLESPACE small LOCATION '{disk}'")
            url = postgres.create_database("TABLESPACE small")
        (filler_file := disk / "filler").write_bytes(bytes(10 * 2**20))
        with deployment_factory(url) as deployment:
            deployment.start_worker().send_command("may-finish")
            _, api = deployment.start_service()
            stored = [api.upload_hypergraph()]
            while (response := api.post("/hypergraphs?train=false", json=LARGE_HYPERGRAPH)).status_code == 201:
                stored.append(response.json())
            assert (response.status_code, response.json()["code"]) == (507, "disk_full")
            assert api.count_resources() == [len(stored), 0]
            assert is_export_complete(api, stored[-1])

            # Another program takes the rest of the disk. Deletions succeed, and SQLite then accepts uploads again.
            with suppress(OSError), (disk / "other").open("wb", buffering=0) as other_file:
                while True:
                    other_file.write(bytes(4096))
            for hypergraph in stored[1:]:
                api.request_json("DELETE", f"/hypergraphs/{hypergraph['id']}", 204)
            if backend == "sqlite":
                assert is_export_complete(api, api.upload_hypergraph(LARGE_HYPERGRAPH))
            (disk / "other").unlink()

            filler_file.write_bytes(bytes(5 * 2**20))
            too_large = api.start_training(stored[0]["id"], seed=LARGE_MODEL_SEED)
            assert api.wait_for_status(too_large, "failed")["error_code"] == "disk_full"

            filler_file.unlink()
            assert is_export_complete(api, api.upload_hypergraph(LARGE_HYPERGRAPH))
            assert api.get_predictions(
                "/score", api.wait_for_status(api.start_training(stored[0]["id"]), "ready"), **SCORE_BODY
            )[0]["known"]
        if backend == "postgres":
            postgres.execute_statement(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")
            postgres.execute_statement("DROP TABLESPACE small")
