"""Negative sampling: hyperedges with replaced members, and reactions that still conserve elements and charge."""

from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from models.core.arrays import Bools, Floats, Ints
from models.core.hyperedges import Hyperedges
from models.core.kernels import kernel
from models.learning.composition import KeyedNodeSampler, compute_compartment_indices, compute_formula_codes
from models.learning.dataset import Dataset

NegativeStrategy = Literal["half", "popular", "swap"]
"""half: replace half of the members uniformly, as in the paper. popular: replace half in proportion to degree, so that
degree does not separate the classes. swap: replace one member in proportion to degree.
"""

NEGATIVE_STRATEGIES: tuple[NegativeStrategy, ...] = get_args(NegativeStrategy)
_MAX_ATTEMPTS = 8


def sample_negatives(
    edges: Hyperedges,
    strategy: NegativeStrategy,
    data: Dataset,
    rng: np.random.Generator,
    weights: Floats | None = None,
) -> tuple[Hyperedges, Ints]:
    """Return a sorted negative with the same sides for each of the sorted `edges`, and each negative's source row.

    No negative is in `data.edges`; a row with no valid negative after `_MAX_ATTEMPTS` is omitted. Replacements are
    sampled in proportion to `weights`, if given.
    """
    if weights is None:
        weights = np.ones(data.own_node_count) if strategy == "half" else data.degrees.astype(np.float64)
    cumulative = np.cumsum(weights)
    parts, source_rows = [], []
    pending_rows = np.arange(len(edges))
    for _ in range(_MAX_ATTEMPTS):
        positives = edges.select_rows(pending_rows)
        nodes, succeeded = _replace_members(positives.offsets, positives.nodes, strategy == "swap", cumulative, rng)
        negatives = Hyperedges(positives.offsets, nodes, positives.coefficients, positives.reversible)
        succeeded &= data.index.find_rows(negatives.keys) < 0
        parts.append(negatives.select_rows(succeeded))
        source_rows.append(pending_rows[succeeded])
        if not len(pending_rows := pending_rows[~succeeded]):
            break
    return Hyperedges.concatenate(parts).to_sorted(), np.concatenate(source_rows)


@kernel
def _replace_members(
    offsets: Ints, nodes: Ints, replace_one: bool, cumulative: Floats, rng: np.random.Generator
) -> tuple[Ints, Bools]:
    """Replace one member of each row if `replace_one`, otherwise half. Return the nodes and a per-row success mask."""
    replaced = nodes.copy()
    succeeded = np.ones(len(offsets) - 1, np.bool_)
    last_used_row = np.full(max(len(cumulative), nodes.max() + 1 if len(nodes) else 0), -1)
    for row in range(len(succeeded)):
        start, stop = offsets[row], offsets[row + 1]
        remaining = 0
        for entry in range(start, stop):
            remaining += last_used_row[nodes[entry]] != row
            last_used_row[nodes[entry]] = row
        replace_count = 1 if replace_one else remaining - remaining // 2
        for entry in range(start, stop):
            if entry > start and nodes[entry] == nodes[entry - 1]:  # a node on both sides gets one replacement
                replaced[entry] = replaced[entry - 1]
                continue
            if rng.random() * remaining < replace_count:
                replace_count -= 1
                for _ in range(64):
                    node = np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right")
                    if last_used_row[node] != row:
                        replaced[entry], last_used_row[node] = node, row
                        break
                if replaced[entry] == nodes[entry]:  # nearly every node is already a member
                    succeeded[row] = False
                    break
            remaining -= 1
    return replaced, succeeded


BalancedStrategy = Literal["isomer", "analogue"]
"""isomer: one member is replaced by a node with the same formula, charge and compartment. analogue: a reactant and
a product are replaced by two nodes that differ from each other in the same way."""

BALANCED_STRATEGIES: tuple[BalancedStrategy, ...] = get_args(BalancedStrategy)
_MAX_BALANCED_ATTEMPTS = {"isomer": 6, "analogue": 12}
_Swap = tuple[Ints, Ints]  # per hyperedge: the removed node and its replacement, or -1


class BalancedNegativeSampler:
    def __init__(self, data: Dataset, node_weights: Floats) -> None:
        """Sample replacements in proportion to `node_weights`. At least one node of `data` must have a formula."""
        self._data = data
        self._compartments = compute_compartment_indices(data)
        self._keys = compute_formula_codes(data) + self._compartments
        nodes = np.flatnonzero(data.formulas.known[: data.own_node_count])
        self._isomer_sampler = KeyedNodeSampler(nodes, self._keys, node_weights)
        self._compartment_sampler = KeyedNodeSampler(nodes, self._compartments, node_weights)
        self.has_isomer = self._isomer_sampler.count_nodes(self._keys) > 1

    def sample_negatives(
        self, edges: Hyperedges, strategy: BalancedStrategy, rng: np.random.Generator
    ) -> tuple[Hyperedges, Ints]:
        """Return sorted negatives with the sides and coefficients of `edges`, and the source row of each.

        No negative is a stored hyperedge. Many rows of `edges` yield no negative.
        """
        eligible = edges.count_entries(self.has_isomer[edges.nodes]) > 0 if strategy == "isomer" else edges.two_sided
        pending_rows = np.flatnonzero(eligible)
        parts, source_rows = [], []
        for _ in range(_MAX_BALANCED_ATTEMPTS[strategy]):
            positives = edges.select_rows(pending_rows)
            swaps = (
                self._sample_isomer_swap(positives, rng)
                if strategy == "isomer"
                else self._sample_analogue_swaps(positives, rng)
            )
            negatives, rows = self._apply_swaps(positives, swaps)
            parts.append(negatives)
            source_rows.append(pending_rows[rows])
            pending_rows = np.delete(pending_rows, rows)
        return Hyperedges.concatenate(parts).to_sorted(), np.concatenate(source_rows)

    def _sample_isomer_swap(self, positives: Hyperedges, rng: np.random.Generator) -> list[_Swap]:
        old_nodes = positives.nodes[sample_entries(positives, self.has_isomer[positives.nodes] * 1.0, rng)]
        return [(old_nodes, self._isomer_sampler.sample_nodes(self._keys[old_nodes], rng))]

    def _sample_analogue_swaps(self, positives: Hyperedges, rng: np.random.Generator) -> list[_Swap]:
        """Replace a reactant and a product, preferring low-degree members: those are substrates, not cofactors."""
        inverse_degrees = 1 / (1 + self._data.degrees[positives.nodes])
        tail, head = (
            sample_entries(positives, inverse_degrees * (side * positives.coefficients > 0), rng) for side in (-1, 1)
        )
        reactant, product = positives.nodes[tail], positives.nodes[head]
        new_reactant = self._compartment_sampler.sample_nodes(self._compartments[reactant], rng)
        new_product = self._isomer_sampler.sample_nodes(
            self._keys[new_reactant] + self._keys[product] - self._keys[reactant], rng
        )
        same_magnitude = positives.coefficients[tail] == -positives.coefficients[head]
        return [
            (reactant, new_reactant),
            (product, np.where(same_magnitude & (new_product != new_reactant), new_product, -1)),
        ]

    def _apply_swaps(self, positives: Hyperedges, swaps: list[_Swap]) -> tuple[Hyperedges, Ints]:
        """Return the negatives and their rows, keeping rows where every swap adds a new member and the result is not
        stored.
        """
        nodes, valid = positives.nodes, np.ones(len(positives), bool)
        for old_nodes, new_nodes in swaps:
            valid &= (new_nodes >= 0) & (
                positives.count_entries(positives.nodes == new_nodes[positives.entry_rows]) == 0
            )
            nodes = np.where(positives.nodes == old_nodes[positives.entry_rows], new_nodes[positives.entry_rows], nodes)
        negatives = replace(positives, nodes=nodes.astype(np.int32)).select_rows(valid)
        is_new = self._data.index.find_rows(negatives.keys) < 0
        return negatives.select_rows(is_new), np.flatnonzero(valid)[is_new]


def perturb_coefficients(edges: Hyperedges, rng: np.random.Generator) -> Hyperedges:
    """Multiply one coefficient of each reaction by 2 to 5, and every other coefficient with probability 0.15."""
    perturbed = rng.random(len(edges.nodes)) < 0.15
    perturbed[edges.offsets[:-1] + rng.integers(edges.sizes)] = True
    return replace(edges, coefficients=edges.coefficients * np.where(perturbed, rng.integers(2, 6, len(perturbed)), 1))


def sample_entries(edges: Hyperedges, weights: Floats, rng: np.random.Generator) -> Ints:
    """Sample one entry index per hyperedge, in proportion to `weights`."""
    cumulative = np.concatenate([[0], np.cumsum(weights)])
    low, high = cumulative[edges.offsets[:-1]], cumulative[edges.offsets[1:]]
    entries: Ints = cumulative.searchsorted(low + rng.random(len(edges)) * (high - low), "right") - 1
    return entries.clip(max=edges.offsets[1:] - 1)
