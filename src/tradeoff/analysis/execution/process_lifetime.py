"""Tie a child process's lifetime to its parent's."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable


def call_on_parent_exit(action: Callable[[], object]) -> None:
    """Call `action` in a daemon thread when the parent process exits or is killed.

    This has no effect in a process that `multiprocessing` did not start.
    """

    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            action()

    threading.Thread(target=wait_for_parent, daemon=True).start()


def exit_with_parent() -> None:
    """Ignore SIGINT, which the parent handles, and exit when the parent exits."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    call_on_parent_exit(lambda: os._exit(1))
