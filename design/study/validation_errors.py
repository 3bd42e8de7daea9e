"""Validation errors as a list of field paths and messages."""

import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tradeoff.models.errors import InputError
lazy from tradeoff.design.study.study import Study

_MAX_PROBLEMS = 20
_NUMBER_MESSAGE, _INTEGER_MESSAGE = "must be a number", "must be a whole number"
_TABLE_MESSAGE = "must be a table of keys and values"
# Keyed by pydantic's error type. The placeholders are keys of the error's context.
_MESSAGES = {
    "missing": "is required",
    "extra_forbidden": "is not a known key",
    "finite_number": "must be a finite number, not NaN or infinity",
    "greater_than": "must be more than {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be less than {lt}",
    "less_than_equal": "must be at most {le}",
    "multiple_of": "must be a multiple of {multiple_of}",
    "literal_error": "must be {expected}",
    "enum": "must be {expected}",
    "string_too_short": "must have at least {min_length} characters",
    "string_too_long": "must have at most {max_length} characters",
    "string_pattern_mismatch": "is not in the expected format",
    "string_unicode": "must be valid Unicode text",
    "string_type": "must be text, in quotes",
    "too_short": "must have at least {min_length} entries",
    "too_long": "must have at most {max_length} entries, not {actual_length}",
    "none_required": "must be left out",
    "int_parsing_size": "is too large",
    **dict.fromkeys(("float_type", "float_parsing"), _NUMBER_MESSAGE),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), _INTEGER_MESSAGE),
    **dict.fromkeys(("bool_type", "bool_parsing"), "must be true or false"),
    **dict.fromkeys(("list_type", "tuple_type", "set_type"), "must be a list"),
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type"), _TABLE_MESSAGE),
}
# How pydantic names a member of an untagged union, or a dict's key, in an error's location.
_TYPE_STEP = re.compile(r"constrained-\w+|[\w-]*\[.*]")
# Keyed by the start of the TOML or JSON parser's message. The first match is used.
_SYNTAX_ADVICE = {
    "Invalid value": 'a value is missing or malformed; put text in quotes, as in title = "Choices"',
    "Expected '='": "write each setting as key = value",
    "Expected newline": "something follows the value; write decimals with a point, and put text "
    "in quotes",
    "Expected ']": "the heading's brackets are not closed",
    "Cannot": "this key or heading is given twice; keep one",
    "Duplicate": "this key is given twice; keep one",
    "Unclosed array": "a list lacks a comma or its closing ]",
    "Unclosed inline table": "a table lacks a comma or its closing }",
    "Illegal character": 'close the quotes on this line, or put text of several lines in """',
    "Found invalid character": "close the quotes on this line",
    "Unterminated string": "the quotes are not closed",
    'Expected "': "the quotes are not closed",
    "Unescaped": "write a backslash in text as two backslashes",
    "Invalid \\": "write a backslash in text as two backslashes",
    "Invalid statement": "a line must be key = value, a [heading] or a # comment",
    "Invalid initial character": "a key or heading is missing its name",
    "Expecting value": "a value is missing or malformed; put text in double quotes",
    "Expecting property name": "a key in double quotes or a closing } is missing",
    "Expecting ','": "a comma or a closing bracket is missing here or on the line above",
    "Expecting ':'": "put a colon between the key and its value",
    "Illegal trailing comma": "remove the comma after the last entry",
    "Invalid control character": "close the quotes on this line, or write a line break as \\n",
    "Extra data": "there is more text after the study's closing }",
}
_MISPLACED_MESSAGE = (
    "is a key of the whole study; move it to the top, above [[blocks]] and any [heading]"
)
_PATTERN_MESSAGES = {
    "^[A-Za-z0-9]": "may hold only letters, digits, - and _, and must start with a letter or digit",
    "^[A-Za-z]{3}": "must be a currency's three letters, such as GBP",
    "^[^": "must not hold control characters",
    "^[a-z][a-z0-9_]": "may hold only lower-case letters, digits and _, starting with a letter",
    "^(https://|data:": "must be a web address that starts with https://, or a data:image/ "
    "address; participants cannot load a local path",
    "^https?": "must be a web address that starts with https:// or http://",
}


class Problem(NamedTuple):
    field: str
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


def parse_validation_errors(errors: Iterable[Mapping[str, Any]]) -> list[Problem]:
    """Convert pydantic's errors. Union tags, written <like this>, are removed from the paths."""
    results: list[Problem] = []
    for error, _ in zip(errors, range(_MAX_PROBLEMS), strict=False):
        path = [str(step) for step in error["loc"] if not _is_union_step(str(step))]
        context = error.get("ctx", {})
        message = describe_validation_error(error)
        if isinstance(cause := context.get("error"), InputError):
            path, message = [*path, cause.field], str(cause)
        elif error["type"] == "extra_forbidden" and isinstance(error["input"], InputError):
            message = _MISPLACED_MESSAGE if _is_misplaced(path) else str(error["input"])
        elif error["type"] == "list_type" and isinstance(error["input"], dict):
            heading = ".".join(step for step in path if not step.isdigit())
            message = f"must be a list; in TOML, head each one [[{heading}]], with two brackets"
        field = ".".join(filter(None, path))
        if results and results[-1].field == field and message != results[-1].message:
            # Each member of a union reports its own error.
            message = f"{results.pop().message}, or {message.removeprefix('must ')}"
        results.append(Problem(field, message))
    return results


def describe_validation_error(error: Mapping[str, Any]) -> str:
    """One of pydantic's errors, worded to follow the field's name."""
    context = error.get("ctx", {})
    for prefix, message in _PATTERN_MESSAGES.items():
        if context.get("pattern", "").startswith(prefix):
            return message
    if context.get("min_length") == 1:
        is_text = error["type"] == "string_too_short"
        return "must not be empty" if is_text else "must have at least 1 entry"
    if error["type"] not in _MESSAGES or isinstance(error.get("input"), bytes):
        return str(error["msg"]).removeprefix("Value error, ")
    limits = {key: _format_limit(value) for key, value in context.items()}
    return _MESSAGES[error["type"]].format_map(limits)


def describe_syntax_error(error: BaseException) -> str:
    """Return a parse error's message, with the line number, an excerpt and a remedy."""
    if isinstance(error, UnicodeDecodeError):
        return "is not UTF-8 text; save it from a text editor, with the encoding UTF-8"
    if not isinstance(error, tomllib.TOMLDecodeError | json.JSONDecodeError):
        return "is nested too deeply, or holds a number that is too long"
    matches = (text for prefix, text in _SYNTAX_ADVICE.items() if error.msg.startswith(prefix))
    advice = next(matches, "check its quotes, commas and brackets")
    line = error.doc.split("\n")[error.lineno - 1]
    excerpt = line[max(error.colno - 60, 0) : error.colno + 20].strip()
    return f"line {error.lineno}{f' ({excerpt})' if excerpt else ''} cannot be read: {advice}"


def _format_limit(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}".removesuffix(".0")
    return str(value).replace("False", "false").replace("True", "true")


def _is_union_step(step: str) -> bool:
    return step.startswith("<") or bool(_TYPE_STEP.fullmatch(step))


def _is_misplaced(path: list[str]) -> bool:
    """Whether a top-level key is inside a table, as TOML assigns keys to the preceding heading. In
    `wording`, such a key is more likely a misspelling."""
    study_keys = Study.model_fields.keys() - {"wording"}
    return len(path) > 1 and path[0] in study_keys and path[-1] in Study.model_fields
