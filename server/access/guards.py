"""FastAPI dependencies that require a role. They accept an admin token or the login cookie."""

import hmac
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from tradeoff.server.access.actors import Actor, Role
from tradeoff.server.access.cookies import check_same_origin, get_login_secret, get_new_login
from tradeoff.server.access.logins import find_login_actor
from tradeoff.server.access.tokens import find_token_actor
from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError

_bearer = HTTPBearer(scheme_name="AdminToken", auto_error=False)


async def find_actor(request: Request) -> Actor | None:
    context: AppContext = request.app.state.context
    if bearer := await _bearer(request):
        return await run_in_threadpool(find_token_actor, context, bearer.credentials)
    secret = get_login_secret(request)
    return await run_in_threadpool(find_login_actor, context, secret) if secret else None


async def _authenticate_actor(
    request: Request,
    # Declares the security scheme in the OpenAPI document.
    _: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
) -> Actor:
    actor = await find_actor(request)
    if actor is None:
        raise ApiError(
            401, "unauthorized", "send an admin token as `Bearer TOKEN`", "Authorization"
        )
    request.state.actor = actor
    # A request that included the password does not rely on the cookie, so it needs no CSRF check.
    if actor.csrf_token and request.method not in ("GET", "HEAD") and not get_new_login(request):
        await check_same_origin(request)
        csrf_token = request.headers.get("x-csrf-token") or (await request.form()).get("csrf")
        if not hmac.compare_digest(str(csrf_token).encode(), actor.csrf_token.encode()):
            raise ApiError(403, "csrf", "this form is out of date; reload its page and try again")
    return actor


def _require_role(role: Role) -> Callable[[Actor], Awaitable[Actor]]:
    async def check_role(actor: Annotated[Actor, Depends(_authenticate_actor)]) -> Actor:
        if not actor.may_act_as(role):
            raise ApiError(403, "forbidden", f"this needs the role {role}, not {actor.role}")
        return actor

    return check_role


VIEWER = Depends(_require_role("viewer"))
EXPERIMENTER = Depends(_require_role("experimenter"))
OWNER = Depends(_require_role("owner"))
Viewer = Annotated[Actor, VIEWER]
Experimenter = Annotated[Actor, EXPERIMENTER]
Owner = Annotated[Actor, OWNER]
