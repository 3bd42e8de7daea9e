"""`tradeoff account`"""

from typing import Annotated, Literal

import typer

from tradeoff.cli.common import get_base_url, open_context
lazy from tradeoff.server.access import accounts
lazy from tradeoff.server.access.actors import create_cli_actor


def print_account_link(
    name: Annotated[str, typer.Argument(help="One word, or an email address.")],
    role: Annotated[
        Literal["viewer", "experimenter", "owner"], typer.Option(help="The role of a new account.")
    ] = "experimenter",
) -> None:
    """Print a one-time link that sets a dashboard password. The account is added if it is new."""
    with open_context() as context:
        base_url, actor = get_base_url(context), create_cli_actor()
        ids_by_name = {account.name: account.id for account in accounts.list_accounts(context)}
        if account_id := ids_by_name.get(accounts.normalize_account_name(name)):
            typer.echo(accounts.issue_password_link(context, actor, account_id, base_url))
        else:
            typer.echo(accounts.invite_account(context, actor, name, role, base_url))
