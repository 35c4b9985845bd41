"""SQLite and Postgres connections, and all dialect-specific code."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Concatenate, Protocol

import sqlalchemy as sa

from app.errors import StartupError
from app.settings import Settings
from app.storage import disk_space

TRANSIENT_DATABASE_ERRORS = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError)
"""Errors after which the same statement may succeed on retry."""

_SCHEMA_LOCK_ID = 0x68797066  # an arbitrary advisory lock id that other programs are unlikely to use


class QueryRunner(Protocol):
    """Calls a read-only storage function, passing a connection as its first argument."""

    def __call__[**Arguments, Result](
        self,
        function: Callable[Concatenate[sa.Connection, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result: ...


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _parse_database_url(settings.database_url.get_secret_value())
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = (
            _create_sqlite_engine(self.url)
            if self.is_sqlite
            else _create_postgres_engine(self.url, settings.worker_timeout_seconds)
        )
        # SQLite's blocked writers sleep and retry in arbitrary order, so a lock serialises this process's writers.
        self._write_lock: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()

    def open_connection(self) -> sa.Connection:
        return self.engine.connect()

    @contextmanager
    def begin_transaction(self) -> Iterator[sa.Connection]:
        """Yield a connection in a transaction that commits on exit."""
        with self._write_lock, self.engine.begin() as connection:
            yield connection

    def run_deletion(self, delete_rows: Callable[[sa.Connection], None]) -> None:
        """Call `delete_rows` in a transaction. If SQLite's disk is full, use the reserve and shrink the files."""
        try:
            with self.begin_transaction() as connection:
                delete_rows(connection)
        except TRANSIENT_DATABASE_ERRORS as error:
            if not (self.is_sqlite and is_disk_full(error)):
                raise
            disk_space.release_reserve(self.engine)
            with self.begin_transaction() as connection:
                delete_rows(connection)
        if self.is_sqlite and disk_space.is_space_low(self.engine):
            with self._write_lock:
                disk_space.shrink_files(self.engine)

    @contextmanager
    def begin_schema_transaction(self) -> Iterator[sa.Connection]:
        """Yield a connection in a transaction that holds the cross-process schema lock."""
        with self.begin_transaction() as connection:
            lock = "BEGIN IMMEDIATE" if self.is_sqlite else f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK_ID})"
            connection.exec_driver_sql(lock)
            yield connection


def build_now_expression(connection: sa.Connection) -> sa.ColumnElement[float]:
    """Return a SQL expression for the database's current time, in seconds since the Unix epoch."""
    if connection.dialect.name == "sqlite":
        return sa.literal_column("((julianday('now') - 2440587.5) * 86400)", sa.Double)
    return sa.literal_column("extract(epoch from clock_timestamp())::float8", sa.Double)


def is_disk_full(error: BaseException) -> bool:
    cause = getattr(error, "orig", None)
    sqlite_codes = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
    return getattr(cause, "sqlstate", None) == "53100" or getattr(cause, "sqlite_errorcode", None) in sqlite_codes


def get_error_summary(error: Exception) -> str:
    """Return the first line of the driver's error message, which contains no SQL, data or password."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


def _parse_database_url(text: str) -> sa.URL:
    usage = "HYPERFILL_DATABASE_URL must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE."
    try:
        url = sa.make_url(text)
    except sa.exc.ArgumentError, ValueError:
        raise StartupError(usage) from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise StartupError(usage)
    return url.set(drivername="sqlite")


def _create_sqlite_engine(url: sa.URL) -> sa.Engine:
    # IMMEDIATE: a transaction waits for the write lock at its first write, which avoids failed read-lock upgrades.
    options = {"isolation_level": "IMMEDIATE", "timeout": 60}
    engine = sa.create_engine(url, connect_args=options, pool_size=10, max_overflow=-1, hide_parameters=True)
    _execute_on_connect(
        engine,
        "PRAGMA journal_mode=WAL",
        "PRAGMA foreign_keys=ON",
        "PRAGMA journal_size_limit=67108864",
        "PRAGMA secure_delete=FAST",  # with ON, the default of some builds, a deletion needs as much space as it frees
    )

    @sa.event.listens_for(engine, "connect", insert=True)
    def enable_auto_vacuum(connection: Any, _: Any) -> None:
        # It can be enabled only before the first write. On an existing file the pragma would wait for the write lock.
        if not connection.execute("PRAGMA page_count").fetchone()[0]:
            connection.execute("PRAGMA auto_vacuum=INCREMENTAL")

    return engine


def _create_postgres_engine(url: sa.URL, worker_timeout: float) -> sa.Engine:
    options = {"connect_timeout": 5, "tcp_user_timeout": 30_000, "application_name": "hyperfill"}
    options = {name: value for name, value in options.items() if name not in url.query}
    engine = sa.create_engine(
        url, connect_args=options, pool_size=10, max_overflow=5, pool_pre_ping=True, hide_parameters=True
    )
    # Time out idle transactions, so that a suspended process's locks do not block the worker that takes over.
    _execute_on_connect(engine, f"SET idle_in_transaction_session_timeout = {int(max(worker_timeout, 10) * 1000)}")
    return engine


def _execute_on_connect(engine: sa.Engine, *statements: str) -> None:
    @sa.event.listens_for(engine, "connect")
    def execute_statements(connection: Any, _: Any) -> None:
        for statement in statements:
            connection.execute(statement)
        connection.commit()
