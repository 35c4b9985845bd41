"""Response types of predictions. They are plain dicts because a batch may contain 100,000 results."""

from typing import Literal, NotRequired, TypedDict


class NeighbourHyperedge(TypedDict):
    """A stored hyperedge that overlaps the candidate."""

    id: str
    name: str | None
    nodes: list[str]
    equation: str | None
    shared: list[str]
    jaccard: float
    size: int  # `nodes` and `shared` list at most 50 members; a larger hyperedge has no `equation`


class MassBalance(TypedDict):
    """Element and charge balance of a reaction. `difference` is head minus tail, as written."""

    status: Literal["balanced", "balanceable", "unbalanced", "unknown"]
    written: bool  # whether the input had sides; if not, there is no `difference`
    difference: dict[str, float]
    without_formula: list[str]


class DeadEnd(TypedDict):
    """A node that has no producer, or no consumer, unless the candidate is added."""

    node: str
    lacks: Literal["producer", "consumer"]


class WeakestMember(TypedDict):
    """The worst-fitting member. `doubt` is the predicted probability that it was substituted for another node."""

    node: str
    doubt: float


class FeatureContribution(TypedDict):
    """The effect of one feature group on the score's logit, relative to an average candidate."""

    kind: str
    effect: float


class GroupHistory(TypedDict):
    """The co-occurrence history of a group, as used by a forecast."""

    meetings: int  # number of stored hyperedges that contain the whole group
    last_meeting: float | None  # in the unit of the times; dates are seconds since 1970
    pairs: int
    pairs_that_met: int


class ReferenceSupport(TypedDict):
    """The model's references that contain the hyperedge."""

    names: list[str]  # the ten most similar to the hypergraph
    count: int
    of: int
    share: float  # fraction of references, each weighted by its similarity to the hypergraph
    forwards: NotRequired[int]  # number of references that allow flux in the written direction
    backwards: NotRequired[int]


class GibbsEnergy(TypedDict):
    """A reaction's ΔrG' in kJ/mol, in the direction shown, at 1 mM and pH 7.5. Negative is favourable."""

    value: float
    uncertainty: float  # one standard deviation


class SimilarReaction(TypedDict):
    """The known reaction with the most similar change of structure."""

    id: str | None  # null for a measured enzyme reaction that is not in the hypergraph
    name: str | None
    equation: str
    similarity: float  # from 0 to 1


class Evidence(TypedDict):
    """The information that the model used. A key is absent if the method or the data does not provide it."""

    nodes: list[str]  # stored ids of the members known to the model
    names: dict[str, str]  # display names of the nodes in this object
    equation: NotRequired[str]  # reactions only: the direction that the other fields refer to
    common_neighbours: NotRequired[list[str]]  # pairs only
    closest: NotRequired[list[NeighbourHyperedge]]
    balance: NotRequired[MassBalance]
    dead_ends: NotRequired[list[DeadEnd]]
    weakest_member: NotRequired[WeakestMember]
    contributions: NotRequired[list[FeatureContribution]]
    history: NotRequired[GroupHistory]
    references: NotRequired[ReferenceSupport]
    delta_g: NotRequired[GibbsEnergy]
    similar_transformation: NotRequired[SimilarReaction]
    smiles: NotRequired[dict[str, str]]  # structures of the members, and of those of `similar_transformation`


class Score(TypedDict):
    """On a hypergraph of compounds, a reaction has `resolved_equation` and `delta_g`. So has a node set that was not
    taken as typed.
    """

    score: float | None
    known: bool
    unknown_nodes: list[str]
    isolated_nodes: NotRequired[list[str]]  # known to the model, but in no stored hyperedge
    choices: NotRequired[dict[str, list[str]]]  # the matching ids for each ambiguous name
    resolved_equation: NotRequired[str]  # as interpreted: node ids, with any supplied protons and water
    delta_g: NotRequired[GibbsEnergy | None]
    evidence: NotRequired[Evidence]


class Direction(TypedDict):
    """A predicted direction. `reversible` is a probability too. Both are null if the model cannot judge the input,
    which then keeps its order. For a stored reaction they follow the stored one, so they are 0 or 1.
    """

    tail: list[str]
    head: list[str]
    tail_coefficients: list[float] | None
    head_coefficients: list[float] | None
    equation: str
    resolved_equation: str  # as interpreted: node ids, with any supplied protons and water
    probability: float | None
    reversible: float | None
    known: bool  # stored, in either direction
    predicted_probability: float | None  # of the returned direction, as if the reaction were not stored
    delta_g: GibbsEnergy | None
    unknown_nodes: list[str]
    choices: NotRequired[dict[str, list[str]]]
    evidence: NotRequired[Evidence]


class CompletionQuery(TypedDict):
    """How a /complete query was interpreted."""

    known: bool  # whether exactly this node set is stored
    stored_with: list[str]  # nodes that complete it to a stored hyperedge; they are excluded from the results
    unknown_nodes: list[str]
    choices: NotRequired[dict[str, list[str]]]


class ForecastPeriod(TypedDict):
    """The times after `start`, up to and including `end`, on the scale of the hypergraph's times."""

    start: float
    end: float
    description: str  # in dates where the times are dates


class ScoreSemantics(TypedDict):
    """How to interpret the scores in one response."""

    question: str
    calibrated: bool  # scores are probabilities only if this is true
    as_if_not_stored: bool  # whether a stored hyperedge was excluded when computing its own features
    period: NotRequired[ForecastPeriod]  # the period that a forecast covers


class Completion(TypedDict):
    node: str
    name: str | None
    score: float
    known: bool
    evidence: NotRequired[Evidence]


class Pathway(TypedDict):
    """A group of suggestions connected through nodes that are not in the hypergraph."""

    id: str  # id of its top-ranked suggestion
    size: int
    suggestions: list[str]  # the top 50, in rank order


class Suggestion(TypedDict):
    """A suggested hyperedge. `tail` and `head` are in the predicted direction, and null if it is undirected.

    A pool's direction and bounds are preserved. If the pool has none, the equation uses `<=>` when the probability of
    backward flux exceeds 0.5, either because the reaction is reversible or because the predicted direction is wrong.
    """

    id: str
    rank: int
    name: str | None
    score: float
    known: bool  # only a forecast suggests stored hyperedges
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
    dead_ends: list[DeadEnd]
    new_nodes: list[str]
    subsystem: str | None  # copied from the pool
    pathway: Pathway | None
    references: int | None  # number of references that contain it; null for a model without references
    evidence: NotRequired[Evidence]
