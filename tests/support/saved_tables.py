"""Write a table in several formats, and read the files as a fit does."""

import io
import shlex
import zipfile
from xml.sax.saxutils import escape

import polars as pl
import xlsxwriter

from tradeoff.analysis.fitting import validate_fit
from tradeoff.analysis.settings import parse_assignments
from tradeoff.analysis.tables.files import Upload

ROLES = ["participant", "reward_low", "cost_low", "reward_high", "cost_high", "choice"]


def build_session(participant="a", seed=0, length=10):
    """Return trials with distinct offers and response times, which depend on `seed`."""
    trials = range(1, length + 1)
    return pl.DataFrame(
        {
            "participant": participant,
            "trial": trials,
            "reward_low": [20.5 + 3 * trial + seed for trial in trials],
            "cost_low": 0,
            "reward_high": 100,
            "cost_high": [(7, 30, 90)[(trial + seed) % 3] for trial in trials],
            "choice": [("low", "high")[(trial + seed) % 2] for trial in trials],
            "rt_ms": [700 + 37 * trial + 11 * seed for trial in trials],
        }
    )


def build_upload(name, content):
    if isinstance(content, pl.DataFrame):
        content = content.write_csv()
    return Upload(name, content.encode() if isinstance(content, str) else content)


def read_files(files, options="", kind="choice"):
    """Return the dataset. `files` is one file's content, or the contents of several by name."""
    files = files if isinstance(files, dict) else {"lab.csv": files}
    settings = parse_assignments(shlex.split(options))
    if kind == "choice" and "probability" not in options:
        settings["cost_type"] = "delay"
    return validate_fit(kind, [build_upload(*file) for file in files.items()], **settings)


def write_zip(members, compression=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, build_upload(name, content).content)
    return stream.getvalue()


def write_xlsx(table):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate([table.columns, *table.rows()]):
            sheet.write_row(index, 0, row)
    return stream.getvalue()


def write_ods(table, last_rows=""):
    def format_cell(value):
        if isinstance(value, int | float):
            return f'<table:table-cell office:value-type="float" office:value="{value}"/>'
        text = f"<text:p>{escape(value or '')}</text:p>"
        return f'<table:table-cell office:value-type="string">{text}</table:table-cell>'

    rows = "".join(
        f"<table:table-row>{''.join(map(format_cell, row))}</table:table-row>"
        for row in [table.columns, *table.rows()]
    )
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    content = (
        f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
        f'<table:table table:name="data">{rows}{last_rows}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    return write_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": content,
        }
    )


def write_r_table(table, separator=" "):
    """Return the text that R's write.table writes: quoted strings, and row names with no header."""
    lines = table.write_csv(separator=separator, quote_style="non_numeric", null_value="NA")
    header, *rows = lines.splitlines()
    return "\n".join([header, *(f'"{i}"{separator}{row}' for i, row in enumerate(rows, 1)), ""])
