"""Generate likely splits of an undirected node set into tail and head, for a model to rank.

A set of n nodes has 2^(n-1) splits, so the search uses two cheap heuristics: element balance, and whether each pair is
usually on the same side or on opposite sides.
"""

import numpy as np
from scipy.special import expit, logit

from models.chemistry.formulas import UNBALANCED_COST, FormulaTable, create_balance_workspace, solve_balance
from models.core.arrays import Floats, Ints
from models.core.hyperedges import Hyperedges
from models.core.kernels import kernel
from models.core.members import MAX_MEMBERS
from models.learning.dataset import Dataset
from models.learning.graph import CONSUMED, OPPOSITE_SIDES, PRODUCED, SAME_SIDE, CountGraph, mask_edge
from models.learning.scorer import Scorer

_MAX_EXHAUSTIVE_SIZE = 10  # every split is enumerated up to this set size
_RESTART_COUNT = 24
_IMBALANCE_PENALTY = 0.1  # breaks ties in favour of equal side sizes


def generate_side_splits(data: Dataset, sets: Hyperedges, masked_edges: Ints, limit: int) -> tuple[Hyperedges, Ints]:
    """Return up to `limit` splits of each sorted set, in arbitrary orientation, and each split's row of `sets`."""
    with data.borrow_graph() as graph:
        signs, owners = _generate_splits(graph, data.formulas, sets.offsets, sets.nodes, masked_edges, limit)
    repeated = sets.select_rows(owners)
    return Hyperedges(repeated.offsets, repeated.nodes, signs, repeated.reversible), owners


def solve_balancing_coefficients(data: Dataset, nodes: Ints, sides: Floats | Ints) -> Floats | None:
    """Return the smallest coefficients with the signs of `sides` that conserve elements and charge, or None."""
    formulas = data.formulas
    if len(nodes) > MAX_MEMBERS or not formulas.known[nodes].all():
        return None
    solver = create_balance_workspace(formulas.atoms.shape[1], 1)
    if solve_balance(solver, formulas, nodes, np.sign(sides).astype(np.int8), 0, len(nodes), True) >= UNBALANCED_COST:
        return None
    return solver.solutions[0, : len(nodes)].round(6)


@kernel
def _generate_splits(
    graph: CountGraph, formulas: FormulaTable, offsets: Ints, nodes: Ints, masked_edges: Ints, limit: int
) -> tuple[Floats, Ints]:
    signs, owners = np.empty(len(nodes) * limit), np.empty(len(masked_edges) * limit, np.int64)
    solver = create_balance_workspace(formulas.atoms.shape[1], limit)
    unsigned = np.zeros(len(nodes), np.int8)
    end = total = 0
    for row in range(len(masked_edges)):
        if masked_edges[row] != graph.masked_edge[0]:
            mask_edge(graph, masked_edges[row])
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        members, split_count = nodes[start : start + size], 0
        balanced = np.empty((0, size))
        if size <= MAX_MEMBERS and formulas.known[members].all():
            solve_balance(solver, formulas, nodes, unsigned, start, size, True)
            balanced = np.sign(solver.solutions[: min((solver.costs < UNBALANCED_COST).sum(), limit // 2), :size])
        for split in np.concatenate((balanced, _search_splits(graph, members, limit))):
            is_new = abs(split.sum()) < size and split_count < limit
            for previous_start in range(end - split_count * size, end, size):
                is_new = is_new and abs((signs[previous_start : previous_start + size] * split).sum()) < size
            if is_new:
                signs[end : end + size] = split
                owners[total] = row
                end += size
                total += 1
                split_count += 1
    return signs[:end], owners[:total]


@kernel
def _search_splits(graph: CountGraph, members: Ints, limit: int) -> Floats:
    """Return the splits that best match the stored pairs: by enumeration for a small set, by hill climbing otherwise.

    With s[i] = 1 in the head and -1 in the tail, a split's score is

        |sum(bias[i] * s[i])| + sum(coupling[i, j] * s[i] * s[j] for i < j) - penalty * sum(s)^2 / 2

    where bias is half the log ratio of a node's producers to its consumers, coupling is the log ratio of a pair's
    same-side count to its opposite-side count, and penalty is `_IMBALANCE_PENALTY`.
    """
    size, index_by_node = len(members), graph.node_scratch
    for i in range(size):
        index_by_node[members[i]] = i
    links = [(0, np.int32(0), 0.0)]
    starts = np.ones(size + 1, np.int64)
    for i, node in enumerate(members):
        for slot in range(graph.pair_offsets[node], graph.pair_offsets[node + 1]):
            if index_by_node[graph.neighbours[slot]] >= 0:
                same, opposite = graph.pair_counts[slot, SAME_SIDE], graph.pair_counts[slot, OPPOSITE_SIDES]
                links.append((i, index_by_node[graph.neighbours[slot]], np.log((same + 0.5) / (opposite + 0.5))))
        starts[i + 1] = len(links)
    for node in members:
        index_by_node[node] = -1
    bias = np.log((graph.node_counts[members, PRODUCED] + 1) / (graph.node_counts[members, CONSUMED] + 1)) / 2
    exhaustive = size <= _MAX_EXHAUSTIVE_SIZE
    splits = np.empty((2 ** (size - 1) - 1 if exhaustive else _RESTART_COUNT, size))
    scores = np.empty(len(splits))
    for attempt, split in enumerate(splits):
        for i in range(size):
            noise = np.sin(12.9898 * (i + 1) * (attempt + 1) ** 1.5) * attempt / 8  # deterministic; needs no RNG
            split[i] = 1 - 2 * ((attempt + 1) >> i & 1 if exhaustive else bias[i] + noise < 0)
        imbalance = split.sum()
        for _ in range(0 if exhaustive else 8):
            for i in range(size):
                local_field = bias[i] - _IMBALANCE_PENALTY * (imbalance - split[i])
                for link in range(starts[i], starts[i + 1]):
                    local_field += links[link][2] * split[links[link][1]]
                if local_field * split[i] < 0 and abs(imbalance - 2 * split[i]) < size:
                    imbalance -= 2 * split[i]
                    split[i] *= -1
        if abs(imbalance) == size:
            split[attempt % size] *= -1
        scores[attempt] = abs((bias * split).sum()) - _IMBALANCE_PENALTY * imbalance * imbalance / 2
        for i, j, coupling in links:
            scores[attempt] += coupling * split[i] * split[j] / 2
    return splits[np.argsort(-scores)[: 2 * limit]]


_PROPOSAL_COUNT = 12


def find_sides(scorer: Scorer, data: Dataset, sets: Hyperedges) -> tuple[Hyperedges, Floats]:
    """Return the most probable tail and head of each sorted set, and the logit that both are exactly correct."""
    if not len(sets):
        return sets, np.empty(0)
    splits, owners = generate_side_splits(data, sets, data.index.find_rows(sets.keys), _PROPOSAL_COUNT)
    orientation = scorer.score_orientation(splits)
    splits = splits.swap_sides(orientation < 0)
    arrangement_scores = scorer.score_arrangement(splits).astype(np.float64)
    first_rows = np.searchsorted(owners, np.arange(len(sets)))
    best_rows = np.lexsort((-arrangement_scores, owners))[first_rows]
    probabilities = expit(abs(orientation[best_rows])) / np.add.reduceat(
        np.exp(arrangement_scores - arrangement_scores[best_rows][owners]), first_rows
    )
    return splits.select_rows(best_rows), logit(np.minimum(probabilities, 1 - 1e-6))
