"""The `serve`, `study` and `export` commands."""

import json
import os
import re
import subprocess
import sys

import httpx
import pytest
from typer.testing import CliRunner

from tests.support.servers import TRADEOFF_COMMAND, Server, build_environment, make_unique_name
from tradeoff.cli.main import app
from tradeoff.study_file import list_template_names, load_template_study

# With a byte order mark and CRLF command_line endings, as Notepad saves it.
STUDY = (
    '\ufeffslug = "{slug}"\r\n[[blocks]]\r\n'
    'kind = "decision"\r\ncost_type = "risk"\r\ntrials = {trials}\r\n'
)


def test_the_demo_needs_no_setup_and_creates_its_token_once():
    with Server("", "--demo", admin_token="") as server:
        token = re.search(r"Admin token.*: (\S+)", server.read_log())[1]
        assert httpx.get(re.search(r"Try the task: (\S+)", server.read_log())[1]).status_code == 200
        participant = server.join("demo", "p")
        participant.submit_answer("low")
        server.kill()
        server.start()
        assert token not in server.read_log()
        assert "Admin token" not in server.read_log()
        path = f"{participant.path}/estimates"
        assert server.admin.get(path).status_code == 401
        estimates = server.client.get(path, headers={"Authorization": f"Bearer {token}"}).json()
        assert estimates[0]["trials"] == 1


def test_study_commands_take_effect_on_a_running_server(server, tmp_path):
    slug, file = make_unique_name("file"), tmp_path / "study.toml"
    file.write_bytes(STUDY.format(slug=slug, trials=3).encode())
    assert "up to 3 trials" in server.run_command("study", "check", file).stdout
    assert f"/s/{slug}?PROLIFIC_PID=" in server.run_command("study", "create", file).stdout
    assert len(server.join(slug, "p").finish_session()) == 3
    changed = {"slug": slug, "blocks": [{"kind": "decision", "cost_type": "risk", "trials": 2}]}
    (file := tmp_path / "study.JSON").write_text(json.dumps(changed))
    assert "version 2, open" in server.run_command("study", "update", file).stdout
    assert len(server.join(slug).finish_session()) == 2
    assert f"/s/{slug}#resume=" in server.run_command("study", "resume-link", slug, "p").stdout


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (STUDY.format(slug="a", trials=0), "blocks.0.trials: must be at least 1"),
        ("slug = pilot", "is not TOML in UTF-8 or UTF-16: Invalid value (at line 1"),
        (None, "No such file"),
    ],
    ids=["field", "syntax", "missing"],
)
def test_an_invalid_file_is_reported_without_a_traceback(server, tmp_path, text, expected_message):
    if text:
        (tmp_path / "study.toml").write_bytes(text.encode())
    result = server.run_command("study", "check", tmp_path / "study.toml")
    assert result.returncode == 1
    assert expected_message in result.stderr
    assert "Traceback" not in result.stderr


def test_a_port_in_use_is_named(server, tmp_path):
    command = [*TRADEOFF_COMMAND, "serve", "--port", str(server.port)]
    result = subprocess.run(
        command, env=build_environment(), cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.returncode, "try another --port" in result.stderr) == (1, True)


@pytest.mark.parametrize("name", list_template_names())
def test_a_template_study_can_be_finished(server, name):
    study = json.loads(load_template_study(name).to_resolved_json()) | {
        "slug": make_unique_name(name)
    }
    server.admin.post("/api/v1/studies", json=study).raise_for_status()
    participant = server.join(study["slug"])
    assert len(participant.finish_session()) == {"alignment": 360, "food": 336}.get(name, 30)
    assert participant.fetch_view()["ending"]["code"]


@pytest.mark.parametrize(
    ("module", "forbidden_modules"),
    [
        ("cli.main", "numpy pydantic fastapi sqlalchemy"),
        ("server.app", "scipy numba polars plotly"),
        ("server.worker.main", "scipy numba polars plotly"),
        # A subprocess imports these two modules before it lowers its priority.
        ("server.subprocesses.pool", "numpy pydantic fastapi sqlalchemy"),
        ("server.subprocesses.streaming", "numpy pydantic fastapi sqlalchemy"),
    ],
)
def test_entry_points_do_not_import_heavy_libraries(module, forbidden_modules):
    script = f"import sys, tradeoff.{module}; print(*sys.modules)"
    imported_modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True
    ).stdout
    assert f"tradeoff.{module}" in imported_modules.split()
    assert not set(imported_modules.split()) & set(forbidden_modules.split())


def test_export_reports_a_missing_database_and_creates_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TRADEOFF_DATABASE_URL", raising=False)
    result = CliRunner().invoke(app, ["export", "pilot", "--out", "trials.csv"])
    assert (result.exit_code, "there is no database" in result.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == []


def test_the_identities_file_is_readable_only_by_its_owner(server, tmp_path):
    arguments = [
        "export",
        server.create_study(),
        "--table",
        "identities",
        "--out",
        str(tmp_path / "i"),
    ]
    CliRunner().invoke(app, arguments, env={"TRADEOFF_DATABASE_URL": server.database_url})
    assert (tmp_path / "i").stat().st_mode & 0o077 == 0


def test_only_the_first_study_in_a_directory_reports_a_new_database(tmp_path, monkeypatch):
    def create_study(slug, **settings):
        (tmp_path / "a.toml").write_bytes(STUDY.format(slug=slug, trials=3).encode())
        unset = {"TRADEOFF_DATABASE_URL": None, "TRADEOFF_PUBLIC_URL": None}
        return CliRunner().invoke(app, ["study", "create", "a.toml"], env=unset | settings).stderr

    monkeypatch.chdir(tmp_path)
    file = tmp_path.resolve() / "tradeoff-data" / "tradeoff.db"
    first = create_study("a")
    assert f"Made a new database, {file}" in first
    assert "set TRADEOFF_PUBLIC_URL" in first
    assert create_study("b", TRADEOFF_PUBLIC_URL="https://lab.example") == f"Database: {file}\n"


@pytest.mark.parametrize(
    ("command_line", "expected_message", "expected_files"),
    [
        ("{slug} --out a.csv", "Wrote the trials export of {slug} to a.csv", ["a.csv"]),
        ("{slug} --out a.xlsx", "written as .csv or .parquet, not as .xlsx", []),
        ("{slug} --out a.csv --table psych-ds", "written as .zip or a directory", []),
        ("{slug} --out a.csv --table bonuses", "Bonuses tab", []),
        ("{slug} --out a.csv --table trails", "use one of trials", []),
        ("mistyped --out a.csv", "which has {slug}", []),
    ],
)
def test_export_reports_its_output_or_its_error(
    server, tmp_path, monkeypatch, command_line, expected_message, expected_files
):
    monkeypatch.chdir(tmp_path)
    slug, settings = server.create_study(), {"TRADEOFF_DATABASE_URL": server.database_url}
    result = CliRunner().invoke(
        app, ["export", *command_line.format(slug=slug).split()], env=settings
    )
    assert expected_message.format(slug=slug) in result.stderr
    assert result.exit_code == (0 if expected_files else 1)
    assert [path.name for path in tmp_path.iterdir()] == expected_files


def test_a_broken_pipe_prints_no_error():
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    command = [*TRADEOFF_COMMAND, "study", "template", "delay"]
    result = subprocess.run(command, stdout=write_fd, stderr=subprocess.PIPE)
    os.close(write_fd)
    assert result.stderr == b""
