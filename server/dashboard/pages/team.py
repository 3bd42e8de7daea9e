"""The owners' pages: accounts, API tokens and the audit log."""

from typing import Annotated

from fastapi import Query, Response

from tradeoff.server.access import accounts, audit_log, tokens
from tradeoff.server.access.actors import ROLES
from tradeoff.server.access.guards import OWNER
from tradeoff.server.access.routes import RowId
from tradeoff.server.dashboard.page import PageDependency, create_page_router

router = create_page_router(OWNER)


@router.get("/team")
def show_team(page: PageDependency) -> Response:
    return page.render(
        "team.html",
        accounts=accounts.list_accounts(page.context),
        tokens=tokens.list_tokens(page.context),
        link=page.get_result("link"),
        link_days=accounts.LINK_LIFETIME_DAYS,
        token=page.get_result("token"),
    )


@router.post("/accounts")
def add_account(page: PageDependency) -> Response:
    with page.catch_errors():
        name, role = page.get_text("name"), page.parse_option("role", ROLES)
        link = accounts.invite_account(page.context, page.actor, name, role, page.base_url)
        return page.redirect_with_result("/admin/team", "link", link)
    return show_team(page)


@router.post("/accounts/{id}/role")
def change_role(id: RowId, page: PageDependency) -> Response:
    with page.catch_errors():
        accounts.set_role(page.context, page.actor, id, page.parse_option("role", ROLES))
        return page.redirect("/admin" if id == page.actor.account_id else "/admin/team", "saved")
    return show_team(page)


@router.post("/accounts/{id}/password-link")
def issue_password_link(id: RowId, page: PageDependency) -> Response:
    link = accounts.issue_password_link(page.context, page.actor, id, page.base_url)
    return page.redirect_with_result("/admin/team", "link", link)


@router.post("/accounts/{id}/remove")
def remove_account(id: RowId, page: PageDependency) -> Response:
    with page.catch_errors():
        accounts.remove_account(page.context, page.actor, id)
        return page.redirect("/admin/team", "removed")
    return show_team(page)


@router.post("/tokens")
def issue_token(page: PageDependency) -> Response:
    with page.catch_errors():
        purpose, role = page.get_text("purpose"), page.parse_option("role", ROLES)
        token = tokens.issue_token(page.context, purpose, role, page.actor)
        return page.redirect_with_result("/admin/team", "token", token)
    page.errors = {
        "purpose" if key == "name" else key: message for key, message in page.errors.items()
    }
    return show_team(page)


@router.post("/tokens/{id}/revoke")
def revoke_token(id: RowId, page: PageDependency) -> Response:
    tokens.revoke_token(page.context, page.actor, id)
    return page.redirect("/admin/team", "saved")


@router.get("/log")
def show_audit_log(
    page: PageDependency,
    before: RowId | None = None,
    search: Annotated[str, Query(max_length=300, pattern=r"^[^\x00]*$")] = "",
) -> Response:
    entries = audit_log.list_audit_entries(page.context, before=before, search=search.strip())
    has_next_page = len(entries) == audit_log.PAGE_SIZE
    return page.render("log.html", entries=entries, search=search, has_next_page=has_next_page)
