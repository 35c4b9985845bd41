import gzip
import json

import pytest

from app.api.openapi import GLYCOLYSIS

LOANS_CSV = "reader,book,branch\nann,emma,north\nbob,emma,south\nann,dune,north\ncyd,dune,south\n"


@pytest.mark.storage
def test_upload_round_trips_every_hyperedge_format(api):
    hyperedges = [
        ["a", "b", 2],
        {"id": "p1", "nodes": ["a", "c"], "time": "2021-03-01"},
        {"id": "r1", "tail": ["a"], "head": ["b", "c"], "reversible": True},
        {"tail": {"a": 2}, "head": {"d": 1}},
        "2 d -> b + e",
    ]
    response = api.post(
        "/hypergraphs?train=false", json={"name": "forms", "hyperedges": hyperedges, "nodes": [{"id": "z"}]}
    )
    created = response.json()
    assert response.status_code == 201
    assert [created[key] for key in ("name", "directed", "node_count", "hyperedge_count")] == ["forms", True, 7, 5]
    assert api.request_json("GET", response.headers["location"]) | {"model": None, "verdict": None} == created
    reimported = api.upload_hypergraph(api.request_json("GET", f"/hypergraphs/{created['id']}/export"))
    assert reimported["statistics"] == created["statistics"]


def test_upload_accepts_gzip_as_form_or_raw_body(api):
    content = gzip.compress(json.dumps({"hyperedges": GLYCOLYSIS["hyperedges"]}).encode())
    by_form = api.request_json("POST", "/hypergraphs?train=false", 201, files={"file": ("core.json.gz", content)})
    by_body = api.request_json("POST", "/hypergraphs?train=false&name=mine", 201, content=content)
    assert by_form["hyperedge_count"] == by_body["hyperedge_count"] == len(GLYCOLYSIS["hyperedges"])
    assert by_form["name"].startswith("core")
    assert by_body["name"] == "mine"


def test_upload_of_ambiguous_table_returns_choices(api):
    files = {"file": ("loans.csv", LOANS_CSV)}
    problem = api.post("/hypergraphs", files=files).json()
    assert problem["status"] == 422
    assert {"reader", "book"} <= set(problem["choices"]["node_column"])
    files["node_table"] = ("readers.csv", "id,name\nann,Ann A.\nbob,Bob B.\n")
    fields = {"node_column": "reader", "hyperedge_column": "book", "train": "false", "sheet": ""}
    created = api.request_json("POST", "/hypergraphs", 201, files=files, data=fields)
    assert (created["node_count"], created["hyperedge_count"]) == (3, 2)
    child = api.request_json(
        "POST", f"/hypergraphs/{created['id']}/children", 201, json={"hyperedges": [["ann", "cyd"]]}
    )
    assert "reader" in str(child["report"]["columns"])
    assert child["report"]["columns"] == created["report"]["columns"]
    assert [node["id"] for node in api.request_json("GET", f"/hypergraphs/{created['id']}/nodes?q=bob b")["items"]] == [
        "bob"
    ]


def test_upload_dry_run_returns_report_and_stores_nothing(api):
    counts_before = api.count_resources()
    preview = api.request_json("POST", "/hypergraphs?dry_run=true", json=GLYCOLYSIS)
    assert api.count_resources() == counts_before
    assert preview.items() < api.upload_hypergraph().items()


def test_upload_stores_untrainable_hypergraph_with_reason(api):
    created = api.upload_hypergraph({"hyperedges": [["a", "b"]]}, train=True)
    assert created["model"] is None
    assert created["untrainable"] == api.request_error("POST", f"/hypergraphs/{created['id']}/models", 422)
    body = {"hypergraph": created["id"], "candidates": [["a", "b"]]}
    assert created["untrainable"] in api.request_error("POST", "/score", 409, json=body)


def make_json_request(text):
    return {"content": text, "headers": {"content-type": "application/json"}}


@pytest.mark.parametrize(
    ("request_parts", "status", "cause"),
    [
        (make_json_request('{"hyperedges": [["a", "b"]'), 422, "line 1"),
        (make_json_request("a b c\nb c d\n"), 422, "JSON"),
        (make_json_request('{"hyperedges": [["a", "b"], 7]}'), 422, "hyperedges[1]"),
        (make_json_request('{"hyperedges": [["a", "b"]], "nodes": [{"id": "a", "features": [NaN]}]}'), 422, "nodes[0]"),
        (
            {
                "json": {
                    "hyperedges": [["a", "b"]],
                    "nodes": [{"id": "a", "features": [1]}, {"id": "b", "features": [1, 2]}],
                }
            },
            422,
            "features of node 'b'",
        ),
        ({"files": {"file": ("model.xml", '<?xml version="1.0"?>\n<sbml><model>')}}, 422, "line"),
        ({"files": {"upload": ("loans.csv", LOANS_CSV)}}, 422, "`file`"),
        ({"files": {"file": ("loans.csv", LOANS_CSV)}, "data": {"node_colum": "reader"}}, 422, "node_colum"),
        ({"content": b"--x\r\nnonsense", "headers": {"content-type": "multipart/form-data"}}, 400, "boundary"),
        ({"content": b""}, 422, "no hyperedges"),
    ],
)
def test_upload_rejects_invalid_input_and_stores_nothing(api, request_parts, status, cause):
    counts_before = api.count_resources()
    assert cause in api.request_error("POST", "/hypergraphs", status, **request_parts)
    assert api.count_resources() == counts_before


@pytest.mark.storage
def test_list_hypergraphs_pages_newest_first_and_omits_deleted(api):
    older, newer = api.upload_hypergraph()["id"], api.upload_hypergraph()["id"]
    assert [item["id"] for item in api.request_json("GET", "/hypergraphs?limit=2")["items"]] == [newer, older]
    assert [item["id"] for item in api.request_json("GET", "/hypergraphs?limit=1&offset=1")["items"]] == [older]
    api.request_json("DELETE", f"/hypergraphs/{newer}", 204)
    assert api.request_json("GET", "/hypergraphs?limit=1")["items"][0]["id"] == older
    for method, suffix in (("GET", ""), ("DELETE", ""), ("GET", "/nodes"), ("GET", "/export"), ("POST", "/models")):
        assert newer in api.request_error(method, f"/hypergraphs/{newer}{suffix}", 404)


def test_node_search_ranks_exact_and_prefix_matches_first(api, trained_model):
    result = api.request_json("GET", f"/hypergraphs/{trained_model['hypergraph']}/nodes?q=AC")
    assert [node["id"] for node in result["items"]] == ["ac", "accoa", "acald", "actp", "lac"]
    assert result["items"][-1] == {
        "id": "lac",
        "name": "lactate",
        "formula": None,
        "compartment": None,
        "type": None,
        "degree": 0,
    }


@pytest.mark.storage
def test_hypergraph_name_is_sanitised_in_database_and_headers(api):
    created = api.upload_hypergraph(GLYCOLYSIS | {"name": 'é"\r\nX-Evil: 1\0/..'})
    assert created["name"] == 'é"\r\nX-Evil: 1\ufffd/..'
    response = api.get(f"/hypergraphs/{created['id']}/export?format=csv")
    assert response.headers["content-disposition"].startswith('attachment; filename="____X-Evil__1__...csv"; ')
    assert api.request_error("GET", "/hypergraphs/a%00b", 404)


@pytest.mark.storage
def test_child_references_parent_and_survives_its_deletion(api):
    parent = api.upload_hypergraph()
    body = {"hyperedges": ["pyr + nadh -> lac + nad", "lac -> lac_e"], "nodes": [{"id": "lac_e", "name": "outside"}]}
    child = api.request_json("POST", f"/hypergraphs/{parent['id']}/children", 201, json=body)
    assert (child["parent"], child["model"]) == (parent["id"], None)
    assert (child["node_count"], child["hyperedge_count"]) == (parent["node_count"] + 1, parent["hyperedge_count"] + 2)
    assert api.request_json("GET", f"/hypergraphs/{parent['id']}") | {"model": None, "verdict": None} == parent
    api.request_json("DELETE", f"/hypergraphs/{parent['id']}", 204)
    assert api.request_json("GET", f"/hypergraphs/{child['id']}")["parent"] is None


def test_node_search_matches_prefix_of_any_word(api):
    names = {"a": "Glucosyl lipid", "b": "D-Glucose", "c": "Phosphogluconate"}
    nodes = [{"id": node, "name": name} for node, name in names.items()]
    created = api.upload_hypergraph({"hyperedges": [["a", "b", "c"], ["b", "c"], ["c", "d"]], "nodes": nodes})
    assert [
        node["id"] for node in api.request_json("GET", f"/hypergraphs/{created['id']}/nodes?q=gluc")["items"]
    ] == list("bac")


def test_export_losses_match_download_header(api):
    hypergraph = api.upload_hypergraph({"hyperedges": [{"tail": ["a"], "head": ["b"], "time": 3, "bounds": [0, 5]}]})
    path = f"/hypergraphs/{hypergraph['id']}/export"
    losses = api.request_json("GET", f"{path}/losses")
    assert losses["sbml"]
    for export_format, expected in losses.items():
        assert (
            json.loads(api.get(path, params={"format": export_format}).headers.get("hyperfill-losses", "[]"))
            == expected
        )
