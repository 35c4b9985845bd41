import gzip
from pathlib import Path

import cobra
import pytest

from models.core.errors import UntrainableError
from models.learning.dataset import Dataset
from models.learning.settings import TrainingSettings
from models.training import check_trainable
from tests.app.formats.support import (
    get_equations,
    get_import_error,
    get_listings,
    get_node_attributes,
    import_content,
    make_sbml,
)

DIALECTS = ["fbc2", "fbc1", "level2"]
SPECIES = ["M_a_c", "M_b_c", "M_c_c"]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_sbml_bounds_determine_direction(dialect):
    bounds = [(-1000, 0), (0, 1000), (-1000, 1000), (0, 0), (-10, -1)]
    imported = import_content(
        make_sbml(SPECIES, [(f"R_{row}", "2*M_a_c", "M_b_c", *pair) for row, pair in enumerate(bounds)], dialect)
    )
    assert get_equations(imported) == ["b_c -> 2 a_c", "2 a_c -> b_c", "2 a_c <=> b_c", "2 a_c -> b_c", "b_c -> 2 a_c"]
    assert get_listings(imported)["reversed"] == ["0", "4"]


def test_sbml_reversible_attribute_applies_without_bounds():
    document = make_sbml(SPECIES, [("R_1", "M_a_c", "M_b_c", 0, 0), ("R_2", "M_b_c", "M_c_c", 0, 0)], "level2").replace(
        "_BOUND", ""
    )
    assert get_equations(import_content(document.replace('reversible="true"', 'reversible="false"', 1))) == [
        "a_c -> b_c",
        "b_c <=> c_c",
    ]


@pytest.mark.parametrize(
    ("sbml_id", "expected_id"),
    [
        ("M_glc__D_e", "glc__D_e"),
        ("M_glc__45__D_e", "glc-D_e"),
        ("M_glc_DASH_D_e", "glc-D_e"),
        ("M_glc_D_e", "glc_D_e"),
        ("M_glc__D__91__e__93__", "glc__D[e]"),
        ("M_glc_DASH_D_LPAREN_e_RPAREN_", "glc-D(e)"),
    ],
)
def test_sbml_id_variants_resolve_to_same_node(sbml_id, expected_id):
    imported = import_content(make_sbml([sbml_id], [("R_EX_glc_LPAREN_e_RPAREN_", sbml_id, "", 0, 10)]))
    assert imported.hypergraph.edge_ids == ["EX_glc(e)"]
    for variant in sbml_id, expected_id, "glc__D_e", "M_glc__D_e", "glc-D[e]":
        assert get_node_attributes(imported, variant)[0] == expected_id


def test_sbml_colliding_ids_stay_distinct_and_are_reported():
    species = ["M_x_DASH_L_c", "M_x__45__L_c"]
    imported = import_content(make_sbml(species, [("R_1", *species, 0, 10)]))
    assert imported.hypergraph.nodes.index == {species[0]: 0, species[1]: 1}
    assert get_listings(imported)["id_collisions"] == [" | ".join(species)]


def _make_chain_hypergraph(pattern, compartment, step=1):
    species = [pattern.format(index) for index in range(60)]
    reactions = [(f"R_{n}", f"{species[n]} {species[n - 7]}", species[n - step], 0, 10) for n in range(60)]
    return import_content(make_sbml(species, reactions, compartments=[compartment])).hypergraph


def test_pool_matches_across_id_variants_and_compartment_prefixes():
    model, pool = _make_chain_hypergraph("M_m{}_DASH_L_c", "c"), _make_chain_hypergraph("M_m{}__L_c", "C_c", step=2)
    assert set(pool.nodes.compartments) == set(model.nodes.compartments) == {"c"}
    assert [model.nodes.index[id] for id in pool.nodes.ids] == list(range(60))
    assert check_trainable(model, TrainingSettings(), pool) is not None


def test_pool_namespace_mismatch_error_includes_example_ids():
    with pytest.raises(UntrainableError, match=r"cpd000\d+_c0") as exc_info:
        check_trainable(
            _make_chain_hypergraph("M_cpd000{}_c0", "c0"),
            TrainingSettings(),
            _make_chain_hypergraph("M_m{}__L_c", "C_c"),
        )
    assert "__L_c" in str(exc_info.value)


def test_exchanges_are_detected_by_sides():
    species = ["M_a_e", 'M_a_b|boundaryCondition="true"', "M_b_c", 'M_atp_c|boundaryCondition="true"']
    reactions = [
        ("R_in", "M_a_b", "M_a_e", 0, 10),
        ("R_out", "M_b_c", "", 0, 10),
        ("R_EX_real", "M_a_e M_atp_c", "M_b_c", 0, 10),
    ]
    imported = import_content(make_sbml(species, reactions, "level2"))
    assert get_listings(imported)["one_sided"] == ["in: a_b -> a_e", "out: b_c ->"]
    assert get_listings(imported)["boundary_species"] == ["a_b", "atp_c"]
    assert Dataset.from_hypergraph(imported.hypergraph).observed.sizes.tolist() == [1, 1, 3]


def _import_with_pseudo_reactions(**options):
    extras = {"R_term": 'sboTerm="SBO:0000629"', "R_goal": "", "R_named": 'name="Biomass, aerobic"'}
    extras |= {
        "R_real": 'name="biomass precursor kinase" sboTerm="SBO:0000176"',
        "R_plain": 'name="growth factor uptake"',
    }
    reactions = [(id, "M_a_c", "M_b_c", 0, 10, extra) for id, extra in extras.items()]
    return import_content(make_sbml(SPECIES, reactions, objective="R_goal"), **options)


def test_pseudo_detection_prefers_sbo_term_and_objective_to_name():
    reasons = get_listings(_import_with_pseudo_reactions())["pseudo"]
    assert reasons == ["term (SBO:0000629, biomass)", "goal (the objective)", "named (by its name)"]


def test_pseudo_options_override_detection():
    imported = _import_with_pseudo_reactions(pseudo="plain", not_pseudo="R_goal, named")
    assert imported.hypergraph.pseudo.tolist() == [True, False, False, False, True]
    assert "'typo'" in str(get_import_error("a -> b", pseudo="typo"))


def test_sbml_formulas_are_stored_verbatim():
    notes = '<notes><body xmlns="http://www.w3.org/1999/xhtml"><p>FORMULA: {}</p><p>CHARGE: -2</p></body></notes>'
    species = [
        'M_a_c|fbc:chemicalFormula="C2H3OR" fbc:charge="1"',
        "M_b_c||" + notes.format("(C6H10O5)nX"),
        "M_c_c||" + notes.format(""),
        "M_d_c",
    ]
    nodes = import_content(make_sbml(species, [("R_1", "M_a_c", "M_b_c", 0, 1)])).hypergraph.nodes
    assert nodes.formulas == ["C2H3OR", "(C6H10O5)nX", None, None]
    assert nodes.charges == [1, -2, -2, None]


def test_sbml_reader_reports_defects_and_continues():
    invalid_id = "M_cer2'_24_c"
    imported = import_content(
        make_sbml([*SPECIES, invalid_id], [("R_none", "", "", 0, 1), ("R_1", invalid_id, "M_ghost_c", 0, 1)])
    )
    assert get_equations(imported) == ["", "cer2'_24_c -> ghost_c"]
    assert get_listings(imported) == {
        "empty": ["none:"],
        "invalid_ids": [invalid_id],
        "undeclared_nodes": ["ghost_c in 1"],
    }


def test_sbml_reader_uses_declared_or_explicit_encoding():
    document = make_sbml(['M_a_c|name="é"'], [("R_1", "M_a_c", "", 0, 1)])
    assert (
        get_node_attributes(import_content(document.replace("UTF-8", "ISO-8859-1").encode("latin-1")), "a_c")[1] == "é"
    )
    assert get_node_attributes(import_content(document.encode("utf-16"), encoding="utf-16"), "a_c")[1] == "é"
    assert "`encoding`" in str(get_import_error(document.encode("latin-1")))


@pytest.mark.parametrize(
    ("corrupt_document", "expected_message"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: text.replace("</listOfSpecies>", "</list>"), "mismatched tag at line"),
        (lambda text: text.replace("\n", '\n<!DOCTYPE sbml [<!ENTITY a "aaaa">]>', 1), "DOCTYPE"),
        (lambda text: text.replace('stoichiometry="1"', 'stoichiometry="two"'), "'two'"),
        (lambda text: text.replace("sbml", "kgml"), "not SBML"),
    ],
)
def test_sbml_reader_rejects_invalid_document(corrupt_document, expected_message):
    assert expected_message in str(
        get_import_error(corrupt_document(make_sbml(SPECIES, [("R_1", "M_a_c", "M_b_c", 0, 1)])))
    )


@pytest.mark.parametrize("format", ["sbml", "json", "yaml"])
def test_import_matches_cobra(format):
    content = (Path(cobra.__file__).parent / "data" / "textbook.xml.gz").read_bytes()
    model = cobra.io.read_sbml_model(gzip.decompress(content).decode())
    if format != "sbml":
        model.reactions.PGI.bounds = -1000, 0
        content = cobra.io.to_json(model) if format == "json" else cobra.io.to_yaml(model)
    hypergraph = import_content(content).hypergraph
    edges, nodes = hypergraph.edges, hypergraph.nodes
    assert hypergraph.edge_ids == [reaction.id for reaction in model.reactions]
    assert nodes.formulas == [metabolite.formula for metabolite in model.metabolites]
    assert nodes.charges == [metabolite.charge for metabolite in model.metabolites]
    assert edges.reversible.tolist() == [reaction.reversibility for reaction in model.reactions]
    for row, reaction in enumerate(model.reactions):
        sign = -1 if reaction.lower_bound < 0 and reaction.upper_bound <= 0 else 1
        actual_terms = zip(
            edges.nodes[edges.get_entry_slice(row)], edges.coefficients[edges.get_entry_slice(row)], strict=True
        )
        assert {nodes.ids[index]: sign * coefficient for index, coefficient in actual_terms} == {
            m.id: n for m, n in reaction.metabolites.items()
        }
    assert [hypergraph.edge_ids[row] for row in hypergraph.pseudo.nonzero()[0]] == ["Biomass_Ecoli_core"]


def make_sbml_with_assignment(symbol, math):
    """Build a model in which an initial assignment sets `symbol`. `b7` is an upper bound, and `n` a coefficient."""
    document = make_sbml(SPECIES, [("R_1", "M_a_c", "M_b_c", -3, 7)]).replace(
        'species="M_b_c"', 'id="n" species="M_b_c"'
    )
    math_element = f'<math xmlns="http://www.w3.org/1998/Math/MathML">{math}</math>'
    assignment = f'<initialAssignment symbol="{symbol}">{math_element}</initialAssignment>'
    return document.replace(
        "<listOfReactions>", f"<listOfInitialAssignments>{assignment}</listOfInitialAssignments><listOfReactions>"
    )


@pytest.mark.parametrize(
    ("symbol", "math", "equation", "bounds"),
    [
        ("b7", "<cn> 0 </cn>", "b_c -> a_c", [0, 3]),
        ("b7", "<apply><minus/><ci>b_3</ci></apply>", "a_c <=> b_c", [-3, 3]),
        ("n", '<apply><times/><cn type="e-notation">5<sep/>-1</cn><ci>b7</ci></apply>', "a_c <=> 3.5 b_c", [-3, 7]),
        ("M_a_c", "<apply><sin/><cn>1</cn></apply>", "a_c <=> b_c", [-3, 7]),
    ],
)
def test_sbml_initial_assignment_is_applied(symbol, math, equation, bounds):
    imported = import_content(make_sbml_with_assignment(symbol, math))
    assert (get_equations(imported), imported.hypergraph.bounds.tolist()) == ([equation], [bounds])


@pytest.mark.parametrize("math", ["<ci>M_a_c</ci>", "<ci>b7</ci>", "<apply><sin/><cn>1</cn></apply>", ""])
def test_sbml_unsupported_initial_assignment_is_rejected(math):
    assert "'b7', which is the upper bound of reaction 'R_1'" in str(
        get_import_error(make_sbml_with_assignment("b7", math))
    )


def test_sbml_reader_handles_blocked_reactions_and_missing_bounds():
    document = make_sbml(SPECIES, [("R_1", "M_a_c", "M_b_c", 0, 0), ("R_2", "M_b_c", "M_c_c", 5, 1)], "level2")
    imported = import_content(document)
    assert imported.hypergraph.blocked.tolist() == [True, False]
    assert (get_listings(imported)["blocked"], get_listings(imported)["crossed_bounds"]) == (["1"], ["2"])
    assert import_content(document.replace("_BOUND", "")).hypergraph.bounds is None


def test_sbml_reader_reads_legacy_notes_and_model_annotation():
    notes = (
        "<notes><p>GENE ASSOCIATION: G_a or b</p><p>SUBSYSTEM: Glycolysis</p><p>SEED Reaction: rxn1; rxn2</p></notes>"
    )
    genes = '<geneAssociation reaction="R_2"><and><gene reference="c"/><gene reference="d"/></and></geneAssociation>'
    document = make_sbml(SPECIES, [("R_1", "M_a_c", "M_b_c", 0, 9), ("R_2", "M_b_c", "M_c_c", 0, 9)], "fbc1")
    document = document.replace("<listOfReactants>", f"{notes}<listOfReactants>", 1)
    model = import_content(document.replace("<listOfComp", f"<annotation>{genes}</annotation><listOfComp")).hypergraph
    assert (model.gene_rules, model.subsystems) == (["a or b", "c and d"], ["Glycolysis", None])
    assert model.edge_annotations == [{"seed.reaction": ["rxn1", "rxn2"]}, None]


@pytest.mark.parametrize(
    ("dialect", "old", "new", "expected"),
    [
        ("fbc2", 'upperFluxBound="b10"', 'upperFluxBound="nope"', "'nope'"),
        ("fbc2", 'value="10"', "", "'b10'"),
        ("fbc2", 'fbc:reaction="R_1"', 'fbc:reaction="R_2"', "'R_2'"),
        ("fbc1", 'value="10"', 'value="ten"', "'ten'"),
        ("level2", 'value="10"', 'value="ten"', "'ten'"),
    ],
)
def test_sbml_reader_rejects_undefined_bound_or_objective(dialect, old, new, expected):
    text = make_sbml(["M_a_c"], [("R_1", "M_a_c", "", 0, 10)], dialect, "R_1")
    assert expected in str(get_import_error(text.replace(old, new)))


def test_sbml_reader_records_quadratic_objective_and_user_constraints():
    constraints = (
        '<fbc:listOfUserDefinedConstraints><fbc:userDefinedConstraint fbc:id="u"/></fbc:listOfUserDefinedConstraints>'
    )
    text = make_sbml(["M_a_c"], [("R_1", "M_a_c", "", 0, 10)], objective="R_1").replace(
        "</model>", f"{constraints}</model>"
    )
    model = import_content(text.replace("fbc:coefficient", 'fbc:variableType="quadratic" fbc:coefficient')).hypergraph
    assert model.objective is None
    assert model.unsupported_constraints == ["the quadratic objective term of R_1", "the user-defined constraint u"]


def test_sbml_reader_keeps_compartment_b_that_has_its_own_exchange():
    reactions = [("R_T", "M_a_e", "M_a_b", -10, 10), ("R_EX", "M_a_b", "", -10, 10)]
    assert import_content(make_sbml(["M_a_e", "M_a_b"], reactions)).hypergraph.boundary is None
