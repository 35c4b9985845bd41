"""A network's loss by epoch."""

import numpy as np
from pydantic import BaseModel, Field

from models.core.arrays import Arrays

LOSSES_KEY = "losses"
"""The learned array [epochs, 1 or 2] of the training loss and, if there is one, the validation loss."""


class LossHistory(BaseModel):
    """The losses of the final fit, with one value per epoch that was run."""

    training: list[float]
    validation: list[float] | None = Field(
        description="On a split of the training data, separate from the evaluation's test set. Null for recipe `paper`."
    )
    best_epoch: int = Field(description="The epoch whose weights the model has, counted from 1.")


def read_loss_history(learned: Arrays) -> LossHistory | None:
    """Return the history in a model's `learned` arrays, or None if its method recorded none."""
    if LOSSES_KEY not in learned:
        return None
    training, *others = learned[LOSSES_KEY].T.tolist()
    validation = others[0] if others else None
    best_epoch = len(training) if validation is None else int(np.argmin(validation)) + 1
    return LossHistory(training=training, validation=validation, best_epoch=best_epoch)
