"""Finding pseudonyms in compressed and binary uploads, so that erasure can delete those files.

Every part of a file is searched, including the sheets and archive members that no fit reads.
This module imports Polars, so only a subprocess may import it.
"""

import gzip
import io
import re
import zipfile
import zlib
from contextlib import suppress
from typing import IO

import fastexcel
import polars as pl

from tradeoff.analysis.tables.limits import Budget, check_shape
from tradeoff.models.errors import InputError
from tradeoff.server.sessions.identifiers import PSEUDONYM_PATTERN, find_pseudonyms

_MAX_DEPTH = 8
# RuntimeError is raised for an encrypted member, and for an unsupported compression method.
_UNREADABLE_ERRORS = (
    *(OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile),
    *(fastexcel.FastExcelError, pl.exceptions.PolarsError),
)


class PseudonymSearch:
    """Collects `pseudonyms` from one upload. Raises InputError if it unpacks past the limits."""

    def __init__(self) -> None:
        self.pseudonyms: set[str] = set()
        self._budget = Budget()

    def search_content(self, content: bytes, depth: int = 0) -> None:
        if depth > _MAX_DEPTH:
            raise InputError(f"archives are nested more than {_MAX_DEPTH} deep; unpack them")
        self.pseudonyms |= find_pseudonyms(content)
        with suppress(*_UNREADABLE_ERRORS):
            if content.startswith(b"\x1f\x8b"):
                self._search_stream(gzip.GzipFile(fileobj=io.BytesIO(content)), depth)
            elif content.startswith(b"PK\x03\x04"):  # also xlsx and ods, whose members are XML
                self._search_archive(content, depth)
            elif content.startswith(b"<?xml"):  # formatting splits a cell's text across elements
                self.pseudonyms |= find_pseudonyms(re.sub(rb"<[^<>]*>", b"", content))
            elif content.startswith(b"PAR1"):
                table = pl.scan_parquet(io.BytesIO(content))
                check_shape(table.select(pl.len()).collect().item(), len(table.collect_schema()))
                self._search_table(table.collect())
            elif content.startswith(b"\xd0\xcf\x11\xe0"):  # xls splits strings across records
                workbook = fastexcel.read_excel(content)
                for name in workbook.sheet_names:
                    sheet = workbook.load_sheet(name, header_row=None, dtypes="string")
                    self._search_table(sheet.to_polars())

    def _search_archive(self, content: bytes, depth: int) -> None:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            self._budget.check_bytes(sum(info.file_size for info in archive.infolist()))
            for member in archive.infolist():
                with suppress(*_UNREADABLE_ERRORS):
                    self._search_stream(archive.open(member), depth)

    def _search_stream(self, stream: IO[bytes] | gzip.GzipFile, depth: int) -> None:
        content = io.BytesIO()
        with stream:
            while chunk := stream.read(2**20):
                self._budget.consume_bytes(content.write(chunk))
        self.search_content(content.getvalue(), depth + 1)

    def _search_table(self, table: pl.DataFrame) -> None:
        for column in table:
            with suppress(pl.exceptions.PolarsError):  # a nested column is not text
                matches = column.unique().cast(pl.String).str.extract_all(PSEUDONYM_PATTERN)
                self.pseudonyms.update(matches.explode().drop_nulls())
