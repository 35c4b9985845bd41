"""Routes that train, inspect, cancel, delete, download and upload models."""

from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from app.api import idempotency, model_file, responses, training_plan
from app.api.body_parsing import read_json_body, read_upload_form
from app.api.model_resolution import get_predictor, wait_for_job, wait_until_ready
from app.api.node_search import get_node_search
from app.api.openapi import CSV_RESPONSES, FILE_RESPONSES, describe_file_body, describe_json_body
from app.api.reader_pool import ReaderDiedError
from app.api.responses import build_attachment_headers, build_download_response
from app.api.schemas.common import (
    LimitParameter,
    OffsetParameter,
    Page,
    RenameRequest,
    SearchParameter,
    TableFormatParameter,
    WaitParameter,
)
from app.api.schemas.hypergraphs import NodeInfo
from app.api.schemas.models import (
    EmbeddingsResponse,
    MethodInfo,
    MethodsResponse,
    ModelInfo,
    SplitResponse,
    TargetInfo,
    TrainingRequest,
)
from app.api.service import Service
from app.catalogue import CATALOGUE_NAME
from app.errors import ConflictError
from app.storage import hypergraphs, models
from app.storage.jobs import MODELS
from app.storage.new_hypergraph import MAX_NAME_LENGTH
from models.core.errors import UnanswerableError
from models.core.hypergraph import Hypergraph
from models.integrity import DamagedModelError
from models.learning.methods import METHODS, TARGETS

router = APIRouter(tags=["Models"])


@router.post(
    "/hypergraphs/{id}/models",
    name="train",
    status_code=202,
    openapi_extra=describe_json_body(TrainingRequest, required=False),
)
async def train_model(request: Request, response: Response, id: str, wait: WaitParameter = 0) -> ModelInfo:
    """Queue a training job. Untrainable input is rejected immediately."""
    service = Service.from_request(request)
    body = await read_json_body(request, TrainingRequest, service.settings)
    await idempotency.check_queue_capacity(request)
    content = await service.run_query(hypergraphs.read_hypergraph_content, id)
    has_times = body.horizon is not None or body.cut_off is not None
    time_unit = await service.run_computation(lambda: Hypergraph.from_bytes(content).time_unit) if has_times else None
    plan = await training_plan.validate_training_plan(
        service, training_plan.TrainingPlan.from_request(body, time_unit), content
    )
    model_id = await idempotency.create_once(
        request, lambda connection: training_plan.enqueue_training(service, connection, id, plan)
    )
    response.headers["Location"] = f"/models/{model_id}"
    return ModelInfo.from_row(await wait_for_job(service, MODELS, model_id, wait))


@router.get("/methods")
async def list_methods() -> MethodsResponse:
    """List the training methods and targets."""
    return MethodsResponse(
        methods=[MethodInfo.model_validate(method, from_attributes=True) for method in METHODS.values()],
        targets=[TargetInfo(name=name, question=description) for name, description in TARGETS.items()],
    )


@router.get("/models")
async def list_models(
    request: Request, hypergraph: str | None = None, limit: LimitParameter = 100, offset: OffsetParameter = 0
) -> Page[ModelInfo]:
    """List models, newest first."""
    rows, total = await Service.from_request(request).run_query(
        MODELS.list_rows, limit, offset, ("loss_history",), hypergraph=hypergraph
    )
    return Page(items=[ModelInfo.from_row(row) for row in rows], total=total)


@router.get("/models/{id}")
async def get_model(request: Request, id: str, wait: WaitParameter = 0) -> ModelInfo:
    """Get a model's status and progress and, once it is ready, its evaluation."""
    return ModelInfo.from_row(await wait_for_job(Service.from_request(request), MODELS, id, wait))


@router.patch("/models/{id}", openapi_extra=describe_json_body(RenameRequest))
async def rename_model(request: Request, id: str) -> ModelInfo:
    service = Service.from_request(request)
    body = await read_json_body(request, RenameRequest, service.settings)
    return ModelInfo.from_row(
        await service.run_transaction(lambda connection: models.update_model_name(connection, id, body.name))
    )


@router.post("/models/{id}/cancel")
async def cancel_training(request: Request, id: str) -> ModelInfo:
    """Stop a job that is queued or running."""

    def cancel_job(connection: sa.Connection) -> sa.RowMapping:
        if MODELS.get_row(connection, id)["retraining"]:
            raise ConflictError(
                "This model is being retrained after an upgrade. Cancelling the job would lose the model."
            )
        return MODELS.cancel_job(connection, id)

    return ModelInfo.from_row(await Service.from_request(request).run_transaction(cancel_job))


@router.delete("/models/{id}", status_code=204)
async def delete_model(request: Request, id: str) -> None:
    """Delete a model and its fills, and stop its training and predictions. Hypergraphs created by its
    fills are kept.
    """
    await Service.from_request(request).delete_resource(MODELS.delete_row, id)


@router.get("/models/{id}/nodes")
async def find_model_nodes(
    request: Request, id: str, q: SearchParameter = "", limit: LimitParameter = 20, offset: OffsetParameter = 0
) -> Page[NodeInfo]:
    """Search the nodes of the model's hypergraph and pool."""
    service = Service.from_request(request)
    context = (await get_predictor(service, id)).context
    return await service.run_computation(lambda: get_node_search(context).find_nodes(q, limit, offset))


@router.get("/models/{id}/embeddings", name="embeddings", response_model=EmbeddingsResponse, responses=CSV_RESPONSES)
async def get_embeddings(
    request: Request, id: str, wait: WaitParameter = 0, form: TableFormatParameter = "json"
) -> Response:
    """Get one embedding vector per node, if the method has embeddings."""
    service = Service.from_request(request)
    predictor = await get_predictor(service, id, wait)
    nodes, vectors = await service.run_computation(predictor.get_embeddings)
    if form == "csv":
        return StreamingResponse(
            responses.stream_embeddings_csv(nodes, vectors), 200, build_attachment_headers("embeddings.csv"), "text/csv"
        )
    return StreamingResponse(responses.stream_embeddings_json(id, nodes, vectors), media_type="application/json")


@router.get("/models/{id}/split", response_model=SplitResponse, responses=CSV_RESPONSES)
async def get_evaluation_split(
    request: Request, id: str, wait: WaitParameter = 0, form: TableFormatParameter = "json"
) -> Response:
    """Get the evaluation's training hyperedges, and its test positives and negatives with their scores."""
    context = (await get_predictor(Service.from_request(request), id, wait)).context
    if context.model.evaluation_split is None:
        raise UnanswerableError(
            "This model has no stored split. It was trained without `evaluate`, with the target future, or by an "
            "earlier version.",
            code="no_split",
        )
    records = context.model.evaluation_split.iterate_records(context.ids)
    if form == "csv":
        return StreamingResponse(
            responses.stream_split_csv(records), 200, build_attachment_headers("split.csv"), "text/csv"
        )
    return StreamingResponse(responses.stream_split_json(id, records), media_type="application/json")


@router.get("/models/{id}/file", response_class=Response, responses=FILE_RESPONSES)
async def download_model(request: Request, id: str, wait: WaitParameter = 0) -> Response:
    """Download the model and its hypergraph as one file, which POST /models accepts."""
    service = Service.from_request(request)
    await wait_until_ready(service, id, wait)

    def build_file_response(connection: sa.Connection) -> Response:
        model = MODELS.get_row(connection, id)
        hypergraph = hypergraphs.get_hypergraph_row(connection, model["hypergraph"])
        metadata = model_file.ModelFileMetadata(
            model_name=model["name"],
            hypergraph_name=hypergraph["name"],
            report=hypergraph["report"],
            resolved_settings=model["resolved_settings"],
            uses_catalogue_pool=model["pool"] == CATALOGUE_NAME,
            uses_catalogue_references=CATALOGUE_NAME in model["references"],
        )
        stored = hypergraphs.read_content_and_source(connection, hypergraph["id"])
        file = model_file.serialize_model_file(models.read_model_content(connection, id), *stored, metadata)
        return build_download_response(
            file, "application/octet-stream", f"{model['name'] or hypergraph['name'] or id}.hyperfill"
        )

    return await service.run_computation(lambda: service.run_query_sync(build_file_response), large=True)


@router.post("/models", status_code=201, openapi_extra=describe_file_body(file="From GET /models/{id}/file."))
async def upload_model(
    request: Request, response: Response, name: Annotated[str | None, Query(max_length=MAX_NAME_LENGTH)] = None
) -> ModelInfo:
    """Store a downloaded model, with a new copy of its hypergraph. It is ready immediately."""
    service = Service.from_request(request)
    async with read_upload_form(request, service.settings) as form, service.reader_pool.acquire_reader() as reader:
        file, _ = await form.read_files()
        try:
            unpacked = await reader.call_function(model_file.parse_model_file, file.content, service.limits)
        except ReaderDiedError:
            raise DamagedModelError("the process that validated it crashed or ran out of memory") from None
    model_name = name or form.fields.get("name") or unpacked.name
    columns = unpacked.columns | {"name": model_name and model_name[:MAX_NAME_LENGTH]}

    def insert_rows(connection: sa.Connection) -> str:
        hypergraph_id = hypergraphs.insert_hypergraph(connection, unpacked.hypergraph)
        return models.insert_trained_model(connection, hypergraph_id, unpacked.content, **columns)

    model_id = await idempotency.create_once(request, insert_rows)
    response.headers["Location"] = f"/models/{model_id}"
    return ModelInfo.from_row(await service.run_query(MODELS.get_row, model_id))
