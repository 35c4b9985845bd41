"""Time a job queue with one and with two single-threaded workers: `python -m benchmarks.workers DATA`."""

import argparse
from pathlib import Path

from benchmarks.measurement import ServiceMeter, find_data_file, format_duration, measure_median_seconds, print_table
from tests import harness

_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(["HYPERFILL_WORKER_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


def time_job_queue(file: Path, job_count: int, worker_count: int, database_url: str | None) -> float:
    with harness.run_service(
        _SINGLE_THREAD_ENVIRONMENT | {"HYPERFILL_WORKERS": str(worker_count)}, database_url
    ) as service:
        meter = ServiceMeter(service)
        harness.wait_until(lambda: meter.get("/ready")["workers"] == worker_count, harness.START_TIMEOUT_SECONDS)
        path = f"/hypergraphs/{meter.upload_file(file)}/models"
        return measure_median_seconds(
            lambda: [
                meter.wait_for_model(job)
                for job in [meter.post(path, json={"seed": seed}) for seed in range(job_count)]
            ]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--hypergraph", default="iAF692")
    parser.add_argument("--jobs", type=int, default=6)
    arguments = parser.parse_args()
    file, rows = find_data_file(arguments.data, arguments.hypergraph), []
    with harness.run_postgres() as cluster:
        for name, create_database in ("SQLite", lambda: None), ("Postgres", cluster.create_database):
            one_worker_seconds, two_worker_seconds = (
                time_job_queue(file, arguments.jobs, worker_count, create_database()) for worker_count in (1, 2)
            )
            rows.append(
                [
                    name,
                    format_duration(one_worker_seconds),
                    format_duration(two_worker_seconds),
                    f"{one_worker_seconds / two_worker_seconds:.2f} times",
                ]
            )
    print_table([f"{arguments.jobs} jobs of auto on {arguments.hypergraph}", "One worker", "Two", "Speed-up"], rows)


if __name__ == "__main__":
    main()
