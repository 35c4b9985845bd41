"""Converts nodes and hyperedges to plain records for the native JSON, HIF and CSV writers."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from app.formats.building.flux_model import get_reaction_attributes
from app.formats.building.nodes import get_node_features
from app.formats.building.pseudo_reactions import infer_pseudo_reactions
from app.formats.decoding.json_values import format_time, simplify_number
from app.formats.native.model_fields import write_reaction_fields
from app.formats.source import UploadSource
from models.chemistry.id_normalisation import generate_id_variants
from models.core.hypergraph import Hypergraph


def build_edge_records(hypergraph: Hypergraph, source: UploadSource) -> list[dict[str, Any]]:
    """Return a dict of each hyperedge's attributes, excluding its members."""
    times = enumerate([] if hypergraph.times is None else hypergraph.times.tolist())
    columns: dict[str, dict[int, Any]] = {
        "id": {row: id for row, id in enumerate(hypergraph.edge_ids or ()) if id},
        "name": {row: name for row, name in enumerate(hypergraph.edge_names or ()) if name},
        "time": {row: format_time(time, source.has_dates) for row, time in times if not math.isnan(time)},
        "pseudo": dict.fromkeys(infer_pseudo_reactions(hypergraph), False)
        | dict.fromkeys(np.flatnonzero(hypergraph.pseudo).tolist(), True),
        "score": source.scores,
        "reversible": dict.fromkeys(np.flatnonzero(hypergraph.edges.reversible).tolist(), True),
    }
    records: list[dict[str, Any]] = [{} for _ in range(len(hypergraph.edges))]
    for key, column in columns.items():
        for row, value in column.items():
            records[row][key] = value
    for row, attributes in enumerate(get_reaction_attributes(hypergraph) if hypergraph.directed else ()):
        records[row] |= write_reaction_fields(attributes, row in source.reversed_rows)
    return records


def format_member_times(hypergraph: Hypergraph, source: UploadSource) -> list[str | float | None] | None:
    """Return the formatted time of each entry, or None if the hypergraph has no membership times."""
    if hypergraph.membership_times is None:
        return None
    times, time_indices = np.unique(hypergraph.membership_times, return_inverse=True)
    formatted_times = [None if math.isnan(time) else format_time(time, source.has_dates) for time in times.tolist()]
    return [formatted_times[index] for index in time_indices.tolist()]


def iter_node_records(hypergraph: Hypergraph) -> Iterator[dict[str, Any]]:
    nodes, boundary = hypergraph.nodes, hypergraph.boundary
    aliases = defaultdict(list)
    for alias, node_index in nodes.aliases.items():
        aliases[node_index].append(alias)
    for node_index, node in enumerate(nodes.ids):
        charge = nodes.charges[node_index]
        derived_aliases = generate_id_variants(node) if node_index in aliases else []  # readers derive these again
        record = {
            "id": node,
            "name": nodes.names[node_index],
            "formula": nodes.formulas[node_index],
            "charge": None if charge is None else simplify_number(charge),
            "compartment": nodes.compartments[node_index],
            "boundary": True if boundary is not None and boundary[node_index] else None,
            "aliases": [alias for alias in aliases.get(node_index, ()) if alias not in derived_aliases] or None,
            "type": nodes.types[node_index] if nodes.types else None,
            "annotations": nodes.annotations[node_index] if nodes.annotations else None,
            "features": get_node_features(nodes, node_index),
        }
        yield {key: value for key, value in record.items() if value is not None}
