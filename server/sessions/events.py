"""Storing session events: steps, calibrations, efforts, client errors and resumptions."""

import json
import secrets
import time

from sqlalchemy import Connection, case, func, select, update

from tradeoff.design.session.messages import Exertion
from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError
from tradeoff.server.sessions.bonuses import apply_effort_report
from tradeoff.server.sessions.capacity import renew_reservation
from tradeoff.server.sessions.schemas import ClientError, Event
from tradeoff.server.sessions.service import StoredSession
from tradeoff.server.storage.tables import events, sessions

MAX_ERRORS = 100
# In addition to one event per trial, which a study that requests every effort needs.
MAX_EVENTS = 1000


def record_event(context: AppContext, stored: StoredSession, key: str, event: Event) -> None:
    """Store `event` unless the session already has one under `key`, so retries are idempotent."""
    if isinstance(event, ClientError):
        limit = MAX_ERRORS
    else:
        limit = MAX_EVENTS + stored.plan.length
        renew_reservation(context, stored)
    with context.database.write() as connection:
        if _count_other_events(connection, stored, key, event.kind) >= limit:
            raise ApiError(
                409,
                "too_many_events",
                f"exceeds the limit of {limit} {event.kind!r} events per session",
                "kind",
            )
        is_new = _insert_event(
            context, connection, stored, key, event.kind, event.model_dump_json()
        )
        if is_new and isinstance(event, Exertion):
            apply_effort_report(connection, stored.row.id, event)


def record_resumption(context: AppContext, stored: StoredSession) -> None:
    """Store a `resumed` event with the idle time, if the session is active."""
    if stored.status != "active":
        return
    renew_reservation(context, stored)
    key = f"resumed:{secrets.token_hex(6)}"
    event_data = json.dumps(
        {"trial": stored.row.answered, "gap_s": time.time() - stored.row.last_seen_at}
    )
    with context.database.write() as connection:
        if _count_other_events(connection, stored, key, "resumed") < MAX_EVENTS:
            _insert_event(context, connection, stored, key, "resumed", event_data)


def _count_other_events(connection: Connection, stored: StoredSession, key: str, kind: str) -> int:
    query = select(func.count()).where(
        events.c.session_id == stored.row.id, events.c.kind == kind, events.c.key != key
    )
    return connection.execute(query).scalar_one()


def _insert_event(
    context: AppContext,
    connection: Connection,
    stored: StoredSession,
    key: str,
    kind: str,
    data: str,
) -> bool:
    """Insert the event. Return False if the session already has one under `key`."""
    now, session_id = time.time(), stored.row.id
    # Errors do not count as activity: an idle page that keeps failing must not keep its slot.
    if kind != "error":
        deadline = now + 60 * stored.protocol.study.expiry_minutes
        expires_at = case(
            (sessions.c.expires_at.between(now, deadline), deadline), else_=sessions.c.expires_at
        )
        activity = update(sessions).where(sessions.c.id == session_id)
        connection.execute(activity.values(last_seen_at=now, expires_at=expires_at))
    row = {"session_id": session_id, "key": key, "kind": kind, "at": now, "data": data}
    statement = context.database.insert(events).on_conflict_do_nothing().returning(events.c.key)
    return connection.scalar(statement, row) is not None
