"""Startup time and idle memory, compared with the time to import PyG: `python -m benchmarks.startup`."""

import subprocess
import sys
import tempfile
import time
from statistics import median
from typing import NamedTuple

import psutil

from tests import harness

_REPEATS = 3


class StartupMetrics(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # RSS summed over all processes, so shared libraries are counted once per process


def time_pyg_import() -> float:
    start_time = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import torch_geometric"], check=True)
    return time.perf_counter() - start_time


def measure_startup(settings: dict[str, str]) -> StartupMetrics:
    start_time = time.perf_counter()
    with harness.run_service(settings) as service:
        seconds = time.perf_counter() - start_time
        time.sleep(3)  # let background warm-up finish
        api = psutil.Process(service.process.pid)
        processes = [api, *api.children(recursive=True)]
        cpu_seconds = sum(sum(process.cpu_times()[:4]) for process in processes)
        return StartupMetrics(seconds, cpu_seconds, sum(process.memory_info().rss for process in processes) / 2**20)


def main() -> None:
    baseline = median(time_pyg_import() for _ in range(_REPEATS))
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (measure_startup({"NUMBA_CACHE_DIR": cache}) for _ in range(1 + _REPEATS))
    print(f"import torch_geometric: {baseline:.1f} s\n")
    print("| Start | Seconds | Times that import | CPU seconds | MB when idle |\n| --- | --- | --- | --- | --- |")
    for name, (seconds, cpu, megabytes) in (("First", first), ("Later", sorted(later)[_REPEATS // 2])):
        print(f"| {name} | {seconds:.1f} | {seconds / baseline:.2f} | {cpu:.1f} | {megabytes:.0f} |")


if __name__ == "__main__":
    main()
