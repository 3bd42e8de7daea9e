"""Map columns to roles: from the settings, from a recognised layout, or by header."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches

import polars as pl

from tradeoff.analysis.setting_notation import format_setting
from tradeoff.analysis.settings import FitSettings
from tradeoff.analysis.tables.cells import format_values, normalize_code
from tradeoff.analysis.tables.schema import Layout, Role, Schema, normalize_header
from tradeoff.analysis.tables.sheet import Sheet, remove_suffix
from tradeoff.models.errors import InputError

JSPSYCH = "jsPsych"
PARTICIPANT_HEADER = re.compile(
    r"(subj(ect)?|participant|worker|prolific|mturk|sona|user|person|respondent|patient|ppt)"
    r"(|(private|public)?p?id|idx|no|nr|num|number|code|name)|(sub|pp|vp)(id|no|nr|num)"
)
# These may also number trials or items, so they count only where no column is the participant.
POSSIBLE_ID_HEADER = re.compile(
    r"([psu]|record|study)?id|(sub|sbj|ppn?|vpn?|proband)(id|no|nr|num|code)?|code|name|.*uuid"
)
_JSPSYCH_HEADERS = {"trialtype", "trialindex"}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class ColumnMap:
    """`columns` maps the name of a role, or of its complement, to a column index.

    `constants` includes the values that `file_pattern` extracts from the file name.
    """

    columns: Mapping[str, int]
    constants: Mapping[str, str]
    codes: Mapping[str, tuple[str, ...]]
    rt_unit: str | None
    layout: Layout | None
    missing: tuple[Role, ...]
    has_exclusive_codes: bool

    @property
    def is_jspsych(self) -> bool:
        return self.layout is not None and self.layout.name == JSPSYCH


def map_columns(sheet: Sheet, schema: Schema, settings: FitSettings) -> ColumnMap:
    layout = _detect_layout(set(sheet.keys), schema)
    keys = set(sheet.keys) - set(map(normalize_header, settings.ignore))
    configured = _key_by_role(settings.columns, schema, "columns")
    constants = _key_by_role(settings.constants, schema, "constants")
    from_file_name = _key_by_role(
        _match_file_pattern(sheet, settings.file_pattern), schema, "file_pattern"
    )
    if conflicts := configured.keys() & constants.keys():
        raise InputError(
            f"{min(conflicts)} has both a column and a constant; set only one", "constants"
        )
    if conflicts := from_file_name.keys() & {*configured, *constants}:
        raise InputError(
            f"{min(conflicts)} is set by file_pattern; unset its column or constant", "file_pattern"
        )
    constants |= from_file_name
    columns = {
        role: get_column_index(sheet, h, f"columns.{role}") for role, h in configured.items()
    }
    layout_columns = layout.columns if layout else {}
    missing = []
    for role in schema.all_roles:
        names = [role.name, role.complement] if role.complement else [role.name]
        if assigned := [name for name in names if name in columns or name in constants]:
            if len(assigned) > 1:
                field = f"{'columns' if role.name in columns else 'constants'}.{role.name}"
                raise InputError(f"give {' or '.join(assigned)}, not both", field)
            continue
        candidates = [
            (role.name, h) for h in (layout_columns.get(role.name), role.name, *role.aliases) if h
        ]
        if layout and layout.name == JSPSYCH:
            candidates.sort(key=lambda candidate: candidate[1] != role.name)
        for name, header in (*candidates, *((name, name) for name in names[1:])):
            if normalize_header(header) in keys:
                index = get_column_index(sheet, header, f"columns.{name}")
                if index not in columns.values():
                    columns[name] = index
                    break
        else:
            if role.required:
                missing.append(role)
        if role.name == "participant" and role.name not in columns:
            columns |= _find_participant(sheet, keys, columns)

    def has_layout_column(role: Role) -> bool:
        key = sheet.keys[columns[role.name]] if role.name in columns else ""
        return role.name in layout_columns and key == normalize_header(layout_columns[role.name])

    # A layout's codes and units apply only to the columns that it defines.
    codes, rt_unit, has_exclusive_codes = settings.codes, settings.rt_unit, False
    for role in schema.roles:
        if (
            layout
            and role.type == "code"
            and has_layout_column(role)
            and codes.keys() <= {"missed"}
        ):
            missed = set(map(normalize_code, codes.get("missed", ())))
            codes = codes | {
                meaning: tuple(code for code in layout_codes if normalize_code(code) not in missed)
                for meaning, layout_codes in layout.codes.items()
            }
            has_exclusive_codes = layout.exclusive_codes
        if role.type == "duration" and role.name in columns and rt_unit is None:
            if layout and has_layout_column(role):
                rt_unit = layout.rt_unit
            elif role.name in settings.columns or sheet.keys[columns[role.name]].endswith("ms"):
                rt_unit = "ms"
    return ColumnMap(
        columns, constants, codes, rt_unit, layout, tuple(missing), has_exclusive_codes
    )


def list_assigned_roles(settings: FitSettings) -> set[str]:
    """Return the keys of the roles that the settings take from a column or the file name."""
    from_file_name = _PLACEHOLDER.findall(settings.file_pattern or "")
    return set(map(normalize_header, (*settings.columns, *from_file_name)))


def require_roles(sheet: Sheet, column_map: ColumnMap) -> None:
    if not column_map.missing:
        return
    names = [role.name for role in column_map.missing]
    message = (
        f"{sheet.name} has no column for {', '.join(names)}. Its headers are "
        f"{format_values(sheet.headers, 30)}. Map one with "
        f"{format_setting(f'columns.{names[0]}', 'HEADER')}, or set a constant with "
        f"{format_setting(f'constants.{names[0]}', 'VALUE')}"
    )
    if complements := [role.complement for role in column_map.missing if role.complement]:
        message += f". A chance of winning is mapped as {' or '.join(complements)}"
    raise InputError(message, f"columns.{names[0]}")


def get_column_index(sheet: Sheet, header: str, field: str) -> int:
    """Return the index of `header`, matched exactly or else by its key. Raises InputError unless
    exactly one column matches."""
    key = normalize_header(header)
    indexes = [i for i, h in enumerate(sheet.headers) if h == header] or [
        i for i, sheet_key in enumerate(sheet.keys) if key and sheet_key == key
    ]
    if not indexes:
        close_matches = get_close_matches(header, sheet.headers, n=1)
        hint = (
            f"did you mean {close_matches[0]!r}?"
            if close_matches
            else f"it has {format_values(sheet.headers, 30)}"
        )
        raise InputError(f"{sheet.name} has no column {header!r}; {hint}", field)
    if len(indexes) > 1:
        raise InputError(
            f"{sheet.name} has {len(indexes)} columns named {header!r}; rename all but one", field
        )
    return indexes[0]


def _find_participant(sheet: Sheet, keys: set[str], columns: Mapping[str, int]) -> dict[str, int]:
    """Find a column that matches PARTICIPANT_HEADER and holds several ids in several rows each."""
    for index, key in enumerate(sheet.keys):
        if key in keys and index not in columns.values() and PARTICIPANT_HEADER.fullmatch(key):
            ids = sheet.cells[str(index)].drop_nulls()
            if 1 < ids.n_unique() <= len(ids) / 2:
                return {"participant": index}
    return {}


def _match_file_pattern(sheet: Sheet, pattern: str | None) -> dict[str, str]:
    """Return the value of each `{role}`. `pattern` must match the end of the path without its
    suffix."""
    if not pattern:
        return {}
    segments = _PLACEHOLDER.split(remove_suffix(pattern))
    roles = segments[1::2]
    literals = ("[^/]*".join(map(pl.escape_regex, segment.split("*"))) for segment in segments[::2])
    # Polars matches in linear time, whatever the pattern.
    regex = f"(?:^|/){'([^/]+?)'.join(literals)}$"
    values = pl.Series([remove_suffix(sheet.path)]).str.extract_groups(regex).struct.unnest().row(0)
    if None in values:
        raise InputError(f"the name {sheet.name!r} does not match {pattern!r}", "file_pattern")
    return dict(zip(roles, values, strict=True))


def _detect_layout(keys: set[str], schema: Schema) -> Layout | None:
    for layout in schema.layouts:
        if keys >= {normalize_header(header) for header in layout.columns.values()}:
            return layout
    if not keys >= _JSPSYCH_HEADERS:
        return None
    columns = {role.name: "rt" for role in schema.roles if role.type == "duration"}
    return Layout(
        JSPSYCH, columns | {"choice": "response"}, rt_unit="ms", has_file_per_participant=True
    )


def _key_by_role(values: Mapping[str, str], schema: Schema, field: str) -> dict[str, str]:
    if not values:
        return {}
    names = [name for role in schema.all_roles for name in (role.name, role.complement) if name]
    role_by_key = {"rt": "rt_ms"} if "rt_ms" in names else {}
    role_by_key |= {normalize_header(name): name for name in names}
    for name in values:
        if normalize_header(name) not in role_by_key:
            raise InputError(
                f"{name!r} is not a role in this analysis; use one of {', '.join(names)}",
                field if field == "file_pattern" else f"{field}.{name}",
            )
    return {role_by_key[normalize_header(name)]: value for name, value in values.items()}
