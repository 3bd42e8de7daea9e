import csv
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import kstest

from tests.support.diffusion_cases import (
    NO_CONTAMINANT,
    SELF_WEIGHTS,
    build_attributes,
    solve_density,
)
from tests.support.paths import REFERENCE_DIRECTORY
from tradeoff.models.diffusion.likelihood import Likelihood, encode_point
from tradeoff.models.diffusion.parameters import Assumptions, Process, Trials
from tradeoff.models.diffusion.predictions import (
    compute_density,
    compute_outcomes,
    compute_timeout_probability,
)
from tradeoff.models.diffusion.simulation import sample_trials
from tradeoff.models.errors import InputError


def load_reference(name):
    with (REFERENCE_DIRECTORY / name).open() as file:
        for row in csv.DictReader(file):
            row = {key: text if key == "choice" else float(text) for key, text in row.items()}
            yield Process(row["bound"], 0, row["switch_time"], row["rate"]), row


def create_log_uniform_strategy(minimum, maximum):
    return st.floats(math.log(minimum), math.log(maximum)).map(math.exp)


PROCESSES = st.builds(
    Process,
    bound=create_log_uniform_strategy(0.02, 0.25),
    switch_time=st.just(0.0) | create_log_uniform_strategy(1e-6, 10),
    rate=st.just(math.inf) | create_log_uniform_strategy(1e-3, 1e4),
    bias=st.just(0.0) | st.floats(-0.7, 0.7),
)
DRIFTS = st.floats(-0.3, 0.3).map(lambda value: np.array([value]))


def test_every_reference_density_is_matched():
    rows = list(load_reference("diffusion_densities.csv"))
    assert len(rows) == 202
    for process, row in rows:
        side = 1 if row["choice"] == "yes" else -1
        actual = compute_density(process, row["v_start"], row["v_end"], side, row["decision_time"])
        assert actual == pytest.approx(row["density"], rel=1e-6, abs=0), row


def test_the_twelve_panels_of_figure_s1_are_matched():
    for process, row in load_reference("diffusion_figure_s1.csv"):
        actual = compute_outcomes(process, np.array([row["v_start"]]), np.array([row["v_end"]]))
        expected = [row["p_no"], row["mean_decision_time_yes"], row["mean_decision_time_no"]]
        assert [actual.probability[1, 0], *actual.mean_time[:, 0]] == pytest.approx(
            expected, abs=1e-6
        )


@pytest.mark.parametrize("shift", [(0, math.inf), (0.2, math.inf), (0, 0.6), (0.15, 4.0)])
def test_a_starting_bias_agrees_with_an_independent_solver(shift):
    process = Process(0.12, 0, *shift, bias=0.3)
    for side, time in [(1, 0.06), (1, 0.202), (-1, 0.21), (-1, 0.9)]:
        expected = solve_density(process, 0.12, -0.1, side, time)
        assert compute_density(process, 0.12, -0.1, side, time) == pytest.approx(expected, rel=1e-5)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(PROCESSES, DRIFTS, DRIFTS, create_log_uniform_strategy(0.05, 5))
def test_densities_integrate_to_one_with_or_without_a_deadline(
    process, initial_drift, final_drift, limit
):
    assert compute_outcomes(process, initial_drift, final_drift).probability.sum() == pytest.approx(
        1, abs=1e-4
    )
    limit *= process.time_unit
    p_response = compute_outcomes(process, initial_drift, final_drift, limit).probability.sum()
    assert p_response + compute_timeout_probability(process, initial_drift, final_drift, limit)[
        0
    ] == pytest.approx(1, abs=1e-4)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    PROCESSES,
    create_log_uniform_strategy(0.005, 2),
    st.floats(-5, 5),
    st.floats(-20, 20),
    st.sampled_from(
        [NO_CONTAMINANT, Assumptions(), Assumptions(0, True, 200), Assumptions(0, True, 200, True)]
    ),
)
def test_a_likelihood_is_never_nan_however_far_from_the_data(
    process, bound, anchor, shift, assumptions
):
    process = replace(process, bound=bound)
    rt = np.concatenate(
        [np.geomspace(1e-9, 100, 40), process.switch_time + np.geomspace(1e-15, 1, 24)]
    )
    attributes = np.resize([1.0, -1.0, 0.3], (64, 1))
    trials = Trials(attributes, np.resize([1, -1, -1, 1, 0], 64), rt)
    weight = anchor + shift * process.drift_unit * 0.999
    actual = Likelihood(trials, assumptions, np.array([anchor]))(encode_point([weight], process))
    assert actual < math.inf
    assert math.isfinite(actual) or not assumptions.contaminant
    densities = compute_density(process, anchor, weight, trials.choice | 1, rt)
    assert ((densities >= 0) & (densities < math.inf)).all()


def test_a_shift_too_large_to_compute_is_rejected():
    with pytest.raises(InputError, match="may change by at most 2"):
        compute_density(Process(0.1, switch_time=0.2), 1.5, -1.5, 1, 0.5)


def test_the_likelihood_includes_contaminants_and_counts_missed_trials():
    process, weights = Process(0.11, 0.3, 0.1, 0.5), np.array([0.02, 0.09])
    trials = Trials(
        build_attributes(16)[[1, 7, 14]], np.array([1, 0, -1]), np.array([0.1, np.nan, 0.9])
    )
    initial_drift, final_drift = trials.attributes @ SELF_WEIGHTS, trials.attributes @ weights
    contaminant_density = 0.05 / 2 / 1.5
    response_density = contaminant_density + 0.95 * solve_density(
        process, initial_drift[2], final_drift[2], -1, 0.6
    )
    p_missed = 0.95 * (
        1 - compute_outcomes(process, initial_drift, final_drift, 1.2).probability.sum(axis=0)
    )

    def compute_log_likelihood(**overrides):
        assumptions = Assumptions(0.05, deadline=1.5, **overrides)
        return Likelihood(trials, assumptions, SELF_WEIGHTS)(encode_point(weights, process))

    assert compute_log_likelihood() == pytest.approx(
        np.log(contaminant_density * response_density * p_missed[1]), abs=1e-6
    )
    p_response = (1 - p_missed[0]) * (1 - p_missed[2])
    assert compute_log_likelihood(truncated=True) == pytest.approx(
        np.log(contaminant_density * response_density / p_response), abs=1e-6
    )


@pytest.mark.parametrize("process", [Process(0.117, 0.4, 0.3), Process(0.1, 0.4, 0.1, 0.32, -0.3)])
def test_simulated_trials_follow_the_exact_distribution(process):
    anchor, weights = np.array([0.08]), np.array([-0.08])
    trials = sample_trials(
        np.ones((40_000, 1)), anchor, weights, process, NO_CONTAMINANT, np.random.default_rng(1)
    )
    signed = np.linspace(-15, 15, 30_001)
    densities = compute_density(process, anchor, weights, np.where(signed > 0, 1, -1), abs(signed))
    cumulative = np.cumsum(densities) * 0.001
    times = trials.choice * (trials.rt - 0.4)
    assert kstest(times, lambda t: np.interp(t, signed, cumulative)).pvalue > 0.01
