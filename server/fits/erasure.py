"""Removing one participant's data from every fit."""

import time
from collections.abc import Mapping

from sqlalchemy import ColumnElement, Connection, delete, func, or_, select, update

from tradeoff.server.errors import FieldProblem
from tradeoff.server.fits.service import CLEARED_LEASE_COLUMNS
from tradeoff.server.fits.tables import files, fit_uploads, fits, mentions, parts, session_fits
from tradeoff.server.storage.tables import sessions

_UPLOAD_ERASED_ERROR = FieldProblem(
    field="uploads",
    message="a participant in an uploaded file was erased, so that file and these results were "
    "deleted; fit a copy without that participant",
)
_RESULT_COLUMNS = ("participants", "warnings", "versions", "data_summary", "failures")


def withdraw_from_fits(connection: Connection, session_id: str) -> None:
    """Call this in the transaction that marks the session as withdrawn. Uploads belong to the lab
    and are kept."""
    _delete_session_fits(connection, session_id)
    _erase_from_snapshots(connection, session_id)
    connection.execute(delete(files).where(files.c.role == "discarded"))


def erase_from_fits(connection: Connection, session_id: str) -> None:
    """Call this in the transaction that deletes the session's row, before that deletion."""
    _delete_session_fits(connection, session_id)
    _erase_uploads(connection, session_id)
    # The `drop` setting can contain `session_id`, and result files include the settings.
    _erase_from_snapshots(connection, session_id, fits.c.settings.contains(session_id))
    connection.execute(delete(files).where(files.c.role == "discarded"))
    for column in fits.c["settings", "error", "warnings"]:
        redacted = {column: func.replace(column, session_id, "erased")}
        connection.execute(update(fits).where(column.contains(session_id)).values(redacted))


def _delete_session_fits(connection: Connection, session_id: str) -> None:
    # The first statement acquires SQLite's write lock, and the second PostgreSQL's row lock on
    # the session, so that no concurrent transaction can add the session to a file.
    connection.execute(delete(session_fits).where(session_fits.c.session_id == session_id))
    connection.execute(select(sessions.c.id).where(sessions.c.id == session_id).with_for_update())
    connection.execute(delete(fits).where(fits.c.session_id == session_id))


def _erase_uploads(connection: Connection, session_id: str) -> None:
    """Delete each upload that contains `session_id`. Its format is arbitrary, so it cannot be
    edited. Fits that use it fail."""
    upload_query = select(mentions.c.file_id).where(mentions.c.session_id == session_id)
    upload_ids = connection.scalars(upload_query).all()
    connection.execute(select(files.c.id).where(files.c.id.in_(upload_ids)).with_for_update())
    fit_query = select(fit_uploads.c.fit_id).where(fit_uploads.c.file_id.in_(upload_ids))
    state = {"status": "failed", "ended_at": time.time()}
    _reset_fits(
        connection, list(connection.scalars(fit_query.distinct())), state, _UPLOAD_ERASED_ERROR
    )
    connection.execute(delete(fit_uploads).where(fit_uploads.c.file_id.in_(upload_ids)))
    connection.execute(delete(files).where(files.c.id.in_(upload_ids)))


def _erase_from_snapshots(
    connection: Connection, session_id: str, *other_conditions: ColumnElement[bool]
) -> None:
    """Requeue each fit that read the session or matches one of `other_conditions`, on the rest of
    its snapshot. Group estimates depend on every participant, so all its results are deleted."""
    reader_ids = select(files.c.fit_id).join(parts).where(parts.c.session_id == session_id)
    query = select(fits.c.id).where(
        or_(fits.c.id.in_(reader_ids), *other_conditions),
        fits.c.status.in_(("queued", "running", "done")),
    )
    state = {"status": "queued", "attempts": 0, "started_at": None, "ended_at": None}
    _reset_fits(connection, list(connection.scalars(query.with_for_update())), state)
    connection.execute(delete(parts).where(parts.c.session_id == session_id))


def _reset_fits(
    connection: Connection,
    fit_ids: list[str],
    state: Mapping[str, object],
    error: FieldProblem | None = None,
) -> None:
    """Clear the leases and results of `fit_ids`, and set the columns in `state`."""
    values = {
        **CLEARED_LEASE_COLUMNS,
        **dict.fromkeys(_RESULT_COLUMNS),
        **state,
        "error": error and error.model_dump_json(),
        "erasures": fits.c.erasures + 1,
    }
    connection.execute(update(fits).where(fits.c.id.in_(fit_ids)).values(values))
    connection.execute(delete(files).where(files.c.fit_id.in_(fit_ids), files.c.role == "result"))
