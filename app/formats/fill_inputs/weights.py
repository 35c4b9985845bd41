"""Read user-supplied weights for pool reactions, such as homology scores."""

import math

from app.formats.decoding.json_values import require_number, require_object
from app.formats.fill_inputs.records import ColumnRoles, FillInputRow, FillInputTable, parse_decimal, read_fill_document
from app.formats.messages import quote_value, quote_values
from app.formats.options import ReadLimits, Upload
from app.formats.tables.headers import split_words
from models.core.errors import InvalidInputError

_WEIGHT_COLUMN_ROLES: ColumnRoles = {
    "reaction": split_words("reactionid reaction rxnid rxn biggid seedid seed id hyperedge"),
    "weight": split_words("weight weights normalizedscore score bitscore probability likelihood value"),
}


def read_weights(file: Upload, limits: ReadLimits) -> dict[str, float]:
    """Return the weights by reaction id. A reaction listed several times, such as once per gene, gets its maximum."""
    document = read_fill_document(file, limits)
    if document.sheets:
        entries = _read_table_entries(document.find_table(_WEIGHT_COLUMN_ROLES))
    else:
        mapping = require_object(document.json, "The weights")
        entries = [
            ("The weights", id, require_number(value, f"The weight of {quote_value(id)}"))
            for id, value in mapping.items()
        ]
    weights: dict[str, float] = {}
    for location, reaction, weight in entries:
        if not reaction:
            raise InvalidInputError(f"{location} names no reaction.")
        if not 0 <= weight < math.inf:
            raise InvalidInputError(
                f"{location}: {quote_value(reaction)} has the weight {weight:g}. Weights are 0 or more."
            )
        weights[reaction] = max(weight, weights.get(reaction, 0))
    if not weights:
        raise InvalidInputError("The file lists no weights.")
    return weights


def _read_table_entries(table: FillInputTable) -> list[tuple[str, str, float]]:
    records, reaction_column, weight_column = table.records, table.get_column("reaction"), table.get_column("weight")
    if reaction_column is None or weight_column is None:
        if any(any(record.cells[2:]) for record in records):
            problem = (
                f"The columns are {quote_values(table.header)}" if table.header else "The table has over two columns"
            )
            raise InvalidInputError(f"{problem}. Name the id column `reaction` and the numeric column `weight`.")
        reaction_column, weight_column = (1, 0) if reaction_column == 1 or weight_column == 0 else (0, 1)
        if not table.header and records[1:] and _is_header(records[0]):
            records = records[1:]
    return [
        (record.location, record.get_cell(reaction_column), record.parse_number(weight_column, "the weight"))
        for record in records
    ]


def _is_header(record: FillInputRow) -> bool:
    return bool(record.get_cell(1)) and parse_decimal(record.get_cell(1)) is None
