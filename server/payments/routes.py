"""Admin routes for bonuses. The files hold recruiter ids, so they are for owners."""

from fastapi import APIRouter, Response

from tradeoff.design.study.fields import Name
from tradeoff.server.access.guards import VIEWER, Owner, Viewer
from tradeoff.server.access.routes import RowId
from tradeoff.server.context import AppContextDependency
from tradeoff.server.exports.responses import CsvResponse, build_attachment_headers
from tradeoff.server.payments import batches, holds, ledger, schemas
from tradeoff.server.studies.service import get_study

MAX_RECONCILIATION_BYTES = 2**21

router = APIRouter(prefix="/api/v1", tags=["bonuses"], dependencies=[VIEWER])


@router.get("/studies/{slug}/bonuses")
def read_bonuses(slug: Name, context: AppContextDependency, actor: Viewer) -> schemas.Ledger:
    """Return the due, waiting and held bonuses and the batches, without recruiter ids."""
    return ledger.read_ledger(context, actor, get_study(context, slug))


@router.post("/studies/{slug}/bonuses/batches", status_code=201)
def make_batch(
    slug: Name, due: schemas.Due, context: AppContextDependency, actor: Owner
) -> schemas.Batch:
    """Create a batch from one of the ledger's `due` totals, or reply 409 if it is no longer due.

    The Prolific channel also requires `prolific_currency`.
    """
    return batches.create_batch(context, actor, get_study(context, slug), due)


@router.delete("/studies/{slug}/bonuses/batches/{id}", status_code=204)
def cancel_batch(
    slug: Name, id: RowId, context: AppContextDependency, actor: Owner, never_paid: bool = False
) -> None:
    """Delete the batch, so that its bonuses are due again.

    If its file was downloaded they are held for review, unless `never_paid` is true.
    """
    batches.cancel_batch(context, actor, get_study(context, slug), id, never_paid=never_paid)


@router.get("/studies/{slug}/bonuses/batches/{id}/file", response_class=CsvResponse)
def download_batch(slug: Name, id: RowId, context: AppContextDependency, actor: Owner) -> Response:
    """Return the batch's payment file. Each download lists the same participants."""
    name, content = batches.download_batch(context, actor, get_study(context, slug), id)
    return CsvResponse(content, headers=build_attachment_headers(name))


@router.put("/studies/{slug}/bonuses/batches/{id}/paid")
def mark_batch(
    slug: Name, id: RowId, body: schemas.Paid, context: AppContextDependency, actor: Owner
) -> schemas.Batch:
    return batches.mark_paid(context, actor, get_study(context, slug), id, body.paid)


@router.post(
    "/studies/{slug}/bonuses/reconciliation",
    status_code=204,
    max_body_size=MAX_RECONCILIATION_BYTES,
)
def reconcile_bonuses(
    slug: Name, request: schemas.Reconciliation, context: AppContextDependency, actor: Owner
) -> None:
    """After a restore, record who was paid since the backup. The other bonuses become due."""
    holds.reconcile_study(context, actor, get_study(context, slug), request)


@router.put("/sessions/{id}/bonus", status_code=204)
def decide_bonus(
    id: Name, request: schemas.BonusDecision, context: AppContextDependency, actor: Owner
) -> None:
    """Release a held bonus, withhold one, or record one as paid outside a batch."""
    holds.decide_bonus(context, actor, id, request)
