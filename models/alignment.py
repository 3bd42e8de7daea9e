"""Attitude alignment: a joint model of a participant's decisions and guesses about Others.

All values are on the scale of `log_alpha`, and each sigma is a variance. A participant's
`log_alpha` is their belief about the optimal policy. They therefore expect an Other to be similar
(false consensus), and shift towards their estimate of the Other (influence).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tradeoff.models.arrays import Bools, Floats
from tradeoff.models.choice.model import DEFAULT_LAPSE, ChoiceModel
from tradeoff.models.choice.offers import Choices, Offers
from tradeoff.models.choice.utilities import Utility
from tradeoff.models.inference.bernoulli_model import BernoulliModel
from tradeoff.models.social.learner import (
    Belief,
    Learner,
    PredictionTrials,
    compute_guess_logit,
    draw_guesses,
)
from tradeoff.models.social.prediction import (
    PHI_MEAN,
    SampleMeans,
    build_belief,
    get_alpha_belief_means,
    get_beta_belief_means,
)


@dataclass(frozen=True, eq=False)
class AlignmentHyperparameters:
    """A participant's assumptions on how beliefs about the optimal policy are distributed.

    Environmental feedback has variance `sigma_e`. Each individual's innate prior has variance
    `sigma_g`, and a mean drawn from N(`gamma_g`, `omega_g`).
    """

    sigma_e: Floats
    sigma_g: Floats
    omega_g: Floats
    gamma_g: Floats

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Floats]) -> Self:
        """Build from the paper's l1 to l4. Without false consensus, l1 and l4 have no effect."""
        zero = np.zeros_like(parameters["l2"])
        sigma_e = np.exp(parameters.get("l1", zero))
        sigma_g, omega_g = np.exp(parameters["l2"]) * sigma_e, np.exp(parameters["l3"]) * sigma_e
        return cls(sigma_e, sigma_g, omega_g, parameters.get("l4", zero))

    @property
    def consensus_weight(self) -> Floats:
        """w = sigma_g / (sigma_g + sigma_e), the weight of `log_alpha` in the prior belief."""
        return self.sigma_g / (self.sigma_g + self.sigma_e)

    @property
    def learning_rate(self) -> Floats:
        """lambda = 1 / (1 + w + sigma_e omega_g / sigma_g^2), Equation A17."""
        return 1 / (1 + self.consensus_weight + self.sigma_e * self.omega_g / self.sigma_g**2)

    def compute_prior_belief(self, log_alpha: Floats) -> tuple[Floats, Floats]:
        """Return the prior mean and variance of an Other's `log_alpha`, Equation A11.

        mu0 = w log_alpha + (1 - w) gamma_g, and S0 = w^2 sigma_e / lambda.
        """
        weight = self.consensus_weight
        mean = weight * log_alpha + (1 - weight) * self.gamma_g
        return mean, weight**2 * self.sigma_e / self.learning_rate

    def apply_influence(
        self, log_alpha: Floats, assumed_mean: Floats | float, learned_log_alpha: Floats
    ) -> Floats:
        """a2 = a1 + lambda (mu_T - mu0), Equation A16."""
        return log_alpha + self.learning_rate * (learned_log_alpha - assumed_mean)


@dataclass(frozen=True)
class AlignmentVariant:
    """Which of the two biases a model has."""

    false_consensus: bool
    influence: bool

    def get_prior_means(self, centre: SampleMeans) -> dict[str, float]:
        """Return Table A3's means, without the parameters that cannot affect this variant."""
        means = {"log_alpha": centre.log_alpha, "log_beta": centre.log_beta, "phi": PHI_MEAN}
        means |= get_beta_belief_means(centre)
        if self.false_consensus:
            return means | {"l1": 0.0, "l2": 0.0, "l3": 0.0, "l4": centre.log_alpha}
        means |= get_alpha_belief_means(centre)
        return means | {"l2": 0.0, "l3": 0.0} if self.influence else means

    def run_prediction_phase(
        self, learner: Learner, parameters: Mapping[str, Floats], log_alpha: Floats
    ) -> PredictionPhaseResult:
        """Apply one Other's feedback to participants with `log_alpha` (samples,)."""
        if self.false_consensus:
            beta = parameters["assumed_log_beta"], np.exp(parameters["log_variance_beta"])
            belief = Belief(
                *AlignmentHyperparameters.from_parameters(parameters).compute_prior_belief(
                    log_alpha
                ),
                *beta,
            )
        else:
            belief = build_belief(dict(parameters))
        logits, learned_log_alpha = learner.update_beliefs(belief, log_alpha.dtype)
        if self.influence:
            log_alpha = AlignmentHyperparameters.from_parameters(parameters).apply_influence(
                log_alpha, belief.log_alpha, learned_log_alpha
            )
        return PredictionPhaseResult(belief, logits, learned_log_alpha, log_alpha)


ALIGNMENT_MODELS = {
    "m1": AlignmentVariant(false_consensus=False, influence=False),
    "m2": AlignmentVariant(false_consensus=True, influence=False),
    "m3": AlignmentVariant(false_consensus=False, influence=True),
    "m4": AlignmentVariant(false_consensus=True, influence=True),
}


@dataclass(frozen=True, eq=False)
class PredictionPhaseResult:
    """The prior `belief`, f (trials, samples), and two `log_alpha` values (samples,) at the end of
    the phase: the one attributed to the Other, and the participant's."""

    belief: Belief
    logits: Floats
    learned_log_alpha: Floats
    log_alpha_after: Floats


@dataclass(frozen=True, eq=False)
class AlignmentPhases:
    """One participant's block. `predictions[k]` lies between `decisions[k]` and `[k + 1]`."""

    decisions: tuple[Choices, ...]
    predictions: tuple[PredictionTrials, ...]

    def get_answers(self) -> list[Choices]:
        """Return each phase's answered trials, in chronological order."""
        phases = [self.decisions[0]]
        for predictions, decisions in zip(self.predictions, self.decisions[1:], strict=True):
            phases += [predictions.guesses, decisions]
        return phases


@dataclass(frozen=True, eq=False)
class AlignmentModel(BernoulliModel):
    """All phases jointly. The belief resets for each Other; `log_alpha` carries over."""

    variant: AlignmentVariant
    phases: AlignmentPhases
    utility: Utility
    centre: SampleMeans
    lapse: float = DEFAULT_LAPSE

    @property
    def prior_means(self) -> dict[str, float]:
        return self.variant.get_prior_means(self.centre)

    @cached_property
    def answers(self) -> Choices:
        phases = self.phases.get_answers()
        offers = Offers(np.hstack([phase.offers.table for phase in phases]))
        return Choices(offers, np.concatenate([phase.chose_low for phase in phases]))

    @cached_property
    def learners(self) -> tuple[Learner, ...]:
        others = (predictions.other for predictions in self.phases.predictions)
        return tuple(
            Learner.from_observed_choices(other, self.utility, self.centre.log_alpha)
            for other in others
        )

    def run_prediction_phases(self, theta: Floats) -> list[PredictionPhaseResult]:
        parameters = self.unpack_parameters(theta)
        log_alpha, results = parameters["log_alpha"], []
        for learner in self.learners:
            results.append(self.variant.run_prediction_phase(learner, parameters, log_alpha))
            log_alpha = results[-1].log_alpha_after
        return results

    def compute_logits(self, theta: Floats) -> Floats:
        parameters = self.unpack_parameters(theta)

        def compute_decision_logits(decisions: Choices, log_alpha: Floats) -> Floats:
            # With the samples on the last axis, NumPy's inner loops are long.
            offers = Offers(decisions.offers.table.astype(theta.dtype)[:, :, None])
            return ChoiceModel(self.utility, self.prior).compute_logit(
                offers, [log_alpha, parameters["log_beta"]]
            )

        parts = [compute_decision_logits(self.phases.decisions[0], parameters["log_alpha"])]
        for result, predictions, decisions in zip(
            self.run_prediction_phases(theta),
            self.phases.predictions,
            self.phases.decisions[1:],
            strict=True,
        ):
            parts.append(
                compute_guess_logit(result.logits[predictions.answered], parameters["phi"])
            )
            parts.append(compute_decision_logits(decisions, result.log_alpha_after))
        return np.concatenate(parts)


def simulate_meeting(
    variant: AlignmentVariant,
    parameters: Mapping[str, float],
    utility: Utility,
    other: Choices,
    rng: np.random.Generator,
    lapse: float = DEFAULT_LAPSE,
) -> tuple[Bools, float]:
    """Return simulated guesses about `other` (true for low), and the updated `log_alpha`.

    `parameters` has the keys of `variant.get_prior_means`; its `log_alpha` is the value before.
    """
    arrays = {name: np.array([value], dtype=np.float64) for name, value in parameters.items()}
    learner = Learner.from_observed_choices(other, utility, parameters["log_alpha"])
    result = variant.run_prediction_phase(learner, arrays, arrays["log_alpha"])
    guesses = draw_guesses(result.logits[:, 0], parameters["phi"], lapse, rng)
    return guesses, float(result.log_alpha_after[0])
