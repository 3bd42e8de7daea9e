"""An owner's decisions on single bonuses, and reconciliation after a restore."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, insert, select, update

from tradeoff.server.access.actors import Actor
from tradeoff.server.access.audit_log import write_audit_entry
from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError
from tradeoff.server.payments.batches import delete_batch
from tradeoff.server.payments.schemas import BonusDecision, HoldReason, Reconciliation
from tradeoff.server.sessions.identifiers import hash_canonical_id, to_canonical_id
from tradeoff.server.sessions.service import get_session
from tradeoff.server.storage.backup_journal import append_to_journals
from tradeoff.server.storage.database import AnyRow
from tradeoff.server.storage.tables import (
    batched_bonuses,
    bonus_batches,
    bonus_holds,
    bonuses,
    identities,
    paid_id_hashes,
    sessions,
    studies,
)
from tradeoff.server.studies.service import StoredStudy, lock_study

HOLD_DESCRIPTIONS: dict[HoldReason, str] = {
    "impossible_timing": "Most answers arrived sooner than a person can respond, or sooner than "
    "the response time that the client reported.",
    "effort_unreported": "The effort of the paid trial was never reported.",
    "duplicate": "There is another session under the same recruiter id.",
    "preview": "Its ids look like those of Prolific's Preview, which Prolific cannot pay.",
    "possibly_paid": "It was in a batch that was downloaded and then cancelled.",
    "withheld": "Withheld by an owner. The log has the reason.",
    "already_paid": "Recorded as paid outside a batch.",
}

DECISION_HOLDS = {"release": None, "withhold": "withheld", "already_paid": "already_paid"}
_LOG_ACTIONS = {
    "release": "release bonus",
    "withhold": "withhold bonus",
    "already_paid": "record bonus as paid",
}


@dataclass(frozen=True)
class BonusStatus:
    thousandths: int
    currency: str
    batch_id: int | None
    paid_at: float | None
    hold_reasons: list[HoldReason]

    @property
    def is_paid(self) -> bool:
        return bool(self.paid_at) or "already_paid" in self.hold_reasons

    @property
    def hold_descriptions(self) -> list[str]:
        return [HOLD_DESCRIPTIONS[reason] for reason in self.hold_reasons]

    @property
    def label(self) -> str:
        if not self.thousandths:
            return ""
        if self.is_paid:
            return "paid"
        if self.batch_id:
            return f"in batch {self.batch_id}"
        if "withheld" in self.hold_reasons:
            return "withheld"
        return "held for review" if self.hold_reasons else "not paid yet"


def find_bonus_status(context: AppContext, session_id: str) -> BonusStatus | None:
    holds = select(bonus_holds.c.reason).where(bonus_holds.c.session_id == session_id)
    with context.database.read() as connection:
        row = _find_bonus_row(connection, session_id)
        reasons = list(connection.scalars(holds.order_by(bonus_holds.c.reason)))
    if row is None:
        return None
    currency = context.get_protocol(row.protocol_id).study.payout_currency
    return BonusStatus(row.thousandths, currency, row.batch_id, row.paid_at, reasons)


def decide_bonus(
    context: AppContext, actor: Actor, session_id: str, request: BonusDecision
) -> None:
    """Replace the bonus's holds by the owner's decision. A later decision replaces this one."""
    slug = get_session(context, session_id).protocol.study.slug
    with context.database.write() as connection:
        lock_study(connection, slug)
        bonus = _find_bonus_row(connection, session_id)
        if bonus is None or not bonus.thousandths:
            raise ApiError(404, "no_such_bonus", "this session has no bonus to pay", "id")
        if bonus.batch_id:
            message = f"this bonus is in batch {bonus.batch_id}; cancel that batch first"
            raise ApiError(409, "in_batch", message)
        _replace_holds(connection, session_id, request.decision)
        write_audit_entry(
            connection, actor, _LOG_ACTIONS[request.decision], session_id, request.reason
        )
    append_to_journals(context.database, request.decision, session_id)


def replay_decision(connection: Connection, session_id: str, decision: str) -> None:
    """Apply a decision to a backup that may predate it.

    If the backup has the bonus in an unpaid batch, that batch was cancelled before the decision and
    is cancelled again. A release is not replayed, since the backup may have a newer hold.
    """
    session = select(sessions.c.id).where(sessions.c.id == session_id)
    bonus = _find_bonus_row(connection, session_id)
    if decision == "release" or not connection.scalar(session) or (bonus and bonus.paid_at):
        return
    if bonus and bonus.batch_id:
        delete_batch(connection, bonus.batch_id, hold_members=False)
    _replace_holds(connection, session_id, decision)


def _replace_holds(connection: Connection, session_id: str, decision: str) -> None:
    connection.execute(delete(bonus_holds).where(bonus_holds.c.session_id == session_id))
    if reason := DECISION_HOLDS[decision]:
        connection.execute(insert(bonus_holds), {"session_id": session_id, "reason": reason})


def reconcile_study(
    context: AppContext, actor: Actor, study: StoredStudy, request: Reconciliation
) -> None:
    """Record who was paid after the backup was taken, and make the other bonuses due again.

    An unpaid batch is cancelled if a member is in `request.paid`; any other stays, with its
    download count. A paid participant whose session was unfinished in the backup gets no second
    bonus, and one who is not in it cannot join again.
    """
    paid_ids = set(map(to_canonical_id, request.paid)) - {""}
    members = (
        select(*identities.c["canonical_id", "session_id"])
        .add_columns(batched_bonuses.c.batch_id, bonus_batches.c.paid_at)
        .select_from(identities)
        .outerjoin(batched_bonuses, batched_bonuses.c.session_id == identities.c.session_id)
        .outerjoin(bonus_batches, bonus_batches.c.id == batched_bonuses.c.batch_id)
        .where(identities.c.study_id == study.id, ~identities.c.pilot)
    )
    with context.database.write() as connection:
        row = lock_study(connection, study.slug)
        if not row.restored:
            raise ApiError(409, "reconciled", "this study's bonuses are reconciled already")
        matches = [
            member for member in connection.execute(members) if member.canonical_id in paid_ids
        ]
        unknown_ids = sorted(paid_ids - {member.canonical_id for member in matches})
        if unknown_ids and not request.accept_unknown:
            # A mistyped id would otherwise leave its owner's bonus due a second time.
            raise ApiError(
                409,
                "unknown_ids",
                f"{len(unknown_ids)} of these ids have no session here: "
                f"{', '.join(unknown_ids[:20])}; "
                "correct them, or confirm that they joined after the backup was taken",
                "accept_unknown",
            )
        for batch_id in {member.batch_id for member in matches if not member.paid_at} - {None}:
            delete_batch(connection, batch_id, hold_members=False)
        holds = [{"session_id": member.session_id, "reason": "already_paid"} for member in matches]
        hashes = [
            {"study_id": study.id, "hash": hash_canonical_id(row.hash_key, identifier)}
            for identifier in unknown_ids
        ]
        for table, rows in ((bonus_holds, holds), (paid_id_hashes, hashes)):
            if rows:
                connection.execute(context.database.insert(table).on_conflict_do_nothing(), rows)
        connection.execute(update(studies).where(studies.c.id == study.id).values(restored=False))
        matched_count = len(paid_ids) - len(unknown_ids)
        detail = (
            f"{matched_count} paid since the backup, "
            f"and {len(unknown_ids)} ids that it does not have"
        )
        write_audit_entry(connection, actor, "reconcile bonuses", study.slug, detail)


def _find_bonus_row(connection: Connection, session_id: str) -> AnyRow | None:
    query = (
        select(bonuses.c.thousandths, sessions.c.protocol_id)
        .add_columns(batched_bonuses.c.batch_id, bonus_batches.c.paid_at)
        .select_from(sessions.join(bonuses).outerjoin(batched_bonuses).outerjoin(bonus_batches))
        .where(sessions.c.id == session_id)
    )
    return connection.execute(query).first()
