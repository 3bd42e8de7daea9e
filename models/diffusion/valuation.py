"""Model 0 for choices between rewards and costs: drift = w (u(high) - u(low)).

The upper bound is the high option. Given `log_alpha` this is Model 0 with one attribute, so
`log_alpha` is scanned over the offers' indifference points, and its profile gives the intervals.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar

from tradeoff.models.arrays import Bools, Floats, Ints
from tradeoff.models.bisection import bisect_intervals
from tradeoff.models.choice.offers import Offers
from tradeoff.models.choice.priors import compute_measurable_range
from tradeoff.models.choice.utilities import Utility
from tradeoff.models.diffusion.fit import DiffusionFit, build_fit, check_trials
from tradeoff.models.diffusion.intervals import LOG_LIKELIHOOD_DROP, Interval
from tradeoff.models.diffusion.likelihood import Likelihood
from tradeoff.models.diffusion.optimizer import BoundedOptimizer, OptimizerResult
from tradeoff.models.diffusion.parameters import Assumptions, Trials
from tradeoff.models.diffusion.search import ModelSearch, Profile, ProfilePoint
from tradeoff.models.errors import InputError

_LOG_ALPHA_MARGIN = 2.0
_SCAN_POINT_COUNT = 25


@dataclass(frozen=True, eq=False)
class Valuation:
    """`trials` has the utility difference at `log_alpha` as its first attribute."""

    fit: DiffusionFit
    log_alpha: float
    log_alpha_interval: Interval
    trials: Trials


def fit_valuation(
    utility: Utility,
    offers: Offers,
    choice: Ints,
    rt: Floats,
    assumptions: Assumptions,
    *,
    intercept: bool = False,
) -> Valuation:
    """`choice` is 1 for high, -1 for low and 0 for missed; `rt` is in seconds."""

    def build_trials(log_alpha: float) -> Trials:
        difference = -utility.compute_difference(offers, [np.array(log_alpha)])
        return Trials(
            np.column_stack([difference, np.ones(len(difference))][: 1 + intercept]), choice, rt
        )

    maxima: dict[float, OptimizerResult] = {}

    def compute_profile_value(log_alpha: float, *, cold_start: bool = False) -> float:
        likelihood = Likelihood(build_trials(log_alpha), assumptions)
        if cold_start:
            maximum = ModelSearch(likelihood).constant.best
        else:
            nearest = min(maxima, key=lambda evaluated: abs(evaluated - log_alpha))
            start = maxima[nearest].point.copy()
            start[0] *= abs(build_trials(nearest).attributes[:, 0]).mean()
            start[0] /= abs(likelihood.attributes[:, 0]).mean() or 1.0
            maximum = BoundedOptimizer(likelihood)(start, 1e-5)
        if log_alpha not in maxima or maximum.log_likelihood > maxima[log_alpha].log_likelihood:
            maxima[log_alpha] = maximum
        return get_profile_value(log_alpha)

    def get_profile_value(log_alpha: float) -> float:
        # Reject a negative weight, which would mean a preference for the lower utility.
        maximum = maxima[log_alpha]
        return maximum.log_likelihood if maximum.point[0] >= 0 else -1e12

    check_trials(build_trials(0.0))
    lower, upper = compute_measurable_range(utility, offers)
    grid = np.linspace(
        lower - _LOG_ALPHA_MARGIN, upper + _LOG_ALPHA_MARGIN, _SCAN_POINT_COUNT
    ).tolist()
    profile = [
        compute_profile_value(log_alpha, cold_start=i % 6 == 0) for i, log_alpha in enumerate(grid)
    ]
    best_index = int(np.argmax(profile))
    compute_profile_value(grid[best_index], cold_start=True)
    bracket = (grid[max(best_index - 1, 0)], grid[min(best_index + 1, len(grid) - 1)])
    minimize_scalar(
        lambda x: -compute_profile_value(float(x)), bounds=bracket, options={"xatol": 1e-3}
    )
    best = max(maxima, key=get_profile_value)
    if maxima[best].point[0] < 0:
        raise InputError("the choices favour the worse option; check the codes for low and high")

    def is_inside(log_alpha: Floats) -> Bools:
        return np.asarray(
            compute_profile_value(float(log_alpha)) > get_profile_value(best) - LOG_LIKELIHOOD_DROP
        )

    limits = []
    for side in (-1, 1):
        inside = side * max(
            side * x
            for x in maxima
            if get_profile_value(x) > get_profile_value(best) - LOG_LIKELIHOOD_DROP
        )
        outer_points = [x for x in maxima if side * (x - inside) > 0]
        if not outer_points:
            limits.append(side * math.inf)
            continue
        outside = min(outer_points, key=lambda x: abs(x - inside))
        compute_profile_value((best + inside) / 2)
        limits.append(float(bisect_intervals(is_inside, np.array(inside), np.array(outside), 6)))

    trials = build_trials(best)
    samples = [ProfilePoint(maximum) for maximum in maxima.values() if maximum.point[0] >= 0]
    fit = build_fit(0, Profile(maxima[best], samples), Likelihood(trials, assumptions))
    fit = replace(fit, parameter_count=fit.parameter_count + 1)
    if not np.isfinite(limits).all():
        flags = (*fit.flags, "the data do not identify log alpha")
        fit = replace(fit, unidentified=(*fit.unidentified, "log_alpha"), flags=flags)
    return Valuation(fit, best, (limits[0], limits[1]), trials)
