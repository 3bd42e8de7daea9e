import pytest
from typer.testing import CliRunner

from tradeoff.cli.main import app


@pytest.mark.parametrize("command_line", ["serve --port 0", "study list", "backup copy.db"])
def test_an_old_sqlite_gets_a_clear_error_and_no_database(command_line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr("tradeoff.server.process.run_server", lambda *_: pytest.fail("served"))
    if not command_line.startswith("serve"):
        (tmp_path / "lab.db").touch()
    old_paths = list(tmp_path.iterdir())
    environment = {"TRADEOFF_DATABASE_URL": "sqlite:///lab.db"}
    result = CliRunner().invoke(app, command_line.split(), env=environment, catch_exceptions=False)
    assert "needs SQLite 3.35 or later, and this Python uses 3.34.1" in result.stderr
    assert (result.exit_code, list(tmp_path.iterdir())) == (1, old_paths)
