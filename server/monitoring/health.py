"""A study's request latency and client errors."""

import json
import re

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy import and_, select

from tradeoff.server.context import AppContext
from tradeoff.server.storage.tables import events, identities, sessions, trials

_MAX_SESSIONS = 50
_MAX_TRIALS_PER_SESSION = 40
_MAX_ERROR_EVENTS = 500
_MAX_ERROR_MESSAGES = 10
_URL_QUERY_PATTERN = re.compile(r"[?#][\w-]+=\S*")


class Latency(BaseModel):
    answers: int
    median_ms: float
    p95_ms: float
    slowest_ms: float


class ClientErrors(BaseModel):
    message: str
    count: int
    people: int
    last_at: float
    last_session: str


class Health(BaseModel):
    server: Latency | None = Field(description="Time to compute the next offer")
    client: Latency | None = Field(description="The whole request, as browsers measured it")
    errors: list[ClientErrors] = Field(description="Of the latest 500, by message. Pilots count")


def get_study_health(context: AppContext, study_id: int) -> Health:
    """Return the latency of the latest trials of recently active sessions, and client errors."""
    recent_sessions = (
        select(sessions.c.id, sessions.c.answered)
        .where(sessions.c.study_id == study_id, sessions.c.answered > 0)
        .order_by(sessions.c.last_seen_at.desc())
        .limit(_MAX_SESSIONS)
        .subquery()
    )
    is_recent_trial = and_(
        trials.c.session_id == recent_sessions.c.id,
        trials.c.number >= recent_sessions.c.answered - _MAX_TRIALS_PER_SESSION,
    )
    query = select(trials.c.server_ms, trials.c.previous_request_ms).join_from(
        recent_sessions, trials, is_recent_trial
    )
    rows = context.database.fetch_all(query)
    return Health(
        server=_summarize_latency([server for server, _ in rows]),
        client=_summarize_latency([client for _, client in rows if client is not None]),
        errors=_group_client_errors(context, study_id),
    )


def redact_identity(message: str, participant: str) -> str:
    """Remove URL queries and the recruiter id, which a browser's error message may contain."""
    id_pattern = rf"(?<!\w){re.escape(participant)}(?!\w)"
    return re.sub(id_pattern, "[id]", _URL_QUERY_PATTERN.sub("", message))


def _summarize_latency(durations_ms: list[float]) -> Latency | None:
    if not durations_ms:
        return None
    median, p95, maximum = np.quantile(durations_ms, [0.5, 0.95, 1])
    return Latency(answers=len(durations_ms), median_ms=median, p95_ms=p95, slowest_ms=maximum)


def _group_client_errors(context: AppContext, study_id: int) -> list[ClientErrors]:
    query = (
        select(events.c.session_id, events.c.at, events.c.data, identities.c.participant)
        .join_from(identities, events, events.c.session_id == identities.c.session_id)
        .where(identities.c.study_id == study_id, events.c.kind == "error")
        .order_by(events.c.at.desc())
        .limit(_MAX_ERROR_EVENTS)
    )
    reports: dict[str, list[tuple[str, float]]] = {}
    for session_id, at, data, participant in context.database.fetch_all(query):
        message = redact_identity(json.loads(data)["message"], participant)
        reports.setdefault(message, []).append((session_id, at))
    return [
        ClientErrors(
            message=message,
            count=len(occurrences),
            people=len({session_id for session_id, _ in occurrences}),
            last_session=occurrences[0][0],
            last_at=occurrences[0][1],
        )
        for message, occurrences in list(reports.items())[:_MAX_ERROR_MESSAGES]
    ]
