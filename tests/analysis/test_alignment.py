import numpy as np
import polars as pl
import pytest

from tests.support.paths import DATA_DIRECTORY, requires_data
from tests.support.social_data import build_export_rows, simulate_participant
from tradeoff.analysis.fitting import fit
from tradeoff.models.errors import InputError


def simulate_table(participant_count, rate, consensus=0.0, other_count=1, seed=0, **constants):
    rng = np.random.default_rng(seed)
    rows = []
    for index in range(participant_count):
        log_alpha = rng.normal(-4, 1)
        other_log_alphas = log_alpha + rng.choice([-1, 1], other_count) * rng.uniform(
            1, 2, other_count
        )
        phases = simulate_participant(
            rng,
            log_alpha,
            rng.normal(-4 + consensus * (log_alpha + 4), 0.3),
            other_log_alphas,
            rate,
        )
        rows += build_export_rows(f"p{index}", phases, cost_type="delay", **constants)
    return pl.DataFrame(rows, infer_schema_length=None)


@pytest.fixture(scope="module")
def result():
    """The fit of three blocks: with both biases, with neither, and with decisions only."""
    blocks = [
        simulate_table(16, rate=0.4, consensus=0.8, block="both"),
        simulate_table(16, rate=0, seed=1, block="neither"),
        simulate_table(2, rate=0, block="plain").filter(phase="decision1"),
    ]
    return fit("alignment", pl.concat(blocks))


def test_blocks_are_fitted_separately_and_recover_their_biases(result):
    biased, unbiased = result.summary["blocks"]
    assert result.warnings == ["The block plain has no prediction trials and is left out."]
    assert result.participants["model"].to_list() == ["m1", "m2", "m3", "m4"] * 32
    assert biased["comparison"]["best"] == "m4"
    assert biased["families"]["influence"]["protected_exceedance"] > 0.95
    assert unbiased["families"]["influence"]["frequency"] < 0.2
    for bias in ("influence", "false_consensus"):
        assert biased["phases"]["prediction1"][bias]["positive"]
        assert not unbiased["phases"]["prediction1"][bias]["positive"]
    effect = biased["phases"]["prediction1"]["influence"]
    assert effect["weight"] == pytest.approx(0.4, abs=0.12)


def test_the_pooled_comparison_sums_each_participants_blocks(result):
    pooled = result.summary["comparison"]
    assert pooled["participants"] == 16
    summed = result.participants.filter(model="m3")["log_evidence"].sum()
    assert pooled["models"]["m3"]["summed_log_evidence"] == pytest.approx(summed)


def test_each_participant_has_measures_of_both_biases(result):
    measures = result.tables["measures"]
    biased, unbiased = measures.partition_by("block")
    assert biased["p_influence"].mean() > 0.75
    assert unbiased["p_influence"].mean() < 0.4
    m4 = result.participants.filter(block="both", model="m4")
    assert np.corrcoef(m4["shift"], biased["change"])[0, 1] > 0.95
    assert m4["learning_rate"].mean() == pytest.approx(0.4, abs=0.08)
    assert m4["consensus_weight"].mean() > 0.5
    assert result.participants.filter(model="m1")["shift"].is_null().all()


def test_trial_values_cover_all_three_phases(result):
    trials = result.trials.filter(participant="p0", block="both", model="m4")
    row = result.participants.filter(participant="p0", block="both", model="m4").row(0, named=True)
    decision1, prediction1, decision2 = trials.partition_by("phase")
    assert [len(phase) for phase in (decision1, prediction1, decision2)] == [40] * 3
    assert (
        prediction1["belief_log_alpha"].null_count(),
        decision1["belief_log_alpha"].count(),
    ) == (0, 0)
    shift = decision2["own_log_alpha"][0] - decision1["own_log_alpha"][0]
    assert shift == pytest.approx(row["shift"], abs=0.03)
    assert ((trials["p_low"] > 0.5) == (trials["choice"] == "low")).mean() > 0.85
    html = result.to_html()
    assert "The group shows influence (both, prediction1)" in html
    assert "Worst fit (m4, both)" in html


def test_a_second_other_is_fitted_jointly_and_a_dropout_up_to_the_last_complete_phase():
    participant, phase = pl.col("participant"), pl.col("phase")
    trials = simulate_table(14, rate=0.4, other_count=2).filter(
        ~((participant == "p0") & (phase == "decision3")),
        ~((participant == "p1") & ~phase.is_in(["decision1", "prediction1"])),
    )
    result = fit("alignment", trials, models="m1,m3")
    rows = result.participants.filter(model="m3")
    assert rows.select("status", "others", "trials").rows()[:3] == [
        ("flagged", 1, 120),
        ("failed", None, None),
        ("ok", 2, 200),
    ]
    assert rows["flags"][1] == "no answered trials in the second decision phase"
    second_measures = result.tables["measures"].filter(phase="prediction2")
    assert np.corrcoef(rows["shift2"][2:], second_measures["change"][2:])[0, 1] > 0.9
    effect = result.summary["blocks"][0]["phases"]["prediction2"]["influence"]
    assert (effect["people"], effect["positive"]) == (12, True)


def test_a_single_session_is_fitted_and_skipped_group_tests_report_the_reason():
    result = fit("alignment", simulate_table(1, rate=0.4), method="laplace", centre="-4,-1.5")
    assert (result.participants["status"] == "ok").all()
    block_summary = result.summary["blocks"][0]
    assert "needs 6 people" in block_summary["phases"]["prediction1"]["influence"]["not_tested"]
    assert result.warnings == []
    assert "is not tested" in result.to_html()


def test_a_study_with_no_complete_session_gives_failed_rows(tmp_path):
    result = fit("alignment", simulate_table(2, rate=0).filter(pl.col("phase") != "decision2"))
    result.write(tmp_path)
    assert pl.read_csv(tmp_path / "participants.csv")["status"].to_list() == ["failed"] * 8


def test_maximum_likelihood_is_rejected_with_the_reason():
    with pytest.raises(InputError, match=r"no single maximum.*use exact or laplace"):
        fit("alignment", simulate_table(1, rate=0), method="ml")


@requires_data
def test_the_participants_of_su_2024_are_all_fitted_and_show_the_known_influence():
    data_directory = DATA_DIRECTORY / "social-su2024"
    phases = "decision1,prediction1,decision2"
    result = fit("alignment", data_directory / "trials.csv", cost_type="delay", phases=phases)
    assert result.participants["log_evidence"].is_finite().sum() == 4 * 79
    influence = result.summary["blocks"][0]["phases"]["prediction1"]["influence"]
    assert influence["weight"] == pytest.approx(0.22, abs=0.02)
    assert influence["positive"]
    reference_fits = pl.read_csv(
        data_directory / "authors_fits.csv", schema_overrides={"participant": pl.String}
    )
    joined = result.tables["measures"].join(reference_fits, on="participant")
    assert np.corrcoef(joined["own_before"], joined["log_alpha_decision1"])[0, 1] > 0.95
