import numpy as np

from models.core.hyperedges import Hyperedges
from models.core.threads import map_in_parallel
from models.learning import graph
from models.learning.candidate_generation import CompletionGenerator
from tests.models.synthetic_data import make_dataset_from_edges, make_synthetic_dataset


def test_graph_pool_nbytes_bounds_memory_across_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    monkeypatch.setattr(graph, "_MAX_COPY_BYTES", 0)
    data = make_synthetic_dataset()

    def borrow_graph(_):
        with data.borrow_graph() as graph_copy:
            np.sort(np.random.default_rng(0).random(50_000))  # releases the GIL, so that the threads overlap
            return graph_copy

    arrays = {
        id(array): array
        for graph_copy in [data.graph, *map_in_parallel(borrow_graph, range(64))]
        for array in graph_copy
    }
    assert sum(getattr(array, "nbytes", 0) for array in arrays.values()) <= data.graph_pool.nbytes


def test_count_graph_of_large_edges_bounds_memory_and_reaches_members():
    rng = np.random.default_rng(0)
    sets = [rng.choice(1000, 100, replace=False) + 1000 * (row % 20) for row in range(1000)]
    data = make_dataset_from_edges(Hyperedges.from_sets(sets), 20_000)
    assert data.graph_pool.nbytes < 30e6
    assert (CompletionGenerator(data)(data.edges.nodes[:2])[0][:50] < 1000).all()
