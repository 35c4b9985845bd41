"""An HTTP client and sample data shared by the service tests."""

from itertools import combinations

import httpx

from app.api.openapi import GLYCOLYSIS

SHARED_CPU_ENV = {
    "HYPERFILL_WORKER_NICE": "0",
    "HYPERFILL_WORKER_THREADS": "1",
}  # tests share the cores with their servers
FAST_SETTINGS = {"method": "ugcn", "recipe": "paper", "epochs": 2, "hidden_size": 8, "evaluate": False}
_COMMON_NODES = ["glc", "atp", "pyr", "nad", "co2", "mal", "lac", "coa", "pep", "h2o"]
NOVEL_REACTIONS = [
    {"id": f"=R{i}", "tail": [a, b], "head": [c]} for i, (a, b, c) in enumerate(combinations(_COMMON_NODES, 3))
]
POOL = {"hyperedges": GLYCOLYSIS["hyperedges"] + NOVEL_REACTIONS}


class ApiTestClient(httpx.Client):
    def __init__(self, url, **options):
        super().__init__(base_url=url, timeout=300, trust_env=False, verify=False, **options)

    def request_json(self, method, path, status=200, **options):
        """Send a request, assert `status`, and return the JSON body, or None if it is empty."""
        response = self.request(method, path, **options)
        assert response.status_code == status, response.text
        return response.json() if response.content else None

    def request_error(self, method, path, status, **options):
        """Send a request, assert a well-formed error response with `status`, and return its `detail`."""
        response = self.request(method, path, **options)
        assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json"), (
            response.text[:500]
        )
        problem = response.json()
        assert (problem["status"], problem["request_id"]) == (status, response.headers["x-request-id"])
        assert problem["code"] != "error", "The error class has no code."
        return problem["detail"]

    def upload_hypergraph(self, body=GLYCOLYSIS, train=False):
        return self.request_json("POST", "/hypergraphs", 201, json=body, params={"train": train})

    def start_training(self, hypergraph_id, **settings):
        return self.request_json("POST", f"/hypergraphs/{hypergraph_id}/models", 202, json=settings)

    def get_model(self, model):
        return self.request_json("GET", f"/models/{model['id']}")

    def wait_for_status(self, model, status):
        model = self.request_json("GET", f"/models/{model['id']}?wait=240")
        assert model["status"] == status, model["error"]
        return model

    def get_predictions(self, path, model, **body):
        return self.request_json("POST", path, json={"model": model["id"], **body})["results"]

    def count_resources(self):
        """Return `[hypergraph_count, model_count]`."""
        return [self.request_json("GET", f"/{collection}?limit=0")["total"] for collection in ("hypergraphs", "models")]
