import json

import pytest

from tests.app.formats.support import get_import_error, get_node_sets, import_content

INDEX = [[0, 1, 2, 1, 3], [0, 0, 0, 1, 1]]


@pytest.mark.parametrize("document", [INDEX, list(zip(*INDEX, strict=True))])
def test_bare_hyperedge_index_requires_format(document):
    text = json.dumps(document)
    assert get_import_error(text).choices == {"format": ["hyperedge_index", "json"]}
    assert get_node_sets(import_content(text, format="hyperedge_index")) == [["0", "1", "2"], ["1", "3"]]


def test_named_hyperedge_index_is_read():
    assert get_node_sets(import_content(json.dumps({"hyperedge_index": INDEX}))) == [["0", "1", "2"], ["1", "3"]]


def test_xgi_edge_dict_is_read_with_times():
    document = {
        "node-data": {"1": {"name": "Ann"}},
        "edge-data": {"e": {"timestamp": "1970-01-02"}},
        "edge-dict": {"e": ["1", "2"]},
    }
    hypergraph = import_content(json.dumps(document)).hypergraph
    assert (hypergraph.edge_ids, hypergraph.nodes.names, hypergraph.times.tolist()) == (["e"], ["Ann", None], [86_400])
