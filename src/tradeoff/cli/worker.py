"""`tradeoff worker`"""

import os
from typing import Annotated

import typer

from tradeoff.cli.common import open_context
lazy from tradeoff.server.worker.main import compute_default_process_count, run_worker
lazy from tradeoff.server.worker.supervisor import LEASE_SECONDS, generate_worker_name


def run_fit_worker(
    processes: Annotated[
        int | None,
        typer.Option(min=1, help="Processes per fit.", show_default="all cores but one, up to 4"),
    ] = None,
    lease: Annotated[
        float | None,
        typer.Option(
            min=2,
            max=3600,
            help="Seconds without a heartbeat after which another worker may claim the fit.",
            show_default="15",
        ),
    ] = None,
) -> None:
    """Run fits from the queue of the database that TRADEOFF_DATABASE_URL names."""
    # The matrices are small, so BLAS threads would only contend with the other processes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with open_context() as context:
        run_worker(
            context,
            generate_worker_name(),
            processes or compute_default_process_count(),
            lease or LEASE_SECONDS,
            on_ready=lambda: typer.echo(f"Taking fits from {context.database.url}"),
        )
