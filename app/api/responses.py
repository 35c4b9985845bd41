"""Large JSON responses, CSV responses, streamed embeddings and splits, and file downloads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from typing import Any
from urllib.parse import quote

from fastapi import Response
from pydantic_core import to_json

from hyperfill_shared import rows
from hyperfill_shared.safe_csv import write_csv
from models.chemistry.equations import format_terms
from models.core.arrays import Floats
from models.core.results import Completion
from models.core.threads import make_chunk_slices
from models.learning.evaluation_split import SplitRecord

_VALUES_PER_CHUNK, _RECORDS_PER_CHUNK = 50_000, 2000
_SPLIT_COLUMNS = ("part", "label", "kind", "nodes", "equation", "source", "primary", "logit", "score")


def format_suggestions_csv(results: Sequence[Mapping[str, Any]]) -> str:
    return rows.to_csv(rows.SUGGESTION_COLUMNS, map(rows.build_suggestion_row, results))


def format_additions_csv(added: Sequence[Mapping[str, Any]]) -> str:
    return rows.to_csv(rows.ADDITION_COLUMNS, map(rows.build_addition_row, added))


def format_completions_csv(queries: Sequence[list[str]], results: Sequence[Sequence[Completion]]) -> str:
    return rows.to_csv(rows.COMPLETION_COLUMNS, rows.build_completion_rows(queries, results))


def stream_embeddings_csv(nodes: Sequence[str], vectors: Floats) -> Iterator[str]:
    header = ["node", *(f"x{column}" for column in range(vectors.shape[1]))]
    for chunk in _split_rows(vectors):
        text = write_csv(
            header, ([node, *row] for node, row in zip(nodes[chunk], vectors[chunk].tolist(), strict=True))
        )
        yield text.partition("\n")[2] if chunk.start else text


def stream_embeddings_json(model_id: str, nodes: Sequence[str], vectors: Floats) -> Iterator[bytes]:
    chunks = (vectors[chunk].tolist() for chunk in _split_rows(vectors))
    return _stream_json_array({"model": model_id, "nodes": nodes}, "vectors", chunks)


def stream_split_csv(records: Iterable[SplitRecord]) -> Iterator[str]:
    header = rows.to_csv(_SPLIT_COLUMNS, ())
    yield header
    for batch in batched(records, _RECORDS_PER_CHUNK, strict=False):
        yield rows.to_csv(_SPLIT_COLUMNS, map(_build_split_row, batch)).removeprefix(header)


def stream_split_json(model_id: str, records: Iterable[SplitRecord]) -> Iterator[bytes]:
    return _stream_json_array({"model": model_id}, "records", batched(records, _RECORDS_PER_CHUNK, strict=False))


def _build_split_row(record: SplitRecord) -> Mapping[str, Any]:
    if "nodes" in record:
        return record
    tail, head = record["tail"], record["head"]
    terms = [*((node, -amount) for node, amount in tail.items()), *head.items()]
    return {**record, "nodes": list(tail | head), "equation": format_terms(terms, record["reversible"])}


def _stream_json_array(fields: Mapping[str, Any], name: str, chunks: Iterable[Sequence[Any]]) -> Iterator[bytes]:
    """Yield a JSON object with `fields`, and then the array `name` with the items of all `chunks`."""
    yield to_json({**fields, name: []}).removesuffix(b"]}")
    for index, chunk in enumerate(chunks):
        yield (b"," if index else b"") + to_json(chunk)[1:-1]
    yield b"]}"


def _split_rows(vectors: Floats) -> list[slice]:
    return make_chunk_slices(len(vectors), max(_VALUES_PER_CHUNK // vectors.shape[1], 1))


def build_json_response(
    body: Mapping[str, Any], status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Serialize `body` without validation, which would double the cost. Use only for lists and dicts built by the
    service.
    """
    return Response(to_json(body, inf_nan_mode="null"), status, headers, "application/json")


def build_download_response(content: bytes | str, media_type: str, filename: str) -> Response:
    return Response(content, media_type=media_type, headers=build_attachment_headers(filename))


def build_attachment_headers(filename: str) -> dict[str, str]:
    """Return a `Content-Disposition` header with `filename` in ASCII and UTF-8 forms."""
    ascii_name = "".join(char if char.isascii() and (char.isalnum() or char in "._-") else "_" for char in filename)
    return {
        "Content-Disposition": f"attachment; filename=\"{ascii_name}\"; filename*=UTF-8''{quote(filename, safe='')}"
    }
