"""Extraction of the manual's examples, and a shell that runs them."""

import json
import re
import shlex
import subprocess
from contextlib import suppress

from tests.support.fit_jobs import Worker, wait_for_fit_status
from tests.support.paths import ROOT
from tests.support.servers import TRADEOFF_COMMAND, Server

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Every other command in an `sh` block is run.
SKIPPED_PREFIXES = ("pip install ", "pytest ", "docker compose ", "python -m benchmarks.")

_POSTGRESQL_URL_PATTERN = r"postgresql://USER:PASSWORD@HOST/\w+"
# Fewer repetitions run the same code in less time.
_REPETITIONS_PATTERN = r"(--participants |participants=|recovery=)\d+"
_SHELL_FUNCTIONS = f"""
tradeoff() {{ {shlex.join(TRADEOFF_COMMAND)} "$@"; }}
curl() {{ command curl --fail-with-body --silent --show-error --noproxy '*' "$@"; }}
"""


def read_examples(page, language):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return [
        block.replace("\\\n", "") for block in re.findall(f"```{language}\n(.*?)```", text, re.S)
    ]


def reduce_repetitions(example):
    return re.sub(_REPETITIONS_PATTERN, r"\g<1>20", example)


def list_runnable_commands(page):
    commands, pending = [], ""
    for line in "".join(read_examples(page, "sh")).splitlines(keepends=True):
        pending += line
        with suppress(ValueError):  # a quoted string continues on the next line
            if shlex.split(pending, comments=True):
                commands += pending.strip().split(" && ")
            pending = ""
    assert not pending, f"{page} has an unterminated quoted string"
    return [command for command in commands if not command.startswith(SKIPPED_PREFIXES)]


class ExampleShell:
    """Substitutes the manual's placeholders, runs each command and checks its outputs."""

    def __init__(self, server, directory, postgresql=None):
        self.server, self.directory, self.postgresql = server, directory, postgresql
        self._preamble, self._ids = _SHELL_FUNCTIONS, {}

    def run_page(self, page):
        for command in list_runnable_commands(page):
            self._run_command(self._substitute_placeholders(command))

    def _substitute_placeholders(self, command):
        command = command.replace("http://127.0.0.1:8000", self.server.url)
        origins = re.findall(r"https?://[^/\s]+", command)
        assert set(origins) <= {self.server.url}, f"URL outside the test server: {command}"
        command = re.sub(
            _POSTGRESQL_URL_PATTERN, lambda _: self.postgresql.create_database(), command
        )
        command = reduce_repetitions(command)
        return re.sub(r"\b(ID|UPLOAD)\b", lambda match: self._ids[match[0]], command)

    def _run_command(self, command):
        match shlex.split(command, comments=True):
            case [assignment] if "=" in assignment:
                self._preamble += command + "\n"
            case ["tradeoff", "serve", *options]:
                with Server(f"sqlite:///{self.directory}/served.db", *options) as server:
                    assert server.client.get("/s/demo").is_success == ("--demo" in options)
            case [setting, "tradeoff", "worker", *options]:
                name, _, value = setting.partition("=")
                with Worker(self.server, *options, environment={name: value}):
                    pass  # the constructor waited for the worker's startup message
            case arguments:
                output = self._capture_output(command)
                self._check_output_files(arguments)
                self._record_ids(arguments, output)

    def _capture_output(self, command):
        process = subprocess.run(
            ["sh", "-c", self._preamble + command],
            cwd=self.directory,
            env=self.server.environment,
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, f"{command}: {process.stderr}{process.stdout}"
        return process.stdout

    def _check_output_files(self, arguments):
        for option in {"--out", "-O"}.intersection(arguments):
            argument = arguments[arguments.index(option) + 1]
            path = self.directory / (argument if option == "--out" else argument.rpartition("/")[2])
            assert any(path.iterdir()) if path.is_dir() else path.stat().st_size, path

    def _record_ids(self, arguments, output):
        if arguments[-1].endswith("/uploads"):
            self._ids["UPLOAD"] = json.loads(output)[0]["id"]
        elif arguments[-1].endswith("/fits"):
            self._ids["ID"] = wait_for_fit_status(self.server, json.loads(output)["id"])["id"]
