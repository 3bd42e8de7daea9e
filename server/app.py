"""The FastAPI application: routers, middleware and error handlers."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from tradeoff.server.context import AppContext
from tradeoff.server.dashboard import mount as dashboard
from tradeoff.server.errors import PROBLEM_RESPONSES, BodyLimitErrorMiddleware, add_error_handlers
from tradeoff.server.exports import routes as exports
from tradeoff.server.fits import routes as fits
from tradeoff.server.logs import configure_logs
from tradeoff.server.operations import routes as operations
from tradeoff.server.operations.metrics import RequestMetricsMiddleware
from tradeoff.server.populations import routes as populations
from tradeoff.server.privacy import routes as privacy
from tradeoff.server.sessions import admin_routes as sessions
from tradeoff.server.sessions import routes as participants
from tradeoff.server.settings import Settings
from tradeoff.server.storage.database import Database
from tradeoff.server.studies import routes as studies
from tradeoff.server.task import routes as task

_MAX_BODY_BYTES = 16 * 2**10  # the default; study and upload routes override it


def create_app(settings: Settings | None = None) -> FastAPI:
    """Build the app. The database must already be migrated, which `serve` does first."""
    settings = settings or Settings()
    configure_logs(settings.log_level)
    context = AppContext(settings, Database(settings.database_url))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # Otherwise a full garbage collection traverses every imported module and blocks responses.
        gc.freeze()
        yield
        context.database.close()

    app = FastAPI(
        title="tradeoff",
        version=version("tradeoff"),
        summary="Adaptive reward/cost experiments",
        lifespan=lifespan,
        responses=PROBLEM_RESPONSES,
        generate_unique_id_function=lambda route: route.name,
        # FastAPI's documentation pages load scripts from a third-party CDN.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.context = context
    features = (
        participants,
        task,
        studies,
        sessions,
        privacy,
        exports,
        fits,
        populations,
        operations,
    )
    for feature in features:
        app.include_router(feature.router)
    app.include_router(privacy.participant_router)
    add_error_handlers(app)
    dashboard.install_dashboard(app)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=_MAX_BODY_BYTES)
    app.add_middleware(BodyLimitErrorMiddleware)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST", "PUT"],
            allow_headers=["Authorization", "Content-Type"],
            expose_headers=["Retry-After"],
            max_age=7200,
        )
    app.add_middleware(RequestMetricsMiddleware)
    return app
