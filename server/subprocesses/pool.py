"""Reusable low-priority subprocesses that run CPU-bound tasks and can be killed at any time.

Tasks only read the database, and send their output to the parent to store. A low-priority process
that was descheduled while holding SQLite's write lock would block every participant.
"""

import logging
import multiprocessing
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from functools import cache
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Concatenate

from tradeoff.analysis.execution.process_lifetime import exit_with_parent
from tradeoff.models.errors import InputError, TradeoffError
from tradeoff.server.subprocesses.streaming import create_process_context, lower_priority

# Lazy, because a subprocess imports this module before it lowers its priority.
lazy from tradeoff.server.context import AppContext
lazy from tradeoff.server.errors import ApiError
lazy from tradeoff.server.storage.database import DATABASE_UNAVAILABLE_ERRORS

logger = logging.getLogger("tradeoff")

_POLL_INTERVAL_SECONDS = 0.1
_NICENESS = 10
_REQUEST_TIMEOUT_SECONDS = 120
# A pending request occupies a thread of the pool that also serves participants.
_MAX_PENDING_REQUESTS = 8
_EXITED_MESSAGE = "the subprocess exited unexpectedly, possibly because it ran out of memory"

_request_slots = threading.BoundedSemaphore(_MAX_PENDING_REQUESTS)
_parent_pipe: Connection | None = None


class SubprocessExitedError(TradeoffError):
    """The subprocess exited before its task returned."""


class TaskFailedError(TradeoffError):
    """The task raised an exception that invalid input does not explain."""


class DatabaseUnavailableError(TradeoffError):
    """The task could not read the database."""


class TaskSubprocess:
    """Runs one task at a time. The process starts on demand, and is killed after `idle_seconds`
    without a task to release its memory. With `can_spawn`, tasks may start processes."""

    def __init__(
        self, context: AppContext, idle_seconds: float, *, can_spawn: bool = False
    ) -> None:
        self._settings = context.settings
        self._idle_seconds, self._can_spawn = idle_seconds, can_spawn
        self._lock = threading.RLock()
        self._child: tuple[BaseProcess, Connection] | None = None
        self._idle_timer = threading.Timer(idle_seconds, self.close)

    def run[Value](
        self, on_message: Callable[[Any], None], task: Callable[..., Value], *args: Any
    ) -> Value:
        """Return `task(context, *args)`, computed in the subprocess.

        `on_message` receives each value that `task` passes to `send_to_parent`, and None after
        each `_POLL_INTERVAL_SECONDS` without one. If it raises, the subprocess is killed.
        """
        value: Value
        with self._lock:
            self._idle_timer.cancel()
            try:
                error, value = self._exchange_messages(on_message, (task, args))
            except BaseException:
                self.close()
                raise
            self._idle_timer = threading.Timer(self._idle_seconds, self.close)
            self._idle_timer.daemon = True
            self._idle_timer.start()
        if error:
            raise error
        return value

    def close(self) -> None:
        with self._lock:
            if self._child:
                (process, pipe), self._child = self._child, None
                process.kill()
                process.join()
                pipe.close()

    def _exchange_messages(self, on_message: Callable[[Any], None], request: object) -> Any:
        pipe = self._ensure_started()
        try:
            pipe.send(request)
            while True:
                is_result, message = (
                    pipe.recv() if pipe.poll(_POLL_INTERVAL_SECONDS) else (False, None)
                )
                if is_result:
                    return message
                on_message(message)
        except EOFError, OSError:
            raise SubprocessExitedError(_EXITED_MESSAGE) from None

    def _ensure_started(self) -> Connection:
        """Start the subprocess unless it is running, and return the pipe to it."""
        if self._child and self._child[0].is_alive():
            return self._child[1]
        self.close()
        spawn_context = multiprocessing.get_context("spawn")
        parent_end, child_end = spawn_context.Pipe()
        process = spawn_context.Process(
            target=_serve_tasks, args=(child_end,), daemon=not self._can_spawn
        )
        process.start()
        child_end.close()
        self._child = process, parent_end
        parent_end.send(self._settings)
        return parent_end


def run_in_subprocess[**Arguments, Value](
    context: AppContext,
    task: Callable[Concatenate[AppContext, Arguments], Value],
    *args: Arguments.args,
    **_: Arguments.kwargs,
) -> Value:
    """Return `task(context, *args)` for an HTTP request, computed outside the serving process."""
    deadline = time.monotonic() + _REQUEST_TIMEOUT_SECONDS

    def check_deadline(_: object) -> None:
        if time.monotonic() > deadline:
            message = (
                f"the computation exceeded the timeout of {_REQUEST_TIMEOUT_SECONDS} s; "
                "reduce the request size or retry"
            )
            raise ApiError(503, "unavailable", message)

    if not _request_slots.acquire(blocking=False):
        message = f"the limit of {_MAX_PENDING_REQUESTS} pending computations is reached; retry"
        raise ApiError(429, "busy", message)
    try:
        return _get_request_subprocess(context).run(check_deadline, task, *args)
    except (SubprocessExitedError, DatabaseUnavailableError) as error:
        raise ApiError(503, "unavailable", f"{error}; send the same request again") from None
    finally:
        _request_slots.release()


def send_to_parent(message: object) -> None:
    """Pass `message` to the parent's `on_message`. Only a task in a subprocess may call this."""
    assert _parent_pipe is not None
    _parent_pipe.send((False, message))


@cache
def _get_request_subprocess(context: AppContext) -> TaskSubprocess:
    return TaskSubprocess(context, idle_seconds=60)


def _serve_tasks(pipe: Connection) -> None:
    global _parent_pipe
    _parent_pipe = pipe
    lower_priority(_NICENESS)
    exit_with_parent()
    try:
        context = create_process_context(pipe.recv())
        while True:
            pipe.send((True, _run_task(context, *pipe.recv())))
    except EOFError, ConnectionError:
        return


def _run_task(
    context: AppContext, task: Callable[..., object], args: tuple[object, ...]
) -> tuple[TradeoffError | None, object]:
    """Return `(None, value)`, or `(error, None)` with an error that can be pickled."""
    try:
        return None, task(context, *args)
    except InputError as error:
        return InputError(str(error), error.field), None
    except DATABASE_UNAVAILABLE_ERRORS:
        return DatabaseUnavailableError("the database is unavailable"), None
    except BrokenExecutor:
        return SubprocessExitedError(_EXITED_MESSAGE), None
    except ConnectionError:
        raise
    except Exception as error:
        logger.exception("Task %s failed", task.__name__)
        message = f"the analysis failed with an internal error ({type(error).__name__}: {error})"
        return TaskFailedError(message), None
