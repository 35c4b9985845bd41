"""Retry tests against a stub server, because a real service cannot be made busy deterministically."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer

import pytest

import hyperfill
from hyperfill.client import transport


@pytest.fixture
def stub_service(monkeypatch):
    """A factory that takes `(status, Retry-After)` error responses and returns `(client, request bodies, delays)`."""
    queued_errors, bodies, delays = [], [], []

    class StubHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            status, retry_after = queued_errors.pop(0) if queued_errors else (201, None)
            self.send_response(status)
            self.send_header("Content-Type", "application/json" if status == 201 else "application/problem+json")
            if retry_after:
                self.send_header("Retry-After", retry_after)
            self.end_headers()
            self.wfile.write(json.dumps({"id": "x", "status": status, "detail": "The queue is full."}).encode())

    def connect_client(*errors, **options):
        queued_errors.extend(errors)
        return hyperfill.connect(f"127.0.0.1:{server.server_port}", **options), bodies, delays

    monkeypatch.setattr(transport, "sleep", delays.append)
    with HTTPServer(("127.0.0.1", 0), StubHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield connect_client
        server.shutdown()


def test_transport_retries_busy_service_after_delay(stub_service):
    service, bodies, delays = stub_service((429, "2"), (503, "7"))
    assert service.upload([["a", "b"]]).id == "x"
    assert delays == [2, 7]
    assert [b'[["a", "b"]]' in body for body in bodies] == [True] * 3


@pytest.mark.parametrize("error_response", [(429, "11"), (503, None), (422, "1")])
def test_transport_raises_non_retryable_error_immediately(stub_service, error_response):
    service, _, delays = stub_service(error_response, patience=10)
    with pytest.raises(hyperfill.RefusedError) as error_info:
        service.upload([["a", "b"]])
    assert (error_info.value.status, error_info.value.detail, delays) == (error_response[0], "The queue is full.", [])


@pytest.fixture
def proxied_service(monkeypatch):
    """A factory that takes a proxy's responses, and returns `(client, idempotency keys of all requests)`.

    A response is a status with an HTML body, "drop", "stall", or a job status.
    """
    responses, keys, release, clock = [], [], threading.Event(), [0]

    class ProxyHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            keys.append(self.headers["Idempotency-Key"])
            response = responses.pop(0) if len(responses) > 1 else responses[0]
            if response == "stall":
                release.wait(30)
            elif response != "drop":
                is_error = isinstance(response, int)
                self.send_response(response if is_error else 200)
                self.send_header("Content-Type", "text/html" if is_error else "application/json; charset=utf-8")
                self.end_headers()
                job = {"id": "x", "status": response, "progress": 0, "conditions": []}
                self.wfile.write(b"<html></html>" if is_error else json.dumps(job).encode())

        do_POST = do_GET

    def connect_client(*scripted_responses, **options):
        responses.extend(scripted_responses)
        return hyperfill.connect(f"127.0.0.1:{server.server_port}", **options), keys

    monkeypatch.setattr(transport, "sleep", clock.append)
    monkeypatch.setattr(transport, "monotonic", lambda: sum(clock))
    with ThreadingHTTPServer(("127.0.0.1", 0), ProxyHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield connect_client
        release.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("response", "error_type", "code"),
    [
        (413, hyperfill.RefusedError, "limit_exceeded"),
        (502, hyperfill.UnreachableError, "gateway_error"),
        (504, hyperfill.UnreachableError, "gateway_error"),
        ("stall", hyperfill.UnreachableError, "timeout"),
        (404, hyperfill.UnreachableError, "unreachable"),
    ],
)
def test_transport_names_proxy_error_and_does_not_repeat_upload(proxied_service, response, error_type, code):
    service, keys = proxied_service(response, timeout=0.05 if response == "stall" else 60)
    with pytest.raises(error_type) as error_info:
        service.upload([["a", "b"]])
    assert error_info.value.code == code
    assert len(keys) <= 1


def test_job_polling_survives_gateway_errors(proxied_service):
    service, keys = proxied_service("running", 502, "drop", 504, 503, "ready")
    assert hyperfill.Fill(service, {"id": "x", "status": "queued"}).wait().status == "ready"
    assert len(keys) == 6


def test_job_polling_stops_after_retry_timeout(proxied_service):
    service, keys = proxied_service(502, patience=1)
    with pytest.raises(hyperfill.UnreachableError, match=r"502.* fill x was not cancelled"):
        hyperfill.Fill(service, {"id": "x", "status": "queued"}).wait()
    assert len(keys) == 3


def test_create_job_reuses_idempotency_key_only_on_retry(proxied_service):
    service, keys = proxied_service(504, "drop", "queued")
    for _ in range(2):
        service.http.create_job("/fills", {})
    assert keys[0] == keys[1] == keys[2] != keys[3]
