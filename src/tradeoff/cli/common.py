"""Shared by all commands: terminal output, error reporting and opening the database."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from tradeoff.analysis.setting_notation import format_options, use_formatter
from tradeoff.models.errors import InputError, TradeoffError
lazy from tradeoff.server.context import AppContext
lazy from tradeoff.server.errors import ApiError
lazy from tradeoff.server.settings import read_settings
lazy from tradeoff.server.storage.migrate import open_database
lazy from tradeoff.server.studies.service import list_studies


def escape_unprintable(text: str) -> str:
    """Escape control characters, so that text from a file cannot inject terminal sequences."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        typer.echo(f"Warning: {escape_unprintable(warning)}", err=True)


@contextmanager
def report_errors() -> Iterator[None]:
    """Print a TradeoffError or OSError without a traceback, and exit with status 1."""
    try:
        with use_formatter(format_options):
            yield
    except BrokenPipeError:
        raise  # the reader closed the pipe; Typer exits silently
    except (TradeoffError, OSError) as error:
        message = error.format_with_field() if isinstance(error, TradeoffError) else str(error)
        typer.echo("Error: " + "\n".join(map(escape_unprintable, message.split("\n"))), err=True)
        raise typer.Exit(1) from None


@contextmanager
def open_context(
    *, must_exist: bool = False, announce_creation: bool = True
) -> Iterator[AppContext]:
    """Open and migrate the database at TRADEOFF_DATABASE_URL. No running server is required.

    A missing SQLite file is an error if `must_exist`. Otherwise it is created, with a notice on
    stderr if `announce_creation`.
    """
    with report_errors():
        settings = read_settings()
        sqlite_path = settings.database_url.partition("sqlite:///")[2]
        is_new = bool(sqlite_path) and not Path(sqlite_path).exists()
        database = open_database(settings.database_url, existing=must_exist)
        context = AppContext(settings, database)
        if is_new and announce_creation:
            typer.echo(
                f"Made a new database, {describe_database(context)}. To use one that you have, run "
                "this in its directory or set TRADEOFF_DATABASE_URL.",
                err=True,
            )
        try:
            yield context
        except ApiError as error:
            if error.code != "no_such_study":
                raise
            slugs = ", ".join(study.slug for study in list_studies(context)) or "none"
            message = f"there is no such study in {describe_database(context)}, which has {slugs}"
            raise InputError(message, "slug") from None
        finally:
            database.close()


def describe_database(context: AppContext) -> str:
    """Return a SQLite file's absolute path, or else the URL without its password."""
    url = context.database.url
    return str(url.database if context.database.is_sqlite else url)


def get_base_url(context: AppContext, local_url: str = "http://127.0.0.1:8000") -> str:
    """Return the prefix of printed links: `public_url` if it is set, or else `local_url`."""
    return (context.settings.public_url or local_url).rstrip("/")
