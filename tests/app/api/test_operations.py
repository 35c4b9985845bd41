import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.harness import wait_until


def get_metric_samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value for family in families for sample in family.samples
    }


def test_readiness_requires_worker_and_liveness_does_not(api, restricted_client):
    assert api.request_json("GET", "/ready") == {"status": "ok", "workers": 1}
    restricted_client.request_json("GET", "/health")
    wait_until(lambda: "No worker" in restricted_client.request_error("GET", "/ready", 503))


@pytest.mark.storage
def test_metrics_count_requests_by_route_and_models_by_status(api, trained_model):
    api.get_predictions("/score", trained_model, candidates=[["glc", "atp"]])
    before = get_metric_samples(api)
    api.get_model(trained_model)
    after, sample_key = get_metric_samples(api), ("hyperfill_request_seconds_count", "/models/{id}", "200", "GET")
    assert after[sample_key] == before[sample_key] + 1
    assert after["hyperfill_workers",] == after["hyperfill_database_up",] == 1
    assert after["hyperfill_models", "ready"] >= 1
    assert after["hyperfill_cache_bytes",] > 0


def test_log_is_json_and_includes_request_id(service, api):
    assert "/docs" in api.request_error("GET", "/nowhere", 404, headers={"X-Request-ID": "from-a-proxy"})
    wait_until(lambda: "from-a-proxy" in service.log.read_text())
    lines = [json.loads(line) for line in service.log.read_bytes().splitlines()]
    (line,) = [line for line in lines if line.get("request_id") == "from-a-proxy"]
    assert (line["method"], line["path"], line["status"]) == ("GET", "/nowhere", 404)
