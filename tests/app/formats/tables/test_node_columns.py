"""Tests of table layout detection: which tables are read without options, and which are ambiguous."""

import random

import pytest

from app.formats import ReadLimits
from models.core.errors import LimitError
from tests.app.formats.support import get_import_error, get_listings, get_node_sets, import_content, make_workbook

_RANDOM = random.Random(0)
PAIRS = [(_RANDOM.randrange(30), _RANDOM.randrange(20)) for _ in range(200)]


def build_table(header, row):
    cells = ({"i": i, "p": p, "b": b, "few": i % 3, "of_book": b % 5} for i, (p, b) in enumerate(PAIRS))
    return "\n".join([header, *(row.format(**fields) for fields in cells)])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Keywords", "k{of_book}; x"),
        ("Authors", "A{of_book}; B{b}"),
        ("Author 1,Author 2", "A{of_book},A{few}"),
        ("Address 1,Address 2", "Street {p},Town"),
        ("From,To", "Branch {few},Branch {of_book}"),
        ("From,To", "2021-01-1{few},2021-02-1{few}"),
        ("Group", "Adult"),
    ],
)
def test_loan_table_stays_ambiguous_with_extra_columns(header, row):
    text = build_table(f"Name,Title,{header}", "P{p},Book {b}," + row)
    interpretation = get_import_error(text).readings[0]
    assert interpretation.options == {"node_column": "Name", "hyperedge_column": "Title"}
    imported = import_content(text, **interpretation.options)
    assert (imported.report.hyperedge_count, imported.report.node_count) == (20, 30)
    assert [hyperedge.nodes for hyperedge in interpretation.preview] == get_node_sets(imported)[:3]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Title,Authors,Year,Journal,Volume", "T{i},P{p}; Q{b},200{few},J{b},{p}"),
        ("paper,Author 1,Author 2,Author 3,Journal", "T{i},P{p},Q{b},,J{few}"),
        ("Source,Target,Type,Weight", "P{p},Q{b},Undirected,{few}"),
        ("dish,cuisine,ingredients", "T{i},c{few},P{p}|Q{b}"),
    ],
)
def test_unambiguous_table_needs_no_options(header, row):
    assert get_node_sets(import_content(build_table(header, row))) == [[f"P{p}", f"Q{b}"] for p, b in PAIRS]


def test_membership_cell_is_split_only_with_separator():
    text = "Journal,Authors\nJ,A; B\nJ,B; C\nK,A; B\nK,D\n"
    column_options = {"node_column": "Authors", "hyperedge_column": "Journal"}
    assert get_node_sets(import_content(text, **column_options)) == [["A; B", "B; C"], ["A; B", "D"]]
    assert get_listings(import_content(text, **column_options))["unsplit_lists"] == ["Authors"]
    assert get_node_sets(import_content(text, separator=";", **column_options)) == [["A", "B", "C"], ["A", "B", "D"]]


def test_author_list_drops_trailing_period():
    assert get_node_sets(import_content('id,authors\n1,"Lee A, Ray B."\n2,"Ray B, Lee A."\n')) == [
        ["Lee A", "Ray B"],
        ["Ray B", "Lee A"],
    ]


def test_header_detection_skips_two_cell_title():
    text = build_table("Ausleihen;Stand: 03.01.2025\nLeser;Buch", "P{p};Buch {b}")
    assert get_import_error(text).choices["node_column"] == ["Leser", "Buch"]


def test_header_row_option_selects_header():
    content = make_workbook(s=[["Group", "Member"], ["Wer", "Was"], ["a", "x"], ["b", "x"]])
    assert get_node_sets(import_content(content, header_row=2, node_column="1", hyperedge_column="2")) == [["a", "b"]]
    assert "`header_row` is 9" in str(get_import_error(content, header_row=9))
    assert "`header_row` is 9" in str(get_import_error("id,equation\nr1,a -> b\n", header_row=9))
    assert "`header_row`" in str(get_import_error("Title\nid,equation\nr1,a -> b\n", header_row=1))


def test_extra_cells_are_reported_or_rejected_if_used_column_is_split():
    text = "hyperedge,node,rating\ne,Lee,5\ne,Cy,4\ne,{}\n"
    assert get_listings(import_content(text.format("Ray,3,late")))["extra_cells"] == ["Line 4"]
    assert "Line 4 has 4 cells" in str(get_import_error(text.format("Ray, B.,3")))


def test_two_node_columns_produce_typed_nodes():
    nodes = import_content("reader,book\nAnn,Emma\nBo,Emma\n", node_column="reader,book").hypergraph.nodes
    assert dict(zip(nodes.ids, nodes.types, strict=True)) == {"Ann": "reader", "Bo": "reader", "Emma": "book"}


def test_id_in_two_node_columns_is_ambiguous():
    text = "reader,book\n1,2\n2,3\n"
    previews = {
        interpretation.options["typed"]: interpretation.preview[1].nodes
        for interpretation in get_import_error(text, node_column="reader,book").readings
    }
    assert previews == {"true": ["reader:2", "book:3"], "false": ["2", "3"]}


@pytest.mark.parametrize(("name", "options"), [("node_type", {}), ("kind", {"type_column": "kind"})])
def test_type_column_sets_node_types(name, options):
    text = f"hyperedge,node,{name}\ne,Ann,reader\ne,Emma,book\nf,Ann,\nf,x,\n"
    assert import_content(text, **options).hypergraph.nodes.types == ["reader", "book", None]


def test_spreadsheet_rounded_ids_are_reported():
    text = 'hyperedge,node\n9.78014E+12,1e5\n9.78014E+12,"9,78E+12"\n'
    assert get_listings(import_content(text))["rounded_ids"] == ["9,78E+12", "9.78014E+12"]


@pytest.mark.parametrize(
    ("header", "row"), [("", "{p} {b} 1"), ("# a list\n", "a{p} -> b{b}"), ("id,nodes", "{i},a;{b}")]
)
def test_line_limit_is_checked_before_parsing_rows(header, row, monkeypatch):
    text = build_table(header, row) + "\n\n"
    assert import_content(text, limits=ReadLimits(hyperedges=200)).report.hyperedge_count == 200
    monkeypatch.setattr("app.formats.layouts._read_text_rows", lambda *_: pytest.fail("The rows were read."))
    assert isinstance(get_import_error(text, limits=ReadLimits(hyperedges=199)), LimitError)


def test_membership_row_count_may_exceed_hyperedge_limit():
    assert (
        import_content(
            build_table("node,hyperedge", "{p},{b}"), limits=ReadLimits(hyperedges=20)
        ).report.hyperedge_count
        == 20
    )


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_membership_hyperedge_limit_is_checked_before_parsing_rows(newline, monkeypatch):
    rows = [f"e{index},{node}" for index in range(20) for node in "ab"]
    no_new_hyperedges = ["hyperedge,node", "# a,comment", "lacks_a_node,", 'this_too,""', ",c", "", '"e1",c']
    text = newline.join(["hyperedge,node", *rows, *no_new_hyperedges])
    assert import_content(text, limits=ReadLimits(hyperedges=20)).report.hyperedge_count == 20
    monkeypatch.setattr("app.formats.layouts._read_text_rows", lambda *_: pytest.fail("The rows were read."))
    assert isinstance(get_import_error(text, limits=ReadLimits(hyperedges=19)), LimitError)
