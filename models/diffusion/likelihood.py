"""The likelihood of one participant's trials, in the optimizer's coordinates.

A point is the weights, then log bound, non-decision time, bias, onset and log slope. The onset is
non-decision time + switch time: the likelihood has a cusp wherever it equals an observed RT, and is
smooth in the other coordinates. The slope is the rate in normalised units, so changing the bound
needs no new eigendecomposition.
"""

import math

import numpy as np

from tradeoff.models.arrays import Floats, Ints
from tradeoff.models.diffusion.compilation import compile_kernel
from tradeoff.models.diffusion.first_passage import compute_log_densities, compute_survival
from tradeoff.models.diffusion.modes import compute_modes, select_node_count
from tradeoff.models.diffusion.parameters import MAX_SHIFT, NOISE, Assumptions, Process, Trials

LOG_BOUND, NON_DECISION, BIAS, ONSET, LOG_SLOPE = range(-5, 0)
_FINITE_DIFFERENCE_STEP = 1e-6


def encode_point(weights: Floats, process: Process) -> Floats:
    onset = process.non_decision_time + process.switch_time if process.switch_time else 0.0
    process_point = [math.log(process.bound), process.non_decision_time, process.bias, onset]
    return np.array([*weights, *process_point, math.log(process.slope)])


def decode_process(point: Floats) -> Process:
    log_bound, non_decision, bias, onset, log_slope = point[LOG_BOUND:].tolist()
    rate = math.exp(log_slope - 3 * log_bound) * NOISE**4
    return Process(math.exp(log_bound), non_decision, max(onset - non_decision, 0.0), rate, bias)


class Likelihood:
    """Each response has density (1 - c) f(choice, rt - non-decision time) + c / (2 window).

    The drift moves from attributes . anchor to attributes . weights. With a deadline, a missed
    trial has probability (1 - c) P(no decision in time); if such trials were not recorded, each
    response is conditioned on rt <= deadline. Without a deadline, missed trials are excluded.
    """

    def __init__(
        self, trials: Trials, assumptions: Assumptions, anchor: Floats | None = None
    ) -> None:
        counts_missed = assumptions.deadline is not None and not assumptions.truncated
        indices = np.flatnonzero((trials.choice != 0) | counts_missed)
        order = indices[np.lexsort([*trials.attributes[indices].T, trials.choice[indices] == 0])]
        self.assumptions = assumptions
        self.anchor = anchor
        self.attributes = np.ascontiguousarray(trials.attributes[order], dtype=np.float64)
        self.side = trials.choice[order].astype(np.float64)
        self.rt = trials.rt[order][self.side != 0].astype(np.float64)
        self.window = float(assumptions.deadline or self.rt.max())
        self._initial_drift = np.zeros(len(order)) if anchor is None else self.attributes @ anchor
        truncated = assumptions.deadline is not None and assumptions.truncated
        settings = np.array([assumptions.contaminant, self.window, truncated], float)
        self._data = (self.rt, self.side, self._initial_drift, settings)

    def __call__(self, point: Floats) -> float:
        """Return the log likelihood, or -inf if the drift would change by more than `MAX_SHIFT`."""
        final_drift = self.attributes @ point[:LOG_BOUND]
        shift = self.compute_shift(point, final_drift)
        if not shift <= MAX_SHIFT:
            return -math.inf
        slope = math.exp(point[LOG_SLOPE])
        basis = compute_modes(select_node_count(shift, slope, point[BIAS]), slope)
        return float(
            _compute_trial_log_likelihoods(
                point[LOG_BOUND:], final_drift, *self._data, *basis
            ).sum()
        )

    def compute_shift(self, point: Floats, final_drift: Floats) -> float:
        """Return the largest change of drift in any trial, in normalised units."""
        if point[ONSET] <= point[NON_DECISION] and point[LOG_SLOPE] == math.inf:
            return 0.0
        return float(
            abs(final_drift - self._initial_drift).max() * math.exp(point[LOG_BOUND]) / NOISE**2
        )

    def compute_scores(self, point: Floats, free: Ints) -> tuple[float, Floats, Floats]:
        """Return the log likelihood, its gradient in the `free` coordinates, and the information.

        `free` starts with all the weights. The information is the sum of the outer products of the
        trials' gradients, which is the Gauss-Newton approximation of the negative Hessian.
        """
        final_drift = self.attributes @ point[:LOG_BOUND]
        shift = self.compute_shift(point, final_drift)
        if not shift <= MAX_SHIFT:
            return -math.inf, np.zeros(len(free)), np.eye(len(free))
        slope = math.exp(point[LOG_SLOPE])
        count = select_node_count(shift, slope, point[BIAS])
        basis = perturbed_modes = compute_modes(count, slope)
        if free[-1] == LOG_SLOPE:
            perturbed_modes = compute_modes(
                count, math.exp(point[LOG_SLOPE] + _FINITE_DIFFERENCE_STEP)
            )
        total, scores = _compute_trial_scores(
            point[LOG_BOUND:],
            final_drift,
            *self._data,
            *basis,
            perturbed_modes.ramp,
            self.attributes,
            free,
        )
        return total, scores.sum(axis=1), scores @ scores.T


@compile_kernel
def _compute_trial_log_likelihoods(
    process_point: Floats,
    final_drift: Floats,
    rt: Floats,
    side: Floats,
    initial_drift: Floats,
    settings: Floats,
    grid: Floats,
    steady: Floats,
    ramp: Floats,
) -> Floats:
    """Return each trial's log likelihood, (trials,): responses first, then missed trials."""
    contaminant, window, truncated = settings[0], settings[1], settings[2] > 0
    bound, non_decision_time = math.exp(process_point[LOG_BOUND]), process_point[NON_DECISION]
    unit = (bound / NOISE) ** 2
    response_count, count = len(rt), len(side)
    time, normalized_initial, normalized_final = (
        np.empty(response_count),
        np.empty(count),
        np.empty(count),
    )
    for i in range(response_count):
        time[i] = (rt[i] - non_decision_time) / unit
    for i in range(count):
        normalized_initial[i], normalized_final[i] = (
            initial_drift[i] * bound / NOISE**2,
            final_drift[i] * bound / NOISE**2,
        )
    switch, slope, start = (
        max(process_point[ONSET] - non_decision_time, 0.0) / unit,
        math.exp(process_point[LOG_SLOPE]),
        process_point[BIAS],
    )
    densities = compute_log_densities(
        time, side, normalized_initial, normalized_final, switch, slope, start, grid, steady, ramp
    )
    log_likelihoods = np.empty(count)
    decision_weight, contaminant_density, log_unit = (
        (1 - contaminant) / unit,
        contaminant / (2 * window),
        math.log(unit),
    )
    for i in range(response_count):
        if contaminant:
            log_likelihoods[i] = math.log(
                decision_weight * math.exp(densities[i]) + contaminant_density
            )
        else:
            log_likelihoods[i] = densities[i] - log_unit
    if truncated or count > response_count:
        first_index = 0 if truncated else response_count
        limit = (window - non_decision_time) / unit
        p_timeout = compute_survival(
            limit,
            normalized_initial[first_index:],
            normalized_final[first_index:],
            switch,
            slope,
            start,
            grid,
            steady,
            ramp,
        )
        for i in range(first_index, count):
            missed = (1 - contaminant) * p_timeout[i - first_index]
            if truncated:
                log_likelihoods[i] -= math.log(max(1 - missed, 1e-4))
            else:
                log_likelihoods[i] = math.log(max(missed, 1e-300))
    return log_likelihoods


@compile_kernel
def _compute_trial_scores(
    process_point: Floats,
    final_drift: Floats,
    rt: Floats,
    side: Floats,
    initial_drift: Floats,
    settings: Floats,
    grid: Floats,
    steady: Floats,
    ramp: Floats,
    perturbed_modes: Floats,
    attributes: Floats,
    free: Ints,
) -> tuple[float, Floats]:
    """Return the log likelihood, and each trial's forward-difference gradient, (free, trials).

    The weights affect a trial only through its drift, so they share one difference.
    """
    count, weight_count = attributes.shape
    log_likelihoods = _compute_trial_log_likelihoods(
        process_point, final_drift, rt, side, initial_drift, settings, grid, steady, ramp
    )
    scores = np.empty((len(free), count))
    total, perturbed_drift = 0.0, np.empty(count)
    for i in range(count):
        total += log_likelihoods[i]
        perturbed_drift[i] = final_drift[i] + _FINITE_DIFFERENCE_STEP * NOISE
    perturbed = _compute_trial_log_likelihoods(
        process_point, perturbed_drift, rt, side, initial_drift, settings, grid, steady, ramp
    )
    for row in range(weight_count):
        for i in range(count):
            scores[row, i] = (
                (perturbed[i] - log_likelihoods[i])
                / (_FINITE_DIFFERENCE_STEP * NOISE)
                * attributes[i, row]
            )
    for row in range(weight_count, len(free)):
        perturbed_point = process_point.copy()
        perturbed_point[free[row]] += _FINITE_DIFFERENCE_STEP
        ramp_modes = perturbed_modes if free[row] == LOG_SLOPE else ramp
        perturbed = _compute_trial_log_likelihoods(
            perturbed_point,
            final_drift,
            rt,
            side,
            initial_drift,
            settings,
            grid,
            steady,
            ramp_modes,
        )
        for i in range(count):
            scores[row, i] = (perturbed[i] - log_likelihoods[i]) / _FINITE_DIFFERENCE_STEP
    for row in range(len(free)):
        for i in range(count):
            if not abs(scores[row, i]) < 1e100:
                scores[row, i] = 0.0
    return total, scores
