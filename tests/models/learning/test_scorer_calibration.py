import numpy as np
from scipy.special import expit

from models.learning.calibration import fit_calibrator
from models.learning.scorer_calibration import calibrate_existence, fit_existence_calibrators


def test_each_kind_of_candidate_is_calibrated_on_its_own_scale():
    rng = np.random.default_rng(0)
    true_logits, is_structured = rng.normal(0, 2, 8000), rng.random(8000) < 0.5
    labels, logits = rng.random(8000) < expit(true_logits), np.where(is_structured, 4 * true_logits + 3, true_logits)
    calibrators = fit_existence_calibrators(logits, labels, is_structured)
    np.testing.assert_allclose(calibrate_existence(calibrators, logits, is_structured), expit(true_logits), atol=0.04)


def test_rare_kind_uses_the_fit_on_all_candidates():
    logits = np.random.default_rng(0).normal(size=400)
    labels = logits + np.arange(400) % 3 > 1
    calibrators = fit_existence_calibrators(logits, labels, np.arange(400) < 10)
    assert calibrators["structures"] == fit_calibrator(logits, labels)
