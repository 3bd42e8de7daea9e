"""Admin tokens. Only their hashes are stored."""

import hashlib
import hmac
import secrets
import time

from pydantic import BaseModel
from sqlalchemy import insert, select, update

from tradeoff.models.errors import InputError
from tradeoff.server.access.actors import Actor, Role, create_cli_actor
from tradeoff.server.access.audit_log import write_audit_entry
from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError
from tradeoff.server.storage.tables import tokens

_MAX_NAME_LENGTH = 100


class Token(BaseModel):
    id: int
    name: str
    role: Role
    created_at: float
    revoked_at: float | None


def hash_secret(secret: str) -> str:
    """Return the SHA-256 hex digest. Tokens are long and random, so they need no salt."""
    return hashlib.sha256(secret.encode()).hexdigest()


def issue_token(context: AppContext, name: str, role: Role, actor: Actor | None = None) -> str:
    if not (name.strip() and name.isprintable() and len(name) <= _MAX_NAME_LENGTH):
        raise InputError(f"must be 1 to {_MAX_NAME_LENGTH} printable characters", "name")
    token = f"tradeoff_{secrets.token_urlsafe(32)}"
    row = {"name": name, "role": role, "hash": hash_secret(token), "created_at": time.time()}
    with context.database.write() as connection:
        connection.execute(insert(tokens), row)
        write_audit_entry(connection, actor or create_cli_actor(), "issue token", name, role)
    return token


def issue_first_token(context: AppContext) -> str | None:
    """Issue an owner token, unless a token was ever issued or `admin_token` is set."""
    existing_id = context.database.fetch_scalar(select(tokens.c.id).limit(1))
    return (
        None
        if existing_id or context.settings.admin_token
        else issue_token(context, "first start", "owner")
    )


def list_tokens(context: AppContext) -> list[Token]:
    query = select(*tokens.c[tuple(Token.model_fields)]).order_by(tokens.c.id.desc())
    return [Token(**row._asdict()) for row in context.database.fetch_all(query)]


def revoke_token(context: AppContext, actor: Actor, token_id: int) -> None:
    statement = update(tokens).where(tokens.c.id == token_id, tokens.c.revoked_at.is_(None))
    with context.database.write() as connection:
        name = connection.scalar(statement.values(revoked_at=time.time()).returning(tokens.c.name))
        if name is None:
            raise ApiError(404, "no_such_token", "there is no such token in use", "id")
        write_audit_entry(connection, actor, "revoke token", name)


def find_token_actor(context: AppContext, token: str) -> Actor | None:
    token_hash, admin_token = hash_secret(token), context.settings.admin_token
    if admin_token and hmac.compare_digest(token_hash, hash_secret(admin_token.get_secret_value())):
        return Actor("TRADEOFF_ADMIN_TOKEN", "owner")
    query = select(tokens).where(tokens.c.hash == token_hash, tokens.c.revoked_at.is_(None))
    row = context.database.fetch_first(query)
    return Actor(f"token {row.name}", row.role) if row else None
