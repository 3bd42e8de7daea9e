"""Model comparison across participants, by fixed and by random effects.

The random-effects analysis is that of Stephan et al. (2009) and Rigoux et al. (2014).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import (
    digamma,
    gammainc,
    gammaincinv,
    gammaln,
    logsumexp,
    roots_sh_legendre,
    softmax,
    xlogy,
)

from tradeoff.models.arrays import Floats, Ints

_MAX_ITERATIONS = 10_000
_TOLERANCE = 1e-8
_LEVELS, _WEIGHTS = roots_sh_legendre(200)


@dataclass(frozen=True, eq=False)
class ModelComparison:
    """Arrays have an entry for each model, and `attribution` is (participants, models).

    `exceedance` is the probability that a model is the most frequent. `omnibus_risk` is the
    probability that all are equally frequent, which `protected_exceedance` allows for.
    """

    summed: Floats
    fixed_posterior: Floats
    best_counts: Ints
    dirichlet: Floats
    frequency: Floats
    exceedance: Floats
    omnibus_risk: float
    protected_exceedance: Floats
    attribution: Floats


def compare_models(log_evidence: Floats) -> ModelComparison:
    """Compare K models from their log evidence L (participants, K), in nats.

    Each participant's model is drawn with frequencies r ~ Dirichlet(1/K). Variational Bayes
    iterates z = softmax(L + digamma(a)) and a = 1/K + sum of z over participants. The omnibus risk
    compares its free energy with the evidence for r = 1/K.
    """
    model_count = log_evidence.shape[1]
    relative = log_evidence - log_evidence.max(axis=1, keepdims=True)
    likelihood = np.exp(relative)
    prior = dirichlet = np.full(model_count, 1 / model_count)
    for _ in range(_MAX_ITERATIONS):
        weight = np.exp(digamma(dirichlet))
        previous, dirichlet = dirichlet, prior + weight * ((1 / (likelihood @ weight)) @ likelihood)
        if np.abs(dirichlet - previous).max() < _TOLERANCE:
            break
    attribution = softmax(relative + digamma(dirichlet), axis=1)
    free_energy = (
        (attribution * relative - xlogy(attribution, attribution)).sum()
        + _compute_log_beta(dirichlet)
        - _compute_log_beta(prior)
    )
    null_evidence = (logsumexp(relative, axis=1) - np.log(model_count)).sum()
    risk = float(softmax([null_evidence, free_energy])[0])
    exceedance = _compute_exceedance(dirichlet)
    return ModelComparison(
        summed=log_evidence.sum(axis=0),
        fixed_posterior=softmax(relative.sum(axis=0)),
        best_counts=np.bincount(log_evidence.argmax(axis=1), minlength=model_count),
        dirichlet=dirichlet,
        frequency=dirichlet / dirichlet.sum(),
        exceedance=exceedance,
        omnibus_risk=risk,
        protected_exceedance=(1 - risk) * exceedance + risk / model_count,
        attribution=attribution,
    )


def _compute_log_beta(counts: Floats) -> float:
    return float(gammaln(counts).sum() - gammaln(counts.sum()))


def _compute_exceedance(dirichlet: Floats) -> Floats:
    """P(r_k is the greatest) = E[product over j != k of P(x_j < x_k)], for x_j ~ Gamma(a_j)."""
    quantiles = gammaincinv(dirichlet[:, None], _LEVELS)
    cdf = gammainc(dirichlet[:, None, None], quantiles)
    cdf[np.diag_indices(len(dirichlet))] = 1
    probabilities = cdf.prod(axis=0) @ _WEIGHTS
    return np.asarray(probabilities / probabilities.sum())
