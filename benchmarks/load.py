"""Load tests with Locust and the server on loopback.

python -m benchmarks.load [crowd|busy|soak] [--postgresql [--sync-ms MS]] [--seconds S]

crowd: 1,000 participants, on an empty database and on one with a million trials, for long enough
that their sessions finish and are fitted.
busy: 300 participants at 100 answers per second, while a large fit and full exports run.
soak: 1,000 participants for 20 minutes, with the server's memory.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import psycopg

from benchmarks.dashboard_fill import populate_database
from tests.support.servers import PostgreSQL, Server

JOINS_PER_SECOND = 100


def run_locust(server, user_count, interval_seconds, seconds):
    """Return a summary line. Statistics reset once all users have started, and include later
    joins."""
    slug = server.create_study({"trials": 40})
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "locust", "-f", Path(__file__).with_name("locustfile.py")]
        command += [
            "--headless",
            "--host",
            server.url,
            "--slug",
            slug,
            "--pace",
            str(interval_seconds),
        ]
        command += ["-u", str(user_count), "-r", str(JOINS_PER_SECOND), "--csv", f"{directory}/run"]
        command += ["-t", f"{seconds + user_count // JOINS_PER_SECOND}s", "--only-summary"]
        subprocess.run([*command, "--reset-stats"], capture_output=True, timeout=seconds + 120)
        with Path(directory, "run_stats.csv").open() as file:
            rows = {row["Name"]: row for row in csv.DictReader(file)}
    answer_row = rows["answer"]
    return (
        f"{user_count:,} participants, {float(answer_row['Requests/s']):.0f} answers/s: median "
        f"{answer_row['50%']} ms, p95 {answer_row['95%']} ms, p99 {answer_row['99%']} ms; "
        f"{rows['Aggregated']['Failure Count']} of {rows['Aggregated']['Request Count']} failed"
    )


def run_with_background_task(background_task, foreground_task):
    """Return `foreground_task()`, while a thread repeats `background_task()`."""
    stop_event = threading.Event()

    def repeat_task():
        while not stop_event.is_set():
            background_task()

    thread = threading.Thread(target=repeat_task)
    thread.start()
    try:
        return foreground_task()
    finally:
        stop_event.set()
        thread.join()


def run_crowd(server, seconds):
    print("empty:", run_locust(server, 1000, 3.5, seconds or 170))
    populate_database(server.database_url)
    print("a million trials:", run_locust(server, 1000, 3.5, seconds or 170))


def run_busy(server, seconds):
    populate_database(server.database_url)
    fit = server.admin.post("/api/v1/fits", json={"kind": "alignment", "study": "large"}).json()

    def download_export():
        with server.admin.stream("GET", "/api/v1/studies/large/exports/trials.csv") as response:
            for _ in response.raise_for_status().iter_raw():
                pass

    print(
        run_with_background_task(
            download_export, lambda: run_locust(server, 300, 2.85, seconds or 60)
        )
    )
    print("The fit:", server.admin.get(f"/api/v1/fits/{fit['id']}").json()["progress"])


def run_soak(server, seconds):
    megabytes, seconds = [], seconds or 1200

    def sample_memory():
        time.sleep(seconds / 10)
        with suppress(psutil.NoSuchProcess):
            megabytes.append(
                round(sum(p.memory_info().rss for p in server.list_processes()) / 2**20)
            )

    print(run_with_background_task(sample_memory, lambda: run_locust(server, 1000, 3.5, seconds)))
    print("MB in all of the server's processes, at each tenth:", megabytes[:10])


if __name__ == "__main__":
    scenarios = {"crowd": run_crowd, "busy": run_busy, "soak": run_soak}
    parser = argparse.ArgumentParser()
    parser.add_argument("run", nargs="?", default="crowd", choices=scenarios)
    parser.add_argument("--postgresql", action="store_true")
    parser.add_argument(
        "--sync-ms", type=int, default=0, help="Commit delay that simulates a slow disk"
    )
    parser.add_argument("--seconds", type=int)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    with ExitStack() as stack:
        url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/tradeoff.db"
        if options.postgresql:
            url = stack.enter_context(PostgreSQL()).create_database()
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute("ALTER ROLE postgres SET commit_siblings = 0")
                connection.execute(f"ALTER ROLE postgres SET commit_delay = {options.sync_ms}000")
        server = stack.enter_context(Server(url, workers=options.workers, fit_workers=1))
        scenarios[options.run](server, options.seconds)
