"""Registration of the dashboard's routes, the related admin API routes, and their middleware."""

from fastapi import FastAPI

from tradeoff.server.access import routes as access
from tradeoff.server.access.audit_log import AuditLogMiddleware
from tradeoff.server.dashboard.middleware import SecurityHeadersMiddleware, install_error_pages
from tradeoff.server.dashboard.pages import (
    account,
    authentication,
    bonuses,
    editing,
    fits,
    participants,
    planning,
    studies,
    team,
)
from tradeoff.server.monitoring import routes as monitoring
from tradeoff.server.payments import routes as payments

PAGES = (authentication, account, studies, editing, planning, participants, fits, bonuses, team)


def install_dashboard(app: FastAPI) -> None:
    """Call this after adding the exception handlers to `app`, because it wraps them."""
    for feature in (access, monitoring, payments, *PAGES):
        app.include_router(feature.router)
    install_error_pages(app)
    app.add_middleware(AuditLogMiddleware)
    app.add_middleware(SecurityHeadersMiddleware)
