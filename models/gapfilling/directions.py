"""Decide in which directions a pool reaction may be added, and how probable each is.

Arrays have the shape [rows, 2]: forwards, as the pool writes the reaction, and backwards. ln Γ is the reversibility
index of `models.chemistry.thermodynamics`, which is positive uphill.
"""

import numpy as np

from models.core.arrays import Bools, Floats, Ints
from models.core.hyperedges import Hyperedges
from models.gapfilling.cofactors import mask_light
from models.gapfilling.network import FluxNetwork
from models.prediction.context import PredictionContext
from models.prediction.ranked_pool import RankedPool

_MAX_REVERSIBLE_LN_GAMMA = 3.0  # up to this, including its uncertainty, the energy alone opens a direction
_MAX_WRITTEN_LN_GAMMA = np.log(1000)  # no physiological concentrations reverse a reaction beyond this
_MAX_CURATED_LN_GAMMA = 10.0  # beyond this, even a reaction that is curated as reversible runs only downhill
_MAX_PHOSPHORYLATION_ENERGY = 10.0  # kJ/mol: the uphill limit for making ATP without a reference
_LN_GAMMA_SCALE = 3.0  # a direction's prior falls by a factor of e per this much ln Γ
_UNCURATED_PRIOR = 0.3


def estimate_direction_probabilities(
    context: PredictionContext, ranked: RankedPool, network: FluxNetwork, rows: Ints
) -> Floats:
    """Return the probability that each of the pool's `rows` can run in each direction, or 0 if nothing supports it."""
    assert context.model.pool is not None
    assert context.data.pool is not None
    edges = context.data.pool.select_rows(rows)
    energies = context.data.estimate_energies(edges)
    signs = np.array([1, -1])
    uphill = np.maximum(energies.shrink_ln_gamma()[:, None] * signs, 0)

    allowing_counts, reference_counts = np.zeros((len(rows), 2), int), np.zeros((len(rows), 1), int)
    if (counts := ranked.reference_counts) is not None:
        allowing_counts = np.column_stack([counts.forwards[rows], counts.backwards[rows]])
        reference_counts = counts.directed_count[rows, None]
    has_bounds = ranked.curated[rows, None]
    curated = np.where(
        has_bounds, context.model.pool.flux_bounds[rows, ::-1] * signs > 0, ranked.curated_directions[rows]
    )
    supported = curated | ((allowing_counts > 0) & ~has_bounds)
    is_unsupported = ~supported.any(axis=1, keepdims=True) & ~has_bounds
    written = is_unsupported & (signs > 0) & (uphill < _MAX_WRITTEN_LN_GAMMA)
    is_only_direction = supported & ~supported[:, ::-1]

    upper_ln_gamma = energies.ln_gamma[:, None] * signs + energies.ln_gamma_uncertainty[:, None]
    is_feasible = (upper_ln_gamma < _MAX_REVERSIBLE_LN_GAMMA) | (_is_passive(edges, network) & ~energies.is_known)[
        :, None
    ]
    is_open = supported | written | (is_feasible & ~has_bounds)

    makes_oxygen = _find_oxygen_generation(edges, network)
    is_implausible = (uphill > _MAX_CURATED_LN_GAMMA) | makes_oxygen
    is_downhill = energies.delta_g[:, None] * signs < _MAX_PHOSPHORYLATION_ENERGY
    is_implausible |= _find_phosphorylation(edges, network) & ~is_downhill & (2 * allowing_counts <= reference_counts)
    is_open &= is_only_direction | ~is_implausible
    is_open &= ~makes_oxygen | ~_find_consumption(edges, network.metabolites.water)

    # The prior counts as one more reference.
    prior = np.where(curated | written, 1, _UNCURATED_PRIOR) * np.exp(-uphill / _LN_GAMMA_SCALE)
    probability = np.where(has_bounds, prior, (allowing_counts + prior) / (reference_counts + 1))
    return np.where(is_open, np.maximum(probability, 1e-6), 0)


def _is_passive(edges: Hyperedges, network: FluxNetwork) -> Bools:
    """Mask isomerisations, and transports in which no compound changes. Their energies are near zero."""
    compounds = np.unique(network.metabolites.compounds, return_inverse=True)[1].astype(np.int32)
    tails, heads = Hyperedges(
        edges.offsets, compounds[edges.nodes], edges.coefficients, edges.reversible
    ).compute_side_keys()
    is_passive: Bools = (tails == heads) | (edges.sizes == 2)
    return is_passive


def _find_oxygen_generation(edges: Hyperedges, network: FluxNetwork) -> Bools:
    """Mask the directions that make O2 or a peroxide from neither, without light: an oxidase that runs backwards."""
    consumes_oxygen = _find_consumption(edges, network.is_oxygen)
    return consumes_oxygen[:, ::-1] & ~consumes_oxygen & ~_find_consumption(edges, mask_light(network.metabolites))


def _find_consumption(edges: Hyperedges, nodes: Bools) -> Bools:
    """Mask the directions that consume any of `nodes`."""
    return np.column_stack(
        [edges.count_entries(nodes[edges.nodes] & (sign * edges.coefficients < 0)) > 0 for sign in (1, -1)]
    )


def _find_phosphorylation(edges: Hyperedges, network: FluxNetwork) -> Bools:
    """Mask the directions that make a nucleoside triphosphate without a proton or sodium gradient."""
    carriers = [item.carrier for item in network.dissipations if item.is_nucleotide]
    net_change = np.bincount(edges.entry_rows, edges.coefficients * np.isin(edges.nodes, carriers), len(edges))
    is_ion = network.metabolites.protons | np.array([formula == "Na" for formula in network.nodes.formulas])
    ions = edges.filter_entries(is_ion[edges.nodes])
    return (net_change[:, None] * (1, -1) > 0) & ~ions.two_sided[:, None]
