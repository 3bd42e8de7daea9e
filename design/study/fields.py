"""Field types and the base class of every table in a study file."""

from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from tradeoff.models.errors import InputError

_MAX_UNKNOWN_KEYS = 5

Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Count = Annotated[int, Field(strict=True)]
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=64)]
Line = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]*$", min_length=1, max_length=300)]
# Markdown. HTML in it is shown as text.
Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$", min_length=1, max_length=30_000)]
HttpUrlString = Annotated[
    str, StringConstraints(pattern=r"^https?://[^\s\x00-\x1f]+$", max_length=2000)
]


class StrictModel(BaseModel):
    """Rejects unknown keys, since a misspelt setting would otherwise be ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _mark_unknown_keys(cls, data: Any) -> Any:
        """Replace an unknown key's value with its error. Raising here would hide other errors."""
        known_keys = [field.alias or name for name, field in cls.model_fields.items()]
        unknown_keys = (
            [key for key in data if key not in known_keys] if isinstance(data, dict) else []
        )
        if not unknown_keys:
            return data
        marked = {key: value for key, value in data.items() if key in known_keys}
        for key in unknown_keys[:_MAX_UNKNOWN_KEYS]:
            matches = get_close_matches(str(key).lower()[:80], known_keys, n=1)
            advice = f"did you mean {matches[0]!r}?" if matches else f"use {', '.join(known_keys)}"
            marked[repr(str(key))[1:-1][:80]] = InputError(f"unknown key; {advice}")
        return marked
