"""Hypergraph storage. A stored hypergraph is immutable except for its name."""

import time
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from app.errors import NotFoundError
from app.storage import chunks
from app.storage.new_hypergraph import NewHypergraph
from app.storage.tables import generate_id, hypergraph_chunks, hypergraphs, models

_DEFAULT_MODEL = (
    sa.select(models.c.id)
    .where(models.c.hypergraph == hypergraphs.c.id, models.c.pinned, models.c.status.not_in(["failed", "cancelled"]))
    .limit(1)
    .label("default_model")
)


def insert_hypergraph(connection: sa.Connection, new_hypergraph: NewHypergraph, parent_id: str | None = None) -> str:
    hypergraph_id = generate_id()
    try:
        connection.execute(
            hypergraphs.insert().values(
                id=hypergraph_id, created_at=time.time(), parent=parent_id, **new_hypergraph.columns
            )
        )
    except sa.exc.IntegrityError:
        raise NotFoundError("hypergraph", str(parent_id)) from None
    chunks.write_blobs(
        connection, hypergraph_chunks, hypergraph_id, content=new_hypergraph.content, source=new_hypergraph.source
    )
    return hypergraph_id


def get_hypergraph_row(connection: sa.Connection, hypergraph_id: str) -> sa.RowMapping:
    row = (
        connection.execute(sa.select(hypergraphs, _DEFAULT_MODEL).where(hypergraphs.c.id == hypergraph_id))
        .mappings()
        .first()
    )
    if row is None:
        raise NotFoundError("hypergraph", hypergraph_id)
    return row


def read_hypergraph_content(connection: sa.Connection, hypergraph_id: str) -> bytes:
    return _read_blobs(connection, hypergraph_id, "content")["content"]


def read_content_and_source(connection: sa.Connection, hypergraph_id: str) -> tuple[bytes, bytes | None]:
    blobs = _read_blobs(connection, hypergraph_id, "content", "source")
    return blobs["content"], blobs.get("source")


def list_hypergraph_rows(connection: sa.Connection, limit: int, offset: int) -> tuple[Sequence[sa.RowMapping], int]:
    """Return one page of rows, newest first and without `report` and `statistics`, and the total row count."""
    query = sa.select(
        *(column for column in hypergraphs.c if column.name not in ("report", "statistics")), _DEFAULT_MODEL
    )
    query = query.order_by(hypergraphs.c.created_at.desc(), hypergraphs.c.id).limit(limit).offset(offset)
    total = connection.execute(sa.select(sa.func.count()).select_from(hypergraphs)).scalar_one()
    return connection.execute(query).mappings().all(), total


def find_existing_ids(connection: sa.Connection, hypergraph_ids: Collection[str]) -> set[str]:
    return set(connection.scalars(sa.select(hypergraphs.c.id).where(hypergraphs.c.id.in_(hypergraph_ids))))


def get_hypergraph_names(connection: sa.Connection, hypergraph_ids: Collection[str]) -> dict[str, str | None]:
    query = sa.select(hypergraphs.c.id, hypergraphs.c.name).where(hypergraphs.c.id.in_(hypergraph_ids))
    return dict(connection.execute(query).tuples().all())


def delete_hypergraph_row(connection: sa.Connection, hypergraph_id: str) -> None:
    """Delete a hypergraph and, by cascade, its models."""
    if not connection.execute(hypergraphs.delete().where(hypergraphs.c.id == hypergraph_id)).rowcount:
        raise NotFoundError("hypergraph", hypergraph_id)


def update_hypergraph_name(connection: sa.Connection, hypergraph_id: str, name: str | None) -> None:
    connection.execute(hypergraphs.update().where(hypergraphs.c.id == hypergraph_id).values(name=name))


def list_outdated_ids(connection: sa.Connection) -> list[str]:
    return list(connection.scalars(sa.select(hypergraphs.c.id).where(hypergraphs.c.outdated)))


def replace_outdated_hypergraph(
    connection: sa.Connection, hypergraph_id: str, upgraded: NewHypergraph, replace_blobs: bool
) -> None:
    """Store `upgraded`, unless another process already upgraded this hypergraph."""
    statement = hypergraphs.update().where(hypergraphs.c.id == hypergraph_id, hypergraphs.c.outdated)
    if connection.execute(statement.values(outdated=False, **upgraded.columns)).rowcount and replace_blobs:
        chunks.write_blobs(
            connection, hypergraph_chunks, hypergraph_id, content=upgraded.content, source=upgraded.source
        )


def _read_blobs(connection: sa.Connection, hypergraph_id: str, *parts: str) -> dict[str, bytes]:
    if not (blobs := chunks.read_blobs(connection, hypergraph_chunks, hypergraph_id, *parts)):
        raise NotFoundError("hypergraph", hypergraph_id)
    return blobs
