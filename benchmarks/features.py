"""Time every feature through HTTP and the command line: `python -m benchmarks.features DATA`.

Each group of features runs on a new service with an empty database.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import cycle
from pathlib import Path
from random import Random
from typing import Any, get_args

from benchmarks.measurement import ServiceMeter, find_data_file, format_duration, measure_median_seconds, print_table
from hyperfill.cli.arguments import get_candidate_nodes
from models.learning.settings import MethodName
from tests import harness

_COMMAND = str(Path(sys.executable).with_name("hyperfill"))
_SMALL_DATASET = "iYO844.xml.gz"
_FILES_BY_FORMAT = {
    "SBML": ["iYO844.xml.gz", "bigg_universe.xml.gz"],
    "COBRA JSON or YAML": ["mini.yml", "iSB1139.kb.gf.json.gz"],
    "a workbook": ["iYO844.xls", "yeast-GEM.xlsx"],
    "a text table": ["yeast-GEM.txt.gz"],
    "JSON": ["email-enron.json.gz", "tags-math.json.gz"],
}


class FeatureBenchmark:
    """Measurements on one database. `rows` maps `(feature, input)` to the cells for HTTP, command and memory."""

    def __init__(self, data_directory: Path, directory: Path, create_database: Callable[[], str]) -> None:
        self.find_file, self.directory, self.create_database = (
            partial(find_data_file, data_directory),
            directory,
            create_database,
        )
        self.rows: dict[tuple[str, str], list[str]] = {}
        self.meter: ServiceMeter

    @contextmanager
    def run_service(
        self, database_url: str | None = None, ready_path: str = "/ready"
    ) -> Iterator[harness.RunningService]:
        with harness.run_service(database_url=database_url or self.create_database(), ready_path=ready_path) as service:
            self.meter = ServiceMeter(service)
            yield service

    def time_feature(
        self, feature: str, input_name: str, action: Callable[[], Any], *command: object, repeats: int = 1
    ) -> Any:
        """Time `action` and, if given, the CLI `command`. Record a row, and return the last result of `action`."""
        results = []
        cost = self.meter.measure_action(lambda: results.append(action()), repeats)
        command_duration = format_duration(time_command(*command, "--url", self.meter.url)) if command else ""
        self.record_row(feature, input_name, format_duration(cost.seconds), command_duration, f"{cost.megabytes:,.0f}")
        return results[-1]

    def record_row(self, feature: str, input_name: str, *cells: str) -> None:
        self.rows[feature, input_name] = list(cells)
        print(feature, input_name, *cells, sep=" | ", file=sys.stderr)

    def write_file(self, name: str, content: bytes) -> Path:
        (self.directory / name).write_bytes(content)
        return self.directory / name


def time_command(*arguments: object, repeats: int = 1) -> float:
    command = [_COMMAND, *map(str, arguments)]
    return measure_median_seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL), repeats)


def benchmark_files(bench: FeatureBenchmark) -> None:
    def time_upload(format_name: str, file: Path, **options: str) -> str:
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        upload_file = partial(bench.meter.upload_file, file, **options)
        return str(
            bench.time_feature(f"Read {format_name}", file.name, upload_file, "upload", file, "--no-train", *flags)
        )

    with bench.run_service():
        hypergraph_ids = {
            name: time_upload(format_name, bench.find_file(name))
            for format_name, names in _FILES_BY_FORMAT.items()
            for name in names
        }
        time_upload(
            "memberships", bench.find_file("book-readers.csv"), node_column="PATRON_ID", hyperedge_column="ISBN"
        )
        for name in _FILES_BY_FORMAT["SBML"]:
            for file_format in "sbml", "json", "hif", "csv":
                export_file, command = (
                    partial(bench.meter.export_hypergraph, hypergraph_ids[name], file_format),
                    ("export", hypergraph_ids[name], "--format"),
                )
                content = bench.time_feature(f"Export {file_format}", name, export_file, *command, file_format)
                if file_format in ("hif", "csv"):
                    time_upload(
                        "HIF" if file_format == "hif" else "equations",
                        bench.write_file(f"{name.split('.')[0]}.{file_format}", content),
                    )
        node_sets = json.loads(bench.meter.export_hypergraph(bench.meter.upload_file(bench.find_file("dblp"))))[
            "hyperedges"
        ]
        lines = "".join(f"{' '.join(get_candidate_nodes(edge))}\n" for edge in node_sets)
        time_upload("lines", bench.write_file("dblp.txt", lines.encode()))
        hypergraph_count = bench.meter.get("/hypergraphs")["total"]
        bench.time_feature(
            "List", f"{hypergraph_count} hypergraphs", partial(bench.meter.get, "/hypergraphs"), "list", repeats=9
        )


def benchmark_predictions(bench: FeatureBenchmark, name: str) -> tuple[str, str]:
    """Train `auto` and time every prediction endpoint. Return `(hypergraph id, model id)`."""
    hypergraph, rng = bench.meter.upload_file(bench.find_file(name)), Random(0)
    model = bench.time_feature("Train and evaluate auto", name, partial(bench.meter.train_model, hypergraph))
    edges = json.loads(bench.meter.export_hypergraph(hypergraph))["hyperedges"]
    node_sets = [
        get_candidate_nodes(edge) for edge in rng.choices(edges, k=50_000) if len(get_candidate_nodes(edge)) > 1
    ]
    candidates = [[*rng.choice(node_sets)[1:], rng.choice(rng.choice(node_sets))] for _ in range(10_000)]

    def time_query(feature: str, route: str, field: str, batches: list[list[Any]], explain: bool = False) -> None:
        """Record the median time over `batches`. The CLI gets the first batch, as arguments if it is one node set."""
        batch_iterator, first_batch = cycle(batches), batches[0]
        is_inline = len(first_batch) == 1 and isinstance(first_batch[0], list)
        input_arguments = (
            ["; ".join(first_batch[0])]
            if is_inline
            else ["--file", bench.write_file("q.json", json.dumps(first_batch).encode())]
        )
        command = [route, model, *input_arguments, *["--explain"] * explain]

        def send_request() -> bytes:
            return bench.meter.post_query(f"/{route}", model, **{field: next(batch_iterator)}, explain=explain)

        bench.time_feature(feature, name, send_request, *command, repeats=len(batches))

    bench.time_feature("First score", name, partial(bench.meter.post_query, "/score", model, candidates=candidates[:1]))
    time_query("Score one", "score", "candidates", [[node_set] for node_set in candidates[:99]])
    time_query("Score 10,000", "score", "candidates", [candidates] * 3)
    time_query("Explain 100", "score", "candidates", [candidates[:100]] * 3, explain=True)
    time_query("Complete one", "complete", "queries", [[node_set[1:]] for node_set in node_sets[:21]])
    if reactions := [edge for edge in edges if isinstance(edge, dict) and edge.get("tail") and edge.get("head")]:
        time_query("Orient 1,000", "direction", "reactions", [rng.choices(reactions, k=1000)] * 3)
        nodes = list(
            dict.fromkeys(node for edge in rng.sample(reactions, len(reactions)) for node in get_candidate_nodes(edge))
        )
        time_query(
            "Orient a bare set of 20",
            "direction",
            "reactions",
            [[nodes[start : start + 20]] for start in range(0, 220, 20)],
        )
    bench.time_feature("First suggest", name, partial(bench.meter.post_query, "/suggest", model))
    bench.time_feature(
        "Suggest 100", name, partial(bench.meter.post_query, "/suggest", model), "suggest", model, "-n100", repeats=3
    )
    return hypergraph, model


def benchmark_small_dataset(bench: FeatureBenchmark) -> None:
    """Time every training method and a restart."""
    with bench.run_service() as service:
        hypergraph, model = benchmark_predictions(bench, _SMALL_DATASET)
        for method in get_args(MethodName)[1:]:
            command = ["train", hypergraph, "--method", method] if method == "ugcn" else []
            bench.time_feature(
                f"Train and evaluate {method}",
                _SMALL_DATASET,
                partial(bench.meter.train_model, hypergraph, method=method),
                *command,
            )
        node = bench.meter.get(f"/hypergraphs/{hypergraph}/nodes")["items"][0]["id"]
    bench.record_row("--help", "", "", format_duration(time_command("--help", repeats=5)), "")
    start = time.perf_counter()
    with bench.run_service(service.database_url, ready_path="/health") as restarted:
        bench.record_row("Start, until /health", "", format_duration(time.perf_counter() - start), "", "")
        harness.wait_until(lambda: restarted.is_responding("/ready"), harness.START_TIMEOUT_SECONDS)
        bench.record_row(
            "Start, until /ready",
            "",
            format_duration(time.perf_counter() - start),
            "",
            f"{bench.meter.read_peak_megabytes():,.0f}",
        )
        bench.time_feature(
            "First request after a restart",
            _SMALL_DATASET,
            partial(bench.meter.post_query, "/complete", model, queries=[[node]]),
        )


def benchmark_large_dataset(bench: FeatureBenchmark, name: str) -> None:
    with bench.run_service():
        benchmark_predictions(bench, name)


def benchmark_networks(bench: FeatureBenchmark, name: str) -> None:
    """Time the graph networks. The data is undirected, so each hyperedge is split in half for DGCN and DGAT."""
    with bench.run_service():
        undirected_id = bench.meter.upload_file(bench.find_file(name))
        document = json.loads(bench.meter.export_hypergraph(undirected_id))
        node_sets = map(get_candidate_nodes, document["hyperedges"])
        document["hyperedges"] = [
            {"tail": node_set[: len(node_set) // 2], "head": node_set[len(node_set) // 2 :]} for node_set in node_sets
        ]
        directed_id = bench.meter.upload_file(bench.write_file("directed.json", json.dumps(document).encode()))
        for method, hypergraph in (
            ("ugcn", undirected_id),
            ("ugat", undirected_id),
            ("dgcn", directed_id),
            ("dgat", directed_id),
        ):
            bench.time_feature(
                f"Train and evaluate {method}", name, partial(bench.meter.train_model, hypergraph, method=method)
            )


GROUPS: dict[str, Callable[[FeatureBenchmark], None]] = {
    "files": benchmark_files,
    "small": benchmark_small_dataset,
    **{name: partial(benchmark_large_dataset, name=name) for name in ("Recon3D", "dblp", "tags-math")},
    **{f"{name}-networks": partial(benchmark_networks, name=name) for name in ("dblp", "tags-math")},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sqlite", nargs="*", choices=GROUPS, default=list(GROUPS)[:5], help="groups to run on SQLite")
    parser.add_argument("--postgres", nargs="*", choices=GROUPS, default=["small"], help="and those to run on Postgres")
    arguments, cells = parser.parse_args(), defaultdict[tuple[str, str], list[str]](lambda: [""] * 6)
    with (
        tempfile.TemporaryDirectory() as directory,
        harness.run_postgres() if arguments.postgres else nullcontext() as cluster,
    ):
        benches = [
            (
                FeatureBenchmark(
                    arguments.data, Path(directory), lambda: f"sqlite:///{tempfile.mkdtemp(dir=directory)}/db"
                ),
                arguments.sqlite,
            )
        ]
        benches += (
            [(FeatureBenchmark(arguments.data, Path(directory), cluster.create_database), arguments.postgres)]
            if cluster
            else []
        )
        for index, (bench, groups) in enumerate(benches):
            for group in groups:
                GROUPS[group](bench)
            for key, row in bench.rows.items():
                cells[key][3 * index : 3 * index + 3] = row
    headings = [
        heading
        for name in ("SQLite", "Postgres")[: len(benches)]
        for heading in (f"{name}: HTTP", "Command", "Peak MB")
    ]
    print_table(["Feature", "Input", *headings], ([*key, *row[: len(headings)]] for key, row in cells.items()))


if __name__ == "__main__":
    main()
