"""Upload times, each compared with a reference reader of the same file: `python -m benchmarks.uploads DATA`."""

import argparse
import csv
import gzip
import json
import logging
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cobra
import numpy as np

from benchmarks.measurement import ServiceMeter, find_data_file, format_duration, measure_median_seconds, print_table
from tests import harness

_COLUMNS = {"node_column": "PATRON_ID", "hyperedge_column": "ISBN"}


def write_loans(file: Path, row_count: int) -> Path:
    """Write `row_count` unordered loans to `file`, with skewed reader and book frequencies."""
    rng = np.random.default_rng(0)
    patrons, books = ((rng.random(row_count) ** 2 * row_count / divisor).astype(int).tolist() for divisor in (12, 5))
    loans = "".join(f"{patron},{book:010d}\n" for patron, book in zip(patrons, books, strict=True))
    file.write_text(f"PATRON_ID,ISBN\n{loans}")
    return file


def group_loans(file: Path) -> dict[str, list[str]]:
    readers = defaultdict(list)
    with file.open(newline="") as table:
        for patron, book in csv.reader(table):
            readers[book].append(patron)
    return readers


def load_json(file: Path) -> object:
    return json.loads(gzip.decompress(file.read_bytes()))


def measure_score_latencies(meter: ServiceMeter, model: str, is_done: Callable[[], bool]) -> list[str]:
    seconds: list[float] = []
    while not (is_done() and len(seconds) >= 20):
        seconds.append(
            measure_median_seconds(
                lambda: meter.post_query("/score", model, candidates=["atp_c + h2o_c -> adp_c + pi_c"])
            )
        )
        time.sleep(0.01)
    return [str(len(seconds)), *(format_duration(float(np.quantile(seconds, quantile))) for quantile in (0.5, 0.99, 1))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--pool", default="bigg_universe")
    arguments = parser.parse_args()
    logging.disable()  # cobra logs many warnings
    model, pool, tags = (find_data_file(arguments.data, name) for name in ("iJO1366", arguments.pool, "tags-math"))
    with tempfile.TemporaryDirectory() as directory, harness.run_service() as service:
        meter, loans = ServiceMeter(service), write_loans(Path(directory, "loans.csv"), arguments.rows)
        model_id = meter.train_model(meter.upload_file(model), method="ugcn", epochs=1, evaluate=False)
        cases: list[tuple[str, Path, dict[str, str], str, Callable[[Path], object], int, str]] = [
            (f"{arguments.rows:,} loans", loans, _COLUMNS, "`csv.reader` and a dict of lists", group_loans, 3, "3"),
            (tags.name, tags, {}, "`json.loads`", load_json, 3, "none"),
            (model.name, model, {}, "cobra", cobra.io.read_sbml_model, 3, "0.5"),
            (pool.name, pool, {}, "cobra", cobra.io.read_sbml_model, 1, "0.5"),
        ]
        rows = []
        for name, file, options, reference, read_file, repeats, target in cases:
            upload_seconds = measure_median_seconds(partial(meter.upload_file, file, **options), repeats)
            reference_seconds = measure_median_seconds(partial(read_file, file), repeats)
            rows.append(
                [
                    name,
                    format_duration(upload_seconds),
                    reference,
                    format_duration(reference_seconds),
                    f"{upload_seconds / reference_seconds:.2f}",
                    target,
                ]
            )
        print_table(["File", "Upload, stored", "Reference", "Its time", "Ratio", "Target"], rows)

        measure_score_latencies(meter, model_id, lambda: True)  # loads the model
        deadline = time.monotonic() + 3
        rows = [["nothing", *measure_score_latencies(meter, model_id, lambda: time.monotonic() > deadline)]]
        with ThreadPoolExecutor(1) as thread:
            for name, file, options, *_ in cases[0], cases[3]:
                upload = thread.submit(ServiceMeter(service).upload_file, file, **options)
                rows.append([name, *measure_score_latencies(meter, model_id, upload.done)])
                upload.result()
        print()
        print_table(["`/score` while uploading", "Requests", "Median", "p99", "Slowest"], rows)


if __name__ == "__main__":
    main()
