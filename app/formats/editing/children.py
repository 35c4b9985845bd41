"""Builds a child hypergraph from a stored hypergraph and additional hyperedges."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from app.formats.building.builder import HypergraphBuilder, ImportResult
from app.formats.building.flux_model import get_reaction_attributes
from app.formats.building.nodes import get_node_features
from app.formats.editing.flux_edits import set_objective
from app.formats.native.reader import add_hyperedges, declare_nodes, to_candidates
from app.formats.notation.identifiers import reserve_unique_id
from app.formats.options import ReadLimits
from app.formats.source import UploadSource
from models.chemistry.id_normalisation import split_compartment
from models.core.errors import InvalidInputError
from models.core.garbage_collection import pause_garbage_collection
from models.core.hyperedges import Reaction
from models.core.hypergraph import AcceptedSuggestions, Hypergraph, TimeUnit
from models.core.nodes import Nodes


def extend_hypergraph(
    parent: Hypergraph,
    source: bytes | None,
    accepted: AcceptedSuggestions | None,
    hyperedges: Sequence[Any],
    nodes: Sequence[Any],
    limits: ReadLimits,
    added_file: ImportResult | None = None,
) -> ImportResult:
    """Return `parent` followed by the `accepted` suggestions, the request's `hyperedges`, and those of `added_file`.

    The parent's nodes and hyperedges keep their indices, which is how an export distinguishes them from new ones.
    An undirected hyperedge whose id the parent has is joined to that hyperedge.
    """
    to_candidates(hyperedges, "hyperedges", limits)  # rejects empty hyperedges, which only uploads may contain
    builder = HypergraphBuilder(limits)
    builder.source = UploadSource.from_bytes(source)
    if accepted is not None and accepted.objective is not None:
        parent = set_objective(parent, builder.source, accepted.objective)
    builder.flux_model.maximise, builder.time_unit = parent.maximise, parent.time_unit
    with pause_garbage_collection():
        _copy_hypergraph(parent, builder)
        if accepted is not None:
            _add_accepted(accepted, builder)
        first_added_row = len(builder)
        declare_nodes(list(nodes), builder)
        add_hyperedges(list(hyperedges), builder)
        if added_file is not None:
            _add_file(added_file, parent, builder)
        if builder.source.has_dates:
            _check_time_unit(parent, "unix_seconds")
        _join_by_id(parent, first_added_row, builder)
        used_ids = set(filter(None, parent.edge_ids or ()))
        for row in range(len(parent.edges), len(builder)):
            if id := builder.ids[row]:
                builder.ids[row] = reserve_unique_id(id, used_ids)
            if attributes := builder.flux_model.reactions.get(row):  # keep the parent's objective
                builder.flux_model.reactions[row] = attributes._replace(objective=0.0)
        child = builder.build_result(parent=parent)
    if added_file is not None:  # keep what the file's reader found, such as skipped rows
        kinds = {note.kind for note in child.report.notes}
        child.report.notes += [note for note in added_file.report.notes if note.kind not in kinds]
    aligned_nodes = align_compartments(child.hypergraph.nodes, len(parent.nodes))
    names = child.hypergraph.compartment_names
    names = {
        id: name for id, name in names.items() if id in parent.compartment_names or id in aligned_nodes.compartments
    }
    return replace(child, hypergraph=replace(child.hypergraph, nodes=aligned_nodes, compartment_names=names))


def align_compartments(nodes: Nodes, first_new_index: int) -> Nodes:
    """Assign each new node to the compartment of the existing nodes with the same id suffix.

    For example, a new `x_c` goes to `Cytosol` if the existing nodes that end in `_c` are there.
    """
    existing_compartments = set(nodes.compartments[:first_new_index]) - {None}
    unassigned = [
        node_index
        for node_index in range(first_new_index, len(nodes))
        if nodes.compartments[node_index] not in existing_compartments
    ]
    if not existing_compartments or not unassigned:
        return nodes
    counts_by_suffix: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    for node, compartment in zip(nodes.ids[:first_new_index], nodes.compartments, strict=False):
        if compartment and (suffix := split_compartment(node)[1]):
            counts_by_suffix[suffix][compartment] += 1
    compartments = list(nodes.compartments)
    for node_index in unassigned:
        if counts := counts_by_suffix.get(split_compartment(nodes.ids[node_index])[1]) or counts_by_suffix.get(
            compartments[node_index]
        ):
            compartments[node_index] = counts.most_common(1)[0][0]
    return replace(nodes, compartments=compartments)


def _add_accepted(accepted: AcceptedSuggestions, builder: HypergraphBuilder) -> None:
    """Add `accepted` without the pool's features and times (different scales) or its genes (different organism)."""
    first_row, pool = len(builder), accepted.hypergraph
    builder.source.scores |= dict(enumerate(map(float, accepted.scores), first_row))
    nodes = replace(pool.nodes, features=None, feature_names=None)
    pool = replace(pool, nodes=nodes, times=None, membership_times=None)
    pool = replace(pool, gene_rules=None, gene_names={}, gene_annotations={})
    # The bounds determine the direction, as in an uploaded file.
    backward, reversible = np.zeros(len(pool.edges), bool), pool.edges.reversible.copy()
    for row, attributes in enumerate(get_reaction_attributes(pool) if pool.bounds is not None else ()):
        oriented, backward[row] = attributes.orient_reaction(Reaction({}, {}, bool(reversible[row])))
        reversible[row] = oriented.reversible
    _copy_hypergraph(replace(pool, edges=replace(pool.edges.swap_sides(backward), reversible=reversible)), builder)
    for row in (first_row + np.flatnonzero(backward)).tolist():
        builder.flux_model.reactions[row] = builder.flux_model.reactions[row].reverse_direction()
        builder.source.reversed_rows.add(row)


def _join_by_id(parent: Hypergraph, first_added_row: int, builder: HypergraphBuilder) -> None:
    ids, rows = builder.ids, builder.find_undirected_rows()
    parent_rows = {ids[row]: row for row in reversed(rows) if row < len(parent.edges) and ids[row]}
    if targets := {row: parent_rows[ids[row]] for row in rows if row >= first_added_row and ids[row] in parent_rows}:
        builder.findings.add_note("joined_hyperedges", *map(parent.get_edge_id, targets.values()))
        builder.join_hyperedges(targets)


def _check_time_unit(parent: Hypergraph, unit: TimeUnit | None) -> None:
    if parent.times is not None and unit != parent.time_unit:
        raise InvalidInputError(
            f"The unit of the added times is {unit or 'unknown'}, but the parent's is {parent.time_unit or 'unknown'} "
            f"(dates are unix_seconds). Convert them, or set `time_unit`.",
            code="time_unit_mismatch",
        )


def _match_typed_ids(nodes: Nodes, parent: Nodes) -> Nodes:
    """Return `nodes` with the parent's spelling of typed ids. A file gets prefixes only if its own columns collide."""
    parent_types = dict(zip(parent.ids, parent.types or (), strict=False))

    def match_id(id: str, type: str | None) -> str:
        bare_id = id.removeprefix(f"{type}:")
        if not type or parent_types.get(bare_id) == type:
            return bare_id
        return f"{type}:{bare_id}" if f"{type}:{bare_id}" in parent_types or parent_types.get(bare_id) else id

    return (
        replace(nodes, ids=list(map(match_id, nodes.ids, nodes.types, strict=True)))
        if nodes.types and parent.types
        else nodes
    )


def _add_file(added_file: ImportResult, parent: Hypergraph, builder: HypergraphBuilder) -> None:
    added = added_file.hypergraph
    if added.times is not None:
        # Numbers without a unit have the parent's, unless they are too small or too large to be its timestamps.
        if added.time_unit or (parent.time_unit or "").startswith("unix_"):
            _check_time_unit(parent, added.time_unit)
        builder.time_unit = builder.time_unit or added.time_unit
    first_row, source = len(builder), UploadSource.from_bytes(added_file.source)
    builder.source.reversed_rows |= {first_row + row for row in source.reversed_rows}
    builder.source.scores |= {first_row + row: score for row, score in source.scores.items()}
    builder.source.has_dates |= source.has_dates
    builder.source.options = builder.source.options or source.options
    _copy_hypergraph(replace(added, nodes=_match_typed_ids(added.nodes, parent.nodes)), builder)


def _copy_hypergraph(hypergraph: Hypergraph, builder: HypergraphBuilder) -> None:
    """Append `hypergraph` to `builder`. Existing node, gene and compartment attributes take precedence."""
    nodes, node_builder = hypergraph.nodes, builder.nodes
    first_row = len(builder)
    for node_index, node in enumerate(nodes.ids):
        if node not in node_builder.index_by_id:
            node_builder.declare_node(
                node,
                nodes.names[node_index],
                nodes.formulas[node_index],
                nodes.charges[node_index],
                nodes.compartments[node_index],
                features=get_node_features(nodes, node_index),
                boundary=hypergraph.boundary is not None and bool(hypergraph.boundary[node_index]),
                annotations=nodes.annotations[node_index] if nodes.annotations else None,
                type=nodes.types[node_index] if nodes.types else None,
            )
    node_indices = node_builder.get_or_add_indices(nodes.ids)
    node_builder.register_aliases({alias: int(node_indices[node_index]) for alias, node_index in nodes.aliases.items()})
    edges = replace(hypergraph.edges, nodes=node_indices[hypergraph.edges.nodes])
    builder.add_hyperedges(edges, hypergraph.edge_ids, hypergraph.membership_times)
    builder.names |= {row: name for row, name in enumerate(hypergraph.edge_names or (), first_row) if name}
    for row in np.flatnonzero(hypergraph.pseudo | hypergraph.edges.two_sided).tolist():
        builder.mark_pseudo(first_row + row, bool(hypergraph.pseudo[row]))
    if hypergraph.times is not None:
        times = enumerate(hypergraph.times.tolist(), first_row)
        builder.times |= {row: time for row, time in times if not np.isnan(time)}
    model = builder.flux_model
    if hypergraph.directed:
        model.reactions |= dict(enumerate(get_reaction_attributes(hypergraph), first_row))
    model.gene_names = hypergraph.gene_names | model.gene_names
    model.gene_annotations = hypergraph.gene_annotations | model.gene_annotations
    model.unsupported_constraints = model.unsupported_constraints or hypergraph.unsupported_constraints
    model.compartment_names = hypergraph.compartment_names | model.compartment_names
