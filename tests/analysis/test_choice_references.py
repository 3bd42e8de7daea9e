"""Choice fits compared with independent reference values and published data sets."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.support.paths import DATA_DIRECTORY, REFERENCE_DIRECTORY, requires_data
from tradeoff.analysis.fitting import fit
from tradeoff.analysis.settings import parse_assignments

KURODA_SETTINGS = parse_assignments(
    [
        "columns.participant=id",
        "columns.reward_low=payoff_sure",
        "columns.reward_high=payoff_risky",
        "columns.probability_high=prob",
        "constants.cost_low=0",
        "codes.low=sure",
        "codes.high=risky",
    ]
)


def fit_delay_reference(method):
    prior = {"log_alpha": "-4.5,2", "log_beta": "-1.2,1"}
    options = {"cost_type": "delay", "models": "hyperbolic", "lapse": 0, "prior": prior}
    return fit(
        "choice", REFERENCE_DIRECTORY / "delay_choices.csv", method=method, **options
    ).participants


def assert_posteriors_match(rows, name):
    expected = pl.read_csv(REFERENCE_DIRECTORY / name)
    assert rows["participant"].to_list() == expected["participant"].cast(str).to_list()
    for parameter in ("log_alpha", "log_beta"):
        assert_allclose(rows[parameter], expected[f"mean_{parameter}"], atol=0.01)
        assert_allclose(rows[f"{parameter}_sd"], expected[f"sd_{parameter}"], rtol=0.02)
    assert_allclose(rows["log_evidence"], expected["log_evidence"], atol=0.02)


def test_exact_fits_match_brute_force_quadrature():
    assert_posteriors_match(fit_delay_reference("exact"), "delay_exact_posteriors.csv")


def test_laplace_fits_match_the_vba_toolbox():
    rows, expected = (
        fit_delay_reference("laplace"),
        pl.read_csv(REFERENCE_DIRECTORY / "delay_laplace_fits.csv"),
    )
    for parameter in ("log_alpha", "log_beta"):
        assert_allclose(rows[parameter], expected[parameter], atol=0.005)
        assert_allclose(rows[f"{parameter}_sd"] ** 2, expected[f"var_{parameter}"], rtol=0.02)
    assert_allclose(rows["log_evidence"], expected["free_energy"], atol=0.02)


@requires_data
def test_kirby_files_as_saved_match_brute_force_quadrature():
    prior = {"log_alpha": (-4.5, 2), "log_beta": (-1, 1.5)}
    rows = fit(
        "choice", DATA_DIRECTORY / "delay-kirby", models="hyperbolic", prior=prior
    ).participants
    assert_posteriors_match(rows, "kirby_exact_posteriors.csv")


@requires_data
def test_maximum_likelihood_reproduces_the_authors_effort_fits():
    data_directory = DATA_DIRECTORY / "effort-bernacer"
    options = {"cost_type": "effort", "models": "hyperbolic", "method": "ml"}
    rows = fit("choice", data_directory / "choices.csv", **options).participants
    expected = pl.read_csv(data_directory / "authors_fits.csv")
    assert_allclose(rows["alpha", "beta"], expected["alpha", "beta"], rtol=0.001)
    assert_allclose(
        rows["bic"], 2 * expected["negative_log_likelihood"] + 2 * np.log(144), atol=1e-3
    )


@requires_data
def test_first_decisions_of_the_social_study_agree_with_its_authors():
    data_directory = DATA_DIRECTORY / "social-su2024"
    rows = fit(
        "choice", data_directory / "trials.csv", cost_type="delay", models="hyperbolic"
    ).participants
    assert set(rows["phase"]) == {"decision1", "decision2", "decision3"}
    expected = pl.read_csv(
        data_directory / "authors_fits.csv", schema_overrides={"participant": pl.String}
    )
    joined = rows.filter(phase="decision1").join(expected, on="participant")
    assert len(joined) == 76
    for column in ("log_alpha", "log_alpha_pooled"):
        assert np.corrcoef(joined[column], joined["log_alpha_decision1"])[0, 1] > 0.98


@requires_data
@pytest.mark.parametrize(
    ("path", "options", "participant_count"),
    [
        ("risk-kuroda/gamble.csv", KURODA_SETTINGS, 63),
        ("delay-kirby", {}, 15),
        ("effort-bernacer/choices.csv", {"cost_type": "effort"}, 10),
    ],
)
def test_default_priors_cover_real_participants(path, options, participant_count):
    result = fit("choice", DATA_DIRECTORY / path, **options)
    assert result.warnings == []
    for name, model in result.summary["blocks"][0]["models"].items():
        rows = result.participants.filter(model=name)
        assert rows["converged"].sum() == participant_count
        for parameter, prior in model["prior"].items():
            assert ((rows[parameter] - prior["mean"]).abs() < 2.5 * prior["sd"]).mean() > 0.9


@requires_data
def test_a_win_probability_mapped_as_cost_produces_a_warning():
    columns = {
        role.replace("probability", "cost"): header
        for role, header in KURODA_SETTINGS["columns"].items()
    }
    options = KURODA_SETTINGS | {"columns": columns, "cost_type": "risk", "models": "power"}
    result = fit("choice", DATA_DIRECTORY / "risk-kuroda/gamble.csv", **options)
    assert "chance of winning" in result.warnings[0]
