"""The Jinja environment, and its filters for numbers, times and messages."""

import time
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tradeoff.design.pluralization import format_count
from tradeoff.design.session.bonus import describe_bonus_terms
from tradeoff.design.study.currencies import format_amount
from tradeoff.server.access.actors import ROLES
from tradeoff.server.dashboard.navigation import SECTIONS, STUDY_TABS
from tradeoff.server.fits.advice import find_field_label
from tradeoff.server.monitoring.quality import QUALITY_FLAGS

DASH = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"
_STATUS_LABELS = {"active": "under way", "expired": "dropped out", "withdrawn": "withdrew"}


def format_number(value: float | None, decimals: int | None = None) -> str:
    """Format `value` with `decimals` decimal places, or else with up to six significant figures."""
    if value is None:
        return DASH
    if decimals is not None:
        spec = f"z,.{decimals}f"
    else:
        spec = ",.0f" if value == int(value) or abs(value) >= 1e5 else ",.6g"
    return format(value, spec).replace("-", MINUS)


def format_money(thousandths: int, currency: str) -> str:
    return f"{format_amount(thousandths, currency, ',')} {currency}"


def format_duration(seconds: float | None) -> str:
    if seconds is None:
        return DASH
    for unit, unit_seconds in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def format_time_ago(timestamp: float) -> str:
    return f"{format_duration(time.time() - timestamp)} ago"


def format_timestamp(timestamp: float | None) -> Markup:
    """Return a <time> element in UTC, which dashboard.js converts to the browser's time zone."""
    if timestamp is None:
        return Markup(DASH)
    # A reward's delay is unbounded, but `datetime` ends with the year 9999.
    utc_time = datetime.fromtimestamp(min(timestamp, 253e9), UTC)
    return Markup('<time datetime="{}">{}</time>').format(
        utc_time.isoformat(timespec="seconds"), f"{utc_time:%Y-%m-%d %H:%M} UTC"
    )


def format_status(status: str) -> str:
    return _STATUS_LABELS.get(status, status.replace("_", " "))


def format_sentence(message: str) -> str:
    return message[:1].upper() + message[1:] + ("" if message.endswith((".", "?")) else ".")


TEMPLATES = Environment(
    loader=PackageLoader("tradeoff.server.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters |= {
    "format_count": format_count,
    "format_duration": format_duration,
    "format_money": format_money,
    "format_number": format_number,
    "format_sentence": format_sentence,
    "format_status": format_status,
    "format_time_ago": format_time_ago,
    "format_timestamp": format_timestamp,
}
TEMPLATES.globals |= {
    "describe_bonus_terms": describe_bonus_terms,
    "find_field_label": find_field_label,
    "SECTIONS": SECTIONS,
    "STUDY_TABS": STUDY_TABS,
    "FLAGS": QUALITY_FLAGS,
    "ROLES": ROLES,
    "DASH": DASH,
}
