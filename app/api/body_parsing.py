"""Request body parsing.

Routes parse their own bodies. FastAPI would build each body twice, as plain Python and then as a model, on the event
loop and without a size limit that its error could name.
"""

import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from io import BufferedReader
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, NamedTuple, cast

import numpy as np
from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, TypeAdapter, ValidationError
from starlette.datastructures import UploadFile
from starlette.types import Message

from app.api.schemas.common import MAX_REFERENCES, WaitParameter
from app.formats import Upload
from app.settings import MEGABYTE, Settings
from models.core.errors import InvalidInputError, LimitError

_WAIT_ADAPTER = TypeAdapter[float](WaitParameter)
_MAX_INLINE_BYTES = 16_384  # parsing this much is faster than dispatching to a thread
_BYTES_PER_LIST, _BYTES_PER_VALUE = 64, 8


class UploadForm(NamedTuple):
    """An uploaded form. Its files stay in temporary storage until `read_files` is called."""

    file: UploadFile
    secondary_file: UploadFile | None  # a second file, such as a table of nodes
    fields: dict[str, str]

    async def read_files(self) -> tuple[Upload, Upload | None]:
        secondary_file = (
            Upload(await self.secondary_file.read(), self.secondary_file.filename) if self.secondary_file else None
        )
        return Upload(await self.file.read(), self.file.filename), secondary_file

    def merge_options[Body: BaseModel](self, query_options: Body) -> Body:
        """Return `query_options` overridden by the form's fields."""
        try:
            return query_options.model_validate(query_options.model_dump() | self.fields)
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from None


JSON_BODY_NAME = "body.json"
IDEMPOTENCY_HEADER = "Idempotency-Key"


async def read_json_body[Body: BaseModel](request: Request, schema: type[Body], settings: Settings) -> Body:
    """Parse and validate the JSON body as `schema`. An empty body is treated as `{}`."""
    content = await _limit_body_size(request, settings.max_request_mb, "HYPERFILL_MAX_REQUEST_MB").body() or b"{}"
    if IDEMPOTENCY_HEADER in request.headers:
        request.state.body_digest = hashlib.sha256(content).hexdigest()
    try:
        if len(content) <= _MAX_INLINE_BYTES:
            return schema.model_validate_json(content)
        return await run_in_threadpool(_parse_large_json, schema, content, settings)
    except ValidationError as error:
        raise RequestValidationError(error.errors(include_input=False)) from None


def _parse_large_json[Body: BaseModel](schema: type[Body], content: bytes, settings: Settings) -> Body:
    """Check the number of containers and values in `content`, then parse it.

    A parsed list takes about 100 times the memory of its brackets, so the size limit alone is not enough.
    """
    max_bytes = max(settings.max_request_mb, 1) * MEGABYTE
    characters = np.frombuffer(content.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    structure = characters[
        ~np.logical_xor.accumulate(characters == ord('"'))
    ].tobytes()  # the bytes outside string literals
    container_count, value_count = structure.count(b"[") + structure.count(b"{"), structure.count(b",")
    if container_count > max_bytes / _BYTES_PER_LIST or value_count > max_bytes / _BYTES_PER_VALUE:
        raise LimitError(
            f"The request has too many JSON elements: the limit is {max_bytes / _BYTES_PER_LIST:,.0f} lists and "
            f"objects, and "
            f"{max_bytes / _BYTES_PER_VALUE:,.0f} values, in proportion to HYPERFILL_MAX_REQUEST_MB. Split it up."
        )
    return schema.model_validate_json(content)


def is_multipart_form(request: Request) -> bool:
    return _get_media_type(request) == "multipart/form-data"


def parse_wait_parameter(request: Request) -> float:
    """Parse `?wait` directly, for a route where FastAPI's parameter handling would take 10% of the request time."""
    if not request.scope["query_string"]:
        return 0
    try:
        return _WAIT_ADAPTER.validate_python(request.query_params.get("wait", 0))
    except ValidationError as error:
        raise RequestValidationError([detail | {"loc": ("query", "wait")} for detail in error.errors()]) from None


@asynccontextmanager
async def read_upload_form(
    request: Request, settings: Settings, secondary_field: str | None = None
) -> AsyncIterator[UploadForm]:
    """Read a multipart form, or a raw body as the file. `secondary_field` names an optional second file field."""
    request = _limit_body_size(request, settings.max_upload_mb, "HYPERFILL_MAX_UPLOAD_MB")
    if is_multipart_form(request):
        async with request.form(max_files=2, max_fields=MAX_REFERENCES + 50) as form:
            yield await _record_digest(request, _build_upload_form(form.multi_items(), secondary_field))
        return
    with SpooledTemporaryFile(MEGABYTE) as spool:
        file = UploadFile(
            cast(BinaryIO, spool), filename=JSON_BODY_NAME if _get_media_type(request).endswith("json") else None
        )
        async for chunk in request.stream():
            await file.write(chunk)
        await file.seek(0)
        yield await _record_digest(request, UploadForm(file, None, {}))


async def _record_digest(request: Request, form: UploadForm) -> UploadForm:
    """Hash the parts of `form` for `idempotency`. The raw body would not do: a retry has a new multipart boundary."""
    if IDEMPOTENCY_HEADER in request.headers:
        parts: list[object] = [sorted(form.fields.items())]
        for file in filter(None, (form.file, form.secondary_file)):
            digest = await run_in_threadpool(hashlib.file_digest, cast("BufferedReader", file.file), "sha256")
            parts.append((file.filename, digest.hexdigest()))
            await file.seek(0)
        request.state.body_digest = ascii(parts)
    return form


def _get_media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _build_upload_form(parts: list[tuple[str, UploadFile | str]], secondary_field: str | None) -> UploadForm:
    # A browser sends inputs that were left blank as empty text, or as a file with no name and no content.
    files = [(name, part) for name, part in parts if isinstance(part, UploadFile) and (part.filename or part.size)]
    file_fields = sorted(name for name, _ in files)
    if file_fields not in (["file"], ["file", secondary_field]):
        raise InvalidInputError(
            f"The form's files are in the fields {file_fields}. Send the file as `file` (curl -F file=@FILE)"
            + (f", and any second one as `{secondary_field}`." if secondary_field else ".")
        )
    text_parts = [(name, part) for name, part in parts if isinstance(part, str) and part]
    fields = dict(text_parts)
    if "references" in fields:  # the one field that may be repeated
        fields["references"] = ",".join(text for name, text in text_parts if name == "references")
    return UploadForm(dict(files)["file"], dict(files).get(secondary_field or ""), fields)


def _limit_body_size(request: Request, max_megabytes: float, setting_name: str) -> Request:
    """Wrap `request` so that a body larger than `max_megabytes` raises `LimitError`."""
    received_bytes = 0

    def check_size(size: int) -> None:
        if size > max_megabytes * MEGABYTE:
            raise LimitError(f"The request is larger than the limit of {max_megabytes:g} MB ({setting_name}).")

    async def receive() -> Message:
        nonlocal received_bytes
        message = await request.receive()
        check_size(received_bytes := received_bytes + len(message.get("body", b"")))
        return message

    check_size(int(request.headers.get("content-length", 0)))
    return Request(request.scope, receive)
