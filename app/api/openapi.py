"""Add what FastAPI cannot infer to the OpenAPI document: request bodies, error responses and authentication."""

import json
from collections.abc import Collection
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel, TypeAdapter

from app.api.body_parsing import IDEMPOTENCY_HEADER
from app.api.error_handlers import PROBLEM_MEDIA_TYPE, ProblemDetails
from app.api.idempotency import MAX_KEY_LENGTH
from app.api.schemas.common import WaitParameter

GLYCOLYSIS = {
    "name": "Central metabolism, simplified",
    "hyperedges": [
        "glc + atp -> g6p + adp",
        "g6p <=> f6p",
        "f6p + atp -> fdp + adp",
        "fdp + h2o -> f6p + pi",
        "fdp <=> dhap + g3p",
        "dhap <=> g3p",
        "g3p + nad + pi <=> dpg + nadh",
        "dpg + adp <=> pg3 + atp",
        "pg3 <=> pg2",
        "pg2 <=> pep + h2o",
        "pep + adp -> pyr + atp",
        "pyr + coa + nad -> accoa + co2 + nadh",
        "pyr -> acald + co2",
        "acald + nadh <=> etoh + nad",
        "acald + nad + h2o -> ac + nadh",
        "accoa + pi <=> actp + coa",
        "actp + adp <=> ac + atp",
        "pep + co2 + h2o -> oaa + pi",
        "oaa + atp -> pep + co2 + adp",
        "accoa + oaa + h2o -> cit + coa",
        "cit <=> icit",
        "icit + nadp -> akg + co2 + nadph",
        "akg + coa + nad -> succoa + co2 + nadh",
        "succoa + adp + pi <=> succ + coa + atp",
        "succ + q8 -> fum + q8h2",
        "fum + h2o <=> mal",
        "mal + nad <=> oaa + nadh",
        "mal + nadp -> pyr + co2 + nadph",
        "icit -> glx + succ",
        "accoa + glx + h2o -> mal + coa",
        "g6p + nadp -> pgl + nadph",
        "pgl + h2o -> pgc",
        "pgc + nadp -> ru5p + co2 + nadph",
        "ru5p <=> r5p",
        "ru5p <=> xu5p",
        "r5p + xu5p <=> g3p + s7p",
        "g3p + s7p <=> e4p + f6p",
        "e4p + xu5p <=> f6p + g3p",
        "nadh + q8 -> nad + q8h2",
        {"tail": {"q8h2": 2, "o2": 1}, "head": {"q8": 2, "h2o": 2}},
        {"id": "ATPM", "tail": ["atp", "h2o"], "head": ["adp", "pi"]},
    ],
    "nodes": [{"id": "glc", "name": "glucose"}, {"id": "pyr", "name": "pyruvate"}, {"id": "lac", "name": "lactate"}],
}


_REF_TEMPLATE = "#/components/schemas/{model}"
_IDEMPOTENCY_PARAMETER = {
    "name": IDEMPOTENCY_HEADER,
    "in": "header",
    "description": "A unique text. For 24 hours, a retry with the same key returns the first request's resource.",
    "schema": {"type": "string", "minLength": 1, "maxLength": MAX_KEY_LENGTH},
}
# Without `content`, so that generated clients type the result of an upload as the stored hypergraph, not as a union.
DRY_RUN_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"description": "With `dry_run`: the body of 201, without the fields that only a stored hypergraph has."}
}
FILE_RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {"*/*": {}}}}
CSV_RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}}


def describe_json_body(schema: Any, required: bool = True) -> dict[str, Any]:
    """Return the `openapi_extra` of a route with a JSON body of type `schema`."""
    return {
        "requestBody": {"required": required, "content": {"application/json": {"schema": _build_json_schema(schema)}}}
    }


def describe_wait_parameter() -> dict[str, Any]:
    """Return the `openapi_extra` of a route that calls `parse_wait_parameter`."""
    return {
        "parameters": [{"name": "wait", "in": "query", "required": False, "schema": _build_json_schema(WaitParameter)}]
    }


def describe_file_body(**files: str) -> dict[str, Any]:
    """Return the `openapi_extra` of a multipart route. `files` maps each field name to its description."""
    properties = {name: {"type": "string", "format": "binary", "description": text} for name, text in files.items()}
    form = {"type": "object", "required": ["file"], "properties": properties}
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": form}}}}


def describe_upload_body(schema: Any, options: type[BaseModel], example: Any = None) -> dict[str, Any]:
    """Return the `openapi_extra` of a route that accepts JSON or a file of hyperedges."""
    body = describe_file_body(
        file="In any format that hyperfill reads.", node_table="Attributes and features of nodes."
    )
    content = body["requestBody"]["content"]
    content["multipart/form-data"]["schema"]["description"] = (
        f"These may be fields too: {', '.join(options.model_fields)}."
    )
    json_content = {"schema": _build_json_schema(schema)} | ({"example": example} if example else {})
    body["requestBody"]["content"] = {"application/json": json_content, **content}
    return body


def install_openapi_generator(app: FastAPI, requires_key: bool, public_paths: Collection[str]) -> None:
    """Replace `app.openapi` with a function that extends and caches the generated document."""
    generate_document, cached_document = app.openapi, dict[str, Any]()

    def get_document() -> dict[str, Any]:
        if not cached_document:
            cached_document.update(_extend_document(generate_document(), requires_key, public_paths))
        return cached_document

    app.openapi = get_document  # type: ignore[method-assign]


def _build_json_schema(annotation: Any) -> dict[str, Any]:
    return TypeAdapter(annotation).json_schema(ref_template=_REF_TEMPLATE)


def _move_defaults_to_descriptions(schema: dict[str, Any]) -> dict[str, Any]:
    """Edit a component of a request body. Code generators make a component's field required if it has a `default`."""
    for field in schema.get("properties", {}).values():
        if (default := field.pop("default", None)) is not None:
            field["description"] = f"{field.get('description', '')} Default: `{json.dumps(default)}`.".lstrip()
    return schema


def _extend_document(document: dict[str, Any], requires_key: bool, public_paths: Collection[str]) -> dict[str, Any]:
    schemas = document["components"]["schemas"]
    for unused in ("HTTPValidationError", "ValidationError"):
        del schemas[unused]
    schemas["Problem"] = _build_json_schema(ProblemDetails)
    for name, schema in schemas["Problem"].pop("$defs").items():
        schemas.setdefault(name, schema)
    problem_content = {PROBLEM_MEDIA_TYPE: {"schema": {"$ref": _REF_TEMPLATE.format(model="Problem")}}}
    if requires_key:
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            for content in operation.get("requestBody", {}).get("content", {}).values():
                for name, schema in content["schema"].pop("$defs", {}).items():
                    schemas.setdefault(name, _move_defaults_to_descriptions(schema))
            if operation["responses"].keys() & {"201", "202"}:
                operation.setdefault("parameters", []).append(_IDEMPOTENCY_PARAMETER)
            operation["responses"].pop("422", None)
            operation["responses"]["4XX"] = {
                "description": "The request was rejected. Nothing was stored.",
                "content": problem_content,
            }
            operation["responses"]["503"] = {"description": "Temporarily unavailable.", "content": problem_content}
            if requires_key and path not in public_paths:
                operation["security"] = [{"key": []}]
    return document
