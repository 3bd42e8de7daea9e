"""Owner-only routes for accounts, tokens and the audit log."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from tradeoff.design.study.fields import Line, StrictModel
from tradeoff.server.access import accounts, audit_log, tokens
from tradeoff.server.access.actors import Role
from tradeoff.server.access.guards import OWNER, Owner
from tradeoff.server.context import AppContextDependency, get_public_url

# The range of an integer column in both SQLite and PostgreSQL.
RowId = Annotated[int, Field(ge=0, lt=2**31)]

router = APIRouter(prefix="/api/v1", tags=["access"], dependencies=[OWNER])


class RoleChange(StrictModel):
    role: Role


class Holder(RoleChange):
    name: Line


class PasswordLink(BaseModel):
    url: str = Field(description=f"Works once, within {accounts.LINK_LIFETIME_DAYS} days")


class NewToken(BaseModel):
    token: str = Field(description="Shown only now")


@router.get("/accounts")
def list_accounts(context: AppContextDependency) -> list[accounts.Account]:
    return accounts.list_accounts(context)


@router.post("/accounts", status_code=201)
def add_account(
    body: Holder, context: AppContextDependency, actor: Owner, request: Request
) -> PasswordLink:
    """Add an account. Its user sets a password at the returned link."""
    url = accounts.invite_account(context, actor, body.name, body.role, get_public_url(request))
    return PasswordLink(url=url)


@router.put("/accounts/{id}/role", status_code=204)
def change_role(id: RowId, body: RoleChange, context: AppContextDependency, actor: Owner) -> None:
    accounts.set_role(context, actor, id, body.role)


@router.post("/accounts/{id}/password-link")
def issue_password_link(
    id: RowId, context: AppContextDependency, actor: Owner, request: Request
) -> PasswordLink:
    return PasswordLink(
        url=accounts.issue_password_link(context, actor, id, get_public_url(request))
    )


@router.delete("/accounts/{id}", status_code=204)
def remove_account(id: RowId, context: AppContextDependency, actor: Owner) -> None:
    accounts.remove_account(context, actor, id)


@router.get("/tokens")
def list_tokens(context: AppContextDependency) -> list[tokens.Token]:
    return tokens.list_tokens(context)


@router.post("/tokens", status_code=201)
def issue_token(body: Holder, context: AppContextDependency, actor: Owner) -> NewToken:
    return NewToken(token=tokens.issue_token(context, body.name, body.role, actor))


@router.delete("/tokens/{id}", status_code=204)
def revoke_token(id: RowId, context: AppContextDependency, actor: Owner) -> None:
    tokens.revoke_token(context, actor, id)


@router.get("/log")
def read_log(
    context: AppContextDependency,
    before: RowId | None = None,
    search: Annotated[Line | None, Query()] = None,
) -> list[audit_log.Entry]:
    """Return the newest 100 entries. For older ones, pass the last entry's id as `before`."""
    return audit_log.list_audit_entries(context, before=before, search=search or "")
