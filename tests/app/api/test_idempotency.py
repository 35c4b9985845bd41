import json
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.api.openapi import GLYCOLYSIS
from tests.client import FAST_SETTINGS


def create_key_header():
    return {"Idempotency-Key": secrets.token_hex()}


@pytest.mark.storage
def test_concurrent_retries_create_one_job(api):
    path, headers = f"/hypergraphs/{api.upload_hypergraph()['id']}/models", create_key_header()
    hypergraph_count, model_count = api.count_resources()
    with ThreadPoolExecutor(6) as executor:
        models = executor.map(
            lambda _: api.request_json("POST", path, 202, json=FAST_SETTINGS, headers=headers), range(6)
        )
    assert len({model["id"] for model in models}) == 1
    assert api.count_resources() == [hypergraph_count, model_count + 1]
    reused = api.post(path, json=FAST_SETTINGS | {"seed": 1}, headers=headers)
    assert (reused.status_code, reused.json()["code"]) == (422, "idempotency_key_reused")
    api.request_json("DELETE", path.removesuffix("/models"), 204)


def test_retried_upload_returns_first_resources_when_queue_is_full(restricted_client):
    def upload_file(headers, name="core.json"):  # httpx sends a new multipart boundary each time
        return restricted_client.post("/hypergraphs", files={"file": (name, json.dumps(GLYCOLYSIS))}, headers=headers)

    headers = create_key_header()
    first, second = upload_file(headers).json(), upload_file(create_key_header()).json()
    assert upload_file(create_key_header()).json()["code"] == "queue_full"
    retry = upload_file(headers)
    assert (retry.status_code, retry.json()) == (201, first)
    assert upload_file(headers, "other.json").json()["code"] == "idempotency_key_reused"
    for hypergraph in first, second:
        restricted_client.request_json("DELETE", f"/hypergraphs/{hypergraph['id']}", 204)
