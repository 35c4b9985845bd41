"""Read the ModelSEED database's `reactions.tsv` and `compounds.tsv` in their published format."""

import math
import re

from app.formats.building.builder import HypergraphBuilder
from app.formats.building.flux_model import ReactionAttributes
from app.formats.messages import quote_value
from app.formats.tables.headers import normalise_header
from app.formats.tables.table import SheetTable
from models.core.errors import InvalidInputError
from models.core.hyperedges import Reaction
from models.core.hypergraph import DEFAULT_BOUND
from models.core.nodes import Annotations

_REACTION_COLUMNS = {"id", "name", "stoichiometry", "reversibility", "status", "isobsolete"}
_COMPOUND_COLUMNS = {"id", "formula", "charge", "inchikey", "isobsolete", "linkedcompound"}
# Such as -1:cpd00001:0:"H2O". Earlier releases have another number before the name. Names may contain semicolons.
_TERM = re.compile(r'(-?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?):(cpd[0-9]+):([0-9]+)(?::[0-9]+)?:"(.*?)"(?=;-?[0-9.]|$)')
_COMPOUND = re.compile(r"cpd[0-9]+")
_BOUNDS = {">": (0.0, DEFAULT_BOUND), "<": (-DEFAULT_BOUND, 0.0), "=": (-DEFAULT_BOUND, DEFAULT_BOUND)}
_UNKNOWN_CHARGE = 10_000_000
_REACTION_NAMESPACES = {
    "BiGG": "bigg.reaction",
    "KEGG": "kegg.reaction",
    "MetaCyc": "metacyc.reaction",
    "Rhea": "rhea",
    "metanetx.reaction": "metanetx.reaction",
}
_COMPOUND_NAMESPACES = {
    "BiGG": "bigg.metabolite",
    "ChEBI": "chebi",
    "KEGG": "kegg.compound",
    "MetaCyc": "biocyc",
    "metanetx.chemical": "metanetx.chemical",
}
_PREFIXES = {"chebi": "CHEBI:", "biocyc": "META:"}  # as identifiers.org and BiGG write these ids


def is_reaction_header(header: list[str]) -> bool:
    return set(map(normalise_header, header)) >= _REACTION_COLUMNS


def is_compound_header(header: list[str]) -> bool:
    return set(map(normalise_header, header)) >= _COMPOUND_COLUMNS


def add_modelseed_reactions(table: SheetTable, builder: HypergraphBuilder) -> None:
    """Add the reactions of `table`. Node ids follow its equations (`cpd00001[0]`). The direction `?` sets no bounds."""
    builder.check_capacity(len(table))
    names = "id", "name", "stoichiometry", "reversibility", "status", "is_obsolete", "aliases", "ec_numbers"
    compounds: dict[str, tuple[str, str, str]] = {}
    for row, cells in enumerate(zip(*(_read_column(table, name) for name in names), strict=True)):
        id, name, stoichiometry, direction, status, obsolete, aliases, ec_numbers = cells
        if not (stoichiometry or status):
            table.skip_row(row)
            continue
        terms = _TERM.findall(stoichiometry)
        if len(terms) != stoichiometry.count(":cpd") or (stoichiometry and not terms):
            raise InvalidInputError(
                f"{table.format_location(row)}: can't read the stoichiometry {quote_value(stoichiometry)}."
            )
        tail: dict[str, float] = {}
        head: dict[str, float] = {}
        for coefficient, compound, compartment, label in terms:
            node, amount = f"{compound}[{compartment}]", float(coefficient)
            compounds[node] = compound, compartment, label
            if amount:
                side = head if amount > 0 else tail
                side[node] = side.get(node, 0) + abs(amount)
        annotations = {"seed.reaction": [id]} | _parse_aliases(aliases, _REACTION_NAMESPACES)
        if ec_numbers:
            annotations["ec-code"] = ec_numbers.split("|")
        lower, upper = _BOUNDS.get(direction, (math.nan, math.nan))
        unbalanced = status.startswith(("MI", "CI"))  # an imbalance of mass or of charge
        attributes = ReactionAttributes(lower, upper, annotations=annotations, unbalanced=unbalanced)
        edge_index = builder.add_reaction(Reaction(tail, head, reversible=True), attributes, id, name)
        if obsolete == "1":
            builder.pseudo_reasons[edge_index] = "obsolete"
    for node, (compound, compartment, label) in compounds.items():
        builder.nodes.declare_node(node, label, compartment=compartment, annotations={"seed.compound": [compound]})
    table.report_columns()


def annotate_compounds(table: SheetTable, builder: HypergraphBuilder) -> None:
    """Annotate the nodes whose id contains a compound id, in any compartment. Numeric columns do not
    become features.
    """
    ids, names, formulas, charges, inchikeys, aliases = (
        _read_column(table, name) for name in ("id", "name", "formula", "charge", "inchikey", "aliases")
    )
    rows = {id: row for row, id in enumerate(ids)}
    matched_rows = {node: rows.get(match[0]) for node in builder.nodes.index_by_id if (match := _COMPOUND.search(node))}
    node_rows = {node: row for node, row in matched_rows.items() if row is not None}
    if not node_rows:
        raise InvalidInputError(
            "The node table is ModelSEED's table of compounds, but no node has one of its ids, such as cpd00001."
        )
    for node, row in node_rows.items():
        charge = _parse_finite_number(charges[row], table, row) if charges[row] else None
        annotations = {"seed.compound": [ids[row]]} | _parse_aliases(aliases[row], _COMPOUND_NAMESPACES)
        if inchikeys[row]:
            annotations["inchikey"] = [inchikeys[row]]
        known_charge = None if charge == _UNKNOWN_CHARGE else charge
        builder.nodes.declare_node(node, names[row], formulas[row], known_charge, annotations=annotations)
    table.report_columns("node_")


def _read_column(table: SheetTable, name: str) -> list[str]:
    keys = list(map(normalise_header, table.header))
    if normalise_header(name) not in keys:
        return [""] * len(table)
    return ["" if cell == "null" else cell for cell in table.read_cells(name, keys.index(normalise_header(name)))]


def _parse_finite_number(text: str, table: SheetTable, row: int) -> float:
    number = table.parse_number(text)
    if number is None or math.isinf(number):
        raise InvalidInputError(f"{table.format_location(row)}: {quote_value(text)} is not a number.")
    return number


def _parse_aliases(aliases: str, namespaces: dict[str, str]) -> Annotations:
    """Parse `aliases`, such as `BiGG: h2o; oh1|KEGG: C00001`, keeping the databases in `namespaces`."""
    annotations = {}
    for entry in aliases.split("|"):
        database, _, ids = entry.partition(": ")
        if namespace := namespaces.get(database):
            prefix = _PREFIXES.get(namespace, "")
            annotations[namespace] = [prefix + id for id in ids.split("; ")]
    return annotations
