"""Fit each model to one participant's phase, and compute the quality flags."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from tradeoff.analysis.execution.batch import Failure
from tradeoff.design.pluralization import format_count
from tradeoff.models.arrays import Bools, Floats
from tradeoff.models.choice.flags import find_estimate_flags
from tradeoff.models.choice.model import ChoiceModel
from tradeoff.models.choice.offers import Choices, Offers
from tradeoff.models.errors import InputError
from tradeoff.models.inference.accuracy import compute_balanced_accuracy
from tradeoff.models.inference.fitting import Method
from tradeoff.models.inference.grid_engine import GridEngine
from tradeoff.models.inference.particles import WeightedParticles
from tradeoff.models.inference.posterior import Posterior, is_reverse_coded

REVERSE_CODED_FLAG = "the answers fit far better with low and high swapped"
NO_MAXIMUM_FLAG = "the likelihood has no peak, so the estimates are arbitrary"

_INTERVAL_QUANTILES = np.array([0.025, 0.975])
_INTERVAL_Z_SCORES = np.array([NormalDist().inv_cdf(level) for level in _INTERVAL_QUANTILES])
_TRIAL_CHUNK_SIZE = 64
_MIN_TRIAL_COUNT = 8
_MAX_STANDARD_ERROR = 10.0  # above this, the data do not bound a log parameter
_LOG_ALPHA_LIMITS = np.array([[-60.0], [60.0]])


@dataclass(frozen=True, eq=False)
class ChoiceFitTask:
    """`offers` includes missed trials. `choices` has only those where `answered` is true."""

    models: tuple[ChoiceModel, ...]
    method: Method
    offers: Offers
    choices: Choices
    answered: Bools


@dataclass(frozen=True, eq=False)
class ChoiceFit:
    """`interval` has shape (parameters, 2). `p_low` is the predicted P(low) for each offer."""

    estimate: Floats
    sd: Floats
    interval: Floats
    statistics: dict[str, float | bool]
    p_low: Floats
    flags: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class ParticipantFits:
    """One of `fits` per model. `particles` represents the first model's posterior."""

    fits: tuple[ChoiceFit | Failure, ...]
    particles: WeightedParticles | None


def fit_participant(task: ChoiceFitTask, _: np.random.Generator) -> ParticipantFits:
    if len(task.choices) == 0:
        raise InputError("no answered trials")
    fits: list[ChoiceFit | Failure] = []
    particles: WeightedParticles | None = None
    flags = _compute_answer_flags(task.choices)
    for model in task.models:
        try:
            with np.errstate(all="ignore"):
                posterior = Posterior.fit(model, task.choices)
                if not np.isfinite(posterior.log_evidence):
                    raise FloatingPointError("the utility is not finite on these offers")
                engine = GridEngine(posterior, task.choices)
                if not fits:
                    particles = engine.particles
                    flags += _compute_consistency_flags(engine, task.choices)
                fits.append(_fit_model(task, engine, flags))
        except (FloatingPointError, np.linalg.LinAlgError) as error:
            fits.append(Failure(f"the fit broke down ({error})"))
    return ParticipantFits(tuple(fits), particles)


def _fit_model(task: ChoiceFitTask, engine: GridEngine, flags: tuple[str, ...]) -> ChoiceFit:
    posterior, model, fit = engine.posterior, engine.posterior.model, engine.fit(task.method)
    if fit.maximum is None:
        sd, interval = posterior.sd, posterior.compute_quantiles(_INTERVAL_QUANTILES)
        p_low = _compute_predictive_p_low(model, task.offers, fit.predictive_particles)
    else:
        sd = np.sqrt(fit.maximum.covariance.diagonal())
        if task.method == "ml" and not ((sd > 0) & (sd < _MAX_STANDARD_ERROR)).all():
            sd, flags = sd * np.nan, (*flags, NO_MAXIMUM_FLAG)
        interval = fit.estimate[:, None] + sd[:, None] * _INTERVAL_Z_SCORES
        p_low = model.compute_p_low(task.offers, fit.estimate)
    if not fit.statistics["converged"]:
        flags = (*flags, "the fit did not converge")
    accuracy = compute_balanced_accuracy(p_low[task.answered], task.choices.chose_low)
    prefers_high = _find_preferences(model, task.choices.offers, fit.estimate)
    flags += tuple(
        flag.message
        for flag in find_estimate_flags(model, fit.estimate.tolist(), prefers_high)
        if task.method != "ml" or flag.code != "outside_prior"
    )
    statistics = fit.statistics | {"balanced_accuracy": accuracy}
    return ChoiceFit(fit.estimate, sd, interval, statistics, p_low, flags)


def _compute_predictive_p_low(
    model: ChoiceModel, offers: Offers, particles: WeightedParticles
) -> Floats:
    """Average P(low) over `particles`. float32 is faster, and its error is below theirs."""
    theta, weights = (
        particles.theta.astype(np.float32)[:, :, None],
        particles.weights.astype(np.float32),
    )
    starts = range(0, len(offers), _TRIAL_CHUNK_SIZE)
    chunks = (offers[start : start + _TRIAL_CHUNK_SIZE].astype(np.float32) for start in starts)
    return np.concatenate(
        [weights @ model.compute_p_low(chunk, theta) for chunk in chunks], dtype=float
    ).clip(0, 1)


def _compute_answer_flags(choices: Choices) -> tuple[str, ...]:
    trial_count, low_count = len(choices), np.count_nonzero(choices.chose_low)
    if trial_count < _MIN_TRIAL_COUNT:
        return (f"only {format_count(trial_count, 'answered trial')}",)
    if low_count in (0, trial_count):
        return (f"one-sided: always chose {'low' if low_count else 'high'}",)
    return ()


def _compute_consistency_flags(engine: GridEngine, choices: Choices) -> tuple[str, ...]:
    """Flag choices that appear reverse-coded, or independent of the offers."""
    posterior, model, chose_low = engine.posterior, engine.posterior.model, choices.chose_low
    if len(choices) < _MIN_TRIAL_COUNT or chose_low.all() or not chose_low.any():
        return ()
    log_likelihood = engine.model.compute_log_likelihood(posterior.mean[:, None])[0]
    is_near_random = log_likelihood < len(choices) * np.log(0.5) + 1
    # Reverse-coded choices can fit like one-sided ones. They are detected by low being chosen on
    # offers with a below-average logit under the prior mean.
    rank = model.compute_logit(choices.offers, np.array(model.prior.mean)).argsort().argsort()
    is_inverted = rank @ chose_low < (len(rank) - 1) / 2 * np.count_nonzero(chose_low)
    if (is_near_random or is_inverted) and is_reverse_coded(posterior, choices):
        return (REVERSE_CODED_FLAG,)
    # Adaptive offers are near indifference, so any short session appears random.
    if is_near_random and len(choices) >= 3 * _MIN_TRIAL_COUNT:
        return ("near-random: the first model predicts no better than a coin",)
    return ()


def _find_preferences(model: ChoiceModel, offers: Offers, estimate: Floats) -> list[bool]:
    """Return whether `estimate` prefers high, on each offer that has an indifference point."""
    theta = [np.vstack([_LOG_ALPHA_LIMITS, estimate[:1]]), *estimate[1:-1]]
    at_minimum, at_maximum, at_estimate = model.utility.compute_difference(offers, theta) < 0
    return list(at_estimate[at_minimum & ~at_maximum].tolist())
