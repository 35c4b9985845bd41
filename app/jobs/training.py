"""The job that trains a model."""

from typing import Any

import sqlalchemy as sa

from app.conversions import compute_model_columns
from app.jobs.inputs import TrainingInputIds, load_hypergraph
from app.storage import hypergraphs, models
from app.storage.attempts import StoreResult
from app.storage.database import QueryRunner
from models.core.hypergraph import Hypergraph
from models.core.threads import ProgressCallback
from models.learning.settings import TrainingSettings
from models.model import Model
from models.training import train_model
from models.warmup import warm_up_scorer


def train_from_inputs(
    query: QueryRunner,
    hypergraph: Hypergraph,
    settings: TrainingSettings,
    inputs: TrainingInputIds,
    progress: ProgressCallback,
) -> Model:
    """Load `inputs` and train a model of `hypergraph`."""
    pool = inputs.load_pool(query, hypergraph)
    return train_model(hypergraph, settings, pool, progress, inputs.load_references(query), inputs.load_test(query))


def run(row: sa.RowMapping, query: QueryRunner, progress: ProgressCallback) -> StoreResult:
    """Train the model described by `row`. Return a callback that stores it."""
    hypergraph, inputs = load_hypergraph(query, row["hypergraph"]), TrainingInputIds.from_row(row)
    settings = TrainingSettings.model_validate(row["settings"])
    model = train_from_inputs(query, hypergraph, settings, inputs, progress)
    warm_up_scorer(settings)  # compile into the kernel cache, so that the API only loads them
    content, columns = model.to_bytes(), compute_model_columns(model) | {"retraining": False}
    if row["retraining"] and inputs.pool and not query(hypergraphs.find_existing_ids, [inputs.pool]):
        del columns["pool_report"]  # keep the old report: the model's copy has only the candidates, not the whole pool

    def store_result(connection: sa.Connection) -> dict[str, Any]:
        models.write_model_content(connection, row["id"], content)
        return columns

    return store_result
