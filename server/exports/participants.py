"""Exports with a row for each participant, estimate or event."""

import json
from collections.abc import Iterator
from itertools import batched

from sqlalchemy import select

from tradeoff.design.session.export_rows import (
    ESTIMATE_COLUMNS,
    EVENT_COLUMNS,
    Row,
    build_estimate_rows,
    build_event_row,
)
from tradeoff.server.context import AppContext
from tradeoff.server.exports.trials import Export, SessionFilter
from tradeoff.server.monitoring.participants import ParticipantRecord, read_participants
from tradeoff.server.storage.tables import events, identities, sessions

_SESSION_BATCH_SIZE = 200


def export_participants(context: AppContext, session_filter: SessionFilter) -> Export:
    """Timestamps are omitted, since they could be matched with a recruiter's records."""
    columns = (
        *("participant", "session_status", "condition", "block_order", "version", "answered"),
        *("minutes", "missed", "fast", "trials_unfocused", "catches", "catches_failed"),
        *("flags", "exclusion"),
    )

    def build_row(p: ParticipantRecord) -> Row:
        summary = p.response_summary
        return (
            *(p.id, p.status, p.condition, p.block_order, p.protocol.version, p.answered),
            *(round(p.duration_seconds / 60, 2), summary.missed, summary.fast, summary.lost_focus),
            *(summary.catches, summary.catches_failed, " ".join(p.flags), p.exclusion),
        )

    return Export(
        columns, iter([list(map(build_row, _read_participants(context, session_filter)))])
    )


def export_estimates(context: AppContext, session_filter: SessionFilter) -> Export:
    """Export the online estimates, under the prior that the study declares."""
    rows = [
        row
        for participant in _read_participants(context, session_filter)
        for row in build_estimate_rows(
            participant.id, participant.protocol.study, participant.response_summary.phases
        )
    ]
    return Export(ESTIMATE_COLUMNS, iter([rows]))


def export_events(context: AppContext, session_filter: SessionFilter) -> Export:
    """Client errors are omitted, since their text may quote a link with a recruiter's id."""
    query = (
        select(sessions.c.id, events.c.kind, events.c.at - sessions.c.started_at, events.c.data)
        .join_from(sessions, events)
        .where(events.c.kind.in_(["calibration", "effort", "comprehension", "resumed"]))
        .order_by(sessions.c.id, events.c.at)
    )

    def read_batches() -> Iterator[list[Row]]:
        id_query = select(sessions.c.id).where(*session_filter.build_conditions())
        ids = sorted(context.database.fetch_column(id_query))
        for batch in batched(ids, _SESSION_BATCH_SIZE, strict=False):
            rows = context.database.fetch_all(query.where(sessions.c.id.in_(batch)))
            yield [
                build_event_row(session_id, kind, seconds, json.loads(data))
                for session_id, kind, seconds, data in rows
            ]

    return Export(EVENT_COLUMNS, read_batches())


def export_identity_key(context: AppContext, study_id: int) -> Export:
    """Export the mapping from pseudonyms to recruiter ids, for every non-pilot session."""
    selected_columns = identities.c[
        "session_id", "participant", "source", "recruiter_study", "submission"
    ]
    query = select(*selected_columns).where(identities.c.study_id == study_id, ~identities.c.pilot)
    rows = list(map(tuple, context.database.fetch_all(query.order_by(identities.c.session_id))))
    columns = ("participant", "recruiter_id", "source", "recruiter_study", "submission")
    return Export(columns, iter([rows]))


def _read_participants(
    context: AppContext, session_filter: SessionFilter
) -> list[ParticipantRecord]:
    return sorted(
        read_participants(context, *session_filter.build_conditions()),
        key=lambda participant: participant.id,
    )
