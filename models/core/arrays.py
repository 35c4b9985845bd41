"""Array type aliases, and array serialisation as safetensors with JSON metadata."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import safetensors.numpy
import scipy.sparse as sp
from numpy.typing import NDArray

from models.core.garbage_collection import pause_garbage_collection

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]

_METADATA_KEY = "document.json"


def pack_arrays(arrays: Arrays, metadata: dict[str, Any]) -> bytes:
    """Serialise `arrays` and JSON-compatible `metadata` to safetensors bytes."""
    encoded_metadata = np.frombuffer(json.dumps(metadata, separators=(",", ":")).encode(), np.uint8)
    return safetensors.numpy.save(
        {name: np.ascontiguousarray(array) for name, array in arrays.items()} | {_METADATA_KEY: encoded_metadata}
    )


def unpack_arrays(blob: bytes) -> tuple[Arrays, dict[str, Any]]:
    """Return `(arrays, metadata)` from bytes written by `pack_arrays`."""
    arrays = safetensors.numpy.load(blob)
    with pause_garbage_collection():
        return arrays, json.loads(arrays.pop(_METADATA_KEY).tobytes())


def select_rows[Value](column: list[Value] | None, rows: Iterable[int]) -> list[Value] | None:
    """Return `column[row]` for each of `rows`, or None if `column` is None or empty."""
    return [column[row] for row in rows] if column else None


def add_key_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return `arrays` with each key renamed to `{prefix}.{key}`."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def select_by_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays whose keys start with `{prefix}.`, without that prefix. Inverse of `add_key_prefix`."""
    key_prefix = f"{prefix}."
    return {name.removeprefix(key_prefix): array for name, array in arrays.items() if name.startswith(key_prefix)}


def get_csr_arrays(matrix: sp.csr_array) -> tuple[Ints, Ints, Floats]:
    """Return `(indptr, indices, data)` with fixed dtypes, so that each kernel is compiled only once."""
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data.astype(np.float32)


def compute_offsets(sizes: Ints | Bools) -> Ints:
    """Return the cumulative sums of `sizes` with a leading zero, as int64 [len(sizes) + 1]."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def check_array(name: str, array: NDArray[Any] | None, dtype: type, *shape: int) -> None:
    """Raise ValueError unless `array` is None or has the given `dtype` and `shape`."""
    if array is not None and (array.dtype != dtype or array.shape != shape):
        raise ValueError(f"`{name}` has the wrong type or shape")


def check_list(name: str, values: list[Any] | None, length: int, *allowed_types: type) -> None:
    """Raise ValueError unless `values` is None or a list of `length` items, each None or of `allowed_types`."""
    if values is None:
        return
    if type(values) is not list or len(values) != length or not set(map(type, values)) <= {*allowed_types, type(None)}:
        raise ValueError(f"`{name}` has the wrong type or length")
