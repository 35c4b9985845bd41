"""A small metabolic hypergraph with every attribute that any feature group reads."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from models.core.hypergraph import Hypergraph
from models.core.nodes import Nodes
from tests.models.synthetic_data import GROUP_SIZE, NODE_COUNT, make_synthetic_edges


def make_metabolic_hypergraph(count=300, seed=0, dated=False):
    rng, edges = np.random.default_rng(seed), make_synthetic_edges(count, seed, directed=True)
    nodes = Nodes(
        ids=[str(node) for node in range(NODE_COUNT)],
        names=[f"compound {node}" for node in range(NODE_COUNT)],
        formulas=[f"C{1 + node % 3}H{2 + 2 * (node % 3)}" for node in range(NODE_COUNT)],
        charges=[0] * NODE_COUNT,
        compartments=["cm"[node // GROUP_SIZE % 2] for node in range(NODE_COUNT)],
        features=sp.csr_array(np.float32(np.random.default_rng(0).random((NODE_COUNT, 5)) < 0.4)),
    )
    edges = replace(edges, reversible=rng.random(count) < 0.2)
    return Hypergraph(nodes, edges, np.zeros(count, bool), times=np.arange(count, dtype=float) if dated else None)
