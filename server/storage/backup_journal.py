"""A journal of erasures, withdrawals and bonus decisions, which a restore replays.

Each directory that a backup was written to or restored from gets one file. A line is an action and
a pseudonym, which is random and unique across databases.
"""

import logging
import os
from pathlib import Path
from typing import Literal

from sqlalchemy import select

from tradeoff.server.storage.database import Database
from tradeoff.server.storage.tables import backup_directories

log = logging.getLogger("tradeoff")

JOURNAL_NAME = "tradeoff-journal.txt"

Action = Literal["withdrawn", "erased", "erased_with_bonus", "release", "withhold", "already_paid"]


def register_backup_directory(database: Database, directory: Path) -> None:
    statement = database.insert(backup_directories).values(path=str(directory.resolve()))
    database.execute_write(statement.on_conflict_do_nothing())


def append_to_journals(database: Database, action: Action, session_id: str) -> None:
    """Append to each backup directory's journal. A write error is logged and not raised."""
    directories = database.fetch_column(select(backup_directories.c.path))
    for directory in filter(Path.is_dir, map(Path, directories)):
        try:
            with (directory / JOURNAL_NAME).open("a", encoding="ascii") as file:
                print(action, session_id, file=file, flush=True)
                os.fsync(file)
        except OSError as error:
            log.warning("Cannot append to the journal beside the backups: %s", error)


def read_journal(directory: Path) -> list[tuple[str, str]]:
    """Return (action, pseudonym) pairs, oldest first."""
    path = directory / JOURNAL_NAME
    lines = path.read_text("ascii").splitlines() if path.exists() else []
    return [line.partition(" ")[::2] for line in lines]
