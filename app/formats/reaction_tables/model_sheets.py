"""Read the workbook sheets that name a model's genes and compartments."""

from collections.abc import Collection

from app.formats.building.builder import HypergraphBuilder
from app.formats.notation.annotations import parse_annotation_cell
from app.formats.notation.gene_rules import extract_gene_ids
from app.formats.tables.headers import normalise_header
from app.formats.tables.sheet import Sheet
from app.formats.tables.table import SheetTable
from models.chemistry.id_normalisation import split_compartment

_GENE_ID_HEADERS = ("id", "geneid", "gene", "locus", "locusname", "locustag", "name")
_GENE_NAME_HEADERS = ("shortname", "genesymbol", "symbol", "genename", "name")


def read_model_sheets(sheets: list[Sheet], builder: HypergraphBuilder) -> None:
    """Read each sheet that has recognised id and name headers, and whose ids mostly belong to the model."""
    model = builder.flux_model
    genes = {gene for attributes in model.reactions.values() for gene in extract_gene_ids(attributes.gene_rule or "")}
    compartments = {compartment for node in builder.nodes.index_by_id if (compartment := split_compartment(node)[1])}
    for sheet in sheets:
        if table := _find_name_table(genes, sheet, _GENE_ID_HEADERS, _GENE_NAME_HEADERS, builder):
            ids, names = (table.columns[column].decode_cells() for column in table.columns_by_role.values())
            for id, name, cell in zip(ids, names, table.read_cells("annotations"), strict=True):
                if id:
                    model.set_gene_attributes(id, name, parse_annotation_cell(cell))
            table.report_columns("gene_")
        elif table := _find_name_table(compartments, sheet, ("abbreviation", "id"), ("name",), builder):
            ids, names = (table.columns[column].decode_cells() for column in table.columns_by_role.values())
            model.compartment_names |= {id: name for id, name in zip(ids, names, strict=True) if id and name}
            table.report_columns("compartment_")


def _find_name_table(
    known_ids: Collection[str],
    sheet: Sheet,
    id_keys: tuple[str, ...],
    name_keys: tuple[str, ...],
    builder: HypergraphBuilder,
) -> SheetTable | None:
    """Return `sheet` as a table with its id and name columns assigned, or None unless most ids are in `known_ids`."""
    for row_index, row in enumerate(sheet.rows[:10]):
        keys = list(map(normalise_header, row))
        id_column = next((keys.index(name) for name in id_keys if name in keys), None)
        name_column = next(
            (keys.index(name) for name in name_keys if name in keys and keys.index(name) != id_column), None
        )
        if id_column is None or name_column is None:
            continue
        cells = [
            body_row[id_column].strip()
            for body_index, body_row in sheet.sample.items()
            if body_index > row_index and len(body_row) > id_column
        ]
        if 2 * sum(cell in known_ids for cell in cells) > len(cells):
            table = SheetTable(sheet, row_index, builder)
            table.assign_column("id", id_column)
            table.assign_column("name", name_column)
            return table
    return None
