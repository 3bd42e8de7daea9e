"""Files stored in the database as compressed parts, accessed in short transactions."""

import secrets
import time
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, delete, func, select, tuple_, update

from tradeoff.server.fits.tables import files, parts
from tradeoff.server.storage.database import Database

PART_BYTES = 2**18

_WRITE_BATCH_BYTES = 2**19  # after compression
_PART_BATCH_SIZE = 16

type FilePart = tuple[str | None, bytes]
"""The id of the session whose data a part contains, if any, and the part's content."""


@dataclass(frozen=True)
class NewFile:
    name: str
    parts: Iterable[FilePart]
    digest: str | None = None
    id: str = field(default_factory=lambda: f"u{secrets.token_hex(10)}")


@dataclass
class WriteBatch:
    """The rows to insert in one short transaction."""

    file_rows: list[dict[str, Any]] = field(default_factory=list)
    part_rows: list[dict[str, Any]] = field(default_factory=list)

    def insert_rows(self, database: Database, connection: Connection) -> None:
        """Idempotent, so it can be retried after a commit whose acknowledgement was lost."""
        for table, rows in ((files, self.file_rows), (parts, self.part_rows)):
            if rows:
                connection.execute(database.insert(table).on_conflict_do_nothing(), rows)


def split_content(content: bytes) -> Iterator[FilePart]:
    offsets = range(0, len(content), PART_BYTES)
    return ((None, content[offset : offset + PART_BYTES]) for offset in offsets)


def generate_write_batches(
    role: Literal["upload", "snapshot", "result"], fit_id: str | None, new_files: Iterable[NewFile]
) -> Iterator[WriteBatch]:
    batch, byte_count = WriteBatch(), 0
    for file in new_files:
        columns = {"id": file.id, "name": file.name, "digest": file.digest, "role": role}
        batch.file_rows.append({**columns, "fit_id": fit_id, "stored_at": time.time()})
        for number, (session_id, content) in enumerate(file.parts):
            deflated = zlib.compress(content, 1)
            keys = {"file_id": file.id, "number": number, "session_id": session_id}
            batch.part_rows.append({**keys, "size": len(content), "deflated": deflated})
            if (byte_count := byte_count + len(deflated)) >= _WRITE_BATCH_BYTES:
                yield batch
                batch, byte_count = WriteBatch(), 0
    yield batch


def mark_files_complete(connection: Connection, *conditions: ColumnElement[bool]) -> None:
    """Set `size`, which is null while a file is incomplete."""
    size = select(func.coalesce(func.sum(parts.c.size), 0)).where(parts.c.file_id == files.c.id)
    connection.execute(update(files).where(*conditions).values(size=size.scalar_subquery()))


def read_file(database: Database, file_id: str) -> Iterator[bytes]:
    """Yield the content. No connection is held between chunks, so a slow reader blocks nothing."""
    query = select(parts.c.number, parts.c.deflated).where(parts.c.file_id == file_id)
    query, last_number = query.order_by(parts.c.number).limit(_PART_BATCH_SIZE), -1
    while True:
        rows = database.fetch_all(query.where(parts.c.number > last_number))
        yield b"".join(zlib.decompress(row.deflated) for row in rows)
        if len(rows) < _PART_BATCH_SIZE:
            return
        last_number = rows[-1].number


def discard_files(connection: Connection, *conditions: ColumnElement[bool]) -> None:
    """Mark the matching files for `delete_discarded_files`."""
    connection.execute(update(files).where(*conditions).values(role="discarded", fit_id=None))


def delete_discarded_files(database: Database) -> None:
    """Delete `_PART_BATCH_SIZE` parts per transaction, and then the files' rows."""
    discarded_ids = select(files.c.id).where(files.c.role == "discarded")
    part_keys = select(parts.c.file_id, parts.c.number).where(parts.c.file_id.in_(discarded_ids))
    is_in_batch = tuple_(parts.c.file_id, parts.c.number).in_(part_keys.limit(_PART_BATCH_SIZE))
    has_more = database.fetch_scalar(discarded_ids.limit(1)) is not None
    while has_more:
        with database.write() as connection:
            has_more = connection.execute(delete(parts).where(is_in_batch)).rowcount > 0
            if not has_more:
                connection.execute(delete(files).where(files.c.role == "discarded"))
        yield_write_lock()


def yield_write_lock() -> None:
    """Sleep between consecutive writes. SQLite's other writers poll for the lock, and would
    otherwise starve."""
    time.sleep(0.005)
