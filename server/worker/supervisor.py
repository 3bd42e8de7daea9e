"""Starting the fit workers of `serve`, and restarting those that exit."""

import logging
import multiprocessing
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from tradeoff.server.settings import Settings
from tradeoff.server.subprocesses.streaming import create_process_context

# Lazy, because only the worker processes use it.
lazy from tradeoff.server.worker.main import compute_default_process_count, run_worker

logger = logging.getLogger("tradeoff")

LEASE_SECONDS = 15

_POLL_INTERVAL_SECONDS = 0.2
_MIN_RESTART_INTERVAL_SECONDS = 2  # throttles a worker that crashes at startup
_SHUTDOWN_TIMEOUT_SECONDS = 5  # for a worker to requeue its fit


@contextmanager
def run_fit_workers(settings: Settings, serving: Callable[[], bool]) -> Iterator[None]:
    """Run `settings.fit_workers` workers. They start once `serving()` is true, so that they
    do not slow the server's startup."""
    stop_event = Event()
    threads = [
        Thread(target=_supervise_worker, args=(settings, serving, stop_event), daemon=True)
        for _ in range(settings.fit_workers)
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop_event.set()
        for thread in threads:
            thread.join()


def generate_worker_name() -> str:
    return secrets.token_hex(8)


def _supervise_worker(settings: Settings, serving: Callable[[], bool], stop_event: Event) -> None:
    # A replacement reuses `name`, so it reclaims the fit without waiting for the lease to expire.
    name, process, next_start_time = generate_worker_name(), None, 0.0
    while not stop_event.wait(_POLL_INTERVAL_SECONDS):
        if (process and process.is_alive()) or time.monotonic() < next_start_time or not serving():
            continue
        if process:
            logger.warning("A fit worker exited with code %s; restarting it", process.exitcode)
        next_start_time = time.monotonic() + _MIN_RESTART_INTERVAL_SECONDS
        process = multiprocessing.get_context("spawn").Process(
            target=_run_worker_process, args=(settings, name)
        )
        try:
            process.start()
        except OSError as error:
            logger.error("A fit worker could not start: %s", error)
            process = None
    if process:
        process.terminate()
        process.join(_SHUTDOWN_TIMEOUT_SECONDS)
        process.kill()


def _run_worker_process(settings: Settings, name: str) -> None:
    process_count = compute_default_process_count(settings.fit_workers)
    run_worker(create_process_context(settings), name, process_count, LEASE_SECONDS)
