"""Two servers and two fit workers on one PostgreSQL cluster, under injected faults.

python -m benchmarks.faults [FAULTS]

It needs root on Linux, to mount a small tmpfs for the database that can be filled. Throughout,
clients race in pairs, alternate between the servers and discard 10% of the responses.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil

from tests.support.servers import TRADEOFF_COMMAND, PostgreSQL, Server, wait_until
from tests.support.traffic import Traffic, wait_for_answers


class Deployment:
    def __init__(self, stack, disk):
        self.disk, self.cluster = disk, stack.enter_context(PostgreSQL(disk))
        self.url = self.cluster.create_database()
        self.servers = [stack.enter_context(Server(self.url)) for _ in range(2)]
        self.workers = [self._start_worker() for _ in range(2)]
        stack.callback(lambda: [worker.kill() for worker in self.workers])

    def _start_worker(self):
        command = [*TRADEOFF_COMMAND, "worker", "--lease", "3"]
        worker = subprocess.Popen(
            command,
            env=self.servers[0].environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        worker.stdout.readline()
        return worker

    def kill_server(self, rng):
        server = rng.choice(self.servers)
        server.kill()
        server.start()

    def kill_worker(self, rng):
        index = rng.randrange(2)
        assert self.workers[index].poll() is None, "a worker exited unexpectedly"
        self.workers[index].kill()
        self.workers[index].wait()
        self.workers[index] = self._start_worker()

    def restart_database(self, _):
        self.cluster.stop()
        self.cluster.start()

    def fill_disk(self, _):
        filler = self.disk / "filler"
        with filler.open("wb", buffering=0) as file, suppress(OSError):
            os.posix_fallocate(file.fileno(), 0, psutil.disk_usage(self.disk).free)
            while True:
                file.write(bytes(4096))
        time.sleep(1.5)
        filler.unlink()
        # PostgreSQL may shut down when it cannot extend its WAL.
        with suppress(subprocess.CalledProcessError):
            if self.servers[0].client.get("/healthz").status_code != 200:
                self.cluster.stop()
        wait_until(
            lambda: (
                not self.cluster.is_running() or self.servers[0].client.get("/healthz").is_success
            )
        )
        if not self.cluster.is_running():
            self.cluster.start()


def request_with_retries(server, method, path, **request_options):
    def try_request():
        with suppress(httpx.TransportError):
            response = server.admin.request(method, f"/api/v1{path}", **request_options)
            return response.status_code != 503 and response.raise_for_status()

    return wait_until(try_request).json()


def main(fault_count):
    rng, injected, fit_ids = random.Random(0), Counter(), []
    with ExitStack() as stack:
        disk = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=1500m,mode=755", "tmpfs", disk], check=True
        )
        stack.callback(subprocess.run, ["umount", "--lazy", disk])
        deployment = Deployment(stack, disk)
        first_server = deployment.servers[0]
        slug = first_server.create_study({"kind": "alignment", "trials": 10}, bonus={"cap": 5})
        traffic = Traffic(
            [server.url for server in deployment.servers], slug, pair_count=6, pause_seconds=0.1
        )
        for index in range(fault_count):
            wait_for_answers(traffic, 30)
            if index % 4 == 0:
                body, key = {"kind": "choice", "study": slug}, {"Idempotency-Key": f"fit{index}"}
                fit_ids.append(
                    request_with_retries(first_server, "POST", "/fits", json=body, headers=key)[
                        "id"
                    ]
                )
            fault = rng.choice(
                [
                    deployment.kill_server,
                    deployment.kill_worker,
                    deployment.restart_database,
                    deployment.fill_disk,
                ]
            )
            fault(rng)
            injected[fault.__name__] += 1
        traffic.wait_for_sessions()

        def find_final_outcomes():
            fits = (request_with_retries(first_server, "GET", f"/fits/{fit}") for fit in fit_ids)
            counts = Counter(
                fit["error"]["message"] if fit["error"] else fit["status"] for fit in fits
            )
            return not counts.keys() & {"queued", "running"} and counts

        outcomes = wait_until(find_final_outcomes, timeout_seconds=300, interval_seconds=1)
        traffic.check_database(deployment.url)
        print(
            f"{dict(injected)}: {len(traffic.acknowledged):,} acknowledged answers are stored once "
            f"and replay, after {traffic.conflicts:,} conflicts and "
            f"{traffic.unavailable_count:,} 503 responses; fits ended as {dict(outcomes)}"
        )


if __name__ == "__main__":
    main(int((sys.argv[1:] or [100])[0]))
