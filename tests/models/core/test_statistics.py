import networkx as nx
import numpy as np
import pytest
import xgi

from models.core.hyperedges import Hyperedges
from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes
from models.core.statistics import compute_statistics


@pytest.mark.parametrize("seed", range(3))
def test_compute_statistics_matches_xgi(seed):
    rng = np.random.default_rng(seed)
    sets = [rng.choice(60, rng.integers(1, 20), replace=False).tolist() for _ in range(25)] * 2
    actual = compute_statistics(
        Hypergraph.from_edges(Nodes.from_ids([str(node) for node in range(62)]), Hyperedges.from_sets(sets))
    )
    reference = xgi.Hypergraph(sets)
    reference.add_nodes_from(range(62))
    expansion = xgi.to_graph(reference)
    assert (actual.nodes, actual.hyperedges, actual.links) == (
        reference.num_nodes,
        reference.num_edges,
        len(expansion.edges),
    )
    assert actual.distinct_hyperedges == len(set(map(frozenset, sets)))
    assert actual.density == pytest.approx(nx.density(expansion))
    assert actual.mean_degree == pytest.approx(reference.nodes.degree.mean())
    assert actual.mean_size == pytest.approx(reference.edges.size.mean())
    assert actual.mean_hyperedge_neighbours == pytest.approx(2 * len(xgi.to_line_graph(reference).edges) / len(sets))
    assert all(
        size_bin.count == sum(size_bin.low <= len(edge) <= size_bin.high for edge in sets) for size_bin in actual.sizes
    )
