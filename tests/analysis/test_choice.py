"""The choice analysis on simulated participants."""

import json
from functools import partial

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy.special import expit

from tests.support.choosers import simulate_choice_table, swap_choices
from tradeoff.analysis.execution.batch import Batch
from tradeoff.analysis.fitting import fit
from tradeoff.models.choice.subjective_value import (
    compute_equivalent_reward,
    compute_half_value_cost,
)
from tradeoff.models.choice.utilities import UTILITIES
from tradeoff.models.errors import InputError

TRIALS = simulate_choice_table([-5, -4.5, -4, -3.5])


def fit_delay(table, **options):
    return fit("choice", table, **{"cost_type": "delay", "models": "hyperbolic"} | options)


def add_export_columns(table, **columns):
    declared = {
        "block": "money",
        "phase": "decision1",
        "cost_type": "delay",
        "condition": None,
        "other": None,
        "version": 1,
        "catch": 0,
        "low_side": "left",
        "utility": "exponential",
        "lapse": 0.05,
        "prior_log_alpha_mean": -4.0,
        "prior_log_alpha_sd": 1.25,
        "prior_log_beta_mean": -2.0,
        "prior_log_beta_sd": 0.75,
    }
    return table.with_columns(
        pl.lit(value).alias(name) for name, value in (declared | columns).items()
    )


def concat_tables(*tables):
    return pl.concat(tables, how="diagonal_relaxed")


@pytest.mark.parametrize("method", ["exact", "laplace", "ml"])
def test_each_method_recovers_parameters_and_utility(method):
    true_log_alpha = np.linspace(-5, -3, 8)
    result = fit(
        "choice",
        simulate_choice_table(true_log_alpha, trial_count=200),
        cost_type="delay",
        method=method,
    )
    rows = result.participants.filter(model="hyperbolic")
    assert_allclose(rows["log_alpha"], true_log_alpha, atol=0.3)
    assert (
        (rows["log_alpha_lower"] < true_log_alpha) & (rows["log_alpha_upper"] > true_log_alpha)
    ).sum() >= 6
    assert set(rows["status"]) == {"ok"}
    comparison = result.summary["blocks"][0]["comparison"]["decision1"]
    assert list(comparison["models"]) == ["hyperbolic", "exponential", "linear"]
    assert comparison["models"]["hyperbolic"]["protected_exceedance"] > 0.95


def test_results_do_not_depend_on_participant_order():
    reversed_trials = pl.concat(TRIALS.partition_by("participant")[::-1])
    assert fit_delay(TRIALS).render_files() == fit_delay(reversed_trials).render_files()


def test_results_do_not_depend_on_the_process_count(monkeypatch):
    table = simulate_choice_table(np.linspace(-5, -3, 8))
    serial_files = fit_delay(table).render_files()
    monkeypatch.setattr(
        "tradeoff.analysis.fitting.Batch", partial(Batch, spawn_threshold_seconds=0)
    )
    assert fit_delay(table, processes=2).render_files() == serial_files


def test_results_are_invariant_to_reward_and_delay_units():
    scaled = TRIALS.with_columns(pl.col("^reward.*$") * 150, pl.col("^cost.*$") / 7)
    dollars, yen = (fit_delay(table, models=()).participants for table in (TRIALS, scaled))
    assert_allclose(yen["log_evidence"], dollars["log_evidence"], atol=1e-3)
    assert_allclose(yen["half_value_cost"] * 7, dollars["half_value_cost"], rtol=1e-3)


@pytest.mark.parametrize("method", ["exact", "laplace", "ml"])
def test_unidentifiable_participants_are_flagged(method):
    base = simulate_choice_table([-4], trial_count=60)
    edge_cases = {
        "all_missed": base.with_columns(choice=None),
        "always_low": base.with_columns(choice=pl.lit("low")),
        "one_trial": base.head(1),
        "random": simulate_choice_table([-4], trial_count=60, log_beta=-20),
        "reversed": swap_choices(base),
    }
    tables = [table.with_columns(participant=pl.lit(name)) for name, table in edge_cases.items()]
    result = fit_delay(concat_tables(TRIALS, *tables), method=method)
    rows = result.participants.rows_by_key("participant", named=True, unique=True)
    assert (rows["all_missed"]["status"], rows["all_missed"]["missed"]) == ("failed", 60)
    assert rows["all_missed"]["log_alpha"] is None
    assert "always chose low" in rows["always_low"]["flags"]
    assert "above the range" in rows["always_low"]["flags"]
    assert ("no peak" in rows["always_low"]["flags"]) == (method == "ml")
    assert "only 1 answered trial" in rows["one_trial"]["flags"]
    assert "near-random" in rows["random"]["flags"]
    assert "swapped" in rows["reversed"]["flags"]
    assert rows["p3"]["log_alpha"] == pytest.approx(-4, abs=0.3)
    assert result.warnings == []
    assert "NaN" not in result.to_json()


def test_an_estimate_far_outside_a_narrow_prior_is_flagged():
    rows = fit_delay(
        simulate_choice_table([-3], trial_count=200), prior={"log_alpha": (-6, 0.3)}
    ).participants
    assert "log_alpha is far outside the prior" in rows["flags"][0]


def test_reverse_coded_data_produce_a_warning():
    assert "reverse-coded: 4 of 4" in fit_delay(swap_choices(TRIALS)).warnings[0]


def test_duplicated_trials_are_rejected():
    numbered = TRIALS.with_row_index("trial")
    with pytest.raises(InputError, match="the same trials twice"):
        fit_delay(concat_tables(numbered, numbered))


def test_missed_and_catch_trials_are_counted_and_change_no_estimate():
    participant_trials = TRIALS.filter(participant="p1")
    excluded_trials = (
        add_export_columns(participant_trials.head(3).with_columns(choice=None)),
        add_export_columns(swap_choices(participant_trials.head(2)), catch=1),
    )
    expected = fit(
        "choice", add_export_columns(participant_trials), models="exponential"
    ).participants
    result = fit(
        "choice",
        concat_tables(*excluded_trials, add_export_columns(participant_trials)),
        models="exponential",
    )
    assert result.participants["trials", "missed", "catch_trials"].row(0) == (40, 3, 2)
    assert_frame_equal(
        result.participants.drop("missed", "catch_trials"), expected.drop("missed", "catch_trials")
    )
    assert result.trials["choice"].null_count() == 3


def test_an_export_is_fitted_with_no_options_each_block_under_its_declared_model():
    risk_trials = TRIALS.with_columns(pl.col("cost_high") / 400)
    table = concat_tables(
        add_export_columns(TRIALS),
        add_export_columns(swap_choices(TRIALS), phase="prediction1", other_choice="low"),
        add_export_columns(TRIALS, phase="decision2"),
        add_export_columns(
            risk_trials,
            block="gambles",
            cost_type="risk",
            utility="power",
            prior_log_alpha_mean=0.0,
        ),
    )
    result = fit("choice", table)
    gambles, money = result.summary["blocks"]
    assert (next(iter(gambles["models"])), next(iter(money["models"]))) == ("power", "exponential")
    assert set(result.participants["phase"]) == {"decision1", "decision2"}
    prior = {"log_alpha": (-4, 1.25), "log_beta": (-2, 0.75)}
    expected = fit_delay(TRIALS, models="exponential", lapse=0.05, prior=prior).participants
    rows = result.participants.filter(block="money", model="exponential", phase="decision1")
    assert_frame_equal(rows.drop("block"), expected.drop("block"))
    explicit_model_rows = fit("choice", table, models="hyperbolic,cara").participants
    assert set(explicit_model_rows["block", "model"].rows()) == {
        ("money", "hyperbolic"),
        ("gambles", "cara"),
    }


def test_the_declared_prior_is_converted_to_a_rival_utilitys_units():
    one_offer = add_export_columns(
        TRIALS.with_columns(reward_low=50, cost_high=30), utility="hyperbolic"
    )
    prior = fit("choice", one_offer).summary["blocks"][0]["models"]["linear"]["prior"]
    # Indifference is at alpha = 1 / 30 under one, and 50 / 30 under the other.
    assert prior["log_alpha"] == pytest.approx({"mean": -4 + np.log(50), "sd": 1.25})


def test_versions_are_fitted_separately_only_if_their_models_differ():
    second_version = simulate_choice_table([-4], prefix="q")
    same_model = fit(
        "choice",
        concat_tables(add_export_columns(TRIALS), add_export_columns(second_version, version=2)),
    )
    changed_model = fit(
        "choice",
        concat_tables(
            add_export_columns(TRIALS), add_export_columns(second_version, version=2, lapse=0.1)
        ),
    )
    assert set(same_model.participants["block"]) == {"money"}
    assert set(changed_model.participants["block"]) == {"money (version 1)", "money (version 2)"}


def test_numbered_blocks_are_runs_of_one_task_unless_mapped():
    runs = TRIALS.with_columns(block=pl.int_range(pl.len()) % 2 + 1)
    assert set(fit_delay(runs).participants["trials"]) == {40}
    assert set(fit_delay(runs, columns={"block": "block"}).participants["trials"]) == {20}


def test_a_numeric_utility_column_is_ignored():
    with_utility = TRIALS.with_columns(utility=pl.col("reward_low") / 3)
    assert_frame_equal(fit_delay(with_utility).participants, fit_delay(TRIALS).participants)


@pytest.mark.parametrize("prior", [None, -2])
def test_formula_evidence_is_invariant_to_the_reward_unit(prior):
    def compute_log_evidence(unit):
        table = TRIALS.with_columns(pl.col("reward_low", "reward_high") * unit)
        prior_settings = {"log_beta": {"mean": prior - np.log(unit)}} if prior else {}
        models = ["hyperbolic", "log(R) - alpha * C", "sqrt(R) * (alpha * C + 0.01) ^ -1"]
        result = fit_delay(table, models=models, prior=prior_settings, hierarchical=False)
        return result.participants["log_evidence"]

    assert_allclose(compute_log_evidence(1000), compute_log_evidence(1), atol=1e-3)


def test_swapping_the_option_columns_gives_the_same_fit():
    sides = {"reward_low": "reward_high", "cost_low": "cost_high"}
    mirrored = swap_choices(TRIALS[80:]).rename(sides | {high: low for low, high in sides.items()})
    assert_frame_equal(
        fit_delay(concat_tables(TRIALS[:80], mirrored)).participants, fit_delay(TRIALS).participants
    )


def test_trial_values_follow_from_the_estimates():
    result = fit_delay(TRIALS.filter(participant="p2"), method="ml")
    alpha, beta, half_value_cost = result.participants["alpha", "beta", "half_value_cost"].row(0)
    trials = result.trials
    value_high = 100 / (1 + alpha * trials["cost_high"].to_numpy())
    p_low = expit(beta * (trials["reward_low"].to_numpy() - value_high))
    assert_allclose(trials["value_high"], value_high)
    assert_allclose(
        trials["prediction_error"], (trials["choice"] == "low").to_numpy() - p_low, atol=1e-9
    )
    assert half_value_cost == pytest.approx(1 / alpha)


def test_exact_predictions_average_over_the_posterior():
    table = TRIALS.head(10)
    trials = fit_delay(table, lapse=0, prior={"log_alpha": (-4, 1), "log_beta": (-2, 1)}).trials
    log_alpha, log_beta = np.meshgrid(np.linspace(-10, 2, 400), np.linspace(-7, 3, 100))
    value_high = 100 / (1 + np.exp(log_alpha)[..., None] * table["cost_high"].to_numpy())
    p_low = expit(np.exp(log_beta)[..., None] * (table["reward_low"].to_numpy() - value_high))
    mass = np.where(table["choice"] == "low", p_low, 1 - p_low).prod(axis=2)
    mass *= np.exp(-((log_alpha + 4) ** 2 + (log_beta + 2) ** 2) / 2)
    assert_allclose(trials["p_low"], np.tensordot(mass, p_low, 2) / mass.sum(), atol=0.005)


def test_conditions_get_separate_populations_and_a_difference():
    rng = np.random.default_rng(0)
    true_log_alphas = {"control": rng.normal(-4.5, 0.5, 20), "stress": rng.normal(-3.5, 0.5, 12)}
    table = concat_tables(
        *(
            simulate_choice_table(values, prefix=name).with_columns(condition=pl.lit(name))
            for name, values in true_log_alphas.items()
        )
    )
    summary = json.loads(fit_delay(table).to_json())["summary"]
    difference = summary["differences"][0]
    assert (difference["condition"], difference["baseline_condition"], difference["parameter"]) == (
        "stress",
        "control",
        "log_alpha",
    )
    assert difference["difference"] == pytest.approx(
        true_log_alphas["stress"].mean() - true_log_alphas["control"].mean(), abs=0.15
    )
    assert difference["difference_lower"] > 0
    assert difference["sd_ratio_lower"] < 1 < difference["sd_ratio_upper"]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TRIALS, {"cost_type": None}, "give cost_type="),
        (TRIALS, {"cost_type": "risk", "models": ()}, "chance of winning nothing, from 0 to 1"),
        (TRIALS, {"models": "power"}, "not a utility for delay"),
        (TRIALS, {"models": "hyperbola"}, "use one of hyperbolic"),
        (TRIALS, {"prior": {"k": (0, 1)}}, "'k' is not a parameter"),
        (TRIALS.with_columns(cost_low=-1), {}, "cost_low is -1 for participant p1"),
        (TRIALS.with_columns(choice=None), {}, "no answered decisions"),
        (TRIALS.with_columns(cost_high=0), {}, "measure nothing"),
        (add_export_columns(TRIALS), {"cost_type": "effort"}, "the file has delay trials"),
        (add_export_columns(TRIALS, catch="maybe"), {}, "catch is 'maybe'"),
    ],
)
def test_invalid_input_raises_an_error_that_names_the_cause(table, options, message):
    with pytest.raises(InputError, match=message):
        fit_delay(table, **options)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.floats(-8, 3), st.floats(1, 1e4))
def test_half_value_cost_matches_the_closed_form(log_alpha, reward):
    alpha, shape = np.exp(log_alpha), [np.array([log_alpha])]
    expected = {
        ("exponential", "delay"): np.log(2) / alpha,
        ("parabolic", "effort"): np.sqrt(reward / 2 / alpha),
        ("odds_hyperbolic", "risk"): 1 / (1 + alpha),
    }
    for (name, cost_type), cost in expected.items():
        assert_allclose(
            compute_half_value_cost(UTILITIES[name], cost_type, reward, shape), cost, rtol=1e-8
        )
        assert_allclose(
            compute_equivalent_reward(UTILITIES[name], reward, np.array([cost]), shape), reward / 2
        )


@pytest.mark.parametrize("method", ["exact", "laplace", "ml"])
def test_a_three_parameter_model_is_fitted_pooled_and_compared(method):
    table = simulate_choice_table([-5, -4.5, -4, -3.5], trial_count=150)
    result = fit_delay(table, models="hyperboloid,hyperbolic", method=method)
    rows = result.participants.filter(model="hyperboloid")
    assert (rows["log_s"].abs() < 3 * rows["log_s_sd"]).all()  # hyperbolic is s = 1
    assert rows["log_s_pooled"].abs().max() < 0.5
    assert result.summary["blocks"][0]["comparison"]["decision1"]["best"] == "hyperbolic"
    assert "Mean log s" in result.to_html()


def test_a_declared_formula_matches_the_equivalent_named_utility():
    formula = "R / (1 + alpha * C) ^ curve"
    formula_table = add_export_columns(
        TRIALS, utility=formula, prior_log_curve_mean=0.1, prior_log_curve_sd=0.3
    )
    named_table = add_export_columns(
        TRIALS, utility="hyperboloid", prior_log_s_mean=0.1, prior_log_s_sd=0.3
    )
    result = fit("choice", formula_table)
    assert result.summary["blocks"][0]["models"][formula]["prior"]["log_curve"] == {
        "mean": 0.1,
        "sd": 0.3,
    }
    expected = fit("choice", named_table, models="hyperboloid").participants[
        "log_s", "log_evidence"
    ]
    assert_allclose(
        result.participants.filter(model=formula)["log_curve", "log_evidence"], expected, atol=1e-3
    )
