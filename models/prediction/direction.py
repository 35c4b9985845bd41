"""Predict the direction of reactions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from models.chemistry.equations import format_terms
from models.core.arrays import Bools, Floats
from models.core.errors import InvalidInputError, UnanswerableError
from models.core.hyperedges import Candidate, Hyperedges, Reaction
from models.core.nodes import Nodes
from models.core.results import Direction
from models.learning.partitions import find_sides, solve_balancing_coefficients
from models.prediction.context import PredictionContext
from models.prediction.evidence import describe_energies
from models.prediction.resolution import ResolvedCandidates, resolve_candidates

_DIGITS = 6
_Terms = list[tuple[str, float]]  # labels with their coefficients, which are negative in the tail


class _Orientations(NamedTuple):
    """The stored direction of each stored reaction, and the predicted direction of every other."""

    edges: Hyperedges
    known: Bools
    predicted_probabilities: Floats
    reversible: Floats  # NaN if the model does not predict it


def predict_directions(
    base: PredictionContext, reactions: Sequence[Candidate], explain: bool, nodes: Nodes | None = None
) -> list[Direction]:
    """Return the tail, head and reversibility of each of `reactions`."""
    if not base.model.directed:
        reason = "Train one with method auto, dgcn or dgat and target hyperedges"
        if not base.data.irreversible.any():
            reason = "Its hypergraph has no irreversible directed hyperedges to learn from"
        raise UnanswerableError(f"This model does not predict direction. {reason}.")
    for row, reaction in enumerate(reactions):
        _check_sides(reaction, f"reactions[{row}]")
    resolved = resolve_candidates(base, reactions, nodes)
    context = resolved.context
    # Sides are put in alphabetical order, so that the input's order cannot break a tie.
    is_swapped = np.array(
        [isinstance(r, Reaction) and sorted(r.head.items()) < sorted(r.tail.items()) for r in reactions], bool
    )
    edges = replace(resolved.edges, reversible=np.zeros(len(reactions), bool)).swap_sides(is_swapped).to_sorted()
    scorable = resolved.scorable & (edges.two_sided == edges.directed)
    oriented = _orient_with_stored(context, edges.select_rows(scorable))
    energies = describe_energies(context.data, oriented.edges)
    evidence = context.build_evidence(oriented.edges, "direction") if explain else []
    results = []
    for row, (reaction, index) in enumerate(zip(reactions, (np.cumsum(scorable) - 1).tolist(), strict=True)):
        if scorable[row]:
            result = _build_judged_result(resolved, row, reaction, oriented, index)
            result["delta_g"] = energies[index] if result["tail_coefficients"] else None
            if explain:
                result["evidence"] = evidence[index]
                if result["tail_coefficients"] is None and "balance" in evidence[index]:
                    evidence[index]["balance"].update({"written": False, "difference": {}})
        else:
            result = _build_unjudged_result(resolved, row, reaction)
        if lookup := resolved.lookups.get(row):
            result["unknown_nodes"] = lookup.unknown
            if lookup.choices:
                result["choices"] = lookup.choices
        results.append(result)
    return results


def _orient_with_stored(context: PredictionContext, edges: Hyperedges) -> _Orientations:
    oriented, probabilities, reversible = orient_edges(context, context.stored.replace_stored_sets(edges))
    forwards, backwards = context.stored.rank_directions(oriented)
    known = (forwards >= 0) | (backwards >= 0)
    is_contradicted = (backwards >= 0) & ((forwards < 0) | (backwards < forwards))
    reversible = np.where(known, (forwards >= 0) & (backwards >= 0), np.nan if reversible is None else reversible)
    oriented = oriented.swap_sides(is_contradicted).to_sorted()
    return _Orientations(oriented, known, np.where(is_contradicted, 1 - probabilities, probabilities), reversible)


def _build_judged_result(
    resolved: ResolvedCandidates, row: int, reaction: Candidate, oriented: _Orientations, index: int
) -> Direction:
    """Build the result for candidate `row`, which is `oriented.edges[index]`. Each side is in alphabetical order."""
    span, typed_edges = oriented.edges.get_entry_slice(index), resolved.edges
    nodes, coefficients = oriented.edges.nodes[span], oriented.edges.coefficients[span]
    known, reversible = bool(oriented.known[index]), float(oriented.reversible[index])
    has_coefficients = True
    if isinstance(reaction, Reaction):
        is_flipped = not np.array_equal(coefficients, typed_edges.coefficients[typed_edges.get_entry_slice(row)])
        terms = [(name, -amount if is_flipped else amount) for name, amount in _list_typed_terms(reaction)]
    else:  # a set has coefficients only if they are stored or balance it
        name_by_node = {resolved.get_node(row, name): name for name in sorted(reaction)}
        entries = zip(nodes.tolist(), coefficients.tolist(), strict=True)
        terms = [(name_by_node[node], amount) for node, amount in entries if node in name_by_node]
        has_coefficients = known or solve_balancing_coefficients(resolved.context.data, nodes, coefficients) is not None
    resolved_terms = resolved.list_terms(row, oriented.edges, index)
    result = _build_result(sorted(terms), sorted(resolved_terms), reversible > 0.5, has_coefficients)
    result["known"] = known
    result["predicted_probability"] = round(float(oriented.predicted_probabilities[index]), _DIGITS)
    result["probability"] = 1.0 if known else result["predicted_probability"]
    result["reversible"] = None if np.isnan(reversible) else round(reversible, _DIGITS)
    return result


def _build_unjudged_result(resolved: ResolvedCandidates, row: int, reaction: Candidate) -> Direction:
    """Return the input in its own order. A set has no sides, so its `tail` is merely its first node."""
    resolved_terms = resolved.list_terms(row, resolved.written, row)
    if isinstance(reaction, Reaction):
        return _build_result(_list_typed_terms(reaction), resolved_terms, reaction.reversible, has_coefficients=True)
    names = list(dict.fromkeys(reaction))
    result = _build_result([(name, 0) for name in names], resolved_terms, reversible=False, has_coefficients=False)
    result["tail"], result["head"] = names[:1], names[1:]
    return result


def _list_typed_terms(reaction: Reaction) -> _Terms:
    return [*((name, -amount) for name, amount in reaction.tail.items()), *reaction.head.items()]


def _build_result(terms: _Terms, resolved_terms: _Terms, reversible: bool, has_coefficients: bool) -> Direction:
    return Direction(
        tail=[name for name, amount in terms if amount < 0],
        head=[name for name, amount in terms if amount > 0],
        tail_coefficients=[-amount for _, amount in terms if amount < 0] if has_coefficients else None,
        head_coefficients=[amount for _, amount in terms if amount > 0] if has_coefficients else None,
        equation=format_terms(terms, reversible),
        resolved_equation=format_terms(resolved_terms, reversible),
        probability=None,
        reversible=None,
        known=False,
        predicted_probability=None,
        delta_g=None,
        unknown_nodes=[],
    )


def orient_edges(context: PredictionContext, edges: Hyperedges) -> tuple[Hyperedges, Floats, Floats | None]:
    """Return the oriented `edges`, the probability of each orientation, and the probability of reversibility.

    Each reaction is flipped to its more probable direction. Each undirected set is split into sides, with balancing
    coefficients if any exist.
    """
    is_directed = edges.directed
    directed_edges = edges.select_rows(is_directed)
    logits = context.scorer.score_orientation(directed_edges)
    partitioned_edges, partition_logits = find_sides(context.scorer, context.data, edges.select_rows(~is_directed))
    for row in range(len(partitioned_edges) if context.has_formulas else 0):
        span = partitioned_edges.get_entry_slice(row)
        if (
            balancing := solve_balancing_coefficients(
                context.data, partitioned_edges.nodes[span], partitioned_edges.coefficients[span]
            )
        ) is not None:
            partitioned_edges.coefficients[span] = balancing
    order = np.argsort(np.concatenate([np.flatnonzero(is_directed), np.flatnonzero(~is_directed)]))
    oriented = (
        Hyperedges.concatenate([directed_edges.swap_sides(logits < 0), partitioned_edges])
        .select_rows(order)
        .to_sorted()
    )
    probabilities = np.concatenate(
        [context.calibrate_logits("direction", abs(logits)), context.calibrate_logits("sides", partition_logits)]
    )
    reversible = context.scorer.score_reversibility(oriented)
    return (
        oriented,
        probabilities[order],
        None if reversible is None else context.calibrate_logits("reversibility", reversible),
    )


def _check_sides(reaction: Candidate, path: str) -> None:
    if isinstance(reaction, list):
        if len(set(reaction)) < 2:
            raise InvalidInputError(f"{path} has fewer than two nodes, so it can't have two sides.", path=path)
    elif not reaction.tail or not reaction.head:
        raise InvalidInputError(
            f"{path} has an empty side. Pass both sides, or one undirected list of all its nodes.", path=path
        )
