from itertools import permutations

import numpy as np
from scipy.sparse.csgraph import connected_components

from models.core.hyperedges import Hyperedges
from models.learning import clique_expansion
from models.learning.clique_expansion import MAX_NEIGHBOURS, build_clique_expansion


def test_clique_expansion_links_each_pair_once():
    sets = [[0, 1, 2], [2, 1], [2, 1], [4, 2], [3]]
    adjacency = build_clique_expansion(Hyperedges.from_sets(sets), 6)
    assert set(zip(*adjacency.nonzero(), strict=True)) == {pair for nodes in sets for pair in permutations(nodes, 2)}
    assert set(adjacency.data) == {1}


def test_clique_expansion_of_large_edge_is_sparse_symmetric_and_connected():
    adjacency = build_clique_expansion(Hyperedges.from_sets([range(2_000), [2_000, 2_001]]), 2_002)
    assert MAX_NEIGHBOURS / 2 < np.diff(adjacency.indptr).max() <= MAX_NEIGHBOURS
    assert (adjacency != adjacency.T).nnz == 0
    assert not adjacency.diagonal().any()
    assert connected_components(adjacency)[0] == 2


def test_clique_expansion_respects_max_entries(monkeypatch):
    monkeypatch.setattr(clique_expansion, "MAX_ENTRIES", 10_000)
    adjacency = build_clique_expansion(Hyperedges.from_rows(np.arange(1_000).reshape(10, 100)), 1_000)
    assert adjacency.nnz <= 10_000
    assert connected_components(adjacency)[0] == 10
