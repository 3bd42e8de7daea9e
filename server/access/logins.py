"""Signing in and out. A login is a random secret in a cookie; only its hash is stored."""

import hmac
import math
import secrets
import time

from sqlalchemy import delete, insert, select, update

from tradeoff.server.access.accounts import normalize_account_name, store_password
from tradeoff.server.access.actors import Actor
from tradeoff.server.access.audit_log import write_audit_entry
from tradeoff.server.access.passwords import hash_password, verify_password
from tradeoff.server.access.tables import accounts, login_attempts, logins
from tradeoff.server.access.tokens import hash_secret
from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError

LOGIN_LIFETIME_SECONDS = 16 * 3600
MAX_LOGIN_ATTEMPTS = 8
ATTEMPT_WINDOW_SECONDS = 15 * 60


def check_password(
    context: AppContext, raw_name: str, password: str, field: str = "password"
) -> int:
    """Return the account's id. Unknown names are rate-limited too, to prevent enumeration."""
    name = normalize_account_name(raw_name)
    _count_attempt(context, name)
    query = select(accounts.c.id, accounts.c.password_hash).where(accounts.c.name == name)
    row = context.database.fetch_first(query) if name.isprintable() else None
    if not verify_password(row.password_hash if row else None, password) or row is None:
        raise ApiError(403, "wrong_password", "the name or the password is wrong", field)
    context.database.execute_write(
        delete(login_attempts).where(login_attempts.c.name_hash == hash_secret(name))
    )
    return int(row.id)


def start_login(context: AppContext, account_id: int) -> str:
    """Create a login and return the secret for its cookie."""
    secret, now = secrets.token_urlsafe(32), time.time()
    login = {
        "hash": hash_secret(secret),
        "account_id": account_id,
        "expires_at": now + LOGIN_LIFETIME_SECONDS,
    }
    statement = update(accounts).where(accounts.c.id == account_id).values(last_login_at=now)
    with context.database.write() as connection:
        account = connection.execute(statement.returning(accounts.c.name, accounts.c.role)).one()
        connection.execute(delete(logins).where(logins.c.expires_at < now))
        connection.execute(insert(logins), login)
        write_audit_entry(connection, Actor(account.name, account.role), "sign in", account.name)
    return secret


def find_login_actor(context: AppContext, secret: str) -> Actor | None:
    query = select(*accounts.c["id", "name", "role"]).join_from(logins, accounts)
    query = query.where(logins.c.hash == hash_secret(secret), logins.c.expires_at > time.time())
    row = context.database.fetch_first(query)
    csrf_token = hmac.new(secret.encode(), b"csrf", "sha256").hexdigest()
    return Actor(row.name, row.role, row.id, csrf_token) if row else None


def end_login(context: AppContext, actor: Actor, secret: str) -> None:
    with context.database.write() as connection:
        connection.execute(delete(logins).where(logins.c.hash == hash_secret(secret)))
        write_audit_entry(connection, actor, "sign out", actor.name)


def change_password(context: AppContext, actor: Actor, current: str, password: str) -> int:
    """Change the password, end all of the account's logins, and return the account's id."""
    if actor.account_id is None:
        raise ApiError(409, "no_account", "a token has no password; sign in to change one")
    check_password(context, actor.name, current, "current")
    hashed = hash_password(password)
    with context.database.write() as connection:
        store_password(connection, actor.account_id, hashed)
    actor.is_audited = True
    return actor.account_id


def _count_attempt(context: AppContext, name: str) -> None:
    """Count an attempt before the password is verified, so that concurrent attempts all count."""
    now, table = time.time(), login_attempts
    statement = context.database.insert(table).values(
        name_hash=hash_secret(name), count=1, first_at=now
    )
    upsert = statement.on_conflict_do_update(
        index_elements=["name_hash"], set_={"count": table.c["count"] + 1}
    )
    with context.database.write() as connection:
        connection.execute(delete(table).where(table.c.first_at < now - ATTEMPT_WINDOW_SECONDS))
        count, window_start = connection.execute(
            upsert.returning(*table.c["count", "first_at"])
        ).one()
        if count > MAX_LOGIN_ATTEMPTS:
            minutes = math.ceil((window_start + ATTEMPT_WINDOW_SECONDS - now) / 60)
            message = f"too many attempts; wait {minutes} min, or ask an owner for a password link"
            raise ApiError(429, "too_many_attempts", message)
