"""A curated pool whose references are subsets of its entries, so that most work on it is independent of the draft."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from models.chemistry.identifiers import MetaboliteIndex
from models.core.arrays import Arrays, Bools, Ints, pack_arrays, select_rows, unpack_arrays
from models.core.hypergraph import Hypergraph
from models.learning.dataset import Dataset
from models.pools.matching import MatchedPool, PoolIndex, build_dataset, match_pool
from models.pools.references import Reference, tabulate_pool_references
from models.pools.screening import find_lumped_reactions
from models.pools.sources import PoolSources
from models.pools.training import GapWeights, fit_shared_gap_model
from models.pools.universe import CandidateUniverse

Domain = Literal["prokaryote", "eukaryote"]

_ORGANELLES = frozenset("mnrg")  # mitochondrion, nucleus, endoplasmic reticulum and Golgi apparatus
_MIN_PROKARYOTE_COVERAGE = 0.55  # below it, a draft without organelles may be a eukaryotic cell such as an erythrocyte
_MIN_DERIVED_OVERLAP = 0.6  # of both the draft and the reference
_ARRAY_FIELDS = ("flags", "reference_sizes", "is_eukaryote", "curated_directions", "is_lumped")


@dataclass(frozen=True)
class CataloguePool:
    """The catalogue's entries for one domain of life."""

    hypergraph: Hypergraph
    reference_names: list[str]
    flags: Ints  # int8 [entries, references]: as in `ReferenceTable`, but FORWARDS is the entry's written direction
    reference_sizes: Ints  # [references]: reaction counts, including reactions that are not among these entries
    is_eukaryote: Bools  # [references]
    curated_directions: Bools  # [entries, 2]: forwards and backwards are allowed; neither where there is no curation
    is_lumped: Bools  # [entries]: excluded unless the draft derives from a reference that has the entry

    @cached_property
    def index(self) -> PoolIndex:
        return PoolIndex(self.hypergraph)

    def select_prokaryotic(self) -> CataloguePool:
        """Return the entries that a prokaryotic reference or a curated universe has, with lumped reactions marked."""
        is_prokaryotic = self.flags[:, ~self.is_eukaryote].any(axis=1) | self.curated_directions.any(axis=1)
        rows = np.flatnonzero(is_prokaryotic)
        hypergraph = _select_entries(self.hypergraph, rows)
        return replace(
            self,
            hypergraph=hypergraph,
            flags=self.flags[rows],
            curated_directions=self.curated_directions[rows],
            is_lumped=find_lumped_reactions(hypergraph, MetaboliteIndex(hypergraph.nodes)),
        )

    def match_draft(self, draft: Hypergraph) -> MatchedPool:
        """Match the entries to `draft`. Of duplicate entries, the one in the most references is kept."""
        return match_pool(draft, self.index, self._find_excluded, np.count_nonzero(self.flags, axis=1))

    def build_sources(self, draft: Hypergraph, data: Dataset, matched: MatchedPool) -> PoolSources:
        """Return the sources with the catalogue's own references. `data` is the dataset of `draft` and `matched`."""
        entries = self.hypergraph.internal_edges
        entries = replace(entries, nodes=matched.node_indices[entries.nodes])
        table = tabulate_pool_references(self.reference_names, self.reference_sizes, self.flags, entries, data)
        return PoolSources.from_pool(draft, data, matched, table, is_union=False)._replace(uses_method=False)

    def fit_weights(self, domain: Domain) -> GapWeights:
        """Fit the gap model on drafts simulated from the references of `domain`."""
        is_source = self.is_eukaryote == (domain == "eukaryote")
        # The universe is split into a draft and its candidates. Simulated drafts do not depend on that split.
        draft = _select_entries(self.hypergraph, np.flatnonzero(self.flags[:, is_source.argmax()]))
        matched = match_pool(draft, self.index)
        data = build_dataset(draft, matched.candidates)
        sources = self.build_sources(draft, data, matched)
        assert data.pool is not None
        universe = CandidateUniverse(data, data.pool, sources.table, np.ones(len(is_source), bool))
        return fit_shared_gap_model(universe, sources.coverage, np.flatnonzero(is_source))

    def compute_overlaps(self, is_stored: Bools) -> Ints:
        """Return the number of stored entries in each reference."""
        counts: Ints = np.count_nonzero(self.flags[is_stored], axis=0)
        return counts

    def _find_excluded(self, is_stored: Bools, draft_size: int) -> Bools:
        overlaps = self.compute_overlaps(is_stored)
        is_source = overlaps >= _MIN_DERIVED_OVERLAP * np.maximum(self.reference_sizes, draft_size)
        is_excluded: Bools = self.is_lumped & ~self.flags[:, is_source].any(axis=1)
        return is_excluded

    def to_bytes(self) -> bytes:
        arrays: Arrays = {name: getattr(self, name) for name in _ARRAY_FIELDS}
        arrays["hypergraph"] = np.frombuffer(self.hypergraph.to_bytes(), np.uint8)
        return pack_arrays(arrays, {"reference_names": self.reference_names})

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        arrays, metadata = unpack_arrays(blob)
        hypergraph = Hypergraph.from_bytes(arrays["hypergraph"].tobytes())
        return cls(hypergraph, metadata["reference_names"], *(arrays[name] for name in _ARRAY_FIELDS))


def _select_entries(pool: Hypergraph, rows: Ints) -> Hypergraph:
    """Return the hypergraph of `rows` of `pool` and their nodes, without bounds."""
    edges = pool.edges.select_rows(rows)
    used_nodes, node_indices = np.unique(edges.nodes, return_inverse=True)
    return Hypergraph(
        pool.nodes.select_rows(used_nodes.tolist()),
        replace(edges, nodes=node_indices.astype(np.int32)),
        pool.pseudo[rows],
        select_rows(pool.edge_ids, rows),
        select_rows(pool.edge_names, rows),
        edge_annotations=select_rows(pool.edge_annotations, rows),
        subsystems=select_rows(pool.subsystems, rows),
        compartment_names=pool.compartment_names,
    )


@dataclass(frozen=True)
class Catalogue:
    """Loaders of a catalogue's parts. It can be passed as a model's pool, as its references, or as both."""

    load_pool: Callable[[Domain], CataloguePool]
    load_weights: Callable[[Domain], GapWeights]  # the result of `CataloguePool.fit_weights`
    load_references: Callable[[], Iterable[Reference]]

    def __iter__(self) -> Iterator[Reference]:
        return iter(self.load_references())

    def match_draft(self, draft: Hypergraph) -> tuple[Domain, MatchedPool]:
        """Infer the draft's domain, and match that domain's pool to it."""
        has_organelles = not _ORGANELLES.isdisjoint(MetaboliteIndex(draft.nodes, draft.compartment_names).locations)
        if has_organelles:
            return "eukaryote", self.load_pool("eukaryote").match_draft(draft)
        prokaryotic = self.load_pool("prokaryote").match_draft(draft)
        if (prokaryotic.report.coverage or 0) < _MIN_PROKARYOTE_COVERAGE:
            pool = self.load_pool("eukaryote")
            eukaryotic = pool.match_draft(draft)
            if pool.is_eukaryote[(pool.compute_overlaps(eukaryotic.is_stored) ** 2 / pool.reference_sizes).argmax()]:
                return "eukaryote", eukaryotic
        return "prokaryote", prokaryotic
