"""Parse xlsx, xls and ods workbooks."""

import re
import zipfile
from xml.parsers import expat

import fastexcel
import polars as pl

from tradeoff.analysis.setting_notation import format_setting
from tradeoff.analysis.tables.limits import check_shape
from tradeoff.analysis.tables.sheet import (
    MAX_HEADER_ROW,
    ROW,
    NoTableError,
    Sheet,
    align_parts,
    find_repeated_headers,
    locate_header,
)
from tradeoff.models.errors import InputError

_DTYPES: tuple[fastexcel.DType, ...] = ("string", "float")


def is_workbook(archive: zipfile.ZipFile) -> bool:
    names = archive.namelist()
    return "xl/workbook.xml" in names or {"content.xml", "mimetype"}.issubset(names)


def check_extent(archive: zipfile.ZipFile) -> None:
    """Refuse a worksheet whose bounding range exceeds the limits, before it is loaded densely."""
    for name in archive.namelist():
        if name.startswith("xl/worksheets/"):
            row_count, last_column = 0, b""
            for cell in re.finditer(rb' r="([A-Z]{1,3})(\d{1,9})"', archive.read(name)):
                row_count = max(row_count, int(cell[2]))
                last_column = max(last_column, cell[1].rjust(3, b"@"))
            check_shape(row_count, sum((c - 64) * 26**i for i, c in enumerate(last_column[::-1])))
        elif name == "content.xml":
            _check_ods_extent(archive.read(name))


def _check_ods_extent(content: bytes) -> None:
    """Check the range up to the last value. The ods format run-length encodes rows and cells."""
    row_count = column_count = width = 0

    def count_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row_count, column_count, width
        if tag == "table:table":
            row_count = width = 0
        elif tag == "table:table-row":
            row_count += int(attributes.get("table:number-rows-repeated", 1))
            column_count = 0
        elif tag.endswith("table-cell"):
            column_count += int(attributes.get("table:number-columns-repeated", 1))
            if any(key.startswith("office:") for key in attributes):
                width = max(width, column_count)
                check_shape(row_count, width)

    parser = expat.ParserCreate()
    parser.StartElementHandler = count_element
    parser.Parse(content, True)


def read_workbook(content: bytes, sheet: str | None) -> Sheet:
    try:
        reader = fastexcel.read_excel(content)
        if sheet is not None and sheet not in reader.sheet_names:
            raise InputError(
                f"no sheet is named {sheet!r}; it has {', '.join(reader.sheet_names)}", "sheet"
            )
        tables = {
            name: _load_sheet(reader, name) for name in ([sheet] if sheet else reader.sheet_names)
        }
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"this is not a readable xlsx, xls or ods workbook ({reason})") from None
    candidates = [name for name, table in tables.items() if len(table)]
    if not candidates:
        raise NoTableError("the workbook is empty")
    # A sheet of notes has no row of several names.
    with_header = [
        name
        for name in candidates
        if locate_header(tables[name].head(MAX_HEADER_ROW).rows())[0] > 2
    ]
    candidates = with_header or candidates
    if len(candidates) > 1:
        raise InputError(
            f"it has the sheets {', '.join(candidates)}; name the one with the trials, such as "
            f"{format_setting('sheet', candidates[0])}",
            "sheet",
        )
    table = tables[candidates[0]]
    _, header_index = locate_header(table.head(MAX_HEADER_ROW).rows())
    headers = tuple((header or "").strip() for header in table.row(header_index))
    cells = table.rename({name: str(i) for i, name in enumerate(table.columns)})
    cells = cells.cast(pl.String).with_row_index(ROW, 1)[header_index + 1 :]
    return align_parts(headers, cells, find_repeated_headers(headers, cells))


def _load_sheet(reader: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """Return every cell as text, restoring the digits that fastexcel rounds off after nine
    decimals."""
    text, numbers = (
        reader.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
        for dtype in _DTYPES
    )
    return text.with_columns(
        pl.when(cells.cast(pl.Float64, strict=False) != exact)
        .then(exact.cast(pl.String))
        .otherwise(cells)
        .alias(cells.name)
        for cells, exact in zip(text, numbers, strict=True)
    )
