"""The fields of a fit's form, derived from each analysis's settings schema."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from tradeoff.analysis.kind_settings import get_settings_type
from tradeoff.analysis.settings import FitSettings
from tradeoff.server.fits.advice import find_field_label, format_field_value

type FieldGroupName = Literal["main", "reading", "model"]

_MAIN_KEYS = ("cost_type", "method", "models")
_HINTS = {
    "method": "exact is the full posterior, and laplace approximates it as the VBA toolbox does.",
    "models": "Names, with commas between. Empty means all that apply.",
}
_OPTION_NOTES = {"ml": "maximum likelihood", "ms": "milliseconds", "s": "seconds"}


@dataclass(frozen=True)
class SettingField:
    """Rendered as a select if it has `options`, which are (value, label) pairs, and otherwise as
    a text input."""

    key: str
    label: str
    hint: str
    placeholder: str
    options: tuple[tuple[str, str], ...]
    group: FieldGroupName


def collect_fields(kinds: Iterable[str]) -> dict[SettingField, list[str]]:
    """Map each distinct field to the analysis kinds, among `kinds`, that have it."""
    fields: dict[SettingField, list[str]] = {}
    for kind in kinds:
        for field in _build_fields(kind):
            fields.setdefault(field, []).append(kind)
    keys = list(dict.fromkeys(field.key for field in fields))
    return dict(sorted(fields.items(), key=lambda item: keys.index(item[0].key)))


@cache
def _build_fields(kind: str) -> list[SettingField]:
    fields = []
    for key, schema in get_settings_type(kind).model_json_schema()["properties"].items():
        variants = [
            variant for variant in schema.get("anyOf", [schema]) if variant.get("type") != "null"
        ]
        if key == "kind" or any(variant.get("type", "object") == "object" for variant in variants):
            continue
        default = schema.get("default")
        default_text = "" if default is None else format_field_value(key, default)
        description = schema.get("description", "").replace("`", "")
        fields.append(
            SettingField(
                key=key,
                label=find_field_label(key) or key,
                hint=_HINTS[key] if key == "models" else description or _HINTS.get(key, ""),
                placeholder=default_text,
                options=tuple(_list_options(variants, default_text)),
                group=_get_group(key),
            )
        )
    return fields


def _list_options(variants: list[Mapping[str, Any]], default: str) -> Iterator[tuple[str, str]]:
    """Yield (value, label) pairs, or nothing unless every variant is an enumeration. The option
    for `default` has the empty value."""
    choices = [
        ["true", "false"] if variant["type"] == "boolean" else variant.get("enum")
        for variant in variants
    ]
    if not all(choices):
        return
    yield "", f"{_describe_option(default)} (default)" if default else "Automatic"
    for values in choices:
        yield from ((value, _describe_option(value)) for value in values or () if value != default)


def _describe_option(value: str) -> str:
    return f"{value}: {_OPTION_NOTES[value]}" if value in _OPTION_NOTES else value


def _get_group(key: str) -> FieldGroupName:
    if key in _MAIN_KEYS:
        return "main"
    return "reading" if key in FitSettings.model_fields and key != "seed" else "model"
