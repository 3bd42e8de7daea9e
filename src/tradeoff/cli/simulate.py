"""`tradeoff simulate`: run a study on simulated participants before recruiting."""

import os
from pathlib import Path
from typing import Annotated

import typer

from tradeoff.cli.common import print_warnings, report_errors
from tradeoff.cli.results import (
    OutputDirectoryOption,
    ProcessesOption,
    ReplaceOption,
    check_writable,
    show_progress_bar,
    write_result,
)
lazy from tradeoff.analysis.results.output_directory import (
    check_output_directory,
    list_possible_files,
)
lazy from tradeoff.analysis.settings import parse_assignments
lazy from tradeoff.analysis.simulation import run
lazy from tradeoff.analysis.simulation.report import build_key_values, describe_sample_sizes
lazy from tradeoff.analysis.simulation.settings import parse_simulation_settings
lazy from tradeoff.study_file import read_study


def simulate_study(
    study_file: Annotated[Path, typer.Argument(help="A study, in TOML or JSON.", dir_okay=False)],
    output_directory: OutputDirectoryOption,
    participants: Annotated[
        int | None, typer.Option(help="The number of participants; 200 by default.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The random seed; 0 by default.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A setting, such as population.log_alpha=-3.6,1.2 (a mean and an SD), "
            "difference.log_alpha=0.5, influence=0.1, sample_sizes=50,100 or hourly_pay=12.",
        ),
    ] = None,
    processes: ProcessesOption = None,
    replace: ReplaceOption = False,
) -> None:
    """Run a study on simulated participants, and report recovery, power, duration and cost."""
    options = {"participants": participants, "seed": seed}
    lines = [f"{key}={value}" for key, value in options.items() if value is not None]
    with report_errors():
        settings = parse_simulation_settings(parse_assignments([*lines, *(assignments or ())]))
        check_writable(output_directory)
        study = read_study(study_file)
        job = run.describe_job(study, settings)
        check_output_directory(
            output_directory, list_possible_files(settings.kind), settings, job, replace
        )
        with show_progress_bar() as report_progress:
            result = run.simulate(
                study,
                settings,
                progress=report_progress,
                processes=processes or os.cpu_count() or 1,
            )
        paths = write_result(result, output_directory, replace)
    print_warnings(result.warnings)
    typer.echo(" ".join(f"{name}: {value}." for name, value in build_key_values(result).items()))
    for line in describe_sample_sizes(result.summary["sample_size"]):
        typer.echo(line)
    typer.echo(f"Wrote {', '.join(path.name for path in paths)} to {output_directory}")
