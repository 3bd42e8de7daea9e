"""A mixture of Student's t distributions, used as an importance-sampling proposal.

Points are (dimensions, count), in float32.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tradeoff.models.arrays import Floats

_DEGREES_OF_FREEDOM = 12
_EM_STEP_COUNT = 3
_POINTS_PER_COMPONENT = 50
_MAX_COMPONENTS = 8
_SHRINKAGE = 12.0  # pseudo-count that shrinks each scale matrix towards the pooled one
_WEIGHT_OFFSET = 0.02
_CHUNK_SIZE = 1000  # keeps temporary arrays in the CPU cache


@dataclass(frozen=True, eq=False)
class Mixture:
    """`weights` is (components,), `means` (components, d) and `scales` (components, d, d)."""

    weights: Floats
    means: Floats
    scales: Floats

    @classmethod
    def create_standard(cls, dimensions: int) -> Self:
        return cls(np.ones(1), np.zeros((1, dimensions)), np.eye(dimensions)[None])

    @classmethod
    def from_mixtures(cls, parts: Sequence[tuple[float, Mixture]]) -> Self:
        """Combine (weight, mixture) pairs into one mixture."""
        weights = np.concatenate([weight * part.weights for weight, part in parts])
        means = np.concatenate([part.means for _, part in parts])
        return cls(
            weights / weights.sum(), means, np.concatenate([part.scales for _, part in parts])
        )

    @classmethod
    def fit(cls, points: Floats, weights: Floats, rng: np.random.Generator) -> Mixture:
        """Run `_EM_STEP_COUNT` steps of expectation-maximisation, from means drawn among `points`.
        `weights` (count,) sum to 1."""
        effective_size = 1 / float(weights @ weights)
        count = int(np.clip(effective_size / _POINTS_PER_COMPONENT, 1, _MAX_COMPONENTS))
        centred = points - (points @ weights)[:, None]
        scale = (centred * weights) @ centred.T + 1e-5 * np.eye(len(points))
        indices = rng.choice(len(weights), count, replace=False, p=weights)
        mixture = Mixture(
            np.full(count, 1 / count), points.T[indices], np.tile(scale, (count, 1, 1))
        )
        for _ in range(_EM_STEP_COUNT):
            mixture = mixture._run_em_step(
                points, weights.astype(np.float32), _SHRINKAGE / effective_size
            )
        return mixture

    def merge_components(self, scale_factor: float) -> Mixture:
        """Return one moment-matched component, with its SDs multiplied by `scale_factor`."""
        mean = self.weights @ self.means
        deviations = self.means - mean
        scale = (deviations.T * self.weights) @ deviations + np.tensordot(
            self.weights, self.scales, 1
        )
        return Mixture(np.ones(1), mean[None], scale_factor**2 * scale[None])

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Return `count` points, sorted by component."""
        points = rng.standard_normal((self.means.shape[1], count), dtype=np.float32)
        points *= np.sqrt(
            _DEGREES_OF_FREEDOM
            / 2
            / rng.standard_gamma(_DEGREES_OF_FREEDOM / 2, count, dtype=np.float32)
        )
        parts = np.split(points, rng.multinomial(count, self.weights).cumsum()[:-1], axis=1)
        for part, mean, factor in zip(parts, self.means, self._cholesky_factors, strict=True):
            part[:] = factor.astype(np.float32) @ part + mean.astype(np.float32)[:, None]
        return points

    def compute_log_density(self, points: Floats) -> Floats:
        parts = (
            points[:, start : start + _CHUNK_SIZE]
            for start in range(0, points.shape[1], _CHUNK_SIZE)
        )
        return np.concatenate([np.log(self._compute_densities(part).sum(axis=0)) for part in parts])

    def _run_em_step(self, points: Floats, point_weights: Floats, shrinkage: float) -> Mixture:
        responsibilities = self._compute_densities(points)
        responsibilities *= point_weights / responsibilities.sum(axis=0)
        weights = responsibilities.sum(axis=1, dtype=np.float64) + 1e-9
        means = responsibilities @ points.T / weights[:, None]
        centred = points - means[:, :, None].astype(np.float32)
        scatter = (centred * responsibilities[:, None, :]) @ centred.swapaxes(1, 2)
        pooled = scatter.sum(axis=0) + 1e-5 * np.eye(len(points))
        scales = (scatter + shrinkage * pooled) / (weights + shrinkage)[:, None, None]
        return Mixture((weights + _WEIGHT_OFFSET) / (weights + _WEIGHT_OFFSET).sum(), means, scales)

    @cached_property
    def _cholesky_factors(self) -> Floats:
        # float32 sums can leave a nearly singular scale matrix indefinite, so add jitter.
        traces = self.scales.trace(axis1=1, axis2=2)[:, None, None]
        return np.linalg.cholesky(self.scales + 1e-6 * traces * np.eye(self.means.shape[1]))

    @cached_property
    def _whitening(self) -> list[Floats]:
        """The components' stacked whitening matrices and offsets, and their log densities at their
        means."""
        d = self.means.shape[1]
        inverse = np.linalg.inv(self._cholesky_factors)
        constant = math.lgamma((_DEGREES_OF_FREEDOM + d) / 2) - math.lgamma(_DEGREES_OF_FREEDOM / 2)
        constant -= d / 2 * math.log(_DEGREES_OF_FREEDOM * math.pi)
        log_maximum = (
            np.log(self.weights * inverse.diagonal(axis1=1, axis2=2).prod(axis=1)) + constant
        )
        parts = (
            inverse.reshape(-1, d),
            (inverse @ self.means[:, :, None]).reshape(-1, 1),
            log_maximum,
        )
        return [part.astype(np.float32) for part in parts]

    def _compute_densities(self, points: Floats) -> Floats:
        """Return each component's weight times its density, (components, count)."""
        inverse, shift, log_maximum = self._whitening
        whitened = (inverse @ points - shift).reshape(*self.means.shape, -1)
        distance = np.einsum("kdn,kdn->kn", whitened, whitened)
        log_decay = (
            (_DEGREES_OF_FREEDOM + len(points)) / 2 * np.log(1 + distance / _DEGREES_OF_FREEDOM)
        )
        return np.asarray(np.exp(np.maximum(log_maximum[:, None] - log_decay, -70)))
