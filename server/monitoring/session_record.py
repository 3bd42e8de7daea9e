"""One session's trials and events."""

import json
from typing import Any

from pydantic import BaseModel
from sqlalchemy import select

from tradeoff.server.context import AppContext
from tradeoff.server.monitoring.health import redact_identity
from tradeoff.server.storage.database import AnyRow
from tradeoff.server.storage.tables import events, identities, trials


class RecordedEvent(BaseModel):
    kind: str
    at: float
    data: dict[str, Any]


def list_trial_rows(context: AppContext, session_id: str) -> list[AnyRow]:
    query = select(trials).where(trials.c.session_id == session_id).order_by(trials.c.number)
    return list(context.database.fetch_all(query))


def list_events(context: AppContext, session_id: str) -> list[RecordedEvent]:
    query = (
        select(events.c.kind, events.c.at, events.c.data, identities.c.participant)
        .join_from(events, identities, events.c.session_id == identities.c.session_id)
        .where(events.c.session_id == session_id)
    )
    rows = context.database.fetch_all(query.order_by(events.c.at))
    recorded_events = []
    for kind, at, data_json, participant in rows:
        data = {key: value for key, value in json.loads(data_json).items() if key != "kind"}
        if kind == "error":
            data["message"] = redact_identity(data["message"], participant)
        recorded_events.append(RecordedEvent(kind=kind, at=at, data=data))
    return recorded_events
