"""`tradeoff token`"""

from typing import Annotated, Literal

import typer

from tradeoff.cli.common import open_context
lazy from tradeoff.server.access.tokens import issue_token


def print_new_token(
    name: Annotated[str, typer.Argument(help="A name that identifies the token's purpose.")],
    role: Literal["viewer", "experimenter", "owner"] = "owner",
) -> None:
    """Print a new admin token. It cannot be shown again."""
    with open_context() as context:
        typer.echo(issue_token(context, name, role))
