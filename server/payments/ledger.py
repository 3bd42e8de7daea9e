"""What a study owes: bonuses that are due, waiting, held or in a batch."""

import time
from collections import defaultdict
from hashlib import sha256
from itertools import batched
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from tradeoff.server.access.actors import Actor
from tradeoff.server.context import AppContext
from tradeoff.server.payments.schemas import (
    Batch,
    Channel,
    DueTotal,
    HeldBonus,
    HoldReason,
    Ledger,
    Waiting,
)
from tradeoff.server.sessions.identifiers import to_canonical_id
from tradeoff.server.storage.database import AnyRow
from tradeoff.server.storage.tables import (
    batched_bonuses,
    bonus_batches,
    bonus_holds,
    bonuses,
    identities,
    sessions,
)
from tradeoff.server.studies.service import StoredStudy

MAX_PROLIFIC_BATCH_SIZE = 200


class UnbatchedBonuses(NamedTuple):
    due: list[tuple[DueTotal, list[AnyRow]]]
    waiting: list[Waiting]
    held: list[HeldBonus]


class _BatchKey(NamedTuple):
    channel: Channel
    currency: str
    recruiter_study: str


def read_ledger(context: AppContext, actor: Actor, study: StoredStudy) -> Ledger:
    with context.database.read() as connection:
        unbatched = read_unbatched_bonuses(context, connection, study.id)
        ledger = Ledger(
            due=[] if study.restored else [total for total, _ in unbatched.due],
            waiting=unbatched.waiting,
            held=unbatched.held,
            batches=read_batches(connection, study.id),
            needs_reconciliation=study.restored,
        )
    if not actor.may_act_as("owner"):
        for due in ledger.due:
            due.recruiter_study = None
        for batch in ledger.batches:
            batch.recruiter_study = None
    return ledger


def read_unbatched_bonuses(
    context: AppContext, connection: Connection, study_id: int
) -> UnbatchedBonuses:
    """Return the bonuses that are in no batch, including those of excluded sessions."""
    query = (
        select(bonuses, sessions.c.protocol_id)
        .add_columns(*identities.c["canonical_id", "source", "recruiter_study"])
        .select_from(sessions.join(bonuses).join(identities).outerjoin(batched_bonuses))
        .where(sessions.c.study_id == study_id, ~sessions.c.pilot, bonuses.c.thousandths > 0)
        .where(batched_bonuses.c.batch_id.is_(None))
        .order_by(bonuses.c.due_at, bonuses.c.session_id)
    )
    rows, now = connection.execute(query).all(), time.time()
    # Read after the bonuses: a bonus and its holds are committed together.
    holds = _read_holds(connection, study_id)
    due: dict[_BatchKey, list[AnyRow]] = defaultdict(list)
    waiting: dict[str, list[AnyRow]] = defaultdict(list)
    held = []
    for row in rows:
        currency = context.get_protocol(row.protocol_id).study.payout_currency
        if reasons := holds.get(row.session_id):
            held.append(
                HeldBonus(
                    session_id=row.session_id,
                    reasons=reasons,
                    currency=currency,
                    people=1,
                    thousandths=row.thousandths,
                )
            )
        elif row.due_at > now:
            waiting[currency].append(row)
        else:
            due[_build_batch_key(row, currency)].append(row)
    return UnbatchedBonuses(
        [group for key in sorted(due, reverse=True) for group in _split_batches(key, due[key])],
        [
            Waiting(
                currency=currency,
                people=len(members),
                thousandths=sum(row.thousandths for row in members),
                next_due_at=members[0].due_at,
                last_due_at=members[-1].due_at,
            )
            for currency, members in waiting.items()
        ],
        held,
    )


def read_batches(connection: Connection, study_id: int) -> list[Batch]:
    """Return the study's batches, newest first."""
    member_count = select(func.count()).where(batched_bonuses.c.batch_id == bonus_batches.c.id)
    erased = (bonus_batches.c.people - member_count.scalar_subquery()).label("erased")
    duplicate_count = member_count.where(
        bonus_holds.c.session_id == batched_bonuses.c.session_id,
        bonus_holds.c.reason == "duplicate",
    )
    duplicates = duplicate_count.scalar_subquery().label("duplicates")
    query = select(bonus_batches, erased, duplicates).where(bonus_batches.c.study_id == study_id)
    rows = connection.execute(query.order_by(bonus_batches.c.id.desc())).mappings()
    return [Batch(**row) for row in rows]


def _read_holds(connection: Connection, study_id: int) -> dict[str, list[HoldReason]]:
    query = select(bonus_holds).join(sessions).where(sessions.c.study_id == study_id)
    holds = defaultdict(list)
    for session_id, reason in connection.execute(query.order_by(bonus_holds.c.reason)):
        holds[session_id].append(reason)
    return holds


def _build_batch_key(row: AnyRow, currency: str) -> _BatchKey:
    """Return the key that groups bonuses into batches.

    Ids come from an editable URL. Non-alphanumeric ones, such as `someone,99`, are kept out of
    Prolific's bulk payment lines and out of file names.
    """
    if row.source != "prolific" or not _is_alphanumeric(row.canonical_id):
        return _BatchKey("other", currency, "")
    study_id = to_canonical_id(row.recruiter_study or "")
    is_usable = _is_alphanumeric(study_id) and len(study_id) <= 64
    return _BatchKey("prolific", currency, study_id if is_usable else "")


def _is_alphanumeric(identifier: str) -> bool:
    return identifier.isascii() and identifier.isalnum()


def _split_batches(key: _BatchKey, rows: list[AnyRow]) -> list[tuple[DueTotal, list[AnyRow]]]:
    size = MAX_PROLIFIC_BATCH_SIZE if key.channel == "prolific" else len(rows)
    return [
        (
            DueTotal(
                channel=key.channel,
                currency=key.currency,
                recruiter_study=key.recruiter_study or None,
                people=len(members),
                thousandths=sum(row.thousandths for row in members),
                digest=sha256("".join(row.session_id for row in members).encode()).hexdigest()[:16],
            ),
            list(members),
        )
        for members in batched(rows, size, strict=False)
    ]
