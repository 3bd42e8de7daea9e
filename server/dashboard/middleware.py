"""Security headers on admin responses, and HTML error pages for requests from a browser."""

import json
from collections.abc import Awaitable, Callable
from typing import Any, cast
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from starlette.datastructures import FormData, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tradeoff.server.access.cookies import check_same_origin, get_new_login, set_new_login_cookie
from tradeoff.server.dashboard.page import Page
from tradeoff.server.dashboard.submissions import LOGIN_FIELDS
from tradeoff.server.errors import ApiError

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'"
)
_SECURITY_HEADERS = {
    "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
_RESUBMIT_REASONS = {
    "unauthorized": "your login has expired",
    "csrf": "you signed in again after this form was opened",
    "unavailable": "the database is unavailable at the moment",
}

type ExceptionHandler = Callable[[Request, Any], Awaitable[Response]]


class SecurityHeadersMiddleware:
    """Adds `_SECURITY_HEADERS` to admin responses. A header that the response already has, such
    as a fit report's policy, is not overwritten."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if "status" in message and (
                _is_dashboard_path(scope) or "actor" in scope.get("state", {})
            ):
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await self.app(scope, receive, send_with_headers)


def install_error_pages(app: FastAPI) -> None:
    for exception_type, handler in list(app.exception_handlers.items()):
        app.exception_handlers[exception_type] = _wrap_exception_handler(
            cast(ExceptionHandler, handler)
        )


def _is_dashboard_path(scope: Scope) -> bool:
    return f"{scope['path']}/".startswith("/admin/")


def _wrap_exception_handler(handler: ExceptionHandler) -> ExceptionHandler:
    async def handle_exception(request: Request, error: Any) -> Response:
        problem = await handler(request, error)
        page = Page(request, await _find_same_origin_form(request))
        # A download that a page links to is an API route, opened with the login cookie.
        is_navigation = request.headers.get("sec-fetch-mode") == "navigate" or "text/html" in (
            request.headers.get("accept", "")
        )
        if not (
            _is_dashboard_path(request.scope)
            or (is_navigation and page.optional_actor and page.optional_actor.csrf_token)
        ):
            return problem
        response = _render_problem(page, json.loads(bytes(problem.body)))
        set_new_login_cookie(request, response)
        return response

    return handle_exception


async def _find_same_origin_form(request: Request) -> FormData | None:
    """Return the submitted form, or None if it is cross-origin. Offering a cross-origin form for
    resubmission would give it a valid CSRF token."""
    try:
        await check_same_origin(request)
    except ApiError:
        return None
    return getattr(request.state, "submitted_form", None)


def _render_problem(page: Page, problem: dict[str, Any]) -> Response:
    request, code = page.request, problem["code"]
    page.status_code = problem["status"]
    if page.form and not page.has_password and request.url.path != "/admin/logout":
        submitted_form = request.state.submitted_form
        login_failed = LOGIN_FIELDS[0] in submitted_form and not get_new_login(request)
        if login_failed:
            errors = {error["field"]: error["message"] for error in problem["errors"]}
            page.errors, code = errors or {"": problem["detail"]}, "unauthorized"
        if code in _RESUBMIT_REASONS or code == "submission_pending":
            # Status 401 would require a WWW-Authenticate header.
            page.status_code = 403 if page.status_code == 401 else page.status_code
            return page.render(
                "resubmit.html",
                reason=_RESUBMIT_REASONS.get(code, problem["detail"]),
                # A retry reuses the submission id, in case the first attempt took effect.
                is_retry=code == "unavailable",
                needs_login=code == "unauthorized",
                login_name=submitted_form.get(LOGIN_FIELDS[0], ""),
            )
    if page.status_code == 401:
        referrer = request.headers.get("referer", "").removeprefix(
            request.headers.get("origin", "")
        )
        path = request.url.path if request.method == "GET" else referrer.partition("?")[0]
        query = f"?{urlencode({'next': path})}" if path.startswith("/admin/") else ""
        return page.redirect(f"/admin/login{query}")
    return page.render("error.html", problem=problem)
