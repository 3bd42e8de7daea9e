"""Pages and exports with 3,000 participants and a million trials.

python -m benchmarks.dashboard [--postgresql] [--participants N]
"""

import argparse
import statistics
import tempfile
import threading
import time
import zipfile
from contextlib import ExitStack, suppress
from pathlib import Path

import polars as pl
import psutil

from benchmarks.dashboard_fill import populate_database
from tests.support.servers import PostgreSQL, Server, choose_response

REPEAT_COUNT = 7
ANSWERS_PER_SECOND = 100
PARTICIPANT_THREAD_COUNT = 10
EXPORTS = ("trials.csv", "trials.parquet", "psych-ds.zip", "hbayesdm.txt", "participants.csv")


def get_cpu_seconds(process):
    """Return the CPU time of `process` and of the children that it has waited for."""
    return sum(process.cpu_times()[:4])


def time_pages(server, slug):
    session = server.admin.get(f"/api/v1/studies/{slug}/exports/estimates.csv").text.split()[1]
    tabs = ("", "/participants", "/participants?show=flagged", "/design", "/edit", "/file")
    paths = [f"/studies/{slug}{tab}" for tab in (*tabs, "/fits", "/export", "/bonuses")]
    paths += [f"/sessions/{session.partition(',')[0]}", "/new-study", "/new-study/alignment"]
    process = server.list_processes()[0]
    print(f"{'page':48}{'first ms':>9}{'median ms':>11}{'CPU ms':>8}")
    for path in ("", *paths, "/fits", "/new-fit", "/team", "/log"):
        times, start_cpu_seconds = [], get_cpu_seconds(process)
        for _ in range(REPEAT_COUNT):
            start_time = time.perf_counter()
            server.admin.get(f"/admin{path}").raise_for_status()
            times.append(1000 * (time.perf_counter() - start_time))
        cpu_ms = 1000 * (get_cpu_seconds(process) - start_cpu_seconds) / REPEAT_COUNT
        print(
            f"{'/admin' + path:48}{times[0]:9.0f}{statistics.median(times[1:]):11.0f}{cpu_ms:8.0f}"
        )


def download_export(server, slug, name, target):
    """Download an export. Return the child process's RSS in MB, keyed by bytes received."""
    process, memory, last_sample_time = server.list_processes()[0], {}, 0
    path = f"/api/v1/studies/{slug}/exports/{name}"
    with server.admin.stream("GET", path, timeout=600) as response, target.open("wb") as file:
        for chunk in response.raise_for_status().iter_raw():
            file.write(chunk)
            if time.monotonic() > last_sample_time + 0.2:
                last_sample_time = time.monotonic()
                with suppress(psutil.Error):
                    rss_values = [child.memory_info().rss for child in process.children()]
                    memory[file.tell()] = max(rss_values, default=0) / 1e6
    return memory


def count_rows(path):
    if path.suffix == ".parquet":
        return pl.scan_parquet(path).select(pl.len()).collect().item()
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive, archive.open(archive.namelist()[0]) as file:
            return sum(1 for _ in file) - 1
    with path.open("rb") as file:
        return sum(1 for _ in file) - 1


def time_exports(server, slug, directory):
    process = server.list_processes()[0]
    trial_count = server.admin.get(f"/api/v1/studies/{slug}/progress").json()["trials"]
    print(
        f"\n{trial_count:,} trials are stored. Memory is the child's peak in each half of the file."
    )
    print(f"{'export':18}{'rows':>11}{'MB':>6}{'s':>7}{'CPU s':>7}{'memory MB':>12}{'server':>8}")
    for name in EXPORTS:
        start_time, start_cpu_seconds, target = (
            time.perf_counter(),
            get_cpu_seconds(process),
            directory / name,
        )
        memory = download_export(server, slug, name, target)
        wall_seconds, cpu_seconds, file_stat = (
            time.perf_counter() - start_time,
            get_cpu_seconds(process) - start_cpu_seconds,
            target.stat(),
        )
        first_half_mb, second_half_mb = (
            max(
                (
                    mb
                    for offset, mb in memory.items()
                    if (2 * offset > file_stat.st_size) == is_second_half
                ),
                default=0,
            )
            for is_second_half in (False, True)
        )
        print(
            f"{name:18}{count_rows(target):11,}{file_stat.st_size / 1e6:6.0f}"
            f"{wall_seconds:7.1f}{cpu_seconds:7.1f}"
            f"{first_half_mb:7.0f}{second_half_mb:5.0f}{process.memory_info().rss / 1e6:8.0f}"
        )


def measure_answer_latencies(server, workload):
    """Answer at a constant rate while `workload` runs. Return the latencies in ms, and the
    duration in seconds."""
    slug, latencies_ms, stop_event = server.create_study({"trials": 40}), [], threading.Event()

    def run_participant(next_answer_time):
        participant = server.join(slug)
        while not stop_event.wait(max(next_answer_time - time.perf_counter(), 0)):
            participant = participant if participant.trial else server.join(slug)
            start_time = time.perf_counter()
            participant.submit_answer(choose_response(participant.trial))
            latencies_ms.append(1000 * (time.perf_counter() - start_time))
            next_answer_time += PARTICIPANT_THREAD_COUNT / ANSWERS_PER_SECOND

    start_time = time.perf_counter()
    start_times = [
        start_time + index / ANSWERS_PER_SECOND for index in range(PARTICIPANT_THREAD_COUNT)
    ]
    threads = [threading.Thread(target=run_participant, args=[start]) for start in start_times]
    for thread in threads:
        thread.start()
    workload()
    stop_event.set()
    for thread in threads:
        thread.join()
    return latencies_ms, time.perf_counter() - start_time


def time_answers(server, slug, directory):
    def poll_study_page():
        for _ in range(4):
            server.admin.get(f"/admin/studies/{slug}")
            time.sleep(3)

    print(f"\n{'answers, during':24}{'per s':>9}{'median ms':>11}{'p95 ms':>8}{'s':>6}")
    for name, workload in {
        "nothing": lambda: time.sleep(8),
        "the live page": poll_study_page,
        "the full export": lambda: download_export(
            server, slug, EXPORTS[0], directory / "again.csv"
        ),
    }.items():
        latencies_ms, seconds = measure_answer_latencies(server, workload)
        quantiles = statistics.quantiles(latencies_ms, n=20)
        print(
            f"{name:24}{len(latencies_ms) / seconds:9.0f}"
            f"{quantiles[9]:11.1f}{quantiles[18]:8.1f}{seconds:6.0f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", action="store_true")
    parser.add_argument("--participants", type=int, default=3000)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = f"sqlite:///{directory / 'large.db'}"
        if arguments.postgresql:
            url = stack.enter_context(PostgreSQL()).create_database()
        start_time = time.perf_counter()
        slug = populate_database(url, arguments.participants)
        print(
            f"Filled in {time.perf_counter() - start_time:.0f} s. "
            f"Load {psutil.getloadavg()[0]:.1f}.\n"
        )
        server = stack.enter_context(Server(url))
        time_pages(server, slug)
        time_exports(server, slug, directory)
        time_answers(server, slug, directory)
        print(f"\nLoad {psutil.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    main()
