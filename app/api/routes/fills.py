"""Routes for gap-filling jobs, for reviewing selected suggestions, and for parsing a fill's input files."""

import time
from functools import cache
from typing import Annotated, Any, cast

import sqlalchemy as sa
from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from app import catalogue, conversions
from app.api import idempotency, responses, training_plan
from app.api.body_parsing import read_json_body, read_upload_form
from app.api.model_resolution import get_predictor, wait_for_job
from app.api.openapi import CSV_RESPONSES, FILE_RESPONSES, describe_file_body, describe_json_body
from app.api.responses import build_download_response, build_json_response
from app.api.schemas.common import LimitParameter, OffsetParameter, Page, TableFormatParameter, WaitParameter
from app.api.schemas.fills import (
    CatalogueInfo,
    ConditionOptions,
    ConditionsResponse,
    FillInfo,
    FillRequest,
    FillSummary,
    MediumInfo,
    ReviewRequest,
    WeightsResponse,
)
from app.api.schemas.hypergraphs import ExportFormatParameter
from app.api.service import Service
from app.api.uploads import build_export_response
from app.errors import ConflictError
from app.formats.fill_inputs import conditions
from app.formats.fill_inputs.weights import read_weights
from app.formats.messages import quote_values
from app.jobs.inputs import load_hypergraph
from app.storage import hypergraphs
from app.storage.jobs import FILLS, MODELS
from models.core.errors import InvalidInputError, UntrainableError
from models.core.nodes import Nodes
from models.gapfilling.fill import validate_draft, validate_fill
from models.gapfilling.review import review_suggestions
from models.gapfilling.schemas import ConditionResult, FillReport, FillSettings, Medium, ReviewResult

router = APIRouter(tags=["Fills"])


@router.post("/fills", status_code=202, response_model=FillInfo, openapi_extra=describe_json_body(FillRequest))
async def start_fill(request: Request, wait: WaitParameter = 0) -> Response:
    """Queue a job that adds pool reactions to a draft, and stores the result as its child.

    A fill that misses a condition still ends `ready`, with `met` false for that condition.
    """
    service, deadline = Service.from_request(request), time.monotonic() + wait
    body = await read_json_body(request, FillRequest, service.settings)
    await idempotency.check_queue_capacity(request)
    columns = await (
        _plan_draft_fill(service, body, str(body.hypergraph))
        if body.model is None
        else _plan_model_fill(service, body, body.model, wait)
    )
    fill_id = await idempotency.create_once(
        request, lambda connection: service.enqueue_job(connection, FILLS, name=body.name, **columns)["id"]
    )
    row = await wait_for_job(service, FILLS, fill_id, deadline - time.monotonic())
    return _build_fill_response(row, 202, {"Location": f"/fills/{fill_id}"})


@router.get("/fills")
async def list_fills(
    request: Request,
    model: str | None = None,
    draft: str | None = None,
    settings: Annotated[bool, Query(description="Include each fill's settings, which can be large.")] = False,
    limit: LimitParameter = 100,
    offset: OffsetParameter = 0,
) -> Page[FillSummary]:
    """List fills, newest first."""
    omitted_columns = ["report", "training", *([] if settings else ["settings"])]
    rows, total = await Service.from_request(request).run_query(
        FILLS.list_rows, limit, offset, omit=omitted_columns, model=model, draft=draft
    )
    return Page(items=[FillSummary.model_validate(row) for row in rows], total=total)


@router.get("/fills/{id}", response_model=FillInfo, responses=CSV_RESPONSES)
async def get_fill(
    request: Request, id: str, wait: WaitParameter = 0, table_format: TableFormatParameter = "json"
) -> Response:
    """Get a fill's status and progress and, once it is ready, its report. The CSV format lists the additions."""
    row = await wait_for_job(Service.from_request(request), FILLS, id, wait)
    if table_format == "json":
        return _build_fill_response(row)
    content = responses.format_additions_csv(_get_report(row)["added"])
    return build_download_response(content, "text/csv", "additions.csv")


@router.get("/fills/{id}/export", response_class=Response, responses=FILE_RESPONSES)
async def export_fill(
    request: Request,
    id: str,
    condition: Annotated[str | None, Query(description="A condition's name. Optional if there is only one.")] = None,
    export_format: ExportFormatParameter = "sbml",
) -> Response:
    """Export the filled model with a condition's medium applied, so that it grows as the report says.

    To keep the draft's own medium, export the fill's `hypergraph` instead.
    """
    service = Service.from_request(request)
    row = await service.run_query(FILLS.get_row, id)
    outcome = _find_outcome(_get_report(row)["conditions"], condition)
    if row["hypergraph"] is None:
        raise ConflictError("The hypergraph that this fill created was deleted.", code="result_deleted")
    name = (await service.run_query(hypergraphs.get_hypergraph_row, row["hypergraph"]))["name"]
    async with service.reader_pool.acquire_reader() as reader:
        stored = await service.run_query(hypergraphs.read_content_and_source, row["hypergraph"])
        file = await reader.call_function(
            conversions.export_stored_hypergraph, *stored, name, export_format, medium=outcome["medium"]
        )
    return build_export_response(file, f"{name or id} on {outcome['name']}")


@router.post("/fills/{id}/cancel", response_model=FillInfo)
async def cancel_fill(request: Request, id: str) -> Response:
    """Stop a fill that is queued or running."""
    return _build_fill_response(
        await Service.from_request(request).run_transaction(lambda connection: FILLS.cancel_job(connection, id))
    )


@router.delete("/fills/{id}", status_code=204)
async def delete_fill(request: Request, id: str) -> None:
    """Stop and delete a fill. The hypergraph that it created is kept."""
    database = Service.from_request(request).database
    await run_in_threadpool(database.run_deletion, lambda connection: FILLS.delete_row(connection, id))


@router.post(
    "/review", name="review_suggestions", response_model=ReviewResult, openapi_extra=describe_json_body(ReviewRequest)
)
async def review_additions(request: Request, wait: WaitParameter = 0) -> Response:
    """Check whether these suggestions are safe to add together. Nothing is stored."""
    service = Service.from_request(request)
    body = await read_json_body(request, ReviewRequest, service.settings)
    predictor = await get_predictor(service, body.model, wait)
    return build_json_response(
        await service.run_computation(
            lambda: review_suggestions(predictor, body.suggestions, body.insist)[1], body.model
        )
    )


@router.post(
    "/fills/conditions",
    openapi_extra=describe_file_body(
        file="Media, or a table of growth results.", media="The media that the table names."
    ),
)
async def read_conditions(request: Request, options: Annotated[ConditionOptions, Query()]) -> ConditionsResponse:
    """Read a file into `conditions` for a fill. Nothing is stored."""
    service = Service.from_request(request)
    async with (
        read_upload_form(request, service.settings, "media") as form,
        service.reader_pool.acquire_reader() as reader,
    ):
        options = form.merge_options(options)
        file, media = await form.read_files()
        catalogue_media = await service.run_computation(lambda: _load_catalogue_media(service, options.hypergraph))
        parser_options = options.model_dump(exclude={"hypergraph"})
        parsed_conditions = await reader.call_function(
            conditions.read_conditions, file, service.limits, media, catalogue_media, **parser_options
        )
    return ConditionsResponse(conditions=parsed_conditions)


@router.post("/fills/weights", openapi_extra=describe_file_body(file="A table of reaction ids and numbers."))
async def read_fill_weights(request: Request) -> WeightsResponse:
    """Read a file into `weights` for a fill. Nothing is stored."""
    service = Service.from_request(request)
    async with read_upload_form(request, service.settings) as form, service.reader_pool.acquire_reader() as reader:
        file, _ = await form.read_files()
        return WeightsResponse(weights=await reader.call_function(read_weights, file, service.limits))


@router.get("/catalogue")
def get_catalogue() -> CatalogueInfo:
    """Describe BiGG's pool, reference organisms and named media, if they are installed."""
    if not catalogue.is_installed():
        return CatalogueInfo(
            id=catalogue.CATALOGUE_NAME,
            installed=False,
            terms=catalogue.LICENCE_TERMS,
            install=catalogue.INSTALL_COMMAND,
        )
    return CatalogueInfo(
        id=catalogue.CATALOGUE_NAME,
        installed=True,
        terms=catalogue.LICENCE_TERMS,
        references=list(catalogue.load_organisms()),
        organisms=catalogue.load_organisms(),
        media=[MediumInfo(name=name, **medium._asdict()) for name, medium in catalogue.load_media().items()],
    )


def _load_catalogue_media(service: Service, draft_id: str | None) -> dict[str, Medium]:
    nodes = None if draft_id is None else load_hypergraph(service.run_query_sync, draft_id).nodes
    return (
        {name: catalogue.get_medium(name, nodes) for name in catalogue.load_media()} if catalogue.is_installed() else {}
    )


async def _plan_model_fill(service: Service, body: FillRequest, model_id: str, timeout: float) -> dict[str, Any]:
    """Validate a fill with a trained model, and return its row's columns."""
    predictor = await get_predictor(service, model_id, timeout)

    def validate_settings() -> dict[str, Any]:
        settings = _resolve_named_media(body, predictor.context.hypergraph.nodes)
        validate_fill(predictor, settings)
        return settings.model_dump(mode="json")

    settings = await service.run_computation(validate_settings, model_id)
    draft_id = (await service.run_query(MODELS.get_row, model_id))["hypergraph"]
    return {"model": model_id, "draft": draft_id, "settings": settings}


async def _plan_draft_fill(service: Service, body: FillRequest, draft_id: str) -> dict[str, Any]:
    """Validate a fill that trains its own model, and return its row's columns. Only the job matches the pool."""
    training = body.build_training_request()
    plan = training_plan.TrainingPlan.from_request(training)
    if reason := (await service.run_query(hypergraphs.get_hypergraph_row, draft_id))["untrainable"]:
        raise UntrainableError(reason)
    await training_plan.check_limits_and_inputs(service, plan)

    def validate_settings() -> dict[str, Any]:
        draft = load_hypergraph(service.run_query_sync, draft_id)
        settings = _resolve_named_media(body, draft.nodes)
        validate_draft(draft, settings)
        return settings.model_dump(mode="json")

    return {
        "draft": draft_id,
        "settings": await service.run_computation(validate_settings),
        "training": {
            "name": plan.name,
            "settings": plan.settings.model_dump(mode="json"),
            "inputs": plan.inputs._asdict(),
        },
    }


def _resolve_named_media(body: FillRequest, nodes: Nodes) -> FillSettings:
    """Return the fill settings, with each catalogue medium name replaced by its compounds."""
    fields = body.model_dump(include=set(FillSettings.model_fields))
    get_medium = cache(lambda name: catalogue.get_medium(name, nodes))
    for index, condition in enumerate(fields["conditions"]):
        name, path = condition["medium"], f"conditions[{index}].medium"
        if isinstance(name, str) and name != "complete":
            try:
                condition["medium"] = get_medium(name.casefold())
            except InvalidInputError as error:
                raise InvalidInputError(f"{path}: {error}", code=error.code, path=path) from None
            condition["name"] = condition["name"] or name
    return FillSettings.model_validate(fields)


def _get_report(row: sa.RowMapping) -> FillReport:
    if row["report"] is None:
        raise ConflictError(f"This fill has no result, because its status is {row['status']}.", code="no_result")
    return cast(FillReport, row["report"])


def _find_outcome(outcomes: list[ConditionResult], name: str | None) -> ConditionResult:
    """Return the outcome called `name`, in any case if there is no exact match. If `name` is None, the only outcome."""
    matches = [outcome for outcome in outcomes if name in (None, outcome["name"])] or [
        outcome for outcome in outcomes if outcome["name"].casefold() == str(name).casefold()
    ]
    if not outcomes:
        raise InvalidInputError("This fill simulated no growth, so it has no medium.", code="unknown_condition")
    if not matches or any(match["medium"] != matches[0]["medium"] for match in matches):
        names = quote_values([outcome["name"] for outcome in outcomes])
        raise InvalidInputError(
            f"`condition` must name exactly one of the fill's conditions: {names}.",
            code="unknown_condition",
            path="condition",
        )
    return matches[0]


def _build_fill_response(row: sa.RowMapping, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Merge the row's summary with its stored settings and report, which are not validated again."""
    summary = FillSummary.model_validate({**row, "settings": None}).model_dump(mode="json")
    body = dict.fromkeys(FillInfo.model_fields) | (row["report"] or {}) | summary | {"settings": row["settings"]}
    return build_json_response(body, status, headers)
