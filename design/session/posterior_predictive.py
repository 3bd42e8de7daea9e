"""The posterior predictive probability of choosing the low option, for any offers."""

from dataclasses import replace

import numpy as np

from tradeoff.design.compiled_block import CompiledBlock
from tradeoff.models.arrays import Floats
from tradeoff.models.choice.offers import Choices, Offers
from tradeoff.models.choice.priors import DECLARED_WEIGHT, Prior
from tradeoff.models.inference.posterior import Posterior, compute_model_probabilities

_CHUNK_SIZE = 500_000  # nodes times offers; bounds the size of temporary arrays


def predict_p_low(block: CompiledBlock, choices: Choices, offers: Offers) -> Floats:
    """P(low) = sum over m of P(m | choices) E[P(low | theta, m) | choices], shape (offers,).

    The components m are the block's models, with equal prior weights. A `population` splits the
    primary model into its Gaussian and the declared prior. Each component has its own grid, since
    the declared prior's grid cannot resolve a narrow population.
    """
    models, weights = list(block.models), [1.0] * len(block.models)
    if population := block.population:
        models.append(replace(block.model, prior=Prior(population.mean, population.sd)))
        weights[0] = DECLARED_WEIGHT
        weights.append(1 - DECLARED_WEIGHT)
    posteriors = [
        Posterior.fit(model, choices) if len(choices) else Posterior.from_prior(model)
        for model in models
    ]
    probabilities = weights * compute_model_probabilities(posteriors)
    predictions = [_compute_mean_p_low(posterior, offers) for posterior in posteriors]
    return np.asarray(probabilities @ predictions / probabilities.sum())


def _compute_mean_p_low(posterior: Posterior, offers: Offers) -> Floats:
    theta = [values[..., None] for values in posterior.grid.theta]
    mass, p_low = posterior.mass, np.empty(len(offers))
    step = max(_CHUNK_SIZE // mass.size, 1)
    for start in range(0, len(offers), step):
        chunk = slice(start, start + step)
        p_low[chunk] = np.tensordot(
            mass, posterior.model.compute_p_low(offers[chunk], theta), mass.ndim
        )
    return p_low
