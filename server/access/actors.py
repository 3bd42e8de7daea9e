"""Roles, and the principal of an admin request."""

from dataclasses import dataclass
from typing import Literal

Role = Literal["viewer", "experimenter", "owner"]
ROLES: tuple[Role, ...] = ("viewer", "experimenter", "owner")


@dataclass
class Actor:
    """The authenticated principal of one admin request."""

    name: str
    role: Role
    account_id: int | None = None
    csrf_token: str = ""
    """Required with a cookie-authenticated write. Empty for a bearer token."""
    is_audited: bool = False
    """True if the request has an audit entry, or needs none because it changed and exported
    nothing."""

    def may_act_as(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


def create_cli_actor() -> Actor:
    """Return an owner, since a user of the CLI has direct access to the database anyway."""
    return Actor("command line", "owner")
