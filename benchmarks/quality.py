"""Quality of the default model on each task, on held-out hyperedges: `python -m benchmarks.quality DATA`."""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.datasets import read_hypergraph
from benchmarks.measurement import print_table
from models.core.hypergraph import Hypergraph
from models.learning.dataset import Dataset
from models.learning.evaluation_report import Evaluation
from models.learning.holdout import hold_out_edges
from models.learning.settings import TrainingSettings
from models.predictor import load_predictor
from models.training import run_validation, train_model

_SCORING_DATASETS = (
    "iJO1366",
    "iMM904",
    "Recon3D",
    "uspto",
    "cora-coauthorship",
    "cora-cocitation",
    "email-enron",
    "dblp",
)
_SEARCH_DATASETS = "iJO1366", "cora-cocitation", "email-enron"
_MAX_QUERIES = 300


def evaluate_seeds(data: Dataset, seeds: Iterable[int]) -> list[Evaluation]:
    """Return the evaluation that a model of `data` reports for each seed."""
    validation_runs = (run_validation(data, TrainingSettings(seed=seed), lambda fraction: None) for seed in seeds)
    return [assessment.evaluation for _, assessment in validation_runs if assessment.evaluation]


def format_column_means(rows: Iterable[Iterable[float | None]], digits: int = 3) -> list[str]:
    columns = np.array([list(row) for row in rows], float).mean(axis=0)
    return ["–" if np.isnan(value) else f"{value:.{digits}f}" for value in columns]


def get_scoring_metrics(evaluation: Evaluation) -> list[float | None]:
    direction = evaluation.direction
    sides_accuracy = direction.sides_accuracy.value if direction and direction.sides_accuracy else None
    direction_metrics = (
        [direction.accuracy.value, direction.accuracy.baseline, sides_accuracy] if direction else [None] * 3
    )
    return [evaluation.auc.value, evaluation.auc.baseline, evaluation.calibration.error, *direction_metrics]


def measure_search_metrics(hypergraph: Hypergraph, seed: int) -> list[float]:
    """Measure search quality on the held-out hyperedges whose nodes all occur in training.

    Return the hit rates of `/complete` at 10 and at 1, the mean score of its top result, and the recall of `/suggest`
    without a pool when the limit equals the number of held-out hyperedges.
    """
    data, rng = Dataset.from_hypergraph(hypergraph), np.random.default_rng(seed)
    training_data, rows = hold_out_edges(data, rng)
    held_out = data.edges.select_rows(rows).to_undirected()
    held_out = held_out.select_rows(held_out.count_entries(training_data.degrees[held_out.nodes] == 0) == 0)
    node_sets = [
        [data.nodes.ids[node] for node in rng.permutation(held_out.nodes[held_out.get_entry_slice(index)])]
        for index in range(len(held_out))
    ]
    training_hypergraph = Hypergraph(
        hypergraph.nodes, training_data.observed, np.zeros(len(training_data.observed), bool), times=training_data.times
    )
    predictor = load_predictor(train_model(training_hypergraph, TrainingSettings(seed=seed)), training_hypergraph)
    query_sets = [nodes for nodes in node_sets if len(nodes) > 2][:_MAX_QUERIES]
    rankings = predictor.complete_queries([nodes[1:] for nodes in query_sets])
    hits = [
        [result["node"] == nodes[0] for result in ranking] for nodes, ranking in zip(query_sets, rankings, strict=True)
    ]
    generated = {frozenset(result["nodes"]) for result in predictor.suggest_edges(len(node_sets))[0]}
    columns = (
        [any(row) for row in hits],
        [row[0] for row in hits],
        [ranking[0]["score"] for ranking in rankings],
        [frozenset(nodes) in generated for nodes in node_sets],
    )
    return [float(np.mean(column)) for column in columns]


def parse_arguments(description: str | None) -> tuple[Path, range]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3, help="how many to average over")
    parsed = parser.parse_args()
    return parsed.data, range(parsed.seeds)


def main() -> None:
    data_directory, seeds = parse_arguments(__doc__)
    hypergraphs = {name: read_hypergraph(data_directory, name) for name in {*_SCORING_DATASETS, *_SEARCH_DATASETS}}
    print_table(
        ["Data", "AUC", "Best rule", "Calibration error", "Direction", "By counting", "Sides of a bare set"],
        (
            [
                name,
                *format_column_means(
                    map(get_scoring_metrics, evaluate_seeds(Dataset.from_hypergraph(hypergraphs[name]), seeds))
                ),
            ]
            for name in _SCORING_DATASETS
        ),
    )
    print()
    print_table(
        ["Data", "`/complete`: in the first ten", "First", "Mean score of the first", "`/suggest` without a pool"],
        (
            [name, *format_column_means(measure_search_metrics(hypergraphs[name], seed) for seed in seeds)]
            for name in _SEARCH_DATASETS
        ),
    )


if __name__ == "__main__":
    main()
