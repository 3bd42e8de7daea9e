import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize

from tests.support.diffusion_cases import (
    NO_CONTAMINANT,
    SELF_WEIGHTS,
    TABLE_S1,
    build_attributes,
    load_reference_trials,
)
from tests.support.paths import REFERENCE_DIRECTORY
from tradeoff.models.diffusion.fit import fit_models
from tradeoff.models.diffusion.likelihood import NON_DECISION, ONSET, Likelihood, encode_point
from tradeoff.models.diffusion.optimizer import BoundedOptimizer
from tradeoff.models.diffusion.parameters import Assumptions, Process, Trials
from tradeoff.models.diffusion.simulation import sample_trials
from tradeoff.models.errors import InputError

WEIGHTS, PROCESS = TABLE_S1["dissimilar"][0]


@pytest.fixture(scope="module")
def fits():
    return {
        name: fit_models(trials, NO_CONTAMINANT, SELF_WEIGHTS)
        for name, trials in load_reference_trials().items()
    }


def simulate_participant(seed, trial_count=200, process=PROCESS, assumptions=NO_CONTAMINANT):
    return sample_trials(
        build_attributes(trial_count),
        SELF_WEIGHTS,
        WEIGHTS,
        process,
        assumptions,
        np.random.default_rng(seed),
    )


def test_the_search_reaches_the_best_known_likelihoods(fits):
    for row in pl.read_csv(REFERENCE_DIRECTORY / "diffusion_best_fits.csv").iter_rows(named=True):
        fit = fits[row["participant"]][row["model"]]
        assert fit.log_likelihood == pytest.approx(row["log_likelihood"], abs=0.01), row
        assert fit.converged


def test_a_reported_likelihood_is_that_of_the_reported_parameters(fits):
    for name, trials in load_reference_trials().items():
        likelihood = Likelihood(trials, NO_CONTAMINANT, SELF_WEIGHTS)
        for fit in fits[name].values():
            refit = likelihood(encode_point(fit.weights, fit.process))
            assert refit == pytest.approx(fit.log_likelihood, abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_a_model_never_fits_worse_than_one_nested_in_it(seed):
    assumptions = Assumptions(0.05, free_bias=bool(seed % 2))
    actual = fit_models(
        simulate_participant(seed, 48, assumptions=assumptions), assumptions, SELF_WEIGHTS
    )
    log_likelihood = {model: fit.log_likelihood for model, fit in actual.items()}
    assert log_likelihood[0] <= min(log_likelihood[1], log_likelihood[2])
    assert max(log_likelihood[1], log_likelihood[2]) <= log_likelihood[3]


def test_a_shift_is_flagged_only_where_the_data_do_not_identify_it(fits):
    assert fits["m0s301"][3].unidentified == ("switch_time", "rate")
    assert fits["m1s301"][1].flags == fits["m2s301"][2].flags == ()
    assert fits["m1s301"][3].flags == ("the data do not identify the rate",)
    assert fits["m1s301"][3].intervals.parameters["rate"][1] == math.inf


def test_a_rate_like_table_s1s_is_not_identified():
    trials = simulate_participant(0, process=TABLE_S1["dissimilar"][2][1])
    assert "rate" in fit_models(trials, NO_CONTAMINANT, SELF_WEIGHTS, [2])[2].unidentified


def test_the_switch_time_interval_matches_a_fine_profile(fits):
    fit = fits["m1s301"][1]
    optimize = BoundedOptimizer(
        Likelihood(load_reference_trials()["m1s301"], NO_CONTAMINANT, SELF_WEIGHTS)
    )
    switch_times = []
    for onset in np.arange(0.5, 1.0, 0.002):
        point = encode_point(fit.weights, fit.process)
        point[ONSET] = onset
        maximum = optimize(point)
        if maximum.log_likelihood > fit.log_likelihood - 1.92:
            switch_times.append(onset - maximum.point[NON_DECISION])
    lower, upper = fit.intervals.parameters["switch_time"]
    assert min(switch_times) - 0.04 < lower <= min(switch_times)
    assert max(switch_times) <= upper < max(switch_times) + 0.04


def test_intervals_cover_the_true_values_at_the_nominal_rate():
    covered = []
    for seed in range(150):
        actual = fit_models(simulate_participant(seed), NO_CONTAMINANT, models=[0])[0].intervals
        limits = np.array(
            [*actual.weights, actual.parameters["bound"], actual.parameters["non_decision_time"]]
        )
        true_values = [*WEIGHTS, PROCESS.bound, PROCESS.non_decision_time]
        covered.append((limits[:, 0] < true_values) & (true_values < limits[:, 1]))
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.045)


def test_a_delayed_ramp_is_recovered_from_many_continuous_trials():
    rng = np.random.default_rng(2)
    anchor, weights = np.array([0.09, 0.02, -0.04]), np.array([0.01, 0.1, 0.05])
    process = Process(0.11, 0.4, 0.2, 0.6)
    trials = sample_trials(
        rng.normal(size=(1500, 3)), anchor, weights, process, NO_CONTAMINANT, rng
    )
    fit = fit_models(trials, NO_CONTAMINANT, anchor, [3])[3]
    assert fit.weights == pytest.approx(weights, abs=0.015)
    assert (
        fit.intervals.parameters["switch_time"][0]
        < 0.2
        < fit.intervals.parameters["switch_time"][1]
    )
    assert fit.intervals.parameters["rate"][0] < 0.6 < fit.intervals.parameters["rate"][1]
    assert fit.flags == ()


@pytest.mark.parametrize("truncated", [False, True])
def test_a_deadline_and_a_bias_are_modelled(truncated):
    assumptions = Assumptions(0.02, free_bias=True, deadline=1.6, truncated=truncated)
    trials = simulate_participant(3, 6000, replace(PROCESS, bias=0.2), assumptions)
    assert 0.2 < np.mean(trials.choice == 0) < 0.4
    actual = fit_models(trials, assumptions, models=[0])[0].process
    assert actual.bound == pytest.approx(PROCESS.bound, rel=0.05)
    assert actual.bias == pytest.approx(0.2, abs=0.03)
    ignored = fit_models(trials, replace(assumptions, deadline=None), models=[0])[0].process
    assert ignored.bound < 0.85 * PROCESS.bound


def test_a_few_responses_of_20_ms_are_absorbed_as_contaminants_or_flagged():
    clean = simulate_participant(4)
    contaminated = replace(clean, rt=np.where(np.arange(200) % 40 == 0, 0.02, clean.rt))
    before, after = (
        fit_models(trials, Assumptions(), models=[0])[0] for trials in (clean, contaminated)
    )
    assert after.process.non_decision_time == pytest.approx(
        before.process.non_decision_time, abs=0.01
    )
    assert after.weights == pytest.approx(before.weights, abs=0.005)
    assert after.flags == ()
    assert (
        "5 of the responses took under 150 ms"
        in fit_models(contaminated, NO_CONTAMINANT, models=[0])[0].flags[0]
    )


@pytest.mark.parametrize("outlier_rt", [0.02, 300])
def test_one_outlying_response_does_not_stall_the_search(outlier_rt):
    clean = simulate_participant(6)
    contaminated = replace(clean, rt=np.append(clean.rt[:-1], outlier_rt))
    likelihood = Likelihood(contaminated, NO_CONTAMINANT)

    def compute_loss(x):
        return -likelihood(encode_point(x[:2], Process(abs(x[2]), abs(x[3]))))

    simplex = minimize(compute_loss, [0.02, 0.05, 0.15, 0.01], method="Nelder-Mead", tol=1e-6)
    assert (
        fit_models(contaminated, NO_CONTAMINANT, models=[0])[0].log_likelihood > -simplex.fun - 1e-3
    )


def test_collinear_attributes_are_flagged():
    trials = simulate_participant(5)
    collinear = replace(trials, attributes=trials.attributes[:, [1, 1]])
    fit = fit_models(collinear, NO_CONTAMINANT, models=[0])[0]
    assert fit.unidentified == ("weights",)
    assert fit.intervals.weights[0] == (-math.inf, math.inf)


@pytest.mark.parametrize(
    ("rt", "message"),
    [(np.full(20, 0.7), "hardly vary"), (np.linspace(0.5, 2, 6), "needs 10 answered trials")],
)
def test_trials_that_cannot_be_fitted_are_rejected(rt, message):
    with pytest.raises(InputError, match=message):
        fit_models(
            Trials(build_attributes(len(rt)), np.resize([1, -1], len(rt)), rt),
            NO_CONTAMINANT,
            models=[0],
        )
