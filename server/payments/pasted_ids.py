"""The recruiter ids in text that an owner pastes: bonus files, or lists of ids."""

import re
from typing import get_args

from tradeoff.server.sessions.schemas import Source

# A spreadsheet may have changed the separator and the decimal mark, so `csv` cannot read these.
_CELL = re.compile(r'\s*"((?:[^"]|"")*)"|([^,;\t]+)')
# An id and an amount. Only a decimal point distinguishes `12,4.25` from a list of numeric ids.
_PROLIFIC_LINE = re.compile(r"(\d+)[,;\t] ?\d+\.\d+|(?!\d+\b)(\w+)[,;\t] ?\d+(?:[.,]\d+)?")
_FORMULA_ESCAPE = re.compile(r"""(?:^|(?<=;))'(?='*[ "]*[=+\-@])""")


def parse_paid_ids(text: str) -> list[str]:
    """Return the first cell of each bonus-file line, and all cells of any other line.

    An id that was dropped here would be paid again.
    """
    return [identifier for line in text.splitlines() for identifier in _parse_line(line)]


def _parse_line(line: str) -> list[str]:
    if match := _PROLIFIC_LINE.fullmatch(line.strip()):
        return [match[1] or match[2]]
    cells = [(quoted.replace('""', '"') or plain).strip() for quoted, plain in _CELL.findall(line)]
    if cells[:2] == ["recruiter_id", "source"]:
        return []
    if len(cells) > 1 and cells[1] in get_args(Source):
        cells = cells[:1]
    return [_FORMULA_ESCAPE.sub("", cell) for cell in cells if cell]
