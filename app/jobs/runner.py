"""Run one job of any type, and store its result or its error."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from importlib import import_module
from typing import Concatenate

import sqlalchemy as sa

from app.errors import DiskFullError
from app.processes import release_freed_memory
from app.storage import attempts
from app.storage.attempts import JobAttempt
from app.storage.database import TRANSIENT_DATABASE_ERRORS, Database, get_error_summary, is_disk_full
from app.storage.tables import generate_id
from models.core.errors import HyperfillError
from models.core.threads import OperationCancelled, cancel_on_event, raise_if_cancelled

MAX_CRASHES = 3
_JOB_MODULES = {"model": "training", "fill": "filling"}  # in this package; imported on first use
log = logging.getLogger(__name__)


@dataclass
class _RunningJob:
    attempt: JobAttempt
    progress: float = 0.0
    cancel_event: threading.Event = field(default_factory=threading.Event)
    cancelled_at: float = 0.0

    def update_progress(self, fraction: float) -> None:
        """Record progress and check for cancellation. Does not access the database, so it is cheap and never blocks."""
        raise_if_cancelled()
        self.progress = max(self.progress, min(float(fraction), 1.0))


class JobRunner:
    """Runs jobs. `run_job` is called on the queue's thread, and the other methods on the worker's main thread."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._job: _RunningJob | None = None
        self.idle_event = threading.Event()
        self.idle_event.set()

    @property
    def seconds_since_cancel(self) -> float:
        """Seconds for which the current job has kept running since it was cancelled, or 0."""
        job = self._job
        return time.monotonic() - job.cancelled_at if job and job.cancel_event.is_set() else 0

    def report_progress(self) -> None:
        """Store the current job's progress. Cancel it locally if it was cancelled, deleted or claimed by another
        worker.
        """
        if (job := self._job) and not job.cancel_event.is_set():
            with self._database.begin_transaction() as connection:
                if not attempts.update_job_progress(connection, job.attempt, job.progress):
                    job.cancelled_at = time.monotonic()
                    job.cancel_event.set()

    def release_job(self, connection: sa.Connection) -> None:
        if job := self._job:
            attempts.release_attempt(connection, job.attempt)

    def run_job(self, workflow_id: str) -> None:
        claim_token = generate_id()
        attempt = self._run_with_retry(
            self._database.begin_transaction,
            lambda connection: attempts.claim_job(connection, workflow_id, claim_token),
        )
        if attempt is None:
            return
        job_type, job_id, start_time = attempt.job_table.job_type, attempt.row["id"], time.monotonic()
        log.info("Starting on %s %s", job_type, job_id, extra={"fields": {job_type: job_id}})
        self._job = _RunningJob(attempt)
        self.idle_event.clear()
        try:
            outcome = self._execute_job(self._job)
        finally:
            self._job = None
            self.idle_event.set()
        fields = {job_type: job_id, "seconds": round(time.monotonic() - start_time, 3)}
        log.info("%s %s is %s", job_type.capitalize(), job_id, outcome, extra={"fields": fields})
        release_freed_memory()

    def _execute_job(self, job: _RunningJob) -> str:
        """Run `job` and publish its result or error. Return the outcome for the log."""
        attempt = job.attempt
        activity = _JOB_MODULES[attempt.job_table.job_type]
        try:
            if attempt.row["crashes"] >= MAX_CRASHES:
                raise HyperfillError(
                    f"The worker died {MAX_CRASHES} times on this {attempt.job_table.job_type}, most likely for lack "
                    "of memory. Give the workers more memory, or reduce the size of the job.",
                    code="worker_crashed",
                )
            with cancel_on_event(job.cancel_event):
                store_result = import_module(f"app.jobs.{activity}").run(
                    attempt.row, self._run_query, job.update_progress
                )
            published = self._run_with_retry(
                self._database.begin_transaction,
                lambda connection: attempts.publish_result(connection, attempt, store_result),
                False,
            )
        except OperationCancelled:
            published = False
        except Exception as error:
            reason = _convert_failure(error, activity.capitalize())
            self._run_with_retry(
                self._database.begin_transaction, lambda connection: attempts.fail_attempt(connection, attempt, reason)
            )
            return f"failed: {reason}"
        return "ready" if published else "cancelled or superseded"

    def _run_query[**Arguments, Result](
        self,
        function: Callable[Concatenate[sa.Connection, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        raise_if_cancelled()
        return self._run_with_retry(
            self._database.open_connection, lambda connection: function(connection, *args, **kwargs)
        )

    def _run_with_retry[Result](
        self,
        connect: Callable[[], AbstractContextManager[sa.Connection]],
        operation: Callable[[sa.Connection], Result],
        wait_for_space: bool = True,
    ) -> Result:
        """Call `operation`, retrying through database outages so that a restart does not discard hours of training.

        A full disk is retried only if `wait_for_space` is true.
        """
        while True:
            try:
                with connect() as connection:
                    return operation(connection)
            except TRANSIENT_DATABASE_ERRORS as error:
                if is_disk_full(error) and not wait_for_space:
                    raise
                log.warning("Waiting for the database: %s", get_error_summary(error))
                time.sleep(1)


def _convert_failure(error: Exception, activity: str) -> HyperfillError:
    """Return the error to store for a job that raised `error`."""
    if isinstance(error, HyperfillError):
        return error
    if is_disk_full(error):
        return DiskFullError()
    if isinstance(error, MemoryError) or "allocate memory" in str(error) or "out of memory" in str(error):
        return HyperfillError(
            f"{activity} ran out of memory. Give the workers more memory, or reduce the size of the job.",
            code="out_of_memory",
        )
    log.error("%s failed", activity, exc_info=error)
    return HyperfillError(
        f"{activity} failed with {type(error).__name__}: {get_error_summary(error)[:300]}. "
        "The worker's log has the details.",
        code="internal_error",
    )
