"""Maximum-likelihood fits of one participant's trials in one condition, with diagnostics."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tradeoff.models.arrays import Floats
from tradeoff.models.diffusion.intervals import Intervals, compute_profile_intervals
from tradeoff.models.diffusion.likelihood import LOG_BOUND, Likelihood, decode_process
from tradeoff.models.diffusion.optimizer import BOUND_RANGE
from tradeoff.models.diffusion.parameters import (
    MAX_BIAS,
    MAX_SHIFT,
    MODELS,
    SHIFT_PARAMETERS,
    Assumptions,
    Process,
    Trials,
)
from tradeoff.models.diffusion.search import ModelSearch, Profile
from tradeoff.models.errors import InputError

MIN_RESPONSES = 10
# The plausible range of a median response time, in seconds.
PLAUSIBLE_RT = (0.1, 60.0)
# Faster responses, in seconds, cannot depend on the stimulus.
MIN_RT = 0.15


@dataclass(frozen=True, eq=False)
class DiffusionFit:
    """`unidentified` names the parameters that the data do not bound. `flags` has all warnings."""

    model: int
    weights: Floats
    process: Process
    intervals: Intervals
    log_likelihood: float
    parameter_count: int
    trial_count: int
    window: float
    converged: bool
    unidentified: tuple[str, ...]
    flags: tuple[str, ...]

    @property
    def criteria(self) -> dict[str, float]:
        """AIC and BIC, by their column names."""
        deviance, size = -2 * self.log_likelihood, self.parameter_count
        return {"aic": deviance + 2 * size, "bic": deviance + size * math.log(self.trial_count)}


def fit_models(
    trials: Trials,
    assumptions: Assumptions,
    anchor: Floats | None = None,
    models: Iterable[int] = MODELS,
) -> dict[int, DiffusionFit]:
    """Fit each of `models`. In all but Model 0 the drift starts from the weights `anchor`."""
    models = tuple(models)
    if anchor is None and any(models):
        raise InputError(
            "Models 1 to 3 require anchor, the weights that the drift starts from", "anchor"
        )
    check_trials(trials)
    search = ModelSearch(Likelihood(trials, assumptions, anchor))
    return {
        model: build_fit(model, search.get_profile(model), search.likelihood, search.latest_onset)
        for model in models
    }


def check_trials(trials: Trials) -> None:
    rt = trials.rt[trials.choice != 0]
    min_count = max(MIN_RESPONSES, 2 * trials.attributes.shape[1] + 4)
    if len(rt) < min_count:
        raise InputError(
            f"a fit needs {min_count} answered trials, and there are {len(rt)}", "files"
        )
    check_rt_unit(rt)
    if len(np.unique(rt)) < 3:
        raise InputError("the response times hardly vary; check their column", "columns.rt_ms")


def check_rt_unit(rt: Floats) -> None:
    """Raise InputError if the median of `rt` (seconds) is outside `PLAUSIBLE_RT`."""
    median = float(np.median(rt))
    if not PLAUSIBLE_RT[0] <= median <= PLAUSIBLE_RT[1]:
        unit, name = ("s", "seconds") if median < PLAUSIBLE_RT[0] else ("ms", "milliseconds")
        raise InputError(
            f"the median response time reads as {median:.3g} s, outside {PLAUSIBLE_RT[0]:g} to "
            f"{PLAUSIBLE_RT[1]:g} s; if the times are in {name}, set rt_unit={unit}",
            "rt_unit",
        )


def build_fit(
    model: int, profile: Profile, likelihood: Likelihood, latest_onset: float = math.inf
) -> DiffusionFit:
    best = profile.best
    if not math.isfinite(best.log_likelihood):
        raise InputError(
            "these responses have zero likelihood under all parameters; set contaminant above 0"
        )
    weights, process = best.point[:LOG_BOUND], decode_process(best.point)
    intervals = compute_profile_intervals(profile, likelihood, latest_onset)
    unidentified = [
        name
        for name in SHIFT_PARAMETERS[model]
        if intervals.parameters[name][0] <= 0 or intervals.parameters[name][1] == math.inf
    ]
    flags = [f"the data do not identify the {name.replace('_', ' ')}" for name in unidentified]
    if _compute_ramp_end(process, weights, likelihood) > latest_onset:
        unidentified.append("weights")
        flags.append("the ramp outlasts the responses, so its final weights are not identified")
    elif not np.isfinite(best.compute_standard_errors()[: len(weights)]).all():
        unidentified.append("weights")
        flags.append("the data do not identify every weight")
    bound_checks = {
        "bound": not BOUND_RANGE[0] * 1.001 < process.bound < BOUND_RANGE[1] / 1.001,
        "non-decision time": not 0 < process.non_decision_time < np.median(likelihood.rt),
        "starting bias": abs(process.bias) >= MAX_BIAS,
        "shift": likelihood.compute_shift(best.point, likelihood.attributes @ weights)
        > 0.95 * MAX_SHIFT,
    }
    flags += [
        f"the {name} is at the end of its range"
        for name, is_at_limit in bound_checks.items()
        if is_at_limit
    ]
    if not best.converged:
        flags.append("the search did not converge")
    parameter_count = (
        len(weights) + 2 + likelihood.assumptions.free_bias + len(SHIFT_PARAMETERS[model])
    )
    return DiffusionFit(
        model=model,
        weights=weights,
        process=process,
        intervals=intervals,
        log_likelihood=best.log_likelihood,
        parameter_count=parameter_count,
        trial_count=len(likelihood.side),
        window=likelihood.window,
        converged=best.converged,
        unidentified=tuple(unidentified),
        flags=(*_find_data_flags(likelihood), *flags),
    )


def _compute_ramp_end(process: Process, weights: Floats, likelihood: Likelihood) -> float:
    """Return the response time, in seconds, by which half of the trials' ramps have ended."""
    if likelihood.anchor is None or process.rate == math.inf:
        return 0.0
    change = float(np.median(abs(likelihood.attributes @ (weights - likelihood.anchor))))
    return process.non_decision_time + process.switch_time + change / process.rate


def _find_data_flags(likelihood: Likelihood) -> list[str]:
    flags = []
    if len(np.unique(likelihood.side[likelihood.side != 0])) == 1:
        flags.append("every answer is the same")
    fast_count = int((likelihood.rt < MIN_RT).sum())
    contaminant = likelihood.assumptions.contaminant
    if fast_count > 2.5 * contaminant * len(likelihood.rt):
        qualifier = (
            "far more than the contaminant share" if contaminant else "with no contaminant share"
        )
        flags.append(
            f"{fast_count} of the responses took under {MIN_RT * 1000:.0f} ms, {qualifier}"
        )
    return flags
