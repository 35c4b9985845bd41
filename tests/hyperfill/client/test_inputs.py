"""Tests that each input type reaches the service unchanged."""

import cobra
import numpy as np
import pandas as pd
import pytest
import xgi

from hyperfill import AmbiguousFileError, HyperfillError


def read_node_lists(client, data, **options):
    return [edge["nodes"] if isinstance(edge, dict) else edge for edge in client.read(data, **options)]


def test_data_frame_preserves_values(client):
    loans = pd.DataFrame(
        {"reader": [254, 7, None, 254, -3], "title": ["=A, b", "=A, b", "#x", "#x", "#x"]},
        index=[9, 8, 7, 6, 5],
    )
    hyperedges = client.read(loans.set_index("title"), node_column="reader", hyperedge_column="title")
    assert [(edge["id"], edge["nodes"]) for edge in hyperedges] == [("=A, b", ["254", "7"]), ("#x", ["254", "-3"])]


def test_data_frame_list_column_is_not_split(client):
    papers = pd.DataFrame({"authors": [["Lee, A.", "Roy; B"], ("Roy; B", "Wu"), np.array(["Wu", "Xi"])]})
    assert read_node_lists(client, papers) == [["Lee, A.", "Roy; B"], ["Roy; B", "Wu"], ["Wu", "Xi"]]
    with pytest.raises(HyperfillError, match="node_column"):
        client.upload(papers.assign(keywords=papers.authors))


def test_ambiguous_data_frame_raises_with_readings(client, examples_directory):
    loans = pd.read_csv(examples_directory / "loans.csv")
    with pytest.raises(AmbiguousFileError, match="node_column='reader'") as error_info:
        client.upload(loans)
    counts = {client.preview(loans, **reading["options"])["node_count"] for reading in error_info.value.readings}
    assert {loans.reader.nunique(), loans.book.nunique()} <= counts


@pytest.mark.parametrize(
    "data", [[[1, 2], (2, 3)], [{2, 1}, {3, 2}], np.array([[1, 2], [2, 3]]), {"a": [1, 2], "b": [2, 3]}]
)
def test_preview_accepts_any_iterable_of_hyperedges(client, data):
    assert client.preview(data)["report"]["preview"][1]["nodes"] == ["2", "3"]


def test_xgi_hypergraph_round_trips(client):
    undirected = xgi.Hypergraph({"a": [1, 2, np.int64(3)], "b": [3, 4]})
    undirected.add_node(9, name="alone")
    round_tripped = client.upload(undirected).to_xgi()
    assert (round_tripped.edges.members(dtype=dict), round_tripped.nodes[9]) == (
        undirected.edges.members(dtype=dict),
        {"name": "alone"},
    )
    assert read_node_lists(client, xgi.to_bipartite_pandas_dataframe(undirected)) == [["1", "2", "3"], ["3", "4"]]
    directed = xgi.DiHypergraph([(["a", "b"], ["c"])])
    [edge] = client.read(directed)
    assert (edge["tail"], edge["head"]) == ({"a": 1, "b": 1}, {"c": 1})


def test_xgi_members_are_sorted(client):
    letters = list("abcdefghij")
    assert read_node_lists(client, xgi.Hypergraph({"z": letters, "y": ["b", "a"]})) == [letters, ["a", "b"]]


def test_cobra_model_preserves_objective(client, core_model):
    with core_model:
        core_model.objective = "EX_o2_e"
        core_model.objective_direction = "min"
        core_model.reactions.PFK.upper_bound = float("inf")
        round_tripped = client.upload(core_model).to_cobra()
        assert isinstance(round_tripped, cobra.Model)
        assert round_tripped.slim_optimize() == pytest.approx(core_model.slim_optimize())


def test_score_accepts_cobra_reactions(gapped_model, core_model):
    reactions = [core_model.reactions.PFK, core_model.reactions.CS]
    expected = gapped_model.score([reaction.reaction for reaction in reactions])
    assert gapped_model.score(reactions) == expected
    assert [result["known"] for result in expected] == [True, False]
