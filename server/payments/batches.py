"""Batches of bonuses and their files. tradeoff writes the file and never pays."""

import time
from decimal import Decimal
from math import ceil

from sqlalchemy import Connection, delete, insert, literal, select, update

from tradeoff.design.study.currencies import PROLIFIC_CURRENCIES, format_amount
from tradeoff.models.errors import InputError
from tradeoff.server.access.actors import Actor
from tradeoff.server.access.audit_log import write_audit_entry
from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError
from tradeoff.server.exports.formats import encode_csv
from tradeoff.server.exports.trials import Export
from tradeoff.server.payments.ledger import (
    read_batches,
    read_unbatched_bonuses,
)
from tradeoff.server.payments.schemas import Batch, Due, DueTotal
from tradeoff.server.storage.database import AnyRow
from tradeoff.server.storage.tables import (
    batched_bonuses,
    bonus_batches,
    bonus_holds,
    bonuses,
    identities,
)
from tradeoff.server.studies.service import StoredStudy, lock_study


def create_batch(context: AppContext, actor: Actor, study: StoredStudy, request: Due) -> Batch:
    """Create a batch if `request` equals a total that is due, else raise 409.

    A repeated request therefore creates no second batch, and the owner has seen the total.
    """
    with context.database.write() as connection:
        study_row = lock_study(connection, study.slug)
        _check_reconciled(study_row)
        groups = read_unbatched_bonuses(context, connection, study.id).due
        match = next((group for group in groups if _matches_due_total(request, group[0])), None)
        if match is None:
            message = "what is due has changed, or is in a batch already; check the totals again"
            raise ApiError(409, "due_changed", message)
        due, rows = match
        currency, rate = _resolve_currency(request)
        total = sum(_convert_amount(row.thousandths, rate) for row in rows)
        statement = insert(bonus_batches).values(
            study_id=study.id,
            channel=due.channel,
            recruiter_study=due.recruiter_study,
            currency=currency,
            exchange_rate=rate,
            people=due.people,
            thousandths=total,
            created_at=time.time(),
            created_by=actor.name,
            downloads=0,
        )
        batch_id = connection.execute(statement.returning(bonus_batches.c.id)).scalar_one()
        members = [{"session_id": row.session_id, "batch_id": batch_id} for row in rows]
        connection.execute(insert(batched_bonuses), members)
        detail = f"batch {batch_id}: {format_amount(total, currency)} {currency} for {due.people}"
        if rate:
            detail += f", from {due.amount} {due.currency} at {rate:.12g}"
        write_audit_entry(connection, actor, "make bonus batch", study.slug, detail)
        return _get_batch(connection, study, batch_id)


def mark_paid(
    context: AppContext, actor: Actor, study: StoredStudy, batch_id: int, paid: bool
) -> Batch:
    with context.database.write() as connection:
        lock_study(connection, study.slug)
        batch = _get_batch(connection, study, batch_id)
        batch.paid_at = (batch.paid_at or time.time()) if paid else None
        statement = update(bonus_batches).where(bonus_batches.c.id == batch_id)
        connection.execute(statement.values(paid_at=batch.paid_at))
        action = "mark batch paid" if paid else "mark batch unpaid"
        write_audit_entry(connection, actor, action, study.slug, f"batch {batch_id}")
    return batch


def cancel_batch(
    context: AppContext,
    actor: Actor,
    study: StoredStudy,
    batch_id: int,
    *,
    never_paid: bool = False,
) -> None:
    """Delete the batch, so that its bonuses are due again.

    If its file was downloaded they are held for review, unless `never_paid` is true.
    """
    with context.database.write() as connection:
        lock_study(connection, study.slug)
        batch = _get_batch(connection, study, batch_id)
        if batch.paid_at:
            raise ApiError(409, "batch_paid", f"batch {batch_id} is marked as paid", "id")
        delete_batch(connection, batch_id, hold_members=batch.downloads > 0 and not never_paid)
        detail = f"batch {batch_id}, stated as never paid" if never_paid else f"batch {batch_id}"
        write_audit_entry(connection, actor, "cancel bonus batch", study.slug, detail)


def delete_batch(connection: Connection, batch_id: int, *, hold_members: bool) -> None:
    is_member = batched_bonuses.c.batch_id == batch_id
    if hold_members:
        holds = select(batched_bonuses.c.session_id, literal("possibly_paid")).where(is_member)
        connection.execute(insert(bonus_holds).from_select(["session_id", "reason"], holds))
    connection.execute(delete(batched_bonuses).where(is_member))
    connection.execute(delete(bonus_batches).where(bonus_batches.c.id == batch_id))


def download_batch(
    context: AppContext, actor: Actor, study: StoredStudy, batch_id: int
) -> tuple[str, bytes]:
    """Return the file's name and content: `id,4.25` lines for Prolific, otherwise a CSV table."""
    query = (
        select(*identities.c["canonical_id", "participant", "source"], bonuses.c.thousandths)
        .join_from(batched_bonuses, bonuses, bonuses.c.session_id == batched_bonuses.c.session_id)
        .join(identities, identities.c.session_id == bonuses.c.session_id)
        .where(batched_bonuses.c.batch_id == batch_id)
    )
    with context.database.write() as connection:
        study_row = lock_study(connection, study.slug)
        batch = _get_batch(connection, study, batch_id)
        if not batch.paid_at:
            _check_reconciled(study_row)
            _check_payable(batch)
        statement = update(bonus_batches).where(bonus_batches.c.id == batch_id)
        connection.execute(statement.values(downloads=bonus_batches.c.downloads + 1))
        rows = sorted(connection.execute(query))
        write_audit_entry(connection, actor, "download bonus file", study.slug, f"batch {batch_id}")
    amounts = (
        format_amount(_convert_amount(row.thousandths, batch.exchange_rate), batch.currency)
        for row in rows
    )
    lines = list(zip(rows, amounts, strict=True))
    if batch.channel == "prolific":
        content = "".join(f"{row.canonical_id},{amount}\n" for row, amount in lines).encode()
    else:
        table = [(row.participant, row.source, amount, batch.currency) for row, amount in lines]
        columns = ("recruiter_id", "source", "amount", "currency")
        content = b"".join(encode_csv(Export(columns, iter([table]))))
    name_parts = (
        f"{study.slug}-bonuses-{batch_id}-{batch.currency}",
        batch.recruiter_study,
        "simulated" if study.simulated else None,
        "ALREADY-PAID" if batch.paid_at else None,
    )
    return "-".join(filter(None, name_parts)) + ".csv", content


def _matches_due_total(request: Due, due: DueTotal) -> bool:
    fields = request.model_dump(exclude={"prolific_currency", "exchange_rate"}, exclude_none=True)
    return fields.items() <= due.model_dump().items()


def _resolve_currency(request: Due) -> tuple[str, float | None]:
    """Return the file's currency, and the exchange rate if it differs from the bonuses' currency.

    Prolific's format has no currency field: amounts are read in the Prolific study's currency.
    """
    currency = request.prolific_currency if request.channel == "prolific" else request.currency
    if request.channel == "prolific" and currency not in PROLIFIC_CURRENCIES:
        message = "must be GBP or USD: the currency in which Prolific shows this study's reward"
        raise InputError(message, "prolific_currency")
    assert currency is not None
    if currency == request.currency and request.exchange_rate not in (None, 1):
        message = f"must be empty, since these bonuses are in {currency} already"
        raise InputError(message, "exchange_rate")
    if currency != request.currency and request.exchange_rate is None:
        raise InputError(
            f"is required, since these bonuses are in {request.currency} and Prolific would pay "
            f"them in {currency}; give the value of 1 {request.currency} in {currency}",
            "exchange_rate",
        )
    return currency, None if currency == request.currency else request.exchange_rate


def _convert_amount(thousandths: int, exchange_rate: float | None) -> int:
    """Convert `thousandths`, rounding up to hundredths so that no participant is underpaid."""
    if exchange_rate is None:
        return thousandths
    return 10 * ceil(thousandths * Decimal(str(exchange_rate)) / 10)


def _check_reconciled(study_row: AnyRow) -> None:
    """`study_row` is the result of `lock_study`, so `restored` cannot change concurrently."""
    if study_row.restored:
        raise ApiError(
            409,
            "needs_reconciliation",
            "this study was restored from a backup, and its bonuses may have been paid since; "
            "reconcile them first",
        )


def _check_payable(batch: Batch) -> None:
    if not batch.has_payable_currency:
        raise ApiError(
            409,
            "wrong_currency",
            f"batch {batch.id} is in {batch.currency}, and Prolific would pay its amounts in GBP "
            "or USD; cancel it, and make a new batch with an exchange rate",
        )
    if batch.duplicates:
        raise ApiError(
            409,
            "duplicate_ids",
            f"batch {batch.id} would pay a recruiter id twice, under two spellings; cancel it, "
            "and make a new batch",
        )


def _get_batch(connection: Connection, study: StoredStudy, batch_id: int) -> Batch:
    for batch in read_batches(connection, study.id):
        if batch.id == batch_id:
            return batch
    raise ApiError(404, "no_such_batch", "this study has no such batch", "id")
