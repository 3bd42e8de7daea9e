"""Queries for the events that a session's client reported."""

from pydantic import TypeAdapter
from sqlalchemy import Connection, bindparam, select

from tradeoff.design.session.messages import Exertion
from tradeoff.server.sessions.schemas import Event
from tradeoff.server.storage.tables import events

_EVENT_ADAPTER: TypeAdapter[Event] = TypeAdapter(Event)
_REPORTED_EVENTS_QUERY = (
    select(events.c.data)
    .where(
        events.c.session_id == bindparam("id"), events.c.kind != "resumed", events.c.kind != "error"
    )
    .order_by(events.c.at)
)


def read_reported_events(connection: Connection, session_id: str) -> list[Event]:
    """Return the client's events, oldest first, without errors."""
    return [
        _EVENT_ADAPTER.validate_json(data)
        for data in connection.scalars(_REPORTED_EVENTS_QUERY, {"id": session_id})
    ]


def find_effort_report(connection: Connection, session_id: str, index: int) -> Exertion | None:
    """Return the first effort report for trial `index`. Later reports are ignored."""
    for event in read_reported_events(connection, session_id):
        if isinstance(event, Exertion) and event.index == index:
            return event
    return None
