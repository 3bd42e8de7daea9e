"""A real server process, a PostgreSQL cluster and a participant's HTTP client."""

import csv
import io
import itertools
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import psycopg

ADMIN_TOKEN = "a-token-for-tests"
TRADEOFF_COMMAND = [sys.executable, "-m", "tradeoff.cli"]

_name_counter = itertools.count()


def make_unique_name(prefix):
    return f"{prefix}{os.getpid()}x{next(_name_counter)}"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout_seconds=60, interval_seconds=0.05):
    """Poll `condition` and return its first truthy result."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(interval_seconds)
    return result


def build_environment(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("TRADEOFF_")}
    return inherited | {f"TRADEOFF_{name.upper()}": str(value) for name, value in settings.items()}


class Server:
    """A `tradeoff serve` process on loopback.

    `client` has no credentials and `admin` has the owner's token. `workers=None` uses the command's
    default worker count.
    """

    def __init__(self, database_url, *arguments, port=0, workers=1, **settings):
        arguments += ("--workers", str(workers)) if workers else ()
        self.database_url, self.arguments, self.port = database_url, arguments, port
        self.environment = build_environment(
            **{
                "database_url": database_url,
                "admin_token": ADMIN_TOKEN,
                "fit_workers": 0,
                **settings,
            }
        )
        self._directory = tempfile.TemporaryDirectory()
        self._log_path = Path(self._directory.name) / "server.log"
        self.start()
        self.client = httpx.Client(base_url=self.url, timeout=60)
        bearer = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        self.admin = httpx.Client(base_url=self.url, timeout=60, headers=bearer)

    def start(self):
        """Start the process. After `kill`, it restarts on the same port."""
        with self._log_path.open("w") as log:
            self.process = subprocess.Popen(
                [*TRADEOFF_COMMAND, "serve", "--port", str(self.port), *self.arguments],
                env=self.environment,
                cwd=self._directory.name,
                stdout=log,
                stderr=log,
            )
        self.port = int(wait_until(self._find_port_in_log))
        self.url = f"http://127.0.0.1:{self.port}"
        httpx.get(f"{self.url}/healthz", timeout=60).raise_for_status()

    def _find_port_in_log(self):
        assert self.process.poll() is None, self.read_log()
        match = re.search(r"tradeoff is at http://127.0.0.1:(\d+)\n", self.read_log())
        return match and match[1]

    def read_log(self):
        return self._log_path.read_text()

    def list_processes(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def kill(self):
        """Send SIGKILL to the server and all its descendants, and wait for them to exit."""
        if self.process.poll() is None:
            processes = self.list_processes()
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()
            wait_until(lambda: not any(map(_is_alive, processes)))

    def run_command(self, *arguments):
        """Run another `tradeoff` command on the same database."""
        return subprocess.run(
            [*TRADEOFF_COMMAND, *map(str, arguments)],
            env=self.environment,
            capture_output=True,
            text=True,
        )

    def create_study(self, *blocks, **fields):
        """Create a study and return its slug. Blocks default to delay decision blocks."""
        slug = fields.pop("slug", make_unique_name("study"))
        blocks = [
            b if b.get("kind") == "items" else DELAY_BLOCK | b for b in blocks or [{"trials": 4}]
        ]
        response = self.admin.post(
            "/api/v1/studies", json={"slug": slug, "blocks": blocks, **fields}
        )
        assert response.status_code == 201, response.text
        return slug

    def join(self, slug, participant=None, key="secret", **fields):
        body = {"participant": participant or make_unique_name("participant"), "key": key, **fields}
        response = self.client.post(f"/api/v1/studies/{slug}/sessions", json=body)
        assert response.status_code == 200, response.text
        return Participant(self.client, response.json())

    def fetch_export_rows(self, slug, table="trials"):
        text = self.admin.get(f"/api/v1/studies/{slug}/exports/{table}.csv").text
        return list(csv.DictReader(io.StringIO(text)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.client.close()
        self.admin.close()
        self._directory.cleanup()


DELAY_BLOCK = {"kind": "decision", "cost_type": "delay"}


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def choose_response(trial):
    """Return a deterministic response: `low` if `reward_low > reward_high / 2`."""
    if trial["kind"] == "rating":
        return {"choice": None, "rating": 1 + trial["index"] * 7 % 11 % 4}
    if trial["kind"] == "acceptance":
        return "yes" if trial["index"] % 3 else "no"
    return "low" if 2 * trial["offer"]["reward_low"] > trial["offer"]["reward_high"] else "high"


class Participant:
    def __init__(self, client, joined):
        self.client, self.joined = client, joined
        self.id, self.trial = joined["id"], joined["trial"]
        self.path = f"/api/v1/sessions/{self.id}"
        self.headers = {"Authorization": f"Bearer {joined['token']}"}

    def request(self, method, path="", body=None):
        return self.client.request(method, self.path + path, json=body, headers=self.headers)

    def fetch_view(self):
        return self.request("GET").json()

    def put_response(self, index, choice, **fields):
        body = (
            {"rt_ms": 900} | (choice if isinstance(choice, dict) else {"choice": choice}) | fields
        )
        return self.request("PUT", f"/trials/{index}/response", body)

    def submit_answer(self, choice, **fields):
        response = self.put_response(self.trial["index"], choice, **fields)
        assert response.status_code == 200, response.text
        self.trial = response.json()["trial"]
        return response.json()

    def finish_session(self, chooser=choose_response):
        """Answer every remaining trial, and return (trial, response body) pairs."""
        answered = []
        while trial := self.trial:
            answered.append((trial, self.submit_answer(chooser(trial))))
        return answered


def find_chromium():
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


def find_postgresql_directory():
    debian_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb_path = debian_paths[-1] if debian_paths else shutil.which("initdb")
    return initdb_path and Path(initdb_path).parent


class PostgreSQL:
    """A private cluster in a temporary directory, on loopback."""

    def __init__(self, parent_directory=None):
        self._directory = tempfile.TemporaryDirectory(dir=parent_directory)
        self.data_directory, self.port = Path(self._directory.name) / "data", find_free_port()
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._directory.name, self._user)
        self._run_program("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def _run_program(self, program, *arguments):
        command = [find_postgresql_directory() / program, "-D", self.data_directory, *arguments]
        subprocess.run(
            command,
            user=self._user,
            cwd=self._directory.name,
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -c unix_socket_directories="
        self._run_program("pg_ctl", "start", "-w", "-o", options, "-l", self.data_directory / "log")

    def stop(self):
        """Simulate a crash: stop without a checkpoint, so that `start` recovers from the WAL."""
        self._run_program("pg_ctl", "stop", "-w", "-m", "immediate")

    def is_running(self):
        with suppress(subprocess.CalledProcessError):
            self._run_program("pg_ctl", "status")
            return True
        return False

    def create_database(self):
        name, base_url = make_unique_name("db"), f"postgresql://postgres@127.0.0.1:{self.port}"
        with psycopg.connect(f"{base_url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{base_url}/{name}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self._directory.cleanup()
