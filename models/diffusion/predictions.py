"""Predicted choices and decision times, in seconds and units of value.

`initial_drift` and `final_drift` apply before and after the shift. Model 0 is a step at time 0.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tradeoff.models.arrays import Floats
from tradeoff.models.diffusion.first_passage import compute_log_densities, compute_survival
from tradeoff.models.diffusion.modes import Modes, compute_modes, select_node_count
from tradeoff.models.diffusion.parameters import MAX_BIAS, MAX_SHIFT, Process
from tradeoff.models.errors import InputError

_ANGLES, _ANGLE_WEIGHTS = np.polynomial.legendre.leggauss(12)
# The density has a square-root singularity wherever the drift starts or stops changing, so each
# panel's nodes cluster at its start.
_POINTS = ((_ANGLES + 1) / 2) ** 2
_WEIGHTS = _ANGLE_WEIGHTS * (_ANGLES + 1) / 2


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Arrays (2, trial types): yes, then no. `mean_time` is the conditional mean decision time."""

    probability: Floats
    mean_time: Floats


def compute_density(
    process: Process,
    initial_drift: ArrayLike,
    final_drift: ArrayLike,
    choice: ArrayLike,
    time: ArrayLike,
) -> Floats:
    """Return the density per second of `choice` (1 yes, -1 no) at decision `time`.

    All arrays broadcast.
    """
    arrays = np.broadcast_arrays(time, choice, initial_drift, final_drift)
    times, sides, initial_drifts, final_drifts = (
        np.array(array, dtype=np.float64).ravel() for array in arrays
    )
    normalized_initial, normalized_final, basis = _normalize_drifts(
        process, initial_drifts, final_drifts
    )
    unit = process.time_unit
    log_values = compute_log_densities(
        times / unit,
        sides,
        normalized_initial,
        normalized_final,
        *_normalize_process(process),
        *basis,
    )
    return np.exp(log_values).reshape(arrays[0].shape) / unit


def compute_timeout_probability(
    process: Process, initial_drift: Floats, final_drift: Floats, time: float
) -> Floats:
    """Return the probability of reaching neither bound by decision `time`, (trial types,)."""
    initial_drift, final_drift, basis = _normalize_drifts(process, initial_drift, final_drift)
    return compute_survival(
        time / process.time_unit, initial_drift, final_drift, *_normalize_process(process), *basis
    )


def compute_outcomes(
    process: Process, initial_drift: Floats, final_drift: Floats, max_time: float = np.inf
) -> Outcomes:
    """Return the probability and mean time of each choice within the decision time `max_time`.

    Both integrate the density over panels that widen geometrically from time 0, from the switch and
    from the end of each trial type's ramp.
    """
    max_drift = max(np.abs(initial_drift).max(), np.abs(final_drift).max()) / process.drift_unit
    min_width = 0.02 * (1 - abs(process.bias)) ** 2 / (1 + max_drift / 10)
    horizon = 20.0
    panel_count = int(np.log(horizon / min_width) / np.log(2.2 if max_drift < 8 else 1.3)) + 2
    steps = np.append(0, np.geomspace(min_width, horizon, panel_count)) * process.time_unit
    breakpoints = [np.zeros(len(initial_drift))]
    if process.switch_time > 0:
        breakpoints.append(breakpoints[0] + process.switch_time)
    if np.isfinite(process.rate):
        breakpoints.append(process.switch_time + np.abs(final_drift - initial_drift) / process.rate)
    ends = [*breakpoints[1:], np.full(len(initial_drift), np.inf)]
    edges = np.hstack(
        [
            np.minimum(start[:, None] + steps, stop[:, None])
            for start, stop in zip(breakpoints, ends, strict=True)
        ]
    ).clip(0, max(min(max_time, steps[-1]), 0))
    widths = np.diff(edges)
    trial_type, panel = np.nonzero(widths)
    times = edges[trial_type, panel, None] + widths[trial_type, panel, None] * _POINTS
    sides = np.array([1, -1])[:, None, None]
    mass = compute_density(
        process, initial_drift[trial_type, None], final_drift[trial_type, None], sides, times
    )
    mass *= widths[trial_type, panel, None] * _WEIGHTS

    def sum_by_type(values: Floats) -> Floats:
        return np.array(
            [np.bincount(trial_type, side.sum(axis=1), len(initial_drift)) for side in values]
        )

    probability = sum_by_type(mass)
    return Outcomes(probability, sum_by_type(mass * times) / np.maximum(probability, 1e-300))


def _normalize_process(process: Process) -> tuple[float, float, float]:
    """Return the switch time, slope and starting point, in normalised units."""
    return process.switch_time / process.time_unit, process.slope, float(process.bias)


def _normalize_drifts(
    process: Process, initial_drift: Floats, final_drift: Floats
) -> tuple[Floats, Floats, Modes]:
    """Return both drifts in normalised units, and the modes that resolve their difference."""
    if abs(process.bias) > MAX_BIAS:
        raise InputError(f"bias is {process.bias:g}, and must lie within +-{MAX_BIAS}", "bias")
    shift = 0.0
    if process.switch_time > 0 or np.isfinite(process.rate):
        shift = np.abs(final_drift - initial_drift).max(initial=0) / process.drift_unit
    if shift > MAX_SHIFT * (1 + 1e-6):
        raise InputError(
            f"the drift changes by {shift * process.drift_unit:.3g}, and with a bound of "
            f"{process.bound:.3g} it may change by at most {MAX_SHIFT * process.drift_unit:.3g}; "
            "check that values are on the scale where the noise is 0.1",
            "weights",
        )
    basis = compute_modes(select_node_count(shift, process.slope, process.bias), process.slope)
    return initial_drift / process.drift_unit, final_drift / process.drift_unit, basis
