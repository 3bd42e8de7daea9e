"""`tradeoff export`"""

from pathlib import Path
from typing import Annotated

import typer

from tradeoff.cli.common import open_context
from tradeoff.cli.results import ReplaceOption
from tradeoff.models.errors import InputError
lazy from tradeoff.server.access.actors import create_cli_actor
lazy from tradeoff.server.exports import catalogue
lazy from tradeoff.server.exports.output_files import IDENTITIES_NAME, ExportJob
lazy from tradeoff.server.studies.service import get_study
lazy from tradeoff.server.subprocesses.streaming import raise_gc_threshold

_TABLES = (
    *("trials", "items", "ratings", "participants", "estimates", "events"),
    *("psych-ds", "hbayesdm", "hddm", "hddm-items", "hssm", "hssm-items", "identities"),
)
_TABLE_HELP = f"One of {', '.join(_TABLES)}. Only identities holds recruiter ids."
_OUT_HELP = "The file to write, ending in .csv or .parquet. For psych-ds, a directory or a .zip."


def export_study(
    slug: str,
    out: Annotated[Path, typer.Option(help=_OUT_HELP)],
    table: Annotated[str, typer.Option(help=_TABLE_HELP)] = "trials",
    excluded: Annotated[bool, typer.Option(help="Keep excluded participants in.")] = False,
    replace: ReplaceOption = False,
) -> None:
    """Write a study's data, under pseudonyms."""
    raise_gc_threshold()
    suffix = out.suffix.lower()
    names = [
        name for name in (*catalogue.FILES, IDENTITIES_NAME) if name.partition(".")[0] == table
    ]
    with open_context(must_exist=True) as context:
        study = get_study(context, slug)
        _check_format(table, suffix, [Path(name).suffix for name in names])
        name = table + suffix if table + suffix in names else names[0]
        as_directory = table == "psych-ds" and suffix != ".zip"
        ExportJob(context, create_cli_actor(), study, name, excluded, as_directory).save(
            out, replace
        )
    typer.echo(f"Wrote the {table} export of {slug} to {out}", err=True)


def _check_format(table: str, suffix: str, formats: list[str]) -> None:
    """Validate `table`, and `suffix` against `formats`. An empty or numeric `suffix`, as in
    trials.2025, implies no format."""
    if table not in _TABLES:
        message = f"use one of {', '.join(_TABLES)}"
        if table.lower().startswith("bonus"):
            message = "bonus files are made in batches, on the study's Bonuses tab in the dashboard"
        raise InputError(f"{table!r} is not a table; {message}", "--table")
    if suffix[1:2].isalpha() and suffix not in formats:
        expected = " or ".join([*formats, "a directory"] if table == "psych-ds" else formats)
        raise InputError(f"{table} is written as {expected}, not as {suffix}", "--out")
