import pytest
from rdkit import Chem
from rdkit.Chem import rdChemReactions, rdDepictor

from tests.app.formats.support import get_equations, get_import_error, import_content

SMILES = ["C[C@H](N)C(=O)O.OCC>>C[C@H](N)C(=O)OCC.O", "c1cc[nH]c1.C/C=C/CBr.[Na+]>>C/C=C/Cn1cccc1"]


def make_rxn_block(smiles, v3000=False):
    reaction = rdChemReactions.ChemicalReaction()
    adders = reaction.AddReactantTemplate, reaction.AddProductTemplate
    for add_molecule, side in zip(adders, smiles.split(">>"), strict=True):
        for text in side.split("."):
            molecule = Chem.MolFromSmiles(text)
            rdDepictor.Compute2DCoords(molecule)
            Chem.Kekulize(molecule, clearAromaticFlags=True)
            add_molecule(molecule)
    return rdChemReactions.ReactionToRxnBlock(reaction, forceV3000=v3000)


@pytest.mark.parametrize("v3000", [False, True])
@pytest.mark.parametrize("smiles", SMILES)
def test_rxn_file_equals_reaction_smiles(smiles, v3000):
    assert get_equations(import_content(make_rxn_block(smiles, v3000))) == get_equations(import_content(smiles))


def test_rd_file_has_a_reaction_per_record():
    records = (
        f"$RFMT $RIREG {id}\n{make_rxn_block(smiles)}$DTYPE YIELD\n$DATUM 90\n" for id, smiles in enumerate(SMILES)
    )
    imported = import_content(("$RDFILE 1\n$DATM 01/01/21\n" + "".join(records)).replace("\n", "\r\n"))
    assert get_equations(imported) == get_equations(import_content("\n".join(SMILES)))
    assert imported.hypergraph.edge_ids == ["0", "1"]


def test_truncated_rxn_file_is_rejected():
    assert "MDL RXN record 1" in str(get_import_error(make_rxn_block(SMILES[0])[:-100]))
