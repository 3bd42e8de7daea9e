import json

import numpy as np
import polars as pl
import pytest

from tests.support.paths import DATA_DIRECTORY, requires_data
from tests.support.social_data import build_export_rows, simulate_participant
from tradeoff.analysis.fitting import fit
from tradeoff.models.errors import InputError

MODELS = ["learner", "linear_learner", "random", "fictitious_play", "self_preference"]
SWAPPED_CHOICES = {"low": "high", "high": "low"}


def simulate_table(participant_count, seed=0, **options):
    rng = np.random.default_rng(seed)
    rows = []
    for index in range(participant_count):
        log_alpha = rng.normal(-4, 1)
        other_log_alphas = (log_alpha + rng.choice([-1.5, 1.5]),)
        rows += build_export_rows(
            f"p{index}",
            simulate_participant(rng, log_alpha, rng.normal(-4, 0.5), other_log_alphas, **options),
        )
    return pl.DataFrame(rows, infer_schema_length=None).with_columns(cost_type=pl.lit("delay"))


@pytest.fixture(scope="module")
def study():
    return simulate_table(12)


@pytest.fixture(scope="module")
def result(study):
    return fit("prediction", study)


def test_the_learner_is_the_best_model_of_simulated_learners(result):
    rows = result.participants
    assert rows["model"].to_list() == MODELS * 12
    assert rows["converged"].all()
    assert rows["evidence_error"].max() < 0.05
    assert result.summary["comparison"]["models"]["learner"]["protected_exceedance"] > 0.95
    learner = rows.filter(model="learner")
    assert learner["balanced_accuracy"].mean() > 0.8
    assert (learner["phi_lower"] < learner["phi"]).all()
    assert (learner["phi"] < learner["phi_upper"]).all()
    assert result.warnings == []


def test_self_preference_is_the_best_model_of_guesses_that_copy_decisions(study):
    decisions = study.filter(phase="decision1")
    copied = decisions.with_columns(
        phase=pl.lit("prediction1"), other_choice=pl.col("choice").reverse()
    )
    assert (
        fit("prediction", pl.concat([decisions, copied])).summary["comparison"]["best"]
        == MODELS[-1]
    )


def test_trial_values_include_the_belief_before_feedback_and_its_update(result):
    trials = result.trials.filter(participant="p0", model="learner")
    row = result.participants.filter(participant="p0", model="learner").row(0, named=True)
    belief, update = trials["belief_log_alpha"].to_numpy(), trials["belief_update"].to_numpy()
    assert trials["trial"].to_list() == list(range(40))
    assert belief[0] == pytest.approx(row["assumed_log_alpha"], abs=0.1)
    assert belief[1:] == pytest.approx(belief[:-1] + update[:-1])
    assert (np.diff(trials["belief_log_alpha_sd"]) <= 0).all()
    outcome = (trials["other_choice"] == "low").to_numpy()
    assert trials["prediction_error"].to_numpy() == pytest.approx(outcome - trials["p_other_low"])
    assert result.trials.filter(model="random")["belief_log_alpha"].is_null().all()


def test_a_fit_does_not_depend_on_which_other_models_are_fitted(study, result):
    single_model_rows = fit("prediction", study, models="Learner").participants
    assert single_model_rows["log_evidence"].equals(
        result.participants.filter(model="learner")["log_evidence"]
    )


def test_the_evidence_is_invariant_to_units(study, result):
    scaled = study.with_columns(pl.col("^reward_.*$") * 150, pl.col("^cost_(low|high)$") / 7)
    evidence = fit("prediction", scaled).participants["log_evidence"].to_numpy()
    assert evidence == pytest.approx(result.participants["log_evidence"].to_numpy(), abs=0.2)


def test_an_extra_formula_parameter_is_fixed_at_its_prior_mean(study, result):
    formula = {"utility": "R / (1 + alpha * s * C)", "prior": {"log_s": "1.5,0.5"}}
    fixed = fit("prediction", study, models="learner", **formula)
    actual, expected = fixed.participants, result.participants.filter(model="learner")
    assert fixed.summary["blocks"][0]["utility"].endswith("with log_s held at 1.5")
    assert (actual["log_evidence"] - expected["log_evidence"]).abs().max() < 0.2
    assert (actual["assumed_log_alpha"] + 1.5 - expected["assumed_log_alpha"]).abs().max() < 0.1


def test_missed_guesses_and_dropouts_are_rows_and_not_errors():
    participant, is_prediction = pl.col("participant"), pl.col("phase") == "prediction1"
    trials = (
        simulate_table(4)
        .filter(~((participant == "p1") & (pl.col("phase") != "decision1")))
        .filter(~((participant == "p2") & (pl.col("phase") == "decision1")))
        .with_columns(
            choice=pl.when((participant == "p0") & is_prediction & (pl.col("trial") < 5))
            .then(None)
            .when((participant == "p3") & is_prediction)
            .then(pl.lit("low"))
            .otherwise("choice")
        )
    )
    result = fit("prediction", trials, models="learner,self_preference")
    rows = result.participants
    assert (
        rows["status"].to_list() == ["ok"] * 2 + ["failed"] * 2 + ["ok", "failed"] + ["flagged"] * 2
    )
    assert rows.select("trials", "missed").row(0) == (35, 5)
    assert "no answered trials" in rows["flags"][2]
    assert "no own choices" in rows["flags"][5]
    assert rows["flags"][6] == "always the same guess in prediction1"
    learner_trials = result.trials.filter(participant="p0", model="learner")
    assert (
        learner_trials["p_low"].null_count(),
        learner_trials["prediction_error"].null_count(),
    ) == (5, 0)
    assert "only 3 people" in result.warnings[0]


def test_phase_labels_ignore_case_and_spaces():
    trials = simulate_table(2).with_columns(
        pl.col("phase").replace({"prediction1": "Prediction 1"})
    )
    assert fit("prediction", trials, models="random").participants["trials"].to_list() == [40, 40]


def test_a_table_of_only_guesses_needs_no_phase_column():
    guesses = simulate_table(2).filter(phase="prediction1").drop("phase", "trial")
    rows = fit("prediction", guesses).participants
    assert rows["model"].to_list() == MODELS[:-1] * 2
    assert (rows["status"] == "ok").all()


def test_custom_phase_names_give_the_same_fit():
    trials = simulate_table(2)
    renamed = trials.with_columns(
        pl.col("phase").replace({"decision1": "Pre", "prediction1": "Learn", "decision2": "Post"})
    )
    with pytest.raises(InputError, match=r"phases are Pre, Learn, Post; .* phases="):
        fit("prediction", renamed)
    expected = fit("prediction", trials, models="learner").participants
    actual = fit("prediction", renamed, models="learner", phases="pre,learn,post").participants
    assert actual["phase"].to_list() == ["Learn"] * 2
    assert actual.drop("phase").equals(expected.drop("phase"))


@pytest.mark.parametrize(
    ("columns", "subject"),
    [(["choice", "other_choice"], "participants'"), (["other_choice"], "Others'")],
)
def test_reversed_codes_produce_a_warning(columns, subject):
    swapped = simulate_table(3).with_columns(pl.col(columns).replace(SWAPPED_CHOICES))
    warnings = fit("prediction", swapped, models="random").warnings
    assert any(subject in warning and "reverse-coded" in warning for warning in warnings)


@pytest.mark.parametrize("method", ["laplace", "ml"])
def test_the_other_methods_rank_the_learner_over_chance(method):
    result = fit("prediction", simulate_table(3), method=method, models="learner,random")
    rows = result.participants
    if method == "ml":
        penalty = np.log(40) * np.array([5, 1] * 3)
        assert rows["bic"].to_numpy() == pytest.approx(
            penalty - 2 * rows["log_likelihood"].to_numpy()
        )
    assert ("log_evidence" in rows.columns) == (method == "laplace")
    assert result.summary["comparison"]["models"]["learner"]["best_for"] == 3
    assert "Guesses in prediction1" in result.to_html()


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [
        (
            lambda trials: trials,
            {"models": "hyperbolic"},
            "not a model of prediction; use any of learner",
        ),
        (lambda trials: trials, {"utility": "power"}, "not a utility for delay"),
        (lambda trials: trials, {"centre": "-4"}, "give a log alpha and a log beta"),
        (lambda trials: trials.drop("other_choice"), {}, "other_choice"),
        (lambda trials: trials.drop("phase"), {}, '"phase": "HEADER"'),
        (
            lambda trials: trials.with_columns(condition=pl.col("trial") % 2),
            {},
            '"block": "HEADER"',
        ),
    ],
)
def test_invalid_input_raises_an_error_with_the_remedy(transform, options, message):
    with pytest.raises(InputError, match=message):
        fit("prediction", transform(simulate_table(1)), **options)


def test_the_files_are_written_with_the_worst_and_best_fit(result, tmp_path):
    result.write(tmp_path)
    saved = json.loads((tmp_path / "result.json").read_text())
    assert saved["summary"]["blocks"][0]["phases"]["prediction1"]["false_consensus"]["people"] == 12
    html = (tmp_path / "report.html").read_text()
    assert "Worst fit (learner" in html
    assert "Best fit (learner" in html


@requires_data
def test_the_learner_is_the_best_model_of_the_su_2024_data():
    path = DATA_DIRECTORY / "social-su2024" / "trials.csv"
    result = fit("prediction", path, cost_type="delay", phases="decision1,prediction1")
    comparison = result.summary["comparison"]
    assert comparison["participants"] == 79
    assert comparison["models"]["learner"]["protected_exceedance"] > 0.95
