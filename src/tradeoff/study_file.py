"""Reading a study from TOML or JSON, and the study templates that ship with tradeoff."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from tradeoff.decoding import decode_text
from tradeoff.design.study.study import Study
from tradeoff.design.study.validation_errors import Problem, parse_validation_errors
from tradeoff.models.errors import InputError

MAX_STUDY_BYTES = 8 * 2**20

_OFFER_LIST_PATTERN = re.compile(r'\b((?:reward|cost)_(?:low|high))"?\s*[=:]\s*\[([\d\s.,]*)\]')
_GROUPED_NUMBER_PATTERN = re.compile(r"(?<![\d.])[1-9]\d{0,2}(,\d{3})+\b")
type StudySource = Study | Mapping[str, Any] | str | os.PathLike[str]

_TEMPLATE_DIRECTORY = files("tradeoff") / "templates"


class StudyError(InputError):
    """An invalid study. `problems` has an entry for each invalid field."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


def load_study(source: StudySource) -> Study:
    """Validate a study, given as the path of a TOML or JSON file or as a dict in the file's keys.

    Raises InputError, which lists every invalid field.
    """
    if isinstance(source, Study):
        return source
    if isinstance(source, Mapping):
        return check_study(dict(source))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"study must be a path or a dict, not {type(source).__name__}", "study")
    try:
        return read_study(Path(source))
    except OSError as error:
        raise InputError(
            f"study {os.fspath(source)!r} cannot be read: {error.strerror}", "study"
        ) from None


def read_study(path: Path) -> Study:
    with path.open("rb") as file:
        return parse_study(file.read(MAX_STUDY_BYTES + 1), path.name)


def parse_study(content: bytes, name: str) -> Study:
    """Parse `content` as JSON if `name` ends in .json, and otherwise as TOML."""
    if len(content) > MAX_STUDY_BYTES:
        raise InputError(f"exceeds the limit of {MAX_STUDY_BYTES:,} bytes for a study file", name)
    is_json = name.lower().endswith(".json")
    try:
        text = decode_text(content)
        _check_thousands_separators(text)
        values = json.loads(text) if is_json else tomllib.loads(text)
    except StudyError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"is not {'JSON' if is_json else 'TOML'} in UTF-8 or UTF-16: {error}", name
        ) from None
    return check_study(values)


def _check_thousands_separators(text: str) -> None:
    """`[500, 1,250]` is a valid list of three numbers, but its spaces show that two are meant."""
    for field, values in _OFFER_LIST_PATTERN.findall(text):
        if re.search(r",\s+\d", values) and (number := _GROUPED_NUMBER_PATTERN.search(values)):
            message = (
                f"{number[0]} would be read as separate values; write it as "
                f"{number[0].replace(',', '')}, or put a space after each comma"
            )
            raise StudyError([Problem(field, message)])


def check_study(values: Any) -> Study:
    return validate_model(Study, values)


def validate_model[Model: BaseModel](model: type[Model], values: object) -> Model:
    """Validate `values` as `model`. Raises StudyError, with a problem for each invalid field."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise StudyError(parse_validation_errors(error.errors())) from None


def list_template_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _TEMPLATE_DIRECTORY.iterdir())


def read_template_text(name: str) -> str:
    if name not in list_template_names():
        raise InputError(
            f"there is no template {name!r}; use one of {', '.join(list_template_names())}"
        )
    return (_TEMPLATE_DIRECTORY / f"{name}.toml").read_text("utf-8")


def load_template_study(name: str) -> Study:
    return parse_study(read_template_text(name).encode(), f"{name}.toml")
