"""The listening socket, and the Uvicorn processes that serve it."""

import os
import signal
import socket
import sys
import time
from tempfile import TemporaryDirectory

import uvicorn
from uvicorn.supervisors import Multiprocess

from tradeoff.models.errors import InputError
from tradeoff.server.logs import configure_logs
from tradeoff.server.settings import read_settings
from tradeoff.server.worker.supervisor import run_fit_workers

KEEP_ALIVE_SECONDS = 75
"""Longer than a trial, so that a participant reuses one connection. A proxy's keep-alive timeout
must be shorter, or it may send a POST on a connection that the server is closing."""

_BACKLOG = 2048
_STARTUP_SECONDS = 2  # an estimate, since Uvicorn workers do not signal readiness


def create_listener(host: str, port: int) -> socket.socket:
    """Bind and listen. Connections queue from now on, so a printed link works immediately."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        message = f"cannot listen on {host}:{port} ({error.strerror}); try another --port or --host"
        raise InputError(message) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def get_listener_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    url_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{url_host}]:{port}" if ":" in url_host else f"http://{url_host}:{port}"


def run_server(listener: socket.socket, workers: int) -> None:
    settings = read_settings()
    configure_logs(settings.log_level)
    config = uvicorn.Config(
        "tradeoff.server.app:create_app",
        factory=True,
        workers=workers,
        backlog=_BACKLOG,
        ws="none",
        log_level="warning",
        log_config=None,
        # The access log would contain IP addresses, and recruiter ids from query strings.
        access_log=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=10,
    )
    if workers > 1:
        ready_at = time.monotonic() + _STARTUP_SECONDS
        supervisor = run_fit_workers(settings, serving=lambda: time.monotonic() > ready_at)
        with TemporaryDirectory() as metrics_directory, supervisor:
            # Each worker writes its metrics to this directory, so that any worker can aggregate
            # them.
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics_directory
            Multiprocess(config, sockets=[listener]).run()
        return
    # Uvicorn raises the signal again once it has shut down. The fit workers must stop first.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    server = uvicorn.Server(config)
    with run_fit_workers(settings, serving=lambda: server.started and not server.should_exit):
        server.run(sockets=[listener])
