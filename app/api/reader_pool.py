"""Subprocesses that parse and export files.

A parser holds the GIL for seconds, which would stall every prediction. A subprocess also isolates out-of-memory
failures.
"""

import asyncio
import multiprocessing
import traceback
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Protocol, Self, cast

from app.processes import lower_priority, release_freed_memory, spawn_child_process
from app.settings import Settings
from models.core.errors import HyperfillError, LimitError


class ReaderDiedError(LimitError):
    code = "out_of_memory"

    def __init__(self) -> None:
        super().__init__(
            "The file reader process died, most likely because it ran out of memory. Nothing was stored. "
            "Send a smaller file, or give the service more memory."
        )


class FileReader(Protocol):
    async def call_function[**Arguments, Result](
        self, function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Call `function` without blocking the event loop."""


class ReaderProcess:
    """A single subprocess, so that a crash fails only one request. It starts on first use at the latest."""

    def __init__(self, niceness: int) -> None:
        self._niceness = niceness
        self._process_and_pipe: tuple[BaseProcess, Connection] | None = None

    async def call_function[**Arguments, Result](
        self, function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Call `function` in the subprocess. Cancellation kills the subprocess, since a parser cannot
        be interrupted.
        """
        process, pipe = self.ensure_started()
        try:
            result, error = await asyncio.to_thread(_send_call, pipe, partial(function, *args, **kwargs))
        except BaseException as cause:
            self._process_and_pipe = None
            process.kill()
            if isinstance(cause, EOFError | ConnectionError):
                raise ReaderDiedError from None
            raise
        if error is not None:
            raise error
        return cast(Result, result)

    def ensure_started(self) -> tuple[BaseProcess, Connection]:
        """Start the subprocess if it is not alive. Return `(process, pipe)`."""
        if self._process_and_pipe is None or not self._process_and_pipe[0].is_alive():
            parent_end, child_end = multiprocessing.Pipe()
            with child_end:
                self._process_and_pipe = spawn_child_process(_serve_calls, child_end, self._niceness), parent_end
        return self._process_and_pipe


class ReaderPool:
    def __init__(self, readers: Iterable[FileReader]) -> None:
        self._idle_readers = asyncio.LifoQueue[FileReader]()  # LIFO: the others start only under concurrent load
        for reader in readers:
            self._idle_readers.put_nowait(reader)

    @classmethod
    def start_processes(cls, settings: Settings) -> Self:
        readers = [ReaderProcess(settings.worker_nice) for _ in range(settings.readers)]
        readers[-1].ensure_started()
        return cls(readers)

    @asynccontextmanager
    async def acquire_reader(self) -> AsyncIterator[FileReader]:
        """Wait for an idle reader. Load large values only inside this context, so that queued requests use little
        memory.
        """
        reader = await self._idle_readers.get()
        try:
            yield reader
        finally:
            self._idle_readers.put_nowait(reader)


def _send_call(pipe: Connection, call: Callable[[], Any]) -> tuple[Any, Exception | None]:
    pipe.send(call)
    result, error = pipe.recv()
    return result, error


def _serve_calls(pipe: Connection, niceness: int) -> None:
    lower_priority(niceness)
    # Deferred: these imports are slow, and the parent imports this module early to start the subprocess.
    from app import conversions
    from app.jit_cache import run_if_cached

    _capture_result(
        partial(run_if_cached, conversions.warm_up_parsers)
    )  # with a cold cache, the warm-up helpers compile
    while True:
        release_freed_memory()
        try:
            pipe.send(_capture_result(pipe.recv()))
        except EOFError, ConnectionError:
            return


def _capture_result(call: Callable[[], Any]) -> tuple[Any, Exception | None]:
    """Return `(result, None)`, or `(None, error)` with a picklable error."""
    try:
        return call(), None
    except HyperfillError as error:
        return None, error
    except MemoryError:
        return None, MemoryError()
    except Exception:
        return None, RuntimeError(f"A reader process failed:\n{traceback.format_exc()}")
