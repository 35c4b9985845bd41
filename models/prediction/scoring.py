"""Score candidate hyperedges."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from models.chemistry.equations import format_terms
from models.core.hyperedges import Candidate, Reaction
from models.core.nodes import Nodes
from models.core.results import Score, ScoreSemantics
from models.learning.evaluation_report import DEFAULT_QUESTION
from models.prediction.context import PredictionContext, undirect_one_sided_edges
from models.prediction.evidence import describe_energies
from models.prediction.resolution import ResolvedCandidates, resolve_candidates

PredictionRoute = Literal["score", "direction", "complete", "suggest"]
SCORE_DIGITS = 10  # enough to keep the order among scores near 0 and 1


def describe_scores(context: PredictionContext, route: PredictionRoute) -> ScoreSemantics:
    model = context.model
    if route == "score":
        question = model.evaluation.question if model.evaluation else DEFAULT_QUESTION
        calibrated = "fakes" in model.calibrators
    elif route == "direction":
        question = "If it exists, are these its tail and its head?"
        calibrated = "direction" in model.calibrators
    elif route == "complete":
        question = "If one member is missing, is it this node, rather than another or none of those tried?"
        calibrated = False
    elif model.pool is not None:
        question = "Is this entry of the pool missing from the hypergraph?"
        calibrated = "pool" in model.calibrators
    else:
        question = "Is this generated set a missing hyperedge?"
        calibrated = False
    return ScoreSemantics(question=question, calibrated=calibrated, as_if_not_stored=context.scorer.masks_stored_edges)


def score_candidates(
    base: PredictionContext, candidates: Sequence[Candidate], explain: bool, nodes: Nodes | None = None
) -> list[Score]:
    """Return the calibrated score of each of `candidates`, or a score of None if it cannot be scored."""
    resolved = resolve_candidates(base, candidates, nodes)
    context, edges, scorable = resolved.context, resolved.edges, resolved.scorable
    unscorable_rows = (~scorable).nonzero()[0].tolist()
    scored_edges = undirect_one_sided_edges(edges.select_rows(scorable) if unscorable_rows else edges)
    scores = np.zeros(len(edges))
    scores[scorable] = context.model.compute_probabilities(context.scorer, scored_edges)
    results: list[Score] = [
        {"score": value, "known": known, "unknown_nodes": []}
        for value, known in zip(scores.round(SCORE_DIGITS).tolist(), resolved.known.tolist(), strict=True)
    ]
    for row, lookup in resolved.lookups.items():
        results[row]["unknown_nodes"] = lookup.unknown
        if lookup.choices:
            results[row]["choices"] = lookup.choices
    if base.data.is_chemical:
        _add_chemistry(results, resolved, candidates)
    sets = edges.to_undirected()
    for entry in context.isolated[sets.nodes].nonzero()[0].tolist():
        results[sets.entry_rows[entry]].setdefault("isolated_nodes", []).append(context.ids[sets.nodes[entry]])
    for row in unscorable_rows:
        results[row]["score"] = None
    if explain:
        for row, evidence in zip(
            scorable.nonzero()[0].tolist(), context.build_evidence(scored_edges, "fakes"), strict=True
        ):
            results[row]["evidence"] = evidence
    return results


def _add_chemistry(results: list[Score], resolved: ResolvedCandidates, candidates: Sequence[Candidate]) -> None:
    """Add `resolved_equation` and `delta_g` to each reaction, and to each set that was not taken as typed."""
    written = resolved.written
    if not resolved.lookups and not written.coefficients.any() and len(written.nodes) == sum(map(len, candidates)):
        return
    rows = zip(
        results, candidates, written.sizes.tolist(), describe_energies(resolved.context.data, written), strict=True
    )
    for row, (result, candidate, size, energy) in enumerate(rows):
        is_reaction = isinstance(candidate, Reaction)
        if is_reaction or size != len(candidate) or row in resolved.lookups:
            terms = resolved.list_terms(row, written, row)
            result["resolved_equation"] = format_terms(
                terms if is_reaction else sorted(terms), bool(written.reversible[row])
            )
            result["delta_g"] = energy
