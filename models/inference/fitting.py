"""One participant's fit of any model, by the `exact`, `laplace` or `ml` method."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tradeoff.models.arrays import Floats
from tradeoff.models.errors import InputError
from tradeoff.models.inference.bernoulli_model import MIN_LOG_LIKELIHOOD, BernoulliModel
from tradeoff.models.inference.importance_sampling import DEFAULT_EVIDENCE_ERROR, sample_posterior
from tradeoff.models.inference.optimization import DAMPED_STEPS, LocalMaximum, find_local_maxima
from tradeoff.models.inference.particles import WeightedParticles

Method = Literal["exact", "laplace", "ml"]

_DRAW_COUNT = 4000
_PREDICTIVE_DRAW_COUNT = 500
_START_COUNT = 12
_SEARCH_RADIUS = 10.0  # around each prior mean


@dataclass(frozen=True, eq=False)
class ModelFit:
    """`estimate` is the posterior mean for `exact`, and otherwise `maximum.theta`.

    `particles` describe the uncertainty, and predictions are averaged over
    `predictive_particles`. `statistics` holds result columns: `log_likelihood` at the estimate,
    `log_evidence` or `aic` and `bic`, and the diagnostics, which include `converged`.
    """

    estimate: Floats
    particles: WeightedParticles
    predictive_particles: WeightedParticles
    statistics: dict[str, float | bool]
    maximum: LocalMaximum | None = None


class InferenceEngine(ABC):
    """A numerical representation of one model's posterior, from which all methods start."""

    model: BernoulliModel

    @abstractmethod
    def summarize_posterior(self) -> ModelFit:
        """Return the `exact` fit."""

    @abstractmethod
    def find_posterior_mode(self) -> LocalMaximum: ...

    @abstractmethod
    def find_likelihood_maximum(self) -> LocalMaximum: ...

    @abstractmethod
    def get_particles(self, maximum: LocalMaximum) -> WeightedParticles:
        """Return the particles of a `laplace` or `ml` fit."""

    def fit(self, method: Method) -> ModelFit:
        if method == "exact":
            return self.summarize_posterior()
        if method == "laplace":
            maximum = self.find_posterior_mode()
            criteria = {"log_evidence": maximum.free_energy}
        else:
            maximum = self.find_likelihood_maximum()
            size, deviance = len(maximum.theta), -2 * maximum.objective
            bic = deviance + size * float(np.log(len(self.model.answers)))
            criteria = {"aic": deviance + 2 * size, "bic": bic}
        statistics = self.compute_statistics(maximum.theta, **criteria, converged=maximum.converged)
        point_mass = WeightedParticles.from_draws(maximum.theta[:, None], self.model.prior)
        return ModelFit(maximum.theta, self.get_particles(maximum), point_mass, statistics, maximum)

    def compute_statistics(self, estimate: Floats, **columns: float) -> dict[str, float | bool]:
        """Return the log likelihood at `estimate`, followed by `columns`."""
        return {
            "log_likelihood": self.model.compute_log_likelihood(estimate[:, None]).item(),
            **columns,
        }


class SamplingEngine(InferenceEngine):
    """Importance sampling, for any number of parameters. Fits have equally weighted particles.

    Sampling stops when the log evidence's standard error is below `target_error`, in nats. The
    learner's likelihood is multimodal, so optimization starts from posterior draws.
    """

    def __init__(
        self,
        model: BernoulliModel,
        rng: np.random.Generator,
        target_error: float = DEFAULT_EVIDENCE_ERROR,
    ) -> None:
        self.model, self._rng, self._target_error = model, rng, target_error
        self._sample = sample_posterior(
            model.compute_log_likelihood, model.prior, rng, target_error
        )
        if self._sample.log_evidence < MIN_LOG_LIKELIHOOD / 2:
            raise InputError("the utility is not a finite number on these offers", "utility")
        self._draws = self._sample.resample(_DRAW_COUNT, rng)

    def summarize_posterior(self) -> ModelFit:
        sample, draws = self._sample, self._draws
        mean = sample.theta @ sample.weights
        statistics = self.compute_statistics(
            mean,
            log_evidence=sample.log_evidence,
            evidence_error=sample.evidence_error,
            effective_size=sample.effective_size,
            converged=sample.evidence_error < 2 * self._target_error,
        )
        subset = WeightedParticles.from_draws(draws.theta[:, :_PREDICTIVE_DRAW_COUNT], draws.prior)
        return ModelFit(mean, draws, subset, statistics)

    def find_posterior_mode(self) -> LocalMaximum:
        modes = self._find_maxima(self._draws.theta[:, :_START_COUNT], use_prior=True)
        # Rank by mass, since the mode with the highest density may have negligible volume.
        return max(modes, key=lambda mode: (mode.converged, mode.free_energy))

    def find_likelihood_maximum(self) -> LocalMaximum:
        draws = self._draws.theta
        top_indices = np.argsort(-self.model.compute_log_likelihood(draws))[
            : 20 * _START_COUNT : 20
        ]
        starts = np.hstack([draws[:, top_indices], draws[:, :_START_COUNT]])
        maxima = self._find_maxima(starts, use_prior=False)
        return max(maxima, key=lambda maximum: maximum.objective)

    def get_particles(self, maximum: LocalMaximum) -> WeightedParticles:
        """Return draws from the Gaussian approximation at `maximum`."""
        draws = self._rng.multivariate_normal(
            maximum.theta, maximum.covariance, _DRAW_COUNT, check_valid="ignore"
        )
        return WeightedParticles.from_draws(draws.T, self.model.prior)

    def _find_maxima(self, starts: Floats, *, use_prior: bool) -> list[LocalMaximum]:
        mean = np.array(self.model.prior.mean)
        return find_local_maxima(
            self.model,
            starts,
            DAMPED_STEPS,
            use_prior=use_prior,
            centre=mean,
            radius=_SEARCH_RADIUS,
        )
