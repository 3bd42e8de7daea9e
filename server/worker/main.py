"""A fit worker's main process, which renews leases and stores results while subprocesses compute.

Queued fits and automatic session fits use separate subprocesses, so neither blocks the other.
"""

import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from threading import Event, Thread

from tradeoff.analysis.execution.process_lifetime import call_on_parent_exit
from tradeoff.server.context import AppContext
from tradeoff.server.fits.uploads import expire_uploads
from tradeoff.server.logs import configure_logs
from tradeoff.server.populations.refresh import refresh_populations
from tradeoff.server.subprocesses.pool import TaskSubprocess
from tradeoff.server.worker.job import FitJob, describe_error
from tradeoff.server.worker.leases import claim_fit, expire_leases
from tradeoff.server.worker.session_fitter import SessionFitter

logger = logging.getLogger("tradeoff")

_QUEUE_POLL_SECONDS = 0.25
_SESSION_POLL_SECONDS = 1
_POPULATION_POLL_SECONDS = 3
_UPLOAD_EXPIRY_POLL_SECONDS = 60
_SUBPROCESS_IDLE_SECONDS = 10
_MAX_DEFAULT_PROCESS_COUNT = 4


def compute_default_process_count(worker_count: int = 1) -> int:
    """Return the number of processes per fit. One core is reserved for serving participants."""
    return max(1, min(_MAX_DEFAULT_PROCESS_COUNT, ((os.cpu_count() or 1) - 1) // worker_count))


def run_worker(
    context: AppContext,
    name: str,
    process_count: int,
    lease_seconds: float,
    on_ready: Callable[[], object] = lambda: None,
) -> None:
    """Run until SIGTERM, SIGINT or the exit of the `serve` process that started this one."""
    configure_logs(context.settings.log_level)
    stop_event = Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: stop_event.set())
    call_on_parent_exit(stop_event.set)
    with (
        closing(TaskSubprocess(context, _SUBPROCESS_IDLE_SECONDS, can_spawn=True)) as queue_process,
        closing(TaskSubprocess(context, _SUBPROCESS_IDLE_SECONDS)) as session_process,
    ):
        has_expired_leases = False

        def run_next_fit() -> bool:
            nonlocal has_expired_leases
            # Inside the loop, so that it is retried if the database is unavailable at startup.
            if not has_expired_leases:
                expire_leases(context.database, name)
                has_expired_leases = True
            if lease := claim_fit(context.database, name, lease_seconds):
                FitJob(lease, queue_process, stop_event, process_count).run()
            return lease is not None

        loops = (
            (run_next_fit, _QUEUE_POLL_SECONDS),
            (SessionFitter(context, session_process, stop_event).fit_batch, _SESSION_POLL_SECONDS),
            (partial(refresh_populations, context, session_process), _POPULATION_POLL_SECONDS),
            (partial(expire_uploads, context), _UPLOAD_EXPIRY_POLL_SECONDS),
        )
        threads = [Thread(target=_run_loop, args=(*loop, stop_event)) for loop in loops]
        for thread in threads:
            thread.start()
        on_ready()
        # Windows delivers no signal to a thread that waits without a timeout.
        while not stop_event.is_set():
            time.sleep(0.2)
        for thread in threads:
            thread.join()


def _run_loop(step: Callable[[], bool | None], interval_seconds: float, stop_event: Event) -> None:
    """Call `step` every `interval_seconds`, or immediately again if it returns True.

    An exception does not end the loop, and is logged unless it repeats the previous one.
    """
    last_error = None
    while not stop_event.is_set():
        try:
            has_more, last_error = step(), None
        except Exception as error:
            if (description := describe_error(error)) != last_error:
                logger.error("The fit worker will retry after an error: %s", description)
            has_more, last_error = False, description
        if not has_more:
            stop_event.wait(interval_seconds)
