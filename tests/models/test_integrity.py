from dataclasses import replace

import pytest

from models.core.arrays import pack_arrays, unpack_arrays
from models.integrity import _CHECKS_BY_PACKAGE, DamagedModelError, check_model
from models.learning.methods import METHODS
from models.learning.settings import TrainingSettings
from models.model import Model
from models.pools.references import Reference
from models.training import train_model
from tests.models.synthetic_metabolism import make_metabolic_hypergraph

HYPERGRAPH = make_metabolic_hypergraph(dated=True)
VARIABLE_LENGTH_ARRAYS = {"pool", "learned.evidence.history.scale", "learned.roots"}
CASES = {
    "auto": (
        {},
        {
            "pool": make_metabolic_hypergraph(99, 5),
            "references": [Reference(str(seed), make_metabolic_hypergraph(200, seed)) for seed in (1, 2)],
        },
    ),
    "forecast": ({"target": "future"}, {}),
    "gnn": ({"method": "dgcn"}, {}),
    "paper": ({"method": "dgcn", "recipe": "paper"}, {}),
    "hne": ({"method": "hne"}, {}),
}


@pytest.fixture(scope="module", params=CASES)
def model(request):
    settings, inputs = CASES[request.param]
    return train_model(HYPERGRAPH, TrainingSettings(epochs=1, hidden_size=4, **settings), **inputs)


def test_check_model_accepts_trained_model_and_rejects_truncated_arrays(model):
    arrays, metadata = unpack_arrays(model.to_bytes())
    check_model(Model.from_bytes(pack_arrays(arrays, metadata)), HYPERGRAPH)
    for name, array in arrays.items():
        if len(array) > 1 and name not in VARIABLE_LENGTH_ARRAYS and not name.endswith(".columns"):  # validated on load
            with pytest.raises((DamagedModelError, ValueError)):  # SciPy itself rejects a malformed matrix
                check_model(Model.from_bytes(pack_arrays(arrays | {name: array[:-1]}, metadata)), HYPERGRAPH)
                pytest.fail(f"{name} passed")


@pytest.mark.parametrize("model", ["hne"], indirect=True)
@pytest.mark.parametrize(("name", "value"), [("children", 0), ("children", 10**8), ("features", 10**8), ("roots", -1)])
def test_check_model_rejects_invalid_forest_indices(model, name, value):
    array = model.learned[name].copy()
    array[0] = value
    with pytest.raises(DamagedModelError, match=name):
        check_model(replace(model, learned=model.learned | {name: array}), HYPERGRAPH)


def test_every_method_package_has_integrity_check():
    assert {package for method in METHODS.values() for package in method.packages.values()} == set(_CHECKS_BY_PACKAGE)
