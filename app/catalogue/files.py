"""Locate the data files of the `carveme` distribution and cache their parsed contents on disk."""

import csv
import gzip
import hashlib
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

from models.core.errors import InvalidInputError

CATALOGUE_NAME = "bigg"
LICENCE_TERMS = (
    "The catalogue comes from BiGG Models (© The Regents of the University of California), by way of CarveMe. It is "
    "free for educational, research and non-profit use. Commercial use needs a licence: http://bigg.ucsd.edu/license"
)
INSTALL_COMMAND = "pip install carveme"
UNIVERSE_FILE = "generated/bigg_universe.xml.gz"
MODELS_FILE = "generated/model_specific_data.csv.gz"
ORGANISMS_FILE = "input/bigg_models.tsv"
MEDIA_FILE = "input/media_db.tsv"
CURATED_UNIVERSE_FILES = tuple(
    f"generated/universe_{taxon}.xml.gz" for taxon in ("bacteria", "gramneg", "grampos", "archaea", "cyanobacteria")
)

# Source files whose changes invalidate the cache, relative to the project root.
_PARSER_SOURCE_GLOBS = (
    "app/catalogue/*.py",
    "app/formats/**/*.py",
    "models/core/*.py",
    "models/chemistry/id_normalisation.py",
)
_CACHE_TTL_SECONDS = 7 * 86_400  # another installed version may still use its cache file


class CatalogueMissingError(InvalidInputError):
    """The `bigg` extra is not installed."""

    code = "catalogue_missing"


def _find_data_directory() -> Path | None:
    spec = find_spec("carveme")  # importing carveme loads a solver and writes to its package directory
    directory = Path(spec.origin).parent / "data" if spec and spec.origin else None
    names = UNIVERSE_FILE, MODELS_FILE, ORGANISMS_FILE, MEDIA_FILE, *CURATED_UNIVERSE_FILES
    return directory if directory and all((directory / name).is_file() for name in names) else None


def is_installed() -> bool:
    return _find_data_directory() is not None


def get_data_path(name: str) -> Path:
    """Return the path of the data file `name`. Raise `CatalogueMissingError` if carveme is not installed."""
    if (directory := _find_data_directory()) is None:
        raise CatalogueMissingError(
            f"The catalogue `{CATALOGUE_NAME}` is not installed where the service runs. "
            f"Install it there with `{INSTALL_COMMAND}`, or provide your own pool and media."
        )
    return directory / name


def read_data_rows(name: str) -> Iterator[dict[str, str]]:
    """Iterate over the rows of the CSV or TSV data file `name`, which may be gzipped."""
    content = get_data_path(name).read_bytes()
    text = (gzip.decompress(content) if name.endswith(".gz") else content).decode().replace("\xa0", " ")
    return csv.DictReader(text.splitlines(), delimiter="\t" if name.endswith(".tsv") else ",")


def load_cached(name: str, parse: Callable[[], bytes], source_globs: tuple[str, ...] = ()) -> bytes:
    """Return the result of `parse()`, cached in the user's cache directory by `name`, data files and parser source.

    `source_globs` are further source files on which the result depends.
    """
    path = user_cache_path("hyperfill") / "catalogue" / f"{name}-{_compute_cache_key(source_globs)}"
    with suppress(OSError):
        return path.read_bytes()
    content = parse()
    with suppress(OSError):  # if the directory is read-only, each process parses again
        _write_cache_file(path, content)
    return content


def _compute_cache_key(source_globs: tuple[str, ...]) -> str:
    root, digest = Path(__file__).parents[2], hashlib.sha256()
    source_paths = sorted(path for pattern in (*_PARSER_SOURCE_GLOBS, *source_globs) for path in root.glob(pattern))
    data_files = UNIVERSE_FILE, MODELS_FILE, ORGANISMS_FILE, MEDIA_FILE, *CURATED_UNIVERSE_FILES
    for path in *map(get_data_path, data_files), *source_paths:
        digest.update(_hash_file(path))
    return digest.hexdigest()[:24]


@cache
def _hash_file(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def _write_cache_file(path: Path, content: bytes) -> None:
    """Write `content` to `path` atomically, then delete expired cache files."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    for cached_path in path.parent.iterdir():
        if cached_path.stat().st_mtime < time.time() - _CACHE_TTL_SECONDS:
            cached_path.unlink()
