"""The participant API's routes.

They deliberately block the event loop for 1 to 2 ms. NumPy and the database driver release the GIL
dozens of times per request, and in a thread pool each release is a context switch: with 1,000
participants latency is ten times higher, and a thread can be starved for seconds. Concurrent
responses share a commit. To overlap the latency of a remote database, run more workers.
"""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request
from fastapi import Response as HttpResponse
from fastapi.security import HTTPBearer

from tradeoff.design.session.messages import Reply, Response
from tradeoff.design.study.fields import Name
from tradeoff.server.context import AppContextDependency
from tradeoff.server.sessions import events, joining, responses
from tradeoff.server.sessions.schemas import Event, Join, Joined, SessionView
from tradeoff.server.sessions.service import StoredSession, authenticate_session
from tradeoff.server.sessions.views import build_session_view

router = APIRouter(prefix="/api/v1", tags=["participants"])


class _ParticipantBearer(HTTPBearer):
    async def __call__(self, request: Request) -> str:  # type: ignore[override]
        return request.headers.get("authorization", "").partition(" ")[2].strip()


_ParticipantToken = Annotated[str, Depends(_ParticipantBearer(scheme_name="ParticipantToken"))]


async def _get_authenticated_session(
    id: Name, token: _ParticipantToken, context: AppContextDependency
) -> StoredSession:
    return authenticate_session(context, id, token)


AuthenticatedSession = Annotated[StoredSession, Depends(_get_authenticated_session)]


# First, because routes are tried in order and nearly every request is this one.
@router.put("/sessions/{id}/trials/{index}/response", response_model=Reply)
async def answer_trial(
    id: Name,
    index: Annotated[int, Path(ge=0)],
    response: Response,
    token: _ParticipantToken,
    request: Request,
) -> HttpResponse:
    """Submit a response. A repeat gets the same reply; a different response gets 409."""
    context = request.app.state.context
    reply = await responses.submit_response(context, id, token, index, response)
    return HttpResponse(reply.model_dump_json(), media_type="application/json")


@router.post(
    "/studies/{slug}/sessions",
    response_model=Joined,
    responses={204: {"description": "`create` is false and there is no such participant"}},
)
async def join_study(
    slug: Name, join: Join, context: AppContextDependency
) -> Joined | HttpResponse:
    """Create a session, or resume one with the same participant and key. Another key gets 409."""
    return joining.join_study(context, slug, join) or HttpResponse(status_code=204)


@router.get("/sessions/{id}")
async def read_session(session: AuthenticatedSession, context: AppContextDependency) -> SessionView:
    return build_session_view(context, session)


@router.post("/sessions/{id}/resume")
async def resume_session(
    session: AuthenticatedSession, context: AppContextDependency
) -> SessionView:
    """Return the session, and record how long the participant was idle."""
    events.record_resumption(context, session)
    return build_session_view(context, session)


@router.put("/sessions/{id}/events/{key}", status_code=204)
async def record_event(
    session: AuthenticatedSession, key: Name, event: Event, context: AppContextDependency
) -> None:
    """Store an event under a key that the client chooses. A repeated key is ignored."""
    events.record_event(context, session, key, event)
