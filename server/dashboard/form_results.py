"""Results of form submissions, stored until they expire so that any server process can read
them.

A result may contain a login cookie, a token or a link. It is encrypted with its `key`, which
only the browser's requests contain. The table stores the hash of `key`.
"""

import hashlib
import re
import time

from sqlalchemy import Column, Double, ForeignKey, LargeBinary, Table, Text, delete, select

from tradeoff.server.access.tokens import hash_secret
from tradeoff.server.context import AppContext
from tradeoff.server.storage.tables import metadata, sessions

_PARTICIPANT_PATH = re.compile(r"/admin/sessions/([\w-]+)")

form_results = Table(
    "form_results",
    metadata,
    Column("key_hash", Text, primary_key=True),
    # Null while the request that claimed the key is running.
    Column("ciphertext", LargeBinary),
    # The participant whose page the form redirects to, so that erasure deletes the row.
    Column("session_id", Text, ForeignKey("sessions.id", ondelete="CASCADE")),
    Column("expires_at", Double, nullable=False),
)


def claim_key(context: AppContext, key: str, lifetime_seconds: float) -> bool:
    """Return True to exactly one caller, until `key` expires or is released."""
    now = time.time()
    row = {"key_hash": hash_secret(key), "expires_at": now + lifetime_seconds}
    claim = context.database.insert(form_results).values(row).on_conflict_do_nothing()
    with context.database.write() as connection:
        connection.execute(delete(form_results).where(form_results.c.expires_at < now))
        return connection.scalar(claim.returning(form_results.c.key_hash)) is not None


def release_key(context: AppContext, key: str) -> None:
    context.database.execute_write(
        delete(form_results).where(form_results.c.key_hash == hash_secret(key))
    )


def store_result(
    context: AppContext, key: str, result: str, location: str, lifetime_seconds: float
) -> None:
    """Encrypt and store `result`. `key` must be unguessable and used for one `result` only.
    `location` is the form's redirect target."""
    match = _PARTICIPANT_PATH.match(location)
    session_id = select(sessions.c.id).where(sessions.c.id == (match[1] if match else ""))
    values = {
        "ciphertext": _apply_keystream(key, result.encode()),
        "session_id": session_id.scalar_subquery(),
        "expires_at": time.time() + lifetime_seconds,
    }
    row = context.database.insert(form_results).values(key_hash=hash_secret(key), **values)
    context.database.execute_write(
        row.on_conflict_do_update(index_elements=["key_hash"], set_=values)
    )


def find_result(context: AppContext, key: str) -> str | None:
    query = select(form_results.c.ciphertext).where(
        form_results.c.key_hash == hash_secret(key), form_results.c.expires_at >= time.time()
    )
    ciphertext = context.database.fetch_scalar(query)
    return None if ciphertext is None else _apply_keystream(key, ciphertext).decode()


def _apply_keystream(key: str, data: bytes) -> bytes:
    """Return `data` XOR SHAKE-256(`key`), which both encrypts and decrypts."""
    keystream = hashlib.shake_256(key.encode()).digest(len(data))
    return bytes(left ^ right for left, right in zip(data, keystream, strict=True))
