"""Index nodes by chemical formula.

A formula's code is a hash that is linear in its atom counts. Isomers have equal codes, the difference of two codes
encodes a change of elements, and a reaction balances if the coefficient-weighted sum of its codes is zero.
"""

import numpy as np

from models.chemistry.formulas import CARBON
from models.core.arrays import Floats, Ints
from models.learning.dataset import Dataset


def compute_formula_codes(data: Dataset, include_protons: bool = True) -> Ints:
    """Return a code per node, ignoring hydrogen and charge unless `include_protons`. A node without a formula gets a
    unique code.
    """
    atoms = np.round(data.formulas.atoms).astype(np.int64)
    if not include_protons:
        atoms[:, :CARBON] = 0
    salts = np.random.default_rng(0).integers(-(2**63), 2**63, len(data.symbols))
    fallback_codes = np.arange(data.node_count) ** 2 * salts[0] + salts[1] // 3
    return np.where(data.formulas.known, atoms @ salts, fallback_codes)


def compute_compartment_indices(data: Dataset) -> Ints:
    return data.get_compartment_indices(np.arange(data.node_count))


def has_formulas(data: Dataset) -> bool:
    return bool(data.formulas.known[: data.own_node_count].any())


class KeyedNodeSampler:
    """Samples nodes that have a given key, in proportion to their weights."""

    def __init__(self, nodes: Ints, keys: Ints, weights: Floats) -> None:
        self._nodes = nodes[np.argsort(keys[nodes], kind="stable")]
        self._keys = keys[self._nodes]
        self._cumulative = np.concatenate([[0], np.cumsum(weights[self._nodes])])

    def count_nodes(self, keys: Ints) -> Ints:
        return self._keys.searchsorted(keys, "right") - self._keys.searchsorted(keys, "left")

    def sample_nodes(self, keys: Ints, rng: np.random.Generator) -> Ints:
        """Sample one node for each of `keys`, or -1 where no node has the key."""
        first, last = self._keys.searchsorted(keys, "left"), self._keys.searchsorted(keys, "right")
        low, high = self._cumulative[first], self._cumulative[last]
        indices = self._cumulative.searchsorted(low + rng.random(len(keys)) * (high - low), "right") - 1
        return np.where(last > first, self._nodes[np.minimum(indices, last - 1)], -1)
