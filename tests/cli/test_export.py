"""Which files `tradeoff export` may overwrite."""

import errno
from pathlib import Path

import pytest
from sqlalchemy import update
from typer.testing import CliRunner

from tests.support.dashboard import open_write_transaction
from tradeoff.cli.main import app
from tradeoff.server.access.tables import audit_entries

TARGETS = [
    ("trials", "a.csv"),
    ("trials", "a.parquet"),
    ("hbayesdm", "a.txt"),
    ("hssm", "a.csv"),
    ("identities", "a.csv"),
    ("psych-ds", "a.zip"),
    ("psych-ds", "dataset"),
]


@pytest.fixture
def export(server, tmp_path, monkeypatch):
    def run_export(slug, table="trials", name="a.csv", *options):
        arguments = ["export", slug, "--table", table, "--out", name, *options]
        environment = {"TRADEOFF_DATABASE_URL": server.database_url}
        return CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False)

    monkeypatch.chdir(tmp_path)
    return run_export


@pytest.fixture
def slug(server):
    server.join(slug := server.create_study({"trials": 2})).finish_session()
    return slug


def read_tree():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def remove_logged_hashes(server, slug, detail):
    """Rewrite the audit entries as a release that logged no hashes wrote them."""
    entries = (audit_entries.c.subject == slug, audit_entries.c.action.startswith("export"))
    with open_write_transaction(server) as connection:
        connection.execute(update(audit_entries).where(*entries).values(detail=detail))


@pytest.mark.parametrize(("table", "name"), TARGETS)
def test_the_same_export_overwrites_its_previous_output(server, export, slug, table, name):
    export(slug, table, name)
    old_files = read_tree()
    server.join(slug).finish_session()
    assert export(slug, table, name).exit_code == 0
    assert read_tree().keys() == old_files.keys()
    assert read_tree() != old_files


@pytest.mark.parametrize(("table", "name"), TARGETS)
def test_another_studys_export_is_kept(server, export, slug, table, name):
    export(slug, table, name)
    old_files = read_tree()
    result = export(server.create_study(), table, name)
    assert (result.exit_code, "--replace" in result.stderr) == (1, True)
    assert read_tree() == old_files


@pytest.mark.parametrize("job", [("participants", "a.csv"), ("trials", "a.csv", "--excluded")])
def test_another_export_of_the_same_study_is_kept(export, slug, job):
    export(slug, *job)
    assert export(slug).exit_code == 1


def test_an_edited_export_is_overwritten_only_with_replace(export, slug):
    export(slug)
    original = Path("a.csv").read_text()
    Path("a.csv").write_text(original.replace("finished", "checked"))
    assert export(slug).exit_code == 1
    assert export(slug, "trials", "a.csv", "--replace").exit_code == 0
    assert Path("a.csv").read_text() == original


def test_replacing_a_dataset_removes_its_files_and_no_others(server, export, slug):
    export(slug, "psych-ds", "dataset")
    Path("dataset/data/study-x_description-survey_data.csv").write_text("mine")
    assert export(server.create_study(), "psych-ds", "dataset", "--replace").exit_code == 0
    assert [name for name in read_tree() if f"study-{slug}_" in name] == []
    assert b"mine" in read_tree().values()


@pytest.mark.parametrize(("table", "name"), TARGETS[:-1])
def test_an_earlier_releases_output_is_recognized(server, export, slug, table, name):
    export(slug, table, name)
    remove_logged_hashes(server, slug, "" if table == "identities" else table + Path(name).suffix)
    assert export(slug, table, name).exit_code == 0


@pytest.mark.parametrize("content", ["another study", "another table", "not a table"])
def test_an_earlier_releases_log_entry_does_not_cover_other_files(server, export, slug, content):
    export(slug, "trials", "b.csv")
    remove_logged_hashes(server, slug, "trials.csv")
    if content == "another study":
        server.join(other_slug := server.create_study({"trials": 2})).finish_session()
        export(other_slug)
    elif content == "another table":
        export(slug, "participants")
    else:
        Path("a.csv").write_bytes(b'\xff\x00"')
    assert "--replace" in export(slug).stderr


def test_a_locked_file_diverts_the_export_to_a_numbered_name(server, export, slug, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError(errno.EACCES, "used by another process")

    export(slug)
    server.join(slug).finish_session()
    monkeypatch.setattr(Path, "replace", raise_permission_error)
    result = export(slug)
    assert (result.exit_code, "a-2.csv" in result.stderr) == (1, True)
    assert {name: text.count(b"\n") for name, text in read_tree().items()} == {
        "a.csv": 3,
        "a-2.csv": 5,
    }
