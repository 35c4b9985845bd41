import numpy as np
import pytest

from models.core.arrays import pack_arrays, unpack_arrays
from models.core.errors import InvalidInputError
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes

SERIALISED_HYPERGRAPH = Hypergraph.from_edges(Nodes.from_ids("abc"), Hyperedges.from_sets([[0, 1], [1, 2]])).to_bytes()


@pytest.mark.parametrize(
    ("arrays", "metadata", "expected_message"),
    [
        ({}, {"version": 99}, "newer hyperfill"),
        ({"edges.nodes": np.array([0, 1, 1, 3], np.int32)}, {}, "does not exist"),
        ({"edges.nodes": np.array([0, 1, 1, 2], np.int64)}, {}, "wrong type"),
        ({"edges.offsets": np.array([0, 5, 4])}, {}, "out of order"),
        ({"bounds": np.zeros(2)}, {}, "`bounds`"),
        ({}, {"edge_ids": ["only one"]}, "`edge_ids`"),
        ({}, {"nodes": {"ids": ["a"]}}, "damaged"),
    ],
)
def test_from_bytes_rejects_invalid_fields(arrays, metadata, expected_message):
    old_arrays, old_metadata = unpack_arrays(SERIALISED_HYPERGRAPH)
    with pytest.raises(InvalidInputError, match=expected_message):
        Hypergraph.from_bytes(pack_arrays(old_arrays | arrays, old_metadata | metadata))


def test_from_bytes_rejects_truncated_input():
    with pytest.raises(InvalidInputError, match="damaged"):
        Hypergraph.from_bytes(SERIALISED_HYPERGRAPH[:-5])
