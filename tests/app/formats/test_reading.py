import copy
import gzip
import io
import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.formats import ReadLimits
from models.core.errors import InvalidInputError, LimitError
from tests.app.formats.support import (
    export_bytes,
    get_import_error,
    get_node_sets,
    import_content,
    make_sbml,
    make_workbook,
)

XML = make_sbml(["M_a_c", "M_b_c"], [("R_1", "M_a_c", "M_b_c", 0, 10)], objective="R_1").encode()
WORKBOOK = make_workbook(data=[["hyperedge", "node"], ["e", "a"], ["e", "b"]])
SAMPLES = [
    XML,
    WORKBOOK,
    b'{"hyperedges": [["a", 1], {"tail": {"a": 2}, "head": ["b"], "time": 3}],'
    b' "nodes": [{"id": "a", "features": [1]}]}',
    b'{"incidences": [{"edge": 1, "node": "a", "direction": "tail", "weight": 2}],'
    b' "nodes": [{"node": "a", "attrs": {"charge": 1}}]}',
    b"metabolites:\n- id: a\n  charge: 1\nreactions:\n- id: r\n  metabolites: {a: -1, b: 2}\n  lower_bound: -10\n",
    b'id,equation,lb,ub,gpr\nr1,"2,3-a + b -> c",0,10,g1 or (g2 and g3)\nr2,c <=>,-10,0,\n',
    b"hyperedge;node;side;coefficient;date\ne;a;tail;2;2021-03-01\ne;b;head;1;2021-03-01\n",
    b"R1: [c] : a + 2 b -> c\nc <=>\n",
]


@pytest.mark.parametrize("content", SAMPLES, ids=range(len(SAMPLES)))
def test_read_upload_decompresses_gzip(content):
    assert (
        get_node_sets(import_content(gzip.compress(content), "upload.gz"))
        == get_node_sets(import_content(content))
        != []
    )


@pytest.mark.parametrize(
    "content", [gzip.compress(XML), WORKBOOK, XML, SAMPLES[2], SAMPLES[5][:70] + b'\nr3,"a ->'], ids=range(5)
)
def test_read_upload_rejects_truncated_file(content):
    assert "truncated" in str(get_import_error(content[:-3]))


@pytest.mark.parametrize(
    ("content", "filename", "format"),
    [
        (XML, "m.csv", "sbml"),
        (b"a,b\nb,c", "m.xlsx", "lines"),
        (b"a,b\nb,c", "body.json", "lines"),
        (WORKBOOK, "M.XML.gz", "table"),
    ],
    ids=range(4),
)
def test_read_upload_requires_format_for_mismatched_extension(content, filename, format):
    error = copy.copy(get_import_error(content, filename))
    assert "extension" in str(error)
    assert format in error.choices["format"]
    assert get_node_sets(import_content(content, filename, format=format)) == get_node_sets(import_content(content))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_read_upload_detects_and_reports_excel_encodings(encoding):
    imported = import_content("é,Miller’s\r\nMiller’s,c".encode(encoding), "a.csv")
    assert (get_node_sets(imported), imported.report.encoding) == ([["é", "Miller’s"], ["Miller’s", "c"]], encoding)


@pytest.mark.parametrize(
    ("name", "encoding"), [("Иванов", "cp1251"), ("吾輩は猫である", "cp932"), ("Müller", "cp1252")]
)
def test_read_upload_detects_unambiguous_code_page(name, encoding):
    assert get_node_sets(import_content(f"{name};b\nb;{name}".encode(encoding)))[0] == [name, "b"]


@pytest.mark.parametrize(("name", "encoding"), [("Dvořák", "cp1250"), ("Muñoz", "cp1252"), ("Yılmaz", "cp1254")])
def test_read_upload_requires_encoding_if_candidates_differ(name, encoding):
    content = f"{name};b\nb;{name}".encode(encoding)
    labels = {reading.options["encoding"]: reading.label for reading in get_import_error(content).readings}
    assert name in labels[encoding]
    assert get_node_sets(import_content(content, encoding=encoding))[0] == [name, "b"]


def test_read_upload_accepts_utf_16_xml():
    assert get_node_sets(import_content(XML.decode().replace("UTF-8", "UTF-16").encode("utf-16"))) == get_node_sets(
        import_content(XML)
    )


@pytest.mark.parametrize("encoding", ["nonsense", "zlib", "a\0"])
def test_read_upload_rejects_unknown_encoding(encoding):
    assert "unknown" in str(get_import_error("a,b", encoding=encoding))


def _build_padded_workbook():
    file = io.BytesIO(WORKBOOK)
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(2_000_000))
    return file.getvalue()


def _set_last_cell(book):
    book["data"]["XFD1048576"] = "x"


@pytest.mark.parametrize(
    ("content", "limits", "setting"),
    [
        (b"a,b\n" * 100, {"upload_bytes": 100}, "UPLOAD_MB"),
        (gzip.compress(bytes(2_000_000)), {"upload_bytes": 100_000}, "UPLOAD_MB"),
        (_build_padded_workbook(), {"upload_bytes": 100_000}, "UPLOAD_MB"),
        (make_workbook(_set_last_cell, data=[["a", "b"]]), {}, "UPLOAD_MB"),
        ('[["a"], ["b"]]', {"hyperedges": 1}, "HYPEREDGES"),
        ("a b\n" * 1000, {"hyperedges": 10}, "HYPEREDGES"),
        ("edge,node" + "," * 1000 + "\ne,a" * 1000, {"upload_bytes": 10_000}, "UPLOAD_MB"),
        ("a -> b\nb -> c", {"hyperedges": 1}, "HYPEREDGES"),
        ("edge,node\n1,a\n2,a", {"hyperedges": 1}, "HYPEREDGES"),
        (XML, {"hyperedges": 0}, "HYPEREDGES"),
        ("a b c", {"hyperedge_size": 2}, "HYPEREDGE_SIZE"),
        (
            json.dumps({"hyperedges": [], "nodes": [{"id": "a", "features": [1, 2]}]}),
            {"feature_width": 1},
            "FEATURE_WIDTH",
        ),
        ("[" * 100_000, {}, "JSON_DEPTH"),
    ],
    ids=range(13),
)
def test_limit_error_names_setting(content, limits, setting):
    error = get_import_error(content, limits=ReadLimits(**limits))
    assert isinstance(error, LimitError)
    assert f"(HYPERFILL_MAX_{setting})" in str(error)


def test_json_depth_ignores_brackets_in_strings():
    members = ['[[["', "\\", "[{["]
    assert get_node_sets(import_content(json.dumps([members]), limits=ReadLimits(json_depth=2))) == [members]


_EDITS = st.tuples(
    st.floats(0, 1),
    st.integers(0, 6),
    st.sampled_from([b"", *b'" , ; \n 0 - [] {} null # 1e999 \xff < ->'.split(b" ")]),
)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.sampled_from(range(len(SAMPLES))), st.lists(_EDITS, min_size=1, max_size=3))
def test_corrupted_file_is_rejected_or_exportable(sample_index, edits):
    content = SAMPLES[sample_index]
    for relative_offset, length, replacement in edits:
        start = int(relative_offset * len(content))
        content = content[:start] + replacement + content[start + length :]
    try:
        imported = import_content(content)
    except InvalidInputError:
        return
    for format in "json", "hif", "csv":
        assert export_bytes(imported, format)
    edges = imported.hypergraph.edges
    if (edges.directed | (edges.sizes == 0)).all():  # SBML can't represent undirected hyperedges
        assert export_bytes(imported, "sbml")


def test_encoding_detection_rejects_utf_8_with_invalid_byte():
    assert "save it as UTF-8" in str(get_import_error("Café,Müller\n".encode() + b"\xe9t\xe9,b\n"))


def test_single_node_hyperedges_require_single_nodes_option():
    assert "only one node" in str(get_import_error("a\nb\nc\n"))
    assert import_content("a\nb\nc\n", single_nodes=True).report.hyperedge_count == 3


@pytest.mark.parametrize(("left", "arrow", "right"), [("CO₂", "⇌", "pyr"), ("e", "→", "d"), ("β-Ala", "⇌", "H₂O")])
def test_encoding_detection_accepts_symbol_dense_utf_8(left, arrow, right):
    imported = import_content(f"{left} {arrow} {right}\n" * 50)
    assert (get_node_sets(imported)[0], imported.report.encoding) == ([left, right], "utf-8")
