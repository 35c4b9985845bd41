import numpy as np

from tests.app.formats.support import get_equations, get_import_error, get_listings, get_node_attributes, import_content

REACTIONS = """id	name	stoichiometry	equation	reversibility	aliases	ec_numbers	status	is_obsolete
rxn1	one	-1:cpd01:0:"H2O";2:cpd02:1:"a; b"	(1) cpd01[0] => (2) cpd02[1]	>	BiGG: A; B	1.1.1.1|2.1.1.-	OK	0
rxn2	two	-1:cpd01:0:"H2O";0.5:cpd03:0:"c"	(1) cpd01[0] <= (0.5) cpd03[0]	<	null	null	MI:C:1|CI:1	0
rxn3	null	-1:cpd03:0:0:"c";1:cpd02:1:0:"a; b"	(1) cpd03[0] <=> (1) cpd02[1]	?	null	null	OK	0
rxn4	old	-1:cpd01:0:"H2O";2:cpd02:1:"a; b"	(1) cpd01[0] <=> (2) cpd02[1]	=	null	null	OK	1
"""
COMPOUNDS = """id	name	formula	mass	inchikey	charge	is_obsolete	linked_compound	aliases
cpd01	Water	H2O	18.0	XLY	0	0	null	Name: aqua|BiGG: h2o; oh1|ChEBI: 15377
cpd02	Polymer	null	10000000	null	10000000	0	null	null
cpd09	Unused	C	12	null	0	0	null	null
"""


def test_modelseed_reader_parses_reactions():
    imported = import_content(REACTIONS)
    pool = imported.hypergraph
    assert get_equations(imported)[:3] == [
        "cpd01[0] -> 2 cpd02[1]",
        "0.5 cpd03[0] -> cpd01[0]",
        "cpd03[0] <=> cpd02[1]",
    ]
    np.testing.assert_equal(pool.bounds, [[0, 1000], [0, 1000], [np.nan, np.nan], [-1000, 1000]])
    assert (pool.unbalanced.tolist(), get_listings(imported)["pseudo"]) == (
        [False, True, False, False],
        ["rxn4 (obsolete)"],
    )
    assert pool.edge_annotations[0] == {
        "seed.reaction": ["rxn1"],
        "bigg.reaction": ["A", "B"],
        "ec-code": ["1.1.1.1", "2.1.1.-"],
    }
    assert (get_node_attributes(imported, "cpd02[1]"), pool.edge_names[2]) == (
        ("cpd02[1]", "a; b", None, None, "1"),
        None,
    )


def test_modelseed_reader_annotates_only_existing_nodes():
    imported = import_content(REACTIONS, node_table=COMPOUNDS)
    nodes = imported.hypergraph.nodes
    assert (nodes.formulas, nodes.charges, nodes.features) == (["H2O", None, None], [0, None, None], None)
    assert nodes.annotations[0] == {
        "seed.compound": ["cpd01"],
        "bigg.metabolite": ["h2o", "oh1"],
        "chebi": ["CHEBI:15377"],
        "inchikey": ["XLY"],
    }


def test_modelseed_reader_rejects_invalid_tables():
    assert "Line 3" in str(get_import_error(REACTIONS.replace("0.5:cpd03", "half:cpd03")))
    assert "no node has one of its ids" in str(get_import_error("a -> b", node_table=COMPOUNDS))
