import json
import sys

import pytest

from hyperfill.cli.terminal import TableLayout, write_results
from hyperfill.client import predictions


def test_score_matches_api_for_all_argument_formats(hyperfill, http, draft_model):
    arguments = ["2pg <=> pep + h2o", "glc, atp", "hom; atp", "glc + atp → g6p + adp", "olive oil, atp"]
    candidates = [arguments[0], ["glc", "atp"], ["hom", "atp"], arguments[3], ["olive oil", "atp"]]
    expected = http.get_predictions("/score", draft_model, candidates=candidates)
    assert hyperfill("score", draft_model["hypergraph"], *arguments, "--format", "json").json["results"] == expected
    rows = hyperfill("score", draft_model["id"], *arguments).rows
    assert [row["score"] for row in rows] == [str(result["score"] or "") for result in expected]
    assert (rows[3]["known"], rows[4]["unknown_nodes"]) == ("true", "olive oil")


def test_score_file_preserves_order_across_batches_and_stores_nothing(
    hyperfill, http, draft_model, examples_directory, monkeypatch
):
    lines = (examples_directory / "pool.txt").read_text().splitlines()[1:]
    monkeypatch.setattr(predictions, "_RESULTS_PER_REQUEST", 10)
    initial_counts = http.count_resources()
    rows = hyperfill("score", draft_model["id"], "--file", examples_directory / "pool.txt").rows
    assert [row["id"] for row in rows] == [line.partition(":")[0] for line in lines]
    expected = [result["score"] for result in http.get_predictions("/score", draft_model, candidates=lines)]
    assert [float(row["score"]) for row in rows] == pytest.approx(expected)
    assert http.count_resources() == initial_counts


def test_suggest_output_pipes_into_direction(hyperfill, draft_model):
    suggested = hyperfill("suggest", draft_model["id"], "-n", 3, "--containing", "atp")
    oriented = hyperfill("direction", draft_model["id"], stdin=suggested.out).rows
    assert [row["id"] for row in oriented] == [row["id"] for row in suggested.rows]
    assert all("atp" in f"{row['tail']}; {row['head']}".split("; ") for row in oriented)
    assert len(oriented) == 3


def test_complete_ranks_each_set_and_reports_unknown_nodes(hyperfill, http, draft_model):
    result = hyperfill("complete", draft_model["id"], "-n", 2, stdin="\ufeffatp,adp,hom\r\nzz,yy\r\n")
    [expected] = http.get_predictions("/complete", draft_model, queries=[["atp", "adp", "hom"]], limit=2)
    assert [row["node"] for row in result.rows] == [completion["node"] for completion in expected]
    assert "zz; yy: no proposals. unknown nodes: zz, yy." in result.err


@pytest.mark.parametrize("command", [["score", "hom + atp -> phom + adp"], ["complete", "hom, atp"], ["suggest"]])
def test_explain_formats_evidence_as_text(hyperfill, draft_model, command):
    arguments = [command[0], draft_model["id"], *command[1:], "--explain"]
    assert "like " in hyperfill(*arguments).rows[0]["evidence"]
    assert "like " in hyperfill(*arguments, "--format", "table").out


def test_score_escapes_formulas_markup_and_control_characters(hyperfill, draft_model):
    arguments = ["score", draft_model["id"], "--separator", ";", "=1+1; [bold]x\x1b[2J"]
    assert hyperfill(*arguments).rows[0]["unknown_nodes"].startswith("'=1+1")
    table = hyperfill(*arguments, "--format", "table").out
    assert "[bold]x" in table
    assert "\x1b" not in table


@pytest.mark.parametrize("display_format", ["table", "csv", "json"])
def test_write_results_replaces_control_characters_on_terminal(display_format, capsys, monkeypatch):
    rows = [{"name": "a\x1b]0;title\x07\x9b2J\rb"}]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "dumb")  # disables the table's own colour codes
    write_results(display_format, rows, rows, TableLayout(["name"], {"Name": ["name"]}))
    output = capsys.readouterr().out
    assert "title" in output
    assert output.replace("\n", "").isprintable()
    assert display_format != "json" or json.loads(output) == rows


def test_score_waits_for_training(hyperfill, examples_directory, unique_name):
    assert (
        hyperfill("upload", examples_directory / "dishes.csv", "--name", unique_name, "--no-train").json["model"]
        is None
    )
    assert "hyperfill train" in hyperfill("score", unique_name, "egg, milk", code=1).err
    model = hyperfill("train", unique_name, "--epochs", 1, "--no-evaluate", "--no-wait").json
    assert model["status"] in ("queued", "running")
    assert hyperfill("score", unique_name, "egg, milk", "--format", "json").json["model"] == model["id"]


@pytest.mark.parametrize(
    ("filename", "content"),
    [("nodes.csv", "id,SMILES\nsolvent,CCCCO\n"), ("nodes.json", '[{"id": "solvent", "smiles": "CCCCO"}]')],
)
def test_score_reads_new_nodes_from_file(hyperfill, http, draft_model, tmp_path, filename, content):
    (tmp_path / filename).write_text(content)
    candidate, nodes = "solvent + NAD+ -> butanal + NADH + H+", [{"id": "solvent", "smiles": "CCCCO"}]
    [expected] = http.get_predictions("/score", draft_model, candidates=[candidate], nodes=nodes)
    [row] = hyperfill("score", draft_model["id"], candidate, "--nodes", filename).rows
    assert float(row["score"]) == expected["score"]
    assert row["resolved_equation"] == "solvent + nad -> btal + nadh"  # this hypergraph has no protons
    assert float(row["delta_g"]) == expected["delta_g"]["value"]
