"""Candidate features from the pool and the references, given a draft. A draft is a mask over all hyperedges."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from models.core.arrays import Bools, Floats, Ints
from models.pools.references import NEAR_COPY_THRESHOLD

GapFeatures = dict[str, Floats]

_RIDGE_PENALTY = 10.0
_MAX_NEAREST = 48
_DAMAGE_RANGE = -0.4, 0.7  # the range that simulated drafts cover
_OVERLAP_EXPONENT = 6
_SIMILARITY_SCALE = 16  # a reference's weight is exp(scale * similarity)
_SIMILARITY_SHRINKAGE = 50  # hyperedges; it moves a small reference's similarity towards 0


class NeighbourPropagator:
    """Computes the fraction of a hyperedge's neighbours in the draft. Members are weighted by 1 / (degree - 1)."""

    def __init__(self, incidence: sp.csr_array) -> None:
        other_edge_counts = np.bincount(incidence.indices, minlength=incidence.shape[1]) - 1
        self._weights = np.where(other_edge_counts > 0, 1 / np.maximum(other_edge_counts, 1) ** 2, 0).astype(np.float32)
        self._incidence = incidence
        self._transposed = incidence.T.tocsr()
        self._self_weights = incidence @ self._weights
        self._totals = incidence @ (self._weights * other_edge_counts).astype(np.float32) + np.float32(1e-6)

    def propagate_two_steps(self, present: Floats) -> Floats:
        """Return the fractions, counting an absent neighbour by the fraction of its own neighbours that
        are `present`.
        """
        return self._propagate_once(np.maximum(present, self._propagate_once(present)))

    def _propagate_once(self, values: Floats) -> Floats:
        sums = self._incidence @ (self._weights * (self._transposed @ values))
        fractions: Floats = (sums - values * self._self_weights) / self._totals
        return fractions


class StructureFeatureExtractor:
    """Features of how a candidate would connect to the draft, and of how few others could replace it."""

    def __init__(self, incidence: sp.csr_array) -> None:
        self.incidence = incidence
        self._transposed = incidence.T.tocsr()
        self._all_degrees = np.maximum(np.diff(self._transposed.indptr), 1)
        self._propagator = NeighbourPropagator(incidence)

    def compute_degrees(self, draft: Bools) -> Floats:
        degrees: Floats = self._transposed @ draft.astype(np.float32)
        return degrees

    def compute_features(self, draft: Bools, rows: Ints) -> GapFeatures:
        degrees = self.compute_degrees(draft)
        members = self.incidence[rows]
        degree_fractions = (degrees / self._all_degrees)[members.indices]
        starts = members.indptr[:-1]
        rarity = 1 / (1 + np.maximum(degrees, np.sqrt(self._all_degrees)))
        return {
            "neighbours": self._propagator.propagate_two_steps(draft.astype(np.float32))[rows],
            "fullest_member": np.maximum.reduceat(degree_fractions, starts),
            "emptiest_member": np.log(np.minimum.reduceat(degree_fractions, starts) + 0.02),
            "dead_ends": np.minimum(members @ (degrees == 1), 3),
            "any_new_node": np.minimum(members @ (degrees == 0), 1),
            "rare_members_known": members @ (rarity * (degrees > 0)) / (members @ rarity),
            "least_degree": np.log1p(np.minimum.reduceat(degrees[members.indices], starts)),
        }


class ReferenceSimilarity(NamedTuple):
    """The similarity of each reference to a draft."""

    recall: Floats  # fraction of the draft that is in the reference
    precision: Floats  # fraction of the reference's reachable hyperedges that are in the draft
    overlap_weights: Floats  # (recall * precision) ** 6, normalised to sum to one
    weights: Floats  # by precision in excess of chance, normalised to sum to one
    reachable: Bools  # by hyperedge: all its members are in other hyperedges of the draft


class ReferenceFeatureExtractor:
    """Features of the references that contain a candidate: their similarity to the draft, and its
    neighbours in them.
    """

    def __init__(
        self, structure: StructureFeatureExtractor, references_by_edge: sp.csr_array, draft: Bools, allowed: Bools
    ) -> None:
        """`references_by_edge` is [hyperedges, references]. Costly features use only the `nearest` references."""
        self._structure = structure
        self.references_by_edge = references_by_edge
        self.edges_by_reference = references_by_edge.T.tocsr()
        self.nearest = self._select_nearest(self.compute_similarity(draft, allowed).overlap_weights)
        self._nearest_by_edge = references_by_edge[:, self.nearest].tocsr()
        # The disjoint union of the nearest references, in which each has its own copy of the nodes.
        self._entry_edges = np.repeat(np.arange(references_by_edge.shape[0]), np.diff(self._nearest_by_edge.indptr))
        members = structure.incidence[self._entry_edges]
        member_references = np.repeat(self._nearest_by_edge.indices.astype(np.int64), np.diff(members.indptr))
        node_keys, nodes = np.unique(member_references * members.shape[1] + members.indices, return_inverse=True)
        disjoint_union = sp.csr_array((members.data, nodes, members.indptr), (len(self._entry_edges), len(node_keys)))
        self._propagator = NeighbourPropagator(disjoint_union)
        node_references, is_leaf = node_keys // members.shape[1], np.bincount(nodes, minlength=len(node_keys)) == 1
        node_counts = np.maximum(np.bincount(node_references, minlength=len(self.nearest)), 1)
        self._leaf_fractions = np.bincount(node_references, is_leaf, len(self.nearest)) / node_counts

    def compute_similarity(self, draft: Bools, allowed: Bools) -> ReferenceSimilarity:
        degrees, incidence = self._structure.compute_degrees(draft), self._structure.incidence
        reachable = np.where(draft, incidence @ (degrees <= 1), incidence @ (degrees == 0)) == 0
        recall = self.edges_by_reference @ draft.astype(np.float32) / max(draft.sum(), 1)
        shared_counts = self.edges_by_reference @ (reachable & draft).astype(np.float32)
        precision = (shared_counts + 1) / (self.edges_by_reference @ reachable.astype(np.float32) + 2)
        overlap_weights = (recall * precision + 1e-3).astype(np.float64) ** _OVERLAP_EXPONENT
        weights = np.exp(_SIMILARITY_SCALE * self._compute_excess_precision(draft, allowed, reachable)) * (recall > 0)
        overlap_weights, weights = (
            allowed * values / max(values @ allowed, 1e-30) for values in (overlap_weights, weights)
        )
        return ReferenceSimilarity(recall, precision, overlap_weights, weights, reachable)

    def _compute_excess_precision(self, draft: Bools, allowed: Bools, reachable: Bools) -> Floats:
        """Return (observed - expected) / (possible - expected) of each reference's reachable hyperedges in the draft.

        The expectation is linear in the log of a hyperedge's reference count, so a rare shared hyperedge counts most.
        Plain overlap favours the largest references, such as enterobacteria for every automatic draft.
        """
        counts = self.references_by_edge @ allowed.astype(np.float32)
        rows = np.flatnonzero(reachable & (counts > 0))
        inputs = np.column_stack([np.ones(len(rows)), np.log(counts[rows])])
        expected = np.clip(inputs @ np.linalg.lstsq(inputs, draft[rows].astype(float))[0], 0, 1)
        excess, possible = np.array([draft[rows] - expected, 1 - expected]) @ self.references_by_edge[rows]
        similarity: Floats = excess / (possible + _SIMILARITY_SHRINKAGE)
        return similarity

    def find_near_duplicates(self, edge_mask: Bools) -> Bools:
        """Return a mask of the references that share 90% of their hyperedges with `edge_mask`, and vice versa."""
        sizes = np.diff(self.edges_by_reference.indptr)
        is_duplicate: Bools = self.edges_by_reference @ edge_mask.astype(
            np.float32
        ) >= NEAR_COPY_THRESHOLD * np.maximum(sizes, edge_mask.sum())
        return is_duplicate

    def get_edge_mask(self, reference: int) -> Bools:
        edge_mask: Bools = self.edges_by_reference[[reference]].toarray()[0] > 0
        return edge_mask

    def compute_features(self, draft: Bools, rows: Ints, allowed: Bools, structure: GapFeatures) -> GapFeatures:
        similarity = self.compute_similarity(draft, allowed)
        references_by_edge = self.references_by_edge[rows]
        # A candidate that all similar references contain is missing regardless of its neighbourhood. Neighbourhood
        # features count only where the references disagree.
        overlap_weights = similarity.overlap_weights
        uncertainty = 1 - (references_by_edge @ overlap_weights) * (overlap_weights @ similarity.precision) ** 2
        neighbours = uncertainty * self._compute_neighbour_fractions(draft, rows, allowed)
        return {
            "regression": self._predict_ridge(draft, rows, allowed, similarity.reachable),
            "close_share": (references_by_edge @ (overlap_weights * similarity.recall * similarity.precision)) ** 2,
            "similar_share": references_by_edge @ similarity.weights,
            "plain_share": uncertainty * np.log(references_by_edge @ (allowed / max(int(allowed.sum()), 1)) + 0.02),
            "recall": np.full(len(rows), overlap_weights @ similarity.recall),
            "neighbours_there": neighbours,
            "neighbours_if_damaged": neighbours * self._estimate_damage(draft, overlap_weights[self.nearest]),
            "dead_ends": uncertainty * structure["dead_ends"],
            "fullest_member": structure["fullest_member"],
        }

    def _estimate_damage(self, draft: Bools, weights: Floats) -> float:
        """Return the log ratio of the fraction of degree-1 nodes in the draft to that in the references.

        Scattered gaps leave such nodes. In a draft without them, a well-connected candidate was more likely omitted on
        purpose.
        """
        degrees = self._structure.compute_degrees(draft)
        draft_fraction = (degrees == 1).sum() / max((degrees > 0).sum(), 1)
        reference_fraction = weights @ self._leaf_fractions / max(float(weights.sum()), 1e-30)
        return float(np.clip(np.log((draft_fraction + 0.01) / (reference_fraction + 0.01)), *_DAMAGE_RANGE))

    def _select_nearest(self, weights: Floats) -> Ints:
        """Return the most similar references. If there are more than `_MAX_NEAREST`, skip near duplicates."""
        ranked = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        if len(ranked) <= _MAX_NEAREST:
            return ranked
        selected: list[int] = []
        skipped = np.zeros(len(weights), bool)
        for reference in ranked:
            if not skipped[reference] and len(selected) < _MAX_NEAREST:
                selected.append(reference)
                skipped |= self.find_near_duplicates(self.get_edge_mask(reference))
        return np.array(selected)

    def _predict_ridge(self, draft: Bools, rows: Ints, allowed: Bools, reachable: Bools) -> Floats:
        """Predict draft membership of `rows` by ridge regression on reference membership, over `reachable` hyperedges.

        Unlike a fraction, this does not count close relatives repeatedly. Excluding unreachable hyperedges keeps a
        missing pathway from penalising the references that contain it.
        """
        used = allowed[self.nearest]
        design_matrix = self._nearest_by_edge[np.flatnonzero(reachable)]
        gram = (design_matrix.T @ design_matrix).toarray() * np.outer(used, used) + _RIDGE_PENALTY * np.eye(len(used))
        coefficients = np.linalg.solve(gram, used * (design_matrix.T @ draft[reachable].astype(np.float32)))
        predicted: Floats = np.clip(self._nearest_by_edge[rows] @ coefficients, 0, 1)
        return predicted

    def _compute_neighbour_fractions(self, draft: Bools, rows: Ints, allowed: Bools) -> Floats:
        """Return, for each of `rows`, the maximum over references of the fraction of its neighbours in the draft."""
        fractions = self._propagator.propagate_two_steps(draft[self._entry_edges].astype(np.float32))
        best = np.zeros(len(draft), np.float32)
        np.maximum.at(best, self._entry_edges, fractions * allowed[self.nearest][self._nearest_by_edge.indices])
        return best[rows]
