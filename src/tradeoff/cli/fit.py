"""`tradeoff fit`: fit data files without a server."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from tradeoff.cli.common import escape_unprintable, print_warnings, report_errors
from tradeoff.cli.results import (
    OutputDirectoryOption,
    ProcessesOption,
    ReplaceOption,
    check_writable,
    show_progress_bar,
    write_result,
)
from tradeoff.models.errors import InputError
lazy from tradeoff.analysis import fitting
lazy from tradeoff.analysis.kind_settings import parse_settings
lazy from tradeoff.analysis.results.output_directory import (
    check_output_directory,
    list_possible_files,
)
lazy from tradeoff.analysis.settings import parse_assignments
lazy from tradeoff.analysis.tables.reading import Dataset
lazy from tradeoff.analysis.tables.summary import summarize_reading


def fit_files(
    kind: Annotated[
        Literal["choice", "prediction", "alignment", "diffusion"],
        typer.Argument(help="The analysis."),
    ],
    files: Annotated[
        list[Path],
        typer.Argument(
            help="CSV, TSV, Excel, ods, JSON, Parquet, gzip or zip files, or directories."
        ),
    ],
    output_directory: OutputDirectoryOption,
    cost_type: Annotated[
        str | None,
        typer.Option(metavar="delay|effort|risk", help="Required unless the file specifies it."),
    ] = None,
    models: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="The models to fit; by default, all that apply."),
    ] = None,
    method: Annotated[
        str | None, typer.Option(metavar="exact|laplace|ml", help="The estimation method.")
    ] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="ROLE=HEADER", help="The header that holds a role.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="A setting, such as codes.low=0 or lapse=0."
        ),
    ] = None,
    processes: ProcessesOption = None,
    replace: ReplaceOption = False,
) -> None:
    """Fit models to data files, and write participants.csv, result.json and report.html."""
    with report_errors():
        for mapping in column or ():
            if "=" not in mapping:
                raise InputError(f"write --column {mapping} as ROLE=HEADER", "columns")
        options = {"kind": kind, "cost_type": cost_type, "models": models, "method": method}
        lines = [f"{key}={value}" for key, value in options.items() if value is not None]
        lines += [f"columns.{mapping}" for mapping in column or ()]
        settings = parse_settings(parse_assignments([*lines, *(assignments or ())]))
        check_writable(output_directory)

        def check_output(data: Dataset) -> None:
            job = {"data": data.describe()}
            check_output_directory(
                output_directory, list_possible_files(kind), settings, job, replace
            )

        with show_progress_bar() as report_progress:
            result = fitting.fit(
                settings,
                files,
                progress=report_progress,
                processes=processes or os.cpu_count() or 1,
                check=check_output,
            )
        paths = write_result(result, output_directory, replace)
    print_warnings(result.warnings)
    statuses = result.participants["status"].to_list()
    counts = ", ".join(f"{statuses.count(s):,} {s}" for s in ("ok", "flagged", "failed"))
    typer.echo(escape_unprintable(summarize_reading(result.provenance["data"])))
    typer.echo(f"Fits: {counts}.")
    typer.echo(f"Wrote {', '.join(path.name for path in paths)} to {output_directory}")
