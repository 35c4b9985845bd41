"""Generate the tables and plots of the results page from the cached runs."""

import re
from pathlib import Path
from statistics import fmean, stdev

from matplotlib.figure import Figure

from benchmarks.comparisons.methods import get_methods
from benchmarks.comparisons.runs import (
    SWEEP_DATASET,
    SWEEPS,
    TABLES,
    ComparisonRun,
    list_cell_runs,
    list_sweep_point_runs,
)
from benchmarks.comparisons.trials import ComparisonTask, ComparisonTest

_METRIC_TITLES: dict[tuple[ComparisonTask, ComparisonTest], dict[str, str]] = {
    ("undirected", "paper"): {"auc": "AUC", "recall_at_k": "Recall@k"},
    ("directed", "paper"): {"auc": "AUC", "recall_at_k": "Recall@k"},
    ("undirected", "hard"): {"auc": "AUC"},
    ("directed", "hard"): {"auc": "AUC", "direction": "Direction"},
    ("pairs", "paper"): {"auc": "AUC", "precision": "Precision", "recall": "Recall", "f1": "F1"},
}
_AXIS_LABELS = {"hidden_size": "Hidden size", "heads": "Attention heads in the first layer"}


def write_report(results_directory: Path, page: Path) -> None:
    """Replace the text between `<!-- task test -->` and `<!-- end -->` in `page`, and save the page's plots.

    A table or plot is left as it is if none of its runs is in `results_directory`.
    """
    text = page.read_text()
    for task, test in TABLES:
        if any(results_directory.glob(f"* {task} {test} *.json")):
            pattern = f"(<!-- {task} {test} -->).*?(<!-- end -->)"
            table = format_results_table(results_directory, task, test)
            text = re.sub(pattern, rf"\1\n{table}\n\2", text, flags=re.DOTALL)
    page.write_text(text)
    (page.parent / "images").mkdir(exist_ok=True)
    for setting in SWEEPS:
        if any(results_directory.glob(f"*, {setting} *.json")):
            path = page.parent / "images" / f"sensitivity-{setting.replace('_', '-')}.png"
            plot_sweep(results_directory, setting).savefig(path, dpi=110)


def format_results_table(results_directory: Path, task: ComparisonTask, test: ComparisonTest) -> str:
    """Return a Markdown table with a row per method and a column per data set and metric.

    The last column is the training time on the first data set.
    """
    names = list(get_methods(task, test))

    def load_values(dataset_name: str, metric: str) -> list[list[float]]:
        return [
            _load_metric_values(list_cell_runs(task, test, dataset_name, name), metric, results_directory)
            for name in names
        ]

    columns = {"Method": names}
    for dataset_name in TABLES[task, test]:
        for metric, title in _METRIC_TITLES[task, test].items():
            columns[f"{dataset_name}: {title}"] = _format_column(
                load_values(dataset_name, metric), show_stdev=metric == "auc"
            )
    seconds = load_values(TABLES[task, test][0], "seconds")
    columns[f"{TABLES[task, test][0]}: CPU s"] = [
        f"{fmean(split_seconds):.1f}" if split_seconds else "–" for split_seconds in seconds
    ]
    rows = [list(columns), ["---", *["---:"] * (len(columns) - 1)], *zip(*columns.values(), strict=True)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def plot_sweep(results_directory: Path, setting: str) -> Figure:
    """Plot the mean and range of the AUC against the values of `setting`."""
    methods, values = SWEEPS[setting]
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for method, marker in zip(methods, "os^D", strict=False):
        runs = {value: list_sweep_point_runs(setting, method, value) for value in values}
        aucs = {
            value: metric_values
            for value in values
            if (metric_values := _load_metric_values(runs[value], "auc", results_directory))
        }
        (line,) = axes.plot(
            list(aucs), [fmean(split_aucs) for split_aucs in aucs.values()], marker=marker, label=method.upper()
        )
        lows, highs = ([bound(split_aucs) for split_aucs in aucs.values()] for bound in (min, max))
        axes.fill_between(list(aucs), lows, highs, color=line.get_color(), alpha=0.12, linewidth=0)
    axes.set_xlim(values[0] / 1.2, values[-1] * 1.2)
    axes.set_xscale("log", base=2)
    axes.set_xticks(values, [str(value) for value in values])
    axes.set(xlabel=_AXIS_LABELS[setting], ylabel="AUC (mean and range of the splits)")
    axes.set_title(f"{SWEEP_DATASET}, paper recipe, maxmin pooling")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def _load_metric_values(runs: list[ComparisonRun], metric: str, results_directory: Path) -> list[float]:
    """Return the value of `metric` in each run, or an empty list if any run is missing."""
    run_metrics = [run.load_metrics(results_directory) or {} for run in runs]
    return [metrics[metric] for metrics in run_metrics] if all(metric in metrics for metrics in run_metrics) else []


def _format_column(cells: list[list[float]], show_stdev: bool) -> list[str]:
    """Format each cell's mean, with the best in bold. If `show_stdev`, append the standard deviation over splits."""
    best = max((round(fmean(values), 3) for values in cells if values), default=None)

    def format_cell(values: list[float]) -> str:
        mean = round(fmean(values), 3)
        text = f"**{mean:.3f}**" if mean == best else f"{mean:.3f}"
        return f"{text} ± {stdev(values):.3f}" if show_stdev and len(values) > 1 else text

    return [format_cell(values) if values else "–" for values in cells]
