"""Columns without a role: refuse those that change the offer, and copy the rest to the result."""

import re

import polars as pl

from tradeoff.analysis.setting_notation import format_setting
from tradeoff.analysis.settings import FitSettings
from tradeoff.analysis.tables.cells import (
    NULL_SPELLINGS,
    clean_cells,
    format_values,
    list_distinct,
    normalize_code,
)
from tradeoff.analysis.tables.evidence import are_equivalent
from tradeoff.analysis.tables.schema import normalize_header
from tradeoff.models.errors import InputError

INPUT_INDEX = "(input index)"
"""A column that an analysis copies from its input to its table of trials."""

_OPTION = (
    r"(of|low|high|[ab12]|win(ning)?|gain|reward|soon(er)?|later?|immediate|delayed|ss|ll|safe"
    r"|sure|risky|gamble|lottery|left|right|opt(ion)?|offer|level|required|frontend|in|days"
    r"|weeks|months|pct|percent(age)?){0,3}"
)
_UNIT_HEADER = re.compile(rf"{_OPTION}(delay|time|cost)?{_OPTION}units?")
_ZERO = ("0", "0%", "false", "no")
# For each attribute: its header pattern, and the neutral values that do not change an offer.
_OFFER_ATTRIBUTES = {
    "a chance": (
        rf"{_OPTION}(prob(ability)?|chance|odds){_OPTION}|p(a|b|win|gain|reward|risky|gamble)",
        ("1", "100", "100%"),
    ),
    "ambiguity": (rf"amb(ig(uity|uous)?)?{_OPTION}", _ZERO),
    "a loss": (rf"(potential|possible|amount|amt)?loss(amount|amt|value|size)?{_OPTION}", _ZERO),
    "a delay": (rf"{_OPTION}delay{_OPTION}|d[ab]", _ZERO),
    "an effort": (rf"effort{_OPTION}", _ZERO),
    "another cost": (rf"(shocks?(intensity)?|socialdistance){_OPTION}", _ZERO),
}
# These headers name a chance only if the values are fractions.
_SHORT_CHANCE_HEADER = re.compile(r"p|pr|risk(level)?")
_EXACT_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d+)?$"


def check_offer_columns(trials: pl.DataFrame, unused: pl.DataFrame, settings: FitSettings) -> None:
    """Refuse an unused column that describes the offer, unless it only restates a cost."""
    if "cost_high" not in trials.columns:
        return
    ignored = set(map(normalize_header, settings.ignore))
    for column in unused:
        if (key := normalize_header(column.name)) in ignored:
            continue
        if _SHORT_CHANCE_HEADER.fullmatch(key) and _has_only_fractions(column):
            key = "chance"
        if _UNIT_HEADER.fullmatch(key):
            _check_single_unit(column, settings)
        for meaning, (pattern, neutral) in _OFFER_ATTRIBUTES.items():
            if not re.fullmatch(pattern, key):
                continue
            keys = {*NULL_SPELLINGS, *map(normalize_code, neutral)}
            values = list_distinct(column)
            active = [value for value in values if normalize_code(value) not in keys]
            if active and not _restates_cost(column, trials):
                raise _describe_attribute(column.name, meaning, values, active, trials, settings)


def _has_only_fractions(column: pl.Series) -> bool:
    numbers = column.cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
    return numbers.is_between(0, 1).all() and numbers.is_between(0, 1, closed="none").any()


def _check_single_unit(column: pl.Series, settings: FitSettings) -> None:
    units = {normalize_code(unit).removesuffix("s"): unit for unit in list_distinct(column)}
    if len(names := [unit for key, unit in units.items() if key not in NULL_SPELLINGS]) > 1:
        raise InputError(
            f"the column {column.name!r} holds several units ({format_values(names, 4)}). "
            "Convert the values to one unit, or write the unit in each cell, as in '2 weeks'. "
            f"Then, or if it is not a unit of the offer, use "
            f"{_format_ignore(column.name, settings)}",
            "ignore",
        )


def _format_ignore(header: str, settings: FitSettings) -> str:
    return format_setting("ignore", [*settings.ignore, header] if settings.ignore else header)


def _restates_cost(column: pl.Series, trials: pl.DataFrame) -> bool:
    """Return whether `column` is a cost in other units, or the cost of the option on one side."""
    low, high = trials["cost_low"], trials["cost_high"]
    if are_equivalent(column, high) or (low.n_unique() > 1 and are_equivalent(column, low)):
        return True
    numbers = column.cast(pl.Float64, strict=False)
    return (numbers.eq_missing(low) | numbers.eq_missing(high)).all()


def _describe_attribute(
    header: str,
    meaning: str,
    values: list[str],
    active: list[str],
    trials: pl.DataFrame,
    settings: FitSettings,
) -> InputError:
    message = (
        f"the column {header!r} holds {meaning} ({format_values(active, 4)}) that changes the "
        "offer, and a fit has only one cost. "
    )
    if (trials["cost_high"] == 0).all():
        role = "probability_high" if meaning == "a chance" else "cost_high"
        message += f"Every cost_high is 0, so use {format_setting(f'columns.{role}', header)}. "
    elif neutral := [value for value in values if value not in active]:
        keep = format_setting(f"keep.{header}", neutral if len(neutral) > 1 else neutral[0])
        message += f"Fit the trials that it leaves unchanged with {keep}. "
    ignore = _format_ignore(header, settings)
    return InputError(f"{message}If it is not part of the offer, use {ignore}", "ignore")


def attach_unused(fitted: pl.DataFrame, unused: pl.DataFrame) -> pl.DataFrame:
    """Return `fitted` with INPUT_INDEX replaced by `unused`. A duplicate name gets a prefix."""
    if INPUT_INDEX not in fitted.columns:
        return fitted
    reserved_names, columns = {*fitted.columns, *unused.columns}, []
    for column in unused:
        name, values = column.name, _restore_numbers(column).gather(fitted[INPUT_INDEX])
        if name in fitted.columns and values.equals(fitted[name]):
            continue  # a diffusion attribute that is already in the result
        while name in fitted.columns or (name != column.name and name in reserved_names):
            name = f"input_{name}"
        reserved_names.add(name)
        columns.append(values.alias(name))
    return fitted.drop(INPUT_INDEX).hstack(columns)


def _restore_numbers(cells: pl.Series) -> pl.Series:
    """Cast to numbers if that is lossless, since CSV output escapes text with a minus sign."""
    cells = clean_cells(cells)
    values = cells.set(cells.is_in(["NA", "NaN", "nan", "null", "None"]).fill_null(False), None)
    if not values.count() or not values.str.contains(_EXACT_NUMBER).all():
        return cells
    integers = values.cast(pl.Int64, strict=False)
    return integers if integers.count() == values.count() else values.cast(pl.Float64)
