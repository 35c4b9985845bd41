"""The schema of a model's `evaluation`."""

from typing import Literal

from pydantic import BaseModel, Field

MaskingStrategy = Literal["patches", "random", "latest", "given"]

DEFAULT_QUESTION = "Is it a real hyperedge or a sampled negative?"

_MASKING_TEMPLATES = {
    "patches": "{:,} {} held out in connected patches",
    "random": "{:,} {} held out at random",
    "latest": "the latest {:,} {} held out",
    "given": "your {:,} test {} held out",
}


class RecoveryPoint(BaseModel):
    """The number of held-out hyperedges among the `top` highest-ranked candidates."""

    top: int
    found: int
    baseline: int
    chance: float
    with_new_nodes: int = Field(description="Entries in the top that contain a node absent from the hypergraph.")


class Recovery(BaseModel):
    hiding: MaskingStrategy = Field(default="random", description="`patches`: whole pathways, as in real gaps.")
    hidden: int
    offered: int | None = Field(
        default=None, description="Held-out hyperedges in the pool. Only these can be recovered."
    )
    candidates: int
    candidates_with_new_nodes: int
    baseline: str = Field(default="counting degrees", description="The baseline reported with each metric.")
    near_copies: int = Field(default=0, description="References left out for being nearly the hypergraph itself.")
    top25: RecoveryPoint
    top100: RecoveryPoint
    curve: list[RecoveryPoint]
    at_random: Recovery | None = Field(default=None, description="The easier test, where `hiding` is `patches`.")


def describe_recovery(recovery: Recovery, plural_noun: str) -> str:
    top100 = recovery.top100
    text = (
        f"With {_MASKING_TEMPLATES[recovery.hiding].format(recovery.hidden, plural_noun)} among "
        f"{recovery.candidates:,} candidates, "
        f"{recovery.top25.found} came back in the top 25 and {top100.found} in the top 100 "
        f"({recovery.baseline}: {top100.baseline}, at random: {top100.chance:.1f})."
    )
    if recovery.offered is not None and recovery.offered < 0.9 * recovery.hidden:
        text += f" The pool could offer only {recovery.offered:,} of them."
    if random_recovery := recovery.at_random:
        text += (
            f" Of {random_recovery.hidden:,} held out at random, which is easier, the top 100 had "
            f"{random_recovery.top100.found}."
        )
    if recovery.near_copies:
        text += f" References left out of this test as near copies of the hypergraph: {recovery.near_copies:,}."
    return text


class MetricEstimate(BaseModel):
    value: float
    interval: tuple[float, float] = Field(description="95% confidence interval.")
    baseline: float | None = Field(default=None, description="The same metric for the best baseline.")


class ReliabilityPoint(BaseModel):
    predicted: float
    observed: float
    count: int


class Calibration(BaseModel):
    error: float = Field(description="Expected calibration error over ten bins.")
    points: list[ReliabilityPoint]


class Roc(BaseModel):
    """Points as (false positive rate, true positive rate)."""

    model: list[tuple[float, float]]
    baseline: list[tuple[float, float]]


class DirectionReport(BaseModel):
    held_out: int
    accuracy: MetricEstimate
    calibration: Calibration
    sides_accuracy: MetricEstimate | None = Field(
        default=None, description="Tail and head both exactly correct, predicted from the undirected set."
    )
    reversibility_auc: MetricEstimate | None = None


class Classification(BaseModel):
    """Metrics at a score threshold of 0.5."""

    precision: float
    recall: float
    f1: float


class PartnerReport(BaseModel):
    """Precision of each node's top ten predicted new partners on the held-out data."""

    nodes: int = Field(description="The number of random query nodes.")
    precision_at_10: MetricEstimate = Field(description="The baseline proposes the most popular nodes.")


class ForecastQuestion(BaseModel):
    question: str
    candidates: int
    happened: int
    promised: float = Field(description="The expected number of positives: the sum of the predicted probabilities.")
    rule: str = Field(description="The name of the baseline with the highest AUC for this question.")
    auc: MetricEstimate
    lift: float = Field(description="Average precision divided by the positive rate.")
    rule_lift: float


class ForecastReport(BaseModel):
    """Evaluation of a model trained on the data up to `cut_off`, over the following `horizon`."""

    cut_off: float
    horizon: float
    questions: dict[str, ForecastQuestion] = Field(description="By `again`, `closing`, `new_pair` and `new_group`.")


class Evaluation(BaseModel):
    summary: str = Field(description="How far to trust the model, in a few sentences.")
    question: str = Field(
        default=DEFAULT_QUESTION,
        description="What `auc`, `roc`, `calibration` and `classification` are about.",
    )
    better_than_counting: bool = Field(description="Whether the whole interval of `auc` is above its baseline.")
    baseline: str = Field(default="counting degrees", description="The best baseline, which `auc` is compared with.")
    baselines: dict[str, float] = Field(default={}, description="Each baseline's AUC, or 1 - AUC if that is higher.")
    split: Literal["random", "latest", "given"]
    split_id: str | None = Field(default=None, description="Equal for models with the same split and negatives.")
    held_out: int
    auc: MetricEstimate = Field(description="Over all the negatives that `question` refers to.")
    average_precision: MetricEstimate | None = Field(
        default=None, description="On the same examples as `auc`, with both classes weighted equally: 0.5 by chance."
    )
    auc_by_fake: dict[str, MetricEstimate]
    recall_at_k: MetricEstimate = Field(
        description="k is half of the held-out hyperedges: at most 0.5, and 0.25 by chance."
    )
    roc: Roc
    calibration: Calibration
    classification: Classification
    direction: DirectionReport | None = None
    recovery: Recovery | None = None
    partners: PartnerReport | None = None
    forecast: ForecastReport | None = None
