"""The automatic choice fit of each finished session.

Workers poll for sessions that have none, so a participant's last request does no extra work.
These fits need no lease: they are deterministic, and the first result to be stored is kept.
"""

import time
from collections import Counter
from contextlib import suppress
from threading import Event
from typing import Any

from pydantic_core import to_json
from sqlalchemy import ColumnElement, exists, func, select
from sqlalchemy.exc import IntegrityError

from tradeoff.models.errors import InputError
from tradeoff.server.context import AppContext
from tradeoff.server.exports.trials import SessionFilter
from tradeoff.server.fits.service import AUTOMATIC_FIT_CONDITIONS
from tradeoff.server.fits.tables import session_fits
from tradeoff.server.storage.tables import sessions
from tradeoff.server.subprocesses.pool import SubprocessExitedError, TaskFailedError, TaskSubprocess
from tradeoff.server.worker.job import WorkerShutdownError
from tradeoff.server.worker.leases import MAX_ATTEMPTS
from tradeoff.server.worker.tasks import fit_session

_BATCH_SIZE = 20
_RECENT_WINDOW_SECONDS = 30
_FULL_SCAN_INTERVAL_SECONDS = 20
# Sleep for `_THROTTLE_FACTOR` times each fit's duration, up to `_MAX_THROTTLE_SECONDS`. Sessions
# finish at the highest rate under peak load, when niceness does not protect a local database.
_THROTTLE_FACTOR = 3
_MAX_THROTTLE_SECONDS = 0.5


class SessionFitter:
    def __init__(self, context: AppContext, subprocess: TaskSubprocess, stop_event: Event) -> None:
        self._database, self._subprocess = context.database, subprocess
        self._stop_event = stop_event
        self._crash_counts = Counter[str | None]()
        self._next_full_scan_time = 0.0

    def fit_batch(self) -> bool:
        """Fit one batch of sessions. Return True if more may be pending."""
        batch = self._list_unfitted(sessions.c.ended_at > time.time() - _RECENT_WINDOW_SECONDS)
        if len(batch) < _BATCH_SIZE and time.monotonic() >= self._next_full_scan_time:
            batch = list(dict.fromkeys([*batch, *self._list_unfitted()]))
            if len(batch) < _BATCH_SIZE:
                self._next_full_scan_time = time.monotonic() + _FULL_SCAN_INTERVAL_SECONDS
        outcomes = {}
        try:
            for session_filter in batch:
                start_time = time.monotonic()
                if outcome := self._compute_outcome(session_filter):
                    outcomes[session_filter.session_id] = to_json(outcome, inf_nan_mode="null")
                duration = time.monotonic() - start_time
                self._stop_event.wait(min(_THROTTLE_FACTOR * duration, _MAX_THROTTLE_SECONDS))
        except WorkerShutdownError:
            return False
        if outcomes:
            self._store_outcomes(outcomes)
        return len(batch) >= _BATCH_SIZE

    def _list_unfitted(self, *conditions: ColumnElement[bool]) -> list[SessionFilter]:
        is_fitted = exists().where(session_fits.c.session_id == sessions.c.id)
        query = select(sessions.c.study_id, sessions.c.id).where(
            *conditions, *AUTOMATIC_FIT_CONDITIONS, ~is_fitted
        )
        # Random order makes it unlikely that two workers select the same sessions of a backlog.
        rows = self._database.fetch_all(query.order_by(func.random()).limit(_BATCH_SIZE))
        return [SessionFilter(row.study_id, row.id) for row in rows]

    def _compute_outcome(self, session_filter: SessionFilter) -> dict[str, Any] | None:
        """Return None if the subprocess crashed and the session has attempts left."""
        try:
            rows = self._subprocess.run(self._check_shutdown, fit_session, session_filter)
        except (InputError, TaskFailedError) as error:
            return {"status": "failed", "error": str(error)}
        except SubprocessExitedError as error:
            self._crash_counts[session_filter.session_id] += 1
            can_retry = self._crash_counts[session_filter.session_id] < MAX_ATTEMPTS
            return None if can_retry else {"status": "failed", "error": str(error)}
        return {"status": "done", "rows": rows}

    def _check_shutdown(self, _: object) -> None:
        if self._stop_event.is_set():
            raise WorkerShutdownError

    def _store_outcomes(self, outcomes: dict[str | None, bytes]) -> None:
        rows = [
            {"session_id": session_id, "fitted_at": time.time(), "outcome": outcome.decode()}
            for session_id, outcome in outcomes.items()
        ]
        # If a session was erased concurrently, the insert fails and a later batch refits the rest.
        with suppress(IntegrityError), self._database.write() as connection:
            connection.execute(self._database.insert(session_fits).on_conflict_do_nothing(), rows)
