"""Which candidates can contribute to growth, and the cost of each."""

import numpy as np

from models.core.arrays import Bools, Floats
from models.gapfilling.network import FluxNetwork

EXCHANGE_COST = 2.0
_BASE_COST = 0.2  # so that a reaction with probability 1 still has a cost
_MIN_PROBABILITY = 1e-6
_NO_FORMULA_COST = 2.0


def find_usable_columns(network: FluxNetwork, allowed: Bools) -> Bools:
    """Return the `allowed` columns within the draft's compartments that can carry flux.

    Each substrate must be produced, and each product consumed, by some other reaction.
    """
    draft_compartments = set(network.metabolites.compartments[: len(network.draft.nodes)])
    is_outside_draft = np.array(
        [compartment not in draft_compartments for compartment in network.metabolites.compartments]
    )
    kept = allowed & ~network.find_columns_with_nodes(is_outside_draft & (draft_compartments != {None}))
    consumes, produces = (network.matrix < 0).astype(np.float32), (network.matrix > 0).astype(np.float32)
    lower, upper = network.draft.flux_bounds.T
    runs_forwards, runs_backwards = (network.build_mask(np.flatnonzero(mask)) for mask in (upper > 0, lower < 0))
    is_produced = (produces @ runs_forwards + consumes @ runs_backwards > 0) | network.external
    is_consumed = (consumes @ runs_forwards + produces @ runs_backwards > 0) | network.external
    incidence = network.candidates.to_incidence_matrix(len(network.nodes)).T
    while True:
        is_isolated = network.draft_degrees + incidence @ network.view_by_candidate(kept).any(axis=1) < 2
        lacks_producer = is_isolated | ~(is_produced | (produces @ kept > 0))
        lacks_consumer = is_isolated | ~(is_consumed | (consumes @ kept > 0))
        is_blocked = kept & (consumes.T @ lacks_producer + produces.T @ lacks_consumer > 0)
        if not is_blocked.any():
            return kept
        kept &= ~is_blocked


def compute_reaction_costs(score: Floats, weights: Floats, lacks_formula: Bools) -> Floats:
    """Return −log P(reaction is present) plus fixed costs. A median user weight reduces the log term by 80%."""
    surprisal = -np.log(np.maximum(score, _MIN_PROBABILITY))
    if weights.any():
        surprisal /= 1 + 4 * weights / np.median(weights[weights > 0])
    cost: Floats = _BASE_COST + surprisal + _NO_FORMULA_COST * lacks_formula
    return cost
