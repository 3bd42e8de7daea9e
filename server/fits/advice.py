"""Formatting the settings in a fit's messages, as API request keys or as dashboard form fields."""

from collections.abc import Mapping
from typing import Literal

from tradeoff.analysis.setting_notation import (
    Formatter,
    SettingValue,
    format_assignments,
    format_json,
)

Interface = Literal["api", "dashboard"]

_LABELS = {"rt_unit": "Response time unit", "decimal": "Decimal mark"}
_LABELS_BY_PARENT = {
    "columns": "Column for {}",
    "constants": "Fixed value for {}",
    "codes": "Values that mean {}",
}


def find_field_label(key: str) -> str | None:
    """Return the form label for a dotted setting `key`, or None if it is entered as KEY=VALUE."""
    parent, _, child = key.partition(".")
    if not child:
        return _LABELS.get(key, key.replace("_", " ").capitalize())
    return _LABELS_BY_PARENT[parent].format(child) if parent in _LABELS_BY_PARENT else None


def format_field_value(key: str, value: SettingValue) -> str:
    """Return `value` as it is entered in the form field for `key`."""
    return format_assignments({key: value}).removeprefix(f"{key}=")


def format_form_fields(settings: Mapping[str, SettingValue]) -> str:
    return " and ".join(
        f"“{label}” = “{format_field_value(key, value)}”"
        if (label := find_field_label(key))
        else f"the line “{format_assignments({key: value})}” in “More settings”"
        for key, value in settings.items()
    )


FORMATTERS: dict[Interface, Formatter] = {"api": format_json, "dashboard": format_form_fields}
