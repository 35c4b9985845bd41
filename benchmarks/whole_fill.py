"""Time `hyperfill fill` end to end against CarveMe's `gapfill`: `python -m benchmarks.whole_fill DRAFT...`.

Both start as new processes with warm caches, use their own pools, and fill for M9. The drafts must use BiGG ids.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.measurement import format_duration, print_table

_BATCH_SIZE = 10
_FILL_COMMAND = ("hyperfill", "fill", "--url=", "--medium=M9", "-o")
_GAPFILL_COMMAND = ("gapfill", "--media=M9", "-o")


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float  # of the program and its subprocesses


def time_program(program: str, *arguments: object, repeats: int = 1) -> Timing:
    """Run `program` from this environment `repeats` times, and return the median times."""
    command = [str(Path(sys.executable).with_name(program)), *map(str, arguments)]
    timings = []
    for _ in range(repeats):
        start, start_cpu = time.perf_counter(), _get_child_cpu_seconds()
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{result.stderr[-2000:]}")
        timings.append((time.perf_counter() - start, _get_child_cpu_seconds() - start_cpu))
    return Timing(*map(median, zip(*timings, strict=True)))


def _get_child_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def format_row(name: str, fill: Timing, gapfill: Timing) -> list[str]:
    cells = [name]
    for fill_seconds, gapfill_seconds in zip(fill, gapfill, strict=True):
        cells += [
            format_duration(fill_seconds),
            format_duration(gapfill_seconds),
            f"{fill_seconds / gapfill_seconds:.2f}",
        ]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drafts", nargs="+", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        output, batch_directory = Path(name, "filled.xml"), Path(name, "drafts")
        time_program(*_FILL_COMMAND, output, arguments.drafts[0])  # warms the caches
        fill_timings, gapfill_timings = (
            [time_program(*command, output, draft, repeats=arguments.repeats) for draft in arguments.drafts]
            for command in (_FILL_COMMAND, _GAPFILL_COMMAND)
        )
        batch_directory.mkdir()
        for index, draft in enumerate(islice(cycle(arguments.drafts), _BATCH_SIZE)):
            shutil.copy(draft, batch_directory / f"{index}-{draft.name}")
        batch_total = time_program(*_FILL_COMMAND, Path(name, "filled"), batch_directory)
    rows = list(map(format_row, [draft.name for draft in arguments.drafts], fill_timings, gapfill_timings, strict=True))
    sequential_total = map(sum, zip(*islice(cycle(gapfill_timings), _BATCH_SIZE), strict=True))
    means = (Timing(*(seconds / _BATCH_SIZE for seconds in total)) for total in (batch_total, sequential_total))
    rows.append(format_row(f"Each of a batch of {_BATCH_SIZE}", *means))
    print_table(["Draft", "hyperfill fill", "gapfill", "Ratio", "CPU: hyperfill fill", "gapfill", "Ratio"], rows)


if __name__ == "__main__":
    main()
