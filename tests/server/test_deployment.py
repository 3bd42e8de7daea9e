"""docker-compose.yml's commands and topology, run as plain processes."""

import re
import subprocess
import sys

import yaml

from tests.support.fit_jobs import submit_fit, wait_for_fit_status
from tests.support.paths import ROOT
from tests.support.servers import TRADEOFF_COMMAND, Server, find_free_port
from tradeoff.server.process import KEEP_ALIVE_SECONDS

PROGRAMS = {"python": [sys.executable], "tradeoff": TRADEOFF_COMMAND}


def test_the_proxy_closes_an_idle_connection_before_the_server_does():
    caddyfile = (ROOT / "Caddyfile").read_text()
    (seconds,) = re.findall(r"transport http \{[^}]*\bkeepalive (\d+)s", caddyfile)
    assert int(seconds) < KEEP_ALIVE_SECONDS


def test_the_compose_services_work_together(postgresql):
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    port = find_free_port()

    def localize_command(tokens):
        """Replace the container's address and port by loopback and a free port."""
        return [
            token.replace("0.0.0.0", "127.0.0.1").replace("8000", str(port)) for token in tokens
        ]

    def is_healthy(service):
        _, program, *arguments = localize_command(services[service]["healthcheck"]["test"])
        command = PROGRAMS[program]
        result = subprocess.run([*command, *arguments], env=server.environment, capture_output=True)
        return result.returncode == 0

    subcommand, *arguments = localize_command(services["server"]["command"])
    assert subcommand == "serve"
    fit_worker_count = services["server"]["environment"]["TRADEOFF_FIT_WORKERS"]
    with Server(
        postgresql.create_database(), *arguments, workers=None, fit_workers=fit_worker_count
    ) as server:
        worker = subprocess.Popen(
            [*TRADEOFF_COMMAND, *services["worker"]["command"]], env=server.environment
        )
        try:
            assert is_healthy("server")
            assert is_healthy("worker")
            slug = server.create_study()
            server.join(slug).finish_session()
            assert wait_for_fit_status(server, submit_fit(server, study=slug))["participants"] == 1
        finally:
            worker.terminate()
        assert worker.wait(20) == 0
    assert not is_healthy("server")
