"""Predict the missing member of a node set."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.special import softmax

from models.core.hyperedges import Hyperedges
from models.core.results import Completion, CompletionQuery
from models.core.threads import map_in_parallel, raise_if_cancelled
from models.learning.candidate_generation import CompletionGenerator, append_members, compute_rank_log_prior
from models.prediction.context import PredictionContext
from models.prediction.node_lookup import NodeFilter
from models.prediction.resolution import CandidateLookup, ResolvedCandidates, resolve_candidates
from models.prediction.scoring import SCORE_DIGITS

QueryCompleter = Callable[[Hyperedges], list[Completion]]


def build_query_completer(
    context: PredictionContext, limit: int, explain: bool, node_filter: NodeFilter
) -> QueryCompleter:
    """Return a function that completes one query with up to `limit` of the nodes that `node_filter` allows."""
    is_unfiltered = not node_filter.types and not node_filter.among
    generator = (
        context.member_proposer
        if is_unfiltered
        else CompletionGenerator(context.data, node_filter.build_mask(context.data))
    )
    return partial(_complete_query, context, limit=limit, explain=explain, proposer=generator)


def complete_queries(
    context: PredictionContext, queries: Sequence[list[str]], complete_query: QueryCompleter
) -> list[list[Completion]]:
    """Resolve `queries`, and apply `complete_query`, which accepts only the nodes of `context`, to each."""
    return complete_resolved_queries(resolve_candidates(context, queries, balance=False), complete_query)


def complete_resolved_queries(resolved: ResolvedCandidates, complete_query: QueryCompleter) -> list[list[Completion]]:
    """Apply `complete_query` to each query. One with an ambiguous name, or with only blank nodes, gets `[]`."""
    edges, ids, unknown_node = resolved.edges, resolved.context.ids, resolved.base.data.unknown_node

    def complete_row(row: int) -> list[Completion]:
        members = {node if ids[node] else unknown_node for node in edges.nodes[edges.get_entry_slice(row)].tolist()}
        if members <= {unknown_node} or (row in resolved.lookups and resolved.lookups[row].choices):
            return []
        return complete_query(Hyperedges.from_sets([sorted(members)]))

    return map_in_parallel(complete_row, range(len(edges)))


def describe_queries(context: PredictionContext, queries: Sequence[list[str]]) -> list[CompletionQuery]:
    """Return, for each query, whether it is stored, its stored completions and its unknown nodes."""
    resolved = resolve_candidates(context, queries, balance=False)
    results = []
    for row, known in enumerate(resolved.known.tolist()):
        raise_if_cancelled()
        lookup = resolved.lookups.get(row, CandidateLookup())
        is_storable = not lookup.unknown and resolved.edges.sizes[row]
        stored_with = context.find_stored_completions(resolved.edges, row) if is_storable else np.empty(0, int)
        results.append(
            CompletionQuery(
                known=known, stored_with=[context.ids[node] for node in stored_with], unknown_nodes=lookup.unknown
            )
        )
        if lookup.choices:
            results[-1]["choices"] = lookup.choices
    return results


def _complete_query(
    context: PredictionContext, query: Hyperedges, limit: int, explain: bool, proposer: CompletionGenerator
) -> list[Completion]:
    """Complete one query. Scores are a softmax over all proposed nodes and "none", so they do not depend on `limit`."""
    data = context.data
    nodes, ranks = proposer(query.nodes)
    candidates = append_members(query, np.zeros(len(nodes), int), nodes)
    new_rows = np.flatnonzero(~context.is_known(candidates))
    if not len(new_rows):
        return []
    logits = context.scorer.score_completion(candidates, nodes).astype(np.float64)
    logits += compute_rank_log_prior(ranks)
    scores = softmax(np.append(logits, 0))[:-1]
    best = new_rows[np.argsort(-logits[new_rows], kind="stable")[:limit]]
    results = [
        Completion(node=context.ids[node], name=data.nodes.names[node], score=value, known=False)
        for node, value in zip(nodes[best].tolist(), scores[best].round(SCORE_DIGITS).tolist(), strict=True)
    ]
    if explain:
        explanations = context.build_evidence(candidates.select_rows(best), "completions", nodes[best])
        for result, evidence in zip(results, explanations, strict=True):
            result["evidence"] = evidence
    return results
