"""The commands that run the service and its workers."""

import os
from typing import Annotated, NoReturn

from hyperfill.cli.options import PortOption, make_option
from hyperfill.client.local_server import build_service_command, build_service_environment


def run_server(
    host: Annotated[str, make_option("Any but loopback needs HYPERFILL_API_KEY.", metavar="ADDRESS")] = "127.0.0.1",
    port: PortOption = 8000,
    workers: Annotated[int | None, make_option("One by default. 0 runs the API alone.", min=0, metavar="N")] = None,
) -> None:
    """Run the API, the web page and a worker.

    They use the database in HYPERFILL_DATABASE_URL, or else the file hyperfill.db in the working directory.
    """
    _exec_service("serve", f"--host={host}", f"--port={port}", *([] if workers is None else [f"--workers={workers}"]))


def run_worker(
    check: Annotated[
        bool, make_option("Only tell, by the exit code, whether one runs on this host.", "--check")
    ] = False,
) -> None:
    """Run a worker alone, to train and fill what is queued."""
    _exec_service("worker", *(["--check"] if check else []))


def _exec_service(*arguments: str) -> NoReturn:
    """Replace this process with the service, so that it receives signals and sets the exit code directly."""
    command = build_service_command(*arguments)
    os.execve(command[0], command, build_service_environment())
