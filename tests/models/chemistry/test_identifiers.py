from dataclasses import replace

import pytest

from models.chemistry.formulas import parse_formula
from models.chemistry.id_normalisation import generate_id_variants
from models.chemistry.identifiers import MetaboliteIndex
from models.core.nodes import Nodes

BIGG_NODES = replace(
    Nodes.from_ids(["glc__D_c", "glc__D_e", "fe2_e", "fe3_e"]),
    names=["D-Glucose", "D-Glucose", "Iron", "Iron"],
    annotations=[{"seed.compound": ["cpd00027"], "chebi": ["CHEBI:4167"], "sbo": ["SBO:0000247"]}, None, None, None],
)
SEED_NODES = replace(
    Nodes.from_ids(["cpd00027_c0", "cpd00027_e0"]),
    names=["D-Glucose-c0", "D-Glucose-e0"],
    annotations=[{"bigg.metabolite": ["glc__D"]}] * 2,
)


@pytest.mark.parametrize("nodes", [BIGG_NODES, SEED_NODES])
def test_find_external_accepts_id_variants_and_names(nodes):
    identifiers = "glc__D glc__D_e M_glc__D_e glc-D[e] EX_glc__D_e R_EX_glc_D(e) cpd00027 EX_cpd00027_e0 d-glucose"
    assert {identifier: MetaboliteIndex(nodes).find_external(identifier) for identifier in identifiers.split()} == {
        identifier: [1] for identifier in identifiers.split()
    }


def test_find_external_handles_unknown_internal_and_ambiguous_compounds():
    assert [MetaboliteIndex(BIGG_NODES).find_external(text) for text in ("xyl__D", "glc__D_c", "iron")] == [
        [],
        [],
        [2, 3],
    ]


def test_find_in_compartment_accepts_id_or_cross_reference():
    bigg, seed = MetaboliteIndex(BIGG_NODES), MetaboliteIndex(SEED_NODES)
    assert (bigg.cytosol, bigg.external, seed.cytosol, seed.external) == ("c", "e", "c0", "e0")
    assert (
        bigg.find_in_compartment("c", "CHEBI:4167"),
        bigg.find_in_compartment("e", "cpd00027"),
        seed.find_in_compartment("c0", "atp", "glc__D"),
    ) == (0, 1, 0)
    assert bigg.find_in_compartment("c", "fe2", "SBO:0000247") is None


def test_metabolite_index_infers_locations_from_compartment_names():
    nodes = replace(Nodes.from_ids(["s_1", "s_2", "s_3"]), compartments=["k1", "k2", "p"])
    model = MetaboliteIndex(nodes, {"k1": "Extracellular space", "k2": "cytoplasm", "p": "peroxisome"})
    assert (model.external, model.cytosol, model.locations) == ("k1", "k2", ["e", "c", "x"])


def test_parse_formula_uses_first_of_several():
    assert parse_formula("HPO4;H2O4P") == ({"H": 1, "P": 1, "O": 4}, True)
    assert not parse_formula("C2H4;C3H6")[1]


@pytest.mark.parametrize("pair", [("cpd00001[0]", "cpd00001_c0"), ("26dap-LL_c", "26dap_LL_c")])
def test_generate_id_variants_is_symmetric(pair):
    first, second = pair
    assert first in generate_id_variants(second)
    assert second in generate_id_variants(first)
