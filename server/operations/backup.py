"""Backup and restore. A backup of either backend is one SQLite file, which a server can run on."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, MetaData, Table, delete, func, insert, select, update

from tradeoff.models.errors import InputError
from tradeoff.server.payments.holds import DECISION_HOLDS, replay_decision
from tradeoff.server.privacy.erasure import delete_participant
from tradeoff.server.privacy.withdrawal import end_session
from tradeoff.server.storage.backup_journal import read_journal, register_backup_directory
from tradeoff.server.storage.database import Database
from tradeoff.server.storage.migrate import open_database
from tradeoff.server.storage.tables import protocols, studies

_CHUNK_ROWS = 2000
_BLOB_CHUNK_ROWS = 20
# A restore requires these tables to be empty. It replaces the rows of all other tables.
_USER_DATA_TABLES = ("studies", "accounts", "fits")


def create_backup(database: Database, path: Path) -> int:
    """Write a consistent snapshot to `path` without blocking writers; return its study count.

    The file is created atomically.
    """
    if path.exists():
        raise InputError("exists already; a backup never overwrites a file", str(path))
    if not path.parent.is_dir():
        raise InputError(f"the directory {path.parent} does not exist; make it first", str(path))
    with TemporaryDirectory(dir=path.parent) as directory:
        register_backup_directory(database, path.parent)
        temporary_path = Path(directory) / "backup.db"
        if database.is_sqlite:
            _copy_file(Path(str(database.url.database)), temporary_path)
        else:
            snapshot = database.engine.execution_options(isolation_level="REPEATABLE READ")
            with (
                _open_backup(temporary_path) as backup,
                snapshot.connect() as source,
                backup.write() as destination,
            ):
                _copy_rows(source, destination)
        # Also done here, since a server can run on the backup without `restore`.
        with _open_backup(temporary_path) as backup, backup.write() as connection:
            _require_reconciliation(connection)
        with closing(sqlite3.connect(temporary_path)) as connection:
            connection.execute("PRAGMA journal_mode=DELETE")  # merges the WAL into the file
            (study_count,) = connection.execute(f"SELECT count(*) FROM {studies.name}").fetchone()
        temporary_path.rename(path)
    return int(study_count)


def restore_backup(path: Path, database: Database) -> int:
    """Atomically restore `path` into an empty database, and return the study count.

    A server may be running on the database. An older schema is migrated, and the journal in the
    backup's directory is replayed.
    """
    with TemporaryDirectory() as directory:
        copy_path = Path(directory) / "backup.db"
        _copy_file(path, copy_path)
        with _open_backup(copy_path) as backup:
            # The file may have been moved, and may be restored again after further erasures.
            register_backup_directory(backup, path.parent)
            with backup.write() as connection:
                _require_reconciliation(connection)
                _replay_journal(backup, connection, path.parent)
        with (
            _open_backup(copy_path) as backup,
            backup.read() as source,
            database.write() as destination,
        ):
            tables = _reflect_tables(destination)
            if database.is_sqlite:
                destination.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                destination.exec_driver_sql(
                    f"LOCK TABLE {', '.join(_USER_DATA_TABLES)} IN EXCLUSIVE MODE"
                )
            for table in tables:
                if table.name in _USER_DATA_TABLES and destination.scalar(
                    select(func.count()).select_from(table)
                ):
                    message = f"this database has {table.name} already; restore into a new one"
                    raise InputError(message, "TRADEOFF_DATABASE_URL")
            for table in reversed(tables):
                destination.execute(delete(table))
            if database.is_sqlite:
                _copy_rows_by_attach(copy_path, destination)
            else:
                _copy_rows(source, destination)
            return source.execute(select(func.count()).select_from(studies)).scalar_one()


def _require_reconciliation(connection: Connection) -> None:
    """Hold the bonuses of each study that pays any: they may be paid after the backup."""
    versions = connection.execute(select(protocols.c.study_id, protocols.c.written_out))
    paying_ids = {study_id for study_id, text in versions if "bonus" in json.loads(text)}
    connection.execute(update(studies).where(studies.c.id.in_(paying_ids)).values(restored=True))


def _replay_journal(database: Database, connection: Connection, directory: Path) -> None:
    entries = read_journal(directory)
    decisions = {session_id: action for action, session_id in entries if action in DECISION_HOLDS}
    for session_id, decision in decisions.items():
        replay_decision(connection, session_id, decision)
    for action, session_id in entries:
        if action == "withdrawn":
            end_session(connection, session_id, "withdrawn")
        elif action in ("erased", "erased_with_bonus"):
            had_bonus = action == "erased_with_bonus"
            delete_participant(database, connection, session_id, had_bonus=had_bonus)


@contextmanager
def _open_backup(path: Path) -> Iterator[Database]:
    with closing(open_database(f"sqlite:///{path}")) as database:
        yield database


def _copy_file(source: Path, target: Path) -> None:
    target.touch(mode=0o600)
    try:
        with (
            closing(
                sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", uri=True)
            ) as source_connection,
            closing(sqlite3.connect(target)) as target_connection,
        ):
            source_connection.execute("SELECT version_num FROM alembic_version")
            source_connection.backup(target_connection)
    except sqlite3.Error as error:
        message = f"could not be copied as a tradeoff database: {error}"
        raise InputError(message, str(source)) from None


def _reflect_tables(connection: Connection) -> list[Table]:
    """Return the tables in dependency order. Reflection ensures that no table is omitted."""
    metadata = MetaData()
    metadata.reflect(connection)
    return [table for table in metadata.sorted_tables if table.name != "alembic_version"]


def _copy_rows_by_attach(source: Path, destination: Connection) -> None:
    """Copy all rows between two SQLite files with ATTACH, without loading them into Python."""
    destination.detach()  # keeps the attached file out of the pool
    destination.exec_driver_sql("ATTACH ? AS backup", (str(source),))
    for table in _reflect_tables(destination):
        source_table = table.to_metadata(MetaData(), schema="backup")
        destination.execute(insert(table).from_select(table.columns.keys(), select(source_table)))


def _copy_rows(source: Connection, destination: Connection) -> None:
    sources = {table.name: table for table in _reflect_tables(source)}
    for table in _reflect_tables(destination):
        column_names = table.columns.keys()
        has_blobs = any(column.type.python_type is bytes for column in table.columns)
        query = select(*sources[table.name].c[tuple(column_names)])
        chunk_size = _BLOB_CHUNK_ROWS if has_blobs else _CHUNK_ROWS
        batches = source.execute(query.execution_options(yield_per=chunk_size)).partitions()
        if destination.dialect.name == "sqlite":
            insert_sql = str(insert(table).compile(destination))
            for rows in batches:
                destination.exec_driver_sql(insert_sql, list(map(tuple, rows)))
            continue
        columns = ", ".join(map(destination.dialect.identifier_preparer.quote, column_names))
        with destination.connection.cursor().copy(
            f"COPY {table.name} ({columns}) FROM STDIN"
        ) as writer:
            for rows in batches:
                for row in rows:
                    writer.write_row(row)
        if (id_column := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, id_column.name)
            destination.execute(select(func.setval(sequence, func.max(id_column))))
