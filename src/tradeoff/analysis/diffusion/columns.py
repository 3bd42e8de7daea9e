"""The columns of a table of accept/reject trials, and which of them are attributes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from tradeoff.analysis.diffusion.settings import MAX_ATTRIBUTES, DiffusionSettings
from tradeoff.analysis.setting_notation import format_setting
from tradeoff.analysis.tables.cells import Column, has_value
from tradeoff.analysis.tables.numbers import (
    PERCENT,
    check_miss_codes,
    detect_decimal_mark,
    read_numbers,
    remove_missing_values,
    split_units,
)
from tradeoff.analysis.tables.reading import Dataset
from tradeoff.analysis.tables.schema import PARTICIPANT, Layout, Role, Schema, normalize_header
from tradeoff.analysis.tables.unused import INPUT_INDEX
from tradeoff.models.errors import InputError

DEFAULT_ATTRIBUTES = ("taste", "health")
DECISION_VALUES = ("own_value", "recipient_value")
FOOD_STUDY = "HajiHosseini and Hutcherson"
HDDM_LAYOUTS = ("HDDM", "HSSM", "HDDM or HSSM")
RESPONSE_TIME = Role("rt_ms", "duration", aliases=("rt",))
TIME_LIMIT = Role("time_limit_ms", "number", required=False)

_ROLES = (
    Role("choice", "code", meanings=("yes", "no")),
    RESPONSE_TIME,
    *(
        Role(name, "text", required=False)
        for name in ("condition", "item", "trial", "block", "version", "study_condition")
    ),
    TIME_LIMIT,
    Role("rating_scale", "number", required=False),
)
_RESPONSE_COLUMNS = {"rt_ms": "rt", "choice": "response"}
_RESPONSE_CODES = {"yes": ("1",), "no": ("0", "-1")}
_LAYOUTS = (
    Layout(
        FOOD_STUDY,
        columns={
            "participant": "subjIdx",
            "condition": "Instruction",
            "item": "Food",
            "choice": "Choice",
            "rt_ms": "RT",
        },
        codes={"yes": ("1", "2"), "no": ("-1", "-2")},
        rt_unit="s",
    ),
    Layout(
        "HDDM",
        {"participant": "subj_idx", **_RESPONSE_COLUMNS},
        _RESPONSE_CODES,
        "s",
        exclusive_codes=True,
    ),
    Layout(
        "HSSM",
        {"participant": "participant_id", **_RESPONSE_COLUMNS},
        _RESPONSE_CODES,
        "s",
        exclusive_codes=True,
    ),
    Layout("HDDM or HSSM", _RESPONSE_COLUMNS, _RESPONSE_CODES, "s", exclusive_codes=True),
)
_RESERVED_KEYS = {
    normalize_header(name) for role in (PARTICIPANT, *_ROLES) for name in (role.name, *role.aliases)
} | {"sessionstatus", normalize_header(INPUT_INDEX)}
# Numbers that count or score trials, and describe no item.
_METADATA_HEADER = re.compile(
    r"|response|paid|deadline\w*|correct|acc(uracy)?|seed|pilot|catch|lostfocus"
    r"|timestamp|timeelapsed|unnamed\d*|column\d*"
    r"|(trial|block|run|session|item|row|stim(ulus)?)?(s|id|no|nr|num|number|index|idx)?"
)
_EXPORT_KEYS = {"participant", "condition", "item", "trial", "choice", "rtms"}
_NUMBER = r"^[-+\u2212]?\p{Sc}?-?[\d.,]+([eE][-+]?\d+)? ?[%\p{Sc}]?$"


@dataclass(frozen=True, eq=False)
class Attributes:
    """`rows` has a numeric column for each of `names`. `is_inferred` if no setting named them."""

    rows: pl.DataFrame
    names: tuple[str, ...]
    is_inferred: bool


def build_accept_reject_schema(settings: DiffusionSettings, headers: Sequence[str]) -> Schema:
    """Return the schema. Candidate attributes are read as text until their values are inspected."""
    # jsPsych also writes `rt` and `response`, but in milliseconds.
    layouts = () if "trialtype" in headers else _LAYOUTS
    named = _find_named_attributes(settings, headers)
    if named is not None:
        optional = (DECISION_VALUES[1], *(named if "block" in headers else ()))
        roles = [Role(name, "number", nullable=name in optional) for name in named]
        return Schema((*_ROLES, *roles), layouts)
    used = (*_get_renamed_columns(settings).values(), *settings.keep, *settings.drop)
    used += (*settings.pool, *settings.ignore)
    reserved_keys = _RESERVED_KEYS | {normalize_header(header) for header in used}
    candidates = [
        h for h in headers if h not in reserved_keys and not _METADATA_HEADER.fullmatch(h)
    ]
    roles = [
        Role(name, "text", required=False, tentative=True)
        for name in candidates
        if candidates.count(name) == 1
    ]
    return Schema((*_ROLES, *roles), layouts)


def resolve_attributes(
    dataset: Dataset, rows: pl.DataFrame, settings: DiffusionSettings
) -> Attributes:
    """Return the attributes of `rows`, a subset of `dataset.trials`."""
    extra_columns = [name for name in rows.columns if normalize_header(name) not in _RESERVED_KEYS]
    candidates = [name for name in extra_columns if rows.schema[name] == pl.String]
    named = [name for name in extra_columns if name not in candidates]
    if named or settings.attributes == ():
        return Attributes(rows, tuple(named), is_inferred=False)
    inferred = {}
    for role in candidates:
        header = next(file["columns"][role] for file in dataset.files if role in file["columns"])
        numbers = _parse_attribute(rows[role], rows["choice"], header, settings)
        # A column that is constant within each participant, such as age, is not an attribute.
        values = pl.DataFrame({"participant": rows["participant"], "value": numbers}).drop_nulls()
        if len(values.unique()) > values["participant"].n_unique():
            name = re.sub(r"\W+", "_", header.casefold()).strip("_")
            inferred[name] = numbers
    if len(inferred) > MAX_ATTRIBUTES:
        raise InputError(
            f"{len(inferred)} columns could be attributes; name them with "
            f"{format_setting('attributes', ['A', 'B'])}",
            "attributes",
        )
    return Attributes(
        rows.drop(candidates).with_columns(**inferred), tuple(inferred), is_inferred=True
    )


def _find_named_attributes(
    settings: DiffusionSettings, headers: Sequence[str]
) -> tuple[str, ...] | None:
    """Return the attributes that the settings or headers name, or None if they must be inferred."""
    keys = {*headers, *map(normalize_header, (*settings.columns, *settings.constants))}
    if settings.family == "values":
        if settings.attributes is not None:
            raise InputError(
                f"the values family weighs {' and '.join(DECISION_VALUES)}; map them with "
                f"{format_setting('columns.own_value', 'HEADER')}, and leave attributes unset",
                "attributes",
            )
        return DECISION_VALUES
    if settings.attributes is not None:
        attribute_keys = [normalize_header(name) for name in settings.attributes]
        for name, key in zip(settings.attributes, attribute_keys, strict=True):
            if not key or key in {*_RESERVED_KEYS, "intercept"} or attribute_keys.count(key) > 1:
                raise InputError(
                    f"{name!r} cannot be an attribute: it is named twice or has another role",
                    "attributes",
                )
        return settings.attributes
    has_values = keys >= set(map(normalize_header, DECISION_VALUES))
    if keys >= set(DEFAULT_ATTRIBUTES):
        # An export may have further attributes beside the default two.
        is_export = set(headers) >= _EXPORT_KEYS | set(
            DEFAULT_ATTRIBUTES
        ) and not _get_renamed_columns(settings)
        other_keys = keys - _RESERVED_KEYS - set(DEFAULT_ATTRIBUTES)
        has_extra_attributes = any(not _METADATA_HEADER.fullmatch(key) for key in other_keys)
        return None if is_export and has_extra_attributes and not has_values else DEFAULT_ATTRIBUTES
    if has_values and settings.family is None:
        return DECISION_VALUES
    mapped_roles = {normalize_header(role) for role in _get_renamed_columns(settings)}
    return DEFAULT_ATTRIBUTES if mapped_roles & set(DEFAULT_ATTRIBUTES) else None


def _get_renamed_columns(settings: DiffusionSettings) -> dict[str, str]:
    """Return `settings.columns` without entries that map a role to its own name, as forms
    submit."""
    return {r: h for r, h in settings.columns.items() if normalize_header(r) != normalize_header(h)}


def _parse_attribute(
    cells: pl.Series, answers: pl.Series, header: str, settings: DiffusionSettings
) -> pl.Series:
    """Return `cells` as numbers, or all nulls if at most half of the values are numeric."""
    values = cells.filter(pl.select(has_value(pl.lit(cells))).to_series())
    if values.str.contains(_NUMBER).sum() <= len(values) / 2:
        return pl.Series([None] * len(cells), dtype=pl.Float64)
    column = Column(cells, header, "", pl.int_range(len(cells), eager=True))
    try:
        column = remove_missing_values(column, settings.missing_values)
        quantity = split_units(column, PERCENT, "attributes", is_money=True)
        mark = settings.decimal or detect_decimal_mark([quantity.column], ",")
        numbers = quantity.convert_units(read_numbers(quantity.column, mark, "attributes"))
        if not settings.missing_values:
            check_miss_codes(numbers, answers, column)
    except InputError as error:
        # The rows have been sorted by now, so the message must not name one.
        problem = str(error).partition("column ")[2]
        raise InputError(
            f"column {problem}; or name the attributes with "
            f"{format_setting('attributes', ['A', 'B'])}",
            error.field,
        ) from None
    return numbers
