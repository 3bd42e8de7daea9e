"""Excluding a session from fits and exports, and undoing that."""

from sqlalchemy import update

from tradeoff.models.errors import InputError
from tradeoff.server.access.actors import Actor
from tradeoff.server.access.audit_log import write_audit_entry
from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError
from tradeoff.server.sessions.ending import WITHDREW_AFTER_FINISHING
from tradeoff.server.sessions.service import get_session
from tradeoff.server.storage.tables import sessions

MAX_REASON_LENGTH = 300


def exclude_session(context: AppContext, actor: Actor, session_id: str, reason: str) -> None:
    """Set the exclusion reason. The data, the bonus and fits already started are unchanged."""
    reason = reason.strip()
    if not (reason and reason.isprintable() and len(reason) <= MAX_REASON_LENGTH):
        raise InputError(f"must be one line of 1 to {MAX_REASON_LENGTH} characters", "reason")
    if reason == WITHDREW_AFTER_FINISHING:
        raise InputError(f"{reason!r} is reserved for withdrawals; use another reason", "reason")
    _set_exclusion(context, actor, session_id, reason)


def undo_exclusion(context: AppContext, actor: Actor, session_id: str) -> None:
    _set_exclusion(context, actor, session_id, None)


def _set_exclusion(context: AppContext, actor: Actor, session_id: str, reason: str | None) -> None:
    get_session(context, session_id)
    is_not_withdrawn = sessions.c.exclusion.is_distinct_from(WITHDREW_AFTER_FINISHING)
    statement = (
        update(sessions)
        .where(sessions.c.id == session_id, is_not_withdrawn)
        .values(exclusion=reason)
    )
    with context.database.write() as connection:
        if not connection.execute(statement).rowcount:
            message = "this participant withdrew their data, which the lab cannot undo"
            raise ApiError(409, "withdrawn", message)
        action = "exclude participant" if reason else "undo exclusion"
        write_audit_entry(connection, actor, action, session_id, reason or "")
