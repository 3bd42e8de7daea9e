"""Which files `Result.write` and the commands may overwrite."""

import errno
import json
from pathlib import Path

import pytest
from pydantic import create_model
from typer.testing import CliRunner

from tests.support.choosers import simulate_choice_table
from tradeoff.analysis import fitting
from tradeoff.analysis.results.output_directory import check_output_directory, list_possible_files
from tradeoff.analysis.simulation.run import describe_job
from tradeoff.analysis.simulation.settings import SimulationSettings
from tradeoff.analysis.tables.files import Upload
from tradeoff.cli.main import app
from tradeoff.design.study.study import Study
from tradeoff.models.errors import InputError
from tradeoff.study_file import load_template_study

TABLE = simulate_choice_table([-5, -4, -3])
UPLOAD = Upload("lab.csv", TABLE.write_csv().encode())


def fit_choices(data=UPLOAD, **options):
    return fitting.fit("choice", data, cost_type="delay", models="linear", **options)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def run_fit(directory, *options):
    (data_path := directory / "lab.csv").write_bytes(UPLOAD.content)
    arguments = ["choice", str(data_path), "--cost-type", "delay", "--models", "linear"]
    options = ["--processes", "1", "--out", str(directory), *options]
    return CliRunner().invoke(app, ["fit", *arguments, *options], catch_exceptions=False)


@pytest.fixture(scope="module")
def result():
    return fit_choices()


@pytest.mark.parametrize("name", ["participants.csv", "groups.csv", "result.json", "report.html"])
def test_write_does_not_overwrite_an_unrelated_file(result, tmp_path, name):
    (tmp_path / name).write_text("user data")
    with pytest.raises(InputError, match=f"holds {name}.*replace=True"):
        result.write(tmp_path)
    assert read_files(tmp_path) == {name: b"user data"}


def test_replace_overwrites_only_the_conflicting_files(result, tmp_path):
    for name in ("participants.csv", "notes.csv"):
        (tmp_path / name).write_text("user data")
    result.write(tmp_path, replace=True)
    assert read_files(tmp_path) == result.render_files() | {"notes.csv": b"user data"}


def test_the_same_job_overwrites_its_previous_output(result, tmp_path):
    result.write(tmp_path)
    paths = fit_choices().write(tmp_path)
    assert sorted(tmp_path.iterdir()) == sorted(paths)


def test_write_does_not_overwrite_results_from_other_settings(result, tmp_path):
    result.write(tmp_path)
    with pytest.raises(InputError, match="other settings"):
        fit_choices(lapse=0.1).write(tmp_path)


def test_write_does_not_overwrite_results_of_another_kind(result, tmp_path):
    result.write(tmp_path)
    settings = SimulationSettings()
    provenance = describe_job(load_template_study("delay"), settings)
    with pytest.raises(InputError, match="choice results from other settings"):
        check_output_directory(tmp_path, ["result.json"], settings, provenance, replace=False)


def test_two_tables_in_memory_are_different_data(tmp_path):
    fit_choices(TABLE).write(tmp_path)
    with pytest.raises(InputError, match="other data"):
        fit_choices(TABLE[1:]).write(tmp_path)


def test_write_does_not_overwrite_an_edited_result(result, tmp_path):
    result.write(tmp_path)
    (tmp_path / "participants.csv").write_text("annotated")
    with pytest.raises(InputError, match=r"holds participants\.csv.*edited"):
        result.write(tmp_path)


def test_an_earlier_versions_output_of_the_same_job_is_recognized(result, tmp_path):
    result.write(tmp_path)
    record = json.loads((tmp_path / "result.json").read_bytes())
    del record["written_sha256"], record["settings"]["hierarchical"]
    record["data"]["sha256"] = "the hash of the same file under an earlier parser"
    (tmp_path / "result.json").write_text(json.dumps(record))
    result.write(tmp_path)
    assert read_files(tmp_path) == result.render_files()


def test_a_locked_file_loses_neither_the_old_results_nor_the_new(result, tmp_path, monkeypatch):
    fit_choices(lapse=0.1).write(tmp_path)
    old_files, rename = read_files(tmp_path), Path.rename

    def rename_unless_locked(source, target):
        if source == tmp_path / "trials.csv":
            raise PermissionError(errno.EACCES, "used by another process")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", rename_unless_locked)
    for name in ("new", "new-2"):
        with pytest.raises(InputError, match=rf"trials\.csv.*Excel.*{name}$"):
            result.write(tmp_path, replace=True)
        assert read_files(tmp_path / name) == result.render_files()
    assert read_files(tmp_path) == old_files


def test_every_written_file_is_checked_before_the_fit(result):
    assert set(result.render_files()) <= set(list_possible_files("choice"))


def test_the_command_reports_a_conflict_before_fitting(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "tradeoff.analysis.choice.run.analyse_dataset", lambda *_: pytest.fail("fitted")
    )
    (tmp_path / "groups.csv").write_text("user data")
    assert "holds groups.csv" in run_fit(tmp_path).stderr


def test_a_conflict_that_arises_during_the_fit_keeps_both_files(result, tmp_path, monkeypatch):
    def fit_with_concurrent_write(*_, **__):
        (tmp_path / "trials.csv").write_text("user data")
        return result

    monkeypatch.setattr(fitting, "fit", fit_with_concurrent_write)
    assert run_fit(tmp_path).exit_code == 1
    assert (tmp_path / "trials.csv").read_text() == "user data"
    assert read_files(tmp_path / "new") == result.render_files()


def test_a_new_study_key_with_a_default_does_not_change_the_job_identity():
    study = load_template_study("delay")
    later_type = create_model("LaterStudy", __base__=Study, added_key=(int, 1))
    later_study = later_type.model_validate(study.model_dump(by_alias=True, exclude_unset=True))
    settings = SimulationSettings()
    assert describe_job(later_study, settings) == describe_job(study, settings)
