"""Decompress gzip and zip files, enforcing the upload size limit."""

import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from app.formats.messages import quote_values
from app.formats.options import ReadLimits, Upload
from models.core.errors import InvalidInputError

GZIP_MAGIC, ZIP_MAGIC = b"\x1f\x8b", b"PK\x03\x04"
_IGNORED_ZIP_MEMBER = re.compile(r"/$|^__MACOSX/|(^|/)(\.DS_Store|Thumbs\.db)$")


def read_limited_stream(stream: IO[bytes] | gzip.GzipFile, limits: ReadLimits, bytes_already_read: int = 0) -> bytes:
    """Read `stream`, raising `LimitError` as soon as `limits.upload_bytes` is exceeded, to stop decompression bombs."""
    content = io.BytesIO()
    while chunk := stream.read(2**20):
        content.write(chunk)
        limits.check_limit("upload_bytes", bytes_already_read + content.tell(), "The file expands to too many bytes")
    return content.getvalue()


def decompress_upload(file: Upload, limits: ReadLimits) -> Upload:
    """Extract the file from a gzip or a single-member zip. Return the content of any other file unchanged."""
    name = (file.filename or "").lower()
    content = _decompress_gzip(file.content, limits)
    if not content.startswith(ZIP_MAGIC):
        return Upload(content, name.removesuffix(".gz"))
    with open_zip(content) as archive:
        if _is_office_document(archive.namelist()):
            return Upload(content, name.removesuffix(".gz"))
        members = [member for member in archive.infolist() if not _IGNORED_ZIP_MEMBER.search(member.filename)]
        if len(members) != 1:
            raise InvalidInputError(
                f"The file is a zip archive of {len(members)} files "
                f"({quote_values([entry.filename for entry in members])}). "
                "Unpack it, and send one file at a time."
            )
        with archive.open(members[0]) as stream:
            content = _decompress_gzip(read_limited_stream(stream, limits), limits)
    return Upload(content, members[0].filename.lower().removesuffix(".gz"))


def _is_office_document(names: list[str]) -> bool:
    return "[Content_Types].xml" in names or "xl/workbook.xml" in names or "mimetype" in names


@contextmanager
def open_zip(content: bytes) -> Iterator[zipfile.ZipFile]:
    """Open `content` as a zip archive, converting archive errors to `InvalidInputError`."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError, OSError) as error:
        message = f"The workbook or zip archive is truncated, damaged or protected by a password: {error}."
        raise InvalidInputError(message) from None


def _decompress_gzip(content: bytes, limits: ReadLimits) -> bytes:
    limits.check_limit("upload_bytes", len(content), f"The file has {len(content):,} bytes")
    if not content.startswith(GZIP_MAGIC):
        return content
    try:
        return read_limited_stream(gzip.GzipFile(fileobj=io.BytesIO(content)), limits)
    except (EOFError, OSError, zlib.error) as error:
        raise InvalidInputError(f"The gzip file is truncated or damaged: {error}.") from None
