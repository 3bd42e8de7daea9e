"""The `tradeoff` command.

Command modules import pydantic, NumPy and the server lazily, so that `--help` loads none of them.
"""

from collections.abc import Callable

import typer

from tradeoff.cli import study
from tradeoff.cli.account import print_account_link
from tradeoff.cli.backup import back_up_database, restore_database
from tradeoff.cli.export import export_study
from tradeoff.cli.fit import fit_files
from tradeoff.cli.health import check_health
from tradeoff.cli.serve import run_server
from tradeoff.cli.simulate import simulate_study
from tradeoff.cli.token import print_new_token
from tradeoff.cli.worker import run_fit_worker

_COMMANDS: dict[str, Callable[..., None]] = {
    "serve": run_server,
    "worker": run_fit_worker,
    "export": export_study,
    "fit": fit_files,
    "simulate": simulate_study,
    "token": print_new_token,
    "account": print_account_link,
    "backup": back_up_database,
    "restore": restore_database,
    "health": check_health,
}

app = typer.Typer(
    help="Adaptive reward/cost experiments: serve them, then fit them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for name, command in _COMMANDS.items():
    app.command(name)(command)
app.add_typer(study.app, name="study")
