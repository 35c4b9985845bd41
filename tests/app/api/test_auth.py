import json
import re

import pytest

from app.api.openapi import GLYCOLYSIS
from tests.client import ApiTestClient


@pytest.fixture
def local_client(service_url):
    with ApiTestClient(service_url) as client:
        yield client


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.org"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "example.org"},
        {"Host": "localhost.example.org", "Origin": "http://localhost.example.org"},
        {"Host": "127.0.0.1.example.org"},
    ],
)
def test_auth_without_key_rejects_cross_site_requests(local_client, headers):
    counts_before = local_client.count_resources()
    local_client.request_error("GET", "/hypergraphs", 403, headers=headers)
    local_client.request_error(
        "POST", "/hypergraphs", 403, headers=headers, files={"file": ("a.json", json.dumps(GLYCOLYSIS))}
    )
    assert local_client.count_resources() == counts_before


@pytest.mark.parametrize("host", ["localhost:8000", "[::1]:8000", "127.0.0.1"])
def test_auth_without_key_allows_same_origin_requests(local_client, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert "items" in local_client.request_json("GET", "/hypergraphs", headers=headers)


def test_page_allows_cross_site_link_and_sets_strict_csp(local_client):
    response = local_client.get("/", headers={"Sec-Fetch-Site": "cross-site"})
    assert response.headers["content-type"].startswith("text/html")
    policy = response.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_auth_with_key_protects_all_routes_except_probes(restricted_service, restricted_client):
    with ApiTestClient(restricted_service.url) as anonymous_client:
        paths = anonymous_client.request_json("GET", "/openapi.json")["paths"]
        routes = [(method, path) for path in paths for method in paths[path]]
        public_paths = {path for method, path in routes if anonymous_client.request(method, path).status_code != 401}
        assert public_paths == {"/health", "/ready"} == {path for m, path in routes if "security" not in paths[path][m]}
        assert anonymous_client.get("/").status_code == 200
        key = restricted_client.headers["Authorization"].removeprefix("Bearer ")
        for invalid_header in (key, f"Bearer {key[:-1]}", f"Basic {key}", "Bearer é".encode()):
            anonymous_client.request_error("GET", "/hypergraphs", 401, headers={"Authorization": invalid_header})
        anonymous_client.request_error("GET", f"/hypergraphs?key={key}", 401)
    restricted_client.request_json("GET", "/hypergraphs", headers={"Host": "hyperfill.example.org"})
    assert key[:-1] not in restricted_service.log.read_text()


def test_docs_use_local_assets_and_need_no_key(restricted_service):
    with ApiTestClient(restricted_service.url) as anonymous_client:
        page = anonymous_client.get("/docs").text
        urls = re.findall(r'(?:src|href)="([^"]+)"', page)
        assert len(urls) >= 2
        assert all(url.startswith("/") and anonymous_client.get(url).status_code == 200 for url in urls)
