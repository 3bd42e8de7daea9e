"""Erasure of one participant's data."""

import time

from sqlalchemy import Connection, delete, exists, literal, or_, select, update

from tradeoff.server.access.actors import Actor
from tradeoff.server.access.audit_log import write_audit_entry
from tradeoff.server.access.tables import audit_entries
from tradeoff.server.context import AppContext
from tradeoff.server.fits.erasure import erase_from_fits
from tradeoff.server.sessions.identifiers import hash_canonical_id
from tradeoff.server.sessions.service import get_session
from tradeoff.server.storage.backup_journal import append_to_journals
from tradeoff.server.storage.database import Database
from tradeoff.server.storage.tables import (
    bonus_holds,
    bonuses,
    identities,
    paid_id_hashes,
    sessions,
    studies,
)

_MAX_CHECKPOINT_ATTEMPTS = 15


def erase_participant(context: AppContext, actor: Actor, session_id: str) -> None:
    """Permanently delete the session's recruiter id, trials, events, bonus and fit results.

    The audit log keeps only the pseudonym. If the session earned a bonus, an HMAC of the recruiter
    id is kept to prevent a second bonus.
    """
    stored = get_session(context, session_id)
    with context.database.write() as connection:
        had_bonus = delete_participant(context.database, connection, session_id)
        write_audit_entry(
            connection, actor, "erase participant", session_id, f"from {stored.protocol.study.slug}"
        )
    append_to_journals(context.database, "erased_with_bonus" if had_bonus else "erased", session_id)
    if context.database.is_sqlite:
        _truncate_write_ahead_log(context)


def delete_participant(
    database: Database, connection: Connection, session_id: str, *, had_bonus: bool = False
) -> bool:
    """Delete the session, and return whether an HMAC of its recruiter id was kept.

    `had_bonus` forces that, for a bonus earned after the backup that is being restored.
    """
    erase_from_fits(connection, session_id)
    has_bonus = exists().where(bonuses.c.session_id == session_id, bonuses.c.thousandths > 0)
    was_paid = exists().where(
        bonus_holds.c.session_id == session_id, bonus_holds.c.reason == "already_paid"
    )
    query = (
        select(studies.c.id, studies.c.hash_key, identities.c.canonical_id)
        .join_from(identities, studies)
        .where(identities.c.session_id == session_id, or_(literal(had_bonus), has_bonus, was_paid))
    )
    if row := connection.execute(query).first():
        id_hash = hash_canonical_id(row.hash_key, row.canonical_id)
        statement = database.insert(paid_id_hashes).values(study_id=row.id, hash=id_hash)
        connection.execute(statement.on_conflict_do_nothing())
    connection.execute(delete(sessions).where(sessions.c.id == session_id))
    # The reason for an exclusion or a withheld bonus may contain personal data.
    connection.execute(
        update(audit_entries).where(audit_entries.c.subject == session_id).values(detail="")
    )
    return row is not None


def _truncate_write_ahead_log(context: AppContext) -> None:
    """Truncate the WAL, which still holds copies of the deleted pages.

    A checkpoint blocks writers while it waits for readers, so it uses a short timeout and retries.
    If a long read such as a backup outlasts the retries, the copies remain until they are
    overwritten.
    """
    with context.database.read() as connection:
        connection.detach()  # keeps the short timeout out of the pool
        connection.exec_driver_sql("PRAGMA busy_timeout=50")
        for _ in range(_MAX_CHECKPOINT_ATTEMPTS):
            if not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                return
            time.sleep(0.2)
