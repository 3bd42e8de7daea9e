"""Applying a response: the hot path, which runs on every trial."""

import hmac
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from typing import Any

from tradeoff.design.session.messages import Reply, Response
from tradeoff.design.session.serialization import (
    deserialize_trial,
    serialize_session,
    serialize_trial,
)
from tradeoff.design.session.state import Estimate, Session
from tradeoff.design.session.views import build_reply
from tradeoff.design.trial import Trial, TrialAnswer
from tradeoff.server.access.tokens import hash_secret
from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError
from tradeoff.server.sessions.capacity import renew_reservation
from tradeoff.server.sessions.group_commit import SessionUpdate, commit_update
from tradeoff.server.sessions.response_summary import ResponseSummary
from tradeoff.server.sessions.service import StoredSession, authenticate_session, find_trial_row

# Together these limit the session cache to about 30 MB.
_MAX_CACHED_SESSIONS, _MAX_CACHED_POSTERIOR_BYTES = 1500, 16_000

_ENDED_MESSAGES = {
    "expired": "this session has expired; ask the lab for a resume link",
    "declined": "this participant declined to take part",
    "withdrawn": "this participant has withdrawn",
    "screened_out": "this participant was screened out",
}


async def submit_response(
    context: AppContext,
    session_id: str,
    token: str,
    index: int,
    response: Response,
    clock: Callable[[], float] = time.time,
) -> Reply:
    """Commit the answer together with the new posterior and the next trial, then reply.

    The update is computed outside the transaction. If two requests race, the first to advance the
    session commits, and the other is handled as a retry. The demo passes a simulated `clock`.
    """
    start_time = time.perf_counter()
    while True:
        stored = _pop_cached_session(context, session_id, token, index) or authenticate_session(
            context, session_id, token
        )
        if index < stored.row.answered:
            return _rebuild_reply(context, stored, index, response)
        trial = _get_pending_trial(stored, index)
        renew_reservation(context, stored)
        if reply := await _apply_response(context, stored, trial, response, start_time, clock()):
            return reply


@cache
def _get_session_cache(_: AppContext) -> dict[str, StoredSession]:
    """Return the sessions as this process last wrote them, oldest first.

    A stale entry fails to commit, and the session is then read from the database.
    """
    return {}


def _pop_cached_session(
    context: AppContext, session_id: str, token: str, index: int
) -> StoredSession | None:
    stored = _get_session_cache(context).pop(session_id, None)
    if stored and stored.row.answered == index and stored.status == "active":
        # Check the join token only, since the resume token may have been replaced.
        return stored if hmac.compare_digest(hash_secret(token), stored.row.token_hash) else None
    return None


def _cache_session(
    context: AppContext, stored: StoredSession, session_columns: dict[str, Any], session: Session
) -> None:
    session_cache = _get_session_cache(context)
    if session.trial and len(session_columns["posterior"]) < _MAX_CACHED_POSTERIOR_BYTES:
        row = SimpleNamespace(**vars(stored.row) | session_columns)
        session_cache[row.id] = replace(stored, row=row, cursor=session.cursor)
    if len(session_cache) > _MAX_CACHED_SESSIONS:
        for oldest_id in list(session_cache)[: _MAX_CACHED_SESSIONS // 10]:
            session_cache.pop(oldest_id, None)


def _get_pending_trial(stored: StoredSession, index: int) -> Trial:
    trial, status = stored.cursor.trial, stored.status
    if status in _ENDED_MESSAGES:
        raise ApiError(410, status, _ENDED_MESSAGES[status])
    if trial is None:
        raise ApiError(409, "out_of_order", "the session has no pending trial", "index")
    if index != trial.index:
        message = f"must be {trial.index}, the pending trial, not {index}; answer that one first"
        raise ApiError(409, "out_of_order", message, "index")
    return trial


async def _apply_response(
    context: AppContext,
    stored: StoredSession,
    trial: Trial,
    response: Response,
    start_time: float,
    now: float,
) -> Reply | None:
    session, estimate = stored.restore_session().apply_answer(
        TrialAnswer(response.choice, response.rating)
    )
    summary = ResponseSummary.model_validate_json(stored.row.tally)
    summary.add_response(
        trial, response, estimate, started_at=stored.row.started_at, answered_at=now
    )
    session_id = stored.row.id
    session_columns = {
        "answered": trial.index + 1,
        "last_seen_at": now,
        "expires_at": now + 60 * stored.protocol.study.expiry_minutes,
        "tally": summary.model_dump_json(),
        **serialize_session(session),
        **({} if session.trial else {"status": "finished", "ended_at": now}),
    }
    trial_columns = {
        "session_id": session_id,
        "answered_at": now,
        "server_ms": 1000 * (time.perf_counter() - start_time),
        **serialize_trial(trial),
        **vars(response),
        **_get_estimate_columns(estimate),
    }
    if not await commit_update(context, SessionUpdate(stored, session_columns, trial_columns)):
        return None
    _cache_session(context, stored, session_columns, session)
    return build_reply(stored.plan, trial, response.choice, session.trial)


def _rebuild_reply(
    context: AppContext, stored: StoredSession, index: int, response: Response
) -> Reply:
    """Rebuild the reply to the stored response of trial `index`, for an idempotent retry."""
    with context.database.read() as connection:
        row = find_trial_row(connection, stored.row.id, index)
        next_row = find_trial_row(connection, stored.row.id, index + 1)
    assert row is not None
    for field in ("choice", "rating"):
        if getattr(row, field) != getattr(response, field):
            message = f"trial {index} already has a different {field}; get the session and continue"
            raise ApiError(409, "already_answered", message, field)
    next_trial = deserialize_trial(next_row) if next_row else stored.cursor.trial
    return build_reply(stored.plan, deserialize_trial(row), row.choice, next_trial)


def _get_estimate_columns(estimate: Estimate | None) -> dict[str, Any]:
    if estimate is None:
        return {}
    return {
        "mean_log_alpha": estimate.mean[0],
        "sd_log_alpha": estimate.sd[0],
        "mean_log_beta": estimate.mean[-1],
        "sd_log_beta": estimate.sd[-1],
    }
