"""Ending a session early, by withdrawal or by screening out."""

import time

from sqlalchemy import Connection, update

from tradeoff.server.fits.erasure import withdraw_from_fits
from tradeoff.server.sessions.ending import WITHDREW_AFTER_FINISHING
from tradeoff.server.storage.tables import sessions


def end_session(connection: Connection, session_id: str, reason: str) -> bool:
    """End an active session with status `reason`, and return whether a row changed.

    A withdrawal also excludes the data from exports and fits, including stored fits. After the
    session has finished, it keeps the completion code and bonus.
    """
    statement = update(sessions).where(sessions.c.id == session_id)
    active_update = statement.where(sessions.c.status == "active")
    row_count = connection.execute(
        active_update.values(status=reason, ended_at=time.time())
    ).rowcount
    if reason == "withdrawn":
        is_not_withdrawn = sessions.c.exclusion.is_distinct_from(WITHDREW_AFTER_FINISHING)
        ended_update = statement.where(
            sessions.c.status.in_(("finished", "screened_out")), is_not_withdrawn
        )
        row_count += connection.execute(
            ended_update.values(exclusion=WITHDREW_AFTER_FINISHING)
        ).rowcount
        if row_count:
            withdraw_from_fits(connection, session_id)
    return bool(row_count)
