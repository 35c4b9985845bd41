"""The private service of `hyperfill fill`: one process that reads files and runs jobs in its own threads.

Its database is temporary and it ends with its client, so it needs no migrations, durable queue or crash recovery.
"""

import asyncio
import gc
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import sqlalchemy as sa
from fastapi import FastAPI

from app.api.auth import AuthMiddleware
from app.api.error_handlers import register_error_handlers
from app.api.job_polling import JobPoller
from app.api.reader_pool import ReaderPool
from app.api.routes import fills, hypergraphs, models
from app.api.service import Service
from app.api.telemetry import TelemetryMiddleware
from app.jobs.runner import JobRunner
from app.logging_config import configure_logging
from app.serving.http_server import serve_application
from app.settings import load_settings
from app.storage import tables
from app.storage.database import TRANSIENT_DATABASE_ERRORS, Database

_REPORT_INTERVAL_SECONDS = 0.25
_GC_THRESHOLD = 100_000  # a fill allocates many long-lived containers, and few cycles


class _ThreadReader:
    async def call_function[**Arguments, Result](
        self, function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        return await asyncio.to_thread(function, *args, **kwargs)


class _ThreadJobQueue:
    """Runs jobs one at a time, in the order of their submission."""

    def __init__(self, database: Database) -> None:
        self._runner = JobRunner(database)
        self._executor = ThreadPoolExecutor(1, "job")
        self._unfinished_ids: set[str] = set()
        threading.Thread(target=self._report_progress, name="progress", daemon=True).start()

    def enqueue_workflow(self, connection: sa.Connection, workflow_id: str) -> None:
        """Submit the job. Its claim waits for the database's write lock, and so for the transaction of `connection`."""
        self._unfinished_ids.add(workflow_id)
        future = self._executor.submit(self._runner.run_job, workflow_id)
        future.add_done_callback(lambda _: self._unfinished_ids.discard(workflow_id))

    def get_unfinished_ids(self) -> set[str]:
        """Return the ids of unfinished jobs, which equal their workflow ids. A query would slow the job's thread."""
        return self._unfinished_ids.copy()

    def _report_progress(self) -> None:
        while True:
            time.sleep(_REPORT_INTERVAL_SECONDS)
            with suppress(*TRANSIENT_DATABASE_ERRORS):
                self._runner.report_progress()


def run_single_process_service(listener: socket.socket) -> None:
    """Serve on `listener` until the process is killed. Call it with garbage collection disabled, to import faster."""
    settings = load_settings()
    configure_logging(settings.log_level)
    database = Database(settings)
    sa.event.listen(database.engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=OFF"))
    with database.begin_transaction() as connection:
        tables.metadata.create_all(connection)
    queue = _ThreadJobQueue(database)
    service = Service(settings, database, ReaderPool([_ThreadReader()]), queue)
    service.job_poller = JobPoller(queue.get_unfinished_ids)
    app = _create_fill_app(service)
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)
    gc.enable()
    serve_application(app, listener)


def _create_fill_app(service: Service) -> FastAPI:
    """Create an application with the routes that a fill needs. It has no warm-up, so only used kernels are loaded."""
    app = FastAPI(
        openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
    )
    app.state.service = service
    routers = [module.router for module in (fills, hypergraphs, models)]
    for router in routers:
        app.include_router(router)
    register_error_handlers(app, routers)
    api_key = service.settings.api_key
    app.add_middleware(AuthMiddleware, api_key=api_key.get_secret_value() if api_key else None, public_paths=())
    app.add_middleware(TelemetryMiddleware, metrics=service.metrics)
    return app
