import csv
import shutil

import cobra
import pytest

FAST_TRAINING_FLAGS = ["--epochs", 2, "--no-evaluate"]


@pytest.fixture
def run_fill(hyperfill, gapped_directory):
    return lambda *arguments, **options: hyperfill(
        "fill", *arguments, "--pool", gapped_directory / "pool.xml", *FAST_TRAINING_FLAGS, **options
    )


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_fill_reports_same_growth_as_cobra(run_fill, gapped_directory, core_model, tmp_path):
    (tmp_path / "media.tsv").write_text(
        "medium\tcompound\n" + "".join(f"mine\t{compound}\n" for compound in ("glc__D", "o2", "nh4", "pi", "h", "h2o"))
    )
    media = "--media", "media.tsv", "--medium", "mine", "--medium", "complete"
    result = run_fill(gapped_directory / "draft.xml", *media, "--top", 5, "--explain", "-o", "filled.json")
    assert [(row["id"], row["reason"]) for row in result.rows] == [("CS", "growth"), ("ME1", "rank")]
    assert "like " in result.rows[0]["evidence"]
    filled = cobra.io.load_json_model(tmp_path / "filled.json")
    assert filled.slim_optimize() == pytest.approx(core_model.slim_optimize())
    filled.medium = dict.fromkeys(core_model.medium.keys() - {"EX_co2_e"}, 10)
    assert f"mine 0 {filled.slim_optimize():.3g} grows" in " ".join(result.err.split())
    assert "FREE" in result.err.partition("Passed over")[2]
    assert "Commercial use" not in result.err


def test_fill_unmet_medium_exits_with_partial_result(run_fill, gapped_directory, core_model, tmp_path):
    for name, carbon_rows in ("sugar.csv", "glc__D_e,4\n"), ("salts.csv", ""):
        (tmp_path / name).write_text(f"compound,uptake\n{carbon_rows}o2_e,20\nnh4_e,9\npi_e,9\nh_e,9\nh2o_e,9\n")
    options = "--medium", "sugar.csv", "--medium", "salts.csv", "--apply-medium", "sugar.csv", "--quiet"
    result = run_fill(gapped_directory / "draft.xml", *options, "-o", "filled.xml", code=4)
    (error_line,) = result.err.splitlines()
    assert (result.out, "salts.csv" in error_line) == ("", True)
    filled = cobra.io.read_sbml_model(str(tmp_path / "filled.xml"))
    assert filled.medium["EX_glc__D_e"] == 4
    assert 0 < filled.slim_optimize() < core_model.slim_optimize() / 2


def test_fill_batch_continues_after_invalid_file(run_fill, gapped_directory, http, tmp_path):
    for directory in "a", "b":
        (tmp_path / directory).mkdir()
        shutil.copy(gapped_directory / "draft.xml", tmp_path / directory)
    (tmp_path / "a/broken.xml").write_text("<sbml><model>")
    initial_counts = http.count_resources()
    result = run_fill("a", "b/draft.xml", "--top", 0, "-o", "out", code=1)
    assert result.rows == read_csv_rows(tmp_path / "out/summary.csv")
    assert [(row["draft"], row["status"], row["output"]) for row in result.rows] == [
        ("a/broken.xml", "failed", ""),
        ("a/draft.xml", "filled", "out/a-draft.xml"),
        ("b/draft.xml", "filled", "out/b-draft.xml"),
    ]
    growth = cobra.io.read_sbml_model(str(tmp_path / "out/b-draft.xml")).slim_optimize()
    assert float(result.rows[2]["growth_after"]) == pytest.approx(growth, rel=1e-4)
    assert [row["id"] for row in read_csv_rows(tmp_path / "out/added.csv")] == ["CS", "CS"]
    assert http.count_resources()[0] - initial_counts[0] == 5  # the pool once, and each draft with its result


@pytest.mark.parametrize(
    ("output", "cause"), [(".", "would be overwritten"), ("filled.xml", "need an output directory")]
)
def test_fill_batch_never_overwrites_drafts(run_fill, tmp_path, output, cause):
    for name in "a.xml", "b.xml":
        (tmp_path / name).write_text("precious")
    assert cause in run_fill("a.xml", "b.xml", "-o", output, code=2).err


def test_accept_rejects_cycle_without_insist(hyperfill, gapped_model, http, tmp_path):
    initial_counts = http.count_resources()
    error_output = hyperfill("accept", gapped_model.id, "CS", "FREE", "-o", "filled.yml", code=1).err
    assert "H2Ot" in error_output
    assert "Leave out FREE, or add --insist" in error_output
    assert hyperfill("accept", gapped_model.id, "FREE", "--dry-run").json["safe"] is False
    assert (http.count_resources(), list(tmp_path.iterdir())) == (initial_counts, [])
    hyperfill("accept", gapped_model.id, "CS", "FREE", "-o", "filled.yml", "--insist")
    assert "FREE" in cobra.io.load_yaml_model(tmp_path / "filled.yml").reactions


def test_fill_can_be_listed_shown_and_deleted(hyperfill, gapped_model):
    fill = gapped_model.fill(top=0)
    assert hyperfill("list", "--fills").rows[0]["id"] == fill.id
    assert "CS" in gapped_model.service.fills()[0].model.reactions
    assert fill.summary in hyperfill("show", fill.id, "--format", "table").out
    hyperfill("delete", fill.id)
    hyperfill("show", fill.id, code=1)
