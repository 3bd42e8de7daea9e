"""Every command, on small and large inputs: python -m benchmarks.commands [--small]

The database has 18 or 3,000 participants (a million trials). Other sizes are in each row's name.
Times are CPU time, including child processes. The benchmark fails if a command is not timed.
"""

import os
import subprocess

import numpy as np
from typer.main import get_command

from benchmarks.formatting import format_row_name
from benchmarks.sizes import compare_sizes, require_timed
from tests.support import diffusion_cases
from tests.support.fit_jobs import Worker, build_delay_csv
from tests.support.servers import TRADEOFF_COMMAND, Server, build_environment
from tradeoff.cli.main import app


def list_commands(group=None):
    for name, command in (group or get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from (f"{name} {subcommand}" for subcommand in list_commands(command))
        else:
            yield name


class CommandTimer:
    def __init__(self, url, directory):
        self.url, self.directory, self.seconds, self.commands = url, directory, {}, set()

    def record_time(self, command, description, seconds):
        self.commands.add(command)
        self.seconds[format_row_name(command, description)] = seconds

    def time_command(self, command, arguments="", description="", url=None):
        start_cpu_seconds = sum(os.times()[2:4])
        output = subprocess.check_output(
            [*TRADEOFF_COMMAND, *command.split(), *arguments.split()],
            cwd=self.directory,
            env=build_environment(database_url=url or self.url),
        )
        self.record_time(command, description, sum(os.times()[2:4]) - start_cpu_seconds)
        return output


def time_services(timer):
    with Server(timer.url) as server:
        timer.record_time("serve", "until ready", sum(server.list_processes()[0].cpu_times()[:4]))
        with Worker(server) as worker:
            timer.record_time("worker", "until ready", sum(worker.process.cpu_times()[:4]))


def time_studies(timer):
    text = timer.time_command("study template", "alignment")
    (timer.directory / "new.toml").write_bytes(text)
    (timer.directory / "large.toml").write_bytes(text.replace(b'"alignment"', b'"large"', 1))
    timer.time_command("study check", "new.toml")
    timer.time_command("study create", "new.toml")
    timer.time_command("study list")
    timer.time_command("study population", "large")
    timer.time_command("study resume-link", "large original8")
    timer.time_command("study update", "large.toml")
    timer.time_command("study status", "large closed")


def time_operations(timer):
    timer.time_command("--help")
    timer.time_command("health")
    timer.time_command("token", "metrics")
    timer.time_command("account", "ada")
    timer.time_command("export", "large --out trials.csv")
    timer.time_command("backup", "backup.db")
    timer.time_command("restore", "backup.db", url=f"sqlite:///{timer.directory}/restored.db")


def time_analyses(timer, is_large):
    def time_fit(kind, arguments, description):
        fit_arguments = f"{kind} {arguments} --out results --replace --processes 1"
        timer.time_command("fit", fit_arguments, f"{kind}: {description}")

    directory, one_model = timer.directory, "--cost-type delay --models hyperbolic"
    (directory / "delay.csv").write_bytes(build_delay_csv(500 if is_large else 5, 200))
    time_fit("choice", f"delay.csv {one_model}", "one file of 1,000 or 100,000 trials")
    (directory / "participants").mkdir()
    for index in range(500 if is_large else 5):
        content = build_delay_csv(1, seed=index).replace(b"p0,", b"p%d," % index)
        (directory / "participants" / f"{index}.csv").write_bytes(content)
    time_fit("choice", f"participants {one_model}", "5 or 500 files of 40 trials")

    participant_count = 10 if is_large else 1
    with (directory / "trials.csv").open() as export:
        (directory / "social.csv").write_text(
            "".join(next(export) for _ in range(1 + 360 * participant_count))
        )
    for kind in ("prediction", "alignment"):
        time_fit(kind, "social.csv", "360 or 3,600 trials")
    table = diffusion_cases.simulate_rating_study(participant_count, {}, np.random.default_rng(0))
    table.write_csv(directory / "food.csv")
    for _ in range(2):  # the first fit after an install also compiles
        time_fit("diffusion", "food.csv", "200 or 2,000 trials")

    (directory / "delay.toml").write_bytes(timer.time_command("study template", "delay"))
    plan_arguments = f"delay.toml --participants {20 * participant_count} --out plan --processes 1"
    timer.time_command("simulate", plan_arguments, "20 or 200 participants")


def time_commands(url, directory, is_large):
    timer = CommandTimer(url, directory)
    time_operations(timer)
    time_studies(timer)
    time_analyses(timer, is_large)
    time_services(timer)
    require_timed(list_commands(), timer.commands)
    return timer.seconds


if __name__ == "__main__":
    compare_sizes(time_commands, "{:.2f} s".format)
