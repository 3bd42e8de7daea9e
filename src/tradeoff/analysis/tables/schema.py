"""The columns that an analysis requires, and the layouts in which other tools save them."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal, Self

from tradeoff.models.choice.offers import CostType


@dataclass(frozen=True)
class Role:
    """A column that an analysis reads.

    A `code` takes one of `meanings`, and a `duration` is in milliseconds. Either is null on a
    missed trial. A required `number` may be empty only then, unless `nullable`. `complement` names
    a role that may hold a probability p in place of this one, which is then 1 - p.

    `quantity` determines which units its cells may carry. An optional role with a `pattern` takes a
    column by name only if every value matches. A `tentative` role may be unused by the fit,
    so its column also counts as unused.
    """

    name: str
    type: Literal["text", "number", "duration", "code"]
    required: bool = True
    meanings: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    nullable: bool = False
    complement: str = ""
    quantity: Literal["", "reward", "cost"] = ""
    pattern: str = ""
    tentative: bool = False


@dataclass(frozen=True)
class Layout:
    """A tool's column layout, detected if all the headers in `columns` are present.

    With `exclusive_codes`, the codes of one meaning are alternatives, of which a file uses one.
    """

    name: str
    columns: Mapping[str, str]
    codes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    rt_unit: Literal["ms", "s"] | None = None
    cost_type: CostType | None = None
    has_file_per_participant: bool = False
    exclusive_codes: bool = False


PARTICIPANT = Role(
    "participant",
    "text",
    required=False,
    aliases=(
        "participant_id",
        "subject",
        "subject_id",
        "subjID",
        "subj_idx",
        "subj",
        "PROLIFIC_PID",
    ),
)


@dataclass(frozen=True)
class Schema:
    """`participant` is a role of every schema, and is not listed.

    Any header that matches `extra_number_pattern` becomes an optional numeric role.
    """

    roles: tuple[Role, ...]
    layouts: tuple[Layout, ...] = ()
    extra_number_pattern: str = ""

    @property
    def all_roles(self) -> tuple[Role, ...]:
        return (PARTICIPANT, *self.roles)

    def has_role(self, name: str) -> bool:
        return any(role.name == name for role in self.roles)

    def add_header_roles(self, headers: Sequence[str]) -> Self:
        names = (
            h.lower() for h in headers if h and re.fullmatch(self.extra_number_pattern, h.lower())
        )
        return self.add_roles(*(Role(name, "number", required=False) for name in names))

    def require_roles(self, *names: str) -> Self:
        roles = (replace(r, required=True) if r.name in names else r for r in self.roles)
        return replace(self, roles=tuple(roles))

    def add_roles(self, *roles: Role) -> Self:
        """Return a schema that also has `roles`, which replace any of the same name."""
        merged = {role.name: role for role in (*self.roles, *roles)}
        return replace(self, roles=tuple(merged.values()))


@lru_cache(4096)
def normalize_header(header: str) -> str:
    """Return the case-folded letters and digits, so that `Reward Low` matches `reward_low`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", header).casefold())
