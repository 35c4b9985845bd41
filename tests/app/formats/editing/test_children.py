import json
from dataclasses import replace

import numpy as np
import pytest

from app.formats import ReadLimits, ReadOptions, Upload, extend_hypergraph, read_upload
from models.core.errors import InvalidInputError, LimitError
from models.core.hypergraph import AcceptedSuggestions
from tests.app.formats.support import (
    export_bytes,
    get_equations,
    get_listings,
    get_node_sets,
    import_content,
    make_sbml,
)


def make_child(parent, added, nodes=(), **limits):
    return extend_hypergraph(parent.hypergraph, parent.source, None, added, nodes, ReadLimits(**limits))


def test_extend_resolves_aliases_without_modifying_parent():
    parent = import_content(
        make_sbml(["M_glc_DASH_D_e", "M_b_c"], [("R_1", "M_glc_DASH_D_e", "M_b_c", 0, 9)], objective="R_1")
    )
    parent_bytes = parent.hypergraph.to_bytes()
    child = make_child(parent, ["1: glc__D_e + glc-D[e] -> M_b_c + new_c"])
    assert get_equations(child) == ["glc-D_e -> b_c", "2 glc-D_e -> b_c + new_c"]
    assert (child.hypergraph.edge_ids, child.hypergraph.pseudo.tolist()) == (["1", "1_2"], [True, False])
    assert child.hypergraph.nodes.index["M_glc_DASH_D_e"] == 0
    assert parent.hypergraph.to_bytes() == parent_bytes


def test_extend_preserves_features_and_times():
    parent = import_content(
        json.dumps({"hyperedges": [{"nodes": ["a", "b"], "time": 1}], "nodes": [{"id": "a", "features": {"x": 0.1}}]})
    )
    child = make_child(parent, [{"nodes": ["b", "c"], "time": 2}], [{"id": "c", "features": {"y": 2}}]).hypergraph
    assert child.nodes.features.toarray().ravel().tolist() == pytest.approx([0.1, 0, 0, 0, 0, 2])
    assert child.times.tolist() == [1, 2]


def test_extend_validates_additions():
    parent = import_content("a,b\nb,c")
    with pytest.raises(InvalidInputError, match=r"hyperedges\[0\] is empty"):
        make_child(parent, [[]])
    with pytest.raises(LimitError):
        make_child(parent, [["a", "c"]], hyperedges=2)


def test_extend_preserves_times_types_and_features_of_added_file():
    parent = import_content(json.dumps([{"nodes": ["a", "b"], "member_times": {"a": 1, "b": 2}}]))
    nodes = [{"id": "c", "type": "book", "features": {"x": 2}}]
    added_file = import_content(json.dumps({"hyperedges": [{"nodes": ["c", "b"], "time": 5}], "nodes": nodes}))
    child = extend_hypergraph(parent.hypergraph, parent.source, None, [], [], ReadLimits(), added_file).hypergraph
    assert (child.membership_times.tolist(), child.times.tolist()) == ([1, 2, 5, 5], [1, 5])
    assert (child.nodes.types, child.nodes.features.toarray().ravel().tolist()) == ([None, None, "book"], [0, 0, 2])


def test_extend_orients_accepted_reaction_by_bounds_and_exports_original_direction():
    suggestion = replace(import_content("NEW: a -> b").hypergraph, bounds=np.array([[-9.0, 0.0]]))
    parent = import_content("a -> c")
    child = extend_hypergraph(parent.hypergraph, None, AcceptedSuggestions(suggestion, [0.5]), [], [], ReadLimits())
    assert (get_equations(child)[1], child.hypergraph.bounds[1].tolist()) == ("b -> a", [0, 9])
    exported_reaction = json.loads(export_bytes(child, "cobra"))["reactions"][1]
    assert (exported_reaction["metabolites"], exported_reaction["lower_bound"], exported_reaction["upper_bound"]) == (
        {"a": -1, "b": 1},
        -9,
        0,
    )


def append_file(parent, content, **options):
    content = content.encode() if isinstance(content, str) else content
    added_file = read_upload(Upload(content), ReadOptions(**options), ReadLimits(), None, parent.source)
    return extend_hypergraph(parent.hypergraph, parent.source, None, [], [], ReadLimits(), added_file)


def test_child_inherits_options_and_joins_hyperedges_by_id():
    loans = "reader,book,out\nAnn,Dune,13/01/2024\nBo,Emma,14/01/2024\n"
    parent = import_content(loans, node_column="reader", hyperedge_column="book", time_column="out")
    child = append_file(parent, "reader,book,out\nBo,It,01/02/2024\nCy,Dune,02/02/2024\nAnn,Dune,03/02/2024\nDi\n")
    assert get_listings(child)["skipped_rows"] == ["Line 5: Di"]
    grandchild = append_file(child, "reader,book,out\nCy,It,04/02/2024\n")
    assert {
        edge["id"]: edge["member_times"] for edge in json.loads(export_bytes(grandchild, "json"))["hyperedges"]
    } == {
        "Dune": {"Ann": "2024-01-13", "Cy": "2024-02-02"},
        "Emma": {"Bo": "2024-01-14"},
        "It": {"Bo": "2024-02-01", "Cy": "2024-02-04"},
    }


@pytest.mark.parametrize(
    "content",
    [
        "reader,book\nDvořák,Dune".encode("cp1250"),
        "reader,book\nDvořák,Dune",
        "hyperedge,node\nDune,Dvořák",
        '[{"id": "Dune", "nodes": ["Dvořák"]}, ["a", "b"]]',
    ],
)
def test_child_may_differ_from_parent_in_encoding_or_layout(content):
    parent = import_content("reader,book\nAnn,Dune", node_column="reader", hyperedge_column="book", encoding="cp1250")
    assert get_node_sets(append_file(parent, content))[0] == ["Ann", "Dvořák"]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("1,1", "1,2", ["reader:1", "2"]), ("1,2", "2,2", ["reader:2", "2"]), ("1,2", "2,1", ["reader:2", "book:1"])],
)
def test_child_uses_parent_spelling_of_typed_ids(first, second, expected):
    parent = import_content(f"reader,book\n{first}", node_column="reader,book", typed=True)
    assert get_node_sets(append_file(parent, f"reader,book\n{second}"))[1] == expected


@pytest.mark.parametrize("time", ["2021-03-01", "1600000000", "17"])
def test_child_rejects_times_in_another_unit(time):
    parent = import_content("source,target,time\na,b,1600000000000")
    with pytest.raises(InvalidInputError, match="unix_milliseconds"):
        append_file(parent, f"source,target,time\nb,c,{time}")
