"""The participant's view of their stored session."""

from collections import Counter

from tradeoff.design.session.messages import Calibration, Exertion
from tradeoff.design.session.serialization import deserialize_trial
from tradeoff.design.session.views import build_effort_due, build_trial_view
from tradeoff.server.context import AppContext
from tradeoff.server.sessions.ending import build_ending
from tradeoff.server.sessions.event_queries import read_reported_events
from tradeoff.server.sessions.schemas import ComprehensionAttempt, SessionView, Step
from tradeoff.server.sessions.service import StoredSession, find_trial_row


def build_session_view(context: AppContext, stored: StoredSession) -> SessionView:
    status, row = stored.status, stored.row
    pending_trial = stored.cursor.trial if status == "active" else None
    with context.database.read() as connection:
        events = read_reported_events(connection, row.id)
        may_owe_effort = row.answered and status in ("active", "finished")
        last_row = find_trial_row(connection, row.id, row.answered - 1) if may_owe_effort else None
        ending = None if status == "active" else build_ending(connection, stored, status)
    is_effort_reported = last_row and any(
        isinstance(event, Exertion) and event.index == last_row.number for event in events
    )
    failed_steps = (
        event.name
        for event in events
        if isinstance(event, ComprehensionAttempt) and not event.passed
    )
    return SessionView(
        trial=build_trial_view(stored.plan, pending_trial) if pending_trial else None,
        status=status,
        pilot=row.pilot,
        steps=[event.name for event in events if isinstance(event, Step)],
        failed_checks=Counter(failed_steps),
        calibrations={event.block: event for event in events if isinstance(event, Calibration)},
        effort=build_effort_due(deserialize_trial(last_row), last_row.choice)
        if last_row and not is_effort_reported
        else None,
        ending=ending,
    )
