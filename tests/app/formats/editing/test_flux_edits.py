import io

import cobra
import libsbml
import pytest

from app.formats import ReadLimits, ReadOptions, Upload, export_hypergraph, list_export_losses, read_upload
from app.formats.editing.flux_edits import set_objective
from app.formats.source import UploadSource
from tests.app.formats.support import get_listings, import_content, make_sbml


def test_set_objective_replaces_empty_objective_list():
    model, text = cobra.io.load_model("textbook"), io.StringIO()
    model.objective = {}
    model.notes["kept"] = "yes"
    cobra.io.write_sbml_model(model, text)
    draft = read_upload(Upload(text.getvalue().encode()), ReadOptions(), ReadLimits())
    source = UploadSource.from_bytes(draft.source)
    updated = set_objective(draft.hypergraph, source, draft.hypergraph.edge_ids.index("Biomass_Ecoli_core"))
    exported_model = cobra.io.read_sbml_model(
        export_hypergraph(updated, source.to_bytes(), None, "sbml").content.decode()
    )
    assert exported_model.slim_optimize() == pytest.approx(0.8739, abs=1e-4)
    assert exported_model.notes["kept"] == "yes"


def test_set_objective_accepts_reaction_without_id():
    draft = import_content(make_sbml(["M_a_c"], [("R_1", "M_a_c", "", 0, 10)]).replace('id="R_1"', 'name="R_1"'))
    source = UploadSource.from_bytes(draft.source)
    updated = set_objective(draft.hypergraph, source, 0)
    assert import_content(
        export_hypergraph(updated, source.to_bytes(), None, "sbml").content
    ).hypergraph.objective.tolist() == [1]


def test_set_objective_writes_variable_type_in_fbc_3():
    text = make_sbml(["M_a_c"], [("R_1", "M_a_c", "", 0, 10)]).replace("fbc/version2", "fbc/version3")
    draft = import_content(text)
    source = UploadSource.from_bytes(draft.source)
    set_objective(draft.hypergraph, source, 0)
    assert libsbml.readSBMLFromString(source.get_document().decode()).getNumErrors() == 0


def test_set_objective_reports_discarded_document():
    draft = import_content(make_sbml(["M_a_c"], [("R_1", "M_a_c", "", 0, 10)], "level2"))
    source = UploadSource.from_bytes(draft.source)
    updated = set_objective(draft.hypergraph, source, 0)
    assert "such as notes" in list_export_losses(updated, source.to_bytes())["sbml"][0]


@pytest.mark.parametrize(
    ("format", "write_model"), [("sbml", cobra.io.write_sbml_model), ("cobra", cobra.io.save_json_model)]
)
def test_export_with_medium_matches_cobra_and_keeps_document(format, write_model):
    model, text = cobra.io.load_model("textbook"), io.StringIO()
    model.notes["kept"] = "yes"
    model.reactions.EX_ac_e.lower_bound, model.reactions.EX_nh4_e.upper_bound = 0.5, 0
    write_model(model, text)
    draft = import_content(text.getvalue())
    model.medium = medium = {"EX_fru_e": 7, "EX_o2_e": 12.5, "EX_nh4_e": 9, "EX_pi_e": 9}
    result = export_hypergraph(draft.hypergraph, draft.source, None, format, medium)
    exported = (cobra.io.read_sbml_model if format == "sbml" else cobra.io.from_json)(result.content.decode())
    assert exported.reactions.list_attr("bounds") == model.reactions.list_attr("bounds")
    assert (exported.notes["kept"], result.losses) == ("yes", [])


def test_export_with_medium_marks_assumed_boundary_species():
    reactions = [("R_EX_a", "M_a_e", "M_a_b", 0, 10), ("R_grow", "M_a_e", "M_x_b", 0, 10)]
    draft = import_content(make_sbml(["M_a_e", "M_a_b", "M_x_b"], reactions, "level2", "R_grow", ["e"]))
    assert get_listings(draft)["assumed_boundary"] == ["a_b", "x_b"]
    result = export_hypergraph(draft.hypergraph, draft.source, None, "sbml", {"EX_a": 3})
    assert cobra.io.read_sbml_model(result.content.decode()).slim_optimize() == pytest.approx(3)
