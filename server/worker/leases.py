"""The fit queue. A worker holds a fit under a lease, which expires unless it is renewed.

Every write for a fit first renews the lease in the same transaction. A worker whose lease was
taken over, or whose fit was cancelled or reset by an erasure, can therefore store nothing.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Double, cast, func, literal, select, update

from tradeoff.models.errors import TradeoffError
from tradeoff.server.errors import FieldProblem
from tradeoff.server.fits.files import discard_files
from tradeoff.server.fits.service import CLEARED_LEASE_COLUMNS
from tradeoff.server.fits.tables import files, fits
from tradeoff.server.storage.database import Database

MAX_ATTEMPTS = 5


class LeaseLostError(TradeoffError):
    """The fit's `lease` column no longer matches this worker's token."""


@dataclass(frozen=True)
class Lease:
    database: Database
    fit_id: str
    token: str
    duration_seconds: float
    attempt: int

    @contextmanager
    def begin_write(self, **columns: Any) -> Iterator[Connection]:
        """Open a transaction that first renews the lease and sets the fit's `columns`."""
        statement = update(fits).where(fits.c.id == self.fit_id, fits.c.lease == self.token)
        with self.database.write() as connection:
            expiry = _get_current_time(self.database) + self.duration_seconds
            if not connection.execute(statement.values({"lease_until": expiry} | columns)).rowcount:
                raise LeaseLostError
            yield connection

    def update_fit(self, **columns: Any) -> None:
        with self.begin_write(**columns):
            pass

    def requeue_fit(self, *, count_attempt: bool) -> None:
        """Set `status` to `queued` and clear the lease. If `count_attempt` is false, this attempt
        does not count towards `MAX_ATTEMPTS`."""
        attempts = self.attempt if count_attempt else self.attempt - 1
        self.update_fit(status="queued", attempts=attempts, **CLEARED_LEASE_COLUMNS)

    def mark_failed(self, message: str, field: str = "") -> None:
        error = FieldProblem(field=field, message=message).model_dump_json()
        with self.begin_write(
            status="failed", ended_at=time.time(), error=error, **CLEARED_LEASE_COLUMNS
        ) as connection:
            discard_files(connection, files.c.fit_id == self.fit_id)


def claim_fit(database: Database, worker_name: str, lease_seconds: float) -> Lease | None:
    """Lease the oldest fit that is queued or whose lease has expired. If there is none, return
    None without acquiring a write lock."""
    while True:
        now, token = _get_current_time(database), secrets.token_hex(8)
        is_expired = (fits.c.status == "running") & (fits.c.lease_until < now)
        is_claimable = (fits.c.status == "queued") | is_expired
        query = select(fits.c.id).where(is_claimable).order_by(fits.c.created_at).limit(1)
        if (fit_id := database.fetch_scalar(query)) is None:
            return None
        statement = (
            update(fits)
            .where(fits.c.id == fit_id, is_claimable)
            .values(
                status="running",
                worker=worker_name,
                lease=token,
                lease_until=now + lease_seconds,
                attempts=fits.c.attempts + 1,
                started_at=time.time(),
                progress=None,
            )
        )
        with database.write() as connection:
            if attempt := connection.scalar(statement.returning(fits.c.attempts)):
                # Incomplete files of an earlier attempt.
                discard_files(connection, files.c.fit_id == fit_id, files.c.size.is_(None))
                return Lease(database, fit_id, token, lease_seconds, attempt)


def expire_leases(database: Database, worker_name: str) -> None:
    """Expire the leases of an exited worker. Its replacement, with the same name, calls this."""
    database.execute_write(update(fits).where(fits.c.worker == worker_name).values(lease_until=0))


def _get_current_time(database: Database) -> ColumnElement[float]:
    """Return Unix time as SQL. PostgreSQL's clock is used, since workers' clocks may be skewed."""
    if database.is_sqlite:
        return literal(time.time())
    return cast(func.extract("epoch", func.clock_timestamp()), Double)
