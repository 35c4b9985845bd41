import cobra
import pytest

from app.formats import ReadLimits, ReadOptions, Upload, read_upload
from app.formats.fill_inputs.cobra_media import from_cobra_medium, map_cobra_ids, to_cobra_medium
from app.formats.source import UploadSource

DOCUMENT = """<sbml xmlns="http://www.sbml.org/sbml/level2" level="2" version="1"><model id="m">
<listOfCompartments><compartment id="e"/></listOfCompartments>
<listOfSpecies>
<species id="M_glc_DASH_D_e" compartment="e"/><species id="M_glc_DASH_D_b" compartment="e" boundaryCondition="true"/>
</listOfSpecies>
<listOfReactions>
<reaction id="R_EX_glc_LPAREN_e_RPAREN_" reversible="true">
<listOfReactants><speciesReference species="M_glc_DASH_D_e"/></listOfReactants>
<listOfProducts><speciesReference species="M_glc_DASH_D_b"/></listOfProducts>
</reaction>
</listOfReactions></model></sbml>"""


def test_cobra_medium_sets_uptake_through_boundary_species():
    upload = read_upload(Upload(DOCUMENT.encode()), ReadOptions(), ReadLimits())
    cobra_ids = map_cobra_ids(upload.hypergraph, UploadSource.from_bytes(upload.source))
    medium = to_cobra_medium({"EX_glc(e)": 7}, cobra_ids)
    model = cobra.io.read_sbml_model(DOCUMENT)
    model.medium = medium
    model.objective = model.add_boundary(model.metabolites.glc_DASH_D_e, type="demand")
    assert model.slim_optimize() == pytest.approx(7)
    assert from_cobra_medium(medium, cobra_ids)["EX_glc(e)"] == 7
