"""Text cells: normalization, missing values, and their location for error messages."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from tradeoff.analysis.spreadsheet import unescape_column
from tradeoff.models.errors import InputError

NULL_SPELLINGS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "undefined", ".", "[]")

_MAX_SHORT_COLUMN_LENGTH = 2_000
_SINGLETON_LIST = re.compile(r"""\[['"]?([^,'"]+)['"]?\]""")  # as PsychoPy saves a key


@dataclass(frozen=True, eq=False)
class Column:
    """Unmodified cells, with their header, file name and row numbers."""

    raw: pl.Series
    header: str
    file: str
    rows: pl.Series

    @cached_property
    def cells(self) -> pl.Series:
        return clean_cells(self.raw)

    @cached_property
    def plain_numbers(self) -> pl.Series | None:
        """The cells as floats if each is null or parses as a finite float, otherwise None."""
        numbers = self.raw.cast(pl.Float64, strict=False)
        # A sum is finite only if every number in it is.
        is_plain = numbers.null_count() == self.raw.null_count() and math.isfinite(numbers.sum())
        return numbers if is_plain else None

    def build_error(self, is_invalid: pl.Series, problem: str, field: str) -> InputError:
        """Return an InputError that locates the first cell for which `is_invalid` is true."""
        index = is_invalid.arg_true()[0]
        value = "an empty cell" if self.cells[index] is None else repr(self.cells[index][:40])
        location = f"{self.file}, row {self.rows[index]}, column {self.header!r}"
        return InputError(f"{location}: {value} {problem}", field)


def clean_cells(cells: pl.Series) -> pl.Series:
    """Remove formula escapes and outer whitespace, and replace empty strings by null."""
    if cells.str.contains("'", literal=True).any():
        cells = pl.select(unescape_column(pl.lit(cells))).to_series().alias(cells.name)
    stripped = cells.str.strip_chars()
    return stripped.set(is_empty, None) if (is_empty := stripped == "").any() else stripped


def read_labels(cells: pl.Series) -> pl.Series:
    """Return cleaned cells in NFC. Only distinct labels are tested, since labels repeat."""
    labels = list_distinct(cells)
    if all(map(_is_clean_label, labels)):
        return cells
    return clean_cells(cells).str.normalize("NFC")


def _is_clean_label(label: str) -> bool:
    is_stripped = label != "" and label == label.strip()
    return is_stripped and "'" not in label and unicodedata.is_normalized("NFC", label)


def normalize_code(value: str) -> str:
    """Return a comparison key that equates `Low`, `low` and `['low']`, or `1` and `1.0`."""
    text = unicodedata.normalize("NFKC", value).strip().casefold()
    if match := _SINGLETON_LIST.fullmatch(text):
        text = match[1]
    try:
        return repr(float(text.replace(",", ".")) + 0.0) if len(text) < 16 else text
    except ValueError:
        return text


def rejoin_labels(values: Sequence[str], cells: Iterable[str]) -> list[str]:
    """Return `values`, rejoining any of `cells` that a list setting split at its commas."""
    joined = list(values)
    for cell in cells:
        if "," not in cell or not re.search(r"[^\d\s,.+-]", cell):
            continue
        segments, keys = (
            [normalize_code(segment) for segment in cell.split(",")],
            list(map(normalize_code, joined)),
        )
        for start in range(len(keys)):
            if keys[start : start + len(segments)] == segments:
                joined[start : start + len(segments)] = [cell]
                break
    return joined


def has_value[Cells: (pl.Series, pl.Expr)](cells: Cells) -> Cells:
    return ~cells.fill_null("").str.strip_chars().str.to_lowercase().is_in(NULL_SPELLINGS)


def list_distinct(cells: pl.Series) -> list[str]:
    """Return the distinct non-null cells in order of appearance."""
    # For a short column, the overhead of a Polars query exceeds the cost of a Python loop.
    values = cells if len(cells) <= _MAX_SHORT_COLUMN_LENGTH else cells.unique(maintain_order=True)
    return [cell for cell in dict.fromkeys(values.to_list()) if cell is not None]


def format_values(values: Sequence[str], max_count: int = 8) -> str:
    text = ", ".join(repr(value[:40]) for value in values[:max_count])
    return text if len(values) <= max_count else f"{text} and {len(values) - max_count:,} more"
