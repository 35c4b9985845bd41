import json

import pytest
import xgi

from app.formats import ReadLimits, extend_hypergraph
from tests.app.formats.support import (
    export_bytes,
    get_equations,
    get_import_error,
    get_listings,
    get_node_attributes,
    get_node_sets,
    import_content,
)

INCIDENCE = {"edge": 1, "node": 2}
FULL_DOCUMENT = {
    "network-type": "undirected",
    "metadata": {"name": "rich", "levels": {"one": [1]}},
    "nodes": [
        {"node": 2, "weight": 3, "attrs": {"name": "Two", "features": ["tall"], "colour": "blue"}},
        {"node": "alone"},
    ],
    "edges": [{"edge": 1, "attrs": {"date": "2024-01-16", "tags": ["x"]}}],
    "incidences": [INCIDENCE | {"attrs": {"role": "PI"}}, {"edge": 1, "node": "b", "weight": -2}],
}


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"incidences": []}, []),
        ({"incidences": [], "edges": [{"edge": 3}], "nodes": [{"node": 42}]}, [""]),
        ({"incidences": [INCIDENCE, INCIDENCE], "edges": [{"edge": 1}] * 2, "nodes": [{"node": 2}] * 2}, ["2"]),
        ({"network-type": "asc", "incidences": [INCIDENCE]}, ["2"]),
        ({"network-type": "directed", "incidences": [INCIDENCE]}, ["2"]),
        ({"network-type": "directed", "incidences": [INCIDENCE | {"direction": "head", "weight": 2}]}, ["-> 2 2"]),
        (FULL_DOCUMENT, ["2, b"]),
    ],
)
def test_hif_valid_document_round_trips_unchanged(document, expected):
    imported = import_content(json.dumps(document))
    assert get_equations(imported) == expected
    assert json.loads(export_bytes(imported, "hif")) == document


@pytest.mark.parametrize(
    ("document", "expected_message"),
    [
        ({}, "incidences"),
        ({"incidences": [], "test": 1}, "'test'"),
        ({"incidences": [], "network-type": "bad"}, "network-type"),
        ({"incidences": [], "metadata": [0]}, "metadata"),
        ({"incidences": [], "edges": [{}]}, "edges[0].edge"),
        ({"incidences": [], "edges": [{"edge": 2, "test": 1}]}, "'test'"),
        ({"incidences": [], "nodes": [{"node": 1.23}]}, "nodes[0].node"),
        ({"incidences": [{"edge": 1}]}, "incidences[0].node"),
        ({"incidences": [INCIDENCE | {"direction": "side"}]}, "incidences[0].direction"),
        ({"incidences": [INCIDENCE | {"weight": "hello"}]}, "incidences[0].weight"),
    ],
)
def test_hif_reader_rejects_invalid_document(document, expected_message):
    assert expected_message in str(get_import_error(json.dumps(document)))


def test_hif_reader_uses_or_reports_attributes():
    imported = import_content(json.dumps(FULL_DOCUMENT))
    assert (imported.name, get_node_attributes(imported, "2")[1], imported.hypergraph.times.tolist()) == (
        "rich",
        "Two",
        [1705363200],
    )
    assert {"nodes[].attrs.colour", "nodes[].attrs.features", "edges[].attrs.tags", "incidences[].weight"} < set(
        get_listings(imported)["unused"]
    )


def test_hif_writer_appends_child_using_original_ids():
    parent = import_content(json.dumps(FULL_DOCUMENT))
    child = extend_hypergraph(parent.hypergraph, parent.source, None, [["2", "new"]], [], ReadLimits())
    document = json.loads(export_bytes(child, "hif"))
    assert document["incidences"] == [
        *FULL_DOCUMENT["incidences"],
        {"edge": "#1", "node": 2},
        {"edge": "#1", "node": "new"},
    ]
    assert document["nodes"] == [*FULL_DOCUMENT["nodes"], {"node": "new"}]


def _summarise_import(imported):
    document = json.loads(export_bytes(imported, "json"))
    edges = {
        edge["id"]: edge | ({"nodes": set(edge["nodes"])} if "nodes" in edge else {}) for edge in document["hyperedges"]
    }
    return document["name"], edges, {record["id"]: record for record in document["nodes"]}


@pytest.mark.parametrize(
    "hyperedges",
    [
        [{"id": "p", "nodes": ["a", "b"], "time": "2021-03-01"}, {"id": "q", "nodes": ["b"], "name": "Q"}],
        [
            {"id": "r", "tail": {"a": 2, "b": 1}, "head": {"a": 1, "c": 0.5}, "reversible": True},
            {"id": "s", "equation": "c ->"},
        ],
    ],
)
def test_hif_round_trips_through_xgi(hyperedges, tmp_path):
    nodes = [{"id": "a", "name": "A", "charge": -1, "features": [0.1, 0]}, {"id": "alone"}]
    imported = import_content(json.dumps({"name": "n", "hyperedges": hyperedges, "nodes": nodes}))
    (tmp_path / "exported.json").write_bytes(export_bytes(imported, "hif"))
    xgi_hypergraph = xgi.read_hif(tmp_path / "exported.json")
    assert [xgi_hypergraph.edges.members(edge["id"]) for edge in hyperedges] == [
        set(members) for members in get_node_sets(imported)
    ]
    xgi.write_hif(xgi_hypergraph, tmp_path / "xgi.json")
    assert _summarise_import(import_content((tmp_path / "xgi.json").read_bytes())) == _summarise_import(imported)
