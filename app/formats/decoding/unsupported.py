"""Detect unsupported file formats, and reject each with its name and advice on converting it."""

import re
from collections.abc import Sequence
from typing import NoReturn

from models.core.errors import InvalidInputError

SUPPORTED_FORMATS_HINT = "Send a metabolic model, a table, a list or a bibliography."
MEMBERSHIP_TABLE_HINT = "Write a row for each membership, under the header `hyperedge,node`, and send that."
_CSV_HINT = "Save the table as CSV, and send that."
_RIS_HINT = "Export the references as RIS or BibTeX, and send that."
_UNPACK_HINT = "Unpack it, and send one file at a time, plain, gzipped or zipped."
_GENOME_HINT = "Build a draft model from it first, with CarveMe, gapseq or ModelSEED, and send that."
_DOCUMENT_HINT = "If it contains a table or a list, copy that into a spreadsheet or a text file, and send that."

_BINARY_SIGNATURES = [
    (rb"%PDF-", "a PDF document", _DOCUMENT_HINT),
    (rb"\{\\rtf", "an RTF document", _DOCUMENT_HINT),
    (rb"\xd0\xcf\x11\xe0.*?W\0o\0r\0d\0D\0o\0c\0u\0m\0e\0n\0t\0", "a Word document", _DOCUMENT_HINT),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF.{4}WEBP|BM.{4}\0{4}", "an image", SUPPORTED_FORMATS_HINT),
    (rb"\0.{3}ftyp(?:hei[cx]|mif1|avif)", "an image", SUPPORTED_FORMATS_HINT),
    (rb"PAR1\x15", "a Parquet table", _CSV_HINT),
    (rb"ARROW1\0", "an Arrow or Feather table", _CSV_HINT),
    (rb"SQLite format 3\0", "a SQLite database", _CSV_HINT),
    (rb"RD[AX][23]\n|X\n\0\0\0[\x02\x03]", "an R data file", "Write the table as CSV, or the model as SBML."),
    (rb"\x80[\x02-\x05]", "a Python pickle", "Write the table as CSV, or the model as SBML."),
    (rb"\x93NUMPY", "a NumPy matrix", MEMBERSHIP_TABLE_HINT),
    (rb"MATLAB 7\.3", "a MATLAB 7.3 file", "Save it again with `save(..., '-v7')`, or write the model as SBML."),
    (rb"\x89HDF", "an HDF5 file", _CSV_HINT),
    (rb".{257}ustar[\0 ]", "a tar archive", _UNPACK_HINT),
    (rb"7z\xbc\xaf", "a 7-Zip archive", _UNPACK_HINT),
    (rb"Rar!\x1a", "a RAR archive", _UNPACK_HINT),
    (rb"BZh[1-9]1AY", "a bzip2 archive", _UNPACK_HINT),
    (rb"\xfd7zXZ", "an xz archive", _UNPACK_HINT),
    (rb"\x28\xb5\x2f\xfd", "a Zstandard archive", _UNPACK_HINT),
    (rb"PK\x05\x06", "an empty zip archive", SUPPORTED_FORMATS_HINT),
]
_XML_PROLOGUE = r"\s*(?:<\?xml[^>]*>\s*)?(?:<!--(?:(?!-->).)*-->\s*)*"
_TEXT_SIGNATURES = [
    (
        _XML_PROLOGUE + r"(?i:<!doctype html|<(?:html|head|body|table|div|meta|script)[\s>])",
        "a web page (HTML)",
        "If it should be a download, fetch the raw file. If it shows a table, save that as CSV.",
    ),
    (_XML_PROLOGUE + r"(?:<!DOCTYPE svg|<svg[\s>])", "an image (SVG)", SUPPORTED_FORMATS_HINT),
    (r"\s*(?:;[^\n]*\n)*>[^\n]*\n\s*[A-Za-z*-]+\s*(?:\n|$)", "a FASTA file of sequences", _GENOME_HINT),
    (r"@[^\n]*\n[ACGTUN]{10,}\r?\n\+", "a FASTQ file of sequences", _GENOME_HINT),
    (r"LOCUS {2,}\S+ +[0-9]+ (?:bp|aa)|##gff-version", "a genome's annotation (GenBank or GFF)", _GENOME_HINT),
    (r"(?i:%%MatrixMarket)", "a Matrix Market matrix", MEMBERSHIP_TABLE_HINT),
    (r"(?:%[^\n]*\n)*(?i:\*(?:vertices|network) )", "a Pajek network", MEMBERSHIP_TABLE_HINT),
    (r"\s*%0 [A-Z][^\n]*\n%[A-Z0-9] ", "an EndNote export", _RIS_HINT),
    (r"\s*RT [A-Z][a-z]{3}[^\n]*\n[A-Z][A-Z0-9] ", "a RefWorks export", _RIS_HINT),
    (_XML_PROLOGUE + r"<(?:!DOCTYPE )?PubmedArticleSet", "PubMed's XML", "Export it in the format PubMed, or as CSV."),
    (r"(?:[^\n]*\n){3}[ 0-9]+V[23]000", "an MDL molfile or SD file", "Send reactions as RXN, RD or reaction SMILES."),
    (r"\s*BEGIN:V(?:CARD|CALENDAR)", "a vCard or iCalendar file", _CSV_HINT),
    (r"#! ?/", "a script", SUPPORTED_FORMATS_HINT),
    (r"version https://git-lfs", "a Git LFS pointer", "Fetch the file itself with `git lfs pull`, and send that."),
]
_HMETIS_HEADER = re.compile(r"(?:%[^\n]*\n)*\s*([0-9]{1,9}) +([0-9]{1,9})(?: +(0|1|10|11))? *\r?\n")


def reject_unsupported_binary(content: bytes) -> None:
    """Raise `InvalidInputError` if `content` has the signature of an unsupported binary format."""
    for pattern, format_name, hint in _BINARY_SIGNATURES:
        if re.match(pattern, content[:100_000], re.DOTALL):
            raise_unsupported_format(format_name, hint)


def reject_unsupported_text(prefix: str) -> None:
    """Raise `InvalidInputError` if `prefix`, the start of a file, has the signature of an unsupported text format."""
    for pattern, format_name, hint in _TEXT_SIGNATURES:
        if re.match(pattern, prefix, re.DOTALL):
            raise_unsupported_format(format_name, hint)


def reject_hmetis(text: str, filename: str) -> None:
    """Raise `InvalidInputError` for hMETIS, detected by the `.hgr` extension or a first line of hyperedge and node
    counts.
    """
    header = _HMETIS_HEADER.match(text)
    if header is None:
        return
    body = text[header.end() :].strip()
    hyperedge_count, node_count = int(header[1]), int(header[2])
    expected_line_count = hyperedge_count + (
        node_count if header[3] in ("10", "11") else 0
    )  # 10 and 11 add a weight for each node
    line_count_matches = body.count("\n") + 1 - body.count("\n%") == expected_line_count
    if filename.endswith(".hgr") or (line_count_matches and (header[3] or re.search(rf"\b{node_count}\b", body))):
        hint = "Remove its first line and any weights, and send the rest. If it is a plain list, set `format`"
        raise_unsupported_format("an hMETIS hypergraph", f"{hint} to lines.")


def reject_archive(names: Sequence[str]) -> NoReturn:
    """Reject a zip with member `names` that is neither an xlsx workbook nor extractable to a single file."""
    if any(name.startswith(("word/", "ppt/")) for name in names):
        raise_unsupported_format("a Word or PowerPoint document", _DOCUMENT_HINT)
    if "mimetype" in names or "xl/workbook.bin" in names:
        raise_unsupported_format("an OpenDocument or xlsb file", "Save the table as xlsx or CSV, and send that.")
    raise_unsupported_format("a zip archive with another archive in it", _UNPACK_HINT)


def raise_unsupported_format(format_name: str, hint: str = SUPPORTED_FORMATS_HINT) -> NoReturn:
    raise InvalidInputError(
        f"The file is {format_name}, which hyperfill does not read. {hint}", code="unsupported_format"
    )
