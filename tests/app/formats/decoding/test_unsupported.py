import bz2
import io
import tarfile
import zipfile

import pytest

from tests.app.formats.support import get_import_error, get_node_sets, import_content, make_workbook


def build_zip(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "format_name"),
    [
        (b"%PDF-1.7\n%\xe2\xe3\xcf\xd3", "PDF"),
        (b"\x89PNG\r\n\x1a\n\0\0", "image"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF", "image"),
        ('<?xml version="1.0"?>\n<svg xmlns="x"/>', "image"),
        ("\n<!-- saved -->\n<!DOCTYPE html><html>", "web page"),
        ("<html><body>".encode("utf-16"), "web page"),
        (">a\nACGT\n>b\nGGCC\n", "FASTA"),
        ("LOCUS       X1    100 bp    DNA\n", "GenBank"),
        ("%0 Journal Article\n%A Surname, A\n", "EndNote"),
        ("4 7\n1 2\n1 7 5 6\n5 6 4\n2 3 4\n", "hMETIS"),
        ("1 0 1 0\n0 1 1 0\n1 1 0 1\n", "matrix"),
        ("person,e1,e2,e3\nAnn,x,,x\nBo,,x,x\nCy,x,x,\n", "matrix"),
        ("gene,s1,s2,s3\ng1,1.5,2.25,3.1\ng2,1.4,5.5,0.3\ng3,9.1,2.2,4.4\n", "matrix"),
        (b"MATLAB 7.3 MAT-file" + bytes(200), "MATLAB 7.3"),
        (tarfile.TarInfo("a.csv").tobuf(), "tar archive"),
        (bz2.compress(b"a,b"), "bzip2"),
        (build_zip({"a.csv": "a,b", "b.csv": "b,c"}), "2 files ('a.csv', 'b.csv')"),
        (build_zip({"[Content_Types].xml": "", "word/document.xml": ""}), "Word"),
        (bytes(range(256)) * 4, "binary data"),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_read_upload_names_unsupported_format(content, format_name):
    message = str(get_import_error(content, "upload.csv" if format_name != "hMETIS" else None))
    assert format_name in message
    assert "encoding" not in message


@pytest.mark.parametrize("content", [b"hyperedge,node\ne,a\ne,b\n", make_workbook(s=[["a", "b"]])], ids=["csv", "xlsx"])
def test_read_upload_extracts_single_file_zip(content):
    files = {"data/": "", "data/file": content, "__MACOSX/data/._file": "x"}
    assert get_node_sets(import_content(build_zip(files), "data.zip")) == [["a", "b"]]
