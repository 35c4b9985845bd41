"""Upgrade the rows that a migration marked `outdated`.

Each row has its own transaction, so an interrupted upgrade resumes, and several processes may upgrade at once.
"""

import logging
from collections.abc import Iterable
from contextlib import suppress

from app.conversions import compute_hypergraph_columns
from app.errors import NotFoundError
from app.formats import upgrade_hypergraph
from app.jobs.queue import JobProducer
from app.storage import hypergraphs, models
from app.storage.database import Database
from app.storage.new_hypergraph import NewHypergraph
from models.core.hypergraph import Hypergraph
from models.model import Model, OutdatedModelError

log = logging.getLogger(__name__)


def upgrade_hypergraphs(database: Database, hypergraph_ids: Iterable[str]) -> None:
    """Convert each hypergraph to the current format, and recompute the columns that are derived from it."""
    for hypergraph_id in hypergraph_ids:
        with suppress(NotFoundError):
            with database.open_connection() as connection:
                if not hypergraphs.get_hypergraph_row(connection, hypergraph_id)["outdated"]:
                    continue
                stored = hypergraphs.read_content_and_source(connection, hypergraph_id)
            content, source = blobs = upgrade_hypergraph(*stored)
            upgraded = NewHypergraph(compute_hypergraph_columns(Hypergraph.from_bytes(content)), content, source)
            with database.begin_transaction() as connection:
                hypergraphs.replace_outdated_hypergraph(connection, hypergraph_id, upgraded, blobs != stored)


def retrain_incompatible_models(database: Database, model_ids: Iterable[str]) -> None:
    """Queue a training job for each model whose weights this version cannot use. The model keeps its id."""
    producer = JobProducer(database)
    for model_id in model_ids:
        needs_retraining = _has_incompatible_weights(database, model_id)
        with database.begin_transaction() as connection:
            if models.clear_outdated_flag(connection, model_id) and needs_retraining:
                log.info("Model %s has weights of an earlier version, and is queued for retraining", model_id)
                producer.enqueue_workflow(connection, models.reset_for_retraining(connection, model_id))


def _has_incompatible_weights(database: Database, model_id: str) -> bool:
    with database.open_connection() as connection:
        try:
            content = models.read_model_content(connection, model_id)
        except NotFoundError:
            return False
    try:
        Model.from_bytes(content)
    except OutdatedModelError:
        return True
    except Exception:  # one unreadable model must not prevent the service from starting
        log.exception("Model %s cannot be read", model_id)
    return False
