"""Render a report as one HTML page that makes no network requests."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from itertools import groupby
from typing import Any

import polars as pl
from jinja2 import Environment, StrictUndefined, Template

from tradeoff.analysis.report.parts import COLOURS, Figure, Section, Table, Text, format_cell
from tradeoff.analysis.strict_json import to_json
from tradeoff.analysis.tables.summary import format_reasons, summarize_reading
from tradeoff.design.pluralization import format_count

MAX_TABLE_ROWS = 500  # per table; the CSV files have all rows

_TITLES = {
    "choice": "Choices between rewards and costs",
    "prediction": "Predicting another person's choices",
    "alignment": "Attitude alignment",
    "diffusion": "Drift-diffusion models",
}
_NUMERIC_PATTERN = re.compile(
    r"[-+<>\N{EN DASH}\N{MINUS SIGN}]? ?([\d.][^a-df-z]*(to[^a-df-z]*)?)?"
)


def render_report(
    provenance: Mapping[str, Any],
    participants: pl.DataFrame,
    warnings: Sequence[str],
    sections: Sequence[Section],
) -> str:
    statuses = participants["status"].to_list()
    fitted = participants.filter(pl.col("status") != "failed")
    key_values = {
        "Participants": provenance["data"]["participants"],
        "Participants with a fit": fitted["participant"].n_unique(),
        "Trials read": provenance["data"]["rows"],
        "Fits": len(statuses),
        "Flagged fits": statuses.count("flagged"),
        "Failed fits": statuses.count("failed"),
    }
    final_sections = [_build_flags_section(participants), _build_provenance_section(provenance)]
    kind = provenance["kind"]
    return render_page(
        _TITLES[kind], f"{kind} fit", key_values, warnings, [*sections, *final_sections]
    )


def render_page(
    title: str,
    overline: str,
    key_values: Mapping[str, object],
    warnings: Sequence[str],
    sections: Sequence[Section],
) -> str:
    """`overline` is shown above `title`, and `key_values` below it. Empty sections are omitted."""
    return _load_template().render(
        title=title,
        overline=overline,
        key_values=key_values,
        warnings=warnings,
        sections=[
            (
                section.title,
                [
                    (kind, list(parts))
                    for kind, parts in groupby(section.parts, lambda part: type(part).__name__)
                ],
            )
            for section in sections
            if section.parts
        ],
        style=_read_asset("report.css"),
        scripts=_read_scripts(),
        script_hashes=compute_script_hashes(),
    )


@cache
def compute_script_hashes() -> str:
    """Return the hashes of the report's scripts, for a Content Security Policy's `script-src`."""
    digests = (hashlib.sha256(script.encode()).digest() for script in _read_scripts())
    return " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)


def build_settings_table(values: Mapping[str, object]) -> Table:
    rows = [
        {"Item": name, "Value": value if isinstance(value, str) else to_json(value)}
        for name, value in values.items()
    ]
    return Table("Version and settings", rows)


def _build_flags_section(participants: pl.DataFrame) -> Section:
    key_columns = ["participant"] + [
        name
        for name in ("block", "phase", "condition")
        if name in participants.columns and participants[name].n_unique() > 1
    ]
    flagged = (
        participants.filter(pl.col("status") != "ok")
        .group_by(*key_columns, "status", "flags", maintain_order=True)
        .agg(pl.col("model").cast(pl.String).str.join(", ").alias("models"))
        .select(*key_columns, "models", "status", pl.col("flags").alias("reason"))
        .rename(str.capitalize)
    )
    note = (
        "A flagged fit has numbers and counts in the group's results; read it with care. A failed "
        "one has none. To leave someone out, drop them and fit again."
    )
    table = Table("Flagged and failed fits", flagged.to_dicts(), note, collapsed=len(flagged) > 15)
    counts = " ".join(
        f"{status.capitalize()}: {format_count(len(ids), 'fit')} of "
        f"{format_count(ids.n_unique(), 'participant')}."
        for status in ("flagged", "failed")
        if len(ids := participants.filter(status=status)["participant"])
    )
    return Section("Fits to look at", [Text(counts), table] if len(flagged) else [])


def _build_provenance_section(provenance: Mapping[str, Any]) -> Section:
    data = provenance["data"]
    values = {"tradeoff version": provenance["version"], "SHA-256 of the trials": data["sha256"]}
    values |= {"layout": data["layout"]} | provenance["settings"]
    non_empty = {name: value for name, value in values.items() if value not in (None, [], {})}
    file_rows = [
        {
            "File": file["name"],
            "Participants": file["participants"],
            "Trials": file["rows"],
            "Rows left out": file["note"] or format_reasons(file["left_out"]),
            "SHA-256": file["sha256"],
        }
        for file in data["files"]
    ]
    files_table = Table(
        "Files", file_rows, collapsed=len(file_rows) > 3, lead=summarize_reading(data)
    )
    return Section("How this was made", [files_table, build_settings_table(non_empty)])


def _format_table(table: Table) -> dict[str, Any]:
    rows = table.rows[:MAX_TABLE_ROWS]
    headers = list(dict.fromkeys(header for row in rows for header in row))
    cells = [[format_cell(row.get(header)) for header in headers] for row in rows]
    is_numeric = [
        i > 0 and all(_NUMERIC_PATTERN.fullmatch(row[i]) for row in cells)
        for i in range(len(headers))
    ]
    return {
        "headers": headers,
        "cells": cells,
        "is_numeric": is_numeric,
        "omitted_row_count": len(table.rows) - len(rows),
    }


def _serialize_figure(figure: Figure) -> str:
    layout = {"colorway": COLOURS, **figure.layout, "height": figure.height}
    return to_json({"data": figure.traces, "layout": layout}).replace("<", "\\u003c")


def _read_asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


@cache
def _read_scripts() -> tuple[str, str]:
    plotly = files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8")
    return plotly, _read_asset("report.js")


@cache
def _load_template() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "format_table": _format_table,
        "serialize_figure": _serialize_figure,
        "format_cell": format_cell,
    }
    return environment.from_string(_read_asset("report.html"))
