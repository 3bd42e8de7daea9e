"""A table of text, before its columns have roles."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from tradeoff.analysis.tables.limits import check_shape
from tradeoff.analysis.tables.schema import normalize_header
from tradeoff.models.errors import InputError

ROW = "\0row"  # no header can collide with it
MAX_HEADER_ROW = 40  # rows from the top

_COLUMN_NAME = re.compile(r'[^\W\d][^,;|\t<>{}":=]{0,79}')
_SUFFIX = re.compile(r"(?i)(\.[a-z]\w{1,6})?(\.gz)?$")
_PADDING = " \t\ufeff"


class NoTableError(InputError):
    """The file is empty or is prose, so no trials are lost if it is skipped."""


@dataclass(frozen=True, eq=False)
class Sheet:
    """`cells` has a column of text for each of `headers`, named by its index, and ROW, which
    numbers the rows as a spreadsheet does.

    A file that joins several results has the first ROW of each later one in `part_starts`.
    `left_out` counts, by reason, the file's rows that are not in `cells`. `path` is empty for a
    table in memory.
    """

    headers: tuple[str, ...]
    cells: pl.DataFrame
    separator: str = ""
    part_starts: Sequence[int] = ()
    left_out: Mapping[str, int] = field(default_factory=dict)
    name: str = ""
    path: str = ""
    sha256: str = ""

    @cached_property
    def keys(self) -> list[str]:
        return [normalize_header(header) for header in self.headers]

    def get_parts(self, rows: pl.Series) -> pl.Series:
        """Return the index of the joined result that holds each of `rows`."""
        if not self.part_starts:
            return pl.Series([0], dtype=pl.UInt32).new_from_index(0, len(rows))
        return pl.Series(self.part_starts, dtype=rows.dtype).search_sorted(rows, side="right")


def remove_suffix(path: str) -> str:
    return _SUFFIX.sub("", path.replace("\\", "/"), count=1)


def locate_header(rows: Sequence[Sequence[str | None]]) -> tuple[int, int]:
    """Return the header row's number of names, and its index.

    The header is the first row with the most names or, in joined results, an earlier row that
    shares most of those names.
    """
    names = [{c for c in row if c and _COLUMN_NAME.fullmatch(c.strip())} for row in rows] or [set()]
    widest = max(names, key=len)
    matching_indexes = (
        i for i, row_names in enumerate(names) if len(row_names & widest) > max(3, len(widest) / 2)
    )
    return len(widest), next(matching_indexes, names.index(widest))


def convert_frame(table: pl.DataFrame) -> Sheet:
    """Convert a typed table to a sheet of text, dropping nested and binary columns."""
    flat = [c for c in table if not (c.dtype.is_nested() or c.dtype in (pl.Object, pl.Binary))]
    if not flat:
        raise NoTableError("the table has no columns", "files")
    cells = pl.DataFrame({str(i): column.cast(pl.String) for i, column in enumerate(flat)})
    return Sheet(tuple(column.name.strip() for column in flat), cells.with_row_index(ROW, 1))


def find_repeated_headers(headers: Sequence[str], cells: pl.DataFrame) -> pl.DataFrame:
    """Return the rows in which over half of `headers` occur again, in any order."""
    names = [header for header in headers if header]
    spellings = [*names, *(f"\ufeff{name}" for name in names)]
    # Testing two columns first avoids a scan of every cell.
    leading = cells.columns[1:3]
    candidates = cells.filter(pl.any_horizontal(pl.col(leading).is_in(spellings)))
    if candidates.is_empty():
        return candidates
    is_name = pl.exclude(ROW).str.strip_chars(_PADDING).is_in(names)
    return candidates.filter(pl.sum_horizontal(is_name) > len(names) / 2)


def align_parts(headers: tuple[str, ...], cells: pl.DataFrame, header_rows: pl.DataFrame) -> Sheet:
    """Merge joined results into one sheet. Their `header_rows` may differ from `headers`."""
    if header_rows.is_empty():
        return Sheet(headers, cells)
    starts = header_rows[ROW]
    parts_by_header = {headers: [0]}
    for part, row in enumerate(header_rows.drop(ROW).iter_rows(), 1):
        part_headers = tuple((cell or "").strip(_PADDING) for cell in row)
        parts_by_header.setdefault(part_headers, []).append(part)
    cells = cells.filter(~pl.col(ROW).is_in(starts.implode()))
    parts = starts.search_sorted(cells[ROW], side="right")
    indexes: dict[tuple[str, int], int] = {}  # by header and occurrence
    tables = []
    for part_headers, part_indexes in parts_by_header.items():
        renamed = {
            str(indexes.setdefault((header, part_headers[:i].count(header)), len(indexes))): str(i)
            for i, header in enumerate(part_headers)
            if header
        }
        check_shape(max(len(cells), len(parts_by_header) * len(part_headers)), len(indexes))
        tables.append(cells.filter(parts.is_in(part_indexes)).select(ROW, **renamed))
    return Sheet(
        tuple(header for header, _ in indexes),
        pl.concat(tables, how="diagonal").sort(ROW),
        part_starts=starts.to_list(),
        left_out={"repeated header": len(starts)},
    )
