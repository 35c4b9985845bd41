import numpy as np
import pytest
from rdkit import Chem

from models.chemistry.molecules import LEVEL_SHIFT, LEVELS, compute_fingerprint, describe_molecule, move_substituent

L_ALANINE, D_ALANINE = "C[C@H](N)C(=O)O", "C[C@@H](N)C(=O)O"


def get_levels(smiles):
    keys, counts = compute_fingerprint(smiles)
    pairs = list(zip(keys.tolist(), counts.tolist(), strict=True))
    return [{key: count for key, count in pairs if key >> LEVEL_SHIFT == level} for level in range(len(LEVELS))]


def find_changed_levels(first, second):
    return [name for name, a, b in zip(LEVELS, get_levels(first), get_levels(second), strict=True) if a != b]


def test_fingerprint_counts_each_atom_once_per_level():
    smiles = "CC(=O)Nc1ccccc1"
    molecule = Chem.MolFromSmiles(smiles)
    totals = [sum(level.values()) for level in get_levels(smiles)]
    assert totals[:5] == [Chem.AddHs(molecule).GetNumAtoms(), *[molecule.GetNumAtoms()] * 4]


def test_fingerprint_ignores_protonation_and_atom_order():
    np.testing.assert_array_equal(compute_fingerprint("C[C@H]([NH3+])C([O-])=O"), compute_fingerprint(L_ALANINE))
    np.testing.assert_array_equal(compute_fingerprint("OCC"), compute_fingerprint("CCO"))


def test_fingerprints_of_enantiomers_differ_only_in_chiral_levels():
    assert find_changed_levels(L_ALANINE, D_ALANINE) == ["radius 2 with chirality", "molecule"]


def test_skeleton_level_changes_only_with_carbon_bonds():
    assert "carbon skeleton" not in find_changed_levels("CC(O)C(=O)O", "CC(=O)C(=O)O")
    assert "carbon skeleton" in find_changed_levels("CC(C)CC(N)C(=O)O", "CCC(C)C(N)C(=O)O")


@pytest.mark.parametrize("text", ["", "glucose", "C(C", "C C", "Cé", "C" * 5001])
def test_invalid_smiles_gives_none(text):
    assert compute_fingerprint(text) is None
    assert describe_molecule(text) is None


def test_describe_molecule_gives_formula_charge_and_key():
    assert describe_molecule("[O-]C(C)=O") == ("CC(=O)[O-]", "C2H3O2", -1, "QTBSBXVTEAMEQO-UHFFFAOYSA-M")
    assert describe_molecule("CC(=O)S*")[1:] == ("C2H3ORS", 0, None)


def test_move_substituent_gives_a_different_isomer():
    rng, original = np.random.default_rng(0), describe_molecule("Cc1ccc(Cl)cc1")
    isomers = [describe_molecule(move_substituent(original.smiles, rng)) for _ in range(10)]
    assert {isomer.formula for isomer in isomers} == {original.formula}
    assert original not in isomers
    assert move_substituent("O", rng) is None
