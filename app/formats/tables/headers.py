"""Map column headers to roles."""

import re
from collections.abc import Sequence


def split_words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# In order of preference, normalised by `normalise_header`.
HEADERS_BY_ROLE = {
    "hyperedge": split_words("hyperedge hyperedgeid edge edgeid group groupid set setid"),
    "node": split_words("node nodeid vertex vertexid member memberid"),
    "nodes": split_words("nodes members vertices authors authornames participants tags keywords items people"),
    "id": split_words(
        "id reactionid rxnid abbreviation abbrev abbr rxnabbreviation reactionabbreviation biggid identifier doi"
    ),
    "name": split_words(
        "name hyperedgename officialname description reactionname rxndescription rxnname fullname title"
    ),
    "time": split_words("time timestamp date datetime year publicationyear"),
    "equation": split_words(
        "equation reactionequation rxnequation formula reactionformula reaction reactions equations"
    ),
    "tail": split_words("tail reactants substrates educts reactant reactantsmiles reactantssmiles"),
    "head": split_words("head products product productsmiles productssmiles"),
    "side": split_words("side direction role"),
    "coefficient": split_words("coefficient stoichiometry"),
    "reversible": split_words("reversible reversibility rev direction directionality"),
    "lower": split_words("lowerbound lb lower lowbnd"),
    "upper": split_words("upperbound ub upper uppbnd"),
    "objective": split_words("objective objectivecoefficient objcoef"),
    "genes": split_words(
        "geneassociation genereactionassociation genereactionrule gpr generule grrule grrules "
        "gene genes locusname locus"
    ),
    "pseudo": split_words("pseudo"),
    "score": split_words("hyperfillscore"),
    "node_name": split_words(
        "name metabolitename nodename officialname description metabolitedescription fullname label"
    ),
    "formula": split_words("formula chargedformula chemicalformula molecularformula composition neutralformula"),
    "smiles": split_words("smiles canonicalsmiles isomericsmiles"),
    "inchi_key": split_words("inchikey"),
    "inchi": split_words("inchi inchistring"),
    "charge": split_words("charge"),
    "compartment": split_words("compartment"),
    "boundary": split_words("unconstrained boundary boundarycondition"),
    "alias": split_words("alias aliases"),
    "replacement": split_words("replacementid"),
    "type": split_words("type nodetype"),
    "subsystem": split_words("subsystem subsystems subsystemname"),
    "annotations": split_words("miriam annotations"),
    "ec": split_words("ecnumber ecnumbers ec proteinclass proteinclassification"),
    "unbalanced": split_words("unbalanced"),
    "reversed": split_words("reversed"),
    "boundary_species": split_words("boundaryspecies"),
}
_HEADER_WORDS = {name for names in HEADERS_BY_ROLE.values() for name in names} | set(
    split_words(
        "paper article publication author person user patron reader borrower customer item book isbn product order "
        "basket transaction loan event tag keyword actor movie gene protein complex pathway metabolite rxn source "
        "target from to weight rating count key no number sender recipient email team project bound subsystem"
    )
)
_TRANSACTION_HEADER = re.compile(
    "patron|borrow|reader|customer|client|user|student|^member(?!s)|^card|barcode|loan|checkout|^due"
)


def normalise_header(header: str) -> str:
    """Strip case, punctuation and units from `header`: `Lower_Bound (mmol/h)` becomes `lowerbound`."""
    return re.sub(r"[\W_]+", "", re.split(r"[(\[]", header, maxsplit=1)[0].casefold())


def is_member_list_header(header: str) -> bool:
    """Return whether `header` denotes a list of members, as `Authors` does."""
    return normalise_header(header) in HEADERS_BY_ROLE["nodes"] or header.lower() in ("author(s)", "au")


def is_transaction_header(header: str) -> bool:
    """Return whether `header` is typical of a table of loans or orders, as `Patron` is."""
    return bool(_TRANSACTION_HEADER.search(normalise_header(header)))


def is_known_header(cell: str) -> bool:
    """Return whether `cell` consists only of words that are common in headers."""
    parts = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell[:100].partition("(")[0]).casefold())
    return bool(parts) and all(word in _HEADER_WORDS or word.removesuffix("s") in _HEADER_WORDS for word in parts)


def find_column_index(name: str, header: Sequence[str]) -> int | None:
    """Return the index of the column `name` in `header`, ignoring case and whitespace, or None."""
    for normalise in (str.strip, lambda cell: re.sub(r"[\W_]+", "", cell.casefold()), normalise_header):
        cells = [normalise(cell) for cell in header]
        if normalise(name) and normalise(name) in cells:
            return cells.index(normalise(name))
    return None
