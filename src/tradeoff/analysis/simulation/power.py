"""Estimate the power of the fits' tests at any sample size, from one simulated sample.

The sample's observed effect has sampling error, to which power is very sensitive. The sample
therefore supplies only the noise and the attenuation of the estimates. The effect size comes from
the settings.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import nctdtr, ndtri, stdtrit

from tradeoff.analysis.simulation.sample_size import TARGET_POWER, SampleSize, find_sample_size
from tradeoff.models.arrays import Bools, Floats, Ints
from tradeoff.models.errors import InputError
from tradeoff.models.inference.particles import WeightedParticles
from tradeoff.models.influence import SIGNIFICANCE_LEVEL, influence
from tradeoff.models.population.hierarchy import (
    MIN_PARTICIPANTS,
    Population,
    compute_mean_difference,
    fit_population,
)

RESAMPLE_COUNT = 1000

_SIZE_TOLERANCE = 0.02  # below the resolution of RESAMPLE_COUNT resamples
_MIN_ASYMPTOTIC_GROUP_SIZE = 20
_MAX_VARIANCE_RATIO = 0.2  # a participant's pooled posterior variance / the population variance
_REFIT_COUNT, _PAIRING_COUNT = 100, 10


@dataclass(frozen=True, eq=False)
class SamplingDistribution:
    """The sampling distribution of a group's fitted mean.

    `slope` (parameters, parameters) is its derivative with respect to the true mean. For n
    participants its variance is `variance / n`.
    """

    slope: Floats
    variance: Floats

    @classmethod
    def from_population(cls, population: Population, theta: Floats, covariance: Floats) -> Self:
        """Regress the influence function on the true `theta` (participants, parameters).

        With slope K and residual variance r, the variance is diag(K `covariance` K') + r.
        """
        participant_count, parameter_count = theta.shape
        influences, centred = participant_count * population.influence, theta - theta.mean(axis=0)
        slopes = np.linalg.lstsq(centred, influences)[0]
        residual = ((influences - centred @ slopes) ** 2).sum(axis=0) / (
            participant_count - parameter_count - 1
        )
        return cls(slopes.T, (slopes.T @ covariance @ slopes).diagonal() + residual)


def compute_difference_power(
    first: SamplingDistribution, second: SamplingDistribution, difference: Floats, group_size: int
) -> tuple[Floats, Floats]:
    """Return the power and the minimum detectable difference, by parameter.

    The test is the two-sided one of `compute_mean_difference`, between two groups of `group_size`,
    with a noncentral t distribution. The minimum difference is for `TARGET_POWER`.
    """
    if group_size < MIN_PARTICIPANTS:
        return np.zeros(len(difference)), np.full(len(difference), np.nan)
    variances = np.array([first.variance, second.variance]) / group_size
    se, slope = np.sqrt(variances.sum(axis=0)), (first.slope + second.slope) / 2
    degrees_of_freedom = se**4 / (variances**2).sum(axis=0) * (group_size - 1)
    # The cross terms are near zero, and their estimates would only add noise.
    noncentrality = np.abs(slope.diagonal() * difference / se).clip(max=30)
    critical_value = stdtrit(degrees_of_freedom, 1 - SIGNIFICANCE_LEVEL / 2)
    # `nctdtr` returns NaN far in the tail, where the probability is zero.
    lower_tail, upper_cdf = np.nan_to_num(
        [
            nctdtr(degrees_of_freedom, noncentrality, bound)
            for bound in (-critical_value, critical_value)
        ]
    )
    min_difference = (
        (critical_value + ndtri(TARGET_POWER)) * se / np.abs(slope.diagonal()).clip(min=1e-9)
    )
    return 1 - upper_cdf + lower_tail, min_difference


def needs_refits(groups: Sequence[Population], group_size: int) -> Bools:
    """Return, by parameter, whether `compute_difference_power` would overestimate the power.

    In a small group the fit cannot separate a noisy parameter's population variance from its
    measurement error, so the test is conservative.
    """
    variance_ratios = [np.median(group.pooled_sd, axis=0) ** 2 / group.sd**2 for group in groups]
    return np.asarray(
        (np.max(variance_ratios, axis=0) > _MAX_VARIANCE_RATIO)
        & (MIN_PARTICIPANTS <= group_size < _MIN_ASYMPTOTIC_GROUP_SIZE)
    )


@dataclass(frozen=True, eq=False)
class SimulatedGroup:
    """One group of the simulated sample: its posteriors and its hierarchical fit."""

    posteriors: Sequence[WeightedParticles]
    population: Population
    sampling: SamplingDistribution

    def fit_resamples(
        self, group_index: int, group_size: int, rng: np.random.Generator
    ) -> list[Population]:
        """Fit `_REFIT_COUNT` balanced bootstrap resamples of `group_size` participants."""
        sampled_indices = rng.permutation(
            np.resize(rng.permutation(len(self.posteriors)), _REFIT_COUNT * group_size)
        )
        return [
            fit_population(
                {
                    (group_index, position): self.posteriors[index]
                    for position, index in enumerate(members)
                }
            )
            for members in sampled_indices.reshape(_REFIT_COUNT, group_size)
        ]


def compute_bootstrap_power(
    first: SimulatedGroup,
    second: SimulatedGroup,
    difference: Floats,
    group_size: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """As `compute_difference_power`, but by running the test on bootstrap resamples.

    The resampled differences are recentred on `difference`, scaled to correct for the sampling
    error in the sample's variance.
    """
    first_fits = first.fit_resamples(0, group_size, rng)
    second_fits = second.fit_resamples(1, group_size, rng)
    intervals = [
        compute_mean_difference(first_fit, second_fits[index - offset], 1 - SIGNIFICANCE_LEVEL)
        for index, first_fit in enumerate(first_fits)
        for offset in range(_PAIRING_COUNT)
    ]
    errors = np.array([interval.estimate for interval in intervals]) - (
        second.population.mean - first.population.mean
    )
    half_widths = np.array([interval.upper - interval.estimate for interval in intervals])
    sample_variance = sum(
        group.population.mean_se**2 * len(group.posteriors) for group in (first, second)
    )
    effect_scale = np.abs((first.sampling.slope + second.sampling.slope).diagonal()) / 2
    effect_scale = effect_scale.clip(min=1e-9) * np.sqrt(
        sample_variance / (first.sampling.variance + second.sampling.variance)
    )
    errors *= np.where(difference < 0, -1, 1)
    power = (np.abs(errors + effect_scale * np.abs(difference)) > half_widths).mean(axis=0)
    return power, np.quantile(half_widths - errors, TARGET_POWER, axis=0) / effect_scale


@dataclass(frozen=True, eq=False)
class InfluenceData:
    """The arguments of `influence` for each participant, and the true later `log_alpha`."""

    before: Floats
    before_sd: Floats
    after: Floats
    other: Floats
    true_after: Floats

    @property
    def attenuation(self) -> float:
        """The slope of `after` on `true_after`, controlling for `before`.

        It is below 1 because the prior, and offers selected for the earlier value, shrink `after`.
        """
        scale = (self.before_sd**2 + np.median(self.before_sd) ** 2) ** -0.5
        design = np.vstack([self.true_after, np.ones(len(scale)), self.before]) * scale
        return float(np.linalg.lstsq(design.T, self.after * scale)[0][0])

    def estimate_weight(self) -> float:
        return influence(self.before, self.before_sd, self.after, self.other).weight

    def detect_influence(self, indices: Ints, after: Floats) -> bool | None:
        """Test for influence among the participants at `indices`. None if it is not testable."""
        try:
            return influence(
                self.before[:, indices],
                self.before_sd[indices],
                after[indices],
                self.other[indices],
            ).positive
        except InputError:
            return None


def compute_influence_power(
    data: InfluenceData, weight: float, size: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Return `(power, untestable_fraction)` over bootstrap resamples of `size` participants.

    `data.after` is first shifted so that the true influence weight is `weight`.
    """
    try:
        excess_weight = data.estimate_weight() - weight * data.attenuation
    except InputError:
        return 0.0, 1.0
    after = data.after - excess_weight * data.other
    outcomes = [
        data.detect_influence(rng.integers(len(after), size=size), after)
        for _ in range(RESAMPLE_COUNT)
    ]
    return outcomes.count(True) / RESAMPLE_COUNT, outcomes.count(None) / RESAMPLE_COUNT


def find_influence_sample_size(
    task: tuple[InfluenceData, float, Sequence[int], float], rng: np.random.Generator
) -> tuple[list[tuple[float, float]], SampleSize]:
    """Return `compute_influence_power` at each size, and the size that reaches TARGET_POWER.

    The last element of `task` is the fraction of participants who predict this Other.
    """
    data, weight, sizes, participant_fraction = task

    def compute_rates(size: int) -> tuple[float, float]:
        return compute_influence_power(data, weight, round(size * participant_fraction), rng)

    rates = [compute_rates(size) for size in sizes]
    known_powers = {size: power for size, (power, _) in zip(sizes, rates, strict=True)}
    return rates, find_sample_size(
        lambda size: compute_rates(size)[0], known_powers, tolerance=_SIZE_TOLERANCE
    )
