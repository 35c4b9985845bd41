"""Read growth media: CarveMe, gapseq, ModelSEED and KBase tables, plain lists, and JSON."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from app.formats.decoding.json_values import require_id, require_list, require_number, require_object
from app.formats.fill_inputs.records import ColumnRoles, FillInputDocument, FillInputRow, FillInputTable, parse_decimal
from app.formats.messages import quote_value, quote_values
from app.formats.tables.headers import split_words
from models.core.errors import InvalidInputError
from models.core.hypergraph import DEFAULT_BOUND
from models.gapfilling.schemas import Medium

DEFAULT_UPTAKE = 10.0  # for compounds listed without a rate, as in CarveMe

MEDIUM_HEADERS = split_words("medium media mediumid mediaid mediumname medianame")
ID_HEADERS = split_words("biggid bigg compoundid metaboliteid seedid modelseedid modelseed seed cpd")
_MEDIA_COLUMN_ROLES: ColumnRoles = {
    "medium": MEDIUM_HEADERS,
    "compound": [
        "globalid",  # MICOM
        *ID_HEADERS,
        *split_words("id compounds compound metabolite metabolites nutrient component"),
        *split_words("exchange exchangereaction reaction reactionid name"),
    ],
    "uptake": split_words(
        "maxflux maxuptake maxuptakerate uptake uptakerate flux fluxvalue rate lowerbound lb bound value"
    ),
    "excretion": ["minflux"],
}
_SERIES_HEADERS = (["", "0"], ["index", "0"])  # as pandas writes an unnamed Series
_SEED_CELL = re.compile(r"(cpd[0-9]{5});[^;]*;([^;]*);[^;]*")  # minimum flux, maximum flux, concentration


class _MediumEntry(NamedTuple):
    location: str
    medium: str
    compound: str
    rate: float


def read_media(document: FillInputDocument) -> dict[str, Medium]:
    """Return the media of `document`, keyed by name. An unnamed medium has the empty name."""
    media = defaultdict[str, list[_MediumEntry]](list)
    for entry in _iter_table_entries(document) if document.sheets else _iter_json_entries(document.json):
        media[entry.medium].append(entry)
    if not media:
        raise InvalidInputError("The file lists no compounds.")
    return {name: _build_medium(entries) for name, entries in media.items()}


def _build_medium(entries: list[_MediumEntry]) -> Medium:
    """Map each compound to its uptake rate. If all rates are negative, they are exchange lower bounds."""
    negative = next((entry for entry in entries if entry.rate < 0), None)
    if negative and any(entry.rate > 0 for entry in entries):
        raise InvalidInputError(
            f"{negative.location}: {quote_value(negative.compound)} has the rate {negative.rate:g}, but others are "
            f"positive. "
            "Write every uptake with the same sign."
        )
    medium: Medium = {}
    for entry in entries:
        uptake = DEFAULT_BOUND if abs(entry.rate) == float("inf") else abs(entry.rate)
        if medium.setdefault(entry.compound, uptake) != uptake:
            raise InvalidInputError(
                f"{entry.location}: {quote_value(entry.compound)} has the rate {uptake:g}, but had "
                f"{medium[entry.compound]:g} "
                "before. List it once."
            )
    return medium


def _iter_table_entries(document: FillInputDocument) -> Iterator[_MediumEntry]:
    if any(_SEED_CELL.fullmatch(cell) for record in document.sheets[0][:5] for cell in record.cells):
        yield from _iter_modelseed_entries(document.sheets[0])
        return
    table = document.find_table(_MEDIA_COLUMN_ROLES)
    if not table.header and table.records[1:] and table.records[0].cells in _SERIES_HEADERS:
        table = replace(table, records=table.records[1:])
    name_column, rate_column = table.get_column("medium"), _find_rate_column(table)
    compound_columns = table.columns["compound"] or [_find_unused_column(name_column, rate_column)]
    name = ""
    for record in table.records:
        name = record.get_cell(name_column) or name  # merged spreadsheet cells contain the name only once
        if not (compound := record.get_first_nonempty(compound_columns)):
            raise InvalidInputError(f"{record.location} names no compound.")
        rate = (
            DEFAULT_UPTAKE
            if rate_column is None
            else record.parse_number(rate_column, f"the uptake of {quote_value(compound)}")
        )
        if table.columns["excretion"]:  # in KBase, a negative maximum flux requires excretion
            rate = max(rate, 0)
        yield _MediumEntry(record.location, name, compound, rate)


def _find_unused_column(*columns: int | None) -> int:
    return min({0, 1, 2} - set(columns))


def _find_rate_column(table: FillInputTable) -> int | None:
    """Return the column with an uptake header, or else the only numeric column of a headerless table."""
    if table.columns["uptake"]:
        return table.get_column("uptake")
    assigned_columns = {column for columns in table.columns.values() for column in columns} or {0}
    numeric_columns = {
        column
        for record in table.records
        for column, cell in enumerate(record.cells)
        if column not in assigned_columns and parse_decimal(cell) is not None
    }
    if not table.header and len(numeric_columns) == 1:
        return numeric_columns.pop()
    if numeric_columns or (not table.header and any(any(record.cells[1:]) for record in table.records)):
        problem = f"The columns are {quote_values(table.header)}" if table.header else "The table has no header"
        raise InvalidInputError(
            f"{problem}, so the column of maximum uptake rates in mmol/gDW/h is ambiguous. "
            f"Name the id column `compound` and the rate column `uptake`."
        )
    return None


def _iter_modelseed_entries(records: list[FillInputRow]) -> Iterator[_MediumEntry]:
    """Parse ModelSEED's media list, which has one medium per line: its name, metadata and a cell per compound."""
    for record in records:
        for match in filter(None, map(_SEED_CELL.fullmatch, record.cells)):
            rate = FillInputRow(record.location, [match[2]]).parse_number(0, f"the uptake of {match[1]}")
            yield _MediumEntry(record.location, record.cells[0], match[1], max(rate, 0))


def _iter_json_entries(value: Any) -> Iterator[_MediumEntry]:
    if type(value) is dict and "mediacompounds" in value:
        yield from _iter_kbase_entries(value)
    elif type(value) is dict and (key := _find_wrapped_medium(value)):
        name = value.get("name", value.get("id"))
        yield from _iter_mapping_entries(value[key], name if type(name) is str else "")
    elif type(value) is dict and all(type(item) in (dict, list) for item in value.values()):
        for name, medium in value.items():
            yield from _iter_mapping_entries(medium, name)
    else:
        yield from _iter_mapping_entries(value, "")


def _find_wrapped_medium(value: dict[str, Any]) -> str | None:
    """Return the key of the compounds in an object such as `{"name": "M9", "exchanges": {...}}`, or None."""
    keys = [key for key, item in value.items() if type(item) in (dict, list)]
    return keys[0] if len(keys) == 1 and any(type(item) is str for item in value.values()) else None


def _iter_mapping_entries(medium: Any, name: str) -> Iterator[_MediumEntry]:
    """Parse a mapping from compound to uptake rate, or a list of compounds."""
    location = f"The medium {quote_value(name)}" if name else "The medium"
    if type(medium) is list:
        for index, compound in enumerate(medium):
            if type(compound) is not str:
                raise InvalidInputError(f"{location} must list compounds' ids, but item {index + 1} is not text.")
            yield _MediumEntry(location, name, compound, DEFAULT_UPTAKE)
    else:
        for compound, rate in require_object(medium, location).items():
            yield _MediumEntry(location, name, compound, require_number(rate, f"The uptake of {quote_value(compound)}"))


def _iter_kbase_entries(medium: dict[str, Any]) -> Iterator[_MediumEntry]:
    name = medium["name"] if type(medium.get("name")) is str else ""
    for index, item in enumerate(require_list(medium["mediacompounds"], "mediacompounds")):
        location = f"mediacompounds[{index}]"
        fields = require_object(item, location)
        reference = require_id(fields.get("compound_ref") or fields.get("id"), f"{location}.compound_ref")
        rate = require_number(fields.get("maxFlux"), f"{location}.maxFlux")
        yield _MediumEntry(location, name, reference.rpartition("/")[2], max(rate, 0))
