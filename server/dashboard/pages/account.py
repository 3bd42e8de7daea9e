"""The signed-in user's account: changing the password and signing out."""

from fastapi import Response

from tradeoff.server.access import logins
from tradeoff.server.access.cookies import get_login_secret, set_login_cookie
from tradeoff.server.access.passwords import MIN_PASSWORD_LENGTH
from tradeoff.server.dashboard.page import PageDependency, create_page_router
from tradeoff.server.dashboard.pages.authentication import (
    attach_new_login,
    parse_confirmed_password,
)

router = create_page_router()


@router.get("/account")
def show_account(page: PageDependency) -> Response:
    return page.render("account.html", min_password_length=MIN_PASSWORD_LENGTH)


@router.post("/account")
def change_password(page: PageDependency) -> Response:
    with page.catch_errors():
        password = parse_confirmed_password(page)
        account_id = logins.change_password(
            page.context, page.actor, page.get_text("current"), password
        )
        return attach_new_login(page, account_id, page.redirect("/admin/account", "password"))
    return show_account(page)


@router.post("/logout")
def sign_out(page: PageDependency) -> Response:
    logins.end_login(page.context, page.actor, get_login_secret(page.request))
    set_login_cookie(page.request, response := page.redirect("/admin/login"), "")
    return response
