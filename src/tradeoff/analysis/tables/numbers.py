"""Parse numeric cells: decimal marks, units and miss codes. Ambiguous cells are refused."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import polars as pl

from tradeoff.analysis.setting_notation import format_setting
from tradeoff.analysis.tables.cells import (
    Column,
    format_values,
    has_value,
    list_distinct,
    normalize_code,
)
from tradeoff.models.errors import InputError

_COULD_BE_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_WELL_FORMED = {
    "point": r"^[+-]?(\d*|[1-9]\d{0,2}([, '’]\d{3})+)(\.\d*)?([eE][+-]?\d+)?$",  # noqa: RUF001
    "comma": r"^[+-]?(\d*|[1-9]\d{0,2}([. '’]\d{3})+)(,\d*)?([eE][+-]?\d+)?$",  # noqa: RUF001
}
_WITH_UNIT = (
    r"^(?<sign>[-+]?)(?<prefix>[\p{L}\p{Sc}]*) ?"
    r"(?<number>[-+]?[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?) ?(?<suffix>[\p{L}\p{Sc}%]*)\.?$"
)
_SINGLETON_LIST = r"""^\[\s*['"]?([^,'"]*?)['"]?\s*\]$"""
_CURRENCY = (
    r"^([a-z]{0,2}\p{Sc}|usd|eur|gbp|chf|jpy|cny|rmb|krw|inr|cad|aud|nzd|sek|nok|dkk|pln|czk|brl"
    r"|mxn|kr|zł|円|元|원|yen|euros?|dollars?|pounds?|points?|pts|tokens?|coins?)$"
)
# Conversion factors to days, milliseconds and proportions.
DAYS = {
    spelling: days
    for units, days in (("day d", 1), ("week wk", 7), ("month mo", 365 / 12), ("year yr", 365))
    for unit in units.split()
    for spelling in (unit, f"{unit}s")
}
MILLISECONDS = {"ms": 1, "msec": 1, "s": 1000, "sec": 1000, "seconds": 1000}
PERCENT = {"%": 0.01}
_IMMEDIATE = r"(?i)^(now|today|immediate(ly)?)$"
# Each common miss code, with the upper bound on other magnitudes below which it is suspected.
_MISS_CODES = {99: 12, 999: 200, 9999: 4000, 99999: 40_000}
_SAMPLE_ROWS = 100
_CLEAR_POINT = re.compile(r"\.(\d{1,2}|\d{4,})\b|\b0\.")


@dataclass(frozen=True, eq=False)
class Quantities:
    """`column` without its units. `factors` is null for a cell with no unit to convert."""

    column: Column
    factors: pl.Series | None = None
    units: Sequence[str] = ()

    def convert_units(self, numbers: pl.Series) -> pl.Series:
        if self.factors is None:
            return numbers
        return (numbers * self.factors.fill_null(1)).round(12)


def find_missing_values(cells: pl.Series, codes: Sequence[str]) -> pl.Series:
    """Return a mask of the cells that hold one of `codes`."""
    keys = set(map(normalize_code, codes))
    return cells.is_in([c for c in list_distinct(cells) if normalize_code(c) in keys]).fill_null(
        False
    )


def remove_missing_values(column: Column, codes: Sequence[str]) -> Column:
    if not codes:
        return column
    return replace(column, raw=column.raw.set(find_missing_values(column.raw, codes), None))


def split_units(
    column: Column, factors: Mapping[str, float], field: str, *, is_money: bool = False
) -> Quantities:
    """Strip list brackets, the units in `factors`, and a currency if `is_money`."""
    if column.plain_numbers is not None:
        return Quantities(column)
    text = column.cells.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
    text = text.str.replace(_SINGLETON_LIST, "${1}")
    if "days" in factors:
        text = text.str.replace(_IMMEDIATE, "0").str.replace(r"(?i)^in ", "")
    text = text.set(~has_value(text), None)
    if (unbracketed := replace(column, raw=text)).plain_numbers is not None:
        return Quantities(unbracketed)
    groups = text.str.extract_groups(_WITH_UNIT).struct.unnest()
    units = (groups["prefix"] + groups["suffix"]).str.to_lowercase().fill_null("")
    is_convertible, is_currency = units.is_in(list(factors)), units.str.contains(_CURRENCY)
    if (is_unknown := (units != "") & ~is_convertible & ~(is_currency & is_money)).any():
        problem = (
            f"has the unit {units.filter(is_unknown)[0]!r}, which is not known here; remove it"
        )
        raise column.build_error(is_unknown, problem, field)
    numbers = (groups["sign"] + groups["number"]).fill_null(text)
    scale = units.replace_strict(factors, default=None, return_dtype=pl.Float64)
    lacks_unit = (units == "") & numbers.str.contains("[1-9]")
    if (scale != 1).any() and lacks_unit.any():
        problem = (
            f"has no unit, while other cells have {format_values([units.filter(scale != 1)[0]])}"
        )
        raise column.build_error(lacks_unit, f"{problem}; add its unit", field)
    distinct_units = [unit for unit in list_distinct(units) if unit]
    return Quantities(
        replace(column, raw=numbers), scale if scale.count() else None, distinct_units
    )


def detect_decimal_mark(
    columns: Sequence[Column], separator: str, fractional: Collection[Column] = ()
) -> str:
    """Return "point" or "comma", as the cells show, or raise InputError if that is ambiguous.

    `1.200` is ambiguous, except in a `fractional` column such as seconds, which has no thousands.
    """
    counts = {"point": 0, "comma": 0}
    ambiguous: list[tuple[Column, pl.Series, bool]] = []
    for column in columns:
        cells = column.raw
        if column.plain_numbers is not None:
            if _CLEAR_POINT.search(" ".join(filter(None, cells[:_SAMPLE_ROWS].to_list()))):
                counts["point"] += len(cells)
                continue
            if not cells.str.contains(".", literal=True).any():
                continue
        if column in fractional:
            cells = cells + "0"
        may_be_grouped = cells.str.contains(_COULD_BE_THOUSANDS)
        point, comma = (cells.filter(~may_be_grouped).str.contains(_WELL_FORMED[m]) for m in counts)
        point_count, comma_count = int((point & ~comma).sum()), int((comma & ~point).sum())
        counts = {"point": counts["point"] + point_count, "comma": counts["comma"] + comma_count}
        if may_be_grouped.any():
            ambiguous.append((column, may_be_grouped, point_count + comma_count > 0))
    mark = "comma" if counts["comma"] > counts["point"] else "point"
    for column, may_be_grouped, shows_mark in ambiguous:
        values = column.raw.filter(may_be_grouped)
        # A program writes 1.25 for 1.250, unless it also writes 800.000 for 800.
        is_padded = values.str.contains(r"\.\d\d0$").any()
        if any(counts.values()):
            has_integers = column.raw.str.contains(r"^\d{3}$").any()
            is_ambiguous = mark == "point" and is_padded and has_integers and not shows_mark
        else:
            has_comma = values.str.contains(",", literal=True).any()
            is_ambiguous = is_padded or has_comma or separator in ("\t", ";", "|")
        if is_ambiguous:
            problem = (
                f"may have decimals or thousands; use {format_setting('decimal', 'comma')} if "
                f"1.200 is twelve hundred, or {format_setting('decimal', 'point')} if 1,200 is"
            )
            raise column.build_error(may_be_grouped, problem, "decimal")
    return mark


def read_numbers(column: Column, mark: str, field: str) -> pl.Series:
    """Return finite numbers, with null for a cell that has no value."""
    if mark == "point" and column.plain_numbers is not None:
        return column.plain_numbers
    text = column.cells
    grouping = r"[, '\u2019]" if mark == "point" else r"[. '\u2019]"
    numbers = (
        text.str.replace_all(grouping, "").str.replace(",", ".").cast(pl.Float64, strict=False)
    )
    is_valid = (text.str.contains(_WELL_FORMED[mark]) & numbers.is_finite()).fill_null(False)
    if (is_invalid := ~is_valid & has_value(text)).any():
        value = text.filter(is_invalid)[0][:40]
        if value.startswith("["):
            problem = "is a list of several values; keep one in each cell"
        else:
            problem = (
                f"is not a number with a decimal {mark}; correct it, or if it stands for no "
                f"value use {format_setting('missing_values', value)}"
            )
        raise column.build_error(is_invalid, problem, field)
    return numbers.set(~is_valid, None)


def check_miss_codes(numbers: pl.Series, answers: pl.Series, column: Column) -> None:
    """Refuse an answered trial's 999 or the like that lies far outside the other values."""
    if not {numbers.max(), -cast(float, numbers.min() or 0)} & _MISS_CODES.keys():
        return
    magnitudes = numbers.abs().set(answers.is_null(), None)
    if (largest := cast(int, magnitudes.max())) not in _MISS_CODES:
        return
    others = magnitudes.filter(magnitudes != largest)
    if others.n_unique() > 2 and (others < _MISS_CODES[largest]).all():
        is_code = magnitudes == largest
        code = column.cells.filter(is_code)[0]
        problem = (
            f"looks like a code for no value; use {format_setting('missing_values', code)} if it "
            f"is one, or {format_setting('missing_values', 'none')} if it is a real value"
        )
        raise column.build_error(is_code, problem, "missing_values")


def check_one_currency(units: Collection[str]) -> None:
    if len(currencies := sorted({unit.removesuffix("s") for unit in units} - {"%"})) > 1:
        raise InputError(
            f"the rewards are in several units, {format_values(currencies)}; convert them to one",
            "columns.reward_high",
        )
