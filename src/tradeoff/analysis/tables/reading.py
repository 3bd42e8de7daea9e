"""Reading a lab's files into one table of trials, with a column for each role.

The stages: `inputs` loads sheets of text and maps their columns; `trials` selects each sheet's rows
and converts its cells; `identity`, `pooling` and `unused` check all the trials together.
"""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from tradeoff.analysis.execution.batch import ProgressCallback, ignore_progress
from tradeoff.analysis.setting_notation import format_setting
from tradeoff.analysis.settings import FitSettings
from tradeoff.analysis.tables.answers import check_meanings
from tradeoff.analysis.tables.cells import format_values, list_distinct
from tradeoff.analysis.tables.evidence import Evidence, find_duplicates
from tradeoff.analysis.tables.files import Data, list_unread_entries
from tradeoff.analysis.tables.filters import Filters
from tradeoff.analysis.tables.formats import SkippedFile
from tradeoff.analysis.tables.identity import check_labels, get_natural_sort_key, merge_similar_ids
from tradeoff.analysis.tables.inputs import Inputs, SchemaFactory, load_inputs, map_inputs
from tradeoff.analysis.tables.mapping import list_assigned_roles
from tradeoff.analysis.tables.numbers import DAYS, check_one_currency
from tradeoff.analysis.tables.pooling import (
    check_pooling,
    list_file_name_warnings,
    list_pairing_warnings,
)
from tradeoff.analysis.tables.rows import NO_TRIAL
from tradeoff.analysis.tables.schema import Schema, normalize_header
from tradeoff.analysis.tables.trials import SheetTrials, read_trials
from tradeoff.analysis.tables.unused import check_offer_columns
from tradeoff.models.choice.offers import CostType
from tradeoff.models.errors import InputError


@dataclass(frozen=True, eq=False)
class Dataset:
    """Participants are in natural order, and the rows of each in file order.

    `unused` has the same rows as `trials`, and the columns that have no role, as text.
    """

    trials: pl.DataFrame
    unused: pl.DataFrame
    files: Sequence[Mapping[str, Any]] = ()
    layout: str | None = None
    cost_type: CostType | None = None
    is_questionnaire: bool = False
    warnings: Sequence[str] = field(default_factory=list)

    def describe(self) -> dict[str, Any]:
        """Return the `data` record of a result. `sha256` hashes the parsed trials, so it does not
        depend on the file format."""
        return {
            "sha256": hashlib.sha256(self.trials.write_csv().encode()).hexdigest(),
            "participants": self.trials["participant"].n_unique(),
            "rows": len(self.trials),
            "missed": self.trials["choice"].null_count(),
            "left_out": dict(sum((Counter(file["left_out"]) for file in self.files), Counter())),
            "layout": self.layout,
            "files": self.files,
        }


def read_dataset(
    data: Data,
    settings: FitSettings,
    build_schema: SchemaFactory,
    progress: ProgressCallback = ignore_progress,
) -> Dataset:
    dataset = build_dataset(load_inputs(data, settings, progress), settings, build_schema)
    if not (unread := list_unread_entries(data)):
        return dataset
    warning = (
        f"Not read from the directory: {format_values(unread)}. Subdirectories and files of other "
        "types are read only if they are named."
    )
    return replace(dataset, warnings=[warning, *dataset.warnings])


def build_dataset(inputs: Inputs, settings: FitSettings, build_schema: SchemaFactory) -> Dataset:
    schema, mapped_sheets, skipped = map_inputs(inputs, settings, build_schema)
    check_meanings(schema, settings)
    filters = Filters(settings)
    sheets = [
        read_trials(sheet, schema, columns, filters, settings) for sheet, columns in mapped_sheets
    ]
    warnings = [*filters.check_values(), *_list_warnings(sheets, skipped)]
    if not any(len(sheet.trials) for sheet in sheets):
        filtered = " that pass the keep and drop filters" if settings.keep or settings.drop else ""
        names = format_values([sheet.sheet.name for sheet in sheets])
        raise InputError(f"{names}: there are no trials{filtered}", "files")
    check_one_currency({unit for sheet in sheets for unit in sheet.units["reward"]})
    evidence = _join_sheets(sheets, schema, settings)
    if settings.drop_duplicates:
        evidence = _drop_duplicates(evidence)
    check_labels(evidence.trials)
    check_pooling(evidence)
    warnings += list_pairing_warnings(evidence) + list_file_name_warnings(evidence)
    check_offer_columns(evidence.trials, evidence.unused, settings)

    trials, unused = evidence.trials, evidence.unused
    participants = list_distinct(trials["participant"])
    sorted_participants = sorted(participants, key=get_natural_sort_key)
    if participants != sorted_participants or evidence.segments.max() != len(participants) - 1:
        ranks = trials["participant"].cast(pl.Enum(sorted_participants)).to_physical().to_numpy()
        order = ranks.argsort(kind="stable")
        trials, unused = trials[order], unused[order] if unused.width else unused
    layouts = [sheet.column_map.layout for sheet in sheets]
    layout = layouts[0] if all(layout == layouts[0] for layout in layouts) else None
    return Dataset(
        trials=trials,
        unused=unused,
        files=_describe_files(evidence, skipped, inputs),
        layout=layout.name if layout else None,
        cost_type=layout.cost_type if layout else None,
        is_questionnaire=inputs.offer_list is not None,
        warnings=warnings,
    )


def _join_sheets(sheets: Sequence[SheetTrials], schema: Schema, settings: FitSettings) -> Evidence:
    trials = pl.concat((sheet.trials for sheet in sheets), how="diagonal", rechunk=True)
    trials = trials.with_columns(merge_similar_ids(trials["participant"], settings))
    spellings: dict[str, str] = {}
    tables = []
    for sheet in sheets:
        columns = {"": sheet.parts}  # no unused column has an empty name
        for header, cells in sheet.unused.items():
            name = spellings.setdefault(normalize_header(header) or header, header)
            columns[header if name in sheet.unused or name in columns else name] = cells
        tables.append(pl.DataFrame(columns))
    unused = pl.concat(tables, how="diagonal", rechunk=True)
    parts = unused.drop_in_place("")
    # A role whose column was rejected in one file is treated as unused in all files.
    demoted = {role for sheet in sheets for role in sheet.rejected_roles} & set(trials.columns)
    if _has_numbered_runs(trials, settings):
        demoted.add("block")
    for role in sorted(demoted):
        cells = trials.drop_in_place(role).cast(pl.String)
        name = spellings.get(normalize_header(role), role)
        cells = unused[name].fill_null(cells) if name in unused.columns else cells
        unused = unused.with_columns(cells.alias(name)) if unused.width else cells.to_frame(name)
    _check_named_headers(sheets, settings)
    counts = pl.Series([len(sheet.trials) for sheet in sheets]).cum_sum()
    files = pl.zeros(len(trials), pl.UInt32, eager=True)
    if len(sheets) > 1:
        files = counts.search_sorted(pl.int_range(len(trials), eager=True), side="right")
    segments = trials["participant"].rle_id()
    return Evidence(trials, unused, files, parts, segments, sheets, schema, settings)


def _has_numbered_runs(trials: pl.DataFrame, settings: FitSettings) -> bool:
    """Return whether `block` only numbers the runs of one task, which are fitted together."""
    if "block" not in trials.columns or "cost_type" in trials.columns:
        return False
    is_numbered = trials["block"].unique().str.contains(r"^\d+([.,]0*)?$").all()
    return is_numbered and "block" not in list_assigned_roles(settings)


def _check_named_headers(sheets: Sequence[SheetTrials], settings: FitSettings) -> None:
    keys = {key for sheet in sheets for key in sheet.sheet.keys}
    for setting, names, valid_keys in (
        ("ignore", settings.ignore, keys),
        ("pool", settings.pool, keys | {"files", "runs"}),
    ):
        if unknown := [name for name in names if normalize_header(name) not in valid_keys]:
            raise InputError(f"no file has a column {unknown[0]!r}", setting)


def _drop_duplicates(evidence: Evidence) -> Evidence:
    is_duplicate = find_duplicates(evidence)
    for file, count in evidence.files.filter(is_duplicate).value_counts().iter_rows():
        evidence.sheets[file].left_out["duplicate"] += count
    return evidence.filter_rows(~is_duplicate)


def _list_warnings(sheets: Sequence[SheetTrials], skipped: Sequence[SkippedFile]) -> list[str]:
    warnings = []
    empty = [file.name for file in skipped if file.reason != "listed in skip_files"]
    empty += [sheet.sheet.name for sheet in sheets if sheet.trials.is_empty()]
    if empty:
        warnings.append(f"These files have no trials and were left out: {format_values(empty)}.")
    left_out = sum((sheet.left_out for sheet in sheets), Counter[str]())
    for reason, count in left_out.items():
        is_expected = reason in (NO_TRIAL, "repeated header") or reason.startswith(
            ("keep.", "drop.")
        )
        if not is_expected:
            warnings.append(f"Rows left out ({reason}): {count:,}.")
    rejected = {role: h for sheet in sheets for role, h in sheet.rejected_roles.items()}
    warnings += [
        f"The column {header!r} was not read as {role}, since its values do not suit that role."
        for role, header in rejected.items()
        if role != "rt_ms"
    ]
    if units := sorted({u for s in sheets for u in s.units["cost"] if DAYS.get(u, 1) != 1}):
        warnings.append(
            f"Costs in {format_values(units)} were converted to days (12 months = 365 days)."
        )
    first = sheets[0]
    is_single_participant = (
        first.column_map.layout and first.column_map.layout.has_file_per_participant
    )
    if len(sheets) == 1 and not (first.has_id or is_single_participant or first.sheet.part_starts):
        warnings.append(
            f"No column of {first.sheet.name} names the participant, so all its rows were read "
            "as one participant's. If they are not, map one with "
            f"{format_setting('columns.participant', 'HEADER')}."
        )
    return warnings


def _describe_files(
    evidence: Evidence, skipped: Sequence[SkippedFile], inputs: Inputs
) -> list[dict[str, Any]]:
    rows = pl.DataFrame({"file": evidence.files, "participant": evidence.trials["participant"]})
    segments = rows.filter(pl.any_horizontal(pl.all().ne_missing(pl.all().shift())))
    file_counts = evidence.files.rle().struct.unnest().select(file="value", trials="len")
    file_counts = file_counts.join(segments.group_by("file").n_unique(), "file")
    counts = {file: file_count for file, *file_count in file_counts.iter_rows()}
    files: list[dict[str, Any]] = []
    for index, sheet in enumerate(evidence.sheets):
        trial_count, participant_count = counts.get(index, (0, 0))
        files.append(
            {
                "name": sheet.sheet.name,
                "sha256": sheet.sheet.sha256,
                "participants": participant_count,
                "rows": trial_count,
                "rows_left_out": sheet.left_out.total(),
                "left_out": dict(sheet.left_out),
                "columns": sheet.columns,
                "constants": dict(sheet.column_map.constants),
                "note": "",
            }
        )
    others = [(file.name, file.sha256, f"skipped: {file.reason}") for file in skipped]
    if offers := inputs.offer_list:
        others.append((offers.name, offers.sha256, "list of offers"))
    for name, sha256, note in others:
        files.append(
            {"name": name, "sha256": sha256, "participants": 0, "rows": 0, "rows_left_out": 0}
            | {"left_out": {}, "columns": {}, "constants": {}, "note": note}
        )
    return files
