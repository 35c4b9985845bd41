"""Disk space for a SQLite database, managed so that deletions succeed on a full disk.

A deletion is itself a write to the write-ahead log (WAL). A reserve file beside the database holds space for it.
"""

import os
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from app.errors import DiskFullError

_RESERVE_BYTES = 8 * 2**20  # a WAL awaiting its checkpoint (4 MB), plus the pages that a deletion changes
_MARGIN_BYTES = 2**19
_LOW_SPACE_BYTES = 2**30
_PAGES_PER_VACUUM_STEP = 256


def check_free_space(connection: sa.Connection, blob_bytes: int) -> None:
    """Raise `DiskFullError` unless `blob_bytes` fit in both the WAL and the database file. Does nothing on Postgres.

    A transaction that fits only in the WAL would commit, and then block every checkpoint and so every later write.
    """
    if connection.dialect.name != "sqlite":
        return
    _allocate_reserve(connection.engine)
    reusable_bytes = _read_pragma(connection, "freelist_count") * _read_pragma(connection, "page_size")
    required_bytes = blob_bytes + max(blob_bytes - reusable_bytes, 0) + _MARGIN_BYTES
    if _get_free_bytes(connection.engine) < required_bytes:
        raise DiskFullError


def _allocate_reserve(engine: sa.Engine) -> None:
    """Create the reserve file if it is missing and the disk has space for it."""
    path = _get_reserve_path(engine)
    if not path.exists() and _get_free_bytes(engine) > _RESERVE_BYTES + _MARGIN_BYTES:
        with suppress(OSError):
            path.write_bytes(os.urandom(_RESERVE_BYTES))  # random, since a file system may compress zeros


def release_reserve(engine: sa.Engine) -> None:
    _get_reserve_path(engine).unlink(missing_ok=True)


def is_space_low(engine: sa.Engine) -> bool:
    return _get_free_bytes(engine) < _LOW_SPACE_BYTES


def shrink_files(engine: sa.Engine) -> None:
    """Return free pages and the WAL to the file system, in steps that each need little space.

    A database created without `auto_vacuum` keeps its free pages, and reuses them.
    """
    if _get_free_bytes(engine) < _RESERVE_BYTES:
        release_reserve(engine)  # a checkpoint may have to extend the database file
    with suppress(sa.exc.OperationalError), engine.connect() as connection:
        free_page_count = None
        while free_page_count != (free_page_count := _read_pragma(connection, "freelist_count")):
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
            # The pragma frees one page per step of the statement, and only `executescript` runs it to the end.
            with suppress(sqlite3.OperationalError):
                connection.connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_VACUUM_STEP})")
    _allocate_reserve(engine)


def _get_reserve_path(engine: sa.Engine) -> Path:
    return Path(f"{engine.url.database}-reserve")


def _get_free_bytes(engine: sa.Engine) -> int:
    return shutil.disk_usage(_get_reserve_path(engine).parent).free


def _read_pragma(connection: sa.Connection, name: str) -> int:
    return int(connection.exec_driver_sql(f"PRAGMA {name}").scalar_one())
