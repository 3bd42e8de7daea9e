"""The cost and fault recovery of fit jobs, on a real server with a large study.

python -m benchmarks.jobs [--participants 3000] [--postgresql]
"""

import argparse
import secrets
import tempfile
import time
from contextlib import ExitStack, contextmanager
from threading import Event, Thread

import numpy as np
import psutil
from sqlalchemy import delete, func, insert, select

from tests.support import fit_jobs as jobs
from tests.support.servers import PostgreSQL, Server, wait_until
from tradeoff.server.fits.erasure import erase_from_fits
from tradeoff.server.fits.tables import session_fits
from tradeoff.server.storage.database import Database
from tradeoff.server.storage.tables import sessions, trials

TRIAL_COUNT = 40
UNFITTED_COUNT = 100
ONE_MODEL = {"models": ["hyperbolic"], "hierarchical": False}


def add_copies(database, count):
    """Copy the stored sessions, as finished an hour ago. All but `UNFITTED_COUNT` get a fit."""
    with database.write() as connection:
        session_rows = connection.execute(select(sessions)).mappings().all()
        trial_rows = connection.execute(select(trials)).mappings().all()
        for index in range(count):
            session_row, session_id = (
                session_rows[index % len(session_rows)],
                f"s{secrets.token_hex(7)}",
            )
            copied_trials = [
                {**a, "session_id": session_id}
                for a in trial_rows
                if a["session_id"] == session_row["id"]
            ]
            connection.execute(
                insert(sessions), {**session_row, "id": session_id, "ended_at": time.time() - 3600}
            )
            connection.execute(insert(trials), copied_trials)
            if index >= UNFITTED_COUNT - len(session_rows):
                fit_row = {"session_id": session_id, "fitted_at": 0, "outcome": "{}"}
                connection.execute(insert(session_fits), fit_row)


def get_cpu_seconds(process):
    return sum(process.cpu_times()[:2])


@contextmanager
def print_duration(label):
    start_time = time.perf_counter()
    yield
    print(f"{label}: {time.perf_counter() - start_time:.3f} s", flush=True)


@contextmanager
def measure_answer_latency(server, label):
    """Answer 50 times per second in a separate study, and print the latencies on exit."""
    slug, stop, latencies_ms = server.create_study({"trials": 200}), Event(), []

    def run_participants():
        participant = server.join(slug)
        while not stop.wait(0.02):
            participant = participant if participant.trial else server.join(slug)
            start_time = time.perf_counter()
            participant.submit_answer("low" if len(latencies_ms) % 2 else "high")
            latencies_ms.append(1000 * (time.perf_counter() - start_time))

    thread = Thread(target=run_participants)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    p95, maximum = np.percentile(latencies_ms, [95, 100])
    print(f"Answers {label}: p95 {p95:.0f} ms, max {maximum:.0f} ms, of {len(latencies_ms)}")


def measure_sessions(server, database, worker, participant_count):
    def count_fitted():
        with database.read() as connection:
            return connection.scalar(select(func.count()).select_from(session_fits))

    initial_count = wait_until(
        lambda: (count := count_fitted()) > participant_count - UNFITTED_COUNT and count, 300, 0.2
    )
    (child,) = jobs.list_spawned_children(worker)
    start_cpu_seconds = get_cpu_seconds(child) + get_cpu_seconds(worker)
    wait_until(lambda: count_fitted() == participant_count, 3600, interval_seconds=1)
    seconds_per_fit = (get_cpu_seconds(child) + get_cpu_seconds(worker) - start_cpu_seconds) / (
        participant_count - initial_count
    )
    with database.read() as connection:
        size = connection.scalar(select(func.max(func.length(session_fits.c.outcome))))
    print(f"Automatic session fit: {1000 * seconds_per_fit:.0f} ms of CPU, at most {size} bytes")
    wait_until(lambda: not jobs.list_spawned_children(worker))
    start_cpu_seconds = get_cpu_seconds(worker)
    time.sleep(20)
    print(f"Idle worker: {(get_cpu_seconds(worker) - start_cpu_seconds) / 20:.1%} of a core")
    memory = sum(process.memory_info().rss for process in server.list_processes())
    print(f"Server and idle worker: {memory / 2**20:.0f} MB resident", flush=True)


def measure_queue(server, database, worker, slug):
    with measure_answer_latency(server, "with no fit"):
        time.sleep(5)
    with (
        measure_answer_latency(server, "during the fit"),
        print_duration("The study's fit, from POST to done"),
    ):
        with print_duration("POST"):
            fit_id = jobs.submit_fit(server, study=slug, settings=ONE_MODEL)
        jobs.wait_for_fit_status(server, fit_id)
    with print_duration("Downloading every file"):
        expected_files = jobs.download_fit_files(server, fit_id)
    print(f"Its files: {sum(map(len, expected_files.values())) / 2**20:.0f} MB")

    second_fit_id = jobs.submit_fit(server, study=slug, settings=ONE_MODEL)
    start_time = jobs.wait_for_fit_stage(server, second_fit_id)["started_at"]
    with print_duration("From kill -9 to a new worker's start"):
        worker.kill()
        jobs.wait_for_fit(server, second_fit_id, lambda fit: fit["started_at"] != start_time)
    is_identical = jobs.download_fit_files(server, second_fit_id) == expected_files
    print(f"Identical files after kill -9: {is_identical}")

    erased_id = jobs.download_fit_rows(server, fit_id)[0]["participant"]
    with print_duration("Erasing one participant from both fits"), database.write() as connection:
        erase_from_fits(connection, erased_id)
        connection.execute(delete(sessions).where(sessions.c.id == erased_id))
    jobs.wait_for_fit_stage(server, fit_id)
    (worker,) = jobs.list_spawned_children(server.list_processes()[0])
    children = jobs.list_spawned_children(worker)
    with print_duration("From DELETE to the computation's end"):
        server.admin.delete(f"{jobs.FITS_PATH}/{fit_id}")
        wait_until(lambda: any(map(jobs.has_exited, children)), interval_seconds=0.01)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--participants", type=int, default=3000)
    parser.add_argument("--postgresql", action="store_true")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/lab.db"
        if arguments.postgresql:
            url = stack.enter_context(PostgreSQL()).create_database()
        database, rng = Database(url), np.random.default_rng(0)
        with Server(url) as server:
            slug = server.create_study({"trials": TRIAL_COUNT})
            for rate in np.exp(rng.normal(-4.5, 1, 10)):

                def choose_option(trial, rate=rate):
                    reward_low, cost_low, reward_high, cost_high = trial["offer"].values()
                    value_difference = reward_low / (1 + rate * cost_low) - reward_high / (
                        1 + rate * cost_high
                    )
                    return "low" if value_difference > rng.logistic(0, 3) else "high"

                server.join(slug).finish_session(choose_option)
        add_copies(database, arguments.participants - 10)
        server = stack.enter_context(Server(url, fit_workers=1))
        (worker,) = wait_until(lambda: jobs.list_spawned_children(server.list_processes()[0]))
        load = psutil.getloadavg()[0]
        print(f"{arguments.participants} participants, {TRIAL_COUNT} trials each; load {load:.1f}")
        measure_sessions(server, database, worker, arguments.participants)
        measure_queue(server, database, worker, slug)


if __name__ == "__main__":
    main()
