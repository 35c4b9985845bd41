"""The compound table: names, identifiers, structures and formation energies of about 41,000 compounds.

The data is eQuilibrator's. A subprocess derives flat arrays from it once (`table_builder`), and every process
memory-maps the result. Strings are looked up by binary search over sorted 64-bit hashes, so no dictionary is built.
"""

import fcntl
import hashlib
import mmap
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import unicodedata
from bisect import bisect_left
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from models.chemistry.molecules import Fingerprint
from models.core.errors import HyperfillError

FORMAT_VERSION = 2
"""Increment when the builder, a key normalisation or the fingerprint changes."""
_SOURCE_PACKAGES = ("equilibrator-api", "equilibrator-cache-data", "component-contribution", "rdkit")
_BUILD_TIMEOUT_SECONDS = 900

type KeyKind = Literal["id", "folded_id", "name", "folded_name", "inchi_key", "skeleton"]
type TextColumn = Literal["name", "smiles", "inchi_key", "formula", "stereo", "identifiers"]

INCHI_KEY_LENGTH = 25  # without the last block, which gives only the protonation state
SKELETON_LENGTH = 14  # the first block: connectivity without stereochemistry
PROTON_KEY, WATER_KEY = "GPRLSGONYQIRFK-UHFFFAOYSA", "XLYOFNOQVPJJNP-UHFFFAOYSA"

_GREEK_LETTERS = str.maketrans({"α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ω": "omega", "−": "-"})
_ID_PUNCTUATION = re.compile(r"[\W_]+")
# A hyphen is a separator, except where it is a charge or an optical rotation: `Cl-`, `(-)-menthol`.
_NAME_SEPARATORS = re.compile(r"[\s_,'’′\"()\[\]{}]+|-(?![)\s]|$)")
_build_lock = threading.Lock()


class CompoundTableError(HyperfillError):
    """The compound table could not be built."""


def normalise_id(identifier: str) -> str:
    """Return one key for ids that differ only in punctuation, such as `26dap-LL`, `26dap_LL` and `26dap__LL`."""
    return identifier if identifier.isalnum() else _ID_PUNCTUATION.sub("_", identifier).strip("_")


def normalise_name(name: str) -> str:
    """Return one key for names that differ only in letter case, separators or the spelling of Greek letters."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name).lower().translate(_GREEK_LETTERS)
    return _NAME_SEPARATORS.sub("", name.lower())


def hash_key(kind: KeyKind, key: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{kind}:{key}".encode(errors="replace"), digest_size=8).digest())


def _map_array(path: Path) -> NDArray[Any]:
    """Memory-map a `.npy` file copy-on-write. Numba would compile a second signature for a read-only array."""
    array = np.load(path, mmap_mode="c")
    if hasattr(mmap, "MADV_RANDOM"):
        array.base.madvise(mmap.MADV_RANDOM)
    return np.asarray(array)


class CompoundTable:
    """Read-only columns with one row per entry of eQuilibrator's database. See `table_builder` for each array."""

    def __init__(self, directory: Path) -> None:
        self.arrays = {path.stem: _map_array(path) for path in directory.glob("*.npy")}
        self._views = {name: array.data for name, array in self.arrays.items() if array.ndim == 1}

    def __len__(self) -> int:
        return len(self.arrays["canonical_rows"])

    def find_rows(self, kind: KeyKind, key: str) -> list[int]:
        """Return the canonical rows that have a normalised key, the best match first."""
        hashes, rows, target = self._views["key_hashes"], self._views["key_rows"], hash_key(kind, key)
        start = end = bisect_left(hashes, target)
        while end < len(hashes) and hashes[end] == target:
            end += 1
        return rows[start:end].tolist()

    def get_text(self, column: TextColumn, row: int) -> str | None:
        offsets = self._views[f"{column}_offsets"]
        return str(self._views[f"{column}_text"][offsets[row] : offsets[row + 1]], "utf-8") or None

    def get_charge(self, row: int) -> int | None:
        return int(self._views["charges"][row]) if self.get_text("formula", row) else None

    def has_energy(self, row: int) -> bool:
        return bool(np.isfinite(self._views["energies"][row]))

    def get_fingerprint(self, row: int) -> Fingerprint:
        """The result is empty for the proton and for a row without a structure."""
        offsets = self._views["fingerprint_offsets"]
        entries = slice(offsets[row], offsets[row + 1])
        return Fingerprint(self.arrays["fingerprint_keys"][entries], self.arrays["fingerprint_counts"][entries])


def get_table_directory() -> Path:
    """Return the cache directory for the installed versions of the source packages."""
    versions = " ".join([str(FORMAT_VERSION), *map(version, _SOURCE_PACKAGES)])
    return user_cache_path("hyperfill") / "compounds" / hashlib.sha256(versions.encode()).hexdigest()[:16]


def _run_builder(output_directory: Path) -> None:
    package_root = str(Path(__file__).parents[2])
    program = "import sys; sys.path.insert(0, sys.argv[1]); import models.chemistry.table_builder as b; b.main()"
    command = [sys.executable, "-P", "-c", program, package_root, str(output_directory)]
    try:
        subprocess.run(command, capture_output=True, text=True, check=True, timeout=_BUILD_TIMEOUT_SECONDS)
    except subprocess.CalledProcessError as error:
        reason = (error.stderr.strip().splitlines() or [f"exit status {error.returncode}"])[-1]
        raise CompoundTableError(f"Building the compound table in {output_directory} failed: {reason}") from error
    except subprocess.TimeoutExpired as error:
        raise CompoundTableError(f"Building the compound table took over {_BUILD_TIMEOUT_SECONDS} seconds") from error


def open_compound_table(directory: Path) -> CompoundTable:
    """Open the table in `directory`, building it first if it is absent.

    One process builds while the others wait on a file lock, and the directory appears by an atomic rename. If its
    parent is not writable, the table is built in a temporary directory for this process alone.
    """
    if directory.is_dir():
        return CompoundTable(directory)
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        lock_file = directory.with_suffix(".lock").open("a")
    except OSError:
        with tempfile.TemporaryDirectory() as temporary_directory:
            _run_builder(Path(temporary_directory))
            return CompoundTable(Path(temporary_directory))  # the mappings outlive the files
    with lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if not directory.is_dir():
            for abandoned_directory in directory.parent.glob(f"{directory.name}.partial-*"):
                shutil.rmtree(abandoned_directory, ignore_errors=True)
            partial_directory = Path(tempfile.mkdtemp(prefix=f"{directory.name}.partial-", dir=directory.parent))
            partial_directory.chmod(0o755)
            _run_builder(partial_directory)
            partial_directory.rename(directory)
    return CompoundTable(directory)


@cache
def _open_default_table() -> CompoundTable:
    return open_compound_table(get_table_directory())


def load_compound_table() -> CompoundTable:
    """Return this process's table. The first call on a machine builds it, which takes about half a minute."""
    with _build_lock:
        return _open_default_table()
