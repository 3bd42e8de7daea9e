"""The release's Python examples run, and its seeded analyses give the same files and numbers."""

import re
import shutil

import polars as pl
import pytest

from tests.contract.analyses import CHOICES, STUDY, describe_results
from tests.contract.snapshots import RELEASE_DIRECTORY, assert_table_kept, load_snapshot
from tradeoff.analysis.diffusion.requests import SimulationRequest, simulate_trials
from tradeoff.analysis.fitting import fit

EXPECTED = load_snapshot("analyses")
EXAMPLES = dict(
    re.findall(
        r"^## (\S+)\n\n```python\n(.*?)```",
        (RELEASE_DIRECTORY / "examples.md").read_text("utf-8"),
        re.M | re.S,
    )
)


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    trials = pl.read_csv(CHOICES).filter(participant="p1").with_columns(cost_type=pl.lit("delay"))
    trials.write_csv(tmp_path / "trials.csv")
    shutil.copy(STUDY, tmp_path / "pilot.toml")
    monkeypatch.chdir(tmp_path)

    def run_example(name, **variables):
        # A smaller sample takes the same code path.
        exec(EXAMPLES[name].replace("participants=300", "participants=12"), variables)
        return variables

    return run_example


def test_fitting_example_writes_results(run_example, tmp_path):
    result = run_example("fitting")["result"]
    assert set(result.participants["model"]) == {"hyperbolic", "linear"}
    assert (tmp_path / "results" / "report.html").exists()


def test_alignment_example_has_an_influence_test(run_example):
    summary = run_example("alignment")["result"].summary
    assert "not_tested" in summary["blocks"][0]["phases"]["prediction1"]["influence"]


def test_meeting_example_gives_the_same_numbers(run_example, social_example_variables):
    variables = run_example("meeting", **social_example_variables)
    assert "".join(str(int(low)) for low in variables["guessed_low"]) == "001000101101"
    assert variables["own_after"] == pytest.approx(-3.532139)
    assert variables["effect"].weight == pytest.approx(0.19886276)


def test_diffusion_example_gives_the_documented_probability(run_example):
    variables = run_example("diffusion")
    prediction = variables["predict"](variables["request"])
    assert prediction.items[0].no.probability == pytest.approx(0.701, abs=5e-4)


def test_planning_example_writes_a_plan(run_example, tmp_path):
    assert run_example("planning")["result"].tables["power"].height
    assert (tmp_path / "plan" / "report.html").exists()


def test_simulated_diffusion_trials_can_be_fitted():
    request = SimulationRequest(weights={"taste": 0.09, "health": 0.02}, bound=0.1, trials=48)
    assert fit("diffusion", simulate_trials(request).trials).participants.height == 1


@pytest.mark.parametrize(
    "convert", [lambda t: t, pl.DataFrame.to_dicts, lambda t: t.to_dict(as_series=False)]
)
def test_fit_takes_a_table_in_memory(convert):
    data = convert(pl.read_csv(CHOICES))
    result = fit("choice", data, cost_type="delay", method="laplace", hierarchical=False)
    expected = EXPECTED["choice-laplace"]["tables"]["participants.csv"]["log_alpha"]
    assert result.participants["log_alpha"].to_list() == pytest.approx(expected, abs=1e-4)


def test_bad_input_raises_input_error():
    with pytest.raises(ValueError, match="method") as raised:
        fit("choice", CHOICES, method="absent")
    assert "InputError" in [base.__name__ for base in raised.type.__mro__]


def test_progress_callback_cancels_by_raising():
    def cancel_fit(stage, done, total):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        fit("choice", [CHOICES], cost_type="delay", progress=cancel_fit, processes=1)


@pytest.mark.parametrize("name", EXPECTED)
def test_seeded_analysis_keeps_its_files_columns_and_values(name, tmp_path):
    actual, expected = describe_results(name, tmp_path / "results"), EXPECTED[name]
    assert set(expected["files"]) <= set(actual["files"])
    assert set(expected["keys"]) <= set(actual["keys"])
    for file_name, table in expected["tables"].items():
        # Another seed moves a sampled estimate by about 0.01.
        assert_table_kept(actual["tables"][file_name], table, file_name, tolerance=1e-4)
