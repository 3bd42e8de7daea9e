"""The end of a session: bonus, debrief, completion code and redirect."""

from sqlalchemy import Connection

from tradeoff.server.access.tokens import hash_secret
from tradeoff.server.markdown import to_html
from tradeoff.server.sessions.bonuses import get_bonus_view
from tradeoff.server.sessions.exits import (
    build_completion_exit,
    build_early_exit,
    get_current_recruitment,
    get_identity,
)
from tradeoff.server.sessions.schemas import Ending, SessionStatus
from tradeoff.server.sessions.service import StoredSession
from tradeoff.server.storage.tables import sessions

WITHDREW_AFTER_FINISHING = "withdrew after finishing"
IS_WITHDRAWN = (sessions.c.status == "withdrawn") | (
    sessions.c.exclusion == WITHDREW_AFTER_FINISHING
)


def derive_completion_code(seed: int) -> str:
    """Return the session-specific completion code, used if the study sets none."""
    return hash_secret(f"{seed}/code")[:10].upper()


def build_ending(connection: Connection, stored: StoredSession, status: SessionStatus) -> Ending:
    row = stored.row
    recruitment = get_current_recruitment(connection, row.study_id)
    identity = get_identity(connection, row.id)
    code = getattr(recruitment.codes, status, None)
    if status == "finished":
        # The participant list shows a derived code only if the session's protocol sets no code.
        code = (
            code
            or stored.protocol.study.recruitment.codes.finished
            or derive_completion_code(row.seed)
        )
        session_exit = build_completion_exit(recruitment, identity, code)
    else:
        session_exit = build_early_exit(recruitment, identity.source, code)
    debrief = _select_debrief(stored)
    return Ending(
        **dict(session_exit),
        code=code,
        debrief_html=to_html(debrief) if debrief else None,
        bonus=get_bonus_view(connection, stored),
    )


def _select_debrief(stored: StoredSession) -> str | None:
    """Return the custom debrief, or the default for the number of Others reached.

    A prediction phase counts as reached at its instructions, which already describe the Other.
    """
    study, cursor = stored.protocol.study, stored.cursor
    if not stored.row.answered or study.debrief is False:
        return None
    if study.debrief:
        return study.debrief
    reached_phases = stored.plan.phases[: cursor.phase + 1]
    other_count = sum(phase.kind == "prediction" for phase in reached_phases)
    if other_count == 0:
        return None
    if other_count > 1:
        return study.wording.debrief_several
    if reached_phases[-1].kind == "prediction" and not cursor.history.answers:
        return study.wording.debrief_before_prediction
    return study.wording.debrief
