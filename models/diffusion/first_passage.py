"""First-passage densities and survival probabilities, with bounds +-1 and unit noise.

A trial's drift is `initial_drift` until `switch`, then moves to `final_drift` at `slope`. Adjacent
trials with equal drifts reuse intermediate results, so sorting by drift is faster but optional.
"""

import math

import numpy as np

from tradeoff.models.arrays import Floats
from tradeoff.models.diffusion.compilation import compile_kernel
from tradeoff.models.diffusion.images import (
    compute_constant_drift_log_density,
    compute_onset_log_density,
)
from tradeoff.models.diffusion.modes import (
    BARYCENTRIC,
    DECAY,
    FLUX_DOWN,
    FLUX_UP,
    NODE,
    ROOT_WEIGHT,
)

# A mode is dropped once its decay exponent exceeds the slowest mode's by this much.
_MAX_DECAY_EXPONENT = 30.0
# The nodes do not resolve the boundary layer sooner than this after the switch.
_MIN_RESOLVED_TIME = 0.004
# Until this time after the switch the far bound is unaffected, so the image series is valid.
_MAX_IMAGE_TIME = 0.08


@compile_kernel
def _compute_switch_state(
    start: float, switch: float, grid: Floats, steady: Floats, ramp: Floats
) -> Floats:
    """Return q at the switch, (2, 2, n): (nodes, ramp modes) by (original, mirrored)."""
    count = grid.shape[1]
    state = np.zeros((2, 2, count))
    point = np.empty(count)
    for mirrored in range(2):
        x = -start if mirrored else start
        # The interpolating polynomials at x, from (x^2 - 1) P'(x) for Legendre's P of this degree.
        previous, legendre = 1.0, x
        for n in range(1, count + 1):
            previous, legendre = legendre, ((2 * n + 1) * x * legendre - n * previous) / (n + 1)
        nodal = (count + 1) * (x * legendre - previous)
        for i in range(count):
            offset = x - grid[NODE, i]
            basis_value = nodal * grid[BARYCENTRIC, i] / offset if abs(offset) > 1e-9 else 1.0
            # Without the taper, an early shift would amplify the unresolved boundary layers.
            taper = (1 - grid[NODE, i] ** 2) / (1 - x * x) * math.exp(-2 * x * offset / (1 - x * x))
            point[i] = basis_value * taper ** (count // 8) / grid[ROOT_WEIGHT, i]
        for j in range(count):
            coefficient = 0.0
            for i in range(count):
                coefficient += steady[3 + j, i] * point[i]
            coefficient *= math.exp(max((steady[DECAY, 0] - steady[DECAY, j]) * switch, -100.0))
            for i in range(count):
                state[0, mirrored, i] += coefficient * steady[3 + j, i]
                state[1, mirrored, i] += coefficient * ramp[3 + j, i]
    return state


@compile_kernel
def _apply_shift(
    state: Floats,
    mirrored: int,
    change: float,
    ramp_duration: float,
    grid: Floats,
    ramp: Floats,
    shifted: Floats,
) -> float:
    """Propagate q through a rise in drift into `shifted`, and return the omitted log scale.

    A step multiplies q by exp(-change x) on the nodes. A ramp decays each of its own modes.
    """
    count = len(shifted)
    if ramp_duration == 0:
        for i in range(count // 2):
            factor = math.exp(-change * grid[NODE, i])
            shifted[i] = state[0, mirrored, i] * factor
            shifted[count - 1 - i] = state[0, mirrored, count - 1 - i] / factor
        return 0.0
    for j in range(count):
        exponent = (ramp[DECAY, j] - ramp[DECAY, 0]) * ramp_duration
        is_significant = exponent < _MAX_DECAY_EXPONENT + 2 * change
        shifted[j] = state[1, mirrored, j] * math.exp(-exponent) if is_significant else 0.0
    return float(-ramp[DECAY, 0] * ramp_duration)


@compile_kernel
def _compute_energy(
    initial_drift: float, current_drift: float, switch: float, ramp_time: float, steady_time: float
) -> float:
    """Return half the time integral of the squared drift."""
    on_ramp = (
        initial_drift * initial_drift
        + initial_drift * current_drift
        + current_drift * current_drift
    ) / 3
    return (
        initial_drift * initial_drift * switch
        + on_ramp * ramp_time
        + current_drift * current_drift * steady_time
    ) / 2


@compile_kernel
def compute_log_densities(
    time: Floats,
    side: Floats,
    initial_drift: Floats,
    final_drift: Floats,
    switch: float,
    slope: float,
    start: float,
    grid: Floats,
    steady: Floats,
    ramp: Floats,
) -> Floats:
    """Return the log density of first reaching the bound `side` (+-1) at `time`, (trials,).

    It is exp(m(t) side - m(0) start - int m^2 / 2) sum_j coefficient_j flux_j exp(-decay_j t).
    """
    count = grid.shape[1]
    result = np.empty(len(time))
    is_step = slope == math.inf
    is_constant = is_step and switch == 0
    state = (
        np.empty((2, 2, 0))
        if is_constant
        else _compute_switch_state(start, switch, grid, steady, ramp)
    )
    shifted, coefficients = np.empty(count), np.empty(count)
    projection = steady if is_step else ramp
    cached_change, cached_count, scale = math.nan, 0, 0.0
    for trial in range(len(time)):
        t, s = time[trial], side[trial]
        elapsed = t - switch
        change = final_drift[trial] - initial_drift[trial]
        if not t > 1e-12:
            result[trial] = -math.inf
            continue
        if is_constant or elapsed <= 1e-14 or change == 0:
            drift = final_drift[trial] if is_constant else initial_drift[trial]
            result[trial] = compute_constant_drift_log_density(t, s * drift, s * start)
            continue
        ramp_duration = abs(change) / slope
        value = math.nan
        # The mode sum cancels until the density reaches this bound, and for longer after an abrupt
        # early shift. The image series is valid until a path can have reached both bounds.
        bound_distance = 1 - s * start
        diffusion_time = (0.1 if switch + ramp_duration < 0.01 else 0.05) * max(
            bound_distance * bound_distance, 0.8
        )
        is_early = t < min(
            diffusion_time, 1 / (3 / (2 - bound_distance) + max(s * change, 0.0) / 2)
        )
        if elapsed > _MIN_RESOLVED_TIME and not is_early:
            mirrored = int(change < 0)
            flux = FLUX_UP if s * change > 0 else FLUX_DOWN
            total, absolute_total = 0.0, 0.0
            if elapsed <= ramp_duration:
                current_drift = initial_drift[trial] + change * elapsed / ramp_duration
                for j in range(count):
                    exponent = (ramp[DECAY, j] - ramp[DECAY, 0]) * elapsed
                    if exponent > _MAX_DECAY_EXPONENT + abs(change):
                        break
                    term = state[1, mirrored, j] * ramp[flux, j] * math.exp(-exponent)
                    total += term
                    absolute_total += abs(term)
                log_scale = -ramp[DECAY, 0] * elapsed - _compute_energy(
                    initial_drift[trial], current_drift, switch, elapsed, 0.0
                )
            else:
                current_drift, steady_time = final_drift[trial], elapsed - ramp_duration
                if change != cached_change:
                    scale = _apply_shift(
                        state, mirrored, abs(change), ramp_duration, grid, ramp, shifted
                    )
                    cached_change, cached_count = change, 0
                for j in range(count):
                    exponent = (steady[DECAY, j] - steady[DECAY, 0]) * steady_time
                    if exponent > _MAX_DECAY_EXPONENT:
                        break
                    if j == cached_count:
                        coefficient = 0.0
                        for i in range(count):
                            coefficient += projection[3 + j, i] * shifted[i]
                        coefficients[j] = coefficient
                        cached_count += 1
                    term = coefficients[j] * steady[flux, j] * (math.exp(-exponent) if j else 1.0)
                    total += term
                    absolute_total += abs(term)
                energy = _compute_energy(
                    initial_drift[trial], current_drift, switch, ramp_duration, steady_time
                )
                log_scale = scale - steady[DECAY, 0] * steady_time - energy
            # Below this ratio of the sum to its absolute terms, the image series is more precise.
            min_ratio = 0.1 if elapsed < 0.015 else 1e-3 if elapsed < 0.04 else 1e-6
            if total > absolute_total * (min_ratio if elapsed < _MAX_IMAGE_TIME else 1e-11):
                tilt = current_drift * s - initial_drift[trial] * start - steady[DECAY, 0] * switch
                value = tilt + log_scale + math.log(total)
        if math.isnan(value):
            value = compute_onset_log_density(
                elapsed, s * initial_drift[trial], s * change, switch, ramp_duration, s * start
            )
        result[trial] = value
    return result


@compile_kernel
def compute_survival(
    time: float,
    initial_drift: Floats,
    final_drift: Floats,
    switch: float,
    slope: float,
    start: float,
    grid: Floats,
    steady: Floats,
    ramp: Floats,
) -> Floats:
    """Return the probability of reaching neither bound by `time`, (trials,): the integral of p."""
    count = grid.shape[1]
    result = np.ones(len(initial_drift))
    if time <= 0:
        return result
    is_constant = slope == math.inf and switch == 0
    elapsed = max(time - switch, 0.0)
    switch = time - elapsed
    state = _compute_switch_state(start, switch, grid, steady, ramp)
    shifted, density = np.empty(count), np.empty(count)
    for trial in range(len(initial_drift)):
        if (
            trial
            and initial_drift[trial] == initial_drift[trial - 1]
            and final_drift[trial] == final_drift[trial - 1]
        ):
            result[trial] = result[trial - 1]
            continue
        starting_drift = final_drift[trial] if is_constant else initial_drift[trial]
        sign = 1.0 if final_drift[trial] >= starting_drift else -1.0
        change = (
            min(abs(final_drift[trial] - starting_drift), slope * elapsed) if elapsed > 0 else 0.0
        )
        ramp_duration = change / slope
        steady_time = max(elapsed - ramp_duration, 0.0)
        current_drift = starting_drift + sign * change
        log_scale = _apply_shift(state, int(sign < 0), change, ramp_duration, grid, ramp, shifted)
        log_scale -= steady[DECAY, 0] * (switch + steady_time) + starting_drift * start
        log_scale -= _compute_energy(
            starting_drift, current_drift, switch, ramp_duration, steady_time
        )
        projection = ramp if ramp_duration > 0 else steady
        for i in range(count):
            density[i] = 0.0
        for j in range(count):
            exponent = (steady[DECAY, j] - steady[DECAY, 0]) * steady_time
            if exponent > _MAX_DECAY_EXPONENT + abs(current_drift):
                break
            coefficient = 0.0
            for i in range(count):
                coefficient += projection[3 + j, i] * shifted[i]
            coefficient *= math.exp(-exponent)
            for i in range(count):
                density[i] += coefficient * steady[3 + j, i]
        total = 0.0
        for i in range(count):
            tilt = min(log_scale + sign * current_drift * grid[NODE, i], 300.0)
            total += grid[ROOT_WEIGHT, i] * density[i] * math.exp(tilt)
        result[trial] = min(max(total, 0.0), 1.0)
    return result
