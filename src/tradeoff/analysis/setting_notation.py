"""Format a setting in the notation of the active interface.

An error or warning never hard-codes `--set` or a keyword. It calls `format_setting`, whose
result reads after "use" or "with":

    f"map it with {format_setting('columns.phase', 'session')}"

| formatter | result |
| --- | --- |
| `format_keywords` (the default) | `columns={"phase": "session"}` |
| `format_options` | `--column phase=session` |
| `format_json` | `"columns": {"phase": "session"}` |
| `format_assignments` | `columns.phase=session` |

An interface selects its formatter around the call that may produce the message, in the process and
thread that run it: `with use_formatter(format_options): fit(...)`. A form with its own field labels
passes its own `Formatter`. Messages are plain strings afterwards, so they can be pickled or stored.
"""

import json
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

type SettingValue = str | float | bool | Sequence[str]
type Formatter = Callable[[Mapping[str, SettingValue]], str]
"""Takes values by dotted key, such as `{"codes.low": "0", "codes.high": "1"}`."""

_DEDICATED_OPTIONS = {"cost_type": "--cost-type", "models": "--models", "method": "--method"}


def format_setting(key: str, value: SettingValue) -> str:
    return format_settings({key: value})


def format_settings(settings: Mapping[str, SettingValue]) -> str:
    """Format settings that must be passed together, with the active formatter."""
    return _formatter.get()(settings)


@contextmanager
def use_formatter(formatter: Formatter) -> Iterator[None]:
    token = _formatter.set(formatter)
    try:
        yield
    finally:
        _formatter.reset(token)


def format_keywords(settings: Mapping[str, SettingValue]) -> str:
    """Format `settings` as keyword arguments of `fit`."""
    return ", ".join(
        f"{key}={value if isinstance(value, bool) else _dump_json(value)}"
        for key, value in _nest_keys(settings).items()
    )


def format_json(settings: Mapping[str, SettingValue]) -> str:
    """Format `settings` as members of the `settings` object of an HTTP request."""
    return _dump_json(_nest_keys(settings))[1:-1]


def format_assignments(settings: Mapping[str, SettingValue]) -> str:
    """Format `settings` as KEY=VALUE lines for a form's "More settings" field."""
    return " and ".join(f"{key}={_format_value(value)}" for key, value in settings.items())


def format_options(settings: Mapping[str, SettingValue]) -> str:
    """Format `settings` as shell-quoted command-line options."""
    options = []
    for key, value in settings.items():
        text = _format_value(value)
        if key in _DEDICATED_OPTIONS:
            options += [_DEDICATED_OPTIONS[key], text]
        elif key.startswith("columns."):
            options += ["--column", f"{key.removeprefix('columns.')}={text}"]
        else:
            options += ["--set", f"{key}={text}"]
    return shlex.join(options)


def _format_value(value: SettingValue) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Sequence):
        return ",".join(value)
    return json.dumps(value)


def _nest_keys(settings: Mapping[str, SettingValue]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in settings.items():
        parent, dot, child = key.partition(".")
        nested[parent] = nested.get(parent, {}) | {child: value} if dot else value
    return nested


def _dump_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


_formatter: ContextVar[Formatter] = ContextVar("formatter", default=format_keywords)
