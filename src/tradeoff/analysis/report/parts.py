"""Report elements and value formatting. The page escapes all text, so elements have no markup."""

import html
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# Distinguishable under the common types of colour blindness.
COLOURS = ("#2b6a99", "#d1702c", "#3b9373", "#a8578f", "#c2a01f", "#5aa9d6", "#6b7280")
TRANSLUCENT_COLOUR = "rgba(43, 106, 153, 0.22)"
NO_VALUE = "\N{EN DASH}"


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True, eq=False)
class Table:
    """The keys of `rows` are the headers. `lead` is shown above the table and `note` below it.

    A `collapsed` table expands on a click.
    """

    caption: str
    rows: Sequence[Mapping[str, Any]]
    note: str = ""
    collapsed: bool = False
    lead: str = ""


@dataclass(frozen=True, eq=False)
class Figure:
    """Plotly traces and layout. Users' text in them must be escaped with `escape_plotly_text`."""

    caption: str
    traces: Sequence[Mapping[str, Any]]
    layout: Mapping[str, Any] = field(default_factory=dict)
    height: int = 340


Part = Text | Table | Figure


@dataclass(frozen=True, eq=False)
class Section:
    title: str
    parts: Sequence[Part]


def escape_plotly_text(text: str) -> str:
    """Escape the HTML tags and `%{...}` templates that Plotly would interpret in a label."""
    return html.escape(text, quote=False).replace("%{", "%&#123;")


def build_axis_layout(x_title: str, y_title: str) -> dict[str, Any]:
    return {
        "xaxis": {"title": {"text": escape_plotly_text(x_title)}},
        "yaxis": {"title": {"text": escape_plotly_text(y_title)}},
    }


def format_caption(caption: str, label: str) -> str:
    return f"{caption} ({label})" if label else caption


def format_cell(value: object) -> str:
    """Format a table cell. Floats get three significant figures, but keep all integer digits."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not isinstance(value, float | np.floating):
        return NO_VALUE if value is None else str(value)
    if not math.isfinite(value):
        return NO_VALUE
    if 99.95 <= abs(float(value)) < 1e9:
        return f"{value:,.0f}"
    return f"{value:#.3g}" if value else "0"


def format_probability(p: float) -> str:
    return "< 0.001" if p < 0.001 else "> 0.999" if p > 0.999 else f"{p:.3f}"


def format_percent(fraction: Any) -> str:
    return NO_VALUE if fraction is None else f"{fraction:.0%}"


def format_mean_sd(values: ArrayLike) -> str:
    """Format the finite elements of `values` as `mean (SD)`."""
    numbers = np.asarray(values, dtype=float)
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) < 2:
        return format_cell(numbers[0] if len(numbers) else None)
    mean, sd = float(numbers.mean()), float(numbers.std(ddof=1))
    # Limit the mean to five significant figures, however small `sd` is.
    scale = max(sd, abs(mean) / 100) if sd else 0
    return f"{_format_to_scale(mean, scale)} ({_format_to_scale(sd, scale)})"


def _format_to_scale(value: float, scale: float) -> str:
    """Format `value` with as many decimals as give `scale` three significant figures."""
    if not 1e-6 < scale < 1e9:
        return format_cell(value)
    return f"{value:z,.{max(2 - math.floor(math.log10(scale)), 0)}f}"
