"""Fits of a choice model, from its posterior on a grid."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tradeoff.models.arrays import Floats
from tradeoff.models.choice.model import ChoiceModel
from tradeoff.models.choice.offers import Choices
from tradeoff.models.inference.bernoulli_model import BernoulliModel
from tradeoff.models.inference.fitting import InferenceEngine, ModelFit
from tradeoff.models.inference.optimization import (
    CAPPED_STEPS,
    NEWTON_STEPS,
    LocalMaximum,
    add_ridge,
    find_local_maxima,
)
from tradeoff.models.inference.particles import WeightedParticles
from tradeoff.models.inference.posterior import Posterior

_MAX_NODE_MASS = 0.1  # in a converged quadrature
_CANDIDATE_COUNT = 400
_SEARCH_RADIUS = 15.0  # around the posterior mean, in each parameter


class ChoiceLikelihood(BernoulliModel):
    """A choice model bound to one participant's choices."""

    def __init__(self, choice_model: ChoiceModel, choices: Choices) -> None:
        self._choice_model, self._choices, self.lapse = choice_model, choices, choice_model.lapse
        self.prior = choice_model.prior

    @property
    def prior_means(self) -> dict[str, float]:
        return dict(zip(self._choice_model.parameters, self.prior.mean, strict=True))

    @property
    def answers(self) -> Choices:
        return self._choices

    def compute_logits(self, theta: Floats) -> Floats:
        return self._choice_model.compute_logit(self._choices.offers, theta[:, :, None]).T

    def compute_logit_gradients(self, points: Floats) -> tuple[Floats, Floats]:
        offers, theta = self._choices.offers, points.T
        logits, gradients = self._choice_model.compute_logit_and_gradient(offers, theta)
        return logits[:, None], gradients.swapaxes(0, 1)


class GridEngine(InferenceEngine):
    """Quadrature. `posterior` is given `choices`, and every method's particles represent it."""

    def __init__(self, posterior: Posterior, choices: Choices) -> None:
        self.posterior, self.model = posterior, ChoiceLikelihood(posterior.model, choices)

    @cached_property
    def particles(self) -> WeightedParticles:
        return WeightedParticles.from_posterior(self.posterior)

    def summarize_posterior(self) -> ModelFit:
        mean, largest_mass = self.posterior.mean, float(self.posterior.mass.max())
        statistics = self.compute_statistics(
            mean,
            log_evidence=self.posterior.log_evidence,
            converged=largest_mass < _MAX_NODE_MASS,
            largest_node_mass=largest_mass,
        )
        return ModelFit(mean, self.particles, self.particles, statistics)

    def find_posterior_mode(self) -> LocalMaximum:
        """Start from the node of highest density, so that the mode found is the global one."""
        grid = self.posterior.grid
        index = np.unravel_index((self.posterior.mass / grid.volumes).argmax(), grid.shape)
        start = np.array([np.broadcast_to(values, grid.shape)[index] for values in grid.theta])
        return find_local_maxima(
            self.model, start[:, None], NEWTON_STEPS, use_prior=True, centre=start
        )[0]

    def find_likelihood_maximum(self) -> LocalMaximum:
        """Return the maximum, with the inverse Fisher information as its covariance.

        Perfectly consistent, one-sided or random choices have no finite maximum. `theta` is then
        the point at which the search stopped, and its variances are very large.
        """
        mean, nodes = self.posterior.mean, self.posterior.get_nodes()[0]
        # An irrational stride spreads the candidates over every axis of the grid.
        indices = (np.arange(_CANDIDATE_COUNT) * 0.6180339887 % 1 * nodes.shape[1]).astype(int)
        best_index = indices[self.model.compute_log_likelihood(nodes[:, indices]).argmax()]
        starts = np.column_stack([mean, nodes[:, best_index]])
        maxima = find_local_maxima(
            self.model, starts, CAPPED_STEPS, use_prior=False, centre=mean, radius=_SEARCH_RADIUS
        )
        best = max(maxima, key=lambda maximum: round(maximum.objective, 7))
        return replace(best, covariance=np.linalg.inv(add_ridge(best.information)))

    def get_particles(self, maximum: LocalMaximum) -> WeightedParticles:
        return self.particles
