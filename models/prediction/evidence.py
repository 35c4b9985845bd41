"""Converts a scorer's explanations from node indices and edge rows to ids, names, equations and structures."""

from functools import cached_property

import numpy as np

from models.chemistry.equations import format_equation
from models.core.arrays import Ints
from models.core.hyperedges import Hyperedges
from models.core.hypergraph import Hypergraph
from models.core.results import Evidence, GibbsEnergy, NeighbourHyperedge, SimilarReaction
from models.core.threads import raise_if_cancelled
from models.learning.dataset import Dataset
from models.learning.scorer import Explanation, SimilarTransformation
from models.prediction.node_lookup import MAX_LISTED_NODES


def describe_energies(data: Dataset, edges: Hyperedges) -> list[GibbsEnergy | None]:
    """Return the Gibbs energy of each of `edges` as written, or None if it has no estimate or is not a reaction."""
    results: list[GibbsEnergy | None] = [None] * len(edges)
    if data.is_chemical and len(rows := np.flatnonzero(edges.two_sided)):
        energies = data.estimate_energies(edges.select_rows(rows))
        table = np.column_stack([energies.delta_g, energies.uncertainty])[energies.is_known].round(2) + 0.0
        for row, (value, uncertainty) in zip(rows[energies.is_known].tolist(), table.tolist(), strict=True):
            results[row] = GibbsEnergy(value=value, uncertainty=uncertainty)
    return results


def get_smiles(data: Dataset, node: int) -> str | None:
    """Return the node's structure as uploaded, or else as the compound table has it."""
    annotations = data.nodes.annotations[node] if data.nodes.annotations else None
    if annotations and data.nodes.ids[node] in annotations.get("smiles", ()):
        return data.nodes.ids[node]
    compound = data.get_compound(node)
    return compound.smiles if compound else None


class EvidenceFormatter:
    def __init__(self, hypergraph: Hypergraph, data: Dataset) -> None:
        self.hypergraph, self.data, self.ids = hypergraph, data, data.nodes.ids

    def format_explanations(self, explanations: list[Explanation], edges: Hyperedges) -> list[Evidence]:
        results = [self._format_explanation(explanation, edges, row) for row, explanation in enumerate(explanations)]
        for evidence, energy in zip(results, describe_energies(self.data, edges), strict=True):
            if energy:
                evidence["delta_g"] = energy
        return results

    def _format_explanation(self, explanation: Explanation, edges: Hyperedges, row: int) -> Evidence:
        raise_if_cancelled()
        members = np.unique(edges.nodes[edges.get_entry_slice(row)])
        described = [node for node in members.tolist() if self.ids[node]]  # a blank node has no id
        evidence = Evidence(nodes=[self.ids[node] for node in described], names={})
        mentioned: list[str] = []
        if edges.directed[row] and len(described) == len(members):
            evidence["equation"] = format_equation(edges, row, self.ids)
        if explanation.common_neighbours is not None:
            evidence["common_neighbours"] = [self.ids[node] for node in explanation.common_neighbours]
            mentioned += evidence["common_neighbours"]
        if explanation.closest is not None:
            evidence["closest"] = [
                self._describe_neighbour(edge, jaccard, members) for edge, jaccard in explanation.closest
            ]
            mentioned += [node for neighbour in evidence["closest"] for node in neighbour["nodes"]]
        if explanation.balance is not None:
            evidence["balance"] = explanation.balance
        if explanation.dead_ends is not None:
            evidence["dead_ends"] = [{"node": self.ids[node], "lacks": lack} for node, lack in explanation.dead_ends]
        if explanation.weakest_member is not None and self.ids[explanation.weakest_member[0]]:
            node, doubt = explanation.weakest_member
            evidence["weakest_member"] = {"node": self.ids[node], "doubt": round(doubt, 4)}
        if explanation.contributions is not None:
            evidence["contributions"] = explanation.contributions
        if explanation.history is not None:
            evidence["history"] = explanation.history
        if explanation.references is not None:
            evidence["references"] = explanation.references
        drawn = described
        if explanation.similar_transformation is not None:
            evidence["similar_transformation"] = self._describe_transformation(explanation.similar_transformation)
            if (edge := explanation.similar_transformation.edge) is not None:
                drawn = described + self.data.edges.nodes[self.data.edges.get_entry_slice(edge)].tolist()
        nodes = self.data.nodes
        named = [*drawn, *map(nodes.index.__getitem__, mentioned)]
        evidence["names"] = {self.ids[node]: name for node in named if (name := nodes.names[node])}
        if self.data.is_chemical:
            evidence["smiles"] = {self.ids[node]: smiles for node in drawn if (smiles := get_smiles(self.data, node))}
        return evidence

    def _describe_transformation(self, transformation: SimilarTransformation) -> SimilarReaction:
        similarity = round(transformation.similarity, 4)
        if transformation.edge is None:
            return SimilarReaction(id=None, name=None, equation=transformation.equation or "", similarity=similarity)
        row, names = int(self._stored_rows[transformation.edge]), self.hypergraph.edge_names
        return SimilarReaction(
            id=self.hypergraph.get_edge_id(row),
            name=names[row] if names else None,
            equation=format_equation(self.hypergraph.edges, row, self.ids),
            similarity=similarity,
        )

    def _describe_neighbour(self, edge: int, jaccard: float, members: Ints) -> NeighbourHyperedge:
        """Describe a stored hyperedge. A large one is truncated to its shared members, then its first few."""
        stored, row = self.hypergraph.edges, int(self._stored_rows[edge])
        stored_nodes = stored.nodes[stored.get_entry_slice(row)]
        sorted_nodes = self.data.graph.nodes[slice(*self.data.graph.offsets[edge : edge + 2])]
        shared = members[
            sorted_nodes[np.minimum(sorted_nodes.searchsorted(members), len(sorted_nodes) - 1)] == members
        ].tolist()
        is_small = len(stored_nodes) <= MAX_LISTED_NODES
        shown_nodes = list(
            dict.fromkeys(stored_nodes.tolist() if is_small else shared + stored_nodes[:MAX_LISTED_NODES].tolist())
        )[:MAX_LISTED_NODES]
        return NeighbourHyperedge(
            id=self.hypergraph.get_edge_id(row),
            name=self.hypergraph.edge_names[row] if self.hypergraph.edge_names else None,
            nodes=[self.ids[node] for node in shown_nodes],
            size=len(shown_nodes) if is_small else len(sorted_nodes),
            equation=format_equation(stored, row, self.ids) if is_small and stored.directed[row] else None,
            shared=[self.ids[node] for node in shown_nodes if node in shared[:MAX_LISTED_NODES]],
            jaccard=round(jaccard, 4),
        )

    @cached_property
    def _stored_rows(self) -> Ints:
        """The hypergraph's row for each of the dataset's edges."""
        return np.flatnonzero(~self.hypergraph.pseudo)[self.data.first_observed_rows]
