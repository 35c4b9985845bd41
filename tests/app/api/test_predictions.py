import csv
import io
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from tests.client import FAST_SETTINGS, NOVEL_REACTIONS, POOL

UNDIRECTED_HYPERGRAPH = {"hyperedges": [[str(i), str((i + 1) % 40), str((i + 3) % 40)] for i in range(40)]}


def parse_csv_rows(response):
    assert response.headers["content-type"].startswith("text/csv")
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


@pytest.fixture(scope="module")
def undirected_model(api):
    return api.wait_for_status(
        api.start_training(api.upload_hypergraph(UNDIRECTED_HYPERGRAPH)["id"], **FAST_SETTINGS), "ready"
    )


def test_ready_model_includes_evaluation(api, trained_model):
    assert (trained_model["progress"], trained_model["directed"], trained_model["error"]) == (1, True, None)
    assert 0 <= trained_model["evaluation"]["auc"]["value"] <= 1
    assert trained_model["created_at"] < trained_model["started_at"] < trained_model["finished_at"]
    assert (
        trained_model in api.request_json("GET", "/models", params={"hypergraph": trained_model["hypergraph"]})["items"]
    )


def test_score_preserves_order_and_is_batch_independent(api, trained_model):
    candidates = ["g6p <=> f6p", ["glc", "co2", "new"], {"tail": {"new": 2}, "head": ["glc"]}]
    known, partly_known, unknown = api.get_predictions("/score", trained_model, candidates=candidates * 1000)[-3:]
    assert (known["known"], partly_known["known"], partly_known["unknown_nodes"], unknown["score"]) == (
        True,
        False,
        ["new"],
        None,
    )
    assert api.get_predictions("/score", trained_model, candidates=candidates[1:2])[0]["score"] == pytest.approx(
        partly_known["score"]
    )
    assert api.get_predictions("/score", trained_model, candidates=candidates[:1], explain=True)[0]["evidence"]


def test_direction_is_invariant_to_side_order(api, trained_model):
    left, right = ["glc", "atp"], {"g6p": 1, "adp": 1}
    reactions = [
        {"left": left, "right": right},
        {"left": right, "right": left},
        "g6p + adp -> glc + atp",
        [*left, *right],
    ]
    *two_sided_results, node_set_result = api.get_predictions("/direction", trained_model, reactions=reactions)
    assert len({(frozenset(result["tail"]), round(result["probability"], 6)) for result in two_sided_results}) == 1
    assert sorted(node_set_result["tail"] + node_set_result["head"]) == ["adp", "atp", "g6p", "glc"]


def test_complete_json_matches_csv(api, trained_model):
    body = {"model": trained_model["id"], "queries": [["glc", "atp"], ["pyr"]], "limit": 3}
    results = api.request_json("POST", "/complete", json=body)["results"]
    rows = parse_csv_rows(api.post("/complete?format=csv", json=body))
    assert [row["node"] for row in rows] == [result["node"] for ranking in results for result in ranking]
    assert [row["query"] for row in rows] == ["glc; atp"] * 3 + ["pyr"] * 3


def test_gap_filling_from_pool_to_export(api):
    draft = api.upload_hypergraph()
    pool = api.upload_hypergraph(POOL)
    queued = api.start_training(draft["id"], **FAST_SETTINGS, pool=pool["id"])
    assert queued["pool_report"]["candidates"] == len(NOVEL_REACTIONS)
    model = api.wait_for_status(queued, "ready")
    api.request_json("DELETE", f"/hypergraphs/{pool['id']}", 204)

    ranking = api.request_json("POST", "/suggest", json={"model": model["id"], "limit": 4})
    top_ids = [result["id"] for result in ranking["results"]]
    assert ranking["total"] == len(NOVEL_REACTIONS)
    assert [result["id"] for result in api.get_predictions("/suggest", model, limit=2, offset=2)] == top_ids[2:]
    assert all("lac" in result["nodes"] for result in api.get_predictions("/suggest", model, containing=["lac"]))
    rows = parse_csv_rows(api.post("/suggest?format=csv", json={"model": model["id"], "limit": 4}))
    assert [row["id"] for row in rows] == [f"'{identifier}" for identifier in top_ids]

    child_body = {"model": model["id"], "suggestions": top_ids, "insist": True}  # the random pool is unbalanced
    child = api.request_json("POST", f"/hypergraphs/{draft['id']}/children", 201, json=child_body)
    exported = api.request_json("GET", f"/hypergraphs/{child['id']}/export")["hyperedges"]
    assert [hyperedge["id"] for hyperedge in exported[-4:]] == top_ids
    assert draft["id"] in api.request_error("POST", f"/hypergraphs/{child['id']}/children", 422, json=child_body)
    assert "nope" in api.request_error(
        "POST", f"/hypergraphs/{draft['id']}/children", 422, json=child_body | {"suggestions": ["nope"]}
    )


def test_embeddings_download_as_json_and_csv(api, undirected_model):
    body = api.request_json("GET", f"/models/{undirected_model['id']}/embeddings")
    rows = parse_csv_rows(api.get(f"/models/{undirected_model['id']}/embeddings?format=csv"))
    assert sorted(body["nodes"], key=int) == [str(i) for i in range(40)]
    assert [[float(cell) for cell in list(row.values())[1:]] for row in rows] == body["vectors"]


def test_predictions_accept_integer_node_ids(api, undirected_model):
    assert api.get_predictions("/score", undirected_model, candidates=[[0, 1, 3]])[0]["known"]
    assert api.get_predictions("/complete", undirected_model, queries=[[0, 5]]) == api.get_predictions(
        "/complete", undirected_model, queries=[["0", "5"]]
    )


def test_prediction_by_hypergraph_uses_newest_capable_model(api):
    hypergraph = api.upload_hypergraph()["id"]
    directed_model = api.start_training(hypergraph, **FAST_SETTINGS | {"method": "dgcn"})
    pairs_model = api.wait_for_status(api.start_training(hypergraph, **FAST_SETTINGS, target="pairs"), "ready")

    def get_selected_model(path, **body):
        return api.request_json("POST", path, json={"hypergraph": hypergraph, **body})["model"]

    assert get_selected_model("/score", candidates=[["glc", "atp"]]) == pairs_model["id"]
    assert get_selected_model("/score", candidates=[["glc", "atp", "pyr"]]) == directed_model["id"]
    assert get_selected_model("/direction", reactions=["glc -> pyr"]) == directed_model["id"]


def test_prediction_waits_for_training(api):
    hypergraph = api.upload_hypergraph(UNDIRECTED_HYPERGRAPH)["id"]
    blocking_job = api.start_training(hypergraph, **FAST_SETTINGS | {"epochs": 100_000})
    model = api.start_training(hypergraph, **FAST_SETTINGS)
    for source in ({"model": model["id"]}, {"hypergraph": hypergraph}):
        response = api.post("/score?wait=0.05", json={**source, "candidates": [["1", "2"]]})
        assert (response.status_code, response.headers["retry-after"]) == (409, "2")
    with ThreadPoolExecutor() as executor:
        body = {"hypergraph": hypergraph, "candidates": [["1", "2"]]}
        future = executor.submit(api.request_json, "POST", "/score?wait=200", json=body)
        assert api.request_json("POST", f"/models/{blocking_job['id']}/cancel")["status"] == "cancelled"
        assert future.result()["model"] == model["id"]
    assert "cancelled" in api.request_error(
        "POST", "/score", 409, json={"model": blocking_job["id"], "candidates": [["1", "2"]]}
    )
    assert "already ready" in api.request_error("POST", f"/models/{model['id']}/cancel", 409)


def test_direction_rejects_undirected_data(api, undirected_model):
    for source in ({"model": undirected_model["id"]}, {"hypergraph": undirected_model["hypergraph"]}):
        assert "direct" in api.request_error("POST", "/direction", 422, json={**source, "reactions": ["1 -> 2"]})
    assert "direct" in api.request_error(
        "POST", f"/hypergraphs/{undirected_model['hypergraph']}/models", 422, json={"method": "dgat"}
    )


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/score", {"candidates": [["glc", "atp"], []]}, "candidates[1]"),
        ("/score", {"candidates": [["glc", None]]}, "candidates[0][1]"),
        ("/score", {"candidates": [{"tail": {"glc": -1}, "head": ["atp"]}]}, "candidates[0].tail"),
        ("/score", {"candidate": [["glc", "atp"]]}, "candidates"),
        ("/score", {"candidates": [], "hypergraph": "too"}, "either `model` or `hypergraph`"),
        ("/score", {"candidates": [["glc", "x"]], "nodes": [{"id": "x", "smiles": "C(C"}]}, "nodes[0].smiles"),
        ("/score", {"candidates": [["glc", "x"]], "nodes": [{"id": "x", "smile": "CC"}]}, "nodes[0]"),
        ("/score", {"candidates": [["glc", "x"]], "nodes": [{"id": "x"}, {"id": "x"}]}, "nodes[1]"),
        ("/direction", {"reactions": ["glc -> x"], "nodes": [{"id": "x", "features": [1]}]}, "no features"),
        ("/direction", {"reactions": [{"left": ["glc"]}]}, "reactions[0]"),
        ("/direction", {"reactions": [{"left": [], "right": []}]}, "reactions[0]"),
        ("/complete", {"queries": [[]]}, "queries[0]"),
        ("/suggest", {"limit": 0}, "limit"),
    ],
)
def test_prediction_error_includes_json_path(api, trained_model, path, body, cause):
    assert cause in api.request_error("POST", path, 422, json={"model": trained_model["id"], **body})


@pytest.mark.parametrize(
    ("settings", "cause"), [({"method": "svm"}, "method"), ({"epoch": 3}, "epoch"), ({"pool": "nope"}, "pool")]
)
def test_train_with_invalid_settings_queues_nothing(api, trained_model, settings, cause):
    counts_before = api.count_resources()
    assert api.request_error(
        "POST", f"/hypergraphs/{trained_model['hypergraph']}/models", 422, json=settings
    ).startswith(cause)
    assert api.count_resources() == counts_before


@pytest.mark.parametrize("wait", ["-1", "soon", "nan"])
def test_score_rejects_invalid_wait(api, trained_model, wait):
    body = {"model": trained_model["id"], "candidates": [["glc", "atp"]]}
    assert api.request_error("POST", f"/score?wait={wait}", 422, json=body).startswith("wait: Input should be")


def test_complete_filters_by_among_and_returns_meaning(api, trained_model):
    body = {"model": trained_model["id"], "queries": [["glc", "atp", "nope"]], "among": ["lac", "cit"]}
    response_body = api.request_json("POST", "/complete", json=body)
    assert {result["node"] for result in response_body["results"][0]} == {"lac", "cit"}
    assert response_body["queries"][0]["unknown_nodes"] == ["nope"]
    assert response_body["meaning"]["question"]


def test_molecule_drawing_is_svg(api):
    response = api.get("/molecules/drawing", params={"smiles": "CC(=O)C(=O)[O-]"})
    assert response.headers["content-type"].startswith("image/svg+xml")
    assert len(ElementTree.fromstring(response.content).findall("{*}path")) >= 7  # one for each bond line at least
    for smiles in "C(C", "C" * 501:
        problem = api.request_json("GET", "/molecules/drawing", 422, params={"smiles": smiles})
        assert problem["code"] == "invalid_smiles"
