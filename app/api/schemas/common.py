"""Parameters and bodies that several routes share."""

from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from app.storage.jobs import JobStatus
from app.storage.new_hypergraph import MAX_NAME_LENGTH

WaitParameter = Annotated[float, Query(ge=0, le=86_400, description="Seconds to wait for a job to end.")]
LimitParameter = Annotated[int, Query(ge=0, le=1000)]
SearchParameter = Annotated[str, Query(max_length=1000)]
OffsetParameter = Annotated[int, Query(ge=0, lt=2**31)]
TableFormatParameter = Annotated[Literal["json", "csv"], Query(alias="format")]
ResourceName = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
NodeIds = Annotated[list[str], Field(fail_fast=True)]

MAX_REFERENCES = 1000
HYPERGRAPH_PLACEHOLDER, MODEL_PLACEHOLDER = "ID OF YOUR HYPERGRAPH", "ID OF YOUR MODEL"
POOL_DESCRIPTION = "A stored hypergraph whose hyperedges are the candidates to rank, or `bigg` for the catalogue's."
REFERENCES_DESCRIPTION = (
    "Stored hypergraphs of the same kind to learn from. `bigg` stands for all of the catalogue's, which are the "
    "default with its pool."
)


def build_example_config(**body: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [body]})


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class RenameRequest(RequestBody):
    model_config = build_example_config(name="A better name")

    name: ResourceName | None


# Not a `type` statement, which would add an OpenAPI component that is only a reference to another.
_Report = TypeVar("_Report")
StoredReport = Annotated[_Report | SkipJsonSchema[dict[str, Any]], Field(union_mode="left_to_right")]
"""A stored report. If an earlier version stored it with another schema, it is returned unchanged."""


class Page[Item](BaseModel):
    items: list[Item]
    total: int


class JobInfo(BaseModel):
    id: str
    name: str | None
    status: JobStatus
    progress: float = Field(description="From 0 to 1.")
    error: str | None = Field(description="Why it failed.")
    error_code: str | None = Field(description="A stable identifier of the cause of `error`.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class HealthResponse(BaseModel):
    status: Literal["ok"] = "ok"


class ReadinessResponse(HealthResponse):
    workers: int
