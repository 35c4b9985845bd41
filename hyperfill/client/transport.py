"""HTTP transport, which converts failed requests to `HyperfillError` subclasses."""

import json
import math
import os
import secrets
from contextlib import suppress
from time import monotonic, sleep
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from hyperfill.client.errors import (
    AmbiguousFileError,
    HyperfillError,
    OptionError,
    RefusedError,
    UnreachableError,
    UnsafeAdditionError,
)
from hyperfill.client.inputs import to_json
from hyperfill.client.responses import Json

if TYPE_CHECKING:
    import httpx

_PAGE_SIZE = 1000
_BUSY_STATUSES = (429, 503)
_PROBLEM_MEDIA_TYPE = "application/problem+json"
_DEFAULT_READ_TIMEOUT_SECONDS = 600  # parsing the largest upload takes minutes
_POLL_READ_TIMEOUT_SECONDS, _CONNECT_TIMEOUT_SECONDS = 30, 10
_FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.25, 4
_PROXY_REJECTIONS = {
    401: ("unauthorized", "It requires credentials."),
    403: ("forbidden", "It denies access."),
    407: ("unauthorized", "It requires credentials."),
    413: ("limit_exceeded", "Compress the file with gzip, or raise the proxy's limit on the request size."),
    429: ("rate_limited", "Try again later."),
}


class HttpTransport:
    """HTTP client that retries for up to `retry_timeout` seconds after a request's first failure.

    Any request is retried if the service rejects it as busy, because it then stores nothing. After a gateway error or
    a lost connection the outcome is unknown, so only a GET or a request with an idempotency key is retried.
    """

    def __init__(
        self, url: str, key: str | None = None, retry_timeout: float = 60, read_timeout: float | None = None
    ) -> None:
        import httpx  # lazy, because it would double the time of `import hyperfill`

        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._retry_timeout = retry_timeout
        self._read_timeout = _load_read_timeout() if read_timeout is None else read_timeout
        self._has_connected = False
        key = key or os.environ.get("HYPERFILL_API_KEY")
        try:
            is_local = urlsplit(self.url).hostname in ("127.0.0.1", "localhost", "::1")
            self._http = httpx.Client(
                base_url=self.url,
                headers={b"Authorization": f"Bearer {key.strip()}".encode()} if key else None,
                timeout=_build_timeout(self._read_timeout),
                trust_env=not is_local,  # a proxy cannot reach this host's loopback interface
            )
        except (httpx.InvalidURL, ValueError) as error:
            raise UnreachableError(f"The URL {url!r} is invalid: {error}.") from None

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **query: Any) -> Json:
        return self.request_json("GET", path, params=query)

    def post(self, path: str, **request: Any) -> Json:
        return self.request_json("POST", path, **request)

    def create_job(self, path: str, body: Json) -> Json:
        """Post `body` with an idempotency key, so that a retry returns the first job instead of queueing another."""
        return self.post(path, json=body, headers={"Idempotency-Key": secrets.token_hex(16)})

    def poll_job(self, path: str, wait_seconds: float) -> Json:
        """Get a job, waiting up to `wait_seconds` for it to end. A stalled poll is repeated after a short timeout."""
        is_unlimited = math.isinf(self._read_timeout)
        read_timeout = self._read_timeout if is_unlimited else min(self._read_timeout, _POLL_READ_TIMEOUT_SECONDS)
        timeout = _build_timeout(wait_seconds + read_timeout)
        return self.request_json("GET", path, params={"wait": wait_seconds}, timeout=timeout)

    def get_all_pages(self, path: str, **query: Any) -> list[Json]:
        """Return the items of all pages of the list at `path`."""
        items: list[Json] = []
        while True:
            page = self.get(path, limit=_PAGE_SIZE, offset=len(items), **query)
            items += page["items"]
            if len(items) >= page["total"] or not page["items"]:
                return items

    def request_json(self, method: str, path: str, **request: Any) -> Json:
        response = self.send_request(method, path, **request)
        if _get_media_type(response) != "application/json":
            raise self._build_unexpected_response_error(response)
        body: Json = json.loads(response.content)
        return body

    def send_request(self, method: str, path: str, **request: Any) -> httpx.Response:
        """Send a request, with retries. `request` has the arguments of `httpx.Client.request`."""
        import httpx

        if self._http.is_closed:
            raise HyperfillError("This service has been closed. Use it and its resources inside its `with` block.")
        if "json" in request:
            request["content"] = to_json(request.pop("json"))
            request["headers"] = request.get("headers", {}) | {"Content-Type": "application/json"}
        is_repeatable = method == "GET" or "Idempotency-Key" in request.get("headers", ())
        backoff, deadline = _FIRST_BACKOFF_SECONDS, None
        while True:
            try:
                response = self._http.request(method, path, **request)
            except httpx.LocalProtocolError:  # its message would contain the API key
                raise HyperfillError(
                    "HYPERFILL_API_KEY contains characters that are invalid in an HTTP header."
                ) from None
            except httpx.RequestError as cause:
                error = self._build_unreachable_error(cause)
                delay = backoff if is_repeatable and self._can_reconnect() else None
            else:
                self._has_connected = True
                if response.is_success:
                    return response
                error = self._build_response_error(response)
                delay = _get_retry_delay(response, backoff if is_repeatable else None)
            deadline = deadline or monotonic() + self._retry_timeout
            if delay is None or monotonic() + delay > deadline:
                raise error
            sleep(delay)
            backoff = min(2 * backoff, _MAX_BACKOFF_SECONDS)

    def _can_reconnect(self) -> bool:
        """Return whether a failed connection may be temporary. Before any response, the URL is more likely wrong."""
        return self._has_connected

    def _build_unreachable_error(self, error: Exception) -> HyperfillError:
        import httpx

        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            advice = "Start one with `hyperfill serve`, or pass the URL of a running service."
            return UnreachableError(f"No service responds at {self.url} ({error}). {advice}")
        if isinstance(error, httpx.TimeoutException):
            return UnreachableError(
                f"The request to {self.url} timed out. If it needs longer, raise HYPERFILL_TIMEOUT_SECONDS.",
                code="timeout",
            )
        return UnreachableError(f"The connection to {self.url} failed: {str(error).rstrip('.')}.")

    def _build_response_error(self, response: httpx.Response) -> HyperfillError:
        if (problem := _parse_problem(response)) is None:
            return self._build_unexpected_response_error(response)
        if response.status_code == 401:
            return RefusedError(f"The service at {self.url} requires an API key. Set HYPERFILL_API_KEY.", problem)
        if "verdict" in problem:
            return UnsafeAdditionError(problem["detail"], problem)
        if problem.get("choices") or problem.get("readings"):
            return AmbiguousFileError(problem["detail"], problem)
        return RefusedError(problem["detail"], problem, _parse_retry_after(response))

    def _build_unexpected_response_error(self, response: httpx.Response) -> HyperfillError:
        """Describe a response that did not come from a hyperfill service."""
        status = response.status_code
        status_line = f"{status} {response.reason_phrase}".strip()
        if status in _PROXY_REJECTIONS:
            code, advice = _PROXY_REJECTIONS[status]
            detail = f"A proxy at {self.url} rejected the request with {status_line}. {advice}"
            return RefusedError(
                detail, {"status": status, "code": code, "detail": detail}, _parse_retry_after(response)
            )
        if response.is_server_error:
            cause = "The service took longer than the proxy's timeout" if status == 504 else "The service may be down"
            return UnreachableError(f"A proxy at {self.url} returned {status_line}. {cause}.", code="gateway_error")
        if response.has_redirect_location:
            return UnreachableError(f"{self.url} redirects to {response.headers['location']}. Use the final URL.")
        return UnreachableError(f"{self.url} returned {status_line}, which is not a hyperfill response. Check the URL.")


def _load_read_timeout() -> float:
    text = os.environ.get("HYPERFILL_TIMEOUT_SECONDS") or _DEFAULT_READ_TIMEOUT_SECONDS
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise OptionError(f"HYPERFILL_TIMEOUT_SECONDS must be a positive number, not {text!r}.")


def _build_timeout(read_timeout: float) -> httpx.Timeout:
    import httpx

    return httpx.Timeout(None if math.isinf(read_timeout) else read_timeout, connect=_CONNECT_TIMEOUT_SECONDS)


def _get_media_type(response: httpx.Response) -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0].strip().lower()


def _parse_problem(response: httpx.Response) -> Json | None:
    """Return the service's error body, or None if `response` has none."""
    if _get_media_type(response) == _PROBLEM_MEDIA_TYPE:
        with suppress(ValueError):
            problem = response.json()
            if isinstance(problem, dict) and {"status", "detail"} <= problem.keys():
                return problem
    return None


def _get_retry_delay(response: httpx.Response, backoff: float | None) -> float | None:
    """Return the seconds before a retry, or None for no retry. `backoff` is None if the request is not repeatable."""
    if response.status_code in _BUSY_STATUSES and (delay := _parse_retry_after(response)) is not None:
        return delay
    is_transient = response.is_server_error or response.status_code == 429
    return backoff if is_transient and _parse_problem(response) is None else None


def _parse_retry_after(response: httpx.Response) -> float | None:
    seconds = response.headers.get("retry-after", "")
    return float(seconds) if seconds.isdecimal() else None
