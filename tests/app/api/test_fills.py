"""API tests for fills and suggestion review. The gap-filling algorithm is tested in tests/models."""

import csv
import io

import cobra
import pytest

from app import catalogue
from tests.client import FAST_SETTINGS

CHAIN_LENGTH = 12
needs_catalogue = pytest.mark.skipif(not catalogue.is_installed(), reason="The bigg extra is not installed.")


def make_reaction(id, metabolites, lower_bound=0, **fields):
    return {"id": id, "metabolites": metabolites, "lower_bound": lower_bound, "upper_bound": 1000, **fields}


def make_flux_model(*reactions):
    ids = sorted({node for reaction in reactions for node in reaction["metabolites"]})
    return {"metabolites": [{"id": id, "compartment": id[-1]} for id in ids], "reactions": reactions}


CHAIN = [make_reaction(f"R{i}", {f"m{i}_c": -1, f"m{i + 1}_c": 1}) for i in range(CHAIN_LENGTH)]
DRAFT = make_flux_model(
    make_reaction("EX_glc__D_e", {"glc__D_e": -1}, -10),
    make_reaction("IN", {"glc__D_e": -1, "m0_c": 1}),
    *CHAIN[:5],
    *CHAIN[6:],
    make_reaction("BIOMASS", {f"m{CHAIN_LENGTH}_c": -10}, objective_coefficient=1),
)
POOL = make_flux_model(
    *CHAIN, make_reaction("DOUBLES", {"m3_c": -1, "m1_c": 2}), make_reaction("SIDE", {"m2_c": -1, "x_c": 1})
)


@pytest.fixture(scope="module")
def model(api):
    draft = api.upload_hypergraph(DRAFT | {"id": "chain"})
    return api.wait_for_status(
        api.start_training(draft["id"], epochs=1, evaluate=False, pool=api.upload_hypergraph(POOL)["id"]), "ready"
    )


def run_fill(api, model, **body):
    result = api.request_json("POST", "/fills?wait=240", 202, json={"model": model["id"], "top": 0, **body})
    assert result["status"] == "ready", result["error"]
    return result


def simulate_growth(response):
    return cobra.io.read_sbml_model(io.StringIO(response.text)).slim_optimize()


def test_fill_stores_child_that_grows(api, model):
    result = run_fill(api, model, name="grown", conditions=[{"name": "sugar", "medium": {"glc__D_e": 5}}])
    assert [item["id"] for item in result["added"]] == ["R5"]
    assert [(item["before"], item["after"], item["met"]) for item in result["conditions"]] == [(0, 0.5, True)]
    child = api.request_json("GET", f"/hypergraphs/{result['hypergraph']}")
    assert (child["parent"], child["name"]) == (model["hypergraph"], "grown")
    assert simulate_growth(api.get(f"/hypergraphs/{child['id']}/export?format=sbml")) == pytest.approx(1)
    (row,) = csv.DictReader(api.get(f"/fills/{result['id']}?format=csv").text.splitlines())
    assert (row["id"], row["needed_for"]) == ("R5", "sugar")

    assert api.request_json("GET", f"/fills?model={model['id']}&settings=true")["items"][0].items() < result.items()
    assert api.request_json("GET", f"/fills?model={model['id']}")["items"][0]["settings"] is None
    assert simulate_growth(api.get(f"/fills/{result['id']}/export?condition=sugar")) == pytest.approx(0.5)
    assert api.get(f"/fills/{result['id']}/export?condition=salt").json()["code"] == "unknown_condition"
    assert "already ready" in api.request_error("POST", f"/fills/{result['id']}/cancel", 409)
    api.request_json("DELETE", f"/fills/{result['id']}", 204)
    api.request_error("GET", f"/fills/{result['id']}", 404)
    api.request_json("GET", f"/hypergraphs/{child['id']}")


def test_fill_by_hypergraph_trains_in_one_job(api, model):
    draft_id = api.upload_hypergraph(DRAFT)["id"]
    body = {"hypergraph": draft_id, "pool": model["pool"], "seed": 3, "training": {"epochs": 1, "evaluate": False}}
    queued, retried = (
        api.request_json("POST", "/fills", 202, json=body, headers={"Idempotency-Key": draft_id}) for _ in range(2)
    )
    assert queued["id"] == retried["id"]
    result = api.request_json("GET", f"/fills/{queued['id']}?wait=240")
    assert [item["id"] for item in result["added"]] == ["R5"]
    (trained,) = api.request_json("GET", f"/models?hypergraph={draft_id}")["items"]
    assert (trained["id"], trained["status"], trained["settings"]["seed"]) == (result["model"], "ready", 3)
    assert run_fill(api, trained)["added"] == result["added"]
    api.request_json("DELETE", f"/hypergraphs/{draft_id}", 204)
    api.request_error("GET", f"/fills/{queued['id']}", 404)


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"model": "m"}, "invalid_request"),
        ({"hypergraph": None}, "invalid_request"),
        ({"hypergraph": None, "model": "m"}, "invalid_request"),
        ({"seed": 1, "training": {"seed": 2}}, "invalid_request"),
        ({"training": {"target": "pairs"}}, "invalid_input"),
        ({"pool": "absent"}, "unknown_hypergraph"),
        ({"objective": "NOPE"}, "unknown_objective"),
    ],
)
def test_fill_by_hypergraph_rejects_invalid_request(api, model, fields, code):
    response = api.post("/fills", json={"hypergraph": model["hypergraph"], "pool": model["pool"]} | fields)
    assert (response.status_code, response.json()["code"]) == (422, code)


def test_cancelled_fill_stores_no_child_and_timed_out_fill_is_partial(api, model):
    blocking_job = api.start_training(model["hypergraph"], **FAST_SETTINGS | {"epochs": 100_000})
    counts_before = api.count_resources()
    cancelled, timed_out = (
        api.request_json("POST", "/fills", 202, json={"model": model["id"], "time_limit": 1e-9}) for _ in "ab"
    )
    assert (cancelled["status"], cancelled["added"], cancelled["hypergraph"]) == ("queued", None, None)
    assert api.request_json("POST", f"/fills/{cancelled['id']}/cancel")["status"] == "cancelled"
    api.request_json("POST", f"/models/{blocking_job['id']}/cancel")
    partial = api.request_json("GET", f"/fills/{timed_out['id']}?wait=240")
    assert (partial["status"], partial["timed_out"], partial["conditions"][0]["met"]) == ("ready", True, False)
    api.request_json("DELETE", f"/hypergraphs/{partial['hypergraph']}", 204)
    assert api.request_json("GET", f"/fills/{cancelled['id']}")["started_at"] is None
    assert api.count_resources() == counts_before


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"objective": "NOPE"}, "NOPE"),
        ({"conditions": [{"medium": {"unobtainium_e": 1}}]}, "unobtainium"),
        ({"conditions": [{}, {"medium": "broth"}]}, "conditions[1].medium"),
        ({"conditions": [{"medium": {"glc__D_e": -1}}]}, "glc__D_e"),
        ({"top": -1}, "top"),
    ],
)
def test_fill_rejects_invalid_settings_before_queueing(api, model, body, cause):
    total_before = api.request_json("GET", "/fills")["total"]
    assert cause in api.request_error("POST", "/fills", 422, json={"model": model["id"], **body})
    assert api.request_json("GET", "/fills")["total"] == total_before


def test_fill_rejects_model_without_pool(api, trained_model):
    assert "no pool" in api.request_error("POST", "/fills", 422, json={"model": trained_model["id"]})


def test_unsafe_suggestion_is_rejected_unless_insist_is_set(api, model):
    body, counts_before = {"model": model["id"], "suggestions": ["R5", "DOUBLES"]}, api.count_resources()
    verdict = api.request_json("POST", "/review", json=body)
    assert (verdict["safe"], [item["id"] for item in verdict["refused"]]) == (False, ["DOUBLES"])
    assert verdict["refused"][0]["cycle"]["steps"]
    for route in ("children", "export"):
        response = api.post(f"/hypergraphs/{model['hypergraph']}/{route}", json=body)
        assert (response.status_code, response.json()["verdict"]) == (422, verdict)
    assert api.count_resources() == counts_before
    child = api.request_json("POST", f"/hypergraphs/{model['hypergraph']}/children", 201, json=body | {"insist": True})
    assert (child["hyperedge_count"], child["verdict"]["safe"]) == (len(DRAFT["reactions"]) + 2, False)


def test_export_with_suggestions_stores_nothing(api, model):
    counts_before = api.count_resources()
    body = {"model": model["id"], "suggestions": ["R5"]}
    assert simulate_growth(
        api.post(f"/hypergraphs/{model['hypergraph']}/export?format=sbml", json=body)
    ) == pytest.approx(1)
    assert api.count_resources() == counts_before


def test_fill_accepts_parsed_conditions_and_weights(api, model):
    medium = api.request_json(
        "POST", "/fills/conditions", files={"file": ("sugar.csv", "compound,uptake\nglc__D_e,2\n")}
    )
    weights = api.request_json(
        "POST", "/fills/weights", files={"file": ("hits.csv", "reaction,score\nR5,80\nSIDE,1\n")}
    )
    assert weights == {"weights": {"R5": 80, "SIDE": 1}}
    assert run_fill(api, model, **medium, **weights)["conditions"][0]["after"] == pytest.approx(0.2)


@needs_catalogue
def test_fill_resolves_catalogue_medium_by_name(api, model):
    catalogue_info = api.request_json("GET", "/catalogue")
    assert (catalogue_info["installed"], len(catalogue_info["references"])) == (True, 31)
    (m9,) = [medium for medium in catalogue_info["media"] if medium["name"] == "M9"]
    (outcome,) = run_fill(api, model, conditions=[{"medium": "M9"}])["conditions"]
    assert (outcome["name"], outcome["after"]) == ("M9", pytest.approx(m9["compounds"]["glc__D"] / 10))
