"""Read, validate and normalize participant ids and the labels of blocks, phases and conditions."""

import re
import unicodedata

import polars as pl

from tradeoff.analysis.setting_notation import format_setting
from tradeoff.analysis.settings import FitSettings
from tradeoff.analysis.tables.cells import (
    NULL_SPELLINGS,
    Column,
    list_distinct,
    normalize_code,
    read_labels,
)
from tradeoff.analysis.tables.mapping import ColumnMap
from tradeoff.analysis.tables.sheet import ROW, Sheet, remove_suffix
from tradeoff.models.errors import InputError

LABEL_ROLES = ("block", "phase", "condition")

_JATOS_RESULT = re.compile(r"study[_-]result_\d+")
_UNFILLED_TEMPLATE = re.compile(r"\{\{.*\}\}|\$\{.*\}|%\w+%|\[object Object\]")
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+")


def read_ids(sheet: Sheet, column_map: ColumnMap, settings: FitSettings) -> pl.Series:
    """Return each row's participant id, from a column, a constant or the file name."""
    row_count = len(sheet.cells)
    file_name = remove_suffix(sheet.name)
    ids = None
    if "participant" in column_map.constants:
        ids = read_labels(pl.repeat(column_map.constants["participant"], row_count, eager=True))
    elif "participant" in column_map.columns:
        ids = read_labels(sheet.cells[str(column_map.columns["participant"])])
        if column_map.is_jspsych and ids.has_nulls():  # only one screen may have recorded the id
            id_column = pl.col("id")
            filled = (
                pl.when(id_column.drop_nulls().n_unique() == 1)
                .then(id_column.max())
                .otherwise(id_column)
            )
            frame = pl.DataFrame({"id": ids, "part": sheet.get_parts(sheet.cells[ROW])})
            ids = frame.select(filled.over("part")).to_series()
    if settings.id_scope == "file":
        scopes = pl.repeat(file_name, row_count, eager=True)
        if sheet.part_starts:
            scopes += "#" + (sheet.get_parts(sheet.cells[ROW]) + 1).cast(pl.String)
        return read_labels(scopes if ids is None else scopes + "/" + ids)
    if ids is not None:
        return ids
    if result := _JATOS_RESULT.search(sheet.path):
        name = result[0]
    else:
        name = file_name.rpartition("/")[2] if sheet.path else "1"
    return read_labels(pl.repeat(name, row_count, eager=True))


def check_ids(column: Column) -> None:
    """Refuse empty, placeholder and rounded ids, which several participants may share."""
    if column.raw.has_nulls():
        problem = (
            "gives no participant; fill it in, or exclude such rows with "
            f"{format_setting('drop.participant', '')}"
        )
        if not column.raw.count():
            ignore = format_setting("ignore", column.header)
            problem += f". To name each file's participant after the file, use {ignore}"
        raise column.build_error(column.raw.is_null(), problem, "columns.participant")
    for value in list_distinct(column.raw):
        if value.lower() in NULL_SPELLINGS or _UNFILLED_TEMPLATE.fullmatch(value):
            problem = "is a placeholder for a missing id"
        elif _SPREADSHEET_ERROR.fullmatch(value):
            problem = "is a spreadsheet error instead of an id"
        elif _ROUNDED_ID.fullmatch(value):
            problem = "is an id that a spreadsheet rounded"
        else:
            continue
        problem += (
            ", which several participants may share. Fill in their ids, or exclude them with "
            f"{format_setting('drop.participant', value)}"
        )
        raise column.build_error(column.raw == value, problem, "columns.participant")


def normalize_id(value: str) -> str:
    """Return a key that ignores case, character width, leading zeros and `.0`, equating `P07`,
    `p7` and `p7.0`."""
    value = unicodedata.normalize("NFKC", value)
    return re.sub(r"(?<!\d)0+(?=\d)", "", value.casefold().removesuffix(".0"))


def merge_similar_ids(ids: pl.Series, settings: FitSettings) -> pl.Series:
    """Return `ids` with each participant's longest spelling, if `similar_ids` is "same"."""
    if settings.similar_ids == "different":
        return ids
    spellings: dict[str, str] = {}
    merged = {}
    for value in sorted(list_distinct(ids), key=lambda value: (-len(value), value)):
        if (first := spellings.setdefault(normalize_id(value), value)) != value:
            if settings.similar_ids is None:
                raise InputError(
                    f"the ids {first!r} and {value!r} differ only in case, width or zeros. Use "
                    f"{format_setting('similar_ids', 'same')} if such ids are one participant, or "
                    f"{format_setting('similar_ids', 'different')} if they are not",
                    "similar_ids",
                )
            merged[value] = first
    return ids.replace(merged) if merged else ids


def check_labels(trials: pl.DataFrame) -> None:
    """Refuse misspelled labels and merged cells, which would split one unit into two."""
    for name in (name for name in LABEL_ROLES if name in trials.columns):
        is_filled = trials[name].is_not_null()
        if 0 < is_filled.sum() < len(trials) / 4 and not (is_filled & is_filled.shift()).any():
            raise InputError(
                f"the {name} is set only in isolated rows, as with merged cells; fill it in "
                "for every trial",
                f"columns.{name}",
            )
        spellings: dict[str, str] = {}
        for label in list_distinct(trials[name]):
            if (
                first_spelling := spellings.setdefault(normalize_code(label.rstrip(".")), label)
            ) != label:
                raise InputError(
                    f"the {name} is spelled both {first_spelling!r} and {label!r}; use one "
                    "spelling, or distinct names",
                    f"columns.{name}",
                )


def get_natural_sort_key(name: str) -> tuple[list[tuple[int, str]], str]:
    """Return a sort key under which p2 precedes p10."""
    parts = re.split(r"([0-9]+)", name)
    digits = [part.lstrip("0") for part in parts]
    return [(len(digits[i]), digits[i]) if i % 2 else (0, p) for i, p in enumerate(parts)], name
