"""The options, progress bar and output directory of `fit` and `simulate`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
lazy from rich import progress
lazy from rich.console import Console

from tradeoff.cli.common import escape_unprintable
from tradeoff.models.errors import InputError
lazy from tradeoff.analysis.results.file_replacement import find_unused_path
lazy from tradeoff.analysis.results.output_directory import OutputConflictError
lazy from tradeoff.analysis.results.result import Result

OutputDirectoryOption = Annotated[
    Path, typer.Option("--out", help="The directory for the results.", file_okay=False)
]
ProcessesOption = Annotated[
    int | None,
    typer.Option(min=1, help="The maximum number of processes; by default, one per core."),
]
ReplaceOption = Annotated[
    bool, typer.Option("--replace", help="Overwrite output that the same job did not write.")
]


@contextmanager
def show_progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a progress callback that draws a bar if stderr is a terminal."""
    console = Console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    task = bar.add_task("Starting", total=None)

    def report_progress(stage: str, completed_count: int, total: int) -> None:
        if completed_count == 0:
            bar.reset(task)
        bar.update(
            task, description=escape_unprintable(stage), completed=completed_count, total=total
        )

    with bar:
        yield report_progress


def check_writable(directory: Path) -> None:
    """Call this before the computation, so that its result is not lost to a permission error."""
    existing = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise InputError(f"cannot write in {existing}; give --out another directory", "out")


def write_result(result: Result, directory: Path, replace: bool) -> list[Path]:
    """A conflict that arose during the computation must not discard `result`."""
    try:
        return result.write(directory, replace=replace)
    except OutputConflictError as error:
        result.write(fallback_directory := find_unused_path(directory / "new"))
        raise InputError(f"{error}. The new output is in {fallback_directory}", "out") from None
