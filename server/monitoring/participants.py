"""Listing and looking up a study's participants."""

import time
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import ColumnElement, select

from tradeoff.server.access.actors import Actor
from tradeoff.server.access.audit_log import commit_audit_entry
from tradeoff.server.context import AppContext, StoredProtocol
from tradeoff.server.errors import ApiError
from tradeoff.server.monitoring.quality import compute_quality_flags
from tradeoff.server.sessions.ending import WITHDREW_AFTER_FINISHING, derive_completion_code
from tradeoff.server.sessions.identifiers import to_canonical_id
from tradeoff.server.sessions.response_summary import ResponseSummary
from tradeoff.server.sessions.schemas import SessionStatus
from tradeoff.server.sessions.service import build_status_expression
from tradeoff.server.storage.tables import identities, sessions

_ASSESSMENT_CACHE_SIZE = 10_000


class ParticipantRecord(NamedTuple):
    id: str
    status: SessionStatus
    condition: str
    block_order: str
    exclusion: str | None
    started_at: float
    last_seen_at: float
    ended_at: float | None
    seed: int
    answered: int
    protocol: StoredProtocol
    summary_json: str
    flags: tuple[str, ...]
    first_log_alphas: Mapping[str, float]
    """The estimate in each block's first decision phase, if that has an answer."""

    @property
    def version(self) -> int:
        return self.protocol.version

    @property
    def withdrew_after_finishing(self) -> bool:
        return self.exclusion == WITHDREW_AFTER_FINISHING

    @property
    def code(self) -> str | None:
        """The session-specific completion code, or None if the session has none."""
        has_derived_code = (
            self.status == "finished" and not self.protocol.study.recruitment.codes.finished
        )
        return derive_completion_code(self.seed) if has_derived_code else None

    @property
    def response_summary(self) -> ResponseSummary:
        return ResponseSummary.model_validate_json(self.summary_json)

    @property
    def duration_seconds(self) -> float:
        return (self.ended_at or self.last_seen_at) - self.started_at


class SessionSummary(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str = Field(description="Also the participant's pseudonym in exports")
    status: SessionStatus
    version: int
    condition: str
    block_order: str
    answered: int
    exclusion: str | None
    flags: list[str] = Field(description="Quality flags")
    started_at: float = Field(description="Seconds since 1970, UTC")
    last_seen_at: float
    ended_at: float | None


def read_participants(
    context: AppContext, *conditions: ColumnElement[bool]
) -> list[ParticipantRecord]:
    """Return the sessions that match `conditions`, oldest first, without reading their trials."""
    # In the order of the record's fields.
    query = select(
        sessions.c.id,
        build_status_expression(time.time()),
        *sessions.c["condition", "block_order", "exclusion", "started_at", "last_seen_at"],
        *sessions.c["ended_at", "seed", "answered", "protocol_id", "tally"],
    ).where(*conditions)
    rows = context.database.fetch_all(query.order_by(sessions.c.started_at))
    participants = []
    for *values, answered, protocol_id, summary_json in rows:
        protocol = context.get_protocol(protocol_id)
        assessment = _assess_session(protocol, summary_json, answered)
        participants.append(
            ParticipantRecord._make((*values, answered, protocol, summary_json, *assessment))
        )
    return participants


def list_study_participants(
    context: AppContext, study_id: int, *, pilot: bool = False
) -> list[ParticipantRecord]:
    return read_participants(context, sessions.c.study_id == study_id, sessions.c.pilot == pilot)


def get_session_summary(context: AppContext, study_id: int, participant: str) -> SessionSummary:
    """Return the session whose recruiter id, pseudonym or completion code is `participant`."""
    canonical_id = to_canonical_id(participant)
    session_ids = select(identities.c.session_id).where(
        identities.c.study_id == study_id,
        identities.c.canonical_id == canonical_id,
        ~identities.c.pilot,
    )
    if canonical_id.isprintable() and (
        matches := read_participants(context, sessions.c.id.in_(session_ids))
    ):
        return SessionSummary.model_validate(matches[0])
    for record in read_participants(context, sessions.c.study_id == study_id):
        if canonical_id.upper() in (record.id.upper(), record.code):
            return SessionSummary.model_validate(record)
    message = "nobody in this study has this id, reference or code"
    raise ApiError(404, "no_such_session", message, "participant")


def look_up_session(
    context: AppContext, actor: Actor, study_id: int, participant: str
) -> SessionSummary:
    """Return the participant's session. It is audited, since it links an id to a pseudonym."""
    summary = get_session_summary(context, study_id, participant)
    commit_audit_entry(context, actor, "look up participant", summary.id)
    return summary


@lru_cache(_ASSESSMENT_CACHE_SIZE)
def _assess_session(
    protocol: StoredProtocol, summary_json: str, answered: int
) -> tuple[tuple[str, ...], Mapping[str, float]]:
    """Return the flags and first `log_alpha` estimates. Cached, as most sessions are final."""
    summary = ResponseSummary.model_validate_json(summary_json)
    first_phases = {phase.block: phase for phase in reversed(summary.phases)}
    log_alphas = {block: phase.mean[0] for block, phase in first_phases.items() if phase.trials}
    return compute_quality_flags(protocol, summary, answered), log_alphas
