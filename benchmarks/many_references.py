"""Time and memory of training with many references: `python -m benchmarks.many_references DATA`.

Each reference is a curated model with a fifth of its reactions replaced by another model's. It is deserialised lazily
during training, as when a worker reads it from the database.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from random import Random

from benchmarks.curation import ReactionUniverse, read_organisms
from benchmarks.datasets import read_hypergraph
from benchmarks.measurement import format_duration, print_table
from models.core.hypergraph import Hypergraph
from models.learning.settings import TrainingSettings
from models.pools.references import Reference
from models.training import train_model
from models.warmup import warm_up

REPLACED_FRACTION = 0.2


class FileReferences:
    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths

    def __iter__(self) -> Iterator[Reference]:
        return (Reference(path.name, Hypergraph.from_bytes(path.read_bytes())) for path in self._paths)


def write_inputs(data_directory: Path, draft: str, reference_count: int, directory: Path) -> None:
    universe, rng = ReactionUniverse(read_hypergraph(data_directory, "bigg_universe")), Random(0)
    models = [organism["reactions"] for organism in read_organisms(data_directory)["references"].values()]
    (directory / "pool").write_bytes(universe.hypergraph.to_bytes())
    (directory / "draft").write_bytes(read_hypergraph(data_directory, draft).to_bytes())
    for index, model in enumerate(islice(cycle(models), reference_count)):
        directions_by_id = {id: direction for id, direction in model.items() if rng.random() > REPLACED_FRACTION}
        directions_by_id |= {
            id: direction for id, direction in rng.choice(models).items() if rng.random() < REPLACED_FRACTION
        }
        (directory / str(index)).write_bytes(universe.build_model(directions_by_id).to_bytes())


def measure_training(directory: Path, reference_count: int, with_pool: bool) -> list[object]:
    warm_up()
    draft = Hypergraph.from_bytes((directory / "draft").read_bytes())
    pool = Hypergraph.from_bytes((directory / "pool").read_bytes()) if with_pool else None
    references = FileReferences([directory / str(index) for index in range(reference_count)])
    start, cpu_start = time.perf_counter(), time.process_time()
    model_bytes = train_model(draft, TrainingSettings(), pool, references=references).to_bytes()
    seconds = format_duration(time.perf_counter() - start), format_duration(time.process_time() - cpu_start)
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return [
        f"{reference_count:,}",
        "BiGG" if with_pool else "their union",
        *seconds,
        f"{peak_megabytes:,.0f}",
        f"{len(model_bytes) / 2**20:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draft", default="iYO844")
    parser.add_argument("--counts", type=int, nargs="+", default=[0, 25, 1000])
    arguments = parser.parse_args()
    max_count = max(arguments.counts)
    # Use one process per run, so that peak memory is measured per run.
    workers = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory(prefix="hyperfill-") as directory_name, workers:
        directory = Path(directory_name)
        workers.submit(write_inputs, arguments.data, arguments.draft, max_count, directory).result()
        runs = [*((reference_count, True) for reference_count in arguments.counts), (max_count, False)]
        print_table(
            ["References", "Pool", "Training", "CPU time", "Peak MB", "Model MB"],
            (workers.submit(measure_training, directory, *run).result() for run in runs),
        )


if __name__ == "__main__":
    main()
