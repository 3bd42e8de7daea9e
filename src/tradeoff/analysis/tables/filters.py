"""Apply the `keep` and `drop` settings to each sheet, and track the values that match no row."""

import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence

import polars as pl

from tradeoff.analysis.setting_notation import format_setting
from tradeoff.analysis.settings import FitSettings
from tradeoff.analysis.tables.cells import (
    format_values,
    list_distinct,
    normalize_code,
    read_labels,
    rejoin_labels,
)
from tradeoff.analysis.tables.identity import normalize_id
from tradeoff.analysis.tables.mapping import PARTICIPANT_HEADER, get_column_index
from tradeoff.analysis.tables.schema import normalize_header
from tradeoff.analysis.tables.sheet import Sheet
from tradeoff.models.errors import InputError


class Filters:
    """A filter names a header or a role. Ids are compared as text, and other values after
    `normalize_code`."""

    def __init__(self, settings: FitSettings) -> None:
        self._merges_ids = settings.similar_ids == "same"
        self._values = {
            f"{setting}.{header}": [unicodedata.normalize("NFC", value) for value in values]
            for setting, filters in (("keep", settings.keep), ("drop", settings.drop))
            for header, values in filters.items()
        }
        self._unmatched = {field: list(values) for field, values in self._values.items()}
        self._similar_ids: dict[str, dict[str, str]] = {field: {} for field in self._values}

    def find_rejected(
        self, sheet: Sheet, columns: Mapping[str, int], by_role: Mapping[str, pl.Series]
    ) -> Iterator[tuple[str, pl.Series]]:
        """Yield each filter's setting key, and a mask of the rows that it excludes."""
        roles = {normalize_header(name): name for name in by_role}
        for field, values in self._values.items():
            setting, _, header = field.partition(".")
            key = normalize_header(header)
            is_derived_id = header == "participant" and header not in columns
            if key in roles and (key not in sheet.keys or is_derived_id):
                cells, is_id = by_role[roles[key]], key == "participant"
            elif (index := get_column_index(sheet, header, field)) == columns.get("participant"):
                cells, is_id = by_role["participant"], True
            else:
                cells, is_id = sheet.cells[str(index)], bool(PARTICIPANT_HEADER.fullmatch(key))
            cells = read_labels(cells).fill_null("")
            is_listed = cells.is_in(self._match_cells(field, values, list_distinct(cells), is_id))
            yield field, ~is_listed if setting == "keep" else is_listed

    def _match_cells(
        self, field: str, values: Sequence[str], cells: Sequence[str], is_id: bool
    ) -> list[str]:
        to_key: Callable[[str], str] = normalize_code
        if is_id:
            to_key = normalize_id if self._merges_ids else str
            self._similar_ids[field] |= {normalize_id(cell): cell for cell in cells}
        keys = set(map(to_key, rejoin_labels(values, cells)))
        matched = [cell for cell in cells if to_key(cell) in keys]
        matched_keys = {
            to_key(segment.strip()) for cell in matched for segment in (cell, *cell.split(","))
        }
        self._unmatched[field] = [
            v for v in self._unmatched[field] if to_key(v) not in matched_keys
        ]
        return matched

    def check_values(self) -> list[str]:
        """Return warnings for values that match no row. Raise InputError for an id that differs
        from a row's id only in case or leading zeros."""
        for field, values in self._unmatched.items():
            for value in values:
                if similar := self._similar_ids[field].get(normalize_id(value)):
                    raise InputError(
                        f"no row has the id {value!r}, and ids are compared as text; did you "
                        f"mean {format_setting(field, similar)}?",
                        field,
                    )
        return [
            f"{field}: no row has {format_values(values)}. Check the spelling."
            for field, values in self._unmatched.items()
            if values
        ]
