"""`hyperfill serve`: run the API in this process and the workers in subprocesses."""

import ipaddress
import os
import signal
import socket
import sys
from contextlib import suppress
from typing import NoReturn

from app.api.reader_pool import ReaderPool
from app.errors import StartupError
from app.jobs.queue import JobProducer
from app.jobs.supervisor import WorkerSupervisor
from app.logging_config import configure_logging
from app.processes import kill_child_processes
from app.serving.http_server import serve_application
from app.settings import Settings, load_settings
from app.startup import open_database
from app.storage import workers as heartbeats
from app.storage.database import TRANSIENT_DATABASE_ERRORS, Database


def run_service(
    host: str = "127.0.0.1", port: int = 8000, workers: int | None = None, listener: socket.socket | None = None
) -> NoReturn:
    """Serve until SIGTERM or SIGINT. If `listener`, a bound socket, is given, `host` and `port` are ignored."""
    settings = load_settings()
    configure_logging(settings.log_level)
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: sys.exit(0))
    listener = listener or create_listener(host, port, settings)
    database = open_database(settings)

    def remove_dead_worker(worker_id: str) -> None:
        with suppress(*TRANSIENT_DATABASE_ERRORS), database.begin_transaction() as connection:
            heartbeats.delete_worker(connection, worker_id)

    supervisor = WorkerSupervisor(settings.workers if workers is None else workers, remove_dead_worker)
    try:
        with suppress(SystemExit):  # raised by the signal handlers
            _run_api(settings, database, listener)
    finally:
        kill_child_processes()
        supervisor.stop_workers()
        database.engine.dispose()
    os._exit(0)  # do not wait for the threads of cancelled computations


def create_listener(host: str, port: int, settings: Settings) -> socket.socket:
    """Return a listening socket. A non-loopback `host` requires an API key."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not settings.api_key and not ipaddress.ip_address(address[0]).is_loopback:
            raise StartupError(
                f"Listening on {host} would allow unauthenticated remote access. "
                f"Set HYPERFILL_API_KEY, or use 127.0.0.1."
            )
        listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen()
    except OSError as error:
        raise StartupError(f"Can't listen on {host}, port {port}: {error.strerror}.") from None
    return listener


def _run_api(settings: Settings, database: Database, listener: socket.socket) -> None:
    reader_pool = ReaderPool.start_processes(settings)
    from app.api.application import create_app  # slow import, deferred so that subprocesses start meanwhile

    serve_application(create_app(settings, database, reader_pool, JobProducer(database)), listener)
