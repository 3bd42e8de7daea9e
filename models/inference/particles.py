"""The weighted sample by which every fit represents a distribution over parameters."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tradeoff.models.arrays import Floats, Ints
from tradeoff.models.choice.priors import Prior
from tradeoff.models.inference.posterior import Posterior

# By parameter count. With fewer, a homogeneous population's fit collapses onto single particles.
_GRID_PARTICLE_COUNTS = {2: 640, 3: 3200}


@dataclass(frozen=True, eq=False)
class WeightedParticles:
    """`theta` is (parameters, particles), and `weights` (particles,) sum to 1.

    An importance sample also has `log_evidence` and its standard error, in nats.
    """

    theta: Floats
    weights: Floats
    prior: Prior
    log_evidence: float = math.nan
    evidence_error: float = math.nan

    @classmethod
    def from_draws(cls, theta: Floats, prior: Prior) -> Self:
        return cls(theta, np.full(theta.shape[1], 1 / theta.shape[1]), prior)

    @classmethod
    def from_log_weights(cls, theta: Floats, log_weights: Floats, prior: Prior) -> Self:
        """`log_weights` are log(prior * likelihood / proposal) at independent draws `theta`."""
        weights = normalize_weights(log_weights)
        log_evidence = float(log_weights.max() - np.log(weights.max() * len(weights)))
        error = math.sqrt(max(float(weights @ weights) - 1 / len(weights), 0))
        return cls(theta, weights, prior, log_evidence, error)

    @classmethod
    def from_posterior(cls, posterior: Posterior) -> Self:
        """Subsample the grid's nodes systematically, in proportion to sqrt(mass).

        That oversamples the tails, which another prior may weight heavily. A linear correction of
        the weights then restores the posterior's means and variances.
        """
        theta, mass = posterior.get_nodes()
        root_mass = np.sqrt(mass)
        cumulative = root_mass.cumsum()
        count = _GRID_PARTICLE_COUNTS[len(theta)]
        indices = cumulative.searchsorted((np.arange(count) + 0.618) * (cumulative[-1] / count))
        theta, weights = theta.take(indices, axis=1), root_mass[indices]
        weights /= weights.sum()
        z = (theta - posterior.mean[:, None]) / posterior.sd[:, None]
        moments = np.concatenate([z, z**2 - 1])
        gram = (moments * weights) @ moments.T + 1e-9 * np.eye(len(moments))
        weights *= (1 - np.linalg.solve(gram, moments @ weights) @ moments).clip(0.5, 2)
        return cls(theta, weights / weights.sum(), posterior.model.prior)

    @cached_property
    def log_likelihood_weights(self) -> Floats:
        """log(weights / prior density), up to a constant."""
        return np.asarray(np.log(self.weights) - self.prior.compute_log_density(list(self.theta)))

    @property
    def effective_size(self) -> float:
        return 1 / float(self.weights @ self.weights)

    def resample(self, count: int, rng: np.random.Generator) -> Self:
        """Return `count` equally weighted float64 particles, in random order."""
        indices = rng.permutation(resample_indices(self.weights, count, rng))
        return self.from_draws(self.theta[:, indices].astype(float), self.prior)


def normalize_weights(log_weights: Floats) -> Floats:
    """Return softmax(log_weights), with a floor that avoids subnormal numbers."""
    weights = np.exp(np.maximum(log_weights - log_weights.max(), -100))
    return np.asarray(weights / weights.sum())


def resample_indices(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Return `count` sorted indices into `weights`, by systematic resampling."""
    levels = (np.arange(count) + rng.random()) / count
    return np.minimum(np.searchsorted(weights.cumsum(), levels), len(weights) - 1)
