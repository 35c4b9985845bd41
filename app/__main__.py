"""Entry point of the service processes that `hyperfill serve`, `hyperfill worker` and `hyperfill.local()` start."""

import argparse
import gc
import os
import signal
import socket
import sys
from pathlib import Path

from app.processes import watch_parent_exit
from hyperfill_shared.directories import remove_directory
from models.core.errors import HyperfillError


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m app", description=__doc__)
    subparsers = parser.add_subparsers(required=True)
    serve_parser = subparsers.add_parser("serve")
    serve_parser.add_argument("--host", default="127.0.0.1")
    serve_parser.add_argument("--port", type=int, default=8000)
    serve_parser.add_argument("--workers", type=int)
    serve_parser.set_defaults(run=_run_server)
    attached_parser = subparsers.add_parser("attached", description="Serves until standard input closes.")
    attached_parser.add_argument("listener", type=int, help="the file descriptor of a listening socket")
    attached_parser.add_argument("--workers", type=int, help="up to one per core; by default jobs run in a thread")
    attached_parser.add_argument("temporary_directory", type=Path, help="deleted when standard input closes")
    attached_parser.set_defaults(run=_run_attached_server)
    worker_parser = subparsers.add_parser("worker")
    worker_parser.add_argument("--check", action="store_true", dest="only_check")
    worker_parser.set_defaults(run=_run_worker)
    options = vars(parser.parse_args())
    try:
        options.pop("run")(**options)
    except HyperfillError as error:
        sys.exit(f"hyperfill: {error}")


def _run_server(host: str, port: int, workers: int | None) -> None:
    from app.serving.multiprocess import run_service

    run_service(host, port, workers)


def _run_attached_server(listener: int, workers: int | None, temporary_directory: Path) -> None:
    def stop_server() -> None:
        remove_directory(temporary_directory)
        os.kill(os.getpid(), signal.SIGTERM)

    watch_parent_exit(lambda: os.read(0, 1), stop_server)
    if workers is None:
        _run_single_process_server(socket.socket(fileno=listener))
        return
    from app.serving.multiprocess import run_service
    from hyperfill_shared.cpu import get_core_count

    run_service(workers=min(workers, get_core_count()), listener=socket.socket(fileno=listener))


def _run_single_process_server(listener: socket.socket) -> None:
    gc.disable()
    from app.jobs.supervisor import configure_threads
    from app.settings import load_settings

    configure_threads(load_settings())  # before the next import loads NumPy
    from app.serving.single_process import run_single_process_service

    run_single_process_service(listener)


def _run_worker(only_check: bool) -> None:
    from app.worker import has_live_worker, run_worker

    if only_check:
        sys.exit(0 if has_live_worker() else 1)
    run_worker()


if __name__ == "__main__":
    main()
