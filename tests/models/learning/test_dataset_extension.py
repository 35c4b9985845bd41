from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

from models.core.hyperedges import Hyperedges
from models.core.nodes import Nodes
from models.features.table import FeatureExtractor, precompute_feature_arrays
from models.learning.baselines import DegreeBaseline
from models.learning.dataset import Dataset
from models.learning.dataset_extension import extend_dataset
from tests.models.textbook import load_textbook


@pytest.mark.parametrize("feature_count", [5, 200])
def test_added_copy_of_an_isolated_node_has_its_features(feature_count):
    """The oracle is a node that was declared before training, and is in no hyperedge."""
    hypergraph = load_textbook()
    urea = Nodes(["urea_c"], [None], ["CH4N2O"], [0], ["c"])
    nodes = hypergraph.nodes.concatenate_with(urea)
    rng = np.random.default_rng(0)
    features = sp.csr_array((rng.random((len(nodes), 20)) @ rng.random((20, feature_count))).astype(np.float32))
    times = np.arange(len(hypergraph.edges), dtype=float)
    data = Dataset.from_hypergraph(replace(hypergraph, nodes=replace(nodes, features=features), times=times))
    extractor = FeatureExtractor(data, precompute_feature_arrays(data))
    extended = extractor.extend_nodes(extend_dataset(data, replace(urea, features=features[[len(nodes) - 1]])))

    def extract_features(source, node):
        candidate = Hyperedges.from_sizes(np.array([3]), np.array([3, 20, node]), np.array([-1.0, 1.0, 1.0]))
        return source.extract_features(source.build_batch(candidate, np.array([7])))

    expected = extract_features(extractor, len(nodes) - 1)
    np.testing.assert_allclose(extract_features(extended, data.node_count), expected, atol=1e-3)
    np.testing.assert_array_equal(extract_features(extractor, len(nodes) - 1), expected)


def test_added_node_has_formula_structure_and_energy():
    data = Dataset.from_hypergraph(load_textbook())
    extended = extend_dataset(data, Nodes(["urea_c", "x"], [None] * 2, ["CH4N2O", "Xe"], [0, 0], ["c"] * 2))
    assert extended.formulas.atoms[-1, extended.symbols.index("Xe")] == 1
    assert extended.collect_fingerprints(np.arange(3) + data.unknown_node).has_structure.tolist() == [0, 1, 0]
    members = [data.node_count, *(data.nodes.index[node] for node in ("h2o_c", "co2_c", "nh4_c"))]
    urease = Hyperedges.from_sizes(np.array([4]), np.array(members), np.array([-1.0, -1.0, 1.0, 2.0]))
    assert extended.estimate_energies(urease).delta_g[0] < -20


def test_default_scorer_treats_added_nodes_as_unknown():
    data = Dataset.from_hypergraph(load_textbook())
    scorer = DegreeBaseline(data)
    extended = scorer.extend_nodes(extend_dataset(data, Nodes.from_ids(["new"])))
    expected = scorer.score_existence(Hyperedges.from_sets([[0, 1, data.unknown_node]]))
    assert extended.score_existence(Hyperedges.from_sets([[0, 1, data.node_count]])) == expected
