import difflib
import gzip
import json
from pathlib import Path

import cobra
import libsbml
import pytest

from tests.app.formats.oracle import accept_suggestions, load_export_in_cobra
from tests.app.formats.support import export_bytes, get_equations, import_content, make_sbml

DIALECTS = ["fbc2", "fbc1", "level2"]
SPECIES = ["M_a_DASH_L_c", "M_b_c", "M_c_c"]
DRAFT = [("R_in", "", "M_a_DASH_L_c", 0, 10), ("R_on", "M_b_c", "M_c_c", -5000, 5000), ("R_grow", "M_c_c", "", 0, 5000)]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_sbml_export_equals_upload_without_additions(dialect):
    document = make_sbml(SPECIES, DRAFT, dialect, "R_grow").encode()
    assert export_bytes(import_content(gzip.compress(document)), "sbml") == document


@pytest.mark.parametrize("dialect", DIALECTS)
def test_sbml_additions_follow_document_conventions_across_generations(dialect):
    document = make_sbml(SPECIES, DRAFT, dialect, "R_grow", compartments=["C_c"])
    draft = import_content(document)
    nodes = [{"id": "x__D_p", "name": "X", "formula": "C2H4", "charge": -1, "compartment": "p"}]
    child = accept_suggestions(draft, ["on: a-L_c -> 2 x__D_p"], [0.9], nodes)
    grandchild = accept_suggestions(child, ["NEW: x__D_p <=> b_c"], [0.75])
    assert [load_export_in_cobra(item).slim_optimize() for item in (draft, child, grandchild)] == [0, 0, 20]

    model = load_export_in_cobra(grandchild)
    assert [(item.id, item.bounds, item.notes) for item in model.reactions[3:]] == [
        ("on_2", (0, 5000), {"hyperfill_score": "0.9"}),
        ("NEW", (-5000, 5000), {"hyperfill_score": "0.75"}),
    ]
    added_metabolite = model.metabolites.x_DASH_D_p
    assert (
        added_metabolite.name,
        added_metabolite.formula,
        added_metabolite.charge,
        added_metabolite.compartment,
        added_metabolite.notes["hyperfill_score"],
    ) == (
        "X",
        "C2H4",
        -1,
        "C_p",
        "0.9",
    )
    text = export_bytes(grandchild, "sbml").decode()
    remaining = iter(text)
    assert all(character in remaining for character in document)
    assert [edge.get("score") for edge in json.loads(export_bytes(import_content(text), "json"))["hyperedges"]][3:] == [
        0.9,
        0.75,
    ]


def test_sbml_writer_handles_missing_lists_empty_lists_and_prefixed_tags():
    document = (
        '<s:sbml xmlns:s="http://www.sbml.org/sbml/level2/version4" level="2" version="4">'
        '<s:model id="m"><s:listOfSpecies/><s:listOfReactions><s:reaction id="R0"><s:listOfProducts>'
        '<s:speciesReference species="a_c"/></s:listOfProducts></s:reaction></s:listOfReactions></s:model></s:sbml>'
    )
    child = accept_suggestions(import_content(document), ["R1: a_c -> b_c"], [0.5])
    assert get_equations(import_content(export_bytes(child, "sbml"))) == ["<=> a_c", "a_c -> b_c"]
    assert libsbml.readSBMLFromString(export_bytes(child, "sbml").decode()).getModel().getNumSpecies() == 1


def test_sbml_writer_generates_unique_bracketed_ids():
    document = make_sbml(["a__91__c__93__"], [("b__91__c__93__", "a__91__c__93__", "", 0, 10)])
    model = load_export_in_cobra(accept_suggestions(import_content(document), ["c: a[c] -> b_c"], [0.5]))
    assert model.reactions.c_2.reaction == "a[c] --> b[c]_2"


@pytest.fixture(scope="module")
def textbook():
    return gzip.decompress((Path(cobra.__file__).parent / "data" / "textbook.xml.gz").read_bytes()).decode()


def test_restoring_essential_reaction_restores_growth(textbook, tmp_path):
    model = cobra.io.read_sbml_model(textbook)
    growth, essential = model.slim_optimize(), model.reactions.CS
    model.remove_reactions([essential])
    cobra.io.write_sbml_model(model, tmp_path / "draft.xml")
    draft = import_content((tmp_path / "draft.xml").read_bytes())
    assert model.slim_optimize(0) == pytest.approx(0)

    child = accept_suggestions(draft, [f"CS: {essential.reaction}"], [0.99])
    filled = load_export_in_cobra(child)
    assert filled.slim_optimize() == pytest.approx(growth)
    assert filled.reactions.PFK.gene_reaction_rule == model.reactions.PFK.gene_reaction_rule
    before, after = (export_bytes(item, "sbml").decode().splitlines() for item in (draft, child))
    assert {change[0] for change in difflib.SequenceMatcher(None, before, after).get_opcodes()} == {"equal", "insert"}


def test_sbml_export_of_cobra_json_preserves_bounds_genes_and_objective(textbook):
    model = cobra.io.read_sbml_model(textbook)
    model.reactions.PGK.bounds = -500, 0
    reloaded = load_export_in_cobra(import_content(cobra.io.to_json(model)))
    assert reloaded.slim_optimize() == pytest.approx(model.slim_optimize())
    for actual, expected in zip(reloaded.reactions, model.reactions, strict=True):
        assert (actual.id, actual.bounds, actual.reaction) == (expected.id, expected.bounds, expected.reaction)
        assert actual.gpr == expected.gpr


def test_sbml_export_of_table_with_names_as_ids_loads_in_cobra():
    table = "id,equation,objective,gpr\n1,-> amino acid,0,g1 AND (g2 or g-3)\n2,amino acid ->,1,(broken"
    model = load_export_in_cobra(import_content(table))
    assert (model.slim_optimize(), model.metabolites[0].name) == (1000, "amino acid")
    assert model.reactions[0].gene_reaction_rule == "g1 and (g2 or g-3)"
