"""Run a local service as a subprocess for the lifetime of the calling program."""

import json
import math
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from hyperfill.client.errors import HyperfillError, UnreachableError
from hyperfill.client.inputs import InputData, PathLike
from hyperfill.client.options import CATALOGUE, DraftOptions
from hyperfill.client.progress import ProgressCallback
from hyperfill.client.resource import JobResource
from hyperfill.client.service import Service, connect
from hyperfill.client.transport import HttpTransport
from hyperfill_shared.directories import remove_directory

# Minimise the latency of the first job: the worker preloads its modules and runs at normal priority, and the first
# upload waits for the starting reader process instead of spawning a second one.
_DEFAULT_SETTINGS = {"HYPERFILL_WORKER_NICE": "0", "HYPERFILL_WORKER_PRELOAD": "true", "HYPERFILL_READERS": "1"}
_STOP_TIMEOUT_SECONDS = 10
_SLOW_START_SECONDS = 15
_MAX_START_ERRORS = 3


def local(database: PathLike | None = None, *, workers: int = 1, progress: bool = True) -> LocalService:
    """Start a private service, which stops at the end of the `with` block, on `close()`, or when the program exits.

    Args:
        database: An SQLite file in which to keep the data. By default the data is deleted when the service stops.
        workers: The number of concurrent jobs, up to one per core.
        progress: Whether to show progress.
    """
    settings = (
        {} if database is None else {"HYPERFILL_DATABASE_URL": f"sqlite:///{Path(database).expanduser().resolve()}"}
    )
    process = ServiceProcess(settings | _generate_key_setting(), workers, temporary=database is None)
    return LocalService(process, progress)


def open_fill_service(
    url: str | None, options: DraftOptions, draft: InputData = None, *, service_count: int = 1, progress: bool = True
) -> Service:
    """Connect to `url`. If it is not set, start a private service that runs in a single process.

    `service_count` is how many private services share the cores.
    """
    if url:
        return connect(url, progress=progress)
    _check_files_exist(options, draft)
    settings = _generate_key_setting() | {"HYPERFILL_WORKERS": str(service_count)}
    return LocalService(ServiceProcess(settings, None, temporary=True), progress)


def _generate_key_setting() -> dict[str, str]:
    """Return a random API key, which blocks other local users."""
    return {"HYPERFILL_API_KEY": secrets.token_urlsafe()}


def _check_files_exist(options: DraftOptions, draft: InputData) -> None:
    """Raise FileNotFoundError for a missing path before a private service starts.

    A new service has no stored hypergraphs, so every string source except the catalogue must be a path.
    """
    references = options.get("references")
    sources = [draft, *(references if isinstance(references, list | tuple) else [references])]
    sources += [options.get(name) for name in ("pool", "test", "test_fakes", "growth", "media", "weights")]
    for source in sources:
        if isinstance(source, str | os.PathLike) and source != CATALOGUE:
            Path(source).expanduser().stat()


def build_service_command(*arguments: str) -> list[str]:
    """Return the service's command line. `-P` stops modules in the working directory from shadowing its packages."""
    return [sys.executable, "-P", "-m", "app", *arguments]


def build_service_environment() -> dict[str, str]:
    """Return the environment without PYTHONPATH entries that shadow the service's packages.

    Editors add the user's project to PYTHONPATH, and it may contain a models.py or app.py.
    """
    package_root = Path(__file__).resolve().parents[2]

    def has_conflicting_modules(directory: Path) -> bool:
        modules = ("app.py", "app/__init__.py", "models.py", "models/__init__.py", "migrations/__init__.py")
        return directory != package_root and any((directory / module).exists() for module in modules)

    directories = [Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(
            str(directory) for directory in directories if not has_conflicting_modules(directory)
        ),
    }


class ServiceProcess:
    """A `python -m app attached` subprocess, which stops and deletes its directory if this program is killed.

    It inherits a listening socket, so requests can be sent immediately and block until the API is up. If `workers`
    is None, it reads files and runs jobs in its own threads.
    """

    def __init__(self, settings: Mapping[str, str], workers: int | None, *, temporary: bool, port: int = 0) -> None:
        with _open_listener(port) as listener:
            directory = Path(tempfile.mkdtemp(prefix="hyperfill-"))
            environment = _DEFAULT_SETTINGS | build_service_environment() | {"HYPERFILL_LOG_LEVEL": "error"}
            if temporary:
                environment["HYPERFILL_DATABASE_URL"] = f"sqlite:///{directory / 'hyperfill.db'}"
            environment |= settings
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            self.key = environment.get("HYPERFILL_API_KEY")
            self._log_path = directory / "service.log"
            worker_option = [] if workers is None else [f"--workers={workers}"]
            command = build_service_command("attached", str(listener.fileno()), str(directory), *worker_option)
            with self._log_path.open("wb") as log:
                self._process = subprocess.Popen(
                    command,
                    env=environment,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    pass_fds=[listener.fileno()],
                    process_group=0,  # Ctrl-C in a notebook or at a prompt must leave the service running
                )
        self.stop = weakref.finalize(self, _stop_process, self._process, directory, temporary, os.getpid())

    def wait(self, timeout: float | None = None) -> int | None:
        """Wait for up to `timeout` seconds. Return the exit code, or None if the process is still running."""
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(timeout)
        return None

    def read_errors(self) -> list[str]:
        complete_lines = self._read_log().split("\n")[:-1]
        records = (line for line in complete_lines if line.startswith("{") and '"level":"error"' in line)
        return [json.loads(record)["message"] for record in records]

    def build_failure_error(self) -> HyperfillError:
        last_line = self._read_log().strip().rpartition("\n")[2].removeprefix("hyperfill: ")
        cause = " ".join(self.read_errors()[:2]) or last_line or "It may have run out of memory."
        return UnreachableError(f"The local service failed. {cause}")

    def _read_log(self) -> str:
        with suppress(FileNotFoundError):
            return self._log_path.read_text(errors="replace")
        return ""


class _LocalTransport(HttpTransport):
    def __init__(self, process: ServiceProcess) -> None:
        # No read timeout: the first start compiles, and the connection closes if the process exits.
        super().__init__(process.url, process.key, read_timeout=math.inf)
        self._process = process

    def _can_reconnect(self) -> bool:
        return False  # nothing restarts the process

    def _build_unreachable_error(self, error: Exception) -> HyperfillError:
        has_exited = self._process.wait(_STOP_TIMEOUT_SECONDS) is not None
        return self._process.build_failure_error() if has_exited else super()._build_unreachable_error(error)


class LocalService(Service):
    def __init__(self, process: ServiceProcess, show_progress: bool = True) -> None:
        super().__init__(_LocalTransport(process), show_progress)
        self.process = process
        self._has_run_a_job = False

    def close(self) -> None:
        self.process.stop()
        super().close()

    @contextmanager
    def progress(self, label: str) -> Iterator[ProgressCallback]:
        with super().progress(label) as update_progress:
            slow_start_label = f"{label} (the first start compiles, for about a minute)"
            label_timer = threading.Timer(_SLOW_START_SECONDS, update_progress, [None, slow_start_label])
            if not self._has_run_a_job:
                label_timer.start()
            try:
                yield update_progress
            finally:
                label_timer.cancel()

    def check_on(self, job: JobResource) -> None:
        """Also raise if the workers fail to start. They are restarted indefinitely, so the job would never run."""
        super().check_on(job)
        self._has_run_a_job |= job.status == "running"
        if not self._has_run_a_job and len(self.process.read_errors()) >= _MAX_START_ERRORS:
            raise self.process.build_failure_error()


def _open_listener(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise HyperfillError(f"Port {port} can't be used: {cause}. Choose another with --port.") from None


def _stop_process(process: subprocess.Popen[bytes], directory: Path, temporary: bool, owner_pid: int) -> None:
    if os.getpid() != owner_pid:  # a forked child process, as in cobra's parallel analyses
        return
    try:
        if process.poll() is None:
            # A temporary database needs no graceful shutdown. The workers exit when their parent does.
            process.send_signal(signal.SIGKILL if temporary else signal.SIGTERM)
            process.wait()
    finally:
        if process.stdin:
            process.stdin.close()
        remove_directory(directory)
