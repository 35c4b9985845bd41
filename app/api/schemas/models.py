"""Request and response bodies of the routes for models."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, Field

from app.api.schemas.common import (
    MAX_REFERENCES,
    POOL_DESCRIPTION,
    REFERENCES_DESCRIPTION,
    JobInfo,
    NodeIds,
    ResourceName,
    StoredReport,
    build_example_config,
)
from models.learning.evaluation_report import Evaluation
from models.learning.evaluation_split import SplitRecord
from models.learning.loss_history import LossHistory
from models.learning.settings import RequestedSettings, TrainingSettings
from models.pools.matching import PoolReport
from models.pools.references import ReferenceReport


class TrainingRequest(RequestedSettings):
    model_config = build_example_config(method="auto", seed=0)

    name: ResourceName | None = None
    pool: str | None = Field(None, description=POOL_DESCRIPTION)
    references: NodeIds | None = Field(None, max_length=MAX_REFERENCES, description=REFERENCES_DESCRIPTION)
    test: str | None = Field(
        None,
        description=(
            "A stored hypergraph of positive hyperedges to evaluate on, instead of a random split. "
            "Those that are also in the model's hypergraph are held out."
        ),
    )
    test_fakes: str | None = Field(None, description="A stored hypergraph of negatives to evaluate against.")

    @property
    def has_pool(self) -> bool:
        return self.pool is not None


class ModelInfo(JobInfo):
    hypergraph: str
    pool: str | None = Field(description="The model keeps its own copy of the candidates, so this may be deleted.")
    references: list[str] = Field(description="The model keeps what it needs of them, so these may be deleted.")
    test: str | None
    test_fakes: str | None
    settings: TrainingSettings = Field(
        description="The settings that training uses. Null where one does not apply or depends on the data."
    )
    requested_settings: TrainingSettings = Field(description="As in the request, with null for each default.")
    directed: bool | None = Field(description="Whether it supports /direction. Null until it is ready.")
    pool_report: StoredReport[PoolReport] | None
    reference_report: ReferenceReport | None
    evaluation: StoredReport[Evaluation] | None
    loss_history: LossHistory | None = Field(description="For the four networks. Null in lists of models.")

    @classmethod
    def from_row(cls, row: Mapping[Any, Any]) -> Self:
        settings = {"settings": row["resolved_settings"] or row["settings"], "requested_settings": row["settings"]}
        return cls.model_validate({"loss_history": None, **row, **settings})


class MethodInfo(BaseModel):
    name: str
    title: str
    description: str
    targets: list[str]
    needs_direction: bool
    settings: list[str] = Field(description="Those that apply to it, besides the ones that apply to all methods.")


class TargetInfo(BaseModel):
    name: str
    question: str


class MethodsResponse(BaseModel):
    methods: list[MethodInfo]
    targets: list[TargetInfo]


class SplitResponse(BaseModel):
    model: str
    records: list[SplitRecord] = Field(description="The test positives, the test negatives, then the training set.")


class EmbeddingsResponse(BaseModel):
    model: str
    nodes: list[str]
    vectors: list[list[float]] = Field(description="One for each of `nodes`.")
