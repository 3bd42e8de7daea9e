"""Submitting a fit or a simulation to the queue."""

import json
import secrets
import time
from typing import Any

from sqlalchemy import Connection, exists, func, insert, select, update

from tradeoff.analysis.settings import FitSettings
from tradeoff.analysis.simulation.checks import check_simulation
from tradeoff.analysis.simulation.settings import SimulationSettings
from tradeoff.models.errors import InputError
from tradeoff.server.access.tokens import hash_secret
from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError
from tradeoff.server.exports.trials import SessionFilter
from tradeoff.server.fits.advice import Interface
from tradeoff.server.fits.messages import Fit, FitRequest
from tradeoff.server.fits.service import get_fit
from tradeoff.server.fits.tables import files, fit_uploads, fits
from tradeoff.server.fits.uploads import IS_UPLOAD, build_unknown_upload_error
from tradeoff.server.fits.validation import parse_request_settings, select_export_table
from tradeoff.server.sessions.ending import WITHDREW_AFTER_FINISHING
from tradeoff.server.sessions.service import get_session
from tradeoff.server.storage.tables import sessions
from tradeoff.server.studies.service import get_study

_QUEUE_LOCK_KEY = 0x66697473


def start_fit(
    context: AppContext,
    request: FitRequest,
    started_by: str,
    idempotency_key: str | None = None,
    interface: Interface = "api",
) -> Fit:
    """Queue a fit. If `started_by` has used `idempotency_key` before, return that earlier fit.

    The fit's errors and warnings name settings as `interface` does.
    """
    settings = parse_request_settings(request.kind, request.settings, interface)
    request_fields = request.model_dump(exclude={"uploads", "settings"})
    source = {"with_excluded": request.excluded, "interface": interface}
    source |= _resolve_source(context, request, settings)
    return _enqueue_fit(
        context, settings, request_fields, source, request.uploads, started_by, idempotency_key
    )


def start_simulation(
    context: AppContext,
    slug: str,
    settings: SimulationSettings,
    started_by: str,
    idempotency_key: str | None = None,
    interface: Interface = "api",
) -> Fit:
    """Queue a simulation of the study's current version. It is stored and polled as a fit."""
    study = get_study(context, slug)
    check_simulation(study.protocol.study, settings)
    source = {
        "with_excluded": False,
        "interface": interface,
        "study_id": study.id,
        "protocol_id": study.protocol.id,
        "versions": json.dumps([study.protocol.version]),
    }
    return _enqueue_fit(context, settings, {"study": slug}, source, [], started_by, idempotency_key)


def _enqueue_fit(
    context: AppContext,
    settings: FitSettings | SimulationSettings,
    request_fields: dict[str, Any],
    source: dict[str, Any],
    upload_ids: list[str],
    started_by: str,
    idempotency_key: str | None,
) -> Fit:
    key_digest = hash_secret(json.dumps([started_by, idempotency_key])) if idempotency_key else None
    row = {
        "id": f"f{secrets.token_hex(7)}",
        "kind": settings.kind,
        "settings": settings.model_dump_json(),
        "started_by": started_by,
        "request_key": key_digest,
        "status": "queued",
        "created_at": time.time(),
        "attempts": 0,
        "erasures": 0,
        **source,
    }
    with context.database.write() as connection:
        # Serialize concurrent submissions. On SQLite, the first write does that.
        if not context.database.is_sqlite:
            connection.execute(select(func.pg_advisory_xact_lock(_QUEUE_LOCK_KEY)))
        fingerprint = [
            request_fields,
            settings.model_dump(mode="json"),
            _lock_uploads(connection, upload_ids),
        ]
        row["request_hash"] = hash_secret(json.dumps(fingerprint, sort_keys=True))
        statement = context.database.insert(fits).values(row).on_conflict_do_nothing()
        if fit_id := connection.scalar(statement.returning(fits.c.id)):
            _check_queue_length(connection, context.settings.queued_fits)
            _link_uploads(connection, fit_id, upload_ids)
        else:
            fit_id = _get_existing_fit_id(connection, row)
    return get_fit(context, fit_id)


def _resolve_source(
    context: AppContext, request: FitRequest, settings: FitSettings
) -> dict[str, Any]:
    if request.session:
        session_filter = _build_session_filter(context, request.session)
    elif request.study:
        session_filter = _build_study_filter(context, request.study, request.excluded)
    else:
        return {}
    query = select(sessions.c.protocol_id).where(
        *session_filter.build_conditions(), sessions.c.answered > 0
    )
    protocol_ids = context.database.fetch_column(query.distinct())
    if not protocol_ids:
        note = "" if request.session else " (pilots and excluded participants do not count)"
        field = "session" if request.session else "study"
        raise InputError(f"there are no answers to fit yet{note}", field)
    blocks = [
        block
        for protocol_id in protocol_ids
        for block in context.get_protocol(protocol_id).study.blocks
    ]
    return {
        "study_id": session_filter.study_id,
        "session_id": session_filter.session_id,
        "export_table": select_export_table(settings, blocks),
    }


def _build_study_filter(context: AppContext, slug: str, with_excluded: bool) -> SessionFilter:
    try:
        return SessionFilter(get_study(context, slug).id, with_excluded=with_excluded)
    except ApiError as error:
        raise ApiError(404, error.code, f"there is no study {slug!r}", "study") from None


def _build_session_filter(context: AppContext, session_id: str) -> SessionFilter:
    try:
        row = get_session(context, session_id).row
    except ApiError as error:
        raise ApiError(404, error.code, str(error), "session") from None
    if row.status == "withdrawn" or row.exclusion == WITHDREW_AFTER_FINISHING:
        raise InputError("this participant has withdrawn, so their data are not fitted", "session")
    return SessionFilter(row.study_id, row.id)


def _lock_uploads(connection: Connection, ids: list[str]) -> list[str]:
    """Return the uploads' digests. The uploads cannot expire until the transaction ends."""
    if not ids:
        return []
    statement = update(files).where(IS_UPLOAD, files.c.id.in_(ids)).values(stored_at=time.time())
    digests = {row.id: row.digest for row in connection.execute(statement.returning(files))}
    for position, upload_id in enumerate(ids):
        if upload_id not in digests:
            raise build_unknown_upload_error(f"uploads.{position}")
    if len(digests) < len(ids):
        raise InputError("the same file is listed twice; list it once", "uploads")
    return [digests[upload_id] for upload_id in ids]


def _link_uploads(connection: Connection, fit_id: str, ids: list[str]) -> None:
    rows = [
        {"fit_id": fit_id, "position": position, "file_id": file_id}
        for position, file_id in enumerate(ids)
    ]
    if rows:
        connection.execute(insert(fit_uploads), rows)


def _check_queue_length(connection: Connection, max_length: int) -> None:
    overflow = select(fits.c.id).where(fits.c.status == "queued").offset(max_length)
    if connection.scalar(select(exists(overflow))):
        message = f"the queue is full, at {max_length:,} fits; wait for one to start, or cancel one"
        raise ApiError(429, "queue_full", message)


def _get_existing_fit_id(connection: Connection, row: dict[str, Any]) -> str:
    query = select(fits.c.id, fits.c.request_hash).where(fits.c.request_key == row["request_key"])
    existing = connection.execute(query).one()
    if existing.request_hash != row["request_hash"]:
        message = "this key was used for a different request; use a new key"
        raise ApiError(409, "key_reused", message, "Idempotency-Key")
    return str(existing.id)
