"""The learner's belief recursion, compiled and vectorised over learners.

The utility is passed as a table of piecewise polynomials, so speed does not depend on it.
"""

import numpy as np
from numba import njit

from tradeoff.models.arrays import Bools, Floats

CELLS_PER_UNIT = 16
COEFFICIENTS = 6
# Rows of the state: the mean, then the precision matrix and its determinant.
ALPHA, BETA, ALPHA_ALPHA, ALPHA_BETA, BETA_BETA, DETERMINANT = range(6)

_MAX_EXPONENT = 40.0


@njit(inline="always")
def _exp(x: float) -> float:
    """Return exp(x) to 1e-10 for |x| <= 40. Unlike libm's exp, it lets a loop vectorise."""
    y = x * (1 / 256)
    tail = 1 / 24 + y * (1 / 120 + y * (1 / 720 + y * (1 / 5040 + y * (1 / 40320))))
    power = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * tail)))
    for _ in range(8):
        power *= power
    return power


@njit(cache=True, fastmath=True, error_model="numpy")
def run_trials(
    table: Floats, min_log_alpha: float, other_chose_low: Bools, state: Floats, logits: Floats
) -> None:
    """Update each column of `state` (6, learners) over the trials, in place.

    `table` (trials, cells, COEFFICIENTS) holds u(low) - u(high) as a polynomial in the position
    within each cell of `log_alpha`, from `min_log_alpha` up. `logits` (trials, learners) receives f
    before each feedback.

    With P the precision and v = p (1 - p), det(P + v g g') = det P + v g' adj(P) g, and the step is
    adj(P) g (a - p) divided by that. The determinant only increases, so it stays positive for any
    g. The mean is clipped to the table's range, so all values stay finite.
    """
    count = state.shape[1]
    max_position = table.shape[1] - 1e-9
    max_log_alpha = min_log_alpha + max_position / CELLS_PER_UNIT
    difference, slope = np.empty(count), np.empty(count)
    alpha, beta, determinant = state[ALPHA], state[BETA], state[DETERMINANT]
    p_aa, p_ab, p_bb = state[ALPHA_ALPHA], state[ALPHA_BETA], state[BETA_BETA]
    for trial in range(table.shape[0]):
        cells, trial_logits = table[trial], logits[trial]
        outcome = 1.0 if other_chose_low[trial] else 0.0
        for i in range(count):
            position = min(max((alpha[i] - min_log_alpha) * CELLS_PER_UNIT, 0.0), max_position)
            cell = np.uint32(position)
            x = position - cell
            value, derivative = cells[cell, 0], 0.0
            for k in range(1, COEFFICIENTS):
                derivative = derivative * x + value
                value = value * x + cells[cell, k]
            difference[i], slope[i] = value, derivative * CELLS_PER_UNIT
        for i in range(count):
            beta[i] = min(max(beta[i], -_MAX_EXPONENT), _MAX_EXPONENT)
            scale = _exp(beta[i])
            difference[i] *= scale
            slope[i] *= scale
            trial_logits[i] = difference[i]
        for i in range(count):
            f, g = difference[i], slope[i]
            odds = _exp(-min(abs(f), _MAX_EXPONENT)) if abs(f) < _MAX_EXPONENT else 0.0
            min_probability = odds / (1 + odds)
            error = outcome - 1 + min_probability if f > 0 else outcome - min_probability
            v = min_probability * (1 - min_probability)
            alpha_direction, beta_direction = p_bb[i] * g - p_ab[i] * f, p_aa[i] * f - p_ab[i] * g
            determinant[i] += v * max(g * alpha_direction + f * beta_direction, 0.0)
            step = error / determinant[i]
            alpha[i] = min(max(alpha[i] + step * alpha_direction, min_log_alpha), max_log_alpha)
            beta[i] += step * beta_direction
            p_aa[i] += v * g * g
            p_ab[i] += v * g * f
            p_bb[i] += v * f * f
