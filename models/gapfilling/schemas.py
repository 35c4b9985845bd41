"""The settings of a fill, its report, and the verdict on suggestions that a user chose."""

from typing import Annotated, Literal, NotRequired, TypedDict

from pydantic import BaseModel, ConfigDict, Field

from models.core.errors import InvalidInputError
from models.core.results import Suggestion

RejectionReason = Literal["energy", "mass", "runaway", "unwanted_growth", "unbalanced", "duplicate"]


class CycleStep(TypedDict):
    """A reaction in a cycle. `equation` is written in the direction of its flux."""

    id: str
    equation: str
    flux: float
    added: bool


class LeakCycle(TypedDict):
    """Reactions that together produce energy or mass with every exchange closed."""

    kind: Literal["energy", "mass"]
    makes: list[str]
    steps: list[CycleStep]


class AlternativeReaction(TypedDict):
    id: str
    name: str | None
    equation: str
    score: float | None


class AddedReaction(Suggestion):
    """An added reaction. An exchange has no rank or score, so both are 0."""

    lower_bound: float
    upper_bound: float
    reason: Literal["growth", "exchange", "rank", "chosen"]
    why: str
    needed_for: list[str]  # the conditions that fail without it
    blocked_without: list[str]  # the biomass precursors that cannot be produced without it
    alternatives: list[AlternativeReaction]  # each could replace it
    warnings: list[str]


class RejectedReaction(AlternativeReaction):
    reason: RejectionReason
    why: str
    cycle: NotRequired[LeakCycle]


class ConditionResult(TypedDict):
    """The result for one condition. `before` and `after` are the maximum flux through the objective."""

    name: str
    grows: bool  # as requested
    before: float
    after: float
    met: bool
    why: str | None  # None if the condition is met
    medium: dict[str, float]  # by exchange of the filled model, as cobra's `model.medium` takes it
    blocked_precursors: list[str]
    missing_nutrients: list[str]
    unknown_compounds: list[str]  # compounds of the medium that are in neither the draft nor the pool
    max_growth: NotRequired[float | None]  # if `min_growth` is out of reach: the most that the medium can feed


class FillReport(TypedDict):
    summary: str
    min_growth: float | None
    conditions: list[ConditionResult]
    added: list[AddedReaction]
    passed_over: list[RejectedReaction]
    leads: list[Suggestion]  # the next-ranked suggestions, neither checked nor added
    draft_cycles: list[LeakCycle]  # cycles that are already in the draft
    notes: list[str]
    timed_out: NotRequired[bool]  # the search stopped at `time_limit`, with the valid additions found so far


class ReviewResult(TypedDict):
    """The review of user-selected suggestions. `added` would be added, and `refused` only with `insist`."""

    safe: bool
    summary: str
    added: list[AddedReaction]
    refused: list[RejectedReaction]
    growth_before: float | None
    growth_after: float | None
    draft_cycles: list[LeakCycle]
    notes: list[str]


class UnsafeAdditionError(InvalidInputError):
    code = "unsafe_addition"

    def __init__(self, verdict: ReviewResult) -> None:
        super().__init__(verdict["summary"])
        self.verdict = verdict


MAX_CONDITIONS = 1000
MAX_TOP = 2000

Medium = dict[str, Annotated[float, Field(ge=0)]]


class GrowthCondition(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    name: str | None = None
    medium: Medium | Literal["complete"] | None = Field(
        default=None,
        description="The greatest uptake of each external compound. All other uptakes are closed. `complete` opens "
        "every exchange of the draft. Left out: the draft's own bounds.",
    )
    grows: bool = Field(default=True, description="False: no addition may make it grow here.")
    secretes: list[str] = Field(default=[], description="Compounds that it must be able to secrete while it grows.")
    source: str | None = Field(
        default=None,
        description="The compound of `medium` that a row of a growth table tests. If it matches no metabolite, the "
        "condition is never met.",
    )


class FillSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    conditions: list[GrowthCondition] = Field(
        default=[], max_length=MAX_CONDITIONS, description="Left out: growth within the draft's own bounds."
    )
    min_growth: float | None = Field(
        default=None,
        gt=0,
        description="The flux through the objective that counts as growth. By default, a draft that grows at all "
        "needs nothing.",
    )
    top: int | None = Field(
        default=None,
        ge=0,
        le=MAX_TOP,
        description="After what growth needs, add this many of the best suggestions that pass the checks. By default, "
        "none for a draft with an objective, and otherwise up to 25 with a score above 0.5.",
    )
    objective: str | None = Field(default=None, description="A reaction of the draft, in place of its own objective.")
    forbid: list[str] = Field(default=[], description="Ids of pool reactions that must not be added.")
    weights: dict[str, Annotated[float, Field(ge=0)]] = Field(
        default={},
        description="Your own evidence for pool reactions by id, such as homology scores. Higher is likelier, on any "
        "scale.",
    )
    time_limit: float = Field(
        default=600,
        gt=0,
        le=86_400,
        description="Seconds after which the search stops with the best valid result so far.",
    )
    explain: bool = Field(default=False, description="Give each addition the `evidence` for its score.")
