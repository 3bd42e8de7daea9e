"""Preview a file's columns and first rows, so that a user can map columns to roles."""

from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches

import polars as pl

from tradeoff.analysis.fitting import get_analysis
from tradeoff.analysis.settings import FitSettings
from tradeoff.analysis.tables.cells import clean_cells
from tradeoff.analysis.tables.files import Data, list_sources
from tradeoff.analysis.tables.inputs import Inputs, load_inputs
from tradeoff.analysis.tables.mapping import map_columns
from tradeoff.analysis.tables.reading import build_dataset
from tradeoff.analysis.tables.schema import Role, normalize_header
from tradeoff.analysis.tables.sheet import ROW
from tradeoff.models.errors import InputError

_MAX_DISTINCT_VALUES = 12
_MAX_CELL_LENGTH = 200


@dataclass(frozen=True)
class Preview:
    """A preview of the first input file. A questionnaire is joined to its offer list.

    `columns` is the mapping that a fit would use, and `suggested` adds headers that are similar to
    a `missing` role. `values` has the distinct values of each column with at most
    `_MAX_DISTINCT_VALUES`. `problem` is the error message from reading the file with these
    settings, or empty if there is none.
    """

    file: str
    headers: tuple[str, ...]
    rows: list[tuple[str | None, ...]]
    row_count: int
    values: dict[str, list[str]]
    layout: str | None
    cost_type: str | None
    roles: tuple[Role, ...]
    columns: dict[str, str]
    missing: tuple[str, ...]
    suggested: dict[str, str]
    problem: str
    problem_field: str


def build_preview(settings: FitSettings, data: Data, rows: int = 10) -> Preview:
    """Raise InputError only if the file is not a table or `settings` name an absent column."""
    inputs = _load_first_input(data, settings)
    sheet, analysis = inputs.get_largest_sheet(), get_analysis(settings)
    schema = analysis.build_schema(settings, sheet.keys)
    column_map = map_columns(sheet, schema, settings)
    columns = {role: sheet.headers[index] for role, index in column_map.columns.items()}
    unmapped_headers = {
        normalize_header(header): header
        for header in sheet.headers
        if header not in columns.values()
    }
    suggested = dict(columns)
    for role in column_map.missing:
        if matches := get_close_matches(
            normalize_header(role.name), unmapped_headers, n=1, cutoff=0.75
        ):
            suggested[role.name] = unmapped_headers.pop(matches[0])
    problem = InputError("")
    try:
        build_dataset(inputs, settings, analysis.build_schema)
    except InputError as error:
        problem = error
    cells = sheet.cells.drop(ROW)
    distinct = zip(sheet.headers, map(_list_distinct_values, cells), strict=True)
    return Preview(
        file=sheet.name,
        headers=sheet.headers,
        rows=_normalize_cells(cells.head(rows)).rows(),
        row_count=len(cells),
        values={
            header: sorted(values)
            for header, values in distinct
            if len(values) <= _MAX_DISTINCT_VALUES
        },
        layout=column_map.layout.name if column_map.layout else None,
        cost_type=column_map.layout.cost_type if column_map.layout else None,
        roles=schema.all_roles,
        columns=columns,
        missing=tuple(role.name for role in column_map.missing),
        suggested=suggested,
        problem=str(problem),
        problem_field=problem.field,
    )


def _load_first_input(data: Data, settings: FitSettings) -> Inputs:
    """Load only the first source, unless it is a questionnaire or offer list that needs a join."""
    sources = [source for _, source in list_sources(data)]
    inputs = load_inputs(sources[:1] if len(sources) > 1 else data, settings)
    if len(sources) > 1 and "choice" not in inputs.get_largest_sheet().keys:
        with suppress(InputError):
            if (joined_inputs := load_inputs(data, settings)).offer_list:
                return joined_inputs
    return inputs


def _normalize_cells(cells: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([clean_cells(column).str.head(_MAX_CELL_LENGTH) for column in cells])


def _list_distinct_values(column: pl.Series) -> pl.Series:
    """Deduplicate before normalizing, because most columns have few distinct values."""
    return _normalize_cells(column.unique().to_frame()).to_series().drop_nulls().unique()
