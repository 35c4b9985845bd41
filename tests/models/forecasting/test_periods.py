from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from models.core.hyperedges import Hyperedges
from models.forecasting.candidate_generation import GroupSampler
from models.forecasting.periods import Period, PeriodCooccurrences, Timeline
from models.learning.clique_expansion import NeighbourhoodGraph
from tests.models.synthetic_data import make_dataset_from_edges

NODE_COUNT = 14


def make_random_dataset(has_membership_times=False):
    rng = np.random.default_rng(0)
    edges = Hyperedges.from_sets([rng.choice(NODE_COUNT, rng.integers(1, 5), replace=False) for _ in range(25)])
    data = replace(make_dataset_from_edges(edges, NODE_COUNT), times=rng.integers(10, size=25).astype(float))
    if has_membership_times:
        data = replace(data, membership_times=rng.integers(10, size=len(edges.nodes)).astype(float))
    return data


def to_tuples(sets):
    return [tuple(sets.nodes[sets.get_entry_slice(row)].tolist()) for row in range(len(sets))]


@pytest.mark.parametrize("has_membership_times", [False, True])
def test_period_cooccurrence_uses_latest_membership_time(has_membership_times):
    data = make_random_dataset(has_membership_times)
    times = data.membership_times if has_membership_times else data.times[data.observed.entry_rows]
    expected = set()
    for row, nodes in enumerate(to_tuples(data.observed)):
        time_by_node = dict(zip(nodes, times[data.observed.get_entry_slice(row)], strict=True))
        subsets = [*combinations(nodes, 2), *combinations(nodes, 3)]
        expected |= {subset for subset in subsets if 3 < max(map(time_by_node.get, subset)) <= 7}
    queries = [*combinations(range(NODE_COUNT), 2), *combinations(range(NODE_COUNT), 3)]
    cooccurring = PeriodCooccurrences(data, Period(3, 7)).contains(Hyperedges.from_sets(queries))
    assert {nodes for nodes, cooccurs in zip(queries, cooccurring, strict=True) if cooccurs} == expected != set()


def test_timeline_periods_skip_gaps_and_keep_history():
    times = np.concatenate([np.arange(20.0), 1000 + np.arange(5.0)])
    timeline = Timeline(replace(make_random_dataset(), times=times))
    assert timeline.get_latest_period(100) == (904, 1004)
    assert 5 < timeline.get_latest_period(1004).start < 20
    periods = timeline.get_training_periods(100, 4)
    assert len(periods) == 4
    assert all((times <= start).any() and ((start < times) & (times <= end)).any() for start, end in periods)


def test_count_paths_matches_adjacency_powers():
    neighbourhood = NeighbourhoodGraph(make_random_dataset())
    links = neighbourhood.adjacency.toarray().astype(float)
    steps = links / np.maximum(links.sum(axis=0), 1)
    pairs = np.array([*combinations(range(NODE_COUNT), 2)])
    expected = [links @ links, steps @ links, links @ links @ links, steps @ steps @ links]
    actual = neighbourhood.count_paths(pairs)
    np.testing.assert_allclose(actual, np.column_stack([power[*pairs.T] for power in expected]), rtol=1e-6)


def test_sample_open_triangles_finds_all():
    data = make_random_dataset()
    cooccurring = {
        subset for nodes in to_tuples(data.observed) for size in (2, 3) for subset in combinations(nodes, size)
    }
    expected = {
        triple for triple in combinations(range(NODE_COUNT), 3) if cooccurring >= set(combinations(triple, 2))
    } - cooccurring
    actual = to_tuples(
        GroupSampler(data.observed, NeighbourhoodGraph(data), np.random.default_rng(0)).sample_open_triangles()
    )
    assert sorted(actual) == sorted(expected) != []
