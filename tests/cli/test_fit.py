import polars as pl
import pytest
from typer.testing import CliRunner

from tests.support.choosers import simulate_choice_table, swap_choices
from tradeoff.analysis.fitting import fit
from tradeoff.cli.main import app

TABLE = simulate_choice_table([-5, -4, -3])


@pytest.fixture
def run_fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda command_line: CliRunner().invoke(
        app, ["fit", *command_line.split()], catch_exceptions=False
    )


def test_the_command_gives_the_same_numbers_as_the_function(run_fit):
    TABLE.rename({"cost_high": "days"}).drop("cost_low").write_csv("lab.csv")
    result = run_fit(
        "choice lab.csv --out a/b --cost-type delay --models linear,hyperbolic --method laplace "
        "--column cost_high=days --set constants.cost_low=0 --set lapse=0"
    )
    assert (result.exit_code, result.stderr) == (0, "")
    options = {"cost_type": "delay", "models": "linear,hyperbolic", "method": "laplace", "lapse": 0}
    columns = ("participant", "model", "log_alpha", "log_evidence")
    expected = fit("choice", TABLE, **options).participants[columns]
    assert pl.read_csv("a/b/participants.csv")[columns].equals(expected)


def test_warnings_are_printed_to_stderr(run_fit):
    swap_choices(TABLE).write_csv("lab.csv")
    assert (
        "Warning: The choices look reverse-coded"
        in run_fit("choice lab.csv --out o --cost-type delay").stderr
    )


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("choice absent.csv --out o", "there is no file absent.csv"),
        ("choice lab.csv --out o", "give --cost-type"),
        ("choice lab.csv --out o --cost-type time", "'delay', 'effort' or 'risk'"),
        ("choice lab.csv --out o --column days", "ROLE=HEADER"),
        ("choice lab.csv --out o --set colour=red", "'colour' is not a setting"),
        ("choice lab.csv --out lab.csv/o", "cannot write in"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(run_fit, tmp_path, command_line, message):
    TABLE.write_csv("lab.csv")
    result = run_fit(command_line)
    assert result.exit_code == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not (tmp_path / "o").exists()


def test_another_analysis_overwrites_a_directory_only_with_replace(run_fit, tmp_path):
    def read_output_files():
        return {path.name: path.read_bytes() for path in (tmp_path / "o").iterdir()}

    TABLE.write_csv("lab.csv")
    TABLE.filter(pl.col("participant") != "p1").write_csv("fewer.csv")
    options = "--out o --cost-type delay --models linear --processes 1"
    assert [run_fit(f"choice lab.csv {options}").exit_code for _ in range(2)] == [0, 0]
    (tmp_path / "o" / "notes.csv").write_text("mine")
    first, unpooled_command = (
        read_output_files(),
        f"choice lab.csv {options} --set hierarchical=false",
    )
    assert "groups.csv" in first
    assert "other settings" in run_fit(unpooled_command).stderr
    assert "other data" in run_fit(f"choice fewer.csv {options}").stderr
    assert read_output_files() == first
    assert run_fit(f"{unpooled_command} --replace").exit_code == 0
    assert read_output_files().keys() == first.keys() - {"groups.csv", "differences.csv"}


def test_a_user_file_with_a_result_name_is_kept(run_fit, tmp_path):
    TABLE.write_csv("lab.csv")
    (tmp_path / "participants.csv").write_text("mine")
    assert "holds participants.csv" in run_fit("choice lab.csv --out . --cost-type delay").stderr
    assert (tmp_path / "participants.csv").read_text() == "mine"


def test_a_simulation_replaces_only_results_of_the_same_study(tmp_path):
    def run_simulation(trials):
        study = f'slug = "a"\n[[blocks]]\nkind = "decision"\ncost_type = "risk"\ntrials = {trials}'
        (file := tmp_path / "a.toml").write_text(study)
        options = ["--participants", "4", "--processes", "1", "--out", str(tmp_path / "o")]
        return CliRunner().invoke(app, ["simulate", str(file), *options])

    assert [run_simulation(2).exit_code for _ in range(2)] == [0, 0]
    assert "from another study" in run_simulation(3).stderr
