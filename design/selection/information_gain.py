"""The expected information of an offer's answer, about the parameters or the model."""

from collections.abc import Sequence

import numpy as np

from tradeoff.design.selection.coarsened_posterior import (
    CoarsenedPosterior,
    ScoringResolution,
    compute_bin_starts,
)
from tradeoff.models.arrays import Floats, Ints
from tradeoff.models.choice.offers import Offers
from tradeoff.models.inference.posterior import Posterior, compute_model_probabilities

# No single offer discriminates between utilities until their parameters are roughly known, so
# `compute_discrimination_gain` adds the information about the parameters with this weight.
_PARAMETER_WEIGHT = 0.05


def compute_information_gain(
    posteriors: Sequence[Posterior], resolution: ScoringResolution, offers: Offers, indices: Ints
) -> Floats:
    """The mutual information of theta and the choice, H(E[p]) - E[H(p)], in nats, for each of
    `offers[indices]`."""
    return _compute_mean_and_information(posteriors[0], resolution, offers, indices)[1]


def compute_discrimination_gain(
    posteriors: Sequence[Posterior], resolution: ScoringResolution, offers: Offers, indices: Ints
) -> Floats:
    """I(model; choice) + _PARAMETER_WEIGHT (1 - sum w^2) sum w I(theta; choice | model), in nats,
    where w are the model probabilities."""
    weights, lapse = compute_model_probabilities(posteriors), posteriors[0].model.lapse
    results = [
        _compute_mean_and_information(posterior, resolution, offers, indices)
        for posterior in posteriors
    ]
    means, parameter_information = np.array(results, np.float64).swapaxes(0, 1)
    expected_entropy = weights @ _compute_entropy(means, lapse)
    model_information = _compute_entropy(weights @ means, lapse) - expected_entropy
    scale = _PARAMETER_WEIGHT * (1 - weights @ weights)
    return np.asarray(model_information + scale * (weights @ parameter_information))


def _compute_mean_and_information(
    posterior: Posterior, resolution: ScoringResolution, offers: Offers, indices: Ints
) -> tuple[Floats, Floats]:
    """The posterior mean of the centered probability, and I(theta; choice). Each is (indices,).

    The centered probability is 2 sigmoid(logit) - 1 = tanh(logit / 2).
    """
    coarsened = CoarsenedPosterior.from_posterior(posterior, resolution)
    lapse, dtype = posterior.model.lapse, resolution.dtype
    mass, log_beta = _bin_log_beta(coarsened, resolution.beta_bin_count)
    half_beta: Floats = (np.exp(log_beta) / 2).astype(dtype)[..., None]
    mass, chunks = mass.ravel().astype(dtype), []
    for difference, buffer in coarsened.iterate_differences(offers, indices, len(half_beta), dtype):
        np.multiply(half_beta, difference, out=buffer)
        centered = np.tanh(buffer, out=buffer).reshape(len(mass), -1)
        chunks.append((mass @ centered, mass @ _compute_entropy(centered, lapse)))
    mean, expected_entropy = np.hstack(chunks)
    return mean, _compute_entropy(mean.clip(-1, 1), lapse) - expected_entropy


def _bin_log_beta(coarsened: CoarsenedPosterior, bin_count: int | None) -> tuple[Floats, Floats]:
    """The mass and the mean `log_beta` of each `log_beta` bin of each cell: (bins, cells)."""
    nodes, widths = coarsened.posterior.grid.beta
    if not bin_count:
        return coarsened.mass, nodes[:, None]
    starts = compute_bin_starts(np.cbrt(coarsened.posterior.beta_mass * widths**2), bin_count)
    mass = np.add.reduceat(coarsened.mass, starts)
    return mass, np.add.reduceat(coarsened.mass * nodes[:, None], starts) / mass


def _compute_entropy(centered_probability: Floats, lapse: float) -> Floats:
    p = 0.5 + min(1 - lapse, 1 - 1e-6) / 2 * centered_probability
    return np.asarray(-p * np.log(p) - (1 - p) * np.log(1 - p))
