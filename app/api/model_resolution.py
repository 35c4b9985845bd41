"""Resolve the model for a prediction request, and wait for models that are still training."""

import time
from collections.abc import Awaitable, Callable

import sqlalchemy as sa

from app.api.schemas.predictions import PredictionRequest, SuggestRequest
from app.api.service import Service
from app.errors import ConflictError, StillTrainingError
from app.storage import hypergraphs, models
from app.storage.jobs import MODELS, UNFINISHED_STATUSES, JobTable
from models.core.errors import UnanswerableError
from models.prediction.predictor import Predictor


async def wait_for_job(service: Service, job_table: JobTable, job_id: str, timeout: float) -> sa.RowMapping:
    """Return the job's row once the job has ended or `timeout` seconds have passed."""
    row = await service.run_query(job_table.get_row, job_id)
    if row["status"] in UNFINISHED_STATUSES and timeout > 0:
        await service.job_poller.wait_for_any([job_id], timeout)
        row = await service.run_query(job_table.get_row, job_id)
    return row


async def get_predictor(service: Service, model_id: str, timeout: float = 0) -> Predictor:
    """Return the predictor of `model_id`, waiting up to `timeout` seconds for training."""
    if model_id not in service.predictors:
        await wait_until_ready(service, model_id, timeout)
        await service.warmup.wait_until_done()
    return await service.predictors.get(model_id)


async def wait_until_ready(service: Service, model_id: str, timeout: float) -> None:
    """Raise `ConflictError` unless `model_id` is ready within `timeout` seconds."""
    row = await wait_for_job(service, MODELS, model_id, timeout)
    if row["status"] in UNFINISHED_STATUSES:
        raise StillTrainingError(model_id)
    if row["status"] != "ready":
        outcome = "was cancelled." if row["status"] == "cancelled" else f"failed: {row['error']}"
        raise ConflictError(
            f"Model {model_id} can't make predictions, because its training {outcome}",
            code="training_failed",
            resource_id=model_id,
        )


async def run_with_predictor[Result](
    service: Service, body: PredictionRequest, timeout: float, callback: Callable[[str, Predictor], Awaitable[Result]]
) -> Result:
    """Call `callback(model_id, predictor)` for `body.model`, or for the first model of `body.hypergraph` that supports
    the query.
    """
    if body.model is not None:
        return await callback(body.model, await get_predictor(service, body.model, timeout))
    hypergraph_id, deadline = str(body.hypergraph), time.monotonic() + timeout
    while True:
        ready_ids, training_ids = await service.run_query(
            _list_candidate_models, hypergraph_id, isinstance(body, SuggestRequest)
        )
        errors = []
        for model_id in ready_ids:
            try:
                return await callback(model_id, await get_predictor(service, model_id))
            except UnanswerableError as error:
                errors.append(error)
        if not training_ids:
            raise (errors[0] if errors else await service.run_query(_build_no_model_error, hypergraph_id))
        if time.monotonic() >= deadline or service.job_poller.closed:
            raise StillTrainingError(training_ids[0])
        await service.job_poller.wait_for_any(training_ids, deadline - time.monotonic())


def _list_candidate_models(
    connection: sa.Connection, hypergraph_id: str, for_suggestions: bool
) -> tuple[list[str], list[str]]:
    """Return the ids of the ready models to try, in order, and of the models in training.

    The pinned model comes first, and no other replaces it while it trains. Only the first of each method and
    target is listed, since another supports no additional queries.
    """
    rows = models.list_usable_models(connection, hypergraph_id, for_suggestions)
    if rows and rows[0]["pinned"] and rows[0]["status"] != "ready":
        return [], [rows[0]["id"]]
    ready: dict[tuple[object, ...], str] = {}
    for row in rows:
        if row["status"] == "ready":
            ready.setdefault(tuple(map(row["settings"].get, ("method", "target", "suggest_only"))), row["id"])
    return list(ready.values()), [row["id"] for row in rows if row["status"] != "ready"]


def _build_no_model_error(connection: sa.Connection, hypergraph_id: str) -> ConflictError:
    if reason := hypergraphs.get_hypergraph_row(connection, hypergraph_id)["untrainable"]:
        return ConflictError(
            f"Hypergraph {hypergraph_id} has no model. {reason}", code="untrainable", resource_id=hypergraph_id
        )
    newest = MODELS.list_rows(connection, 1, 0, (), hypergraph=hypergraph_id)[0]
    failure = f" Its last training failed: {newest[0]['error']}" if newest and newest[0]["error"] else ""
    return ConflictError(
        f"Hypergraph {hypergraph_id} has no ready model.{failure}",
        f"POST /hypergraphs/{hypergraph_id}/models trains one.",
        code="no_model",
        resource_id=hypergraph_id,
    )
