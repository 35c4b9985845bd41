"""Helpers shared by the upload and child routes: read a form, then preview, store or export the hypergraph."""

import json

import sqlalchemy as sa
from fastapi import Request, Response

from app import conversions
from app.api import idempotency, training_plan
from app.api.body_parsing import UploadForm
from app.api.responses import build_download_response
from app.api.schemas.hypergraphs import CreatedHypergraph, HypergraphPreview
from app.api.schemas.models import ModelInfo
from app.api.service import Service
from app.api.training_plan import TrainingPlan
from app.formats import ExportResult, ReadOptions
from app.storage import hypergraphs
from app.storage.jobs import MODELS
from app.storage.new_hypergraph import NewHypergraph
from models.gapfilling.schemas import ReviewResult


async def read_uploaded_files(form: UploadForm, options: ReadOptions) -> conversions.UploadedFiles:
    read_options = ReadOptions.model_validate(options.model_dump(include=set(ReadOptions.model_fields)))
    return conversions.UploadedFiles(*await form.read_files(), read_options)


def build_export_response(file: ExportResult, name: str) -> Response:
    response = build_download_response(file.content, file.media_type, f"{name}.{file.extension}")
    if file.losses:
        response.headers["Hyperfill-Losses"] = json.dumps(file.losses)
    return response


def build_preview_response(new_hypergraph: NewHypergraph) -> Response:
    return Response(
        HypergraphPreview.model_validate(new_hypergraph.columns).model_dump_json(), media_type="application/json"
    )


async def store_hypergraph(
    request: Request,
    new_hypergraph: NewHypergraph,
    plan: TrainingPlan | None,
    parent_id: str | None = None,
    verdict: ReviewResult | None = None,
) -> Response:
    """Insert `new_hypergraph` and, if `plan` is given, queue its training job in the same transaction."""
    service = Service.from_request(request)
    if plan and new_hypergraph.columns["untrainable"] and plan.settings == TrainingPlan().settings:
        plan = None
    if plan and plan != TrainingPlan():  # the reader process has validated the default plan
        plan = await training_plan.validate_training_plan(service, plan, new_hypergraph.content)

    def insert_rows(connection: sa.Connection) -> tuple[str, str | None]:
        hypergraph_id = hypergraphs.insert_hypergraph(connection, new_hypergraph, parent_id)
        return hypergraph_id, training_plan.enqueue_training(service, connection, hypergraph_id, plan) if plan else None

    def read_rows(connection: sa.Connection, hypergraph_id: str, model_id: str | None) -> CreatedHypergraph:
        row = hypergraphs.get_hypergraph_row(connection, hypergraph_id)
        model = model_id and ModelInfo.from_row(MODELS.get_row(connection, model_id))
        return CreatedHypergraph.model_validate({**row, "model": model, "verdict": verdict})

    created = await service.run_query(read_rows, *await idempotency.create_once(request, insert_rows))
    return Response(created.model_dump_json(), 201, {"Location": f"/hypergraphs/{created.id}"}, "application/json")
