"""An answer's HTTP round trip against a bare route's: python -m benchmarks.round_trip

One client alternates between the two servers, which share a database. The overhead is the round
trip minus the update and selection, which are timed in this process on the same answers. Times are
medians.
"""

import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from benchmarks.adopy import LARGE_OFFER_AXES
from tests.support import simulated_sessions
from tests.support.servers import DELAY_BLOCK, PostgreSQL, Server, choose_response, wait_until
from tradeoff.design.session.state import Session
from tradeoff.design.trial import TrialAnswer
from tradeoff.models.choice.offers import OFFER_FIELDS

SESSION_COUNT = 25


def time_put(connection, path, body, headers):
    payload, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **headers}
    start_time = time.perf_counter()
    connection.request("PUT", path, payload, headers)
    response = connection.getresponse()
    content = response.read()
    seconds = time.perf_counter() - start_time
    assert response.status == 200, content
    return seconds, json.loads(content)


def compare_round_trips(server, bare_connection, block):
    slug, protocol = (
        server.create_study(block),
        simulated_sessions.compile_study(DELAY_BLOCK | block),
    )
    connection, rows = http.client.HTTPConnection("127.0.0.1", server.port), []
    for _ in range(SESSION_COUNT):
        participant = server.join(slug)
        trial, local_session = (
            participant.trial,
            Session.start(protocol.build_plan(protocol.cells[0], 0)),
        )
        while trial:
            body = {"choice": choose_response(trial), "rt_ms": 900}
            path = f"{participant.path}/trials/{trial['index']}/response"
            total, response = time_put(connection, path, body, participant.headers)
            baseline, _ = time_put(bare_connection, "/answer", body, {})
            start_time = time.perf_counter()
            local_session, _ = local_session.apply_answer(TrialAnswer(body["choice"]))
            rows.append((total, total - (time.perf_counter() - start_time), baseline))
            trial = response["trial"]
    total, overhead, baseline = 1000 * np.median(rows, axis=0)
    megabytes = server.list_processes()[0].memory_info().rss / 2**20
    return (
        f"{len(protocol.study.blocks[0].compiled.offers):,} offers: round trip {total:.2f} ms, "
        f"overhead {overhead:.2f} ms, bare {baseline:.2f} ms: {overhead / baseline:.2f}x; "
        f"{megabytes:.0f} MB"
    )


def report_round_trips(name, database_url):
    with Server(database_url) as server, socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        command = [sys.executable, "-m", "uvicorn", "benchmarks.bare_route:app"]
        command += ["--fd", str(listener.fileno()), "--log-level", "warning", "--no-access-log"]
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        bare_process = subprocess.Popen(
            command, env=server.environment, pass_fds=[listener.fileno()]
        )
        try:
            for block in ({}, {"offers": dict(zip(OFFER_FIELDS, LARGE_OFFER_AXES, strict=True))}):
                bare_connection = http.client.HTTPConnection(*listener.getsockname())
                print(f"{name}, {compare_round_trips(server, bare_connection, block)}")
        finally:
            bare_process.kill()


def report_server_memory(database_url):
    """Print the summed proportional set sizes, which count a shared library once."""
    with Server(database_url, fit_workers=1) as server:
        participant = server.join(
            server.create_study({"offers": dict(zip(OFFER_FIELDS, LARGE_OFFER_AXES, strict=True))})
        )
        participant.finish_session()
        wait_until(lambda: server.admin.get(f"{participant.path}/fit").json()["status"] == "done")
        sizes = [process.memory_full_info() for process in server.list_processes()]
    pss, rss = (sum(getattr(size, name) for size in sizes) / 2**20 for name in ("pss", "rss"))
    print(f"With a fit worker and its child running: {pss:.0f} MB ({rss:.0f} MB as summed RSS)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        report_round_trips("SQLite", f"sqlite:///{directory}/tradeoff.db")
        report_server_memory(f"sqlite:///{directory}/other.db")
    with PostgreSQL() as cluster:
        report_round_trips("PostgreSQL", cluster.create_database())
