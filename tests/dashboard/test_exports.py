"""Every export format, through the API and the CLI."""

import csv
import io
import json
import re
import zipfile
from contextlib import ExitStack

import httpx
import polars as pl
import pytest
from sqlalchemy import func, select
from typer.testing import CliRunner

from benchmarks.dashboard_fill import populate_database
from tests.support.dashboard import ITEMS, open_write_transaction, parse_csv_response
from tests.support.servers import Server, choose_response, wait_until
from tradeoff.cli.main import app
from tradeoff.design.session.export_rows import CHOICE_COLUMNS
from tradeoff.server.exports.catalogue import FILES
from tradeoff.server.storage.tables import bonuses, trials

RECRUITER_ID = "=cmd|' /C calc'!A0"


@pytest.fixture(scope="module")
def study(server):
    """Two participants complete delay, risk and items blocks. The second misses the first trial."""
    slug = server.create_study(
        {"kind": "alignment", "trials": 4, "catch_trials": 1},
        {"cost_type": "risk", "trials": 3},
        ITEMS | {"items": ["@SUM(1)", "Pear", "Cake"]},
        recruitment={"codes": {"finished": "SECRETCODE"}},
    )
    first, second = server.join(slug, RECRUITER_ID, submission="+1"), server.join(slug)
    first.request("PUT", "/events/c", {"kind": "comprehension", "name": "-x", "passed": False})
    second.submit_answer(None)
    for participant in (first, second):
        participant.finish_session(choose_response)
    return slug


def download_export(server, slug, name):
    return server.admin.get(f"/api/v1/studies/{slug}/exports/{name}").raise_for_status()


def list_decisions(server, slug):
    rows = server.fetch_export_rows(slug)
    return [r for r in rows if r["choice"] and r["catch"] == "0" and "decision" in r["phase"]]


def test_only_identities_csv_has_recruiter_ids_and_no_cell_is_a_formula(server, study):
    for name in (name for name in FILES if name.endswith((".csv", ".txt"))):
        text = download_export(server, study, name).text
        cells = [cell for row in csv.reader(io.StringIO(text)) for cell in row]
        assert len(text.splitlines()) > 1, name
        assert "calc" not in text
        assert not [cell for cell in cells if re.match(r"[=+@]|-[^\d]", cell)], name
    identity_rows = parse_csv_response(server.admin.get(f"/api/v1/studies/{study}/identities.csv"))
    assert {row["participant"] for row in identity_rows} == {
        r["participant"] for r in server.fetch_export_rows(study)
    }
    assert ("'" + RECRUITER_ID, "'+1") in [
        (row["recruiter_id"], row["submission"]) for row in identity_rows
    ]


def test_parquet_matches_the_csv_and_is_typed(server, study):
    parquet_table = pl.read_parquet(download_export(server, study, "trials.parquet").content)
    assert (parquet_table.schema["trial"], parquet_table.schema["rt_ms"]) == (pl.Int64, pl.Float64)
    csv_table = pl.read_csv(
        download_export(server, study, "trials.csv").content, schema=parquet_table.schema
    )
    assert parquet_table.with_columns(pl.col(pl.String).replace("", None)).equals(csv_table)


def test_the_hbayesdm_layout_has_delay_decisions_with_a_subject_for_each_phase(server, study):
    expected = [
        {
            "subjID": f"{row['participant']}_delay_{row['phase']}",
            "delay_later": row["cost_high"],
            "amount_later": row["reward_high"],
            "delay_sooner": row["cost_low"],
            "amount_sooner": row["reward_low"],
            "choice": {"low": "0", "high": "1"}[row["choice"]],
            "session_status": "finished",
        }
        for row in list_decisions(server, study)
        if row["cost_type"] == "delay"
    ]
    assert parse_csv_response(download_export(server, study, "hbayesdm.txt"), "\t") == expected


@pytest.mark.parametrize(
    ("package", "id_column", "lower"), [("hddm", "subj_idx", "0"), ("hssm", "participant_id", "-1")]
)
def test_the_diffusion_layouts_are_in_seconds_with_their_packages_codes(
    server, study, package, id_column, lower
):
    for name, rows, upper_choice in (
        (f"{package}.csv", list_decisions(server, study), "high"),
        (f"{package}-items.csv", server.fetch_export_rows(study, "items"), "yes"),
    ):
        exported = parse_csv_response(download_export(server, study, name))
        assert [(row[id_column], row["rt"], row["response"]) for row in exported] == [
            (row["participant"], "0.9", "1" if row["choice"] == upper_choice else lower)
            for row in rows
        ]


def test_the_export_tab_offers_the_hssm_files(server, study):
    page = server.admin.get(f"/admin/studies/{study}/export").text
    assert re.findall(r"/exports/(hssm[^\"]*)", page) == ["hssm.csv", "hssm-items.csv"]


@pytest.mark.parametrize("name", ["hbayesdm.txt", "hddm.csv", "hssm.csv"])
def test_other_tools_layouts_mark_unfinished_sessions(server, name):
    slug = server.create_study({"trials": 2})
    finished, unfinished = server.join(slug), server.join(slug)
    finished.finish_session()
    unfinished.submit_answer("low")
    rows = parse_csv_response(
        download_export(server, slug, name), "\t" if name.endswith(".txt") else ","
    )
    statuses = {next(iter(row.values())): row["session_status"] for row in rows}
    assert statuses == {finished.id: "finished", unfinished.id: "active"}


def test_the_trials_export_marks_the_trial_of_the_bonus(any_server):
    slug = any_server.create_study({"trials": 6}, bonus={"rate": 0.01, "cap": 10})
    (participant := any_server.join(slug)).finish_session()
    with open_write_transaction(any_server) as connection:
        query = select(bonuses.c.trial_number).where(bonuses.c.session_id == participant.id)
        paid_index = connection.scalar(query)
    rows = any_server.fetch_export_rows(slug)
    assert list(rows[0]) == [*CHOICE_COLUMNS, "paid"]
    assert [row["paid"] for row in rows] == [str(int(i == paid_index)) for i in range(6)]
    assert (
        pl.read_parquet(download_export(any_server, slug, "trials.parquet").content)["paid"].sum()
        == 1
    )


def test_the_psych_ds_dictionary_and_columns_match_both_ways(server, study):
    archive = zipfile.ZipFile(io.BytesIO(download_export(server, study, "psych-ds.zip").content))
    description = json.loads(archive.read("dataset_description.json"))
    assert (description["@context"], description["@type"]) == ("https://schema.org/", "Dataset")
    data = [name for name in archive.namelist() if name.startswith("data/")]
    assert all(re.fullmatch(r"data/([a-z]+-[A-Za-z0-9]+_)+data\.csv", name) for name in data)
    columns = {c for name in data for c in archive.read(name).decode().split()[0].split(",")}
    assert {variable["name"] for variable in description["variableMeasured"]} == columns
    rated = [v["name"] for v in description["variableMeasured"] if "own rating" in v["description"]]
    assert rated == ["taste", "health"]
    assert archive.read(data[0]) == download_export(server, study, "trials.csv").content
    assert not any(b"SECRETCODE" in archive.read(name) for name in archive.namelist())


def test_the_cli_and_the_api_export_the_same_bytes(server, study, tmp_path):
    def run_export(output_name, *options):
        arguments = ["export", study, "--out", str(tmp_path / output_name), *options]
        return CliRunner().invoke(
            app, arguments, env={"TRADEOFF_DATABASE_URL": server.database_url}
        )

    run_export("a.txt", "--table", "hbayesdm")
    assert (tmp_path / "a.txt").read_bytes() == download_export(
        server, study, "hbayesdm.txt"
    ).content
    run_export("dataset", "--table", "psych-ds")
    written = tmp_path / "dataset" / "data" / f"study-{study}_data.csv"
    assert written.read_bytes() == download_export(server, study, "trials.csv").content
    for name in (name for name in FILES if name.endswith(".parquet")):
        assert run_export(name, "--table", name.partition(".")[0]).exit_code == 0
        assert len(pl.read_parquet(tmp_path / name)) == len(
            server.fetch_export_rows(study, name[:-8])
        )


def test_an_empty_study_gives_files_with_headers(server_on_postgresql):
    server = server_on_postgresql
    slug = server.create_study()
    assert (
        pl.read_parquet(download_export(server, slug, "trials.parquet").content).columns[0]
        == "participant"
    )
    assert (
        zipfile.ZipFile(io.BytesIO(download_export(server, slug, "psych-ds.zip").content)).testzip()
        is None
    )


def test_a_large_export_streams_from_a_subprocess_and_aborts_on_failure(tmp_path, monkeypatch):
    database_url = f"sqlite:///{tmp_path}/large.db"
    monkeypatch.setattr("benchmarks.dashboard_fill.ORIGINAL_COUNT", 1)
    monkeypatch.setattr("benchmarks.dashboard_fill.DROPOUT_TRIAL_INDEX", 100)
    slug = populate_database(database_url, 800)
    path = f"/api/v1/studies/{slug}/exports/trials.csv"
    with Server(database_url) as server:
        with open_write_transaction(server) as connection:
            assert connection.scalar(select(func.count()).select_from(trials)) == 80_000
        assert server.admin.get(path).text.count("\n") == 80_001
        with server.admin.stream("GET", path) as truncated:
            (child,) = wait_until(lambda: server.list_processes()[1:])
            wait_until(lambda: child.nice() > server.list_processes()[0].nice())
            child.kill()
            with pytest.raises(httpx.RemoteProtocolError):
                truncated.read()
        with ExitStack() as abandoned:
            responses = [
                abandoned.enter_context(server.admin.stream("GET", path)) for _ in range(5)
            ]
            assert [response.status_code for response in responses] == [200, 200, 200, 200, 429]
        wait_until(lambda: not server.list_processes()[1:])
        for tab in ("", "/participants", "/bonuses"):
            assert server.admin.get(f"/admin/studies/{slug}{tab}").status_code == 200
        mapped_paths = " ".join(
            mapping.path for mapping in server.list_processes()[0].memory_maps()
        )
        assert not re.search("polars|scipy/|numba", mapped_paths)
