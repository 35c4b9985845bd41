"""The results of recent requests that had an `Idempotency-Key` header."""

import time
from typing import Any

import sqlalchemy as sa

from app.storage.tables import idempotency_keys

_RETENTION_SECONDS = 86_400


def find_key_row(connection: sa.Connection, key: str) -> sa.RowMapping | None:
    query = idempotency_keys.select().where(idempotency_keys.c.key == key, ~_build_expiry_condition())
    return connection.execute(query).mappings().first()


def insert_key(connection: sa.Connection, key: str, request_digest: str, result: Any) -> None:
    """Delete the expired keys and insert `key`. Raise `IntegrityError` if a concurrent request inserted it first."""
    connection.execute(idempotency_keys.delete().where(_build_expiry_condition()))
    connection.execute(
        idempotency_keys.insert().values(key=key, request_digest=request_digest, result=result, created_at=time.time())
    )


def _build_expiry_condition() -> sa.ColumnElement[bool]:
    return idempotency_keys.c.created_at < time.time() - _RETENTION_SECONDS
