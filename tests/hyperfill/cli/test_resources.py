import gzip
import json
from typing import get_args

from app.formats import ExportFormat
from hyperfill.client.options import FileFormat


def test_cli_choices_match_service(hyperfill, http):
    assert set(get_args(FileFormat)) == set(get_args(ExportFormat))
    assert [row["name"] for row in hyperfill("methods").rows] == [
        method["name"] for method in http.request_json("GET", "/methods")["methods"]
    ]
    result = hyperfill("catalogue")
    assert "M9" in [row["name"] for row in result.rows]
    assert "Commercial use" in result.err


def test_upload_trains_model_that_can_be_listed_shown_and_deleted(hyperfill, examples_directory, unique_name):
    stored = hyperfill(
        "upload", examples_directory / "dishes.csv", "--name", unique_name, "--epochs", 1, "--seed", 7
    ).json
    model = stored["model"]
    assert (stored["hyperedge_count"], model["status"], model["settings"]["seed"]) == (56, "ready", 7)
    assert hyperfill("list").rows[0]["id"] == stored["id"]
    assert unique_name in hyperfill("list", "--format", "table").out
    assert [float(row["auc"]) for row in hyperfill("list", unique_name[:7]).rows] == [
        model["evaluation"]["auc"]["value"]
    ]
    assert model["evaluation"]["summary"] in hyperfill("show", model["id"], "--format", "table").out
    assert "56 hyperedges" in hyperfill("show", unique_name, "--format", "table").out
    hyperfill("delete", unique_name, model["id"])
    assert unique_name in hyperfill("show", unique_name, code=1).err


def test_duplicate_name_resolves_to_newest_except_for_delete(hyperfill, unique_name):
    old, new = (hyperfill("upload", "-", "--name", unique_name, stdin="a -> b") for _ in range(2))
    assert "too small" in old.err
    assert hyperfill("show", unique_name).json["id"] == new.json["id"]
    assert old.json["id"] in hyperfill("delete", unique_name, code=1).err
    hyperfill("delete", new.json["id"][:10], code=1)
    hyperfill("upload", "-", "--name", f"{unique_name}x", stdin="a -> b")
    assert "matches 3 resources" in hyperfill("show", unique_name[:-1], code=1).err


def test_upload_of_ambiguous_table_names_cli_flags(hyperfill, http, tmp_path):
    (tmp_path / "loans.csv").write_text("PATRON_ID,ISBN\n1,007\n2,007\n1,008\n3,008\n")
    initial_counts = http.count_resources()
    assert "--node-column" in hyperfill("upload", "loans.csv", code=1).err
    columns = "--node-column", "PATRON_ID", "--hyperedge-column", "ISBN"
    preview = hyperfill("upload", "loans.csv", *columns, "--dry-run").json
    assert (preview["node_count"], preview["hyperedge_count"], http.count_resources()) == (3, 2, initial_counts)


def test_export_infers_format_from_suffix(hyperfill, draft_model, tmp_path):
    assert len(hyperfill("export", draft_model["hypergraph"]).json["hyperedges"]) == 51
    hyperfill("export", draft_model["hypergraph"], "-o", "a.hif.json.gz")
    assert "incidences" in json.loads(gzip.decompress((tmp_path / "a.hif.json.gz").read_bytes()))
    hyperfill("export", draft_model["hypergraph"], "-o", "a.docx", code=2)
    assert [path.name for path in tmp_path.iterdir()] == ["a.hif.json.gz"]


def test_failed_export_keeps_existing_file(hyperfill, unique_name, tmp_path):
    hyperfill("upload", "-", "--name", unique_name, stdin='[["a", "b"]]')
    (tmp_path / "old.xml").write_text("precious")
    hyperfill("export", unique_name, "-o", "old.xml", code=1)
    assert (tmp_path / "old.xml").read_text() == "precious"


def test_export_uses_cobra_json_only_for_metabolic_models_and_warns_of_data_loss(
    hyperfill, gapped_model, unique_name, tmp_path
):
    hyperfill("export", gapped_model.id, "-o", "model.json")
    assert "reactions" in json.loads((tmp_path / "model.json").read_text())
    assert hyperfill("export", gapped_model.id, "-o", "model.hif").err
    hyperfill("upload", "-", "--name", unique_name, stdin='[{"tail": ["ann"], "head": ["bo", "cy"]}]')
    assert not hyperfill("export", unique_name, "-o", "emails.json").err
    assert "hyperedges" in json.loads((tmp_path / "emails.json").read_text())


def test_model_file_round_trips_and_can_be_renamed(hyperfill, draft_model, unique_name):
    hyperfill("download", draft_model["id"], "-o", "draft.hyperfill")
    copy = hyperfill("upload", "draft.hyperfill").json
    hyperfill("rename", copy["id"], unique_name)
    assert copy["id"] != draft_model["id"]
    assert hyperfill("suggest", unique_name).out == hyperfill("suggest", draft_model["id"]).out


def test_extend_trains_with_parent_settings(hyperfill, examples_directory, unique_name):
    hyperfill(
        "upload", examples_directory / "dishes.csv", "--name", unique_name, "--seed", 5, "--epochs", 1, "--no-evaluate"
    )
    child = hyperfill("extend", unique_name, "-", stdin='[["egg", "rice"]]').json
    assert (child["hyperedge_count"], child["model"]["status"], child["model"]["settings"]["seed"]) == (57, "ready", 5)


def test_upload_prompts_for_reading_on_terminal(hyperfill, examples_directory, monkeypatch):
    monkeypatch.setattr("hyperfill.cli.arguments._can_prompt", lambda: True)
    result = hyperfill("upload", examples_directory / "loans.csv", "--dry-run", stdin="9\n2\n")
    second_reading_flags = result.err.partition("\n2. ")[2].splitlines()[0].rpartition(": ")[2]
    assert (
        result.json
        == hyperfill("upload", examples_directory / "loans.csv", "--dry-run", *second_reading_flags.split()).json
    )
    hyperfill("upload", examples_directory / "loans.csv", "--dry-run", stdin="\n", code=1)


def test_pin_overrides_newest_model_and_split_is_its_own(hyperfill, client, examples_directory, unique_name, tmp_path):
    hypergraph = client.upload(examples_directory / "draft.txt", name=unique_name)
    older = hypergraph.train(epochs=1)
    newer = hypergraph.train(epochs=1, evaluate=False)

    def get_serving_model_id():
        return hyperfill("score", unique_name, "atp, adp", "--format", "json").json["model"]

    hyperfill("pin", older.id)
    assert get_serving_model_id() == older.id
    assert [row["pinned"] for row in hyperfill("list", unique_name).rows] == ["false", "true"]
    hyperfill("split", unique_name, "-o", "split.csv")
    assert (tmp_path / "split.csv").read_bytes() == older.export_split("csv")
    assert len(hyperfill("split", unique_name).rows) > 1
    hyperfill("unpin", unique_name)
    assert get_serving_model_id() == newer.id
