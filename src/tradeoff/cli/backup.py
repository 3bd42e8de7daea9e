"""`tradeoff backup` and `tradeoff restore`"""

from pathlib import Path
from typing import Annotated

import typer

from tradeoff.cli.common import describe_database, open_context, print_warnings
from tradeoff.design.pluralization import format_count
lazy from tradeoff.server.access.actors import create_cli_actor
lazy from tradeoff.server.access.audit_log import commit_audit_entry
lazy from tradeoff.server.operations.backup import create_backup, restore_backup
lazy from tradeoff.server.storage.backup_journal import JOURNAL_NAME
lazy from tradeoff.server.studies.service import list_studies


def back_up_database(file: Annotated[Path, typer.Argument(help="A new file.")]) -> None:
    """Copy the whole database to one file. Servers may keep running."""
    with open_context(must_exist=True) as context:
        study_count_text = format_count(create_backup(context.database, file), "study", "studies")
        commit_audit_entry(context, create_cli_actor(), "back up", file.name)
    typer.echo(f"Wrote {file}, with {study_count_text}. It holds recruiter ids: keep it private.")


def restore_database(file: Annotated[Path, typer.Argument(help="From `tradeoff backup`.")]) -> None:
    """Fill a new database, SQLite or PostgreSQL, from a backup of either."""
    with open_context(announce_creation=False) as context:
        study_count_text = format_count(restore_backup(file, context.database), "study", "studies")
        typer.echo(f"Restored {study_count_text} to {describe_database(context)}")
        held_slugs = [study.slug for study in list_studies(context) if study.restored]
    print_warnings(
        f"the bonuses of {slug} are held, since they may have been paid after this backup was "
        "taken. An owner can reconcile them on the study's Bonuses tab."
        for slug in held_slugs
    )
    if not (journal := file.with_name(JOURNAL_NAME)).exists():
        typer.echo(
            f"There is no {journal}. If anyone was erased or withdrew after this backup was taken, "
            "erase them now."
        )
