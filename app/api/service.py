"""State shared by the routes of one API process."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any, Concatenate, Protocol

import sqlalchemy as sa
from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from app.api.cache import LEASE_SECONDS, LeasedCache
from app.api.job_polling import JobPoller
from app.api.node_search import NodeSearch
from app.api.reader_pool import ReaderPool
from app.api.telemetry import ServiceMetrics
from app.api.warmup import BackgroundWarmup
from app.conversions import get_read_limits
from app.errors import QueueFullError
from app.jobs.inputs import load_hypergraph
from app.processes import release_freed_memory
from app.settings import MEGABYTE, Settings
from app.storage import hypergraphs, jobs, models
from app.storage.database import Database
from app.storage.jobs import MODELS, JobTable
from models.core.errors import LimitError
from models.core.threads import cancel_on_event
from models.integrity import check_model
from models.model import Model
from models.prediction.predictor import Predictor
from models.predictor import load_predictor
from models.warmup import warm_up_scorer

_NODE_CACHE_BYTES = 128 * MEGABYTE
_SMALL_POOL_SIZE = 8
_LARGE_POOL_SIZE = 2  # each computation uses every core, so more threads would only use more memory


class WorkflowProducer(Protocol):
    def enqueue_workflow(self, connection: sa.Connection, workflow_id: str) -> None:
        """Queue the job with `workflow_id`, to run once the transaction of `connection` commits."""


class Service:
    def __init__(
        self, settings: Settings, database: Database, reader_pool: ReaderPool, producer: WorkflowProducer
    ) -> None:
        self.settings, self.database, self.reader_pool = settings, database, reader_pool
        self.limits = get_read_limits(settings)
        self.metrics = ServiceMetrics()
        self.warmup = BackgroundWarmup(settings.api_preload)
        self.job_poller = JobPoller(partial(self.run_query_sync, jobs.get_unfinished_ids))
        self.predictors: LeasedCache[Predictor] = LeasedCache(
            "model",
            settings.max_cache_mb * MEGABYTE,
            self._load_predictor,
            lambda identifiers: self.run_query_sync(MODELS.find_existing_ids, identifiers),
        )
        self.node_searches: LeasedCache[NodeSearch] = LeasedCache(
            "hypergraph",
            _NODE_CACHE_BYTES,
            lambda identifier: NodeSearch(load_hypergraph(self.run_query_sync, identifier)),
            lambda identifiers: self.run_query_sync(hypergraphs.find_existing_ids, identifiers),
        )
        self._queue = producer
        self._small_executor = ThreadPoolExecutor(_SMALL_POOL_SIZE, "small")
        self._large_executor = ThreadPoolExecutor(_LARGE_POOL_SIZE, "large")

    @staticmethod
    def from_request(request: Request) -> Service:
        service: Service = request.app.state.service
        return service

    # Blocking work, which must not run on the event loop

    def run_query_sync[**Arguments, Result](
        self,
        function: Callable[Concatenate[sa.Connection, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Call `function(connection, *args, **kwargs)` with a read connection, in the calling thread."""
        with self.database.open_connection() as connection:
            return function(connection, *args, **kwargs)

    async def run_query[**Arguments, Result](
        self,
        function: Callable[Concatenate[sa.Connection, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Call `run_query_sync` in a worker thread."""
        return await run_in_threadpool(lambda: self.run_query_sync(function, *args, **kwargs))

    async def run_transaction[Result](self, function: Callable[[sa.Connection], Result]) -> Result:
        """Call `function(connection)` in one transaction, in a worker thread."""

        def call_in_transaction() -> Result:
            with self.database.begin_transaction() as connection:
                return function(connection)

        return await run_in_threadpool(call_in_transaction)

    async def run_computation[Result](
        self, function: Callable[[], Result], model_id: str | None = None, large: bool = False
    ) -> Result:
        """Call `function` in a thread. It stops at its next cancellation check if the request is cancelled or
        `model_id` is deleted.

        `large` selects a separate thread pool, so that small computations never queue behind large ones.
        """
        cancel_event = threading.Event()

        def run_cancellable() -> Result:
            try:
                with cancel_on_event(cancel_event):
                    return function()
            finally:
                if large:
                    release_freed_memory()

        future = asyncio.wrap_future(
            (self._large_executor if large else self._small_executor).submit(copy_context().run, run_cancellable)
        )
        try:
            while not (await asyncio.wait([future], timeout=LEASE_SECONDS))[0]:
                if model_id is not None:
                    await self.run_query(MODELS.get_row, model_id)
            return future.result()
        finally:
            future.cancel()
            cancel_event.set()

    # Operations shared by several routes

    def check_queue_capacity(self, connection: sa.Connection) -> None:
        queued_count = jobs.count_queued_jobs(connection) - models.count_queued_retrainings(connection)
        if queued_count >= self.settings.max_queued_jobs:
            raise QueueFullError(self.settings.max_queued_jobs)

    def enqueue_job(self, connection: sa.Connection, job_table: JobTable, **columns: Any) -> sa.RowMapping:
        self.check_queue_capacity(connection)
        row = job_table.get_row(connection, job_table.insert_row(connection, **columns))
        self._queue.enqueue_workflow(connection, row["ticket"])
        return row

    async def delete_resource(self, function: Callable[[sa.Connection, str], None], identifier: str) -> None:
        """Call `function` in a transaction, then wait until every API process's cache lease on the resource has
        expired.
        """
        await run_in_threadpool(self.database.run_deletion, lambda connection: function(connection, identifier))
        await asyncio.gather(
            asyncio.sleep(LEASE_SECONDS), self.predictors.evict_deleted(), self.node_searches.evict_deleted()
        )

    def _load_predictor(self, model_id: str) -> Predictor:
        row = self.run_query_sync(MODELS.get_row, model_id)
        hypergraph = load_hypergraph(self.run_query_sync, row["hypergraph"])
        model = Model.from_bytes(self.run_query_sync(models.read_model_content, model_id))
        if row["started_at"] is None:  # imported, possibly by an earlier version that checked less
            check_model(model, hypergraph)
        warm_up_scorer(model.settings)
        predictor = load_predictor(model, hypergraph)
        if (megabytes := predictor.nbytes / MEGABYTE) > self.settings.max_cache_mb:
            raise LimitError(
                f"Model {model_id} needs {megabytes:.3g} MB of memory, and the limit for all loaded models is "
                f"{self.settings.max_cache_mb:g} MB (HYPERFILL_MAX_CACHE_MB)."
            )
        return predictor
