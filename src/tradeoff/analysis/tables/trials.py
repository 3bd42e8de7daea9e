"""Select the trial rows of one sheet, and convert each role's cells to a typed column."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

import polars as pl

from tradeoff.analysis.setting_notation import format_setting
from tradeoff.analysis.settings import FitSettings
from tradeoff.analysis.tables.answers import SIDE_ROLES, SIDES, find_answered, read_answers
from tradeoff.analysis.tables.cells import (
    NULL_SPELLINGS,
    Column,
    list_distinct,
    normalize_code,
    read_labels,
)
from tradeoff.analysis.tables.filters import Filters
from tradeoff.analysis.tables.identity import check_ids, read_ids
from tradeoff.analysis.tables.mapping import ColumnMap
from tradeoff.analysis.tables.numbers import (
    DAYS,
    MILLISECONDS,
    PERCENT,
    Quantities,
    check_miss_codes,
    detect_decimal_mark,
    find_missing_values,
    read_numbers,
    remove_missing_values,
    split_units,
)
from tradeoff.analysis.tables.rows import find_non_trial_rows
from tradeoff.analysis.tables.schema import Role, Schema, normalize_header
from tradeoff.analysis.tables.sheet import ROW, Sheet
from tradeoff.models.errors import InputError

_MISSED_SECONDS = 999  # HDDM's code for no response; HSSM's is its negative


@dataclass(frozen=True, eq=False)
class SheetTrials:
    """`unused` has the same rows as `trials`, with the other columns as text, by header.

    `parts` has each row's index among the sheet's joined results. `columns` has the header of each
    role that was read, `rejected_roles` those whose values did not match `Role.pattern`, and
    `units` the units that were found in the cells of each quantity.
    """

    sheet: Sheet
    column_map: ColumnMap
    trials: pl.DataFrame
    unused: dict[str, pl.Series]
    parts: pl.Series
    columns: dict[str, str]
    rejected_roles: dict[str, str]
    units: dict[str, set[str]]
    left_out: Counter[str]

    @property
    def has_id(self) -> bool:
        """Whether a column or constant, not the file name, gives the participant."""
        return "participant" in self.columns or "participant" in self.column_map.constants


def read_trials(
    sheet: Sheet, schema: Schema, column_map: ColumnMap, filters: Filters, settings: FitSettings
) -> SheetTrials:
    roles = {n: role for role in schema.all_roles for n in (role.name, role.complement) if n}
    by_role = {name: sheet.cells[str(index)] for name, index in column_map.columns.items()}
    for name, value in column_map.constants.items():
        by_role[name] = pl.repeat(value, len(sheet.cells), eager=True)
    by_role["participant"] = read_ids(sheet, column_map, settings)

    is_answered = find_answered(by_role["choice"], roles["choice"], column_map)
    is_kept, left_out = is_answered.is_not_null(), Counter(sheet.left_out)
    for reason, is_excluded in chain(
        find_non_trial_rows(sheet, schema, column_map, by_role, is_answered),
        filters.find_rejected(sheet, column_map.columns, by_role),
        _find_incomplete_rows(roles, by_role, is_answered, settings),
    ):
        if count := int((is_excluded & is_kept).sum()):
            left_out[reason] += count
            is_kept &= ~is_excluded
    cells = sheet.cells
    if not is_kept.all():
        cells = cells.filter(is_kept)
        by_role = pl.DataFrame(by_role).filter(is_kept).to_dict()

    headers = {name: sheet.headers[index] for name, index in column_map.columns.items()}
    columns = {
        name: Column(by_role[name], headers.get(name, f"constants.{name}"), sheet.name, cells[ROW])
        for name in roles
        if name in by_role
    }
    rejected = {
        name: header
        for name, header in headers.items()
        if not _accepts_column(roles[name], columns[name], column_map, settings)
    }
    columns = {name: column for name, column in columns.items() if name not in rejected}
    table, units = _convert_columns(columns, roles, column_map, sheet.separator, settings)
    accepted = {name: header for name, header in headers.items() if name in columns}
    used = {column_map.columns[name] for name in accepted if not roles[name].tentative}
    unused = _name_unused(sheet, cells, used)
    _check_unmapped_sides(columns, unused, column_map, settings)
    return SheetTrials(
        sheet=sheet,
        column_map=column_map,
        trials=pl.DataFrame(table),
        unused=unused,
        parts=sheet.get_parts(cells[ROW]),
        columns=accepted,
        rejected_roles=rejected,
        units=units,
        left_out=left_out,
    )


def _find_incomplete_rows(
    roles: Mapping[str, Role],
    by_role: Mapping[str, pl.Series],
    is_answered: pl.Series,
    settings: FitSettings,
) -> Iterator[tuple[str, pl.Series]]:
    """Yield a reason and a mask for answered rows with a miss code in a required number."""
    codes = [code for code in settings.missing_values if code != "none"]
    for name, cells in by_role.items():
        role = roles[name]
        if codes and role.required and role.type == "number" and not role.nullable:
            yield f"no {name}", is_answered & find_missing_values(cells, codes)


def _accepts_column(
    role: Role, column: Column, column_map: ColumnMap, settings: FitSettings
) -> bool:
    """Return whether `role` takes `column`. An optional role may reject it by its values."""
    if role.required:
        return True
    if role.type == "duration":
        return column_map.rt_unit is not None
    is_renamed = normalize_header(column.header) != normalize_header(role.name)
    if not role.pattern or is_renamed:
        return True
    pattern = re.compile(role.pattern)
    values = (cell.strip() for cell in list_distinct(column.raw))
    return all(pattern.search(value) or value.lower() in NULL_SPELLINGS for value in values)


def _convert_columns(
    columns: Mapping[str, Column],
    roles: Mapping[str, Role],
    column_map: ColumnMap,
    separator: str,
    settings: FitSettings,
) -> tuple[dict[str, pl.Series], dict[str, set[str]]]:
    """Return the values of each role, and the units found in each quantity's cells."""
    quantities = {
        name: _split_role_units(name, roles[name], column, settings)
        for name, column in columns.items()
        if roles[name].type in ("number", "duration")
    }
    file_columns = {
        name: parsed.column for name, parsed in quantities.items() if name in column_map.columns
    }
    fractional = [
        column
        for name, column in file_columns.items()
        if roles[name].type == "duration" and column_map.rt_unit == "s"
    ]
    mark = settings.decimal or detect_decimal_mark(
        list(file_columns.values()), separator, fractional
    )
    sides = {name: columns[name] for name in SIDE_ROLES if name in columns}
    table: dict[str, pl.Series] = {}
    units: dict[str, set[str]] = {"reward": set(), "cost": set()}
    for name, column in columns.items():
        role = roles[name]
        if name == "participant":
            check_ids(column)
            table[name] = column.raw
        elif role.type == "code":
            table[name] = read_answers(column, role, column_map, sides)
        elif name in quantities:
            quantity = quantities[name]
            numbers = read_numbers(
                quantity.column, mark if name in file_columns else "point", f"columns.{name}"
            )
            table[role.name] = _scale_numbers(name, role, numbers, quantity, column_map, settings)
            if role.quantity:
                units[role.quantity].update(quantity.units)
        elif name not in sides:
            table[name] = read_labels(column.raw)
    if column_map.rt_unit == "s" and "rt_ms" in table:
        is_missed = (table["rt_ms"].abs() == 1000 * _MISSED_SECONDS).fill_null(False)
        table |= {name: table[name].set(is_missed, None) for name in ("choice", "rt_ms")}
    for name, column in columns.items():
        _check_values(roles[name], column, table, settings)
    return table, units


def _split_role_units(name: str, role: Role, column: Column, settings: FitSettings) -> Quantities:
    column = remove_missing_values(column, settings.missing_values)
    factors: Mapping[str, float] = PERCENT
    if role.type == "duration":
        factors = MILLISECONDS
    elif role.quantity == "cost" and name != role.complement:
        factors = PERCENT | DAYS
    return split_units(column, factors, f"columns.{name}", is_money=role.quantity != "cost")


def _scale_numbers(
    name: str,
    role: Role,
    numbers: pl.Series,
    quantity: Quantities,
    column_map: ColumnMap,
    settings: FitSettings,
) -> pl.Series:
    """Convert to days, milliseconds or proportions. A unit in the cells overrides the settings."""
    column = quantity.column
    if quantity.factors is not None:
        numbers = quantity.convert_units(numbers)
    elif role.type == "duration":
        if column_map.rt_unit is None and name in column_map.columns:
            raise InputError(
                f"the unit of {column.header!r} in {column.file} is not known; use "
                f"{format_setting('rt_unit', 'ms')} or {format_setting('rt_unit', 's')}",
                "rt_unit",
            )
        return numbers * 1000 if column_map.rt_unit == "s" else numbers
    if name != role.complement:
        return numbers
    upper_bound = 100 if settings.probability_unit == "percent" and quantity.factors is None else 1
    if (is_invalid := ~numbers.is_between(0, upper_bound)).any():
        problem = f"is not a chance from 0 to {upper_bound}"
        if upper_bound == 1:
            percent = format_setting("probability_unit", "percent")
            problem += f"; if these are percentages, use {percent}"
        raise column.build_error(is_invalid, problem, "probability_unit")
    if upper_bound == 100 and (numbers <= 1).all() and (numbers > 0).any():
        problem = (
            "is read as a percentage, but no value in the column is above 1. A spreadsheet stores "
            f"50% as 0.5, so use {format_setting('probability_unit', 'share')}"
        )
        raise column.build_error(numbers > 0, problem, "probability_unit")
    return (1 - numbers / upper_bound).round(12)


def _check_values(
    role: Role, column: Column, table: Mapping[str, pl.Series], settings: FitSettings
) -> None:
    """Refuse an answered trial that has no value, or a miss code, for a required role."""
    if not role.required or role.type == "code":
        return
    values = table[role.name]
    may_be_empty = role.type == "duration" or role.nullable or not values.has_nulls()
    if not may_be_empty and (is_empty := values.is_null() & table["choice"].is_not_null()).any():
        cell = column.cells.filter(is_empty)[0] or ""
        problem = (
            f"gives no {role.name}; fill it in, or exclude such rows with "
            f"{format_setting(f'drop.{column.header}', cell)}"
        )
        raise column.build_error(is_empty, problem, f"columns.{role.name}")
    if role.type != "text" and not settings.missing_values:
        check_miss_codes(values, table["choice"], column)


def _check_unmapped_sides(
    columns: Mapping[str, Column],
    unused: Mapping[str, pl.Series],
    column_map: ColumnMap,
    settings: FitSettings,
) -> None:
    """Refuse codes that map a fixed side to low if an unused column shows that sides vary."""
    if not any(normalize_code(code) in SIDES for code in column_map.codes.get("low", ())):
        return
    ignored = set(map(normalize_header, settings.ignore))
    for header, cells in unused.items():
        key = normalize_header(header)
        if key not in ignored and ("side" in key or "pos" in key):
            sides = {SIDES.get(normalize_code(cell)) for cell in list_distinct(cells)}
            if sides == {"left", "right"}:
                raise InputError(
                    f"{columns['choice'].file}: the codes make one side always mean low, but "
                    f"{header!r} changes between left and right. If it is the low option's side, "
                    f"unset the codes and use {format_setting('columns.low_side', header)}; "
                    f"otherwise use {format_setting('ignore', header)}",
                    "codes",
                )


def _name_unused(sheet: Sheet, cells: pl.DataFrame, used: set[int]) -> dict[str, pl.Series]:
    """Return the non-empty columns whose index is not in `used`, under distinct names."""
    unused: dict[str, pl.Series] = {}
    for index, header in enumerate(sheet.headers):
        if index not in used and cells[str(index)].count():
            is_distinct = header and header not in unused
            name = header if is_distinct else f"{header or 'column'}_{index + 1}"
            unused[name] = cells[str(index)]
    return unused
