"""Model evidence and weighted posterior particles, by adaptive importance sampling.

Each of `_PILOT_RUN_COUNT` pilot runs adapts a mixture proposal along `prior * likelihood**b`. The
inverse temperature `b` rises from 0 to 1 while the effective sample size stays above
`_MIN_ESS_FRACTION` of the draws. The runs' mixtures are pooled, which covers a mode that one of
them misses. Rounds of doubling size then refine the proposal. Only the last round enters the
estimate: its draws are independent given the proposal, so the standard error has a closed form.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tradeoff.models.arrays import Floats
from tradeoff.models.choice.priors import Prior
from tradeoff.models.inference.mixture import Mixture
from tradeoff.models.inference.particles import (
    WeightedParticles,
    normalize_weights,
    resample_indices,
)

DEFAULT_EVIDENCE_ERROR = 0.05  # nats

_PILOT_RUN_COUNT = 2
_DRAWS_PER_DIMENSION = 300
_MAX_TEMPERATURES = 30
_MIN_ESS_FRACTION = 0.07  # of a pilot run's draws, at the next temperature
_MAX_ROUNDS = 5
_FIT_POINT_COUNT = 3000
_CLIPPED_WEIGHT_COUNT = 30  # largest weights clipped when fitting a proposal, never in an estimate


def sample_posterior(
    log_likelihood: Callable[[Floats], Floats],
    prior: Prior,
    rng: np.random.Generator,
    target_error: float = DEFAULT_EVIDENCE_ERROR,
) -> WeightedParticles:
    """Sample until the log evidence's standard error is below `target_error` (nats), or the round
    limit is reached.

    `log_likelihood` maps float32 theta (parameters, draws) to finite values (draws,).
    """
    target = _StandardizedPosterior(log_likelihood, prior)
    proposal = Mixture.from_mixtures(
        [(1, target.fit_tempered_proposal(rng)) for _ in range(_PILOT_RUN_COUNT)]
    )
    count = 3 * target.pilot_draw_count
    previous = None
    # The draw count grows as `target_error**-2`, and each round doubles it.
    for _ in range(_MAX_ROUNDS + max(0, round(2 * np.log2(DEFAULT_EVIDENCE_ERROR / target_error)))):
        points, log_ratio, likelihood = target.draw_points(proposal, count, rng)
        log_weights = log_ratio + likelihood
        sample = WeightedParticles.from_log_weights(target.to_theta(points), log_weights, prior)
        if previous and sample.evidence_error < target_error and _are_consistent(sample, previous):
            break
        max_log_weight = np.partition(log_weights, -_CLIPPED_WEIGHT_COUNT)[-_CLIPPED_WEIGHT_COUNT]
        proposal = _fit_proposal(points, np.minimum(log_weights, max_log_weight), rng)
        previous, count = sample, 2 * count
    return sample


@dataclass(frozen=True, eq=False)
class _StandardizedPosterior:
    """The posterior in coordinates in which the prior is standard normal."""

    log_likelihood: Callable[[Floats], Floats]
    prior: Prior

    @property
    def pilot_draw_count(self) -> int:
        return _DRAWS_PER_DIMENSION * max(len(self.prior.mean), 3)

    def to_theta(self, points: Floats) -> Floats:
        mean, sd = np.array([self.prior.mean, self.prior.sd], dtype=np.float32)[:, :, None]
        return np.asarray(mean + sd * points)

    def draw_points(
        self, proposal: Mixture, count: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """Return points (parameters, count), their log(prior / proposal) and log likelihood."""
        points = proposal.sample(count, rng)
        log_prior = -((points**2).sum(axis=0) + len(points) * np.log(2 * np.pi)) / 2
        log_ratio = log_prior - proposal.compute_log_density(points)
        return points, log_ratio, self.log_likelihood(self.to_theta(points))

    def fit_tempered_proposal(self, rng: np.random.Generator) -> Mixture:
        proposal, inverse_temperature = Mixture.create_standard(len(self.prior.mean)), 0.0
        min_ess = _MIN_ESS_FRACTION * self.pilot_draw_count
        for _ in range(_MAX_TEMPERATURES):
            points, log_ratio, likelihood = self.draw_points(proposal, self.pilot_draw_count, rng)
            inverse_temperature = _find_max_exponent(
                log_ratio, likelihood, min_ess, inverse_temperature
            )
            log_weights = log_ratio + inverse_temperature * likelihood
            # If the proposal fits badly, flattening the weights keeps the next one from collapsing.
            flattening = _find_max_exponent(0.0, log_weights, min_ess, 0.0)
            proposal = _fit_proposal(points, flattening * log_weights, rng)
            if inverse_temperature == 1:
                break
        return proposal


def _fit_proposal(points: Floats, log_weights: Floats, rng: np.random.Generator) -> Mixture:
    """Fit a mixture to `points`, with a wider copy and the prior added to bound the weights."""
    indices, counts = np.unique(
        resample_indices(normalize_weights(log_weights), _FIT_POINT_COUNT, rng), return_counts=True
    )
    fitted = Mixture.fit(points.take(indices, axis=1), counts / _FIT_POINT_COUNT, rng)
    return Mixture.from_mixtures(
        [
            (0.8, fitted),
            (0.15, fitted.merge_components(1.5)),
            (0.05, Mixture.create_standard(len(points))),
        ]
    )


def _find_max_exponent(
    base: Floats | float, increment: Floats, min_ess: float, minimum: float
) -> float:
    """Return the largest b in [minimum, 1] at which the weights exp(base + b increment) have an
    effective sample size of at least `min_ess`."""

    def is_ess_sufficient(exponent: float) -> bool:
        weights = normalize_weights(base + exponent * increment)
        return bool(min_ess * (weights @ weights) <= 1)

    if is_ess_sufficient(1.0):
        return 1.0
    # Bisect log(b), since the log likelihood's range varies over orders of magnitude.
    low, high = max(minimum, 1e-6), 1.0
    for _ in range(7):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if is_ess_sufficient(middle) else (low, middle)
    return low


def _are_consistent(first: WeightedParticles, second: WeightedParticles) -> bool:
    return bool(
        abs(first.log_evidence - second.log_evidence)
        <= 3 * np.hypot(first.evidence_error, second.evidence_error)
    )
