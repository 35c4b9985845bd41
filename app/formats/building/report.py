"""The import report, which describes how a file was interpreted."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from app.formats.ambiguity import PreviewHyperedge
from app.formats.building.report_compounds import count_compounds
from app.formats.decoding.json_values import format_time
from models.chemistry.equations import format_equation
from models.core.arrays import Bools, Ints
from models.core.hypergraph import Hypergraph
from models.learning.dataset import Dataset, is_learnable

FINDING_MESSAGES = {
    "pseudo": "Biomass and other pseudo-reactions. The option `not_pseudo` puts them back.",
    "one_sided": "Reactions with one side, or with only boundary species on one side: exchanges, sinks and demands.",
    "single_node": "Hyperedges of one node.",
    "empty": "Hyperedges with no nodes.",
    "repeats": "Repeats of an earlier hyperedge. All are stored, and a model sees one hyperedge several times.",
    "same_nodes": "Different reactions on the same nodes, such as A -> B and B -> A. They are held out together.",
    "repeated_members": "Hyperedges that name a node more than once. It counts once, and its coefficients add up.",
    "reversed": "Reactions whose bounds let them run only from right to left. They are stored in that direction.",
    "crossed_bounds": "Reactions whose lower bound is above their upper bound. No flux can satisfy them.",
    "boundary_species": "Boundary species.",
    "undeclared_nodes": "Species that a reaction names but the model does not declare.",
    "invalid_ids": "Ids that SBML does not allow. They are read as they are.",
    "id_collisions": "Nodes that share a spelling. They are kept apart, and only their own ids name them.",
    "repeated_ids": "Ids that several hyperedges have.",
    "repeated_nodes": "Nodes that are declared more than once. The later values win.",
    "near_duplicates": "Nodes that differ only in case, accents, spacing or punctuation. They are kept apart.",
    "rounded_ids": "Ids that a spreadsheet seems to have rounded. Different ids may have become one: export the column "
    "again as text.",
    "mixed_ids": 'Ids that are given both as a number and as text, such as 2 and "2". Each is one node.',
    "merged_aliases": "Nodes that the node table names as aliases of another. They are merged into it.",
    "contradicted_arrows": "Reactions whose arrow disagrees with their bounds or reversibility. The bounds decide.",
    "blocked": "Reactions with the bounds (0, 0), which carry no flux.",
    "extra_cells": "Rows with more cells than the header. The columns in use come before the extra cells.",
    "unsplit_lists": "Columns that seem to hold lists. Each cell is one node, unless you set `separator`.",
    "no_authors": "Records that name no author. They are not stored.",
    "assumed_coefficients": "Reactions with a coefficient that is not a fixed number. It is taken as 1.",
    "unspaced_plus": "Names that hold a plus. If they are two nodes, put spaces around it.",
    "filled_down": "Columns whose empty cells were taken to repeat the cell above, as merged cells do.",
    "ignored_directions": "Hyperedges in which not every node has a direction. They are stored as node sets.",
    "ignored_values": "Values that could not be read and are taken as absent.",
    "skipped_rows": "Rows that hold no hyperedge: titles, comments, notes and incomplete rows.",
    "unmatched_nodes": "Nodes of the node table that are in no hyperedge.",
    "joined_hyperedges": "Hyperedges whose id the parent has. Their members are added to that hyperedge.",
    "malformed_records": "Records that could not be parsed. They are skipped.",
    "assumed_boundary": "Species that end in _b and occur only in exchanges. They are read as boundary species.",
    "unsupported_constraints": "Constraints and objective terms that hyperfill cannot represent. A fill of this model "
    "is rejected.",
    "unusable_structures": "Nodes whose SMILES is invalid or contradicts their formula. It is not used.",
    "unused": "Sheets, columns and fields that are not used.",
}


@dataclass
class ImportFindings:
    """Format details and notes collected while reading a file."""

    format: str
    encoding: str | None = None
    sheets: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    notes: defaultdict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))

    def add_note(self, kind: str, *items: str) -> None:
        self.notes[kind].update(dict.fromkeys(items))


MAX_LISTED_ITEMS = 20
_SAMPLE_SIZE = 5
_MAX_TEXT_LENGTH = 300
_ROUNDED_ID = re.compile(r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]{2}")  # as a spreadsheet shows 9780140449136: 9.78014E+12
# Does not match a point or comma between digits.
_IGNORED_CHARACTER = re.compile(r"[.,\s'’\u0300-\u036f](?!(?<=\d[.,])\d)")


class ReportListing(BaseModel):
    kind: str
    message: str
    total: int
    items: list[str] = Field(description=f"The first {MAX_LISTED_ITEMS}.")


class ImportReport(BaseModel):
    format: str
    encoding: str | None = Field(default=None, description="The encoding of a text file.")
    sheets: list[str] = Field(description="The sheets of a workbook that were read.")
    columns: dict[str, str] = Field(description="For each role, the column of a table that was used.")
    node_count: int
    hyperedge_count: int
    two_sided_count: int = Field(description="Reactions with both sides.")
    reversible_count: int
    distinct_count: int = Field(description="Hyperedges usable for training, without duplicates.")
    example_count: int = Field(description="Their distinct node sets, which are the training examples.")
    feature_count: int
    structure_count: int | None = Field(
        default=None, description="Nodes with a molecular structure. Null unless the nodes are compounds."
    )
    energy_count: int | None = Field(default=None, description="Nodes with an estimate of their Gibbs energy.")
    left_out: list[ReportListing] = Field(description="Stored, but excluded from training.")
    merged: list[ReportListing]
    notes: list[ReportListing]
    sample: list[str] = Field(description="The first hyperedges, as parsed.")
    preview: list[PreviewHyperedge] = Field(default=[], description="The same hyperedges, with members as lists.")


def build_import_report(
    hypergraph: Hypergraph,
    findings: ImportFindings,
    pseudo_reasons: dict[int, str],
    repeated_rows: Ints,
    has_dates: bool,
) -> ImportReport:
    """Build the import report.

    `pseudo_reasons` has the reason for each pseudo-reaction. `repeated_rows` are the hyperedges that listed a node more
    than once.
    """
    edges, internal_edges, is_ordinary = hypergraph.edges, hypergraph.internal_edges, ~hypergraph.pseudo

    def format_hyperedge(row: int) -> str:
        return f"{hypergraph.get_edge_id(row)}: {format_equation(edges, row, hypergraph.nodes.ids)}".strip()

    def list_masked_rows(kind: str, rows: Bools) -> list[ReportListing]:
        return _build_listing(kind, np.flatnonzero(rows), format_hyperedge)

    unusable = is_ordinary & ~is_learnable(internal_edges)
    one_sided = edges.directed & ~internal_edges.two_sided
    left_out = _build_listing(
        "pseudo", sorted(pseudo_reasons), lambda row: f"{hypergraph.get_edge_id(row)} ({pseudo_reasons[row]})"
    )
    left_out += list_masked_rows("one_sided", unusable & one_sided)
    left_out += list_masked_rows("single_node", unusable & ~one_sided & (edges.sizes > 0))
    left_out += list_masked_rows("empty", is_ordinary & (edges.sizes == 0))

    dataset = Dataset.from_hypergraph(hypergraph)
    rows = np.flatnonzero(is_ordinary)
    usable = is_learnable(dataset.observed)
    is_first = np.zeros(len(rows), bool)
    is_first[dataset.first_observed_rows] = True
    distinct = _find_distinct_reactions(dataset, usable) if hypergraph.directed else is_first
    merged = _build_listing("repeats", rows[usable & ~distinct], format_hyperedge)
    merged += _build_listing("same_nodes", rows[distinct & ~is_first], format_hyperedge)
    merged += _build_listing("repeated_members", repeated_rows, format_hyperedge)

    findings.add_note("near_duplicates", *_find_near_duplicates(hypergraph.nodes.ids))
    findings.add_note(
        "rounded_ids", *_find_rounded_ids([*hypergraph.nodes.ids, *filter(None, hypergraph.edge_ids or ())])
    )
    features = hypergraph.nodes.features
    compounds = count_compounds(dataset) if dataset.is_chemical else None
    findings.add_note("unusable_structures", *(compounds.unusable_ids if compounds else ()))
    return ImportReport(
        format=findings.format,
        encoding=findings.encoding,
        sheets=findings.sheets,
        columns=findings.columns,
        node_count=len(hypergraph.nodes),
        hyperedge_count=len(edges),
        two_sided_count=int(edges.two_sided.sum()),
        reversible_count=int(edges.reversible.sum()),
        distinct_count=int(distinct.sum()),
        example_count=len(dataset.first_observed_rows),
        feature_count=0 if features is None else features.shape[1],
        structure_count=compounds.structure_count if compounds else None,
        energy_count=compounds.energy_count if compounds else None,
        left_out=left_out,
        merged=merged,
        notes=[listing for kind, items in findings.notes.items() for listing in _build_listing(kind, list(items), str)],
        sample=[_truncate_text(format_hyperedge(row)) for row in range(min(_SAMPLE_SIZE, len(edges)))],
        preview=[build_hyperedge_preview(hypergraph, row, has_dates) for row in range(min(_SAMPLE_SIZE, len(edges)))],
    )


def build_hyperedge_preview(hypergraph: Hypergraph, row: int, has_dates: bool) -> PreviewHyperedge:
    time = np.nan if hypergraph.times is None else float(hypergraph.times[row])
    members = hypergraph.edges.nodes[hypergraph.edges.get_entry_slice(row)][:MAX_LISTED_ITEMS]
    id = hypergraph.edge_ids and hypergraph.edge_ids[row]
    return PreviewHyperedge(
        id=_truncate_text(id) if id else None,
        nodes=[_truncate_text(hypergraph.nodes.ids[node]) for node in members],
        time=None if np.isnan(time) else format_time(time, has_dates),
    )


def _build_listing(kind: str, items: Sequence[Any] | Ints, format_item: Callable[[Any], str]) -> list[ReportListing]:
    formatted_items = [_truncate_text(format_item(item)) for item in items[:MAX_LISTED_ITEMS]]
    return (
        [ReportListing(kind=kind, message=FINDING_MESSAGES[kind], total=len(items), items=formatted_items)]
        if formatted_items
        else []
    )


def _truncate_text(text: str) -> str:
    return text if len(text) <= _MAX_TEXT_LENGTH else f"{text[:_MAX_TEXT_LENGTH]}..."


def _find_distinct_reactions(dataset: Dataset, row_mask: Bools) -> Bools:
    """Return a mask of the first occurrence of each reaction in `row_mask`. Side order is ignored if it
    is reversible.
    """
    edges, rows = dataset.observed, np.flatnonzero(row_mask)
    terms = np.column_stack([edges.nodes, np.abs(edges.coefficients)]).view(
        np.complex128
    )  # pairs sort faster as complex numbers
    term_edges = replace(edges, nodes=np.unique(terms.ravel(), return_inverse=True)[1].astype(np.int32))
    tails, heads = term_edges.compute_side_keys()
    swapped = edges.reversible & (tails > heads)
    signatures = [edges.keys, np.where(swapped, heads, tails), np.where(swapped, tails, heads), edges.reversible]
    distinct = np.zeros(len(edges), bool)
    distinct[rows[np.unique(np.column_stack(signatures)[rows], axis=0, return_index=True)[1]]] = True
    return distinct


def _find_rounded_ids(ids: list[str]) -> list[str]:
    return list(filter(_ROUNDED_ID.fullmatch, ids)) if "E+" in "".join(ids).upper() else []


def _find_near_duplicates(ids: list[str]) -> list[str]:
    text = "\0".join(ids)  # one string: a call per id takes seconds for a million ids
    folded = _IGNORED_CHARACTER.sub("", unicodedata.normalize("NFKD", text).casefold())
    keys = folded.split("\0")
    if folded == text or len(keys) != len(ids) or len(set(keys)) == len(keys):
        return []
    counts = Counter(keys)
    groups = defaultdict(list)
    for node, key in zip(ids, keys, strict=True):
        if counts[key] > 1:
            groups[key].append(node)
    return [" | ".join(group) for group in groups.values()]
