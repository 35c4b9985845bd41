"""Middleware that gives each request an id, security headers, a log record and a latency metric."""

import logging
import re
import secrets
import time
from functools import cache
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.error_handlers import build_problem_response
from app.logging_config import request_id

_BASE_CSP = b"default-src 'none'; connect-src 'self'; img-src 'self' data: blob:; font-src 'self'; base-uri 'none'; "
_BASE_CSP += b"form-action 'self'; frame-ancestors 'none'; "
_STRICT_CSP = _BASE_CSP + b"script-src 'self'; style-src 'self'"
_SWAGGER_CSP = (
    _BASE_CSP + b"script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'"
)  # starts from an inline script
_SECURITY_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-cache")]
_PROBE_PATHS = frozenset({"/health", "/ready", "/metrics"})
_LATENCY_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)
log = logging.getLogger("app.requests")


class ServiceMetrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        labels = ["method", "route", "status"]
        request_histogram = Histogram(
            "hyperfill_request_seconds", "Time to answer.", labels, registry=registry, buckets=_LATENCY_BUCKETS
        )
        self.get_request_histogram = cache(request_histogram.labels)
        self.database_up = Gauge("hyperfill_database_up", "1 if the database answers.", registry=registry)
        self.models = Gauge("hyperfill_models", "Models, by status.", ["status"], registry=registry)
        self.fills = Gauge("hyperfill_fills", "Fills, by status.", ["status"], registry=registry)
        self.workers = Gauge("hyperfill_workers", "Workers with a fresh heartbeat.", registry=registry)
        self.cache_bytes = Gauge("hyperfill_cache_bytes", "Memory of this process's loaded models.", registry=registry)


class TelemetryMiddleware:
    def __init__(self, app: ASGIApp, metrics: ServiceMetrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start_time = time.perf_counter()
        status = 0
        identifier = _get_request_id(scope)
        request_id.set(identifier)
        # Strip a trailing slash instead of redirecting: behind a proxy, a redirect would have to guess scheme and host.
        scope["path"] = scope["path"].rstrip("/") or "/"

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                policy = (b"content-security-policy", _SWAGGER_CSP if scope["path"] == "/docs" else _STRICT_CSP)
                message["headers"] = [
                    *message["headers"],
                    *_SECURITY_HEADERS,
                    policy,
                    (b"x-request-id", identifier.encode()),
                ]
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except Exception:
            log.exception("A request failed")
            if not status:
                detail = "Internal error in hyperfill. The service's log has the details under this request_id."
                await build_problem_response(500, "internal_error", detail)(scope, receive, send_with_headers)
        self._record_request(scope, status, time.perf_counter() - start_time)

    def _record_request(self, scope: Scope, status: int, seconds: float) -> None:
        # Label values come from fixed sets, so that callers cannot cause unbounded metric cardinality.
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
        path = scope["path"]
        self._metrics.get_request_histogram(method, getattr(scope.get("route"), "path", "other"), status).observe(
            seconds
        )
        level = logging.DEBUG if path in _PROBE_PATHS else logging.INFO
        if log.isEnabledFor(level):
            fields = {"method": method, "path": path, "status": status, "ms": round(seconds * 1000, 2)}
            log.log(level, "%s %r %d", method, path, status, extra={"fields": fields})


def _get_request_id(scope: Scope) -> str:
    """Return the `X-Request-ID` header if it is valid, otherwise a new random id."""
    for name, value in scope["headers"]:
        if name == b"x-request-id" and re.fullmatch(rb"[\w.-]{1,64}", value):
            return str(value.decode())
    return secrets.token_hex(8)
