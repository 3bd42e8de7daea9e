"""Settings common to all fits. They are JSON-serializable, so that a job can store them."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from tradeoff.design.study.validation_errors import describe_validation_error
from tradeoff.models.errors import InputError

Kind = Literal["choice", "prediction", "alignment", "diffusion"]
KINDS: tuple[Kind, ...] = get_args(Kind)

# The keys of these settings are headers or roles, which may contain dots.
_DOTTED_KEY_SETTINGS = ("columns", "codes", "constants", "keep", "drop")


def _coerce_to_list(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, int | float) else value


_Item = TypeVar("_Item")
# Not a `type` statement, which pydantic would publish as a named schema in /openapi.json.
CommaSeparated = Annotated[tuple[_Item, ...], BeforeValidator(_coerce_to_list)]


class StrictSettingsModel(BaseModel):
    """An immutable model that rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False
    )


class PartialGaussian(StrictSettingsModel):
    """An omitted field keeps its default. The string `"-4.5,2"` means mean -4.5 and SD 2."""

    mean: float | None = Field(None, ge=-50, le=50)
    sd: float | None = Field(None, ge=0.01, le=20)

    @model_validator(mode="before")
    @classmethod
    def _parse_pair(cls, value: Any) -> Any:
        pair = value.split(",") if isinstance(value, str) else value
        if not isinstance(pair, list | tuple):
            return value
        if len(pair) != 2:
            raise ValueError("expected a mean and an SD, such as -4.5,2")
        return {"mean": pair[0], "sd": pair[1]}


class FitSettings(StrictSettingsModel):
    """Base class of the settings in each analysis's `settings` module."""

    grouping_roles: ClassVar[tuple[str, ...]] = ("phase", "condition", "block")
    """The roles that can split a participant's trials into separate fits, preferred first."""

    kind: Kind
    cost_type: Literal["delay", "effort", "risk"] | None = Field(
        None, description="What the cost is, unless the file says."
    )
    models: CommaSeparated[str] = Field((), description="The models to fit and compare.")
    method: str | None = None
    seed: int = Field(0, ge=0, description="Seeds every random draw of the analysis.")

    columns: dict[str, str] = Field({}, description="The header that holds each role.")
    codes: dict[str, CommaSeparated[str]] = Field(
        {}, description="The values that stand for each answer, and for `missed`."
    )
    constants: dict[str, str] = Field({}, description="Values of roles that have no column.")
    keep: dict[str, CommaSeparated[str]] = Field(
        {}, description="Read only the rows with one of these values under this header."
    )
    drop: dict[str, CommaSeparated[str]] = Field(
        {}, description="Leave out the rows with one of these values under this header."
    )
    rt_unit: Literal["ms", "s"] | None = Field(None, description="The unit of response times.")
    probability_unit: Literal["share", "percent"] = Field(
        "share", description="Whether chances of winning run to 1 or to 100."
    )
    decimal: Literal["point", "comma"] | None = Field(
        None, description="The decimal mark, where the numbers do not show it."
    )
    encoding: str = Field(
        "utf-8", description="The encoding of text files that have no byte order mark."
    )
    sheet: str | None = Field(None, description="The sheet to read from a workbook.")
    missing_values: CommaSeparated[str] = Field(
        (), description="The codes that stand for no value in columns of numbers, such as 999."
    )
    ignore: CommaSeparated[str] = Field(
        (), description="Headers whose columns have no role and say nothing of the offer."
    )
    skip_files: CommaSeparated[str] = Field(
        (), description="Names of files to leave out; * is any text."
    )
    file_pattern: str | None = Field(
        None,
        max_length=200,
        description="The roles that a file's name gives, such as {participant}_{phase}.",
    )
    id_scope: Literal["all", "file"] = Field(
        "all", description="Whether an id means one person in all files, or only within its file."
    )
    similar_ids: Literal["same", "different"] | None = Field(
        None, description="Whether ids that differ only in case or leading zeros are one person."
    )
    pool: CommaSeparated[str] = Field(
        (),
        description="Headers across whose values a person's trials are fitted together; `files` "
        "for several files, and `runs` for repeated trial numbers.",
    )
    drop_duplicates: bool = Field(
        False, description="Whether trials that were saved twice are counted once."
    )

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError, ValueError:
            raise ValueError("not a text encoding; use a codec name, such as cp1252") from None
        return encoding

    @field_validator("file_pattern")
    @classmethod
    def _check_file_pattern(cls, pattern: str | None) -> str | None:
        if pattern is not None and not re.search(r"\{\w+\}", pattern):
            raise ValueError("name a role in braces, such as {condition} or {participant}_*")
        return pattern


def validate_settings[Model: StrictSettingsModel](
    model: type[Model], values: Mapping[str, Any], purpose: str
) -> Model:
    """Validate `values` as `model`, and raise InputError for the first invalid or unknown key.

    `purpose` names the job in the error message, such as "choice fits".
    """
    try:
        return model.model_validate(values)
    except ValidationError as error:
        detail = error.errors()[0]
    field = ".".join(map(str, detail["loc"]))
    if detail["type"] != "extra_forbidden":
        reason = describe_validation_error(detail)
        message = f"{field} is {detail['input']!r:.80}: {reason}" if field else reason
        raise InputError(message, field)
    message = f"{field!r} is not a setting of {purpose}"
    if len(detail["loc"]) == 1:
        setting_names = [name for name in model.model_fields if name != "kind"]
        matches = get_close_matches(field, setting_names, n=1)
        message += (
            f"; did you mean {matches[0]!r}?" if matches else f"; use {', '.join(setting_names)}"
        )
    raise InputError(message, field)


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse KEY=VALUE lines into a nested dict: `codes.low=0` becomes {"codes": {"low": "0"}}."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise InputError(f"write {assignment!r} as KEY=VALUE", key)
        *parents, leaf_key = key.split(
            ".", 1 if key.partition(".")[0] in _DOTTED_KEY_SETTINGS else -1
        )
        node = values
        for parent in parents:
            node = node.setdefault(parent, {})
            if not isinstance(node, dict):
                raise InputError(f"{parent} is set twice; give it once", key)
        if node.setdefault(leaf_key, value) != value:
            raise InputError(f"{key} is set twice; give it once, with commas between values", key)
    return values
