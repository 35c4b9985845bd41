"""Request and response bodies of the routes for hypergraphs."""

from datetime import datetime
from typing import Annotated, Self

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from app.api.schemas.common import (
    MAX_REFERENCES,
    POOL_DESCRIPTION,
    REFERENCES_DESCRIPTION,
    NodeIds,
    RequestBody,
    ResourceName,
    StoredReport,
    build_example_config,
)
from app.api.schemas.models import ModelInfo
from app.formats import ExportFormat, HyperedgeInput, ImportReport, NodeInput, ReadOptions
from models.core.statistics import HypergraphStatistics
from models.gapfilling.schemas import ReviewResult

ExportFormatParameter = Annotated[ExportFormat, Query(alias="format")]
INSIST_DESCRIPTION = "Add even the suggestions that fail the checks."
_DEFAULT_MODEL_DESCRIPTION = (
    "The pinned model, which predictions for this hypergraph use. If null, they use the newest."
)


class _FileOptions(ReadOptions):
    model_config = ConfigDict(extra="forbid")

    dry_run: bool = Field(False, description="Return the report, and store nothing.")


class UploadOptions(_FileOptions):
    name: str | None = Field(None, description="By default the name inside the file, or else the file's own.")
    train: bool = Field(True, description="Start training the default model.")
    pool: str | None = Field(None, description=f"For the default model. {POOL_DESCRIPTION}")
    references: list[str] | None = Field(
        None, max_length=MAX_REFERENCES, description=f"For the default model. {REFERENCES_DESCRIPTION}"
    )

    @field_validator("references", mode="before")
    @classmethod
    def _split_references(cls, value: list[str] | str | None) -> list[str] | None:
        if value is None:
            return None
        joined = value if isinstance(value, str) else ",".join(value)
        return joined.replace(",", " ").split()

    @model_validator(mode="after")
    def _check_train_enabled(self) -> Self:
        if not self.train and (self.pool or self.references):
            raise ValueError("`pool` and `references` are for the default model, and `train` is false")
        return self


class ChildOptions(_FileOptions):
    name: str | None = None
    train: bool = Field(False, description="Train it as `model` was trained, or else as the parent's default model.")


class ChildRequest(RequestBody):
    model_config = build_example_config(name="With one more reaction", hyperedges=["pyr + nadh -> lac + nad"])

    name: str | None = None
    model: str | None = Field(default=None, description="The model that made the `suggestions`.")
    suggestions: NodeIds = Field(default=[], description="Ids from /suggest.")
    insist: bool = Field(default=False, description=INSIST_DESCRIPTION)
    hyperedges: list[HyperedgeInput] = Field(default=[])
    nodes: list[NodeInput] = Field(default=[])

    @model_validator(mode="after")
    def _check_model_given(self) -> Self:
        if self.suggestions and self.model is None:
            raise ValueError("`suggestions` needs `model`, the id of the model that made them")
        return self


class HypergraphUpdate(RequestBody):
    model_config = build_example_config(name="A better name")

    name: ResourceName | None = None
    default_model: str | None = Field(None, description=_DEFAULT_MODEL_DESCRIPTION)

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("send `name`, `default_model` or both")
        return self


class _HypergraphBase(BaseModel):
    name: str | None
    directed: bool
    metabolic: bool = Field(description="Whether the hyperedges are chemical reactions, so that flux checks apply.")
    node_count: int
    hyperedge_count: int = Field(
        description="All hyperedges, including duplicates, single nodes and one-sided reactions."
    )
    untrainable: str | None = Field(description="Why the default model can't be trained on it, if it can't.")


class HypergraphPreview(_HypergraphBase):
    """What an upload would store."""

    report: StoredReport[ImportReport]
    statistics: StoredReport[HypergraphStatistics]


class HypergraphSummary(_HypergraphBase):
    id: str
    parent: str | None = Field(description="The hypergraph that this one extends, for as long as that exists.")
    default_model: str | None = Field(description=_DEFAULT_MODEL_DESCRIPTION)
    created_at: datetime


class HypergraphInfo(HypergraphSummary, HypergraphPreview):
    """A stored hypergraph."""


class CreatedHypergraph(HypergraphInfo):
    model: ModelInfo | None = Field(description="Null if no training was asked for, or `untrainable` says why.")
    verdict: ReviewResult | None = Field(description="The result of the checks, if suggestions were added.")


class NodeInfo(BaseModel):
    id: str
    name: str | None
    formula: str | None
    compartment: str | None
    type: str | None
    degree: int
