"""Backups, logs, metrics, shutdown and a full disk."""

import json
import signal
import socket
import sqlite3
import subprocess
import sys

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import MetaData, select

from tests.support.servers import TRADEOFF_COMMAND, Server, build_environment, wait_until
from tests.support.traffic import Traffic, wait_for_answers
from tradeoff.server.storage.database import Database


def run_cli(database_url, *arguments):
    command = [*TRADEOFF_COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, env=build_environment(database_url=database_url), capture_output=True, text=True
    )


def dump_tables(database_url):
    tables = MetaData()
    with Database(database_url).read() as connection:
        tables.reflect(connection)
        return {
            name: sorted(map(repr, connection.execute(select(table))))
            for name, table in tables.tables.items()
        }


@pytest.mark.parametrize("source", ["sqlite", "postgresql"])
def test_a_backup_under_load_restores_into_the_other_backend(source, postgresql, tmp_path):
    urls = [f"sqlite:///{tmp_path}/live.db", postgresql.create_database()]
    source_url, target_url = urls if source == "sqlite" else urls[::-1]
    backup_path = tmp_path / "backup.db"
    with Server(source_url) as source_server:
        slug = source_server.create_study({"kind": "alignment", "trials": 10}, bonus={"cap": 5})
        unfinished = source_server.join(slug, "waiting")
        unfinished.submit_answer("low")
        traffic = Traffic([source_server.url], slug, pair_count=2, pause_seconds=0.02)
        wait_for_answers(traffic)
        acknowledged_count = len(traffic.acknowledged)
        assert run_cli(source_url, "backup", backup_path).returncode == 0
        traffic.wait_for_sessions()
        expected = unfinished.finish_session()
    assert [path.name for path in tmp_path.glob("backup*")] == ["backup.db"]
    # `answered` equals the trial count in every session only if the snapshot is consistent.
    count_query = (
        "SELECT answered, (SELECT count(*) FROM trials WHERE session_id = id) FROM sessions"
    )
    count_rows = sqlite3.connect(backup_path).execute(count_query).fetchall()
    assert all(answered == trials for answered, trials in count_rows)
    assert sum(trials for _, trials in count_rows) > acknowledged_count
    with Server(target_url) as target_server:
        assert "Restored 1 study " in run_cli(target_url, "restore", backup_path).stdout
        assert dump_tables(target_url) == dump_tables(f"sqlite:///{backup_path}")
        assert target_server.join(slug, "waiting").finish_session() == expected
        target_server.join(
            target_server.create_study()
        ).finish_session()  # new ids do not collide with restored ones
        second_restore = run_cli(target_url, "restore", backup_path)
        assert (second_restore.returncode, "restore into a new one" in second_restore.stderr) == (
            1,
            True,
        )


def test_backup_and_restore_reject_invalid_paths(server, tmp_path):
    (text_file := tmp_path / "notes.txt").write_text("existing content")
    missing_url = f"sqlite:///{tmp_path}/nowhere.db"
    for url, arguments, expected_message in [
        (missing_url, ("backup", tmp_path / "new.db"), "there is no database"),
        (server.database_url, ("backup", text_file), "never overwrites"),
        (missing_url, ("restore", text_file), "could not be copied as a tradeoff database"),
    ]:
        result = run_cli(url, *arguments)
        assert (result.returncode, expected_message in result.stderr) == (1, True), result.stderr
    assert text_file.read_text() == "existing content"


def test_logs_are_json_without_secrets_and_metrics_sum_over_workers(tmp_path):
    with Server(f"sqlite:///{tmp_path}/db", workers=2, log_level="info") as server:
        slug = server.create_study({"trials": 20})
        server.client.headers["Connection"] = "close"
        server.client.get(f"/s/{slug}?PROLIFIC_PID=5f3a-recruiter")
        participant = server.join(slug, "5f3a-recruiter")
        participant.finish_session()
        assert server.client.get("/metrics").status_code == 401
        families = text_string_to_metric_families(server.admin.get("/metrics").text)
        values = {
            (sample.name, *sorted(sample.labels.values())): sample.value
            for family in families
            for sample in family.samples
        }
        sqlite3.connect(tmp_path / "db").execute("ALTER TABLE events RENAME COLUMN data TO gone")
        assert participant.request("GET").status_code == 503
        wait_until(lambda: '"status": 503' in server.read_log())
        output = server.read_log()
    route = "/api/v1/sessions/{id}/trials/{index}/response"
    assert values["tradeoff_request_seconds_count", route, "200", "PUT"] == 20
    assert values["tradeoff_answers", "finished", slug] == 20
    lines = [json.loads(line) for line in output[output.index("{") :].splitlines()]
    assert sum(line.get("route") == route for line in lines) == 20
    for secret in (
        "5f3a",
        participant.joined["token"],
        participant.id,
        "a-token-for-tests",
        "127.0.0.1",
    ):
        assert secret not in json.dumps(lines)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")
def test_shutdown_completes_an_in_flight_request(tmp_path):
    with Server(f"sqlite:///{tmp_path}/db") as server:
        participant, body = server.join(server.create_study()), b'{"choice": "low"}'
        request_head = (
            f"PUT {participant.path}/trials/0/response HTTP/1.1\r\nHost: x\r\n"
            "Expect: 100-continue\r\n"
            f"Authorization: {participant.headers['Authorization']}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        with socket.create_connection(("127.0.0.1", server.port)) as client_socket:
            client_socket.sendall(request_head.encode())
            assert client_socket.recv(100).startswith(b"HTTP/1.1 100")
            server.process.send_signal(signal.SIGTERM)
            wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", server.port)))
            client_socket.sendall(body)
            assert client_socket.recv(100).startswith(b"HTTP/1.1 200")
        assert server.process.wait(20) == 0
        server.start()
        assert participant.fetch_view()["trial"]["index"] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="prlimit requires Linux")
def test_an_answer_that_cannot_be_written_is_not_acknowledged(tmp_path):
    with Server(f"sqlite:///{tmp_path}/db") as server:
        slug = server.create_study()
        participant, process = server.join(slug), server.list_processes()[0]
        process.rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))
        reply = participant.put_response(0, "low")
        assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
        process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
        participant.submit_answer("high")
        assert [row["choice"] for row in server.fetch_export_rows(slug)] == ["high"]
