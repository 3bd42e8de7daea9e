"""`tradeoff health`"""

import typer

from tradeoff.cli.common import open_context


def check_health() -> None:
    """Exit with status 0 if the database can be opened. Use it as a worker's health check."""
    with open_context(must_exist=True) as context:
        typer.echo(f"{context.database.url} is ready")
