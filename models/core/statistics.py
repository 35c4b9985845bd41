"""Summary statistics of a hypergraph: those in Table 1 of the HNE paper, plus size and degree distributions."""

from collections import Counter

import numpy as np
from pydantic import BaseModel, Field

from models.core.arrays import Floats, Ints
from models.core.hypergraph import Hypergraph, TimeUnit
from models.core.kernels import kernel

_MAX_STEPS = 50_000_000
_MAX_LISTED_ITEMS = 100


class HistogramBin(BaseModel):
    """The number of values from `low` to `high` inclusive. Bins have width 1 up to 16, then double in width."""

    low: int
    high: int
    count: int


class HypergraphStatistics(BaseModel):
    nodes: int
    hyperedges: int
    distinct_hyperedges: int
    links: int = Field(description="Pairs of nodes that share a hyperedge.")
    density: float = Field(description="The fraction of all node pairs that are links.")
    mean_neighbours: float = Field(description="Mean node degree in the clique expansion.")
    mean_degree: float = Field(description="Mean number of hyperedges that contain a node.")
    mean_hyperedge_neighbours: float = Field(
        description="Mean number of other hyperedges that share a node with a hyperedge."
    )
    mean_size: float
    estimated: bool = Field(description="Whether links and neighbours come from a sample, as for very large data.")
    sizes: list[HistogramBin]
    degrees: list[HistogramBin]
    # These fields are null in statistics stored by an earlier version.
    objective: list[str] | None = Field(default=None, description="The reactions of the objective, such as biomass.")
    timed: bool | None = Field(default=None, description="Whether any hyperedge has a time.")
    time_unit: TimeUnit | None = Field(default=None, description="The unit of the times. Null if it is unknown.")
    node_types: dict[str, int] | None = Field(default=None, description="How many nodes each type has.")


def compute_statistics(hypergraph: Hypergraph) -> HypergraphStatistics:
    node_count = len(hypergraph.nodes)
    by_edge = hypergraph.edges.to_incidence_matrix(node_count)
    by_node = by_edge.T.tocsr()
    sizes, degrees = np.diff(by_edge.indptr), np.diff(by_node.indptr)
    node_lists, edge_lists = (
        (matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)) for matrix in (by_node, by_edge)
    )
    node_stride, edge_stride = (1 + int(lengths @ lengths.astype(float)) // _MAX_STEPS for lengths in (sizes, degrees))
    mean_neighbours = _compute_mean(
        _count_neighbours(*node_lists, *edge_lists, _sample_indices(node_count, node_stride))
    )
    objective_rows = (
        [] if hypergraph.objective is None else hypergraph.objective.nonzero()[0][:_MAX_LISTED_ITEMS].tolist()
    )
    return HypergraphStatistics(
        nodes=node_count,
        hyperedges=len(sizes),
        distinct_hyperedges=int(np.count_nonzero(np.diff(np.sort(hypergraph.edges.keys)))) + bool(len(sizes)),
        links=round(mean_neighbours * node_count / 2),
        density=mean_neighbours / max(node_count - 1, 1),
        mean_neighbours=mean_neighbours,
        mean_degree=_compute_mean(degrees),
        mean_hyperedge_neighbours=_compute_mean(
            _count_neighbours(*edge_lists, *node_lists, _sample_indices(len(sizes), edge_stride))
        ),
        mean_size=_compute_mean(sizes),
        estimated=max(node_stride, edge_stride) > 1,
        sizes=_compute_histogram(sizes),
        degrees=_compute_histogram(degrees),
        objective=[hypergraph.get_edge_id(row) for row in objective_rows],
        timed=hypergraph.times is not None and bool(np.isfinite(hypergraph.times).any()),
        time_unit=hypergraph.time_unit,
        node_types=dict(Counter(filter(None, hypergraph.nodes.types or ())).most_common(_MAX_LISTED_ITEMS)),
    )


def _sample_indices(count: int, stride: int) -> Ints:
    return np.random.default_rng(0).permutation(count)[::stride]


def _compute_mean(values: Ints | Floats) -> float:
    return float(values.mean()) if len(values) else 0.0


def _compute_histogram(values: Ints) -> list[HistogramBin]:
    lower_edges = np.concatenate([np.arange(17), 2 ** np.arange(4, 32) + 1])
    counts = np.bincount(lower_edges.searchsorted(values, side="right") - 1)
    return [
        HistogramBin(low=lower_edges[index], high=lower_edges[index + 1] - 1, count=counts[index])
        for index in np.flatnonzero(counts)
    ]


@kernel
def _count_neighbours(
    offsets: Ints, indices: Ints, transposed_offsets: Ints, transposed_indices: Ints, rows: Ints
) -> Ints:
    """Count, for each of `rows`, the other rows at distance 2 in a bipartite graph."""
    counts, last_visitor = np.zeros(len(rows), np.int64), np.full(len(offsets) - 1, -1, np.int32)
    for index, row in enumerate(rows):
        last_visitor[row] = index
        for intermediate in indices[offsets[row] : offsets[row + 1]]:
            for other in transposed_indices[transposed_offsets[intermediate] : transposed_offsets[intermediate + 1]]:
                counts[index] += last_visitor[other] != index
                last_visitor[other] = index
    return counts
