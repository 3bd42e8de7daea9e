"""Models of the guesses in one prediction phase: the learner and its alternatives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tradeoff.models.arrays import Floats
from tradeoff.models.choice.offers import Choices
from tradeoff.models.choice.utilities import Utility
from tradeoff.models.inference.bernoulli_model import BernoulliModel
from tradeoff.models.social.learner import Belief, Learner, PredictionTrials, compute_guess_logit

PREDICTION_MODELS = ("learner", "linear_learner", "random", "fictitious_play", "self_preference")

# Prior means from the paper's Table A3.
PHI_MEAN = -1.0
LOG_VARIANCE_MEAN = 0.6


@dataclass(frozen=True)
class SampleMeans:
    """The sample means of `log_alpha` and `log_beta`: the paper's M_alpha and M_beta."""

    log_alpha: float
    log_beta: float


@dataclass(frozen=True, eq=False)
class GuessModel(BernoulliModel):
    predictions: PredictionTrials
    lapse: float

    @cached_property
    def answers(self) -> Choices:
        return self.predictions.guesses


@dataclass(frozen=True, eq=False)
class LearnerModel(GuessModel):
    """The Bayesian preference learner, whose prior belief is estimated."""

    utility: Utility
    centre: SampleMeans

    @property
    def prior_means(self) -> dict[str, float]:
        return {
            **get_alpha_belief_means(self.centre),
            **get_beta_belief_means(self.centre),
            "phi": PHI_MEAN,
        }

    @cached_property
    def learner(self) -> Learner:
        return Learner.from_observed_choices(
            self.predictions.other, self.utility, self.centre.log_alpha
        )

    def compute_logits(self, theta: Floats) -> Floats:
        parameters = self.unpack_parameters(theta)
        logits, _ = self.learner.update_beliefs(build_belief(parameters), theta.dtype)
        return compute_guess_logit(logits[self.predictions.answered], parameters["phi"])


@dataclass(frozen=True, eq=False)
class RandomModel(GuessModel):
    """The logit is a constant bias towards low."""

    prior_means = {"bias": 0.0}

    def compute_logits(self, theta: Floats) -> Floats:
        return np.repeat(theta, len(self.answers), axis=0)


@dataclass(frozen=True, eq=False)
class FictitiousPlayModel(GuessModel):
    """f = log((1 + low count) / (1 + high count)), over the Other's earlier choices."""

    prior_means = {"phi": PHI_MEAN}

    def compute_logits(self, theta: Floats) -> Floats:
        chose_low = self.predictions.other.chose_low
        low_counts = chose_low.cumsum() - chose_low
        odds = (1 + low_counts) / (1 + np.arange(len(chose_low)) - low_counts)
        return compute_guess_logit(
            np.log(odds, dtype=theta.dtype)[self.predictions.answered, None], theta
        )


@dataclass(frozen=True, eq=False)
class SelfPreferenceModel(GuessModel):
    """f is evaluated at `decision_theta`, the (log_alpha, log_beta) of the participant."""

    utility: Utility
    decision_theta: Floats

    prior_means = {"phi": PHI_MEAN}

    def compute_logits(self, theta: Floats) -> Floats:
        difference = self.utility.compute_difference(self.answers.offers, [self.decision_theta[0]])
        return compute_guess_logit(
            (np.exp(self.decision_theta[1]) * difference).astype(theta.dtype)[:, None], theta
        )


def get_alpha_belief_means(centre: SampleMeans) -> dict[str, float]:
    return {"assumed_log_alpha": centre.log_alpha, "log_variance_alpha": LOG_VARIANCE_MEAN}


def get_beta_belief_means(centre: SampleMeans) -> dict[str, float]:
    return {"assumed_log_beta": centre.log_beta, "log_variance_beta": LOG_VARIANCE_MEAN}


def build_belief(parameters: dict[str, Floats]) -> Belief:
    """Return the prior belief whose two means and two log variances are in `parameters`."""
    return Belief(
        parameters["assumed_log_alpha"],
        np.exp(parameters["log_variance_alpha"]),
        parameters["assumed_log_beta"],
        np.exp(parameters["log_variance_beta"]),
    )
