"""RDKit behind one module: parsing SMILES, InChIKeys and count fingerprints.

RDKit is imported on first use, so a process that only reads the compound table does not load it.
"""

from collections import Counter
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from models.chemistry.formulas import parse_formula
from models.core.arrays import Ints

LEVELS = ("elements", "radius 0", "radius 1", "radius 2", "radius 2 with chirality", "carbon skeleton", "molecule")
LEVEL_SHIFT = 28
"""A fingerprint key is `level << LEVEL_SHIFT | hash`, so sorted keys are grouped by level."""
MAX_SMILES_LENGTH = 5_000  # RDKit recurses along a molecule, and a far longer one overflows its stack
MAX_DRAWN_ATOMS = 500

_SKELETON_LEVEL, _MOLECULE_LEVEL = LEVELS.index("carbon skeleton"), LEVELS.index("molecule")
_HASH_MASK = (1 << LEVEL_SHIFT) - 1
_MAX_MOVE_DISTANCE, _MAX_MOVE_ATTEMPTS = 3, 6
_MAX_COUNT = np.iinfo(np.int16).max


class Fingerprint(NamedTuple):
    """Substructure counts of one molecule, at each of `LEVELS`."""

    keys: Ints  # int32, sorted
    counts: Ints  # int16


class Molecule(NamedTuple):
    """What a SMILES string says of a compound."""

    smiles: str  # canonical
    formula: str  # with R for each wildcard atom
    charge: int
    inchi_key: str | None  # None if it has a wildcard atom


def _parse_smiles(smiles: str) -> Any:
    from rdkit import Chem, rdBase

    if not smiles or len(smiles) > MAX_SMILES_LENGTH or not smiles.isascii() or len(smiles.split()) != 1:
        return None
    with rdBase.BlockLogs():
        return Chem.MolFromSmiles(smiles)


def _count_elements(molecule: Any) -> Counter[str]:
    from rdkit.Chem import rdMolDescriptors

    formula = rdMolDescriptors.CalcMolFormula(molecule).replace("*", "R").split("+")[0].split("-")[0]
    return parse_formula(formula)[0]


def format_formula(atom_counts: Counter[str]) -> str:
    """Return the formula in Hill order."""
    leading = ("C", "H") if atom_counts["C"] else ()
    symbols = [*leading, *sorted(atom_counts.keys() - set(leading))]
    counts = ((symbol, int(atom_counts[symbol])) for symbol in symbols)
    return "".join(symbol if count == 1 else f"{symbol}{count}" for symbol, count in counts if count)


@lru_cache(maxsize=4096)
def describe_molecule(smiles: str) -> Molecule | None:
    """Return None if `smiles` is not a valid molecule."""
    from rdkit import Chem, rdBase
    from rdkit.Chem import rdinchi

    if (molecule := _parse_smiles(smiles)) is None:
        return None
    with rdBase.BlockLogs():
        inchi_key = None if "*" in smiles else rdinchi.MolToInchiKey(molecule) or None
    formula = format_formula(_count_elements(molecule))
    return Molecule(Chem.MolToSmiles(molecule), formula, Chem.GetFormalCharge(molecule), inchi_key)


def convert_inchi(inchi: str) -> str | None:
    """Return the SMILES of an InChI string, or None if it is invalid."""
    from rdkit import Chem, rdBase

    if len(inchi) > MAX_SMILES_LENGTH or not inchi.isascii():
        return None
    with rdBase.BlockLogs():
        molecule = Chem.MolFromInchi(inchi)  # type: ignore[no-untyped-call]
    return None if molecule is None else str(Chem.MolToSmiles(molecule))


@cache
def _create_generators() -> tuple[Any, ...]:
    """Return a Morgan generator for each of the levels from radius 0 to radius 2 with chirality.

    Redundant environments are kept, so that each atom counts once per radius and unchanged atoms cancel exactly.
    """
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    settings = ((0, False), (1, False), (2, False), (2, True))
    return tuple(
        GetMorganGenerator(radius=radius, includeChirality=chirality, includeRedundantEnvironments=True)
        for radius, chirality in settings
    )


@cache
def _create_uncharger() -> Any:
    from rdkit.Chem.MolStandardize import rdMolStandardize

    return rdMolStandardize.Uncharger(canonicalOrder=True, force=True)


@cache
def _create_skeleton_tools() -> tuple[Any, Any]:
    from rdkit import Chem
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    return Chem.MolFromSmarts("[!#6]"), GetMorganGenerator(
        radius=2, useBondTypes=False, includeRedundantEnvironments=True
    )


def _count_skeleton_environments(molecule: Any) -> dict[int, int]:
    """Count the environments in the graph of carbon atoms, which only making or breaking a C-C bond changes."""
    from rdkit import Chem

    heteroatom, generator = _create_skeleton_tools()
    skeleton = Chem.DeleteSubstructs(molecule, heteroatom)
    if not skeleton.GetNumAtoms():
        return {}
    invariants = [1] * skeleton.GetNumAtoms()
    environments = generator.GetSparseCountFingerprint(skeleton, customAtomInvariants=invariants).GetNonzeroElements()
    del environments[1]  # radius 0, which is the carbon count
    return {_SKELETON_LEVEL << LEVEL_SHIFT | key & _HASH_MASK: count for key, count in environments.items()}


def compute_fingerprint(smiles: str) -> Fingerprint | None:
    """Count the substructures of the neutral form, so that protonation does not matter. None if `smiles` is invalid.

    The proton has an empty fingerprint.
    """
    from rdkit import Chem, rdBase

    if smiles == "[H+]":
        return Fingerprint(np.empty(0, np.int32), np.empty(0, np.int16))
    if (molecule := _parse_smiles(smiles)) is None:
        return None
    if "+" in smiles or "-]" in smiles:
        with rdBase.BlockLogs():
            neutral = _create_uncharger().uncharge(molecule)
            if not Chem.SanitizeMol(neutral, catchErrors=True):
                molecule = neutral
    elements = _count_elements(molecule)
    elements["H"] -= Chem.GetFormalCharge(molecule)  # a remaining charge counts as protons, so H tracks redox state
    counts = {int.from_bytes(symbol.encode()): int(count) for symbol, count in elements.items() if count}
    radius_0, radius_1, radius_2, chiral = (
        generator.GetSparseCountFingerprint(molecule).GetNonzeroElements() for generator in _create_generators()
    )
    # RDKit's fingerprint of a radius includes those of the smaller radii, which have levels of their own here.
    levels = ((radius_0, ()), (radius_1, radius_0), (radius_2, radius_1), (chiral, radius_1))
    for level, (environments, excluded) in enumerate(levels, 1):
        prefix = level << LEVEL_SHIFT
        counts.update({prefix | key & _HASH_MASK: count for key, count in environments.items() if key not in excluded})
    counts |= _count_skeleton_environments(molecule)
    counts[_MOLECULE_LEVEL << LEVEL_SHIFT | sum(key * count for key, count in chiral.items()) & _HASH_MASK] = 1
    keys = np.fromiter(counts, np.int32, len(counts))
    values = np.fromiter(counts.values(), np.int64, len(counts))
    order = keys.argsort()
    return Fingerprint(keys[order], np.minimum(values[order], _MAX_COUNT).astype(np.int16))


def move_substituent(smiles: str, rng: np.random.Generator) -> str | None:
    """Return a positional isomer, or None: one substituent moves to a nearby atom of the same element."""
    from rdkit import Chem, rdBase

    if (molecule := _parse_smiles(smiles)) is None:
        return None
    bonds = molecule.GetSubstructMatches(_create_substituent_pattern(), uniquify=False)
    distances, original = Chem.GetDistanceMatrix(molecule), Chem.MolToSmiles(molecule, isomericSmiles=False)
    for bond in rng.permutation(len(bonds))[:_MAX_MOVE_ATTEMPTS].tolist():
        source, substituent = bonds[bond]
        is_nearby = (distances[source] <= _MAX_MOVE_DISTANCE) & (distances[source] < distances[substituent])
        element = molecule.GetAtomWithIdx(source).GetAtomicNum()
        atoms = map(molecule.GetAtomWithIdx, np.flatnonzero(is_nearby & (distances[source] > 0)).tolist())
        targets = [atom.GetIdx() for atom in atoms if atom.GetAtomicNum() == element and atom.GetNumImplicitHs()]
        if targets:
            edited = Chem.RWMol(molecule)
            edited.RemoveBond(source, substituent)
            edited.AddBond(targets[rng.integers(len(targets))], substituent, Chem.BondType.SINGLE)
            edited.GetAtomWithIdx(source).SetNoImplicit(False)
            with rdBase.BlockLogs():
                is_valid = not Chem.SanitizeMol(edited, catchErrors=True)
            if is_valid and Chem.MolToSmiles(edited, isomericSmiles=False) != original:
                return str(Chem.MolToSmiles(edited))
    return None


@cache
def _create_substituent_pattern() -> Any:
    from rdkit import Chem

    return Chem.MolFromSmarts("[D2,D3,D4]-!@[!#1]")


@lru_cache(maxsize=256)
def draw_molecule(smiles: str) -> str | None:
    """Return an SVG drawing with a transparent background, sized to fit. None if `smiles` is invalid or too large."""
    from rdkit import rdBase
    from rdkit.Chem.Draw import rdMolDraw2D

    if (molecule := _parse_smiles(smiles)) is None or molecule.GetNumAtoms() > MAX_DRAWN_ATOMS:
        return None
    canvas: Any = rdMolDraw2D.MolDraw2DSVG(-1, -1)
    canvas.drawOptions().clearBackground = False
    with rdBase.BlockLogs():
        rdMolDraw2D.PrepareAndDrawMolecule(canvas, molecule)
    canvas.FinishDrawing()
    return str(canvas.GetDrawingText())
