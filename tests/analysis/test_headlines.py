"""A report's conclusions are consistent with its numbers."""

import re

import numpy as np
import polars as pl
import pytest

from tests.analysis.test_alignment import simulate_table
from tradeoff.analysis.fitting import fit
from tradeoff.analysis.report.comparison import build_model_comparison
from tradeoff.analysis.social.prediction.effects import format_effect, format_verdict
from tradeoff.models.influence import Effect

CLEAR = Effect(0.3, 0.05, 0.2, 0.4, 0.0001, 30)
MARGINAL = Effect(0.225, 0.12, -0.02, 0.47, 0.035, 30)
IMPRECISE = Effect(0.3, 0.4, -0.5, 1.1, 0.23, 30)
NULL = Effect(0.0, 0.05, -0.1, 0.1, 0.5, 30)
NEGATIVE = Effect(-0.9, 0.3, -1.5, -0.3, 0.998, 30)


@pytest.mark.parametrize(
    ("effect", "exceedance", "expected"),
    [
        (CLEAR, 0.997, "The group shows influence"),
        (CLEAR, 0.003, "The evidence on influence is mixed"),
        (MARGINAL, None, "The evidence for influence is weak"),
        (MARGINAL, 0.003, "The evidence on influence is mixed"),
        (IMPRECISE, 0.5, "These data say little about influence"),
        (IMPRECISE, 0.997, "The model comparison points to influence"),
        (IMPRECISE, 0.003, "The model comparison points against influence"),
        (NULL, None, "The group shows no clear influence"),
        (NULL, 0.997, "The model comparison points to influence"),
        (NEGATIVE, None, "The group shows the opposite of influence"),
        (NEGATIVE, 0.997, "The evidence on influence is mixed"),
    ],
)
def test_a_verdict_follows_the_interval_and_the_model_comparison(effect, exceedance, expected):
    assert format_verdict("influence", "x", effect, exceedance).startswith(f"{expected} (x).")


def test_an_interval_that_just_excludes_zero_is_not_rounded_to_it():
    assert "0.003 to 0.40" in format_effect(Effect(0.2, 0.1, 0.003, 0.4, 0.024, 30))


def test_a_comparison_reports_when_summed_evidence_favours_another_model():
    summary, parts = build_model_comparison(["a", "b"], np.array([[0, -5]] * 20 + [[-500, 0]]))
    assert summary["best"] == "a"
    assert parts[0].lead.endswith("Summed evidence favours b instead.")


@pytest.fixture(scope="module")
def no_influence_result():
    """Eight participants with no influence. p0 has no second decision phase."""
    is_missing = (pl.col("participant") == "p0") & (pl.col("phase") == "decision2")
    return fit(
        "alignment", simulate_table(8, rate=0, consensus=0.8).filter(~is_missing), method="laplace"
    )


def test_the_alignment_report_tabulates_the_best_model(no_influence_result):
    best = no_influence_result.summary["comparison"]["best"]
    assert best != "m4"
    assert re.findall(r"<h3>Estimates of (m\d)", no_influence_result.to_html()) == [best]


def test_each_bias_is_reported_with_its_models_exceedance(no_influence_result):
    families = no_influence_result.summary["families"].values()
    reported_values = re.findall(
        r"this bias have protected exceedance [^\d]*([\d.]+\d)", no_influence_result.to_html()
    )
    expected = [family["protected_exceedance"] for family in families]
    assert list(map(float, reported_values)) == pytest.approx(expected, abs=0.001)


def test_fits_and_participants_are_counted_separately(no_influence_result):
    page = no_influence_result.to_html()
    key_values = dict(re.findall(r"<dt>([\w ]+)</dt><dd>([\d,]+)</dd>", page))
    assert (key_values["Participants with a fit"], key_values["Failed fits"]) == ("7", "4")
    assert "Failed: 4 fits of 1 participant." in page


def test_the_prediction_report_tabulates_the_best_model():
    trials = simulate_table(6, rate=0)
    predictions = np.random.default_rng(0).choice(["low", "high"], len(trials))
    trials = trials.with_columns(choice=predictions).filter(phase="prediction1")
    result = fit("prediction", trials, models="learner,random", method="laplace", centre="-4,-1.5")
    assert result.summary["comparison"]["best"] == "random"
    assert re.findall(r"<h3>Estimates of (\w+)", result.to_html()) == ["random"]
