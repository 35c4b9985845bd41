from dataclasses import replace

import pytest

from models.chemistry import resolver
from models.chemistry.identifiers import MetaboliteIndex
from models.chemistry.node_compounds import NodeCompounds, is_chemical
from models.chemistry.resolver import CompoundQuery, find_compounds, get_cross_references, resolve_compound
from models.core.nodes import Nodes
from tests.models.textbook import load_textbook


def find_key(text):
    (compound,) = find_compounds(text)
    return compound.key


@pytest.fixture(scope="module")
def core():
    return NodeCompounds(MetaboliteIndex(load_textbook().nodes))


def find_node_ids(compounds, text):
    return [[compounds.metabolites.nodes.ids[node] for node in match.nodes] for match in compounds.find_matches(text)]


@pytest.mark.parametrize(
    "spellings",
    [
        ("cit", "CIT", "cpd00137", "C00158", "kegg:C00158", "Citric Acid", "OC(=O)CC(O)(CC(O)=O)C(O)=O"),
        ("glc__D", "glc-D", "glucose", "D-Glucose", "CHEBI:4167", "WQZGKKKJIJFFOK-GASJEMHNSA-N"),
        ("h2o", "water", "H2O", "InChI=1S/H2O/h1H2"),
        ("thf", "cpd00087", "cpd29254"),
        ("udcpdp", "cpd02229"),
        ("but", "butyrate", "cpd00211"),
        ("cobalt2", "Co2+"),
        ("co2", "CO2", "Co2", "carbon dioxide"),
        ("pi", "Pi", "phosphate"),
    ],
)
def test_spellings_of_one_compound_share_a_key(spellings):
    assert len(set(map(find_key, spellings))) == 1


@pytest.mark.parametrize(
    "pair", [("ala__L", "ala__D"), ("lac__L", "lac__D"), ("fumarate", "maleate"), ("fe2", "fe3"), ("glc__D", "gal")]
)
def test_isomers_have_different_keys(pair):
    assert find_key(pair[0]) != find_key(pair[1])


@pytest.mark.parametrize("text", ["", " ", "foo", "not a compound", "kegg:", "InChI=1S/nonsense", "\ud800"])
def test_unknown_text_matches_nothing(text):
    assert find_compounds(text) == []


def test_smiles_outside_the_table_gives_a_new_compound():
    (compound,) = find_compounds("FC(F)(F)c1cc(Br)cc(C#N)c1OCCCI")
    assert (compound.row, compound.formula, compound.has_energy) == (-1, "C11H8BrF3INO", False)


def test_match_that_conflicts_with_the_formula_is_skipped():
    assert resolve_compound(CompoundQuery("atp", formula="C6H12O6")) is None
    assert resolve_compound(CompoundQuery("atp", "glucose", "C6H12O6")).key == find_key("glc__D")


def test_formula_with_a_residue_rejects_a_structure_that_lacks_its_atoms():
    assert resolve_compound(CompoundQuery("glc__D", formula="C27H51N2O8PRS")) is None
    assert resolve_compound(CompoundQuery("ACP", formula="C11H21N2O7PRS")).smiles


def test_annotation_identifies_an_opaque_id():
    query = CompoundQuery("s_0434", formula="C10H12N5O13P3", annotations={"kegg.compound": ["C00002"]})
    assert "cpd00002" in get_cross_references(resolve_compound(query))["seed.compound"]


def test_specific_lipid_does_not_resolve_to_its_class():
    query = CompoundQuery("x1", "Phosphatidylethanolamine", "C29H58NO8P", {"kegg.compound": ["C00350"]})
    assert resolve_compound(query) is None


def test_metal_complex_has_identity_but_no_energy():
    compound = resolve_compound(CompoundQuery("pheme", formula="C34H30FeN4O4"))
    assert compound.smiles
    assert not compound.has_energy


def test_core_model_nodes_all_have_structures(core):
    assert all(compound.smiles for compound in core.compounds)


def test_find_matches_returns_every_compartment(core):
    for text in "pyr", "PYR", "pyruvic acid", "cpd00020", "CC(=O)C(O)=O":
        assert find_node_ids(core, text) == [["pyr_c", "pyr_e"]]


def test_find_matches_returns_table_compound_without_nodes(core):
    (match,) = core.find_matches("urea")
    assert (match.nodes, match.compound.formula) == ((), "CH4N2O")


def test_find_matches_prefers_own_names():
    nodes = replace(Nodes.from_ids(["x_c", "glc__D_c"]), names=["Glucose", None], compartments=["c", "c"])
    assert find_node_ids(NodeCompounds(MetaboliteIndex(nodes)), "glucose") == [["x_c"]]


def test_find_matches_lists_stereoisomers_of_an_unspecific_name():
    compounds = NodeCompounds(MetaboliteIndex(Nodes.from_ids(["lac__D_c", "lac__L_c"])))
    assert find_node_ids(compounds, "lactate") == [["lac__D_c"], ["lac__L_c"]]
    assert find_node_ids(compounds, "L-lactic acid") == [["lac__L_c"]]


def test_is_chemical_rejects_words_without_opening_the_table(monkeypatch):
    monkeypatch.setattr(resolver, "load_compound_table", None)
    words = MetaboliteIndex(Nodes.from_ids(["water", "oxygen", "glucose", "Smith"]))
    assert not is_chemical(words, directed=False)
    assert not is_chemical(words, directed=True)
    assert is_chemical(MetaboliteIndex(Nodes.from_ids(["glucose", "ATP", "ADP", "NADH"])), directed=True)
    assert is_chemical(MetaboliteIndex(load_textbook().nodes), directed=False)
