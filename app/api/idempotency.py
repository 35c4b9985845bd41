"""The `Idempotency-Key` header, which lets a client retry a POST without creating a second resource.

The key is stored in the transaction that creates the resource, so the two are committed together.
"""

import hashlib
from collections.abc import Callable
from typing import cast

import sqlalchemy as sa
from fastapi import Request

from app.api.body_parsing import IDEMPOTENCY_HEADER
from app.api.service import Service
from app.storage import idempotency_keys
from models.core.errors import InvalidInputError

MAX_KEY_LENGTH = 200


async def check_queue_capacity(request: Request) -> None:
    """Raise `QueueFullError` before any expensive work, unless `request` is a retry of one that succeeded."""
    service, key = Service.from_request(request), _get_key(request)
    if key is None or await service.run_query(idempotency_keys.find_key_row, key) is None:
        await service.run_query(service.check_queue_capacity)


async def create_once[Ids](request: Request, insert_rows: Callable[[sa.Connection], Ids]) -> Ids:
    """Call `insert_rows` in a transaction and return its result, which must be JSON-compatible.

    For a retry of an earlier request, return that request's result instead.
    """
    service, key = Service.from_request(request), _get_key(request)
    if key is None:
        return await service.run_transaction(insert_rows)
    parameters = sorted(item for item in request.query_params.multi_items() if item[0] != "wait")
    digest = hashlib.sha256(ascii([request.scope["path"], parameters, request.state.body_digest]).encode()).hexdigest()

    def insert_unless_stored(connection: sa.Connection) -> Ids:
        if row := idempotency_keys.find_key_row(connection, key):
            if row["request_digest"] != digest:
                raise InvalidInputError(
                    f"The {IDEMPOTENCY_HEADER} {key!r} was used for a different request. Send a new key.",
                    code="idempotency_key_reused",
                )
            return cast("Ids", row["result"])
        result = insert_rows(connection)
        idempotency_keys.insert_key(connection, key, digest, result)
        return result

    try:
        return await service.run_transaction(insert_unless_stored)
    except sa.exc.IntegrityError:  # a concurrent request with the same key committed first
        return await service.run_transaction(insert_unless_stored)


def _get_key(request: Request) -> str | None:
    key = request.headers.get(IDEMPOTENCY_HEADER)
    if key is not None and not 0 < len(key) <= MAX_KEY_LENGTH:
        raise InvalidInputError(
            f"The {IDEMPOTENCY_HEADER} header has {len(key)} characters. It must have 1 to {MAX_KEY_LENGTH}."
        )
    return key
