"""Table exports of bibliographic databases, detected by their headers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from app.formats.bibliographies.records import (
    INITIALS,
    BibliographyRecord,
    clean_author_names,
    rejoin_initials,
    unescape_html,
)
from app.formats.options import ReadOptions
from app.formats.tables.headers import find_column_index, is_transaction_header
from app.formats.tables.sheet import Sheet
from app.formats.tables.table import SheetTable


class BibliographyExportSchema(NamedTuple):
    """The lower-case column names of one export format. Each tuple is in order of preference."""

    format: str
    signature_columns: tuple[str, ...]  # any one of these, with an author column, identifies the format
    authors: tuple[str, ...]
    date: tuple[str, ...]
    title: tuple[str, ...]
    id: tuple[str, ...]


_SCOPUS_SIGNATURE_COLUMNS = ("eid", "author(s) id", "authors with affiliations", "index keywords", "funding text 1")
_SCOPUS_INITIALS = re.compile(rf"^(?:{INITIALS.pattern}), ")  # the 2025 layout writes `A., Lee, Ann`
_OPENALEX_AUTHORS = ("authorships.author.display_name", "authorships.raw_author_name", "author_names")
_EXPORT_SCHEMAS = [
    BibliographyExportSchema("scopus", _SCOPUS_SIGNATURE_COLUMNS, ("authors",), ("year",), ("title",), ("doi", "eid")),
    BibliographyExportSchema(
        "pubmed", ("journal/book", "nihms id"), ("authors",), ("publication year",), ("title",), ("pmid",)
    ),
    BibliographyExportSchema("wos", ("pt", "ut"), ("au",), ("py", "ea"), ("ti",), ("ut", "di")),
    BibliographyExportSchema(
        "wos",
        ("ut (unique wos id)", "book group authors"),
        ("authors",),
        ("publication year",),
        ("article title",),
        ("ut (unique wos id)", "doi"),
    ),
    BibliographyExportSchema(
        "openalex",
        (*_OPENALEX_AUTHORS[:2], "author_orcids", "author_institution_ids", "work id"),
        (*_OPENALEX_AUTHORS, "author"),
        ("publication_year", "publication_date", "year", "publication year", "date"),
        ("title", "display_name"),
        ("id", "work id", "doi"),
    ),
]


def detect_export_schema(sheet: Sheet, options: ReadOptions) -> tuple[BibliographyExportSchema, int] | None:
    """Return the export schema of `sheet` and its header row index.

    Return None if no schema matches, or if `options` select columns other than the authors.
    """
    if options.hyperedge_column or options.separator or options.time_column or options.format == "lines":
        return None
    for row_index, row in list(sheet.sample.items())[:30]:
        names = [cell.strip().lower() for cell in row]
        for schema in _EXPORT_SCHEMAS:
            author_column = _find_first_column(names, schema.authors)
            matches_node_column = (
                not options.node_column or find_column_index(options.node_column, row) == author_column
            )
            if (
                author_column is not None
                and _find_first_column(names, schema.signature_columns) is not None
                and matches_node_column
                and not any(map(is_transaction_header, row))  # a table of loans may also have `Work ID` and `Author`
            ):
                return schema, row_index
    return None


def read_export_records(table: SheetTable, schema: BibliographyExportSchema) -> Iterator[BibliographyRecord]:
    """Return a record for each non-empty row of `table`."""
    names = [name.lower() for name in table.header]

    def read_cells(role: str, candidates: tuple[str, ...]) -> list[str]:
        column = _find_first_column(names, candidates)
        return [""] * len(table) if column is None else table.read_cells(role, column)

    author_lists = _split_export_authors(list(map(unescape_html, read_cells("node", schema.authors))), schema.format)
    records = map(
        BibliographyRecord,
        author_lists,
        read_cells("time", schema.date),
        read_cells("name", schema.title),
        read_cells("hyperedge", schema.id),
        strict=False,
    )
    return (record for record in records if any(record))


def _split_export_authors(cells: list[str], format: str) -> list[list[str]]:
    if format == "pubmed":  # a period ends the list, and a semicolon precedes a group name
        return [re.split("[,;]", cell.removesuffix(".")) for cell in cells]
    if format != "scopus":
        return [cell.split("|" if format == "openalex" else ";") for cell in cells]
    # Older exports separate with commas, even before initials. They may be concatenated with newer ones.
    has_semicolons = any(";" in cell for cell in cells)
    return [
        [_SCOPUS_INITIALS.sub("", name.strip()) for name in cell.split(";")]
        if ";" in cell or _SCOPUS_INITIALS.match(cell) or (has_semicolons and "., " not in cell)
        else rejoin_initials(clean_author_names(cell.split(",")))
        for cell in cells
    ]


def _find_first_column(names: list[str], candidates: tuple[str, ...]) -> int | None:
    return next((names.index(name) for name in candidates if name in names), None)
