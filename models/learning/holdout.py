"""The evaluation split: the training data, the held-out positives and their negatives.

The split does not depend on the method, so models with the same `split_seed` have the same test set.
"""

import hashlib
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from models.core.arrays import Floats, Ints
from models.core.errors import UntrainableError
from models.core.hyperedges import Hyperedges, Keys
from models.core.hypergraph import Hypergraph
from models.learning.composition import has_formulas
from models.learning.dataset import Dataset, is_learnable
from models.learning.negative_sampling import (
    BALANCED_STRATEGIES,
    NEGATIVE_STRATEGIES,
    BalancedNegativeSampler,
    sample_negatives,
)
from models.learning.settings import TrainingSettings
from models.learning.timeline import filter_entries, get_entry_times

_HELD_OUT_FRACTION = 0.2
_POOL_HELD_OUT_FRACTION = 0.1  # real drafts have few gaps; more would inflate top-k precision
_MAX_HELD_OUT = 3000


def hold_out_edges(data: Dataset, rng: np.random.Generator, fraction: float | None = None) -> tuple[Dataset, Ints]:
    """Return the training dataset and the held-out rows of `data.edges`: the latest, if there are times."""
    order = rng.permutation(len(data.edges))
    if data.has_times:
        order = order[np.argsort(-data.first_times[order], kind="stable")]
    if fraction is None:
        count = min(
            round(len(order) * (_HELD_OUT_FRACTION if data.pool is None else _POOL_HELD_OUT_FRACTION)), _MAX_HELD_OUT
        )
    else:
        count = round(len(order) * fraction)
    rows = order[: max(count, 2)]
    training = data.drop_edges(rows)
    if data.has_times and np.isfinite(start := data.first_times[rows].min()):
        training = truncate_at_time(training, float(start))  # also drop later duplicates of older hyperedges
        training = drop_node_sets(training, data.edges.keys[rows])
    return training, rows


def truncate_at_time(data: Dataset, time: float) -> Dataset:
    """Return `data` as of `time`. Entries without a time are kept."""
    return filter_entries(data, get_entry_times(data) <= time)


def drop_node_sets(data: Dataset, keys: Keys) -> Dataset:
    """Return `data` without the hyperedges whose node set is in `keys`."""
    return data.filter_observed(~np.isin(data.observed.keys, keys))


USER_NEGATIVE_KIND = "given"
"""The kind of user-supplied negatives."""

_MIN_NEGATIVES = 1000  # per kind; a small test set gets several per positive
_MIN_POSITIVES, _MIN_TRAINING = 2, 5


class UserTestSet(NamedTuple):
    """User-supplied test positives and negatives. A field that is None is sampled as usual."""

    hyperedges: Hypergraph | None = None
    negatives: Hypergraph | None = None


NO_USER_TEST_SET = UserTestSet()


class HoldoutNegatives(NamedTuple):
    edges: Hyperedges
    source_rows: Ints | None  # the row of the positive that each negative was derived from


class Holdout(NamedTuple):
    training: Dataset
    positives: Hyperedges
    negatives: dict[str, HoldoutNegatives]  # by kind; none is empty
    split: Literal["random", "latest", "given"]

    def compute_fingerprint(self) -> str:
        parts = self.training.edges, self.positives, *(negatives.edges for negatives in self.negatives.values())
        return hashlib.sha256(b"".join(part.keys.tobytes() for part in parts)).hexdigest()[:12]


def make_holdout(data: Dataset, settings: TrainingSettings, user_test_set: UserTestSet = NO_USER_TEST_SET) -> Holdout:
    """Split `data` as `settings` specify, and sample negatives unless `user_test_set` supplies them."""
    rng = settings.create_split_rng()
    holdout = _split_dataset(data, settings, user_test_set, rng)
    return (
        holdout
        if holdout.negatives
        else holdout._replace(negatives=sample_holdout_negatives(holdout.training, data, holdout.positives, rng))
    )


def check_holdout(data: Dataset, settings: TrainingSettings, user_test_set: UserTestSet) -> None:
    """Raise `UntrainableError` if the requested split cannot be built."""
    if user_test_set.hyperedges is not None or user_test_set.negatives is not None:
        if not settings.evaluate or settings.target != "hyperedges":
            raise UntrainableError('`test` and `test_fakes` require target "hyperedges" and `evaluate` set to true.')
    elif settings.target != "hyperedges" or (settings.cut_off is None and settings.test_share is None):
        return
    _split_dataset(data, settings, user_test_set, settings.create_split_rng())


def sample_holdout_negatives(
    training: Dataset, full_data: Dataset, positives: Hyperedges, rng: np.random.Generator
) -> dict[str, HoldoutNegatives]:
    """Sample negatives of each kind, excluding `positives` and the hyperedges stored in `full_data`."""
    source_rows = np.tile(np.arange(len(positives)), min(-(-_MIN_NEGATIVES // len(positives)), 10))
    copies = positives.select_rows(source_rows)
    node_weights = compute_degree_matched_weights(positives, training)
    sampled: dict[str, tuple[Hyperedges, Ints]] = {}
    for kind in NEGATIVE_STRATEGIES:
        weights = _compute_zero_degree_matched_weights(node_weights, training) if kind == "half" else node_weights
        sampled[kind] = sample_negatives(copies, kind, full_data, rng, weights)
    if has_formulas(full_data):
        balanced_sampler = BalancedNegativeSampler(full_data, node_weights)
        sampled |= {kind: balanced_sampler.sample_negatives(copies, kind, rng) for kind in BALANCED_STRATEGIES}
    negatives = {}
    for name, (edges, rows) in sampled.items():
        kept = ~np.isin(edges.keys, positives.keys)
        if kept.any():
            negatives[name] = HoldoutNegatives(edges.select_rows(kept), source_rows[rows[kept]])
    return negatives


def compute_degree_matched_weights(positives: Hyperedges, training: Dataset) -> Floats:
    """Return node weights under which sampled nodes match the training degrees of the members of `positives`.

    A held-out member's training degree excludes its own hyperedge. Sampling by degree would give negatives higher
    degrees, so on random data a model could score well just by preferring low-degree nodes.
    """
    degrees = training.degrees[: training.own_node_count]
    members = positives.to_undirected().nodes
    degree_histogram = np.bincount(degrees[members[members < len(degrees)]], minlength=degrees.max() + 1)
    weights: Floats = degree_histogram[degrees] / np.bincount(degrees)[degrees] + 1e-3
    return weights


def _compute_zero_degree_matched_weights(node_weights: Floats, training: Dataset) -> Floats:
    """Return uniform node weights, with those of zero-degree nodes raised to match `node_weights`.

    Nodes in no hyperedge are rarely listed, so a uniform sample has too few nodes with zero training degree.
    """
    is_zero_degree = training.degrees[: training.own_node_count] == 0
    if is_zero_degree.all():
        return np.ones(len(is_zero_degree))
    return np.where(is_zero_degree, np.maximum(node_weights / node_weights[~is_zero_degree].mean(), 1), 1)


def _split_dataset(
    data: Dataset, settings: TrainingSettings, user_test_set: UserTestSet, rng: np.random.Generator
) -> Holdout:
    """Split `data` into training data and positives. Negatives are included only if the user supplied them."""
    negatives = (
        {}
        if user_test_set.negatives is None
        else {
            USER_NEGATIVE_KIND: HoldoutNegatives(
                _map_to_dataset_nodes(data, user_test_set.negatives, "test_fakes"), None
            )
        }
    )
    training = data if settings.cut_off is None else _truncate_at_cut_off(data, settings.cut_off)
    if user_test_set.hyperedges is not None:
        if settings.test_share is not None:
            raise UntrainableError("`test` and `test_share` both define the held-out data. Set only one of them.")
        positives = _map_to_dataset_nodes(data, user_test_set.hyperedges, "test")
        positives = positives.select_rows(np.sort(np.unique(positives.keys, return_index=True)[1]))
        holdout = Holdout(drop_node_sets(training, positives.keys), positives, negatives, "given")
    elif settings.cut_off is not None:
        positives = data.edges.select_rows(data.first_times > settings.cut_off)
        holdout = Holdout(drop_node_sets(training, positives.keys), positives, negatives, "latest")
    else:
        training, rows = hold_out_edges(data, rng, settings.test_share)
        holdout = Holdout(training, data.edges.select_rows(rows), negatives, "latest" if data.has_times else "random")
    if len(holdout.positives) < _MIN_POSITIVES or len(holdout.training.edges) < _MIN_TRAINING:
        setting = (
            "test" if user_test_set.hyperedges is not None else "test_share" if settings.cut_off is None else "cut_off"
        )
        raise UntrainableError(
            f"This `{setting}` leaves {len(holdout.training.edges):,} distinct hyperedges to train on and "
            f"{len(holdout.positives):,} to test on. An evaluation needs at least {_MIN_TRAINING} and {_MIN_POSITIVES}."
        )
    return holdout


def _truncate_at_cut_off(data: Dataset, cut_off: float) -> Dataset:
    if not data.has_times:
        raise UntrainableError("`cut_off` needs hyperedges with different times, and these have none.")
    return truncate_at_time(data, cut_off)


def _map_to_dataset_nodes(data: Dataset, hypergraph: Hypergraph, setting: str) -> Hyperedges:
    """Return the scorable hyperedges of `hypergraph`, with the node indices of `data`."""
    node_indices = np.array([data.nodes.index.get(node, data.unknown_node) for node in hypergraph.nodes.ids], np.int32)
    edges = (
        replace(hypergraph.internal_edges, nodes=node_indices[hypergraph.internal_edges.nodes])
        .select_rows(~hypergraph.pseudo)
        .to_sorted()
    )
    usable = is_learnable(edges) & (edges.filter_entries(edges.nodes != data.unknown_node).to_undirected().sizes >= 2)
    if not usable.any():
        raise UntrainableError(
            f"No hyperedge of `{setting}` has two of this hypergraph's nodes. Its ids look like "
            f"{hypergraph.nodes.ids[0]!r}, and the hypergraph's like {data.nodes.ids[0]!r}."
        )
    return edges.select_rows(usable)
