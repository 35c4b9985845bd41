import re

import pytest

from tests.app.formats.support import get_import_error, get_listings, get_node_sets, import_content, make_workbook

RIS = (
    "Provider: A library\nContent: text/plain\n\n1.\n"
    "TY  - JOUR\nT1  - On\n sets\nA1  - Surname, A.\nA1  - Other,\n  B.\nA2  - Editor, E.\nY1  - 2019/03//\nER  -\n\n"
    "TY  - BOOK\nTI  - Unsigned\nER  - \n"
    "TY  - JOUR\nAB  - x\nTYPE of thing\nAU  - Other, B.; Third, C.\nAU  - et al.\nPY  - 2020///\nER  - \n"
)
MEDLINE = (
    "\nPMID- 1\nOWN - NLM\nDP  - 2019 Mar 4\nTI  - On\n      sets\nAB  - x\n      ER - 5\nFAU - Surname, Ann\n"
    "AU  - Surname A\nAUID- ORCID: 0\nAD  - A place\n      far away\nFAU - Other, Bo\nAU  - Other B\n\n"
    "PMID- 2\nTI  - Unsigned\n\nPMID- 3\nDP  - 2020\nAU  - Other B\nAU  - Third C"
)
WOS = (
    "FN Web of Science\nVR 1.0\nPT J\nAU Surname, A\n   Other, B\nAF Surname, Ann\n   Other, Bo\nTI On\n   sets\n"
    "PY 2019\nER\n\nPT J\nAU [Anonymous]\nTI Unsigned\nER\n\nEF\n"
    "\ufeffFN Web of Science\nVR 1.0\nPT C\nAU Other, B\n   Third, C\nEA JAN 2020\nER\nEF"
)
BIBTEX = r"""% Encoding: UTF-8
@Comment{jabref-meta: x;}
@string{other = "Other, B."}
@Article{ k, Author = {Surname, A. AND {Other}, B. and others}, year = 2019, title = {On \emph{sets}}}
@misc{m, editor = {Editor, E.}, title = {Unsigned}}
@book{k, author = other # " and Third,~C.", date = {2020-01-02}}
"""
SCOPUS = (
    'Authors,Author(s) ID,Title,Year,Author Keywords\n"{}",1;2,On sets,2019,a; b\n'
    '[No author name available],,Unsigned,2019,a; c\n"{}",2;3,,2020,b; c\n'
)
PUBMED = (
    'PMID,Title,Authors,Journal/Book,Publication Year\n1,On sets,"Surname A, Other B, et al.",J,2019\n'
    '2,Unsigned,[No authors listed],J,2019\n3,,"Other B; Third C.",J,2020\n'
)
OPENALEX = (
    "id,display_name,publication_year,authorships.author.display_name,authorships.countries\n"
    "W1,On sets,2019,Surname A|Other B,US|GB\nW2,Unsigned,2019,,\nW3,,2020,Other B|Third C,GB|US\n"
)
WOS_TABLE = (
    "PT\tAU\tTI\tPY\nJ\tSurname, A; Other, B\tOn sets\t2019\t\nJ\t\tUnsigned\t2019\t\n"
    'J\tOther, B; Third, C\t"A\t2020\t\n'
)
TEXTS = [
    ("ris", RIS, "{}, {}."),
    ("medline", MEDLINE, "{} {}"),
    ("wos", WOS, "{}, {}"),
    ("wos", WOS_TABLE, "{}, {}"),
    ("wos", re.sub(r"([^\t\n]*;[^\t]*)", r'"\1"', WOS_TABLE.replace('"', "")).replace("\t", ","), "{}, {}"),
    ("bibtex", BIBTEX, "{}, {}."),
    ("scopus", SCOPUS.format("Surname A.; Other B.", "Other B.; Third C.; et al."), "{} {}."),
    ("scopus", SCOPUS.format("Surname, A., Other, B.", "Other, B., Third, C."), "{}, {}."),
    ("scopus", SCOPUS.format("A., Surname, A; B., Other, B", "B., Other, B; C., Third, C"), "{}, {}"),
    ("ris", RIS.replace("Surname", "S&#117;rname"), "{}, {}."),
    ("openalex", "Work ID,Title,Year,Author,Country\n" + OPENALEX.partition("\n")[2], "{} {}"),
    ("ris", RIS.replace("AU  - O", "AU\xa0\xa0– O"), "{}, {}."),
    ("pubmed", PUBMED, "{} {}"),
    ("openalex", OPENALEX, "{} {}"),
]


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-16"), ("\r", "utf-8-sig")])
@pytest.mark.parametrize(("format", "text", "name_template"), TEXTS, ids=[case[0] for case in TEXTS])
def test_bibliography_records_become_dated_author_hyperedges(format, text, name_template, newline, encoding):
    imported = import_content(text.replace("\n", newline).encode(encoding), "export.txt")
    a, b, c = map(name_template.format, ["Surname", "Other", "Third"], "ABC", strict=False)
    assert (imported.report.format, get_node_sets(imported)) == (format, [[a, b], [b, c]])
    assert imported.hypergraph.times.tolist() == [2019, 2020]
    assert imported.hypergraph.edge_names[0] == "On sets"
    assert get_listings(imported)["no_authors"] == ["Record 2: Unsigned"]


def test_web_of_science_workbook_is_detected():
    rows = [["Authors", "Book Group Authors", "Article Title", "Publication Year"], ["Lee, A; Ray, B", "", "T", 2020]]
    assert get_node_sets(import_content(make_workbook(savedrecs=rows))) == [["Lee, A", "Ray, B"]]


def test_bibtex_converts_latex_and_keeps_braced_names_whole():
    text = r"@article{k, author = {M{\"u}ller, B and Garc\'{\i}a, J. and {Food and Drug Office}}}"
    assert get_node_sets(import_content(text)) == [["Müller, B", "García, J.", "Food and Drug Office"]]


def test_node_column_option_overrides_export_authors():
    assert get_node_sets(import_content(SCOPUS.format("A", "B"), node_column="Author Keywords")) == [
        ["a", "b"],
        ["a", "c"],
        ["b", "c"],
    ]


@pytest.mark.parametrize(("text", "line"), [(RIS[:-8], 17), (WOS[:-7], 21), (BIBTEX[:-5], 6)])
def test_truncated_bibliography_error_names_line(text, line):
    assert f"line {line} " in str(get_import_error(text))
    assert "truncated" in str(get_import_error(text))


@pytest.mark.parametrize(("cell", "expected"), [("A.B., Lee, Ann B.", "Lee, Ann B."), ("Lee, Ann", "Lee, Ann")])
def test_scopus_sole_author_is_one_node(cell, expected):
    assert get_node_sets(import_content(SCOPUS.format(cell, "Lee, Ann; Ray, Bo")))[0] == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "@ARTICLE{van der Berg2010,\n author = {A and B},\n year = {2010}}",
        "@article{\n author = {A and B}}",
        "% @article{old, author={X and Y}}\n@article{k, author={A and B}}",
        "@comment{\n@article{old, author={X and Y}}\n}\n@article{k, author={A and B}}",
        "@article{k,\n % author={X and Y},\n title={5\n% more}, % a {note\n author={A and B}}",
        '@string{a = "A"}\n@string{both = a # " and B"}\n@article{k, author = both}',
    ],
)
def test_bibtex_reader_accepts_common_variants(text):
    imported = import_content(text)
    assert (get_node_sets(imported), get_listings(imported)) == ([["A", "B"]], {})


def test_bibtex_reader_skips_and_reports_malformed_entry():
    imported = import_content("@book{a, author={A and B}}\n@book{b, author={X and {Y}\n@book{c, author={B and C}}")
    assert get_node_sets(imported) == [["A", "B"], ["B", "C"]]
    assert get_listings(imported)["malformed_records"][0].startswith("Line 2: @book{b")
