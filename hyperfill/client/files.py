"""File and directory helpers."""

import gzip
import os
import secrets
import shutil
from pathlib import Path

from hyperfill.client.errors import HyperfillError
from hyperfill.client.options import FileFormat

MODEL_SUFFIX = ".hyperfill"
FORMAT_BY_SUFFIX: dict[str, FileFormat] = {
    ".xml": "sbml",
    ".sbml": "sbml",
    ".hif.json": "hif",
    ".hif": "hif",
    ".json": "json",
    ".yml": "yaml",
    ".yaml": "yaml",
    ".csv": "csv",
}


def check_writable(path: Path) -> None:
    """Raise HyperfillError if `path` is not writable. Call it before any long work, to fail early."""
    if path.is_dir() or not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise HyperfillError(f"{path} is not writable. Pass a file path in an existing, writable directory.")


def get_format_suffix(path: Path) -> str | None:
    """Return the key of `FORMAT_BY_SUFFIX` that `path` ends with, ignoring `.gz`, or None."""
    name = path.name.lower().removesuffix(".gz")
    return next((suffix for suffix in FORMAT_BY_SUFFIX if name.endswith(suffix)), None)


def infer_file_format(path: Path) -> FileFormat:
    if (suffix := get_format_suffix(path)) is None:
        raise HyperfillError(
            f"The format of {path.name!r} is unknown. End it with one of {', '.join(FORMAT_BY_SUFFIX)}."
        )
    return FORMAT_BY_SUFFIX[suffix]


def write_file(path: Path, content: bytes) -> None:
    """Write `content` atomically, so that a failed write keeps the old file. Compress if `path` ends with `.gz`."""
    if path.suffix.lower() == ".gz":
        content = gzip.compress(content, compresslevel=6)
    if path.exists() and not path.is_file():  # a device or a pipe
        path.write_bytes(content)
        return
    path = path.resolve()
    temporary_path = path.with_name(f".hyperfill-{secrets.token_hex(4)}")
    try:
        with temporary_path.open("xb") as file:
            if path.exists():  # copy the mode before writing, because the file may be private
                shutil.copymode(path, temporary_path)
            file.write(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def list_files(directory: Path) -> list[Path]:
    """Return the sorted files in `directory`, excluding hidden files and subdirectories."""
    files = sorted(path for path in directory.iterdir() if path.is_file() and not path.name.startswith("."))
    if not files:
        raise HyperfillError(f"Directory {directory} contains no files.")
    return files
