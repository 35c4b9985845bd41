from dataclasses import replace

import numpy as np
import pytest

from app.formats import ReadLimits, ReadOptions, Upload, read_upload
from models.chemistry.formulas import tabulate_formulas
from models.core.hypergraph import Hypergraph
from models.gapfilling.conservation import compute_mass_gains
from models.gapfilling.leaks import LeakDetector
from models.gapfilling.network import FORWARDS, FluxNetwork
from models.gapfilling.solver import SolverDeadline

FORMULAS = {
    "gly_c": "C2H5NO2",
    "h2o_c": "H2O",
    "h_c": "H",
    "pi_c": "HO4P",
    "atp_c": "C10H12N5O13P3",
    "adp_c": "C10H12N5O10P2",
}
# The peptide has no formula. Its synthesis needs ATP, so a leak through it is invisible with every exchange closed.
DRAFT = ["gly_c + gly_c + atp_c -> peptide_c + adp_c + pi_c + h_c", "atp_c + h2o_c -> adp_c + pi_c + h_c"]


def build_network(draft_equations, candidate_equations, formulas):
    text = "\n".join(draft_equations + candidate_equations)
    hypergraph = read_upload(Upload(text.encode()), ReadOptions(), ReadLimits()).hypergraph
    nodes = replace(hypergraph.nodes, formulas=[formulas.get(id) for id in hypergraph.nodes.ids])
    draft = Hypergraph.from_edges(nodes, hypergraph.edges.select_rows(slice(len(draft_equations))))
    candidates = hypergraph.edges.select_rows(slice(len(draft_equations), None))
    return FluxNetwork(draft, nodes, candidates, np.tile([1000.0, 0], (len(candidates), 1)))


def find_inconsistent(network, scores):
    candidates = np.arange(len(scores))
    formulas = tabulate_formulas(network.nodes)[0]
    gains = compute_mass_gains(network, formulas, candidates, np.array(scores), SolverDeadline(60))
    return (gains[network.get_column(candidates, FORWARDS)] != 0).tolist()


def test_mass_gains_flag_reaction_that_contradicts_inferred_formula():
    network = build_network(DRAFT, ["peptide_c + h2o_c -> 2 gly_c", "peptide_c + 2 h2o_c -> 3 gly_c"], FORMULAS)
    assert find_inconsistent(network, [0.1, 0.9]) == [False, True]


@pytest.mark.parametrize(("scores", "expected"), [([0.9, 0.1], [False, True]), ([0.1, 0.9], [True, False])])
def test_mass_gains_attribute_conflict_to_less_probable_reaction(scores, expected):
    network = build_network(DRAFT, ["2 gly_c -> x_c + h2o_c", "x_c + 2 h2o_c -> 3 gly_c"], FORMULAS)
    assert find_inconsistent(network, scores) == expected


def test_mass_gains_flag_inconsistent_stoichiometry_without_formulae():
    network = build_network(["a_c -> b_c", "b_c -> 2 d_c"], ["2 d_c -> a_c", "d_c -> a_c"], {})
    assert find_inconsistent(network, [0.5, 0.5]) == [False, True]


@pytest.mark.parametrize(("product_count", "leaks"), [(2, False), (3, True)])
def test_leak_detector_finds_mass_leak_that_needs_energy(product_count, leaks):
    network = build_network(DRAFT, [f"peptide_c + h2o_c -> {product_count} gly_c"], FORMULAS)
    leak = LeakDetector(network, SolverDeadline(60)).find_leak(network.build_mask([network.draft_column_count]))
    assert (leak is not None and leak.kind == "mass") == leaks
