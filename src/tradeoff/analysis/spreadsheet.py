"""Escape CSV cells so that a spreadsheet does not evaluate users' text as a formula.

A spreadsheet splits lines at its locale's separator, and honours a quote only at the start of a
field. In a semicolon locale, `a,"x;=1+1"` therefore has a field that starts with `=`. So an
apostrophe goes before a formula at the start of a cell, and also after any separator within it.
"""

import re

lazy import polars as pl

SEPARATOR = r"[;\t\r\n]"
"""Matches the field separators other than the comma. A cell that contains one is quoted."""

# Each pattern has two groups, and the apostrophe is inserted between them. Text that already has
# apostrophes there gets one more, so that `unescape_column` is an exact inverse.
_INNER_FORMULA = (f"({SEPARATOR})", r"""('*[ "]*[=+\-@])""")
_LEADING_FORMULA = ("(^)", r"('*(?:[\t\r]|\s*[=+\-@]))")
_FORMULAS = (_INNER_FORMULA, _LEADING_FORMULA)
_COMPILED_FORMULAS = [re.compile("".join(groups)) for groups in _FORMULAS]


def escape_cell(text: str) -> str:
    """Insert an apostrophe wherever a formula could start in `text`. Numbers need no escaping."""
    for formula in _COMPILED_FORMULAS:
        text = formula.sub(r"\1'\2", text)
    return text


def unescape_column(text: pl.Expr) -> pl.Expr:
    """Apply the inverse of `escape_cell` to a string column."""
    for groups in reversed(_FORMULAS):
        text = text.str.replace_all("'".join(groups), "${1}${2}")
    return text


def format_csv(table: pl.DataFrame) -> str:
    """Return `table` as CSV with escaped text and headers. NaN and "" become empty cells."""
    header = pl.DataFrame({"name": table.columns}, {"name": pl.String})
    names = header.select(_format_column(pl.col("name")).fill_null("")).to_series()
    cells = table.cast({pl.Categorical: pl.String, pl.Enum: pl.String}).with_columns(
        _format_column(pl.col(pl.String)), pl.col(pl.Float64).fill_nan(None)
    )
    return ",".join(names) + "\n" + cells.write_csv(include_header=False, quote_style="never")


def _format_column(text: pl.Expr) -> pl.Expr:
    """Escape and quote a string column. Polars does not quote a semicolon or a tab."""
    needs_quotes = text.str.contains(f'[,"]|{SEPARATOR}')
    for groups in _FORMULAS:
        text = text.str.replace_all("".join(groups), "${1}'${2}")
    quoted = '"' + text.str.replace_all('"', '""', literal=True) + '"'
    return pl.when(needs_quotes).then(quoted).when(text != "").then(text).name.keep()
