import numpy as np
import pytest

from models.chemistry.identifiers import MetaboliteIndex
from models.chemistry.node_compounds import NodeCompounds, get_energy_rows
from models.chemistry.resolver import find_compounds, get_cross_references
from models.chemistry.thermodynamics import estimate_member_energies
from tests.models.textbook import load_textbook


def estimate_reaction_energy(*members):
    """Each member is (coefficient, id) or (coefficient, id, compartment number)."""
    rows = get_energy_rows(next(iter(find_compounds(member[1])), None) for member in members)
    coefficients, compartments = np.array([m[0] for m in members]), np.array([(*m, 0)[2] for m in members])
    return estimate_member_energies(np.array([0, len(members)]), rows, coefficients, compartments)


def test_core_model_energies_match_equilibrator():
    from equilibrator_api import ComponentContribution, Reaction
    from equilibrator_cache import create_compound_cache_from_sqlite_file
    from equilibrator_cache_data import MINI_COMPOUND_CACHE_PATH

    oracle = ComponentContribution(ccache=create_compound_cache_from_sqlite_file(MINI_COMPOUND_CACHE_PATH))
    hypergraph = load_textbook()
    edges, compounds = hypergraph.edges, NodeCompounds(MetaboliteIndex(hypergraph.nodes))
    rows = get_energy_rows(compounds.compounds)[edges.nodes]
    energies = estimate_member_energies(edges.offsets, rows, edges.coefficients, np.zeros_like(rows))
    compared_count = 0
    for row in np.flatnonzero(energies.is_known & (energies.delta_g != 0)):
        members = {}
        for node, coefficient in zip(
            edges.nodes[edges.get_entry_slice(row)], edges.coefficients[edges.get_entry_slice(row)], strict=True
        ):
            identifier = get_cross_references(compounds.compounds[node])["metanetx.chemical"][0]
            compound = oracle.get_compound(f"metanetx.chemical:{identifier}")
            members[compound] = members.get(compound, 0) + coefficient
        reaction = Reaction({compound: coefficient for compound, coefficient in members.items() if coefficient})
        expected = oracle.physiological_dg_prime(reaction)
        assert energies.delta_g[row] == pytest.approx(expected.value.m_as("kJ/mol"), abs=0.01)
        assert energies.uncertainty[row] == pytest.approx(expected.error.m_as("kJ/mol"), abs=0.01)
        assert energies.ln_gamma[row] == pytest.approx(oracle.ln_reversibility_index(reaction).value.m, abs=0.01)
        compared_count += 1
    assert compared_count > 50


def test_reversing_a_reaction_negates_its_energy():
    forward = estimate_reaction_energy((-2, "h2o2"), (2, "h2o"), (1, "o2"))
    backward = estimate_reaction_energy((2, "h2o2"), (-2, "h2o"), (-1, "o2"))
    assert forward.delta_g[0] == -backward.delta_g[0] < -150
    assert forward.ln_gamma[0] < forward.shrink_ln_gamma()[0] < 0


def test_protons_need_not_balance():
    members = (-1, "atp"), (-1, "f6p"), (1, "adp"), (1, "fdp")
    np.testing.assert_array_equal(estimate_reaction_energy(*members), estimate_reaction_energy(*members, (1, "h")))


@pytest.mark.parametrize(
    "members",
    [
        [(-1, "atp"), (1, "adp"), (1, "pi")],  # lacks water
        [(-1, "pyr"), (1, "lac__L")],  # lacks electrons
        [(-1, "atp"), (-1, "foo"), (1, "adp"), (1, "bar")],
        [(0, "g6p"), (0, "f6p")],  # has no sides
    ],
)
def test_reaction_without_estimate_is_nan(members):
    energies = estimate_reaction_energy(*members)
    assert np.isnan(energies).all()
    assert energies.shrink_ln_gamma()[0] == 0


def test_transport_has_no_chemical_energy():
    energies = estimate_reaction_energy((-1, "glc__D", 1), (1, "glc__D", 0))
    assert (energies.delta_g[0], energies.ln_gamma[0]) == (0, 0)


def test_proton_gradient_widens_the_uncertainty():
    members = (-1, "adp"), (-1, "pi"), (1, "atp"), (1, "h2o")
    uncoupled, coupled = (
        estimate_reaction_energy(*members, (-1, "h")),
        estimate_reaction_energy(*members, (-4, "h", 1), (3, "h", 0)),
    )
    assert coupled.delta_g[0] == uncoupled.delta_g[0] > 40
    assert uncoupled.shrink_ln_gamma()[0] > 10
    assert coupled.shrink_ln_gamma()[0] == 0
