"""Decode answer cells by their codes, or by the pressed key and the side of each option."""

from collections.abc import Mapping, Sequence

import polars as pl

from tradeoff.analysis.setting_notation import format_setting, format_settings
from tradeoff.analysis.settings import FitSettings
from tradeoff.analysis.tables.cells import (
    NULL_SPELLINGS,
    Column,
    format_values,
    list_distinct,
    normalize_code,
    read_labels,
    rejoin_labels,
)
from tradeoff.analysis.tables.mapping import ColumnMap
from tradeoff.analysis.tables.schema import Role, Schema
from tradeoff.models.errors import InputError

MISSED = "missed"
SIDE_ROLES = ("low_side", "high_side")
SIDES = {
    spelling: side
    for side in ("left", "right")
    for spelling in (side, side[0], f"arrow{side}", f"{side}arrow")
}

type Codes = Mapping[str, Sequence[str]]


def check_meanings(schema: Schema, settings: FitSettings) -> None:
    meanings = [meaning for role in schema.roles for meaning in role.meanings]
    meanings += ["left", "right", MISSED] if schema.has_role("low_side") else [MISSED]
    if unknown := [meaning for meaning in settings.codes if meaning not in meanings]:
        raise InputError(
            f"{unknown[0]!r} is not an answer; give codes for {', '.join(dict.fromkeys(meanings))}",
            f"codes.{unknown[0]}",
        )


def find_answered(cells: pl.Series, role: Role, column_map: ColumnMap) -> pl.Series:
    """Return a mask of the cells that hold a known answer code."""
    values = list_distinct(cells)
    answer_codes = {*role.meanings, *SIDES}
    for meaning, codes in column_map.codes.items():
        answer_codes.update(
            map(normalize_code, rejoin_labels(codes, values)) if meaning != MISSED else ()
        )
    answers = [value for value in values if normalize_code(value) in answer_codes]
    return cells.is_not_null() if answers == values else cells.is_in(answers).fill_null(False)


def read_answers(
    column: Column, role: Role, column_map: ColumnMap, sides: Mapping[str, Column]
) -> pl.Series:
    """Return one of `role.meanings` for each cell, or null for a missed trial.

    `sides` holds the columns of SIDE_ROLES that the file has.
    """
    cells = read_labels(column.raw)
    values = list_distinct(cells)
    meaning_by_code = _add_codes(
        {meaning: meaning for meaning in role.meanings}, values, column_map.codes, role.meanings
    )
    are_sides = "low" in role.meanings and any(normalize_code(value) in SIDES for value in values)
    if "left" in column_map.codes or "right" in column_map.codes:
        return _read_by_side(column, cells, column_map.codes, sides)
    if unknown := [value for value in values if normalize_code(value) not in meaning_by_code]:
        if are_sides and sides:
            return _read_by_side(column, cells, column_map.codes, sides)
        raise _describe_unknown(column, unknown[0], role.meanings, are_sides or bool(sides))
    for name, side in sides.items():
        if are_sides and side.cells.drop_nulls().n_unique() > 1:
            raise InputError(
                f"{column.file}: the codes make one side always mean low, but {side.header!r} "
                f"says that the sides change. Leave the codes unset to read it as {name}, or use "
                f"{format_setting('ignore', side.header)}",
                "codes",
            )
    meanings = {value: meaning_by_code[normalize_code(value)] for value in values}
    if column_map.has_exclusive_codes:
        _check_exclusive(column, meanings, role)
    if all(value == meaning for value, meaning in meanings.items()):
        return cells
    return cells.replace_strict(meanings, default=None, return_dtype=pl.String)


def _add_codes(
    defaults: Mapping[str, str], values: Sequence[str], codes: Codes, meanings: Sequence[str]
) -> dict[str, str | None]:
    """Return `defaults` updated from `codes`: the meaning of each code key, None if missed."""
    configured: dict[str, str | None] = {}
    present_keys = set(map(normalize_code, values))
    for meaning in (*meanings, MISSED):
        for code in rejoin_labels(codes.get(meaning, ()), values):
            decoded = None if meaning == MISSED else meaning
            if (
                configured.setdefault(normalize_code(code), decoded) != decoded
                and normalize_code(code) in present_keys
            ):
                raise InputError(
                    f"the code {code!r} is given twice; assign it one meaning", "codes"
                )
    return dict.fromkeys((*NULL_SPELLINGS, MISSED)) | dict(defaults) | configured


def _read_by_side(
    column: Column, cells: pl.Series, codes: Codes, sides: Mapping[str, Column]
) -> pl.Series:
    if not sides:
        raise InputError(
            f"{column.file} has no column that says on which side the low option was; map it "
            f"with {format_setting('columns.low_side', 'HEADER')}, or the high option's as "
            "high_side",
            "columns.low_side",
        )
    name, side = next(iter(sides.items()))
    pressed_sides, option_sides = (
        _read_sides(column, cells, codes),
        _read_sides(side, read_labels(side.raw), codes),
    )
    if (lacks_side := pressed_sides.is_not_null() & option_sides.is_null()).any():
        raise side.build_error(lacks_side, f"gives no {name}; fill it in", f"columns.{name}")
    chose_low = (
        (pressed_sides == option_sides) if name == "low_side" else (pressed_sides != option_sides)
    )
    return chose_low.replace_strict({True: "low", False: "high"}, return_dtype=pl.String)


def _read_sides(column: Column, cells: pl.Series, codes: Codes) -> pl.Series:
    values = list_distinct(cells)
    meaning_by_code = _add_codes(SIDES, values, codes, ("left", "right"))
    if unknown := [value for value in values if normalize_code(value) not in meaning_by_code]:
        raise _describe_unknown(column, unknown[0], ("left", "right"), False)
    sides = {value: meaning_by_code[normalize_code(value)] for value in values}
    return cells.replace_strict(sides, default=None, return_dtype=pl.String)


def _describe_unknown(
    column: Column, value: str, meanings: Sequence[str], may_be_sides: bool
) -> InputError:
    problem = (
        f"is not known as {' or '.join(meanings)}. The column holds "
        f"{format_values(list_distinct(column.cells))}. Say what each means with "
        f"{format_settings({f'codes.{meaning}': 'CODE' for meaning in meanings})}, and no answer "
        f"with {format_setting('codes.missed', 'CODE')}"
    )
    if may_be_sides:
        by_side = {"columns.low_side": "HEADER", "codes.left": "CODE", "codes.right": "CODE"}
        problem += (
            f". If these are keys and the options changed sides, use {format_settings(by_side)}"
        )
    return column.build_error(read_labels(column.raw) == value, problem, "codes")


def _check_exclusive(column: Column, meanings: Mapping[str, str | None], role: Role) -> None:
    """Refuse two codes for one meaning, such as 0 and -1, since one must be a miss code."""
    for meaning in role.meanings:
        values = [value for value, decoded in meanings.items() if decoded == meaning]
        if len(set(map(normalize_code, values))) > 1:
            rarest = min(values, key=lambda value: (column.cells == value).sum())
            problem = (
                f"is ambiguous, as the column holds {format_values(list(meanings))} for two "
                "answers. Name the code of a missed trial, such as "
                f"{format_setting('codes.missed', rarest)}"
            )
            raise column.build_error(column.cells == rarest, problem, "codes")
