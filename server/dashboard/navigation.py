"""The dashboard's menus. A new page needs an entry here, and its module in `mount.PAGES`."""

from typing import NamedTuple

from tradeoff.server.access.actors import Role


class MenuItem(NamedTuple):
    label: str
    path: str
    role: Role = "viewer"


SECTIONS = (
    MenuItem("Studies", "/admin"),
    MenuItem("Fits", "/admin/fits"),
    MenuItem("Team", "/admin/team", "owner"),
    MenuItem("Log", "/admin/log", "owner"),
)

# Paths are relative to /admin/studies/{slug}.
STUDY_TABS = (
    MenuItem("Live", ""),
    MenuItem("Participants", "/participants"),
    MenuItem("Design", "/design"),
    MenuItem("Plan", "/plan", "experimenter"),
    MenuItem("Fits", "/fits"),
    MenuItem("Export", "/export"),
    MenuItem("Bonuses", "/bonuses"),
)
