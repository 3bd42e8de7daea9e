"""The routes that need no login: signing in, setting a password, and static files."""

import re
from importlib.resources import files
from typing import Literal

from fastapi import APIRouter, Depends, Response

from tradeoff.server.access import accounts, logins
from tradeoff.server.access.cookies import check_https_origin, check_same_origin, set_login_cookie
from tradeoff.server.access.passwords import MIN_PASSWORD_LENGTH
from tradeoff.server.dashboard.page import Page, PageDependency
from tradeoff.server.dashboard.submissions import FormRoute
from tradeoff.server.errors import ApiError

router = APIRouter(include_in_schema=False, route_class=FormRoute)

_SAME_ORIGIN_ONLY = [Depends(check_same_origin)]
_DASHBOARD_PATH = re.compile(r"/admin(/[\w-]+)*", re.ASCII)
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@router.get("/")
def redirect_to_dashboard(page: PageDependency) -> Response:
    return page.redirect("/admin")


@router.get("/admin/static/{name}")
def get_static_file(
    name: Literal["dashboard.css", "dashboard.js", "fit_form.js", "icon.svg"],
) -> Response:
    content = files("tradeoff.server.dashboard").joinpath("static", name).read_bytes()
    headers = {"Cache-Control": "max-age=300"}
    return Response(content, media_type=_MEDIA_TYPES[name.partition(".")[2]], headers=headers)


@router.get("/admin/login")
def show_login(page: PageDependency) -> Response:
    has_accounts = any(account.active for account in accounts.list_accounts(page.context))
    return page.render("login.html", has_accounts=has_accounts)


@router.post("/admin/login", dependencies=_SAME_ORIGIN_ONLY)
def sign_in(page: PageDependency, next: str = "") -> Response:
    with page.catch_errors():
        check_https_origin(page.request)
        account_id = logins.check_password(
            page.context, page.get_text("name"), page.get_text("password")
        )
        return attach_new_login(
            page, account_id, page.redirect(next if _DASHBOARD_PATH.fullmatch(next) else "/admin")
        )
    return show_login(page)


@router.get("/admin/welcome/{key}")
def show_welcome(key: str, page: PageDependency) -> Response:
    name = accounts.get_invited_name(page.context, key)
    return page.render("welcome.html", name=name, min_password_length=MIN_PASSWORD_LENGTH)


@router.post("/admin/welcome/{key}", dependencies=_SAME_ORIGIN_ONLY)
def set_password(key: str, page: PageDependency) -> Response:
    with page.catch_errors():
        check_https_origin(page.request)
        password = parse_confirmed_password(page)
        account_id = accounts.accept_invitation(page.context, key, page.get_text("name"), password)
        return attach_new_login(page, account_id, page.redirect("/admin"))
    return show_welcome(key, page)


def parse_confirmed_password(page: Page) -> str:
    if page.get_text("password") != page.get_text("again"):
        raise ApiError(422, "invalid", "the two passwords differ", "again")
    return page.get_text("password")


def attach_new_login(page: Page, account_id: int, response: Response) -> Response:
    set_login_cookie(page.request, response, logins.start_login(page.context, account_id))
    return response
