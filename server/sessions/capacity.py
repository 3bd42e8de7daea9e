"""Enforcement of `max_participants`: slot occupancy and reservations."""

import time
from collections.abc import Mapping

from sqlalchemy import ColumnElement, Connection, func, select, update

from tradeoff.design.session.counterbalance import Cell
from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError
from tradeoff.server.sessions.service import StoredSession
from tradeoff.server.storage.tables import sessions
from tradeoff.server.studies.service import get_study, lock_study

RESERVATION_SECONDS = 300
"""How long an idle session keeps its slot before its first answer."""


class StudyFullError(ApiError):
    def __init__(self) -> None:
        super().__init__(403, "full", "this study has all the participants that it needs")


def count_by_cell(connection: Connection, study_id: int, now: float) -> Mapping[Cell, int]:
    """Count the sessions that occupy a slot, by counterbalancing cell."""
    query = (
        select(sessions.c.condition, sessions.c.block_order, func.count())
        .where(sessions.c.study_id == study_id, _build_slot_filter(now))
        .group_by(sessions.c.condition, sessions.c.block_order)
    )
    rows = connection.execute(query)
    return {Cell(condition, order): count for condition, order, count in rows}


def can_occupy_slot(context: AppContext, connection: Connection, stored: StoredSession) -> bool:
    """Return whether the session needs no slot, has one, or can take a free one.

    Locks the study, so the result is valid until the transaction of `connection` ends.
    """
    row = stored.row
    if row.pilot or row.exclusion or row.status != "active":
        return True
    study = lock_study(connection, stored.protocol.study.slug)
    limit, now = context.get_protocol(study.protocol_id).study.max_participants, time.time()
    slot_query = select(sessions.c.id).where(sessions.c.id == row.id, _build_slot_filter(now))
    if not limit or connection.scalar(slot_query):
        return True
    return sum(count_by_cell(connection, study.id, now).values()) < limit


def renew_reservation(context: AppContext, stored: StoredSession) -> None:
    """Call before recording activity. Raises StudyFullError if the session has no answer, was
    idle for `RESERVATION_SECONDS`, and the study has filled since."""
    row = stored.row
    # Half of the period, so that a reservation cannot expire between this check and the write.
    is_recent = time.time() - row.last_seen_at < RESERVATION_SECONDS / 2
    if row.answered or is_recent or stored.status != "active":
        return
    if not get_study(context, stored.protocol.study.slug).protocol.study.max_participants:
        return
    with context.database.write() as connection:
        if not can_occupy_slot(context, connection, stored):
            raise StudyFullError
        renewal = update(sessions).where(sessions.c.id == row.id)
        connection.execute(renewal.values(last_seen_at=time.time()))


def _build_slot_filter(now: float) -> ColumnElement[bool]:
    is_reserved = (
        (sessions.c.answered > 0)
        | (sessions.c.last_seen_at >= now - RESERVATION_SECONDS)
        | sessions.c.resume_hash.is_not(None)
    )
    return (
        (sessions.c.pilot == False)  # noqa: E712  (NOT would not use the index)
        & sessions.c.status.in_(["finished", "active"])
        & sessions.c.exclusion.is_(None)
        & ((sessions.c.status == "finished") | (sessions.c.expires_at >= now) & is_reserved)
    )
