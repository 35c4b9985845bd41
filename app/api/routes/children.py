"""Routes that extend a hypergraph with suggestions, hyperedges or a file, and store or export the result."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app import conversions
from app.api import training_plan
from app.api.body_parsing import is_multipart_form, read_json_body, read_upload_form
from app.api.model_resolution import get_predictor
from app.api.openapi import DRY_RUN_RESPONSES, FILE_RESPONSES, describe_json_body, describe_upload_body
from app.api.schemas.hypergraphs import ChildOptions, ChildRequest, CreatedHypergraph, ExportFormatParameter
from app.api.service import Service
from app.api.uploads import (
    build_export_response,
    build_preview_response,
    read_uploaded_files,
    store_hypergraph,
)
from app.conversions import ChildAdditions
from app.storage import hypergraphs
from app.storage.jobs import MODELS
from models.core.errors import InvalidInputError
from models.gapfilling.review import review_suggestions
from models.gapfilling.schemas import ReviewResult, UnsafeAdditionError

router = APIRouter(prefix="/hypergraphs", tags=["Hypergraphs"])


@router.post(
    "/{id}/children",
    name="extend",
    status_code=201,
    response_model=CreatedHypergraph,
    responses=DRY_RUN_RESPONSES,
    openapi_extra=describe_upload_body(ChildRequest, ChildOptions),
)
async def create_child_hypergraph(request: Request, id: str, options: Annotated[ChildOptions, Query()]) -> Response:
    """Create a child hypergraph from this one plus suggestions, hyperedges or a file. The parent is unchanged."""
    service = Service.from_request(request)
    parent = await service.run_query(hypergraphs.get_hypergraph_row, id)
    if is_multipart_form(request):
        body, verdict = ChildRequest(), None
        async with (
            read_upload_form(request, service.settings, "node_table") as form,
            service.reader_pool.acquire_reader() as reader,
        ):
            options = form.merge_options(options)
            additions = ChildAdditions(files=await read_uploaded_files(form, options))
            stored = await service.run_query(hypergraphs.read_content_and_source, id)
            child = await reader.call_function(conversions.build_child_hypergraph, *stored, additions, service.limits)
    else:
        body = await read_json_body(request, ChildRequest, service.settings)
        additions, verdict = await _review_additions(service, id, body)
        async with service.reader_pool.acquire_reader() as reader:
            stored = await service.run_query(hypergraphs.read_content_and_source, id)
            child = await reader.call_function(conversions.build_child_hypergraph, *stored, additions, service.limits)
    child = conversions.inherit_parent_metadata(child, parent, body.name or options.name)
    if options.dry_run:
        return build_preview_response(child)
    plan = await service.run_query(training_plan.inherit_training_plan, id, body.model) if options.train else None
    return await store_hypergraph(request, child, plan, id, verdict)


@router.post(
    "/{id}/export",
    name="export_extended",
    response_class=Response,
    responses=FILE_RESPONSES,
    openapi_extra=describe_json_body(ChildRequest),
)
async def export_child_hypergraph(request: Request, id: str, form: ExportFormatParameter = "json") -> Response:
    """Download what /children would store, without storing it."""
    service = Service.from_request(request)
    body = await read_json_body(request, ChildRequest, service.settings)
    name = body.name or conversions.derive_child_name(
        (await service.run_query(hypergraphs.get_hypergraph_row, id))["name"]
    )
    additions, _ = await _review_additions(service, id, body)
    async with service.reader_pool.acquire_reader() as reader:
        stored = await service.run_query(hypergraphs.read_content_and_source, id)
        file = await reader.call_function(
            conversions.export_with_additions, *stored, additions, service.limits, name, form
        )
    return build_export_response(file, name or id)


async def _review_additions(
    service: Service, parent_id: str, body: ChildRequest
) -> tuple[ChildAdditions, ReviewResult | None]:
    """Return the additions and the review result. Reject suggestions that fail the checks, unless
    `body.insist` is set.
    """
    additions = ChildAdditions(None, body.hyperedges, body.nodes)
    if body.model is None or not body.suggestions:
        return additions, None
    if (model_hypergraph_id := (await service.run_query(MODELS.get_row, body.model))["hypergraph"]) != parent_id:
        raise InvalidInputError(
            f"model: its suggestions are for hypergraph {model_hypergraph_id}, not for this one.", path="model"
        )
    predictor = await get_predictor(service, body.model)
    accepted, verdict = await service.run_computation(
        lambda: review_suggestions(predictor, body.suggestions, body.insist), body.model
    )
    if not (verdict["safe"] or body.insist):
        raise UnsafeAdditionError(verdict)
    return additions._replace(accepted=accepted), verdict
