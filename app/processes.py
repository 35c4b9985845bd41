"""Child process helpers: spawning, lowering priority, and exiting with the parent."""

import ctypes
import multiprocessing
import os
import platform
import signal
import threading
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Any


def spawn_child_process(function: Callable[..., None], *arguments: Any) -> BaseProcess:
    """Call `function(*arguments)` in a new interpreter. A fork would inherit locks held by other threads."""
    process = multiprocessing.get_context("spawn").Process(target=_run_child, args=(function, arguments))
    process.start()
    return process


def kill_child_processes() -> None:
    """Kill the processes started by `spawn_child_process`."""
    for process in multiprocessing.active_children():
        process.kill()


def _run_child(function: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group; the parent stops us
    if parent := multiprocessing.parent_process():
        watch_parent_exit(parent.join, lambda: os._exit(0))
    function(*arguments)


def lower_priority(niceness: int) -> None:
    """Raise the nice value to `niceness`. Call before starting threads: on Linux each thread inherits its creator's
    priority.
    """
    os.nice(max(niceness - os.nice(0), 0))


def watch_parent_exit(wait_for_parent: Callable[[], object], on_exit: Callable[[], object]) -> None:
    """Call `on_exit` in a daemon thread when the parent exits.

    `wait_for_parent` must block on a pipe, which closes however the parent exits, including by SIGKILL.
    """

    def wait_and_notify() -> None:
        wait_for_parent()
        on_exit()

    threading.Thread(target=wait_and_notify, name="parent-watch", daemon=True).start()


def release_freed_memory() -> None:
    """Return freed heap memory to the OS. glibc keeps it per thread, so RSS would grow to the sum of the threads'
    peaks.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
