import pytest

from tests.app.formats.support import get_import_error, get_listings, get_node_sets, import_content

EXPECTED = [["007", "NA", "1e5"], ["NA", "b"], ["b"], ["1e5", "b", "007"]]


@pytest.mark.parametrize("delimiter", [",", ", ", ";", "\t", " ", "  ", "\xa0"])
@pytest.mark.parametrize(
    "template", ["{}", "\ufeff# who met, and when\r\n{}\r\n\r\n", "Meetings of 2024, all rooms\n\n{}"]
)
def test_read_lines_parses_one_hyperedge_per_line(delimiter, template):
    assert get_node_sets(import_content(template.format("\n".join(map(delimiter.join, EXPECTED))))) == EXPECTED


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ann Lee, Bob Ray\nCy Doe\n", [["Ann Lee", "Bob Ray"], ["Cy Doe"]]),
        ("a,b,c\nd,e,f", [["a", "b", "c"], ["d", "e", "f"]]),
        ("1,2,,\n2,3,4,5", [["1", "2"], ["2", "3", "4", "5"]]),
        ("node1,node2\nnode2,node3", [["node1", "node2"], ["node2", "node3"]]),
        ("#python #numpy\n# a comment\n#rust #python", [["#python", "#numpy"], ["#rust", "#python"]]),
        ("source,target\na,b\nb,c", [["a", "b"], ["b", "c"]]),
        ("u v\n1 2\n2 3\n3 1", [["1", "2"], ["2", "3"], ["3", "1"]]),
        ("(0, 1, 2)\n(1, 3)\n(2,)", [["0", "1", "2"], ["1", "3"], ["2"]]),
        ("{'a', 'b c'}\r\n{'a', 'd'}\r\n", [["a", "b c"], ["a", "d"]]),
        ("a,#x\n#y,a\nb,a", [["a", "#x"], ["#y", "a"], ["b", "a"]]),
        ("e1: a b\ne2: b c", [["a", "b"], ["b", "c"]]),
    ],
)
def test_read_lines_parses_list_variants(text, expected):
    assert get_node_sets(import_content(text)) == expected


def test_read_lines_reports_skipped_lines():
    assert get_listings(import_content("My meetings\na,b\nb,c\n# end"))["skipped_rows"] == [
        "Line 1: My meetings",
        "Line 4: # end",
    ]


def test_read_upload_treats_membership_like_pairs_as_ambiguous():
    text = "1,a\n1,b\n2,b\n3,c\n"
    assert "`format` to lines" in str(get_import_error(text))
    assert get_node_sets(import_content(text, format="lines"))[0] == ["1", "a"]


@pytest.mark.parametrize("text", ["", "\n\n", "# nothing yet", "hyperedge,node\n", "id,equation\n"])
def test_read_upload_rejects_file_without_hyperedges(text):
    assert "no hyperedges" in str(get_import_error(text))


@pytest.mark.parametrize(
    "text", ["uid,iid\n1,2\n2,1\n2,3", "0,0\n1,0\n1,1\n2,1", "28820 1 2\n28840 2 3\n28860 3 4\n28900 1 2"]
)
def test_list_detection_excludes_table_with_unknown_columns(text):
    assert "node_column" in get_import_error(text).choices


def test_list_detection_excludes_table_with_empty_cells():
    text = "PT\tAU\tBA\tTI\nJ\tA; B\t\tOne\nJ\tB; C\t\tTwo\nB\tC\tD\tSix"
    assert get_node_sets(import_content(text)) == [["A", "B"], ["B", "C"], ["C"]]


@pytest.mark.parametrize(
    "text",
    [
        "# Notes\n\nThis is a tool. It reads files, and more.\n\n- install it\n- run it\n",
        "Whose woods these are I think I know\nHis house is in the village though\n",
        "Sehr geehrte Damen und Herren\nanbei die Liste\nViele Grüße\n",
        "Lee, A., & Ray, B. (2019). On sets. J Sets, 1(2).\nRay, B. (2020). On graphs. J Sets, 2.\n",
        "Ann Lee\nBo Ray\nCy Doe\n",
        "a,b\nb;c\nc\td\nd a",
        "import os\nimport sys\nprint(os.sep, sys.argv)\n",
        "set -e\ncd /tmp\nmake all\nmake install\n",
        "N:Lee;Ann\nTEL;CELL:1\nN:Ray;Ann;B\nTEL;CELL:2\n",
        "0 1 2 1 2 3\n1 1 2\n0 1 1 2 4\n",
        "red,green\nup,down,left\ncat,dog\n",
        "width = 3\nheight = 4\n",
    ],
)
def test_list_detection_requires_options_for_possible_prose(text):
    interpretation = get_import_error(text).readings[0]
    assert interpretation.preview[0].nodes in get_node_sets(import_content(text, **interpretation.options))


@pytest.mark.parametrize(
    "text", ["a b 0.5\nb c 0.5\nc a 1.5", "3 1 2\n20 2 3\n40 1 3", "2021-03-01,a,b\n2021-03-01,b,c"]
)
def test_list_detection_excludes_weight_and_time_columns(text):
    assert "node_column" in get_import_error(text).choices


def test_list_detection_treats_possible_id_column_as_ambiguous():
    text = "".join(f"set{index}\ta\tb" + "\tc" * (index % 2) + "\n" for index in range(6))
    imported = import_content(text, **get_import_error(text).readings[0].options)
    assert (imported.hypergraph.edge_ids[1], get_node_sets(imported)[1]) == ("set1", ["a", "b", "c"])


def test_prose_detection_ignores_book_titles():
    assert get_node_sets(import_content("The Name of the Rose;Emma\nEmma;Gone with the Wind;It\n"))[1] == [
        "Emma",
        "Gone with the Wind",
        "It",
    ]
