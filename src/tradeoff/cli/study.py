"""`tradeoff study`: study files, and the studies in the database."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tradeoff.cli.common import (
    describe_database,
    get_base_url,
    open_context,
    print_warnings,
    report_errors,
)
lazy from tradeoff.design.session.description import describe_study, list_study_warnings
lazy from tradeoff.design.study.study import Study
lazy from tradeoff.server.access.actors import create_cli_actor
lazy from tradeoff.server.context import AppContext
lazy from tradeoff.server.monitoring.participants import get_session_summary
lazy from tradeoff.server.populations.service import get_study_populations
lazy from tradeoff.server.sessions.joining import issue_resume_link
lazy from tradeoff.server.studies import audited_service
lazy from tradeoff.server.studies.links import build_study_links
lazy from tradeoff.server.studies.service import StoredStudy, get_study, list_studies
lazy from tradeoff.study_file import read_study, read_template_text

app = typer.Typer(no_args_is_help=True, help="Write, check, create and change studies.")

StudyFile = Annotated[Path, typer.Argument(help="A study in TOML, or in JSON if it ends in .json.")]


@app.command("template")
def print_template(
    name: Annotated[str, typer.Argument(help="delay, effort, risk, alignment or food.")],
) -> None:
    """Print a study template, to save and edit."""
    with report_errors():
        typer.echo(read_template_text(name), nl=False)


@app.command("check")
def check_study_file(file: StudyFile) -> None:
    """Validate a study file and describe the study. Nothing is stored."""
    typer.echo("\n".join(describe_study(_read_and_warn(file))))


@app.command("create")
def create_study(file: StudyFile) -> None:
    """Add a study to the database and print its links. A running server needs no restart."""
    study = _read_and_warn(file)
    with open_context() as context:
        _print_studies(context, audited_service.create_study(context, create_cli_actor(), study))


@app.command("update")
def update_study(file: StudyFile) -> None:
    """Update the study with this slug. After a non-pilot has joined, this adds a version."""
    study = _read_and_warn(file)
    with open_context(must_exist=True) as context:
        _print_studies(
            context, audited_service.update_study(context, create_cli_actor(), study.slug, study)
        )


@app.command("status")
def set_status(slug: str, status: Literal["draft", "open", "paused", "closed"]) -> None:
    """Open, pause or close a study. Active sessions can always finish."""
    with open_context(must_exist=True) as context:
        _print_studies(
            context, audited_service.set_status(context, create_cli_actor(), slug, status)
        )


@app.command("list")
def print_all_studies() -> None:
    """Print every study and its links."""
    with open_context(must_exist=True) as context:
        _print_studies(context, *list_studies(context))


@app.command("population")
def print_population(slug: str) -> None:
    """Print a study's learned population priors, to paste into the next study's blocks."""
    with open_context(must_exist=True) as context:
        populations = get_study_populations(context, slug)
    for block, parameters in populations.items():
        typer.echo(f"# {block}")
        for name, moments in parameters.items():
            typer.echo(f"population.{name} = {{ mean = {moments.mean}, sd = {moments.sd} }}")
    if not populations:
        typer.echo("# Nothing has been learned yet.")


@app.command("resume-link")
def print_resume_link(
    slug: str, participant: Annotated[str, typer.Argument(help="The recruiter's id.")]
) -> None:
    """Print a link for a participant who changed device or timed out."""
    with open_context(must_exist=True) as context:
        session = get_session_summary(context, get_study(context, slug).id, participant)
        typer.echo(
            issue_resume_link(context, create_cli_actor(), session.id, get_base_url(context))
        )
        _print_address_notice(context)


def _read_and_warn(file: Path) -> Study:
    with report_errors():
        study = read_study(file)
    print_warnings(list_study_warnings(study))
    return study


def _print_studies(context: AppContext, *studies: StoredStudy) -> None:
    for stored in studies:
        typer.echo(f"{stored.slug}: version {stored.protocol.version}, {stored.status}")
        for name, link in build_study_links(get_base_url(context), stored):
            typer.echo(f"  {name:9}{link}")
    typer.echo(f"Database: {describe_database(context)}", err=True)
    _print_address_notice(context)


def _print_address_notice(context: AppContext) -> None:
    if not context.settings.public_url:
        typer.echo(
            f"Links assume a server at {get_base_url(context)}. For another port or a public "
            "address, set TRADEOFF_PUBLIC_URL, such as "
            "TRADEOFF_PUBLIC_URL=https://study.example.org",
            err=True,
        )
