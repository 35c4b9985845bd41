"""Rerun both papers' experiments, and rewrite the tables and plots of docs/results.md.

Each finished run is cached in the results directory, so the command is resumable.
"""

import argparse
import os
import re
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from benchmarks.comparisons.report import write_report
from benchmarks.comparisons.runs import list_all_runs
from models.warmup import warm_up_every_method

RESULTS_PAGE = Path(__file__).parents[2] / "docs" / "results.md"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.comparisons", description=__doc__)
    parser.add_argument("data", type=Path, help="a directory with the data sets, at any depth")
    parser.add_argument("--results", type=Path, default=Path.home() / ".cache" / "hyperfill" / "comparisons")
    parser.add_argument("--only", default="", help="a pattern for runs named like 'iJO1366 0 undirected hard auto'")
    parser.add_argument("--redo", action="store_true", help="repeat runs that are already stored")
    args = parser.parse_args()

    args.results.mkdir(parents=True, exist_ok=True)
    selected_runs = [run for run in list_all_runs() if re.search(args.only, run.get_result_path(args.results).stem)]
    pending_runs = [run for run in selected_runs if args.redo or not run.load_metrics(args.results)]
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"
    with threadpool_limits(1):
        if pending_runs:
            warm_up_every_method()  # excludes JIT compilation from the timings
        for run_number, run in enumerate(pending_runs, 1):
            metrics = run.compute_metrics(args.data, args.results)
            outcome = "AUC {auc:.3f} in {seconds:.1f} s".format(**metrics)
            print(f"{run_number}/{len(pending_runs)} {run.get_result_path(args.results).stem}: {outcome}", flush=True)
    write_report(args.results, RESULTS_PAGE)


if __name__ == "__main__":
    main()
