import pytest

from tests.app.formats.support import (
    get_import_error,
    get_listings,
    get_node_attributes,
    get_node_sets,
    import_content,
    make_workbook,
)


@pytest.mark.parametrize(
    "table",
    [
        "id,name,mass,count,kind\n2,Two,0.5,1200,x\n1,One,,3,y\n9,Nine,2,0,z\n",
        "People\n\nNAME;count;ID;mass;kind\nTwo;1.200;2;0,5;x\nOne;3;1;NA;y\nNine;0;9;2;z\n;1.203;Total;2,5;\n",
        make_workbook(
            s=[
                ["id", "name", "mass", "count", "kind"],
                [2, "Two", 0.5, 1200, "x"],
                [1, "One", None, 3],
                [9, "Nine", 2, 0],
            ]
        ),
    ],
    ids=["csv", "german", "xlsx"],
)
def test_node_table_sets_attributes_and_features(table):
    imported = import_content("1 2 3\n2 3", node_table=table)
    nodes = imported.hypergraph.nodes
    features = dict(zip(nodes.feature_names, nodes.features.toarray().T.tolist(), strict=True))
    assert (nodes.ids, nodes.names) == (["1", "2", "3", "9"], ["One", "Two", None, "Nine"])
    assert features == {"mass": [0, 0.5, 0, 2], "count": [3, 1200, 0, 0]}
    assert get_listings(imported)["unmatched_nodes"] == ["9"]
    assert get_listings(imported)["unused"][0].startswith("column kind")


def test_node_table_matches_normalised_metabolite_ids():
    imported = import_content("atp[c] -> adp[c]", node_table="metabolite,formula,charge\nM_atp_c,C10H12N5O13P3,-4\n")
    assert get_node_attributes(imported, "atp_c") == ("atp[c]", None, "C10H12N5O13P3", -4, "c")


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("id,x\nq,1\nr,2\n", "No column"),
        ("id,x\na,1\nb,2\nc,3?\n", "line 4: '3?'"),
        ("id,x\na,1\nb,inf\n", "infinite"),
        (b"%PDF-1.7", "The node table"),
    ],
)
def test_node_table_rejects_invalid_input(table, cause):
    assert cause in str(get_import_error("a b c", node_table=table))


@pytest.mark.parametrize(
    "table",
    [
        "id,alias,type\nSmith J,J Smith; Smith J.,person\n",
        "id,alias,type\nSmith J,Smith J.,person\nSmith J,J Smith,\n",
        "id,alias,type\nSmith J.,J Smith,\nSmith J,Smith J.,person\n",
    ],
)
def test_node_table_merges_aliased_nodes(table):
    imported = import_content('[["J Smith", "Lee"], ["Smith J.", "Kim", "J Smith"]]', node_table=table)
    nodes = imported.hypergraph.nodes
    assert (get_node_sets(imported), nodes.types) == ([["Smith J", "Lee"], ["Smith J", "Kim"]], ["person", None, None])
    assert nodes.index["J Smith"] == nodes.index["Smith J."] == 0
    assert sorted(get_listings(imported)["merged_aliases"]) == ["J Smith into Smith J", "Smith J. into Smith J"]


def test_node_table_rejects_alias_of_two_nodes():
    error = get_import_error('[["a", "b", "c"]]', node_table="id,alias\na,c\nb,c\n")
    assert "line 3: 'c' is an alias of both 'a' and 'b'" in str(error)
