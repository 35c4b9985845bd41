import io

import numpy as np
import pytest
import scipy.io

from app.formats import ReadLimits, list_export_losses
from tests.app.formats.support import get_equations, get_import_error, import_content


def make_cell_array(*values):
    column = np.empty((len(values), 1), object)
    column[:, 0] = values
    return column


def make_mat_file(**variables):
    scipy.io.savemat(file := io.BytesIO(), variables, do_compression=True)
    return file.getvalue()


def make_corrupt_mat_file():
    """Return a file with an invalid element type, which crashes SciPy."""
    scipy.io.savemat(file := io.BytesIO(), {"x": [1.0]})
    return file.getvalue()[:-16] + b"\x9d" + file.getvalue()[-15:]


MODEL = {
    "S": np.array([[-1, 0], [2, -1]], np.int8),
    "mets": make_cell_array("a[c]", "b[c]"),
    "rxns": make_cell_array("R1", "R2"),
    "lb": np.array([-5, 0], np.int16),
    "ub": [0, 9],
    "c": [0, 1],
    "osenseStr": "min",
    "genes": make_cell_array("g1", "g2"),
    "rules": make_cell_array("x(1) & x(2)", ""),
    "subSystems": make_cell_array(make_cell_array("Glycolysis", "Other"), make_cell_array("")),
    "csense": "EE",
}


def test_matlab_reader_reads_cobra_toolbox_model():
    imported = import_content(make_mat_file(toy=MODEL, other=[1, 2]))
    model = imported.hypergraph
    assert (imported.name, imported.report.format, get_equations(imported)) == (
        "toy",
        "mat",
        ["2 b[c] -> a[c]", "b[c] ->"],
    )
    assert (model.bounds.tolist(), model.objective.tolist(), model.maximise) == ([[0, 5], [0, 9]], [0, 1], False)
    assert (model.gene_rules, model.subsystems) == (["g1 and g2", None], ["Glycolysis", None])
    assert model.unsupported_constraints == []


@pytest.mark.parametrize(
    "fields", [{"C": [[1, 0]]}, {"b": [0, 2]}, {"b": [[0, 0], [0, 9]]}, {"csense": "EL"}, {"A": np.ones((3, 2))}]
)
def test_matlab_reader_records_unsupported_constraints(fields):
    imported = import_content(make_mat_file(toy=MODEL | {"b": [[0], [0]]} | fields))
    assert imported.hypergraph.objective.tolist() == [0, 1]
    assert [text.split("`")[1] for text in imported.hypergraph.unsupported_constraints] == list(fields)
    assert "fluxes may differ" in " ".join(list_export_losses(imported.hypergraph, imported.source)["sbml"])


def test_matlab_reader_reads_raven_miriams_and_unconstrained():
    miriam = {"name": make_cell_array("kegg.compound", "chebi"), "value": make_cell_array("C00001", "CHEBI:15377")}
    fields = {"metMiriams": make_cell_array(miriam, np.empty((0, 0))), "unconstrained": [1, 0]}
    model = import_content(make_mat_file(toy=MODEL | fields)).hypergraph
    assert model.nodes.annotations == [{"kegg.compound": ["C00001"], "chebi": ["CHEBI:15377"]}, None]
    assert model.boundary.tolist() == [True, False]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (make_mat_file(x=np.eye(2)), "no COBRA model"),
        (make_mat_file(a=MODEL, b=MODEL), "several models: 'a', 'b'"),
        (make_mat_file(m=MODEL | {"lb": [0, 0, 0]}), "`lb` has 3 entries"),
        (make_mat_file(m=MODEL | {"S": np.eye(3)}), "S has the shape (3, 3)"),
        (make_mat_file(m=MODEL | {"rules": make_cell_array("x(7)", "")}), "not a valid COBRA model"),
        (make_mat_file(m=MODEL)[:300], "truncated"),
        (make_corrupt_mat_file(), "unknown type"),
        (make_mat_file(x=np.zeros(10**5)), "expands"),
    ],
    ids=range(8),
)
def test_matlab_reader_rejects_invalid_file(content, expected_message):
    assert expected_message in str(get_import_error(content, limits=ReadLimits(upload_bytes=10**5)))
