"""`tradeoff serve`"""

import os
from typing import Annotated

import typer

from tradeoff.cli.common import get_base_url, open_context, report_errors
lazy from tradeoff.server import process
lazy from tradeoff.server.access.accounts import create_first_owner_link
lazy from tradeoff.server.access.tokens import issue_first_token
lazy from tradeoff.server.demo import create_demo_studies


def run_server(
    host: Annotated[str, typer.Option(help="0.0.0.0 accepts remote connections.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    workers: Annotated[
        int | None,
        typer.Option(
            min=1, help="The number of HTTP worker processes.", show_default="1, or 2 on PostgreSQL"
        ),
    ] = None,
    demo: Annotated[
        bool, typer.Option("--demo", help="Add a study to try, and a simulated one.")
    ] = False,
) -> None:
    """Run the server."""
    # The matrices are small, so BLAS threads would only contend with the other processes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with report_errors():
        listener = process.create_listener(host, port)
    with open_context() as context:
        base_url = get_base_url(context, process.get_listener_url(listener))
        lines = [f"tradeoff is at {base_url}", f"Database: {context.database.url}"]
        link = create_first_owner_link(context, base_url)
        lines.append(f"Create your account: {link}" if link else f"Dashboard: {base_url}/admin")
        if token := issue_first_token(context):
            lines.append(f"Admin token (shown only now): {token}")
        if demo:
            lines.append(f"Try the task: {base_url}/s/{create_demo_studies(context)}")
    typer.echo("\n".join(lines))
    # With PostgreSQL, one worker computes while the other waits on I/O. SQLite serializes writes.
    process.run_server(listener, workers or (1 if context.database.is_sqlite else 2))
