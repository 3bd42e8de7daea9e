"""One attempt at one queued fit, run by the worker that holds its lease."""

import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from threading import Event
from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from tradeoff.models.errors import InputError, TradeoffError
from tradeoff.server.exports.trials import SessionFilter
from tradeoff.server.fits.files import WriteBatch, mark_files_complete, yield_write_lock
from tradeoff.server.fits.messages import Progress
from tradeoff.server.fits.service import CLEARED_LEASE_COLUMNS, get_snapshot_name, list_fit_uploads
from tradeoff.server.fits.tables import files, fits, parts
from tradeoff.server.fits.validation import get_request_field
from tradeoff.server.sessions.ending import IS_WITHDRAWN
from tradeoff.server.storage.database import AnyRow, Database
from tradeoff.server.storage.tables import protocols, sessions, studies
from tradeoff.server.subprocesses.pool import (
    DatabaseUnavailableError,
    SubprocessExitedError,
    TaskFailedError,
    TaskSubprocess,
)
from tradeoff.server.worker.leases import MAX_ATTEMPTS, Lease, LeaseLostError
from tradeoff.server.worker.tasks import run_analysis, run_simulation, take_snapshot

logger = logging.getLogger("tradeoff")

_HEARTBEAT_SECONDS = 0.5  # also bounds the delay before a cancelled fit stops
_WRITE_TIMEOUT_SECONDS = 60


class WorkerShutdownError(TradeoffError):
    """The worker's `stop_event` was set during a task."""


class FitJob:
    def __init__(
        self, lease: Lease, subprocess: TaskSubprocess, stop_event: Event, process_count: int
    ) -> None:
        self._lease, self._stop_event, self._process_count = lease, stop_event, process_count
        self._run_task = partial(subprocess.run, self._handle_message)
        self._progress: Progress | None = None
        self._next_heartbeat_time = 0.0

    def run(self) -> None:
        """If the outcome cannot be stored, the lease expires and the fit is retried."""
        with suppress(LeaseLostError):
            self._retry_write(self._run_attempt())

    def _run_attempt(self) -> Callable[[], None]:
        """Compute the fit, and return a function that stores the outcome."""
        lease = self._lease
        if lease.attempt > MAX_ATTEMPTS:
            return partial(
                lease.mark_failed,
                f"this fit was interrupted {MAX_ATTEMPTS} times, most likely for lack of memory "
                "or disk space; free some, or fit fewer participants or models",
            )
        try:
            return partial(self._mark_done, self._compute_result())
        except InputError as error:
            return partial(lease.mark_failed, str(error), get_request_field(error.field))
        except TaskFailedError as error:
            return partial(lease.mark_failed, str(error))
        # IntegrityError: a session was erased while its part of the snapshot was being stored.
        except WorkerShutdownError, IntegrityError:
            return partial(lease.requeue_fit, count_attempt=False)
        except DatabaseUnavailableError:
            self._stop_event.wait(1)
            return partial(lease.requeue_fit, count_attempt=False)
        except (SubprocessExitedError, SQLAlchemyError) as error:
            logger.warning("Fit %s was interrupted: %s", lease.fit_id, describe_error(error))
            # A service manager signals every process, and may signal the subprocess first.
            return partial(lease.requeue_fit, count_attempt=not self._stop_event.wait(0.1))

    def _compute_result(self) -> dict[str, Any]:
        """Store the result files, and return the columns of `fits` that describe them."""
        row, inputs = self._read_inputs()
        options = (self._process_count, row.interface)
        if row.protocol_id:
            return self._run_task(run_simulation, row.id, row.settings, row.protocol_id, *options)
        if row.slug:
            if not inputs:
                session_filter = SessionFilter(row.study_id, row.session_id, row.with_excluded)
                name = get_snapshot_name(row)
                self._run_task(take_snapshot, row.id, name, row.export_table, session_filter)
            self._retry_write(self._complete_snapshot)
            row, inputs = self._read_inputs()
        return self._run_task(run_analysis, row.id, row.settings, inputs, *options)

    def _read_inputs(self) -> tuple[AnyRow, list[tuple[str, str]]]:
        """Return the fit's row, and the id and name of each of its uploads or of its snapshot."""
        fit_id = self._lease.fit_id
        query = select(fits, studies.c.slug).outerjoin_from(fits, studies)
        snapshot = select(files).where(files.c.fit_id == fit_id, files.c.role == "snapshot")
        with self._lease.database.read() as connection:
            row = connection.execute(query.where(fits.c.id == fit_id)).first()
            inputs = list_fit_uploads(connection, [fit_id]) or connection.execute(snapshot).all()
        if row is None:
            raise LeaseLostError
        return row, [(file.id, file.name) for file in inputs]

    def _handle_message(self, message: Progress | WriteBatch | None) -> None:
        if self._stop_event.is_set():
            raise WorkerShutdownError
        if isinstance(message, WriteBatch):
            self._retry_write(partial(self._store_batch, message))
            yield_write_lock()
        elif message:
            if not self._progress or message.stage != self._progress.stage:
                self._next_heartbeat_time = 0
            self._progress = message
        if time.monotonic() >= self._next_heartbeat_time:
            # The task continues during a database outage. Only another claim revokes the lease.
            with suppress(SQLAlchemyError):
                self._lease.update_fit(progress=self._progress and self._progress.model_dump_json())
            self._next_heartbeat_time = time.monotonic() + _HEARTBEAT_SECONDS

    def _retry_write(self, write: Callable[[], None]) -> None:
        """Retry `write` for `_WRITE_TIMEOUT_SECONDS`, so that a database restart or a full disk
        does not discard the computation."""
        deadline = time.monotonic() + _WRITE_TIMEOUT_SECONDS
        for retry_count in count():
            try:
                write()
                return
            except IntegrityError:
                raise
            except SQLAlchemyError as error:
                if retry_count == 0:
                    logger.warning(
                        "Fit %s is retrying a write: %s", self._lease.fit_id, describe_error(error)
                    )
                if time.monotonic() > deadline or self._stop_event.wait(0.25):
                    raise

    def _store_batch(self, batch: WriteBatch) -> None:
        with self._lease.begin_write() as connection:
            batch.insert_rows(self._lease.database, connection)

    def _complete_snapshot(self) -> None:
        is_fit_file = files.c.fit_id == self._lease.fit_id
        # A participant may withdraw after their trials are read and before they are stored.
        is_fit_part = parts.c.file_id.in_(select(files.c.id).where(is_fit_file))
        withdrawn = select(sessions.c.id).where(sessions.c.id == parts.c.session_id, IS_WITHDRAWN)
        with self._lease.begin_write() as connection:
            connection.execute(delete(parts).where(is_fit_part, withdrawn.exists()))
        versions = json.dumps(_list_snapshot_versions(self._lease.database, self._lease.fit_id))
        with self._lease.begin_write(versions=versions) as connection:
            mark_files_complete(connection, is_fit_file, files.c.role == "snapshot")

    def _mark_done(self, result_columns: dict[str, Any]) -> None:
        with self._lease.begin_write(
            status="done", ended_at=time.time(), **result_columns, **CLEARED_LEASE_COLUMNS
        ) as connection:
            mark_files_complete(
                connection, files.c.fit_id == self._lease.fit_id, files.c.size.is_(None)
            )


def describe_error(error: Exception) -> str:
    """Format `error` for the log. A database error is reduced to the driver's, without the SQL."""
    return repr(getattr(error, "orig", error))


def _list_snapshot_versions(database: Database, fit_id: str) -> list[int]:
    joined = files.join(parts).join(sessions).join(protocols)
    query = select(protocols.c.version).select_from(joined).where(files.c.fit_id == fit_id)
    return sorted(database.fetch_column(query.distinct()))
