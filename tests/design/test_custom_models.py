"""Third parameters, custom formulas, rival utilities and a population prior."""

import contextlib

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.stats import multivariate_normal

from benchmarks.accuracy import compare_with_oracle
from benchmarks.discrimination import measure_accuracy_by_trial
from tests.support import oracle, simulated_sessions
from tradeoff.design.study.validation_errors import parse_validation_errors
from tradeoff.models.choice.formula import FUNCTIONS, Formula
from tradeoff.models.choice.priors import DECLARED_WEIGHT, PopulationPrior, Prior
from tradeoff.models.choice.utilities import EXTENDED_UTILITIES
from tradeoff.models.errors import InputError


@pytest.mark.parametrize("utility", EXTENDED_UTILITIES.values(), ids=EXTENDED_UTILITIES)
def test_a_three_parameter_model_matches_brute_force(utility):
    cost_type = utility.cost_types[0]
    table = simulated_sessions.build_default_offers(cost_type).table[:, ::7]
    offers = [
        dict(zip(("reward_low", "cost_low", "reward_high", "cost_high"), offer, strict=True))
        for offer in table.T.tolist()
    ]
    block = {"cost_type": cost_type, "utility": utility.name, "offers": offers, "trials": 21}
    protocol, rng = simulated_sessions.compile_study(block), np.random.default_rng(2)
    theta = protocol.study.blocks[0].compiled.model.prior.sample(rng, 1)[0]
    gain, mean, sd = compare_with_oracle(protocol, theta, rng, trial_stride=20).T
    assert gain.mean() > 0.98
    assert mean.max() < 0.05
    assert sd.max() < 0.05


@pytest.mark.parametrize(
    ("name", "formula", "prior"),
    [
        ("hyperbolic", "R / (1 + alpha * C)", {}),
        ("hyperboloid", " r*(1+ALPHA*c)**-s", {"log_s": {"mean": 0, "sd": 0.6}}),
    ],
)
def test_a_formula_gives_the_offers_and_estimates_of_the_equivalent_utility(name, formula, prior):
    final_sessions = []
    for block in ({"utility": name}, {"utility": formula, "prior": prior}):
        protocol = simulated_sessions.compile_study({"cost_type": "delay", "trials": 12} | block)
        *_, (_, _, session) = simulated_sessions.iterate_steps(
            protocol, lambda offer: offer[0] > 90 - offer[3] / 4
        )
        final_sessions.append(session)
    assert final_sessions[0].cursor.history == final_sessions[1].cursor.history
    assert final_sessions[0].posterior.mean == pytest.approx(
        final_sessions[1].posterior.mean, abs=1e-4
    )


@pytest.mark.parametrize(
    ("utility", "field", "message"),
    [
        ("__import__('os').system('id')", "utility", "cannot contain"),
        ("R.real / alpha * C", "utility", "cannot contain `r.real`"),
        ("open(R) - alpha * C", "utility", "cannot contain `open(r)`"),
        ("R - alpha * C if R else 0", "utility", "cannot contain"),
        ("R - alpha * C * 9^9^9^9", "utility", "not a number below"),
        ("R - alpha C", "utility", "write every product with *"),
        ("R / (1 + k * C)", "utility", "must use R, C and alpha"),
        ("R - alpha * C ^ a * b", "utility", "one parameter besides alpha"),
        ("R - alpha * C ^ g", "prior.log_g", "needs a mean and an sd"),
        ("R - alpha * C + log(C) * 1e-9", "utility", "no finite value at R = 6, C = 0"),
        ("R + alpha * C", "offers", "measure nothing"),
        ("-" * 150 + "R - alpha * C", "utility", "40 operations"),
        ("(" * 120 + "R" + ")" * 120, "utility", "200 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_an_invalid_formula_is_rejected_with_its_cause(utility, field, message):
    with pytest.raises(ValidationError) as error_info:
        simulated_sessions.compile_study({"cost_type": "delay", "utility": utility})
    (problem,) = parse_validation_errors(error_info.value.errors())
    assert problem.field == f"blocks.0.{field}"
    assert message in problem.message


TOKENS = [*"+-*/^(). _", "R", "C", "alpha", "s", "0", "1e308", "2.5", "1j", "if", "not", *FUNCTIONS]
LEAVES = st.sampled_from(["R", "C", "alpha", "s", "0", "3", "1e20"])
FORMULAS = st.recursive(
    LEAVES,
    lambda inner: (
        st.tuples(inner, st.sampled_from("+-*/^"), inner).map(lambda t: "({}{}{})".format(*t))
        | st.tuples(st.sampled_from(sorted(FUNCTIONS)), inner).map(lambda t: "{}({})".format(*t))
    ),
    max_leaves=8,
)


@settings(max_examples=600)
@example("R-alpha*C*" + "9" * 190)
@given(
    st.text(max_size=30)
    | st.lists(st.sampled_from(TOKENS), max_size=14).map("".join).map("R-alpha*C*{}".format)
)
def test_any_text_is_rejected_or_gives_finite_values(text):
    with contextlib.suppress(InputError):
        formula = Formula.parse(text)
        grid = np.array([[-80.0], [0], [80]], np.float32)
        values = formula(np.float32([0, 1e12]), np.float32([0, 1]), *[grid] * len(formula.names))
        assert np.isfinite(values).all()
        assert values.dtype == np.float32


@settings(max_examples=60)
@given(FORMULAS)
def test_any_formula_that_a_study_accepts_runs_a_session(term):
    block = {"cost_type": "risk", "utility": f"R - alpha * C + {term}", "trials": 4}
    if "s" in term.replace("abs", "").replace("sqrt", "").replace("sign", ""):
        block["prior"] = {"log_s": {"mean": 0, "sd": 3}}
    with contextlib.suppress(ValidationError):
        for _, _, after in simulated_sessions.iterate_steps(
            simulated_sessions.compile_study(block), lambda offer: offer[0] > 50
        ):
            assert np.isfinite([after.posterior.mean, after.posterior.sd]).all()


def test_discriminating_offers_are_more_accurate_than_twice_as_many_random_ones():
    assert (
        measure_accuracy_by_trial("discriminate", 15, 60)[-1]
        > measure_accuracy_by_trial("random", 30, 60)[-1]
    )


def test_the_population_priors_density_is_a_mixture_with_the_declared_prior():
    declared = Prior((-4.0, -1.0), (2.0, 1.5))
    prior = PopulationPrior((-3.0, -2.0), (1.0, 0.5), ((1, -0.6), (-0.6, 1)), declared)
    theta = declared.sample(np.random.default_rng(0), 50)
    population_density = multivariate_normal([-3, -2], [[1, -0.3], [-0.3, 0.25]]).pdf(theta)
    declared_density = multivariate_normal([-4, -1], [4, 2.25]).pdf(theta)
    expected = np.log(
        (1 - DECLARED_WEIGHT) * population_density + DECLARED_WEIGHT * declared_density
    )
    assert prior.compute_log_density(list(theta.T)) == pytest.approx(expected)


def test_a_population_prior_affects_offer_selection_but_not_the_estimate():
    population = {"log_alpha": {"mean": -7, "sd": 0.5}, "log_beta": {"mean": 0, "sd": 0.5}}
    protocol = simulated_sessions.compile_study(
        {"cost_type": "delay", "trials": 6, "population": population}
    )
    reference = oracle.Oracle(protocol.study.blocks[0].compiled.model, -7)
    steps = list(
        simulated_sessions.iterate_steps(
            protocol, lambda offer: oracle.compute_p_low("hyperbolic", offer, -7, 0, 0) > 0.5
        )
    )
    for before, is_low, _ in steps:
        reference.apply_choice(before.trial.offer, is_low)
    first_offer = steps[0][0].trial.offer
    assert np.log((first_offer[2] / first_offer[0] - 1) / first_offer[3]) == pytest.approx(
        -7, abs=1.2
    )
    assert steps[-1][2].posterior.mean == pytest.approx(reference.compute_mean(), abs=0.01)


@pytest.mark.parametrize(
    ("formula", "name"),
    [("(1 - C) * (1 - exp(-alpha * R)) / alpha", "cara"), ("(1 - C) * R ^ (1 / alpha)", "power")],
)
def test_a_formula_that_overflows_or_cancels_keeps_its_indifference_points(formula, name):
    custom, built_in = (
        simulated_sessions.compile_study({"cost_type": "risk", "utility": utility}).study.blocks[0]
        for utility in (formula, name)
    )
    min_log_alpha = -2.5 if name == "power" else -np.inf  # 100 ^ (1 / alpha) nears 1e30
    actual, expected = (
        block.compiled.indifference_points[block.compiled.indifference_points > min_log_alpha]
        for block in (custom, built_in)
    )
    assert actual == pytest.approx(expected, abs=1e-6)
    assert custom.compiled.measurable_range[0] > -10  # offers of equal expected value have no point


def test_a_rival_on_another_scale_gets_the_prior_of_beta_on_that_scale():
    block = {"cost_type": "delay", "utility": "exponential", "rivals": ["log(R) - alpha * C"]}
    primary, rival = (
        simulated_sessions.compile_study(block | {"largest_reward": 5000})
        .study.blocks[0]
        .compiled.models
    )
    assert np.exp([primary.prior.mean[-1], rival.prior.mean[-1]]) == pytest.approx([20 / 5000, 20])


def test_the_default_prior_and_the_other_follow_a_stated_third_parameter():
    rewards, costs = {"from": 10, "to": 90, "step": 10}, [20, 40, 60, 80, 100]
    offers = {"reward_low": rewards, "cost_low": 0, "reward_high": 100, "cost_high": costs}
    block = {"kind": "alignment", "cost_type": "effort", "trials": 10, "offers": offers}
    formula = {"utility": "R - alpha * C ^ g", "prior": {"log_g": {"mean": np.log(2), "sd": 0.3}}}
    protocol, parabolic = (
        simulated_sessions.compile_study(block | formula),
        simulated_sessions.compile_study(block),
    )
    means = [
        compiled_study.study.blocks[0].compiled.model.prior.mean[0]
        for compiled_study in (protocol, parabolic)
    ]
    assert means[0] == pytest.approx(means[1])
    assert (
        len(
            simulated_sessions.simulate_trials(
                protocol, lambda offer: offer[0] > offer[2] - 0.01 * offer[3] ** 2
            )
        )
        == 30
    )


@pytest.mark.parametrize("log_s", [-1, 0.8])
def test_a_same_other_follows_the_choices_of_a_participant_with_an_unusual_third_parameter(log_s):
    block = {"kind": "alignment", "cost_type": "delay", "utility": "hyperboloid", "other": "same"}
    protocol = simulated_sessions.compile_study(block | {"trials": 30, "prediction_trials": 2})

    def prefers_low(offers, log_alpha, log_s):
        return oracle.compute_p_low("hyperboloid", offers, log_alpha, log_s, 0, 0) > 0.5

    trials = simulated_sessions.simulate_trials(
        protocol, lambda offer: prefers_low(offer, -3.5 - log_s, log_s)
    )
    offers = protocol.study.blocks[0].compiled.offers.table
    chose_low = prefers_low(offers, -3.5 - log_s, log_s)
    mismatch, equal_alpha_mismatch = (
        np.mean(prefers_low(offers, log_alpha, 0) != chose_low)
        for log_alpha in (trials[30].other_log_alpha, -3.5 - log_s)
    )
    assert mismatch < 0.6 * equal_alpha_mismatch
