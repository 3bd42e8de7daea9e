"""Simulated choices and response times."""

import math

import numpy as np

from tradeoff.models.arrays import Floats
from tradeoff.models.diffusion.compilation import compile_kernel
from tradeoff.models.diffusion.parameters import Assumptions, Process, Trials

_TIME_STEP = 0.002


def sample_trials(
    attributes: Floats,
    anchor: Floats,
    weights: Floats,
    process: Process,
    assumptions: Assumptions,
    rng: np.random.Generator,
) -> Trials:
    """Simulate one trial per row of `attributes`, with the drift shifting from `attributes @
    anchor` to `attributes @ weights`.

    Paths are simulated in discrete steps, independently of the likelihood's method, so each
    validates the other. Contaminants are uniform up to the deadline, or else the slowest decision.
    """
    initial_drift, final_drift = (
        attributes @ vector / process.drift_unit for vector in (anchor, weights)
    )
    switch = process.switch_time / process.time_unit
    times = _simulate_paths(
        initial_drift, final_drift, switch, process.slope, float(process.bias), rng
    )
    choice = np.sign(times).astype(np.int64)
    rt = process.non_decision_time + np.abs(times) * process.time_unit
    contaminants = np.flatnonzero(rng.random(len(rt)) < assumptions.contaminant)
    choice[contaminants] = rng.choice([-1, 1], len(contaminants))
    rt[contaminants] = (1 - rng.random(len(contaminants))) * (
        assumptions.deadline or rt.max(initial=0)
    )
    missed = rt > (assumptions.deadline or math.inf)
    return Trials(attributes, np.where(missed, 0, choice), np.where(missed, np.nan, rt))


@compile_kernel
def _simulate_paths(
    initial_drift: Floats,
    final_drift: Floats,
    switch: float,
    slope: float,
    start: float,
    rng: np.random.Generator,
) -> Floats:
    """Return decision times with bounds +-1 and unit noise, negated for the lower bound.

    A step from x to y has crossed the bound with probability exp(-2 (1 - x)(1 - y) / step). This
    Brownian-bridge correction removes the discretisation bias.
    """
    times = np.empty(len(initial_drift))
    for trial in range(len(initial_drift)):
        change = final_drift[trial] - initial_drift[trial]
        ramp_duration = abs(change) / slope
        step = _TIME_STEP / (1 + max(abs(initial_drift[trial]), abs(final_drift[trial])) / 3)
        x, time, previous_total = start, 0.0, 0.0
        while True:
            time += step
            # `total` is the time integral of the completed fraction of the shift.
            elapsed = max(time - switch, 0.0)
            total = (
                elapsed * elapsed / (2 * ramp_duration)
                if elapsed < ramp_duration
                else elapsed - ramp_duration / 2
            )
            y = x + initial_drift[trial] * step + change * (total - previous_total)
            y += math.sqrt(step) * rng.standard_normal()
            side = 1.0 if y > 0 else -1.0
            crossing_exponent = 2 * (1 - side * x) * (1 - side * y) / step
            if not crossing_exponent > 20 and not rng.random() > math.exp(-crossing_exponent):
                times[trial] = side * (time - step * rng.random())
                break
            x, previous_total = y, total
    return times
