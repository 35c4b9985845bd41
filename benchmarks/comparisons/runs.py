"""The runs of the comparisons, and their on-disk result cache."""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path

import torch

from benchmarks.comparisons.methods import (
    DIRECTION_INVARIANT_METHODS,
    UNSUPERVISED_METHODS,
    ComparisonMethod,
    get_methods,
    make_hyperfill_method,
)
from benchmarks.comparisons.trials import ComparisonSplit, ComparisonTask, ComparisonTest, read_dataset
from models.core.arrays import Floats
from models.core.hyperedges import Hyperedges
from models.gnn.recipe import Recipe
from models.learning.scorer import RankingTask, Scorer
from models.learning.settings import TrainingSettings

RunMetrics = dict[str, float]

SPLIT_COUNTS = {  # cheapest first
    "iJO1366": 3,
    "iAF1260b": 1,
    "cora-coauthorship": 2,
    "book-readers": 2,
    "uspto": 1,
    "reverb45k": 1,
    "dblp": 1,
}
TABLES: dict[tuple[ComparisonTask, ComparisonTest], tuple[str, ...]] = {
    ("undirected", "paper"): ("iJO1366", "cora-coauthorship"),
    ("directed", "paper"): ("iJO1366", "reverb45k"),
    ("undirected", "hard"): ("iJO1366", "iAF1260b", "uspto", "cora-coauthorship", "dblp"),
    ("directed", "hard"): ("iJO1366", "iAF1260b", "uspto", "reverb45k"),
    ("pairs", "paper"): ("book-readers",),
}
SWEEP_DATASET = "iJO1366"
SWEEPS = {
    "hidden_size": (("ugcn", "ugat"), (8, 32, 128, 512)),
    "heads": (("ugat",), (1, 2, 4, 8)),
}


class _NegatedScorer(Scorer):
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    def score_existence(self, candidates: Hyperedges, task: RankingTask = "fakes") -> Floats:
        return -self._scorer.score_existence(candidates.to_undirected())


@dataclass(frozen=True)
class ComparisonRun:
    task: ComparisonTask
    test: ComparisonTest
    dataset_name: str
    name: str
    split_index: int
    method: ComparisonMethod = field(compare=False)

    def get_result_path(self, results_directory: Path) -> Path:
        return results_directory / f"{self.dataset_name} {self.split_index} {self.task} {self.test} {self.name}.json"

    def load_metrics(self, results_directory: Path) -> RunMetrics | None:
        path = self.get_result_path(results_directory)
        return json.loads(path.read_text()) if path.exists() else None

    def compute_metrics(self, data_directory: Path, results_directory: Path) -> RunMetrics:
        """Train and evaluate the method. Cache the metrics in `results_directory` and return them."""
        full_dataset = read_dataset(data_directory, self.dataset_name, self.task)
        data_split = ComparisonSplit(
            full_dataset,
            self.task,
            self.test,
            self.split_index,
            results_directory / f"{self.dataset_name} {self.split_index}",
        )
        torch.manual_seed(self.split_index)
        start = time.process_time()
        scorer = self.method(data_split, lambda fraction: None)
        metrics = {"seconds": time.process_time() - start + data_split.cached_cpu_seconds}
        report = data_split.evaluate_scorer(scorer)
        if report.direction:
            metrics["direction"] = report.direction.accuracy.value
        if self.name in UNSUPERVISED_METHODS and report.auc.value < 0.5:
            report = data_split.evaluate_scorer(_NegatedScorer(scorer))
        metrics |= {"auc": report.auc.value, "recall_at_k": report.recall_at_k.value}
        metrics |= report.classification.model_dump()
        self.get_result_path(results_directory).write_text(json.dumps(metrics))
        return metrics


def list_cell_runs(task: ComparisonTask, test: ComparisonTest, dataset_name: str, name: str) -> list[ComparisonRun]:
    """Return the runs that one table cell averages. A direction-invariant method reuses its undirected runs."""
    task = "undirected" if name in DIRECTION_INVARIANT_METHODS else task
    return [
        ComparisonRun(task, test, dataset_name, name, split_index, get_methods(task, test)[name])
        for split_index in range(SPLIT_COUNTS[dataset_name])
    ]


def list_sweep_point_runs(setting: str, network: str, value: int) -> list[ComparisonRun]:
    """Return the runs that one point of a sweep plot averages."""
    settings = TrainingSettings.model_validate({"method": network, "recipe": "paper"})
    task: ComparisonTask = "directed" if settings.needs_direction else "undirected"
    name = f"{network.upper()}-maxmin"
    if value == getattr(Recipe.from_settings(settings), setting):
        return list_cell_runs(task, "paper", SWEEP_DATASET, name)
    method = make_hyperfill_method(method=network, recipe="paper", **{setting: value})
    splits = range(SPLIT_COUNTS[SWEEP_DATASET])
    return [
        ComparisonRun(task, "paper", SWEEP_DATASET, f"{name}, {setting} {value}", split_index, method)
        for split_index in splits
    ]


def list_all_runs() -> list[ComparisonRun]:
    """Return all runs: the first split of every cell before any other split, and the cheapest data sets first."""
    cells = [
        list_cell_runs(task, test, dataset_name, name)
        for task, test in TABLES
        for dataset_name in TABLES[task, test]
        for name in get_methods(task, test)
    ]
    points = [
        list_sweep_point_runs(setting, network, value)
        for setting, (networks, values) in SWEEPS.items()
        for network in networks
        for value in values
    ]
    runs = dict.fromkeys(run for group in cells + points for run in group)
    return sorted(
        runs, key=lambda run: (run.split_index > 0, list(SPLIT_COUNTS).index(run.dataset_name), run.split_index)
    )
