"""A job's settings as form fields: inputs named settings.KEY, and KEY=VALUE lines in `more`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from starlette.datastructures import FormData

from tradeoff.analysis.settings import parse_assignments
from tradeoff.analysis.simulation.settings import SimulationSettings
from tradeoff.models.errors import InputError
from tradeoff.server.dashboard.page import Page
from tradeoff.server.fits.advice import find_field_label, format_field_value
from tradeoff.server.fits.messages import Fit
from tradeoff.server.fits.validation import parse_request_settings


def parse_form_settings(page: Page) -> dict[str, Any]:
    try:
        return parse_assignments([*list_field_assignments(page), *_list_assignment_lines(page)])
    except InputError as error:
        raise InputError(str(error), "more") from None


def list_field_assignments(page: Page) -> list[str]:
    """Return KEY=VALUE for each non-empty settings field."""
    names = [
        name for name in page.form if name.startswith("settings.") and page.get_text(name).strip()
    ]
    return [f"{name.removeprefix('settings.')}={page.get_text(name)}" for name in names]


def flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield dotted keys and their values, formatted as in a KEY=VALUE line."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from flatten_settings(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            yield prefix + key, format_field_value(key, list(map(str, value))) or "none"
        elif value is not None:
            yield prefix + key, format_field_value(key, value)


def get_changed_settings(fit: Fit) -> dict[str, Any]:
    default_settings = (
        SimulationSettings() if fit.kind == "simulation" else parse_request_settings(fit.kind, {})
    )
    defaults = default_settings.model_dump(mode="json")
    return {key: value for key, value in fit.settings.items() if value != defaults.get(key)}


def fill_form(page: Page, fit: Fit, has_field: Callable[[str], object] = find_field_label) -> None:
    """Set `page.form` to the values that would rerun `fit`. Keys for which `has_field` is false
    go in the field `more`."""
    source = {"uploads": " ".join(fit.uploads), "session": fit.session, "excluded": fit.excluded}
    values = dict(flatten_settings(get_changed_settings(fit)))
    fields = {name: str(value) for name, value in source.items() if value}
    fields |= {f"settings.{key}": value for key, value in values.items() if has_field(key)}
    lines = [f"{key}={value}" for key, value in values.items() if not has_field(key)]
    page.form = FormData({"kind": fit.kind, "more": "\n".join(lines), **fields})


def locate_field(page: Page, field: str) -> str:
    """Return the name of the form field that holds the error path `field`, or an empty string."""
    if not field.startswith("settings."):
        return field if field in ("kind", "more") else ""
    parts = field.removeprefix("settings.").split(".")
    assigned_keys = [line.partition("=")[0].strip() for line in _list_assignment_lines(page)]
    # The error path may be longer than the key, for example by a list index.
    for length in range(len(parts), 0, -1):
        key = ".".join(parts[:length])
        if key in assigned_keys:
            return "more"
        if f"settings.{key}" in page.form or (length == 2 and find_field_label(key)):
            return f"settings.{key}"
    return "more" if any(key.partition(".")[0] == parts[0] for key in assigned_keys) else ""


@contextmanager
def locate_settings_errors(page: Page) -> Iterator[None]:
    """Re-raise an `InputError` that names a setting under the form field that holds that
    setting."""
    try:
        yield
    except InputError as error:
        field = f"settings.{error.field.partition('.')[0]}"
        if field in page.form:
            raise InputError(str(error), field) from None
        message = str(error) if error.field == "more" else error.format_with_field()
        raise InputError(message, "more") from None


def _list_assignment_lines(page: Page) -> list[str]:
    return list(filter(str.strip, page.get_text("more").split("\n")))
