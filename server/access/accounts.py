"""Accounts, and the single-use invitation links that set their passwords."""

import re
import secrets
import time

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from tradeoff.models.errors import InputError
from tradeoff.server.access.actors import Actor, Role
from tradeoff.server.access.audit_log import write_audit_entry
from tradeoff.server.access.passwords import hash_password
from tradeoff.server.access.tables import accounts, invitations, login_attempts, logins
from tradeoff.server.access.tokens import hash_secret
from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError

LINK_LIFETIME_DAYS = 3

_NAME_PATTERN = re.compile(r"\w[\w.@+-]{0,99}")
_HAS_PASSWORD = accounts.c.password_hash.is_not(None)


class Account(BaseModel):
    id: int
    name: str
    role: Role
    active: bool = Field(description="False until a password is set")
    created_at: float
    last_login_at: float | None


def normalize_account_name(name: str) -> str:
    return name.strip().casefold()


def list_accounts(context: AppContext) -> list[Account]:
    columns = accounts.c["id", "name", "role", "created_at", "last_login_at"]
    query = select(*columns, _HAS_PASSWORD.label("active")).order_by(accounts.c.name)
    return [Account(**row._asdict()) for row in context.database.fetch_all(query)]


def create_first_owner_link(context: AppContext, base_url: str) -> str | None:
    """Return a link that creates the first owner, or None if an owner can already sign in."""
    with context.database.write() as connection:
        return None if _lock_owner_ids(connection) else _create_link(connection, None, base_url)


def invite_account(context: AppContext, actor: Actor, name: str, role: Role, base_url: str) -> str:
    """Add an account, and return the link that sets its password."""
    with context.database.write() as connection:
        account_id = _insert_account(context, connection, name, role)
        write_audit_entry(connection, actor, "add account", normalize_account_name(name), role)
        return _create_link(connection, account_id, base_url)


def issue_password_link(context: AppContext, actor: Actor, account_id: int, base_url: str) -> str:
    """Replace the account's links by a new one. The old password is valid until it is used."""
    with context.database.write() as connection:
        write_audit_entry(
            connection, actor, "issue password link", _get_account_name(connection, account_id)
        )
        connection.execute(delete(invitations).where(invitations.c.account_id == account_id))
        return _create_link(connection, account_id, base_url)


def get_invited_name(context: AppContext, key: str) -> str | None:
    """Return the account name for link `key`, or None if the link creates the first owner."""
    query = select(accounts.c.name).select_from(invitations.outerjoin(accounts))
    row = context.database.fetch_first(query.where(*_build_valid_link_filter(key)))
    if row is None:
        raise _build_invalid_link_error()
    return row.name and str(row.name)


def accept_invitation(context: AppContext, key: str, name: str, password: str) -> int:
    """Consume link `key` and return the account's id. `name` is used only for the first owner."""
    get_invited_name(context, key)
    password_hash = hash_password(password)
    with context.database.write() as connection:
        statement = (
            delete(invitations)
            .where(*_build_valid_link_filter(key))
            .returning(invitations.c.account_id)
        )
        row = connection.execute(statement).first()
        if row is None or (row.account_id is None and _lock_owner_ids(connection)):
            raise _build_invalid_link_error()
        if (account_id := row.account_id) is None:
            account_id = _insert_account(context, connection, name, "owner")
            connection.execute(delete(invitations).where(invitations.c.account_id.is_(None)))
        store_password(connection, account_id, password_hash)
    return int(account_id)


def store_password(connection: Connection, account_id: int, password_hash: str) -> None:
    """Set the password hash, and delete the account's logins, links and failed attempts."""
    name = _get_account_name(connection, account_id)
    statement = update(accounts).where(accounts.c.id == account_id)
    role = connection.scalar(
        statement.values(password_hash=password_hash).returning(accounts.c.role)
    )
    for table in (logins, invitations):
        connection.execute(delete(table).where(table.c.account_id == account_id))
    connection.execute(
        delete(login_attempts).where(login_attempts.c.name_hash == hash_secret(name))
    )
    write_audit_entry(connection, Actor(name, role or "viewer"), "set password", name)


def set_role(context: AppContext, actor: Actor, account_id: int, role: Role) -> None:
    with context.database.write() as connection:
        write_audit_entry(
            connection, actor, "change role", _get_account_name(connection, account_id), role
        )
        if role != "owner":
            _check_not_last_owner(connection, account_id)
        connection.execute(update(accounts).where(accounts.c.id == account_id).values(role=role))


def remove_account(context: AppContext, actor: Actor, account_id: int) -> None:
    with context.database.write() as connection:
        write_audit_entry(
            connection, actor, "remove account", _get_account_name(connection, account_id)
        )
        _check_not_last_owner(connection, account_id)
        connection.execute(delete(accounts).where(accounts.c.id == account_id))


def _insert_account(context: AppContext, connection: Connection, raw_name: str, role: Role) -> int:
    if not _NAME_PATTERN.fullmatch(name := normalize_account_name(raw_name)):
        message = "must be one word or an email address, of up to 100 characters"
        raise InputError(message, "name")
    statement = context.database.insert(accounts).values(
        name=name, role=role, created_at=time.time()
    )
    account_id = connection.scalar(statement.on_conflict_do_nothing().returning(accounts.c.id))
    if account_id is None:
        raise ApiError(409, "name_taken", "an account has this name; pick another", "name")
    return int(account_id)


def _get_account_name(connection: Connection, account_id: int) -> str:
    name = connection.scalar(select(accounts.c.name).where(accounts.c.id == account_id))
    if name is None:
        raise ApiError(404, "no_such_account", "there is no such account", "id")
    return str(name)


def _create_link(connection: Connection, account_id: int | None, base_url: str) -> str:
    key, expires_at = secrets.token_urlsafe(32), time.time() + LINK_LIFETIME_DAYS * 86_400
    row = {"hash": hash_secret(key), "account_id": account_id, "expires_at": expires_at}
    connection.execute(insert(invitations), row)
    return f"{base_url.rstrip('/')}/admin/welcome/{key}"


def _build_valid_link_filter(key: str) -> list[ColumnElement[bool]]:
    return [invitations.c.hash == hash_secret(key), invitations.c.expires_at > time.time()]


def _build_invalid_link_error() -> ApiError:
    return ApiError(
        410, "link_spent", "this link has been used or has expired; ask an owner for a new one"
    )


def _lock_owner_ids(connection: Connection) -> list[int]:
    query = select(accounts.c.id).where(accounts.c.role == "owner", _HAS_PASSWORD)
    return list(connection.scalars(query.order_by(accounts.c.id).with_for_update()))


def _check_not_last_owner(connection: Connection, account_id: int) -> None:
    if _lock_owner_ids(connection) == [account_id]:
        raise ApiError(409, "last_owner", "this is the only owner; make someone else one first")
