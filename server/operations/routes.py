"""Routes for health checks and metrics."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from sqlalchemy import select

from tradeoff.server.access.guards import VIEWER
from tradeoff.server.context import AppContextDependency
from tradeoff.server.operations.metrics import render_metrics
from tradeoff.server.storage.tables import studies

router = APIRouter(tags=["operations"])


@router.get("/healthz")
def check_health(context: AppContextDependency) -> dict[str, str]:
    """Return 200 if the database responds."""
    context.database.fetch_first(select(studies.c.id).limit(1))
    return {"status": "ok"}


@router.get("/metrics", dependencies=[VIEWER], response_class=PlainTextResponse)
def read_metrics(context: AppContextDependency) -> PlainTextResponse:
    """Return Prometheus metrics, summed over this server's workers."""
    return PlainTextResponse(render_metrics(context), media_type=CONTENT_TYPE_PLAIN_0_0_4)
