"""The `items` block: rate items on attributes, then accept or reject them for each recipient."""

from typing import Annotated, Any, Literal, Self
from unicodedata import normalize

from pydantic import BeforeValidator, Field, StringConstraints, ValidationInfo, model_validator

from tradeoff.design.study.blocks import MAX_TRIALS, Block, TrialCount
from tradeoff.design.study.fields import Count, Line, StrictModel, Text
from tradeoff.models.errors import InputError

# The export gives each attribute a column, between these.
FIRST_COLUMNS = ("participant", "block", "condition", "trial", "item", "choice", "rt_ms")
LAST_COLUMNS = ("session_status", "study_condition", "version", "rating_scale")
EXPORT_COLUMNS = (*FIRST_COLUMNS, *LAST_COLUMNS, "time_limit_ms")
# A fit reads columns with these names as roles, not as attributes.
_RESERVED_COLUMNS = (
    *EXPORT_COLUMNS,
    "rt",
    "response",
    "id",
    "run",
    "subject",
    "correct",
    "accuracy",
)

Picture = Annotated[
    str,
    StringConstraints(pattern=r"^(https://|data:image/)[^\s\x00-\x1f]+$", max_length=300_000),
]


def _parse_name_shorthand(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


def _check_distinct(names: list[str], field: str, *, exact: bool) -> None:
    """Unless `exact`, names that differ only in case, spaces or Unicode form are the same."""
    first_spellings: dict[str, str] = {}
    for name in names:
        key = name if exact else " ".join(normalize("NFKC", name).casefold().split())
        if key in first_spellings:
            spelling = "" if first_spellings[key] == name else f", also as {name!r}"
            raise InputError(f"{first_spellings[key]!r} is listed twice{spelling}", field)
        first_spellings[key] = name


class Item(StrictModel):
    name: Line
    picture: Picture | None = None
    """An https:// URL, or a data:image/ URL, which makes no request to a third party."""


class Attribute(StrictModel):
    name: Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]*$", max_length=40)]
    question: Line | None = None
    low: Line | None = None
    """The label of the scale's low end."""
    high: Line | None = None


class Recipients(StrictModel):
    """How each recipient is introduced. The standard wording is about food."""

    similar: Text | None = None
    dissimilar: Text | None = None


class ItemsBlock(Block):
    """The phases `rating` and `self`, then `similar` and `dissimilar` in random order."""

    kind: Literal["items"]
    items: Annotated[
        list[
            Annotated[
                Item, BeforeValidator(_parse_name_shorthand, json_schema_input_type=str | Item)
            ]
        ],
        Field(min_length=2, max_length=MAX_TRIALS),
    ]
    attributes: Annotated[
        list[
            Annotated[
                Attribute,
                BeforeValidator(_parse_name_shorthand, json_schema_input_type=str | Attribute),
            ]
        ],
        Field(min_length=1, max_length=4),
    ] = [Attribute(name="taste"), Attribute(name="health")]
    scale: Annotated[Count, Field(ge=2, le=9)] = 4
    """The maximum rating. The minimum is 1."""
    trials: TrialCount | None = None
    """The trial count per recipient; the number of items by default."""
    repeats: Annotated[Count, Field(ge=1, le=20)] = 2
    """How often an item may be shown for one recipient, to balance rare combinations of ratings."""
    recipients: Recipients = Recipients()

    @property
    def trial_count(self) -> int:
        return self.trials or len(self.items)

    @property
    def label(self) -> str:
        return self.name or "items"

    def resolve_defaults(self) -> dict[str, Any]:
        return {"name": self.label, "trials": self.trial_count}

    @model_validator(mode="after")
    def _validate_consistency(self, info: ValidationInfo) -> Self:
        for key, entries in (("items", self.items), ("attributes", self.attributes)):
            # Only a stored study has a context, and it may contain names that differ only in form.
            _check_distinct([entry.name for entry in entries], key, exact=info.context is not None)
        if reserved := [
            attribute.name for attribute in self.attributes if attribute.name in _RESERVED_COLUMNS
        ]:
            raise InputError(
                f"{reserved[0]!r} is a reserved column name in exports; rename it", "attributes"
            )
        if self.trial_count > len(self.items) * self.repeats:
            raise InputError(
                f"{len(self.items)} items shown {self.repeats} times each cannot fill "
                f"{self.trial_count} trials; add items or raise repeats",
                "trials",
            )
        return self
