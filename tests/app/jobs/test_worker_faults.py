"""Real worker processes are killed, suspended and terminated during a job."""

import signal

import pytest

from tests.app.jobs.scripted_worker import EXCEPTION_SEED, SIGKILL_SEED
from tests.client import POOL
from tests.harness import wait_until


def can_score(api, model):
    return api.get_predictions("/score", model, candidates=["g6p <=> f6p"])[0]["known"]


@pytest.mark.storage
def test_killed_worker_job_is_requeued(api, deployment, hypergraph):
    model, first = api.start_training(hypergraph), deployment.start_worker()
    first.wait_until_training()
    first.process.kill()
    deployment.start_worker().send_command("may-finish")
    assert can_score(api, api.wait_for_status(model, "ready"))
    assert deployment.get_model_row(model)["crashes"] == 1


@pytest.mark.storage
def test_suspended_worker_publishes_nothing_after_takeover(api, deployment, hypergraph):
    model, first = api.start_training(hypergraph), deployment.start_worker()
    first.send_command("ignore-cancel")  # it will finish its model and try to publish it
    first.wait_until_training()
    with (
        deployment.database.begin_schema_transaction()
    ):  # on SQLite, a process suspended with the write lock would block all writers
        first.process.send_signal(signal.SIGSTOP)
    second = deployment.start_worker()
    second.wait_until_training()
    first.send_command("may-finish")
    first.process.send_signal(signal.SIGCONT)
    first.wait_until_logged("cancelled or superseded")
    assert api.get_model(model)["status"] == "running"
    second.send_command("may-finish")
    assert can_score(api, api.wait_for_status(model, "ready"))

    second.process.terminate()
    assert second.process.wait() == 0
    assert can_score(api, api.wait_for_status(api.start_training(hypergraph), "ready")), (
        "the resumed worker accepts jobs again"
    )


def test_job_fails_after_max_crashes(api, deployment, hypergraph):
    model = api.start_training(hypergraph, seed=SIGKILL_SEED)
    workers = [deployment.start_worker() for _ in range(4)]
    assert "died 3 times" in api.wait_for_status(model, "failed")["error"]
    (survivor,) = [worker for worker in workers if worker.process.poll() is None]
    survivor.send_command("may-finish")
    api.wait_for_status(api.start_training(hypergraph), "ready")


def test_sigterm_requeues_job_without_counting_crash(api, deployment, hypergraph):
    model, first = api.start_training(hypergraph), deployment.start_worker()
    first.wait_until_training()
    first.process.terminate()
    assert first.process.wait() == 0
    assert api.get_model(model)["status"] == "queued"
    deployment.start_worker().send_command("may-finish")
    api.wait_for_status(model, "ready")
    assert deployment.get_model_row(model)["crashes"] == 0


@pytest.mark.storage
def test_worker_survives_cancellation_deletion_and_exception(api, deployment, hypergraph):
    pool, hypergraph_to_delete = api.upload_hypergraph(POOL)["id"], api.upload_hypergraph()["id"]
    cancelled, deleted = api.start_training(hypergraph), api.start_training(hypergraph_to_delete)
    never_started, failing = api.start_training(hypergraph), api.start_training(hypergraph, seed=EXCEPTION_SEED)
    dependent_models = [api.start_training(hypergraph, pool=pool), api.start_training(hypergraph, references=[pool])]
    unresponsive, last = api.start_training(hypergraph), api.start_training(hypergraph)
    response = api.delete(f"/hypergraphs/{pool}")
    assert (response.status_code, set(response.json()["needed_by"])) == (
        409,
        {model["id"] for model in dependent_models},
    )
    api.request_json("DELETE", f"/hypergraphs/{pool}?force=true", 204)
    api.request_json("POST", f"/models/{never_started['id']}/cancel")
    worker = deployment.start_worker()

    worker.wait_until_training()
    wait_until(lambda: api.get_model(cancelled)["progress"] == 0.5)
    api.request_json("POST", f"/models/{cancelled['id']}/cancel")
    worker.wait_until_training()
    api.request_json("DELETE", f"/hypergraphs/{hypergraph_to_delete}", 204)
    worker.wait_until_training()
    worker.send_command("ignore-cancel")  # simulates a long step with no cancellation check
    api.request_json("POST", f"/models/{unresponsive['id']}/cancel")
    worker.wait_until_training()
    worker.send_command("may-finish")

    assert all("was deleted" in api.wait_for_status(model, "failed")["error"] for model in dependent_models)
    assert "ZeroDivisionError: a fault in a method" in api.wait_for_status(failing, "failed")["error"]
    assert api.wait_for_status(never_started, "cancelled")["started_at"] is None
    api.wait_for_status(last, "ready")
    api.wait_for_status(cancelled, "cancelled")
    api.request_error("GET", f"/models/{deleted['id']}", 404)
