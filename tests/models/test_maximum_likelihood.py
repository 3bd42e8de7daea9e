import numpy as np
import pytest
from scipy.special import expit, log_expit

from tradeoff.models.choice.model import ChoiceModel
from tradeoff.models.choice.offers import Choices, Offers
from tradeoff.models.choice.priors import Prior
from tradeoff.models.choice.utilities import UTILITIES
from tradeoff.models.inference.grid_engine import GridEngine
from tradeoff.models.inference.posterior import Posterior

RNG = np.random.default_rng(0)
REWARD, DELAY = RNG.uniform(5, 95, 60), RNG.choice([7, 30, 90, 365], 60)


def compute_difference(log_alpha):
    return REWARD - 100 / (1 + np.exp(log_alpha) * DELAY)


def fit_choices(chose_low, mean=(-4, -1)):
    choices = Choices(Offers.from_columns(REWARD, 0, 100, DELAY), chose_low)
    model = ChoiceModel(UTILITIES["hyperbolic"], Prior(mean, (1, 1)), lapse=0)
    return GridEngine(Posterior.fit(model, choices), choices).find_likelihood_maximum()


@pytest.mark.parametrize("seed", range(8))
def test_no_point_of_a_fine_grid_exceeds_the_fits_likelihood_under_any_prior(seed):
    rng = np.random.default_rng(seed)
    chose_low = rng.random(60) < expit(
        np.exp(rng.uniform(-4, -2)) * compute_difference(rng.uniform(-6, -2))
    )
    logit = np.exp(np.linspace(-7, 1, 80))[:, None, None] * compute_difference(
        np.linspace(-10, 2, 300)[:, None]
    )
    best = log_expit(np.where(chose_low, logit, -logit)).sum(axis=2).max()
    for mean in ((-4, -1), (-9, 2)):
        assert best - 1e-6 < fit_choices(chose_low, mean).objective < best + 0.05


def test_a_perfectly_consistent_chooser_has_no_finite_maximum():
    maximum = fit_choices(compute_difference(-4) > 0)
    assert maximum.covariance.diagonal().max() > 100
    assert maximum.objective > -1e-3
