"""The tuned recipe's batches.

A new hyperedge is absent from the graph, so each batch's positives are masked in its view of the data. The batches are
built once and reused, because their pair features cost more than a training step.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.core.arrays import Arrays, Bools, Floats, Ints, add_key_prefix
from models.core.hyperedges import Hyperedges, Keys
from models.core.threads import ProgressCallback
from models.features.degrees import DegreeFeatures
from models.features.feature_group import FeatureGroup
from models.features.hub_features import TemplateFeatures
from models.features.neighbourhoods import NeighbourhoodFeatures
from models.features.node_features import NodeSimilarityFeatures
from models.features.overlap import OverlapFeatures
from models.features.roles import RoleFeatures
from models.features.table import FeatureExtractor, precompute_feature_arrays, recompute_feature_arrays
from models.gnn.backend import EdgeTensors
from models.gnn.inputs import GraphView, TunedInputs
from models.gnn.member_scorer import get_member_edges
from models.gnn.network import MemberTensors
from models.gnn.paper_examples import sample_rows
from models.gnn.recipe import DIRECTION, EXISTENCE, OUTPUT_COUNT, POOL, SIDES, Recipe
from models.learning.composition import has_formulas
from models.learning.dataset import Dataset
from models.learning.holdout import compute_degree_matched_weights
from models.learning.negative_sampling import (
    BALANCED_STRATEGIES,
    NEGATIVE_STRATEGIES,
    BalancedNegativeSampler,
    sample_negatives,
)
from models.learning.pairs import split_pairs

_FEATURE_GROUPS: tuple[type[FeatureGroup], ...] = (
    DegreeFeatures,
    NeighbourhoodFeatures,
    OverlapFeatures,
    TemplateFeatures,
    NodeSimilarityFeatures,
)
_FOLD_COUNT = 10
_BATCH_COUNT = 36
_MIN_BATCH_SIZE, _MAX_BATCH_SIZE = 80, 384  # positives; a smaller fold is repeated, with different negatives
_VALIDATION_SIZE = 512
_TYPICAL_EDGE_SIZE = 8  # features have a row per member, so larger hyperedges get smaller batches
_MASKED_MEMBERSHIP_FRACTION = 0.2  # per view of a pair model
_MASKED_NODE_EDGE_FRACTION = 0.1  # of the hyperedges are removed from a view with their masked nodes
_MAX_MASKED_NODE_DEGREE = 8
_UNDIRECTED_FRACTION = 0.25  # of a directed model's positives
_REVERSAL_WEIGHT = 0.25  # of a reversed reaction as a negative for existence; a positive has weight 1
_OUTPUT_WEIGHTS = {EXISTENCE: 1.0, POOL: 1.0, DIRECTION: 0.5, SIDES: 0.5}
_MIN_STD = 0.2  # stops standardisation from amplifying rare binary features


class TunedBatch(NamedTuple):
    view: GraphView
    members: MemberTensors
    labels: Tensor  # [candidates, OUTPUT_COUNT]
    weights: Tensor  # [candidates, OUTPUT_COUNT]; the loss is the weighted sum of cross-entropies
    is_replaced: Tensor  # [members]: whether the member is absent from its candidate's positive


class _Examples(NamedTuple):
    candidates: Hyperedges
    originals: Hyperedges  # the positive that each candidate was derived from
    labels: Floats
    weights: Floats


class TunedSampler:
    """Builds the training batches and a validation batch, whose positives are in no training batch."""

    def __init__(
        self, data: Dataset, recipe: Recipe, inputs: TunedInputs, rng: np.random.Generator, progress: ProgressCallback
    ) -> None:
        self._data, self._recipe, self._inputs, self._rng = data, recipe, inputs, rng
        self._precomputed = precompute_feature_arrays(data, _FEATURE_GROUPS + (RoleFeatures,) * recipe.directed)
        self._size_factor = (
            1 if recipe.is_pair_model else min(1, _TYPICAL_EDGE_SIZE / data.edges.sizes.clip(max=32).mean())
        )
        splits = self._iterate_pair_splits() if recipe.is_pair_model else self._iterate_edge_splits()
        self.validation_batch = next(self._build_batches(*next(splits), max_count=1), None)
        self.batches: list[TunedBatch] = []
        for subset, example_sets in islice(splits, _BATCH_COUNT):
            progress(len(self.batches) / _BATCH_COUNT)
            self.batches += self._build_batches(subset, example_sets, _BATCH_COUNT - len(self.batches))
            if len(self.batches) == _BATCH_COUNT:
                break

    def standardise_features(self) -> Arrays:
        """Standardise every batch's features in place. Return the arrays from which the scorer computes the same."""
        sample = torch.cat([batch.members.features[::8] for batch in self.batches])
        centre, scale = sample.mean(dim=0), 1 / sample.std(dim=0, correction=0).clamp(min=_MIN_STD)
        scale *= (sample != sample[0]).any(dim=0)  # ignore features that are constant in training
        for batch in filter(None, [self.validation_batch, *self.batches]):
            batch.members.features.sub_(centre).mul_(scale)
        arrays = {"centre": centre.cpu().numpy(), "scale": scale.cpu().numpy()}
        return arrays | add_key_prefix("evidence", self._precomputed)

    def _iterate_edge_splits(self) -> Iterator[tuple[Dataset, Iterator[_Examples]]]:
        """Yield subsets with the examples of the hyperedges that they lack: first for validation, then for training."""
        data, rng = self._data, self._rng
        order = rng.permutation(len(data.edges))
        validation_rows, training_rows = np.split(order, [min(-(-len(order) // _FOLD_COUNT), 2 * _VALIDATION_SIZE)])
        subset = data.drop_edges(validation_rows)
        size = max(len(validation_rows), _VALIDATION_SIZE)
        yield subset, self._iterate_examples(subset, validation_rows, size)
        while len(training_rows):
            for fold in np.array_split(rng.permutation(training_rows), min(_FOLD_COUNT - 1, len(training_rows))):
                rows = np.union1d(fold, self._sample_masked_node_rows())
                subset, rows = data.drop_edges(rows), rng.permutation(np.setdiff1d(rows, validation_rows))
                size = int(np.clip(len(fold) / 4, _MIN_BATCH_SIZE, _MAX_BATCH_SIZE))
                yield subset, self._iterate_examples(subset, rows, size)

    def _sample_masked_node_rows(self) -> Ints:
        """Return all hyperedges of some random nodes, so that the network learns to score new nodes by attributes."""
        data = self._data
        degrees = np.where(data.degrees <= _MAX_MASKED_NODE_DEGREE, data.degrees, 0)
        if not self._inputs.encoding or not degrees.any():
            return np.empty(0, np.int64)
        probability = _MASKED_NODE_EDGE_FRACTION * len(data.edges) / max(degrees.sum(), len(data.edges))
        is_masked = (degrees > 0) & (self._rng.random(len(degrees)) < probability)
        return np.flatnonzero(data.edges.count_entries(is_masked[data.edges.nodes]))

    def _iterate_examples(self, subset: Dataset, rows: Ints, size: int) -> Iterator[_Examples]:
        """Yield batches of `size` of `rows` of the dataset's edges. Too few rows are repeated."""
        size = max(round(size * self._size_factor), 1)
        node_weights = compute_degree_matched_weights(self._data.edges.select_rows(rows), subset)
        for batch_rows in np.resize(rows, (max(round(len(rows) / size), 1), size)):
            yield self._sample_examples(subset, batch_rows, node_weights)

    def _sample_examples(self, subset: Dataset, rows: Ints, node_weights: Floats) -> _Examples:
        data, rng = self._data, self._rng
        positives = data.edges.select_rows(rows)
        positives = positives.swap_sides(positives.reversible & (rng.random(len(rows)) < 0.5))  # both are valid
        has_sides = rng.random(len(rows)) < (1 - _UNDIRECTED_FRACTION) * self._recipe.directed
        positives = replace(
            positives, coefficients=positives.coefficients * has_sides[positives.entry_rows]
        ).to_sorted()
        negatives = [
            sample_negatives(positives, strategy, data, rng, None if strategy == "half" else node_weights)
            for strategy in NEGATIVE_STRATEGIES
        ]
        if self._inputs.encoding:
            negatives.append(self._swap_isolated_members(positives, subset))
        if has_formulas(data):
            sampler = BalancedNegativeSampler(data, node_weights)
            negatives += [sampler.sample_negatives(positives, strategy, rng) for strategy in BALANCED_STRATEGIES]
        if not (negative_count := sum(len(edges) for edges, _ in negatives)):
            return _label_examples(positives.select_rows(rows[:0]), {})
        is_irreversible = positives.two_sided & ~positives.reversible
        parts = [
            _label_examples(
                positives, {EXISTENCE: (1, 1.0), DIRECTION: (1, is_irreversible), SIDES: (1, positives.two_sided)}
            )
        ]
        for edges, source_rows in negatives:
            weight = len(rows) / negative_count
            parts.append(_label_examples(edges, {EXISTENCE: (0, weight)}, positives.select_rows(source_rows)))
        if self._recipe.directed:
            reversals = positives.select_rows(is_irreversible).swap_sides().to_sorted()
            parts.append(_label_examples(reversals, {EXISTENCE: (0, _REVERSAL_WEIGHT), DIRECTION: (0, 1.0)}))
            parts.append(_label_examples(self._corrupt_sides(positives), {SIDES: (0, 1.0)}))
        if data.pool is not None and len(data.pool):  # an entry's written direction is uninformative
            entries = data.pool.select_rows(sample_rows(len(data.pool), 2 * len(rows), rng)).to_undirected()
            parts.append(_label_examples(positives.to_undirected(), {POOL: (1, 1.0)}))
            parts.append(_label_examples(entries, {POOL: (0, len(rows) / len(entries))}))
        return _concatenate_examples(parts, len(rows))

    def _swap_isolated_members(self, positives: Hyperedges, subset: Dataset) -> tuple[Hyperedges, Ints]:
        """Return negatives whose members without a hyperedge in `subset` are replaced by others, and their sources."""
        isolated_nodes = np.flatnonzero(subset.degrees[: subset.own_node_count] == 0)
        replacements = np.arange(subset.node_count, dtype=np.int32)
        replacements[isolated_nodes] = self._rng.permutation(isolated_nodes)
        swapped = replace(positives, nodes=replacements[positives.nodes]).to_sorted()
        rows = np.flatnonzero(self._data.index.find_rows(swapped.keys) < 0)
        return swapped.select_rows(rows), rows

    def _corrupt_sides(self, edges: Hyperedges) -> Hyperedges:
        """Return the reactions of `edges` with about a third of their members moved to the opposite side."""
        moved = self._rng.random(len(edges.nodes)) < 1 / 3
        corrupted = replace(edges, coefficients=np.where(moved, -1, 1) * edges.coefficients)
        return corrupted.select_rows(corrupted.two_sided & (edges.count_entries(moved) % edges.sizes > 0)).to_sorted()

    def _iterate_pair_splits(self) -> Iterator[tuple[Dataset, Iterator[_Examples]]]:
        """Yield subsets with the links that they lack: first for validation, then for training."""
        subset, *pairs = split_pairs(self._data, _MASKED_MEMBERSHIP_FRACTION / 2, self._rng, 2 * _VALIDATION_SIZE)
        yield subset, _iterate_pair_examples(pairs, 2 * _VALIDATION_SIZE, np.empty(0, np.uint64))
        validation_keys, size = Hyperedges.concatenate(pairs).keys, 2 * _MAX_BATCH_SIZE
        while True:
            subset, *pairs = split_pairs(self._data, _MASKED_MEMBERSHIP_FRACTION, self._rng, 5 * size)
            yield subset, _iterate_pair_examples(pairs, size, validation_keys)

    def _build_batches(
        self, subset: Dataset, example_sets: Iterator[_Examples], max_count: int
    ) -> Iterator[TunedBatch]:
        if not (selected := [examples for examples in islice(example_sets, max_count) if len(examples.candidates)]):
            return
        extractor = FeatureExtractor(subset, recompute_feature_arrays(self._precomputed, subset))
        view, node_indices = self._inputs.build_view(subset).extract_subgraph(
            np.concatenate([examples.candidates.nodes for examples in selected])
        )
        for candidates, originals, labels, weights in selected:
            batch = extractor.build_batch(candidates)
            edges = get_member_edges(batch, self._recipe.uses_sides)
            codes, original_codes = (part.entry_rows * subset.node_count + part.nodes for part in (edges, originals))
            is_replaced = ~np.isin(codes, original_codes)
            features, *targets = (
                torch.as_tensor(array, dtype=torch.float32, device=view.device)
                for array in (extractor.extract_features(batch), labels, weights, is_replaced)
            )
            members = MemberTensors(
                EdgeTensors(replace(edges, nodes=node_indices[edges.nodes]), view.device),
                EdgeTensors(Hyperedges.from_sizes(edges.sizes, np.arange(len(edges.nodes))), view.device),
                features,
                features.new_tensor(1 / edges.sizes[edges.entry_rows, None]),
            )
            yield TunedBatch(view, members, *targets)


def _iterate_pair_examples(pairs: list[Hyperedges], size: int, excluded_keys: Keys) -> Iterator[_Examples]:
    positives, negatives = (part.select_rows(~np.isin(part.keys, excluded_keys)) for part in pairs)
    for start in range(0, min(len(positives), len(negatives)), size):
        rows = slice(start, start + size)
        parts = [
            _label_examples(part.select_rows(rows), {EXISTENCE: (label, 1.0)})
            for label, part in enumerate([negatives, positives])
        ]
        yield _concatenate_examples(parts, len(parts[1].candidates))


def _label_examples(
    candidates: Hyperedges, targets: dict[int, tuple[int, float | Bools]], originals: Hyperedges | None = None
) -> _Examples:
    """Attach `targets`, which are a label and a weight for each output that learns from `candidates`."""
    labels, weights = np.zeros((2, len(candidates), OUTPUT_COUNT), np.float32)
    for output, (label, weight) in targets.items():
        labels[:, output], weights[:, output] = label, weight * _OUTPUT_WEIGHTS[output]
    return _Examples(candidates, candidates if originals is None else originals, labels, weights)


def _concatenate_examples(parts: list[_Examples], positive_count: int) -> _Examples:
    """Concatenate `parts`, scaling the weights so that the existence loss is a mean over both classes."""
    candidates, originals, labels, weights = zip(*parts, strict=True)
    return _Examples(
        Hyperedges.concatenate(candidates),
        Hyperedges.concatenate(originals),
        np.concatenate(labels),
        np.concatenate(weights) / (2 * positive_count),
    )
