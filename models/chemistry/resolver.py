"""Maps ids, annotations, InChIKeys, SMILES, names and synonyms to compounds, and checks each match's formula."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from models.chemistry.compound_table import (
    INCHI_KEY_LENGTH,
    SKELETON_LENGTH,
    load_compound_table,
    normalise_id,
    normalise_name,
)
from models.chemistry.formulas import parse_formula
from models.chemistry.molecules import convert_inchi, describe_molecule
from models.core.nodes import Annotations

# The prefix that the table's ids have, by annotation namespace.
_ID_PREFIXES = dict.fromkeys(("bigg.metabolite", "seed.compound", "kegg.compound", "kegg.drug", "kegg.glycan"), "")
_ID_PREFIXES |= {"metanetx.chemical": "", "hmdb": "", "lipidmaps": "", "slm": ""}
_ID_PREFIXES |= {"chebi": "CHEBI:", "biocyc": "META:", "metacyc.compound": "META:"}
_NAMESPACE_ALIASES = {"bigg": "bigg.metabolite", "seed": "seed.compound", "kegg": "kegg.compound", "metacyc": "biocyc"}
_NON_METALS = frozenset(("C", "N", "O", "P", "S", "Se", "F", "Cl", "Br", "I", "B", "Si", "As"))
_INCHI_KEY = re.compile(r"(?:INCHIKEY=)?([A-Z]{14}-[A-Z]{10})(?:-[A-Z])?")
_ID = re.compile(r"[\w:.\-()]*[\w)]")  # `Co2+` is a name, and must not become the id `co2`
_CHAIN_LENGTH_SUFFIX = re.compile(r" ?\((?:n-?)?C\d+:\d+\)$")  # as in BiGG's `Butyrate (n-C4:0)`
_FORMULA_SUFFIX = re.compile(r" (?:[A-Z][a-z]?\d*)*[A-Z][a-z]?\d+(?:[A-Z][a-z]?\d*)*$")  # `ATP C10H12N5O13P3`


@dataclass(frozen=True, slots=True)
class Compound:
    """A chemical species, whatever its protonation state and compartment."""

    key: str
    """Equal for duplicates, and different for stereoisomers. It may change with the table, so do not store it."""
    row: int  # in the compound table, or -1 for a compound known only from its SMILES or InChIKey
    name: str | None
    smiles: str | None  # may have `*` for a residue such as a carrier protein
    inchi_key: str | None
    formula: str | None  # of the major species at pH 7, with R for each `*`
    charge: int | None
    has_energy: bool


class CompoundQuery(NamedTuple):
    """What a file or a request states about one compound."""

    id: str | None = None  # without its compartment
    name: str | None = None
    formula: str | None = None
    annotations: Annotations | None = None  # also read: `smiles`, `inchi` and `inchi_key`


class _Agreement(IntEnum):
    """How a compound's formula compares with a stated one, ignoring hydrogen."""

    CONFLICT = 0
    GENERIC = 1  # the compound has a residue, and the stated formula has none
    UNCHECKED = 2  # a formula is missing, or the stated one has a residue
    WITHOUT_METALS = 3  # the table omits the metal of most complexes, such as haem's iron
    EXACT = 4


@lru_cache(maxsize=16_384)
def get_compound(row: int) -> Compound:
    """Return the compound in a canonical row of the table."""
    table = load_compound_table()
    inchi_key = table.get_text("inchi_key", row)
    return Compound(
        key=inchi_key[:INCHI_KEY_LENGTH] if inchi_key else f"row:{row}",
        row=row,
        name=table.get_text("name", row),
        smiles=table.get_text("smiles", row),
        inchi_key=inchi_key,
        formula=table.get_text("formula", row),
        charge=table.get_charge(row),
        has_energy=table.has_energy(row),
    )


def get_cross_references(compound: Compound) -> Annotations:
    """Return the compound's ids by identifiers.org namespace, such as `bigg.metabolite` and `seed.compound`."""
    cross_references: Annotations = {}
    lines = load_compound_table().get_text("identifiers", compound.row) if compound.row >= 0 else None
    for line in (lines or "").splitlines():
        namespace, _, identifier = line.partition(" ")
        cross_references.setdefault(namespace, []).append(identifier)
    return cross_references


def _get_stereo_descriptors(compound: Compound) -> frozenset[str]:
    return frozenset((load_compound_table().get_text("stereo", compound.row) or "").split())


def is_stereo_refinement(specific: Compound, generic: Compound) -> bool:
    """Return whether `specific` only defines stereochemistry that `generic` leaves open, as α-D-glucose does."""
    if min(specific.row, generic.row) < 0 or not (specific.inchi_key and generic.inchi_key):
        return False
    if specific.inchi_key[:SKELETON_LENGTH] != generic.inchi_key[:SKELETON_LENGTH]:
        return False
    return _get_stereo_descriptors(specific) > _get_stereo_descriptors(generic)


def find_stereo_variants(compound: Compound) -> list[Compound]:
    """Return the more and the less specific forms of a compound. An enantiomer or an epimer is neither."""
    rows = load_compound_table().find_rows("skeleton", (compound.inchi_key or "")[:SKELETON_LENGTH])
    others = map(get_compound, rows)
    return [other for other in others if is_stereo_refinement(other, compound) or is_stereo_refinement(compound, other)]


@lru_cache(maxsize=16_384)
def _count_heavy_atoms(formula: str) -> tuple[dict[str, float], bool]:
    """Return the atom counts without hydrogen, and whether the formula is free of residues."""
    atom_counts, is_exact = parse_formula(formula)
    return {symbol: count for symbol, count in atom_counts.items() if symbol != "H" and count}, is_exact


def _compare_formula(compound: Compound, formula: str | None) -> _Agreement:
    if not formula or not compound.formula:
        return _Agreement.UNCHECKED
    (stated, stated_is_exact), (actual, actual_is_exact) = map(_count_heavy_atoms, (formula, compound.formula))
    if not stated_is_exact:  # a complete structure must at least contain the atoms outside the stated residue
        fits = not actual_is_exact or all(actual.get(symbol, 0) >= stated[symbol] for symbol in _NON_METALS & {*stated})
        return _Agreement.UNCHECKED if fits else _Agreement.CONFLICT
    if not actual_is_exact:
        fits = all(stated.get(symbol, 0) >= count for symbol, count in actual.items() if symbol != "R")
        return _Agreement.GENERIC if fits else _Agreement.CONFLICT
    if stated == actual:
        return _Agreement.EXACT
    if "C" in actual and actual == {symbol: count for symbol, count in stated.items() if symbol in _NON_METALS}:
        return _Agreement.WITHOUT_METALS
    return _Agreement.CONFLICT


def _find_by_inchi_key(text: str) -> list[Compound]:
    match = _INCHI_KEY.fullmatch(text.upper())
    return list(map(get_compound, load_compound_table().find_rows("inchi_key", match[1]))) if match else []


def resolve_smiles(smiles: str) -> Compound | None:
    """Return the table's compound with that structure, or else a new one. None if `smiles` is invalid."""
    if (molecule := describe_molecule(smiles)) is None:
        return None
    if molecule.inchi_key and (matches := _find_by_inchi_key(molecule.inchi_key)) and matches[0].smiles:
        return matches[0]
    key = molecule.inchi_key[:INCHI_KEY_LENGTH] if molecule.inchi_key else molecule.smiles
    return Compound(key, -1, None, molecule.smiles, molecule.inchi_key, molecule.formula, molecule.charge, False)


def _find_by_id(identifier: str, *, fold_case: bool = False) -> list[Compound]:
    table, key = load_compound_table(), normalise_id(identifier)
    return list(
        map(get_compound, table.find_rows("folded_id", key.lower()) if fold_case else table.find_rows("id", key))
    )


def _find_by_annotation(namespace: str, identifier: str) -> list[Compound]:
    if namespace in ("inchi_key", "inchikey"):
        return _find_by_inchi_key(identifier)
    prefix = _ID_PREFIXES.get(namespace)
    return [] if prefix is None else _find_by_id(prefix + identifier.removeprefix(prefix))


def _find_by_name(name: str, *, fold_case: bool = True) -> list[Compound]:
    table = load_compound_table()
    rows = table.find_rows("folded_name", normalise_name(name)) if fold_case else table.find_rows("name", name)
    return list(map(get_compound, rows))


def strip_name_suffixes(name: str) -> str:
    """Remove the formula or the chain length that BiGG appends to a name."""
    return _CHAIN_LENGTH_SUFFIX.sub("", _FORMULA_SUFFIX.sub("", name.strip()))


def _narrow_choices(choices: list[Compound], name: str) -> list[Compound]:
    """Prefer full structures, then the least specific stereochemistry, then a compound whose main name is `name`."""
    choices = [c for c in choices if c.inchi_key] or [c for c in choices if c.smiles] or choices
    choices = [choice for choice in choices if not any(is_stereo_refinement(choice, other) for other in choices)]
    return [choice for choice in choices if normalise_name(choice.name or "") == normalise_name(name)] or choices


def _find_structure(compound: Compound) -> Compound:
    """Replace an entry that has no structure with the one full structure of the same name, if there is one."""
    if compound.smiles or not compound.name:
        return compound
    name = strip_name_suffixes(compound.name)
    choices = _narrow_choices([choice for choice in _find_by_name(name) if choice.inchi_key], name)
    return choices[0] if len(choices) == 1 else compound


def find_candidates(text: str) -> list[Compound]:
    """Return every compound that typed text may mean, from the first interpretation that matches any.

    In order: an InChIKey or InChI, `namespace:id`, an id, a name in its exact case, an id in any case, a name in any
    case, and SMILES. So `CO` is carbon monoxide, and methanol's SMILES must be written `OC`.
    """
    text = text.strip()
    namespace, _, identifier = text.partition(":")
    namespace, is_id = namespace.lower(), bool(_ID.fullmatch(text))
    smiles = convert_inchi(text) if text.startswith("InChI=") else text
    matches = (
        _find_by_inchi_key(text)
        or (identifier and _find_by_annotation(_NAMESPACE_ALIASES.get(namespace, namespace), identifier))
        or (is_id and _find_by_id(text))
        or _find_by_name(text, fold_case=False)
        or (is_id and _find_by_id(text, fold_case=True))
        or _find_by_name(text)
    )
    if matches:
        return list(dict.fromkeys(map(_find_structure, matches)))
    compound = resolve_smiles(smiles) if smiles else None
    return [compound] if compound else []


def find_compounds(text: str) -> list[Compound]:
    """Return the compound that typed text means: none if it is unknown, and the choices if it is ambiguous."""
    return _narrow_choices(find_candidates(text), text)


def _resolve_stated_structure(annotations: Annotations) -> Iterator[Compound]:
    inchi_smiles = map(convert_inchi, annotations.get("inchi", ()))
    for source in annotations.get("smiles", ()), inchi_smiles:
        yield from filter(None, map(resolve_smiles, filter(None, source)))


def _generate_matches(query: CompoundQuery) -> Iterator[tuple[Compound, _Agreement]]:
    """Yield matches from the most to the least reliable source, each with the least agreement that it requires."""
    annotations = {namespace.lower(): values for namespace, values in (query.annotations or {}).items()}
    for compound in _resolve_stated_structure(annotations):
        yield compound, _Agreement.GENERIC
    if query.id and query.id.isdigit():  # a row number, which identifies nothing
        query = query._replace(id=None)
    is_id = bool(query.id and _ID.fullmatch(query.id))
    id_matches = _find_by_id(query.id) if query.id and is_id else []
    for compound in id_matches:
        yield compound, _Agreement.GENERIC
    votes = Counter(
        compound
        for namespace, identifiers in annotations.items()
        for compound in dict.fromkeys(
            match for identifier in identifiers for match in _find_by_annotation(namespace, identifier)
        )
    )
    for compound, _ in votes.most_common():
        yield compound, _Agreement.UNCHECKED  # a specific lipid is often annotated with its whole class
    for compound in id_matches:
        yield _find_structure(compound), _Agreement.UNCHECKED
    for name in dict.fromkeys([query.name, strip_name_suffixes(query.name)] if query.name else ()):
        yield from _generate_unambiguous(_find_by_name(name), name, query.formula)
    if query.id and not id_matches:  # the id may itself be a name, or an id in another case
        candidates = _find_by_inchi_key(query.id) or _find_by_name(query.id, fold_case=False)
        candidates = candidates or (is_id and _find_by_id(query.id, fold_case=True)) or _find_by_name(query.id)
        yield from _generate_unambiguous(candidates, query.id, query.formula)


def _generate_unambiguous(
    candidates: list[Compound], name: str, formula: str | None
) -> Iterator[tuple[Compound, _Agreement]]:
    """A name is weak evidence, so an exact stated formula must confirm it."""
    is_checkable = bool(formula and _count_heavy_atoms(formula)[1])
    required = _Agreement.WITHOUT_METALS if is_checkable else _Agreement.UNCHECKED
    choices = _narrow_choices([c for c in candidates if _compare_formula(c, formula) >= required], name)
    if len(choices) == 1:
        yield choices[0], required


def resolve_compound(query: CompoundQuery) -> Compound | None:
    """Return the first match that has a structure and agrees with the formula, or else the first without a structure.

    The table's energy is kept only if it is for the stated formula: not for a complex without its metal, nor for a
    fragment that stands for a protein.
    """
    annotations = tuple((namespace, tuple(ids)) for namespace, ids in (query.annotations or {}).items())
    return _resolve_cached(query.id, query.name, query.formula, annotations)


@lru_cache(maxsize=16_384)  # a fill resolves each compound in every compartment, in matching and again in prediction
def _resolve_cached(
    identifier: str | None, name: str | None, formula: str | None, annotations: tuple[tuple[str, tuple[str, ...]], ...]
) -> Compound | None:
    query = CompoundQuery(identifier, name, formula, {namespace: list(ids) for namespace, ids in annotations})
    fallback = None
    for compound, required in _generate_matches(query):
        agreement = _compare_formula(compound, query.formula)
        if agreement < required:
            continue
        if compound.smiles:
            is_other_species = query.formula and agreement < _Agreement.EXACT
            return replace(compound, has_energy=False) if is_other_species and compound.has_energy else compound
        fallback = fallback or compound
    return fallback
