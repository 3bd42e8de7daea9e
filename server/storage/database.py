"""Connections to SQLite or PostgreSQL, set up so that a commit is durable."""

import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from threading import Lock
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    Executable,
    Row,
    Table,
    create_engine,
    event,
    make_url,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, InterfaceError, OperationalError, TimeoutError

from tradeoff.models.errors import InputError

AnyRow = Row[*tuple[Any, ...]]
DATABASE_UNAVAILABLE_ERRORS = (OperationalError, InterfaceError, TimeoutError)
"""Errors that mean the database is down, full or busy, rather than that the statement is
invalid."""

_TIMEOUT_SECONDS = 20
_MIN_SQLITE_VERSION = (3, 35)  # the first with RETURNING


class Database:
    def __init__(self, database_url: str, *, existing: bool = False) -> None:
        self.url = _parse_url(database_url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        if existing and self.is_sqlite and not Path(str(self.url.database)).exists():
            message = f"there is no database at {self.url.database}; set this or change directory"
            raise InputError(message, "TRADEOFF_DATABASE_URL")
        self.engine = (
            _create_sqlite_engine(self.url)
            if self.is_sqlite
            else _create_postgresql_engine(self.url)
        )
        # SQLite's driver begins a transaction at the first write, PostgreSQL's at any statement.
        self._reader = (
            self.engine
            if self.is_sqlite
            else self.engine.execution_options(isolation_level="AUTOCOMMIT")
        )
        # SQLite allows one writer, and others sleep and retry. Waiting on a lock is faster.
        self._write_lock: AbstractContextManager[object] = (
            Lock() if self.is_sqlite else nullcontext()
        )

    def read(self) -> Connection:
        return self._reader.connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Open a transaction that commits on exit. It takes no database lock until its first
        write."""
        with self._write_lock, self.engine.begin() as connection:
            yield connection

    def fetch_all(self, query: Executable) -> Sequence[AnyRow]:
        """Return the rows of `query`. Like each `fetch_` method, it uses its own connection."""
        with self.read() as connection:
            return connection.execute(query).all()

    def fetch_first(
        self, query: Executable, parameters: Mapping[str, Any] | None = None
    ) -> AnyRow | None:
        with self.read() as connection:
            return connection.execute(query, parameters).first()

    def fetch_column(self, query: Executable) -> Sequence[Any]:
        """Return the first column of each row."""
        with self.read() as connection:
            return connection.scalars(query).all()

    def fetch_scalar(self, query: Executable) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        with self.read() as connection:
            return connection.scalar(query)

    def execute_write(self, statement: Executable) -> None:
        """Execute `statement` in its own transaction."""
        with self.write() as connection:
            connection.execute(statement)

    def insert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """Return a dialect-specific insert, which supports ON CONFLICT."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def use_write_ahead_log(self) -> None:
        """Enable WAL mode. Retries, since SQLite's busy timeout does not apply to this pragma."""
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while True:
            try:
                with self.read() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                return
            except OperationalError as error:
                is_busy = getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
                if not is_busy or time.monotonic() > deadline:
                    raise
            time.sleep(0.02)

    def close(self) -> None:
        self.engine.dispose()


def _parse_url(database_url: str) -> URL:
    message = "must look like sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE"
    try:
        url = make_url(database_url)
    except ArgumentError, ValueError:
        raise InputError(message, "TRADEOFF_DATABASE_URL") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or not url.database or url.database == ":memory:":
        raise InputError(message, "TRADEOFF_DATABASE_URL")
    return url.set(database=str(Path(url.database).resolve()))


def _create_sqlite_engine(url: URL) -> Engine:
    if sqlite3.sqlite_version_info < _MIN_SQLITE_VERSION:
        required, actual = (
            ".".join(map(str, version))
            for version in (_MIN_SQLITE_VERSION, sqlite3.sqlite_version_info)
        )
        raise InputError(
            f"tradeoff needs SQLite {required} or later, and this Python uses {actual}; upgrade "
            "the system's SQLite, use a Python that bundles its own, or set "
            "TRADEOFF_DATABASE_URL to a PostgreSQL database"
        )
    path = Path(str(url.database))
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    engine = create_engine(
        url,
        connect_args={"timeout": _TIMEOUT_SECONDS, "isolation_level": "IMMEDIATE"},
        pool_size=8,
        max_overflow=-1,
        pool_use_lifo=True,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def set_pragmas(connection: sqlite3.Connection, _: object) -> None:
        # FULL syncs the WAL at each commit. NORMAL can lose commits on power failure.
        for pragma in ("synchronous=FULL", "fullfsync=ON", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _create_postgresql_engine(url: URL) -> Engine:
    return create_engine(
        url,
        connect_args={"connect_timeout": 5, "tcp_user_timeout": 1000 * _TIMEOUT_SECONDS},
        pool_size=8,
        max_overflow=8,
        pool_timeout=_TIMEOUT_SECONDS,
        pool_use_lifo=True,
        hide_parameters=True,
    )
