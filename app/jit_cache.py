"""Keep JIT compilation out of long-lived processes, because Numba never releases the memory that it uses."""

import os
import threading
from collections.abc import Callable

from numba.core import event

from models.core.kernels import get_cache_directory


class _NotCachedError(Exception):
    pass


class _AbortCompilationListener(event.Listener):  # type: ignore[misc]
    """Abort compilation in the thread that created this listener. Numba sends it the events of every thread."""

    def __init__(self) -> None:
        self._thread = threading.current_thread()

    def on_start(self, _: object) -> None:
        if threading.current_thread() is self._thread:
            raise _NotCachedError

    def on_end(self, _: object) -> None:
        pass


def run_if_cached(function: Callable[[], object]) -> bool:
    """Call `function`, aborting at the first kernel that is not cached. Return whether it completed."""
    try:
        with event.install_listener("numba:compile", _AbortCompilationListener()):
            function()
    except _NotCachedError:
        return False
    return True


def is_kernel_cache_writable() -> bool:
    """Return whether this process can cache compiled kernels for other processes."""
    return os.access(get_cache_directory(), os.W_OK)
