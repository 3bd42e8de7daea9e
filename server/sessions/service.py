"""Reading sessions and trials from the database."""

import hmac
import time
from dataclasses import dataclass
from types import SimpleNamespace

from sqlalchemy import ColumnElement, Connection, and_, bindparam, case, select

from tradeoff.design.session.counterbalance import Cell
from tradeoff.design.session.estimates import PhaseEstimate, list_estimates
from tradeoff.design.session.plan import SessionPlan
from tradeoff.design.session.serialization import deserialize_cursor, deserialize_session
from tradeoff.design.session.state import Session, SessionCursor
from tradeoff.server.access.tokens import hash_secret
from tradeoff.server.context import AppContext, StoredProtocol
from tradeoff.server.errors import ApiError
from tradeoff.server.populations.service import PRIORS_BY_BLOCK_ADAPTER
from tradeoff.server.sessions.response_summary import ResponseSummary
from tradeoff.server.sessions.schemas import SessionStatus
from tradeoff.server.storage.database import AnyRow
from tradeoff.server.storage.tables import sessions, trials

_SESSION_QUERY = select(sessions).where(sessions.c.id == bindparam("id"))


@dataclass(frozen=True, eq=False)
class StoredSession:
    row: SimpleNamespace
    """The columns of `sessions`."""
    protocol: StoredProtocol
    plan: SessionPlan
    cursor: SessionCursor

    @property
    def status(self) -> SessionStatus:
        """The effective status. Expiry is derived, so it needs no cleanup job and can be undone."""
        is_expired = self.row.status == "active" and self.row.expires_at < time.time()
        return "expired" if is_expired else self.row.status

    def restore_session(self) -> Session:
        return deserialize_session(self.plan, self.cursor, self.row.posterior)

    def list_estimates(self) -> list[PhaseEstimate]:
        summaries = ResponseSummary.model_validate_json(self.row.tally).phases
        return list_estimates(self.protocol.study, self.plan, self.cursor, summaries)


def build_status_expression(now: float) -> ColumnElement[str]:
    """Return the SQL equivalent of `StoredSession.status` at time `now`."""
    is_expired = and_(sessions.c.status == "active", sessions.c.expires_at < now)
    return case((is_expired, "expired"), else_=sessions.c.status)


def get_session(context: AppContext, session_id: str) -> StoredSession:
    row = context.database.fetch_first(_SESSION_QUERY, {"id": session_id})
    if row is None:
        raise ApiError(404, "no_such_session", "there is no such session", "id")
    return _build_stored_session(context, row)


def authenticate_session(context: AppContext, session_id: str, token: str) -> StoredSession:
    """Return the session if `token` is its join token or its latest resume token, else raise
    401."""
    row = context.database.fetch_first(_SESSION_QUERY, {"id": session_id})
    token_digest = hash_secret(token)
    if row and any(
        hmac.compare_digest(token_digest, expected_hash or "")
        for expected_hash in (row.token_hash, row.resume_hash)
    ):
        return _build_stored_session(context, row)
    message = "send this session's token as `Bearer TOKEN`"
    raise ApiError(401, "unauthorized", message, "Authorization")


def find_trial_row(connection: Connection, session_id: str, index: int) -> AnyRow | None:
    query = select(trials).where(trials.c.session_id == session_id, trials.c.number == index)
    return connection.execute(query).first()


def _build_stored_session(context: AppContext, row: AnyRow) -> StoredSession:
    protocol = context.get_protocol(row.protocol_id)
    priors = PRIORS_BY_BLOCK_ADAPTER.validate_json(row.populations) if row.populations else None
    plan = protocol.build_plan(Cell(row.condition, row.block_order), row.seed, priors)
    return StoredSession(
        SimpleNamespace(**row._asdict()), protocol, plan, deserialize_cursor(row.place)
    )
