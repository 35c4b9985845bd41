"""Training examples for each task, sampled to match the distribution of its queries."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from models.core.arrays import Bools, Floats, Ints, compute_offsets
from models.core.hyperedges import Hyperedges
from models.core.members import MAX_MEMBERS, build_member_arrays
from models.core.threads import raise_if_cancelled
from models.learning.candidate_generation import (
    MAX_COMPLETION_CANDIDATES,
    CompletionGenerator,
    append_members,
    compute_rank_log_prior,
    generate_candidates,
)
from models.learning.composition import has_formulas
from models.learning.dataset import Dataset
from models.learning.negative_sampling import (
    NEGATIVE_STRATEGIES,
    BalancedNegativeSampler,
    BalancedStrategy,
    perturb_coefficients,
    sample_negatives,
)
from models.learning.partitions import generate_side_splits

Rng = np.random.Generator
_ExamplePart = tuple[Hyperedges, Ints, Bools | float, Floats | Bools | float]

_POSITIVE_WEIGHT, _NEGATIVE_WEIGHT = 2.0, 2 / 3
# For data with formulae. Most ordinary negatives of a reaction are unbalanced and easy, so few of them are needed.
_BALANCED_WEIGHTS: dict[BalancedStrategy, float] = {"isomer": 2.0, "analogue": 1.0}
_UNBALANCED_FRACTION, _REVERSED_FRACTION, _PERTURBED_FRACTION = 0.2, 0.4, 0.1  # of groups
_ISOMER_FRACTION = 0.3  # of groups, reserved for the few hyperedges that have an isomer negative
_UNDIRECTED_FRACTION = 0.35

_NEGATIVE_RATE = 2.0  # the candidate of rank r is sampled as a negative with probability 2 / (2 + r)
_NO_ANSWER_FRACTION = 0.05  # of queries omit their true member, so "none of these" keeps some probability

_MASKED_EDGE_FRACTION = 0.2  # of the hyperedges, that masking whole nodes removes
_NEW_NODE_NEGATIVES, _NEW_NODE_WEIGHT = 3, 0.5


@dataclass(frozen=True)
class GroupedExamples:
    """Candidates in shuffled groups. A group is contiguous, masks one hyperedge and stays in one batch."""

    candidates: Hyperedges
    groups: Ints
    masked_edges: Ints
    labels: Floats  # [candidates, 2]: the network's two outputs
    weights: Floats  # [candidates, 2]
    added: Ints  # see `CandidateBatch.added_nodes`
    prior: float = 0.0  # added to the logit after training, to correct for class sampling
    softmax: bool = False  # use a softmax loss per group instead of a binary loss per candidate
    none_weight: float = 0.0  # of "none of these" in the softmax, whose logit is zero
    replaced: Floats = field(default_factory=lambda: np.empty((0, 1), np.float32))  # [members, 1], where known


def _build_examples(parts: Sequence[_ExamplePart], masked_edges: Ints) -> GroupedExamples:
    """Merge `parts`, each (candidates, groups, labels, weights), sorted by group. `masked_edges` is per group."""
    groups = np.concatenate([part[1] for part in parts])
    order = np.argsort(groups, kind="stable")
    labels, weights = np.zeros((2, len(groups), 2), np.float32)
    labels[:, 0] = np.concatenate([np.broadcast_to(part[2], len(part[1])) for part in parts])[order]
    weights[:, 0] = np.concatenate([np.broadcast_to(part[3], len(part[1])) for part in parts])[order]
    candidates = Hyperedges.concatenate([part[0] for part in parts]).select_rows(order).to_sorted()
    group_indices = np.unique(groups[order], return_inverse=True)[1]
    return GroupedExamples(
        candidates, group_indices, masked_edges[groups[order]], labels, weights, np.full(len(groups), -1)
    )


def concatenate_examples(parts: list[GroupedExamples]) -> GroupedExamples:
    """Concatenate examples of one task that were sampled from different datasets."""
    array_fields = ("masked_edges", "labels", "weights", "added", "replaced")
    joined: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in array_fields}
    starts = compute_offsets(np.array([len(part.groups) for part in parts]))
    groups = np.concatenate([part.groups + start for part, start in zip(parts, starts, strict=False)])
    return replace(
        parts[0], candidates=Hyperedges.concatenate([part.candidates for part in parts]), groups=groups, **joined
    )


def _sample_rows(data: Dataset, allowed: Bools, count: int, rng: Rng) -> Ints:
    """Sample `count` `allowed` rows of `data.edges`, each about equally often.

    If there are times, use only the latest third, because queries concern the future.
    """
    rows = np.flatnonzero(allowed)
    if data.has_times:
        rows = rows[np.argsort(data.first_times[rows], kind="stable")[-max(len(rows) // 3, 100) :]]
    return rng.permutation(np.resize(rng.permutation(rows), count if len(rows) else 0))


def _is_within_member_limit(data: Dataset) -> Bools:
    return data.edges.sizes <= MAX_MEMBERS


def _clear_sides(edges: Hyperedges, rows: Bools) -> Hyperedges:
    return replace(edges, coefficients=np.where(rows[edges.entry_rows], 0, edges.coefficients)).to_sorted()


def estimate_node_frequencies(data: Dataset) -> Floats:
    """Return each node's expected frequency in unseen hyperedges, by the Good-Turing estimate.

    Masking a positive lowers its members' degrees by one. Negatives sampled by plain degree would never contain a
    zero-degree node, so the network would learn that zero-degree nodes indicate a positive.
    """
    degrees = data.degrees[: data.own_node_count]
    degree_histogram = np.bincount(degrees, minlength=degrees.max() + 2)
    estimate = (degrees + 1) * degree_histogram[degrees + 1] / degree_histogram[degrees]
    expected: Floats = np.where(degrees < 4, np.minimum(estimate, degrees + 1), degrees - 0.5) + 0.25 * degrees + 1e-3
    return expected


def sample_existence_examples(data: Dataset, count: int, rng: Rng, row_mask: Bools | bool = True) -> GroupedExamples:
    """Sample `count` stored hyperedges, each grouped with its negatives. Some groups are made undirected."""
    allowed = (data.edges.sizes <= max(np.quantile(data.edges.sizes, 0.9), 8 * MAX_MEMBERS)) & row_mask
    weights = estimate_node_frequencies(data)
    if has_formulas(data):
        rows, positives, negatives = _sample_balanced_examples(data, allowed, count, weights, rng)
    else:
        rows = _sample_rows(data, allowed, count, rng)
        positives, negatives = _clear_sides(data.edges.select_rows(rows), rng.random(len(rows)) < 0.5), []
    checkable = _can_check_balance(data, positives)
    for strategy in NEGATIVE_STRATEGIES:
        selected_rows = np.flatnonzero(~checkable | (rng.random(len(rows)) < _UNBALANCED_FRACTION))
        sampled, source_rows = sample_negatives(
            positives.select_rows(selected_rows), strategy, data, rng, None if strategy == "half" else weights
        )
        negatives.append((sampled, selected_rows[source_rows], 0.0, _NEGATIVE_WEIGHT))
    examples = _build_examples([(positives, np.arange(len(rows)), 1.0, _POSITIVE_WEIGHT), *negatives], rows)
    return replace(
        examples,
        replaced=_label_replaced_members(examples.candidates, positives.select_rows(examples.groups), data.node_count),
    )


def sample_new_node_examples(data: Dataset, count: int, rng: Rng) -> tuple[GroupedExamples, Dataset]:
    """Mask a random subset of the nodes with all their hyperedges. Return examples, and the dataset to score them on.

    A positive is a masked hyperedge that also has an unmasked member. Its negatives replace the masked members with
    other masked nodes, so that only node features tell them apart, or replace any one member.
    """
    is_masked = np.zeros(data.node_count, bool)
    is_masked[: data.own_node_count] = rng.random(data.own_node_count) < _MASKED_EDGE_FRACTION / data.edges.sizes.mean()
    masked_counts = data.edges.count_entries(is_masked[data.edges.nodes])
    is_dropped = masked_counts > 0
    allowed = is_dropped & (masked_counts < data.edges.sizes) & _is_within_member_limit(data)
    positives = data.edges.select_rows(rng.permutation(np.flatnonzero(allowed))[:count])
    groups = np.arange(len(positives))
    parts: list[_ExamplePart] = [(positives, groups, 1.0, _POSITIVE_WEIGHT)]
    for _ in range(_NEW_NODE_NEGATIVES):
        replacements = np.arange(data.node_count, dtype=np.int32)
        replacements[is_masked] = rng.permutation(replacements[is_masked])
        negatives = replace(positives, nodes=replacements[positives.nodes])
        is_new = data.index.find_rows(negatives.keys) < 0
        parts.append((negatives.select_rows(is_new), groups[is_new], 0.0, _NEW_NODE_WEIGHT))
    parts.append((*sample_negatives(positives, "swap", data, rng), 0.0, _NEW_NODE_WEIGHT))
    return _build_examples(parts, np.full(len(groups), -1)), data.drop_edges(np.flatnonzero(is_dropped))


def _sample_balanced_examples(
    data: Dataset, allowed: Bools, count: int, weights: Floats, rng: Rng
) -> tuple[Ints, Hyperedges, list[_ExamplePart]]:
    """Return rows of `data.edges`, those positives, and negatives that a coefficient search cannot detect."""
    sampler = BalancedNegativeSampler(data, weights)
    with_isomers = allowed & (data.edges.count_entries(sampler.has_isomer[data.edges.nodes]) > 0)
    isomer_rows = _sample_rows(data, with_isomers, round(_ISOMER_FRACTION * count), rng)
    rows = rng.permutation(np.concatenate([isomer_rows, _sample_rows(data, allowed, count - len(isomer_rows), rng)]))
    positives = data.edges.select_rows(rows)
    positives = positives.swap_sides(
        positives.reversible & (rng.random(len(rows)) < 0.5)
    )  # else its reverse looks like a negative
    positives = _clear_sides(positives, rng.random(len(rows)) < _UNDIRECTED_FRACTION)
    negatives: list[_ExamplePart] = [
        (*sampler.sample_negatives(positives, strategy, rng), 0.0, weight)
        for strategy, weight in _BALANCED_WEIGHTS.items()
    ]
    reactions = _can_check_balance(data, positives)
    selected_rows = np.flatnonzero(reactions & ~positives.reversible & (rng.random(len(rows)) < _REVERSED_FRACTION))
    negatives.append((positives.select_rows(selected_rows).swap_sides(), selected_rows, 0.0, _NEGATIVE_WEIGHT))
    selected_rows = np.flatnonzero(reactions & (rng.random(len(rows)) < _PERTURBED_FRACTION))
    negatives.append(
        (perturb_coefficients(positives.select_rows(selected_rows), rng), selected_rows, 0.0, _NEGATIVE_WEIGHT)
    )
    return rows, positives, negatives


def _can_check_balance(data: Dataset, edges: Hyperedges) -> Bools:
    """Return a mask of the reactions whose members all have formulae. Undirected sets often balance by coincidence."""
    checkable: Bools = edges.two_sided & (edges.count_entries(~data.formulas.known[edges.nodes]) == 0)
    return checkable


def _label_replaced_members(candidates: Hyperedges, originals: Hyperedges, node_count: int) -> Floats:
    """Return [members, 1]: whether each member of each candidate is absent from its row of `originals`."""
    members = build_member_arrays(candidates, MAX_MEMBERS)
    codes = np.repeat(np.arange(len(candidates)), np.diff(members.offsets)) * node_count + members.nodes
    original = originals.entry_rows * node_count + originals.nodes
    absent: Bools = original[np.minimum(original.searchsorted(codes), len(original) - 1)] != codes
    return absent.astype(np.float32)[:, None]


def sample_direction_examples(data: Dataset, count: int, rng: Rng) -> GroupedExamples:
    """Sample reactions, each grouped with its reverse. The second output's label is reversibility."""
    rows = _sample_rows(data, data.edges.two_sided, count, rng)
    positives, groups = data.edges.select_rows(rows), np.arange(len(rows))
    examples = _build_examples(
        [(positives, groups, 1.0, ~positives.reversible), (positives.swap_sides(), groups, 0.0, ~positives.reversible)],
        rows,
    )
    examples.labels[:, 1], examples.weights[:, 1] = examples.candidates.reversible, 0.5
    return examples


def sample_side_examples(data: Dataset, count: int, rng: Rng) -> GroupedExamples:
    """Sample reactions, each grouped with the other generated splits of its nodes. Orientation is random."""
    sizes = data.edges.to_undirected().sizes
    rows = _sample_rows(
        data,
        data.edges.two_sided & _is_within_member_limit(data) & (sizes == data.edges.sizes) & (sizes > 2),
        count,
        rng,
    )
    positives = data.edges.select_rows(rows)
    positives = replace(positives, coefficients=np.sign(positives.coefficients))  # generated splits have only signs
    splits, owners = generate_side_splits(data, positives.to_undirected(), rows, 8)
    matching_counts = splits.count_entries(splits.coefficients == positives.select_rows(owners).coefficients)
    rank = np.arange(len(owners)) - np.searchsorted(owners, owners)
    is_negative = (
        (matching_counts > 0) & (matching_counts < splits.sizes) & ((rank < 3) | (rng.random(len(rank)) < 0.3))
    )
    examples = _build_examples(
        [(positives, np.arange(len(rows)), 1.0, 1.0), (splits.select_rows(is_negative), owners[is_negative], 0.0, 1.0)],
        rows,
    )
    return replace(
        examples, candidates=examples.candidates.swap_sides(rng.random(len(examples.groups)) < 0.5), softmax=True
    )


def sample_completion_examples(data: Dataset, count: int, rng: Rng) -> GroupedExamples:
    """Sample hyperedges, each grouped with negatives that replace one member by a generated completion.

    If the true member is not among the generated nodes, the target is "none of these".
    """
    rows = _sample_rows(data, _is_within_member_limit(data), 2 * count, rng)
    rows = rows[(data.edges.sizes[rows] > 2) | (rng.random(len(rows)) < 0.3)][:count]  # downsample one-node queries
    positives = data.edges.select_rows(rows).to_undirected()
    removed_entries = positives.offsets[:-1] + rng.integers(positives.sizes)
    missing = positives.nodes[removed_entries]
    queries = positives.filter_entries(~np.isin(np.arange(len(positives.nodes)), removed_entries))
    # Without this hyperedge a degree-1 member would be unknown, unless the data declares isolated nodes.
    isolated, leaves = np.bincount(data.degrees[: data.own_node_count], minlength=2)[:2]
    include_positive = (data.degrees[missing] > 1) | (rng.random(len(rows)) * (isolated + leaves) < isolated)
    include_positive &= rng.random(len(rows)) >= _NO_ANSWER_FRACTION
    generator = CompletionGenerator(data)
    probabilities = np.minimum(1, _NEGATIVE_RATE / (2 + np.arange(MAX_COMPLETION_CANDIDATES)))  # hard negatives first
    samples = [np.empty((3, 0), np.int64)]
    for group, row in enumerate(rows.tolist()):
        raise_if_cancelled()
        nodes, _ = generator(queries.nodes[queries.get_entry_slice(group)], row)
        sampled = np.where(
            nodes == missing[group], include_positive[group], rng.random(len(nodes)) < probabilities[: len(nodes)]
        )
        ranks = np.flatnonzero(sampled)
        samples.append(np.array([np.full(len(ranks), group), ranks, nodes[ranks]]))
    groups, ranks, added = np.concatenate(samples, axis=1)
    candidates = append_members(queries, groups, added)
    is_positive = added == missing[groups]
    keep_mask = is_positive | (data.index.find_rows(candidates.keys) < 0)
    weights = np.exp(compute_rank_log_prior(ranks)) / np.where(is_positive, 1, probabilities[ranks])
    examples = _build_examples(
        [(candidates.select_rows(keep_mask), groups[keep_mask], is_positive[keep_mask], weights[keep_mask])], rows
    )
    return replace(examples, softmax=True, none_weight=1.0, added=added[keep_mask])


def sample_pool_examples(data: Dataset, count: int, rng: Rng) -> GroupedExamples:
    """Sample stored hyperedges as positives and pool entries, which are mostly false, as negatives. Orientation is
    random.
    """
    assert data.pool is not None
    rows = _sample_rows(data, _is_within_member_limit(data), count, rng)
    positives = _clear_sides(data.edges.select_rows(rows), rng.random(len(rows)) >= data.pool.directed.mean())
    # Most entries of a universal pool have pool-only nodes and are easy negatives. Downsample and upweight them.
    sampling_weights = 1 / (1 + 3 * data.pool.count_entries(data.pool.nodes >= data.own_node_count))
    sampled = rng.permutation(
        np.cumsum(sampling_weights).searchsorted((np.arange(count) + rng.random()) * sampling_weights.sum() / count)
    )
    negatives = data.pool.select_rows(sampled) if data.is_directed else data.pool.select_rows(sampled).to_undirected()
    groups, masked_edges = rng.permutation(len(rows) + count), np.full(len(rows) + count, -1)
    masked_edges[groups[: len(rows)]] = rows
    weights = sampling_weights.max() / sampling_weights[sampled]
    examples = _build_examples(
        [(positives, groups[: len(rows)], 1.0, 1.0), (negatives, groups[len(rows) :], 0.0, weights)], masked_edges
    )
    return replace(examples, candidates=examples.candidates.swap_sides(rng.random(len(groups)) < 0.5).to_sorted())


def sample_generation_examples(training_data: Dataset, full_data: Dataset, count: int, rng: Rng) -> GroupedExamples:
    """Generate candidates from `training_data`, and label as positive those that are in `full_data`."""
    generated, frequencies = generate_candidates(training_data, 40 * count, rng, np.empty(0, np.int32))
    is_positive = full_data.index.find_rows(generated.keys) >= 0
    probabilities = np.where(is_positive, 1, np.minimum(1, count * frequencies / frequencies.sum()))
    rows = rng.permutation(np.flatnonzero(rng.random(len(is_positive)) < probabilities))
    groups, is_positive = np.arange(len(rows)), is_positive[rows]
    weights, downsampling_factor = (
        1 / probabilities[rows[~is_positive]],
        max(1, (len(frequencies) - is_positive.sum()) / max((~is_positive).sum(), 1)),
    )
    parts = [
        (generated.select_rows(rows[is_positive]), groups[is_positive], 1.0, 1.0),
        (generated.select_rows(rows[~is_positive]), groups[~is_positive], 0.0, weights / downsampling_factor),
    ]
    return replace(_build_examples(parts, np.full(len(rows), -1)), prior=-float(np.log(downsampling_factor)))
