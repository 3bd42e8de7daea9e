"""Find the rows of a sheet that are not trials."""

import re
from collections.abc import Iterator, Mapping

import polars as pl

from tradeoff.analysis.tables.cells import has_value, list_distinct
from tradeoff.analysis.tables.mapping import ColumnMap
from tradeoff.analysis.tables.schema import Schema
from tradeoff.analysis.tables.sheet import ROW, Sheet

NO_TRIAL = "no trial"

_TOTAL = r"(?:(?:grand|sub|overall) ?)?(?:totals?|sum|mean|average)"
_TOTAL_LABEL = re.compile(rf"(?i)\s*{_TOTAL}:?\s*$")
_SUMMARY_LABEL = (
    rf"(?i)^\s*(?:(?:.* )?{_TOTAL}(?: .*)?|avg|m|median|s\.?d\.?|std|std?\.? ?dev|se|sem|n|count"
    r"|min(?:imum)?|max(?:imum)?|variance|summe|mittelwert|gesamt):?\s*$"
)
_MAX_SCREEN_TYPES = 12


def find_non_trial_rows(
    sheet: Sheet,
    schema: Schema,
    column_map: ColumnMap,
    by_role: Mapping[str, pl.Series],
    is_answered: pl.Series,
) -> Iterator[tuple[str, pl.Series]]:
    """Yield each reason for which rows are not trials, with a mask of those rows."""
    required = {
        name: role.type
        for role in schema.roles
        for name in (role.name, role.complement)
        if role.required and name in column_map.columns
    }
    offer = [by_role[name] for name, kind in required.items() if kind == "number"]
    # jsPsych's instructions and fixations have responses too, but no offer.
    trial_columns = (
        offer if column_map.is_jspsych and offer else [by_role[name] for name in required]
    )
    if trial_columns and (column_map.is_jspsych or not is_answered.all()):
        is_candidate = is_answered.is_not_null() if column_map.is_jspsych else ~is_answered
        indexes = is_candidate.arg_true()
        for cells in trial_columns:
            indexes = indexes.filter(~has_value(cells.gather(indexes)))
        yield NO_TRIAL, _build_mask(len(is_answered), indexes)
    if is_answered.any():
        yield from _find_summaries(sheet, column_map, by_role, is_answered)
        yield from _find_screens(sheet, column_map, offer, is_answered)


def _build_mask(length: int, indexes: pl.Series) -> pl.Series:
    return pl.repeat(False, length, eager=True).scatter(indexes, True)


def _find_summaries(
    sheet: Sheet, column_map: ColumnMap, by_role: Mapping[str, pl.Series], is_answered: pl.Series
) -> Iterator[tuple[str, pl.Series]]:
    """Yield unanswered rows that hold only a note, or a label such as `Mean` that no trial has."""
    is_trial = is_answered.clone()
    # The sum of a column of 0s and 1s may itself look like an answer.
    is_number = (by_role["choice"][-1] or "").replace(".", "").isdigit()
    if is_number and any(_TOTAL_LABEL.match(cell or "") for cell in sheet.cells.row(-1)[1:]):
        is_trial[len(is_trial) - 1] = False
    if is_trial.all():
        return
    indexes = (~is_trial).arg_true()
    rows = sheet.cells[indexes]
    for name in map(str, sorted({0, *column_map.columns.values()})):
        is_label = rows[name].str.contains(_SUMMARY_LABEL)
        if is_label.any() and name != str(column_map.columns.get("choice")):
            trial_values = sheet.cells[name].filter(is_trial).implode()
            summary_indexes = indexes.filter(is_label & ~rows[name].is_in(trial_values))
            yield "summary row", _build_mask(len(is_trial), summary_indexes)
    filled_count = pl.sum_horizontal(pl.exclude(ROW).str.strip_chars().str.len_bytes() > 0)
    is_note = rows.select((filled_count == 1) & pl.col("0").str.contains(r"\p{L}.* ")).to_series()
    yield NO_TRIAL, _build_mask(len(is_trial), indexes.filter(is_note))


def _find_screens(
    sheet: Sheet, column_map: ColumnMap, offer: list[pl.Series], is_answered: pl.Series
) -> Iterator[tuple[str, pl.Series]]:
    """Yield fixation or feedback rows that repeat an offer and would count as missed trials.

    Some column must give them a value that no answered row has. Either it is jsPsych's
    `trial_type`, or most answered rows have such an adjacent row with the same offer.
    """
    answered_count = int(is_answered.sum())
    if not column_map.is_jspsych and len(is_answered) < 1.5 * answered_count:
        return
    is_adjacent = pl.repeat(False, len(is_answered), eager=True)
    for step in (1, -1) if offer else ():
        is_same_offer = [cells.eq_missing(cells.shift(step)) for cells in offer]
        is_adjacent |= pl.select(
            pl.all_horizontal(is_answered.shift(step), *is_same_offer)
        ).to_series()
    for index, key in enumerate(sheet.keys):
        is_plugin = column_map.is_jspsych and key == "trialtype"
        if not is_plugin and (index in column_map.columns.values() or not is_adjacent.any()):
            continue
        kinds = sheet.cells[str(index)]
        if not is_plugin and kinds.n_unique() > _MAX_SCREEN_TYPES:
            continue
        answered_kinds = set(kinds.filter(is_answered).unique())
        for kind in list_distinct(kinds):
            if kind in answered_kinds or not has_value(pl.Series([kind])).item():
                continue
            is_kind = kinds.eq_missing(kind)
            adjacent_count = (is_kind & is_adjacent).sum()
            if is_plugin or adjacent_count >= max(0.8 * answered_count, 4):
                yield f"{sheet.headers[index]} {kind[:40]!r} never has an answer", is_kind
