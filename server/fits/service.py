"""Reading, cancelling and deleting fits."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, delete, select, update

from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError
from tradeoff.server.fits.files import delete_discarded_files, discard_files
from tradeoff.server.fits.messages import Fit, FitStatus, ResultFile, SessionFit
from tradeoff.server.fits.tables import files, fit_uploads, fits, session_fits
from tradeoff.server.fits.uploads import discard_unused_uploads
from tradeoff.server.sessions.ending import WITHDREW_AFTER_FINISHING
from tradeoff.server.sessions.service import get_session
from tradeoff.server.storage.database import AnyRow
from tradeoff.server.storage.tables import sessions, studies

# Once these are set, the worker's writes fail, and it stops the fit at its next heartbeat.
CLEARED_LEASE_COLUMNS = {"worker": None, "lease": None, "lease_until": None, "progress": None}
# The sessions that get an automatic fit.
AUTOMATIC_FIT_CONDITIONS = (
    sessions.c.status == "finished",
    ~sessions.c.pilot,
    sessions.c.exclusion.is_distinct_from(WITHDREW_AFTER_FINISHING),
)

_COPIED_COLUMNS = (
    *("id", "kind", "status", "participants", "erasures"),
    *("started_by", "created_at", "started_at", "ended_at"),
)


def get_fit(context: AppContext, fit_id: str) -> Fit:
    if matches := _query_fits(context, [fits.c.id == fit_id], limit=1, offset=0):
        return matches[0]
    raise ApiError(404, "no_such_fit", f"there is no fit with the id {fit_id!r}", "id")


def get_session_fit(context: AppContext, session_id: str) -> SessionFit:
    """Return the session's automatic fit, whose status is `waiting` until a worker stores it."""
    protocol = get_session(context, session_id).protocol
    query = select(session_fits.c.outcome).outerjoin_from(sessions, session_fits)
    query = query.where(sessions.c.id == session_id, *AUTOMATIC_FIT_CONDITIONS)
    row = context.database.fetch_first(query)
    if row is None or not protocol.study.choice_blocks:
        message = (
            "only a finished, non-pilot session with reward/cost choices is fitted "
            "automatically; start a fit for any other session"
        )
        raise ApiError(404, "no_fit", message, "id")
    outcome = json.loads(row.outcome) if row.outcome else {"status": "waiting"}
    return SessionFit(version=protocol.version, **outcome)


def list_fits(
    context: AppContext,
    *,
    study: str | None = None,
    session: str | None = None,
    status: FitStatus | None = None,
    limit: int = 50,
    offset: int = 0,
) -> list[Fit]:
    """Return the matching fits, newest first. Automatic session fits are not included."""
    filters = ((studies.c.slug, study), (fits.c.session_id, session), (fits.c.status, status))
    conditions = [column == value for column, value in filters if value]
    return _query_fits(context, conditions, limit, offset)


def cancel_fit(context: AppContext, fit_id: str) -> Fit:
    """Cancel a queued or running fit. A fit in any other status is unchanged."""
    statement = (
        update(fits)
        .where(fits.c.id == fit_id, fits.c.status.in_(("queued", "running")))
        .values(status="cancelled", ended_at=time.time(), **CLEARED_LEASE_COLUMNS)
    )
    with context.database.write() as connection:
        if connection.execute(statement).rowcount:
            discard_files(connection, files.c.fit_id == fit_id)
    return get_fit(context, fit_id)


def delete_fit(context: AppContext, fit_id: str) -> None:
    """Delete the fit, its results, and those of its uploads that no other fit uses."""
    upload_ids = get_fit(context, fit_id).uploads
    with context.database.write() as connection:
        connection.execute(update(fits).where(fits.c.id == fit_id).values(CLEARED_LEASE_COLUMNS))
        discard_files(connection, files.c.fit_id == fit_id)
        connection.execute(delete(fits).where(fits.c.id == fit_id))
        discard_unused_uploads(connection, files.c.id.in_(upload_ids))
    delete_discarded_files(context.database)


def get_snapshot_name(row: AnyRow) -> str:
    """Return the file name of the equivalent export, since results record their input's name."""
    return f"{row.session_id or row.slug}-{row.export_table}.csv"


def list_fit_uploads(connection: Connection, fit_ids: Sequence[str]) -> Sequence[AnyRow]:
    query = select(fit_uploads.c.fit_id, files.c.id, files.c.name).join_from(fit_uploads, files)
    query = query.where(fit_uploads.c.fit_id.in_(fit_ids)).order_by(fit_uploads.c.position)
    return connection.execute(query).all()


def _query_fits(
    context: AppContext, conditions: list[ColumnElement[bool]], limit: int, offset: int
) -> list[Fit]:
    query = select(fits, studies.c.slug).outerjoin_from(fits, studies).where(*conditions)
    query = query.order_by(fits.c.created_at.desc(), fits.c.id).limit(limit).offset(offset)
    uploads, results = defaultdict(list), defaultdict(list)
    with context.database.read() as connection:
        rows = connection.execute(query).all()
        for upload in list_fit_uploads(connection, [row.id for row in rows]):
            uploads[upload.fit_id].append(upload)
        is_done = files.c.fit_id.in_([row.id for row in rows if row.status == "done"])
        for file in connection.execute(select(files).where(is_done, files.c.size.is_not(None))):
            results[file.fit_id].append(ResultFile(name=file.name, size=file.size))
    return [_build_fit(row, uploads[row.id], results[row.id]) for row in rows]


def _build_fit(row: AnyRow, uploads: list[AnyRow], results: list[ResultFile]) -> Fit:
    return Fit(
        study=row.slug,
        session=row.session_id,
        uploads=[upload.id for upload in uploads],
        inputs=[get_snapshot_name(row)] if row.export_table else [file.name for file in uploads],
        settings=json.loads(row.settings),
        excluded=row.with_excluded,
        versions=json.loads(row.versions or "[]"),
        progress=json.loads(row.progress or "null"),
        error=json.loads(row.error or "null"),
        data=json.loads(row.data_summary or "null"),
        failures=json.loads(row.failures or "null"),
        warnings=json.loads(row.warnings or "[]"),
        files=sorted(results, key=lambda file: file.name),
        **{name: getattr(row, name) for name in _COPIED_COLUMNS},
    )
