"""The package as a user gets it: built as a wheel, and run outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.paths import ROOT

SOURCE_DIRECTORY = ROOT / "src" / "tradeoff"
TOP_LEVEL_PACKAGES = [path.name for path in SOURCE_DIRECTORY.iterdir() if path.is_symlink()]
HEAVY_MODULES = {
    *("fastapi", "starlette", "httpx", "uvicorn", "jinja2", "sqlalchemy", "sqlite3", "psycopg"),
    *("scipy", "numba", "polars", "pandas"),
}
SESSION_AND_FIT_SCRIPT = """
import json, sys
import tradeoff
report = {"file": tradeoff.__file__, "on_import": list(sys.modules)}
study = {"slug": "s", "blocks": [{"kind": "alignment", "cost_type": "delay", "trials": 10}]}
experiment = tradeoff.Experiment(study, seed=1, path="session.jsonl")
while trial := experiment.ask():
    experiment.tell("low" if trial.offer["reward_low"] > 50 else "high")
experiment.get_estimates()
report["after_session"] = list(sys.modules)
tradeoff.fit("choice", experiment.to_frame()).write("results")
print(json.dumps(report))
"""


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    """The wheel's installed files. The source is copied without symlinks, as on Windows."""
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in (*TOP_LEVEL_PACKAGES, "src"):
        ignored = ("__pycache__", "*.egg-info", *(TOP_LEVEL_PACKAGES if name == "src" else ()))
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns(*ignored))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    options = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile")
    command = [sys.executable, "-m", "pip", "install", *options, "--target", target, source]
    subprocess.run(command, check=True)
    return target


def run_python(site_directory, directory, *arguments):
    environment = os.environ | {"PYTHONPATH": str(site_directory)}
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, cwd=directory, env=environment, text=True)


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("output")


@pytest.fixture(scope="module")
def report(site_directory, output_directory):
    return json.loads(run_python(site_directory, output_directory, "-c", SESSION_AND_FIT_SCRIPT))


def test_the_wheel_runs_a_session_and_a_fit(report, site_directory, output_directory):
    assert report["file"].startswith(str(site_directory))
    assert (output_directory / "results" / "report.html").stat().st_size > 10_000


def test_the_wheel_has_every_source_file(site_directory):
    expected = {
        path.relative_to(SOURCE_DIRECTORY)
        for path in SOURCE_DIRECTORY.rglob("*.*", recurse_symlinks=True)
        if path.is_file() and path.suffix not in (".pyc", ".nbi", ".nbc", ".ts")
    }
    assert {path for path in expected if not (site_directory / "tradeoff" / path).exists()} == set()


def test_import_loads_no_dependency(report):
    assert {"numpy", "pydantic"}.isdisjoint(report["on_import"])


def test_a_session_loads_no_web_database_or_fitting_library(report):
    assert HEAVY_MODULES.isdisjoint(report["after_session"])
