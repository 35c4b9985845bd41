from dataclasses import replace

import numpy as np
import pytest

from models.core.arrays import pack_arrays, unpack_arrays
from models.learning.settings import TrainingSettings
from models.model import Model, OutdatedModelError, read_training_inputs
from models.predictor import load_predictor
from models.training import train_model
from tests.models.pools.test_references import DRAFT_PATHWAYS, make_organism

SETTINGS = TrainingSettings(epochs=1, hidden_size=4, evaluate=False, seed=3)


@pytest.fixture(scope="module")
def pool():
    pool = make_organism(range(60))
    ids = pool.edge_ids
    return replace(
        pool,
        bounds=np.column_stack([-5.0 * pool.edges.reversible, np.full(len(ids), 20.0)]),
        edge_annotations=[{"ec-code": [id]} for id in ids],
        subsystems=[id.partition(".")[0] for id in ids],
        unbalanced=np.array([id == "P55.1" for id in ids]),
    )


@pytest.fixture(scope="module")
def model(pool):
    return train_model(make_organism(DRAFT_PATHWAYS), SETTINGS, pool)


def test_suggester_keeps_pool_metadata_and_skips_unbalanced_entries(model, pool):
    predictor = load_predictor(model, make_organism(DRAFT_PATHWAYS))
    ids = [suggestion["id"] for suggestion in predictor.suggest_edges()[0]]
    assert set(ids) == set(make_organism(range(52, 60)).edge_ids) - {"P55.1"}
    added = predictor.suggester.build_additions(ids, predictor.suggester.get_oriented_edges(ids)).hypergraph

    def get_flux_ranges(hypergraph, id):
        """Return the range of each node's net production, independent of the reaction's orientation."""
        row, edges = hypergraph.edge_ids.index(id), hypergraph.edges
        entries = zip(
            edges.nodes[edges.get_entry_slice(row)], edges.coefficients[edges.get_entry_slice(row)], strict=True
        )
        return {hypergraph.nodes.ids[node]: sorted(amount * hypergraph.bounds[row]) for node, amount in entries}

    assert [get_flux_ranges(added, id) for id in ids] == [get_flux_ranges(pool, id) for id in ids]
    assert added.edge_annotations == [{"ec-code": [id]} for id in ids]
    assert added.subsystems == [id.partition(".")[0] for id in ids]


def test_suggest_filter_keeps_unfiltered_ranks(model):
    predictor = load_predictor(model, make_organism(DRAFT_PATHWAYS))
    unfiltered = predictor.suggest_edges()[0]
    assert predictor.suggest_edges(containing=["hub0"])[0] == [
        suggestion for suggestion in unfiltered if "hub0" in suggestion["nodes"]
    ]


def test_format_1_auto_model_retrains_from_stored_inputs(model):
    arrays, document = unpack_arrays(model.to_bytes())
    blob, draft = pack_arrays(arrays, document | {"version": 1}), make_organism(DRAFT_PATHWAYS)
    with pytest.raises(OutdatedModelError):
        Model.from_bytes(blob)
    settings, pool = read_training_inputs(blob, draft)
    assert settings == SETTINGS
    assert train_model(draft, settings, pool).pool.edge_ids == model.pool.edge_ids
