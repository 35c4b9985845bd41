"""Compiles functions with Numba and caches the machine code between runs.

Numba validates a cached kernel only against its own source file, although the machine code also embeds kernels and
constants from other files. Here the cache directory is named by a hash of all of them. A file lock serialises processes
that need the same kernel, so that one compiles it and the others load the result.
"""

import fcntl
import hashlib
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import is_jitted
from platformdirs import user_cache_path

# With `reassoc` or `arcp`, a kernel and its inlined copy round differently. Which one runs depends on the cache state,
# so one seed could produce two different models.
_FASTMATH = {"contract", "nsz"}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call. Kernels release the GIL, so threads can run them in parallel."""
    compiled = numba.njit(nogil=True, fastmath=_FASTMATH, error_model="numpy", no_cfunc_wrapper=True)(function)
    compiled._cache = _KernelCache(function)
    compiled.compile = _wrap_with_file_lock(
        compiled.compile, Path(compiled._cache.cache_path, f"{function.__name__}.lock")
    )
    return cast(Function, compiled)


def _wrap_with_file_lock(load_or_compile: Callable[[Any], Any], lock_file: Path) -> Callable[[Any], Any]:
    """Wrap `load_or_compile` so that it runs with an exclusive lock on `lock_file`.

    Locks are acquired in caller-to-callee order, and only under Numba's compiler lock, so they cannot deadlock.
    """

    def compile_with_lock(signature: Any) -> Any:
        with global_compiler_lock, ExitStack() as exit_stack:
            with suppress(OSError):  # a read-only directory cannot store a result to share
                lock_file.parent.mkdir(parents=True, exist_ok=True)
                fcntl.lockf(exit_stack.enter_context(lock_file.open("a")), fcntl.LOCK_EX)
            return load_or_compile(signature)

    return compile_with_lock


def get_cache_directory() -> Path:
    return Path(numba.config.CACHE_DIR or user_cache_path("hyperfill"), "kernels")


@cache
def _compute_fingerprint(module_name: str) -> str:
    """Hash the module's source and every kernel, constant and named tuple that it imports."""
    module = sys.modules[module_name]
    digest = hashlib.sha256(Path(__file__).read_bytes() + Path(module.__file__ or "").read_bytes())
    for name, value in sorted(vars(module).items()):
        if is_jitted(value):
            embedded = _compute_fingerprint(value.__module__) if value.__module__ != module_name else ""
        elif isinstance(value, ModuleType) and value.__name__.startswith("models."):
            embedded = _compute_fingerprint(value.__name__)
        elif isinstance(value, int | float | tuple | np.generic):
            embedded = repr(value)
        elif isinstance(value, type) and issubclass(value, tuple):
            embedded = repr(getattr(value, "_fields", ()))
        else:
            continue
        digest.update(f"{name}={embedded};".encode())
    return digest.hexdigest()[:24]


class _KernelCacheLocator(caching.InTreeCacheLocator):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], file: str) -> None:
        super().__init__(function, file)
        self._cache_path = str(get_cache_directory() / _compute_fingerprint(function.__module__))

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> _KernelCacheLocator:
        """Return a locator. Unlike Numba's own locators, it accepts a read-only cache directory."""
        return cls(function, file)


class _KernelCacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_KernelCacheLocator,)


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _KernelCacheImpl

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # if the directory is read-only, each process compiles its own copy
            super().save_overload(signature, compiled)
