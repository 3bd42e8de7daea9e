import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from tradeoff.design.selection.rules import SelectionRule
from tradeoff.models.choice.model import ChoiceModel
from tradeoff.models.choice.offers import Choices, Offers
from tradeoff.models.choice.priors import Prior
from tradeoff.models.choice.utilities import UTILITIES
from tradeoff.models.errors import InputError
from tradeoff.models.inference.particles import WeightedParticles
from tradeoff.models.inference.posterior import Posterior
from tradeoff.models.population.hierarchy import (
    compute_mean_difference,
    compute_sd_ratio,
    fit_population,
)

MODEL = ChoiceModel(UTILITIES["hyperbolic"], Prior((-4.5, -1.2), (1.8, 1.0)))
REWARD, DELAY = (a.ravel() for a in np.meshgrid(np.arange(5, 100, 7), [3, 7, 30, 90, 180, 365]))
OFFERS = Offers.from_columns(REWARD, 0, 100, DELAY)


def create_particles(values, noise=1e-3, prefix=""):
    """Return particles of Gaussian likelihoods centred on `values`, under a nearly flat prior."""
    k = values.shape[1]
    nodes, weights = np.polynomial.hermite_e.hermegauss(24 if k == 2 else 5)
    offsets = np.array(np.meshgrid(*[nodes] * k)).reshape(k, -1)
    weights = np.prod(np.meshgrid(*[weights] * k), axis=0).ravel()
    prior = Prior((0,) * k, (100,) * k)
    return {
        f"{prefix}{i}": WeightedParticles(
            value[:, None] + noise * offsets, weights / weights.sum(), prior
        )
        for i, value in enumerate(values)
    }


@pytest.fixture(scope="module")
def sessions():
    """The true values and the answers of 300 participants after 12 adaptive trials."""
    rng = np.random.default_rng(0)
    true_theta, choice_sets = rng.normal((-3.6, -1.9), (1.2, 0.5), (300, 2)), []
    for log_alpha, log_beta in true_theta:
        p = 0.01 + 0.98 * expit(np.exp(log_beta) * (REWARD - 100 / (1 + np.exp(log_alpha) * DELAY)))
        chose_low, indices = rng.random(len(p)) < p, []
        posterior, choices = Posterior.from_prior(MODEL), None
        for _ in range(12):
            unused = np.setdiff1d(np.arange(len(p)), indices)
            indices.append(SelectionRule().select(posterior, choices, OFFERS, unused, 0))
            choices = Choices(OFFERS[indices], chose_low[indices])
            posterior = posterior.update(choices)
        choice_sets.append(choices)
    return true_theta, choice_sets, [Posterior.fit(MODEL, choices) for choices in choice_sets]


def test_participants_measured_exactly_give_welchs_and_the_paired_t_test():
    rng = np.random.default_rng(1)
    first, second = rng.normal(0, 1, (12, 2)), rng.normal(1, 2, (30, 2))
    retest = first + rng.normal(0.2, 0.3, first.shape)
    group = fit_population(create_particles(first))
    assert_allclose(group.sd, first.std(axis=0, ddof=1), rtol=0.01)
    unpaired = compute_mean_difference(
        group, fit_population(create_particles(second, prefix="other"))
    )
    paired = compute_mean_difference(group, fit_population(create_particles(retest)))
    expected = stats.ttest_ind(second, first, equal_var=False), stats.ttest_rel(retest, first)
    for actual, test in zip((unpaired, paired), expected, strict=True):
        assert_allclose([actual.lower, actual.upper], test.confidence_interval(), atol=0.01)
        assert_allclose(actual.p, test.pvalue, rtol=0.1)


def test_sd_intervals_are_close_to_chi_squared_and_f():
    rng = np.random.default_rng(2)
    first, second = rng.normal(0, 1, (25, 2)), rng.normal(0, 2, (40, 2))
    sd_intervals = [
        fit_population(create_particles(values)).compute_sd_interval() for values in (first, second)
    ]
    sd, tails = first.std(axis=0, ddof=1), np.array([[0.975], [0.025]])
    assert_allclose(
        [sd_intervals[0].lower, sd_intervals[0].upper],
        sd * np.sqrt(24 / stats.chi2.ppf(tails, 24)),
        rtol=0.03,
    )
    ratio = compute_sd_ratio(*sd_intervals)
    expected = second.std(axis=0, ddof=1) / sd / np.sqrt(stats.f.ppf(tails, 39, 24))
    assert_allclose([ratio.lower, ratio.upper], expected, rtol=0.03)


def test_measurement_noise_is_excluded_from_the_population_sd():
    values = np.random.default_rng(3).multivariate_normal((1, -2), [[2, 0.8], [0.8, 1]], 200)
    group = fit_population(create_particles(values, noise=0.6))
    covariance = np.cov(values.T) - 0.36 * np.eye(2)
    assert_allclose(group.covariance, covariance, atol=0.03)
    centred = values - values.mean(axis=0)
    shrunk = values.mean(axis=0) + centred @ np.linalg.solve(np.cov(values.T), covariance)
    assert_allclose(group.pooled_mean, shrunk, atol=0.05)


def test_three_parameters_are_pooled_as_two_are():
    covariance = [[1, 0.5, -0.3], [0.5, 2, 0.2], [-0.3, 0.2, 0.5]]
    values = np.random.default_rng(4).multivariate_normal((0, 1, 2), covariance, 200)
    assert_allclose(
        fit_population(create_particles(values)).covariance, np.cov(values.T), atol=0.02
    )


def test_short_sessions_give_the_population_and_better_estimates(sessions):
    true_theta, _, posteriors = sessions
    group = fit_population(dict(enumerate(map(WeightedParticles.from_posterior, posteriors))))
    assert group.converged
    assert_allclose(group.mean, true_theta.mean(axis=0), atol=0.07)
    assert_allclose(group.sd, true_theta.std(axis=0), atol=0.1)
    unpooled = np.array([posterior.mean for posterior in posteriors])
    assert ((group.pooled_mean - true_theta) ** 2).sum() < 0.7 * (
        (unpooled - true_theta) ** 2
    ).sum()
    assert (
        (np.abs(group.pooled_mean - true_theta) < 1.96 * group.pooled_sd).mean(axis=0) > 0.88
    ).all()


def test_neither_thinning_nor_the_participants_prior_changes_the_population(sessions):
    _, choice_sets, posteriors = sessions
    unthinned = fit_population(
        {i: WeightedParticles(*p.get_nodes(), MODEL.prior) for i, p in enumerate(posteriors[:60])}
    )
    other = ChoiceModel(MODEL.utility, Prior((-2, -2.5), (3, 1.5)))
    thinned = fit_population(
        {
            i: WeightedParticles.from_posterior(Posterior.fit(other, choices))
            for i, choices in enumerate(choice_sets[:60])
        }
    )
    assert_allclose([thinned.mean, thinned.sd], [unthinned.mean, unthinned.sd], atol=0.015)


def test_a_true_null_is_rejected_at_the_nominal_rate(sessions):
    particle_sets, rng = (
        [WeightedParticles.from_posterior(posterior) for posterior in sessions[2]],
        np.random.default_rng(5),
    )

    def fit_random_group(size):
        return fit_population(
            {(size, i): particle_sets[j] for i, j in enumerate(rng.integers(300, size=size))}
        )

    rejected = [
        compute_mean_difference(fit_random_group(10), fit_random_group(25)).p < 0.05
        for _ in range(400)
    ]
    assert_allclose(np.mean(rejected, axis=0), 0.05, atol=0.028)


def test_participants_with_identical_answers_still_have_an_uncertain_mean(sessions):
    group = fit_population(dict.fromkeys("abcd", WeightedParticles.from_posterior(sessions[2][0])))
    assert (group.mean_se > 0.1 * sessions[2][0].sd).all()


def test_random_answers_bound_the_mean_and_do_not_collapse_the_group(sessions):
    rng = np.random.default_rng(0)
    random_choices = [Choices(choices.offers, rng.random(12) < 0.5) for choices in sessions[1][:60]]
    participants = [
        WeightedParticles.from_posterior(Posterior.fit(MODEL, choices))
        for choices in random_choices
    ]
    groups = [
        fit_population(dict(enumerate(rng.choice(participants, 20, False)))) for _ in range(20)
    ]
    converged_groups = [group for group in groups if group.converged]
    assert len(converged_groups) > 15
    assert min(np.median(group.pooled_sd[:, 1]) for group in converged_groups) > 0.1
    assert np.mean([group.is_bound[1] for group in converged_groups]) > 0.8
    assert not fit_population(
        dict(enumerate(map(WeightedParticles.from_posterior, sessions[2][:20])))
    ).is_bound.any()


def test_a_group_of_two_is_rejected():
    with pytest.raises(InputError, match="at least 3"):
        fit_population(create_particles(np.zeros((2, 2))))
