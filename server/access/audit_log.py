"""The audit log of exports, changes and deletions. It identifies participants by pseudonym only."""

import time

from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field
from sqlalchemy import Connection, insert, or_, select
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tradeoff.server.access.actors import Actor
from tradeoff.server.access.tables import audit_entries
from tradeoff.server.context import AppContext

PAGE_SIZE = 100


class Entry(BaseModel):
    id: int
    at: float = Field(description="Seconds since 1970, UTC")
    actor: str
    action: str
    subject: str = Field(description="A study's slug, a pseudonym, a fit's id or a name")
    detail: str


def write_audit_entry(
    connection: Connection, actor: Actor, action: str, subject: str, detail: str = ""
) -> None:
    """Insert an entry in the transaction of the audited change, so that both commit or neither."""
    entry = {"actor": actor.name, "action": action, "subject": subject, "detail": detail}
    connection.execute(insert(audit_entries), {"at": time.time(), **entry})
    actor.is_audited = True


def commit_audit_entry(
    context: AppContext, actor: Actor, action: str, subject: str, detail: str = ""
) -> None:
    with context.database.write() as connection:
        write_audit_entry(connection, actor, action, subject, detail)


def list_audit_entries(
    context: AppContext, *, before: int | None = None, search: str = ""
) -> list[Entry]:
    """Return the newest page of entries that have an id below `before` and contain `search`."""
    query = select(audit_entries).order_by(audit_entries.c.id.desc()).limit(PAGE_SIZE)
    if before is not None:
        query = query.where(audit_entries.c.id < before)
    if search:
        columns = audit_entries.c["actor", "action", "subject", "detail"]
        query = query.where(or_(*(column.icontains(search, autoescape=True) for column in columns)))
    return [Entry(**row._asdict()) for row in context.database.fetch_all(query)]


class AuditLogMiddleware:
    """Audits, under its route's name, any successful write or download that has no entry yet.

    The entry is committed before the response is sent, so no route can be missing from the log.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_audit(message: Message) -> None:
            actor = scope.get("state", {}).get("actor")
            if actor and not actor.is_audited and message.get("status", 400) < 400:
                headers = Headers(raw=message["headers"])
                is_download = headers.get("content-disposition", "").startswith("attachment")
                if is_download or scope["method"] not in ("GET", "HEAD"):
                    created_id = headers.get("location", "").partition("?")[0].rpartition("/")[2]
                    subject, *other_parameters = map(
                        str, scope["path_params"].values() or [created_id]
                    )
                    entry = (
                        scope["route"].name.replace("_", " "),
                        subject,
                        " ".join(other_parameters),
                    )
                    await run_in_threadpool(
                        commit_audit_entry, scope["app"].state.context, actor, *entry
                    )
            await send(message)

        await self.app(scope, receive, send_with_audit)
