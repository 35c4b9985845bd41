"""Progress display: a bar on a terminal, a line in a notebook, and nothing in a pipe."""

import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

ProgressCallback = Callable[[float | None, str | None], None]
"""Takes the completed fraction and a new label. Either may be None."""

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_BAR_WIDTH = 30
_LINE_WIDTH = 100


def replace_control_characters(text: str) -> str:
    """Replace control characters, so that uploaded names cannot inject terminal escape sequences."""
    return _CONTROL_CHARACTERS.sub("�", text)


def show_progress(label: str, enabled: bool = True) -> AbstractContextManager[ProgressCallback]:
    """Return a context manager that displays progress and yields its update callback.

    Only the main thread displays progress, because concurrent bars would overwrite each other.
    """
    if enabled and threading.current_thread() is threading.main_thread():
        if "ipykernel" in sys.modules:
            return _show_notebook_line(label)
        if sys.stderr is not None and sys.stderr.isatty():
            return _show_terminal_bar(label)
    return nullcontext(lambda fraction, text: None)


@contextmanager
def _show_terminal_bar(label: str) -> Iterator[ProgressCallback]:
    from rich import progress as bars
    from rich.console import Console

    columns = bars.SpinnerColumn(), bars.TextColumn("{task.description}", markup=False), bars.BarColumn(_BAR_WIDTH)
    status_columns = bars.TaskProgressColumn(), bars.TimeElapsedColumn()
    with bars.Progress(
        *columns, *status_columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(replace_control_characters(label), total=None)

        def update_progress(fraction: float | None, text: str | None) -> None:
            bar.update(
                task,
                total=None if fraction is None else 1,
                completed=fraction,
                description=replace_control_characters(text or label),
            )

        yield update_progress


@contextmanager
def _show_notebook_line(label: str) -> Iterator[ProgressCallback]:
    """Redraw one line with carriage returns, because a live bar in a notebook would require a widget."""

    def print_line(text: str) -> None:
        print(f"\r{replace_control_characters(text):{_LINE_WIDTH}.{_LINE_WIDTH}}", end="", flush=True)

    def update_progress(fraction: float | None, text: str | None) -> None:
        bar = "" if fraction is None else f"{'█' * round(fraction * _BAR_WIDTH):░<{_BAR_WIDTH}} {fraction:.0%}"
        print_line(f"{text or label} {bar}")

    update_progress(None, None)
    try:
        yield update_progress
    finally:
        print_line("")
        print("\r", end="", flush=True)
