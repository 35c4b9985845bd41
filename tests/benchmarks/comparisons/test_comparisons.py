import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.baselines.similarity import LinkedPairFraction
from benchmarks.comparisons.report import write_report
from benchmarks.comparisons.runs import list_all_runs, list_cell_runs, list_sweep_point_runs
from benchmarks.comparisons.trials import ComparisonSplit, read_dataset
from tests.models.synthetic_data import make_synthetic_edges


@pytest.fixture
def data_directory(tmp_path):
    """A directory with a small synthetic replacement for one data set. It is also the results directory."""
    edges, reactions = make_synthetic_edges(600, directed=True), []
    for span in map(edges.get_entry_slice, range(len(edges))):
        nodes, tail = edges.nodes[span], edges.coefficients[span] < 0
        reactions.append({"tail": nodes[tail].tolist(), "head": nodes[~tail].tolist()})
    (tmp_path / "cora-coauthorship.json").write_text(json.dumps({"hyperedges": reactions}))
    return tmp_path


@pytest.mark.parametrize("test", ["paper", "hard"])
def test_split_is_shared_by_tasks_and_excludes_training_candidates(data_directory, test):
    data_splits = [
        ComparisonSplit(read_dataset(data_directory, "cora-coauthorship", task), task, test, 0, data_directory / "x")
        for task in ("directed", "undirected")
    ]
    directed, undirected = (data_split.training for data_split in data_splits)
    assert (directed.is_directed, undirected.is_directed) == (True, False)
    assert directed.edges.keys.tolist() == undirected.edges.keys.tolist()
    assert len(directed.observed) == round(len(data_splits[0].full_dataset.edges) / 5)
    assert data_splits[0].list_candidates().keys.tolist() == data_splits[1].list_candidates().keys.tolist()
    assert not np.isin(data_splits[0].list_candidates().keys, directed.edges.keys).any()


def test_write_report_shows_cell_only_when_all_splits_exist(data_directory):
    aucs = [
        run.compute_metrics(data_directory, data_directory)["auc"]
        for run in list_cell_runs("undirected", "hard", "cora-coauthorship", "CMM")
    ]
    list_cell_runs("undirected", "hard", "cora-coauthorship", "SHC")[0].compute_metrics(data_directory, data_directory)
    page = data_directory / "page.md"
    page.write_text(
        "Prose.\n<!-- undirected hard -->\nstale\n<!-- end -->\nMore.\n<!-- pairs paper -->kept<!-- end -->"
    )
    for run in list_sweep_point_runs("heads", "ugat", 2):
        run.get_result_path(data_directory).write_text('{"auc": 0.6}')
    write_report(data_directory, page)
    text = page.read_text()
    assert f"| CMM | – | – | – | **{np.mean(aucs):.3f}** ± {np.std(aucs, ddof=1):.3f} | – | – |" in text
    assert "| SHC | – | – | – | – | – | – |" in text
    assert ("Prose." in text, "More." in text, "kept" in text, "stale" in text) == (True, True, True, False)
    assert [path.name for path in (data_directory / "images").iterdir()] == ["sensitivity-heads.png"]


def test_compute_metrics_negates_baseline_with_auc_below_half(data_directory):
    class NegatedBaseline(LinkedPairFraction):
        def score_existence(self, candidates, task="fakes"):
            return -super().score_existence(candidates)

    run = list_cell_runs("undirected", "paper", "cora-coauthorship", "Share of pairs linked")[0]
    negated_run = replace(run, method=lambda data_split, progress: NegatedBaseline(data_split.training))
    assert (
        negated_run.compute_metrics(data_directory, data_directory)["auc"]
        == run.compute_metrics(data_directory, data_directory)["auc"]
        > 0.7
    )


def test_result_paths_are_unique(tmp_path):
    runs = list_all_runs()
    assert len({run.get_result_path(tmp_path) for run in runs}) == len(runs) > 200
