"""Priors over a choice model's parameters, and defaults that scale with the offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, prod, tau

import numpy as np

from tradeoff.models.arrays import Bools, Floats
from tradeoff.models.bisection import bisect_intervals
from tradeoff.models.choice.formula import Formula
from tradeoff.models.choice.offers import Offers
from tradeoff.models.choice.utilities import Utility
from tradeoff.models.errors import InputError

DECLARED_WEIGHT = 0.02
# A population prior makes early trials more informative. After this many it would only withhold
# offers near indifference from a highly consistent participant, so selection reverts to the
# declared prior.
POPULATION_PRIOR_TRIAL_COUNT = 15

_SEARCH_RANGE = 60.0
_BISECTION_COUNT = 47
_LOG_STEP = 1e-5


@dataclass(frozen=True)
class Prior:
    """Independent Gaussians over theta: the utility's parameters, then `log_beta`."""

    mean: tuple[float, ...]
    sd: tuple[float, ...]

    def compute_log_density(self, theta: Sequence[Floats]) -> Floats:
        """Return the normalised log density. `theta` has one broadcastable array per parameter."""
        total: Floats = np.array(-log(prod(self.sd) * tau ** (len(self.sd) / 2)))
        for value, mean, sd in zip(theta, self.mean, self.sd, strict=True):
            total = total - 0.5 * ((value - mean) / sd) ** 2
        return total

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """Return independent draws, (count, parameters)."""
        return rng.normal(self.mean, self.sd, (count, len(self.mean)))


@dataclass(frozen=True)
class PopulationPrior(Prior):
    """A mixture of a population's Gaussian and, with weight `DECLARED_WEIGHT`, `declared`.

    The second component gives heavy tails, so it dominates an outlier's posterior after a few
    trials. The field names are stored as JSON keys.
    """

    correlation: tuple[tuple[float, ...], ...]
    declared: Prior

    def get_selection_prior(self, trial_count: int) -> Prior:
        """Return the prior under which offers are selected after `trial_count` answers."""
        return self if trial_count < POPULATION_PRIOR_TRIAL_COUNT else self.declared

    def compute_log_density(self, theta: Sequence[Floats]) -> Floats:
        cholesky = np.array(self.sd)[:, None] * np.linalg.cholesky(self.correlation)
        centred = [value - mean for value, mean in zip(theta, self.mean, strict=True)]
        population = np.array(
            -np.log(cholesky.diagonal()).sum() - len(cholesky) * np.log(2 * np.pi) / 2
        )
        for index, row in enumerate(np.linalg.inv(cholesky)):
            population = (
                population
                - 0.5 * sum(map(np.multiply, row[: index + 1], centred, strict=False)) ** 2
            )
        declared = self.declared.compute_log_density(theta)
        ratio = np.exp((population - declared).clip(-50, 200))
        return np.asarray(declared + np.log(DECLARED_WEIGHT + (1 - DECLARED_WEIGHT) * ratio))


def compute_indifference_points(utility: Utility, offers: Offers) -> Floats:
    """Return the `log_alpha` with u(low) = u(high), (offers,); NaN where there is none.

    An extra parameter is fixed at the mean of its default prior.
    """
    extra = [np.array(utility.extra_prior[0], float)] * (len(utility.parameters) - 1)

    def compute_difference(log_alpha: Floats) -> Floats:
        return utility.compute_difference(offers, [log_alpha, *extra])

    def is_tied(log_alpha: Floats) -> Bools:
        with np.errstate(all="ignore"):
            low = utility.value(offers.reward_low, offers.cost_low, log_alpha, *extra)
        return np.asarray(np.abs(compute_difference(log_alpha)) <= 1e-12 * np.abs(low))

    # Start above the range of `log_alpha` in which overflow or rounding makes the utilities equal.
    minimum = np.full(len(offers), -_SEARCH_RANGE)
    bounds = minimum.copy(), -minimum
    if (ties := is_tied(minimum)).any():
        # The 0.1 margin avoids alpha = 1, where offers of equal expected value tie exactly.
        minimum[ties] = bisect_intervals(lambda point: is_tied(point - 0.1), *bounds, 11)[ties]
    has_crossing = (compute_difference(minimum) < 0) & ~(
        compute_difference(np.array(_SEARCH_RANGE)) < 0
    )
    point = bisect_intervals(
        lambda point: (point < minimum) | (compute_difference(point) < 0), *bounds, _BISECTION_COUNT
    )
    return np.where(has_crossing, point, np.nan)


def compute_measurable_range(utility: Utility, offers: Offers) -> tuple[float, float]:
    """Return the minimum and maximum indifference point. Outside them, no preference depends on
    `log_alpha`."""
    points = require_indifference_points(utility, offers)
    return float(points.min()), float(points.max())


def compute_default_prior(utility: Utility, offers: Offers) -> Prior:
    """Return a prior under which results are invariant to the units of rewards and costs."""
    return build_prior_from_points(require_indifference_points(utility, offers), utility, offers)


def build_prior_from_points(points: Floats, utility: Utility, offers: Offers) -> Prior:
    """Return the default prior, given the offers' indifference `points`.

    `log_alpha` is centred between their 2.5% and 97.5% quantiles, which lie 1.75 SD out, with an SD
    of at least 1. `log_beta` is centred where beta times the utility of the median high reward is
    20, with SD 1.5.
    """
    lower, upper = np.quantile(points, [0.025, 0.975])
    log_alpha = float(lower + upper) / 2, max(float(upper - lower) / 3.5, 1.0)
    extra = [utility.extra_prior] * (len(utility.parameters) - 1)
    log_beta = log(20 / _compute_reward_scale(utility, offers, log_alpha[0])), 1.5
    mean, sd = zip(log_alpha, *extra, log_beta, strict=True)
    return Prior(mean, sd)


def _compute_reward_scale(utility: Utility, offers: Offers, log_alpha: float) -> float:
    """Return the median high reward R in units of utility.

    Built-in utilities are in units of reward. For a formula it is R du/dR at zero cost, or at the
    minimum cost if that is not positive.
    """
    reward = float(np.median(offers.reward_high))
    if not isinstance(utility.value, Formula):
        return reward
    theta = [np.array(log_alpha), np.array(utility.extra_prior[0])][: len(utility.parameters)]
    rewards = reward * np.exp([[-_LOG_STEP], [_LOG_STEP]])
    below, above = utility.value(rewards, np.array([0, offers.cost_low.min()]), *theta)
    return float(next((slope for slope in (above - below) / (2 * _LOG_STEP) if slope > 0), reward))


def compute_beta_shift(reference: Utility, utility: Utility, offers: Offers) -> float:
    """Return `utility`'s `log_beta` minus `reference`'s, at equal choice consistency."""
    if not any(isinstance(candidate.value, Formula) for candidate in (reference, utility)):
        return 0
    return (
        compute_default_prior(utility, offers).mean[-1]
        - compute_default_prior(reference, offers).mean[-1]
    )


def compute_alpha_shift(reference: Utility, utility: Utility, offers: Offers) -> float:
    """Return the median over offers of `utility`'s indifference point minus `reference`'s."""
    differences = compute_indifference_points(utility, offers) - compute_indifference_points(
        reference, offers
    )
    if np.isnan(differences).all():
        raise InputError(f"these offers cannot measure the {utility.name} utility", "utility")
    return float(np.nanmedian(differences))


def require_indifference_points(utility: Utility, offers: Offers) -> Floats:
    """Return the indifference points that are not NaN. Raises InputError if there are none."""
    points = compute_indifference_points(utility, offers)
    if np.isnan(points).all():
        raise InputError(
            f"under the utility {utility.name}, none of the {len(offers):,} offers changes from "
            "high to low as alpha rises, so they measure nothing; add offers whose preferred "
            "option depends on alpha",
            "offers",
        )
    return points[~np.isnan(points)]
