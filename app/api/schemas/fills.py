"""Request and response bodies of the routes for fills."""

from typing import Any, Self, cast, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from app.api.schemas.common import (
    HYPERGRAPH_PLACEHOLDER,
    MAX_REFERENCES,
    MODEL_PLACEHOLDER,
    POOL_DESCRIPTION,
    REFERENCES_DESCRIPTION,
    JobInfo,
    NodeIds,
    RequestBody,
    ResourceName,
    build_example_config,
)
from app.api.schemas.hypergraphs import INSIST_DESCRIPTION
from app.api.schemas.models import TrainingRequest
from app.catalogue import CATALOGUE_NAME
from app.formats.fill_inputs.conditions import SourceElement
from models.core.errors import InvalidInputError
from models.gapfilling.schemas import MAX_CONDITIONS, FillReport, FillSettings, GrowthCondition, Medium

_TOP_LEVEL_TRAINING_FIELDS = ("pool", "references", "seed")
_EVALUATION_FIELDS = {"test", "test_fakes", "test_share", "split_seed", "cut_off"}


class ConditionOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str | None = Field(None, description="The media to take from a file of several: `M9`, `M9,LB` or `all`.")
    base: str | None = Field(None, description="The medium to which each row of growth results adds its compound.")
    element: SourceElement | None = Field(None, description="The element whose source the rows vary.")
    replaces: str | None = Field(
        None, description="The compounds to remove from `base` when a row's compound is added, or `none`."
    )
    hypergraph: str | None = Field(None, description="The draft, in whose ids the catalogue's media are then written.")


class RequestedCondition(GrowthCondition):
    medium: Medium | str | None = Field(  # type: ignore[assignment]
        default=None,
        description=(
            f"{GrowthCondition.model_fields['medium'].description} Any other text names a medium of GET /catalogue."
        ),
    )


class FillRequest(FillSettings):
    model_config = build_example_config(hypergraph=HYPERGRAPH_PLACEHOLDER, conditions=[{"medium": "M9"}])

    hypergraph: str | None = Field(None, description="The draft. One job trains a model of it and then fills it.")
    model: str | None = Field(None, description="Instead of `hypergraph`: a trained model with a pool.")
    pool: str | None = Field(None, description=f"{POOL_DESCRIPTION} Without `references`, `bigg` is the default.")
    references: NodeIds | None = Field(None, max_length=MAX_REFERENCES, description=REFERENCES_DESCRIPTION)
    seed: int | None = Field(None, ge=0, lt=2**32, description="The training seed.")
    training: TrainingRequest | None = Field(
        None,
        description="Other training settings. `suggest_only` defaults to true, and `evaluate` to false if the "
        "catalogue provides both the pool and the references, because they calibrate the scores.",
    )
    name: ResourceName | None = Field(None, description="For the hypergraph that the fill makes.")
    conditions: list[RequestedCondition] = Field(  # type: ignore[assignment]
        default=[], max_length=MAX_CONDITIONS, description=FillSettings.model_fields["conditions"].description
    )

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.model is None) == (self.hypergraph is None):
            raise ValueError("pass exactly one of `hypergraph` and `model`")
        for name in (*_TOP_LEVEL_TRAINING_FIELDS, "training"):
            if getattr(self, name) is None:
                continue
            if self.model is not None:
                raise ValueError(f"`{name}` applies to training, so it requires `hypergraph` instead of `model`")
            if self.training and name in self.training.model_fields_set:
                raise ValueError(f"`{name}` is also set in `training`. Set it once")
        return self

    def build_training_request(self) -> TrainingRequest:
        """Merge `training` with the top-level training fields, and apply a fill's defaults."""
        fields = self.training.model_dump(exclude_unset=True, exclude_none=True) if self.training else {}
        fields |= self.model_dump(include=set(_TOP_LEVEL_TRAINING_FIELDS), exclude_none=True)
        if not fields.get("references"):
            fields.setdefault("pool", CATALOGUE_NAME)
        if fields.get("target", "hyperedges") != "hyperedges":
            raise InvalidInputError(f'A fill requires `target` "hyperedges", not "{fields["target"]}".')
        if fields.get("method", "auto") == "auto":
            fields.setdefault("suggest_only", True)
            sources = [fields.get("pool"), *fields.get("references", [CATALOGUE_NAME])]
            if sources == [CATALOGUE_NAME, CATALOGUE_NAME] and not fields.keys() & _EVALUATION_FIELDS:
                fields.setdefault("evaluate", False)
        return TrainingRequest.model_validate(fields)


class ReviewRequest(RequestBody):
    model_config = build_example_config(model=MODEL_PLACEHOLDER, suggestions=["ID FROM /suggest"])

    model: str
    suggestions: NodeIds = Field(min_length=1, description="Ids from /suggest.")
    insist: bool = Field(False, description=INSIST_DESCRIPTION)


class FillSummary(JobInfo):
    model: str | None = Field(description="Null until a fill that trains its own model is ready.")
    draft: str = Field(description="The hypergraph that is filled.")
    hypergraph: str | None = Field(description="The draft with the additions, once ready and until it is deleted.")
    settings: FillSettings | None = Field(None, description="In a list, null unless `settings=true` is passed.")
    summary: str | None


FillInfo = create_model(
    "FillInfo",
    __base__=FillSummary,
    __doc__="The fields of the report are null until the fill is ready.",
    settings=FillSettings,
    **cast(dict[str, Any], {name: kind | None for name, kind in get_type_hints(FillReport).items()}),
)


class ConditionsResponse(BaseModel):
    conditions: list[GrowthCondition]


class WeightsResponse(BaseModel):
    weights: dict[str, float]


class MediumInfo(BaseModel):
    name: str
    description: str
    compounds: dict[str, float] = Field(description="The maximum uptake rate of each compound.")


class CatalogueInfo(BaseModel):
    id: str = Field(description="Names it as a `pool`, or among `references`.")
    installed: bool
    terms: str
    install: str | None = Field(default=None, description="How to install it, if it is not.")
    references: list[str] = []
    organisms: dict[str, str] = Field(default={}, description="The organism of each reference.")
    media: list[MediumInfo] = []
