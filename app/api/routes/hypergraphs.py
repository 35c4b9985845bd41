"""Uploading, reading, exporting, renaming and deleting hypergraphs."""

from pathlib import PureWindowsPath
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Query, Request, Response

from app import conversions
from app.api import idempotency, training_plan
from app.api.body_parsing import JSON_BODY_NAME, read_json_body, read_upload_form
from app.api.openapi import DRY_RUN_RESPONSES, FILE_RESPONSES, GLYCOLYSIS, describe_json_body, describe_upload_body
from app.api.schemas.common import LimitParameter, OffsetParameter, Page, SearchParameter
from app.api.schemas.hypergraphs import (
    CreatedHypergraph,
    ExportFormatParameter,
    HypergraphInfo,
    HypergraphSummary,
    HypergraphUpdate,
    NodeInfo,
    UploadOptions,
)
from app.api.service import Service
from app.api.training_plan import TrainingPlan
from app.api.uploads import (
    build_export_response,
    build_preview_response,
    read_uploaded_files,
    store_hypergraph,
)
from app.errors import HypergraphInUseError
from app.formats import ExportFormat, HypergraphInput
from app.formats.messages import quote_value
from app.storage import hypergraphs, jobs, models
from models.core.errors import HyperfillError, InvalidInputError

router = APIRouter(prefix="/hypergraphs", tags=["Hypergraphs"])


@router.post(
    "",
    name="upload",
    status_code=201,
    response_model=CreatedHypergraph,
    responses=DRY_RUN_RESPONSES,
    openapi_extra=describe_upload_body(HypergraphInput, UploadOptions, GLYCOLYSIS),
)
async def upload_hypergraph(request: Request, options: Annotated[UploadOptions, Query()]) -> Response:
    """Store JSON or a file, gzipped or not, and start training the default model on it."""
    service = Service.from_request(request)
    async with read_upload_form(request, service.settings, "node_table") as form:
        options = form.merge_options(options)
        if options.train and not options.dry_run:
            await idempotency.check_queue_capacity(request)
        async with service.reader_pool.acquire_reader() as reader:
            new_hypergraph = await reader.call_function(
                conversions.import_hypergraph, await read_uploaded_files(form, options), service.limits
            )
    filename = None if form.file.filename == JSON_BODY_NAME else PureWindowsPath(form.file.filename or "").name
    new_hypergraph = new_hypergraph.with_name(options.name, new_hypergraph.columns["name"], filename)
    if options.dry_run:
        return build_preview_response(new_hypergraph)
    plan = (
        TrainingPlan(inputs=training_plan.resolve_training_inputs(options.pool, options.references))
        if options.train
        else None
    )
    return await store_hypergraph(request, new_hypergraph, plan)


@router.get("")
async def list_hypergraphs(
    request: Request, limit: LimitParameter = 100, offset: OffsetParameter = 0
) -> Page[HypergraphSummary]:
    """List hypergraphs, newest first."""
    rows, total = await Service.from_request(request).run_query(hypergraphs.list_hypergraph_rows, limit, offset)
    return Page(items=[HypergraphSummary.model_validate(row) for row in rows], total=total)


@router.get("/{id}")
async def get_hypergraph(request: Request, id: str) -> HypergraphInfo:
    """Get a hypergraph's metadata, import report and statistics."""
    return HypergraphInfo.model_validate(
        await Service.from_request(request).run_query(hypergraphs.get_hypergraph_row, id)
    )


@router.patch(
    "/{id}", name="rename_hypergraph", summary="Update Hypergraph", openapi_extra=describe_json_body(HypergraphUpdate)
)
async def update_hypergraph(request: Request, id: str) -> HypergraphInfo:
    """Rename a hypergraph, or pin its default model. An omitted field is unchanged."""
    service = Service.from_request(request)
    body = await read_json_body(request, HypergraphUpdate, service.settings)

    def update_row(connection: sa.Connection) -> sa.RowMapping:
        hypergraphs.get_hypergraph_row(connection, id)
        usable_ids = [row["id"] for row in models.list_usable_models(connection, id)]
        if body.default_model not in (None, *usable_ids):
            raise InvalidInputError(
                f"default_model: {quote_value(body.default_model)} is not a ready, queued or running model of this "
                "hypergraph.",
                code="unusable_model",
                path="default_model",
            )
        if "default_model" in body.model_fields_set:
            models.pin_default_model(connection, id, body.default_model)
        if "name" in body.model_fields_set:
            hypergraphs.update_hypergraph_name(connection, id, body.name)
        return hypergraphs.get_hypergraph_row(connection, id)

    return HypergraphInfo.model_validate(await service.run_transaction(update_row))


@router.delete("/{id}", status_code=204)
async def delete_hypergraph(
    request: Request,
    id: str,
    force: Annotated[bool, Query(description="Even if unfinished jobs need it. They then fail.")] = False,
) -> None:
    """Delete a hypergraph and its models. Its children, and trained models that used it as a pool or reference, are
    kept.
    """

    def delete_rows(connection: sa.Connection, hypergraph_id: str) -> None:
        name = hypergraphs.get_hypergraph_row(connection, hypergraph_id)["name"] or hypergraph_id
        hypergraphs.delete_hypergraph_row(connection, hypergraph_id)
        if dependent_ids := jobs.find_dependent_jobs(connection, hypergraph_id):
            if not force:
                raise HypergraphInUseError(dependent_ids)
            error = HyperfillError(
                f"The hypergraph {name!r}, which this job needed, was deleted.", code="input_deleted"
            )
            for job_table in jobs.JOB_TABLES:
                job_table.fail_jobs(connection, job_table.table.c.id.in_(dependent_ids), error)

    await Service.from_request(request).delete_resource(delete_rows, id)


@router.get("/{id}/nodes")
async def find_nodes(
    request: Request, id: str, q: SearchParameter = "", limit: LimitParameter = 20, offset: OffsetParameter = 0
) -> Page[NodeInfo]:
    """Find the nodes whose id or name contains `q`, case-insensitively, best match first."""
    service = Service.from_request(request)
    search = await service.node_searches.get(id)
    return await service.run_computation(lambda: search.find_nodes(q, limit, offset))


@router.get("/{id}/export", name="export", response_class=Response, responses=FILE_RESPONSES)
async def export_hypergraph(request: Request, id: str, form: ExportFormatParameter = "json") -> Response:
    """Export a hypergraph. In the format of its upload, the result is the original document plus the additions.

    The `Hyperfill-Losses` header lists what the format cannot represent, as a JSON array.
    """
    service = Service.from_request(request)
    name = (await service.run_query(hypergraphs.get_hypergraph_row, id))["name"]
    async with service.reader_pool.acquire_reader() as reader:
        stored = await service.run_query(hypergraphs.read_content_and_source, id)
        return build_export_response(
            await reader.call_function(conversions.export_stored_hypergraph, *stored, name, form), name or id
        )


@router.get("/{id}/export/losses")
async def list_export_losses(request: Request, id: str) -> dict[ExportFormat, list[str]]:
    """List what each export format cannot represent. A format that cannot hold this hypergraph at all is omitted."""
    service = Service.from_request(request)
    async with service.reader_pool.acquire_reader() as reader:
        stored = await service.run_query(hypergraphs.read_content_and_source, id)
        return await reader.call_function(conversions.list_export_losses, *stored)
