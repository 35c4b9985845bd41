"""State shared by all prediction tasks: the loaded scorer, and the indexes of nodes and stored hyperedges."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from models.core.arrays import Bools, Floats, Ints
from models.core.hyperedges import HyperedgeIndex, Hyperedges
from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes
from models.core.results import Evidence
from models.learning.calibration import Calibrator
from models.learning.candidate_generation import CompletionGenerator
from models.learning.composition import has_formulas
from models.learning.dataset_extension import extend_dataset, pad_rows
from models.learning.scorer import ScoringTask
from models.model import Model
from models.pools.matching import build_dataset
from models.prediction.balancing import ReactionBalancer
from models.prediction.compound_lookup import CompoundLookup
from models.prediction.evidence import EvidenceFormatter
from models.prediction.node_lookup import MAX_LISTED_NODES, NodeFinder
from models.prediction.stored_edges import StoredEdgeIndex


class PredictionContext:
    def __init__(self, model: Model, hypergraph: Hypergraph) -> None:
        self.model, self.hypergraph = model, hypergraph
        self.data = build_dataset(hypergraph, model.pool)
        self.scorer = model.load_scorer(self.data)
        self.ids = self.data.nodes.ids
        self.stored = StoredEdgeIndex(hypergraph.edges)
        self.finder = NodeFinder(self.data)

    def extend_nodes(self, nodes: Nodes) -> Self:
        """Return a copy for one request, in which `nodes` follow the dataset's nodes."""
        data = extend_dataset(self.data, nodes)
        isolated = pad_rows(self.isolated, data.node_count)
        extended = copy(self)
        extended.data, extended.scorer, extended.ids = data, self.scorer.extend_nodes(data), data.nodes.ids
        extended.isolated = isolated
        vars(extended).pop("member_proposer", None)
        return extended

    def calibrate_logits(self, task: str, logits: Floats) -> Floats:
        return self.model.calibrators.get(task, Calibrator())(logits)

    def score_pool(self, candidates: Hyperedges) -> Floats:
        """Return the probability that each of the pool's `candidates` is missing from the hypergraph."""
        return self.calibrate_logits("pool", self.scorer.score_existence(candidates, "pool"))

    def is_known(self, edges: Hyperedges) -> Bools:
        """Return a mask of the stored `edges`. A reaction must also match in sides and coefficients."""
        return self.stored.contains_edges(edges)

    def find_stored_completions(self, queries: Hyperedges, row: int) -> Ints:
        """Return the nodes that complete query `row` to a stored hyperedge. A set's key is the sum of
        its nodes' keys.
        """
        data = self.data
        members = queries.nodes[queries.get_entry_slice(row)]
        rarest = members[data.degrees[members].argmin()]
        incident_edges = data.graph.edges[slice(*data.graph.edge_offsets[rarest : rarest + 2])]
        nodes = self.node_keys.find_rows(data.edges.keys[incident_edges] - queries.keys[row])
        return nodes[nodes >= 0][:MAX_LISTED_NODES]

    def build_evidence(self, edges: Hyperedges, task: ScoringTask, added: Ints | None = None) -> list[Evidence]:
        explanations = self.scorer.explain_scores(edges, task, added)
        return EvidenceFormatter(self.hypergraph, self.data).format_explanations(explanations, edges)

    @cached_property
    def isolated(self) -> Bools:
        """Mask of the nodes that are known but in no stored hyperedge."""
        isolated: Bools = np.bincount(self.hypergraph.edges.nodes, minlength=self.data.node_count) == 0
        isolated[self.data.unknown_node] = False
        return isolated

    @cached_property
    def has_formulas(self) -> bool:
        return has_formulas(self.data)

    @cached_property
    def needs_every_member(self) -> bool:
        """Whether the nodes are compounds, so that one without a description leaves a reaction undetermined."""
        return self.has_formulas or self.scorer.uses_structures

    @cached_property
    def compound_lookup(self) -> CompoundLookup | None:
        return CompoundLookup(self.data) if self.data.is_chemical else None

    @cached_property
    def balancer(self) -> ReactionBalancer | None:
        return ReactionBalancer(self.data) if self.compound_lookup and not self.compound_lookup.has_smiles_ids else None

    @cached_property
    def member_proposer(self) -> CompletionGenerator:
        return CompletionGenerator(self.data)

    @cached_property
    def node_keys(self) -> HyperedgeIndex:
        """An index from the key of a singleton set to its node."""
        return HyperedgeIndex(Hyperedges.from_rows(np.arange(self.data.own_node_count)[:, None]).keys)


def undirect_one_sided_edges(edges: Hyperedges) -> Hyperedges:
    """Convert one-sided reactions to undirected sets, because no model is trained on them."""
    if not edges.coefficients.any() or (edges.two_sided == edges.directed).all():
        return edges
    coefficients = edges.coefficients * edges.two_sided[edges.entry_rows]
    return replace(edges, coefficients=coefficients, reversible=edges.reversible & edges.two_sided)
