import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models.core.errors import InvalidInputError
from tests.app.formats.support import export_bytes, get_equations, get_node_sets, import_content, make_sbml

REACTIONS = [
    {"id": "R-1", "name": "é <&>", "tail": {"2,3-bpg[c]": 0.1, "H+[c]": 1}, "head": {"H+[c]": 2}, "reversible": True},
    {"id": "growth rate", "tail": {"amino acid[c]": 1}, "head": {"x_DASH_[c]": 1}, "pseudo": True, "score": 0.25},
    {"id": "biomass_kinase", "tail": {"H+[c]": 1}, "head": {"amino acid[c]": 1}, "pseudo": False},
    {"id": "out", "tail": {"H+[c]": 1}, "head": {}},
]


@pytest.mark.parametrize("format", ["json", "hif", "csv", "sbml"])
def test_export_round_trips_reactions(format):
    reimported = import_content(export_bytes(import_content(json.dumps(REACTIONS)), format))
    hyperedges = json.loads(export_bytes(reimported, "json"))["hyperedges"]
    if format == "sbml":  # SBML requires bounds, and marks pseudo-reactions with an SBO term
        assert [edge.pop("bounds") for edge in hyperedges] == [[-1000, 1000], [0, 1000], [0, 1000], [0, 1000]]
        assert hyperedges[2].pop("annotations") == {"sbo": ["SBO:0000176"]}
        assert hyperedges[1].pop("annotations") == {"sbo": ["SBO:0000631"]}
        hyperedges[2]["pseudo"] = bool(reimported.hypergraph.pseudo[2])
    assert hyperedges == REACTIONS


@pytest.mark.parametrize("format", ["json", "hif"])
def test_export_round_trips_nodes_with_aliases(format):
    species = ['M_a_DASH_L_e|name="A" charge="-1"', 'M_a_b|boundaryCondition="true"']
    imported = import_content(make_sbml(species, [("R_in", "M_a_b", "M_a_DASH_L_e", 0, 10)], "level2"))
    reimported = import_content(export_bytes(imported, format))
    assert reimported.hypergraph.nodes == imported.hypergraph.nodes
    assert reimported.hypergraph.boundary.tolist() == [False, True]


@pytest.mark.parametrize("format", ["json", "hif", "csv"])
def test_export_round_trips_times(format):
    hyperedges = [{"id": "p", "time": "2021-03-01", "nodes": ["a", "b"]}, {"id": "q", "nodes": ["b"]}]
    assert (
        json.loads(export_bytes(import_content(export_bytes(import_content(json.dumps(hyperedges)), format)), "json"))[
            "hyperedges"
        ]
        == hyperedges
    )


def test_csv_export_uses_membership_rows_for_ids_invalid_in_equations():
    imported = import_content(json.dumps([{"tail": {"a + b": 2}, "head": {"2 x": 1}, "reversible": True}, ["a", "b"]]))
    reimported = import_content(export_bytes(imported, "csv"))
    assert (get_node_sets(reimported), get_equations(reimported)) == (get_node_sets(imported), get_equations(imported))


def test_csv_export_escapes_spreadsheet_formulas():
    members = ["=1+1", "@x", "-2", "+3", "'=quoted", "#tag"]
    content = export_bytes(import_content(json.dumps([{"id": "=HYPERLINK()", "nodes": members}])), "csv")
    assert not any(cell[0] in "=+-@" for row in csv.reader(io.StringIO(content.decode())) for cell in row)
    assert get_node_sets(import_content(content)) == [members]


def test_sbml_export_rejects_undirected_hyperedges():
    with pytest.raises(InvalidInputError, match="'#1' has no tail and head"):
        export_bytes(import_content('["a -> b", ["a", "b"]]'), "sbml")


_ID_FRAGMENTS = [*"ab7,;|\"'#=-+> é", "node", " -> ", "NA", "007", "A.", "[c]"]
_ID = st.lists(st.sampled_from(_ID_FRAGMENTS), min_size=1, max_size=4).map("".join).map(str.strip).filter(bool)
_SET = st.lists(_ID, min_size=1, max_size=3, unique=True)
_REACTION = st.fixed_dictionaries({"tail": _SET, "head": _SET, "reversible": st.booleans()})


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.lists(_SET, max_size=3).map(lambda sets: [*sets, ["a", "b"]]) | st.lists(_REACTION, min_size=1, max_size=4),
    st.sampled_from(["csv", "hif"]),
)
def test_export_round_trips_arbitrary_ids(hyperedges, format):
    imported = import_content(json.dumps(hyperedges))
    reimported = import_content(export_bytes(imported, format))
    assert (get_node_sets(reimported), get_equations(reimported)) == (get_node_sets(imported), get_equations(imported))


@pytest.mark.parametrize("format", ["json", "hif", "csv"])
def test_export_round_trips_member_times_and_node_types(format):
    times = {"a": "2021-03-02", "b": "2021-03-01"}
    hyperedge = {"id": "p", "nodes": ["a", "b", "c"], "member_times": times}
    nodes = [{"id": "a", "type": "reader"}, {"id": "b", "type": "book"}, {"id": "c"}]
    imported = import_content(json.dumps({"hyperedges": [hyperedge], "nodes": nodes}))
    reimported = json.loads(export_bytes(import_content(export_bytes(imported, format)), "json"))
    assert (reimported["hyperedges"], reimported["nodes"]) == ([hyperedge | {"time": "2021-03-01"}], nodes)
