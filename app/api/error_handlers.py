"""Error responses as `application/problem+json` (RFC 9457). Routes raise exceptions; this module maps them to status
codes.
"""

import errno
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus
from typing import Any

import sqlalchemy as sa
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.errors import (
    ConflictError,
    DiskFullError,
    HypergraphInUseError,
    NotFoundError,
    QueueFullError,
    RequestError,
    StillTrainingError,
    UnavailableError,
)
from app.formats import AmbiguousInputError
from app.formats.ambiguity import FileInterpretation
from app.logging_config import request_id
from app.storage.database import TRANSIENT_DATABASE_ERRORS, get_error_summary, is_disk_full
from models.core.errors import HyperfillError, LimitError
from models.gapfilling.schemas import ReviewResult, UnsafeAdditionError

PROBLEM_MEDIA_TYPE = "application/problem+json"
RETRY_HEADERS = {"Retry-After": "2"}
_MAX_DETAIL_LENGTH = 2000
_STATUS_BY_ERROR_TYPE: dict[type[HyperfillError], int] = {
    NotFoundError: 404,
    ConflictError: 409,
    LimitError: 413,
    QueueFullError: 429,
    UnavailableError: 503,
    DiskFullError: 507,
}
_PATH_SEGMENT_PATTERN = re.compile(r"""\[(\d+)\]|\[['"](.*?)['"]\]|(\w+)""")
_PARAMETER_MARKUP_PATTERN = re.compile(r"`(\w+)`")
log = logging.getLogger(__name__)

type PathSegments = Sequence[str | int]


def split_json_path(path: str) -> list[str | int]:
    """Split a path such as `candidates[0].tail` into `["candidates", 0, "tail"]`."""
    return [int(index) if index else key or name for index, key, name in _PATH_SEGMENT_PATTERN.findall(path)]


def join_json_path(segments: PathSegments) -> str:
    parts = (f"[{segment}]" if isinstance(segment, int) else f".{segment[:80]}" for segment in segments)
    return "".join(parts).removeprefix(".")


def describe_json_path(segments: PathSegments) -> str:
    """Format a path for end users: `["candidates", 0, "tail"]` as "Candidate 1, tail"."""
    parts: list[str] = []
    for previous, segment in zip([None, *segments], segments, strict=False):
        if isinstance(segment, str):
            parts.append(segment[:80].replace("_", " "))
        elif isinstance(previous, str) and previous.endswith("s"):
            parts[-1] = f"{re.sub('ies$', 'y', parts[-1]).removesuffix('s')} {segment + 1}"
        else:
            parts.append(f"member {segment + 1}")
    text = ", ".join(parts)
    return text[:1].upper() + text[1:]


class ProblemDetails(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="A stable identifier of the cause. Branch on this, never on `detail` or `message`.")
    detail: str = Field(description="The cause, its location, and how to fix it.")
    message: str = Field(description="`detail` for end users: without JSON paths, routes or parameters.")
    place: list[str | int] | None = Field(None, description="The JSON path of the field at fault, as segments.")
    parameters: list[str] | None = Field(None, description="The options and fields that `detail` names.")
    resource_id: str | None = Field(None, description="The hypergraph or model whose state causes the error.")
    request_id: str | None = Field(None, description="Identifies this request in the service's log.")
    choices: dict[str, list[str]] | None = Field(
        None, description="For an ambiguous file: the options that resolve it, each with its possible values."
    )
    readings: list[FileInterpretation] | None = Field(
        None, description="For an ambiguous file: each possible interpretation."
    )
    verdict: ReviewResult | None = Field(None, description="For suggestions that fail the checks.")
    needed_by: list[str] | None = Field(None, description="The unfinished models and fills that need a hypergraph.")


def build_problem_response(
    status: int,
    code: str,
    detail: str,
    headers: Mapping[str, str] | None = None,
    message: str | None = None,
    place: PathSegments = (),
    **members: Any,
) -> Response:
    """Build an error response. `message` defaults to `detail`, and `members` are extension members."""
    detail = _truncate_detail(detail)
    place = [segment if isinstance(segment, int) else _truncate_detail(segment[:80]) for segment in place]
    parameters = [*(place if len(place) == 1 else ()), *_PARAMETER_MARKUP_PATTERN.findall(detail)]
    body = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": code,
        "detail": detail,
        "message": _PARAMETER_MARKUP_PATTERN.sub(
            lambda name: name[1].replace("_", " "), _truncate_detail(message or detail)
        ),
        "place": place or None,
        "parameters": list(dict.fromkeys(map(str, parameters))) or None,
        "request_id": request_id.get(),
    }
    non_null_members = {name: value for name, value in (body | members).items() if value is not None}
    return Response(to_json(non_null_members, inf_nan_mode="null"), status, headers, PROBLEM_MEDIA_TYPE)


def _truncate_detail(text: str) -> str:
    """Truncate the middle of `text`, which keeps the advice at its end, and replace invalid Unicode."""
    if len(text) > _MAX_DETAIL_LENGTH:
        text = f"{text[: _MAX_DETAIL_LENGTH // 2]} ... {text[-_MAX_DETAIL_LENGTH // 2 :]}"
    return text.encode(errors="replace").decode()


def build_error_response(error: HyperfillError) -> Response:
    status = next(
        (status for error_type, status in _STATUS_BY_ERROR_TYPE.items() if isinstance(error, error_type)), 422
    )
    headers = RETRY_HEADERS if isinstance(error, StillTrainingError | QueueFullError | UnavailableError) else None
    members: dict[str, Any] = {}
    if error.path:
        place = split_json_path(error.path)
        members |= {"place": place, "message": str(error).replace(error.path, describe_json_path(place), 1)}
    if isinstance(error, RequestError):
        members |= {"message": error.message, "resource_id": error.resource_id}
    if isinstance(error, AmbiguousInputError):
        members |= {"choices": error.choices, "readings": error.readings}
    if isinstance(error, UnsafeAdditionError):
        members["verdict"] = error.verdict
    if isinstance(error, HypergraphInUseError):
        members["needed_by"] = error.job_ids
    return build_problem_response(status, error.code, str(error), headers, **members)


def _build_validation_response(errors: Sequence[Mapping[str, Any]]) -> Response:
    """Report the first three Pydantic errors on one line, each with its JSON path."""
    paths = [error["loc"][1:] if error["loc"][:1] == ("query",) else error["loc"] for error in errors[:3]]

    def format_errors(format_path: Callable[[PathSegments], str]) -> str:
        messages = [
            f"{format_path(path) or 'The request'}: {error['msg'].removeprefix('Value error, ').rstrip('.')}."
            for path, error in zip(paths, errors, strict=False)
        ]
        return " ".join(messages) + (f" And {len(errors) - 3} more." if len(errors) > 3 else "")

    return build_problem_response(
        422, "invalid_request", format_errors(join_json_path), None, format_errors(describe_json_path), paths[0]
    )


def register_error_handlers(app: FastAPI, routers: Sequence[APIRouter]) -> None:
    routes = [route for router in routers for route in router.routes if isinstance(route, APIRoute)]

    @app.exception_handler(HyperfillError)
    async def handle_hyperfill_error(_: Request, error: HyperfillError) -> Response:
        return build_error_response(error)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        return _build_validation_response(error.errors())

    @app.exception_handler(HTTPException)
    async def handle_http_exception(request: Request, error: HTTPException) -> Response:
        if error.status_code not in (404, 405):
            return build_problem_response(error.status_code, "malformed_request", error.detail, error.headers)
        path = request.scope["path"]
        detail = f"There is no {request.method} {path[:200]}. /docs lists the routes."
        # Starlette's `Allow` header lists only the methods of the first route that matches the path.
        allowed_methods = sorted(
            {method for route in routes if route.path_regex.match(path) for method in route.methods or ()}
        )
        if allowed_methods:
            return build_problem_response(405, "method_not_allowed", detail, {"Allow": ", ".join(allowed_methods)})
        code = "route_not_found" if error.status_code == 404 else "method_not_allowed"
        return build_problem_response(error.status_code, code, detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def handle_client_disconnect(_: Request, error: ClientDisconnect) -> Response:
        return build_problem_response(
            400, "malformed_request", "The connection closed before the whole request had arrived."
        )

    @app.exception_handler(MemoryError)
    async def handle_memory_error(_: Request, error: MemoryError) -> Response:
        return build_problem_response(
            413,
            "out_of_memory",
            "The service ran out of memory. Send a smaller request, or give the service more memory.",
        )

    @app.exception_handler(OSError)
    async def handle_os_error(_: Request, error: OSError) -> Response:
        if error.errno != errno.ENOSPC:
            raise error
        return build_problem_response(
            507, DiskFullError.code, "The disk for the service's temporary files is full. Nothing was stored."
        )

    @app.exception_handler(sa.exc.DataError)
    async def handle_data_error(_: Request, error: sa.exc.DataError) -> Response:
        return build_problem_response(
            413, LimitError.code, f"The database cannot store this value: {get_error_summary(error)}."
        )

    async def handle_database_outage(_: Request, error: Exception) -> Response:
        log.warning("The database is not available: %s", get_error_summary(error))
        if is_disk_full(error):
            return build_error_response(DiskFullError())
        return build_problem_response(
            503, "database_unavailable", "The database is not available. Try again shortly.", RETRY_HEADERS
        )

    for error_type in TRANSIENT_DATABASE_ERRORS:
        app.add_exception_handler(error_type, handle_database_outage)
