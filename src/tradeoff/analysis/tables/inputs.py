"""Classify a fit's files as tables of trials, a list of offers, or files to skip."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tradeoff.analysis.execution.batch import ProgressCallback, ignore_progress
from tradeoff.analysis.setting_notation import format_setting
from tradeoff.analysis.settings import FitSettings
from tradeoff.analysis.tables.cells import format_values, list_distinct
from tradeoff.analysis.tables.files import Data, list_sources
from tradeoff.analysis.tables.formats import SkippedFile, read_sheets
from tradeoff.analysis.tables.limits import Budget, LimitError
from tradeoff.analysis.tables.mapping import ColumnMap, map_columns, require_roles
from tradeoff.analysis.tables.schema import Schema
from tradeoff.analysis.tables.sheet import Sheet
from tradeoff.analysis.tables.wide import check_not_wide, find_offer_list, has_items, join_offers
from tradeoff.models.errors import InputError

type SchemaFactory = Callable[[Any, Sequence[str]], Schema]

_PROGRESS_STAGE = "Reading"
_MAX_NOTE_ROWS = 7


@dataclass(frozen=True, eq=False)
class Inputs:
    """A questionnaire among `sheets` has been joined to `offer_list`."""

    sheets: list[Sheet]
    skipped: list[SkippedFile]
    offer_list: Sheet | None

    def get_largest_sheet(self) -> Sheet:
        """Return the sheet with most rows, the least likely to be an aborted run or a note."""
        return max(self.sheets, key=lambda sheet: len(sheet.cells))


def load_inputs(
    data: Data, settings: FitSettings, progress: ProgressCallback = ignore_progress
) -> Inputs:
    sources, budget = list_sources(data), Budget()
    budget.consume_files(len(sources))
    sheets, skipped = [], []
    for index, (name, source) in enumerate(sources):
        progress(_PROGRESS_STAGE, index, len(sources))
        try:
            for result in read_sheets(name, source, settings, budget):
                if isinstance(result, Sheet):
                    sheets.append(result)
                else:
                    skipped.append(result)
        except InputError as error:
            if len(sources) == 1 or isinstance(error, LimitError) or error.field != "files":
                raise
            raise _suggest_skipping(error, name) from None
    progress(_PROGRESS_STAGE, len(sources), len(sources))
    if not sheets:
        names = format_values([file.name for file in skipped] or [name for name, _ in sources])
        errors = (file.error for file in skipped if file.error)
        raise next(errors, InputError(f"{names}: there are no data files to read", "files"))
    if not (offer_list := find_offer_list(sheets)):
        return Inputs(sheets, skipped, None)
    offers, item_index = offer_list
    items = list_distinct(offers.cells[str(item_index)])
    joined = [
        join_offers(sheet, offers, item_index) if has_items(sheet, items) else sheet
        for sheet in sheets
        if sheet is not offers
    ]
    return Inputs(joined, skipped, offers)


def map_inputs(
    inputs: Inputs, settings: FitSettings, build_schema: SchemaFactory
) -> tuple[Schema, list[tuple[Sheet, ColumnMap]], list[SkippedFile]]:
    """Return the schema, the sheets that have its required roles, and all skipped files."""
    largest = inputs.get_largest_sheet()
    schema = build_schema(settings, largest.keys)
    schema = schema.add_header_roles(
        list(dict.fromkeys(h for s in inputs.sheets for h in s.headers))
    )
    mapped_sheets, errors = [], {}
    for sheet in inputs.sheets:
        try:
            columns = map_columns(sheet, schema, settings)
            if len(columns.missing) > 2 and schema.has_role("reward_low"):
                check_not_wide(sheet)
            require_roles(sheet, columns)
            mapped_sheets.append((sheet, columns))
        except InputError as error:
            errors[sheet] = error
    if not mapped_sheets:
        # A list of offers whose items match no header is less informative than the questionnaire.
        wide_errors = (e for e in errors.values() if e.field == "files" and "item" in largest.keys)
        raise next(wide_errors, errors[largest])
    required = [n for role in schema.roles for n in (role.name, role.complement) if role.required]
    trial_keys = {
        sheet.keys[columns.columns[name]]
        for sheet, columns in mapped_sheets
        for name in required
        if name in columns.columns and not (columns.is_jspsych and name in ("choice", "rt_ms"))
    }
    known_keys = {key for sheet, _ in mapped_sheets for key in sheet.keys}
    skipped = list(inputs.skipped)
    for sheet, cause in errors.items():
        if not _has_no_trials(sheet, trial_keys, known_keys):
            raise _suggest_skipping(cause, sheet.name)
        skipped.append(SkippedFile(sheet.name, sheet.sha256, "no trials"))
    return schema, mapped_sheets, skipped


def _has_no_trials(sheet: Sheet, trial_keys: set[str], known_keys: set[str]) -> bool:
    """Return whether a sheet that lacks required roles is a note or an aborted run."""
    if sheet.cells.is_empty():
        return True
    if trial_keys.intersection(sheet.keys):
        # A run that ended in its first trial has an offer, and no column for the answer.
        return len(sheet.cells) == 1 and known_keys.issuperset(filter(None, sheet.keys))
    is_same_program = known_keys.issuperset(filter(None, sheet.keys)) or "trialtype" in sheet.keys
    return is_same_program or len(sheet.cells) <= _MAX_NOTE_ROWS


def _suggest_skipping(error: InputError, name: str) -> InputError:
    advice = f"If it holds no trials, skip it with {format_setting('skip_files', name)}"
    separator = " " if str(error).endswith("?") else ". "
    return InputError(f"{error}{separator}{advice}", error.field)
