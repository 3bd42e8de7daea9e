"""The choice model: P(low) = lapse / 2 + (1 - lapse) sigmoid(f), f = beta (u(low) - u(high))."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tradeoff.models.arrays import Bools, Floats
from tradeoff.models.choice.offers import Offers
from tradeoff.models.choice.priors import Prior
from tradeoff.models.choice.utilities import Utility

DEFAULT_LAPSE = 0.02

_MIN_FLOAT32_PRODUCT = 1e-36  # smaller products approach the subnormal range


@dataclass(frozen=True)
class ChoiceModel:
    """A utility, a prior and a lapse rate.

    Methods take `theta` as one array per entry of `parameters`, or as one vector. The arrays
    broadcast against the offers, which lie along the last axis.
    """

    utility: Utility
    prior: Prior
    lapse: float = DEFAULT_LAPSE

    @property
    def parameters(self) -> tuple[str, ...]:
        return (*self.utility.parameters, "log_beta")

    def fix_extra_parameters(self) -> ChoiceModel:
        """Return the model of `log_alpha` and `log_beta`, with any extra parameter fixed at its
        prior mean. Participants and Others are compared in this model."""
        if len(self.parameters) == 2:
            return self
        mean, sd = self.prior.mean, self.prior.sd
        utility = self.utility.fix_extra_parameter(mean[1])
        return ChoiceModel(utility, Prior(mean[::2], sd[::2]), self.lapse)

    def compute_logit(self, offers: Offers, theta: Sequence[Floats] | Floats) -> Floats:
        """Return f, the log odds of choosing low before lapses, (..., offers)."""
        *utility_parameters, log_beta = theta
        return np.exp(log_beta) * self.utility.compute_difference(offers, utility_parameters)

    def compute_logit_and_gradient(self, offers: Offers, theta: Floats) -> tuple[Floats, Floats]:
        """Return f, (..., offers), and df / dtheta, (parameters, ..., offers).

        `theta` is (parameters, ...), with no axis for the offers.
        """
        difference, derivatives = self.utility.compute_difference_derivatives(offers, theta[:-1])
        gradient = np.exp(theta[-1, ..., None]) * np.concatenate([derivatives, difference[None]])
        return gradient[-1], gradient

    def compute_p_low(self, offers: Offers, theta: Sequence[Floats] | Floats) -> Floats:
        return compute_probability(self.compute_logit(offers, theta), self.lapse)


def compute_probability(logit: Floats, lapse: float) -> Floats:
    """Return lapse / 2 + (1 - lapse) sigmoid(logit)."""
    return 0.5 + (1 - lapse) / 2 * np.tanh(logit / 2)


def compute_log_probability(logit: Floats, lapse: float) -> Floats:
    """Return log(lapse / 2 + (1 - lapse) sigmoid(logit)), accurate in the tails in float32 too."""
    if lapse == 0:
        return np.asarray(logit.clip(max=0) - np.log1p(np.exp(-np.abs(logit).clip(max=40))))
    return np.asarray(np.log(lapse / 2 + (1 - lapse) / (1 + np.exp(-logit.clip(-40, 40)))))


def compute_log_joint_probability(logits: Floats, lapse: float) -> Floats:
    """Return the log probabilities summed over axis 0. Overwrites `logits`.

    Each probability is at least `lapse / 2`, so a short product cannot underflow and needs only
    one logarithm.
    """
    if (lapse / 2) ** len(logits) < _MIN_FLOAT32_PRODUCT:
        return np.asarray(compute_log_probability(logits, lapse).sum(axis=0))
    buffer = np.negative(logits, out=logits).clip(-40, 40, out=logits)
    np.exp(buffer, out=buffer)
    buffer += 1
    np.divide(1 - lapse, buffer, out=buffer)
    buffer += lapse / 2
    return np.asarray(np.log(buffer.prod(axis=0)))


def compute_score_and_information(
    logit: Floats, lapse: float, chose_low: Bools | bool = True
) -> tuple[Floats, Floats]:
    """Return each trial's score d log P(choice) / df, and its Fisher information about f.

    With p = P(low) they are p' (chose_low - p) / (p (1 - p)) and p'^2 / (p (1 - p)). `logit` is
    clipped so that neither p nor 1 - p rounds to 0.
    """
    sigmoid = compute_probability(logit.clip(-30, 30), 0)
    derivative, p = (1 - lapse) * sigmoid * (1 - sigmoid), lapse / 2 + (1 - lapse) * sigmoid
    ratio = derivative / (p * (1 - p))
    return ratio * (chose_low - p), ratio * derivative
