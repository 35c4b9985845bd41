"""Hypergraphs in storage format 1 had no flux model. Their source contained an SBML document, or else `fluxes`."""

import gzip

import numpy as np

from app.formats import export_hypergraph, upgrade_hypergraph
from models.core.arrays import add_key_prefix, pack_arrays
from models.core.hypergraph import Hypergraph
from tests.app.formats.oracle import accept_suggestions
from tests.app.formats.support import export_bytes, import_content, make_sbml


def serialise_in_format_1(hypergraph, document=None, fluxes=()):
    columns = "ids", "names", "formulas", "charges", "compartments", "feature_names", "aliases"
    nodes = {name: getattr(hypergraph.nodes, name) for name in columns}
    content = pack_arrays(
        add_key_prefix("edges", hypergraph.edges.to_arrays()) | {"pseudo": hypergraph.pseudo},
        {"version": 1, "nodes": nodes, "edge_ids": hypergraph.edge_ids, "edge_names": hypergraph.edge_names},
    )
    gzipped = np.frombuffer(gzip.compress(document.encode()) if document else b"", np.uint8)
    metadata = {"kind": document and "sbml", "fluxes": dict(fluxes), "scores": {}, "dated": False}
    return content, pack_arrays({"gzipped": gzipped}, metadata)


def test_upgrade_restores_child_flux_model_from_sbml():
    reactions = [("R_in", "M_a_c", "", -10, 0), ("R_out", "M_b_c", "", 0, 5)]
    document = make_sbml(['M_a_c|sboTerm="SBO:0000247"', "M_b_c"], reactions, objective="R_out")
    child = accept_suggestions(import_content(document), ["NEW: a_c -> b_c + x_c"], [0.5]).hypergraph
    content, source = upgrade_hypergraph(*serialise_in_format_1(child, document))
    assert content == child.to_bytes()
    assert upgrade_hypergraph(content, source) == (content, source)


def test_upgrade_restores_table_flux_model_from_fluxes():
    table = import_content("id,equation,lb,ub,objective,gpr\nr1,a -> b,-9,0,2,g1&g2\nr2,b <=> c,-1,1,0,")
    content, source = upgrade_hypergraph(
        *serialise_in_format_1(table.hypergraph, fluxes={0: (-9, 0, 2, "g1&g2"), 1: (-1, 1, 0, "")})
    )
    assert export_hypergraph(Hypergraph.from_bytes(content), source, None, "cobra").content == export_bytes(
        table, "cobra"
    )
