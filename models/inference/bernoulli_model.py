"""The interface of every model of binary answers: one logit per trial, given the parameters."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from tradeoff.models.arrays import Floats
from tradeoff.models.choice.model import compute_log_probability, compute_probability
from tradeoff.models.choice.offers import Choices
from tradeoff.models.choice.priors import Prior

MIN_LOG_LIKELIHOOD = -1e30  # the log likelihood where the utility is NaN

_CHUNK_SIZE = 1000  # keeps temporary arrays in the CPU cache
_FINITE_DIFFERENCE_STEP = 1e-6


class BernoulliModel(ABC):
    """One participant's answers, with P(low) = lapse / 2 + (1 - lapse) sigmoid(logit).

    `theta` is (parameters, samples), and results keep its dtype. The default prior is independent
    Gaussians of variance 1, as in Table A3 of Devaine and Daunizeau (2017).
    """

    lapse: float

    @property
    @abstractmethod
    def prior_means(self) -> dict[str, float]:
        """Each parameter's name and prior mean, in the order of theta's rows."""

    @property
    @abstractmethod
    def answers(self) -> Choices:
        """The answered trials, with the choice or guess made on each."""

    @abstractmethod
    def compute_logits(self, theta: Floats) -> Floats:
        """Return the log odds of low before lapses, (trials, samples)."""

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.prior_means)

    @cached_property
    def prior(self) -> Prior:
        return Prior(tuple(self.prior_means.values()), (1.0,) * len(self.parameters))

    @cached_property
    def _signs(self) -> Floats:
        """1 for low and -1 for high, (trials, 1). float32 does not widen the logits' dtype."""
        return np.where(self.answers.chose_low, 1, -1).astype(np.float32)[:, None]

    def unpack_parameters(self, theta: Floats) -> dict[str, Floats]:
        return dict(zip(self.parameters, theta, strict=True))

    def compute_p_low(self, theta: Floats) -> Floats:
        """Return P(low), (trials, samples)."""
        return compute_probability(self.compute_logits(theta), self.lapse)

    def compute_log_likelihood(self, theta: Floats) -> Floats:
        """Return the sum over trials of log P(answer), (samples,). It is finite everywhere."""
        total = np.empty(theta.shape[1])
        with np.errstate(all="ignore"):
            for start in range(0, len(total), _CHUNK_SIZE):
                chunk = slice(start, start + _CHUNK_SIZE)
                signed_logits = self._signs * self.compute_logits(theta[:, chunk])
                total[chunk] = compute_log_probability(signed_logits, self.lapse).sum(axis=0)
        return np.fmax(total, MIN_LOG_LIKELIHOOD)

    def compute_logit_gradients(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the logits, (points, 1, trials), and their central-difference gradients,
        (points, parameters, trials). `points` is (points, parameters)."""
        count, size = points.shape
        shifts = _FINITE_DIFFERENCE_STEP * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
        with np.errstate(all="ignore"):
            logits = self.compute_logits((points[:, None] + shifts).reshape(-1, size).T.copy())
        logits = np.nan_to_num(logits).clip(-1e30, 1e30).T.reshape(count, len(shifts), -1)
        difference = logits[:, 1 : size + 1] - logits[:, size + 1 :]
        return logits[:, :1], difference / (2 * _FINITE_DIFFERENCE_STEP)
