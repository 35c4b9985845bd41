import json

import pytest

from app.formats import ReadLimits, to_candidates
from models.core.errors import InvalidInputError, LimitError
from models.core.hyperedges import Reaction
from tests.app.formats.support import (
    get_equations,
    get_import_error,
    get_listings,
    get_node_attributes,
    get_node_sets,
    import_content,
)


def test_native_reader_accepts_every_hyperedge_format():
    hyperedges = [
        ["a", "b", 2],
        {"id": "p1", "nodes": ["a", "b"], "time": "2021-03-01"},
        {"id": "HEX1", "tail": ["atp", "glc"], "head": ["adp", "h", "h"], "reversible": True},
        {"tail": {"h2o2": 2}, "head": {"h2o": 2, "o2": 1}},
        "g6p <=> f6p",
        {"id": 7, "equation": "a -> b"},
    ]
    imported = import_content(json.dumps({"name": "all", "hyperedges": hyperedges}))
    assert get_equations(imported) == [
        "a, b, 2",
        "a, b",
        "atp + glc <=> adp + 2 h",
        "2 h2o2 -> 2 h2o + o2",
        "g6p <=> f6p",
        "a -> b",
    ]
    assert (imported.name, imported.hypergraph.edge_ids) == ("all", [None, "p1", "HEX1", None, None, "7"])
    assert imported.hypergraph.times[1] == 1614556800


@pytest.mark.parametrize(
    "text", ['{"hyperedges": [[1,2], [2,1], ["1","2"]]}', '[[1,2], [2.0,1], ["1","2"]]', '[1,2]\n[2,1]\n["1","2"]\n']
)
def test_native_reader_ignores_member_order_and_id_type(text):
    imported = import_content(text)
    assert get_node_sets(imported) == [["1", "2"], ["2", "1"], ["1", "2"]]
    assert (imported.report.hyperedge_count, imported.report.example_count) == (3, 1)


def test_native_reader_reads_node_attributes_and_features():
    nodes = [
        {"id": "h2o", "name": "water", "formula": "H2O", "charge": 0, "compartment": "C_c", "colour": "blue"},
        {"id": "alone", "features": {"kernel": 1, "bayes": 0.5}},
    ]
    imported = import_content(json.dumps({"hyperedges": [["h2o", "x"]], "nodes": nodes, "author": "me"}))
    assert get_node_attributes(imported, "h2o") == ("h2o", "water", "H2O", 0, "c")
    assert imported.hypergraph.nodes.features.toarray().tolist() == [[0, 0], [1, 0.5], [0, 0]]
    assert imported.hypergraph.nodes.feature_names == ["kernel", "bayes"]
    assert get_listings(imported)["unused"] == ["author", "nodes[].colour"]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('{"hyperedges": [["a", "b"]', "truncated"),
        ('{"hyperedges": [["a",]]}', "line 1 column"),
        ('{"edges": []}', "'edges'"),
        ('{"hyperedges": [["a"], ["b", null]]}', "hyperedges[1][1]"),
        ('{"hyperedges": [["a", true]]}', "hyperedges[0][1]"),
        ('{"hyperedges": [["a", ""]]}', "hyperedges[0][1]"),
        ('{"hyperedges": [["a", "\\ud800"]]}', "malformed"),
        ('{"hyperedges": [{"tail": {"a": -1}, "head": ["b"]}]}', "hyperedges[0].tail['a']"),
        ('{"hyperedges": [{"tail": {"a": NaN}, "head": ["b"]}]}', "hyperedges[0].tail['a']"),
        ('{"hyperedges": [{"tail": ["a"]}]}', "hyperedges[0].head"),
        ('{"hyperedges": [{"members": ["a"]}]}', "'members'"),
        ('{"hyperedges": [{"nodes": ["a"], "time": "01/02/2024"}]}', "hyperedges[0].time"),
        ('{"hyperedges": [], "nodes": [{"id": "a", "features": [1, NaN]}]}', "NaN"),
        ('{"hyperedges": [], "nodes": [{"id": "a", "features": [1e39]}]}', "too large"),
        ('{"hyperedges": [], "nodes": [{"id": "a", "features": ["1"]}]}', "nodes[0].features[0]"),
        ('{"hyperedges": [], "nodes": [{"id": "a", "features": [1]}, {"id": "b", "features": [1, 2]}]}', "a list of 2"),
    ],
)
def test_native_reader_error_includes_json_path(text, expected_message):
    assert expected_message in str(get_import_error(text))


def test_to_candidates_converts_request_items():
    items = [["a", 2], "2 a <=> b", {"left": ["a"], "right": {"b": 3}}]
    expected = [["a", "2"], Reaction({"a": 2}, {"b": 1}, True), Reaction({"a": 1}, {"b": 3})]
    assert to_candidates(items, "candidates", ReadLimits()) == expected


@pytest.mark.parametrize("empty", [[], {"nodes": []}, {"tail": [], "head": {}}, "->"])
def test_to_candidates_rejects_empty_candidate(empty):
    with pytest.raises(InvalidInputError, match=r"candidates\[1\] is empty"):
        to_candidates([["a"], empty], "candidates", ReadLimits())


def test_to_candidates_rejects_candidate_over_size_limit():
    with pytest.raises(LimitError, match=r"candidates\[0\] has 3 nodes"):
        to_candidates([["a", "b", "c"]], "candidates", ReadLimits(hyperedge_size=2))


@pytest.mark.parametrize(
    ("hyperedges", "expected_message"),
    [
        ([["a", "b\n"]], "node id 'b\\n' contains a control character"),
        ([{"id": "p\0", "nodes": ["a", "b"]}], "hyperedge id 'p\\x00' contains a control character"),
        ([], "nothing to store"),
        ([{"equation": "a -> b", "bounds": [0, "many"]}], "hyperedges[0].bounds"),
        ([{"nodes": ["a", "b"], "member_times": {"c": 1}}], "member_times refers to 'c'"),
    ],
)
def test_native_reader_rejects_invalid_ids_bounds_and_times(hyperedges, expected_message):
    assert expected_message in str(get_import_error(json.dumps({"hyperedges": hyperedges})))


@pytest.mark.parametrize(
    "text",
    [
        '[[1, 2], ["2", "3"]]',
        '[{"nodes": [1, 2]}, {"tail": ["2"], "head": [3]}]',
        '{"incidences": [{"edge": "e", "node": 2}, {"edge": "f", "node": "2"}, {"edge": "f", "node": 3}]}',
    ],
)
def test_mixed_numeric_and_string_ids_are_merged_and_reported(text):
    assert get_listings(import_content(text))["mixed_ids"] == ["2"]


@pytest.mark.parametrize(
    "item", ["R1: n a -> b", {"equation": "R1: n a -> b"}, {"id": "R1", "equation": "R2: n a -> b"}], ids=range(3)
)
def test_native_reader_keeps_equation_label_and_reports_assumed_coefficient(item):
    imported = import_content(json.dumps({"hyperedges": [item]}))
    assert imported.hypergraph.edge_ids == ["R1"]
    assert get_listings(imported)["assumed_coefficients"] == ["R1"]
