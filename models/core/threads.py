"""Thread parallelism, progress reporting and cancellation of long computations.

Kernels release the GIL, so threads are sufficient.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Event

from hyperfill_shared.cpu import get_core_count

_cancel_events: ContextVar[tuple[Event, ...]] = ContextVar("cancel_events", default=())


class OperationCancelled(BaseException):
    """Unwinds cancelled work. It derives from BaseException so that `except Exception` does not catch it."""


@contextmanager
def cancel_on_event(cancel_event: Event) -> Iterator[None]:
    """Make `raise_if_cancelled` raise within this block once `cancel_event` is set.

    This also applies on threads that this module starts.
    """
    token = _cancel_events.set((*_cancel_events.get(), cancel_event))
    try:
        yield
    finally:
        _cancel_events.reset(token)


def raise_if_cancelled() -> None:
    """Raise `OperationCancelled` if cancellation was requested. Cheap enough to call between computation steps."""
    for cancel_event in _cancel_events.get():
        if cancel_event.is_set():
            raise OperationCancelled


def get_thread_count() -> int:
    """Return OMP_NUM_THREADS if it is set, as in a worker, or else the core count.

    One setting thus controls both these threads and torch's.
    """
    setting = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(setting), 1) if setting.isdecimal() else get_core_count()


def make_chunk_slices(count: int, size: int) -> list[slice]:
    """Split `range(count)` into consecutive slices of at most `size` items."""
    return [slice(start, start + size) for start in range(0, count, size)]


def map_in_parallel[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `function(item)` for each of `items`, in order. Cancellation is checked before each item."""
    results: dict[int, Result] = {}
    remaining = iter(range(len(items)))  # shared: each thread takes the next index

    def process_items(_: ProgressCallback) -> None:
        for index in remaining:
            raise_if_cancelled()
            results[index] = function(items[index])

    if (thread_total := min(get_thread_count(), len(items))) < 2:
        process_items(_ignore_progress)
    else:
        run_tasks_concurrently([process_items] * thread_total, _ignore_progress)
    return [results[index] for index in range(len(items))]


def run_tasks_concurrently[Result](
    tasks: Sequence[Callable[[ProgressCallback], Result]], progress: ProgressCallback
) -> list[Result]:
    """Run `tasks` on a thread pool and return their results in order.

    Only the calling thread calls `progress`. If it raises, as it does to cancel, or any task raises, all tasks are
    cancelled.
    """
    fractions, cancel_event = [0.0] * len(tasks), Event()

    def run_task(index: int) -> Result:
        def report_progress(fraction: float) -> None:
            raise_if_cancelled()
            fractions[index] = fraction

        with cancel_on_event(cancel_event):
            report_progress(0)
            return tasks[index](report_progress)

    with ThreadPoolExecutor(get_thread_count()) as pool:
        futures = [pool.submit(copy_context().run, run_task, index) for index in range(len(tasks))]
        try:
            while True:
                done, running = wait(futures, timeout=0.1, return_when="FIRST_EXCEPTION")
                for future in done:
                    future.result()  # re-raises the task's exception
                if not running:
                    return [future.result() for future in futures]
                progress(sum(fractions) / len(fractions))
        finally:
            cancel_event.set()


def _ignore_progress(fraction: float) -> None:
    pass


ProgressCallback = Callable[[float], None]
"""Receives the completed fraction, from 0 to 1. It is cheap to call often, and cancels the work by raising."""


def scale_progress(progress: ProgressCallback, start: float, stop: float) -> ProgressCallback:
    """Return a callback that maps the range [0, 1] to [`start`, `stop`] of `progress`."""
    return lambda fraction: progress(start + fraction * (stop - start))
