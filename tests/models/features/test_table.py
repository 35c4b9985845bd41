from dataclasses import replace

import numpy as np
import pytest

from models.core.errors import HyperfillError
from models.core.hyperedges import Hyperedges
from models.features.structure import PoolStructureFeatures
from models.features.table import FEATURE_GROUPS, FeatureExtractor, precompute_feature_arrays
from models.learning.dataset import Dataset
from models.pools.matching import build_dataset, match_pool
from tests.models.synthetic_data import make_dataset_from_edges, make_synthetic_dataset
from tests.models.synthetic_metabolism import make_metabolic_hypergraph
from tests.models.textbook import load_textbook


def add_hub(hypergraph):
    nodes = np.where(hypergraph.edges.nodes % 12 == 0, 0, hypergraph.edges.nodes).astype(np.int32)
    return replace(hypergraph, edges=replace(hypergraph.edges, nodes=nodes))


@pytest.fixture(scope="module")
def data():
    hypergraph = add_hub(make_metabolic_hypergraph(400, dated=True))
    return build_dataset(hypergraph, match_pool(hypergraph, make_metabolic_hypergraph(200, seed=5)).candidates)


def extract_features(data, precomputed, candidates):
    extractor = FeatureExtractor(data, precomputed)
    return extractor.extract_features(extractor.build_batch(candidates), include_pool=True)


@pytest.mark.parametrize("group", FEATURE_GROUPS, ids=lambda kind: kind.key)
def test_masked_edge_features_equal_leave_one_out_features(data, group, monkeypatch):
    monkeypatch.setattr(group, "is_applicable", lambda data: True)
    if group is PoolStructureFeatures:  # the synthetic compounds have no structures
        data = Dataset.from_hypergraph(load_textbook())
    precomputed, rows = (
        precompute_feature_arrays(data, [group]),
        np.union1d(np.arange(0, len(data.edges), 30), np.argsort(-data.repeat_counts)[:3]),
    )
    actual = extract_features(data, precomputed, data.edges.select_rows(rows))
    expected = [
        extract_features(data.drop_edges(rows[[index]]), precomputed, data.edges.select_rows(rows[[index]]))
        for index in range(len(rows))
    ]
    assert actual.std() > 0
    np.testing.assert_allclose(actual, np.concatenate(expected), atol=1e-5)


def test_feature_groups_are_selected_by_applicability(data):
    def get_group_names(data):
        return {group.name for group in FeatureExtractor(data, precompute_feature_arrays(data)).groups}

    assert get_group_names(data) - get_group_names(make_synthetic_dataset(100)) >= {
        "element balance",
        "roles and dead ends",
        "node features",
    }
    assert "repeats and time" in get_group_names(
        Dataset.from_hypergraph(make_metabolic_hypergraph(100, dated=True))
    ) - get_group_names(Dataset.from_hypergraph(make_metabolic_hypergraph(30)))


def test_feature_extractor_allows_renamed_group_and_rejects_changed_layout(data, monkeypatch):
    precomputed = precompute_feature_arrays(data)
    monkeypatch.setattr(FEATURE_GROUPS[0], "name", "another name")
    assert FeatureExtractor(data, precomputed).groups[0].name == "another name"
    with pytest.raises(HyperfillError, match="unknown feature group 'later'"):
        FeatureExtractor(data, precomputed | {"later.columns": np.array([0, 3])})
    monkeypatch.setattr(FEATURE_GROUPS[0], "width", FEATURE_GROUPS[0].width + 1)
    with pytest.raises(HyperfillError, match="'degrees' has an incompatible column layout"):
        FeatureExtractor(data, precomputed)


def test_features_are_bounded_for_large_candidate_and_hub():
    pairs = [[0, node, node + 1] for node in range(1, 5999)]
    data = make_dataset_from_edges(Hyperedges.from_sets([list(range(5000)), *pairs]), 6000)
    features = extract_features(data, precompute_feature_arrays(data), data.edges.select_rows(slice(0, 3)))
    assert features.shape[0] == 32 + 3 + 3
    assert np.isfinite(features).all()
    assert len(data.graph.neighbours) < 10 * len(pairs)
