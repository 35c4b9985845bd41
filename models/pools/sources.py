"""A model's pool and references, and the synthetic gaps that are sampled from them for training and evaluation."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from models.core.arrays import Bools, Floats, Ints
from models.core.hyperedges import Hyperedges, Keys
from models.core.hypergraph import Hypergraph
from models.learning.dataset import Dataset
from models.pools.matching import MatchedPool
from models.pools.references import ReferenceTable, build_flag_indicator

_SMOOTHING_STEPS = 6
_PATCH_FRACTION = 0.1
_MAX_HELD_OUT = 3000
_MIN_STORED_COVERAGE = 0.05  # with lower coverage, the pool is assumed to list only new hyperedges


def generate_patch_noise(incidence: sp.csr_array, rng: np.random.Generator, steps: int = _SMOOTHING_STEPS) -> Floats:
    """Return unit-variance noise per hyperedge, smoothed so that the highest values form connected patches.

    Each step averages the values over each node's hyperedges, then over each hyperedge's members. Members are weighted
    by 1 / degree, so that patches spread through rare nodes and not through water or ATP.
    """
    degrees = np.maximum(np.bincount(incidence.indices, minlength=incidence.shape[1]), 1)
    totals = incidence @ (1 / degrees)
    transposed = incidence.T
    noise: Floats = rng.standard_normal(incidence.shape[0])
    for _ in range(steps):
        noise = incidence @ (transposed @ noise / degrees**2) / totals
    return noise / (float(noise.std()) + 1e-12)


def sample_patches(data: Dataset, rng: np.random.Generator) -> Ints:
    """Return the indices of 10% of the rows of `data.edges`, in connected patches."""
    noise = generate_patch_noise(data.edges.to_incidence_matrix(data.node_count), rng)
    return np.argsort(-noise, kind="stable")[: min(round(_PATCH_FRACTION * len(noise)), _MAX_HELD_OUT)]


@dataclass(frozen=True)
class PoolCoverage:
    """Which hyperedges the pool would propose if they were missing. Counting others as recovered inflates recall."""

    keys: Keys  # node-set keys of the pool's entries, including stored hyperedges
    nodes: Bools | None  # mask of the pool's nodes; None unless the pool lists only new hyperedges
    has_new_nodes: bool  # whether any entry has a node that is in no stored hyperedge
    coverage: float  # fraction of the stored hyperedges in the pool, or 1 if it lists only new ones

    @classmethod
    def from_dataset(cls, data: Dataset, stored_keys: Keys, complete: bool = False) -> Self:
        """Compute the coverage of `data.pool`.

        `stored_keys` are the keys of the stored node sets that are also in the pool. If `complete`, the pool is known
        to contain no other stored set.
        """
        assert data.pool is not None
        pool_nodes = data.pool.compute_degrees(data.node_count) > 0
        coverage = float(np.isin(data.edges.keys, stored_keys).mean())
        has_new_nodes = bool((pool_nodes & (data.observed.compute_degrees(data.node_count) == 0)).any())
        keys = np.concatenate([stored_keys, data.pool.keys])
        if complete or coverage >= _MIN_STORED_COVERAGE:
            return cls(keys, None, has_new_nodes, coverage)
        return cls(keys, pool_nodes, has_new_nodes, 1.0)

    def can_propose(self, held_out: Hyperedges, degrees: Ints | Floats) -> Bools:
        """Return a mask of the `held_out` hyperedges that the pool would propose.

        `degrees` are the node degrees in the remaining hypergraph.
        """
        proposed = np.isin(held_out.keys, self.keys)
        if self.nodes is not None:
            usable = self.nodes if self.has_new_nodes else self.nodes & (degrees > 0)
            proposed |= held_out.count_entries(~usable[held_out.nodes]) == 0
        return proposed


class PoolSources(NamedTuple):
    suggestible: Hyperedges  # the dataset's pool without its unbalanced entries
    coverage: PoolCoverage
    table: ReferenceTable | None
    independent: Bools  # per reference: it is not a near copy of the hypergraph
    uses_method: bool = True  # whether the method's networks take part in the ranking; False for the catalogue

    @classmethod
    def from_pool(
        cls, hypergraph: Hypergraph, data: Dataset, pool: MatchedPool, table: ReferenceTable | None, is_union: bool
    ) -> Self:
        """Build the sources. `is_union` is true if `pool` is the union of the references in `table`."""
        assert data.pool is not None
        unbalanced = pool.candidates.unbalanced
        suggestible = data.pool if unbalanced is None else data.pool.select_rows(~unbalanced)
        independent = np.zeros(0, bool) if table is None else ~table.find_near_copies(len(data.edges))
        sources = cls(
            suggestible,
            PoolCoverage.from_dataset(data, hypergraph.internal_edges.keys[pool.in_pool]),
            table,
            independent,
        )
        if not is_union:
            return sources
        stored_keys = data.edges.keys[sources.count_references(data, data.edges) > 0]
        return sources._replace(coverage=PoolCoverage.from_dataset(data, stored_keys, complete=True))

    def count_references(self, data: Dataset, edges: Hyperedges) -> Floats:
        """Return the number of independent references that contain each of `edges`."""
        assert self.table is not None
        counts: Floats = (
            build_flag_indicator(self.table.get_flags(self.table.find_rows(edges, data.roles)[0])) @ self.independent
        )
        return counts
