"""A low-priority subprocess that runs one task and streams its output to the parent.

The task therefore does not hold the GIL of the process that serves participants.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import IO

# Lazy, so that a subprocess lowers its priority before these slow imports run.
lazy from tradeoff.server.context import AppContext
lazy from tradeoff.server.logs import configure_logs
lazy from tradeoff.server.settings import Settings
lazy from tradeoff.server.storage.database import Database

type StreamingTask[Argument] = Callable[[AppContext, Argument, IO[bytes]], None]

_NICENESS = 15


def start_streaming_process[Argument](
    database_url: str, task: StreamingTask[Argument], argument: Argument
) -> subprocess.Popen[bytes]:
    """Run `task(context, argument, output)` in a new process, whose `stdout` is `output`.

    `task` and `argument` must be picklable.
    """
    # Sent on stdin: other users can read a command line, and the URL may contain a password.
    payload = pickle.dumps((database_url, task, argument))
    process = subprocess.Popen(
        # -P keeps the working directory off `sys.path`, where its files could shadow modules.
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"},
        creationflags=getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0),
    )
    assert process.stdin is not None
    with process.stdin:
        process.stdin.write(payload)
    return process


def raise_gc_threshold() -> None:
    """Collect less often. An export allocates millions of rows with no reference cycles, and at
    the default threshold a third of its time is garbage collection."""
    gc.set_threshold(100_000)


def lower_priority(niceness: int) -> None:
    """Call this before `create_process_context`, whose imports take as long as a small fit."""
    if hasattr(os, "nice"):
        os.nice(niceness)


def create_process_context(settings: Settings) -> AppContext:
    """Configure logging and open the database in a process that the server started."""
    configure_logs(settings.log_level)
    return AppContext(settings, Database(settings.database_url))


def _run_task() -> None:
    raise_gc_threshold()
    lower_priority(_NICENESS)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # exit on Ctrl-C without a traceback
    database_url, task, argument = pickle.load(sys.stdin.buffer)  # imports the task's module
    task(create_process_context(Settings(database_url=database_url)), argument, sys.stdout.buffer)


if __name__ == "__main__":
    _run_task()
