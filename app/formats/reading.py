"""Detect the format of an upload and dispatch it to that format's reader."""

import codecs
import json
import re
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from app.formats.ambiguity import AmbiguousInputError
from app.formats.bibliographies.detection import BIBLIOGRAPHY_FORMATS, detect_bibliography_format
from app.formats.building.builder import HypergraphBuilder, ImportResult
from app.formats.cobra.matlab import MATLAB_MAGIC, read_matlab
from app.formats.cobra.reader import read_cobra_json, read_cobra_yaml
from app.formats.decoding.archives import GZIP_MAGIC, decompress_upload
from app.formats.decoding.json_values import parse_json
from app.formats.decoding.text import decode_text, decode_with_encoding
from app.formats.decoding.unsupported import reject_hmetis, reject_unsupported_binary, reject_unsupported_text
from app.formats.hif import read_hif
from app.formats.incidences import check_not_hyperedge_index, convert_hyperedge_index, convert_xgi_document
from app.formats.layouts import read_sheets, read_text_layout
from app.formats.mdl import MDL_SIGNATURE, read_mdl_reactions
from app.formats.messages import prefix_errors
from app.formats.native.reader import read_native_json
from app.formats.notation.equations import has_arrow
from app.formats.options import ReadLimits, ReadOptions, Upload
from app.formats.sbml.reader import read_sbml
from app.formats.source import UploadSource
from app.formats.tables.delimited import split_text
from app.formats.tables.node_table import read_node_table
from app.formats.tables.sheet import Sheet
from app.formats.tables.workbook import is_workbook, read_workbook
from models.core.errors import InvalidInputError
from models.core.garbage_collection import pause_garbage_collection

_EXTENSIONS_BY_SYNTAX = {
    "XML": ".xml .sbml",
    "JSON": ".json .jsonl .hif",
    "YAML": ".yml .yaml",
    "a workbook": ".xlsx .xlsm .xls",
    "plain text": ".csv .tsv",
}
_FORMATS_BY_SYNTAX = {
    "XML": ["sbml"],
    "JSON": ["json", "hif", "cobra", "hyperedge_index"],
    "YAML": ["cobra"],
    "a workbook": ["table", "lines", "equations"],
}
_FORMATS_BY_SYNTAX["plain text"] = [*_FORMATS_BY_SYNTAX["a workbook"], *BIBLIOGRAPHY_FORMATS]
_FORMATS_BY_JSON_KEY = {
    "incidences": "hif",
    "network-type": "hif",
    "reactions": "cobra",
    "edge-dict": "xgi",
    "hyperedge_index": "hyperedge_index",
}
_DETECTION_LENGTH = 100_000  # leading characters used for format detection
_XML_START = re.compile(r"\s*<[?!A-Za-z]")
_JSON_START = re.compile(r'\s*(?:\{\s*(?:["}]|$)|\[\s*(?:[\[{"\]]|-?[0-9]+\s*[,\]]|$))')
_YAML_SIGNATURE = re.compile(r"^(?:(?:--- )?!!omap|(?:- )?(?:metabolites|reactions):[ \r]*\n\s*-)", re.MULTILINE)
_XML_DECLARATION = re.compile(r"^\s*<\?xml[^>]*\?>")


# A child's file that sets one of these options has its own layout, so it inherits none of them.
_LAYOUT_OPTIONS = {"format", "node_column", "hyperedge_column", "equation_column", "separator", "typed"}


def read_upload(
    file: Upload,
    options: ReadOptions,
    limits: ReadLimits,
    node_table: Upload | None = None,
    parent_source: bytes | None = None,
) -> ImportResult:
    """Read `file`, and optionally `node_table`, into a hypergraph and an import report.

    For a child, the options stored in `parent_source` are the defaults, unless the file cannot be read with them.
    """
    for defaults in _list_inherited_options(file, options, limits, parent_source):
        with suppress(InvalidInputError):
            return _read_files(
                file, ReadOptions(**defaults | options.model_dump(exclude_none=True)), limits, node_table
            )
    return _read_files(file, options, limits, node_table)


def _list_inherited_options(
    file: Upload, options: ReadOptions, limits: ReadLimits, parent_source: bytes | None
) -> list[dict[str, Any]]:
    """Return the sets of default options to try. The parent's encoding comes last, since it would garble UTF-8."""
    inherited = UploadSource.from_bytes(parent_source).options
    if not inherited or _detect_syntax(_decode_prefix(decompress_upload(file, limits).content), file) != "plain text":
        return []
    if any(getattr(options, name) not in (None, inherited.get(name)) for name in _LAYOUT_OPTIONS):
        inherited = {name: value for name, value in inherited.items() if name not in _LAYOUT_OPTIONS}
    return [inherited | {"encoding": None}, inherited] if "encoding" in inherited else [inherited]


def _decode_prefix(content: bytes) -> str:
    return content[:_DETECTION_LENGTH].decode(errors="replace").removeprefix("\ufeff")


def _read_files(file: Upload, options: ReadOptions, limits: ReadLimits, node_table: Upload | None) -> ImportResult:
    builder = HypergraphBuilder(limits)
    builder.source.options = options.model_dump(exclude_none=True, exclude={"pseudo", "not_pseudo"})
    with pause_garbage_collection():
        _read_file(file, options, builder)
        if node_table is not None:
            read_node_table(_read_node_sheets(node_table, options, limits), builder)
        return builder.build_result(options)


def _read_file(upload: Upload, options: ReadOptions, builder: HypergraphBuilder) -> None:
    file = decompress_upload(upload, builder.limits)
    if not file.content or file.content.isspace():
        raise InvalidInputError("The file is empty, so it contains no hyperedges.")
    reject_unsupported_binary(file.content)
    if file.content.startswith(MATLAB_MAGIC):
        builder.findings.format = "mat"
        read_matlab(file.content, builder)
        return
    if is_workbook(file.content):
        sheets = read_workbook(file.content, builder.limits)
        _resolve_syntax("a workbook", file, options)
        read_sheets(sheets, options, builder)
        return
    prefix = _decode_prefix(file.content)
    if _XML_START.match(prefix) and not options.encoding:  # XML declares its own encoding
        text, document = None, file.content.removeprefix(codecs.BOM_UTF8).lstrip()
    else:
        text, builder.findings.encoding = decode_with_encoding(file.content, options.encoding)
        prefix, document = text[:_DETECTION_LENGTH], None
    if options.format != "lines":
        reject_unsupported_text(prefix)
    syntax = _resolve_syntax(_detect_syntax(prefix, file), file, options)
    if syntax == "XML":
        builder.findings.format = "sbml"
        unchanged = upload.content.startswith(GZIP_MAGIC) and document == file.content
        document = (
            document or _XML_DECLARATION.sub('<?xml version="1.0" encoding="UTF-8"?>', text or "").lstrip().encode()
        )
        read_sbml(document, builder, upload.content if unchanged else None)
        return
    text = decode_text(file.content, None) if text is None else text
    if syntax == "YAML":
        builder.findings.format = "cobra"
        read_cobra_yaml(text, builder)
    elif syntax == "JSON":
        _read_json(text, options, builder)
    else:
        _read_plain_text(text, file.filename or "", options, builder)


def _read_plain_text(text: str, filename: str, options: ReadOptions, builder: HypergraphBuilder) -> None:
    format = options.format or detect_bibliography_format(text[:_DETECTION_LENGTH])
    if format in BIBLIOGRAPHY_FORMATS:
        from app.formats.bibliographies.reader import read_bibliography  # its libraries are slow to import

        read_bibliography(text, format, builder)
        return
    if MDL_SIGNATURE.match(text):
        builder.findings.format = "rxn"
        read_mdl_reactions(text, builder)
        return
    if format is None and not options.get_column_names():
        reject_hmetis(text, filename)
    read_text_layout(text, options, builder)


def _read_json(text: str, options: ReadOptions, builder: HypergraphBuilder) -> None:
    document = parse_json(text, builder.limits)
    keys = set(document) if type(document) is dict and "hyperedges" not in document else set()
    detected = next((format for key, format in _FORMATS_BY_JSON_KEY.items() if key in keys), None)
    format: str | None = options.format or detected
    if format is None:
        check_not_hyperedge_index(document)
    builder.findings.format = format or "json"
    if format in ("xgi", "hyperedge_index"):
        document = convert_xgi_document(document) if format == "xgi" else convert_hyperedge_index(document)
        read_hif(document, json.dumps(document), builder)
    elif format == "hif":
        read_hif(document, text, builder)
    elif format == "cobra":
        read_cobra_json(document, text, builder)
    else:
        read_native_json(document, builder)


def _detect_syntax(prefix: str, file: Upload) -> str:
    """Return the syntax of the text that starts with `prefix`: XML, JSON, YAML or plain text."""
    first_line, extension_syntax = prefix.lstrip().partition("\n")[0], _get_extension_syntax(file)
    if _XML_START.match(prefix):
        return "XML"
    if _JSON_START.match(prefix) and ('"' in first_line or not has_arrow(first_line)):
        return "JSON"
    if _YAML_SIGNATURE.search(prefix) or extension_syntax == "YAML":
        return "YAML"
    return "JSON" if extension_syntax == "JSON" and first_line.startswith(("{", "[")) else "plain text"


def _get_extension_syntax(file: Upload) -> str | None:
    extension = PurePath(file.filename or "").suffix
    return next(
        (syntax for syntax, extensions in _EXTENSIONS_BY_SYNTAX.items() if extension in extensions.split()), None
    )


def _resolve_syntax(detected: str, file: Upload, options: ReadOptions) -> str:
    """Return the syntax to parse. `options.format` overrides `detected`.

    Without `options.format`, an extension that contradicts the content suggests the wrong file, and raises
    `AmbiguousInputError`.
    """
    if options.format and options.format not in _FORMATS_BY_SYNTAX[detected]:
        if detected == "a workbook":
            raise InvalidInputError(f"The file is a workbook, which can't be read as {options.format}.")
        return next(syntax for syntax in ("JSON", "XML", "plain text") if options.format in _FORMATS_BY_SYNTAX[syntax])
    extension_syntax = _get_extension_syntax(file)
    if options.format or extension_syntax in (None, detected):
        return detected
    formats = _FORMATS_BY_SYNTAX["a workbook" if detected == "plain text" else detected]
    raise AmbiguousInputError(
        f"The upload should be {extension_syntax}, according to its extension or content type, but it contains "
        f"{detected}. "
        f"If it is the right file, correct that or set `format` to {' or '.join(formats)}.",
        {"format": formats},
    )


def _read_node_sheets(table: Upload, options: ReadOptions, limits: ReadLimits) -> list[Sheet]:
    with prefix_errors("The node table"):
        content = decompress_upload(table, limits).content
        reject_unsupported_binary(content)
        if is_workbook(content):
            return read_workbook(content, limits)
        return [split_text(decode_text(content, options.encoding), ReadOptions())]
