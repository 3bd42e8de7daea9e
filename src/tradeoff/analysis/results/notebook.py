"""Tables in a notebook: an HTML preview, and conversion to pandas."""

from collections.abc import Sequence
from html import escape
from typing import Any

import polars as pl
lazy import pandas as pd

from tradeoff.analysis.report.parts import format_cell

_MAX_PREVIEW_ROWS = 20


def render_preview(title: str, notes: Sequence[str], table: pl.DataFrame) -> str:
    """Render the first rows of `table` as an HTML fragment. All text is escaped."""

    def render_row(tag: str, cells: Sequence[object]) -> str:
        return (
            f"<tr>{''.join(f'<{tag}>{escape(format_cell(cell))}</{tag}>' for cell in cells)}</tr>"
        )

    if table.height > _MAX_PREVIEW_ROWS:
        notes = [*notes, f"The first {_MAX_PREVIEW_ROWS} of {table.height:,} rows:"]
    paragraphs = "".join(f"<p>{escape(note)}</p>" for note in notes)
    header = render_row("th", table.columns)
    body = "".join(render_row("td", row) for row in table.head(_MAX_PREVIEW_ROWS).rows())
    # The classes stop MathJax from typesetting text between dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto">'
        f"<p><strong>{escape(title)}</strong></p>{paragraphs}"
        f"<table><thead>{header}</thead><tbody>{body}</tbody></table></div>"
    )


def convert_to_pandas(table: pl.DataFrame) -> Any:
    """Convert through NumPy, because `pl.DataFrame.to_pandas` also requires PyArrow."""
    return pd.DataFrame({column.name: column.to_numpy() for column in table})
