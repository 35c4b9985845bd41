"""A worker process. The queue's thread runs jobs; the main thread reports progress, sends heartbeats and recovers
orphaned jobs.
"""

import logging
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from app.jobs.queue import JobConsumer
from app.jobs.runner import JobRunner
from app.jobs.supervisor import configure_threads
from app.logging_config import configure_logging
from app.processes import lower_priority, watch_parent_exit
from app.settings import Settings, load_settings
from app.startup import open_database
from app.storage import attempts, jobs, workers
from app.storage.database import TRANSIENT_DATABASE_ERRORS, Database, get_error_summary
from app.storage.tables import generate_id
from models.core.errors import HyperfillError

_IDLE_POLL_SECONDS, _REPORT_INTERVAL_SECONDS, _STOP_TIMEOUT_SECONDS = 0.025, 0.25, 5
_CANCEL_GRACE_SECONDS = 2  # a cancelled job may run this long before the worker restarts to stop it
log = logging.getLogger("app.worker")


def run_worker(worker_id: str | None = None) -> NoReturn:
    """Run queued jobs until SIGTERM or SIGINT, then return the current job to the queue."""
    settings = load_settings()
    configure_logging(settings.log_level)
    lower_priority(settings.worker_nice)
    configure_threads(settings)
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: os._exit(0))  # no job is running yet
    database = open_database(settings)
    if settings.worker_preload:
        _preload_job_modules()
    Worker(settings, database, worker_id or generate_id()).run_loop()


def _preload_job_modules() -> None:
    """Import the job modules and initialise Numba before the first job arrives."""
    import app.jobs.filling
    import app.jobs.training  # noqa: F401
    from models.warmup import start_numba

    start_numba()


def has_live_worker() -> bool:
    """Return whether a worker on this host has an unexpired heartbeat."""
    settings = load_settings()
    with suppress(*TRANSIENT_DATABASE_ERRORS), Database(settings).open_connection() as connection:
        return socket.gethostname() in workers.list_live_hosts(connection, settings.worker_timeout_seconds)
    return False


class Worker:
    def __init__(self, settings: Settings, database: Database, worker_id: str) -> None:
        self._id, self._database, self._timeout = worker_id, database, settings.worker_timeout_seconds
        self._runner = JobRunner(database)
        self._stopping = False
        self._last_heartbeat = self._connected_since = time.monotonic()
        self._send_heartbeat()
        self._queue = JobConsumer(database, worker_id, self._runner.run_job)

    def run_loop(self) -> NoReturn:
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, lambda *_: self._request_stop())
        log.info("Worker %s is ready", self._id, extra={"fields": {"worker": self._id}})
        while not self._stopping and self._runner.seconds_since_cancel < _CANCEL_GRACE_SECONDS:
            try:
                self._run_iteration()
            except TRANSIENT_DATABASE_ERRORS as error:
                log.warning("Waiting for the database: %s", get_error_summary(error))
                self._connected_since = time.monotonic()
                time.sleep(1)
        with suppress(*TRANSIENT_DATABASE_ERRORS), self._database.begin_transaction() as connection:
            self._runner.release_job(connection)
            workers.delete_worker(connection, self._id)
        if not self._stopping:
            log.info("Worker %s is restarting to stop a job that was cancelled or superseded", self._id)
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
        log.info("Worker %s has stopped", self._id)
        os._exit(0)  # the job thread cannot be interrupted, and has no state to save

    def _request_stop(self) -> None:
        self._stopping = True
        threading.Timer(_STOP_TIMEOUT_SECONDS, os._exit, [0]).start()  # in case the database does not respond

    def _run_iteration(self) -> None:
        if time.monotonic() - self._last_heartbeat >= self._timeout / 10:
            self._send_heartbeat()
            self._recover_jobs()
        if not self._runner.idle_event.is_set():
            self._runner.report_progress()
            self._runner.idle_event.wait(min(_REPORT_INTERVAL_SECONDS, self._timeout / 10))
            return
        # Much cheaper than polling by DBOS, and never runs concurrently with a job.
        with self._database.open_connection() as connection:
            if jobs.count_queued_jobs(connection):
                self._queue.wake_queue()
        time.sleep(_IDLE_POLL_SECONDS)

    def _send_heartbeat(self) -> None:
        with self._database.begin_transaction() as connection:
            workers.record_heartbeat(connection, self._id)
            # After a database outage or host suspend, all heartbeats are stale. Expire other workers only after
            # `worker_timeout_seconds` of continuous connectivity.
            now = time.monotonic()
            if now - self._last_heartbeat > self._timeout / 2:
                self._connected_since = now
            if now - self._connected_since >= self._timeout:
                workers.delete_expired_workers(connection, self._timeout)
        self._last_heartbeat = now

    def _recover_jobs(self) -> None:
        busy_ids = self._queue.get_busy_worker_ids()
        with self._database.open_connection() as connection:
            dead_ids = busy_ids - workers.get_worker_ids(connection)
        if dead_ids:
            log.warning("Requeueing the jobs of dead workers: %s", ", ".join(dead_ids))
            self._queue.requeue_workflows(dead_ids)
        if finished_ids := self._queue.list_finished_workflows():
            with self._database.begin_transaction() as connection:
                attempts.fail_unfinished_jobs(connection, finished_ids, "The job ended without a result. Train again.")
            self._queue.delete_workflows(finished_ids)


if __name__ == "__main__":  # started by `hyperfill serve`, with a worker id and a pipe as standard input
    watch_parent_exit(lambda: os.read(0, 1), lambda: os.kill(os.getpid(), signal.SIGTERM))
    try:
        run_worker(sys.argv[1])
    except HyperfillError as error:
        log.error("%s", error)
        sys.exit(1)
