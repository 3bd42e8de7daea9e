"""Group commit: concurrent responses share one transaction, and so one fsync.

On a slower disk more responses arrive during each fsync, so latency grows but throughput does not
fall.
"""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from sqlalchemy import Connection, bindparam, insert, update
from sqlalchemy.dialects.postgresql import psycopg

from tradeoff.server.context import AppContext
from tradeoff.server.sessions.bonuses import write_bonus
from tradeoff.server.sessions.response_summary import ResponseSummary
from tradeoff.server.sessions.service import StoredSession
from tradeoff.server.storage.database import DATABASE_UNAVAILABLE_ERRORS
from tradeoff.server.storage.tables import sessions, trials

_INSERT_TRIAL = insert(trials)
_UPDATE_SESSION = update(sessions).where(
    sessions.c.id == bindparam("expected_id"),
    sessions.c.answered == bindparam("expected_answered"),
    sessions.c.status == bindparam("expected_status"),
)


@dataclass(frozen=True, eq=False)
class SessionUpdate:
    """The new column values of a session, and the trial row to insert with them."""

    stored: StoredSession
    session_columns: dict[str, Any]
    trial_columns: dict[str, Any]
    committed: Future[bool] = field(default_factory=Future)

    @property
    def is_final(self) -> bool:
        return "ended_at" in self.session_columns


async def commit_update(context: AppContext, change: SessionUpdate) -> bool:
    """Return whether the update committed. It does not if the session changed after it was read."""
    pending = _get_pending_updates(context)
    pending.append(change)
    await asyncio.sleep(0)  # yield, so that other ready requests join the batch
    if not change.committed.done():
        # A consistent lock order prevents deadlocks between servers.
        batch = sorted(pending, key=lambda item: item.stored.row.id)
        pending.clear()
        _commit_batch(context, batch)
    return change.committed.result()


@cache
def _get_pending_updates(_: AppContext) -> list[SessionUpdate]:
    return []


def _commit_batch(context: AppContext, batch: Sequence[SessionUpdate]) -> None:
    try:
        outcomes = _write_batch(context, batch)
    except Exception as error:
        for change in batch:
            if len(batch) == 1 or isinstance(error, DATABASE_UNAVAILABLE_ERRORS):
                change.committed.set_exception(error)
            else:  # retry individually, so that one error fails one request
                _commit_batch(context, [change])
    else:
        for change, is_committed in zip(batch, outcomes, strict=True):
            change.committed.set_result(is_committed)


def _write_batch(context: AppContext, batch: Sequence[SessionUpdate]) -> list[bool]:
    database = context.database
    # A single autocommit statement is atomic, and takes one round trip instead of three.
    use_autocommit = not database.is_sqlite and len(batch) == 1 and not batch[0].is_final
    with database.read() if use_autocommit else database.write() as connection:
        return [_write_update(connection, change) for change in batch]


def _write_update(connection: Connection, change: SessionUpdate) -> bool:
    row = change.stored.row
    parameters = {
        "expected_id": row.id,
        "expected_answered": row.answered,
        "expected_status": "active",
        **change.session_columns,
    }
    if connection.dialect.name == "sqlite":
        if row_count := connection.execute(_UPDATE_SESSION, parameters).rowcount:
            connection.execute(_INSERT_TRIAL, change.trial_columns)
    else:
        sql = _compile_combined_statement(
            tuple(change.session_columns), tuple(change.trial_columns)
        )
        row_count = connection.exec_driver_sql(sql, parameters | change.trial_columns).rowcount
    if row_count and change.is_final:
        summary = ResponseSummary.model_validate_json(change.session_columns["tally"])
        write_bonus(connection, change.stored, summary, change.session_columns["ended_at"])
    return bool(row_count)


@cache
def _compile_combined_statement(session_keys: tuple[str, ...], trial_keys: tuple[str, ...]) -> str:
    """Return PostgreSQL SQL that runs `_UPDATE_SESSION` and, if it matches, `_INSERT_TRIAL`."""
    update_sql = _UPDATE_SESSION.returning(sessions.c.id).compile(
        dialect=psycopg.dialect(),  # type: ignore[no-untyped-call]
        column_keys=list(session_keys),
    )
    values = ", ".join(f"%({name})s" for name in trial_keys)
    insert_sql = f"INSERT INTO trials ({', '.join(trial_keys)}) SELECT {values} FROM updated"
    return f"WITH updated AS ({update_sql}) {insert_sql}"
