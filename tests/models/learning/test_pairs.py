from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from models.core.hyperedges import Hyperedges
from models.core.nodes import Nodes
from models.learning.dataset import Dataset
from models.learning.pairs import LinkSampler, sample_labelled_pairs, split_pairs


def make_dataset(sets, node_count, times=None):
    nodes = Nodes.from_ids([str(node) for node in range(node_count + 1)])
    return Dataset(nodes, node_count, Hyperedges.from_sets(sets).to_sorted(), times)


def make_random_sets(count=60, node_count=50):
    rng = np.random.default_rng(0)
    return [rng.choice(node_count, rng.integers(1, 6), replace=False) for _ in range(count)]


def collect_links(edges):
    return {
        pair for row in range(len(edges)) for pair in combinations(edges.nodes[edges.get_entry_slice(row)].tolist(), 2)
    }


def test_split_pairs_returns_all_held_out_links_and_equal_negatives():
    data = make_dataset(make_random_sets(), 50)
    training, positives, negatives = split_pairs(data, 0.3, np.random.default_rng(1))
    training_nodes = set(training.observed.nodes.tolist())
    assert len(training.observed.nodes) == len(data.observed.nodes) - round(0.3 * len(data.observed.nodes))
    assert collect_links(positives) == {
        pair for pair in collect_links(data.observed) - collect_links(training.observed) if training_nodes >= set(pair)
    }
    assert len(positives) == len(collect_links(positives)) == len(collect_links(negatives)) > 50
    assert not collect_links(negatives) & collect_links(data.observed)
    assert training_nodes >= set(negatives.nodes.tolist())


def test_split_pairs_holds_out_latest_edges_whole():
    times = np.random.default_rng(2).permutation(60).astype(float)
    data = make_dataset(make_random_sets(), 50, times)
    training = split_pairs(data, 0.3, np.random.default_rng(1)).training
    assert sorted(training.times) == list(range(len(training.times)))
    assert 35 < len(training.times) < 50
    assert training.observed.keys.tolist() == data.observed.keys[times < len(training.times)].tolist()


def test_split_pairs_removes_node_from_both_sides():
    nodes = np.column_stack([np.zeros((40, 2)), 1 + np.arange(40)]).ravel()
    observed = Hyperedges.from_sizes(np.full(40, 3), nodes, np.tile([-1.0, 1, 1], 40))
    training = split_pairs(replace(make_dataset([], 41), observed=observed), 0.5, np.random.default_rng(0)).training
    assert set(training.observed.count_entries(training.observed.nodes == 0)) == {0, 2}


def test_sample_links_is_uniform_despite_duplicates():
    sampler = LinkSampler(Hyperedges.from_sets([[0, 1]] * 6 + [[2, 3]]), 4)
    rng = np.random.default_rng(0)
    sample_counts = Counter(int(sampler.sample_links(1, rng)[0, 0]) for _ in range(400))
    assert 160 < sample_counts[0] < 240


def test_split_pairs_samples_large_edge_without_expansion():
    data = make_dataset([range(100_000), *([node] for node in range(200_000))], 200_000)
    _, positives, negatives = split_pairs(data, 0.3, np.random.default_rng(0), max_count=500)
    assert len(positives) == len(negatives) == 500
    assert positives.nodes.max() < 100_000 <= negatives.nodes[1::2].min()


def test_pair_sampling_returns_no_negatives_for_complete_graph():
    data = make_dataset([range(6)], 6)
    assert len(split_pairs(data, 0.3, np.random.default_rng(0)).negatives) == 0
    assert [len(pairs) for pairs in sample_labelled_pairs(data, 100, np.random.default_rng(0))] == [15, 0]


@pytest.mark.parametrize("has_times", [False, True])
def test_split_pairs_holds_out_links_of_repeated_edges(has_times):
    data = make_dataset(make_random_sets() * 20, 50, np.repeat(np.arange(20.0), 60) if has_times else None)
    _, positives, negatives = split_pairs(data, 0.3, np.random.default_rng(1))
    assert len(positives) == len(negatives) > 30


def test_split_pairs_ignores_oversized_edge():
    baseline, with_oversized = make_dataset(make_random_sets(), 50), make_dataset([*make_random_sets(), range(50)], 50)
    expected, actual = (split_pairs(data, 0.3, np.random.default_rng(1)) for data in (baseline, with_oversized))
    assert collect_links(actual.positives) == collect_links(expected.positives)
    assert collect_links(actual.negatives) == collect_links(expected.negatives)


@pytest.mark.parametrize("cut_off", [None, 69.5])
def test_split_pairs_holds_out_latest_memberships(cut_off):
    membership_times = np.random.default_rng(0).permutation(100).astype(float)
    data = make_dataset(
        [range(first, first + 5) for first in range(20)], 24, membership_times.reshape(20, 5).min(axis=1)
    )
    training = split_pairs(
        replace(data, membership_times=membership_times), 0.3, np.random.default_rng(0), cut_off=cut_off
    )[0]
    assert sorted(training.membership_times) == list(range(70))
    assert training.observed.nodes.tolist() == data.observed.nodes[membership_times < 70].tolist()
