"""The evidence about a candidate that does not depend on the method that scored it."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from models.chemistry.formulas import CHARGE
from models.core import results
from models.features.balance import BalanceFeatures, is_balanced_as_written
from models.features.feature_group import CandidateBatch
from models.features.neighbourhoods import find_common_neighbours
from models.features.overlap import find_overlapping_edges
from models.features.roles import find_closed_dead_ends
from models.learning.dataset import Dataset
from models.learning.graph import mask_edge
from models.learning.partitions import solve_balancing_coefficients
from models.learning.scorer import Explanation

_MAX_SIMILAR_EDGES = 5
_MAX_COMMON_NEIGHBOURS = 10


def describe_candidate(data: Dataset, batch: CandidateBatch, reversible: bool) -> Explanation:
    """Return the balance, the closest hyperedges, the common neighbours and the dead ends of `batch`'s candidate."""
    explanation = Explanation()
    if BalanceFeatures.is_applicable(data):
        explanation.balance = _describe_balance(data, batch)
    with data.borrow_graph() as graph:
        mask_edge(graph, int(batch.masked_edges[0]))
        edges, jaccard = find_overlapping_edges(graph, batch, 0)
        top_indices = np.lexsort((edges, -jaccard))[:_MAX_SIMILAR_EDGES]
        explanation.closest = list(zip(edges[top_indices].tolist(), jaccard[top_indices].tolist(), strict=True))
        if len(batch.nodes) == 2:
            neighbours = find_common_neighbours(graph, *batch.nodes.tolist())
            explanation.common_neighbours = neighbours[:_MAX_COMMON_NEIGHBOURS].tolist()
        if data.is_directed:
            explanation.dead_ends = find_closed_dead_ends(graph, batch.nodes, batch.signs, reversible)
    return explanation


def rank_contributions(effects: Mapping[str, float]) -> list[results.FeatureContribution]:
    """Return the named `effects` on a logit, by descending magnitude."""
    return [
        results.FeatureContribution(kind=name, effect=round(effect, 3))
        for name, effect in sorted(effects.items(), key=lambda item: -abs(item[1]))
    ]


def _describe_balance(data: Dataset, batch: CandidateBatch) -> results.MassBalance:
    formulas, nodes = data.formulas, batch.nodes
    has_sides = bool(batch.signs.any())
    inexact = [data.nodes.ids[node] for node in nodes[~formulas.exact[nodes]] if node != data.unknown_node]
    if not formulas.exact[nodes].all() or len(nodes) < batch.sizes[0]:
        return results.MassBalance(status="unknown", written=has_sides, difference={}, without_formula=inexact)
    change = batch.amounts @ formulas.atoms[nodes]
    change[CHARGE] *= formulas.charged[nodes].all()
    status: Literal["balanced", "balanceable", "unbalanced"] = "balanced"
    if not is_balanced_as_written(formulas, batch, 0, len(nodes), True):
        status = "unbalanced" if solve_balancing_coefficients(data, nodes, batch.signs) is None else "balanceable"
    difference = {data.symbols[column]: round(change[column], 6) for column in np.flatnonzero(abs(change) > 1e-6)}
    return results.MassBalance(status=status, written=has_sides, difference=difference, without_formula=[])
