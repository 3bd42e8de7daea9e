"""Serializing an export as CSV or Parquet."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import IO, Any

# Lazy, because the serving process writes CSV and must not load Polars.
lazy import polars as pl
lazy from polars.io.plugins import register_io_source

from tradeoff.analysis.spreadsheet import SEPARATOR, escape_cell
from tradeoff.design.session.data_dictionary import Variable
from tradeoff.design.session.export_rows import Row
from tradeoff.server.exports.trials import Export

# Every other text column holds an enumerated value or an identifier, which cannot be a formula.
_FREE_TEXT_COLUMNS = (
    *("item", "utility", "exclusion", "name", "unit"),
    *("recruiter_id", "recruiter_study", "submission"),
)
_SEPARATOR_PATTERN = re.compile(SEPARATOR)
_ROW_GROUP_SIZE = 50_000


class _FormatCache(dict[Any, str]):
    """Maps a value to its text, which is computed on the first lookup. For float keys this is
    faster than `functools.cache`."""

    def __init__(self, format_value: Callable[[Any], str]) -> None:
        self._format_value = format_value

    def __missing__(self, value: Any) -> str:
        self[value] = text = repr(value) if isinstance(value, float) else self._format_value(value)
        return text


def encode_csv(export: Export, separator: str = ",") -> Iterator[bytes]:
    """Yield the header line, and then one chunk for each of `export.batches`."""
    yield _format_rows([export.columns], export.columns, separator).encode()
    for rows in export.batches:
        if export.constant_column_count:
            yield _format_rows_cached(rows, export, separator).encode()
        else:
            yield _format_rows(rows, export.columns, separator).encode()


def write_parquet(export: Export, variables: list[Variable], output: IO[bytes]) -> None:
    """Write one row group at a time. Imports Polars, so the serving process must not call it."""
    dtypes = {str: pl.String(), int: pl.Int64(), float: pl.Float64()}
    schema = {name: dtypes[v.type] for name, v in zip(export.columns, variables, strict=True)}

    def generate_frames(*_: object) -> Iterator[pl.DataFrame]:
        for rows in filter(None, export.batches):
            yield pl.DataFrame(rows, schema, orient="row")

    source = register_io_source(generate_frames, schema=schema)
    source.sink_parquet(output, row_group_size=_ROW_GROUP_SIZE)


def _format_rows_cached(rows: list[Row], export: Export, separator: str) -> str:
    """A faster `_format_rows` for trial tables, in which most values repeat.

    Each distinct value of a column is formatted once, and so is each distinct suffix of
    `export.constant_column_count` cells. Each column must have one type, since 1 == 1.0.
    """
    suffix_start = len(export.columns) - export.constant_column_count

    def format_suffix(cells: Row) -> str:
        return _format_rows([cells], export.columns[suffix_start:], separator)

    def format_cell(column: str, value: object) -> str:
        # The trailing cell is a placeholder: `csv` quotes an empty cell that is alone in its row.
        return _format_rows([(value, None)], (column,), separator)[:-2]

    columns = [
        map(_FormatCache(partial(format_cell, column)).__getitem__, map(itemgetter(index), rows))
        for index, column in enumerate(export.columns[:suffix_start])
    ]
    suffixes = map(
        _FormatCache(format_suffix).__getitem__, map(itemgetter(slice(suffix_start, None)), rows)
    )
    return "".join(map(separator.join, zip(*columns, suffixes, strict=True)))


def _format_rows(rows: list[Row], columns: tuple[str, ...], separator: str) -> str:
    text_indices = [index for index, name in enumerate(columns) if name in _FREE_TEXT_COLUMNS]
    for index in text_indices:
        rows = [(*row[:index], _escape_if_text(row[index]), *row[index + 1 :]) for row in rows]

    def has_separator(row: Row) -> bool:
        return any(_SEPARATOR_PATTERN.search(str(row[index])) for index in text_indices)

    buffer = io.StringIO()
    # QUOTE_MINIMAL would leave a semicolon or a tab unquoted.
    for needs_quotes, group in groupby(rows, has_separator) if text_indices else [(False, rows)]:
        csv.writer(
            buffer,
            delimiter=separator,
            lineterminator="\n",
            quoting=csv.QUOTE_STRINGS if needs_quotes else csv.QUOTE_MINIMAL,
        ).writerows(group)
    return buffer.getvalue()


def _escape_if_text(cell: object) -> object:
    return escape_cell(cell) if isinstance(cell, str) else cell
