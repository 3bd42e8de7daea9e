"""The expected reduction of the posterior variances by an offer's answer.

An offer enters only through d = u(low) - u(high), as 2 sigmoid(beta d) - 1 = tanh(beta d / 2).
The piecewise-linear approximation of that is a weighted sum of ramps clip(d, -knot, knot), in which
only the weights depend on beta. So beta is summed out once, and each offer costs one clip per knot,
about a tenth of the cost of tanh.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from tradeoff.design.selection.coarsened_posterior import CoarsenedPosterior, ScoringResolution
from tradeoff.models.arrays import Floats, Ints
from tradeoff.models.choice.offers import Offers
from tradeoff.models.inference.posterior import Posterior


def compute_variance_gain(
    weights: Sequence[float],
    posteriors: Sequence[Posterior],
    resolution: ScoringResolution,
    offers: Offers,
    indices: Ints,
) -> Floats:
    """The expected reduction of the covariance's weighted trace, for each of `offers[indices]`:
    sum(weights Cov(theta, p)^2) / (E[p] (1 - E[p]))."""
    posterior, dtype = posteriors[0], resolution.dtype
    coarsened, log_beta = (
        CoarsenedPosterior.from_posterior(posterior, resolution),
        posterior.grid.beta.nodes,
    )
    knots = _compute_knots(posterior, resolution.beta_bin_count or len(log_beta))
    ramps = (1 - posterior.model.lapse) * _compute_ramp_weights(knots, np.exp(log_beta))
    *means, mean_log_beta = posterior.mean
    mass = ramps @ coarsened.mass
    rows = [mass * (theta - mean) for theta, mean in zip(coarsened.theta, means, strict=True)]
    rows = [mass, *rows, (ramps * (log_beta - mean_log_beta)) @ coarsened.mass]
    moments: Floats = np.array(rows, dtype).reshape(len(rows), -1)
    limits: Floats = knots[1:, None, None].astype(dtype)
    chunks = coarsened.iterate_differences(offers, indices, len(limits), dtype)
    sums = [
        moments @ difference.clip(-limits, limits, out=buffer).reshape(moments.shape[1], -1)
        for difference, buffer in chunks
    ]
    squares = np.concatenate(sums, axis=1) ** 2
    choice_variance = np.maximum(1 - squares[0], 100 * np.finfo(squares.dtype).eps)
    return np.asarray(np.dot(weights, squares[1:]) / choice_variance)


def _compute_knots(posterior: Posterior, count: int) -> Floats:
    """Zero, then `count` values of d where tanh(beta d / 2) is curved for probable betas. A larger
    `count` extends them further into the tails of beta and of tanh."""
    nodes, widths = posterior.grid.beta
    weight = (posterior.beta_mass / widths) ** (count**-0.5) * widths
    cumulative = weight.cumsum()
    levels, log_logits = _get_knot_schedule(count)
    log_betas = np.interp(levels * cumulative[-1], cumulative - weight / 2, nodes)
    return np.concatenate([[0], np.exp(log_logits - log_betas)])


@cache
def _get_knot_schedule(count: int) -> tuple[Floats, Floats]:
    """Decreasing quantile levels of beta, and the increasing log(beta d) paired with each."""
    levels = np.linspace(1 - 0.7 / count, 0.1 / count, count)
    return levels, np.linspace(np.log(3.7 / count**0.5), np.log(3 * count**0.25), count)


def _compute_ramp_weights(knots: Floats, betas: Floats) -> Floats:
    """The decrease in the slope of tanh(beta d / 2) at each knot: (knots - 1, betas)."""
    values = np.tanh(knots[:, None] * (betas / 2))
    slopes = (values[1:] - values[:-1]) / (knots[1:] - knots[:-1])[:, None]
    slopes[:-1] -= slopes[1:]
    return np.asarray(slopes)
