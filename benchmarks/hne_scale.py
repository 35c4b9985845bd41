"""HNE on synthetic loans of the size of its paper's largest table: `python -m benchmarks.hne_scale`."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measurement import ServiceMeter, format_duration, print_table
from tests import harness

PERSON_COUNT, BOOK_COUNT = 6150, 131_199
_DEPARTMENT_COUNT = 30


def write_loans(file: Path) -> Path:
    """Write synthetic loans to `file`.

    Readers per book are Zipf-distributed and mostly from one department. Loans per person are skewed too.
    """
    rng = np.random.default_rng(0)
    books = np.repeat(np.arange(BOOK_COUNT), np.minimum(rng.zipf(2.1, BOOK_COUNT), 32))
    departments = (
        np.where(rng.random(len(books)) < 0.7, books, rng.integers(BOOK_COUNT, size=len(books))) % _DEPARTMENT_COUNT
    )
    people = (rng.random(len(books)) ** 1.5 * PERSON_COUNT / _DEPARTMENT_COUNT).astype(
        int
    ) * _DEPARTMENT_COUNT + departments
    file.write_text(
        "hyperedge,node\n" + "".join(f"b{book},p{person}\n" for book, person in zip(books, people, strict=True))
    )
    return file


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, harness.run_service() as service:
        meter = ServiceMeter(service)
        hypergraph_id = meter.upload_file(write_loans(Path(directory, "loans.csv")))
        cost = meter.measure_action(partial(meter.train_model, hypergraph_id, method="hne"))
        statistics = meter.get(f"/hypergraphs/{hypergraph_id}")["statistics"]
    counts = [f"{statistics[name]:,}" for name in ("nodes", "hyperedges", "links")]
    print_table(
        ["People", "Books", "Links", "Training and evaluation", "Peak MB"],
        [[*counts, format_duration(cost.seconds), f"{cost.megabytes:,.0f}"]],
    )


if __name__ == "__main__":
    main()
