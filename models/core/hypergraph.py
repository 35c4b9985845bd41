"""A hypergraph as uploaded, including duplicates, single-node hyperedges and one-sided reactions."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from safetensors import SafetensorError

from models.core.arrays import (
    Bools,
    Floats,
    add_key_prefix,
    check_array,
    check_list,
    pack_arrays,
    select_by_prefix,
    unpack_arrays,
)
from models.core.errors import InvalidInputError
from models.core.hyperedges import Hyperedges
from models.core.nodes import Annotations, Nodes


class AcceptedSuggestions(NamedTuple):
    """The accepted hyperedges in their predicted direction. Nodes that exist in the parent use the parent's ids."""

    hypergraph: Hypergraph
    scores: list[float]
    objective: int | None = None  # row of the reaction that a fill used as the objective, if the parent has none


FORMAT_VERSION = 3
DEFAULT_BOUND = 1000.0

# A `unix_` unit counts from 1970 UTC, so its times are dates. The other units have an unknown origin.
TimeUnit = Literal[
    "unix_seconds", "unix_milliseconds", "unix_microseconds", "unix_nanoseconds",
    "milliseconds", "seconds", "minutes", "hours", "days", "years",
]  # fmt: skip
_UNIX_UNITS: dict[TimeUnit, float] = {
    "unix_seconds": 1,
    "unix_milliseconds": 1e-3,
    "unix_microseconds": 1e-6,
    "unix_nanoseconds": 1e-9,
}
SECONDS_PER_UNIT: dict[TimeUnit, float] = {
    **_UNIX_UNITS,
    "milliseconds": 1e-3,
    "seconds": 1,
    "minutes": 60,
    "hours": 3600,
    "days": 86_400,
    "years": 365.25 * 86_400,
}


def infer_time_unit(times: Floats | None) -> TimeUnit | None:
    """Return the Unix unit in which all `times` fall between 1973 and 2103, or None. At most one unit fits."""
    if times is None or np.isnan(times).all():
        return None
    first, last = np.nanmin(times), np.nanmax(times)
    return next((unit for unit, scale in _UNIX_UNITS.items() if first * scale >= 1e8 and last * scale <= 4.2e9), None)


_ARRAY_FIELDS = ("times", "boundary", "membership_times", "bounds", "objective", "unbalanced")
_METADATA_FIELDS = (
    "edge_ids",
    "edge_names",
    "maximise",
    "gene_rules",
    "gene_names",
    "gene_annotations",
    "edge_annotations",
    "subsystems",
    "compartment_names",
    "time_unit",
    "unsupported_constraints",
)


@dataclass(frozen=True)
class Hypergraph:
    """Nodes, hyperedges and an optional flux model. Field names are keys in the storage format."""

    nodes: Nodes
    edges: Hyperedges
    pseudo: Bools  # biomass and other pseudo-reactions: stored, but excluded from training
    edge_ids: list[str | None] | None = None
    edge_names: list[str | None] | None = None
    times: Floats | None = None  # float64, in `time_unit`; NaN where unknown
    boundary: Bools | None = None  # per node: boundary species, which older SBML uses in exchange reactions
    membership_times: Floats | None = None  # per entry of `edges`, if members joined at different times
    time_unit: TimeUnit | None = None  # None if unknown; dates are stored as `unix_seconds`

    # The flux model. Bounds and objective use the direction stored in `edges`: positive flux runs from tail to head.
    bounds: Floats | None = None  # float64 [hyperedges, 2]: lower and upper, NaN where unspecified
    objective: Floats | None = None  # float64 [hyperedges]
    maximise: bool = True
    gene_rules: list[str | None] | None = None  # such as `b1 and (b2 or b3)`
    gene_names: dict[str, str] = field(default_factory=dict)  # "" for a gene that has no name and is in no rule
    gene_annotations: dict[str, Annotations] = field(default_factory=dict)
    edge_annotations: list[Annotations | None] | None = None
    subsystems: list[str | None] | None = None
    compartment_names: dict[str, str] = field(default_factory=dict)
    unbalanced: Bools | None = None  # as flagged in the source file, such as by ModelSEED's `status`
    # Descriptions of the file's constraints and objective terms that `bounds` and `objective` cannot represent.
    unsupported_constraints: list[str] = field(default_factory=list)

    @classmethod
    def from_edges(cls, nodes: Nodes, edges: Hyperedges) -> Self:
        """Build a hypergraph with no pseudo-reactions and no optional fields."""
        return cls(nodes, edges, np.zeros(len(edges), bool))

    @property
    def directed(self) -> bool:
        return bool(self.edges.coefficients.any())

    @cached_property
    def internal_edges(self) -> Hyperedges:
        """The hyperedges without boundary nodes, which leaves every exchange one-sided."""
        return self.edges if self.boundary is None else self.edges.filter_entries(~self.boundary[self.edges.nodes])

    @cached_property
    def flux_bounds(self) -> Floats:
        """`bounds`, with missing values replaced by the defaults for each reaction's reversibility."""
        defaults = (
            np.column_stack([-DEFAULT_BOUND * self.edges.reversible, np.full(len(self.edges), DEFAULT_BOUND)]) + 0.0
        )
        return defaults if self.bounds is None else np.where(np.isnan(self.bounds), defaults, self.bounds)

    @cached_property
    def blocked(self) -> Bools:
        """Mask of reactions with bounds (0, 0). They carry no flux, so their written direction is uninformative."""
        return np.asarray((self.flux_bounds == 0).all(axis=1))

    def get_edge_id(self, row: int) -> str:
        """Return the user's id for hyperedge `row`, or else its zero-based index, such as `#17`."""
        return (self.edge_ids and self.edge_ids[row]) or f"#{row}"

    def to_bytes(self) -> bytes:
        node_arrays, node_metadata = self.nodes.to_arrays()
        arrays = (
            add_key_prefix("nodes", node_arrays)
            | add_key_prefix("edges", self.edges.to_arrays())
            | {"pseudo": self.pseudo}
        )
        arrays |= {name: array for name in _ARRAY_FIELDS if (array := getattr(self, name)) is not None}
        metadata = {"version": FORMAT_VERSION, "nodes": node_metadata} | {
            name: getattr(self, name) for name in _METADATA_FIELDS
        }
        return pack_arrays(arrays, metadata)

    @classmethod
    def from_bytes(cls, blob: bytes, node_offset: int = 0) -> Self:
        """Deserialise `blob` and validate every invariant that kernels rely on, since it may come from a user's file.

        For a matched pool, `node_offset` is the node count of the hypergraph it was matched to: the pool's own node
        indices start there.
        """
        try:
            arrays, metadata = unpack_arrays(blob)
            if metadata["version"] > FORMAT_VERSION:
                raise InvalidInputError(
                    f"This hypergraph was stored by a newer hyperfill (format {metadata['version']}; this one reads "
                    f"up to {FORMAT_VERSION}). Upgrade hyperfill."
                )
            # Earlier versions differ only by missing fields.
            nodes = Nodes.from_arrays(select_by_prefix("nodes", arrays), metadata["nodes"])
            fields: dict[str, Any] = {name: arrays[name] for name in _ARRAY_FIELDS if name in arrays}
            fields["time_unit"] = infer_time_unit(fields.get("times"))
            fields |= {name: metadata[name] for name in _METADATA_FIELDS if name in metadata}
            hypergraph = cls(nodes, Hyperedges(**select_by_prefix("edges", arrays)), arrays["pseudo"], **fields)
            hypergraph._validate_fields(node_offset)
        except (SafetensorError, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise InvalidInputError(f"The stored hypergraph is damaged: {error}.") from None
        return hypergraph

    def _validate_fields(self, node_offset: int) -> None:
        edges, edge_count, entry_count = self.edges, len(self.edges), len(self.edges.nodes)
        check_array("offsets", edges.offsets, np.int64, edge_count + 1)
        check_array("members", edges.nodes, np.int32, entry_count)
        check_array("coefficients", edges.coefficients, np.float64, entry_count)
        check_array("membership_times", self.membership_times, np.float64, entry_count)
        check_array("reversible", edges.reversible, np.bool_, edge_count)
        check_array("pseudo", self.pseudo, np.bool_, edge_count)
        check_array("unbalanced", self.unbalanced, np.bool_, edge_count)
        check_array("times", self.times, np.float64, edge_count)
        check_array("objective", self.objective, np.float64, edge_count)
        check_array("bounds", self.bounds, np.float64, edge_count, 2)
        check_array("boundary", self.boundary, np.bool_, len(self.nodes))
        for name in "edge_ids", "edge_names", "gene_rules", "subsystems":
            check_list(name, getattr(self, name), edge_count, str)
        check_list("edge_annotations", self.edge_annotations, edge_count, dict)
        for name, value_type in ("gene_names", str), ("gene_annotations", dict), ("compartment_names", str):
            check_list(name, list(getattr(self, name).values()), len(getattr(self, name)), value_type)
        check_list("unsupported_constraints", self.unsupported_constraints, len(self.unsupported_constraints), str)
        if self.time_unit not in (None, *SECONDS_PER_UNIT):
            raise ValueError("its time_unit is unknown")
        if edges.offsets[0] != 0 or edges.offsets[-1] != entry_count or (edges.sizes < 0).any():
            raise ValueError("its offsets are out of order")
        if entry_count and not 0 <= edges.nodes.min() <= edges.nodes.max() < node_offset + len(self.nodes):
            raise ValueError("a hyperedge refers to a node index that does not exist")
        if not np.isfinite(edges.coefficients).all():
            raise ValueError("a coefficient is not finite")
