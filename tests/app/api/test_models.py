"""Tests for pools, references, inherited settings, renaming and model files."""

import csv
import hashlib
import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from app.api import model_file
from app.api.openapi import GLYCOLYSIS
from app.api.training_plan import resolve_training_inputs
from models.core.arrays import pack_arrays, unpack_arrays
from models.learning.methods import METHODS
from tests.client import FAST_SETTINGS, NOVEL_REACTIONS, POOL

FAST_AUTO_SETTINGS = {"epochs": 1, "hidden_size": 4, "evaluate": False}
SCORE_BODY = {"candidates": ["g6p <=> f6p", ["glc", "co2", "nad"]]}


def test_list_methods_matches_registry(api):
    body = api.request_json("GET", "/methods")
    assert [method["name"] for method in body["methods"]] == list(METHODS)
    assert {target for method in body["methods"] for target in method["targets"]} == {
        target["name"] for target in body["targets"]
    }


@pytest.mark.parametrize(
    ("pool", "requested", "references"),
    [("bigg", None, ["bigg"]), ("bigg", [], []), ("bigg", ["a", "a"], ["a"]), ("mine", None, []), (None, None, [])],
)
def test_references_default_to_catalogue_only_with_catalogue_pool(pool, requested, references):
    assert resolve_training_inputs(pool, requested).references == references


def test_references_serve_as_pool_after_deletion(api):
    references = [
        api.upload_hypergraph({"hyperedges": GLYCOLYSIS["hyperedges"] + NOVEL_REACTIONS[i : i + 5]})["id"]
        for i in (0, 3)
    ]
    model = api.wait_for_status(
        api.start_training(api.upload_hypergraph()["id"], **FAST_AUTO_SETTINGS, references=references), "ready"
    )
    assert (model["references"], model["reference_report"]["count"]) == (references, 2)
    api.request_json("DELETE", f"/hypergraphs/{references[0]}", 204)
    assert {item["id"] for item in api.get_predictions("/suggest", model)} == {
        item["id"] for item in NOVEL_REACTIONS[:8]
    }


@pytest.mark.storage
def test_upload_passes_pool_and_references_to_model_atomically(api):
    pool, first, second = (api.upload_hypergraph(POOL)["id"] for _ in range(3))
    files = {"file": ("core.json", json.dumps(GLYCOLYSIS))}
    created = api.request_json(
        "POST", "/hypergraphs", 201, files=files, data={"pool": pool, "references": [first, second]}
    )
    assert (created["model"]["pool"], created["model"]["references"]) == (pool, [first, second])
    assert created["model"]["pool_report"]["candidates"]
    api.request_json("DELETE", f"/hypergraphs/{created['id']}", 204)
    counts_before = api.count_resources()
    assert "references[1]" in api.request_error("POST", f"/hypergraphs?references={first},nope", 422, files=files)
    assert "`train` is false" in api.request_error("POST", f"/hypergraphs?pool={pool}&train=false", 422, files=files)
    assert api.count_resources() == counts_before


@pytest.mark.storage
def test_child_from_file_inherits_settings_and_deleted_pool(api):
    parent, pool = api.upload_hypergraph()["id"], api.upload_hypergraph(POOL)["id"]
    model = api.wait_for_status(api.start_training(parent, **FAST_SETTINGS, seed=5, pool=pool), "ready")
    api.request_json("DELETE", f"/hypergraphs/{pool}", 204)
    files = {"file": ("more.txt", "pyr + nadh -> lac + nad\n")}
    assert (
        api.request_json("POST", f"/hypergraphs/{parent}/children?dry_run=true", files=files)["hyperedge_count"] == 42
    )
    child = api.request_json("POST", f"/hypergraphs/{parent}/children?train=true", 201, files=files)
    child_model = api.wait_for_status(child["model"], "ready")
    assert (child["hyperedge_count"], child_model["settings"], child_model["pool"]) == (42, model["settings"], pool)
    assert {item["id"] for item in api.get_predictions("/suggest", child_model, limit=200)} == {
        item["id"] for item in api.get_predictions("/suggest", model, limit=200)
    }


def test_evaluation_uses_custom_positives_and_negatives(api):
    test_inputs = {
        "test": api.upload_hypergraph({"hyperedges": GLYCOLYSIS["hyperedges"][:6]})["id"],
        "test_fakes": api.upload_hypergraph({"hyperedges": NOVEL_REACTIONS[:7]})["id"],
    }
    model = api.wait_for_status(
        api.start_training(api.upload_hypergraph()["id"], **FAST_SETTINGS | {"evaluate": True}, **test_inputs), "ready"
    )
    assert test_inputs.items() < model.items()
    assert model["evaluation"]["held_out"] == 6


@pytest.mark.storage
def test_rename_updates_hypergraphs_and_models(api):
    model = api.start_training(api.upload_hypergraph()["id"], **FAST_SETTINGS, name="first")
    assert model["name"] == "first"
    for path in (f"/models/{model['id']}", f"/hypergraphs/{model['hypergraph']}"):
        assert (
            api.request_json("PATCH", path, json={"name": "second"})["name"]
            == api.request_json("GET", path)["name"]
            == "second"
        )
        assert api.request_error("PATCH", path, 422, json={"name": "x" * 201}).startswith("name")
    api.request_error("PATCH", "/models/nope", 404, json={"name": "second"})


@pytest.fixture(scope="module")
def model_bytes(api, trained_model):
    return api.get(f"/models/{trained_model['id']}/file").content


@pytest.mark.storage
def test_model_file_round_trip_preserves_predictions(api, trained_model, model_bytes):
    copy = api.request_json("POST", "/models?name=copy", 201, files={"file": ("core.hyperfill", model_bytes)})
    assert (copy["name"], copy["status"], copy["evaluation"]) == ("copy", "ready", trained_model["evaluation"])
    assert copy["hypergraph"] != trained_model["hypergraph"]
    assert api.get_predictions("/score", copy, **SCORE_BODY) == api.get_predictions(
        "/score", trained_model, **SCORE_BODY
    )
    original, copied = (
        api.request_json("GET", f"/hypergraphs/{item['hypergraph']}/export") for item in (trained_model, copy)
    )
    assert copied == original


def test_child_of_imported_model_keeps_its_pool(api):
    pool = api.upload_hypergraph(POOL)["id"]
    model = api.wait_for_status(api.start_training(api.upload_hypergraph()["id"], **FAST_SETTINGS, pool=pool), "ready")
    descendant = api.request_json("POST", "/models", 201, content=api.get(f"/models/{model['id']}/file").content)
    for equation in ("pyr + nadh -> lac + nad", "lac + q8 -> pyr + q8h2"):
        path = f"/hypergraphs/{descendant['hypergraph']}/children?train=true"
        descendant = api.wait_for_status(
            api.request_json("POST", path, 201, json={"hyperedges": [equation]})["model"], "ready"
        )
        assert descendant["pool_report"]["candidates"] == model["pool_report"]["candidates"]


def test_split_download_reproduces_evaluation(api, trained_model):
    path, evaluation = f"/models/{trained_model['id']}/split", trained_model["evaluation"]
    records = api.request_json("GET", path)["records"]
    primary = [record for record in records if record["primary"]]
    labels, logits = ([record[name] for record in primary] for name in ("label", "logit"))
    assert (sum(labels), roc_auc_score(labels, logits)) == (
        evaluation["held_out"],
        pytest.approx(evaluation["auc"]["value"], abs=0.01),
    )
    rows = list(csv.DictReader(api.get(path, params={"format": "csv"}).text.splitlines()))
    assert [(row["part"], set(row["nodes"].split("; "))) for row in rows] == [
        (record["part"], {*record["tail"], *record["head"]}) for record in records
    ]
    assert {row["part"] for row in rows} == {"train", "test"}


def test_network_record_has_losses_but_no_split_without_evaluation(api):
    model = api.wait_for_status(api.start_training(api.upload_hypergraph()["id"], **FAST_SETTINGS), "ready")
    assert len(model["loss_history"]["training"]) == FAST_SETTINGS["epochs"]
    assert api.get(f"/models/{model['id']}/split").json()["code"] == "no_split"


def test_model_settings_are_resolved(trained_model):
    assert trained_model["requested_settings"]["hidden_size"] is None
    assert trained_model["settings"]["hidden_size"] > 0


def tamper_with_arrays(file, part, transform):
    """Apply `transform` to each array of `part` and recompute the checksum, so that only content
    validation can fail.
    """
    parts, document = unpack_arrays(file[model_file._HEADER_BYTES :])
    arrays, metadata = unpack_arrays(parts[part].tobytes())
    parts[part] = np.frombuffer(
        pack_arrays({name: transform(name, array) for name, array in arrays.items()}, metadata), np.uint8
    )
    body = pack_arrays(parts, document)
    return model_file._SIGNATURE + hashlib.sha256(body).digest() + body


CORRUPTIONS = {
    "another kind of file": lambda file: b"a b c\n",
    "truncated": lambda file: file[:-100],
    "one changed bit": lambda file: file[:5000] + bytes([file[5000] ^ 1]) + file[5001:],
    "nodes out of range": lambda file: tamper_with_arrays(
        file, "hypergraph", lambda n, a: a + 10**6 if n == "edges.nodes" else a
    ),
    "narrow weights": lambda file: tamper_with_arrays(
        file, "model", lambda n, a: a[:1] if a.dtype.kind == "f" and a.ndim else a
    ),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_upload_model_rejects_corrupt_file(api, model_bytes, corruption):
    counts_before = api.count_resources()
    api.request_error("POST", "/models", 422, content=CORRUPTIONS[corruption](model_bytes))
    assert api.count_resources() == counts_before


def test_model_node_search_includes_pool_nodes(api):
    pool = api.upload_hypergraph({"hyperedges": [*GLYCOLYSIS["hyperedges"], "pyr -> Pime", "pyr + nad -> pime"]})
    model = api.wait_for_status(
        api.start_training(api.upload_hypergraph()["id"], **FAST_SETTINGS, pool=pool["id"]), "ready"
    )
    nodes = api.request_json("GET", f"/models/{model['id']}/nodes?q=pime")["items"]
    assert [(node["id"], node["degree"]) for node in nodes] == [("pime", 0), ("Pime", 0)]
