"""Implements `?wait`: a single polling query serves all requests that are waiting for jobs."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress

from fastapi.concurrency import run_in_threadpool

from app.storage.database import TRANSIENT_DATABASE_ERRORS

_POLL_INTERVAL_SECONDS = 0.02


class JobPoller:
    def __init__(self, get_unfinished_ids: Callable[[], set[str]]) -> None:
        self._get_unfinished_ids = get_unfinished_ids
        self._job_ids_by_event: dict[asyncio.Event, Collection[str]] = {}
        self._poll_task: asyncio.Task[None] | None = None
        self.closed = False

    async def wait_for_any(self, job_ids: Collection[str], timeout: float) -> None:
        """Wait up to `timeout` seconds for one of `job_ids` to end. Also returns on a database outage or service
        shutdown.
        """
        if self.closed or timeout <= 0:
            return
        event = asyncio.Event()
        self._job_ids_by_event[event] = job_ids
        if self._poll_task is None or self._poll_task.done():
            self._poll_task = asyncio.create_task(self._poll_jobs())
        with suppress(TimeoutError):
            try:
                await asyncio.wait_for(event.wait(), timeout)
            finally:
                del self._job_ids_by_event[event]

    def close(self) -> None:
        self.closed = True
        for event in self._job_ids_by_event:
            event.set()

    async def _poll_jobs(self) -> None:
        while waiters := list(self._job_ids_by_event.items()):
            try:
                unfinished_ids = await run_in_threadpool(self._get_unfinished_ids)
            except TRANSIENT_DATABASE_ERRORS:
                unfinished_ids = set()
            for event, job_ids in waiters:
                if not unfinished_ids.issuperset(job_ids):
                    event.set()
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
