"""Measure the time and peak memory of a running service. Memory is read from Linux's /proc."""

import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from hyperfill.client.responses import Json
from hyperfill.client.transport import HttpTransport
from tests.harness import RunningService


class ResourceUsage(NamedTuple):
    seconds: float
    megabytes: float
    """Sum of the peak RSS of all service processes. Shared libraries are counted once per process."""


class ServiceMeter(HttpTransport):
    def __init__(self, service: RunningService) -> None:
        super().__init__(service.url)
        self._api_process = psutil.Process(service.process.pid)

    def measure_action(self, action: Callable[[], object], repeats: int = 1) -> ResourceUsage:
        for process in self._list_proc_directories():
            with suppress(FileNotFoundError):
                (process / "clear_refs").write_text("5")  # resets the peak RSS
        return ResourceUsage(measure_median_seconds(action, repeats), self.read_peak_megabytes())

    def read_peak_megabytes(self) -> float:
        statuses = "".join((process / "status").read_text() for process in self._list_proc_directories())
        return sum(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses))) / 1024

    def _list_proc_directories(self) -> list[Path]:
        return [
            Path(f"/proc/{process.pid}") for process in (self._api_process, *self._api_process.children(recursive=True))
        ]

    def upload_file(self, file: Path, **options: Any) -> str:
        created = self.post("/hypergraphs?train=false", files={"file": (file.name, file.read_bytes())}, data=options)
        return str(created["id"])

    def train_model(self, hypergraph: str, **settings: Any) -> str:
        return self.wait_for_model(self.post(f"/hypergraphs/{hypergraph}/models", json=settings))

    def wait_for_model(self, model: Json) -> str:
        model = self.get(f"/models/{model['id']}", wait=86_400)
        if model["status"] != "ready":
            raise RuntimeError(f"Training ended with status {model['status']}: {model['error']}")
        return str(model["id"])

    def export_hypergraph(self, hypergraph: str, file_format: str = "json") -> bytes:
        return self.send_request("GET", f"/hypergraphs/{hypergraph}/export", params={"format": file_format}).content

    def post_query(self, route: str, model: str, **query: Any) -> bytes:
        """Return the raw response body. It is not parsed, so that the timing excludes client-side work."""
        return self.send_request("POST", route, json={"model": model, **query}).content


def measure_median_seconds(action: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def format_duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for cells in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(map(str, cells))} |")


def find_data_file(data_directory: Path, name: str) -> Path:
    """Search `data_directory` recursively for the file `name`, whose suffixes may be omitted."""
    if matches := sorted([*data_directory.rglob(name), *data_directory.rglob(f"{name}.*")]):
        return matches[0]
    raise SystemExit(f"File {name} was not found under {data_directory}. docs/benchmarks.md lists the data.")
