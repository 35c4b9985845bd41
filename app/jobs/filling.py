"""The job that gap-fills a draft, after training a model of it if the request named none."""

from typing import Any

import sqlalchemy as sa
from pydantic_core import to_jsonable_python

from app import conversions
from app.formats.fill_inputs.cobra_media import map_cobra_ids, to_cobra_medium
from app.formats.source import UploadSource
from app.jobs.inputs import TrainingInputIds
from app.jobs.training import train_from_inputs
from app.settings import load_settings
from app.storage import hypergraphs, models
from app.storage.attempts import StoreResult
from app.storage.database import QueryRunner
from models.core.hypergraph import Hypergraph
from models.core.threads import ProgressCallback, scale_progress
from models.gapfilling.fill import fill_draft
from models.gapfilling.schemas import FillSettings
from models.learning.settings import TrainingSettings
from models.model import Model
from models.predictor import load_predictor

_TRAINING_FRACTION = 0.6  # of the progress


def run(row: sa.RowMapping, query: QueryRunner, progress: ProgressCallback) -> StoreResult:
    """Run the fill described by `row`. Return a callback that stores the child hypergraph, and any new model."""
    draft_id, training = row["draft"], row["training"]
    content, source = query(hypergraphs.read_content_and_source, draft_id)
    draft = Hypergraph.from_bytes(content)
    if training is None:
        model = Model.from_bytes(query(models.read_model_content, row["model"]))
    else:
        settings, inputs = TrainingSettings.model_validate(training["settings"]), TrainingInputIds(**training["inputs"])
        model = train_from_inputs(query, draft, settings, inputs, scale_progress(progress, 0, _TRAINING_FRACTION))
    fill_progress = scale_progress(progress, _TRAINING_FRACTION if training else 0, 0.95)
    accepted, report = fill_draft(
        load_predictor(model, draft), FillSettings.model_validate(row["settings"]), fill_progress
    )
    additions = conversions.ChildAdditions(accepted)
    child = conversions.build_child_hypergraph(content, source, additions, conversions.get_read_limits(load_settings()))
    child = conversions.inherit_parent_metadata(child, query(hypergraphs.get_hypergraph_row, draft_id), row["name"])
    cobra_ids = map_cobra_ids(Hypergraph.from_bytes(child.content), UploadSource.from_bytes(child.source))
    for condition in report["conditions"]:
        condition["medium"] = to_cobra_medium(condition["medium"], cobra_ids)
    columns = {"summary": report["summary"], "report": to_jsonable_python(report, inf_nan_mode="null")}
    model_content = model.to_bytes() if training else None

    def store_result(connection: sa.Connection) -> dict[str, Any]:
        model_id = row["model"] if model_content is None else _insert_model(connection, row, model, model_content)
        return columns | {"model": model_id, "hypergraph": hypergraphs.insert_hypergraph(connection, child, draft_id)}

    return store_result


def _insert_model(connection: sa.Connection, fill_row: sa.RowMapping, model: Model, content: bytes) -> str:
    training = fill_row["training"]
    columns = {"name": training["name"], "settings": training["settings"]} | training["inputs"]
    columns |= {"started_at": fill_row["started_at"]} | conversions.compute_model_columns(model)
    return models.insert_trained_model(connection, fill_row["draft"], content, **columns)
