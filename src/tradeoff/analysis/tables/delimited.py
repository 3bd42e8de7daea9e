"""Parse delimited text, detecting the separator and the header row."""

import csv
import io
import re
from dataclasses import replace

import polars as pl

from tradeoff.analysis.tables.limits import MAX_COLUMNS, check_shape
from tradeoff.analysis.tables.sheet import (
    MAX_HEADER_ROW,
    ROW,
    NoTableError,
    Sheet,
    align_parts,
    find_repeated_headers,
    locate_header,
)
from tradeoff.models.errors import InputError

_SEPARATORS = ",\t;|"
_NO_HEADER_MESSAGE = "found no row of column names separated by commas, tabs or semicolons; add one"


def read_delimited(text: str) -> Sheet:
    if not text or text.isspace():
        raise NoTableError("the file is empty")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text[: 2**17 - 1].split("\n", MAX_HEADER_ROW)[:MAX_HEADER_ROW]
    separator, header_index, leading_rows = _find_header(lines)
    if separator == " " and '"' not in text:
        text = re.sub(r"(?m)^ +| +(?= |$)", "", text)  # aligned columns
    headers = tuple(header.strip() for header in leading_rows[header_index])
    if _has_row_names(leading_rows[header_index:], lines[header_index + 1 :], separator):
        headers = ("", *headers)
    # One extra column detects rows that an unquoted separator has shifted.
    cells = _parse_cells(text, separator, header_index, len(headers) + 1)
    may_repeat = any(text.find(name, text.find(name) + 1) > 0 for name in headers[:3] if name)
    header_rows = find_repeated_headers(headers, cells) if may_repeat else cells.clear()
    if len(header_rows):
        max_separator_count = max(line.count(separator) for line in io.StringIO(text))
        cells = _parse_cells(
            text, separator, header_index, min(max_separator_count + 2, MAX_COLUMNS)
        )
        header_rows = find_repeated_headers(headers, cells)
    _check_overflow(cells, headers, header_rows, separator)
    if '"' in text:
        _check_quotes(cells, separator, len(headers))
    if header_rows.is_empty():
        cells = cells.drop(str(len(headers)))
    return replace(align_parts(headers, cells, header_rows), separator=separator)


def _find_header(lines: list[str]) -> tuple[str, int, list[list[str]]]:
    """Return the separator, the index of the header line, and the cells of `lines`."""
    rows_by_separator = {
        separator: _split_lines(lines, separator)
        for separator in _SEPARATORS
        if any(separator in line for line in lines)
    }
    candidates = {separator: locate_header(rows) for separator, rows in rows_by_separator.items()}
    if candidates:
        separator = max(candidates, key=lambda separator: candidates[separator][0])
        if candidates[separator][0] > 1:
            return separator, candidates[separator][1], rows_by_separator[separator]
    # R's write.table separates by spaces. Unlike prose, its lines have equal cell counts.
    leading_rows = _split_lines([line.strip() for line in lines], " ")
    widths = {len(row) for row in leading_rows[1:] if row}
    if (
        len(widths) == 1
        and widths.pop() - len(leading_rows[0]) in (0, 1)
        and locate_header(leading_rows[:1])[0] > 1
    ):
        return " ", 0, leading_rows
    has_digits = all(re.search(r"\d", line) for line in lines[1:] if line.strip())
    error_type = InputError if has_digits and any(lines[1:]) else NoTableError
    raise error_type(_NO_HEADER_MESSAGE)


def _split_lines(lines: list[str], separator: str) -> list[list[str]]:
    return [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]


def _has_row_names(leading_rows: list[list[str]], data_lines: list[str], separator: str) -> bool:
    """Return whether each row starts with a unique name that has no header, as in R's
    write.table."""
    header, *rows = filter(None, leading_rows)
    if not rows or any(len(row) != len(header) + 1 for row in rows):
        return False
    if len({row[0] for row in rows}) < len(rows) or not any(row[-1].strip() for row in rows):
        return False
    # An unquoted decimal comma would add a cell to each row too.
    return separator != "," or all(line.startswith('"') for line in data_lines if line)


def _parse_cells(text: str, separator: str, header_index: int, width: int) -> pl.DataFrame:
    check_shape(text.count("\n"), width - 1)
    cells = pl.read_csv(
        text.encode(),
        has_header=False,
        separator=separator,
        skip_lines=header_index,
        schema={str(i): pl.String for i in range(width)},
        truncate_ragged_lines=True,
        missing_columns="insert",
    )
    return cells.with_row_index(ROW, header_index + 1)[1:]


def _check_overflow(
    cells: pl.DataFrame, headers: tuple[str, ...], header_rows: pl.DataFrame, separator: str
) -> None:
    """Refuse a row that has a value beyond the last column of the preceding header row."""
    widths = [len(headers)]
    for row in header_rows.drop(ROW).iter_rows():
        widths.append(max(i for i, cell in enumerate(row, 1) if cell))
    for width in set(widths):
        overflow = cells.get_column(str(width), default=pl.Series(dtype=pl.String))
        if overflow.count():
            rows = cells[ROW].filter(overflow.str.strip_chars() != "")
            header_widths = pl.Series(widths).gather(
                header_rows[ROW].search_sorted(rows, side="right")
            )
            if len(shifted := rows.filter(header_widths == width)):
                raise InputError(
                    f"row {shifted[0]} has more cells than the header; put quotes around any "
                    f"value that holds {separator!r}"
                )


def _check_quotes(cells: pl.DataFrame, separator: str, width: int) -> None:
    """Refuse a pair of unescaped quotes that merges several rows into one cell."""
    for index in range(width):
        column = cells[str(index)]
        is_suspect = column.str.contains("\n", literal=True)
        if not is_suspect.any():
            continue
        is_suspect &= column.str.count_matches(separator, literal=True) >= width - 1
        for row, cell in cells.select(ROW, str(index)).filter(is_suspect).iter_rows():
            first, *between, last = (line.count(separator) for line in cell.split("\n"))
            if first == width - 1 - index and (
                width - 1 in between or (last == index and not between)
            ):
                raise InputError(
                    f"a quote in row {row}, column {index + 1}, is closed only in a later row, so "
                    'the rows between would be lost; remove it, or write it as "" within quotes'
                )
