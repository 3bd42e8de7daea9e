"""The exact posterior and its Laplace approximation, against independent values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import oracle, simulated_sessions
from tests.support.paths import REFERENCE_DIRECTORY
from tradeoff.models.choice.model import ChoiceModel
from tradeoff.models.choice.offers import Choices, Offers
from tradeoff.models.choice.priors import Prior, compute_indifference_points
from tradeoff.models.choice.utilities import UTILITIES
from tradeoff.models.inference.grid_engine import GridEngine
from tradeoff.models.inference.posterior import Posterior

REFERENCE_MODEL = ChoiceModel(UTILITIES["hyperbolic"], Prior((-4.5, -1.2), (2, 1)), lapse=0)


def load_reference(name):
    return np.loadtxt(REFERENCE_DIRECTORY / f"{name}.csv", delimiter=",", skiprows=1)


def load_reference_choices(participant):
    rows = load_reference("delay_choices")
    rows = rows[rows[:, 0] == participant]
    return Choices(Offers.from_columns(*rows[:, 1:5].T), rows[:, 5] == 1)


def test_the_posterior_matches_brute_force_quadrature():
    for participant, *expected in load_reference("delay_exact_posteriors"):
        posterior = Posterior.fit(REFERENCE_MODEL, load_reference_choices(participant))
        assert posterior.mean == pytest.approx(expected[:2], abs=0.01)
        assert posterior.sd == pytest.approx(expected[2:4], rel=0.02)
        assert posterior.log_evidence == pytest.approx(expected[4], abs=0.02)


def test_laplace_matches_the_vba_toolbox():
    for participant, *expected in load_reference("delay_laplace_fits"):
        choices = load_reference_choices(participant)
        fit = GridEngine(Posterior.fit(REFERENCE_MODEL, choices), choices).find_posterior_mode()
        assert fit.theta == pytest.approx(expected[:2], abs=0.005)
        assert fit.covariance.diagonal() == pytest.approx(expected[2:4], rel=0.02)
        assert fit.free_energy == pytest.approx(expected[5], abs=0.02)


@pytest.mark.parametrize("cost_type", ["delay", "effort", "risk"])
@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        ("typical", 7),
        ("consistent", 10),
        ("low", 3),
        ("high", 4),
        ("random", 4),
        ("late_random", 6),
    ],
)
def test_the_live_posterior_stays_accurate_over_200_trials(cost_type, kind, seed):
    protocol = simulated_sessions.compile_study({"cost_type": cost_type, "trials": 200})
    block, rng = protocol.study.blocks[0], np.random.default_rng(seed)
    theta = block.compiled.model.prior.sample(rng, 1)[0]
    consistent_chooser, trial_indices = (
        simulated_sessions.build_softmax_chooser(block, (theta[0], 9), rng, lapse=0),
        iter(range(200)),
    )
    chooser = {
        "typical": simulated_sessions.build_softmax_chooser(block, theta, rng),
        "consistent": consistent_chooser,
        "low": lambda _: True,
        "high": lambda _: False,
        "random": lambda _: rng.random() < 0.5,
        "late_random": lambda offer: (
            consistent_chooser(offer) if next(trial_indices) < 60 else rng.random() < 0.5
        ),
    }[kind]
    reference = oracle.Oracle(block.compiled.model, theta[0], node_counts=(900, 141))
    for before, low, after in simulated_sessions.iterate_steps(protocol, chooser):
        reference.apply_choice(before.trial.offer, low)
        if before.trial.index % 10 == 9:
            assert (
                np.abs(
                    (after.posterior.mean - reference.compute_mean()) / reference.compute_sd()
                ).max()
                < 0.05
            )
            assert after.posterior.sd == pytest.approx(reference.compute_sd(), rel=0.05)


def test_a_participant_far_outside_a_narrow_prior_is_not_clipped():
    rng, offers = np.random.default_rng(0), simulated_sessions.build_default_offers("delay")
    model = ChoiceModel(UTILITIES["hyperbolic"], Prior((-8, -1.6), (0.3, 0.2)))
    low = rng.random(len(offers)) < oracle.compute_p_low("hyperbolic", offers.table, -2, -1.6, 0.02)
    reference = oracle.Oracle(model, -2, node_counts=(900, 141), range_in_sds=12)
    for offer, chose_low in zip(offers.table.T, low, strict=True):
        reference.apply_choice(offer, chose_low)
    posterior = Posterior.fit(model, Choices(offers, low))
    assert posterior.mean[0] > -3
    assert np.abs((posterior.mean - reference.compute_mean()) / reference.compute_sd()).max() < 0.05


@settings(max_examples=60)
@given(
    name=st.sampled_from(sorted(oracle.ONE_PARAMETER_UTILITIES)),
    lapse=st.sampled_from([0, 0.02, 0.3]),
    count=st.integers(0, 60),
    seed=st.integers(0, 2**32),
)
def test_sequential_and_batch_posteriors_agree_with_the_oracle(name, lapse, count, seed):
    rng, utility = np.random.default_rng(seed), UTILITIES[name]
    block = {"cost_type": utility.cost_types[0], "utility": name, "lapse": lapse}
    block = simulated_sessions.compile_study(block).study.blocks[0]
    model, offers = block.compiled.model, block.compiled.offers[rng.integers(700, size=count)]
    theta = model.prior.sample(rng, 1)[0]
    choices = Choices(
        offers, rng.random(count) < oracle.compute_p_low(name, offers.table, *theta, lapse)
    )
    reference, sequential = (
        oracle.Oracle(model, theta[0], node_counts=(600, 101)),
        Posterior.from_prior(model),
    )
    for trial in range(count):
        reference.apply_choice(offers.table[:, trial], choices.chose_low[trial])
        (sequential,) = Posterior.from_bytes(
            [model], sequential.update(choices[: trial + 1]).to_bytes()
        )
    for posterior in (sequential, Posterior.fit(model, choices)):
        assert (
            np.abs((posterior.mean - reference.compute_mean()) / reference.compute_sd()).max()
            < 0.05
        )
        assert posterior.sd == pytest.approx(reference.compute_sd(), rel=0.05)


def test_quantiles_with_no_data_are_the_priors():
    quantiles = Posterior.from_prior(REFERENCE_MODEL).compute_quantiles(
        np.array([0.025, 0.5, 0.975])
    )
    assert quantiles.ravel() == pytest.approx([-8.42, -4.5, -0.58, -3.16, -1.2, 0.76], abs=0.02)


@pytest.mark.parametrize("name", sorted(UTILITIES))
def test_a_larger_alpha_means_more_aversion_to_the_cost(name):
    utility, offers = UTILITIES[name], Offers.from_columns([30, 60], [0, 0.1], 100, [0.5, 0.3])
    points = compute_indifference_points(utility, offers)
    for shift, prefers_low in ((-0.5, False), (0.5, True)):
        p = oracle.compute_p_low(name, offers.table, points + shift, 0, 0)
        assert ((p > 0.5) == prefers_low).all()
