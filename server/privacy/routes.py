"""Routes for a participant's withdrawal and an owner's erasure."""

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool

from tradeoff.design.study.fields import Name
from tradeoff.server.access.guards import VIEWER, Owner
from tradeoff.server.context import AppContextDependency
from tradeoff.server.privacy.erasure import erase_participant
from tradeoff.server.privacy.withdrawal import end_session
from tradeoff.server.sessions.routes import AuthenticatedSession
from tradeoff.server.sessions.schemas import Leaving, SessionView
from tradeoff.server.sessions.service import get_session
from tradeoff.server.sessions.views import build_session_view
from tradeoff.server.storage.backup_journal import append_to_journals

participant_router = APIRouter(prefix="/api/v1", tags=["participants"])
router = APIRouter(prefix="/api/v1", tags=["sessions"], dependencies=[VIEWER])


@participant_router.post("/sessions/{id}/leave")
async def leave_session(
    session: AuthenticatedSession, body: Leaving, context: AppContextDependency
) -> SessionView:
    """End the session early. A withdrawal after it ends keeps the code and bonus, and excludes the
    data."""
    with context.database.write() as connection:
        has_changed = end_session(connection, session.row.id, body.reason)
    if has_changed and body.reason == "withdrawn":
        # In a thread, since a backup directory may be on a slow network disk.
        await run_in_threadpool(append_to_journals, context.database, "withdrawn", session.row.id)
    return build_session_view(context, get_session(context, session.row.id))


@router.delete("/sessions/{id}", status_code=204)
def erase_session(id: Name, context: AppContextDependency, actor: Owner) -> None:
    """Permanently delete the participant's id, trials, events, bonus and fit results."""
    erase_participant(context, actor, id)
