import json

import pytest

from app.api.error_handlers import build_error_response
from models.core.errors import InvalidInputError


@pytest.mark.parametrize(
    ("detail", "path", "message", "segments"),
    [
        (
            "candidates[0].tail is empty.",
            "candidates[0].tail",
            "Candidate 1, tail is empty.",
            ["candidates", 0, "tail"],
        ),
        ("queries[2][0]: not text.", "queries[2][0]", "Query 3, member 1: not text.", ["queries", 2, 0]),
        ("hidden_size: too large.", "hidden_size", "Hidden size: too large.", ["hidden_size"]),
        ("tail['a[c]'] is 0.", "tail['a[c]']", "Tail, a[c] is 0.", ["tail", "a[c]"]),
        ("Lower `learning_rate`.", None, "Lower learning rate.", None),
        ("nodes[0]: a node id that resembles a path.", None, "nodes[0]: a node id that resembles a path.", None),
    ],
)
def test_error_path_yields_user_message_and_segments(detail, path, message, segments):
    problem = json.loads(build_error_response(InvalidInputError(detail, path=path)).body)
    assert (problem["detail"], problem["message"], problem.get("place")) == (detail, message, segments)


@pytest.mark.parametrize(
    ("method", "path", "expected"),
    [
        ("GET", "/models/nope", {"code": "not_found"}),
        ("GET", "/nope", {"code": "route_not_found"}),
        ("PUT", "/models", {"code": "method_not_allowed"}),
        ("GET", "/models?limit=-1", {"code": "invalid_request", "place": ["limit"], "parameters": ["limit"]}),
        ("POST", "/hypergraphs?pool=a&train=false", {"parameters": ["pool", "references", "train"]}),
    ],
)
def test_problem_has_machine_readable_fields(api, method, path, expected):
    assert expected.items() <= api.request(method, path).json().items()


def test_error_message_omits_api_advice(api):
    problem = api.get("/models/nope").json()
    assert problem["detail"] == f"{problem['message']} GET /models lists those that exist."


def test_error_detail_is_truncated(api, trained_model):
    body = {"model": trained_model["id"], "containing": [f"unknown{index}" for index in range(20_000)]}
    response = api.post("/suggest", json=body)
    assert (response.status_code, len(response.content) < 5000) == (422, True)


def test_405_lists_all_allowed_methods(api):
    assert api.put("/hypergraphs").headers["allow"] == "GET, POST"
    assert api.put("/models/any").headers["allow"] == "DELETE, GET, PATCH"


def test_trailing_slash_is_served_without_redirect(api):
    assert api.request_json("GET", "/hypergraphs/?limit=0")["items"] == []
