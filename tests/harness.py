"""Service processes and temporary databases for benchmarks and tests."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psycopg

_EXECUTABLE = Path(sys.executable).with_name("hyperfill")
START_TIMEOUT_SECONDS = 600  # a first start compiles every kernel
CHROMIUM_OFFLINE_FLAGS = [  # disables Chromium's background network requests
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@dataclass
class RunningService:
    url: str
    process: subprocess.Popen[bytes]
    database_url: str
    log: Path

    def is_responding(self, path: str) -> bool:
        """Return whether GET `path` returns 200. Raise RuntimeError if the process has exited."""
        if self.process.poll() is not None:
            raise RuntimeError(
                f"The service exited with code {self.process.returncode}:\n{self.log.read_text()[-3000:]}"
            )
        with suppress(httpx.TransportError):
            return httpx.get(self.url + path, trust_env=False, verify=False).status_code == 200
        return False


@contextmanager
def run_service(
    env: Mapping[str, str] | None = None,
    database_url: str | None = None,
    ready_path: str | None = "/ready",
    executable: Path = _EXECUTABLE,
) -> Iterator[RunningService]:
    """Run `hyperfill serve` on a free port, and yield once GET `ready_path` returns 200.

    `database_url` defaults to a new SQLite file.
    """
    with tempfile.TemporaryDirectory(prefix="hyperfill-") as directory:
        port, log = find_free_port(), Path(directory, "service.log")
        database_url = database_url or f"sqlite:///{directory}/hyperfill.db"
        command = [str(executable), "serve", "--port", str(port)]
        with run_process(command, database_url, env, log) as process:
            running_service = RunningService(f"http://127.0.0.1:{port}", process, database_url, log)
            if ready_path:
                wait_until(lambda: running_service.is_responding(ready_path), START_TIMEOUT_SECONDS)
            yield running_service


@contextmanager
def run_process(
    command: list[str], database_url: str, env: Mapping[str, str] | None, log: Path
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` in the directory of `log`. On exit, send it SIGTERM, then send its process group SIGKILL."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HYPERFILL_")}
    environment = inherited | {"HYPERFILL_DATABASE_URL": database_url, **(env or {})}
    with log.open("ab") as output:
        process = subprocess.Popen(
            command, env=environment, cwd=log.parent, stdout=output, stderr=output, process_group=0
        )
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class PostgresCluster:
    """A temporary Postgres cluster that can be stopped and restarted."""

    def __init__(self, bin_directory: Path, directory: Path) -> None:
        self._bin_directory, self._directory, self._port = bin_directory, directory, find_free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # Postgres does not run as root
        if self._user:
            shutil.chown(directory, self._user)
        self._run_program(
            "initdb", "--username=hyperfill", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"
        )

    def start(self) -> None:
        options = f"-p {self._port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run_program(
            "pg_ctl", "start", "--wait", "--log", str(self._directory / "postgres.log"), "--options", options
        )

    def stop(self, mode: str = "fast") -> None:
        self._run_program("pg_ctl", "stop", "--wait", "--mode", mode)

    def get_url(self, database: str = "postgres") -> str:
        return f"postgresql://hyperfill@127.0.0.1:{self._port}/{database}"

    def create_database(self, options: str = "") -> str:
        name = f"hyperfill_{secrets.token_hex(4)}"
        self.execute_statement(f"CREATE DATABASE {name} {options}")
        return self.get_url(name)

    def execute_statement(self, statement: str) -> None:
        with psycopg.connect(self.get_url(), autocommit=True) as connection:
            connection.execute(statement.encode())

    def _run_program(self, program: str, *arguments: str) -> None:
        command = [str(self._bin_directory / program), "-D", str(self._directory / "data"), *arguments]
        subprocess.run(command, user=self._user, cwd=self._directory, check=True, stdout=subprocess.DEVNULL)


def find_postgres_bin_directory() -> Path | None:
    """Return the directory of the Postgres server binaries, which are not on the PATH on Debian."""
    if initdb_path := shutil.which("initdb"):
        return Path(initdb_path).resolve().parent
    return max((path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=None)


@contextmanager
def run_postgres() -> Iterator[PostgresCluster]:
    if (bin_directory := find_postgres_bin_directory()) is None:
        raise RuntimeError("Postgres is not installed: initdb was not found.")
    with tempfile.TemporaryDirectory(prefix="hyperfill-postgres-") as directory:
        cluster = PostgresCluster(bin_directory, Path(directory))
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.stop("immediate")


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until(condition: Callable[[], object], timeout: float = 120) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition is still false after the timeout of {timeout} s.")
        time.sleep(0.05)
