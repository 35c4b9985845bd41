"""Mutation tests of the model file parser. With NUMBA_BOUNDSCHECK=1 they also detect reads out of bounds."""

import hashlib
import random
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from pydantic_core import to_json

from app import formats
from app.api import model_file
from app.api.openapi import GLYCOLYSIS
from models.core.arrays import pack_arrays, unpack_arrays
from models.core.errors import InvalidInputError
from models.core.hypergraph import Hypergraph
from models.learning.settings import TrainingSettings
from models.model import Model
from models.pools.references import Reference
from models.predictor import load_predictor
from models.training import train_model
from tests.client import POOL

NESTED_BLOBS = ("model", "hypergraph", "source", "pool")
JSON_VALUES = (None, -1, 0, 10**9, 0.5, "x", [], {}, [None], True)


def set_last_element(array, value):
    array = array.copy()
    array.flat[-1:] = np.array(value).astype(array.dtype)
    return array


ARRAY_MUTATIONS = {
    "missing": lambda array: None,
    "empty": lambda array: array[:0],
    "short": lambda array: array[:-1],
    "long": lambda array: np.concatenate([array, array[-1:]]),
    "narrow": lambda array: array[..., :-1],
    "extra axis": lambda array: array[..., None],
    "reversed": lambda array: array[::-1],
    "zeros": np.zeros_like,
    "float16": lambda array: array.astype(np.float16),
    "float64": lambda array: array.astype(np.float64),
    "int64": lambda array: array.astype(np.int64),
    "large": lambda array: set_last_element(array, 5 * 10**8),
    "negative": lambda array: set_last_element(array, -(10**6)),
    "nan": lambda array: set_last_element(array, np.nan),
}


def list_json_paths(value, path=()):
    """Return the path of each member of `value`, recursively. Of a list or a large object, only the first member."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    keys = keys if isinstance(value, dict) and len(keys) < 30 and len(path) < 2 else keys[:1]
    return [found for key in keys for found in [(*path, key), *list_json_paths(value[key], (*path, key))]]


def list_mutations(blob, parents=()):
    """Return `(nested blob names, array name or JSON path, change)` for each mutation of `blob`."""
    arrays, metadata = unpack_arrays(blob)
    mutations = [(parents, path, value) for path in list_json_paths(metadata) for value in JSON_VALUES]
    for name, array in arrays.items():
        if name in NESTED_BLOBS and len(array):
            mutations += list_mutations(array.tobytes(), (*parents, name))
        mutations += [(parents, name, change) for change in ARRAY_MUTATIONS]
    return mutations


def apply_mutation(blob, parents, target, change):
    arrays, metadata = unpack_arrays(blob)
    if parents:
        nested = apply_mutation(arrays[parents[0]].tobytes(), parents[1:], target, change)
        arrays[parents[0]] = np.frombuffer(nested, np.uint8)
    elif isinstance(target, tuple):
        reduce(getitem, target[:-1], metadata)[target[-1]] = deepcopy(change)
    else:
        with np.errstate(all="ignore"):
            arrays[target] = (ARRAY_MUTATIONS[change] if isinstance(change, str) else change)(arrays[target])
    return pack_arrays({name: array for name, array in arrays.items() if array is not None}, metadata)


def parse_body(body):
    """Parse a file with a valid checksum, so that only the validation of its content can reject it."""
    return model_file.parse_model_file(
        model_file._SIGNATURE + hashlib.sha256(body).digest() + body, formats.ReadLimits()
    )


def serialize_body(model, imported):
    labels = model_file.ModelFileMetadata(model_name=None, hypergraph_name=None, report=imported.report)
    file = model_file.serialize_model_file(model.to_bytes(), imported.hypergraph.to_bytes(), imported.source, labels)
    return file[model_file._HEADER_BYTES :]


def use_model(unpacked):
    """Do what the routes do with a stored model. They may reject a request, but must raise nothing else."""
    hypergraph = Hypergraph.from_bytes(unpacked.hypergraph.content)
    predictor = load_predictor(Model.from_bytes(unpacked.content), hypergraph)
    ids = predictor.context.ids[:-1]
    sets = [ids[start : start + 2 + start % 3] for start in range(0, len(ids) - 1, 2)]
    for run_request in (
        lambda: predictor.score_candidates(sets),
        lambda: predictor.predict_directions(sets[::8], explain=True),
        lambda: predictor.complete_queries([ids[:1]], 2, explain=True),
        lambda: predictor.context.model.pool and predictor.suggest_edges(1000),
        lambda: formats.export_hypergraph(hypergraph, unpacked.hypergraph.source, None, "hif").extension,
        lambda: formats.export_hypergraph(hypergraph, unpacked.hypergraph.source, None, "sbml").extension,
    ):
        with suppress(InvalidInputError):
            to_json(run_request())


def check_mutation(body, mutation):
    """Return whether the parser accepts the mutated file. If it does, the model must be usable."""
    mutated = apply_mutation(body, *mutation)
    try:
        unpacked = parse_body(mutated)
    except InvalidInputError as error:
        assert "index is out of bounds" not in str(error.__cause__), "A kernel ran before the array was checked."
        return False
    use_model(unpacked)
    return True


def read_json_upload(body):
    return formats.read_upload(formats.Upload(to_json(body), "body.json"), formats.ReadOptions(), formats.ReadLimits())


@pytest.fixture(scope="module")
def body():
    imported, pool = read_json_upload(GLYCOLYSIS), read_json_upload(POOL).hypergraph
    settings = TrainingSettings(epochs=1, hidden_size=4)
    return serialize_body(train_model(imported.hypergraph, settings, pool, references=[Reference("a", pool)]), imported)


@pytest.mark.parametrize(
    "mutations",
    [
        [(("model",), ("pool_report", "hypergraph_nodes"), 10**9), (("model", "pool"), "edges.nodes", "large")],
        [(("model", "pool"), "edges.offsets", lambda offsets: np.r_[0, 0, offsets[2:]])],
        [(("model",), "learned.fakes.first", "float16")],
        [(("model",), "learned.fakes.first", "missing")],
        [(("model",), "ranking.logits", "short")],
        [(("model",), ("calibrators", "fakes", 0), "x")],
        [(("hypergraph",), "edges.nodes", "zeros")],
    ],
)
def test_parse_model_file_rejects_inconsistent_content(body, mutations):
    with pytest.raises(InvalidInputError) as caught:
        parse_body(reduce(lambda blob, mutation: apply_mutation(blob, *mutation), mutations, body))
    assert (caught.value.code, caught.value.__cause__) == (
        "damaged_model",
        None,
    )  # no cause: an explicit check found it


def test_parse_model_file_accepts_only_usable_mutations(body):
    use_model(parse_body(body))
    outcomes = {check_mutation(body, mutation) for mutation in random.Random(0).sample(list_mutations(body), 60)}
    assert outcomes == {True, False}
