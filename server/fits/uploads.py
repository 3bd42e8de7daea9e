"""Uploaded data files, stored in the database so that a worker on any host can read them."""

import hashlib
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from typing import BinaryIO

from sqlalchemy import ColumnElement, Connection, exists, func, select, update
from sqlalchemy.exc import IntegrityError

from tradeoff.models.errors import InputError
from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError
from tradeoff.server.fits.files import (
    PART_BYTES,
    FilePart,
    NewFile,
    delete_discarded_files,
    discard_files,
    generate_write_batches,
    mark_files_complete,
    read_file,
    yield_write_lock,
)
from tradeoff.server.fits.messages import MAX_UPLOAD_COUNT, StoredUpload
from tradeoff.server.fits.tables import files, fit_uploads, mentions
from tradeoff.server.sessions.identifiers import find_pseudonyms
from tradeoff.server.storage.tables import sessions
from tradeoff.server.subprocesses.pool import run_in_subprocess

# Lazy, because these import Polars. Only functions that run in a subprocess use them.
lazy from tradeoff.analysis.tables.files import Upload
lazy from tradeoff.server.fits.pseudonyms import PseudonymSearch

MAX_UPLOAD_BYTES = 100 * 2**20  # per request
UNUSED_LIFETIME_SECONDS = 86_400

IS_UPLOAD = (files.c.role == "upload") & files.c.size.is_not(None)
_IS_UNUSED = (files.c.role == "upload") & ~exists().where(fit_uploads.c.file_id == files.c.id)

_MAX_UNUSED_BYTES = 2**30  # the total of all uploads that no fit uses
_MAX_NAME_LENGTH = 255
_ID_BATCH_SIZE = 10_000


def store_uploads(
    context: AppContext, named_streams: Sequence[tuple[str, BinaryIO]]
) -> list[StoredUpload]:
    """Store the files. One with the name and content of a stored upload gets that upload's id."""
    if not 0 < len(named_streams) <= MAX_UPLOAD_COUNT:
        message = f"send from 1 to {MAX_UPLOAD_COUNT:,} files, not {len(named_streams):,}"
        raise InputError(message, "files")
    scans = [_FileScan(name, stream) for name, stream in named_streams]
    if not any(scan.size for scan in scans):
        raise InputError(f"{scans[0].name} is empty", "files")
    expire_uploads(context)
    scans_by_digest = {scan.digest: scan for scan in scans}
    renewal = update(files).where(IS_UPLOAD, files.c.digest.in_(scans_by_digest))
    with context.database.write() as connection:
        rows = connection.execute(renewal.values(stored_at=time.time()).returning(files)).all()
        unused_bytes = connection.scalar(select(func.sum(files.c.size)).where(_IS_UNUSED)) or 0
    ids = {row.digest: row.id for row in rows}
    if new_scans := [scan for digest, scan in scans_by_digest.items() if digest not in ids]:
        if unused_bytes + sum(scan.size for scan in new_scans) > _MAX_UNUSED_BYTES:
            message = (
                f"uploads that no fit uses would exceed the limit of {_MAX_UNUSED_BYTES >> 20:,} "
                "MB; delete some first"
            )
            raise ApiError(429, "uploads_full", message, "files")
        try:
            ids |= _store_files(context, new_scans)
        except IntegrityError:
            message = (
                "a participant in these files was erased during the upload; check the files and "
                "send them again"
            )
            raise ApiError(409, "erased", message, "files") from None
    return [StoredUpload(id=ids[scan.digest], name=scan.name, size=scan.size) for scan in scans]


def get_upload(context: AppContext, upload_id: str) -> StoredUpload:
    return get_uploads(context, [upload_id], "id")[0]


def get_uploads(context: AppContext, ids: Sequence[str], field: str) -> list[StoredUpload]:
    """Return the uploads in the order of `ids`. An unknown id raises an ApiError for `field`."""
    rows = context.database.fetch_all(select(files).where(IS_UPLOAD, files.c.id.in_(ids)))
    by_id = {row.id: StoredUpload(id=row.id, name=row.name, size=row.size) for row in rows}
    if not by_id.keys() >= set(ids):
        raise build_unknown_upload_error(field)
    return [by_id[upload_id] for upload_id in ids]


def build_unknown_upload_error(field: str) -> ApiError:
    message = "there is no such upload (an unused one is kept for a day); send the file again"
    return ApiError(404, "no_such_upload", message, field)


def delete_upload(context: AppContext, upload_id: str) -> None:
    get_upload(context, upload_id)
    if not _delete_unused_uploads(context, files.c.id == upload_id):
        message = f"a fit uses the upload {upload_id!r}; delete that fit"
        raise ApiError(409, "upload_in_use", message, "id")


def expire_uploads(context: AppContext) -> None:
    _delete_unused_uploads(context, files.c.stored_at < time.time() - UNUSED_LIFETIME_SECONDS)


def discard_unused_uploads(connection: Connection, condition: ColumnElement[bool]) -> None:
    # `start_fit` also locks its uploads, so the second statement sees every fit that uses one.
    connection.execute(select(files.c.id).where(_IS_UNUSED, condition).with_for_update())
    discard_files(connection, _IS_UNUSED, condition)


def load_file(context: AppContext, file_id: str, name: str) -> Upload:
    """Read a stored file as input to an analysis. Imports Polars, so call it in a subprocess."""
    return Upload(name, b"".join(read_file(context.database, file_id)))


def _delete_unused_uploads(context: AppContext, condition: ColumnElement[bool]) -> bool:
    """Return whether any unused upload matched `condition`."""
    has_match = bool(context.database.fetch_scalar(select(exists().where(_IS_UNUSED, condition))))
    if has_match:
        with context.database.write() as connection:
            discard_unused_uploads(connection, condition)
    delete_discarded_files(context.database)
    return has_match


class _FileScan:
    """Validates a file's name, and computes its `size`, `digest` and candidate `pseudonyms` in
    one pass over `stream`."""

    def __init__(self, name: str, stream: BinaryIO) -> None:
        if not 0 < len(name) <= _MAX_NAME_LENGTH or re.search(r"[\x00-\x1f\ud800-\udfff]", name):
            raise InputError(
                f"a file name must have 1 to {_MAX_NAME_LENGTH} characters, and no control "
                "characters",
                "files",
            )
        self.name, self._stream, self.size, self.is_binary = name, stream, 0, False
        self.pseudonyms = find_pseudonyms(name.encode())
        hasher, overlap = hashlib.sha256(name.encode() + b"\0"), b""
        for _, content in self.read_parts():
            hasher.update(content)
            self.size += len(content)
            self.is_binary |= b"\0" in content
            self.pseudonyms |= find_pseudonyms(overlap + content)
            overlap = content[-64:]  # a pseudonym can span two parts
        self.digest = hasher.hexdigest()

    def read_parts(self) -> Iterator[FilePart]:
        self._stream.seek(0)
        while content := self._stream.read(PART_BYTES):
            yield None, content


def _store_files(context: AppContext, scans: Sequence[_FileScan]) -> dict[str, str]:
    """Return the new file ids, keyed by digest."""
    new_files = {scan: NewFile(scan.name, scan.read_parts(), scan.digest) for scan in scans}
    is_new_file = files.c.id.in_([file.id for file in new_files.values()])
    try:
        for batch in generate_write_batches("upload", None, new_files.values()):
            with context.database.write() as connection:
                batch.insert_rows(context.database, connection)
            yield_write_lock()
        names = {file.id: file.name for scan, file in new_files.items() if scan.is_binary}
        decoded = run_in_subprocess(context, _search_binary_files, names) if names else {}
        with context.database.write() as connection:
            for scan, file in new_files.items():
                _insert_mentions(connection, file.id, scan.pseudonyms | decoded.get(file.id, set()))
            mark_files_complete(connection, is_new_file)
    except Exception:
        with context.database.write() as connection:
            discard_files(connection, is_new_file)
        raise
    return {scan.digest: file.id for scan, file in new_files.items()}


def _insert_mentions(connection: Connection, file_id: str, pseudonyms: Iterable[str]) -> None:
    """Link the file to each of `pseudonyms` that is a session's id."""
    for batch in batched(pseudonyms, _ID_BATCH_SIZE, strict=False):
        session_ids = connection.scalars(select(sessions.c.id).where(sessions.c.id.in_(batch)))
        if rows := [{"session_id": session_id, "file_id": file_id} for session_id in session_ids]:
            connection.execute(mentions.insert(), rows)


def _search_binary_files(context: AppContext, names: Mapping[str, str]) -> dict[str, set[str]]:
    """Return each file's candidate pseudonyms. Both `names` and the result are keyed by file id."""
    pseudonyms = {}
    for file_id, name in names.items():
        search = PseudonymSearch()
        try:
            search.search_content(b"".join(read_file(context.database, file_id)))
        except InputError as error:
            raise InputError(f"{name}: {error}", "files") from None
        pseudonyms[file_id] = search.pseudonyms
    return pseudonyms
