import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from tests.support.paths import REFERENCE_DIRECTORY
from tests.support.social_data import (
    SAMPLE_MEANS,
    compute_reference_logit,
    run_reference_learner,
    simulate_participant,
)
from tradeoff.models.alignment import (
    ALIGNMENT_MODELS,
    AlignmentHyperparameters,
    AlignmentModel,
    simulate_meeting,
)
from tradeoff.models.choice.offers import OFFER_FIELDS, Choices, Offers
from tradeoff.models.choice.priors import compute_default_prior
from tradeoff.models.choice.utilities import UTILITIES, Utility
from tradeoff.models.errors import InputError
from tradeoff.models.social.learner import Belief, Learner, PredictionTrials
from tradeoff.models.social.prediction import (
    FictitiousPlayModel,
    LearnerModel,
    RandomModel,
    SelfPreferenceModel,
)

HYPERBOLIC = UTILITIES["hyperbolic"]
PHASES = simulate_participant(np.random.default_rng(0), others=(-2.5, -5.5), rate=0.3)
PREDICTIONS = PHASES.predictions[0]


def compute_log_likelihood(logit, low, lapse=0.02):
    return np.log(lapse / 2 + (1 - lapse) * expit(np.where(low, logit, -logit))).sum()


def test_the_learner_follows_the_reference_from_false_consensus_to_influence():
    reference = json.loads((REFERENCE_DIRECTORY / "alignment_trace.json").read_text())
    column = {
        key: np.array([trial[key] for trial in reference["trials"]])
        for key in reference["trials"][0]
    }
    other = Choices(
        Offers.from_columns(*(column[f] for f in OFFER_FIELDS)), column["other_choice"] == "low"
    )
    hyperparameters = AlignmentHyperparameters(
        *(np.array(reference[k]) for k in ("sigma_e", "sigma_g", "omega_g", "gamma_g"))
    )
    log_alpha = np.array(reference["own_log_alpha_before"])
    mean, variance = hyperparameters.compute_prior_belief(log_alpha)
    belief = Belief(mean, variance, *reference["other_log_beta_prior"].values())

    trace = Learner.from_observed_choices(other, HYPERBOLIC, -4.3).compute_trace(belief)

    def approx_reference(value):
        return pytest.approx(value, abs=1e-8, rel=0)

    assert [mean, variance] == approx_reference(list(reference["false_consensus"].values()))
    assert hyperparameters.learning_rate == approx_reference(reference["learning_rate"])
    assert expit(trace.logits[:, 0]) == approx_reference(column["p_low_before"])
    assert trace.mean[1:, :, 0] == approx_reference(column["mean_after"])
    assert trace.covariance[1:, :, :, 0] == approx_reference(column["cov_after"])
    after = hyperparameters.apply_influence(log_alpha, mean, trace.mean[-1, 0, 0])
    assert after == approx_reference(reference["own_log_alpha_after"])


@pytest.mark.parametrize("name", UTILITIES)
def test_every_utility_gives_the_update_computed_from_its_formula(name):
    rng, utility = np.random.default_rng(1), UTILITIES[name]
    offers = Offers.from_columns(rng.uniform(20, 60, 15), 0, 100, rng.uniform(0.1, 0.35, 15))
    other = Choices(offers, rng.random(15) < 0.5)
    mean, precision = (
        np.array(compute_default_prior(utility, offers).mean) - [0, 1],
        np.diag([3.0, 4.0]),
    )
    trace = Learner.from_observed_choices(other, utility, mean[0] + 1).compute_trace(
        Belief(mean[0], 1 / 3, mean[1], 0.25)
    )
    for trial, low in enumerate(other.chose_low):
        f = np.exp(mean[1]) * utility.compute_difference(offers, [mean[0]])[trial]
        g = np.array(
            [
                np.exp(mean[1])
                * utility.compute_difference_derivatives(offers, mean[:1])[1][0, trial],
                f,
            ]
        )
        precision = precision + expit(f) * expit(-f) * np.outer(g, g)
        mean = mean + np.linalg.solve(precision, g) * (low - expit(f))
    assert trace.mean[-1, :, 0] == pytest.approx(mean, abs=1e-6)


def test_a_utility_with_two_parameters_is_rejected_by_name():
    utility = Utility("hyperboloid", lambda r, c, a, s: r, ("delay",), ("log_alpha", "log_s"))
    with pytest.raises(InputError, match="hyperboloid has log_alpha, log_s"):
        Learner.from_observed_choices(PREDICTIONS.other, utility, -4)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.sampled_from(["hyperbolic", "exponential", "linear", "parabolic"]),
    st.lists(st.floats(-25, 25), min_size=9, max_size=9),
    st.sampled_from([np.float32, np.float64]),
)
def test_the_likelihood_is_finite_at_extreme_parameters(utility, theta, precision):
    model = AlignmentModel(
        ALIGNMENT_MODELS["m4"], PHASES, UTILITIES[utility], SAMPLE_MEANS, lapse=0
    )
    theta = np.array(theta, precision)[:, None]
    assert -np.inf < model.compute_log_likelihood(theta)[0] <= 0
    for result in model.run_prediction_phases(theta):
        assert np.isfinite(result.learned_log_alpha).all()


def test_a_missed_guess_is_not_scored_but_its_feedback_updates_the_belief():
    answered = np.arange(40) % 3 > 0
    model = LearnerModel(
        PredictionTrials(PREDICTIONS.other, PREDICTIONS.guessed_low, answered),
        0,
        HYPERBOLIC,
        SAMPLE_MEANS,
    )
    logits, _ = run_reference_learner(PREDICTIONS.other, [-3.5, -2], np.exp([0.1, -0.5]))
    expected = compute_log_likelihood(
        np.exp(0.4) * logits[answered], PREDICTIONS.guessed_low[answered], 0
    )
    theta = np.array([[-3.5, 0.1, -2, -0.5, -0.4]]).T
    assert model.compute_log_likelihood(theta) == pytest.approx([expected])


def test_the_alternative_models_give_their_closed_form_probabilities():
    other = Choices(PREDICTIONS.other.offers[:4], np.array([True, True, False, True]))
    predictions, zero = (
        PredictionTrials(other, other.chose_low, np.ones(len(other), bool)),
        np.zeros((1, 1)),
    )
    assert RandomModel(predictions, 0).compute_p_low(zero + np.log(3))[:, 0] == pytest.approx(
        [0.75] * 4
    )
    fictitious_play = FictitiousPlayModel(predictions, 0)
    assert fictitious_play.compute_p_low(zero)[:, 0] == pytest.approx([1 / 2, 2 / 3, 3 / 4, 3 / 5])
    assert fictitious_play.compute_p_low(zero - np.log(2))[:, 0] == pytest.approx(
        [1 / 2, 4 / 5, 9 / 10, 9 / 13]
    )
    self_preference = SelfPreferenceModel(predictions, 0, HYPERBOLIC, np.array([-3.0, -2.0]))
    assert self_preference.compute_p_low(zero)[:, 0] == pytest.approx(
        expit(compute_reference_logit(other.offers, -3, -2))
    )


@pytest.mark.parametrize("name", ALIGNMENT_MODELS)
def test_the_joint_likelihood_over_two_others_follows_the_papers_equations(name):
    model = AlignmentModel(ALIGNMENT_MODELS[name], PHASES, HYPERBOLIC, SAMPLE_MEANS)
    parameters = {
        "log_alpha": -4.2,
        "log_beta": -1.0,
        "phi": -0.5,
        "l1": 0.3,
        "l2": -0.4,
        "l3": 0.2,
    }
    parameters |= {"l4": -3.4, "assumed_log_alpha": -3.8, "log_variance_alpha": 0.1}
    parameters |= {"assumed_log_beta": -2.0, "log_variance_beta": -0.7}
    sigma_e, sigma_g, omega_g = np.exp([0.3, 0.3 - 0.4, 0.3 + 0.2])
    s = 1 / (1 / sigma_e + 1 / sigma_g)
    rate = 1 / (1 + sigma_g / (sigma_g + sigma_e) + sigma_e * omega_g / sigma_g**2)
    log_alpha, first_decisions = parameters["log_alpha"], PHASES.decisions[0]
    expected = compute_log_likelihood(
        compute_reference_logit(first_decisions.offers, log_alpha, -1), first_decisions.chose_low
    )
    for predictions, decisions in zip(PHASES.predictions, PHASES.decisions[1:], strict=True):
        mean, variance = -3.8, np.exp(0.1)
        if name in ("m2", "m4"):
            mean = (sigma_g * log_alpha + sigma_e * -3.4) / (sigma_g + sigma_e)
            variance = s**2 / sigma_e * (1 + s / sigma_e) + s**2 * omega_g / sigma_g**2
        logits, learned_mean = run_reference_learner(
            predictions.other, [mean, -2], [variance, np.exp(-0.7)]
        )
        log_alpha += rate * (learned_mean[0] - mean) if name in ("m3", "m4") else 0
        expected += compute_log_likelihood(np.exp(0.5) * logits, predictions.guessed_low)
        expected += compute_log_likelihood(
            compute_reference_logit(decisions.offers, log_alpha, -1), decisions.chose_low
        )

    theta = np.array([[parameters[key]] for key in model.parameters])
    assert model.compute_log_likelihood(theta) == pytest.approx([expected], abs=1e-6)
    assert model.compute_log_likelihood(theta.astype(np.float32)) == pytest.approx(
        [expected], abs=2e-3
    )


def test_simulated_guesses_and_influence_follow_the_model():
    parameters = {"log_alpha": -4, "phi": -0.5, "l2": 0, "l3": 0, "assumed_log_alpha": -4.5}
    parameters |= {"log_variance_alpha": 0, "assumed_log_beta": -2, "log_variance_beta": -1}
    rng, other = np.random.default_rng(2), PREDICTIONS.other[:10]
    runs = [
        simulate_meeting(ALIGNMENT_MODELS["m3"], parameters, HYPERBOLIC, other, rng, lapse=0)
        for _ in range(400)
    ]
    logits, learned_mean = run_reference_learner(other, [-4.5, -2], np.exp([0, -1]))
    proportions = np.mean([guesses for guesses, _ in runs], axis=0)
    assert proportions == pytest.approx(expit(np.exp(0.5) * logits), abs=0.08)
    assert runs[0][1] == pytest.approx(-4 + 0.4 * (learned_mean[0] + 4.5))
    assert simulate_meeting(ALIGNMENT_MODELS["m1"], parameters, HYPERBOLIC, other, rng)[1] == -4


def test_a_phase_too_long_to_tabulate_is_rejected():
    with pytest.raises(InputError, match="may have 2,000 trials, and this has 2,001"):
        Learner.from_observed_choices(PREDICTIONS.other[np.zeros(2001, int)], HYPERBOLIC, -4)
