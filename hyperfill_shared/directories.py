"""Removal of a private service's directory, by the service or by the client that started it."""

import shutil
from contextlib import suppress
from pathlib import Path


def remove_directory(directory: Path) -> None:
    """Delete `directory`. Rename it first, so that a worker that is still running cannot create files in it."""
    with suppress(FileNotFoundError):
        shutil.rmtree(directory.rename(directory.with_name(f"{directory.name}-deleted")))
