"""Storing a finished session's bonus, and the participant's view of it."""

from dataclasses import replace

from sqlalchemy import Connection, and_, delete, exists, insert, select, update

from tradeoff.design.session.bonus import Payout, compute_payout
from tradeoff.design.session.messages import BonusView, Exertion
from tradeoff.design.session.serialization import deserialize_trial
from tradeoff.design.session.views import build_bonus_view
from tradeoff.server.sessions.event_queries import find_effort_report
from tradeoff.server.sessions.response_summary import ResponseSummary
from tradeoff.server.sessions.service import StoredSession
from tradeoff.server.storage.database import AnyRow
from tradeoff.server.storage.tables import batched_bonuses, bonus_holds, bonuses, trials

_SECONDS_PER_DAY = 86_400


def write_bonus(
    connection: Connection, stored: StoredSession, summary: ResponseSummary, now: float
) -> None:
    """Insert the bonus and its holds. Runs once, in the transaction of the last response."""
    session_id = stored.row.id
    if stored.protocol.study.bonus is None or stored.row.pilot:
        return
    row, payout, report = _evaluate_paid_trial(connection, stored)
    connection.execute(
        insert(bonuses).values(
            session_id=session_id,
            trial_number=row.number,
            thousandths=payout.thousandths,
            due_at=now + payout.delay_days * _SECONDS_PER_DAY,
        )
    )
    hold = insert(bonus_holds).values(session_id=session_id)
    if summary.has_impossible_timing(stored.row.answered + 1):
        connection.execute(hold.values(reason="impossible_timing"))
    if deserialize_trial(row).get_required_effort(row.choice) and report is None:
        connection.execute(hold.values(reason="effort_unreported"))


def apply_effort_report(connection: Connection, session_id: str, report: Exertion) -> None:
    """Resolve the hold of a bonus that was stored before its effort was reported, as is normal
    when the paid trial is the last. Later reports of the same effort find no hold. A batch's
    amounts never change."""
    is_paid_trial = and_(
        bonuses.c.session_id == session_id,
        bonuses.c.trial_number == report.index,
        ~exists().where(batched_bonuses.c.session_id == session_id),
    )
    hold = delete(bonus_holds).where(
        bonus_holds.c.session_id.in_(select(bonuses.c.session_id).where(is_paid_trial)),
        bonus_holds.c.reason == "effort_unreported",
    )
    if connection.execute(hold).rowcount and not report.reached:
        connection.execute(update(bonuses).where(is_paid_trial).values(thousandths=0))


def get_bonus_view(connection: Connection, stored: StoredSession) -> BonusView | None:
    """Return a finished session's bonus. A pilot's is computed for display but never stored."""
    study = stored.protocol.study
    if study.bonus is None or stored.row.status != "finished":
        return None
    _, payout, _ = _evaluate_paid_trial(connection, stored)
    query = select(bonuses.c.thousandths).where(bonuses.c.session_id == stored.row.id)
    stored_amount = connection.scalar(query)
    if stored_amount is not None:
        payout = replace(payout, thousandths=stored_amount)
    return build_bonus_view(payout, study.payout_currency)


def _evaluate_paid_trial(
    connection: Connection, stored: StoredSession
) -> tuple[AnyRow, Payout, Exertion | None]:
    """Return the paid trial's row, its payout, and its effort report if there is one."""
    session_id = stored.row.id
    query = select(trials).where(trials.c.session_id == session_id, trials.c.paid)
    row = connection.execute(query).one()
    report = find_effort_report(connection, session_id, row.number)
    payout = compute_payout(
        stored.protocol.study,
        stored.plan,
        deserialize_trial(row),
        row.choice,
        effort_failed=report is not None and not report.reached,
    )
    return row, payout, report
