"""The HTTP part of the PsychoPy example."""

import runpy
import time
from pathlib import Path

import pytest

from tests.support.servers import choose_response, wait_until
from tests.support.task_page import read_trials

EXAMPLE = runpy.run_path(Path(__file__).parents[2] / "examples" / "psychopy_task.py")


def test_the_example_sends_during_the_pause_retries_and_resumes(server, monkeypatch):
    slug = server.create_study({"trials": 6}, recruitment={"codes": {"finished": "LAB1"}})
    choices, example_globals = [], EXAMPLE["run"].__globals__
    urlopen, failures = example_globals["urlopen"], [ConnectionResetError()]

    def open_url_with_failures(request, timeout):
        response = urlopen(request, timeout=timeout)
        if request.method == "PUT" and failures:
            response.close()
            raise failures.pop()
        return response

    def ask_choice(trial):
        choices.append(choose_response(trial))
        return choices[-1], 812.5

    def wait_for_upload():
        wait_until(
            lambda: len(read_trials(server, slug)) == len(choices),
            timeout_seconds=20,
            interval_seconds=0.01,
        )
        if len(choices) == 3:
            raise InterruptedError

    monkeypatch.setitem(example_globals, "urlopen", open_url_with_failures)
    with pytest.raises(InterruptedError):
        EXAMPLE["run"](server.url, slug, "p01", "key", ask_choice, wait_for_upload)
    assert EXAMPLE["run"](server.url, slug, "p01", "key", ask_choice, wait_for_upload) == "LAB1"
    assert [(t["choice"], t["rt_ms"]) for t in read_trials(server, slug)] == [
        (choice, 812.5) for choice in choices
    ]
    assert (len(choices), failures) == (6, [])
    with pytest.raises(RuntimeError, match="another key"):
        EXAMPLE["run"](server.url, slug, "p01", "other", ask_choice, time.sleep)
