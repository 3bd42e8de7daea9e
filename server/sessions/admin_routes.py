"""Admin routes for sessions."""

from fastapi import APIRouter, Request
from pydantic import BaseModel

from tradeoff.design.session.estimates import PhaseEstimate
from tradeoff.design.study.fields import Line, Name, StrictModel
from tradeoff.server.access.guards import VIEWER, Experimenter
from tradeoff.server.context import AppContextDependency, get_public_url
from tradeoff.server.sessions import exclusion
from tradeoff.server.sessions.joining import issue_resume_link
from tradeoff.server.sessions.service import get_session

router = APIRouter(prefix="/api/v1", tags=["sessions"], dependencies=[VIEWER])


class ResumeLink(BaseModel):
    url: str


class Exclusion(StrictModel):
    reason: Line


@router.get("/sessions/{id}/estimates")
def read_estimates(id: Name, context: AppContextDependency) -> list[PhaseEstimate]:
    """Return the stored posterior's mean and SD for each decision phase that has started."""
    return get_session(context, id).list_estimates()


@router.post("/sessions/{id}/resume-link")
def create_resume_link(
    id: Name, context: AppContextDependency, actor: Experimenter, request: Request
) -> ResumeLink:
    """Issue a link for a changed device or an expired session. It replaces any earlier one."""
    return ResumeLink(url=issue_resume_link(context, actor, id, get_public_url(request)))


@router.put("/sessions/{id}/exclusion", status_code=204)
def exclude_session(
    id: Name, body: Exclusion, context: AppContextDependency, actor: Experimenter
) -> None:
    """Exclude the session from future fits and exports. Its bonus is kept."""
    exclusion.exclude_session(context, actor, id, body.reason)


@router.delete("/sessions/{id}/exclusion", status_code=204)
def undo_exclusion(id: Name, context: AppContextDependency, actor: Experimenter) -> None:
    exclusion.undo_exclusion(context, actor, id)
