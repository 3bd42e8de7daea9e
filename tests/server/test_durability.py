"""Durability of acknowledged responses, and safe database startup."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from threading import Timer

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.support.servers import TRADEOFF_COMMAND, PostgreSQL, Server, build_environment
from tests.support.traffic import Traffic, wait_for_answers
from tradeoff.server.app import create_app
from tradeoff.server.settings import Settings
from tradeoff.server.storage.database import Database
from tradeoff.server.storage.migrate import open_database
from tradeoff.server.storage.tables import metadata


def test_no_response_is_lost_to_kills_retries_or_concurrent_clients(database_url):
    with Server(database_url, workers=2) as server:
        slug = server.create_study({"kind": "alignment", "trials": 6}, bonus={"cap": 5})
        traffic = Traffic([server.url], slug, pair_count=5)
        wait_for_answers(traffic)
        workers = [p for p in server.list_processes() if "spawn_main" in " ".join(p.cmdline())]
        assert len(workers) == 2
        workers[0].kill()
        for _ in range(2):
            wait_for_answers(traffic)
            server.kill()
            server.start()
        wait_for_answers(traffic)
        traffic.wait_for_sessions()
    assert traffic.conflicts > 10
    traffic.check_database(database_url)


def test_sessions_continue_after_a_postgresql_crash(postgresql):
    with PostgreSQL() as cluster, Server(cluster.create_database()) as server:
        traffic = Traffic([server.url], server.create_study({"trials": 20}), pair_count=3)
        wait_for_answers(traffic)
        cluster.stop()
        assert server.client.get("/healthz").status_code == 503
        cluster.start()
        wait_for_answers(traffic)
        traffic.wait_for_sessions()
        traffic.check_database(server.database_url)


def test_the_migrations_build_the_tables_that_the_code_declares(database_url):
    create_app(Settings(database_url=database_url))  # imports every feature's tables
    with open_database(database_url).read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_concurrent_servers_migrate_once(database_url):
    # Each process blocks on stdin after its imports, so that the migrations overlap.
    script = (
        "import sys; from tradeoff.server.storage.migrate import open_database; "
        "print(flush=True); input(); open_database(sys.argv[1])"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [
        subprocess.Popen([sys.executable, "-c", script, database_url], **pipes) for _ in range(4)
    ]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.close()
    assert [process.wait() for process in processes] == [0] * 4


def test_enabling_wal_mode_waits_for_another_writer(tmp_path):
    writer = sqlite3.connect(tmp_path / "db", check_same_thread=False)
    writer.execute("CREATE TABLE anything (x)")
    writer.execute("BEGIN IMMEDIATE")
    Timer(0.3, writer.close).start()
    with closing(Database(f"sqlite:///{tmp_path}/db")) as database:
        database.use_write_ahead_log()
        with database.read() as connection:
            assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_a_database_from_a_newer_release_is_rejected(database_url):
    with open_database(database_url).write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    command = [*TRADEOFF_COMMAND, "serve", "--port", "0"]
    result = subprocess.run(
        command,
        env=build_environment(database_url=database_url),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert result.returncode == 1
    assert "newer tradeoff" in result.stderr


def test_default_worker_count_is_two_on_postgresql_and_one_on_sqlite(database_url):
    with Server(database_url, workers=None) as server:
        workers = [p for p in server.list_processes() if "spawn_main" in " ".join(p.cmdline())]
        assert len(workers) == (0 if database_url.startswith("sqlite") else 2)
