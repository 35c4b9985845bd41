import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models.core.errors import InvalidInputError
from tests.app.formats.support import get_equations, get_import_error, get_listings, get_node_sets, import_content

LOANS = "PATRON_ID,ISBN\n007,0060\nNA,0060\n1e5,111X\n007,111X\n"
READERS_BY_BOOK = [["007", "NA"], ["1e5", "007"]]
COLUMN_OPTIONS = {"node_column": "PATRON_ID", "hyperedge_column": "ISBN"}


def test_column_options_select_columns_and_preserve_text_ids():
    imported = import_content(LOANS, **COLUMN_OPTIONS)
    assert (get_node_sets(imported), imported.hypergraph.edge_ids) == (READERS_BY_BOOK, ["0060", "111X"])
    assert imported.report.columns == {"node": "PATRON_ID", "hyperedge": "ISBN"}
    assert get_node_sets(import_content(LOANS, hyperedge_column="patron_id")) == [["0060", "111X"], ["0060"], ["111X"]]
    assert get_node_sets(import_content(LOANS, node_column="PATRON_ID")) == READERS_BY_BOOK


@pytest.mark.parametrize("header", ["PATRON_ID,ISBN", "paper,author", "Leser,Buch"])
def test_ambiguous_table_error_lists_columns(header):
    error = get_import_error(LOANS.replace("PATRON_ID,ISBN", header))
    assert error.choices["node_column"] == header.split(",")
    assert all(name in str(error) for name in [*header.split(","), "node_column", "hyperedge_column"])


def test_unknown_column_error_lists_columns():
    assert "'PATRON_ID', 'ISBN'" in str(get_import_error(LOANS, node_column="reader", hyperedge_column="ISBN"))


def test_set_table_without_header_accepts_column_numbers():
    body = LOANS.partition("\n")[2]
    assert get_node_sets(import_content(body, header=False, node_column="1", hyperedge_column="2")) == READERS_BY_BOOK
    assert get_node_sets(import_content(body, node_column="1", hyperedge_column="2")) == READERS_BY_BOOK


@pytest.mark.parametrize(
    "text",
    [
        "Loans by patron, 2024\n\n" + LOANS,
        "Loans,\n,\n" + LOANS,
        "# PATRON_ID, ISBN of each loan\n" + LOANS.replace("\nNA", "\n\n# checked, twice\n#9a\nNA"),
        "#" + LOANS,
        "\ufeff" + LOANS.replace("\n", "\r\n"),
        LOANS.replace("\n", "\r"),
        LOANS.replace("PATRON_ID,ISBN", " Patron ID , isbn "),
        LOANS.replace(",", "\t"),
        LOANS.replace(",", "  "),
        "sep=;\n" + LOANS.replace(",", ";"),
        LOANS.replace("\n", ",\n"),
        LOANS + "PATRON_ID,ISBN\nTotal: 4 loans\n",
        LOANS + "\nTotal,4\n",
        LOANS + "Total loans:,4 books\nGrand Total,4\n",
        'PATRON_ID,ISBN\n"1",007,0060\n"2",NA,0060\n"3",1e5,111X\n"4",007,111X\n',
    ],
)
def test_set_table_parses_common_csv_variants(text):
    assert get_node_sets(import_content(text, "loans.csv", **COLUMN_OPTIONS)) == READERS_BY_BOOK


def test_set_table_reports_unused_columns_and_incomplete_rows():
    imported = import_content("hyperedge,node,rating,year\ne,a,5,2020\ne,b,3,2020\nf,,1,2021\n")
    assert get_listings(imported) == {"skipped_rows": ["Line 4: f | 1 | 2021"], "unused": ["column rating"]}
    assert imported.hypergraph.times.tolist() == [2020]


def test_set_table_rejects_unquoted_delimiter():
    assert "Line 3 has 3 cells" in str(get_import_error("hyperedge,node\ne,Lee\ne,Ray, B.\nf,Lee\n"))


@pytest.mark.parametrize(
    "text",
    [
        'Title,Authors\nOne,"Surname, A.B.; Other, C."\nTwo,"Other, C."\n',
        "Title\tWho\nOne\tSurname, A.B.; Other, C.\nTwo\tOther, C.\n",
        'Title;Authors\nOne;"Surname, A.B., & Other, C."\nTwo;Other, C.\n',
        'id,author\nOne,"Surname, A.B.|Other, C."\nTwo,"Other, C."\n',
        'Title,Authors\nOne,"Surname, A.B. and Other, C."\nTwo,"Other, C."\n',
        'Alle Werke\n\nWerk,Von\nEins,"Surname, A.B.; Other, C."\nZwei,"Other, C."\n',
        "Authors\nSurname, A.B.; Other, C.\nOther, C.\n",
        "Surname, A.B.; Other, C.\nOther, C.\n",
    ],
)
def test_set_table_splits_author_lists(text):
    assert get_node_sets(import_content(text)) == [["Surname, A.B.", "Other, C."], ["Other, C."]]


@pytest.mark.parametrize(
    "text",
    [
        "id,nodes\ne,\"['a', 'b', 'c']\"\nf,\"['b', 'd']\"\n",
        "id,members\ne,a,b,c\nf,b,d\n",
        "paper,Author 1,Author 2,Author 3\ne,a,b,c\nf,b,d,\n",
    ],
)
def test_set_table_parses_row_per_hyperedge_layouts(text):
    assert get_node_sets(import_content(text)) == [["a", "b", "c"], ["b", "d"]]


def test_set_table_with_two_list_columns_is_ambiguous():
    text = "Title,Authors,Keywords\nOne,A; B,x; y\nTwo,B; C,y; z\n"
    assert get_import_error(text).choices["node_column"] == ["Title", "Authors", "Keywords"]
    assert get_node_sets(import_content(text, node_column="keywords")) == [["x", "y"], ["y", "z"]]


def test_set_table_requires_separator_when_ambiguous():
    text = "id,nodes\ne,a b\nf,b c\n"
    assert "separator" in get_import_error(text).choices
    assert get_node_sets(import_content(text, separator="space")) == [["a", "b"], ["b", "c"]]


def test_set_table_does_not_split_title_at_semicolon():
    text = 'reader,book\n1,"Moby Dick; or, The Whale"\n1,Emma\n2,Emma\n'
    assert get_node_sets(import_content(text, hyperedge_column="reader")) == [
        ["Moby Dick; or, The Whale", "Emma"],
        ["Emma"],
    ]


def test_set_table_builds_reactions_from_signed_coefficients():
    text = "reaction,metabolite,coefficient\nr,a,-2\ns,b,-1\nr,b,1\n"
    assert get_equations(import_content(text, hyperedge_column="reaction", node_column="metabolite")) == [
        "2 a -> b",
        "b ->",
    ]


_CELLS = [
    "",
    " ",
    "a",
    "1",
    "#",
    '"',
    "a;b",
    "node",
    "edge",
    "authors",
    "equation",
    "a -> b",
    "tail",
    "head",
    "lb",
    "side",
    "date",
    "id",
]
_OPTIONS = [
    {},
    {"node_column": "node"},
    {"hyperedge_column": "1"},
    {"header": False},
    {"format": "table"},
    {"separator": ";"},
]
_OPTIONS += [
    {"format": "lines", "header": True},
    {"format": "equations"},
    {"equation_column": "2"},
    {"node_table": "id,x\na,1"},
]


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(
    st.lists(st.lists(st.sampled_from(_CELLS), max_size=4), max_size=5),
    st.sampled_from(",;\t "),
    st.sampled_from(_OPTIONS),
)
def test_fuzzed_table_yields_hyperedges_or_invalid_input_error(rows, delimiter, options):
    try:
        imported = import_content("\n".join(map(delimiter.join, rows)), **options)
    except InvalidInputError:
        return
    assert imported.report.hyperedge_count > 0
    assert all(imported.hypergraph.nodes.ids)


def test_set_table_forward_fills_hyperedge_column():
    imported = import_content("paper,author\np1,a\n,b\n,c\np2,a\n,d\n", hyperedge_column="paper")
    assert get_node_sets(imported) == [["a", "b", "c"], ["a", "d"]]
    assert get_listings(imported)["filled_down"] == ["paper"]


@pytest.mark.parametrize("book", ["#Tag", "#1 Crush", "Total Recall"])
def test_set_table_keeps_rows_that_resemble_comments_or_footers(book):
    text = f"hyperedge,node\nDune,1\n{book},1\nDune,2\n{book},3\n"
    assert get_node_sets(import_content(text)) == [["1", "2"], ["1", "3"]]


@pytest.mark.parametrize("header", ["reactants,products", "reactant_smiles,product_smiles"])
def test_set_table_splits_smiles_columns_into_molecules(header):
    imported = import_content(f"{header}\nOCC.CC(=O)O,CCOC(C)=O.O\nCBr.N,CN\n")
    assert get_node_sets(imported) == [["CCO", "CC(=O)O", "CCOC(C)=O", "O"], ["CBr", "N", "CN"]]
