"""95% profile-likelihood intervals, from the points that a search evaluated.

An interval holds every value at which the log likelihood can come within 1.92 of its maximum. The
scanned parameters' limits come from the scan. At each scanned point the log likelihood is quadratic
in the others, so a point `drop` below the maximum extends the interval by sqrt(2 (1.92 - drop))
standard errors.
"""

import math
from dataclasses import dataclass

import numpy as np

from tradeoff.models.arrays import Floats
from tradeoff.models.diffusion.likelihood import (
    BIAS,
    LOG_BOUND,
    LOG_SLOPE,
    NON_DECISION,
    ONSET,
    Likelihood,
)
from tradeoff.models.diffusion.optimizer import SLOPE_RANGE, invert_information
from tradeoff.models.diffusion.parameters import MAX_BIAS, NOISE
from tradeoff.models.diffusion.search import Profile

LOG_LIKELIHOOD_DROP = 1.920729  # half the 95th percentile of chi-squared with one degree of freedom

Interval = tuple[float, float]


@dataclass(frozen=True)
class Intervals:
    """`parameters` is keyed by the fields of `Process`. A limit that the data do not bound is
    infinite, or 0 for the switch time and the rate."""

    weights: tuple[Interval, ...]
    parameters: dict[str, Interval]


def compute_profile_intervals(
    profile: Profile, likelihood: Likelihood, latest_onset: float = math.inf
) -> Intervals:
    threshold = profile.best.log_likelihood - LOG_LIKELIHOOD_DROP
    samples = [sample for sample in profile.samples if sample.log_likelihood >= threshold]
    points = np.array([sample.point for sample in samples])
    weight_count = likelihood.attributes.shape[1]
    smooth_count = weight_count + 2 + likelihood.assumptions.free_bias
    standard_errors = np.zeros_like(points)
    standard_errors[:, :smooth_count] = invert_information(
        np.array([sample.maximum.information[:smooth_count, :smooth_count] for sample in samples])
    )
    z_scores = np.sqrt(
        2 * (np.array([sample.log_likelihood for sample in samples]) - threshold)
    ).clip(min=1e-9)
    margins = z_scores[:, None] * standard_errors

    def compute_envelope(
        centres: Floats, widths: Floats, minimum: float, maximum: float
    ) -> Interval:
        return max(float((centres - widths).min()), minimum), min(
            float((centres + widths).max()), maximum
        )

    def compute_interval(
        index: int, minimum: float = -math.inf, maximum: float = math.inf
    ) -> Interval:
        return compute_envelope(points[:, index], margins[:, index], minimum, maximum)

    onset_cells = np.array([sample.onset_cell for sample in samples])
    switches = (points[:, ONSET] - points[:, NON_DECISION]).clip(min=0)
    half_widths = np.where(switches > 0, onset_cells + margins[:, NON_DECISION], 0)
    min_switch_time, max_switch_time = compute_envelope(switches, half_widths, 0, math.inf)
    if (points[:, ONSET] + onset_cells).max() >= latest_onset:
        max_switch_time = math.inf

    slope_cells = np.array([sample.slope_cell for sample in samples])
    log_rates = points[:, LOG_SLOPE] - 3 * points[:, LOG_BOUND] + 4 * math.log(NOISE)
    half_widths = (slope_cells + 3 * margins[:, LOG_BOUND]).clip(max=50)
    min_log_rate, max_log_rate = compute_envelope(log_rates, half_widths, -math.inf, math.inf)
    min_log_slope, max_log_slope = np.log(SLOPE_RANGE)
    if (points[:, LOG_SLOPE] - 2 * slope_cells).min() <= min_log_slope + 1e-6:
        min_log_rate = -math.inf
    if points[:, LOG_SLOPE].max() >= max_log_slope - 1e-6:
        max_log_rate = math.inf

    low, high = compute_interval(LOG_BOUND)
    return Intervals(
        weights=tuple(compute_interval(index) for index in range(weight_count)),
        parameters={
            "bound": (math.exp(low), math.exp(high) if high < 50 else math.inf),
            "non_decision_time": compute_interval(NON_DECISION, 0, float(np.median(likelihood.rt))),
            "bias": compute_interval(BIAS, -MAX_BIAS, MAX_BIAS),
            "switch_time": (min_switch_time, max_switch_time),
            "rate": (math.exp(min_log_rate), math.exp(max_log_rate)),
        },
    )
