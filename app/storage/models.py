"""Model-specific storage. Operations shared with fills are in `jobs`."""

import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from app.errors import NotFoundError
from app.storage import chunks
from app.storage.jobs import MODELS, build_initial_state
from app.storage.tables import generate_id, model_chunks, models


def read_model_content(connection: sa.Connection, model_id: str) -> bytes:
    if not (blobs := chunks.read_blobs(connection, model_chunks, model_id, "content")):
        raise NotFoundError("model", model_id)
    return blobs["content"]


def has_model_content(connection: sa.Connection, model_id: str) -> bool:
    return connection.scalar(sa.select(model_chunks.c.id).where(model_chunks.c.id == model_id)) is not None


def write_model_content(connection: sa.Connection, model_id: str, content: bytes) -> None:
    chunks.write_blobs(connection, model_chunks, model_id, content=content)


def insert_trained_model(connection: sa.Connection, hypergraph_id: str, content: bytes, **columns: Any) -> str:
    """Insert a model that is ready without a job of its own, and return its id."""
    model_id = MODELS.insert_row(
        connection, hypergraph=hypergraph_id, status="ready", progress=1, finished_at=time.time(), **columns
    )
    write_model_content(connection, model_id, content)
    return model_id


def list_usable_models(
    connection: sa.Connection, hypergraph_id: str, for_suggestions: bool = False
) -> Sequence[sa.RowMapping]:
    """Return the ready and unfinished models of `hypergraph_id` in order of preference.

    The pinned model comes first, then the newest. Unless `for_suggestions`, `suggest_only` models come last.
    """
    query = sa.select(*models.c["id", "status", "pinned", "settings", "pool", "references", "pool_from"])
    query = query.where(models.c.hypergraph == hypergraph_id, MODELS.is_unfinished | (models.c.status == "ready"))
    return sorted(
        connection.execute(query.order_by(*MODELS.newest_first)).mappings(),
        key=lambda row: (not row["pinned"], not for_suggestions and row["settings"].get("suggest_only", False)),
    )


def pin_default_model(connection: sa.Connection, hypergraph_id: str, model_id: str | None) -> None:
    """Pin `model_id`, or none. One statement updates all the hypergraph's models, so at most one is ever pinned."""
    statement = models.update().where(models.c.hypergraph == hypergraph_id)
    connection.execute(statement.values(pinned=models.c.id.is_not_distinct_from(model_id)))


def list_outdated_ids(connection: sa.Connection) -> list[str]:
    return list(connection.scalars(sa.select(models.c.id).where(models.c.outdated)))


def clear_outdated_flag(connection: sa.Connection, model_id: str) -> bool:
    """Return False if another process already cleared the flag."""
    statement = models.update().where(models.c.id == model_id, models.c.outdated)
    return bool(connection.execute(statement.values(outdated=False)).rowcount)


def reset_for_retraining(connection: sa.Connection, model_id: str) -> str:
    """Reset a model to `queued`, and return its new workflow id."""
    workflow_id = generate_id()
    statement = models.update().where(models.c.id == model_id)
    connection.execute(
        statement.values(ticket=workflow_id, retraining=True, pool_from=model_id, **build_initial_state())
    )
    return workflow_id


def count_queued_retrainings(connection: sa.Connection) -> int:
    return connection.execute(
        sa.select(sa.func.count()).where(models.c.status == "queued", models.c.retraining)
    ).scalar_one()


def update_model_name(connection: sa.Connection, model_id: str, name: str | None) -> sa.RowMapping:
    connection.execute(models.update().where(models.c.id == model_id).values(name=name))
    return MODELS.get_row(connection, model_id)
