"""Round-trip tests between every pair of flux model formats."""

import io
import json
import math

import cobra
import pytest

from app.formats import export_hypergraph
from tests.app.formats.oracle import accept_suggestions, load_export_in_cobra, summarise_cobra_model
from tests.app.formats.support import export_bytes, import_content, make_sbml, make_workbook

METABOLITES = [
    ("glc__D_e", "D-glucose", "C6H12O6", 0, "e", {"chebi": ["CHEBI:4167", "CHEBI:17634"]}),
    ("glc__D_c", "D-glucose", "C6H12O6", 0, "c", {"kegg.compound": "C00031"}),
    ("2-pyr_c", "pyruvate <é>", "C3H3O3", -1, "c", {}),
]
REACTIONS = [
    ("EX_glc", "uptake", "glc__D_e <=>", -10, 0, "", "", {}),
    ("GLCt", "transport", "glc__D_e <=> glc__D_c", -math.inf, math.inf, "b1 or (b2 and s0.3)", "Transport", {}),
    ("SPLIT", "splitting", "2 2-pyr_c <=> glc__D_c", -3000, -1e-06, "b1", "Glycolysis", {"ec-code": "4.1.2.13"}),
    ("OFF", "blocked", "glc__D_c <=> 1.5 2-pyr_c", 0, 0, "", "Glycolysis", {}),
    ("GROW", "growth", "2-pyr_c <=>", 0.5, 1000, "", "", {}),
]
GENES = {"b1": ("ptsG", {"uniprot": "P69786"}), "b2": ("crr", {}), "s0.3": ("spontaneous", {})}
COMPARTMENTS = {"c": "cytosol", "e": "outside"}


@pytest.fixture(scope="module")
def model():
    model = cobra.Model("toy")
    for id, name, formula, charge, compartment, annotation in METABOLITES:
        model.add_metabolites(cobra.Metabolite(id, formula, name, charge, compartment))
        model.metabolites[-1].annotation = annotation
    for id, name, equation, lower, upper, rule, subsystem, annotation in REACTIONS:
        model.add_reactions([reaction := cobra.Reaction(id, name, subsystem)])
        reaction.reaction = equation
        reaction.bounds, reaction.gene_reaction_rule, reaction.annotation = (lower, upper), rule, annotation
    for gene in model.genes:
        gene.name, gene.annotation = GENES[gene.id]
    for name in "Transport", "Glycolysis":
        model.add_groups([cobra.core.Group(name, name, [item for item in model.reactions if item.subsystem == name])])
    model.compartments, model.objective = COMPARTMENTS, "GROW"
    return model


@pytest.fixture(scope="module")
def files(model):
    cobra.io.write_sbml_model(model, xml := io.StringIO())
    cobra.io.save_matlab_model(model, mat := io.BytesIO())

    def format_miriam(annotation):
        pairs = ((key, [ids] if isinstance(ids, str) else ids) for key, ids in annotation.items())
        return ";".join(f"{key}/{id}" for key, ids in pairs for id in ids)

    book = make_workbook(
        RXNS=[
            [
                "ID",
                "NAME",
                "EQUATION",
                "LOWER BOUND",
                "UPPER BOUND",
                "GENE ASSOCIATION",
                "SUBSYSTEM",
                "MIRIAM",
                "OBJECTIVE",
            ],
            *([*map(str, row[:-1]), format_miriam(row[-1]), int(row[0] == "GROW")] for row in REACTIONS),
        ],
        METS=[
            ["ID", "NAME", "COMPOSITION", "CHARGE", "COMPARTMENT", "MIRIAM"],
            *([*row[:-1], format_miriam(row[-1])] for row in METABOLITES),
        ],
        COMPS=[["ABBREVIATION", "NAME"], *COMPARTMENTS.items()],
        GENES=[
            ["NAME", "SHORT NAME", "MIRIAM"],
            *([id, name, format_miriam(annotations)] for id, (name, annotations) in GENES.items()),
        ],
    )
    texts = {"sbml": xml.getvalue(), "cobra": cobra.io.to_json(model), "yaml": cobra.io.to_yaml(model)}
    return texts | {"mat": mat.getvalue(), "workbook": book}


@pytest.mark.parametrize("export_format", ["sbml", "cobra", "yaml", "json", "hif", "csv"])
@pytest.mark.parametrize("upload_format", ["sbml", "cobra", "yaml", "mat", "workbook"])
def test_flux_model_round_trips_between_all_formats(model, files, upload_format, export_format):
    imported = import_content(files[upload_format])
    reimported = import_content(export_bytes(imported, export_format))
    loaded_model = (
        load_export_in_cobra(imported, export_format)
        if export_format in ("sbml", "cobra", "yaml")
        else load_export_in_cobra(reimported, "cobra")
    )
    assert loaded_model.slim_optimize() == pytest.approx(20)
    assert summarise_cobra_model(loaded_model)["reactions"] == summarise_cobra_model(model)["reactions"]
    assert export_format == "csv" or summarise_cobra_model(loaded_model) == summarise_cobra_model(model)
    assert reimported.report.example_count == imported.report.example_count
    if export_format in ("json", "hif"):
        assert export_bytes(reimported, "json") == export_bytes(imported, "json")


@pytest.mark.parametrize("format", ["sbml", "cobra", "yaml"])
def test_export_reproduces_upload_and_appends_additions(model, files, format):
    draft = import_content(files[format])
    assert export_hypergraph(draft.hypergraph, draft.source, None, format)[::3] == (files[format].encode(), [])
    added = [
        {"id": "NEW", "equation": "x_p -> glc__D_c", "bounds": [-7, 0], "annotations": {"rhea": "1"}, "subsystem": "S"},
        {"id": "EX_x", "name": "X out", "equation": "x_p ->", "bounds": [0, 0], "objective": 1, "gene_rule": "theirs"},
    ]
    nodes = [{"id": "x_p", "formula": "CH4", "annotations": {"chebi": "CHEBI:16183"}}]
    filled = load_export_in_cobra(accept_suggestions(draft, added, [0.9, 0.5], nodes), format)
    before, after = summarise_cobra_model(model), summarise_cobra_model(filled)
    assert all(after[part].items() >= before[part].items() for part in before)
    assert after["reactions"]["NEW"][1:3] in [
        ({"x_p": -1, "glc__D_c": 1}, (-7, 0)),
        ({"x_p": 1, "glc__D_c": -1}, (0, 7)),
    ]
    assert after["reactions"]["NEW"][-2:] == ("S", {"rhea": ["1"]})
    assert after["reactions"]["EX_x"][:4] == ("X out", {"x_p": -1}, (0, 0), 0)
    assert (after["metabolites"]["x_p"][1], after["metabolites"]["x_p"][-1]) == ("CH4", {"chebi": ["CHEBI:16183"]})
    assert after["genes"] == before["genes"]
    assert float(filled.reactions.NEW.notes["hyperfill_score"]) == 0.9


@pytest.mark.parametrize("format", ["sbml", "cobra", "yaml"])
def test_added_species_uses_draft_compartment(format):
    draft = import_content(make_sbml(["M_a_c"], [("R_in", "", "M_a_c", 0, 10)], compartments=["Cytosol"]))
    child = accept_suggestions(draft, ["a_c -> b_c"], [0.5], [{"id": "b_c", "compartment": "c"}])
    assert {item.compartment for item in load_export_in_cobra(child, format).metabolites} == {"Cytosol"}


@pytest.mark.parametrize("format", ["csv", "hif", "json", "cobra"])
def test_export_preserves_exchanges_with_boundary_species(format):
    species = ['M_a_b|boundaryCondition="true"', "M_a_c", "M_b_c"]
    reactions = [("R_in", "M_a_c", "M_a_b", -10, 0), ("R_on", "M_a_c", "M_b_c", 0, 99), ("R_out", "M_b_c", "", 0, 99)]
    reimported = import_content(export_bytes(import_content(make_sbml(species, reactions, "level2", "R_out")), format))
    assert (reimported.report.example_count, load_export_in_cobra(reimported).slim_optimize()) == (1, 10)


def test_export_preserves_objective_sense_or_negates_objective():
    reactions = [("R_in", "", "M_a_c", 2, 10), ("R_out", "M_a_c", "", 0, 99)]
    imported = import_content(make_sbml(["M_a_c"], reactions, objective="R_out").replace("maximize", "minimize"))
    assert load_export_in_cobra(import_content(export_bytes(imported, "hif"))).slim_optimize() == 2
    assert load_export_in_cobra(imported, "cobra").slim_optimize() == -2
    assert "negated" in export_hypergraph(imported.hypergraph, None, None, "cobra").losses[0]


def test_sbml_export_is_valid_for_nonconforming_input():
    metabolites = [{"id": "a", "formula": "C2H4*"}, {"id": "b", "formula": "(CH2)n"}]
    reactions = [
        {"id": "empty", "metabolites": {}},
        {"id": "r", "metabolites": {"a": -1, "b": 1}, "gene_reaction_rule": "g1&g2|g3"},
    ]
    imported = import_content(json.dumps({"metabolites": metabolites, "reactions": reactions}))
    model = load_export_in_cobra(imported)
    assert (model.metabolites.a.formula, model.reactions.r.gene_reaction_rule) == ("C2H4R", "(g1 and g2) or g3")
    assert import_content(export_bytes(imported, "sbml")).hypergraph.nodes.formulas == ["C2H4*", "(CH2)n"]
    assert "notes of their species (2)" in export_hypergraph(imported.hypergraph, None, None, "sbml").losses[0]


@pytest.mark.parametrize(
    ("format", "expected_phrases"),
    [
        ("json", []),
        ("hif", []),
        ("csv", ["node features, formulae"]),
        ("sbml", ["node features, times"]),
        ("cobra", ["node features, times", "net coefficient (1)", "_SPACE_"]),
    ],
)
def test_export_warns_about_unsupported_data(format, expected_phrases):
    hyperedges = [{"equation": "amino acid + e -> b + e", "time": 1}]
    imported = import_content(
        json.dumps({"hyperedges": hyperedges, "nodes": [{"id": "b", "formula": "C", "features": [1]}]})
    )
    losses = export_hypergraph(imported.hypergraph, imported.source, None, format).losses
    assert all(phrase in loss and loss.isascii() for phrase, loss in zip(expected_phrases, losses, strict=True))
    if format == "cobra":
        assert load_export_in_cobra(imported, format).reactions[0].reaction == "amino_SPACE_acid --> b"
