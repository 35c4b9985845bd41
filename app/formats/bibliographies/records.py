"""Bibliographic records and their author lists, common to all bibliography formats."""

import html
import re
from collections.abc import Iterable
from typing import NamedTuple

from app.formats.building.builder import HypergraphBuilder

_YEAR = re.compile(r"(?<![0-9])([12])[,. ]?([0-9]{3})")  # a spreadsheet may have formatted it as 2,019


class BibliographyRecord(NamedTuple):
    authors: list[str]
    date: str  # any text that contains the year
    title: str
    id: str


def add_bibliography_records(records: Iterable[BibliographyRecord], builder: HypergraphBuilder) -> None:
    """Add a hyperedge of authors for each record. Report records without authors and unparsable dates."""
    builder.time_unit = "years"
    for record_number, record in enumerate(records, 1):
        title = " ".join(record.title.split())
        if not (authors := clean_author_names(record.authors)):
            builder.findings.add_note("no_authors", f"Record {record_number}: {title or record.id}")
            continue
        row = builder.add_hyperedge(authors, " ".join(record.id.split()), title)
        if year := _YEAR.search(record.date):
            builder.times[row] = float(year[1] + year[2])
        elif record.date:
            builder.findings.add_note("ignored_values", f"Record {record_number}, year: {record.date}")


INITIALS = re.compile(r"(?:[^\W\d_]\.[ -]?)+|Jr\.?|Sr\.?|III?")
_PLACEHOLDER_AUTHOR = re.compile(
    r"\[?(?:others|anon(?:ymous|\.)?|no authors? (?:name available|listed|found)|unknown|none|n/a|\.\.\.|…)?\]?\.?",
    re.IGNORECASE,
)
_ET_AL = re.compile(r"[\s,]*\bet\.? al\.?$", re.IGNORECASE)
_CONJUNCTION = re.compile(r"(?:^|,? )(?:&|and) ")


def unescape_html(text: str) -> str:
    """Decode entities such as `&uuml;`, whose semicolon would otherwise separate authors."""
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text)


def clean_author_names(names: Iterable[str]) -> list[str]:
    """Normalise whitespace in `names`, and drop `et al.` and placeholders such as `anonymous`."""
    normalised = (_ET_AL.sub("", " ".join(name[:1000].split())) for name in names)
    return [name for name in normalised if not _PLACEHOLDER_AUTHOR.fullmatch(name)]


def rejoin_initials(tokens: list[str]) -> list[str]:
    """Rejoin `Surname` and `A.B.` in a list that was split at commas."""
    names: list[str] = []
    for token in tokens:
        if names and INITIALS.fullmatch(token):
            names[-1] += f", {token}"
        else:
            names.append(token)
    return names


def split_authors(cells: list[str], separator: str) -> list[list[str]]:
    """Split each of `cells` at `separator` into a list of author names."""
    author_lists = [_split_author_cell(unescape_html(cell), separator) for cell in cells]
    inner_has_period = [name.endswith(".") for names in author_lists for name in names[:-1]]
    cell_has_period = [cell.endswith(".") for cell in cells if cell]
    if 2 * sum(inner_has_period) < len(inner_has_period) and 2 * sum(cell_has_period) > len(
        cell_has_period
    ):  # the final period ends the list, not a name
        author_lists = [[*names[:-1], names[-1].removesuffix(".")] if names else [] for names in author_lists]
    return author_lists


def _split_author_cell(cell: str, separator: str) -> list[str]:
    if separator == ",":
        return rejoin_initials(clean_author_names(re.split("[,;]", _CONJUNCTION.sub(",", cell))))
    *names, last = cell.split(separator)
    pair = _CONJUNCTION.split(last.strip())
    # `Surname, Ann & Other, Bo` is two people, but `Food and Drug Administration` is one organisation.
    is_pair = all("," in name or INITIALS.search(name) or not name for name in pair)
    return clean_author_names([*names, *pair] if is_pair and separator in (";", "|") else [*names, last])
