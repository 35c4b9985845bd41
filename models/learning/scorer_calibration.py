"""Calibrates existence logits separately for candidates that are scored with and without molecular structures."""

from collections.abc import Mapping

import numpy as np

from models.core.arrays import Bools, Floats
from models.learning.calibration import Calibrator, fit_calibrator

_EXISTENCE, _STRUCTURES = "fakes", "structures"
_MIN_CLASS_SIZE = 40  # positives and negatives of one kind; with fewer, that kind uses the fit on all candidates
_SEPARABLE_ACCURACY = 0.95
"""Above it the held-out negatives are too easy to locate the threshold, as random ones are for reaction SMILES. Logits
from structures were centred on hard negatives in training, so they then get no shift.
"""


def fit_existence_calibrators(logits: Floats, labels: Bools, is_structured: Bools) -> dict[str, Calibrator]:
    """Return the calibrators to store with a model. `is_structured` is from `Scorer.find_structured`."""

    def fit_kind(mask: Bools, *, is_centred: bool = False) -> Calibrator:
        rows = mask | (min(labels[mask].sum(), (~labels[mask]).sum()) < _MIN_CLASS_SIZE)
        calibrator = fit_calibrator(logits[rows], labels[rows])
        if is_centred and ((calibrator(logits[rows]) > 0.5) == labels[rows]).mean() > _SEPARABLE_ACCURACY:
            return fit_calibrator(logits[rows], labels[rows], fit_intercept=False)
        return calibrator

    calibrators = {_EXISTENCE: fit_kind(~is_structured)}
    return calibrators | {_STRUCTURES: fit_kind(is_structured, is_centred=True)} if is_structured.any() else calibrators


def calibrate_existence(calibrators: Mapping[str, Calibrator], logits: Floats, is_structured: Bools) -> Floats:
    calibrator = calibrators.get(_EXISTENCE, Calibrator())
    if _STRUCTURES not in calibrators:
        return calibrator(logits)
    return np.where(is_structured, calibrators[_STRUCTURES](logits), calibrator(logits))
