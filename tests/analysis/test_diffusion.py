import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tests.support.diffusion_cases import (
    NO_CONTAMINANT,
    SELF_PROCESS,
    SELF_WEIGHTS,
    TABLE_S1,
    simulate_rating_study,
)
from tests.support.paths import DATA_DIRECTORY, REFERENCE_DIRECTORY, requires_data
from tradeoff.analysis.diffusion.settings import DiffusionSettings
from tradeoff.analysis.fitting import fit
from tradeoff.analysis.preview import build_preview
from tradeoff.analysis.tables.files import Upload
from tradeoff.models.diffusion.parameters import Assumptions, Process
from tradeoff.models.diffusion.simulation import sample_trials
from tradeoff.models.errors import InputError

STEP_PARAMETERS = (np.array([0.013, 0.0987]), Process(0.11, 0.39, 0.35))
FOOD_DIRECTORY = DATA_DIRECTORY / "food-hajihosseini"


@pytest.fixture(scope="module")
def export():
    conditions = {"similar": TABLE_S1["similar"][0], "dissimilar": STEP_PARAMETERS}
    rows = simulate_rating_study(
        3, conditions, np.random.default_rng(0), 160, Assumptions(0, deadline=5)
    )
    return rows.with_columns(block=pl.lit("foods"), version=1, study_condition=pl.lit("a"))


@pytest.fixture(scope="module")
def result(export):
    return fit("diffusion", Upload("export.csv", export.write_csv().encode()))


@pytest.fixture(scope="module")
def anchor_trials(export):
    return export.filter(condition="self").drop("block", "version", "study_condition")


def get_estimates(result, *names):
    return result.participants.select(names or ("w_taste", "w_health")).to_numpy()


def test_an_export_is_fitted_with_no_options(result):
    rows = result.participants
    assert rows.filter(participant="p1").select("condition", "model").rows() == [
        ("self", "0"),
        *((condition, model) for condition in ("similar", "dissimilar") for model in "0123"),
    ]
    assert result.summary["centres"] == {"taste": 2.5, "health": 2.5}
    assert not result.summary["intercept"]
    assert set(rows["study_condition"]) == {"a"}
    anchor_rows = rows.filter(condition="self")
    assert anchor_rows.select("w_taste", "w_health").mean().row(0) == pytest.approx(
        SELF_WEIGHTS, abs=0.015
    )
    step_rows = rows.filter(condition="dissimilar", model="1")
    assert step_rows["anchor_w_taste"].to_list() == anchor_rows["w_taste"].to_list()
    assert step_rows["switch_time"].mean() == pytest.approx(0.35, abs=0.08)


def test_the_comparison_sums_and_counts_as_table_s1_does(result):
    rows = result.participants.filter(condition="dissimilar")
    parameter_count = rows["model"].replace_strict({"0": 4, "1": 5, "2": 5, "3": 6})
    bic = parameter_count * rows["trials"].log() - 2 * rows["log_likelihood"]
    assert rows["bic"].to_numpy() == pytest.approx(bic.to_numpy())
    table = result.summary["conditions"]["dissimilar"]
    assert table["models"][1]["aic"] == pytest.approx(rows.filter(model="1")["aic"].sum())
    assert table["models"][0]["best_by_bic"] == 0
    assert sum(model["best_by_bic"] for model in table["models"]) == 3
    assert table["random_effects_bic"]["best"] in "12"
    assert result.summary["conditions"]["similar"]["random_effects_bic"]["best"] == "0"


def test_deviations_from_the_anchor_choice_are_matched_by_item(result, export):
    answered_trials = export.drop_nulls("choice")
    pairs = answered_trials.filter(condition="dissimilar").join(
        answered_trials.filter(condition="self"), on=["participant", "item"]
    )
    is_different, rt = pl.col("choice") != pl.col("choice_right"), pl.col("rt_ms")
    by_participant = pairs.group_by("participant").agg(
        share=is_different.mean(),
        gap=rt.filter(is_different).mean() - rt.filter(~is_different).mean(),
    )
    summary = result.summary["same_and_different"]["conditions"]["dissimilar"]
    share, gap = by_participant["share"].mean(), by_participant["gap"].mean()
    assert summary["observed"] == pytest.approx({"share_different": share, "rt_gap_ms": gap})
    assert summary["1"]["share_different"] == pytest.approx(share, abs=0.05)
    assert summary["1"]["rt_gap_ms"] == pytest.approx(gap, abs=120)
    assert summary["1"]["rt_gap_ms"] > summary["0"]["rt_gap_ms"] + 50


def test_each_trial_gets_its_drift_and_expected_rt(result, export):
    trials = result.trials
    assert len(trials) == export["choice"].count()
    assert trials["expected_rt_ms"].mean() == pytest.approx(trials["rt_ms"].mean(), rel=0.05)
    row = trials.filter(participant="p2", condition="dissimilar").row(5, named=True)
    estimates = result.participants.filter(
        participant="p2", condition="dissimilar", model=row["model"]
    )
    drift = estimates["w_taste"] * (row["taste"] - 2.5) + estimates["w_health"] * (
        row["health"] - 2.5
    )
    assert row["drift"] == pytest.approx(drift.item())


def test_the_files_state_conventions_and_contain_every_section(result):
    files = result.render_files()
    conventions = json.loads(files["result.json"])["summary"]["conventions"]
    assert conventions["drift"] == "w_taste x (taste - 2.5) + w_health x (health - 2.5)"
    html = files["report.html"].decode()
    for text in ("1-dissimilar", "Response times (similar)", "RT gap", "to -0.08: 70% differ"):
        assert text in html


def test_fixed_anchor_weights_reproduce_the_reference_fits():
    path = REFERENCE_DIRECTORY / "diffusion_trials.csv"
    result = fit("diffusion", path, anchor="0.0924,0.022", contaminant=0, models="0,1")
    reference_fits = pl.read_csv(REFERENCE_DIRECTORY / "diffusion_best_fits.csv").filter(
        pl.col("model") < 2
    )
    names = ["log_likelihood", "w_taste", "w_health", "bound", "non_decision_time"]
    assert get_estimates(result, *names) == pytest.approx(
        reference_fits[names].to_numpy(), abs=2e-3
    )


def test_custom_attributes_are_detected_and_reported(export, anchor_trials):
    renamed = export.filter(condition="self").rename({"taste": "Side", "health": "Eco score"})
    result = fit(
        "diffusion",
        renamed.with_columns(age=30, lost_focus=pl.col("trial") % 2, note=pl.col("item")),
    )
    assert get_estimates(result, "w_side", "w_eco_score") == pytest.approx(
        get_estimates(fit("diffusion", anchor_trials))
    )
    assert "taken to be side, eco_score" in result.warnings[0]


def test_a_third_attribute_besides_taste_and_health_gets_a_weight(anchor_trials):
    rows = anchor_trials.with_columns(price=pl.col("trial") % 3 + 1)
    previewed = build_preview(DiffusionSettings(), rows).columns
    for columns in ({}, previewed):
        result = fit("diffusion", rows, columns=columns)
        assert result.summary["attributes"] == ["taste", "health", "price"]


def test_blocks_with_different_attributes_are_fitted_separately(export):
    first = export.filter(participant="p1")
    second = first.rename({"taste": "price", "health": "size"}).with_columns(block=pl.lit("cars"))
    result = fit("diffusion", pl.concat([first, second], how="diagonal"), models="0")
    foods, cars = result.participants.partition_by("block")
    assert cars["w_price"].to_list() == pytest.approx(foods["w_taste"].to_list())
    assert result.summary["blocks"]["cars"]["attributes"] == ["price", "size"]


@pytest.mark.parametrize(
    ("participant_column", "no_code"), [("subj_idx", 0), ("participant_id", -1)]
)
def test_hddm_and_hssm_files_are_read_without_settings(participant_column, no_code):
    drift, process = np.array([0.08]), Process(0.09, 0.3)
    simulated = sample_trials(
        np.ones((3000, 1)), drift, drift, process, NO_CONTAMINANT, np.random.default_rng(0)
    )
    rows = {
        participant_column: 1,
        "rt": [*simulated.rt, -999],
        "response": [*np.where(simulated.choice > 0, 1, no_code), no_code],
    }
    row = fit("diffusion", pl.DataFrame(rows), contaminant=0).participants.row(0, named=True)
    scaled = [row[f"hddm_{name}"] for name in ("a", "v_intercept", "t", "z")]
    assert scaled == pytest.approx([1.8, 0.8, 0.3, 0.5], abs=0.06)
    assert (row["trials"], row["missed"]) == (3000, 1)


def test_an_intercept_is_fitted_when_the_data_need_one(anchor_trials):
    result = fit("diffusion", anchor_trials, centre="3.5")
    assert result.summary["intercept"]
    assert result.participants["intercept"].mean() == pytest.approx(SELF_WEIGHTS.sum(), abs=0.02)
    assert (
        "intercept"
        not in fit("diffusion", anchor_trials, centre="3.5", intercept=False).participants
    )


def test_the_values_family_has_no_recipient_weight_in_its_anchor():
    rng = np.random.default_rng(1)
    anchor, parts = np.array([0.1, 0]), []
    for condition, (weights, process) in {
        "self": (anchor, SELF_PROCESS),
        "other": STEP_PARAMETERS,
    }.items():
        values = rng.choice([-1.5, -0.5, 0.5, 1.5], (400, 2))
        simulated = sample_trials(values, anchor, weights, process, NO_CONTAMINANT, rng)
        columns = {
            "participant": "p",
            "condition": condition,
            "own_value": values[:, 0] + 2.5,
            "recipient_value": values[:, 1] + 2.5 if condition == "other" else None,
            "choice": np.where(simulated.choice > 0, "yes", "no"),
            "rt_ms": 1000 * simulated.rt,
        }
        parts.append(pl.DataFrame(columns))
    result = fit("diffusion", pl.concat(parts, how="vertical_relaxed"), models="1")
    anchor_row, other_row = result.participants.to_dicts()
    assert result.summary["family"] == "values"
    assert (anchor_row["w_recipient_value"], other_row["anchor_w_recipient_value"]) == (None, 0)
    assert other_row["w_recipient_value"] == pytest.approx(0.0987, abs=0.02)
    assert other_row["switch_time"] == pytest.approx(0.35, abs=0.08)


def test_the_recovery_check_detects_a_late_switch_but_not_an_early_one(export):
    rows = export.filter(pl.col("condition") != "similar")

    def get_recovery_counts(switch_time):
        result = fit("diffusion", rows, models="0,1", recovery=10, recovery_switch_time=switch_time)
        return result.summary["recovery"]["dissimilar"]

    late, early = get_recovery_counts(0.4), get_recovery_counts(0.01)
    assert late["0"]["bic"]["0"] >= 8
    assert late["1"]["bic"]["1"] >= 8
    assert early["1"]["bic"]["1"] <= 2


def test_a_participant_with_constant_responses_is_flagged_and_the_others_are_fitted(export):
    choice = pl.when(participant="p1").then(pl.lit("yes")).otherwise("choice")
    rows = export.drop_nulls("choice").filter(pl.col("condition") != "similar")
    fits = fit("diffusion", rows.with_columns(choice=choice), models="0,1").participants
    assert fits.filter(participant="p1")["flags"].str.contains("every answer is the same").all()
    assert fits["log_likelihood"].is_finite().all()
    assert set(fits.filter(participant="p2", model="0")["status"]) == {"ok"}


def test_a_participant_with_no_anchor_trials_gets_model_0_only(export):
    rows = export.filter((pl.col("participant") != "p1") | (pl.col("condition") == "similar"))
    fits = fit("diffusion", rows, models="0,1").participants.filter(participant="p1")
    assert fits["status"].to_list() == ["ok", "failed"]


@pytest.mark.parametrize(("factor", "message"), [(0.001, 'rt_unit="s"'), (1000, 'rt_unit="ms"')])
def test_times_in_the_wrong_unit_are_rejected_with_the_remedy(anchor_trials, factor, message):
    with pytest.raises(InputError, match=message):
        fit("diffusion", anchor_trials.with_columns(pl.col("rt_ms") * factor))
    scaled_rt = pl.col("rt_ms") * pl.when(participant="p1").then(factor).otherwise(1)
    fits = fit("diffusion", anchor_trials.with_columns(scaled_rt)).participants
    assert fits["status"].to_list() == ["failed", "ok", "ok"]
    assert f"too {'fast' if factor < 1 else 'slow'} to fit" in fits["flags"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "4"}, "are 0, 1, 2 and 3"),
        ({"anchor": "0.1"}, "one for each attribute"),
        ({"anchor_condition": "me"}, "the conditions are 'self', 'similar'"),
        ({"drop": {"condition": "self"}, "models": "1"}, "no condition is named self"),
        ({"deadline": 0.8}, "came after the deadline"),
        ({"attributes": "taste,price"}, "no column for price"),
        ({"attributes": "choice"}, "has another role"),
        ({"centre": "middle"}, "use midpoint"),
    ],
)
def test_settings_incompatible_with_the_data_are_rejected(export, options, message):
    with pytest.raises(InputError, match=message):
        fit("diffusion", export, **options)


def test_reward_cost_trials_give_the_discount_rate_and_the_diffusion():
    rng = np.random.default_rng(0)
    reward_low, delay = rng.uniform(20, 90, 600), rng.choice([7, 30, 90, 365], 600)
    utility_difference = 100 / (1 + 0.01 * delay) - reward_low
    weight, process = np.array([0.004]), replace(SELF_PROCESS, bound=0.12)
    simulated = sample_trials(
        utility_difference[:, None], weight, weight, process, NO_CONTAMINANT, rng
    )
    rows = {
        "participant": "p",
        "phase": ["decision1"] * 560 + ["prediction1"] * 40,
        **{"reward_low": reward_low, "cost_low": 0, "reward_high": 100, "cost_high": delay},
        "choice": np.where(simulated.choice > 0, "high", "low"),
        "rt_ms": 1000 * simulated.rt,
    }
    (row,) = fit("diffusion", pl.DataFrame(rows), cost_type="delay").participants.to_dicts()
    assert row["log_alpha_low"] < np.log(0.01) < row["log_alpha_high"] < row["log_alpha_low"] + 0.4
    assert (row["w_utility"], row["bound"]) == pytest.approx((0.004, 0.12), rel=0.1)
    assert (row["status"], row["trials"], row["parameters"]) == ("ok", 560, 4)


@requires_data
def test_food_weights_agree_with_the_published_fits():
    result = fit(
        "diffusion", FOOD_DIRECTORY / "AllSubjData.csv", keep={"Instruction": "Respond Naturally"}
    )
    reference_fits = pl.read_csv(FOOD_DIRECTORY / "authors_fits.csv").sort("participant")
    for name in ("taste", "health"):
        drifts = result.participants[f"hddm_v_{name}"]
        assert np.corrcoef(drifts, reference_fits[f"v_{name.title()}_centered"])[0, 1] > 0.95


@requires_data
def test_all_four_models_fit_the_food_data_with_respond_naturally_as_anchor():
    result = fit("diffusion", FOOD_DIRECTORY / "AllSubjData.csv", keep={"subjIdx": "104,105"})
    assert result.summary["anchor_condition"] == "Respond Naturally"
    assert result.participants["log_likelihood"].is_finite().to_list() == [True] * 18
