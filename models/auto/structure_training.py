"""Trains the structure model against negatives that are hard for it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from models.auto.boosted_trees import export_trees, fit_classifier
from models.auto.examples import Rng, estimate_node_frequencies
from models.auto.structure_model import STRUCTURE_FOLDS
from models.chemistry.molecules import move_substituent
from models.core.arrays import Arrays, Floats, Ints, add_key_prefix
from models.core.hyperedges import Hyperedges
from models.core.nodes import Nodes
from models.core.threads import ProgressCallback, make_chunk_slices
from models.features.structure import IS_DIRECTION_VOTE, StructureFeatures, StructureTable, select_structured
from models.learning.composition import has_formulas
from models.learning.dataset import Dataset
from models.learning.dataset_extension import extend_dataset
from models.learning.logistic_regression import minimise_log_loss
from models.learning.negative_sampling import (
    BALANCED_STRATEGIES,
    BalancedNegativeSampler,
    sample_entries,
    sample_negatives,
)


class _Quota(NamedTuple):
    source_count: int  # reactions to derive a negative from
    weight: float


# isomer, analogue and swap are as in `negative_sampling`. similar: one member is replaced by one of the nodes with the
# most similar fingerprint. edit: one member is replaced by a positional isomer, which need not be a node.
# Where the stored reactions balance, a negative that does not is easy, so few of those are needed.
_BALANCED_QUOTAS = {
    "isomer": _Quota(5000, 2.0),
    "analogue": _Quota(3000, 0.4),
    "similar": _Quota(500, 0.3),
    "swap": _Quota(400, 0.3),
}
_UNBALANCED_QUOTAS = {"similar": _Quota(3000, 1.0), "swap": _Quota(600, 0.5), "edit": _Quota(2500, 1.0)}
_UNPAIRED_FRACTION = 0.3  # of the positives' weight, spread evenly
_MAX_DRAWS_PER_REACTION = 6
_MIN_REACTIONS = 20  # with structures, that change a molecule
_MIN_CLASS_SIZE = 10  # reversible and irreversible reactions
_NEIGHBOUR_COUNT, _MAX_SEARCHED_NODES, _FOLDED_WIDTH = 3, 20_000, 512
_EXISTENCE_TREES, _REVERSIBILITY_TREES = 70, 40
_DIRECTION_SAMPLE_WEIGHT, _DIRECTION_VOTE_PRIOR = 0.2, 0.5  # so that a small dataset stays near the plain votes


def fit_structure_model(data: Dataset, precomputed: Arrays, rng: Rng, progress: ProgressCallback) -> Arrays:
    """Return the arrays of each part of `StructureModel` that `data` has enough reactions for."""
    extractor = StructureFeatures(data, precomputed)
    rows, reactions = select_structured(data, data.edges)
    positives = extractor.compute_features(reactions, rows)
    if positives.is_transformation.sum() < _MIN_REACTIONS:
        return {}
    learned = _fit_direction(positives, data.edges.select_rows(rows), rng)
    sampler = _NegativeSampler(data, reactions, rng)
    quotas = _BALANCED_QUOTAS if positives.is_balanced.mean() > 0.5 else _UNBALANCED_QUOTAS
    parts = []
    for step, (strategy, quota) in enumerate(quotas.items()):
        progress(0.8 * step / len(quotas))
        negatives, sources, negative_data = sampler.sample_negatives(strategy, quota.source_count)
        table = extractor.extend_nodes(negative_data).compute_features(negatives, rows[sources])
        parts.append((table.existence_features, sources, np.full(len(sources), quota.weight)))
    negative_features, sources, negative_weights = map(np.concatenate, zip(*parts, strict=True))

    # A positive weighs about as much as its negatives, so that the trees do not learn which reactions have negatives.
    # One without any still counts: reactions of very small molecules have few balanced alternatives.
    paired_weights = np.bincount(sources, negative_weights, len(rows))
    positive_weights = paired_weights + _UNPAIRED_FRACTION * (paired_weights.mean() - paired_weights)
    features = np.concatenate([positives.existence_features, negative_features])
    weights = np.concatenate([positive_weights, negative_weights])
    labels = np.arange(len(features)) < len(rows)
    folds = (reactions.keys % np.uint64(STRUCTURE_FOLDS))[np.concatenate([np.arange(len(rows)), sources])]
    masks = [folds != fold for fold in range(STRUCTURE_FOLDS)]
    for fold, mask in enumerate(masks if all((mask & ~labels).any() for mask in masks) else ()):
        progress(0.8 + 0.2 * fold / STRUCTURE_FOLDS)
        scaled_weights = weights[mask] * len(rows) / weights[mask].sum()
        classifier = fit_classifier(features[mask], labels[mask], scaled_weights, _EXISTENCE_TREES, _draw_seed(rng))
        learned |= add_key_prefix(f"existence{fold}", export_trees(classifier)._asdict())
    return learned


def _draw_seed(rng: Rng) -> int:
    return int(rng.integers(2**31))


def _fit_direction(table: StructureTable, edges: Hyperedges, rng: Rng) -> Arrays:
    """Fit direction by logistic regression without an intercept, and reversibility by boosted trees."""
    is_example = table.is_transformation & edges.two_sided
    inputs = table.direction_features[is_example & ~edges.reversible]
    labels, sample_weights = np.ones(len(inputs), bool), np.full(len(inputs), _DIRECTION_SAMPLE_WEIGHT)
    prior = _DIRECTION_VOTE_PRIOR * IS_DIRECTION_VOTE
    coefficients = minimise_log_loss(inputs, labels, sample_weights, np.ones(len(prior)), prior)
    learned: Arrays = {"direction": coefficients.astype(np.float32)}
    labels = edges.reversible[is_example]
    if min(labels.sum(), (~labels).sum()) >= _MIN_CLASS_SIZE:
        features = table.reversibility_features[is_example]
        classifier = fit_classifier(features, labels, np.ones(len(labels)), _REVERSIBILITY_TREES, _draw_seed(rng))
        learned |= add_key_prefix("reversibility", export_trees(classifier)._asdict())
    return learned


class _NegativeSampler:
    """Derives negatives from the stored reactions that have structures."""

    def __init__(self, data: Dataset, reactions: Hyperedges, rng: Rng) -> None:
        self._data, self._reactions, self._rng = data, reactions, rng
        self._fingerprints = data.collect_fingerprints(np.arange(data.own_node_count))
        self._node_weights = estimate_node_frequencies(data) * (self._fingerprints.has_structure + 1e-9)

    def sample_negatives(self, strategy: str, count: int) -> tuple[Hyperedges, Ints, Dataset]:
        """Return negatives, the index of each one's source reaction, and a dataset that has all their nodes."""
        data, rng = self._data, self._rng
        count = min(count, _MAX_DRAWS_PER_REACTION * len(self._reactions))
        sources = np.resize(rng.permutation(len(self._reactions)), count)
        positives = self._reactions.select_rows(sources)
        if strategy == "swap":
            negatives, kept = sample_negatives(positives, "swap", data, rng, self._node_weights)
        elif strategy in BALANCED_STRATEGIES:
            if not has_formulas(data):
                return self.sample_negatives("edit" if strategy == "isomer" else "similar", count // 4)
            sampler = BalancedNegativeSampler(data, self._node_weights)
            negatives, kept = sampler.sample_negatives(positives, strategy, rng)
        else:
            # Low-degree members are substrates, and not cofactors.
            is_molecule = np.diff(self._fingerprints.offsets)[positives.nodes] > 0
            entries = sample_entries(positives, is_molecule / (1 + data.degrees[positives.nodes]) + 1e-9, rng)
            nodes = positives.nodes.copy()
            if strategy == "similar":
                nodes[entries] = self._sample_similar_nodes(nodes[entries])
            else:
                nodes[entries], data = self._add_isomers(nodes[entries])
            negatives = replace(positives, nodes=nodes)
            is_new = positives.count_entries(positives.nodes == nodes[entries][positives.entry_rows]) == 0
            kept = np.flatnonzero(is_new & (data.index.find_rows(negatives.keys) < 0))
            negatives = negatives.select_rows(kept)
        rows, negatives = select_structured(data, negatives.to_sorted())
        return negatives, sources[kept[rows]], data

    def _sample_similar_nodes(self, nodes: Ints) -> Ints:
        """For each node, sample one of its nearest neighbours by Tanimoto similarity, other than its own copies."""
        searched = self._rng.permutation(np.flatnonzero(self._fingerprints.has_structure))[:_MAX_SEARCHED_NODES]
        bits = self._fingerprints.fold_to_width(_FOLDED_WIDTH).sign()
        searched_bits, bit_counts = bits[searched].toarray(), bits.sum(axis=1)
        ranks = self._rng.integers(min(_NEIGHBOUR_COUNT, len(searched)), size=len(nodes))
        neighbours = np.empty_like(nodes)
        for chunk in make_chunk_slices(len(nodes), 250):
            similarities: Floats = bits[nodes[chunk]].toarray() @ searched_bits.T
            similarities /= bit_counts[nodes[chunk], None] + bit_counts[searched] - similarities + np.float32(1e-6)
            similarities[similarities > 0.9999] = 0
            for rank in range(_NEIGHBOUR_COUNT):
                best = similarities.argmax(axis=1)
                neighbours[chunk] = np.where(ranks[chunk] == rank, searched[best], neighbours[chunk])
                similarities[np.arange(len(best)), best] = -1
        return neighbours

    def _add_isomers(self, nodes: Ints) -> tuple[Ints, Dataset]:
        """Return an isomer of each node, or the node itself if there is none, and the dataset extended by them."""
        data, indices = self._data, nodes.copy()
        isomers: dict[tuple[str, str | None], int] = {}  # by SMILES and compartment
        for position, node in enumerate(nodes.tolist()):
            compound = data.get_compound(node)
            if smiles := compound and compound.smiles and move_substituent(compound.smiles, self._rng):
                indices[position] = data.node_count + isomers.setdefault(
                    (smiles, data.nodes.compartments[node]), len(isomers)
                )
        added = replace(
            Nodes.from_ids([smiles for smiles, _ in isomers]),
            compartments=[compartment for _, compartment in isomers],
            annotations=[{"smiles": [smiles]} for smiles, _ in isomers],
        )
        return indices, extend_dataset(data, added)
