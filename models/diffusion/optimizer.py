"""Bounded local maximisation of a diffusion likelihood, with some coordinates fixed."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv

from tradeoff.models.arrays import Floats
from tradeoff.models.diffusion.likelihood import (
    BIAS,
    LOG_BOUND,
    LOG_SLOPE,
    NON_DECISION,
    ONSET,
    Likelihood,
)
from tradeoff.models.diffusion.parameters import MAX_BIAS

BOUND_RANGE = (0.005, 2.0)
SLOPE_RANGE = (0.05, 5000.0)
_RIDGE = 1e-9


@dataclass(frozen=True, eq=False)
class OptimizerResult:
    """An optimizer's final point. `information` covers the free coordinates, in their order.

    `converged` is false if the step limit was reached.
    """

    point: Floats
    log_likelihood: float
    information: Floats
    converged: bool

    def compute_standard_errors(self) -> Floats:
        """Return the standard errors of the free coordinates."""
        return invert_information(self.information[None])[0, :]


class BoundedOptimizer:
    """Gauss-Newton steps with BFGS updates, within the parameters' bounds.

    The weights, bound, non-decision time and any bias are always free. `extra_free` adds the onset,
    within `onset_range` (seconds), or the slope.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        extra_free: tuple[int, ...] = (),
        onset_range: tuple[float, float] = (0.0, math.inf),
    ) -> None:
        weight_count = likelihood.attributes.shape[1]
        bias = (BIAS,) if likelihood.assumptions.free_bias else ()
        self.likelihood = likelihood
        self.free = np.array([*range(weight_count), LOG_BOUND, NON_DECISION, *bias, *extra_free])
        median_rt = float(np.median(likelihood.rt))
        # Each coordinate's minimum, maximum and maximum step.
        limits = np.tile([-math.inf, math.inf, math.inf], (weight_count + 5, 1))
        limits[LOG_BOUND] = *np.log(BOUND_RANGE), 0.5
        limits[NON_DECISION] = 0, median_rt, median_rt / 20
        limits[BIAS] = -MAX_BIAS, MAX_BIAS, 0.3
        limits[ONSET] = *onset_range, median_rt / 4
        limits[LOG_SLOPE] = *np.log(SLOPE_RANGE), 1.0
        self._lower, self._upper, self._max_step = limits[self.free].T

    def __call__(
        self, start: Floats, tolerance: float = 1e-6, max_steps: int = 100
    ) -> OptimizerResult:
        """Iterate until the predicted gain in log likelihood is below `tolerance`, in nats."""
        point = start.copy()
        point[self.free] = start[self.free].clip(self._lower, self._upper)
        log_likelihood, gradient, information = self.likelihood.compute_scores(point, self.free)
        curvature = information
        for iteration in range(max_steps):
            step = self._compute_step(point[self.free], gradient, curvature)
            predicted_gain = float(gradient @ step) / 2
            if not predicted_gain > tolerance or log_likelihood == -math.inf:
                return OptimizerResult(point, log_likelihood, information, True)
            candidate = self._search_line(point, log_likelihood, step, predicted_gain)
            if candidate is None:
                if curvature is information:
                    return OptimizerResult(point, log_likelihood, information, True)
                curvature = information
                continue
            previous_gradient, displacement = gradient, candidate[self.free] - point[self.free]
            point = candidate
            log_likelihood, gradient, information = self.likelihood.compute_scores(point, self.free)
            gradient_change, predicted_change = (
                previous_gradient - gradient,
                curvature @ displacement,
            )
            observed_curvature, predicted_curvature = (
                gradient_change @ displacement,
                predicted_change @ displacement,
            )
            # Far from a maximum, the current information approximates the Hessian better than BFGS.
            if (
                predicted_gain < 1 or iteration > 2
            ) and observed_curvature > 1e-4 * predicted_curvature > 0:
                update = gradient_change[:, None] * (gradient_change / observed_curvature)
                curvature = (
                    curvature
                    + update
                    - predicted_change[:, None] * (predicted_change / predicted_curvature)
                )
            else:
                curvature = information
        return OptimizerResult(point, log_likelihood, information, False)

    def _compute_step(self, values: Floats, gradient: Floats, curvature: Floats) -> Floats:
        """Return the Newton step, with coordinates that it would push past a bound fixed."""
        system, rhs = np.array(curvature, np.float64), np.asarray(gradient, np.float64)
        system.flat[:: len(values) + 1] += _RIDGE * (curvature.diagonal() + 1)
        at_lower, at_upper = values <= self._lower, values >= self._upper
        step: Floats = dposv(system, rhs)[1]
        if (at_lower | at_upper).any():
            fixed = at_lower & (gradient < 0) | at_upper & (gradient > 0)
            for _ in range(2):
                step = dposv(system + np.diag(fixed * 1e30), rhs)[1]
                fixed |= at_lower & (step < 0) | at_upper & (step > 0)
        return step

    def _search_line(
        self, point: Floats, log_likelihood: float, step: Floats, predicted_gain: float
    ) -> Floats | None:
        """Return a point of higher likelihood along `step`, or None if there is none."""

        def try_step(step_size: float) -> tuple[Floats, float]:
            candidate = point.copy()
            unclipped = point[self.free] + step_size * step
            candidate[self.free] = np.minimum(np.maximum(unclipped, self._lower), self._upper)
            return candidate, self.likelihood(candidate) - log_likelihood

        max_step_size = 1 / max(float((abs(step) / self._max_step).max()), 1e-3)
        step_size = min(max_step_size, 1.0)
        candidate, gain = try_step(step_size)
        # An outlying trial inflates the information and shortens the step, so try longer ones.
        while gain > 1.7 * step_size * predicted_gain and 4 * step_size <= max_step_size:
            next_candidate, next_gain = try_step(4 * step_size)
            if not next_gain > gain:
                return candidate
            candidate, gain, step_size = next_candidate, next_gain, 4 * step_size
        for _ in range(12):
            if gain > 0.02 * step_size * predicted_gain:
                return candidate
            # Backtrack to the maximum of the interpolating parabola.
            vertex = (
                predicted_gain * step_size / (2 * predicted_gain * step_size - gain)
                if gain > -math.inf
                else 0.3
            )
            step_size *= min(max(vertex, 0.1), 0.5)
            candidate, gain = try_step(step_size)
        return None


def invert_information(information: Floats) -> Floats:
    """Return sqrt(diag(information^-1)), (points, n) from (points, n, n). It is infinite for a
    parameter that is collinear with others."""
    scale = np.sqrt(np.diagonal(information, axis1=1, axis2=2)) + 1e-150
    correlation = information / scale[:, :, None] / scale[:, None, :]
    inverse = np.linalg.inv(correlation + 1e-10 * np.eye(scale.shape[1]))
    inflation = np.diagonal(inverse, axis1=1, axis2=2)
    return np.where((inflation > 0) & (inflation < 1e7), np.sqrt(abs(inflation)) / scale, np.inf)
