import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import log_expit, logit, logsumexp
from scipy.stats import multivariate_normal, norm

from tests.support.social_data import SAMPLE_MEANS, simulate_participant
from tradeoff.models.alignment import ALIGNMENT_MODELS, AlignmentModel
from tradeoff.models.choice.priors import Prior
from tradeoff.models.choice.utilities import UTILITIES, Utility
from tradeoff.models.errors import InputError
from tradeoff.models.inference.fitting import SamplingEngine
from tradeoff.models.inference.importance_sampling import sample_posterior
from tradeoff.models.social.prediction import LearnerModel, RandomModel

HYPERBOLIC = UTILITIES["hyperbolic"]


def test_evidence_and_its_stated_error_are_accurate_for_a_narrow_posterior_far_from_the_prior():
    rng = np.random.default_rng(0)
    prior = Prior(tuple(rng.normal(size=9)), tuple(rng.uniform(0.5, 2, 9)))
    rotation = np.linalg.qr(rng.normal(size=(9, 9)))[0]
    noise = rotation @ np.diag(np.geomspace(0.03, 2, 9) ** 2) @ rotation.T
    likelihood_distribution = multivariate_normal(prior.mean + 2 * np.array(prior.sd), noise)
    expected = multivariate_normal(prior.mean, noise + np.diag(prior.sd) ** 2).logpdf(
        likelihood_distribution.mean
    )

    samples = [
        sample_posterior(lambda theta: likelihood_distribution.logpdf(theta.T), prior, rng)
        for _ in range(12)
    ]

    errors = np.array([sample.log_evidence - expected for sample in samples])
    assert np.abs(errors).max() < 0.05
    assert (
        0.4 < np.sqrt(np.mean((errors / [sample.evidence_error for sample in samples]) ** 2)) < 1.8
    )


def test_evidence_includes_both_modes():
    modes = np.array([[1.5, 1, 0, 0, 0], [-1, -1.5, 0.5, 0, 0]])

    def compute_log_likelihood(theta):
        return logsumexp(norm.logpdf(theta, modes[:, :, None], 0.25).sum(axis=1), axis=0)

    sample = sample_posterior(
        compute_log_likelihood, Prior((0,) * 5, (1,) * 5), np.random.default_rng(1)
    )
    masses = norm.logpdf(modes, 0, np.hypot(1, 0.25)).sum(axis=1)
    assert sample.log_evidence == pytest.approx(logsumexp(masses), abs=0.05)
    first_mode_mass = sample.weights[sample.theta[0] > 0].sum()
    assert first_mode_mass == pytest.approx(np.exp(masses[0] - logsumexp(masses)), abs=0.03)


@pytest.mark.parametrize("name", ["m1", "m4"])
def test_alignment_evidence_and_means_agree_with_monte_carlo_over_the_prior(name):
    rng = np.random.default_rng(2)
    phases = simulate_participant(rng, rate=0.4, trials=16)
    model = AlignmentModel(ALIGNMENT_MODELS[name], phases, HYPERBOLIC, SAMPLE_MEANS)
    theta = model.prior.sample(rng, 1_000_000).T.astype(np.float32)
    likelihood = model.compute_log_likelihood(theta)

    fit = SamplingEngine(model, rng).fit("exact")

    assert fit.statistics["converged"]
    assert fit.statistics["log_evidence"] == pytest.approx(
        logsumexp(likelihood) - np.log(1e6), abs=0.1
    )
    assert fit.estimate == pytest.approx(
        theta @ np.exp(likelihood - logsumexp(likelihood)), abs=0.12
    )


def test_a_stricter_error_is_met():
    model = LearnerModel(
        simulate_participant(np.random.default_rng(3)).predictions[0],
        0.02,
        HYPERBOLIC,
        SAMPLE_MEANS,
    )
    default, strict = (
        SamplingEngine(model, np.random.default_rng(0), target_error).fit("exact")
        for target_error in (0.05, 0.003)
    )
    assert strict.statistics["evidence_error"] < 0.003 < default.statistics["evidence_error"]


def test_laplace_and_ml_match_reference_values_for_the_random_model():
    rng = np.random.default_rng(4)
    model = RandomModel(simulate_participant(rng, others=(-2,)).predictions[0], 0)
    low_count, count = model.answers.chose_low.sum(), len(model.answers)

    def compute_log_joint(bias):
        return (
            low_count * log_expit(bias) + (count - low_count) * log_expit(-bias) + norm.logpdf(bias)
        )

    assert SamplingEngine(model, rng).fit("ml").estimate == pytest.approx(
        [logit(low_count / count)], abs=1e-3
    )
    laplace = SamplingEngine(model, rng).fit("laplace")
    mode = minimize_scalar(lambda bias: -compute_log_joint(bias)).x
    assert laplace.estimate == pytest.approx([mode], abs=1e-3)
    log_integral = logsumexp(compute_log_joint(np.arange(-6, 6, 0.01))) + np.log(0.01)
    assert laplace.statistics["log_evidence"] == pytest.approx(log_integral, abs=0.03)


def test_ml_reaches_at_least_the_likelihood_of_all_prior_draws():
    rng = np.random.default_rng(5)
    model = LearnerModel(
        simulate_participant(rng, trials=80).predictions[0], 0, HYPERBOLIC, SAMPLE_MEANS
    )
    sampled = model.compute_log_likelihood(model.prior.sample(rng, 100_000).T).max()
    assert SamplingEngine(model, rng).fit("ml").statistics["log_likelihood"] >= sampled


def test_a_utility_that_is_always_nan_raises_an_error():
    rng = np.random.default_rng(6)
    nan_utility = Utility("broken", lambda r, c, log_alpha: np.sqrt(-r) * log_alpha, ("delay",))
    with pytest.raises(InputError, match="not a finite number"):
        SamplingEngine(
            AlignmentModel(
                ALIGNMENT_MODELS["m1"], simulate_participant(rng), nan_utility, SAMPLE_MEANS
            ),
            rng,
        ).fit("exact")
