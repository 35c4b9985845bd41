"""The hypergraph builder used by every reader. It accepts hyperedges individually or in bulk."""

import re
from array import array
from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from app.formats.building.flux_model import FluxModelBuilder, ReactionAttributes
from app.formats.building.nodes import NodeBuilder
from app.formats.building.pseudo_reactions import find_pseudo_reactions
from app.formats.building.report import ImportFindings, ImportReport, build_import_report
from app.formats.messages import quote_value
from app.formats.notation.gene_rules import normalise_gene_rule
from app.formats.options import ReadLimits, ReadOptions
from app.formats.source import UploadSource
from models.core.arrays import Bools, Floats, Ints
from models.core.errors import InvalidInputError
from models.core.hyperedges import Candidate, Hyperedges, Reaction
from models.core.hypergraph import Hypergraph, TimeUnit, infer_time_unit

_MODEL_FORMATS = ("sbml", "cobra", "mat")
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class ImportResult:
    name: str | None
    hypergraph: Hypergraph
    report: ImportReport
    source: bytes | None  # opaque data that `export_hypergraph` and `extend_hypergraph` need


class HypergraphBuilder:
    def __init__(self, limits: ReadLimits, format: str = "json") -> None:
        self.limits = limits
        self.name: str | None = None
        self.findings = ImportFindings(format)
        self.source = UploadSource()
        self.nodes = NodeBuilder(limits, self.findings)
        self.flux_model = FluxModelBuilder()
        self.ids: list[str | None] = []
        self.names: dict[int, str] = {}
        self.times: dict[int, float] = {}
        self.time_unit: TimeUnit | None = None  # of numeric times, if the file states it
        self.pseudo_reasons: dict[int, str | None] = {}  # reason by row; None if explicitly not a pseudo-reaction
        self._sizes = array("q")
        self._members = array("i")
        self._coefficients = array("d")
        self._reversible = array("b")
        self._membership_times: dict[int, Floats] = {}  # keyed by the index of the first entry

    def __len__(self) -> int:
        return len(self._sizes)

    @property
    def directed(self) -> bool:
        return any(self._coefficients)

    def add_hyperedge(self, edge: Candidate, id: str | None = None, name: str | None = None) -> int:
        """Add one hyperedge and return its row."""
        row = len(self._sizes)
        if row >= self.limits.hyperedges:
            self.check_capacity(1)
        if isinstance(edge, Reaction):
            members = [*edge.tail, *edge.head]
            self._coefficients.extend([-coefficient for coefficient in edge.tail.values()])
            self._coefficients.extend(edge.head.values())
            self._reversible.append(edge.reversible and bool(members))
        else:
            members = edge
            self._coefficients.frombytes(bytes(8 * len(edge)))
            self._reversible.append(False)
        self._members.extend(map(self.nodes.index_by_id.__getitem__, members))
        self._sizes.append(len(members))
        self.ids.append(id or None)
        if name:
            self.names[row] = name
        return row

    def add_reaction(
        self, written_reaction: Reaction, attributes: ReactionAttributes, id: str | None, name: str | None = None
    ) -> int:
        """Add a flux model reaction, oriented in the direction that its bounds allow, and return its row."""
        reaction, backward = attributes.orient_reaction(written_reaction)
        row = self.add_hyperedge(reaction, id, name)
        self.set_reaction_attributes(row, attributes.reverse_direction() if backward else attributes, backward)
        if backward:
            self.findings.add_note("reversed", id or f"#{row}")
        return row

    def set_reaction_attributes(self, row: int, attributes: ReactionAttributes, reversed: bool = False) -> None:
        """Set the `attributes` of reaction `row`, given in its stored direction.

        If `reversed` is true, exports write the reaction in the opposite direction.
        """
        self.flux_model.reactions[row] = (
            attributes._replace(gene_rule=normalise_gene_rule(attributes.gene_rule))
            if attributes.gene_rule
            else attributes
        )
        if reversed:
            self.source.reversed_rows.add(row)

    def add_hyperedges(self, edges: Hyperedges, ids: list[Any] | None = None, times: Floats | None = None) -> None:
        """Add `edges` in bulk. Their node indices refer to `self.nodes`. `times` has one value per entry."""
        self.check_capacity(len(edges))
        if times is not None:
            self._membership_times[len(self._members)] = times
        self._sizes.frombytes(edges.sizes.tobytes())
        self._members.frombytes(edges.nodes.tobytes())
        self._coefficients.frombytes(edges.coefficients.tobytes())
        self._reversible.frombytes(edges.reversible.tobytes())
        self.ids += ids or [None] * len(edges)

    def add_memberships(
        self,
        ids: list[str],
        entry_rows: Ints,
        members: Ints,
        coefficients: Floats | None = None,
        reversible: Bools | None = None,
        times: Floats | None = None,
    ) -> None:
        """Add the hyperedges `ids` from unordered pairs of an index into `ids` (`entry_rows`) and a node index
        (`members`).

        `times` has the time of each pair, or NaN if unknown. If they are dates, set `source.has_dates`.
        """
        order = np.argsort(entry_rows.astype(np.int64) << 32 | np.arange(len(entry_rows)))  # faster than a stable sort
        sizes = np.bincount(entry_rows, minlength=len(ids))
        sorted_coefficients = None if coefficients is None else coefficients[order]
        self.add_hyperedges(
            Hyperedges.from_sizes(sizes, members[order], sorted_coefficients, reversible),
            ids,
            None if times is None else times[order],
        )

    def mark_pseudo(self, row: int, pseudo: bool) -> None:
        self.pseudo_reasons[row] = "marked so" if pseudo else None

    def merge_nodes(self, target_by_id: dict[str, str]) -> None:
        """Merge each key of `target_by_id` into the node that it maps to, keeping the key as an alias."""
        new_indices = self.nodes.merge_nodes(target_by_id)
        self._members = array("i", new_indices[np.array(self._members)].tobytes())
        self.source.discard_document()  # the document still has the unmerged nodes

    def join_hyperedges(self, target_by_row: dict[int, int]) -> None:
        """Move the members of each undirected hyperedge in `target_by_row` to its target, which is an earlier row."""
        edges = self._collect_edges()
        kept_rows = [row for row in range(len(self)) if row not in target_by_row]
        new_rows = {row: new_row for new_row, row in enumerate(kept_rows)}
        entry_rows = np.array([new_rows[target_by_row.get(row, row)] for row in range(len(self))])[edges.entry_rows]
        order = np.argsort(entry_rows, kind="stable")
        times, entry_times = self._resolve_times(edges, self._collect_entry_times())
        if times is not None:
            self._membership_times = {0: (times[edges.entry_rows] if entry_times is None else entry_times)[order]}
        self._sizes = array("q", np.bincount(entry_rows, minlength=len(kept_rows)).tolist())
        self._members = array("i", edges.nodes[order].tobytes())
        self._coefficients = array("d", edges.coefficients[order].tobytes())
        self._reversible = array("b", edges.reversible[kept_rows].tobytes())
        self.ids = [self.ids[row] for row in kept_rows]

        def reindex[Value](values: dict[int, Value]) -> dict[int, Value]:
            return {new_rows[row]: value for row, value in values.items() if row in new_rows}

        self.names, self.times, self.pseudo_reasons = (
            reindex(self.names),
            reindex(self.times),
            reindex(self.pseudo_reasons),
        )
        self.flux_model.reactions, self.source.scores = reindex(self.flux_model.reactions), reindex(self.source.scores)
        self.source.reversed_rows = {new_rows[row] for row in self.source.reversed_rows}
        self.source.discard_document()  # the document lacks the new members

    def find_undirected_rows(self) -> list[int]:
        edges = self._collect_edges()
        return np.flatnonzero(~edges.directed & (edges.sizes > 0)).tolist()

    def _collect_edges(self) -> Hyperedges:
        return Hyperedges.from_sizes(*map(np.array, (self._sizes, self._members, self._coefficients, self._reversible)))

    def check_capacity(self, count: int) -> None:
        """Raise LimitError if adding `count` hyperedges would exceed the limit."""
        self.limits.check_limit("hyperedges", len(self) + count, "There are too many hyperedges")

    def get_last_members(self) -> list[int]:
        return self._members[len(self._members) - self._sizes[-1] :].tolist()

    def set_membership_times(self, times: Floats) -> None:
        """Set the times of the last `len(times)` entries."""
        self._membership_times[len(self._members) - len(times)] = times

    def build_result(self, options: ReadOptions | None = None, parent: Hypergraph | None = None) -> ImportResult:
        """Validate the input and return the hypergraph with its import report.

        `parent`, if given, contains the first nodes and hyperedges, which have already been validated.
        """
        options = options or ReadOptions()
        edges, entry_times, repeated_rows = _merge_members(self._collect_edges(), self._collect_entry_times())
        self._check_hyperedges(edges)
        nodes = self.nodes.build_nodes(metabolic=bool(edges.coefficients.any()))
        if parent is None:
            self._check_not_empty(edges, nodes.ids, options)
        _reject_control_characters("node", nodes.ids[len(parent.nodes) if parent else 0 :])
        _reject_control_characters("hyperedge", list(filter(None, self.ids[len(parent.edges) if parent else 0 :])))
        times, entry_times = self._resolve_times(edges, entry_times)
        hypergraph = Hypergraph(
            nodes,
            edges,
            np.zeros(len(edges), bool),
            self._collect_edge_ids(),
            list(map(self.names.get, range(len(edges)))) if self.names else None,
            times,
            boundary=self._compute_boundary_mask(edges, nodes.ids),
            membership_times=entry_times,
            time_unit=None if times is None else self._resolve_time_unit(times, options),
        )
        hypergraph = self.flux_model.attach_to_hypergraph(hypergraph)
        self._report_bounds(hypergraph)
        self.findings.add_note("unsupported_constraints", *hypergraph.unsupported_constraints)
        pseudo_reasons = find_pseudo_reactions(hypergraph, self.pseudo_reasons, options)
        hypergraph.pseudo[list(pseudo_reasons)] = True
        report = build_import_report(hypergraph, self.findings, pseudo_reasons, repeated_rows, self.source.has_dates)
        return ImportResult(self.name, hypergraph, report, self.source.to_bytes())

    def _check_hyperedges(self, edges: Hyperedges) -> None:
        def format_subject(row: int) -> str:
            return f"Hyperedge {quote_value(self.ids[row] or f'#{row}')}"

        if len(edges):
            row = int(edges.sizes.argmax())
            size = int(edges.sizes[row])
            self.limits.check_limit("hyperedge_size", size, f"{format_subject(row)} has {size:,} nodes")
        finite = np.isfinite(edges.coefficients)
        if not finite.all():
            row = int(edges.entry_rows[finite.argmin()])
            raise InvalidInputError(f"{format_subject(row)} has a coefficient that is not finite.")

    def _collect_edge_ids(self) -> list[str | None] | None:
        explicit_ids = list(filter(None, self.ids))
        if len(set(explicit_ids)) < len(explicit_ids):
            self.findings.add_note("repeated_ids", *(id for id, count in Counter(explicit_ids).items() if count > 1))
        return self.ids if explicit_ids else None

    def _report_bounds(self, hypergraph: Hypergraph) -> None:
        if hypergraph.bounds is not None:
            crossed = hypergraph.bounds[:, 0] > hypergraph.bounds[:, 1]
            for kind, rows in ("blocked", hypergraph.blocked), ("crossed_bounds", crossed):
                self.findings.add_note(kind, *map(hypergraph.get_edge_id, np.flatnonzero(rows).tolist()))

    def _check_not_empty(self, edges: Hyperedges, nodes: list[str], options: ReadOptions) -> None:
        """Reject input with no usable hyperedges. HIF may be empty, and native JSON may declare only nodes."""
        format = self.findings.format
        if format == "hif" or (format == "json" and nodes):
            return
        if not len(edges.nodes):
            item_name = "reactions" if format in _MODEL_FORMATS else "hyperedges"
            raise InvalidInputError(f"There is nothing to store: the file contains no {item_name}.")
        allows_single_nodes = (
            options.single_nodes or options.hyperedge_column or self.findings.columns.get("node", "").lower() == "node"
        )
        if edges.sizes.max() == 1 and not edges.directed.any() and not allows_single_nodes:
            raise InvalidInputError(
                f"There is nothing to store: every hyperedge has only one node, such as {quote_value(nodes[0])}. "
                f"If that value is a list of nodes, set `delimiter` or `separator` to the character between them."
            )

    def _collect_entry_times(self) -> Floats | None:
        if not self._membership_times:
            return None
        entry_times = np.full(len(self._members), np.nan)
        for first_entry, times in self._membership_times.items():
            entry_times[first_entry : first_entry + len(times)] = times
        return entry_times

    def _resolve_times(self, edges: Hyperedges, entry_times: Floats | None) -> tuple[Floats | None, Floats | None]:
        """Return each hyperedge's earliest time, and the per-entry times unless they all equal their hyperedge's."""
        if not self.times and entry_times is None:
            return None, None
        times = np.full(len(self), np.nan)
        times[list(self.times)] = list(self.times.values())
        if entry_times is not None:
            has_entry_times = edges.count_entries(~np.isnan(entry_times)) > 0
            entry_times = np.where(has_entry_times[edges.entry_rows], entry_times, times[edges.entry_rows])
            np.fmin.at(times, edges.entry_rows, entry_times)
            if np.array_equal(entry_times, times[edges.entry_rows], equal_nan=True):
                entry_times = None
        return None if np.isnan(times).all() else times, entry_times

    def _resolve_time_unit(self, times: Floats, options: ReadOptions) -> TimeUnit | None:
        if self.source.has_dates:
            return "unix_seconds"
        return options.time_unit or self.time_unit or infer_time_unit(times)

    def _compute_boundary_mask(self, edges: Hyperedges, ids: list[str]) -> Bools | None:
        """Return a mask of the boundary species that only represent the environment, or None.

        Kinetic models also declare fixed-concentration metabolites, such as ATP, as boundary species. Those are
        excluded.
        """
        if not self.nodes.boundary and self.findings.format in _MODEL_FORMATS:
            # By COBRA convention `_b` marks a boundary species, unless it is a compartment with reactions of its own.
            has_suffix = np.array([id.endswith(("_b", "[b]")) for id in ids], bool)
            if has_suffix.any() and (edges.count_entries(~has_suffix[edges.nodes]) > 0)[edges.sizes > 0].all():
                self.nodes.boundary.update(np.flatnonzero(has_suffix).tolist())
                self.findings.add_note("assumed_boundary", *compress(ids, has_suffix))
        if not self.nodes.boundary:
            return None
        self.findings.add_note("boundary_species", *(ids[node_index] for node_index in sorted(self.nodes.boundary)))
        boundary = np.zeros(len(ids), bool)
        boundary[list(self.nodes.boundary)] = True
        boundary[edges.select_rows(edges.filter_entries(~boundary[edges.nodes]).two_sided).nodes] = False
        return boundary if boundary.any() else None


def _reject_control_characters(item_name: str, ids: list[str]) -> None:
    if _CONTROL_CHARACTER.search("".join(ids)):
        id = next(filter(_CONTROL_CHARACTER.search, ids))
        raise InvalidInputError(
            f"The {item_name} id {quote_value(id)} contains a control character, such as a tab or a line break. "
            f"Remove it."
        )


def _merge_members(edges: Hyperedges, times: Floats | None) -> tuple[Hyperedges, Floats | None, Ints]:
    """Merge duplicate entries of a node on one side, summing coefficients and keeping the earliest time.

    Return the merged hyperedges, their entry times, and the rows that had duplicates.
    """
    affected = edges.to_sorted().sizes < edges.sizes
    if not affected.any():
        return edges, times, np.zeros(0, np.int64)
    entries = np.flatnonzero(affected[edges.entry_rows])
    codes = (
        edges.entry_rows[entries] << 32 | edges.nodes[entries].astype(np.int64) << 1 | (edges.coefficients[entries] > 0)
    )
    _, first_indices, groups = np.unique(codes, return_index=True, return_inverse=True)
    coefficients, keep_mask = edges.coefficients.copy(), ~affected[edges.entry_rows]
    coefficients[entries[first_indices]] = np.bincount(groups, edges.coefficients[entries])
    keep_mask[entries[first_indices]] = True
    if times is not None:
        np.fmin.at(times, entries[first_indices][groups], times[entries])
        times = times[keep_mask]
    return replace(edges, coefficients=coefficients).filter_entries(keep_mask), times, np.flatnonzero(affected)
