"""Check the running service against its OpenAPI document."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.client import FAST_SETTINGS

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


def test_openapi_examples_succeed(api, trained_model):
    document, tested_paths = api.request_json("GET", "/openapi.json"), []
    for path, operations in document["paths"].items():
        if not (
            json_content := operations.get("post", {}).get("requestBody", {}).get("content", {}).get("application/json")
        ):
            continue
        body = json_content.get("example") or json_content["schema"]["examples"][0]
        if "model" in body or "conditions" in body:  # these need a flux model and a pool, which test_fills.py has
            continue
        body |= {"hypergraph": trained_model["hypergraph"]} if "hypergraph" in body else {}
        response = api.post(path.format(id=api.upload_hypergraph()["id"]), json=body)
        assert response.is_success, response.text
        assert response.json().get("results", True)
        if "location" in response.headers:
            api.request_json("DELETE", response.headers["location"], 204)
        tested_paths.append(path)
    assert len(tested_paths) == 8


def test_openapi_types_are_not_unions_that_hide_fields(api):
    document = api.request_json("GET", "/openapi.json")
    schemas = document["components"]["schemas"]
    evaluation_types = schemas["ModelInfo"]["properties"]["evaluation"]["anyOf"]
    assert [schema.get("type") for schema in evaluation_types] == [None, "null"]
    upload_responses = document["paths"]["/hypergraphs"]["post"]["responses"]
    assert [status for status, body in upload_responses.items() if status < "300" and "content" in body] == ["201"]
    assert not any("default" in field for field in schemas["RequestedCondition"]["properties"].values())


@pytest.fixture
def existing_ids(api):
    """Ids of stored resources. Without them, nearly all generated requests would return 404."""
    hypergraph = api.upload_hypergraph()["id"]
    yield {
        "hypergraphs": hypergraph,
        "models": api.wait_for_status(api.start_training(hypergraph, **FAST_SETTINGS | {"method": "dgcn"}), "ready")[
            "id"
        ],
    }
    api.delete(f"/hypergraphs/{hypergraph}")


@pytest.mark.storage
def test_fuzzed_requests_conform_to_schema_without_500(service, api, existing_ids):
    schema = schemathesis.openapi.from_dict(api.request_json("GET", "/openapi.json"))
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) >= 20
    for operation in sorted(
        operations, key=lambda operation: (operation.method == "delete", "hyper" in operation.path)
    ):
        fuzz_operation(operation, service.url, api, existing_ids)


def fuzz_operation(operation, url, api, existing_ids):
    @seed(0)
    @settings(max_examples=20, deadline=None, database=None, phases=[Phase.generate], suppress_health_check=HealthCheck)
    @given(st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode), st.integers(0, 3))
    def check_case(case, use_existing_id):
        if use_existing_id and "{id}" in operation.path:
            case.path_parameters = {"id": existing_ids.get(operation.path.split("/")[1], "none")}
        if (
            use_existing_id
            and isinstance(case.body, dict)
            and operation.path.count("/") == 1
            and operation.path not in ("/hypergraphs", "/models")
        ):
            case.body |= {"model": existing_ids["models"]} | ({"hypergraph": None} if "hypergraph" in case.body else {})
        if "models" in operation.path and case.query:
            case.query.pop("wait", None)  # would wait for a job with generated settings
        response = case.call_and_validate(base_url=url, checks=CHECKS)
        if response.status_code in (201, 202):
            api.delete(response.headers["location"][0])

    check_case()
