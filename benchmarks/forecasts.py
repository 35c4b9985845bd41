"""Forecasts and partner recommendations against heuristic baselines: `python -m benchmarks.forecasts DATA`."""

import argparse
from pathlib import Path
from statistics import mean

import numpy as np

from benchmarks.datasets import read_hypergraph
from benchmarks.measurement import print_table
from models.learning.dataset import Dataset
from models.learning.evaluation_report import Evaluation, ForecastQuestion
from models.learning.settings import TrainingSettings
from models.training import run_validation

_TEMPORAL_DATASETS = "enron-mail", "primary-school", "ndc-substances"
_STATIC_DATASETS = "book-readers", "cora-coauthorship"
_CUT_OFF_QUANTILES = 0.6, 0.7, 0.8, 0.9  # quantiles of the hyperedge times
_TEST_FRACTION = 0.1  # fraction of the hyperedges in the period after each cut-off
_TASK_TITLES = {"again": "Meet again", "closing": "Triangle closes", "new_pair": "New pair"}
_SEEDS = 0, 1, 2


def evaluate_settings(data: Dataset, settings: TrainingSettings) -> Evaluation:
    evaluation = run_validation(data, settings, lambda fraction: None)[1].evaluation
    assert evaluation is not None
    return evaluation


def build_forecast_rows(name: str, data: Dataset) -> list[list[str]]:
    assert data.times is not None
    results: dict[str, list[ForecastQuestion]] = {task: [] for task in _TASK_TITLES}
    for quantile in _CUT_OFF_QUANTILES:
        start, end = np.quantile(data.times, [quantile, quantile + _TEST_FRACTION], method="lower")
        forecast = evaluate_settings(
            data, TrainingSettings(target="future", cut_off=start, horizon=end - start)
        ).forecast
        assert forecast is not None
        for task, task_results in results.items():
            task_results.append(forecast.questions[task])
    rows = []
    for task, task_results in results.items():
        calibration_ratios = [result.promised / result.happened for result in task_results]
        rows.append(
            [
                name,
                _TASK_TITLES[task],
                f"{mean(result.auc.value for result in task_results):.3f}",
                f"{mean(result.auc.baseline or 0 for result in task_results):.3f}",
                f"{mean(result.lift for result in task_results):.2f}",
                f"{mean(result.rule_lift for result in task_results):.2f}",
                f"{min(calibration_ratios):.1f} to {max(calibration_ratios):.1f}",
            ]
        )
    return rows


def build_partner_row(name: str, data: Dataset) -> list[str]:
    runs = [evaluate_settings(data, TrainingSettings(target="pairs", test_share=0.2, seed=seed)) for seed in _SEEDS]
    row = [name]
    for metrics in [run.partners.precision_at_10 for run in runs if run.partners], [run.auc for run in runs]:
        row.append(f"{mean(metric.value for metric in metrics):.3f}")
        row.append(f"{mean(metric.baseline or 0 for metric in metrics):.3f}")
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data_directory = parser.parse_args().data
    print_table(
        ["Data", "Question", "AUC", "Best rule", "Lift", "Best rule", "Expected / happened"],
        [
            row
            for name in _TEMPORAL_DATASETS
            for row in build_forecast_rows(name, Dataset.from_hypergraph(read_hypergraph(data_directory, name)))
        ],
    )
    print_table(
        ["Data", "Precision at 10", "Popularity", "AUC", "Best rule"],
        [
            build_partner_row(name, Dataset.from_hypergraph(read_hypergraph(data_directory, name)))
            for name in _STATIC_DATASETS
        ],
    )


if __name__ == "__main__":
    main()
