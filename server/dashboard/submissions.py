"""The route class that makes every form idempotent.

Each rendered form has a random `submission` field. The first request with a given value and
content runs the route, and its redirect is stored. A duplicate waits for that redirect and
returns it too. Any other response is a preview or an error, which changed nothing, so a
duplicate runs the route again.
"""

import asyncio
import hashlib
import json
import time
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from starlette.datastructures import FormData

from tradeoff.server.access import logins
from tradeoff.server.access.cookies import (
    check_https_origin,
    check_same_origin,
    set_new_login_cookie,
)
from tradeoff.server.access.guards import find_actor
from tradeoff.server.context import AppContext
from tradeoff.server.dashboard import form_results
from tradeoff.server.errors import ApiError

type RouteHandler = Callable[[Request], Coroutine[Any, Any, Response]]

# Added by resubmit.html to a form whose login had expired.
LOGIN_FIELDS = ("login.name", "login.password")

# Sufficient for any form without files. A larger body is read only if it is authenticated.
_MAX_ANONYMOUS_BYTES = 4 * 2**20
_DUPLICATE_TIMEOUT_SECONDS = 60
_POLL_SECONDS = 0.1
# Cookies are replayed only long enough for a double click, since a login may end at any time.
_COOKIE_REPLAY_SECONDS = 30


class FormRoute(APIRoute):
    def get_route_handler(self) -> RouteHandler:
        handler = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            if request.method == "POST" and await _can_read_body(request):
                form = await request.form()
                if form.get("submission"):
                    request.state.submitted_form = form
                    return await _submit_once(request, form, handler)
            return await handler(request)

        return handle_request


async def _can_read_body(request: Request) -> bool:
    length = request.headers.get("content-length", "")
    is_within_limit = length.isdecimal() and int(length) <= _MAX_ANONYMOUS_BYTES
    return is_within_limit or await find_actor(request) is not None


async def _submit_once(request: Request, form: FormData, handler: RouteHandler) -> Response:
    """Run `handler`, or replay its stored redirect. This precedes the guards, because signing
    out or changing a password ends the login that the duplicate was sent with. `key` hashes the
    CSRF token, so it is specific to that login."""
    context: AppContext = request.app.state.context
    key = await run_in_threadpool(_compute_key, request, form)
    deadline = time.monotonic() + _DUPLICATE_TIMEOUT_SECONDS
    while not await run_in_threadpool(
        form_results.claim_key, context, key, logins.LOGIN_LIFETIME_SECONDS
    ):
        if result := await run_in_threadpool(form_results.find_result, context, key):
            return _load_redirect(result)
        if time.monotonic() > deadline:
            message = (
                "this form was sent before, and that request has not finished; "
                "check in another tab whether it took effect before you send it again"
            )
            raise ApiError(409, "submission_pending", message)
        await asyncio.sleep(_POLL_SECONDS)
    is_redirect = False
    try:
        if LOGIN_FIELDS[0] in form:
            await _reauthenticate_request(context, request, form)
        response = await handler(request)
        set_new_login_cookie(request, response)
        is_redirect = response.status_code == 303
    finally:
        if not is_redirect:
            await run_in_threadpool(form_results.release_key, context, key)
    if is_redirect:
        await run_in_threadpool(_store_redirect, context, key, response)
    return response


def _compute_key(request: Request, form: FormData) -> str:
    """Hash the request with the form's content, so that an edited form is not a duplicate."""
    parts = [request.url.path, request.url.query, request.headers.get("authorization", "")]
    for name, value in sorted(form.multi_items(), key=lambda field: field[0]):
        if isinstance(value, str):
            parts += [name, value]
        else:
            content_hash = hashlib.file_digest(value.file, "sha256")  # type: ignore[call-overload]
            parts += [name, str(value.filename), content_hash.hexdigest()]
            value.file.seek(0)
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


async def _reauthenticate_request(context: AppContext, request: Request, form: FormData) -> None:
    await check_same_origin(request)
    check_https_origin(request)
    name, password = (str(form.get(field, "")) for field in LOGIN_FIELDS)
    account_id = await run_in_threadpool(
        logins.check_password, context, name, password, LOGIN_FIELDS[1]
    )
    request.state.new_login = await run_in_threadpool(logins.start_login, context, account_id)


def _store_redirect(context: AppContext, key: str, response: Response) -> None:
    location, cookies = response.headers["location"], response.headers.getlist("set-cookie")
    lifetime_seconds = _COOKIE_REPLAY_SECONDS if cookies else logins.LOGIN_LIFETIME_SECONDS
    form_results.store_result(
        context, key, json.dumps([location, cookies]), location, lifetime_seconds
    )


def _load_redirect(result: str) -> Response:
    location, cookies = json.loads(result)
    response = RedirectResponse(location, 303)
    for cookie in cookies:
        response.headers.append("set-cookie", cookie)
    return response
