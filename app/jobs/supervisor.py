"""Start and restart the worker processes of `hyperfill serve`, and divide the cores among them."""

import logging
import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Callable

from app.settings import Settings
from hyperfill_shared.cpu import get_core_count

_STABLE_UPTIME_SECONDS, _MAX_BACKOFF_SECONDS, _STOP_TIMEOUT_SECONDS = 5, 30, 7
log = logging.getLogger(__name__)


def configure_threads(settings: Settings) -> None:
    """Set the thread count in the environment, which NumPy and torch read at import."""
    # Waiting OpenMP threads spin for milliseconds, which makes training ten times slower on a loaded machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    thread_count = settings.worker_threads or max(get_core_count() // max(settings.workers, 1), 1)
    os.environ["OMP_NUM_THREADS"] = str(thread_count)


class WorkerSupervisor:
    """Restarts workers. Calls `on_death(worker_id)` after a crash, so that the job is requeued before the heartbeat
    expires.
    """

    def __init__(self, worker_count: int, on_death: Callable[[str], None]) -> None:
        self._on_death = on_death
        self._environment = os.environ | {"HYPERFILL_WORKERS": str(worker_count)}  # workers split the cores evenly
        self._stop_event = threading.Event()
        self._threads = [
            threading.Thread(target=self._supervise_worker, name="supervisor") for _ in range(worker_count)
        ]
        for thread in self._threads:
            thread.start()

    def stop_workers(self) -> None:
        self._stop_event.set()
        for thread in self._threads:
            thread.join()

    def _supervise_worker(self) -> None:
        backoff_seconds = 0.0
        while not self._stop_event.wait(backoff_seconds):
            worker_id, start_time = secrets.token_hex(8), time.monotonic()
            exit_code = self._run_worker_process(worker_id)
            if exit_code:
                log.error("Worker %s ended with code %d", worker_id, exit_code)
                self._on_death(worker_id)
            backoff_seconds = (
                0.1
                if time.monotonic() - start_time > _STABLE_UPTIME_SECONDS
                else min(2 * backoff_seconds + 0.5, _MAX_BACKOFF_SECONDS)
            )

    def _run_worker_process(self, worker_id: str) -> int:
        # -P prevents a models.py or app.py in the working directory from shadowing our packages.
        command = [sys.executable, "-P", "-m", "app.worker", worker_id]
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=self._environment) as process:
            while process.poll() is None and not self._stop_event.wait(0.2):
                pass
            process.terminate()
            try:
                return process.wait(_STOP_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                return process.wait()
