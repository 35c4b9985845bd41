import subprocess
import sys
from pathlib import Path

from models.learning.settings import TrainingSettings
from models.training import train_model
from tests.models.synthetic_metabolism import make_metabolic_hypergraph

SCRIPT = """
import gc, sys
from numba.core.dispatcher import Dispatcher
from models.predictor import load_predictor
from models.prediction.predictor import Predictor
from models.model import Model
from models.warmup import precompile_shard, warm_up, warm_up_scorer
from models.core.hypergraph import Hypergraph

def list_compiled_kernels():
    kernels = [item for item in gc.get_objects() if type(item).__mro__.count(Dispatcher)]
    return {(kernel.__name__, str(types)) for kernel in kernels for types in kernel.signatures}

warm_up()
before = list_compiled_kernels()
precompile_shard(0, 1)
assert before and list_compiled_kernels() == before, list_compiled_kernels() - before
hypergraph = Hypergraph.from_bytes(open(sys.argv[1], "rb").read())
for blob in sys.argv[2:]:
    model = Model.from_bytes(open(blob, "rb").read())
    warm_up_scorer(model.settings)
    before = list_compiled_kernels()
    predictor = load_predictor(model, hypergraph)
    predictor.score_candidates([["0", "7"]], explain=True)
    predictor.complete_queries([["0"]], explain=True)
    predictor.suggest_edges(containing=["0"], explain=True)
    assert list_compiled_kernels() == before, (model.settings, list_compiled_kernels() - before)
training_libraries = {"torch", "torch_geometric", "gensim", "sklearn"} & set(sys.modules)
assert not training_libraries, training_libraries
"""
CASES = [{}, {"target": "pairs"}, {"method": "dgat"}, {"method": "ugcn", "recipe": "paper"}, {"method": "hne"}]


def test_predictions_after_warm_up_compile_nothing_and_import_no_training_library(tmp_path):
    settings = [TrainingSettings(epochs=1, evaluate=False, **case) for case in CASES]
    stored = [
        make_metabolic_hypergraph(),
        train_model(make_metabolic_hypergraph(), settings[0], make_metabolic_hypergraph(99, 5)),
        *(train_model(make_metabolic_hypergraph(), item) for item in settings),
    ]
    files = [tmp_path / f"{index}.bin" for index in range(len(stored))]
    for file, item in zip(files, stored, strict=True):
        file.write_bytes(item.to_bytes())
    command = [sys.executable, "-c", SCRIPT, *files]
    process = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr[-3000:]
