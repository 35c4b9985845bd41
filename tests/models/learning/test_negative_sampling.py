"""Negative sampling."""

import numpy as np
import pytest

from models.learning.dataset import Dataset
from models.learning.negative_sampling import (
    BALANCED_STRATEGIES,
    NEGATIVE_STRATEGIES,
    BalancedNegativeSampler,
    sample_negatives,
)
from tests.models.synthetic_data import make_synthetic_dataset
from tests.models.textbook import load_textbook


@pytest.mark.parametrize("strategy", NEGATIVE_STRATEGIES)
def test_sample_negatives_keeps_sides_replaces_members_and_excludes_stored(strategy):
    data = make_synthetic_dataset(directed=True)
    negatives, source_rows = sample_negatives(data.edges, strategy, data, np.random.default_rng(0))
    assert sorted(source_rows) == list(range(len(data.edges)))
    assert (data.index.find_rows(negatives.keys) < 0).all()
    positives = data.edges.select_rows(source_rows)
    assert np.array_equal(
        negatives.count_entries(negatives.coefficients < 0), positives.count_entries(positives.coefficients < 0)
    )
    shared_counts = (
        negatives.to_incidence_matrix(data.node_count)
        .multiply(positives.to_incidence_matrix(data.node_count))
        .sum(axis=1)
    )
    assert np.array_equal(shared_counts, positives.sizes - 1 if strategy == "swap" else positives.sizes // 2)


def compute_imbalance(data, edges):
    return np.add.reduceat(edges.coefficients[:, None] * data.formulas.atoms[edges.nodes], edges.offsets[:-1])


@pytest.mark.parametrize("strategy", BALANCED_STRATEGIES)
def test_balanced_negatives_preserve_balance_and_are_not_stored(strategy):
    data = Dataset.from_hypergraph(load_textbook())
    negatives, source_rows = BalancedNegativeSampler(data, np.ones(data.own_node_count)).sample_negatives(
        data.edges, strategy, np.random.default_rng(0)
    )
    positives = data.edges.select_rows(source_rows)
    assert len(negatives) > 15
    np.testing.assert_allclose(compute_imbalance(data, negatives), compute_imbalance(data, positives), atol=1e-9)
    assert (data.index.find_rows(negatives.keys) < 0).all()
    shared_counts = (
        negatives.to_incidence_matrix(data.node_count)
        .multiply(positives.to_incidence_matrix(data.node_count))
        .sum(axis=1)
    )
    assert np.array_equal(shared_counts, positives.sizes - {"isomer": 1, "analogue": 2}[strategy])
