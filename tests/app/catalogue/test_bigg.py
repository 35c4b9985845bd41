import csv
import gzip
import subprocess
import sys

import pytest

from app import catalogue
from app.catalogue import files
from models.chemistry.equations import format_equation
from models.core.errors import InvalidInputError
from models.core.nodes import Nodes

requires_bigg_extra = pytest.mark.skipif(not catalogue.is_installed(), reason="the bigg extra is not installed")


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "user_cache_path", lambda name: tmp_path / name)
    return tmp_path / "hyperfill"


@requires_bigg_extra
def test_references_preserve_published_reaction_directions():
    references = {reference.name: reference.hypergraph for reference in catalogue.load_references()}
    assert len(references) == 31
    model, pool = references["Bacillus subtilis (iYO844)"], catalogue.load_pool()
    with gzip.open(files.get_data_path(files.MODELS_FILE), "rt") as table:
        published = {row["reaction"]: row for row in csv.DictReader(table) if row["model"] == "iYO844"}
    assert set(model.edge_ids) == {id.partition("_copy")[0] for id in published}
    reversible = {id.partition("_copy")[0] for id, row in published.items() if float(row["lb"]) < 0 < float(row["ub"])}
    assert {model.edge_ids[row] for row in model.edges.reversible.nonzero()[0]} == reversible
    backward = next(row for row in files.read_data_rows(files.MODELS_FILE) if float(row["lb"]) < 0 == float(row["ub"]))
    model = next(model for name, model in references.items() if backward["model"] in name)
    model_equation, pool_equation = (
        format_equation(hypergraph.edges, hypergraph.edge_ids.index(backward["reaction"]), hypergraph.nodes.ids)
        for hypergraph in (model, pool)
    )
    assert model_equation.split(" -> ") == pool_equation.split(" <=> ")[::-1]


@requires_bigg_extra
def test_get_medium_maps_compounds_to_draft_ids():
    assert catalogue.get_medium("m9")["glc__D"] == 10
    draft = Nodes(["cpd00027_e0", "cpd00244_c0"], [None] * 2, [None, "Ni"], [None] * 2, ["e0", "c0"])
    assert {"cpd00027_e0", "cpd00244", "cpd00013", "cpd00001"} <= catalogue.get_medium("M9", draft).keys()
    with pytest.raises(InvalidInputError, match=r"no medium 'M10'.*'M9'"):
        catalogue.get_medium("M10")


@requires_bigg_extra
def test_new_process_uses_cache_without_importing_carveme():
    catalogue.load_references()
    script = (
        "import sys; from app import catalogue; from app.catalogue import bigg; bigg.read_upload = None\n"
        "print(len(catalogue.load_pool().edges), len(catalogue.load_references()), 'carveme' in sys.modules)"
    )
    stdout = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert stdout.split() == [str(len(catalogue.load_pool().edges)), "31", "False"]


@requires_bigg_extra
def test_load_cached_invalidates_when_data_files_change(cache_directory, monkeypatch):
    assert [files.load_cached("x", lambda: b"first"), files.load_cached("x", lambda: b"second")] == [b"first", b"first"]
    monkeypatch.setattr(files, "MODELS_FILE", files.MEDIA_FILE)
    assert files.load_cached("x", lambda: b"third") == b"third"


@requires_bigg_extra
def test_load_cached_tolerates_unwritable_directory(cache_directory):
    cache_directory.write_text("not a directory")
    assert [files.load_cached("x", lambda: b"first"), files.load_cached("x", lambda: b"second")] == [
        b"first",
        b"second",
    ]


def test_missing_catalogue_error_includes_install_command(monkeypatch):
    monkeypatch.setattr(files, "find_spec", lambda name: None)
    assert not catalogue.is_installed()
    with pytest.raises(catalogue.CatalogueMissingError, match="pip install carveme"):
        files.load_cached("pool", bytes)
