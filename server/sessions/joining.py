"""Creating and resuming sessions."""

import hmac
import secrets
import time

from sqlalchemy import Connection, bindparam, case, insert, select, update

from tradeoff.design.seeded_random import SeededRandom
from tradeoff.design.session.counterbalance import select_least_filled_cell
from tradeoff.design.session.serialization import serialize_session
from tradeoff.design.session.state import Session
from tradeoff.server.access.actors import Actor
from tradeoff.server.access.audit_log import write_audit_entry
from tradeoff.server.access.tokens import hash_secret
from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError
from tradeoff.server.populations.service import PRIORS_BY_BLOCK_ADAPTER, read_learned_priors
from tradeoff.server.sessions.capacity import StudyFullError, can_occupy_slot, count_by_cell
from tradeoff.server.sessions.events import record_resumption
from tradeoff.server.sessions.identifiers import Identity, build_identity, hash_canonical_id
from tradeoff.server.sessions.response_summary import ResponseSummary
from tradeoff.server.sessions.schemas import Join, Joined
from tradeoff.server.sessions.service import get_session
from tradeoff.server.sessions.views import build_session_view
from tradeoff.server.storage.database import AnyRow
from tradeoff.server.storage.tables import identities, paid_id_hashes, sessions, studies
from tradeoff.server.studies.service import StoredStudy, get_study, get_study_row

RESUME_LINK_SECONDS = 3 * 86_400

# Built at import, since joins arrive in bursts and building a query costs more than running it.
_IDENTITY_QUERY = (
    select(*identities.c["session_id", "submission"])
    .where(
        *(identities.c[name] == bindparam(name) for name in ("study_id", "pilot", "canonical_id"))
    )
    # Schema 0003 allowed one session per spelling of an id, so an exact match sorts first.
    .order_by(identities.c.participant != bindparam("spelling"), identities.c.session_id)
)
_PAID_ID_QUERY = select(paid_id_hashes).where(
    paid_id_hashes.c.study_id == bindparam("study_id"), paid_id_hashes.c.hash == bindparam("hash")
)
_IS_SAME_MINUTE = studies.c.join_minute == bindparam("minute")
_INCREMENT_JOIN_COUNT = (
    update(studies)
    .where(studies.c.slug == bindparam("study"))
    .values(
        join_minute=bindparam("minute"),
        joins_in_minute=case((_IS_SAME_MINUTE, studies.c.joins_in_minute + 1), else_=1),
    )
)
_INSERT_SESSION, _INSERT_IDENTITY = insert(sessions), insert(identities)
_NOT_OPEN_MESSAGES = {
    "draft": "this study has not opened yet",
    "paused": "this study is paused; try again later",
    "closed": "this study has closed",
}


def join_study(
    context: AppContext, slug: str, request: Join, *, seed: int | None = None
) -> Joined | None:
    """Create or resume a session. Return None if none exists and `request.create` is false."""
    study = get_study(context, slug)
    check_pilot_key(study, request.pilot)
    identity = build_identity(request)
    with context.database.read() as connection:
        existing = _find_identity(connection, study.id, request, identity)
    if existing:
        session_id = existing.session_id
    elif request.create:
        seed = secrets.randbits(63) if seed is None else seed
        session_id = _create_session(context, slug, request, identity, seed)
    else:
        return None
    stored = get_session(context, session_id)
    token = _derive_token(stored.row.seed, request.key)
    if not hmac.compare_digest(hash_secret(token), stored.row.token_hash):
        raise ApiError(
            409,
            "key_differs",
            "this participant has joined with another key; go on in the browser that they began "
            "in, or ask the lab for a resume link",
            "key",
        )
    if existing:
        record_resumption(context, stored)
        if stored.row.status == "active" and identity.submission not in (None, existing.submission):
            _update_submission(context, session_id, identity)
    return Joined(id=session_id, token=token, **dict(build_session_view(context, stored)))


def check_pilot_key(study: StoredStudy, key: str | None) -> None:
    if key is not None and not hmac.compare_digest(hash_secret(key), hash_secret(study.pilot_key)):
        raise ApiError(403, "wrong_pilot_key", "is not this study's pilot key", "pilot")


def issue_resume_link(context: AppContext, actor: Actor, session_id: str, base_url: str) -> str:
    """Return a link that opens the session on any device, and extend the session's expiry."""
    stored, token = get_session(context, session_id), secrets.token_urlsafe(32)
    study = stored.protocol.study
    expires_at = time.time() + max(RESUME_LINK_SECONDS, 60 * study.expiry_minutes)
    statement = update(sessions).where(sessions.c.id == session_id)
    with context.database.write() as connection:
        if not can_occupy_slot(context, connection, stored):
            raise ApiError(
                409,
                "full",
                "this session's slot has been taken and the study is full; raise "
                "max_participants or exclude a participant first",
            )
        connection.execute(statement.values(resume_hash=hash_secret(token), expires_at=expires_at))
        write_audit_entry(connection, actor, "issue resume link", session_id)
    # Browsers do not send the URL fragment, so the token reaches no proxy log.
    return f"{base_url}/s/{study.slug}#resume={session_id}.{token}"


def _derive_token(seed: int, key: str) -> str:
    """Derive the token from `seed` and `key`, so that only its hash needs to be stored."""
    return hmac.new(str(seed).encode(), key.encode(), "sha256").hexdigest()


def _find_identity(
    connection: Connection, study_id: int, request: Join, identity: Identity
) -> AnyRow | None:
    parameters = {"study_id": study_id, "spelling": request.participant, **identity._asdict()}
    return connection.execute(_IDENTITY_QUERY, parameters).first()


def _update_submission(context: AppContext, session_id: str, identity: Identity) -> None:
    """Store the new submission that Prolific issues when a participant starts again.

    It may belong to another Prolific study. The bonus goes to the submission that finishes.
    """
    values = {"recruiter_study": identity.recruiter_study, "submission": identity.submission}
    statement = update(identities).where(identities.c.session_id == session_id)
    context.database.execute_write(statement.values(values))


def _create_session(
    context: AppContext, slug: str, request: Join, identity: Identity, seed: int
) -> str:
    """Assign a cell, insert the session under the study's lock, and return its id."""
    pilot, is_declined = identity.pilot, request.consent is False
    with context.database.write() as connection:
        now = time.time()
        study = _count_join_and_lock_study(connection, slug, now)
        if existing := _find_identity(connection, study.id, request, identity):
            return str(existing.session_id)
        protocol = context.get_protocol(study.protocol_id)
        max_participants = protocol.study.max_participants
        needs_counts = not pilot and (max_participants or len(protocol.cells) > 1)
        counts = count_by_cell(connection, study.id, now) if needs_counts else {}
        # A preview is a pilot without the pilot key, so it can join only an open study.
        if study.status != "open" and request.pilot is None:
            raise ApiError(403, study.status, _NOT_OPEN_MESSAGES[study.status])
        id_hash = hash_canonical_id(study.hash_key, identity.canonical_id)
        if not pilot and connection.scalar(_PAID_ID_QUERY, {"study_id": study.id, "hash": id_hash}):
            message = "this participant has already completed this study"
            raise ApiError(409, "already_participated", message, "participant")
        if max_participants and sum(counts.values()) >= max_participants and not is_declined:
            raise StudyFullError
        if study.joins_in_minute > context.settings.joins_per_minute:
            raise ApiError(429, "too_many_joins", "too many people are joining; try again shortly")
        cell = select_least_filled_cell(
            protocol.cells, counts, SeededRandom(seed).draw_uniform("cell")
        )
        # It starts with a letter, so that no spreadsheet reads it as a number.
        session_id = f"s{secrets.token_hex(7)}"
        priors = read_learned_priors(connection, protocol.id)
        session_columns = {
            "id": session_id,
            "study_id": study.id,
            "protocol_id": protocol.id,
            "condition": cell.condition,
            "block_order": cell.order,
            "seed": seed,
            "pilot": pilot,
            "status": "declined" if is_declined else "active",
            "token_hash": hash_secret(_derive_token(seed, request.key)),
            "consented": request.consent,
            "started_at": now,
            "last_seen_at": now,
            "expires_at": now + 60 * protocol.study.expiry_minutes,
            "ended_at": now if is_declined else None,
            "answered": 0,
            "populations": PRIORS_BY_BLOCK_ADAPTER.dump_json(priors).decode() if priors else None,
            "tally": ResponseSummary().model_dump_json(),
        }
        initial_state = Session.start(protocol.build_plan(cell, seed, priors))
        connection.execute(_INSERT_SESSION, session_columns | serialize_session(initial_state))
        connection.execute(
            _INSERT_IDENTITY, {"session_id": session_id, "study_id": study.id, **identity._asdict()}
        )
    return session_id


def _count_join_and_lock_study(connection: Connection, slug: str, now: float) -> AnyRow:
    """Increment the rate-limit counter, which locks the study's row. An error rolls it back."""
    connection.execute(_INCREMENT_JOIN_COUNT, {"study": slug, "minute": int(now // 60)})
    return get_study_row(connection, slug)
