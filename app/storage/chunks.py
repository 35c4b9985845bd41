"""Large blobs, stored as one row per chunk.

Postgres stores a value over 512 MB but can neither return nor dump it, and SQLite rejects a value of 1 GB.
"""

from collections import defaultdict

import sqlalchemy as sa

from app.storage.disk_space import check_free_space

CHUNK_BYTES = 16 * 2**20


def write_blobs(connection: sa.Connection, table: sa.Table, owner_id: str, **blobs: bytes | None) -> None:
    """Replace all blobs of `owner_id` with `blobs`, keyed by part name."""
    connection.execute(table.delete().where(table.c.id == owner_id))
    check_free_space(connection, sum(len(value or b"") for value in blobs.values()))
    for part, value in blobs.items():
        content = value or b""
        for chunk_index, start in enumerate(range(0, len(content), CHUNK_BYTES)):
            chunk = content[start : start + CHUNK_BYTES]
            connection.execute(table.insert().values(id=owner_id, part=part, number=chunk_index, piece=chunk))


def read_blobs(connection: sa.Connection, table: sa.Table, owner_id: str, *parts: str) -> dict[str, bytes]:
    """Return the blobs named in `parts`. Uses one statement, so that a concurrent deletion cannot truncate a blob."""
    query = sa.select(table.c.part, table.c.piece).where(table.c.id == owner_id, table.c.part.in_(parts))
    chunks_by_part = defaultdict[str, list[bytes]](list)
    for part, chunk in connection.execute(query.order_by(table.c.part, table.c.number)):
        chunks_by_part[part].append(chunk)
    return {part: b"".join(chunks) for part, chunks in chunks_by_part.items()}
