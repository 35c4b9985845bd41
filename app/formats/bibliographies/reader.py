"""Parsers of BibTeX, RIS, MEDLINE and Web of Science plain text."""

import logging
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import bibtexparser
import rispy
from bibtexparser.middlewares.names import split_multiple_persons_names
from bibtexparser.model import Block, Entry, ParsingFailedBlock, String
from pylatexenc.latex2text import LatexNodes2Text  # type: ignore[import-untyped]

from app.formats.bibliographies.records import BibliographyRecord, add_bibliography_records, unescape_html
from app.formats.building.builder import HypergraphBuilder
from app.formats.building.report import ImportFindings
from models.core.errors import InvalidInputError

# The libraries would log parts of the user's file.
logging.getLogger("bibtexparser").setLevel(logging.CRITICAL)
logging.getLogger("pylatexenc").setLevel(logging.CRITICAL)

_LATEX_CONVERTER = LatexNodes2Text()
_SYNTAX_TOKEN = re.compile(r'\\.|[{}"#%]')
_BLOCK_START = re.compile(r"\s*@([A-Za-z]+)\s*([{(])")
_KEYLESS_ENTRY = re.compile(r"(?im)^[ \t]*@(?!string|preamble)[a-z]+\s*+[{(](?=\s*+[\w-]++\s*+=)")
_MAX_MACRO_LENGTH = 10_000  # nested macros can grow exponentially


def read_bibtex(text: str, findings: ImportFindings) -> Iterator[BibliographyRecord]:
    """Yield the entries of `text`, and report malformed ones. Raise `InvalidInputError` if it is truncated."""
    text = _KEYLESS_ENTRY.sub(r"\g<0>,", "\n".join(_iter_uncommented_lines(text)))
    # The default parse stack skips entries with a duplicate key, which are common in merged files.
    blocks = list(map(_unwrap_block, bibtexparser.parse_string(text, parse_stack=[]).blocks))
    strings: dict[str, str] = {}
    for entry in blocks:
        if isinstance(entry, String):
            strings[entry.key.lower()] = _evaluate_field(entry.value, strings)[:_MAX_MACRO_LENGTH]
        elif isinstance(entry, ParsingFailedBlock):
            line, raw = (entry.start_line or 0) + 1, entry.raw or ""
            if entry is blocks[-1] and raw.count("{") > raw.count("}"):
                raise InvalidInputError(f"The BibTeX entry at line {line} is not closed. The file may be truncated.")
            findings.add_note("malformed_records", f"Line {line}: {' '.join(raw[:200].split())}")
        elif isinstance(entry, Entry):
            fields = {field.key.lower(): field.value for field in entry.fields}
            authors, year, date, title = (
                _evaluate_field(fields.get(name, ""), strings) for name in ("author", "year", "date", "title")
            )
            names = split_multiple_persons_names(" ".join(authors.split()))
            yield BibliographyRecord(list(map(_convert_latex, names)), year or date, _convert_latex(title), entry.key)


def _iter_uncommented_lines(text: str) -> Iterator[str]:
    """Yield each line without `@comment` blocks and `%` comments. Within a field's value, `%` is literal."""
    depth, in_quotes, in_comment = 0, False, False
    for line in re.split(r"\r\n?|\n", text):
        if not in_comment and (start := _BLOCK_START.match(line)):
            in_comment = start[1].lower() == "comment"
            depth, in_quotes = int(start[2] == "(" and not in_comment), False
        end = len(line)
        for token in _SYNTAX_TOKEN.finditer(line):
            depth += (token[0] == "{") - (token[0] == "}")
            in_quotes ^= token[0] == '"' and depth == 1
            if token[0] == "%" and depth <= 1 and not in_quotes and not in_comment:
                end = token.start()
                break
        yield "" if in_comment else line[:end]
        in_comment &= depth > 0
    if in_comment:
        raise InvalidInputError("A BibTeX @comment is not closed. The file may be truncated.")


def _unwrap_block(block: Block) -> Block:
    """Unwrap a block that failed only because of a duplicate key or field."""
    while isinstance(block, ParsingFailedBlock) and block.ignore_error_block is not None:
        block = block.ignore_error_block
    return block


def _evaluate_field(expression: str, strings: dict[str, str]) -> str:
    """Evaluate a concatenation such as `me # " and Other, Bo"`: braced or quoted text, numbers and `strings` macros."""
    depth, in_quotes, split_offsets = 0, False, [-1]
    for token in _SYNTAX_TOKEN.finditer(expression):
        depth += (token[0] == "{") - (token[0] == "}")
        in_quotes ^= token[0] == '"' and not depth
        if token[0] == "#" and not depth and not in_quotes:
            split_offsets.append(token.start())
    parts = (
        expression[start + 1 : end].strip()
        for start, end in zip(split_offsets, [*split_offsets[1:], None], strict=True)
    )
    return "".join(part[1:-1] if part.startswith(("{", '"')) else strings.get(part.lower(), part) for part in parts)


@lru_cache(10_000)
def _convert_latex(latex: str) -> str:
    r"""Convert LaTeX to Unicode text: `M{\"u}ller` becomes `Müller`."""
    latex = unescape_html(latex)
    text = latex.replace("~", " ") if "\\" not in latex else latex
    if "\\" in text:
        try:
            text = _LATEX_CONVERTER.latex_to_text(re.sub(r"(?<!\\)([%&])", r"\\\1", text[:1000]))
        except Exception:  # pylatexenc raises many exception types on malformed macros; keep the raw text
            text = latex
    return unicodedata.normalize("NFC", text.replace("{", "").replace("}", ""))


class TagDialect(NamedTuple):
    """The tag that starts a record and the tags of each of its fields, in order of preference."""

    start_tag: str
    field_pattern: re.Pattern[str]  # captures the tag and its text
    authors: tuple[str, ...]
    date: tuple[str, ...]
    title: tuple[str, ...]
    id: tuple[str, ...]


TAG_DIALECTS = {
    "ris": TagDialect(
        "TY",
        re.compile(r"([A-Z][A-Z0-9]) {1,2}[-–](?: |$)(.*)"),
        ("AU", "A1"),
        ("PY", "Y1", "DA"),
        ("TI", "T1"),
        ("DO", "ID"),
    ),
    "medline": TagDialect(
        "PMID", re.compile(r"([A-Z]{2,4}) {0,2}[-–] ?(.*)"), ("AU", "FAU"), ("DP",), ("TI", "BTI"), ("PMID",)
    ),
    "wos": TagDialect(
        "PT", re.compile(r"([A-Z][A-Z0-9])(?: |$)(.*)"), ("AU", "AF"), ("PY", "EA"), ("TI",), ("UT", "DI")
    ),
}
_END_TAG = "ER"
_WRAPPED_AUTHOR = re.compile(r"^((?:AU|A1|FAU) +- .*)\n[ \t]+(?=\S)", re.MULTILINE)


class _TaggedParser(rispy.RisParser):  # type: ignore[misc]
    """A rispy parser configured with a dialect's tags. Each field is parsed as a list of lines."""

    def __init__(self, dialect: TagDialect) -> None:
        tags = [dialect.start_tag, *dialect.authors, *dialect.date, *dialect.title, *dialect.id]
        mapping = dict(zip(tags, tags, strict=True))
        super().__init__(mapping=mapping, list_tags=tags, delimiter_tags_mapping={}, skip_unknown_tags=True)
        self.START_TAG, self.field_pattern = dialect.start_tag, dialect.field_pattern

    def parse_line(self, line: str) -> tuple[str | None, str]:
        field = self.field_pattern.match(line)
        return (field[1], field[2].strip()) if field else (None, line.strip())


def read_tagged_records(text: str, format: str) -> Iterator[BibliographyRecord]:
    dialect = TAG_DIALECTS[format]
    text = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")  # concatenated files have one BOM each
    text = text.replace("\xa0", " ")
    if format != "wos":  # in wos, an indented line is another author
        text = _WRAPPED_AUTHOR.sub(r"\1 ", text)
    for fields in _TaggedParser(dialect).parse_lines(_iter_record_lines(text, format)):
        yield BibliographyRecord(
            ";".join(_get_field_lines(fields, dialect.authors)).split(";"),
            " ".join(_get_field_lines(fields, dialect.date)),
            " ".join(_get_field_lines(fields, dialect.title)),
            "".join(_get_field_lines(fields, dialect.id)[:1]),
        )


def _get_field_lines(fields: dict[str, Any], tags: tuple[str, ...]) -> list[str]:
    lines: str | list[str] = next((fields[tag] for tag in tags if fields.get(tag)), [])
    return list(map(unescape_html, [lines] if isinstance(lines, str) else lines))


def _iter_record_lines(text: str, format: str) -> Iterator[str]:
    """Yield the lines of each record, always terminated by `ER`. rispy drops or merges unterminated records."""
    dialect, record_start_line = TAG_DIALECTS[format], 0
    end_line = _END_TAG if format == "wos" else f"{_END_TAG}  - "
    for line_number, line in enumerate(text.split("\n"), 1):
        field = dialect.field_pattern.match(line)
        tag = field and field[1]
        if tag == dialect.start_tag:
            yield from [end_line] if record_start_line else ()
            record_start_line = line_number
        if record_start_line and line.strip():
            yield line
        if tag == _END_TAG:
            record_start_line = 0
    if record_start_line and format != "medline":  # MEDLINE has no closing tag
        raise InvalidInputError(
            f"The record at line {record_start_line} has no closing `ER`. The file may be truncated."
        )
    yield end_line


def read_bibliography(text: str, format: str, builder: HypergraphBuilder) -> None:
    builder.findings.format = format
    records = read_bibtex(text, builder.findings) if format == "bibtex" else read_tagged_records(text, format)
    add_bibliography_records(records, builder)
