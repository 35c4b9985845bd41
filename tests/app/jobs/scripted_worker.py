"""The real worker with training stubbed: a job blocks until the test releases it, then returns a pre-trained model.

This lets tests control when a fault occurs, and makes worker startup much faster.
"""

import os
import signal
import sys
import time
from pathlib import Path

from app import worker
from app.jobs import training
from models.model import Model

SIGKILL_SEED, EXCEPTION_SEED, LARGE_MODEL_SEED = 666, 667, 668


class LargeModel(Model):
    def to_bytes(self):
        return os.urandom(40 * 2**20)


def train_stub(hypergraph, settings, pool, progress, *other_args):
    if settings.seed == SIGKILL_SEED:
        os.kill(os.getpid(), signal.SIGKILL)
    if settings.seed == EXCEPTION_SEED:
        raise ZeroDivisionError("a fault in a method")
    worker_name = sys.argv[1]
    progress(0.5)
    Path(f"{worker_name}.training").touch()
    while not Path(f"{worker_name}.may-finish").exists():
        time.sleep(0.01)
        if not Path(f"{worker_name}.ignore-cancel").exists():
            progress(0.5)
    model = Model.from_bytes(Path("model.bin").read_bytes())
    if settings.seed == LARGE_MODEL_SEED:
        object.__setattr__(model, "__class__", LargeModel)
    return model


if __name__ == "__main__":
    training.train_model = train_stub
    worker.run_worker()
