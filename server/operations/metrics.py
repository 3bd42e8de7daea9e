"""Prometheus metrics, and a log line for each request.

Both identify a request by its route template, such as /api/v1/sessions/{id}, and never record its
path, query, headers or client address.
"""

import logging
import os
import time
from collections.abc import Iterator

from prometheus_client import REGISTRY, CollectorRegistry, Histogram, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tradeoff.server.context import AppContext
from tradeoff.server.fits.tables import fits
from tradeoff.server.sessions.service import build_status_expression
from tradeoff.server.storage.tables import sessions, studies

log = logging.getLogger("tradeoff")

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_REQUEST_SECONDS = Histogram(
    "tradeoff_request_seconds",
    "From a request's arrival to the start of its reply",
    ["method", "route", "status"],
    buckets=(0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
)


class RequestMetricsMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time, has_responded = time.perf_counter(), False

        async def send_with_metrics(message: Message) -> None:
            nonlocal has_responded
            seconds = time.perf_counter() - start_time
            await send(message)
            if message["type"] == "http.response.start":
                has_responded = True
                _record_request(scope, message["status"], seconds)

        try:
            await self.app(scope, receive, send_with_metrics)
        finally:
            if scope["type"] == "http" and not has_responded:
                _record_request(scope, 500, time.perf_counter() - start_time)


def _record_request(scope: Scope, status: int, seconds: float) -> None:
    method = scope["method"] if scope["method"] in _METHODS else "other"
    route = getattr(scope.get("route"), "path", "unknown")
    _REQUEST_SECONDS.labels(method, route, status).observe(seconds)
    level = logging.WARNING if status >= 500 else logging.INFO
    if log.isEnabledFor(level):
        fields = {"method": method, "route": route, "status": status, "ms": round(1e3 * seconds, 1)}
        log.log(level, "request", extra={"fields": fields})


class _DatabaseCollector(Collector):
    """Collects counts from the database, which are equal on all servers that share it."""

    def __init__(self, context: AppContext) -> None:
        self._context = context

    def collect(self) -> Iterator[Metric]:
        session_gauge = GaugeMetricFamily(
            "tradeoff_sessions", "Real sessions", labels=["study", "status"]
        )
        answer_gauge = GaugeMetricFamily(
            "tradeoff_answers", "Their answers", labels=["study", "status"]
        )
        fit_gauge = GaugeMetricFamily(
            "tradeoff_fits", "Fits in the queue and past", labels=["status"]
        )
        session_query = select(
            studies.c.slug,
            build_status_expression(time.time()).label("status"),
            sessions.c.answered,
        )
        non_pilots = session_query.join_from(sessions, studies).where(~sessions.c.pilot).subquery()
        totals = select(
            non_pilots.c.slug, non_pilots.c.status, func.count(), func.sum(non_pilots.c.answered)
        )
        with self._context.database.read() as connection:
            for *labels, count, answer_count in connection.execute(
                totals.group_by("slug", "status")
            ):
                session_gauge.add_metric(labels, count)
                answer_gauge.add_metric(labels, answer_count)
            fit_query = select(fits.c.status, func.count()).group_by(fits.c.status)
            for status, count in connection.execute(fit_query):
                fit_gauge.add_metric([status], count)
        yield from (session_gauge, answer_gauge, fit_gauge)


def render_metrics(context: AppContext) -> bytes:
    registry = CollectorRegistry()
    registry.register(_DatabaseCollector(context))
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(REGISTRY)
    return generate_latest(registry)
