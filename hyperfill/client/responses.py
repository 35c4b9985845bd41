"""Response types. At run time they are the API's JSON as plain dicts."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from hyperfill.client.optional_dependencies import import_optional
from hyperfill_shared.rows import build_completion_rows, flatten_energy

if TYPE_CHECKING:
    import pandas

Json = dict[str, Any]


class GibbsEnergy(TypedDict):
    value: float
    uncertainty: float


class Score(TypedDict):
    score: float | None
    known: bool
    unknown_nodes: list[str]
    resolved_equation: NotRequired[str]
    delta_g: NotRequired[GibbsEnergy | None]
    isolated_nodes: NotRequired[list[str]]
    choices: NotRequired[dict[str, list[str]]]
    evidence: NotRequired[Json]


class Direction(TypedDict):
    tail: list[str]
    head: list[str]
    tail_coefficients: list[float] | None
    head_coefficients: list[float] | None
    equation: str
    resolved_equation: str
    probability: float | None
    reversible: float | None
    known: bool
    predicted_probability: float | None
    delta_g: GibbsEnergy | None
    unknown_nodes: list[str]
    choices: NotRequired[dict[str, list[str]]]
    evidence: NotRequired[Json]


class Completion(TypedDict):
    node: str
    name: str | None
    score: float
    known: bool
    evidence: NotRequired[Json]


class Suggestion(TypedDict):
    id: str
    rank: int
    name: str | None
    score: float
    known: bool
    nodes: list[str]
    tail: list[str] | None
    head: list[str] | None
    tail_coefficients: list[float] | None
    head_coefficients: list[float] | None
    equation: str
    named_equation: str
    direction_probability: float | None
    reversible: float | None
    delta_g: GibbsEnergy | None
    dead_ends: list[Json]
    new_nodes: list[str]
    subsystem: str | None
    pathway: Json | None
    references: int | None
    evidence: NotRequired[Json]


class Results[Result](list[Result]):
    """A list of results, in request order or by descending score. `answer` is the full API response."""

    def __init__(self, answer: Json) -> None:
        super().__init__(answer["results"])
        self.answer = answer

    def rows(self) -> list[Json]:
        """Return one flat dict per result. `delta_g` is a number, beside `delta_g_uncertainty`."""
        return list(map(flatten_energy, self.answer["results"]))

    def to_pandas(self) -> pandas.DataFrame:
        """Return `rows()` as a DataFrame."""
        return build_data_frame(self.rows())


class Completions(Results[list[Completion]]):
    """One ranked list of completions per query."""

    def __init__(self, answer: Json, queries: list[list[str]]) -> None:
        super().__init__(answer)
        self.queries = queries

    def rows(self) -> list[Json]:
        """Return one flat dict per completion, with its query and rank."""
        return build_completion_rows(self.queries, self)


def build_data_frame(rows: list[Json], first_columns: Iterable[str] = ()) -> pandas.DataFrame:
    """Return `rows` as a DataFrame that starts with `first_columns`, even if `rows` is empty."""
    columns = dict.fromkeys([*first_columns, *(column for row in rows for column in row)])
    return import_optional("pandas").DataFrame(rows, columns=list(columns))
