import numpy as np

from app.formats import ReadLimits, ReadOptions, Upload, read_upload
from models.core.hypergraph import Hypergraph
from models.gapfilling.checks import AdditionChecker
from models.gapfilling.leaks import LeakDetector
from models.gapfilling.network import FluxNetwork
from models.gapfilling.solver import SolverDeadline

# FREE reduces NAD with no substrate. Through TIED that also yields ATP, but only while NADPH is dissipated too.
REACTIONS = b"""
OTHER: a_c -> b_c
TIED: nadh_c + nadp_c + adp_c + pi_c -> nad_c + nadph_c + atp_c
FREE: nad_c -> nadh_c
"""


def test_checker_detects_leak_with_coupled_first_carrier():
    hypergraph = read_upload(Upload(REACTIONS), ReadOptions(), ReadLimits()).hypergraph
    draft = Hypergraph.from_edges(hypergraph.nodes, hypergraph.edges.select_rows(slice(0, 2)))
    network = FluxNetwork(draft, hypergraph.nodes, hypergraph.edges.select_rows(slice(2, 3)), np.array([[1000.0, 0]]))
    detector = LeakDetector(network, SolverDeadline(60))
    assert detector.draft_leaks == []
    added, [violation] = AdditionChecker(network, detector, None).add_columns(
        network.build_mask([]), np.array([network.draft_column_count])
    )
    assert not added.any()
    assert hypergraph.nodes.ids[violation.leak.products[0]] == "nadh_c"
    assert violation.leak.flux[network.draft_column_count] > 0
