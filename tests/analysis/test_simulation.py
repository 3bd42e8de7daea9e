"""The planner compared with the session code, the fits and textbook power values."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scipy import stats
from typer.testing import CliRunner

from tests.support import oracle, simulated_sessions
from tradeoff.analysis.execution.batch import Batch
from tradeoff.analysis.fitting import fit
from tradeoff.analysis.settings import parse_assignments
from tradeoff.analysis.simulation.cohort import run_cohort
from tradeoff.analysis.simulation.participants import sample_participants
from tradeoff.analysis.simulation.power import (
    InfluenceData,
    SamplingDistribution,
    compute_difference_power,
    compute_influence_power,
)
from tradeoff.analysis.simulation.run import simulate
from tradeoff.analysis.simulation.settings import SimulationSettings, parse_simulation_settings
from tradeoff.analysis.simulation.tables import build_trial_table
from tradeoff.cli.main import app
from tradeoff.design.session.export_rows import CHOICE_COLUMNS
from tradeoff.design.session.plan import CompiledStudy
from tradeoff.models.choice.offers import OFFER_FIELDS
from tradeoff.models.errors import InputError
from tradeoff.models.influence import influence

DELAY = {"cost_type": "delay", "trials": 12}
POPULATION = {"log_alpha": "-3.6,1.2", "log_beta": "-1.5,0.5"}


def build_study(*blocks, **fields):
    return simulated_sessions.compile_study(*blocks, **fields).study


@pytest.fixture(scope="module")
def two_group_result():
    study = build_study(
        DELAY | {"learn_prior": True}, bonus={"rate": 0.1, "cap": 10}, title="<i>x</i>"
    )
    options = {"difference": 1, "hourly_pay": 12, "compared": 25, "rules": "random"}
    return simulate(study, participants=120, population=POPULATION, **options)


@pytest.fixture(scope="module")
def all_blocks_result():
    alignment_block = {"kind": "alignment", "cost_type": "delay", "trials": 6, "catch_trials": 2}
    alignment_block |= {"rivals": ["exponential", "hyperboloid"], "other": ["different", "noisy"]}
    formula_block = {"cost_type": "effort", "trials": 6, "utility": "R - alpha * C ^ s"}
    formula_block |= {"prior": {"log_s": {"mean": 0.5, "sd": 0.3}}, "time_limit_ms": 4000}
    overrides = {"delay": {"selection": "discriminate", "other": "same"}}
    study = build_study(
        alignment_block,
        formula_block,
        {"kind": "items", "items": list("abcd")},
        order="counterbalanced",
        conditions=[{"name": "x"}, {"name": "y", "blocks": overrides}],
    )
    return simulate(study, participants=10, compared=1, rules="random", sample_sizes=20)


def test_participants_are_sampled_from_the_configured_population():
    settings = SimulationSettings(
        participants=4000,
        population={"log_alpha": "-3,1", "b": {"log_alpha": "1,2"}},
        difference={"a": {"log_beta": 0.7}},
        correlation=-0.5,
    )
    participants = sample_participants(
        build_study(DELAY | {"name": "a"}, DELAY | {"name": "b"}), settings
    )
    theta_a, theta_b = (
        np.array([participant.parameters_by_block[name].theta for participant in participants])
        for name in "ab"
    )
    assert [theta_a[:, 0].mean(), theta_a[:, 0].std()] == pytest.approx([-3, 1], abs=0.06)
    assert [theta_b[:, 0].mean(), theta_b[:, 0].std()] == pytest.approx([1, 2], abs=0.1)
    assert np.corrcoef(theta_b.T)[0, 1] == pytest.approx(-0.5, abs=0.05)
    is_second_group = np.array([participant.group == "b" for participant in participants])
    assert theta_a[is_second_group].mean(axis=0) - theta_a[~is_second_group].mean(
        axis=0
    ) == pytest.approx([0, 0.7], abs=0.1)


def test_choices_follow_the_true_parameters_and_lapse_rate():
    study = build_study(DELAY | {"selection": "random", "trials": 40, "utility": "exponential"})
    result = simulate(study, participants=40, lapse=0.3, compared=0)
    rows = result.trials.join(result.participants, on="participant")
    true_theta = rows["true_log_alpha", "true_log_beta"].to_numpy().T
    p_low = oracle.compute_p_low(
        "exponential", rows[list(OFFER_FIELDS)].to_numpy().T, *true_theta, 0.3
    )
    for mask in (p_low < 0.2, p_low > 0.8):
        assert (rows["choice"] == "low").to_numpy()[mask].mean() == pytest.approx(
            p_low[mask].mean(), abs=0.04
        )


def test_fit_reads_the_simulated_trials_and_gives_the_same_estimates(two_group_result, tmp_path):
    two_group_result.write(tmp_path)
    assert tuple(two_group_result.trials.columns) == (*CHOICE_COLUMNS, "paid")
    fitted = fit("choice", tmp_path / "trials.csv", models="hyperbolic")
    for name in ("log_alpha", "log_beta"):
        simulated_values, fitted_values = (
            two_group_result.participants[name],
            fitted.participants[name],
        )
        assert simulated_values.to_numpy() == pytest.approx(fitted_values.to_numpy(), abs=0.03)
    # The minimum detectable difference is 2.83 times the fit's standard error.
    difference = fitted.tables["differences"].filter(parameter="log_alpha")
    min_difference = (
        two_group_result.tables["power"].filter(participants=100)["least_detectable"].item()
    )
    assert min_difference == pytest.approx(2.83 * difference["se"].item() * 1.2**0.5, rel=0.15)


def test_recovery_is_the_error_of_the_written_estimates(two_group_result):
    participants, rows = two_group_result.participants, two_group_result.tables["recovery"]
    error = (participants["log_beta"] - participants["true_log_beta"]).to_numpy()
    individual_rmse, pooled_rmse = rows.filter(parameter="log_beta")["rmse"]
    assert individual_rmse == pytest.approx(np.sqrt(np.mean(error**2)))
    assert pooled_rmse < 0.8 * individual_rmse


def test_the_prior_is_learned_from_earlier_participants(two_group_result):
    learned_prior = two_group_result.summary["blocks"][0]["learned_population"]
    assert learned_prior["log_alpha"] == pytest.approx({"mean": -3.1, "sd": 1.35}, abs=0.35)
    fixed_prior_study = build_study(DELAY | {"learn_prior": False}, bonus={"rate": 0.1, "cap": 10})
    fixed_prior_result = simulate(
        fixed_prior_study, participants=12, population=POPULATION, difference=1, compared=0
    )
    is_same_offer = (
        two_group_result.trials[:144, OFFER_FIELDS] == fixed_prior_result.trials[:, OFFER_FIELDS]
    ).to_numpy()
    assert is_same_offer[: 8 * 12].all()
    assert not is_same_offer[8 * 12 :].all()


def test_adaptive_selection_has_lower_error_than_random_selection(two_group_result):
    final_rows = two_group_result.tables["rules"].filter(trials=12)
    arms = [("a_optimal", True), ("a_optimal", False), ("random", False)]
    assert final_rows["rule", "population_prior"].rows() == arms
    assert final_rows["error_log_alpha"][:2].max() < 0.6 * final_rows["error_log_alpha"][2]


def test_the_weighted_error_matches_the_empirical_error():
    study = build_study(DELAY | {"selection": "random", "time_limit_ms": 4000})
    options = {"population": POPULATION, "difference": {"log_beta": -1}, "rules": "random"}
    result = simulate(study, participants=300, compared=300, **options)
    final_rows = result.tables["rules"].filter(trials=12)
    for name, rmse in (
        result.tables["recovery"].filter(estimates="individual")["parameter", "rmse"].rows()
    ):
        assert final_rows[f"error_{name}"].item() == pytest.approx(rmse**2, rel=0.25)


def test_duration_and_cost_match_the_sessions(two_group_result):
    cost, sessions = two_group_result.summary["cost"], two_group_result.tables["sessions"]
    assert cost["minutes"]["mean"] == pytest.approx((45 + 12 * 3.5) / 60, rel=0.03)
    possible_bonuses = two_group_result.trials.select(
        "participant", bonus=pl.when(choice="low").then("reward_low").otherwise("reward_high") / 10
    ).with_columns(pl.col("bonus").round(2))
    assert len(sessions.join(possible_bonuses, on=["participant", "bonus"], how="semi")) == 120
    totals = next(row for row in cost["totals"] if row["participants"] == 120)
    assert totals["total"] == pytest.approx(sessions["minutes"].sum() / 5 + sessions["bonus"].sum())


def test_stopping_shortens_sessions_within_its_bounds():
    block = DELAY | {"trials": 20, "stop": {"sd": 0.2, "min_trials": 8}}
    result = simulate(build_study(block), participants=20, compared=0)
    participants = result.participants
    assert 8 <= participants["trials"].min() < participants["trials"].max() <= 20
    assert participants.filter(pl.col("trials") < 20)["log_alpha_sd"].max() <= 0.2
    assert result.summary["blocks"][0]["trials"]["mean"] == participants["trials"].mean()


def test_every_kind_of_block_runs_and_is_read_back(all_blocks_result, tmp_path):
    all_blocks_result.write(tmp_path)
    trials, participants = all_blocks_result.trials, all_blocks_result.participants
    assert set(trials.filter(condition="x", block="delay")["other"]) == {"different", "noisy"}
    assert set(trials.filter(condition="y", block="delay")["other"]) == {"same"}
    assert trials.filter(phase="decision1")["catch"].sum() == 20
    assert 0 < trials.filter(block="effort")["choice"].null_count() < 30
    assert len(set(participants.filter(block="delay")["true_model"])) > 1
    assert len(all_blocks_result.tables["items"]) == 10 * 3 * 4
    fitted = fit("choice", tmp_path / "trials.csv", keep={"block": "effort"}, hierarchical=False)
    fitted_log_s = fitted.participants.filter(model="R - alpha * C ^ s")["log_s"].to_numpy()
    assert fitted_log_s == pytest.approx(
        participants.filter(block="effort")["log_s"].to_numpy(), abs=0.03
    )


def test_an_items_only_study_writes_items_as_its_trials():
    result = simulate(build_study({"kind": "items", "items": list("abcdefgh")}), participants=30)
    rows = result.trials.filter(condition="self")
    rating_sum = rows["taste"] + rows["health"]
    assert (rows.filter(rating_sum > 6)["choice"] == "yes").mean() > 0.8
    assert (rows.filter(rating_sum < 4)["choice"] == "yes").mean() < 0.2
    assert "Time and money" in result.to_html()


def test_log_alpha_shifts_towards_the_other_by_the_influence_weight():
    study = build_study(DELAY | {"kind": "alignment", "trials": 4})
    result = simulate(study, participants=4, influence=0.25, drift=0, compared=0)
    before, after = result.participants["true_log_alpha"].to_numpy().reshape(-1, 2).T
    other = result.trials.filter(phase="prediction1", trial=1)["other_log_alpha"].to_numpy()
    assert after == pytest.approx(0.75 * before + 0.25 * other)


def test_a_study_with_a_third_parameter_is_fitted_on_the_scale_of_its_others():
    other = {"kind": "different", "direction": "either"}
    block = {"kind": "alignment", "utility": "hyperboloid", "other": other, "trials": 16}
    study = build_study(DELAY | block | {"prediction_trials": 4, "later_offers": "adaptive"})
    options = {"population": {"log_s": "0,0.6", "log_beta": "0,0.1"}, "lapse": 0, "drift": 0}
    # Only the trials are needed, and `simulate` would spend most of its time on power.
    settings = SimulationSettings(participants=12, influence=0.5, **options)
    cohort = run_cohort(study, sample_participants(study, settings), settings, Batch())
    trials = build_trial_table(CompiledStudy(study), cohort.records)
    (block_summary,) = fit("alignment", trials, models="m3", method="laplace").summary["blocks"]
    assert block_summary["others"] == "stated"
    assert block_summary["phases"]["prediction1"]["influence"]["weight"] == pytest.approx(
        0.5, abs=0.15
    )
    shifted_prior_result = fit("prediction", trials, models="random", prior={"log_s": "1,0.5"})
    assert shifted_prior_result.summary["blocks"][0]["others"] == "estimated"


def test_power_without_measurement_error_matches_cohen():
    exact = SamplingDistribution(np.eye(2), np.ones(2))
    # Cohen (1988): 64 a group for d = 0.5 and 26 for d = 0.8.
    power, min_difference = compute_difference_power(exact, exact, np.array([0.5, 0]), 64)
    assert power == pytest.approx([0.801, 0.05], abs=0.001)
    assert min_difference == pytest.approx(0.5, abs=0.005)
    assert compute_difference_power(exact, exact, np.array([-0.8, 9]), 26)[0] == pytest.approx(
        [0.807, 1], abs=0.001
    )


def test_small_group_power_for_a_noisy_parameter_matches_repeated_studies():
    options = {"difference": {"log_beta": -0.9}, "sample_sizes": [12], "compared": 0}
    (row,) = simulate(build_study(DELAY | {"trials": 10}), participants=120, **options).summary[
        "power"
    ]
    # benchmarks.planner repeats such a study and finds 0.095. The noncentral t gives about 0.2.
    assert row["power"] == pytest.approx(0.095, abs=0.04)
    assert 2 < row["least_detectable"] < 5


def test_influence_power_matches_repeated_studies():
    rng = np.random.default_rng(0)

    def simulate_influence_data(participant_count):
        true_before = rng.normal(0, 1, participant_count)
        before = true_before + rng.normal(0, 0.2, participant_count)
        other = before + rng.choice([-2, 2], participant_count)
        true_after = (
            true_before + 0.1 * (other - true_before) + rng.normal(0, 0.4, participant_count)
        )
        after = 0.7 * true_after + 0.3 * before + rng.normal(0, 0.15, participant_count)
        return InfluenceData(
            before[None], np.full(participant_count, 0.2), after, other, true_after
        )

    studies = (simulate_influence_data(30) for _ in range(800))
    empirical_power = np.mean(
        [
            influence(data.before, data.before_sd, data.after, data.other).positive
            for data in studies
        ]
    )
    estimated_power, untestable_fraction = compute_influence_power(
        simulate_influence_data(1500), 0.1, 30, rng
    )
    assert 0.3 < empirical_power < 0.8
    assert estimated_power == pytest.approx(
        empirical_power, abs=3 * stats.bernoulli(empirical_power).std() / 400**0.5
    )
    assert untestable_fraction == 0


def test_influence_is_untestable_when_the_other_matches_the_participant():
    study = build_study(DELAY | {"kind": "alignment", "trials": 4, "other": "same"})
    result = simulate(study, participants=12, compared=0, sample_sizes=100)
    assert result.tables["power"].filter(test="influence")["power"].item() == 0
    assert any("cannot be tested" in warning for warning in result.warnings)


def test_sessions_do_not_depend_on_the_process_count():
    study, settings = build_study(DELAY | {"trials": 4}), SimulationSettings(participants=6)
    participants = sample_participants(study, settings)
    runs = [
        run_cohort(study, participants, settings, Batch(0, n, spawn_threshold_seconds=0))
        for n in (1, 2)
    ]
    serial, parallel = ([record.phases[0].estimate for record in run.records] for run in runs)
    assert serial == parallel


def test_raising_in_the_progress_callback_cancels():
    updates = []

    def record_progress(stage, completed_count, total_count):
        updates.append((completed_count, total_count))
        if completed_count == 9:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        simulate(build_study(DELAY | {"trials": 3, "learn_prior": True}), progress=record_progress)
    assert updates == sorted(updates)
    assert updates[-1] == (9, 200)


def test_the_report_escapes_user_text(two_group_result):
    page = two_group_result.to_html()
    assert "&lt;i&gt;x&lt;/i&gt;" in page
    assert "<i>x</i>" not in page


def test_settings_round_trip_through_json_and_load_no_heavy_library():
    lines = ["population.delay.log_alpha=-3,1", "population.log_beta.sd=0.4", "sample_sizes=10,30"]
    settings = parse_simulation_settings(parse_assignments([*lines, "difference=0.5"]))
    assert set(settings.population) == {"delay.log_alpha", "log_beta"}
    assert parse_simulation_settings(json.loads(settings.model_dump_json())) == settings
    code = "import sys, tradeoff.analysis.simulation.checks; print(*sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"scipy", "polars", "numba"} & set(process.stdout.split())


@pytest.mark.parametrize(
    ("options", "field", "message"),
    [
        ({"lapses": 0.1}, "lapses", "did you mean 'lapse'"),
        ({"participants": 0}, "participants", "participants is 0: must be at least 1"),
        ({"participants": 10_000}, "participants", "may have 2,000,000"),
        ({"population": {"log_k": "-3,1"}}, "population.log_k", "use log_alpha, log_beta"),
        ({"difference": {"risk.log_alpha": 1}}, "difference.risk.log_alpha", "delay.log_alpha"),
        ({"population": {"log_alpha": "-3"}}, "population.log_alpha", "a mean and an SD"),
        ({"rules": "best"}, "rules.0", "a_optimal"),
        ({"drift": "nan"}, "drift", "finite"),
    ],
)
def test_invalid_settings_raise_an_error_with_the_field(options, field, message):
    with pytest.raises(InputError, match=message) as error:
        simulate(build_study(DELAY | {"trials": 300}), **options)
    assert error.value.field == field


def test_the_command_writes_the_same_files_from_the_same_seed(tmp_path):
    path = tmp_path / "study.json"
    path.write_text(
        json.dumps({"slug": "s", "blocks": [DELAY | {"kind": "decision", "trials": 3}]})
    )

    def run_command(seed, name, *options):
        command = ["simulate", str(path), "--participants", "1", "--seed", seed, *options]
        return CliRunner().invoke(app, [*command, "--out", str(tmp_path / name)])

    assert [run_command(*arguments).exit_code for arguments in ("1a", "1b", "2c")] == [0, 0, 0]
    first_csv, same_seed_csv, other_seed_csv = (
        (tmp_path / name / "participants.csv").read_text() for name in "abc"
    )
    assert first_csv == same_seed_csv != other_seed_csv
    assert json.loads((tmp_path / "a" / "result.json").read_text())["seed"] == 1
    invalid_run = run_command("1", "d", "--set", "lapse=2")
    assert invalid_run.exit_code != 0
    assert "Error: lapse is '2'" in invalid_run.output
    assert not (tmp_path / "d").exists()
