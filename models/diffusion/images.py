"""First-passage densities by the method of images.

These keep their relative precision where a sum over modes cancels: at short times, and just after
the drift starts to change. Bounds are +-1, noise is 1, and the bound reached is +1.
"""

import math

import numpy as np

from tradeoff.models.arrays import Floats
from tradeoff.models.diffusion.compilation import compile_kernel

_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
_SLOWEST_DECAY = math.pi**2 / 8
# After this time the surviving paths' distribution is independent of the start, to 1e-9.
_MIXING_TIME = 6.0
# The kernel is truncated at this many standard deviations.
_KERNEL_SDS = 6.5


def _compute_quadrature_rule(count: int) -> tuple[Floats, Floats]:
    """Return `count` Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


_KNOTS = _compute_quadrature_rule(10)[0]
_BARYCENTRIC = 1 / (_KNOTS[:, None] - _KNOTS + np.eye(len(_KNOTS))).prod(axis=1)
# The substitution v = sin^2 absorbs the square roots at both ends of the integral.
_ANGLES, _ANGLE_WEIGHTS = _compute_quadrature_rule(16)
_POINTS = np.sin(np.pi / 2 * _ANGLES) ** 2
_WEIGHTS = _ANGLE_WEIGHTS * np.pi / 2 * np.sin(np.pi * _ANGLES)


@compile_kernel
def compute_constant_drift_log_density(time: float, drift: float, start: float) -> float:
    """Return the log density under a constant drift m, with d = 1 - start:

    exp(m d - m^2 t / 2) sum_j (d + 4j) exp(-(d + 4j)^2 / 2t) / sqrt(2 pi t^3),

    or at long times the same sum as (pi / 4) sum_n n sin(n pi d / 2) exp(-n^2 pi^2 t / 8).
    """
    bound_distance = 1 - start
    tilt = drift * bound_distance - 0.5 * drift * drift * time
    if time < 0.6:
        total = bound_distance + (bound_distance - 4) * math.exp((4 * bound_distance - 8) / time)
        if time > 0.2:
            total += (bound_distance + 4) * math.exp((-4 * bound_distance - 8) / time)
            total += (bound_distance - 8) * math.exp((8 * bound_distance - 32) / time)
        log_series = math.log(total / (time * math.sqrt(time)))
        return tilt - bound_distance * bound_distance / (2 * time) - _LOG_ROOT_2PI + log_series
    decay = math.exp(-_SLOWEST_DECAY * time)
    twice_cosine = 2 * math.cos(math.pi * bound_distance / 2)
    previous_sine, sine = 0.0, math.sqrt(1 - twice_cosine * twice_cosine / 4)
    total, term, ratio = 0.0, 1.0, decay
    for n in range(1, 7):
        total += n * sine * term
        previous_sine, sine = sine, twice_cosine * sine - previous_sine
        ratio *= decay * decay
        term *= ratio
    return tilt - _SLOWEST_DECAY * time + math.log(math.pi / 4 * total)


@compile_kernel
def _integrate_drift(
    elapsed: float, initial_drift: float, change: float, ramp_duration: float
) -> tuple[float, float]:
    """Return the drift at `elapsed` after the switch, and its integral from the switch."""
    if elapsed >= ramp_duration:
        return initial_drift + change, (
            initial_drift + change
        ) * elapsed - change * ramp_duration / 2
    increment = change * elapsed / ramp_duration
    return initial_drift + increment, (initial_drift + increment / 2) * elapsed


@compile_kernel
def _compute_source_term(
    elapsed: float,
    drift: float,
    displacement: float,
    initial_drift: float,
    switch: float,
    start: float,
) -> float:
    """Return the tangent term of `compute_onset_log_density`, divided by its envelope and summed
    over the images of the start.

    Each image is a Gaussian at the switch, so its integral up to the bound is a normal CDF.
    """
    time = switch + elapsed
    bound_distance = 1 - start
    mean_drift = (initial_drift * switch + displacement) / time
    inverse_scale = 1 / math.sqrt(2 * switch * elapsed * time + 1e-300)
    image_count = int((math.sqrt(bound_distance * bound_distance + 64 * time) + bound_distance) / 4)
    total = 0.0
    for j in range(-image_count, image_count + 1):
        for sign in (1.0, -1.0):
            distance = sign * (bound_distance + 4 * j)
            weight = (bound_distance - distance) * (
                initial_drift - mean_drift + (bound_distance + distance) / (2 * time)
            )
            centre = (distance - initial_drift * switch) * elapsed + displacement * switch
            cdf = math.erfc(-centre * inverse_scale) / 2
            if cdf > 0:
                total += sign * math.exp(weight) * cdf * (distance + (drift - mean_drift) * time)
    return total


@compile_kernel
def compute_onset_log_density(
    elapsed: float,
    initial_drift: float,
    change: float,
    switch: float,
    ramp_duration: float,
    start: float,
) -> float:
    """Return the log density soon after the switch, before the change affects the far bound.

    With m the drift, M its integral and phi(x; v) a normal density of variance v, the density
    solves Durbin's equation
    g(u) = tangent(u) - int (m(u) - (M(u) - M(v)) / (u - v)) phi(M(u) - M(v); u - v) g(v) dv.
    The kernel vanishes where the drift is constant, so a step needs no integral and a ramp
    needs one over `ramp_duration` only. That is solved by collocation in sqrt(v), for g divided by
    the envelope phi(remaining distance; t) / t, which is smooth however small g is.
    """
    skipped_time = max(switch - _MIXING_TIME, 0.0)
    switch -= skipped_time
    bound_distance = 1 - start
    remaining = bound_distance - initial_drift * switch
    span = min(elapsed, ramp_duration)
    count = len(_KNOTS) if span > 0 else 0
    # One row per knot, then one for `elapsed`. The last column is the right-hand side.
    system = np.zeros((count + 1, count + 1))
    basis = np.empty(count)
    exponent = 0.0
    for row in range(count + 1):
        row_time = span * _KNOTS[row] ** 2 if row < count else elapsed
        time = switch + row_time
        drift, displacement = _integrate_drift(row_time, initial_drift, change, ramp_duration)
        exponent = -((remaining - displacement) ** 2) / (2 * time)
        system[row, count] = _compute_source_term(
            row_time, drift, displacement, initial_drift, switch, start
        )
        earliest = max(time / (1 + _KERNEL_SDS**2 * time / bound_distance**2) - switch, 0.0)
        width = min(row_time, span) - earliest
        for point in range(len(_POINTS) if width > 1e-14 else 0):
            past_time = earliest + width * _POINTS[point]
            past_displacement = _integrate_drift(past_time, initial_drift, change, ramp_duration)[1]
            lag = row_time - past_time
            mean_drift = (displacement - past_displacement) / lag
            log_ratio = (
                -((remaining - past_displacement) ** 2) / (2 * (switch + past_time)) - exponent
            )
            time_ratio = time / (switch + past_time)
            kernel = (drift - mean_drift) * math.exp(
                log_ratio - mean_drift * mean_drift * lag / 2 - _LOG_ROOT_2PI
            )
            kernel *= time_ratio * math.sqrt(time_ratio / lag) * width * _WEIGHTS[point]
            position = math.sqrt(past_time / span)
            norm = 0.0
            for knot in range(count):
                basis[knot] = _BARYCENTRIC[knot] / (position - _KNOTS[knot] or 1e-30)
                norm += basis[knot]
            kernel /= norm
            for knot in range(count):
                system[row, knot] += kernel * basis[knot]
        if row < count:
            system[row, row] += 1
    # Gaussian elimination leaves the density in the last entry. The matrix is diagonally dominant,
    # so it needs no pivoting.
    for pivot in range(count):
        for row in range(pivot + 1, count + 1):
            factor = system[row, pivot] / system[pivot, pivot]
            for column in range(pivot, count + 1):
                system[row, column] -= factor * system[pivot, column]
    scaled = system[count, count] / (switch + elapsed) ** 1.5
    if not 0 < scaled < math.inf:
        return -math.inf
    decayed = (_SLOWEST_DECAY + initial_drift * initial_drift / 2) * skipped_time
    return exponent - _LOG_ROOT_2PI - decayed + math.log(scaled)
