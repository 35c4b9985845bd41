"""Native JSON types, for request schemas and OpenAPI.

They are descriptive only. The native reader validates the input, which is many times faster than validating a union and
can report the JSON path of an error.
"""

from typing import Annotated, Literal, NotRequired, TypedDict

from pydantic import SkipValidation

from models.core.hypergraph import TimeUnit

NodeId = str | int
SideInput = Annotated[list[NodeId] | dict[str, float], SkipValidation]


class _HyperedgeFields(TypedDict, total=False):
    id: NodeId | None
    name: str | None
    time: str | float | None
    member_times: dict[str, str | float] | None
    pseudo: bool | None
    score: float | None


class NodeSetInput(_HyperedgeFields):
    nodes: list[NodeId]


class _ReactionFields(_HyperedgeFields, total=False):
    bounds: tuple[float | Literal["-inf"] | None, float | Literal["inf"] | None] | None
    objective: float | None
    gene_rule: str | None
    subsystem: str | None
    annotations: dict[str, list[str] | str] | None
    unbalanced: bool | None
    reversed: bool | None


class DirectedInput(_ReactionFields):
    """A reaction: `tail` is the reactants and `head` the products. A side is a list of nodes or a map
    to coefficients.
    """

    tail: SideInput
    head: SideInput
    reversible: NotRequired[bool]


class EquationInput(_ReactionFields):
    equation: str


class DeclaredNode(TypedDict):
    id: NodeId
    name: NotRequired[str | None]
    formula: NotRequired[str | None]
    charge: NotRequired[float | None]
    smiles: NotRequired[str | None]
    inchi_key: NotRequired[str | None]
    compartment: NotRequired[str | None]
    type: NotRequired[str | None]
    annotations: NotRequired[dict[str, list[str] | str]]
    boundary: NotRequired[bool]
    aliases: NotRequired[list[str]]
    features: NotRequired[list[float] | dict[str, float] | None]


HyperedgeInput = Annotated[list[NodeId] | str | NodeSetInput | DirectedInput | EquationInput, SkipValidation]
NodeInput = Annotated[DeclaredNode, SkipValidation]


class GeneInput(TypedDict, total=False):
    name: str | None
    annotations: dict[str, list[str] | str]


class HypergraphInput(TypedDict):
    name: NotRequired[str | None]
    hyperedges: list[HyperedgeInput]
    nodes: NotRequired[list[NodeInput]]
    maximise: NotRequired[bool]
    genes: NotRequired[dict[str, GeneInput]]
    compartments: NotRequired[dict[str, str]]
    time_unit: NotRequired[TimeUnit | None]
    unsupported_constraints: NotRequired[list[str]]
