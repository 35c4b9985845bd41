"""Authentication. With an API key, require it as a bearer token. Without one, allow only local programs and same-origin
pages.
"""

import hmac
import ipaddress
from collections.abc import Collection
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.error_handlers import build_problem_response


class AuthMiddleware:
    def __init__(self, app: ASGIApp, api_key: str | None, public_paths: Collection[str]) -> None:
        self._app, self._api_key, self._public_paths = app, api_key and api_key.encode(), frozenset(public_paths)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error_response = self._check_access(scope) if scope["type"] == "http" else None
        await (error_response or self._app)(scope, receive, send)

    def _check_access(self, scope: Scope) -> Response | None:
        """Return a 401 or 403 response if the request is not allowed, otherwise None."""
        headers: dict[bytes, bytes] = dict(scope["headers"])
        is_public = scope["path"] in self._public_paths
        if self._api_key:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if is_public or (scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), self._api_key)):
                return None
            detail = "Send the service's key (HYPERFILL_API_KEY) in the header `Authorization: Bearer KEY`."
            return build_problem_response(401, "unauthorized", detail, {"WWW-Authenticate": "Bearer"})
        # Guard against DNS rebinding: a page whose hostname resolves to 127.0.0.1 is same-origin with this service.
        host = headers.get(b"host", b"localhost")
        if not _is_loopback(host):
            return build_problem_response(
                403,
                "forbidden",
                "With no HYPERFILL_API_KEY set, the Host header must be localhost or a loopback address.",
            )
        is_same_origin = headers.get(b"origin", b"http://" + host) == b"http://" + host
        is_same_site = headers.get(b"sec-fetch-site", b"none") in (b"none", b"same-origin")
        if is_same_origin and (is_same_site or is_public):  # cross-site links may open public paths
            return None
        return build_problem_response(403, "forbidden", "Pages from another origin may not use this service.")


@lru_cache(maxsize=64)
def _is_loopback(host: bytes) -> bool:
    try:
        hostname = urlsplit("//" + host.decode()).hostname or ""
        return hostname == "localhost" or ipaddress.ip_address(hostname).is_loopback
    except ValueError:
        return False
