"""A study's bonuses: the ledger, payment batches, reconciliation and review of held bonuses."""

from fastapi import Response
from pydantic_core import from_json

from tradeoff.design.study.currencies import PROLIFIC_CURRENCIES
from tradeoff.design.study.fields import Name
from tradeoff.models.errors import InputError
from tradeoff.server.access.guards import OWNER
from tradeoff.server.access.routes import RowId
from tradeoff.server.dashboard.page import Page, PageDependency, create_page_router
from tradeoff.server.payments import batches, holds, ledger, schemas
from tradeoff.server.payments.pasted_ids import parse_paid_ids
from tradeoff.server.payments.routes import MAX_RECONCILIATION_BYTES
from tradeoff.server.sessions.service import get_session
from tradeoff.server.studies.service import get_study
from tradeoff.study_file import validate_model

router = create_page_router()


@router.get("/studies/{slug}/bonuses")
def show_bonuses(slug: Name, page: PageDependency) -> Response:
    study = get_study(page.context, slug)
    return page.render(
        "bonuses.html",
        study=study,
        ledger=ledger.read_ledger(page.context, page.actor, study),
        hold_descriptions=holds.HOLD_DESCRIPTIONS,
        prolific_currencies=PROLIFIC_CURRENCIES,
    )


@router.post("/studies/{slug}/bonuses", dependencies=[OWNER])
def make_batch(slug: Name, page: PageDependency) -> Response:
    with page.catch_errors():
        batches.create_batch(
            page.context, page.actor, get_study(page.context, slug), _parse_due(page)
        )
        return page.redirect(f"/admin/studies/{slug}/bonuses", "batched")
    return show_bonuses(slug, page)


@router.post(
    "/studies/{slug}/bonuses/reconcile",
    dependencies=[OWNER],
    max_body_size=MAX_RECONCILIATION_BYTES,
)
def reconcile_bonuses(slug: Name, page: PageDependency) -> Response:
    with page.catch_errors():
        paid_ids = parse_paid_ids(page.get_text("paid"))
        if bool(paid_ids) == bool(page.get_text("nobody")):
            raise InputError("either list the ids that were paid, or tick the box below", "paid")
        values = {"paid": paid_ids, "accept_unknown": bool(page.get_text("accept_unknown"))}
        request = validate_model(schemas.Reconciliation, values)
        holds.reconcile_study(page.context, page.actor, get_study(page.context, slug), request)
        return page.redirect(f"/admin/studies/{slug}/bonuses", "saved")
    return show_bonuses(slug, page)


@router.post("/studies/{slug}/bonuses/{id}", dependencies=[OWNER])
def mark_batch(slug: Name, id: RowId, page: PageDependency) -> Response:
    study = get_study(page.context, slug)
    batches.mark_paid(page.context, page.actor, study, id, page.get_text("paid") == "yes")
    return page.redirect(f"/admin/studies/{slug}/bonuses", "saved")


@router.post("/studies/{slug}/bonuses/{id}/cancel", dependencies=[OWNER])
def cancel_batch(slug: Name, id: RowId, page: PageDependency) -> Response:
    study, never_paid = get_study(page.context, slug), bool(page.get_text("never_paid"))
    with page.catch_errors():
        batches.cancel_batch(page.context, page.actor, study, id, never_paid=never_paid)
        return page.redirect(f"/admin/studies/{slug}/bonuses", "removed")
    return show_bonuses(slug, page)


@router.get("/sessions/{id}/bonus", dependencies=[OWNER])
def show_bonus_review(id: Name, page: PageDependency) -> Response:
    study = get_session(page.context, id).protocol.study
    return page.render(
        "bonus_review.html",
        study=get_study(page.context, study.slug),
        session_id=id,
        bonus=holds.find_bonus_status(page.context, id),
    )


@router.post("/sessions/{id}/bonus", dependencies=[OWNER])
def decide_bonus(id: Name, page: PageDependency) -> Response:
    slug = get_session(page.context, id).protocol.study.slug
    values = {"decision": page.get_text("decision"), "reason": page.get_text("reason").strip()}
    with page.catch_errors():
        holds.decide_bonus(
            page.context, page.actor, id, validate_model(schemas.BonusDecision, values)
        )
        return page.redirect(f"/admin/studies/{slug}/bonuses", "saved")
    return show_bonus_review(id, page)


def _parse_due(page: Page) -> schemas.Due:
    try:
        values = {**from_json(page.get_text("due"))}
    except ValueError, TypeError:
        raise InputError("is not one of the totals on the page; reload it", "due") from None
    values["prolific_currency"] = page.get_text("prolific_currency") or None
    try:
        values["exchange_rate"] = float(rate) if (rate := page.get_text("exchange_rate")) else None
    except ValueError:
        raise InputError("must be a number, such as 0.79", "exchange_rate") from None
    return validate_model(schemas.Due, values)
