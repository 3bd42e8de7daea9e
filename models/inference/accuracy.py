"""Accuracy and calibration of predicted probabilities of binary answers."""

from dataclasses import dataclass

import numpy as np

from tradeoff.models.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class CalibrationBins:
    """Arrays of shape (bins,): the mean prediction, and the answers' mean, SD and count."""

    predicted: Floats
    observed: Floats
    sd: Floats
    count: Ints


def compute_balanced_accuracy(p: Floats, observed: Bools) -> float:
    """Return (sensitivity + specificity) / 2, where `p > 0.5` predicts true.

    Both arrays are (trials,). `p == 0.5` counts as half correct. NaN if `observed` is constant.
    """
    true_count = np.count_nonzero(observed)
    if true_count in (0, len(observed)):
        return float("nan")
    signs = np.sign(p - 0.5)
    return float(
        0.5 + (signs @ observed / true_count - signs @ ~observed / (len(p) - true_count)) / 4
    )


def compute_calibration(p: Floats, observed: Bools, bin_count: int = 8) -> CalibrationBins:
    """Group `observed` (trials,) into quantile bins of `p`. Equal predictions share a bin."""
    edges = np.quantile(p, np.linspace(0, 1, bin_count + 1)[1:-1])
    _, bin_indices, count = np.unique(
        np.searchsorted(edges, p), return_inverse=True, return_counts=True
    )
    proportion = np.bincount(bin_indices, observed) / count
    return CalibrationBins(
        np.bincount(bin_indices, p) / count,
        proportion,
        np.sqrt(proportion * (1 - proportion)),
        count,
    )
