"""Unpack a source and parse it into sheets, choosing the parser by the content's signature."""

import csv
import gzip
import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from xml.parsers.expat import ExpatError

import polars as pl

from tradeoff.analysis.setting_notation import format_setting
from tradeoff.analysis.settings import FitSettings
from tradeoff.analysis.tables.delimited import read_delimited
from tradeoff.analysis.tables.files import DATA_SUFFIXES, Source, Upload
from tradeoff.analysis.tables.limits import Budget, LimitError, check_shape
from tradeoff.analysis.tables.records import JSON_START, read_records
from tradeoff.analysis.tables.sheet import NoTableError, Sheet, convert_frame
from tradeoff.analysis.tables.workbook import check_extent, is_workbook, read_workbook
from tradeoff.decoding import decode_text
from tradeoff.models.errors import InputError

_GZIP, _ZIP, _XLS, _PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
# Description, signature, suffixes and remedy.
_UNSUPPORTED_FORMATS = (
    ("an SPSS file", rb"\$FL[23]", ".sav .zsav .por", "save it from SPSS as CSV"),
    ("a MATLAB file", rb"MATLAB \d", ".mat", "save its table as CSV with writetable"),
    ("an R data file", rb"RD[XA][23]\n|X\n\0\0", ".rda .rdata .rds", "save it with write.csv"),
    ("a Stata file", rb"<stata_dta>", ".dta", "save it as CSV with export delimited"),
    ("a SAS file", rb"\0{12}\xc2\xea", ".sas7bdat .xpt", "save it as CSV with PROC EXPORT"),
    ("a Python pickle", rb"\x80[\2-\5]", ".psydat .pkl", "give the trials as a CSV file"),
    (
        "an E-Prime data file",
        rb"(\xff\xfe)?(\*\0?){3} \0?H\0?e\0?a",
        ".edat .edat2 .edat3 .emrg .emrg2 .emrg3",
        "export it from E-DataAid as tab-delimited text",
    ),
    ("an Arrow or HDF5 file", rb"ARROW1|\x89HDF", ".feather .h5", "save it as Parquet or CSV"),
    ("a database", rb"SQLite format 3", "", "export its trials as CSV"),
    ("a PDF or Word document", rb"%PDF-", ".docx .doc", "give the trials as a CSV file"),
    (
        "an archive other than zip or gzip",
        rb"7z\xbc\xaf|Rar!\x1a|BZh\d1AY|\xfd7zXZ|(?s:.{257})ustar[\0 ]",
        "",
        "unpack it, or make it a zip archive",
    ),
)
_DOCUMENT_NAME = re.compile(
    r"(?i)(read_?me.*|licen[cs]e|notes|changelog|codebook|metadata|dataset_description)(\.\w+)?"
)
_CORRUPTION_ERRORS = (
    *(EOFError, zlib.error, zipfile.BadZipFile, ExpatError, csv.Error),
    *(NotImplementedError, ValueError, pl.exceptions.PolarsError),
)


@dataclass(frozen=True)
class SkippedFile:
    """A file that yields no trials. `error` is raised if no other file yields any."""

    name: str
    sha256: str
    reason: str
    error: InputError | None = None


def read_sheets(
    name: str, source: Source, settings: FitSettings, budget: Budget
) -> Iterator[Sheet | SkippedFile]:
    """Yield the table in `source`, or the table in each member of a zip archive."""
    if isinstance(source, pl.DataFrame):
        yield replace(convert_frame(source), name=name)
        return
    with _wrap_read_errors(name):
        with (
            io.BytesIO(source.content) if isinstance(source, Upload) else source.open("rb") as file
        ):
            content = _read_stream(file, budget)
        path = name if isinstance(source, Upload) else source.absolute().as_posix()
        sha256 = hashlib.sha256(content).hexdigest()
        archive = None if _is_excluded(name, settings) else _open_archive(name, content, budget)
    if archive is None:
        yield _read_file(name, path, sha256, content, settings, budget)
        return
    members = [
        member
        for member in archive.infolist()
        if not (member.is_dir() or re.search(r"(^|/)(\.[^./]|~\$|__MACOSX/)", member.filename))
    ]
    budget.consume_files(len(members))
    for member in members:
        member_name = f"{name}/{member.filename}"
        if not member.filename.lower().endswith(DATA_SUFFIXES):
            yield SkippedFile(member_name, sha256, "not a data file")
            continue
        with _wrap_read_errors(member_name):
            content = archive.read(member)
        yield _read_file(member_name, member_name, sha256, content, settings, budget)


def _read_file(
    name: str, path: str, sha256: str, content: bytes, settings: FitSettings, budget: Budget
) -> Sheet | SkippedFile:
    if _is_excluded(name, settings):
        return SkippedFile(name, sha256, "listed in skip_files")
    if name.lower().endswith(".log.gz"):  # Pavlovia saves one beside each data file
        return SkippedFile(name, sha256, "not a data file")
    try:
        with _wrap_read_errors(name):
            sheet = _parse_content(name, content, settings, budget)
    except InputError as error:
        is_document = _DOCUMENT_NAME.fullmatch(PurePosixPath(name).name) and error.field == "files"
        if isinstance(error, NoTableError) or (is_document and not isinstance(error, LimitError)):
            return SkippedFile(name, sha256, "no table", error)
        raise
    return replace(sheet, name=name, path=path, sha256=sha256)


def _is_excluded(name: str, settings: FitSettings) -> bool:
    return any(
        pattern == name or fnmatchcase(f"/{name}", f"*/{pattern}")
        for pattern in settings.skip_files
    )


def _parse_content(name: str, content: bytes, settings: FitSettings, budget: Budget) -> Sheet:
    if content.startswith(_GZIP):
        content = _read_stream(gzip.GzipFile(fileobj=io.BytesIO(content)), budget)
    _check_supported(name, content)
    if content.startswith(_ZIP):
        archive = zipfile.ZipFile(io.BytesIO(content))
        budget.consume_bytes(_get_unpacked_size(archive))
        if not is_workbook(archive):
            raise InputError("this is a zip archive inside another archive; unpack the outer one")
        check_extent(archive)
        return read_workbook(content, settings.sheet)
    budget.consume_bytes(len(content))
    if content.startswith(_XLS):
        return read_workbook(content, settings.sheet)
    if content.startswith(_PARQUET):
        table = pl.scan_parquet(io.BytesIO(content))
        check_shape(table.select(pl.len()).collect().item(), len(table.collect_schema()))
        return convert_frame(table.collect())
    try:
        text = decode_text(content, settings.encoding)
    except UnicodeError:
        raise InputError(
            f"this is not {settings.encoding} text; save it as CSV UTF-8 or xlsx, or set its "
            f"encoding, such as {format_setting('encoding', 'cp1252')}",
            "encoding",
        ) from None
    if "\0" in text[:100]:
        raise InputError(
            "this is a binary file, or UTF-16 text without a byte order mark; save it as CSV "
            f"UTF-8, or use {format_setting('encoding', 'utf-16-le')}",
            "encoding",
        )
    return read_records(text) if JSON_START.match(text) else read_delimited(text)


def _check_supported(name: str, content: bytes) -> None:
    suffix = PurePosixPath(name).suffix.lower()
    for description, signature, suffixes, remedy in _UNSUPPORTED_FORMATS:
        if suffix in suffixes.split() or re.match(signature, content):
            raise InputError(f"this is {description}, which is not read; {remedy}")


def _open_archive(name: str, content: bytes, budget: Budget) -> zipfile.ZipFile | None:
    """Return `content` as a zip archive, or None if it is not one or is a workbook."""
    if not content.startswith(_ZIP):
        return None
    _check_supported(name, content)
    archive = zipfile.ZipFile(io.BytesIO(content))
    budget.check_bytes(_get_unpacked_size(archive))
    return None if is_workbook(archive) else archive


def _get_unpacked_size(archive: zipfile.ZipFile) -> int:
    """Return the unpacked size. `zipfile` enforces declared sizes only for stored and deflated
    members, so other methods are refused."""
    for member in archive.infolist():
        is_encrypted = member.flag_bits & 1
        if is_encrypted or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError("this zip archive is encrypted or does not use Deflate; unpack it")
    return sum(member.file_size for member in archive.infolist())


def _read_stream(stream: io.BufferedIOBase, budget: Budget) -> bytes:
    chunks, size = [], 0
    while chunk := stream.read(2**20):
        size += len(chunk)
        budget.check_bytes(size)
        chunks.append(chunk)
    return b"".join(chunks)


@contextmanager
def _wrap_read_errors(name: str) -> Iterator[None]:
    """Convert any read error into an InputError whose message starts with `name`."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{name}: {error}", error.field or "files") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}", "files") from None
    except _CORRUPTION_ERRORS as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"{name} is damaged or is not a table: {reason}", "files") from None
