"""Learn the prior for offer selection from a study's earlier participants."""

from collections.abc import Sequence

import numpy as np

from tradeoff.design.session.population_prior_schedule import MIN_TRAINING_PARTICIPANTS
from tradeoff.models.arrays import Floats
from tradeoff.models.choice.model import ChoiceModel
from tradeoff.models.choice.offers import Choices
from tradeoff.models.choice.priors import PopulationPrior, Prior
from tradeoff.models.inference.grid import Grid
from tradeoff.models.inference.particles import WeightedParticles
from tradeoff.models.inference.posterior import Posterior
from tradeoff.models.population.hierarchy import fit_population


def learn_population(
    model: ChoiceModel, participant_choices: Sequence[Choices]
) -> PopulationPrior | None:
    """Return the predictive prior for the next participant, from each earlier one's choices.

    Return None if fewer than `MIN_TRAINING_PARTICIPANTS` have an answered trial.
    """
    posteriors = [
        WeightedParticles.from_posterior(Posterior.fit(model, choices))
        for choices in participant_choices
        if len(choices)
    ]
    return compute_predictive_prior(model.prior, posteriors)


def compute_predictive_prior(
    declared_prior: Prior, posteriors: Sequence[WeightedParticles]
) -> PopulationPrior | None:
    """Return N(mu, Sigma (n - 1) / (n - 3) + diag(se^2)), from a fit to n `posteriors`.

    This is the variance of Student's predictive distribution, where se is the standard error of mu.
    In every direction the SD is at least the grid spacing at mu, so that the grid resolves the
    prior. Return None if n < `MIN_TRAINING_PARTICIPANTS`.
    """
    if (participant_count := len(posteriors)) < MIN_TRAINING_PARTICIPANTS:
        return None
    population = fit_population(dict(enumerate(posteriors)))
    mean, spacing = _clip_to_grid(Grid.from_prior(declared_prior), population.mean)
    covariance = population.covariance * (participant_count - 1) / (
        participant_count - 3
    ) + np.diag(population.mean_se**2)
    # Identical answers bound a parameter on one side only and leave its SD unbounded.
    max_sd = 2 * np.maximum(declared_prior.sd, 1)
    scale = np.minimum(max_sd / np.sqrt(covariance.diagonal()), 1) / spacing
    eigenvalues, eigenvectors = np.linalg.eigh(covariance * np.outer(scale, scale))
    covariance_root = spacing[:, None] * eigenvectors * np.sqrt(eigenvalues.clip(min=1))
    covariance = covariance_root @ covariance_root.T
    sd = np.sqrt(covariance.diagonal())
    correlation = (covariance / np.outer(sd, sd)).tolist()
    return PopulationPrior(
        tuple(mean.tolist()), tuple(sd.tolist()), tuple(map(tuple, correlation)), declared_prior
    )


def _clip_to_grid(grid: Grid, theta: Floats) -> tuple[Floats, Floats]:
    """Return `theta` clipped to the range of `grid`, and the node spacing at that point."""
    axes = [(grid.midpoints, grid.widths), *[grid.extra] * (len(theta) - 2), grid.beta]
    pairs = list(zip(theta, axes, strict=True))
    return (
        np.array([np.interp(value, nodes, nodes) for value, (nodes, _) in pairs]),
        np.array([np.interp(value, *axis) for value, axis in pairs]),
    )
