"""Saving after every answer, and resuming after a crash."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.api_studies import EFFORT, ITEMS, answer_trials, build_study
from tests.support.paths import ROOT
from tradeoff import Experiment, InputError, StateError

STUDY = build_study({"kind": "alignment", "trials": 4}, ITEMS, bonus={"cap": 2})
RUN_UNTIL_KILLED = """
import json, sys, tradeoff
experiment = tradeoff.Experiment(json.loads(sys.argv[1]), path=sys.argv[2], seed=1)
while trial := experiment.ask():
    experiment.tell("low" if trial.index % 3 else "high")
    print(trial.index, flush=True)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data" / "session.jsonl"


def assert_same_tables(actual, expected):
    for table in ("trials", "items", "ratings", "estimates"):
        assert actual.to_frame(table).equals(expected.to_frame(table)), table


def test_resuming_before_every_trial_changes_nothing(path):
    expected = answer_trials(Experiment(STUDY, seed=1))
    Experiment(STUDY, seed=1, path=path)
    while trial := (experiment := Experiment(STUDY, path=path)).ask():
        answer_trials(experiment, trial.index + 1)
    assert_same_tables(experiment, expected)
    assert experiment.get_bonus() == expected.get_bonus()


def test_sigkill_loses_no_acknowledged_answer(path):
    study = build_study({"trials": 500})
    command = [sys.executable, "-c", RUN_UNTIL_KILLED, json.dumps(study), path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        acknowledged = [process.stdout.readline() for _ in range(10)]
        process.kill()
        acknowledged += process.stdout.readlines()
    resumed, expected = Experiment(study, seed=1, path=path), Experiment(study, seed=1)
    assert resumed.to_frame().height - len(acknowledged) in (0, 1)
    for index in range(resumed.to_frame().height):
        expected.ask()
        expected.tell("low" if index % 3 else "high")
    assert resumed.ask() == expected.ask()
    assert_same_tables(resumed, expected)


@pytest.mark.parametrize("kept_bytes", [0, 10, 200, -200, -1])
def test_an_incomplete_last_line_is_discarded(path, kept_bytes):
    answer_trials(Experiment(STUDY, seed=1, path=path), 3)
    path.write_bytes(path.read_bytes()[:kept_bytes])
    experiment = Experiment(STUDY, seed=1, path=path)
    assert experiment.ask().index == (2 if kept_bytes < 0 else 0)
    answer_trials(experiment)
    assert_same_tables(Experiment.load(path), answer_trials(Experiment(STUDY, seed=1)))


def test_a_failed_write_can_be_retried(path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    experiment = Experiment(STUDY, seed=1, path=path)
    experiment.ask()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        with pytest.raises(OSError, match="No space"):
            experiment.tell("low")
    experiment.tell("high")
    assert Experiment.load(path).to_frame()["choice"].to_list() == ["high"]


def test_calibrations_and_efforts_are_restored(path):
    experiment = Experiment(build_study(EFFORT | {"effort": {"performed": 1}}), path=path)
    experiment.report_calibration("effort", 312.5, unit="N")
    experiment.ask()
    experiment.tell("high")
    resumed = Experiment.load(path)
    assert (resumed.calibrations["effort"].maximum, resumed.effort_due.index) == (312.5, 0)
    resumed.report_effort(200, reached=True)
    assert Experiment.load(path).effort_due is None


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({"seed": 2}, "seed"),
        ({"participant": "p02"}, "participant"),
        ({"study": STUDY | {"bonus": {"cap": 3}}}, "study"),
    ],
)
def test_the_file_of_another_session_is_refused(path, arguments, field):
    answer_trials(Experiment(STUDY, seed=1, participant="p01", path=path), 2)
    content = path.read_bytes()
    with pytest.raises(InputError, match=field) as raised:
        Experiment(**{"study": STUDY, "path": path} | arguments)
    assert (raised.value.field, path.read_bytes()) == (field, content)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"format_version":1', b'"format_version":2', "format_version 2"),
        (b'{"format"', b'{"other"', "not a tradeoff experiment file"),
        (b'"index":1', b'"index":', "corrupt at line 3"),
        (b'"index":1', b'"index":5', "corrupt at line 3"),
    ],
)
def test_an_unreadable_file_is_refused_and_kept(path, old, new, message):
    answer_trials(Experiment(STUDY, path=path), 3)
    path.write_bytes(content := path.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=message):
        Experiment(STUDY, path=path)
    assert path.read_bytes() == content


def test_a_second_writer_cannot_overwrite_an_answer(path):
    first, second = Experiment(STUDY, path=path), Experiment(STUDY, path=path)
    answer_trials(first, 1)
    with pytest.raises(StateError, match="was modified"):
        answer_trials(second, 1)
    assert_same_tables(Experiment.load(path), first)


def test_resuming_keeps_the_offers_that_were_shown(path):
    """Replacing the stored selection rule simulates a release that selects different offers."""
    expected = answer_trials(Experiment(build_study(), seed=1, path=path), 4)
    path.write_bytes(path.read_bytes().replace(b"a_optimal", b"random"))
    assert_same_tables(Experiment.load(path), expected)


def test_a_file_in_format_1_resumes(tmp_path):
    path = shutil.copy(ROOT / "tests" / "stored" / "experiment-1.jsonl", tmp_path)
    experiment = Experiment.load(path)
    assert (experiment.ask().index, experiment.calibrations["effort"].maximum) == (3, 31)
    assert answer_trials(experiment).to_frame()["choice"].to_list()[:3] == ["high"] * 3
