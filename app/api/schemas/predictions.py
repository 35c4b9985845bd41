"""Request and response bodies of the routes for predictions."""

from typing import Annotated, Self, TypedDict

from pydantic import BaseModel, Field, SkipValidation, model_validator

from app.api.schemas.common import HYPERGRAPH_PLACEHOLDER, NodeIds, RequestBody, build_example_config
from app.formats import HyperedgeInput, NodeInput, SideInput
from models.core.results import Completion, CompletionQuery, ScoreSemantics
from models.prediction.node_lookup import NodeFilter


class PredictionRequest(RequestBody):
    model: str | None = None
    hypergraph: str | None = Field(
        None, description="Instead of `model`: use the newest ready model of this hypergraph that supports the query."
    )
    explain: bool = Field(False, description="Add `evidence` to each result.")

    @model_validator(mode="after")
    def _check_single_source(self) -> Self:
        if (self.model is None) == (self.hypergraph is None):
            raise ValueError("Pass the id of either `model` or `hypergraph`, but not both")
        return self


class _NewNodesRequest(PredictionRequest):
    nodes: list[NodeInput] = Field(
        [],
        description="Nodes that the model has not seen, described as in an upload, for this request only. One whose "
        "id the model has is ignored.",
    )


class ScoreRequest(_NewNodesRequest):
    model_config = build_example_config(
        hypergraph=HYPERGRAPH_PLACEHOLDER, candidates=["pyr + nadh -> lac + nad", ["glc", "co2", "nad"]]
    )

    candidates: list[HyperedgeInput]


class ReactionSides(TypedDict):
    """The two sides of a reaction, in either order."""

    left: SideInput
    right: SideInput


class DirectionRequest(_NewNodesRequest):
    model_config = build_example_config(
        hypergraph=HYPERGRAPH_PLACEHOLDER, reactions=[{"left": ["g6p", "adp"], "right": ["glc", "atp"]}]
    )

    reactions: list[Annotated[ReactionSides | HyperedgeInput, SkipValidation]]


class _NodeFilterRequest(PredictionRequest):
    types: NodeIds = Field([], description="Propose only nodes of these types.")
    among: NodeIds = Field([], description="Propose only these nodes.")

    @property
    def limits(self) -> NodeFilter:
        return NodeFilter(self.types, self.among)


class CompleteRequest(_NodeFilterRequest):
    model_config = build_example_config(hypergraph=HYPERGRAPH_PLACEHOLDER, queries=[["glc", "atp", "g6p"]], limit=3)

    queries: list[Annotated[NodeIds, Field(min_length=1)]] = Field(fail_fast=True)
    limit: int = Field(10, ge=1, description="For each query.")


class SuggestRequest(_NodeFilterRequest):
    model_config = build_example_config(hypergraph=HYPERGRAPH_PLACEHOLDER, limit=5)

    limit: int = Field(100, ge=1)
    offset: int = Field(0, ge=0, lt=2**31)
    containing: NodeIds = Field([], description="Only suggestions that contain all of these nodes.")


class PredictionResponse[Item](BaseModel):
    model: str = Field(description="The id of the model that made the predictions.")
    meaning: ScoreSemantics
    results: list[Item]


class RankingResponse[Item](PredictionResponse[Item]):
    total: int = Field(description="The number of results across all pages.")


class CompletionResponse(PredictionResponse[list[Completion]]):
    queries: list[CompletionQuery] = Field(description="How each query was parsed.")
