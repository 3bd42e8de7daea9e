import numpy as np
import pytest
from numpy.testing import assert_allclose

from tradeoff.models.inference.accuracy import compute_balanced_accuracy, compute_calibration

OBSERVED = np.array([True, True, True, False])


@pytest.mark.parametrize(
    ("p", "expected"),
    [([0.9] * 4, 0.5), ([0.5] * 4, 0.5), ([0.9, 0.6, 0.4, 0.1], 5 / 6), ([0, 0, 0, 1], 0)],
)
def test_balanced_accuracy_weights_both_classes_equally(p, expected):
    assert compute_balanced_accuracy(np.array(p), OBSERVED) == pytest.approx(expected)


def test_one_sided_answers_have_no_balanced_accuracy():
    assert np.isnan(compute_balanced_accuracy(np.full(3, 0.9), OBSERVED[:3]))


def test_calibration_has_eight_equal_bins_unless_predictions_tie():
    p = np.arange(16) / 16
    bins = compute_calibration(p, p > 0.55)
    assert_allclose(bins.predicted, np.arange(8) / 8 + 1 / 32)
    assert_allclose(bins.observed, [0, 0, 0, 0, 0.5, 1, 1, 1])
    assert compute_calibration(np.full(4, 0.5), OBSERVED).observed.tolist() == [0.75]
