"""Admin routes for monitoring a study."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from tradeoff.design.study.fields import Line, Name, StrictModel
from tradeoff.server.access.guards import VIEWER, Experimenter
from tradeoff.server.context import AppContextDependency
from tradeoff.server.monitoring import participants
from tradeoff.server.monitoring.health import Health, get_study_health
from tradeoff.server.monitoring.progress import Progress, get_study_progress
from tradeoff.server.monitoring.session_record import RecordedEvent, list_events, list_trial_rows
from tradeoff.server.sessions.service import get_session
from tradeoff.server.studies.service import get_study

router = APIRouter(prefix="/api/v1", tags=["monitoring"], dependencies=[VIEWER])


class Lookup(StrictModel):
    participant: Line


class Record(BaseModel):
    trials: list[dict[str, Any]] = Field(description="With the posterior after each decision")
    events: list[RecordedEvent]


@router.get("/studies/{slug}/progress")
def read_progress(slug: Name, context: AppContextDependency) -> Progress:
    """Return the funnel, active sessions, dropout positions and cell counts."""
    return get_study_progress(context, get_study(context, slug))


@router.get("/studies/{slug}/health")
def read_health(slug: Name, context: AppContextDependency) -> Health:
    """Return recent latency, and the errors that participants' browsers reported."""
    return get_study_health(context, get_study(context, slug).id)


@router.get("/sessions/{id}/record")
def read_record(id: Name, context: AppContextDependency) -> Record:
    get_session(context, id)
    return Record(
        trials=[row._asdict() for row in list_trial_rows(context, id)],
        events=list_events(context, id),
    )


@router.get("/studies/{slug}/sessions")
def list_sessions(
    slug: Name, context: AppContextDependency, pilot: bool = False
) -> list[participants.SessionSummary]:
    """Return non-pilot sessions by pseudonym, oldest first, or with `pilot` the pilot sessions."""
    records = participants.list_study_participants(
        context, get_study(context, slug).id, pilot=pilot
    )
    return list(map(participants.SessionSummary.model_validate, records))


@router.post("/studies/{slug}/sessions/lookup")
def look_up_session(
    slug: Name, lookup: Lookup, context: AppContextDependency, actor: Experimenter
) -> participants.SessionSummary:
    """Find a session by recruiter id, pseudonym or code. The id is in the body to keep it out of
    logs."""
    return participants.look_up_session(
        context, actor, get_study(context, slug).id, lookup.participant
    )
