"""A group's mean and covariance, from each participant's full likelihood.

Participants are drawn as theta_i ~ N(mu, Sigma). Each likelihood L_i enters by quadrature, with no
Gaussian approximation, so short sessions and one-sided answers get their correct weight:

    log p(data | mu, Sigma) = sum over i of log integral L_i(theta) N(theta; mu, Sigma) dtheta

This is maximised under weak priors over phi = (mu, log SDs, correlation terms). A group's fit uses
no other group's data.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import stdtr, stdtrit

from tradeoff.models.arrays import Bools, Floats, Ints
from tradeoff.models.errors import InputError
from tradeoff.models.inference.particles import WeightedParticles

MIN_PARTICIPANTS = 3

_HYPERPRIOR_SCALE = 4.0  # widens the participants' prior into the prior of mu and the SDs
# Quadrature cannot resolve a population SD far below this fraction of a participant's SD.
_MIN_SD_FRACTION = 0.15
# Particles are sparser in the tails, so a fit that collapses onto them is retried with these.
_FALLBACK_SD_FRACTIONS = (0.6, 1.5)
# A pooled variance is normally at least half the smaller of the participant's and the population's;
# below these fractions the fit has collapsed. That of `log_alpha` can be much lower, once the
# population excludes a low beta.
_COLLAPSED_VARIANCE, _COLLAPSED_ALPHA_VARIANCE = 0.15, 0.01
_MAX_MEAN_OFFSET_SDS = 1.5  # in participant SDs, from the mean of the members' estimates
_MAX_PROFILE_STEPS = 8


@dataclass(frozen=True, eq=False)
class ConfidenceInterval:
    """Estimates and their confidence limits, each (parameters,)."""

    estimate: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False)
class MeanDifference(ConfidenceInterval):
    """`p` is two-sided, for no difference. `shared_count` participants are in both groups."""

    se: Floats
    p: Floats
    shared_count: int


@dataclass(frozen=True, eq=False)
class _Evaluation:
    """The log posterior of phi, its gradient, and each participant's score and moments."""

    value: float
    gradient: Floats
    scores: Floats
    means: Floats
    variances: Floats


@dataclass(frozen=True, eq=False)
class _GroupParticles:
    """A group's particles, standardised by `centre` and `scale` to roughly N(0, 1).

    `theta` is (participants, parameters, particles). `log_weights` (participants, particles) are
    log(likelihood * quadrature weight). `participant_sd` is the median posterior SD, and `min_sd`
    the population SD below which the prior density falls steeply.
    """

    theta: Floats
    log_weights: Floats
    centre: Floats
    scale: Floats
    prior_mean: Floats
    prior_sd: Floats
    participant_sd: Floats
    min_sd: Floats

    @classmethod
    def from_particles(cls, particle_sets: list[WeightedParticles]) -> Self:
        theta = np.array([particles.theta for particles in particle_sets])
        weights = np.array([particles.weights for particles in particle_sets])
        mean = np.array([particles.prior.mean for particles in particle_sets])
        sd = np.array([particles.prior.sd for particles in particle_sets])
        means = np.einsum("ikp,ip->ik", theta, weights)
        variances = np.einsum("ikp,ip->ik", (theta - means[..., None]) ** 2, weights)
        centre, scale = means.mean(axis=0), np.sqrt(means.var(axis=0) + variances.mean(axis=0) / 4)
        participant_sd = np.sqrt(np.median(variances, axis=0)) / scale
        return cls(
            (theta - centre[:, None]) / scale[:, None],
            np.array([particles.log_likelihood_weights for particles in particle_sets]),
            centre,
            scale,
            (mean.mean(axis=0) - centre) / scale,
            _HYPERPRIOR_SCALE * np.maximum(sd.mean(axis=0), 1) / scale,
            participant_sd,
            _MIN_SD_FRACTION * participant_sd,
        )

    @cached_property
    def _lower_indices(self) -> tuple[Ints, ...]:
        return np.tril_indices(len(self.centre), -1)

    @cached_property
    def _features(self) -> Floats:
        """theta and its products, (participants, k + k^2, particles), in which log N is linear."""
        count, _, particle_count = self.theta.shape
        products = (self.theta[:, :, None] * self.theta[:, None]).reshape(count, -1, particle_count)
        return np.concatenate([self.theta, products], axis=1)

    def unpack_parameters(self, phi: Floats) -> tuple[Floats, Floats, Floats]:
        """Return mu, the SDs, and the Cholesky factor of the correlation matrix."""
        k = len(self.centre)
        factor = np.eye(k)
        factor[self._lower_indices] = phi[2 * k :]
        factor /= np.sqrt((factor**2).sum(axis=1, keepdims=True))
        return phi[:k], np.exp(phi[k : 2 * k].clip(-12, 12)), factor

    def evaluate_posterior(self, phi: Floats) -> _Evaluation:
        count, k, _ = self.theta.shape
        mu, sd, factor = self.unpack_parameters(phi)
        cholesky = sd[:, None] * factor
        inverse_cholesky = np.linalg.inv(cholesky)
        precision = inverse_cholesky.T @ inverse_cholesky
        log_joint = np.concatenate([precision @ mu, -0.5 * precision.ravel()]) @ self._features
        log_joint += self.log_weights
        maximum = log_joint.max(axis=1, keepdims=True)
        log_joint -= maximum
        mass = np.exp(log_joint.clip(min=-60, out=log_joint), out=log_joint)
        total = mass.sum(axis=1, keepdims=True)
        moments = (self._features @ mass[..., None])[..., 0] / total
        means, residuals = moments[:, :k], moments[:, :k] - mu
        within = moments[:, k:].reshape(count, k, k) - means[:, :, None] * means[:, None]
        scatter = within + residuals[:, :, None] * residuals[:, None]
        constant = -0.5 * mu @ precision @ mu - np.log(cholesky.diagonal()).sum()
        factor_scores = sd[:, None] * (
            precision @ scatter @ inverse_cholesky.T - inverse_cholesky.T
        )
        log_sd_scores = (factor_scores * factor).sum(axis=2)
        term_scores = (factor_scores - log_sd_scores[..., None] * factor) * factor.diagonal()[
            :, None
        ]
        rows, columns = self._lower_indices
        scores = np.hstack([residuals @ precision, log_sd_scores, term_scores[:, rows, columns]])
        # log(sd) is the restricted likelihood's term: it turns n into n - 1 and keeps `sd` > 0.
        mean_z = (mu - self.prior_mean) / self.prior_sd
        upper, lower, terms = (sd / self.prior_sd) ** 2, (self.min_sd / sd) ** 2, phi[2 * k :]
        log_prior = (np.log(sd) - (mean_z**2 + upper + lower) / 2).sum() - terms @ terms / 2
        prior_gradient = np.concatenate([-mean_z / self.prior_sd, 1 - upper + lower, -terms])
        return _Evaluation(
            value=float((maximum + np.log(total)).sum() + count * constant + log_prior),
            gradient=scores.sum(axis=0) + prior_gradient,
            scores=scores,
            means=means,
            variances=within.diagonal(axis1=1, axis2=2).clip(min=0),
        )

    def detect_collapse(self, phi: Floats, variances: Floats) -> Bools:
        """Return whether the population has collapsed onto single particles, (parameters,)."""
        fractions = np.r_[
            _COLLAPSED_ALPHA_VARIANCE, np.full(len(self.centre) - 1, _COLLAPSED_VARIANCE)
        ]
        thresholds = (
            fractions * np.minimum(self.participant_sd, self.unpack_parameters(phi)[1]) ** 2
        )
        return np.asarray(np.median(variances, axis=0) < thresholds)

    def maximize_posterior(
        self, start: Floats, directions: Floats, gradient_tolerance: float = 1e-3
    ) -> tuple[Floats, float, bool]:
        """Maximise over start + span(directions), whose columns are about one SE long.

        Returns phi, its log posterior and whether the search converged.
        """

        def compute_loss(steps: Floats) -> tuple[float, Floats]:
            evaluation = self.evaluate_posterior(start + directions @ steps)
            return -evaluation.value, -evaluation.gradient @ directions

        steps = np.zeros(directions.shape[1])
        best = minimize(
            compute_loss, steps, jac=True, method="BFGS", options={"gtol": gradient_tolerance}
        )
        return start + directions @ best.x, -float(best.fun), bool(np.abs(best.jac).max() < 1e-2)


@dataclass(frozen=True, eq=False)
class Population:
    """A fitted group. `pooled_mean` and `pooled_sd` are (participants, parameters).

    `influence` (participants, parameters) is each participant's contribution to `mean`. `is_bound`
    marks a mean that the data bound on one side only, and that lies in the members' tails.
    """

    participants: tuple[Hashable, ...]
    mean: Floats
    mean_se: Floats
    covariance: Floats
    pooled_mean: Floats
    pooled_sd: Floats
    influence: Floats
    converged: bool
    is_bound: Bools
    _sample: _GroupParticles
    _phi: Floats
    _log_posterior: float
    _phi_covariance: Floats

    @property
    def sd(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    def compute_mean_interval(self, level: float = 0.95) -> ConfidenceInterval:
        margin = stdtrit(len(self.participants) - 1, (1 + level) / 2) * self.mean_se
        return ConfidenceInterval(self.mean, self.mean - margin, self.mean + margin)

    def compute_sd_interval(self, level: float = 0.95) -> ConfidenceInterval:
        """Return profile-likelihood intervals, which are asymmetric for small SDs."""
        k, margin = len(self.mean), float(stdtrit(2 * len(self.participants), (1 + level) / 2))
        limits = [
            [self._find_profile_limit(k + i, side * margin) for i in range(k)] for side in (-1, 1)
        ]
        return ConfidenceInterval(self.sd, *(self.sd * np.exp(limits)))

    def _find_profile_limit(self, index: int, signed_root: float) -> float:
        """Return the change in `phi[index]` at which the signed root deviance is `signed_root`."""
        direction = self._phi_covariance[index] / self._phi_covariance[index, index]
        conditional = self._phi_covariance - np.outer(direction, self._phi_covariance[index])
        values, vectors = np.linalg.eigh(conditional)
        other_directions = vectors[:, 1:] * np.sqrt(values[1:])
        change = signed_root * np.sqrt(self._phi_covariance[index, index])
        inner_bracket, outer_bracket = (0.0, 0.0), None
        for _ in range(_MAX_PROFILE_STEPS):
            value = self._sample.maximize_posterior(
                self._phi + change * direction, other_directions, gradient_tolerance=0.1
            )[1]
            ratio = np.sqrt(max(2 * (self._log_posterior - value), 1e-4)) / abs(signed_root)
            if abs(ratio - 1) < 0.01:
                break
            if ratio < 1:
                inner_bracket = (ratio, change)
            else:
                outer_bracket = (ratio, change)
            if outer_bracket is None:
                change /= max(ratio, 0.5)
            else:
                change = np.interp(
                    1, (inner_bracket[0], outer_bracket[0]), (inner_bracket[1], outer_bracket[1])
                )
        return float(change)


def fit_population(participants: Mapping[Hashable, WeightedParticles]) -> Population:
    """Fit one group. Each participant's prior is divided out, so the priors may differ."""
    count = len(participants)
    if count < MIN_PARTICIPANTS:
        raise InputError(
            f"a group needs at least {MIN_PARTICIPANTS} participants, and this has {count}"
        )
    sample = _GroupParticles.from_particles(list(participants.values()))
    k = len(sample.centre)
    phi_size = 2 * k + k * (k - 1) // 2
    for fallback_fraction in (*_FALLBACK_SD_FRACTIONS, None):
        phi, _, converged = sample.maximize_posterior(
            np.zeros(phi_size), np.eye(phi_size) / np.sqrt(count)
        )
        best = sample.evaluate_posterior(phi)
        is_collapsed = sample.detect_collapse(phi, best.variances)
        if fallback_fraction is None or not is_collapsed.any():
            break
        sample = replace(
            sample,
            min_sd=np.where(is_collapsed, fallback_fraction * sample.participant_sd, sample.min_sd),
        )
    step = 1e-4
    perturbed = [
        sample.evaluate_posterior(phi + step * direction) for direction in np.eye(phi_size)
    ]
    curvature = np.array([best.gradient - evaluation.gradient for evaluation in perturbed]) / step
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    covariance = (vectors / values.clip(min=1e-3)) @ vectors.T
    # Propagate the uncertainty of phi into the pooled estimates (delta method).
    slopes = np.array([evaluation.means - best.means for evaluation in perturbed]) / step
    variances = best.variances + np.einsum("aik,ab,bik->ik", slopes, covariance, slopes)
    influence = (best.scores - best.scores.mean(axis=0)) @ covariance[:, :k]
    # The sandwich variance keeps its coverage in small and in non-Gaussian groups. The floor
    # applies when participants answer identically.
    sandwich = (influence**2).sum(axis=0) * count / (count - 1)
    mean_variance = np.maximum(sandwich, covariance.diagonal()[:k] / 10)
    mu, sd, factor = sample.unpack_parameters(phi)
    cholesky = (sample.scale * sd)[:, None] * factor
    return Population(
        participants=tuple(participants),
        mean=sample.centre + sample.scale * mu,
        mean_se=sample.scale * np.sqrt(mean_variance),
        covariance=cholesky @ cholesky.T,
        pooled_mean=sample.centre + sample.scale * best.means,
        pooled_sd=sample.scale * np.sqrt(variances),
        influence=sample.scale * influence,
        converged=converged and bool(values[0] > 0) and not is_collapsed.any(),
        is_bound=np.abs(mu) > _MAX_MEAN_OFFSET_SDS * np.maximum(sample.participant_sd, sd / 2),
        _sample=sample,
        _phi=phi,
        _log_posterior=best.value,
        _phi_covariance=covariance,
    )


def compute_mean_difference(
    first: Population, second: Population, level: float = 0.95
) -> MeanDifference:
    """Return `second.mean - first.mean`, with a t interval.

    Without measurement error this is Welch's test for disjoint groups, and the paired test for
    groups with the same keys.
    """
    counts = np.array([[len(first.participants)], [len(second.participants)]])
    variances = np.array([first.mean_se, second.mean_se]) ** 2
    variance = variances.sum(axis=0)
    degrees_of_freedom = variance**2 / (variances**2 / (counts - 1)).sum(axis=0)
    indices = {key: i for i, key in enumerate(first.participants)}
    shared_indices = [
        (indices[key], j) for j, key in enumerate(second.participants) if key in indices
    ]
    if shared_indices:
        first_indices, second_indices = np.array(shared_indices).T
        squares = [(group.influence**2).sum(axis=0) for group in (first, second)]
        cross = (first.influence[first_indices] * second.influence[second_indices]).sum(axis=0)
        correlation = (cross / np.sqrt(squares[0] * squares[1] + 1e-300)).clip(max=1 - 1e-9)
        variance = variance - 2 * correlation * first.mean_se * second.mean_se
        degrees_of_freedom = np.minimum(degrees_of_freedom, counts.sum() - len(shared_indices) - 1)
    estimate, se = second.mean - first.mean, np.sqrt(variance)
    margin = stdtrit(degrees_of_freedom, (1 + level) / 2) * se
    p = 2 * stdtr(degrees_of_freedom, -np.abs(estimate) / se)
    return MeanDifference(
        estimate, estimate - margin, estimate + margin, se, p, len(shared_indices)
    )


def compute_sd_ratio(first: ConfidenceInterval, second: ConfidenceInterval) -> ConfidenceInterval:
    """Return `second / first` from two SD intervals, adding their log margins in quadrature.

    It assumes independent groups, so it is conservative if they share participants.
    """
    ratio = second.estimate / first.estimate
    lower_margin = np.hypot(
        np.log(second.estimate / second.lower), np.log(first.upper / first.estimate)
    )
    upper_margin = np.hypot(
        np.log(second.upper / second.estimate), np.log(first.estimate / first.lower)
    )
    return ConfidenceInterval(ratio, ratio * np.exp(-lower_margin), ratio * np.exp(upper_margin))
